// What the cuda device must do. These run on the fake runtime, and on a GPU in `make gpu-check`.
#include <cmath>
#include <cstring>

#include "cuda/fixtures.h"
#include "opsnn/elementwise.h"
#include "opsnn/normalization.h"
#include "opsnn/optimizers.h"
#include "opsnn/reductions.h"

namespace opsnn::test {
namespace {

using Kernels = OnCuda;
using Numbers = OnCuda;
using Norms = OnCuda;
using Runtime = OnCuda;
using Refusals = OnCuda;

// Another layout for each parameter: dense, transposed, with gaps, and backwards.
Layout Scattered(const Parameter& parameter, const Dims& shape) {
  const size_t choice = std::strlen(parameter.name);
  const Dims strides[] = {{}, {1, shape[0]}, {2 * shape[1] + 3, 2}, {shape[1], -1}};
  return {shape, strides[choice % 4], shape[1] + static_cast<int64_t>(choice % 5)};
}

std::vector<Dims> ManyShapes(int count) {
  std::vector<Dims> shapes;
  shapes.reserve(count);
  for (int i = 0; i < count; ++i) shapes.push_back({1 + i % 3, 1 + i * 7 % 11});
  return shapes;
}

// Lengths on both sides of an octet and of a tile, and one whose leftovers need a block of their
// own.
TEST_F(Kernels, MatchTheFloat64ReferencesWhenDense) {
  for (const Variant& variant : AllVariants()) {
    EXPECT_TRUE(MatchesReference(Call(variant, {{77}, {3}, {8}}))) << variant;
  }
  for (const Variant& variant : FullVariants()) {
    for (const int64_t length : {1, 2047, 2048, 4105}) {
      EXPECT_TRUE(MatchesReference(Call(variant, {{length}, {9}}))) << variant << " " << length;
    }
  }
}

TEST_F(Kernels, MatchTheFloat64ReferencesOnViews) {
  const LayoutRule shifted = [](const Parameter&, const Dims& shape) {
    return Layout{shape, {}, 1};
  };
  for (const Variant& variant : FullVariants()) {
    for (const LayoutRule& rule : {LayoutRule(Scattered), shifted}) {
      EXPECT_TRUE(MatchesReference(Call(variant, {{23, 31}, {4, 5}}, rule))) << variant;
    }
  }
}

TEST_F(Kernels, MatchTheFloat64ReferenceOnListsTooLongForOneLaunch) {
  const Variant variant{&FusedAdam(), ACL_FLOAT, {.amsgrad = true, .scaled = true}};
  EXPECT_TRUE(MatchesReference(Call(variant, ManyShapes(270))));
  EXPECT_TRUE(MatchesReference(Call(variant, ManyShapes(60), Scattered)));
}

// The status, and then the elements of every tensor.
struct Outcome {
  aclnnStatus status;
  std::vector<std::pair<aclDataType, Values>> tensors;
};

// Also checks that nothing but elements was written.
Outcome OutcomeOn(const char* device, const std::function<Call()>& make) {
  const OnDevice on(device);
  const Call call = make();
  Snapshot untouched(call);
  Outcome outcome{Repeatable(call).Run()};
  for (const Argument& argument : call.arguments) {
    for (const Tensor& tensor : argument.tensors) {
      outcome.tensors.emplace_back(tensor.dtype, tensor.Read());
      untouched.Accept(tensor);
    }
  }
  EXPECT_TRUE(untouched.IsCurrent());
  return outcome;
}

// The devices differ only where the cpu has a faster form of a root or a polynomial.
bool IsClose(double given, double expected, aclDataType dtype) {
  if (given == expected || (std::isnan(given) && std::isnan(expected))) return true;
  if (dtype == ACL_BOOL) return (given != 0) == (expected != 0);
  if (!std::isfinite(expected)) return false;
  const double error = std::abs(given - expected), scale = std::max(std::abs(expected), 1.0);
  if (dtype == ACL_FLOAT) return error <= 8 * 0x1p-23 * scale;
  if (dtype == ACL_DOUBLE) return error <= 8 * 0x1p-52 * scale;
  return (dtype == ACL_FLOAT16 || dtype == ACL_BF16) && error <= Spacing(expected, dtype) + 1e-6;
}

// Returns whether the call ran. If the cpu refuses it, so must cuda.
bool ExpectAgreement(const std::function<Call()>& make) {
  const Outcome expected = OutcomeOn("cpu", make), given = OutcomeOn("cuda", make);
  EXPECT_EQ(given.status == ACLNN_SUCCESS, expected.status == ACLNN_SUCCESS)
      << aclGetRecentErrMsg();
  for (size_t k = 0; k < expected.tensors.size(); ++k) {
    const auto& [dtype, values] = expected.tensors[k];
    for (size_t i = 0; i < values.size(); ++i) {
      if (IsClose(given.tensors[k].second[i], values[i], dtype)) continue;
      ADD_FAILURE() << "tensor " << k << " holds " << given.tensors[k].second[i] << " in element "
                    << i << ", not " << values[i];
      break;
    }
  }
  return expected.status == ACLNN_SUCCESS;
}

Call CallFor(const Operator& op, aclDataType dtype, std::vector<Dims> shapes,
             const LayoutRule& rule = {}) {
  if (std::string_view(op.name) == "AmpUpdateScale") shapes = {{1, 1}};
  Call call({&op, dtype}, shapes, rule);
  const std::string_view name = op.name;
  if (name == "ForeachAddcdivScalarList" || name == "ForeachAddcmulScalarList") {
    call.tensor("value") = Tensor::Of(dtype, {std::ssize(shapes)}, {3, 1, 2});
  }
  // The cpu reads integer divisors in order to refuse a 0, which cuda does not.
  constexpr std::pair<std::string_view, const char*> kDivisors[] = {{"Div", "y"},
                                                                    {"DivMod", "y"},
                                                                    {"FloorDivide", "y"},
                                                                    {"FmodTensor", "y"},
                                                                    {"RemainderTensorTensor", "y"},
                                                                    {"RemainderScalarTensor", "y"},
                                                                    {"ForeachDivList", "ys"}};
  for (const auto& [ending, divisor] : kDivisors) {
    if (!IsFloat(dtype) && name.ends_with(ending)) call.Set(divisor, {2, 1, 3});
  }
  if (!IsFloat(dtype) && name.find("Addcdiv") != std::string_view::npos) {
    call.Set(name.starts_with("Foreach") ? "bs" : "b", {2, 1, 3});
  }
  return call;
}

TEST_F(Kernels, AgreeWithTheCpuOnEveryFormulaAndDtype) {
  ASSERT_GE(CudaFormulas().size(), 100U);
  for (const Operator& op : CudaFormulas()) {
    int ran = 0;
    for (const aclDataType dtype : op.dtypes) {
      SCOPED_TRACE(testing::Message() << op.name << " in dtype " << dtype);
      ran += ExpectAgreement([&] { return CallFor(op, dtype, {{3, 9}, {1, 1}, {2, 4}}); });
      ran += ExpectAgreement([&] { return CallFor(op, dtype, {{5, 3}, {2, 2}}, Scattered); });
    }
    EXPECT_GE(ran, 2) << op.name << ": " << aclGetRecentErrMsg();
  }
}

TEST_F(Kernels, AgreeWithTheCpuWithEachFlagAndOnSpecialValues) {
  const ScopedSetting keep("OPSNN_DISABLE", "flush_subnormals");
  for (const Operator& op : CudaFormulas()) {
    for (size_t flag = 0; flag < op.parameters.size(); ++flag) {
      if (flag > 0 && op.parameters[flag].kind != OPSNN_BOOL) continue;
      SCOPED_TRACE(testing::Message() << op.name << " with " << op.parameters[flag].name);
      ExpectAgreement([&] {
        Call call = CallFor(op, ACL_FLOAT, {{7, 13}});
        call.arguments[flag].number = 1;
        Values values = {0, -0.0, 1e-40, -1, INFINITY, NAN, 0.3, -INFINITY, 2.5};
        for (const Argument& argument : call.arguments) {
          if (!argument.parameter->IsElementwise() || argument.dtype != ACL_FLOAT) continue;
          call.Set(argument.parameter->name, values);
          values.push_back(0.7);  // Another period, so that the values meet in many combinations.
        }
        return call;
      });
    }
  }
}

TEST_F(Kernels, AgreeWithTheCpuOnMixedDtypes) {
  const std::vector<Dims> shapes = {{2100}, {70}, {5}};
  EXPECT_TRUE(ExpectAgreement([&] {
    Call call = CallFor(Formula("AdamStep"), ACL_BF16, shapes);
    Call wide = CallFor(Formula("AdamStep"), ACL_FLOAT, shapes);
    for (const char* state : {"expAvgsRef", "expAvgSqsRef"})
      call[state].tensors = wide[state].tensors;
    return call;
  }));
  for (const aclDataType x : Formula("Add").dtypes) {
    for (const aclDataType y : Formula("Add").dtypes) {
      SCOPED_TRACE(testing::Message() << x << " + " << y);
      EXPECT_TRUE(ExpectAgreement([&] {
        Call call = CallFor(Formula("Add"), ACL_DOUBLE, {{4, 5}});
        call.tensor("x") = Tensor::Of(x, {4, 1}, {1, 0, 100, 127});
        call.tensor("y") = Tensor::Of(y, {5}, {0, 1, 90, 3, 120});
        call["alpha"].dtype = ACL_INT64;
        return call;
      }));
    }
  }
}

TEST_F(Kernels, GiveEachPositionOfALongListItsOwnScalar) {
  EXPECT_TRUE(ExpectAgreement(
      [] { return CallFor(Formula("ForeachDivScalarList"), ACL_FLOAT, ManyShapes(200)); }));
}

TEST_F(Kernels, TakeAddressesThatAreNotAlignedToElements) {
  for (const aclDataType dtype : {ACL_BF16, ACL_FLOAT, ACL_DOUBLE, ACL_INT32}) {
    const Buffer memory(100);
    const Tensor x{
        std::make_shared<Buffer>(static_cast<char*>(memory.data()) + 1, 80), dtype, {{3}}};
    x.Write({1, -2, 3});
    EXPECT_OK(CALL(aclnnMul, x, x, x));
    EXPECT_EQ(x.Read(), (Values{1, 4, 9}));
  }
}

TEST_F(Kernels, RunCompositions) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2, 4}, {0, 1, 5, 7, -1, 2, 3, 4});
  const Tensor out = Tensor::Allocate(ACL_FLOAT, {{2, 2}});
  EXPECT_OK(CALL(aclnnSwiGlu, x, -1, out));
  const auto gated = [](double a, double b) { return a / (1 + std::exp(-a)) * b; };
  const Values expected = {gated(0, 5), gated(1, 7), gated(-1, 3), gated(2, 4)}, given = out.Read();
  for (size_t i = 0; i < given.size(); ++i) EXPECT_NEAR(given[i], expected[i], 2e-6);
}

