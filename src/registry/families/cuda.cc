#include "backend/cuda/norm.h"
#include "backend/cuda/stream.h"
#include "engine/lowering.h"
#include "engine/reduction.h"
#include "engine/step.h"
#include "ops/reductions/reducers.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using cuda::NormOrder;

std::optional<NormOrder> OrderOf(const Reduction& problem) {
  if (problem.reducer == ops::kReducer<ops::SumOfMagnitudes>) return NormOrder::kOne;
  if (problem.reducer == ops::kReducer<ops::SumOfSquares>) return NormOrder::kTwo;
  if (problem.reducer == ops::kReducer<ops::LargestMagnitude>) return NormOrder::kInfinity;
  return std::nullopt;
}

std::string_view WhyNoNorm(const Operator& op) {
  return op.trait == Trait::kNorm ? "" : "the operator is not a norm";
}

std::string WhyNotWholeNorm(const Call& call, const Settings& /*settings*/) {
  const auto problem = Lower<Reduction>(call);
  if (!OrderOf(problem)) return Concat("p is ", problem.parameter, ", and not 1, 2 or inf");
  if (problem.out.front().size != 1) return "an axis is not reduced";
  const DType given = problem.x.front().dtype;
  if (problem.dtype && Promote(given, *problem.dtype) != *problem.dtype) return "dtype narrows x";
  return {};
}

std::shared_ptr<Task> PlanNorm(const Call& call, const Settings& /*settings*/, Device& /*device*/) {
  return cuda::PlanWholeNorms(call, [](const Call& current) {
    const auto problem = Lower<Reduction>(current);
    return cuda::WholeNorms{problem.x, problem.out, *OrderOf(problem)};
  });
}

std::shared_ptr<Task> PlanGradNorm(const Call& call, const Settings& /*settings*/,
                                   Device& /*device*/) {
  return cuda::PlanWholeNorms(call, [](const Call& current) {
    const int out = std::countr_zero(current.written);
    return cuda::WholeNorms{Lower<GradNormProblem>(current).gradients, current.tensors_of(out),
                            NormOrder::kTwo};
  });
}

constexpr Kernel kKernels[] = {
    {"cuda_stream", kStreamEngine, DeviceKind::kCuda, &cuda::PlanStream, &cuda::WhyNoStreamKernel},
    {"cuda_norm", Reduction::kEngine, DeviceKind::kCuda, &PlanNorm, &WhyNoNorm, &WhyNotWholeNorm},
    {"cuda_grad_norm", GradNormProblem::kEngine, DeviceKind::kCuda, &PlanGradNorm},
};

}  // namespace

constinit const Family families::kCuda = {"cuda", {}, kKernels};

}  // namespace opsnn
