// The elements of a view as one sequence, in row-major order, and picking from a sequence.
#pragma once

#include "backend/cpu/convert.h"
#include "engine/axes.h"

namespace opsnn::cpu {

// How many elements the kernels that work in tiles on the stack take at a time.
inline constexpr int64_t kFlatTile = 1024;

template <class T>
Run<std::byte> RunOf(T* values, DType dtype) {
  return {reinterpret_cast<std::byte*>(values), dtype};
}

template <class T>
Run<const std::byte> SourceOf(const T* values, DType dtype) {
  return {reinterpret_cast<const std::byte*>(values), dtype};
}

// Which of float32, float64 and int64 holds every element of a dtype, uint64 aside.
constexpr DType LaneOf(DType dtype) { return IsFloat(dtype) ? AtLeastFloat32(dtype) : kInt64; }

// Calls use(i, find(i)) for each i, finding several before it uses any. Where a store's address
// comes from a load, some processors hold back all later loads, and this halves their waiting.
template <class Find, class Use>
[[gnu::always_inline]] inline void InBatches(int64_t count, const Find& find, const Use& use) {
  constexpr int kBatch = 8;
  int64_t i = 0;
  for (; i + kBatch <= count; i += kBatch) {
    decltype(find(i)) found[kBatch];
    for (int k = 0; k < kBatch; ++k) found[k] = find(i + k);
    for (int k = 0; k < kBatch; ++k) use(i + k, found[k]);
  }
  for (; i < count; ++i) use(i, find(i));
}

class Flat {
 public:
  enum class Order { kRowMajor, kMemory };

  Flat(const TensorView& view, const Loops& loops, Order order = Order::kRowMajor);

  DType dtype() const { return dtype_; }
  bool is_dense() const { return axes_.rank() == 1 && axes_[0].strides[0] == 1; }

  std::byte* At(int64_t element) const {
    const int64_t offset =
        axes_.rank() == 1 ? element * axes_[0].strides[0] : axes_.OffsetsOf(element)[0];
    return data_ + offset * size_;
  }

  // Elements from `first` on, converted. Each passes through `via`, which may be either dtype.
  void Read(int64_t first, int64_t count, DType via, Run<std::byte> to) const;
  void Write(int64_t first, int64_t count, Run<const std::byte> from) const;

  // Likewise, but gives the elements where they lie if they are already a dense run of that dtype.
  const std::byte* Dense(int64_t first, int64_t count, Run<std::byte> room) const {
    if (room.dtype == dtype_ && is_dense()) return At(first);
    Read(first, count, room.dtype, room);
    return room.data;
  }

  // to[i] = the element numbered places[i], as it is.
  void Pick(const int64_t* places, int64_t count, std::byte* to) const;

 private:
  const Loops& loops_;
  std::byte* data_;
  DType dtype_;
  int size_;
  Axes<1> axes_;
};

// to[i] = from[places[i]], with every bit kept.
void PickElements(Run<const std::byte> from, const int64_t* places, int64_t count, std::byte* to);

// The bytes of a workspace for `count` items, in whole cache lines. Refuses too many, as those of
// the argument x.
int64_t WorkspaceFor(int64_t count, int64_t item_bytes, std::string_view name, const TensorView& x);

}  // namespace opsnn::cpu