TEST_F(Numbers, AreReadWhenTheKernelRunsAndCountersAdvance) {
  Call call = CallFor(Formula("SgdStep"), ACL_FLOAT, ManyShapes(400));
  call.Set({{"stepsRef", 0},
            {"paramsRef", 10},
            {"gradsRef", 1},
            {"lr", 1},
            {"momentum", 0.5},
            {"dampening", 0},
            {"weightDecay", 0},
            {"gradScaleOptional", 1}});
  Repeatable launch(call);
  EXPECT_OK(launch.Submit());
  EXPECT_OK(launch.Run());
  for (size_t i = 0; i < 400; ++i) {
    EXPECT_EQ(call.tensor("stepsRef", i).Read(), Values{2}) << i;
    EXPECT_EQ(call.tensor("paramsRef", i).Read().back(), 10 - 1 - 1.5) << i;
  }
}

TEST_F(Numbers, AnOverflowFlagSkipsEverythingEvenABadCount) {
  Call call = CallFor(Formula("AdamStep"), ACL_FLOAT, ManyShapes(140));
  call.Set("foundInfOptional", {1});
  call.tensor("stepsRef", 3).Write({-1});
  const Snapshot before(call);
  EXPECT_OK(Repeatable(call).Run());
  EXPECT_TRUE(before.IsCurrent());
}

