// LU, Cholesky and QR, and what follows from them. Eigen's classes would copy the matrix and hide
// the pivots and the place of a fault, so these call the routines beneath them.
#include <utility>

#include "backend/cpu/linalg/blas.h"
#include "backend/cpu/linalg/eigen.h"
// After our settings.
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <Eigen/QR>

namespace opsnn::cpu {
namespace {

void SetToIdentity(const Dense& x) {
  for (int64_t j = 0; j < x.columns; ++j) {
    std::fill_n(&x(0, j), x.rows, 0.0);
    if (j < x.rows) x(j, j) = 1;
  }
}

// Row i changes places with row swaps[i], for each i in turn.
using Swaps = Eigen::VectorXi;

void SwapRows(const Dense& x, const Swaps& swaps, bool backwards = false) {
  const int64_t count = swaps.size();
  for (int64_t j = 0; j < x.columns; ++j) {
    for (int64_t k = 0; k < count; ++k) {
      const int64_t i = backwards ? count - 1 - k : k;
      std::swap(x(i, j), x(swaps[i], j));
    }
  }
}

Triangle LowerOf(const Dense& lu) { return {lu.matrix(), lu.rows, false, true}; }
Triangle UpperOf(const Dense& lu) { return {lu.matrix(), lu.rows, true, false}; }

// In place, with partial pivoting.
Swaps Eliminate(const Dense& a) {
  const int64_t side = std::min(a.rows, a.columns);
  Swaps swaps(side);
  if (side == 0) return swaps;
  int count = 0;
  Eigen::internal::partial_lu_impl<double, Eigen::ColMajor, int>::blocked_lu(
      a.rows, side, a.data, a.pitch, swaps.data(), count);
  if (a.columns > side) {
    const Dense rest = a.From(0, side);
    SwapRows(rest, swaps);
    SolveInPlace(LowerOf(a), rest.matrix(), rest.columns);
  }
  return swaps;
}

int64_t FirstZeroPivot(const Dense& lu) {
  for (int64_t i = 0; i < std::min(lu.rows, lu.columns); ++i) {
    if (lu(i, i) == 0) return i + 1;
  }
  return 0;
}

void Solve(const Dense& lu, const Swaps& swaps, bool transposed, const Dense& x) {
  if (!transposed) SwapRows(x, swaps);
  SolveInPlace(transposed ? UpperOf(lu).Transposed() : LowerOf(lu), x.matrix(), x.columns);
  SolveInPlace(transposed ? LowerOf(lu).Transposed() : UpperOf(lu), x.matrix(), x.columns);
  if (transposed) SwapRows(x, swaps, /*backwards=*/true);
}

// Divides by a power of two if the squares would leave float64's range, and returns it.
double BringIntoRange(const Dense& a) {
  const double largest = AsEigen(a).cwiseAbs().maxCoeff();
  if (largest == 0 || !std::isfinite(largest) || std::abs(std::ilogb(largest)) < 128) return 1;
  const double scale = std::ldexp(1.0, std::ilogb(largest));
  AsEigen(a) /= scale;
  return scale;
}

// Applies to c the product Q of the reflections whose vectors lie below the diagonal of v, or its
// transpose. As Q = I - v * t * transpose(v) for a triangular t, that takes matrix products alone.
void Reflect(const Dense& v, const double* factors, bool transposed, const Dense& c) {
  const int64_t count = v.columns;
  if (c.columns == 0) return;
  Eigen::VectorXd room = Eigen::VectorXd::Zero(count * (3 * count + 2 * c.columns));
  const Dense all{room.data(), count, 3 * count + 2 * c.columns, count};
  const Dense kept = all, gram = all.From(0, count), t = all.From(0, 2 * count);
  const Matrix dots = all.From(0, 3 * count).matrix(), weights = dots.From(0, c.columns);
  for (int64_t j = 0; j < count; ++j) {
    for (int64_t i = 0; i <= j; ++i) kept(i, j) = std::exchange(v(i, j), i == j ? 1 : 0);
  }
  AddProduct({count, count, v.rows, v.matrix().Transposed(), v.matrix(), gram.matrix()});
  for (int64_t j = 0; j < count; ++j) {
    for (int64_t k = 0; k < j; ++k) {
      const double weight = factors[j] * gram(k, j);
      for (int64_t i = 0; i <= k; ++i) t(i, j) -= t(i, k) * weight;
    }
    t(j, j) = factors[j];
  }
  AddProduct({count, c.columns, v.rows, v.matrix().Transposed(), c.matrix(), dots});
  AddProduct(
      {count, c.columns, count, transposed ? t.matrix().Transposed() : t.matrix(), dots, weights});
  AddProduct({v.rows, c.columns, count, v.matrix(), weights, c.matrix(), -1});
  for (int64_t j = 0; j < count; ++j) std::copy_n(&kept(0, j), j + 1, &v(0, j));
}

// How many reflections to apply at a time.
int64_t BlockOf(int64_t side) { return side >= 512 ? 96 : side > 48 ? 48 : side > 24 ? 24 : 6; }

// In place: R, and below it the vectors of the reflections.
void Triangulate(const Dense& a, double* factors) {
  const int64_t side = std::min(a.rows, a.columns), block = BlockOf(side);
  if (side <= block || a.rows * a.columns <= 1024) {
    EigenMatrix matrix = AsEigen(a);
    Eigen::Map<Eigen::VectorXd> found(factors, side);
    return Eigen::internal::householder_qr_inplace_unblocked(matrix, found);
  }
  for (int64_t first = 0; first < side; first += block) {
    const Dense panel = a.From(first, first).FirstColumns(std::min(block, side - first));
    Triangulate(panel, factors + first);
    Reflect(panel, factors + first, /*transposed=*/true, a.From(first, first + panel.columns));
  }
}

}  // namespace

int64_t Invert(const DecompositionProblem& /*problem*/, const Dense* in, const Dense* out) {
  const Swaps swaps = Eliminate(in[0]);
  SetToIdentity(out[0]);
  Solve(in[0], swaps, false, out[0]);
  return FirstZeroPivot(in[0]);
}

int64_t FactorLu(const DecompositionProblem& /*problem*/, const Dense* in, const Dense* out) {
  const Swaps swaps = Eliminate(in[0]);
  for (int64_t i = 0; i < swaps.size(); ++i) out[1](i) = swaps[i] + 1;
  return FirstZeroPivot(in[0]);
}

int64_t LogDeterminant(const DecompositionProblem& /*problem*/, const Dense* in, const Dense* out) {
  const Swaps swaps = Eliminate(in[0]);
  double sign = 1, logarithm = 0;
  for (int64_t i = 0; i < in[0].rows; ++i) {
    const double pivot = in[0](i, i);
    sign *= (pivot > 0 ? 1 : pivot < 0 ? -1 : 0) * (swaps[i] != i ? -1 : 1);
    logarithm += std::log(std::abs(pivot));
  }
  out[0](0) = sign;
  out[1](0) = logarithm;
  return 0;
}

int64_t SolveLu(const DecompositionProblem& problem, const Dense* in, const Dense* out) {
  const Dense& pivots = in[1];
  Swaps swaps(pivots.rows);
  for (int64_t i = 0; i < pivots.rows; ++i) {
    if (pivots(i) < 1 || pivots(i) > static_cast<double>(pivots.rows)) return i + 1;
    swaps[i] = static_cast<int>(pivots(i)) - 1;
  }
  Solve(in[0], swaps, problem.transposed, out[0]);
  return 0;
}

int64_t SolveTriangle(const DecompositionProblem& problem, const Dense* in, const Dense* out) {
  SolveInPlace({in[0].matrix(), in[0].rows, problem.upper, problem.unit_diagonal}, out[0].matrix(),
               out[0].columns);
  return 0;
}

int64_t FactorCholesky(const DecompositionProblem& /*problem*/, const Dense* /*in*/,
                       const Dense* out) {
  const Dense& lower = out[0];
  for (int64_t j = 0; j < lower.columns; ++j) std::fill_n(&lower(0, j), j, 0.0);
  EigenMatrix matrix = AsEigen(lower);
  const int64_t fault = Eigen::internal::llt_inplace<double, Eigen::Lower>::blocked(matrix);
  // Eigen lets NaN pass for a positive number.
  for (int64_t i = 0; i < (fault >= 0 ? fault : lower.rows); ++i) {
    if (std::isnan(lower(i, i))) return i + 1;
  }
  return fault + 1;
}

int64_t FactorQr(const DecompositionProblem& /*problem*/, const Dense* in, const Dense* out) {
  const Dense &a = in[0], &q = out[0], &r = out[1];
  const int64_t side = std::min(a.rows, a.columns);
  SetToIdentity(q);
  if (side == 0) return 0;
  const double scale = BringIntoRange(a);
  Eigen::VectorXd factors(side);
  Triangulate(a, factors.data());
  for (int64_t j = 0; j < r.columns; ++j) {
    for (int64_t i = 0; i < r.rows; ++i) r(i, j) = i <= j ? scale * a(i, j) : 0;
  }
  // From the last reflections to the first, each of which leaves the columns before it alone.
  const int64_t block = BlockOf(side);
  for (int64_t first = (side - 1) / block * block; first >= 0 && q.columns > 0; first -= block) {
    Reflect(a.From(first, first).FirstColumns(std::min(block, side - first)),
            factors.data() + first,
            /*transposed=*/false, q.From(first, first));
  }
  return 0;
}

}  // namespace opsnn::cpu
