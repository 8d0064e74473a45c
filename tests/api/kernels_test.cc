// Every operator, dtype and option against the float64 reference, on every instruction set.
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

// Every length up to past two blocks of 64, then those around one and two tiles of 256.
Dims BoundaryLengths() {
  Dims lengths = {191, 192, 193, 255, 256, 257, 287, 288, 289, 511, 512, 513};
  for (int64_t length = 1; length <= 130; ++length) lengths.push_back(length);
  return lengths;
}

Layout Shifted(const Dims& shape) { return {shape, {}, 3}; }

Layout Spaced(const Dims& shape) {
  Layout layout = {shape, DenseStrides(shape), 1};
  for (int64_t& stride : layout.strides) stride *= 3;
  return layout;
}

Layout Transposed(const Dims& shape) {
  const Dims strides = DenseStrides({shape.rbegin(), shape.rend()});
  return {shape, {strides.rbegin(), strides.rend()}};
}

Layout Reversed(const Dims& shape) {
  Layout layout = {shape, DenseStrides(shape), ElementCount(shape) - 1};
  for (int64_t& stride : layout.strides) stride = -stride;
  return layout;
}

// The corner of a tensor that is larger in every dimension.
Layout Sliced(const Dims& shape) {
  Dims parent = shape;
  for (int64_t& extent : parent) extent += 1;
  return {shape, DenseStrides(parent), 1};
}

constexpr Layout (*kLayouts[])(const Dims&) = {Shifted, Spaced, Transposed, Reversed, Sliced};

// Gives each operand the next kind of layout.
LayoutRule Mixed(size_t next) {
  return [next](const Parameter&, const Dims& shape) mutable {
    return kLayouts[next++ % std::size(kLayouts)](shape);
  };
}

using EveryOption = testing::TestWithParam<Variant>;
INSTANTIATE_TEST_SUITE_P(, EveryOption, testing::ValuesIn(AllVariants()),
                         testing::PrintToStringParamName());

TEST_P(EveryOption, DenseAtEveryBoundaryLength) {
  for (int64_t length : BoundaryLengths()) ExpectRightOnEveryIsa(Call(GetParam(), {{length}}));
}

TEST_P(EveryOption, MixedLayouts) {
  for (size_t first = 0; first < std::size(kLayouts); ++first) {
    SCOPED_TRACE(first);
    ExpectRightOnEveryIsa(Call(GetParam(), {{3, 5, 37}, {7}, {2, 9}}, Mixed(first)));
  }
}

TEST_P(EveryOption, InputsWithStrideZero) {
  for (const Dims& strides : {Dims{0, 0}, Dims{0, 1}, Dims{1, 0}}) {
    SCOPED_TRACE(testing::PrintToString(strides));
    ExpectRightOnEveryIsa(Call(GetParam(), {{5, 67}}, [&](const Parameter& p, const Dims& shape) {
      return GetParam().Overwrites(p) ? Layout{shape} : Layout{shape, strides};
    }));
  }
}

TEST_P(EveryOption, NanAndInfinityPassThroughAndStayInTheirElement) {
  for (const Parameter& parameter : GetParam().op->parameters) {
    Call call(GetParam(), {{37}});
    if (!parameter.IsElementwise() || parameter.access == Access::kWritten) continue;
    SCOPED_TRACE(parameter.name);
    const double negative = parameter.low < 0 ? -INFINITY : parameter.low;
    call.Set(parameter.name, {parameter.high, NAN, INFINITY, parameter.low, negative});
    ExpectRightOnEveryIsa(call);
  }
}

using EveryDtype = testing::TestWithParam<Variant>;
INSTANTIATE_TEST_SUITE_P(, EveryDtype, testing::ValuesIn(FullVariants()),
                         testing::PrintToStringParamName());

TEST_P(EveryDtype, StridedAtEveryBoundaryLength) {
  for (int64_t length : BoundaryLengths()) {
    ExpectRightOnEveryIsa(Call(GetParam(), {{length}}, Mixed(length)));
  }
}

TEST_P(EveryDtype, OneLayoutForAllOperands) {
  for (const Dims& shape : {Dims{19, 35}, Dims{2, 300}, Dims{300, 2}, Dims{3, 1, 4, 1, 5}}) {
    SCOPED_TRACE(testing::PrintToString(shape));
    for (auto* layout : kLayouts) {
      ExpectRightOnEveryIsa(
          Call(GetParam(), {shape}, [&](const Parameter&, const Dims& s) { return layout(s); }));
    }
  }
}