TEST_F(Numbers, ABadCountWritesNothingAndIsReportedOnceByTheNextWait) {
  for (const size_t position : {0, 139}) {
    Call call = CallFor(Formula("AdamStep"), ACL_FLOAT, ManyShapes(140));
    call.tensor("stepsRef", position).Write({-4});
    const Snapshot before(call);
    Repeatable launch(call);
    EXPECT_OK(launch.Submit());
    EXPECT_TRUE(IsInvalid(aclrtSynchronizeStream(nullptr),
                          {"AdamStep: stepsRef[" + std::to_string(position) + "]", "given -4"}));
    EXPECT_OK(aclrtSynchronizeStream(nullptr));
    EXPECT_TRUE(before.IsCurrent());

    call.tensor("stepsRef", position).Write({4});
    EXPECT_OK(launch.Run());
    EXPECT_EQ(call.tensor("stepsRef", position).Read(), Values{5});
  }
}

TEST_F(Numbers, TheAlarmIsRaisedByAnyOneElement) {
  for (const LayoutRule& rule : {LayoutRule(), LayoutRule(Scattered)}) {
    for (const int culprit : {-1, 0, 13, 26}) {
      Call call =
          CallFor(Formula("ForeachNonFiniteCheckAndUnscale"), ACL_FLOAT16, {{2, 2}, {3, 9}}, rule);
      call.Set("foundInf", {0});
      Values values(27, 1);
      if (culprit >= 0) values[culprit] = culprit == 13 ? NAN : -INFINITY;
      call.tensor("grads", 1).Write(values);
      EXPECT_OK(Repeatable(call).Run());
      EXPECT_EQ(call.tensor("foundInf").Read(), Values{culprit >= 0 ? 1.0 : 0.0}) << culprit;
    }
  }
}

