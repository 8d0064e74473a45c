// What the oracle table does not reach: the hard cases, the C entry points on memory of exactly the
// right size, and the simulator's row kernels under other profiles and plans.
#include "opsnn/reductions.h"

#include <cmath>
#include <numeric>

#include "opsnn/normalization.h"
#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

using Floats = std::vector<float>;
using Longs = std::vector<int64_t>;
using Overrides = std::map<std::string, int64_t>;

constexpr float kInf = HUGE_VALF;

template <class Element>
Tensor T(std::vector<Element>& data, const Dims& shape, const Dims& strides = {}) {
  const aclDataType dtype = std::is_same_v<Element, float>     ? ACL_FLOAT
                            : std::is_same_v<Element, int64_t> ? ACL_INT64
                            : std::is_same_v<Element, int32_t> ? ACL_INT32
                                                               : ACL_BF16;
  return Tensor::At(data.data(), dtype, {shape, strides});
}

#define EXPLAINED(...) Finish(LAUNCH(__VA_ARGS__))

class Reductions : public testing::Test {
 protected:
  // Phase 2 and a wait. Leaves the explanation in report_.
  aclnnStatus Finish(Launch&& launch) {
    if (launch.status != ACLNN_SUCCESS) return launch.status;
    for (const auto& [field, value] : overrides_) {
      EXPECT_OK(opsnnOverridePlan(launch.executor, field.c_str(), value));
    }
    report_ = Json::parse(launch.Explanation());
    return launch.Run();
  }

  aclnnStatus TrySum(const Tensor& x, const Dims& axes, const Tensor& out,
                     aclDataType dtype = ACL_DT_UNDEFINED) {
    return EXPLAINED(aclnnReduceSum, x, axes, false, dtype, out);
  }
  Floats Sum(const Tensor& x, const Dims& axes, int64_t outputs,
             aclDataType dtype = ACL_DT_UNDEFINED) {
    Floats out(outputs, -7);
    EXPECT_OK(TrySum(x, axes, T(out, {outputs}), dtype));
    return out;
  }
  Floats Softmax(Floats x, int64_t rows = 1) {
    const Tensor both = T(x, {rows, std::ssize(x) / rows});
    EXPECT_OK(EXPLAINED(aclnnSoftmax, both, 1, both));
    return x;
  }

  Overrides overrides_;
  Json report_;
};

Floats Counting(int64_t count, float first = 0) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_F(Reductions, IntegersThatCancelSumToZeroOnAnyThreads) {
  Floats x = Counting(3'000'001, -1'500'000);
  ForEachIsa([&] {
    for (const char* threads : {"1", "2", "3", "4"}) {
      const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
      EXPECT_EQ(Sum(T(x, {3'000'001}), {}, 1), Floats{0});
    }
  });
  const OnDevice sim("sim");
  EXPECT_EQ(Sum(T(x, {3'000'001}), {}, 1), Floats{0});
}

