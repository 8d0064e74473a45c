// Results that were worked out in float64 apart from this suite's reference, and the cases in
// which other libraries have gone wrong.
#include <cmath>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

class OnEveryIsa : public testing::TestWithParam<const char*> {
  ScopedSetting isa_{"OPSNN_ISA", GetParam()};
};

using WorkedValues = OnEveryIsa;
using HardCases = OnEveryIsa;
std::string IsaName(const testing::TestParamInfo<const char*>& info) { return info.param; }
INSTANTIATE_TEST_SUITE_P(, WorkedValues, testing::ValuesIn(AvailableIsas()), IsaName);
INSTANTIATE_TEST_SUITE_P(, HardCases, testing::ValuesIn(AvailableIsas()), IsaName);

// The default covers storing the inputs in fp32 and a dozen operations: about eight ulps.
void ExpectNear(const Tensor& tensor, const Values& expected, double relative = 1e-6) {
  const Values stored = tensor.Read();
  for (size_t i = 0; i < stored.size(); ++i) {
    const double value = expected[i % expected.size()];
    EXPECT_NEAR(stored[i], value, std::abs(value) * relative) << "element " << i;
  }
}

// Gives each argument in turn one value, and expects one value in each named result.
void ExpectStep(Call call, const Values& inputs, const std::map<const char*, double>& results) {
  for (size_t i = 0; i < inputs.size(); ++i) call.Set(call.op().parameters[i].name, {inputs[i]});
  ASSERT_TRUE(Runs(call));
  for (const auto& [name, value] : results) {
    SCOPED_TRACE(name);
    ExpectNear(call.tensor(name), {value});
  }
}

// FusedAdam with torch.optim.Adam's defaults, before its first step.
Call FreshAdam(const Variant& variant, const std::vector<Dims>& shapes, double lr, double weight,
               const LayoutRule& rule = {}) {
  Call call(variant, shapes, rule);
  call.Set({{"paramsRef", weight}, {"expAvgsRef", 0}, {"expAvgSqsRef", 0}, {"stateSteps", 0}});
  call.Set({{"lr", lr}, {"beta1", 0.9}, {"beta2", 0.999}, {"weightDecay", 0}, {"eps", 1e-8}});
  return call;
}

TEST_P(WorkedValues, AdamApplyOneWithDecay) {
  const Call call({&AdamApplyOneWithDecay()}, {{64, 8}});
  ExpectStep(call, {0.5, 0.04, 0.1, 1, 0.01, 0.9, 0.1, 0.999, 0.001, 0.01, 1e-8},
             {{"output0", 0.04021}, {"output1", 0.14}, {"output2", 0.992918303}});
  ExpectStep(call, {-2, 1, 0.5, -3, 0.01, 0.9, 0.1, 0.999, 0.001, 0.01, 1e-8},
             {{"output0", 1.003}, {"output1", 0.25}, {"output2", -3.002196258}});
  ExpectStep(call, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11},
             {{"output0", 25}, {"output1", 25}, {"output2", -203.8125}});
}

TEST_P(WorkedValues, ApplyCenteredRMSProp) {
  const Call call({&ApplyCenteredRMSProp(), ACL_FLOAT, {.in_place = true}}, {{16}});
  ExpectStep(call, {1, 0, 0.2, 0, 0.01, 0.9, 0.9, 1e-6, 0.5},
             {{"var", 0.988888916}, {"mg", 0.05}, {"ms", 0.205}, {"mom", 0.011111084}});
  ExpectStep(call, {1.1, 0.01, 0.21, 0.001, 0.01, 0.9, 0.9, 1e-6, 0.4},
             {{"var", 1.090213305}, {"mg", 0.049}, {"ms", 0.205}, {"mom", 0.009786695}});
  ExpectStep(call, {2.5, 0.15, 0.35, 0.015, 0.01, 0.9, 0.9, 1e-6, -1},
             {{"var", 2.502045953}, {"ms", 0.415}});
  // These two are differences of numbers several times their size.
  ExpectNear(Call(call).tensor("mg"), {0.035}, 4e-6);
  ExpectNear(Call(call).tensor("mom"), {-0.002045953}, 4e-6);
  // The variance is negative and is clamped.
  ExpectStep(call, {1, 1, 0, 0, 0.01, 0.9, 0.9, 1e-6, 1},
             {{"var", -9}, {"mg", 1}, {"ms", 0.1}, {"mom", 10}});
}

TEST_P(WorkedValues, ApplyAdadelta) {
  const Call call({&ApplyAdadelta(), ACL_FLOAT, {.in_place = true}}, {{4, 2}});
  ExpectStep(call, {1, 0.1, 0.01, 0.01, 0.9, 1e-6, 0.5},
             {{"var", 0.998525513}, {"accum", 0.115}, {"accumUpdate", 0.011174112}});
  ExpectStep(call, {2, 0.2, 0.02, 0.01, 0.9, 1e-6, -0.3},
             {{"var", 2.000975922}, {"accum", 0.189}, {"accumUpdate", 0.018952424}});
}

