// The loops of linalg/distance_loops.h.
#include <hwy/highway.h>

#include <cstddef>

#include "backend/cpu/linalg/distance_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

using enum DistanceOrder;

template <class T>
HWY_INLINE Vec<T> Load(const T* from) {
  return hn::LoadU(typename Vec<T>::Tag(), from);
}

template <class T>
HWY_INLINE void Store(Vec<T> x, T* to) {
  hn::StoreU(x.raw, typename Vec<T>::Tag(), to);
}

template <DistanceOrder kOrder, class V>
HWY_INLINE V Joined(V sum, V term) {
  if constexpr (kOrder == kInfinite) return Select(IsNan(sum), sum, Select(term < sum, sum, term));
  return sum + term;
}

template <DistanceOrder kOrder, class V>
HWY_INLINE V WithDifference(V sum, V difference) {
  if constexpr (kOrder == kTwo) return MulAdd(difference, difference, sum);
  const V size = Abs(difference);
  return Joined<kOrder>(sum, kOrder == kZero ? Select(V(0) < size, V(1), size) : size);
}

template <class T, DistanceOrder kOrder>
void Add(const DistanceTile<T>& tile) {
  using V = Vec<T>;
  constexpr int kRows = kDistanceRowStep;
  const auto [rows, columns, depth, pitch, x, y, pairs] = tile;
  for (int64_t j = 0; j < columns; j += 2 * V::kLanes) {
    for (int64_t i = 0; i < rows; i += kRows) {
      V first[kRows], second[kRows];
      for (int k = 0; k < kRows; ++k) first[k] = second[k] = V(0);
      for (int64_t p = 0; p < depth; ++p) {
        const V b = Load(y + p * kDistanceStep + j),
                c = Load(y + p * kDistanceStep + j + V::kLanes);
#pragma GCC unroll 4
        for (int k = 0; k < kRows; ++k) {
          const V a(x[(i + k) * pitch + p]);
          first[k] = WithDifference<kOrder>(first[k], a - b);
          second[k] = WithDifference<kOrder>(second[k], a - c);
        }
      }
#pragma GCC unroll 4
      for (int k = 0; k < kRows; ++k) {
        T* const sums = pairs + (i + k) * kDistanceStep + j;
        Store(Joined<kOrder>(Load(sums), first[k]), sums);
        Store(Joined<kOrder>(Load(sums + V::kLanes), second[k]), sums + V::kLanes);
      }
    }
  }
}

template <class T>
bool TakeRoots(const DistanceTile<T>& tile) {
  using V = Vec<T>;
  V doubts(0);
  for (int64_t i = 0; i < tile.rows; ++i) {
    for (int64_t j = 0; j < tile.columns; j += V::kLanes) {
      T* const place = tile.pairs + i * kDistanceStep + j;
      const V root = Sqrt(Load(place));
      Store(root, place);
      doubts = Select(root < V(kLeastSafeDistance<T>), V(1), doubts);
      doubts = Select(root == V(__builtin_huge_valf()), V(1), doubts);
    }
  }
  return V::Any(V(0) < doubts);
}

template <class T, DistanceOrder kOrder>
void AddGradient(const DistanceTile<T>& tile, T* dx) {
  using V = Vec<T>;
  constexpr int kRows = kDistanceRowStep;
  const auto [rows, columns, depth, pitch, x, y, weights] = tile;
  for (int64_t p = 0; p < depth; p += V::kLanes) {
    for (int64_t i = 0; i < rows; i += kRows) {
      V own[kRows], sums[kRows];
      for (int k = 0; k < kRows; ++k) {
        own[k] = Load(x + (i + k) * pitch + p);
        sums[k] = V(0);
      }
      for (int64_t j = 0; j < columns; ++j) {
        const V other = Load(y + j * pitch + p);
#pragma GCC unroll 4
        for (int k = 0; k < kRows; ++k) {
          const V weight(weights[(i + k) * kDistanceStep + j]);
          if constexpr (kOrder == kTwo) {
            sums[k] = MulAdd(weight, own[k] - other, sums[k]);
          } else {
            const V rise = hn::IfThenElseZero(other < own[k], weight.raw);
            sums[k] = sums[k] + (rise - V(hn::IfThenElseZero(own[k] < other, weight.raw)));
          }
        }
      }
      for (int k = 0; k < kRows; ++k) {
        Store(Load(dx + (i + k) * pitch + p) + sums[k], dx + (i + k) * pitch + p);
      }
    }
  }
}

template <class T>
void AddDifferences(const DistanceTile<T>& tile, const T* distances, T* dx) {
  using V = Vec<T>;
  for (int64_t at = 0; at < tile.rows * kDistanceStep; at += V::kLanes) {
    const V distance = Load(distances + at);
    Store(Select(distance == V(0), distance, Load(tile.pairs + at) / distance), tile.pairs + at);
  }
  AddGradient<T, kTwo>(tile, dx);
}

template <class T>
constexpr DistanceLoopsOf<T> kLoopsOf = {
    {&Add<T, kZero>, &Add<T, kOne>, &Add<T, kTwo>, &Add<T, kInfinite>},
    &TakeRoots<T>,
    &AddGradient<T, kOne>,
    &AddDifferences<T>};

}  // namespace

constinit const DistanceLoops kDistanceLoops = {kLoopsOf<float>, kLoopsOf<double>};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
