// Registers the operator and its backward.
#include "gemm.hpp"
#include "gemm_backward.hpp"

using namespace tutorial;

OPSNN_PLUGIN {
  Definition gemm = DefineGemm("TutorialGemm", "A linear layer with its activation.");
  gemm.backward = "TutorialGemmBackward";
  AddKernel(gemm, TileGemm, RunGemm<GemmSteps>, GemmReference);
  AddGemmBackward(gemm.backward);
}
