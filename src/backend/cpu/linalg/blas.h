// The few routines of BLAS that Eigen's decompositions call, on our own loops and threads. Eigen
// itself is compiled for the baseline instruction set, where its products would be far slower.
#pragma once

#include "backend/cpu/products/tile_loops.h"

namespace opsnn::cpu {

// While one lives, the calling thread may use Eigen and the functions below. No result depends on
// `team`. `rooms` holds `room_bytes` for each thread of the team.
class BlasScope {
 public:
  BlasScope(Isa isa, int team, std::byte* rooms, int64_t room_bytes);
  ~BlasScope();
  BlasScope(const BlasScope&) = delete;
  BlasScope& operator=(const BlasScope&) = delete;

  // For matrices with no side above this.
  static int64_t RoomBytes(int64_t longest_side);
};

// In float64, and of any size. Either stride of the sums may be the one that is 1.
void AddProduct(const WideTileProduct& product);

// One triangle of a square float64 matrix.
struct Triangle {
  Matrix matrix;
  int64_t side;
  bool upper;
  bool unit_diagonal;

  Triangle Transposed() const { return {matrix.Transposed(), side, !upper, unit_diagonal}; }
  Triangle Part(int64_t first, int64_t count) const {
    return {matrix.From(first, first), count, upper, unit_diagonal};
  }
};

// x = inverse(triangle) * x. One of x's strides is 1.
void SolveInPlace(const Triangle& triangle, const Matrix& x, int64_t columns);

}  // namespace opsnn::cpu
