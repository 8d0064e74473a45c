// Makes a float32 matrix nearly orthogonal.
#pragma once

#include "backend/cpu/products/gemm.h"
#include "backend/cpu/steps/crew.h"
#include "engine/matrix_step.h"

namespace opsnn::cpu {

// Let X lie so that it has no more rows than columns, and let A be X times its transpose. A step
// multiplies X by P, a polynomial in A, and so takes A to P A P. Several steps therefore need only
// these small squares, and X meets the product of their P once. All the squares are symmetric, so
// just their lower triangles are multiplied out. The bits do not depend on the threads.
class Orthogonalizer {
 public:
  Orthogonalizer(int64_t rows, int64_t columns, int threads, const Settings& settings,
                 Allotment& room);

  // `x` is dense and row-major, with a spectral norm of at most 1.
  void Run(const NewtonSchulz& iteration, float* x, const Crew& crew) const;

 private:
  Matrix Square(float* data) const {
    return {reinterpret_cast<std::byte*>(data), kFloat32, side_, 1};
  }
  void MultiplySymmetric(const Gemm& gemm, const Matrix& left, const Matrix& right,
                         const GemmStore& store, const Crew& crew) const;
  void MultiplyInPlace(const Matrix& square, const Matrix& x, const Crew& crew) const;

  const Settings& settings_;
  const GemmKernel& kernel_;
  bool tall_;
  int64_t side_, length_;  // The shorter and the longer axis.
  int64_t strip_;          // Columns of a triangle that are multiplied together.
  int64_t panel_;          // How much of the longer axis is replaced at a time.
  Gemm gram_, squares_, panels_;
  int64_t gemm_bytes_, thread_bytes_;
  std::byte* rooms_;
  std::array<float*, 4> buffers_;
};

}  // namespace opsnn::cpu
