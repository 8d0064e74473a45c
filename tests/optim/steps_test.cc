// The C entry points of the torch.optim steps, plain and with options, and of the optimizers that
// other clients call. The Python tests compare every option with PyTorch.
#include <cmath>

#include "opsnn/optimizers.h"
#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

// One list per operand, each with a vector body and tail, an empty tensor and a scalar.
class List {
 public:
  List(aclDataType dtype, double value, const std::vector<Dims>& shapes = {{600}, {0, 3}, {}}) {
    for (const Dims& shape : shapes) tensors_.push_back(Tensor::Of(dtype, shape, {value}));
    list_ = Pass(tensors_);
  }
  explicit List(const Tensor& tensor) : tensors_{tensor}, list_(Pass(tensors_)) {}

  operator const aclTensorList*() const { return list_; }
  const Tensor& front() const { return tensors_.front(); }

  void Fill(double value) const {
    for (const Tensor& tensor : tensors_) tensor.Write({value});
  }
  void ExpectAll(double expected, double tolerance = 0) const {
    for (const Tensor& tensor : tensors_) {
      for (const double value : tensor.Read()) ASSERT_NEAR(value, expected, tolerance);
    }
  }

 private:
  std::vector<Tensor> tensors_;
  Owned<aclTensorList> list_;
};

const std::vector<Dims> kNumbers = {{}, {}, {1}};
constexpr double kLr = 0.1, kDecay = 0.3, kEps = 0.125;

struct PlainOperands {
  explicit PlainOperands(aclDataType gradient_dtype) : g(gradient_dtype, 0) {}

  List p{ACL_FLOAT, 1}, g, a{ACL_FLOAT, 0}, b{ACL_FLOAT, 0}, c{ACL_FLOAT, 0};
  List steps{ACL_INT64, 0, kNumbers};
  List scale{ACL_FLOAT, 8, {{1}}}, overflow{ACL_FLOAT, 0, {{1}}};
};

// Each step's weight is that of torch.optim in float64 after gradients of 4 and -0.5, from 1.
struct Step {
  const char* name;
  double weight;
  aclnnStatus (*take)(PlainOperands&);
};

// It takes the lists of the state, and the numbers and flags follow.
#define PLAIN_STEP(name, ...)                                                       \
  [&](auto... numbers) {                                                            \
    return CALL(opsnn##name##Step, x.p, x.g, __VA_ARGS__, x.steps, x.scale.front(), \
                x.overflow.front(), numbers..., false);                             \
  }

aclnnStatus Sgd(PlainOperands& x) { return PLAIN_STEP(Sgd, x.a)(kLr, 0.5, 0.25, kDecay, false); }

const Step kSteps[] = {
    {"Adam with amsgrad", 0.87057724,
     [](PlainOperands& x) {
       return PLAIN_STEP(Adam, x.a, x.b, x.c)(kLr, 0.5, 0.25, kEps, kDecay, 0, true);
     }},
    {"AdamW", 0.79604984,
     [](PlainOperands& x) {
       return PLAIN_STEP(Adam, x.a, x.b, x.c)(kLr, 0.5, 0.25, kEps, 0, kDecay, false);
     }},
    {"centered RMSprop with momentum", 0.68979076,
     [](PlainOperands& x) {
       return PLAIN_STEP(RMSprop, x.a, x.b, x.c)(kLr, 0.75, kEps, kDecay, 0.5, true);
     }},
    {"Adadelta", 0.93600677,
     [](PlainOperands& x) { return PLAIN_STEP(Adadelta, x.a, x.b)(kLr, 0.75, kEps, kDecay); }},
    {"SGD with dampening", 0.379675, Sgd},
    {"Adagrad", 0.90627250,
     [](PlainOperands& x) { return PLAIN_STEP(Adagrad, x.a)(kLr, 0.5, kEps, kDecay); }},
    {"Adamax", 0.86423910,
     [](PlainOperands& x) { return PLAIN_STEP(Adamax, x.a, x.b)(kLr, 0.5, 0.75, kEps, kDecay); }},
};

aclnnStatus Take(const Step& step, PlainOperands& x, double gradient) {
  x.g.Fill(8 * gradient);
  return step.take(x);
}

