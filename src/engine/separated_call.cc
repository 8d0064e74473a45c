#include "engine/separated_call.h"

#include <algorithm>
#include <cstring>

namespace opsnn {
namespace {

std::vector<uintptr_t> SortedStartsOfWritten(const Call& call) {
  std::vector<uintptr_t> starts;
  starts.reserve(call.tensors.size());
  for (const int p : ParamsIn(call.written)) {
    for (const TensorView& output : call.tensors_of(p)) starts.push_back(output.begin_address());
  }
  std::ranges::sort(starts);
  return starts;
}

bool IsWritten(const Call& call, const TensorView& input) {
  for (const int p : ParamsIn(call.written)) {
    for (const TensorView& output : call.tensors_of(p)) {
      if (output.size > 0 && SameView(input, output)) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<InputPlace> InputsToCopy(const Call& call) {
  // Comparing every pair of two long lists would take longer than copying them.
  constexpr size_t kFewTensors = 16;
  std::vector<uintptr_t> starts;
  if (call.tensors.size() > kFewTensors) starts = SortedStartsOfWritten(call);
  std::vector<InputPlace> places;
  for (const int p : ParamsIn(call.used & ~call.written)) {
    if (call.param(p).sharing != Param::Sharing::kCopiedIfSame) continue;
    for (size_t i = 0; i < call.tensors_of(p).size(); ++i) {
      const TensorView& input = call.tensor(p, i);
      if (!starts.empty() && !std::ranges::binary_search(starts, input.begin_address())) continue;
      if (IsWritten(call, input)) places.push_back({p, i});
    }
  }
  return places;
}

SeparatedCall::SeparatedCall(const Call& call) : original_(call) {
  for (const auto [param, position] : InputsToCopy(call)) {
    if (!changed_) changed_ = std::make_unique<Call>(call);
    CopyAside(changed_->tensors_of(param)[position]);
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
