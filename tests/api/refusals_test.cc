// Bad arguments: each gets its status and a message that explains it, and nothing is written.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <set>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

class Refusal : public testing::TestWithParam<Variant> {
 protected:
  static Call Valid() { return Call(GetParam(), {{4, 2}, {3}, {4, 2}}); }

  // Spoils the last tensor of each argument in turn, in a call that is otherwise valid.
  static void ForEachTensor(
      const std::function<void(Call&, const Parameter&, Tensor&, const std::string&)>& body) {
    for (const Parameter& parameter : GetParam().op->parameters) {
      if (!parameter.HoldsTensors()) continue;
      Call call = Valid();
      const std::string name = parameter.name;
      const std::string label = parameter.kind == OPSNN_TENSOR ? name : name + "[2]";
      SCOPED_TRACE(label);
      body(call, parameter, call[name].tensors.back(), label);
    }
  }

  static Call WithEveryLayout(const Layout& layout) {
    Call call = Valid();
    for (Argument& argument : call.arguments) {
      if (argument.parameter->IsElementwise()) argument.tensors.back().layout = layout;
    }
    return call;
  }

  static std::string FirstName() { return GetParam().op->parameters[0].name; }
};
INSTANTIATE_TEST_SUITE_P(, Refusal, testing::ValuesIn(SeparateVariants()),
                         testing::PrintToStringParamName());

TEST_P(Refusal, TheUnspoiledCallIsAccepted) { EXPECT_TRUE(MatchesReference(Valid())); }

TEST_P(Refusal, NullArgument) {
  for (const Parameter& parameter : GetParam().op->parameters) {
    const bool pointer = parameter.HoldsTensors() || parameter.kind == OPSNN_SCALAR;
    if (!pointer || std::string_view(parameter.name).ends_with("Optional")) continue;
    Call call = Valid();
    call[parameter.name].given = false;
    EXPECT_TRUE(IsRefused(call, {parameter.name}, ACLNN_ERR_PARAM_NULLPTR));
  }
}