TEST_P(WorkedValues, FusedAdam) {
  const auto expect = [](Options options, const Values& inputs, double p, double m, double v) {
    Call call = FreshAdam({&FusedAdam(), ACL_FLOAT, options}, {{3}}, 0.01, 1);
    call.Set("weightDecay", {0.1});
    ExpectStep(call, inputs,
               {{"paramsRef", p}, {"gradsRef", 0.5}, {"expAvgsRef", m}, {"expAvgSqsRef", v}});
    if (options.amsgrad) ExpectNear(call.tensor("maxExpAvgSqsRef"), {0.09});
  };
  expect({}, {1, 0.5, 0, 0, 0, 0}, 0.99, 0.06, 0.00036);
  expect({}, {1, 0.5, 0.1, 0.04, 0, 1}, 0.998242142, 0.15, 0.04032);
  expect({.maximize = true}, {1, 0.5, 0.1, 0.04, 0, 1}, 0.999412589, 0.05, 0.04012);
  expect({.amsgrad = true, .scaled = true}, {1, 2, 0.1, 0.04, 0.09, 1, 4}, 0.998823416, 0.15,
         0.04032);
}

TEST_P(HardCases, VectorBodyAndTailBothMove) {
  for (aclDataType dtype : FusedAdam().dtypes) {
    Call call = FreshAdam({&FusedAdam(), dtype}, {{7}, {16}, {33}, {67}}, 0.25, 2);
    call.Set("gradsRef", {1});
    ASSERT_TRUE(Runs(call));
    for (const Tensor& weights : call["paramsRef"].tensors) ExpectNear(weights, {1.75});
  }
}

TEST_P(HardCases, TransposedGradientAndSlicedWeights) {
  for (int64_t row_stride : {3, 6}) {
    Call call = FreshAdam({&FusedAdam()}, {{2, 3}}, 0.1, 0, [&](const Parameter& p, const Dims& s) {
      if (p.name == std::string("gradsRef")) return Layout{s, {1, 2}};
      return p.name == std::string("paramsRef") ? Layout{s, {row_stride, 1}} : Layout{s};
    });
    call.Set("gradsRef", {1, -1, 1, -1, -1, 1});
    EXPECT_TRUE(MatchesReference(call));
    ExpectNear(call.tensor("paramsRef"), {-0.1, 0.1, -0.1, 0.1, 0.1, -0.1});
  }
}

TEST_P(HardCases, EpsilonBelowTheRangeOfFloat16) {
  Call call = FreshAdam({&FusedAdam(), ACL_FLOAT16}, {{4}}, 0.01, 1);
  call.Set("gradsRef", {0, 1e-4, 1e-3, 1});
  ASSERT_TRUE(Runs(call));
  const double moved = Round(0.99, ACL_FLOAT16);
  EXPECT_EQ(call.tensor("paramsRef").Read(), (Values{1, moved, moved, moved}));
}

TEST_P(HardCases, ATinyEpsilonTurnsFlushingOff) {
  // The second moment, 1e-39, is subnormal. Flushed, it would leave only eps to divide by.
  for (const double eps : {0.0, 1e-30}) {
    Call call = FreshAdam({&FusedAdam()}, {{67}}, 0.01, 1);
    call.Set({{"gradsRef", 1e-18}, {"eps", eps}});
    ASSERT_TRUE(Runs(call));
    ExpectNear(call.tensor("paramsRef"), {0.99});
  }
}

TEST_P(HardCases, AZeroGradientLeavesAFreshWeightAlone) {
  Call rmsprop({&ApplyCenteredRMSProp(), ACL_FLOAT16, {.in_place = true}}, {{37}});
  ExpectStep(rmsprop, {1, 0, 0, 0, 0.01, 0.99, 0, 0x1p-24, 0}, {{"var", 1}, {"mom", 0}});
  Call adadelta({&ApplyAdadelta(), ACL_FLOAT16, {.in_place = true}}, {{37}});
  ExpectStep(adadelta, {1, 0, 0, 1, 0.9, 0x1p-24, 0}, {{"var", 1}, {"accumUpdate", 0}});
}

// The documented limit of fp16 state: the step is right, but the second moment is stored as 0.
TEST_P(HardCases, SecondMomentBelowTheRangeOfFloat16) {
  Call narrow = FreshAdam({&FusedAdam(), ACL_FLOAT16}, {{1}}, 0.01, 1);
  ExpectStep(narrow, {1, 1e-3}, {{"paramsRef", Round(0.99, ACL_FLOAT16)}, {"expAvgSqsRef", 0}});

  Call wide = FreshAdam({&FusedAdam()}, {{1}}, 0.01, 1);
  ExpectStep(wide, {1, 1e-3}, {{"expAvgSqsRef", 1e-9}});
  wide.Set({{"gradsRef", 0}, {"stateSteps", 1}});
  ASSERT_TRUE(Runs(wide));
  ExpectNear(wide.tensor("paramsRef"), {0.9833}, 5e-5);
}

