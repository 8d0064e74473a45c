// The inner loops of distances and of their gradients, on tiles of fp32 or float64.
#pragma once

#include <cstdint>

#include "backend/cpu/per_isa.h"

namespace opsnn::cpu {

// The rows of a tile are padded to a multiple of 16 elements, and those of x to a multiple of
// kDistanceRowStep in number. What the padding holds does not matter.
inline constexpr int64_t kDistanceStep = 64;  // The most columns.
inline constexpr int64_t kDistanceRowStep = 4;

enum class DistanceOrder { kZero, kOne, kTwo, kInfinite };

template <class T>
struct DistanceTile {
  int64_t rows, columns, depth;
  int64_t depth_pitch;
  const T* x;  // [rows, depth_pitch]
  // For distances y is [depth, kDistanceStep], and `pairs` gets their sums. For a gradient y is
  // [columns, depth_pitch], and `pairs` holds its weights.
  const T* y;
  T* pairs;  // [rows, kDistanceStep]
};

template <class T>
struct DistanceLoopsOf {
  // By DistanceOrder: joins the terms of a stretch of the depth to the sums.
  void (*add[4])(const DistanceTile<T>& tile);
  // Replaces sums of squares by their roots. Returns whether some may have left the range of T.
  bool (*take_roots)(const DistanceTile<T>& tile);
  // dx[i] += sum(pairs[i, j] * sign(x[i] - y[j])), where dx is laid out like x.
  void (*add_signs)(const DistanceTile<T>& tile, T* dx);
  // Likewise, with the difference over the distance in place of the sign. It overwrites `pairs`.
  void (*add_differences)(const DistanceTile<T>& tile, const T* distances, T* dx);
};

// A distance below this may have lost terms that count to underflow.
template <class T>
inline constexpr T kLeastSafeDistance = sizeof(T) == 4 ? T(1e-12) : T(1e-140);

struct DistanceLoops {
  DistanceLoopsOf<float> float32;
  DistanceLoopsOf<double> float64;
};

OPSNN_PER_ISA(DistanceLoops, kDistanceLoops, DistanceLoopsFor)

}  // namespace opsnn::cpu
