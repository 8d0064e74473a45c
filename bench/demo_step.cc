// The demo's training step as C functions, for bench/demo_step.py to run beside PyTorch's.
#include "adamw.h"
#include "gpt.h"

using namespace opsnn::demo;

namespace {

struct Trainer {
  Stream stream;
  Gpt model{stream};
  AdamW optimizer{stream, model.parameters()};
};

Trainer& TheTrainer() {
  static Trainer& trainer = *[] {
    Check(aclrtSetDevice(0));
    return new Trainer;
  }();
  return trainer;
}

}  // namespace

extern "C" {

// Copies out a parameter, or its gradient, if it has `size` elements.
bool DemoRead(size_t index, bool gradient, float* to, int64_t size) {
  const std::vector<Parameter>& all = TheTrainer().model.parameters();
  if (index >= all.size() || all[index].value.size() != size) return false;
  TheTrainer().stream.Synchronize();
  (gradient ? all[index].gradient : all[index].value).Download(to);
  return true;
}

// Returns the loss.
float DemoStep(const int64_t* inputs, const int64_t* targets, double lr) {
  Trainer& trainer = TheTrainer();
  const Tensor& loss =
      trainer.model.Forward({{inputs, inputs + kTokens}, {targets, targets + kTokens}});
  trainer.model.Backward();
  trainer.optimizer.Step(lr);
  return trainer.stream.Read(loss);
}
}
