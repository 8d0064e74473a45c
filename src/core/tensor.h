// A strided view of memory that someone else owns.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.h"

namespace opsnn {

inline constexpr int kMaxRank = 8;

// No view spans more bytes than this, so sums of a few extents cannot overflow.
inline constexpr int64_t kMaxExtentBytes = int64_t{1} << 58;

struct TensorView {
  std::byte* base;  // Null until the caller supplies it, which may be after planning.
  int64_t offset;   // This and all that follow count elements.
  int64_t size;
  int64_t lowest;  // The extremes that an index reaches, from `base`.
  int64_t highest;
  DType dtype;
  bool row_major;   // Dense, with the last axis fastest.
  bool was_rank_0;  // Before it was broadcast. Its dtype then counts for less in promotion.
  int rank;
  int64_t dims[kMaxRank];
  int64_t strides[kMaxRank];

  std::span<const int64_t> shape() const { return {dims, static_cast<size_t>(rank)}; }
  std::byte* data() const { return base == nullptr ? nullptr : base + offset * SizeOf(dtype); }

  // The byte range that holds a view that is not empty.
  uintptr_t begin_address() const { return AddressOf(lowest); }
  uintptr_t end_address() const { return AddressOf(highest + 1); }

 private:
  uintptr_t AddressOf(int64_t element) const {
    return reinterpret_cast<uintptr_t>(base) + static_cast<uintptr_t>(element * SizeOf(dtype));
  }
};

// Takes at most kMaxRank dims, none negative. Null strides mean row-major. Returns false if the
// size or the extent passes kMaxExtentBytes.
[[nodiscard]] bool Describe(TensorView& view, DType dtype, std::span<const int64_t> dims,
                            const int64_t* strides, int64_t offset, void* base);

// The stride of an axis that is never stepped along may be anything. These give 0 for it, and
// take an axis past the last as one of size 1.
inline int64_t DimOf(const TensorView& view, int axis) {
  return axis < view.rank ? view.dims[axis] : 1;
}

inline int64_t StepOf(const TensorView& view, int axis) {
  return view.size > 0 && DimOf(view, axis) > 1 ? view.strides[axis] : 0;
}

// Null for a view that is empty, or has no address yet.
inline std::byte* DataOf(const TensorView& view) { return view.size > 0 ? view.data() : nullptr; }

// Where element `offset` of a view lies.
inline std::byte* ElementAt(const TensorView& view, int64_t offset) {
  return view.data() + offset * SizeOf(view.dtype);
}

inline bool SameShape(const TensorView& a, const TensorView& b) {
  if (a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.dims[axis] != b.dims[axis]) return false;
  }
  return true;
}

// Whether every index names the same element in both.
bool SameView(const TensorView& a, const TensorView& b);

}  // namespace opsnn
