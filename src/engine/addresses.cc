#include "engine/addresses.h"

#include <algorithm>
#include <deque>
#include <memory>

#include "core/error.h"
#include "core/interleaving.h"
#include "core/overlap.h"
#include "core/shape.h"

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

// Whether its elements, broadcast or not, fill their range of addresses.
bool IsOneBlock(const TensorView& view) {
  int64_t distinct = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.strides[axis] != 0) distinct *= view.dims[axis];
  }
  return distinct == view.highest - view.lowest + 1;
}

// PyTorch refuses an overlap only between two blocks, and fills a tensor from an element of its
// own. Lists and optimizers have an order of their own, which reading first would not give.
bool MayBeReadFirst(const Call& call, int written, int read) {
  if (call.writes(read) || (call.op->infer == nullptr && call.op->promotion == Promotion::kNone))
    return false;
  for (const int p : {written, read}) {
    if (call.param(p).kind != Param::Kind::kTensor || call.tensor(p, 0).dtype == kInt4)
      return false;
  }
  const TensorView& input = call.tensor(read, 0);
  return input.lowest == input.highest || !IsOneBlock(input) ||
         !IsOneBlock(call.tensor(written, 0));
}

void CheckPair(const Call& call, const Extent& written, const Extent& other, ParamMask* to_copy) {
  const TensorView& a = call.tensor(written.param, written.position);
  const TensorView& b = call.tensor(other.param, other.position);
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
  const bool same = SameView(a, b) && (a.dtype != kInt4 || a.offset == b.offset);
  if (same && read_first && !both_written) return;

  TensorView rooms[2];
  const Overlap overlap =
      same ? Overlap::kYes : SharesMemory(Addressable(a, rooms[0]), Addressable(b, rooms[1]));
  if (overlap == Overlap::kNo) return;
  if (to_copy != nullptr && MayBeReadFirst(call, written.param, other.param)) {
    *to_copy |= BitOf(other.param);
    return;
  }
  const char* given = "a partial overlap";
  if (overlap == Overlap::kUndecided) given = "strides too tangled to rule out an overlap";
  if (same) given = both_written ? "a full overlap" : "a full overlap at another list position";
  Refuse(ArgumentName{call.param(written.param), written.position}, ": expected memory apart from ",
         ArgumentName{call.param(other.param), other.position},
         both_written ? ", which is written too" : ", or exactly the same view", ", given ", given);
}

// Checks `other` against those of the sorted extents, all starting before its end, that reach it.
// Returns false if it has to look at more than `allowance` of them, which it counts down.
[[gnu::always_inline]] inline bool CheckAgainst(const Call& call, std::span<const Extent> written,
                                                const Extent& other, int64_t& allowance,
                                                ParamMask* to_copy) {
  for (auto it = written.rbegin(); it != written.rend() && it->furthest_end > other.begin; ++it) {
    if (--allowance < 0) return false;
    if (it->end > other.begin) CheckPair(call, *it, other, to_copy);
  }
  return true;
}

// Compares the tensors whose address ranges meet. Gives up if that is more than a few for each.
bool CheckByRanges(const Call& call, std::span<Extent> written, std::span<const Extent> read,
                   ParamMask* to_copy) {
  int64_t allowance = 64 + 2 * (std::ssize(written) + std::ssize(read));
  if (written.size() > 1) std::ranges::sort(written, {}, &Extent::begin);
  uintptr_t furthest_end = 0;
  for (size_t i = 0; i < written.size(); ++i) {
    if (!CheckAgainst(call, written.first(i), written[i], allowance, to_copy)) return false;
    furthest_end = written[i].furthest_end = std::max(furthest_end, written[i].end);
  }
  for (const Extent& input : read) {
    const auto after = std::partition_point(written.begin(), written.end(),
                                            [&](const Extent& e) { return e.begin < input.end; });
    if (!CheckAgainst(call, {written.begin(), after}, input, allowance, to_copy)) return false;
  }
  return true;
}

[[gnu::noinline]] void CheckInterleaved(const Call& call, std::span<const Extent> written,
                                        std::span<const Extent> read, ParamMask* to_copy) {
  const auto extent = [&](size_t i) -> const Extent& {
    return i < written.size() ? written[i] : read[i - written.size()];
  };
  std::vector<const TensorView*> views(written.size() + read.size());
  std::deque<TensorView> rooms;
  for (size_t i = 0; i < views.size(); ++i) {
    views[i] = &call.tensor(extent(i).param, extent(i).position);
    if (views[i]->dtype == kInt4) views[i] = &Addressable(*views[i], rooms.emplace_back());
  }
  ForEachPairThatMayMeet(views, written.size(), [&](size_t a, size_t b) {
    CheckPair(call, extent(a), extent(b), to_copy);
  });
}

}  // namespace

bool CheckAddresses(const Call& call, MissingData missing, ParamMask* to_copy) {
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
      const TensorView& tensor = tensors[i];
      if (tensor.size == 0) continue;
      const auto name = [&] { return ArgumentName{call.param(p), i}; };
      if (tensor.base == nullptr) {
        if (missing == MissingData::kRefuse) {
          Fail(Fault::kNullPointer, name(), ": expected a data address, given null");
        }
        complete = false;
        continue;
      }
      const AddressRange range = AddressRangeOf(tensor);
      const Extent extent{range.begin, range.end, 0, i, p};
      // Weights mapped from a file may lie anywhere. Our loops allow for that; a plug-in's may not.
      if (call.op->plugin != nullptr && range.begin % SizeOf(tensor.dtype) != 0) {
        Refuse(name(), ": expected data aligned to ", SizeOf(tensor.dtype),
               " bytes, given an address that is off by ", range.begin % SizeOf(tensor.dtype));
      }
      *(written ? written_end++ : --read_begin) = extent;
    }
  }
  if (!CheckByRanges(call, {begin, written_end}, {read_begin, end}, to_copy)) {
    CheckInterleaved(call, {begin, written_end}, {read_begin, end}, to_copy);
  }
  return complete;
}

void CheckWorkspaceIsApart(const Call& call, ParamMask params, void* workspace, uint64_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(workspace);
  for (const int p : ParamsIn(params)) {
    const std::span<const TensorView> tensors = call.tensors_of(p);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const AddressRange range = AddressRangeOf(tensors[i]);
      if (range.end <= begin || range.begin >= begin + bytes) continue;
      TensorView room;
      const TensorView& tensor = Addressable(tensors[i], room);
      const auto length = static_cast<int64_t>(bytes);
      if (SharesMemory(tensor, DenseView(kUint8, {&length, 1}, workspace)) != Overlap::kYes)
        continue;
      Refuse("workspace: expected memory apart from ", ArgumentName{call.param(p), i},
             ", given an overlap");
    }
  }
}

}  // namespace opsnn