TEST(Steps, MatchPyTorchAndSkipAnOverflow) {
  ForEachIsa([] {
    for (const Step& step : kSteps) {
      for (const aclDataType gradient_dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
        SCOPED_TRACE(testing::Message() << step.name << ", dtype " << gradient_dtype);
        PlainOperands x(gradient_dtype);
        EXPECT_OK(Take(step, x, 4));
        x.overflow.Fill(1);
        EXPECT_OK(Take(step, x, INFINITY));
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
    PlainOperands x(ACL_FLOAT);
    x.steps.Fill(-1);
    EXPECT_NE(Take(step, x, 4), ACLNN_SUCCESS) << step.name;
    EXPECT_TRUE(ErrorMentions({"Step", "stepsRef[0]", "given -1"}));
    x.p.ExpectAll(1);
    x.g.ExpectAll(32);
    x.steps.ExpectAll(-1);
  }
}

TEST(SgdStep, IgnoresTheBufferOnAFirstStep) {
  PlainOperands x(ACL_FLOAT);
  x.a.Fill(std::nan(""));
  EXPECT_OK(Take({"SGD", 0, Sgd}, x, 4));
  x.a.ExpectAll(4 + kDecay, 1e-6);
}

// bfloat16 weights with masters, under a loss scale of 8 and a clip that halves the gradients.
struct Operands {
  List p{ACL_BF16, 1}, master{ACL_FLOAT, 1}, g{ACL_BF16, 0};
  List a{ACL_FLOAT, 0}, b{ACL_FLOAT, 0}, c{ACL_FLOAT, 0}, sizes{ACL_FLOAT, kLr};
  List steps{ACL_INT64, 0, kNumbers}, ones{ACL_FLOAT, 1, kNumbers}, etas{ACL_DOUBLE, kLr, kNumbers};
  List scale{ACL_FLOAT, 8, {{1}}}, norm{ACL_DOUBLE, 0, {{}}};

  // `lists` are those of the state, and the numbers and flags follow.
  template <class Planner, class... Lists>
  auto Step(Planner plan, Runner run, const Lists&... lists) {
    return [&, plan, run](auto... numbers) {
      const auto launch = [&](auto... closing) {
        return Launch(plan, run, p, g, lists..., steps, scale.front(), nullptr, numbers..., false,
                      master, nullptr, nullptr, "nearest", false, nullptr, norm.front(), 1e3, true,
                      closing...)
            .Run();
      };
      if constexpr (std::is_same_v<Planner, decltype(&opsnnLambStepGetWorkspaceSize)>) {
        return launch(nullptr, "both");
      } else {
        return launch();
      }
    };
  }
};

// The weight after gradients of 4 and -0.5, from 1: that of torch.optim in float64, and for Lion
// and LAMB, where only signs count here, worked out from the formulas.
struct Case {
  const char* name;
  double weight;
  aclnnStatus (*take)(Operands&);
};

#define STEP(name, ...) x.Step(opsnn##name##GetWorkspaceSize, opsnn##name, __VA_ARGS__)

const Case kCases[] = {
    {"Adam", 0.87057724,
     [](Operands& x) {
       return STEP(AdamStepV2, x.a, x.b, x.c)(kLr, 0.5, 0.25, kEps, kDecay, 0.0, true);
     }},
    {"RMSprop", 0.68979076,
     [](Operands& x) {
       return STEP(RMSpropStepV2, x.a, x.b, x.c)(kLr, 0.75, kEps, kDecay, 0.5, true);
     }},
    {"Adadelta", 0.93600677,
     [](Operands& x) { return STEP(AdadeltaStepV2, x.a, x.b)(kLr, 0.75, kEps, kDecay); }},
    {"SGD", 0.379675,
     [](Operands& x) { return STEP(SgdStepV2, x.a)(kLr, 0.5, 0.25, kDecay, false); }},
    {"Adagrad", 0.90627250,
     [](Operands& x) { return STEP(AdagradStepV2, x.a)(kLr, 0.5, kEps, kDecay); }},
    {"Adamax", 0.86423910,
     [](Operands& x) { return STEP(AdamaxStepV2, x.a, x.b)(kLr, 0.5, 0.75, kEps, kDecay); }},
    {"NAdam", 0.88572404,
     [](Operands& x) {
       return STEP(NAdamStep, x.a, x.b, x.ones)(kLr, 0.5, 0.25, kEps, kDecay, 0.0, 0.5);
     }},
    {"RAdam", 0.45290000,
     [](Operands& x) { return STEP(RAdamStep, x.a, x.b)(kLr, 0.5, 0.25, kEps, 0.0, kDecay); }},
    {"ASGD", 0.52809818,
     [](Operands& x) { return STEP(AsgdStep, x.a, x.etas, x.ones)(kLr, 0.5, 0.75, 0.0, kDecay); }},
    {"Rprop", 0.87500000,
     [](Operands& x) { return STEP(RpropStep, x.a, x.sizes)(0.5, 1.25, 0.125, 2.0); }},
    {"Lion", 0.87 * 0.97 - kLr,
     [](Operands& x) { return STEP(LionStep, x.a)(kLr, 0.5, 0.25, kDecay); }},
    {"LAMB", 0.9 * 0.9,
     [](Operands& x) { return STEP(LambStep, x.a, x.b)(kLr, 0.5, 0.25, kEps, kDecay); }},
};

TEST(StepsWithOptions, MatchPyTorchAndSkipWhatIsNotFinite) {
  ForEachIsa([] {
    for (const Case& each : kCases) {
      SCOPED_TRACE(each.name);
      Operands x;
      for (const double gradient : {4.0, double{INFINITY}, -0.5}) {
        x.g.Fill(16 * gradient);
        x.norm.Fill(std::isfinite(gradient) ? 16e3 : gradient);
        EXPECT_OK(each.take(x));
      }
      x.master.ExpectAll(each.weight, 3e-7);
      x.p.ExpectAll(each.weight, 0x1p-9);
      x.g.ExpectAll(-8);
      x.steps.ExpectAll(2);
    }
  });
}

struct Mode {
  aclDataType weight, state;
  const char* rounding;
  bool master;
};

// Two Adam steps on 3 x 301 elements. Returns the weights and the stored state.
std::vector<Values> AdamIn(const Mode& mode, const Dims& strides) {
  const auto tensor = [&](aclDataType dtype, const Values& values) {
    const Tensor made = Tensor::Allocate(dtype, {{3, 301}, strides, 1});
    made.Write(values);
    return List(made);
  };
  const List p = tensor(mode.weight, {1, -0.25, 3}), g = tensor(mode.weight, {4, -0.5, 0, 1e-2, 9});
  const List m = tensor(mode.state, {0}), v = tensor(mode.state, {0});
  const List master = tensor(ACL_FLOAT, {0}), lost = tensor(ACL_BF16, {0});
  const List offsets(ACL_INT16, 0, {{3, 4}}), steps(ACL_FLOAT, 0, {{}});
  const aclTensorList* none = nullptr;
  const bool kahan = std::string_view(mode.rounding) == "kahan";
  for (int step = 0; step < 2; ++step) {
    EXPECT_OK(CALL(opsnnAdamStepV2, p, g, m, v, none, steps, nullptr, nullptr, kLr, 0.9, 0.99, 1e-8,
                   0.0, 0.0, false, false, mode.master ? master : none, kahan ? lost : none,
                   offsets, mode.rounding, true, nullptr, nullptr, 0.0, false));
  }
  // A steady gradient moves a weight by lr each step.
  const Values weights = p.front().Read();
  for (size_t i = 0; i < weights.size(); ++i) {
    const double start = Values{1, -0.25, 3}[i % 3], sign = Values{1, -1, 0, 1, 1}[i % 5];
    EXPECT_NEAR(weights[i], start - 2 * kLr * sign, 0.04) << "at " << i;
  }
  return {weights, m.front().Read(), v.front().Read(), master.front().Read(), lost.front().Read()};
}

// Dense operands have loops of their own, and strided ones go through tiles.
TEST(StepsWithOptions, GiveTheSameBitsWithAnyStrides) {
  ForEachIsa([] {
    for (const aclDataType weight : {ACL_BF16, ACL_FLOAT16, ACL_FLOAT}) {
      for (const aclDataType state : {ACL_FLOAT, ACL_BF16, ACL_UINT8}) {
        for (const Mode& mode : {Mode{weight, state, "nearest", true}, Mode{weight, state, "kahan"},
                                 Mode{weight, state, "stochastic"}}) {
          SCOPED_TRACE(testing::Message() << weight << ", " << state << ", " << mode.rounding);
          EXPECT_EQ(AdamIn(mode, {}), AdamIn(mode, {700, 2}));
        }
      }
    }
  });
}

TEST(StepsWithOptions, RefuseAGradientThatIsAnotherPositionsWeight) {
  const Tensor first = Tensor::Of(ACL_FLOAT, {5}, {1}), second = Tensor::Of(ACL_FLOAT, {5}, {1});
  const std::vector weights = {first, second}, gradients = {second, first};
  EXPECT_NE(CALL(opsnnSgdStepV2, weights, gradients, nullptr, nullptr, nullptr, nullptr, kLr, 0.0,
                 0.0, 0.0, false, false, nullptr, nullptr, nullptr, "nearest", false, nullptr,
                 nullptr, 0.0, false),
            ACLNN_SUCCESS);
  EXPECT_TRUE(ErrorMentions({"another list position"}));
}

TEST(GradNorm, NeitherOverflowsNorCountsAnElementTwice) {
  const auto norm_of = [](const List& gradients) {
    const List norm(ACL_DOUBLE, -1, {{}});
    EXPECT_OK(CALL(opsnnGradNorm, gradients, norm.front()));
    return norm.front().Read()[0];
  };
  ForEachIsa([&] {
    for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16, ACL_DOUBLE}) {
      EXPECT_EQ(norm_of(List(dtype, 0x1p100, {{9999}, {0}, {}})), 100 * 0x1p100);
      EXPECT_EQ(norm_of(List(dtype, 1, {{0, 2}})), 0);
      // It spans as many elements as it has, and yet has gaps.
      Tensor tangled = Tensor::Of(dtype, {4}, {3, 100, 100, 4});
      tangled.layout = {{2, 2}, {0, -3}, 3};
      EXPECT_DOUBLE_EQ(norm_of(List(tangled)), std::sqrt(50));
    }
  });
}

TEST(OtherClients, AdamInItsThreeForms) {
  const auto number = [](double value) { return List(ACL_FLOAT, value, {{1}}); };
  const List lr = number(kLr), beta1 = number(0.5), beta2 = number(0.25), eps = number(kEps);
  Operands tensorflow, powers, counted;
  const List g(ACL_FLOAT, 0);
  for (const int taken : {0, 1}) {
    g.Fill(taken == 0 ? 4 : -0.5);
    const auto launch = [](Operands& x, auto plan, Runner run, auto... rest) {
      EXPECT_OK(Launch(plan, run, x.master.front(), x.a.front(), x.b.front(), rest...).Run());
    };
    launch(tensorflow, aclnnApplyAdamGetWorkspaceSize, aclnnApplyAdam,
           number(std::pow(0.5, taken + 1)).front(), number(std::pow(0.25, taken + 1)).front(),
           lr.front(), beta1.front(), beta2.front(), eps.front(), g.front(), true, false);
    launch(powers, aclnnApplyAdamWGetWorkspaceSize, aclnnApplyAdamW,
           number(std::pow(0.5, taken)).front(), number(std::pow(0.25, taken)).front(), lr.front(),
           number(kDecay).front(), beta1.front(), beta2.front(), eps.front(), g.front(), nullptr,
           false, false);
    launch(counted, aclnnApplyAdamWV2GetWorkspaceSize, aclnnApplyAdamWV2, nullptr, g.front(),
           number(taken).front(), 0.1F, 0.5F, 0.25F, 0.3F, 0.125F, false, false);
  }
  EXPECT_NEAR(tensorflow.master.front().Read().back(), 0.85279874, 2e-7);
  EXPECT_NEAR(powers.master.front().Read().back(), 0.79604984, 2e-7);
  EXPECT_NEAR(counted.master.front().Read().back(), 0.79604984, 2e-7);
}

TEST(OtherClients, FusedSgd) {
  const List p(ACL_FLOAT, 1), g(ACL_FLOAT, 0), buffers(ACL_FLOAT, NAN), scale(ACL_FLOAT, 8, {{}});
  for (const bool first : {true, false}) {
    g.Fill(first ? 32 : -4);
    EXPECT_OK(CALL(aclnnFusedSgd, p, g, buffers, scale.front(), 0.3F, 0.5F, 0.1F, 0.0F, true, false,
                   first));
  }
  p.ExpectAll(0.30652500, 2e-7);
  g.ExpectAll(-0.5);
}

}  // namespace
}  // namespace opsnn::test
