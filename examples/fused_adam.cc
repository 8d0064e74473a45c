// One Adam step over a list of two parameters, which differ in shape and in steps taken.
#include <vector>

#include "aclnnop/aclnn_fused_adam.h"
#include "example.h"

namespace {

struct DeviceList {
  DeviceTensor first, second;
  aclTensorList* list;
};

DeviceList UploadList(const std::vector<float>& first, const std::vector<float>& second) {
  DeviceList result{Upload(first.data(), first.size()), Upload(second.data(), second.size())};
  const aclTensor* members[] = {result.first.tensor, result.second.tensor};
  result.list = aclCreateTensorList(members, 2);
  return result;
}

}  // namespace

int main() {
  aclrtStream stream = OpenDevice();
  const DeviceList params = UploadList({1, 1, 1}, {1});
  const DeviceList grads = UploadList({0.5F, 0.5F, 0.5F}, {0.5F});
  const DeviceList m = UploadList({0, 0, 0}, {0.1F});
  const DeviceList v = UploadList({0, 0, 0}, {0.04F});
  // The steps already taken. The operator only reads them: the caller counts.
  const DeviceList steps = UploadList({0}, {1});

  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
  Check(aclnnFusedAdamGetWorkspaceSize(
      params.list, grads.list, m.list, v.list, /*maxExpAvgSqsRef=*/nullptr, steps.list,
      /*gradScaleOptional=*/nullptr, /*foundInfOptional=*/nullptr, /*lr=*/0.01, /*beta1=*/0.9,
      /*beta2=*/0.999, /*weightDecay=*/0.1, /*eps=*/1e-8, /*amsgrad=*/false, /*maximize=*/false,
      &workspace_size, &executor));
  RunAndWait(aclnnFusedAdam, workspace_size, executor, stream);

  Expect("params[0]", params.first, 2, 0.99);
  Expect("m[0]", m.first, 2, 0.06);
  Expect("v[0]", v.first, 2, 0.00036);
  Expect("params[1]", params.second, 0, 0.998242142);
  Expect("m[1]", m.second, 0, 0.15);
  Expect("v[1]", v.second, 0, 0.04032);

  for (const DeviceList& owned : {params, grads, m, v, steps}) {
    Check(aclDestroyTensorList(owned.list));  // destroys its two descriptors too
    Check(aclrtFree(owned.first.data));
    Check(aclrtFree(owned.second.data));
  }
  CloseDevice(stream);
}
