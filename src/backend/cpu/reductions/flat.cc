#include "backend/cpu/reductions/flat.h"

#include <cstring>

#include "core/error.h"
#include "core/shape.h"

namespace opsnn::cpu {
namespace {

template <int kSize>
void PickAs(Run<const std::byte> from, const int64_t* places, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * kSize, from.data + places[i] * from.stride * kSize, kSize);
  }
}

}  // namespace

Flat::Flat(const TensorView& view, const Loops& loops, Order order)
    : loops_(loops), data_(DataOf(view)), dtype_(view.dtype), size_(SizeOf(view.dtype)) {
  for (int axis = view.rank - 1; axis >= 0 && view.size > 0; --axis) {
    axes_.Add(view.dims[axis], {view.strides[axis]});
  }
  if (order == Order::kMemory) axes_.SortBy(0);
  axes_.Merge();
}

void Flat::Read(int64_t first, int64_t count, DType via, Run<std::byte> to) const {
  axes_.ForEachRun(first, count, [&](const auto& offsets, int64_t done, int64_t length) {
    ConvertVia(loops_, {data_ + offsets[0] * size_, dtype_, axes_[0].strides[0]}, via,
               {to.data + done * SizeOf(to.dtype), to.dtype}, length);
  });
}

void Flat::Write(int64_t first, int64_t count, Run<const std::byte> from) const {
  axes_.ForEachRun(first, count, [&](const auto& offsets, int64_t done, int64_t length) {
    Convert(loops_, {from.data + done * SizeOf(from.dtype), from.dtype},
            {data_ + offsets[0] * size_, dtype_, axes_[0].strides[0]}, length);
  });
}

void Flat::Pick(const int64_t* places, int64_t count, std::byte* to) const {
  if (axes_.rank() == 1)
    return PickElements({data_, dtype_, axes_[0].strides[0]}, places, count, to);
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * size_, At(places[i]), size_);
}

void PickElements(Run<const std::byte> from, const int64_t* places, int64_t count, std::byte* to) {
  const int size = SizeOf(from.dtype);
  const auto pick = size == 1   ? PickAs<1>
                    : size == 2 ? PickAs<2>
                    : size == 4 ? PickAs<4>
                                : PickAs<8>;
  pick(from, places, count, to);
}

int64_t WorkspaceFor(int64_t count, int64_t item_bytes, std::string_view name,
                     const TensorView& x) {
  if (item_bytes > 0 && count >= kMaxExtentBytes / item_bytes) {
    Refuse(name, ": expected a size that a workspace can hold, given shape ", x.shape());
  }
  return RoundUp(count * item_bytes, kCacheLine);
}

}  // namespace opsnn::cpu
