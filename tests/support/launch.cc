#include "support/launch.h"

#include <utility>

#include "opsnn/opsnn.h"

namespace opsnn::test {

testing::AssertionResult Succeeded(aclnnStatus status) {
  if (status == ACLNN_SUCCESS) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << aclGetRecentErrMsg();
}

Owned<void> NewStream() {
  aclrtStream stream = nullptr;
  EXPECT_OK(aclrtCreateStream(&stream));
  return {stream, [](aclrtStream made) { EXPECT_OK(aclrtDestroyStream(made)); }};
}

Owned<void> NewEvent() {
  aclrtEvent event = nullptr;
  EXPECT_OK(aclrtCreateEvent(&event));
  return {event, [](aclrtEvent made) { EXPECT_OK(aclrtDestroyEvent(made)); }};
}

Owned<void> Capture(aclrtStream stream, const std::function<void()>& work,
                    aclmdlRICaptureMode mode) {
  aclmdlRI graph = nullptr;
  EXPECT_OK(aclmdlRICaptureBegin(stream, mode));
  work();
  EXPECT_OK(aclmdlRICaptureEnd(stream, &graph));
  return {graph, [](aclmdlRI made) { EXPECT_OK(aclmdlRIDestroy(made)); }};
}

Owned<aclTensorList> ListOf(const std::vector<const aclTensor*>& members) {
  return {aclCreateTensorList(members.data(), members.size()), aclDestroyTensorList};
}

Owned<aclTensor> Pass(const Tensor& tensor) {
  return {tensor.Describe(tensor.data()), aclDestroyTensor};
}

Owned<aclTensorList> Pass(const std::vector<Tensor>& tensors) {
  std::vector<const aclTensor*> members;
  members.reserve(tensors.size());
  for (const Tensor& tensor : tensors) members.push_back(tensor.Describe(tensor.data()));
  return ListOf(members);
}

Owned<aclIntArray> Pass(const Dims& values) {
  return {aclCreateIntArray(values.data(), values.size()), aclDestroyIntArray};
}

Owned<aclBoolArray> Pass(const std::array<bool, 3>& flags) {
  return {aclCreateBoolArray(flags.data(), flags.size()), aclDestroyBoolArray};
}

void Launch::AllocateWorkspace() {
  if (status != ACLNN_SUCCESS || workspace_size == 0) return;
  if (std::string_view(aclrtGetSocName()) == "opsnn-cuda") {
    workspace.emplace(workspace_size);
  } else {
    host_memory_.assign(workspace_size, 0xff);
    workspace.emplace(host_memory_.data(), workspace_size);
  }
}

std::string Launch::Explanation() const {
  const char* json = "";
  Require(status != ACLNN_SUCCESS ? status : opsnnExplain(executor, &json));
  return json;
}

aclnnStatus Launch::Submit(aclrtStream stream) {
  if (status != ACLNN_SUCCESS) return status;
  return run_(workspace ? workspace->data() : nullptr, workspace_size,
              repeatable_ ? executor : std::exchange(executor, nullptr), stream);
}

aclnnStatus Launch::Run() {
  const aclnnStatus submitted = Submit();
  return submitted != ACLNN_SUCCESS ? submitted : aclrtSynchronizeStream(nullptr);
}

}  // namespace opsnn::test
