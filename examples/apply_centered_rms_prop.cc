// One step of centered RMSProp in place. The coefficients are one-element tensors on the device.
#include <vector>

#include "aclnnop/aclnn_apply_centered_rms_prop.h"
#include "example.h"

int main() {
  aclrtStream stream = OpenDevice();
  std::vector<DeviceTensor> owned;
  const auto upload = [&](const std::vector<float>& values) {
    return owned.emplace_back(Upload(values.data(), values.size()));
  };
  const DeviceTensor var = upload({1, 2.5F}), grad = upload({0.5F, -1});
  const DeviceTensor mg = upload({0, 0.15F}), ms = upload({0.2F, 0.35F}), mom = upload({0, 0.015F});
  const DeviceTensor lr = upload({0.01F}), rho = upload({0.9F}), momentum = upload({0.9F});
  const DeviceTensor epsilon = upload({1e-6F});

  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
  Check(aclnnApplyCenteredRMSPropGetWorkspaceSize(
      var.tensor, mg.tensor, ms.tensor, mom.tensor, lr.tensor, rho.tensor, momentum.tensor,
      epsilon.tensor, grad.tensor, var.tensor, mg.tensor, ms.tensor, mom.tensor, &workspace_size,
      &executor));
  RunAndWait(aclnnApplyCenteredRMSProp, workspace_size, executor, stream);

  Expect("var", var, 0, 0.988888916);
  Expect("var", var, 1, 2.502045953);
  Expect("mg", mg, 1, 0.035);
  Expect("ms", ms, 1, 0.415);
  Expect("mom", mom, 1, -0.002045953);

  for (const DeviceTensor& tensor : owned) Release(tensor);
  CloseDevice(stream);
}
