// The loops of index_loops.h. Most are so plain that the compiler turns them into vectors.
#include <hwy/highway.h>

#include <cstring>
#include <type_traits>

#include "backend/cpu/movement/index_loops.h"
#include "core/host_device.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class T>
HWY_INLINE T At(const std::byte* data, int64_t k) {
  T value;
  std::memcpy(&value, data + k * int64_t{sizeof value}, sizeof value);
  return value;
}

template <class T>
HWY_INLINE void Put(std::byte* data, int64_t k, T value) {
  std::memcpy(data + k * int64_t{sizeof value}, &value, sizeof value);
}

// A value is in range if neither it nor its distance from the last is negative. That needs no
// comparison, which the baseline's vectors lack for 64 bits.
template <class Bits>
HWY_INLINE bool NoneOutside(const std::byte* indices, int64_t stride, int64_t count, Bits last) {
  Bits signs = 0;
  for (int64_t k = 0; k < count; ++k) {
    const Bits value = At<Bits>(indices, k * stride);
    signs |= value | (last - value);
  }
  return signs >> (8 * sizeof(Bits) - 1) == 0;
}

bool InRange(Indices indices, int64_t count, int64_t extent) {
  const auto [data, dtype, stride] = indices;
  if (dtype == kInt64) return NoneOutside<uint64_t>(data, stride, count, extent - 1);
  return NoneOutside<uint32_t>(data, stride, count, HWY_MIN(extent - 1, int64_t{INT32_MAX}));
}

// Unsigned, so that a wild index wraps before it is refused.
template <class Index, class Place>
HWY_INLINE bool AddPlacesAs(const std::byte* HWY_RESTRICT indices, int64_t stride, int64_t count,
                            uint64_t last, uint64_t wrap, Place weight,
                            std::byte* HWY_RESTRICT places) {
  uint64_t signs = 0;
  for (int64_t k = 0; k < count; ++k) {
    const auto given = static_cast<uint64_t>(int64_t{At<Index>(indices, k * stride)});
    const uint64_t index = given + (wrap & (0 - (given >> 63U)));
    signs |= index | (last - index);
    Put<Place>(places, k, At<Place>(places, k) + static_cast<Place>(index) * weight);
  }
  return signs >> 63U == 0;
}

bool AddPlaces(Indices indices, int64_t count, int64_t extent, int64_t wrap, int64_t weight,
               DType dtype, std::byte* places) {
  const auto add =
      indices.dtype == kInt64 ? &AddPlacesAs<int64_t, uint32_t> : &AddPlacesAs<int32_t, uint32_t>;
  const auto add_wide =
      indices.dtype == kInt64 ? &AddPlacesAs<int64_t, uint64_t> : &AddPlacesAs<int32_t, uint64_t>;
  return dtype == kInt64
             ? add_wide(indices.data, indices.stride, count, extent - 1, wrap, weight, places)
             : add(indices.data, indices.stride, count, extent - 1, wrap, weight, places);
}

int64_t CountTrue(const std::byte* mask, int64_t count) {
  constexpr int64_t kMostInShort = 1 << 15;
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += kMostInShort) {
    const int64_t length = HWY_MIN(kMostInShort, count - first);
    uint16_t found = 0;
    for (int64_t k = 0; k < length; ++k) found += At<uint8_t>(mask, first + k) != 0 ? 1 : 0;
    total += found;
  }
  return total;
}

template <Merging kMerging, DType kDType>
struct RowMerger {
  using T = std::conditional_t<kDType == kFloat64, double, float>;
  using V = Vec<T>;
  static constexpr int64_t kSize = SizeOf(kDType), kLanes = V::kLanes;

  static HWY_INLINE V Merge(V so_far, const std::byte* from, double factor) {
    V term;
    if constexpr (kDType == kFloat64) {
      term = LoadVec<double>(from);
    } else {
      term = LoadInOrder<kDType>(from);
    }
    if constexpr (kMerging == Merging::kSum) {
      return MulAdd(term, V(static_cast<T>(factor)), so_far);
    } else if constexpr (kMerging == Merging::kProduct) {
      return so_far * term;
    } else {
      const auto wins = kMerging == Merging::kLargest ? so_far < term : term < so_far;
      return Select(hn::Or(wins, IsNan(term)), term, so_far);
    }
  }

