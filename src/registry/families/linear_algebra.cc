#include "backend/cpu/linalg/kernels.h"
#include "ops/linalg/decompositions.h"
#include "ops/linalg/distances.h"
#include "ops/linalg/solvers.h"
#include "ops/linalg/vectors.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::linalg;

constexpr auto kOperators =
    RecordsOf(OperatorList<Dot, Addr, Inplace<Addr>, LinalgCross, linalg::Trace, Inverse,
                           LinalgInvEx, Slogdet, LinalgCholesky, LinalgCholeskyEx, LinalgLuFactorEx,
                           LinalgQr, Svd, LinalgSolveTriangular, LinalgLuSolve, Cdist,
                           CdistBackward, Pdist, PdistBackward>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"decompose", DecompositionProblem::kEngine, kCpu, &cpu::PlanDecomposition},
    {"distance_tiles", DistanceProblem::kEngine, kCpu, &cpu::PlanDistances},
    {"distance_gradient_tiles", DistanceGradientProblem::kEngine, kCpu, &cpu::PlanDistanceGradient},
};

}  // namespace

constinit const Family families::kLinearAlgebra = {"linalg", kOperators, kKernels};

}  // namespace opsnn
