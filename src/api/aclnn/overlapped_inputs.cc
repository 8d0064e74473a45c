#include "api/aclnn/overlapped_inputs.h"

namespace opsnn {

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