TEST_P(EveryDtype, OneOperandTransposed) {
  for (const Parameter& odd : GetParam().op->parameters) {
    SCOPED_TRACE(odd.name);
    ExpectRightOnEveryIsa(Call(GetParam(), {{9, 33}}, [&](const Parameter& p, const Dims& shape) {
      return &p == &odd ? Transposed(shape) : Layout{shape};
    }));
  }
}

TEST_P(EveryDtype, EveryRank) {
  for (size_t rank = GetParam().op->min_rank; rank <= 8; ++rank) {
    SCOPED_TRACE(rank);
    EXPECT_TRUE(MatchesReference(Call(GetParam(), {Dims(rank, 2)})));
    EXPECT_TRUE(MatchesReference(Call(GetParam(), {Dims(rank, 2)}, Mixed(rank))));
  }
}

// Guard bytes show only writes. Here a read past either end of an operand faults.
TEST_P(EveryDtype, HostMemoryIsNeverReadPastItsEnds) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t size = (2 * kMostParameters + 1) * page;
  auto* pages = static_cast<char*>(mmap(nullptr, size, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(pages, MAP_FAILED);
  for (size_t i = 0; i < kMostParameters; ++i) {
    ASSERT_EQ(mprotect(pages + (2 * i + 1) * page, page, PROT_READ | PROT_WRITE), 0);
  }
  for (int64_t length : {1, 3, 7, 15, 17, 31, 33, 63, 65, 257}) {
    for (bool at_end : {false, true}) {
      Call call({GetParam().op, GetParam().dtype, {.amsgrad = true, .scaled = true}}, {{length}});
      char* next = pages + page;
      for (Argument& argument : call.arguments) {
        for (Tensor& tensor : argument.tensors) {
          const Values values = tensor.Read();
          const size_t bytes = values.size() * aclDataTypeSize(tensor.dtype);
          tensor.buffer = std::make_shared<Buffer>(at_end ? next + page - bytes : next, bytes);
          tensor.Write(values);
          next += 2 * page;
        }
      }
      ExpectRightOnEveryIsa(call);
    }
  }
  munmap(pages, size);
}

// Large enough for seven threads, with list members that end inside their shares.
const std::vector<Dims>& ThreadedShapes() {
  static const std::vector<Dims> shapes = {{171, 701}, {1}, {63}, {65}, {3, 5003}, {64}, {5}};
  return shapes;
}

// Runs the call under each value of a variable. All results must have the same bits.
void ExpectSameBits(const Call& call, const char* variable,
                    const std::vector<const char*>& values) {
  const Snapshot start(call);
  std::optional<Snapshot> first;
  for (const char* value : values) {
    const ScopedSetting setting(variable, value);
    start.Restore();
    ASSERT_TRUE(Runs(call));
    if (first) {
      EXPECT_TRUE(first->IsCurrent());
    } else {
      first.emplace(call);
    }
  }
  start.Restore();
}

TEST_P(EveryDtype, SameBitsOnAnyNumberOfThreads) {
  for (const LayoutRule& rule : {LayoutRule(), Mixed(0)}) {
    const Call call(GetParam(), ThreadedShapes(), rule);
    ForEachIsa([&] { ExpectSameBits(call, "OPSNN_NUM_THREADS", {"1", "2", "7"}); });
    const ScopedSetting threads("OPSNN_NUM_THREADS", "7");
    EXPECT_TRUE(MatchesReference(call));
  }
}

TEST_P(EveryDtype, SameBitsWithEachOptimisationDisabled) {
  const Call call(GetParam(), {{70001}, {33}});
  ForEachIsa([&] {
    ExpectSameBits(call, "OPSNN_DISABLE",
                   {nullptr, "prefetch", "huge_pages", "threads", "stream_dense",
                    "flush_subnormals", "prefetch,threads,stream_dense"});
  });
}

TEST(Shapes, EmptyTensorsSucceedAndNeedNoData) {
  for (const Variant& variant : FullVariants()) {
    if (variant.op->TakesLists()) continue;
    SCOPED_TRACE(variant);
    for (const Dims& shape : {Dims{0}, Dims{3, 0, 2}}) {
      Call call(variant, {shape});
      EXPECT_TRUE(MatchesReference(call));
      for (Argument& argument : call.arguments) {
        if (argument.parameter->IsElementwise()) argument.tensors[0].buffer = nullptr;
      }
      EXPECT_TRUE(Runs(call));
    }
  }
}

TEST(Shapes, RankLabelsCountAsNd) {
  for (const Variant& variant : SeparateVariants()) {
    for (aclFormat format : {ACL_FORMAT_NCL, ACL_FORMAT_NCHW, ACL_FORMAT_NCDHW}) {
      Call call(variant, {{2, 3, 4}});
      call.tensor(call.op().weight).format = format;
      call.tensor(call.op().new_weight).format = format;
      EXPECT_TRUE(MatchesReference(call)) << variant << " in format " << format;
    }
  }
}

TEST(Shapes, RmsPropCoefficientsMayHaveShapeOneAndAnOffset) {
  Call call({&ApplyCenteredRMSProp(), ACL_FLOAT16}, {{19}});
  for (const char* name : {"lr", "rho", "momentum", "epsilon"}) {
    call.tensor(name) = Tensor::Allocate(ACL_FLOAT16, {{1}, {7}, 5});
    call.Set(name, {call[name].number});
  }
  EXPECT_TRUE(MatchesReference(call));
}

TEST(FusedAdamLists, ManyMembersEachWithItsOwnStep) {
  std::vector<Dims> shapes = {{}};
  for (int64_t i = 1; i < 300; ++i) shapes.push_back({1 + i * i % 701});
  const ScopedSetting threads("OPSNN_NUM_THREADS", "3");
  ExpectRightOnEveryIsa(Call({&FusedAdam(), ACL_BF16}, shapes));
}

TEST(FusedAdamLists, DenseAndStridedMembersTogether) {
  ExpectRightOnEveryIsa(
      Call({&FusedAdam()}, {{300}, {20, 17}, {45}}, [](const Parameter&, const Dims& shape) {
        return shape.size() == 2 ? Sliced(shape) : Layout{shape};
      }));
}

TEST(FusedAdamLists, OnlyTheFirstElementOfAStepCounts) {
  for (aclDataType dtype : {ACL_INT64, ACL_FLOAT}) {
    for (double step : {0.0, 1.0, 999.0, 0x1p33, 0x1p62}) {
      Call call({&FusedAdam()}, {{9}, {9}});
      call.Set("beta2", {0.999});
      call.tensor("stateSteps", 1) = Tensor::Allocate(dtype, {{3}, {-2}, 4});
      call.tensor("stateSteps", 1).Write({step, -1, -2});
      EXPECT_TRUE(MatchesReference(call)) << "step " << step << " in dtype " << dtype;
    }
  }
}

TEST(FusedAdamLists, MembersMayShareOneStep) {
  Call call({&FusedAdam()}, {{9}, {4}});
  call.tensor("stateSteps", 1) = call.tensor("stateSteps", 0);
  EXPECT_TRUE(MatchesReference(call));
}

TEST(FusedAdamLists, MaximaAreIgnoredWithoutAmsgrad) {
  Call call({&FusedAdam(), ACL_FLOAT, {.amsgrad = true}}, {{9}, {4}});
  call.Set({{"amsgrad", 0}, {"maxExpAvgSqsRef", NAN}});
  EXPECT_TRUE(MatchesReference(call));
  call["maxExpAvgSqsRef"].tensors.clear();
  EXPECT_TRUE(MatchesReference(call));
}

TEST(FusedAdamLists, OnlyAFlagOfOneStopsTheStep) {
  for (double flag : {1.0, 0.0, 2.0, 0.5, -1.0, double{NAN}}) {
    Call call({&FusedAdam(), ACL_FLOAT16, {.amsgrad = true, .scaled = true}}, {{70}, {4}});
    call.Set("foundInfOptional", {flag});
    const Snapshot before(call);
    EXPECT_TRUE(MatchesReference(call)) << flag;
    EXPECT_EQ(static_cast<bool>(before.IsCurrent()), flag == 1) << flag;
  }
}

TEST(FusedAdamLists, AScaleNeedsNoFlag) {
  Call call({&FusedAdam(), ACL_FLOAT, {.scaled = true}}, {{70}});
  call["foundInfOptional"].given = false;
  EXPECT_TRUE(MatchesReference(call));
}

TEST(Coefficients, TheEndsOfEachRangeAreAccepted) {
  for (const char* name : {"lr", "beta1", "beta2", "weightDecay", "eps"}) {
    Call call({&FusedAdam()}, {{41}});
    call.Set(name, {0});
    EXPECT_TRUE(MatchesReference(call)) << name;
  }
  // Both round to 1 in fp32, so the corrections must be worked out in float64.
  Call adam({&FusedAdam()}, {{41}});
  adam.Set({{"beta1", 1 - 0x1p-30}, {"beta2", 1 - 0x1p-28}});
  EXPECT_TRUE(MatchesReference(adam));

  Call adadelta({&ApplyAdadelta()}, {{41}});
  adadelta.Set({{"lr", -2}, {"rho", 0}, {"epsilon", 1e-30}});
  EXPECT_TRUE(MatchesReference(adadelta));
}

}  // namespace
}  // namespace opsnn::test
