#include "engine/separated_call.h"

#include <algorithm>
#include <cstring>

namespace opsnn {
namespace {

struct Written {
  uintptr_t start;
  const TensorView* view;
};

std::vector<Written> WrittenByStart(const Call& call) {
  std::vector<Written> written;
  written.reserve(call.tensors.size());
  for (const int p : ParamsIn(call.written)) {
    for (const TensorView& output : call.tensors_of(p)) {
      if (output.size > 0) written.push_back({output.begin_address(), &output});
    }
  }
  std::ranges::sort(written, {}, &Written::start);
  return written;
}

bool IsAmong(std::span<const Written> by_start, const TensorView& input) {
  const uintptr_t start = input.begin_address();
  return std::any_of(std::ranges::lower_bound(by_start, start, {}, &Written::start),
                     std::ranges::upper_bound(by_start, start, {}, &Written::start),
                     [&](const Written& each) { return SameView(input, *each.view); });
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
  const bool many = call.tensors.size() > kFewTensors;
  const std::vector<Written> written = many ? WrittenByStart(call) : std::vector<Written>();
  std::vector<InputPlace> places;
  for (const int p : ParamsIn(call.used & ~call.written)) {
    if (call.param(p).sharing != Param::Sharing::kCopiedIfSame) continue;
    for (size_t i = 0; i < call.tensors_of(p).size(); ++i) {
      const TensorView& input = call.tensor(p, i);
      if (many ? IsAmong(written, input) : IsWritten(call, input)) places.push_back({p, i});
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
