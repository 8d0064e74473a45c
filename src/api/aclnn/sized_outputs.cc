#include "api/aclnn/sized_outputs.h"

#include "api/aclnn/descriptors.h"
#include "backend/sized_results.h"

namespace opsnn {

void SizedOutputs::Bind(const Call& call, std::span<const opsnnArgument> arguments) {
  for (const int p : ParamsIn(call.written)) {
    if (call.param(p).sized_by_data) outputs_.push_back({p, arguments[p].value.tensor});
  }
}

void SizedOutputs::Rebind(const Call& call, const TensorView& tensor, const aclTensor* descriptor) {
  for (Output& output : outputs_) {
    if (&call.tensor(output.param, 0) == &tensor) output.descriptor = descriptor;
  }
}

void SizedOutputs::RefuseCapture(const Call& call) const {
  Refuse("stream: expected one that is not being captured, since the shape of ",
         call.param(outputs_.front().param).name, " depends on data");
}

void SizedOutputs::Describe(const Call& call, const Task& task) const {
  for (const Output& output : outputs_) {
    TensorDescriptor* const described = FindDescriptor(output.descriptor);
    if (described == nullptr) continue;
    std::byte* const base = described->view.base;
    described->view = dynamic_cast<const SizedResults&>(task).ResultOf(*call.op, output.param);
    described->view.base = base;
    described->unfit.reset();
  }
}

}  // namespace opsnn
