#include "adamw.h"

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_clamp.h"
#include "aclnnop/aclnn_foreach_mul_scalar_v2.h"
#include "aclnnop/aclnn_foreach_norm.h"
#include "aclnnop/aclnn_foreach_zero_inplace.h"
#include "aclnnop/aclnn_fused_adam.h"
#include "aclnnop/aclnn_linalg_vector_norm.h"
#include "aclnnop/aclnn_zero.h"

namespace opsnn::demo {
namespace {

constexpr double kBeta1 = 0.9, kBeta2 = 0.99, kEpsilon = 1e-8, kDecay = 0.1;

// make(parameter, its number) for each.
template <class Make>
std::vector<Tensor> Each(std::span<const Parameter> parameters, Make make) {
  std::vector<Tensor> tensors;
  for (const Parameter& parameter : parameters)
    tensors.push_back(make(parameter, std::ssize(tensors)));
  return tensors;
}

}  // namespace

AdamW::AdamW(Stream& stream, std::span<const Parameter> parameters)
    : stream_(stream),
      step_({1}, ACL_INT64),
      norms_({std::ssize(parameters)}),
      divisor_({1}),
      moments_(Each(parameters, [](auto& p, int64_t) { return Tensor(p.value.shape()); })),
      squares_(Each(parameters, [](auto& p, int64_t) { return Tensor(p.value.shape()); })),
      values_(List(Each(parameters, [](auto& p, int64_t) { return p.value; }))),
      gradients_(List(Each(parameters, [](auto& p, int64_t) { return p.gradient; }))),
      moment_list_(List(moments_)),
      square_list_(List(squares_)),
      step_list_(List(std::vector(parameters.size(), step_))),
      norm_list_(List(Each(parameters, [&](auto&, int64_t i) { return norms_.Selected(0, i); }))) {
  ACLNN(stream_, InplaceZero, step_);
  ACLNN(stream_, ForeachZeroInplace, moment_list_);
  ACLNN(stream_, ForeachZeroInplace, square_list_);
}

void AdamW::Step(double lr) {
  // Clipping to a norm of 1 is dividing by max(norm, 1), which the update does as it goes.
  ACLNN(stream_, ForeachNorm, gradients_, Number(2), norm_list_);
  ACLNN(stream_, LinalgVectorNorm, norms_, Number(2), Ints({0}), /*keepDim=*/true, ACL_FLOAT,
        divisor_);
  ACLNN(stream_, Clamp, divisor_, /*min=*/Number(1), /*max=*/nullptr, divisor_);

  ACLNN(stream_, ForeachMulScalarV2, values_, Number(1 - lr * kDecay), values_);
  ACLNN(stream_, FusedAdam, values_, gradients_, moment_list_, square_list_,
        /*maxExpAvgSqs=*/nullptr, step_list_, /*gradScale=*/divisor_, /*foundInf=*/nullptr, lr,
        kBeta1, kBeta2,
        /*weightDecay=*/0.0, kEpsilon, /*amsgrad=*/false, /*maximize=*/false);
  ACLNN(stream_, InplaceAdds, step_, WholeNumber(1), WholeNumber(1));
}

}  // namespace opsnn::demo
