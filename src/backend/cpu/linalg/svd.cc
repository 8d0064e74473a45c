#include "backend/cpu/linalg/blas.h"
#include "backend/cpu/linalg/eigen.h"
// After our settings.
#include <Eigen/SVD>

namespace opsnn::cpu {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// Any fixed vector with no pattern that an error could share.
VectorXd Probe(int64_t size) {
  VectorXd probe(size);
  for (int64_t i = 0; i < size; ++i) probe[i] = 1 + std::fmod(0.618034 * static_cast<double>(i), 1);
  return probe;
}

// Whether the results fit a matrix whose largest element is about 1, at the cost of a few products
// with a vector.
bool Fits(const MatrixXd& a, const Dense* out) {
  constexpr double kTolerance = 1e-13;
  const int64_t side = out[0].rows;
  const VectorXd values = Eigen::Map<VectorXd>(out[0].data, side);
  const double length = a.norm(), slack = kTolerance * std::sqrt(static_cast<double>(side));
  if (!(std::abs(values.norm() - length) <= slack * length)) return false;
  if (out[1].columns == 0) return true;
  const VectorXd probe = Probe(side), scaled = values.cwiseProduct(probe);
  const auto thin = [&](const Dense& x) { return AsEigen(x.FirstColumns(side)); };
  const EigenMatrix u = thin(out[1]), v = thin(out[2]);
  const VectorXd right = v * probe, left = u * scaled, image = a * right, any_left = u * probe;
  const VectorXd u_back = u.transpose() * any_left, v_back = v.transpose() * right;
  const double error = (u_back - probe).norm() + (v_back - probe).norm();
  return error <= slack * probe.norm() && (image - left).norm() <= slack * length * probe.norm();
}

bool IsFull(const Dense* out) { return out[1].columns + out[2].columns > 2 * out[0].rows; }

template <class Svd>
void Decompose(const MatrixXd& a, const Dense* out) {
  const unsigned vectors = IsFull(out) ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                       : Eigen::ComputeThinU | Eigen::ComputeThinV;
  const Svd svd(a, out[1].columns > 0 ? vectors : 0);
  std::copy_n(svd.singularValues().data(), out[0].rows, out[0].data);
  if (out[1].columns == 0) return;
  AsEigen(out[1]) = svd.matrixU();
  AsEigen(out[2]) = svd.matrixV();
}

void DecomposeDirectly(const MatrixXd& a, const Dense* out) {
  Decompose<Eigen::BDCSVD<MatrixXd>>(a, out);
  // Eigen's divide and conquer does not report a loss of accuracy, and Jacobi's method is surer.
  if (!Fits(a, out)) Decompose<Eigen::JacobiSVD<MatrixXd>>(a, out);
}

Dense AsDense(MatrixXd& x) { return {x.data(), x.rows(), x.cols(), x.rows()}; }

// With a = q * r, only the small square r is left, and most of the work is matrix products.
void DecomposeTall(const DecompositionProblem& problem, MatrixXd& a, const Dense& values,
                   const Dense& u, const Dense& v) {
  const int64_t side = a.cols();
  MatrixXd q(a.rows(), u.columns), r(side, side), turn(u.columns, u.columns);
  const Dense given = AsDense(a), factors[] = {AsDense(q), AsDense(r)},
              out[] = {values, AsDense(turn), v};
  FactorQr(problem, &given, factors);
  DecomposeDirectly(r, out);
  if (u.columns == 0) return;
  std::fill_n(u.data, u.pitch * u.columns, 0.0);
  AddProduct({u.rows, side, side, factors[0].matrix(), out[1].matrix(), u.matrix()});
}

}  // namespace

int64_t FactorSvd(const DecompositionProblem& problem, const Dense* in, const Dense* out) {
  if (out[0].rows == 0) {
    AsEigen(out[1]).setIdentity();
    AsEigen(out[2]).setIdentity();
    return 0;
  }
  const Dense& given = in[0];
  double largest = 0;
  for (int64_t j = 0; j < given.columns; ++j) {
    for (int64_t i = 0; i < given.rows; ++i) {
      if (!std::isfinite(given(i, j))) return i * given.columns + j + 1;
      largest = std::max(largest, std::abs(given(i, j)));
    }
  }
  const double scale = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
  MatrixXd a = AsEigen(given) / scale;
  if (IsFull(out) || std::max(a.rows(), a.cols()) < 2 * out[0].rows) {
    DecomposeDirectly(a, out);
  } else if (a.rows() > a.cols()) {
    DecomposeTall(problem, a, out[0], out[1], out[2]);
  } else {
    MatrixXd tall = a.transpose();
    DecomposeTall(problem, tall, out[0], out[2], out[1]);
  }
  AsEigen(out[0]) *= scale;
  return 0;
}

}  // namespace opsnn::cpu