double NormOf(const Values& values, double p) {
  double total = 0;
  for (const double x : values) {
    total = std::isinf(p) ? std::max(total, std::abs(x)) : total + std::pow(std::abs(x), p);
  }
  return std::isinf(p) ? total : std::pow(total, 1 / p);
}

TEST_F(Norms, MatchFloat64) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16, ACL_FLOAT16, ACL_DOUBLE}) {
    std::vector<Layout> layouts = {
        {{2047}}, {{4101}}, {{2500}, {}, 1}, {{9, 300}, {1, 11}}, {{40, 7}, {0, -2}, 12}};
    for (const Dims& shape : ManyShapes(110)) layouts.push_back({shape});
    std::vector<Tensor> xs, norms;
    for (const Layout& layout : layouts) {
      xs.push_back(Tensor::Allocate(dtype, layout));
      xs.back().Write({0.25, -1.5, 3, -0.125 * xs.size(), 0, 2, 0.75});
      norms.push_back(Tensor::Allocate(ACL_DOUBLE, {}));
    }
    for (const double p : {1.0, 2.0, double{INFINITY}}) {
      EXPECT_OK(CALL(aclnnForeachNorm, xs, Scalar(p), norms));
      for (size_t i = 0; i < xs.size(); ++i) {
        const double expected = NormOf(xs[i].Read(), p);
        EXPECT_NEAR(norms[i].Read()[0], expected, 1e-12 * expected)
            << dtype << " " << p << " " << i;
      }
    }
  }
}

TEST_F(Norms, GradNormCoversAWholeList) {
  std::vector<Tensor> gradients = {Tensor::Of(ACL_FLOAT, {3000}, {1e25, -3e24}),
                                   Tensor::Of(ACL_DOUBLE, {5}, {7e25})};
  for (const Dims& shape : ManyShapes(150))
    gradients.push_back(Tensor::Of(ACL_BF16, shape, {2e25}));
  Values all;
  for (const Tensor& gradient : gradients)
    std::ranges::copy(gradient.Read(), std::back_inserter(all));
  const Tensor norm = Tensor::Of(ACL_DOUBLE, {}, {0});
  EXPECT_OK(CALL(opsnnGradNorm, gradients, norm));
  EXPECT_NEAR(norm.Read()[0] / NormOf(all, 2), 1, 1e-12);
}

TEST_F(Norms, KeepNanAndGiveZeroForNothing) {
  const std::vector<Tensor> xs = {Tensor::Of(ACL_FLOAT, {3}, {1, NAN, 5}),
                                  Tensor::Allocate(ACL_FLOAT, {{0}})};
  const std::vector<Tensor> norms = {Tensor::Of(ACL_FLOAT, {}, {7}),
                                     Tensor::Of(ACL_FLOAT, {}, {7})};
  EXPECT_OK(CALL(aclnnForeachNorm, xs, Scalar(2.0), norms));
  EXPECT_TRUE(std::isnan(norms[0].Read()[0]));
  EXPECT_EQ(norms[1].Read(), Values{0});
  norms[0].Write({7});
  EXPECT_OK(CALL(aclnnForeachNorm, std::vector{xs[0]}, Scalar(INFINITY), std::vector{norms[0]}));
  EXPECT_TRUE(std::isnan(norms[0].Read()[0]));
}

