// One AdamW step without bias correction, into separate outputs. Every operand is a full tensor,
// the coefficients too.
#include <vector>

#include "aclnnop/aclnn_adam_apply_one_with_decay.h"
#include "example.h"

int main() {
  aclrtStream stream = OpenDevice();
  std::vector<DeviceTensor> owned;
  const auto pair = [&](float first, float second) {
    const float values[] = {first, second};
    return owned.emplace_back(Upload(values, 2));
  };
  const auto constant = [&](float value) { return pair(value, value).tensor; };
  const DeviceTensor grad = pair(0.5F, -2), v = pair(0.04F, 1), m = pair(0.1F, 0.5F);
  const DeviceTensor weight = pair(1, -3);
  const DeviceTensor new_v = pair(0, 0), new_m = pair(0, 0), new_weight = pair(0, 0);

  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
  Check(aclnnAdamApplyOneWithDecayGetWorkspaceSize(
      grad.tensor, v.tensor, m.tensor, weight.tensor,
      constant(0.01F),                     // learning rate
      constant(0.9F), constant(0.1F),      // beta1, 1 - beta1
      constant(0.999F), constant(0.001F),  // beta2, 1 - beta2
      constant(0.01F), constant(1e-8F),    // weight decay, epsilon
      new_v.tensor, new_m.tensor, new_weight.tensor, &workspace_size, &executor));
  RunAndWait(aclnnAdamApplyOneWithDecay, workspace_size, executor, stream);

  Expect("v", new_v, 0, 0.04021);
  Expect("v", new_v, 1, 1.003);
  Expect("m", new_m, 0, 0.14);
  Expect("m", new_m, 1, 0.25);
  Expect("weight", new_weight, 0, 0.992918303);
  Expect("weight", new_weight, 1, -3.002196258);

  for (const DeviceTensor& tensor : owned) Release(tensor);
  CloseDevice(stream);
}
