// The C entry points of the torch.optim steps. The Python tests compare every option with PyTorch.
#include <cmath>
#include <limits>

#include "api/list.h"
#include "opsnn/optimizers.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr double kLr = 0.1, kDecay = 0.3, kEps = 0.125;

struct Operands {
  explicit Operands(aclDataType gradient_dtype) : g(gradient_dtype, 0) {}

  List p{ACL_FLOAT, 1}, g, a{ACL_FLOAT, 0}, b{ACL_FLOAT, 0}, c{ACL_FLOAT, 0};
  List steps{ACL_INT64, 0, {{}, {}, {1}}};
  List scale{ACL_FLOAT, 8, {{1}}}, overflow{ACL_FLOAT, 0, {{1}}};
};

// Each step's weight is that of torch.optim in float64 after gradients of 4 and -0.5, from 1.
struct Step {
  const char* name;
  double weight;
  aclnnStatus (*take)(Operands&);
};

// It takes the lists of the state, and the numbers and flags follow.
#define STEP(name, ...)                                                             \
  [&](auto... numbers) {                                                            \
    return CALL(opsnn##name##Step, x.p, x.g, __VA_ARGS__, x.steps, x.scale.front(), \
                x.overflow.front(), numbers..., false);                             \
  }

aclnnStatus Sgd(Operands& x) { return STEP(Sgd, x.a)(kLr, 0.5, 0.25, kDecay, false); }

const Step kSteps[] = {
    {"Adam with amsgrad", 0.87057724,
     [](Operands& x) { return STEP(Adam, x.a, x.b, x.c)(kLr, 0.5, 0.25, kEps, kDecay, 0, true); }},
    {"AdamW", 0.79604984,
     [](Operands& x) { return STEP(Adam, x.a, x.b, x.c)(kLr, 0.5, 0.25, kEps, 0, kDecay, false); }},
    {"centered RMSprop with momentum", 0.68979076,
     [](Operands& x) { return STEP(RMSprop, x.a, x.b, x.c)(kLr, 0.75, kEps, kDecay, 0.5, true); }},
    {"Adadelta", 0.93600677,
     [](Operands& x) { return STEP(Adadelta, x.a, x.b)(kLr, 0.75, kEps, kDecay); }},
    {"SGD with dampening", 0.379675, Sgd},
    {"Adagrad", 0.90627250, [](Operands& x) { return STEP(Adagrad, x.a)(kLr, 0.5, kEps, kDecay); }},
    {"Adamax", 0.86423910,
     [](Operands& x) { return STEP(Adamax, x.a, x.b)(kLr, 0.5, 0.75, kEps, kDecay); }},
};

aclnnStatus Take(const Step& step, Operands& x, double gradient) {
  x.g.Fill(8 * gradient);
  return step.take(x);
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
  EXPECT_OK(Take({"SGD", 0, Sgd}, x, 4));
  x.a.ExpectAll(4 + kDecay, 1e-6);
}

}  // namespace
}  // namespace opsnn::test
