// Registers the operator.
#include "gemm.hpp"

using namespace tutorial;

OPSNN_PLUGIN {
  AddKernel(DefineGemm("TutorialGemm", "A linear layer with its activation."), TileGemm,
            RunGemm<GemmSteps>, GemmReference);
}