TEST_P(Refusal, NullClosingParameter) {
  const Call call = Valid();
  const Descriptors descriptors(call);
  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  EXPECT_EQ(call.op().plan(descriptors.arguments.data(), nullptr, &executor),
            ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_TRUE(ErrorMentions({call.op().name, "workspaceSize"}));
  EXPECT_EQ(executor, nullptr);
  EXPECT_EQ(call.op().plan(descriptors.arguments.data(), &size, nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_TRUE(ErrorMentions({call.op().name, "executor"}));
}

TEST_P(Refusal, NullExecutor) {
  EXPECT_EQ(GetParam().op->run(nullptr, 0, nullptr, nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_TRUE(ErrorMentions({GetParam().op->name, "executor"}));
}

TEST_P(Refusal, NullData) {
  ForEachTensor([](Call& call, const Parameter&, Tensor& tensor, const std::string& label) {
    tensor.buffer = nullptr;
    EXPECT_TRUE(IsRefused(call, {label}, ACLNN_ERR_PARAM_NULLPTR, Phase::kRun));
  });
}

TEST_P(Refusal, OneTensorOfAnotherDtype) {
  ForEachTensor([](Call& call, const Parameter&, Tensor& tensor, const std::string& label) {
    for (aclDataType dtype : {ACL_FLOAT16, ACL_INT32}) {
      tensor.dtype = dtype;
      EXPECT_TRUE(IsRefused(call, {label}));
    }
  });
}

TEST_P(Refusal, UnsupportedDtype) {
  const std::vector<aclDataType>& supported = GetParam().op->dtypes;
  for (aclDataType dtype : {ACL_BF16, ACL_DOUBLE, ACL_INT32, ACL_INT8, ACL_BOOL, ACL_COMPLEX64}) {
    if (std::count(supported.begin(), supported.end(), dtype) != 0) continue;
    EXPECT_TRUE(IsRefused(Call({GetParam().op, dtype}, {{4}}), {FirstName()})) << dtype;
  }
}

TEST_P(Refusal, OneTensorOfAnotherShape) {
  ForEachTensor([](Call& call, const Parameter& p, Tensor& tensor, const std::string& label) {
    if (p.single) return;
    for (const auto& [shape, text] : {std::pair<Dims, const char*>{{8}, "[8]"},
                                      {{2, 4}, "[2, 4]"},
                                      {{4, 1}, "[4, 1]"},
                                      {{1, 4, 2}, "[1, 4, 2]"},
                                      {{1}, "[1]"}}) {
      tensor.layout = {shape};
      EXPECT_TRUE(IsRefused(call, {label, "[4, 2]", text}));
    }
  });
}

TEST_P(Refusal, ASingleValueThatIsNotOne) {
  ForEachTensor([](Call& call, const Parameter& p, Tensor& tensor, const std::string& label) {
    if (!p.single) return;
    tensor.layout = {{0}};
    EXPECT_TRUE(IsRefused(call, {label}));
    if (p.kind == OPSNN_TENSOR_LIST) return;
    tensor = Tensor::Of(tensor.dtype, {2}, {1});
    EXPECT_TRUE(IsRefused(call, {label, "[2]"}));
  });
}

TEST_P(Refusal, AFormatOtherThanNd) {
  ForEachTensor([](Call& call, const Parameter&, Tensor& tensor, const std::string& label) {
    for (aclFormat format : {ACL_FORMAT_NHWC, ACL_FORMAT_FRACTAL_NZ, ACL_FORMAT_NC1HWC0}) {
      tensor.format = format;
      EXPECT_TRUE(IsRefused(call, {label, "format"}));
    }
  });
}

TEST_P(Refusal, RankAboveEight) {
  for (size_t rank : {9, 100}) {
    EXPECT_TRUE(
        IsRefused(WithEveryLayout({Dims(rank, 1)}), {FirstName(), "rank", std::to_string(rank)}));
  }
}

TEST_P(Refusal, ASizeOrAnAddressThatOverflows) {
  for (const Layout& layout : {Layout{{1LL << 32, 1LL << 32}},
                               {{kHuge, kHuge, kHuge}},
                               {{1LL << 62}},
                               {{1LL << 32, 1LL << 32}, {0, 0}},
                               {{3}, {kHuge}},
                               {{3}, {-kHuge - 1}},
                               {{2, 2}, {1LL << 62, 1LL << 62}},
                               {{3}, {1}, kHuge},
                               {{3}, {1}, -kHuge - 1}}) {
    EXPECT_TRUE(IsRefused(WithEveryLayout(layout), {FirstName()}))
        << testing::PrintToString(layout.shape) << testing::PrintToString(layout.strides);
  }
}

TEST_P(Refusal, AWrittenViewThatRepeatsAnElement) {
  ForEachTensor([](Call& call, const Parameter& p, Tensor& tensor, const std::string& label) {
    if (p.access == Access::kRead) return;
    for (const Dims& strides : {Dims{0, 1}, Dims{2, 0}, Dims{1, 1}, Dims{1, 3}}) {
      tensor.layout.strides = strides;
      EXPECT_TRUE(IsRefused(call, {label}));
    }
  });
}

TEST_P(Refusal, AWrittenTensorThatPartlyCoversAnyOther) {
  ForEachTensor([](Call& call, const Parameter& p, Tensor& tensor, const std::string& label) {
    if (p.name == std::string(call.op().new_weight)) return;
    Tensor& written = call[call.op().new_weight].tensors.back();
    written.buffer = tensor.buffer = std::make_shared<Buffer>(128);
    // Only the written tensor's last element is shared.
    tensor.layout.offset = 7 * 4 / aclDataTypeSize(tensor.dtype);
    EXPECT_TRUE(IsRefused(call, {label, call.op().new_weight}));
  });
}

TEST_P(Refusal, OnlyAnInputMayBeTheSameViewAsAWrittenTensor) {
  ForEachTensor([](Call& call, const Parameter& p, Tensor& tensor, const std::string& label) {
    if (p.single || p.name == std::string(call.op().new_weight)) return;
    call[call.op().new_weight].tensors.back() = tensor;
    EXPECT_TRUE(p.access == Access::kRead ? MatchesReference(call)
                                          : IsRefused(call, {label, call.op().new_weight}));
  });
}

TEST(RmsPropRefusal, ACoefficientOfRankTwo) {
  Call call({&ApplyCenteredRMSProp()}, {{4}});
  call.tensor("rho").layout = {{1, 1}};
  EXPECT_TRUE(IsRefused(call, {"rho", "[1, 1]"}));
}

TEST(AdadeltaRefusal, RankZero) {
  EXPECT_TRUE(IsRefused(Call({&ApplyAdadelta()}, {Dims{}}), {"var", "rank"}));
}

TEST(AdadeltaRefusal, AScalarOfAnotherDtype) {
  for (const char* name : {"lr", "rho", "epsilon"}) {
    Call call({&ApplyAdadelta()}, {{4}});
    call[name].dtype = ACL_FLOAT16;
    EXPECT_TRUE(IsRefused(call, {name}));
  }
}

void ExpectValuesRefused(const Variant& variant, const char* name, const Values& values) {
  for (double value : values) {
    Call call(variant, {{4}});
    call.Set(name, {value});
    EXPECT_TRUE(IsRefused(call, {name})) << value;
  }
}

TEST(AdadeltaRefusal, AScalarOutOfRange) {
  ExpectValuesRefused({&ApplyAdadelta()}, "rho", {-0.1, 1, 2, INFINITY, NAN});
  ExpectValuesRefused({&ApplyAdadelta()}, "epsilon", {0, -0.0, -1, NAN});
  // In range as written, but stored as 1 and 0.
  ExpectValuesRefused({&ApplyAdadelta(), ACL_FLOAT16}, "rho", {0.9999});
  ExpectValuesRefused({&ApplyAdadelta(), ACL_FLOAT16}, "epsilon", {1e-8});
}

TEST(FusedAdamRefusal, ANumberOutOfRange) {
  for (const char* name : {"lr", "weightDecay", "eps", "beta1", "beta2"}) {
    ExpectValuesRefused({&FusedAdam()}, name, {-1e-300, -1, INFINITY, -INFINITY, NAN});
  }
  for (const char* name : {"beta1", "beta2"}) ExpectValuesRefused({&FusedAdam()}, name, {1, 1.5});
}

Call ThreeMembers() { return Call({&FusedAdam(), ACL_FLOAT, {.amsgrad = true}}, {{4}, {4}, {4}}); }

TEST(FusedAdamRefusal, AListOfAnotherLength) {
  for (const Parameter& parameter : FusedAdam().parameters) {
    if (parameter.kind != OPSNN_TENSOR_LIST) continue;
    for (size_t length : {0, 2, 4}) {
      Call call = ThreeMembers();
      std::vector<Tensor>& members = call[parameter.name].tensors;
      members.resize(length, Tensor::Allocate(members[0].dtype, members[0].layout));
      EXPECT_TRUE(IsRefused(call, {parameter.name, std::to_string(length)}));
    }
  }
}

TEST(FusedAdamRefusal, UnusedMaximaOfAnotherLength) {
  Call call = ThreeMembers();
  call.Set("amsgrad", {0});
  call["maxExpAvgSqsRef"].tensors.pop_back();
  EXPECT_TRUE(IsRefused(call, {"maxExpAvgSqsRef", "3", "2"}));
}

TEST(FusedAdamRefusal, NoMembersOrAnEmptyMember) {
  Call call = ThreeMembers();
  for (Argument& argument : call.arguments) argument.tensors.clear();
  EXPECT_TRUE(IsRefused(call, {"paramsRef"}));
  EXPECT_TRUE(IsRefused(Call({&FusedAdam()}, {{4}, {2, 0}}), {"paramsRef[1]"}));
}

TEST(FusedAdamRefusal, ANullMember) {
  const Call call = ThreeMembers();
  Descriptors descriptors(call);
  const Tensor& gradient = call.arguments[1].tensors[0];
  const aclTensor* members[] = {gradient.Describe(gradient.data()), nullptr, nullptr};
  aclDestroyTensorList(descriptors.arguments[1].value.tensorList);
  descriptors.arguments[1].value.tensorList = aclCreateTensorList(members, 3);
  EXPECT_EQ(Plan(call.op(), descriptors).status, ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_TRUE(ErrorMentions({"FusedAdam", "gradsRef[1]"}));
}

TEST(FusedAdamRefusal, PositionsOfDifferentDtypes) {
  Call call = ThreeMembers();
  for (Argument& argument : call.arguments) {
    if (argument.parameter->IsElementwise()) argument.tensors[1].dtype = ACL_BF16;
  }
  EXPECT_TRUE(IsRefused(call, {"paramsRef[1]"}));
}

TEST(FusedAdamRefusal, ABadStepInTheLastMemberStopsAllOfThem) {
  for (const auto& [dtype, step] : {std::pair<aclDataType, double>{ACL_INT64, -1},
                                    {ACL_FLOAT, -0.5},
                                    {ACL_FLOAT, INFINITY},
                                    {ACL_FLOAT, NAN}}) {
    Call call = ThreeMembers();
    call.tensor("stateSteps", 2) = Tensor::Of(dtype, {1}, {step});
    EXPECT_TRUE(IsRefused(call, {"stateSteps[2]"}, ACLNN_ERR_PARAM_INVALID, Phase::kRun)) << step;
  }
}

TEST(FusedAdamRefusal, AliasingHoldsOnlyWithinAPosition) {
  Call same = ThreeMembers();
  same.tensor("gradsRef", 1) = same.tensor("paramsRef", 1);
  EXPECT_TRUE(MatchesReference(same));
  for (const std::string name : {"gradsRef", "paramsRef"}) {
    Call call = ThreeMembers();
    call.tensor(name, 2) = call.tensor("paramsRef", 0);
    EXPECT_TRUE(IsRefused(call, {name + "[2]", "paramsRef[0]"}));
  }
}

TEST(FusedAdamRefusal, GradientsMayBeSharedUntilAScaleMakesThemWritten) {
  for (bool scaled : {false, true}) {
    Call call({&FusedAdam(), ACL_FLOAT, {.scaled = scaled}}, {{4}, {4}});
    call.tensor("gradsRef", 1) = call.tensor("gradsRef", 0);
    EXPECT_TRUE(scaled ? IsRefused(call, {"gradsRef[0]", "gradsRef[1]"}) : MatchesReference(call));
  }
}

TEST(Overlap, AllOperandsMayBeInterleavedInOneBuffer) {
  for (const Variant& variant : SeparateVariants()) {
    Call call(variant, {{30, 11}});
    const auto shared = std::make_shared<Buffer>(330 * 16 * sizeof(float));
    int64_t lane = 0;
    for (Argument& argument : call.arguments) {
      if (!argument.parameter->IsElementwise()) continue;
      Tensor& tensor = argument.tensors[0];
      const Values values = tensor.Read();
      tensor = {shared, ACL_FLOAT, {{30, 11}, {11 * 16, 16}, lane++}};
      tensor.Write(values);
    }
    EXPECT_TRUE(MatchesReference(call)) << variant;
  }
}

// Phase 1 reads nothing, so the views can be far larger than their buffer.
TEST(Overlap, OneClashAmongManyColumnsIsFound) {
  constexpr int64_t kColumns = 200;
  Call call({&FusedAdam()}, std::vector<Dims>(kColumns, {3}));
  const Tensor matrix = Tensor::Allocate(ACL_FLOAT, {{4, 2 * kColumns}});
  int64_t column = 0;
  for (const char* name : {"paramsRef", "expAvgsRef"}) {
    for (Tensor& tensor : call[name].tensors) {
      const Values values = tensor.Read();
      tensor = {matrix.buffer, ACL_FLOAT, {{3}, {2 * kColumns}, column++}};
      tensor.Write(values);
    }
  }
  EXPECT_TRUE(MatchesReference(call));
  // The same column as paramsRef[150], a row further down.
  call.tensor("expAvgsRef", 170).layout.offset = 2 * kColumns + 150;
  EXPECT_TRUE(IsRefused(call, {"paramsRef[150]", "expAvgsRef[170]", "a partial overlap"}));
}

TEST(Overlap, SlicesOfHugeTensorsGetExactVerdicts) {
  constexpr int64_t kRows = 30000000;
  const auto shared = std::make_shared<Buffer>(0);
  const auto plan = [&](const Layout& written, const Layout& read) {
    Call call({&ApplyAdadelta()}, {{1}});
    for (Argument& argument : call.arguments) {
      for (Tensor& tensor : argument.tensors) tensor = {nullptr, ACL_FLOAT, {written.shape}};
    }
    call.tensor("varOut") = {shared, ACL_FLOAT, written};
    call.tensor("grad") = {shared, ACL_FLOAT, read};
    const Plan planned(call);
    aclDestroyAclOpExecutor(planned.executor);
    return planned.status;
  };
  EXPECT_OK(plan({{kRows, 5}, {10, 1}}, {{kRows, 5}, {10, 1}, 5}));
  EXPECT_OK(plan({{kRows, 5}, {10, 1}}, {{kRows, 5}, {20, 1}, 5}));
  EXPECT_OK(plan({{kRows}, {6}}, {{kRows}, {4}, 1}));
  EXPECT_EQ(plan({{kRows, 5}, {10, 1}}, {{kRows, 5}, {10, 1}, 6}), ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(plan({{kRows}, {6}}, {{kRows}, {4}, 6 * (kRows - 1)}), ACLNN_ERR_PARAM_INVALID);
}

Layout RandomLayout(const Dims& shape, std::mt19937& random) {
  Layout layout = {shape, {}, static_cast<int64_t>(random() % 8)};
  for (int64_t extent : shape) {
    const int64_t stride = static_cast<int64_t>(random() % 25) - 12;
    layout.strides.push_back(stride);
    if (stride < 0) layout.offset -= stride * (extent - 1);
  }
  return layout;
}

// Decides by listing every element whether a written view may go with another view.
bool MayGoTogether(const Layout& written, const Layout& other, bool other_is_written) {
  const Dims a = written.Positions();
  const Dims b = other.Positions();
  const std::set<int64_t> in_a(a.begin(), a.end());
  const std::set<int64_t> in_b(b.begin(), b.end());
  if (in_a.size() != a.size() || (other_is_written && in_b.size() != b.size())) return false;
  if (a == b) return !other_is_written;
  return std::none_of(b.begin(), b.end(), [&](int64_t at) { return in_a.contains(at); });
}

TEST(Overlap, VerdictsAgreeWithBruteForce) {
  std::mt19937 random(2024);
  const auto shared = std::make_shared<Buffer>(256 * sizeof(float));
  int accepted = 0;
  constexpr int kTrials = 3000;
  for (int trial = 0; trial < kTrials; ++trial) {
    Dims shape(1 + random() % 3);
    for (int64_t& extent : shape) extent = 1 + random() % 4;
    const Layout a = RandomLayout(shape, random);
    Layout b = RandomLayout(shape, random);
    if (trial % 3 == 0) b = {shape, a.strides, a.offset + static_cast<int64_t>(random() % 4)};
    const bool both_written = trial % 2 == 0;

    Call call({&ApplyAdadelta()}, {shape});
    Tensor{shared, ACL_FLOAT, {{256}}}.Write({0.5, -0.25, 0.75, 1, -1, 0.125, -0.625});
    call.tensor("varOut") = {shared, ACL_FLOAT, a};
    call.tensor(both_written ? "accumOut" : "grad") = {shared, ACL_FLOAT, b};
    const bool allowed = MayGoTogether(a, b, both_written);
    accepted += allowed;
    ASSERT_TRUE(allowed ? MatchesReference(call) : IsRefused(call, {"Out"}))
        << "trial " << trial << ": " << testing::PrintToString(a.Positions()) << " and "
        << testing::PrintToString(b.Positions());
  }
  EXPECT_GT(accepted, kTrials / 4);
  EXPECT_LT(accepted, kTrials * 3 / 4);
}

}  // namespace
}  // namespace opsnn::test
