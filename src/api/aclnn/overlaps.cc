#include "api/aclnn/overlaps.h"

#include "core/shape.h"

namespace opsnn {

void FillRepeatsOnce(Call& call) {
  if (call.tensors.empty() || call.tensors[0].row_major || !call.writes(0)) return;
  constexpr std::string_view kFills[] = {"InplaceZero", "InplaceOne", "InplaceFillScalar"};
  if (std::ranges::find(kFills, call.op->name) == std::end(kFills)) return;
  TensorView& x = call.tensors[0];
  for (int axis = 0; axis < x.rank; ++axis) {
    if (x.strides[axis] == 0 && x.dims[axis] > 1) x = Sliced(x, axis, 0, 1);
  }
}

// The copies keep their strides, and so the plan still holds.
void LaunchOnCopies(Device& device, Queue& queue, const std::shared_ptr<Task>& task, Call call,
                    ParamMask inputs, void* workspace) {
  std::shared_ptr<std::byte> copies[kMaxParams];
  try {
    for (const int p : ParamsIn(inputs)) {
      TensorView& view = call.tensors_of(p)[0];
      const size_t bytes = view.end_address() - view.begin_address();
      copies[p] = device.Allocate(bytes, false);
      queue.Copy({copies[p].get(), view.base + view.lowest * SizeOf(view.dtype), bytes});
      view.base = copies[p].get();
      view.offset -= view.lowest;
      view.highest -= view.lowest;
      view.lowest = 0;
    }
    queue.Launch(task, call, workspace);
  } catch (...) {
    queue.Finish();
    throw;
  }
  queue.Finish();
}

}  // namespace opsnn
