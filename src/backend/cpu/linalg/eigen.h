// Eigen as the library uses it: for double alone, with no threads of its own, and with its products
// sent to blas.cc. It is slow to compile, so few files include this.
#pragma once

#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY
#define EIGEN_NO_DEBUG
#define EIGEN_STACK_ALLOCATION_LIMIT 16384
#define EIGEN_USE_BLAS

// A program may link a real BLAS beside the library's objects.
#define daxpy_ eigen_daxpy
#define dgemm_ eigen_dgemm
#define dgemv_ eigen_dgemv
#define dsyrk_ eigen_dsyrk
#define dtrmm_ eigen_dtrmm
#define dtrmv_ eigen_dtrmv
#define dtrsm_ eigen_dtrsm

#include <Eigen/Core>

#include "backend/cpu/linalg/methods.h"

namespace opsnn::cpu {

using EigenMatrix = Eigen::Map<Eigen::MatrixXd, Eigen::Unaligned, Eigen::OuterStride<>>;

inline EigenMatrix AsEigen(const Dense& x) {
  return {x.data, x.rows, x.columns, Eigen::OuterStride<>(x.pitch)};
}

}  // namespace opsnn::cpu