  // Some vectors of the row stay in registers for a batch of terms.
  template <int kVectors>
  static HWY_INLINE void MergeColumns(const std::byte* dense, const RowTerm* terms,
                                      const RowTerm* later, int64_t count, const std::byte* from,
                                      std::byte* to) {
    V so_far[kVectors];
    for (int v = 0; v < kVectors; ++v) so_far[v] = LoadVec<T>(from + v * sizeof(V));
    for (int64_t k = 0; k < count; ++k) {
      for (int at = 0; at < kVectors * kLanes * kSize; at += 64) {
        __builtin_prefetch(dense + later[k].offset * kSize + at);
      }
      const std::byte* const row = dense + terms[k].offset * kSize;
      for (int v = 0; v < kVectors; ++v) {
        so_far[v] = Merge(so_far[v], row + v * kLanes * kSize, terms[k].factor);
      }
    }
    for (int v = 0; v < kVectors; ++v) StoreVec(so_far[v], to + v * sizeof(V));
  }

  static void MergeNarrow(const RowTerms& job, std::byte* row) {
    V so_far = LoadVec<T>(row);
    std::byte padded[sizeof(V)] = {};
    for (int64_t k = 0; k < job.count; ++k) {
      std::memcpy(padded, job.dense + job.terms[k].offset * kSize, job.width * kSize);
      so_far = Merge(so_far, padded, job.terms[k].factor);
    }
    StoreVec(so_far, row);
  }

  static void Run(const RowTerms& given, std::byte* row) {
    constexpr int64_t kBatch = 8, kBytesAhead = 4096, kMostAhead = 24;
    const RowTerms job = given;
    if (job.width < kLanes) return MergeNarrow(job, row);
    const int64_t distance = HWY_MIN(kBytesAhead / (job.width * kSize), kMostAhead);
    for (int64_t first = 0; first < job.count; first += kBatch) {
      const int64_t count = HWY_MIN(kBatch, job.count - first);
      const RowTerm* const terms = job.terms + first;
      const RowTerm* const later =
          job.terms + HWY_MIN(first + HWY_MAX(distance, count), job.known - count);
      // The last vector overlaps the one before, and so starts from a copy.
      const int64_t last = job.width - kLanes;
      std::byte tail[sizeof(V)];
      std::memcpy(tail, row + last * sizeof(T), sizeof tail);
      int64_t column = 0;
      for (; column + 4 * kLanes <= job.width; column += 4 * kLanes) {
        std::byte* const part = row + column * sizeof(T);
        MergeColumns<4>(job.dense + column * kSize, terms, later, count, part, part);
      }
      for (; column < job.width; column += kLanes) {
        const int64_t at = HWY_MIN(column, last);
        std::byte* const part = row + at * sizeof(T);
        MergeColumns<1>(job.dense + at * kSize, terms, later, count, at == last ? tail : part,
                        part);
      }
    }
  }
};

template <Merging kMerging>
void MergeRowsBy(const RowTerms& terms, std::byte* row) {
  if (terms.dtype == kFloat32) return RowMerger<kMerging, kFloat32>::Run(terms, row);
  if (terms.dtype == kBfloat16) return RowMerger<kMerging, kBfloat16>::Run(terms, row);
  terms.dtype == kFloat16 ? RowMerger<kMerging, kFloat16>::Run(terms, row)
                          : RowMerger<kMerging, kFloat64>::Run(terms, row);
}

void MergeRows(Merging merging, const RowTerms& terms, std::byte* row) {
  if (merging == Merging::kProduct) return MergeRowsBy<Merging::kProduct>(terms, row);
  if (merging == Merging::kLargest) return MergeRowsBy<Merging::kLargest>(terms, row);
  merging == Merging::kSmallest ? MergeRowsBy<Merging::kSmallest>(terms, row)
                                : MergeRowsBy<Merging::kSum>(terms, row);
}

template <class T, class Turn>
HWY_INLINE void TakeLargerAs(const std::byte* HWY_RESTRICT values, int64_t count, Turn turn,
                             std::byte* HWY_RESTRICT best, std::byte* HWY_RESTRICT turns) {
  for (int64_t k = 0; k < count; ++k) {
    const Turn wins = At<T>(values, k) > At<T>(best, k) ? ~Turn{0} : 0;
    Put<Turn>(best, k, (At<Turn>(values, k) & wins) | (At<Turn>(best, k) & ~wins));
    Put<Turn>(turns, k, (turn & wins) | (At<Turn>(turns, k) & ~wins));
  }
}

void TakeLarger(DType dtype, const std::byte* values, int64_t count, uint32_t turn, std::byte* best,
                std::byte* turns) {
  dtype == kFloat32 ? TakeLargerAs<float, uint32_t>(values, count, turn, best, turns)
                    : TakeLargerAs<double, uint64_t>(values, count, turn, best, turns);
}

}  // namespace

constinit const IndexLoops kIndexLoops = {&InRange, &AddPlaces, &CountTrue, &MergeRows,
                                          &TakeLarger};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