TEST_F(Reductions, LongSumsKeepTheirDigits) {
  // Overlapping rows stand for the whole arrays.
  Floats tenths(24'000, 0.1F), ones(20'000'001, 1);
  EXPECT_EQ(Sum(T(tenths, {1000, 20'000}, {4, 1}), {}, 1), Floats{2'000'000});
  EXPECT_EQ(Sum(T(tenths, {20'000'000}, {0}), {}, 1), Floats{2'000'000});
  EXPECT_EQ(Sum(T(ones, {20'000'000, 2}, {1, 1}), {0}, 2), Floats(2, 20'000'000));
  EXPECT_EQ(Sum(T(ones, {2000, 10'000, 2}, {4, 2, 1}), {0, 1}, 2), Floats(2, 20'000'000));
}

TEST_F(Reductions, LongRowsThatAreNotSplitCountEachTermOnce) {
  constexpr int64_t kRows = 70, kLength = 70'001;
  Floats x(kRows + kLength - 1), expected;
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i * i % 211);
  for (auto row = x.begin(); row < x.begin() + kRows; ++row) {
    expected.push_back(static_cast<float>(std::accumulate(row, row + kLength, 0.0)));
  }
  ForEachIsa([&] { EXPECT_EQ(Sum(T(x, {kRows, kLength}, {1, 1}), {1}, kRows), expected); });
  EXPECT_EQ(report_["plan"]["segments"], 1);
}

TEST_F(Reductions, RaggedEndsStayInsideTheirTensors) {
  ForEachIsa([&] {
    for (const int64_t n : {1, 2, 7, 9, 15, 17, 127, 129, 2049}) {
      const auto triangle = static_cast<float>(n * (n - 1)) / 2;
      Floats x = Counting(9 * n), running(n);
      EXPECT_EQ(Sum(T(x, {9, n}), {1}, 9).back(), triangle + static_cast<float>(8 * n * n));
      EXPECT_EQ(Sum(T(x, {9, n}), {0}, n).back(), static_cast<float>(45 * n - 9));
      std::vector<uint16_t> ones(9 * n, 0x3f80);
      EXPECT_EQ(Sum(T(ones, {9, n}), {1}, 9), Floats(9, n));
      EXPECT_EQ(Sum(T(ones, {9, n}), {0}, n), Floats(n, 9));

      x = Counting(n);
      EXPECT_OK(EXPLAINED(aclnnCumsum, T(x, {n}), 0, ACL_FLOAT, T(running, {n})));
      EXPECT_EQ(running.back(), triangle);
      // All below the zeros that pad a vector.
      x = Counting(n, -3000);
      std::vector<int32_t> place(1);
      EXPECT_OK(EXPLAINED(aclnnArgMax, T(x, {n}), 0, false, T(place, {1})));
      EXPECT_EQ(place[0], n - 1);
    }
  });
}

TEST_F(Reductions, ElementsTakeTheDtypeBeforeTheyAreAdded) {
  for (const char* device : {"cpu", "sim"}) {
    const OnDevice on(device);
    Floats x = {257, 100.75F, 100.75F};
    EXPECT_EQ(Sum(T(x, {3}), {}, 1, ACL_INT32), Floats{457});
    EXPECT_EQ(Sum(T(x, {3}), {}, 1, ACL_BF16), Floats{256 + 101 + 101});
    EXPECT_EQ(Sum(T(x, {3}), {}, 1, ACL_INT8), Floats{1 + 100 + 100 - 256});
  }
}

TEST_F(Reductions, TheFirstMaximumWinsAcrossSegments) {
  ForEachIsa([&] {
    for (const int64_t columns : {1, 3}) {
      Floats x(100'000 * columns, -kInf), values(columns);
      Longs indices(columns);
      const auto place = [&] {
        EXPECT_OK(EXPLAINED(aclnnMaxDim, T(x, {100'000, columns}), 0, false, T(values, {columns}),
                            T(indices, {columns})));
        EXPECT_GT(report_["plan"]["segments"], 1);
        return indices[0];
      };
      EXPECT_EQ(place(), 0);
      x[40'000 * columns] = x[90'000 * columns] = 5;
      EXPECT_EQ(place(), 40'000);
      x[60'000 * columns] = x[99'999 * columns] = NAN;
      EXPECT_EQ(place(), 60'000);
      EXPECT_TRUE(std::isnan(values[0]));
    }
  });
}

TEST_F(Reductions, RankingIsStableAndPutsNanAboveInfinity) {
  Floats x = {0, NAN, -0.0F, kInf, -NAN, -1, 0}, values(3);
  Longs order(7), top(3);
  EXPECT_OK(EXPLAINED(aclnnArgsort, T(x, {7}), 0, false, T(order, {7})));
  EXPECT_EQ(order, (Longs{5, 0, 2, 6, 3, 1, 4}));
  // Each element beats all before it.
  x = Counting(5000);
  EXPECT_OK(EXPLAINED(aclnnTopk, T(x, {5000}), 3, 0, true, true, T(values, {3}), T(top, {3})));
  EXPECT_EQ(top, (Longs{4999, 4998, 4997}));
  EXPECT_EQ(values, (Floats{4999, 4998, 4997}));
}

TEST_F(Reductions, Int32IndicesAreRefusedWhereTheyCouldOverflow) {
  Floats x(1);
  std::vector<int32_t> place(1);
  EXPECT_TRUE(
      IsInvalid(EXPLAINED(aclnnArgMax, T(x, {int64_t{1} << 32}, {0}), 0, false, T(place, {})),
                {"out: expected dtype int64"}));
}

TEST_F(Reductions, AListMayWriteOverItsOwnMembers) {
  Floats x = {-3, -4};
  const auto member = [&](int i) { return Tensor::At(&x[i], ACL_FLOAT, {}); };
  EXPECT_OK(EXPLAINED(aclnnForeachNorm, std::vector{member(0), member(1)}, Scalar(2),
                      std::vector{member(1), member(0)}));
  EXPECT_EQ(x, (Floats{4, 3}));
  EXPECT_TRUE(IsInvalid(EXPLAINED(aclnnForeachNorm, std::vector{member(0)}, Scalar(2),
                                  std::vector{member(0), member(1)}),
                        {"out: expected a length of 1, given 2"}));
}

TEST_F(Reductions, TheLogisticLossKeepsItsTails) {
  ForEachIsa([&] {
    Floats x = {-60, 60, -1e30F}, target = {0, 1, 1}, out(3);
    EXPECT_OK(EXPLAINED(aclnnBinaryCrossEntropyWithLogits, T(x, {3}), T(target, {3}), nullptr,
                        nullptr, 0, T(out, {3})));
    EXPECT_FLOAT_EQ(out[0], std::exp(-60.0));
    EXPECT_FLOAT_EQ(out[1], std::exp(-60.0));
    EXPECT_EQ(out[2], 1e30F);
  });
}

TEST_F(Reductions, AReducedLossNeedsOnlyPartialResults) {
  Floats x(1, 3), target(1, 1), out(1);
  EXPECT_OK(
      EXPLAINED(aclnnMseLoss, T(x, {4000, 1}, {0, 0}), T(target, {1000}, {0}), 1, T(out, {})));
  EXPECT_EQ(out, Floats{4});
  EXPECT_LE(report_["plan"]["workspaceBytes"], 2048);
}

using RowsOnSim = Reductions;

TEST_F(RowsOnSim, ManyRowsAreSharedWholeAndWithoutWarnings) {
  const OnDevice sim("sim");
  Floats x(size_t{6144} * 256, 1);
  EXPECT_EQ(Sum(T(x, {6144, 256}), {1}, 6144), Floats(6144, 256));
  EXPECT_TRUE(Has(report_["plan"], {{"rowsPerCore", 128}, {"coresPerRow", 1}}));
  EXPECT_EQ(Kinds(report_), Names{});
  EXPECT_EQ(report_["stages"], Json::array());
  EXPECT_EQ(Softmax(x, 6144), Floats(x.size(), 1.0F / 256));
  EXPECT_EQ(Kinds(report_), Names{});
  EXPECT_GT(report_["timelines"]["planned"]["overlap"], 0);
}

TEST_F(RowsOnSim, FewRowsAreSplitAndMergedAfterABarrier) {
  const OnDevice sim("sim");
  Floats x(size_t{2} * 98'304, 1);
  EXPECT_EQ(Sum(T(x, {2, 98'304}), {1}, 2), Floats(2, 98'304));
  EXPECT_TRUE(Has(report_["plan"], {{"rowsPerCore", 2}, {"coresPerRow", 48}}));
  EXPECT_EQ(Kinds(report_), Names{});
  const Json stages = report_["stages"];
  ASSERT_EQ(stages.size(), 2U);
  EXPECT_TRUE(Has(stages[0], {{"name", "partial results"}, {"cores", 48}}));
  EXPECT_TRUE(Has(stages[1], {{"name", "cross-core merge"}, {"cores", 1}}));
  EXPECT_EQ(report_["timelines"]["planned"]["cycles"],
            stages[0]["cycles"].get<int64_t>() + stages[1]["cycles"].get<int64_t>());
}

TEST_F(RowsOnSim, AFaultyPlanIsFoundAndWritesNothing) {
  const OnDevice sim("sim");
  const std::pair<Overrides, const char*> faults[] = {
      {{{"segmentLength", 1000}}, "no core reads elements [48000, 98304) of x"},
      {{{"blockDim", 47}}, "not all written before a barrier"},
      {{{"tileLength", int64_t{1} << 48}}, "ub_overflow"},
      {{{"coresPerRow", 24}}, "no core reads elements [49152, 98304) of x"},
      {{{"coresPerRow", 49}}, "out_of_bounds"},
      {{{"tilingKey", 2}}, "selects no kernel"}};
  Floats x(98'304, 1), out(1, -7);
  for (const auto& [overrides, message] : faults) {
    overrides_ = overrides;
    EXPECT_NE(TrySum(T(x, {98'304}), {}, T(out, {})), ACLNN_SUCCESS);
    EXPECT_TRUE(ErrorMentions({message}));
    EXPECT_EQ(out, Floats{-7});
  }
}

// Rows in one tile, in several, and split among cores.
constexpr const char* kProfiles[] = {"sim:cores=1", "sim:cores=1,ub_bytes=4096",
                                     "sim:ub_bytes=4096", "sim:cores=7,block_bytes=512"};

TEST_F(RowsOnSim, SoftmaxMergesMaskedSegments) {
  for (const char* profile : kProfiles) {
    const OnDevice sim(profile);
    Floats x(5000, -kInf);
    EXPECT_TRUE(std::isnan(Softmax(x)[17]));
    x[3000] = 0;
    x[4999] = std::log(3.0F);
    const Floats y = Softmax(x);
    EXPECT_EQ(std::count(y.begin(), y.end(), 0), 4998);
    EXPECT_FLOAT_EQ(y[3000], 0.25F);
    EXPECT_FLOAT_EQ(y[4999], 0.75F);
    for (const float poison : {NAN, kInf}) {
      x[0] = poison;
      EXPECT_TRUE(std::isnan(Softmax(x)[4999]));
    }
  }
}

TEST_F(RowsOnSim, LayerNormHoldsFarFromZero) {
  constexpr int64_t kThird = 1667, kLength = 3 * kThird;
  const float levels[] = {10000, 10001, 10003}, normalised[] = {-1.069042F, -0.267260F, 1.336302F};
  Floats x, weight = Counting(kLength, 1), bias(kLength, 2);
  for (int64_t i = 0; i < 2 * kLength; ++i) x.push_back(levels[i / kThird % 3]);
  for (const char* profile : kProfiles) {
    const OnDevice sim(profile);
    Floats out(x.size()), mean(2), rstd(2);
    EXPECT_OK(EXPLAINED(aclnnLayerNorm, T(x, {2, kLength}), Dims{kLength}, T(weight, {kLength}),
                        T(bias, {kLength}), 1e-5, T(out, {2, kLength}), T(mean, {2, 1}),
                        T(rstd, {2, 1})));
    for (int64_t i = 0; i < 2 * kLength; ++i) {
      ASSERT_NEAR((out[i] - 2) / weight[i % kLength], normalised[i / kThird % 3], 1e-6) << i;
    }
    EXPECT_FLOAT_EQ(mean[1], 10001 + 1.0 / 3);
    EXPECT_FLOAT_EQ(rstd[1], 1 / std::sqrt(14.0 / 9 + 1e-5));
  }
}

}  // namespace
}  // namespace opsnn::test