// The documented stall: a decay of 1e-4 a step is less than half the spacing of bf16 below 1.
TEST_P(HardCases, Bfloat16RoundsToNearestEvenWhenThatStalls) {
  for (const auto& [dtype, weight] : {std::pair{ACL_FLOAT, 0.9048}, {ACL_BF16, 1}}) {
    Call call({&AdamApplyOneWithDecay(), dtype, {.in_place = true}}, {{1}});
    ExpectStep(call, {0, 0, 0, 1, 1e-3, 0.9, 0.1, 0.999, 0.001, 0.1, 1e-8}, {{"output1", 0}});
    for (int step = 1; step < 1000; ++step) ASSERT_TRUE(Runs(call));
    ExpectNear(call.tensor("input3"), {weight}, 1e-4);
  }
}

TEST_P(HardCases, CenteredRmsPropStaysFiniteOnASteadyGradient) {
  Call call({&ApplyCenteredRMSProp(), ACL_FLOAT, {.in_place = true}}, {{100}});
  call.Set({{"var", 0}, {"mg", 0}, {"ms", 0}, {"mom", 0}});
  call.Set({{"lr", 0.01}, {"rho", 0.9}, {"momentum", 0}, {"epsilon", 1e-16}});
  Values gradients(100);
  for (size_t i = 0; i < gradients.size(); ++i) gradients[i] = 0.1 * (i + 1);
  call.Set("grad", gradients);
  for (int step = 1; step <= 400; ++step) {
    ASSERT_TRUE(Runs(call));
    // By now the variance is 200 times smaller than the numbers it is the difference of.
    if (step == 50) ExpectNear(call.tensor("var"), {-2.6623}, 1e-4);
  }
  for (double weight : call.tensor("var").Read()) EXPECT_TRUE(std::isfinite(weight));
}

TEST_P(HardCases, AZeroDenominatorIsNotAnError) {
  Call call({&ApplyCenteredRMSProp()}, {{2}});
  call.Set({{"mg", 0}, {"ms", 0}, {"rho", 1}, {"epsilon", 0}});
  call.Set("grad", {1, 0});
  ASSERT_TRUE(Runs(call));
  EXPECT_EQ(call.tensor("var_out").Read()[0], -INFINITY);
  EXPECT_TRUE(std::isnan(call.tensor("var_out").Read()[1]));
}

TEST_P(HardCases, OrderWithinAdadelta) {
  Call call({&ApplyAdadelta(), ACL_FLOAT, {.in_place = true}}, {{1}});
  ExpectStep(call, {0, 0, 0, 0.5, 0.5, 0.25, 2},
             {{"var", -1.0 / 3}, {"accum", 2}, {"accumUpdate", 2.0 / 9}});
  ExpectStep(call, {-1.0 / 3, 2, 2.0 / 9, 0.5, 0.5, 0.25, 2},
             {{"var", -0.7145152}, {"accum", 3}, {"accumUpdate", 0.4017094}});
}

TEST_P(HardCases, AParameterThatJoinsLateHasItsOwnCount) {
  Call both = FreshAdam({&FusedAdam()}, {{1}, {1}}, 0.1, 0);
  both.Set("gradsRef", {1});
  Call early = both;
  for (Argument& argument : early.arguments) {
    if (!argument.tensors.empty()) argument.tensors.pop_back();
  }
  for (int step = 0; step < 5; ++step) {
    both.tensor("stateSteps", 0).Write({static_cast<double>(step)});
    ASSERT_TRUE(Runs(step < 4 ? early : both));
  }
  ExpectNear(both.tensor("paramsRef", 0), {-0.5});
  ExpectNear(both.tensor("paramsRef", 1), {-0.1});
}

TEST_P(HardCases, AnOverflowFlagWorksWithoutAScale) {
  Call call = FreshAdam({&FusedAdam(), ACL_FLOAT, {.scaled = true}}, {{3}}, 0.1, 1);
  call["gradScaleOptional"].given = false;
  const auto step = [&](double middle, double flag, double count, double weight) {
    call.Set("gradsRef", {1, middle, 1});
    call.Set({{"foundInfOptional", flag}, {"stateSteps", count}});
    EXPECT_TRUE(MatchesReference(call));
    ExpectNear(call.tensor("paramsRef"), {weight});
  };
  step(1, 0, 0, 0.9);
  step(INFINITY, 1, 1, 0.9);
  step(1, 0, 1, 0.8);
}

TEST_P(HardCases, SubnormalStateIsFlushedOnEveryThreadUnlessThatIsDisabled) {
  const ScopedSetting threads("OPSNN_NUM_THREADS", "3");
  constexpr int64_t kCount = 150001;
  for (const auto& [disabled, moment] : {std::pair{"", 0.0}, {"flush_subnormals", 0x1p-134}}) {
    const ScopedSetting setting("OPSNN_DISABLE", disabled);
    Call call = FreshAdam({&FusedAdam()}, {{kCount}}, 0.1, 1);
    call.Set({{"gradsRef", 0}, {"expAvgsRef", 0x1p-133}, {"beta1", 0.5}});
    ASSERT_TRUE(Runs(call));
    EXPECT_EQ(call.tensor("expAvgsRef").Read(), Values(kCount, moment));
  }
}

}  // namespace
}  // namespace opsnn::test
