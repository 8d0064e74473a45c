#include "api/acl/legacy_operands.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "api/acl/runtime.h"
#include "api/guard.h"

namespace opsnn {

std::vector<LegacyTensor> LegacyTensors(std::string_view argument, int count, int expected,
                                        const aclTensorDesc* const* shapes,
                                        const aclDataBuffer* const* buffers) {
  if (count != expected) Refuse(argument, ": expected ", expected, " of them, given ", count);
  std::vector<LegacyTensor> tensors;
  tensors.reserve(count);
  for (int i = 0; i < count; ++i) {
    tensors.push_back({*LegacyRecord<LegacyShape>(Required(shapes, argument)[i], argument),
                       *LegacyRecord<LegacyBuffer>(Required(buffers, argument)[i], argument)});
  }
  return tensors;
}

void PassOnRecentFailure() { Refuse(RecentFailure()); }

TensorView Described(const LegacyTensor& tensor) {
  const std::span<const int64_t> dims = tensor.shape.dims;
  if (!IsDType(tensor.shape.dtype) || dims.size() > kMaxRank ||
      std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    Refuse("description: expected an aclDataType and at most ", kMaxRank,
           " sizes, none negative, given ", static_cast<int>(tensor.shape.dtype), " and ", dims);
  }
  const TensorView view = DenseView(static_cast<DType>(tensor.shape.dtype), dims);
  if (std::cmp_greater(view.size * SizeOf(view.dtype), tensor.buffer.bytes)) {
    Refuse("buffer: expected room for shape ", dims, ", given ", tensor.buffer.bytes, " bytes");
  }
  return view;
}

void KeptDescriptors::GiveUp(const void* handle) {
  for (Descriptor& descriptor : descriptors_) {
    if (descriptor.get() == handle) std::ignore = descriptor.release();
  }
}

void RunAndWait(const Operator& op, std::span<const opsnnArgument> arguments, aclrtStream stream) {
  const std::shared_ptr<StreamState> target = FindLiveStream(stream);
  uint64_t bytes = 0;
  aclOpExecutor* planned = nullptr;
  if (PlanCall(op, arguments, &bytes, &planned) != ACLNN_SUCCESS) PassOnRecentFailure();
  std::unique_ptr<aclOpExecutor, decltype(&aclDestroyAclOpExecutor)> executor(
      planned, &aclDestroyAclOpExecutor);
  const auto workspace = bytes > 0 ? target->device.Allocate(bytes, false) : nullptr;
  if (RunCall(op, workspace.get(), bytes, executor.release(), stream) != ACLNN_SUCCESS) {
    PassOnRecentFailure();
  }
  // The workspace, and the numbers that a client holds on the host, live no longer than this
  // call.
  target->queue->Synchronize();
}

}  // namespace opsnn
