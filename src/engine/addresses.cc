#include "engine/addresses.h"

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "core/overlap.h"

namespace opsnn {
namespace {

struct Extent {
  uintptr_t begin;
  uintptr_t end;
  uintptr_t furthest_end;  // Of this and all earlier extents, once they are sorted.
  uint32_t position;
  int param;
};

// Elements of int4 have no addresses of their own. All the bytes that they span stand in for them.
const TensorView& Addressable(const TensorView& view, TensorView& room) {
  if (view.dtype != kInt4) return view;
  const int64_t bytes = (view.highest >> 1) - (view.lowest >> 1) + 1;
  return Describe(room, kUint8, {&bytes, 1}, nullptr, view.lowest >> 1, view.base) ? room : view;
}

void CheckPair(const Call& call, const Extent& written, const Extent& other) {
  const TensorView& a = call.tensor(written.param, written.position);
  TensorView room;
  const TensorView& b = Addressable(call.tensor(other.param, other.position), room);
  const bool both_written = call.writes(other.param);
  // Elements are loaded before they are stored, and numbers are read before any store. An
  // operator with its own Infer has its input copied aside where its kernels need that; a list
  // that is not, beside tensors updated in place, is safe only position by position.
  const Param& input = call.param(other.param);
  const bool by_position =
      call.op->infer == nullptr ||
      (input.sharing == Param::Sharing::kSafeIfSame && input.kind == Param::Kind::kTensorList &&
       call.param(written.param).reads);
  const bool read_first =
      written.position == other.position || !input.is_streamed() || !by_position;
  const auto may_overlap = [&](int p) {
    return call.param(p).sharing == Param::Sharing::kAnyOverlap;
  };
  if (may_overlap(written.param) && may_overlap(other.param)) return;
  const bool same = SameView(a, b);
  if (same && read_first && !both_written) return;

  const Overlap overlap = same ? Overlap::kYes : SharesMemory(a, b);
  if (overlap == Overlap::kNo) return;
  const char* given = "a partial overlap";
  if (overlap == Overlap::kUndecided) given = "strides too tangled to rule out an overlap";
  if (same) given = both_written ? "a full overlap" : "a full overlap at another list position";
  Refuse(ArgumentName{call.param(written.param), written.position}, ": expected memory apart from ",
         ArgumentName{call.param(other.param), other.position},
         both_written ? ", which is written too" : ", or exactly the same view", ", given ", given);
}

// Checks `other` against those of the sorted extents, all starting before its end, that reach it.
void CheckAgainst(const Call& call, std::span<const Extent> written, const Extent& other) {
  for (auto it = written.rbegin(); it != written.rend() && it->furthest_end > other.begin; ++it) {
    if (it->end > other.begin) CheckPair(call, *it, other);
  }
}

void CheckOverlaps(const Call& call, std::span<Extent> written, std::span<const Extent> read) {
  std::sort(written.begin(), written.end(),
            [](const Extent& a, const Extent& b) { return a.begin < b.begin; });
  uintptr_t furthest_end = 0;
  for (size_t i = 0; i < written.size(); ++i) {
    CheckAgainst(call, written.first(i), written[i]);
    furthest_end = written[i].furthest_end = std::max(furthest_end, written[i].end);
  }
  for (const Extent& input : read) {
    const auto after = std::partition_point(written.begin(), written.end(),
                                            [&](const Extent& e) { return e.begin < input.end; });
    CheckAgainst(call, {written.begin(), after}, input);
  }
}

}  // namespace

bool CheckAddresses(const Call& call, MissingData missing) {
  // Written extents fill the array from the front, and the others from the back.
  Extent few[32];
  const size_t count = call.tensors.size();
  const auto many =
      count > std::size(few) ? std::make_unique_for_overwrite<Extent[]>(count) : nullptr;
  Extent* const begin = many ? many.get() : few;
  Extent* const end = begin + count;
  Extent* written_end = begin;
  Extent* read_begin = end;

  bool complete = true;
  for (const int p : ParamsIn(call.used)) {
    const bool written = call.writes(p);
    const std::span<const TensorView> tensors = call.tensors_of(p);
    for (uint32_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i].size == 0) continue;
      TensorView room;
      const TensorView& tensor = Addressable(tensors[i], room);
      const ArgumentName name{call.param(p), i};
      if (tensor.base == nullptr) {
        if (missing == MissingData::kRefuse) {
          Fail(Fault::kNullPointer, name, ": expected a data address, given null");
        }
        complete = false;
        continue;
      }
      const Extent extent{tensor.begin_address(), tensor.end_address(), 0, i, p};
      // Weights mapped from a file may lie anywhere. Our loops allow for that; a plug-in's may not.
      const uintptr_t excess = extent.begin & (SizeOf(tensor.dtype) - 1);
      if (call.op->plugin != nullptr && excess != 0) {
        Refuse(name, ": expected data aligned to ", SizeOf(tensor.dtype),
               " bytes, given an address that is off by ", excess);
      }
      *(written ? written_end++ : --read_begin) = extent;
    }
  }
  CheckOverlaps(call, {begin, written_end}, {read_begin, end});
  return complete;
}

}  // namespace opsnn