TEST_F(Runtime, OrdersCopiesFillsAndEventsAcrossStreams) {
  EXPECT_STREQ(aclrtGetSocName(), "opsnn-cuda");
  const auto first = NewStream(), second = NewStream(), start = NewEvent(), filled = NewEvent();
  void* host = nullptr;
  const Buffer device(12);
  EXPECT_OK(aclrtMallocHost(&host, 12));

  EXPECT_OK(aclrtRecordEvent(start, first));
  EXPECT_OK(aclrtMemsetAsync(device.data(), 12, '.', 12, first));
  std::memcpy(host, "abcdef", 6);
  EXPECT_OK(aclrtMemcpy2dAsync(device.data(), 4, host, 2, 2, 3, ACL_MEMCPY_HOST_TO_DEVICE, first));
  EXPECT_OK(aclrtRecordEvent(filled, first));
  EXPECT_OK(aclrtStreamWaitEvent(second, filled));
  EXPECT_OK(aclrtMemcpyAsync(host, 12, device.data(), 12, ACL_MEMCPY_DEVICE_TO_HOST, second));
  for (auto status = ACL_STREAM_STATUS_NOT_READY; status != ACL_STREAM_STATUS_COMPLETE;) {
    ASSERT_EQ(aclrtStreamQuery(second, &status), ACL_SUCCESS);
  }
  EXPECT_EQ(std::string_view(static_cast<char*>(host), 12), "ab..cd..ef..");
  float milliseconds = -1;
  EXPECT_OK(aclrtEventElapsedTime(&milliseconds, start, filled));
  EXPECT_GE(milliseconds, 0);

  EXPECT_OK(aclrtFreeHost(host));
}

TEST_F(Runtime, ReportsMemoryAndItsLack) {
  size_t free = 0, total = 0;
  EXPECT_OK(aclrtGetMemInfo(ACL_HBM_MEM, &free, &total));
  EXPECT_TRUE(free > 0 && free <= total);
  void* memory = nullptr;
  EXPECT_EQ(aclrtMalloc(&memory, size_t{1} << 50, ACL_MEM_MALLOC_HUGE_FIRST),
            ACL_ERROR_RT_MEMORY_ALLOCATION);
  EXPECT_TRUE(ErrorMentions({"cudaMalloc failed", "cudaError"}));
}

TEST_F(Refusals, AHostPointerIsNotDeviceData) {
  Call call({&FusedAdam()}, {{4}, {4}});
  float host[4] = {};
  Tensor& tensor = call.tensor("expAvgsRef", 1);
  const auto on_device = std::exchange(tensor.buffer, std::make_shared<Buffer>(host, sizeof host));
  EXPECT_TRUE(IsRefused(call, {"expAvgsRef[1]", "memory of cuda:0", "a host pointer"},
                        ACLNN_ERR_PARAM_INVALID, Phase::kRun));
  tensor.buffer = on_device;
  Repeatable launch(call);
  launch.workspace.emplace(host, sizeof host);
  EXPECT_TRUE(IsInvalid(launch.Run(), {"workspace", "a host pointer"}));
}

TEST_F(Refusals, NothingFallsBackToTheCpu) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2, 2}, {1, 2, 3, 4}),
               out = Tensor::Of(ACL_FLOAT, {2, 2}, {0});
  const Tensor norm = Tensor::Of(ACL_FLOAT, {}, {0});
  EXPECT_TRUE(
      IsInvalid(CALL(aclnnSoftmax, x, 0, out), {"Softmax", "device cuda lacks this operator"}));
  EXPECT_TRUE(IsInvalid(CALL(aclnnForeachNorm, std::vector{x}, Scalar(3.0), std::vector{norm}),
                        {"cuda_norm declined", "p is 3"}));
  EXPECT_EQ(out.Read(), Values(4, 0));
}

TEST_F(Refusals, TheStepsWithOptionsListNoKernel) {
  int seen = 0;
  for (const Json& definition : DescribeOperators()) {
    if (definition["engine"] != "step") continue;
    EXPECT_EQ(definition["kernels"].dump().find("cuda"), std::string::npos) << definition["name"];
    ++seen;
  }
  EXPECT_GT(seen, 0);
}

TEST_F(Refusals, ACompositionCannotCopyAnInputAside) {
  const Tensor dy = Tensor::Of(ACL_FLOAT, {1, 1, 1, 4}, {1, 2, 3, 4});
  const Tensor angles = Tensor::Of(ACL_FLOAT, {1, 1, 1, 4}, {0.5});
  Launch launch = LAUNCH(aclnnRotaryPositionEmbeddingGrad, dy, angles, angles, nullptr, 0, dy,
                         nullptr, nullptr);
  EXPECT_TRUE(IsInvalid(launch.Run(), {"dy: expected memory apart from the outputs on cuda"}));
  EXPECT_EQ(dy.Read(), (Values{1, 2, 3, 4}));
}

}  // namespace
}  // namespace opsnn::test
