#include "engine/separated_call.h"

#include <cstring>

namespace opsnn {

bool IsWritten(const Call& call, const TensorView& input) {
  for (const int p : ParamsIn(call.written)) {
    for (const TensorView& output : call.tensors_of(p)) {
      if (output.size > 0 && SameView(input, output)) return true;
    }
  }
  return false;
}

SeparatedCall::SeparatedCall(const Call& call) : original_(call) {
  for (const int p : ParamsIn(call.used & ~call.written)) {
    if (call.param(p).sharing != Param::Sharing::kCopiedIfSame) continue;
    for (size_t i = 0; i < call.tensors_of(p).size(); ++i) {
      if (!IsWritten(call, call.tensor(p, i))) continue;
      if (!changed_) changed_ = std::make_unique<Call>(call);
      CopyAside(changed_->tensors_of(p)[i]);
    }
  }
}

void SeparatedCall::CopyAside(TensorView& view) {
  const size_t bytes = view.end_address() - view.begin_address();
  std::byte* copy = copies_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
  std::memcpy(copy, view.base + view.lowest * SizeOf(view.dtype), bytes);
  view.base = copy;
  view.offset -= view.lowest;
  view.highest -= view.lowest;
  view.lowest = 0;
}

}  // namespace opsnn
