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

// With an Index, the terms are a bag's.
template <Merging kMerging, DType kDType, class Index = void>
struct RowMerger {
  using T = std::conditional_t<kDType == kFloat64, double, float>;
  using V = Vec<T>;
  static constexpr int64_t kSize = SizeOf(kDType), kLanes = V::kLanes;
  static constexpr bool kIsNarrow = kSize < sizeof(T);
  static constexpr T kIdentity = kMerging == Merging::kSum       ? 0
                                 : kMerging == Merging::kProduct ? 1
                                 : kMerging == Merging::kLargest ? -__builtin_huge_valf()
                                                                 : __builtin_huge_valf();

  static HWY_INLINE int64_t OffsetOf(const RowTerms& job, int64_t k) {
    if constexpr (std::is_void_v<Index>) {
      return job.terms[k].offset;
    } else {
      return At<Index>(job.indices, k) * job.pitch;
    }
  }

  static HWY_INLINE T FactorOf(const RowTerms& job, int64_t k) {
    if (std::is_void_v<Index>) return static_cast<T>(job.terms[k].factor);
    if (job.factors == nullptr) return 1;
    if constexpr (kIsNarrow) {
      return __builtin_bit_cast(float, uint32_t{At<uint16_t>(job.factors, k)} << 16U);
    } else {
      return At<T>(job.factors, k);
    }
  }

  static HWY_INLINE V Load(const std::byte* from) {
    if constexpr (kIsNarrow) {
      return LoadInOrder<kDType>(from);
    } else {
      return LoadVec<T>(from);
    }
  }

  static HWY_INLINE V Start(const RowTerms& job, int64_t column) {
    if (job.start == nullptr) return V(kIdentity);
    if (kIsNarrow && !job.is_unfinished) return Load(job.start + column * kSize);
    return LoadVec<T>(job.start + column * sizeof(T));
  }

  static HWY_INLINE void Finish(const RowTerms& job, V result, int64_t column) {
    if (kMerging == Merging::kSum && job.divisor != 1)
      result = result / V(static_cast<T>(job.divisor));
    if constexpr (kIsNarrow) {
      if (!job.is_unfinished) return StoreInOrder<kDType>(result, job.result + column * kSize);
    }
    StoreVec(result, job.result + column * sizeof(T));
  }

  static HWY_INLINE V Merge(V so_far, V term, V factor) {
    if constexpr (kMerging == Merging::kSum) {
      return MulAdd(term, factor, so_far);
    } else if constexpr (kMerging == Merging::kProduct) {
      return so_far * term;
    } else {
      const auto wins = kMerging == Merging::kLargest ? so_far < term : term < so_far;
      return Select(hn::Or(wins, IsNan(term)), term, so_far);
    }
  }

  // Some vectors of the row stay in registers for all the terms.
  template <int kVectors>
  static HWY_INLINE void MergeColumns(const RowTerms& job, int64_t ahead, int64_t column,
                                      V* so_far) {
    const std::byte* const dense = job.dense + column * kSize;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) so_far[v] = Start(job, column + v * kLanes);
    for (int64_t k = 0; k < job.count; ++k) {
      const std::byte* const later = dense + OffsetOf(job, k + ahead) * kSize;
#pragma GCC unroll 8
      for (int at = 0; at < kVectors * kLanes * kSize; at += 64) __builtin_prefetch(later + at);
      const std::byte* const row = dense + OffsetOf(job, k) * kSize;
      const V factor(FactorOf(job, k));
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        so_far[v] = Merge(so_far[v], Load(row + v * kLanes * kSize), factor);
      }
    }
  }

  template <int kVectors>
  static HWY_INLINE void MergeBlocks(const RowTerms& job, int64_t ahead, int64_t& column) {
    for (; column + kVectors * kLanes <= job.width; column += kVectors * kLanes) {
      V results[kVectors];
      MergeColumns<kVectors>(job, ahead, column, results);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) Finish(job, results[v], column + v * kLanes);
    }
  }

  static HWY_INLINE void MergeShort(const RowTerms& job) {
    V so_far = Start(job, 0);
    std::byte padded[sizeof(V)] = {};
    for (int64_t k = 0; k < job.count; ++k) {
      std::memcpy(padded, job.dense + OffsetOf(job, k) * kSize, job.width * kSize);
      so_far = Merge(so_far, Load(padded), V(FactorOf(job, k)));
    }
    Finish(job, so_far, 0);
  }

  static void Run(const RowTerms& given) {
    constexpr int kMost = kMerging == Merging::kSum ? 8 : 4;
    const RowTerms job = given;
    if (job.width < kLanes) return MergeShort(job);
    // About 4 KB ahead, and past the terms of this row if they are gone through several times.
    const int64_t bytes = job.width * kSize, near = bytes <= 256 ? 16 : bytes <= 1024 ? 4 : 1;
    const int64_t distance = job.width > kMost * kLanes ? HWY_MAX(near, job.count) : near;
    const int64_t ahead = HWY_MIN(distance, job.known - job.count);
    // A last vector that overlaps the one before must read its start first.
    const bool has_tail = job.width % kLanes != 0;
    V tail(0);
    if (has_tail) MergeColumns<1>(job, ahead, job.width - kLanes, &tail);
    int64_t column = 0;
    MergeBlocks<kMost>(job, ahead, column);
    MergeBlocks<2>(job, ahead, column);
    MergeBlocks<1>(job, ahead, column);
    if (has_tail) Finish(job, tail, job.width - kLanes);
  }
};

template <Merging kMerging, class Index = void>
RowMerge RowMergeBy(DType dtype) {
  if (dtype == kFloat32) return &RowMerger<kMerging, kFloat32, Index>::Run;
  if (dtype == kBfloat16) return &RowMerger<kMerging, kBfloat16, Index>::Run;
  return dtype == kFloat16 ? &RowMerger<kMerging, kFloat16, Index>::Run
                           : &RowMerger<kMerging, kFloat64, Index>::Run;
}

RowMerge RowMergeFor(Merging merging, DType dtype) {
  if (merging == Merging::kProduct) return RowMergeBy<Merging::kProduct>(dtype);
  if (merging == Merging::kLargest) return RowMergeBy<Merging::kLargest>(dtype);
  return merging == Merging::kSmallest ? RowMergeBy<Merging::kSmallest>(dtype)
                                       : RowMergeBy<Merging::kSum>(dtype);
}

RowMerge BagSumFor(DType dtype, DType index_dtype) {
  return index_dtype == kInt64 ? RowMergeBy<Merging::kSum, int64_t>(dtype)
                               : RowMergeBy<Merging::kSum, int32_t>(dtype);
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

constinit const IndexLoops kIndexLoops = {&InRange,     &AddPlaces, &CountTrue,
                                          &RowMergeFor, &BagSumFor, &TakeLarger};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
