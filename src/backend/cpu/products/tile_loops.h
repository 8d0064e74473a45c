// The inner loops of linear algebra in float64, and of products of integers.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/matrix.h"

namespace opsnn::cpu {

inline constexpr int64_t kWideTileRows = 144;
inline constexpr int64_t kTileDepth = 256;
inline constexpr int64_t kTriangleSide = 32;

// For the packed left operand of a WideTileProduct, whose rows come in strips of up to 8.
constexpr int64_t TileRoomBytes(int64_t rows = kWideTileRows, int64_t depth = kTileDepth) {
  return (rows / 8 + 2) * depth * 64;
}

// sums += alpha * left * right, where all three have one dtype, and `sums` has contiguous rows. An
// element's bits depend on its own terms alone.
struct WideTileProduct {
  int64_t rows;  // At most kWideTileRows.
  int64_t columns;
  int64_t depth;  // At most kTileDepth.
  Matrix left, right, sums;
  double alpha = 1;  // Whole, for integers.
};

// A float64 matrix with contiguous rows, and two vectors.
struct VectorProduct {
  int64_t rows, columns;
  const double* matrix;
  int64_t pitch;
  double alpha;
  const double* x;
  int64_t x_stride;
  double* y;
  int64_t y_stride;
};

struct TileLoops {
  using Multiply = void(const WideTileProduct& product, std::byte* room);
  Multiply *float64, *int32, *int64;  // Integers wrap.

  // In float64 and in place: x = inverse(lower) * x, with a side of at most kTriangleSide.
  void (*substitute)(const Matrix& lower, bool unit_diagonal, const Matrix& x, int64_t side,
                     int64_t columns);

  void (*add_dots)(const VectorProduct& product);  // y += alpha * matrix * x, with a contiguous x
  void (*add_rows)(const VectorProduct& product);  // y += alpha * x * matrix, with a contiguous y
};

OPSNN_PER_ISA(TileLoops, kTileLoops, TileLoopsFor)

}  // namespace opsnn::cpu
