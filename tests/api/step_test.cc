// The C entry points of the torch.optim steps. The Python tests compare every option with PyTorch.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "acl/acl.h"
#include "api/list.h"
#include "opsnn/optimizers.h"
#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr double kLr = 0.1, kDecay = 0.3, kEps = 0.125;

struct Operands {
  explicit Operands(aclDataType gradient_dtype) : g(gradient_dtype, 0) {}

  List p{ACL_FLOAT, 1}, g, a{ACL_FLOAT, 0}, b{ACL_FLOAT, 0}, c{ACL_FLOAT, 0};
  List steps{ACL_INT64, 0, {{}, {}, {1}}};
  List scale{ACL_FLOAT, 8, {{1}}}, overflow{ACL_FLOAT, 0, {{1}}};
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
};

// Each step's weight is that of torch.optim in float64 after gradients of 4 and -0.5, from 1.
struct Step {
  const char* name;
  double weight;
  aclnnStatus (*run)(void*, uint64_t, aclOpExecutor*, aclrtStream);
  aclnnStatus (*plan)(Operands&);
};

template <bool kDecoupled>
aclnnStatus PlanAdam(Operands& x) {
  return opsnnAdamStepGetWorkspaceSize(
      x.p, x.g, x.a, x.b, x.c, x.steps, x.scale.first(), x.overflow.first(), kLr, 0.5, 0.25, kEps,
      kDecoupled ? 0 : kDecay, kDecoupled ? kDecay : 0, !kDecoupled, false, &x.bytes, &x.executor);
}

aclnnStatus PlanRMSprop(Operands& x) {
  return opsnnRMSpropStepGetWorkspaceSize(x.p, x.g, x.a, x.b, x.c, x.steps, x.scale.first(),
                                          x.overflow.first(), kLr, 0.75, kEps, kDecay, 0.5, true,
                                          false, &x.bytes, &x.executor);
}

aclnnStatus PlanAdadelta(Operands& x) {
  return opsnnAdadeltaStepGetWorkspaceSize(x.p, x.g, x.a, x.b, x.steps, x.scale.first(),
                                           x.overflow.first(), kLr, 0.75, kEps, kDecay, false,
                                           &x.bytes, &x.executor);
}

aclnnStatus PlanSgd(Operands& x) {
  return opsnnSgdStepGetWorkspaceSize(x.p, x.g, x.a, x.steps, x.scale.first(), x.overflow.first(),
                                      kLr, 0.5, 0.25, kDecay, false, false, &x.bytes, &x.executor);
}

aclnnStatus PlanAdagrad(Operands& x) {
  return opsnnAdagradStepGetWorkspaceSize(x.p, x.g, x.a, x.steps, x.scale.first(),
                                          x.overflow.first(), kLr, 0.5, kEps, kDecay, false,
                                          &x.bytes, &x.executor);
}

aclnnStatus PlanAdamax(Operands& x) {
  return opsnnAdamaxStepGetWorkspaceSize(x.p, x.g, x.a, x.b, x.steps, x.scale.first(),
                                         x.overflow.first(), kLr, 0.5, 0.75, kEps, kDecay, false,
                                         &x.bytes, &x.executor);
}

constexpr Step kSteps[] = {
    {"Adam with amsgrad", 0.87057724, opsnnAdamStep, PlanAdam<false>},
    {"AdamW", 0.79604984, opsnnAdamStep, PlanAdam<true>},
    {"centered RMSprop with momentum", 0.68979076, opsnnRMSpropStep, PlanRMSprop},
    {"Adadelta", 0.93600677, opsnnAdadeltaStep, PlanAdadelta},
    {"SGD with dampening", 0.379675, opsnnSgdStep, PlanSgd},
    {"Adagrad", 0.90627250, opsnnAdagradStep, PlanAdagrad},
    {"Adamax", 0.86423910, opsnnAdamaxStep, PlanAdamax},
};

aclnnStatus Take(const Step& step, Operands& x, double gradient) {
  x.g.Fill(8 * gradient);
  aclnnStatus status = step.plan(x);
  if (status != ACLNN_SUCCESS) return status;
  const Buffer workspace(x.bytes);
  status = step.run(workspace.data(), x.bytes, x.executor, nullptr);
  return status != ACLNN_SUCCESS ? status : aclrtSynchronizeStream(nullptr);
}

TEST(Steps, MatchPyTorchAndSkipAnOverflow) {
  ForEachIsa([] {
    for (const Step& step : kSteps) {
      for (const aclDataType gradient_dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
        SCOPED_TRACE(testing::Message() << step.name << ", dtype " << gradient_dtype);
        Operands x(gradient_dtype);
        EXPECT_OK(Take(step, x, 4));
        x.overflow.Fill(1);
        EXPECT_OK(Take(step, x, std::numeric_limits<double>::infinity()));
        x.overflow.Fill(0);
        EXPECT_OK(Take(step, x, -0.5));
        x.p.ExpectAll(step.weight, 2e-7);
        x.g.ExpectAll(-0.5);
        x.steps.ExpectAll(2);
      }
    }
  });
}

TEST(Steps, RefuseANegativeCountAndWriteNothing) {
  for (const Step& step : kSteps) {
    Operands x(ACL_FLOAT);
    x.steps.Fill(-1);
    EXPECT_NE(Take(step, x, 4), ACLNN_SUCCESS) << step.name;
    EXPECT_TRUE(ErrorMentions({"Step", "stepsRef[0]", "given -1"}));
    x.p.ExpectAll(1);
    x.g.ExpectAll(32);
    x.steps.ExpectAll(-1);
  }
}

TEST(SgdStep, IgnoresTheBufferOnAFirstStep) {
  Operands x(ACL_FLOAT);
  x.a.Fill(std::nan(""));
  EXPECT_OK(Take({"SGD", 0, opsnnSgdStep, PlanSgd}, x, 4));
  x.a.ExpectAll(4 + kDecay, 1e-6);
}

}  // namespace
}  // namespace opsnn::test
