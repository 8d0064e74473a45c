// The hard cases, what clients pass that Python cannot, and each path of the row engine for ASan.
#include "opsnn/normalization.h"

#include <cmath>

#include "support/launch.h"
#include "support/number.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr double kInf = HUGE_VAL;

using Mask = std::array<bool, 3>;

Values Softmax(const Values& row) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {std::ssize(row)}, row);
  EXPECT_OK(CALL(aclnnSoftmax, x, 0, x));
  return x.Read();
}

Values LayerNorm(const Values& row) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {std::ssize(row)}, row);
  EXPECT_OK(
      CALL(aclnnLayerNorm, x, Dims{std::ssize(row)}, nullptr, nullptr, 1e-5, x, nullptr, nullptr));
  return x.Read();
}

Tensor Floats(const Dims& shape) { return Tensor::Allocate(ACL_FLOAT, {shape}); }

// `expected` repeats as often as needed.
testing::AssertionResult AreNear(const Values& given, const Values& expected, double tolerance) {
  for (size_t i = 0; i < given.size(); ++i) {
    const double wanted = expected[i % expected.size()];
    if (std::isnan(wanted) ? std::isnan(given[i]) : std::abs(given[i] - wanted) <= tolerance)
      continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << given[i] << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

Values Padded(int64_t count, double filler, const Values& end) {
  Values values(count, filler);
  values.insert(values.end(), end.begin(), end.end());
  return values;
}

// The longer mask fills whole pieces of the row.
TEST(Normalization, SoftmaxGivesMaskedScoresExactlyZero) {
  ForEachIsa([&] {
    for (const int64_t masked : {40, 40000}) {
      const Values y = Softmax(Padded(masked, -kInf, {0, std::log(3)}));
      EXPECT_TRUE(AreNear({y.begin(), y.end() - 2}, {0}, 0));
      EXPECT_TRUE(AreNear({y.end() - 2, y.end()}, {0.25, 0.75}, 1e-7));
    }
    EXPECT_EQ(Softmax({1000, 1000}), (Values{0.5, 0.5}));
    EXPECT_EQ(Softmax({-1e30, -1e30}), (Values{0.5, 0.5}));
  });
}

TEST(Normalization, SoftmaxOfAHopelessRowIsNan) {
  ForEachIsa([&] {
    for (const int64_t length : {2, 40, 17000}) {
      for (const Values& row : {Values(length, -kInf), Padded(length, 1, {NAN}),
                                Padded(length, 1, {kInf}), Padded(1, NAN, Values(length, 1))}) {
        EXPECT_TRUE(AreNear(Softmax(row), {NAN}, 0)) << length;
      }
    }
  });
}

TEST(Normalization, LayerNormIsAccurateFarFromZero) {
  ForEachIsa([] {
    const Values expected{-1.069042, -0.267260, 1.336302};
    EXPECT_TRUE(AreNear(LayerNorm({10000, 10001, 10003}), expected, 1e-6));
    EXPECT_TRUE(AreNear(LayerNorm(Tensor::Of(ACL_FLOAT, {60000}, {10000, 10001, 10003}).Read()),
                        expected, 1e-6));
    EXPECT_EQ(LayerNorm(Values(100, 777.7)), Values(100, 0));
    EXPECT_EQ(LayerNorm(Values(100, 1e30)), Values(100, 0));
  });
}

TEST(Normalization, LongSumsDownColumnsStayAccurate) {
  constexpr int64_t kRows = 1 << 20;
  const auto repeated = [&](double value, int64_t columns) {
    return Tensor{
        Tensor::Of(ACL_FLOAT, {1}, {value}).buffer, ACL_FLOAT, {{kRows, columns}, {0, 0}}};
  };
  const Tensor dweight = Floats({2}), dbias = Floats({2});
  RUN(aclnnLayerNormBackward, repeated(0.1, 2), repeated(3, 2), Dims{2}, repeated(1, 1),
      repeated(1, 1), nullptr, nullptr, Mask{false, true, true}, nullptr, dweight, dbias);
  EXPECT_TRUE(AreNear(dbias.Read(), {0.1 * kRows}, 1e-7 * kRows));
  EXPECT_TRUE(AreNear(dweight.Read(), {0.2 * kRows}, 2e-7 * kRows));
}

// Whole rows, pieces and split rows, along and across, direct and staged, with every kind of tail.
TEST(Normalization, SoftmaxIsRightOnEveryPath) {
  const Values scores{0, 1, -2, 0.5, 3, -1, 2};
  ForEachIsa([&] {
    for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16, ACL_FLOAT16, ACL_DOUBLE}) {
      for (const Dims& shape :
           {Dims{70, 3, 1}, {3, 79, 1}, {1, 33001, 1}, {2, 5, 530}, {1, 261, 9}}) {
        const Tensor x = Tensor::Of(dtype, shape, scores), out = Tensor::Allocate(dtype, {shape});
        RUN(aclnnSoftmax, x, 1, out);
        const int64_t inner = shape[2], slab = shape[1] * inner;
        const Values y = out.Read();
        Values sums(shape[0] * inner);
        const auto sum_of = [&](int64_t i) -> double& {
          return sums[i / slab * inner + i % inner];
        };
        for (int64_t i = 0; i < std::ssize(y); ++i) sum_of(i) += std::exp(scores[i % 7]);
        for (int64_t i = 0; i < std::ssize(y); i += 1 + i / 2000) {
          const double exact = std::exp(scores[i % 7]) / sum_of(i);
          const double tolerance = 1e-6 * exact + (dtype == ACL_DOUBLE ? 0 : Spacing(exact, dtype));
          ASSERT_NEAR(y[i], exact, tolerance) << dtype << " at " << i;
        }
      }
    }
  });
}

TEST(Normalization, LayerNormBackwardHasTheSameBitsOnAnyThreads) {
  for (const Dims& shape : {Dims{1500, 70}, {70, 17000}}) {
    const Tensor dy = Tensor::Of(ACL_FLOAT, shape, {0.1, -0.7, 0.33}), dx = Floats(shape);
    const Tensor x =
        Tensor::Of(ACL_FLOAT, shape, {1.1, 0.2, -0.9, 2.3, 0.7, -1.3, 0.4, 3, 1, 9, 2});
    const Tensor statistic = Tensor::Of(ACL_FLOAT, {shape[0]}, {0.3, 0.9});
    const Tensor dweight = Floats({shape[1]}), dbias = Floats({shape[1]});
    std::vector<Bytes> first;
    for (const char* threads : {"1", "3"}) {
      const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
      RUN(aclnnLayerNormBackward, dy, x, Dims{shape[1]}, statistic, statistic, nullptr, nullptr,
          Mask{true, true, true}, dx, dweight, dbias);
      const std::vector bits{dx.buffer->Download(), dweight.buffer->Download(),
                             dbias.buffer->Download()};
      if (first.empty()) first = bits;
      EXPECT_TRUE(bits == first);
    }
  }
}

TEST(Normalization, BatchNormSavesAVarianceInEitherLayout) {
  const Dims shape{2, 9, 300};
  for (const Dims& strides : {Dims{2700, 300, 1}, {2700, 1, 9}}) {
    const Tensor x = Tensor::Allocate(ACL_FLOAT, {shape, strides});
    x.Write({998, 1002});
    const Tensor running_mean = Tensor::Of(ACL_FLOAT, {9}, {0}), mean = Floats({9});
    const Tensor running_variance = Tensor::Of(ACL_FLOAT, {9}, {1}), variance = Floats({9});
    RUN(aclnnBatchNorm, x, nullptr, nullptr, running_mean, running_variance, true, 0.25, 0.0, x,
        mean, variance);
    EXPECT_TRUE(AreNear(x.Read(), {-1, 1}, 0));
    EXPECT_TRUE(AreNear(mean.Read(), {1000}, 0));
    EXPECT_TRUE(AreNear(variance.Read(), {4}, 0));
    EXPECT_TRUE(AreNear(running_mean.Read(), {250}, 0));
    EXPECT_TRUE(AreNear(running_variance.Read(), {0.75 + 600.0 / 599}, 2e-7));
  }
}

TEST(Normalization, GroupNormStatisticsMayOverlap) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2, 4, 3}, {1, 5}), out = Floats({2, 4, 3});
  const Tensor room = Floats({5});
  const Tensor mean{room.buffer, ACL_FLOAT, {{2, 2}}},
      rstd{room.buffer, ACL_FLOAT, {{2, 2}, {}, 1}};
  RUN(aclnnGroupNorm, x, nullptr, nullptr, 2, 4, 3, 2, 0.0, out, mean, rstd);
  EXPECT_TRUE(AreNear(out.Read(), {-1, 1}, 1e-6));
}

TEST(Normalization, AddRmsNormIgnoresTheStrideOfAnAxisOfOne) {
  const Tensor a = Tensor::Of(ACL_FLOAT, {1, 2, 2}, {1, -3, 3, 5}), out = Floats({1, 2, 2});
  const Tensor b = Tensor::Of(ACL_FLOAT, {1, 2, 2}, {1, 1, 1, -1}), rstd = Floats({2});
  const Tensor described{rstd.buffer, ACL_FLOAT, {{1, 2, 1}, {INT64_MAX - 5, 1, 1}}};
  RUN(aclnnAddRmsNorm, a, b, Tensor::Of(ACL_FLOAT, {2}, {1, 3}), 0.0, out, described, a);
  EXPECT_EQ(a.Read(), (Values{2, -2, 4, 4}));
  EXPECT_EQ(rstd.Read(), (Values{0.5, 0.25}));
  EXPECT_EQ(out.Read(), (Values{1, -3, 1, 3}));
}

TEST(Normalization, AGradientThatIsMaskedOffMayBeAnyTensor) {
  const Tensor dy = Tensor::Of(ACL_FLOAT, {2, 3}, {1, 2, 3, 4, 5, 6}), dbias = Floats({3});
  const Tensor ones = Tensor::Of(ACL_FLOAT, {3}, {1}), dummy = Tensor::Of(ACL_INT8, {1}, {7});
  RUN(aclnnBatchNormBackward, dy, dy, nullptr, nullptr, nullptr, ones, ones, true, 1e-5,
      Mask{false, false, true}, dummy, dummy, dbias);
  EXPECT_EQ(dbias.Read(), (Values{5, 7, 9}));
  EXPECT_EQ(dummy.Read(), Values{7});
}

TEST(Normalization, ATokenNeedsNoWorkspace) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16}) {
    const Tensor x = Tensor::Of(dtype, {1, 4096}, {2, -2}), gamma = Tensor::Of(dtype, {4096}, {3});
    const Tensor rstd = Floats({1});
    Launch norm = LAUNCH(aclnnRmsNorm, x, gamma, 0.0, x, rstd);
    EXPECT_EQ(norm.workspace_size, 0);
    ASSERT_OK(norm.Run());
    EXPECT_TRUE(AreNear(x.Read(), {3, -3}, 0));
    Launch softmax = LAUNCH(aclnnSoftmax, x, -1, x);
    EXPECT_EQ(softmax.workspace_size, 0);
    ASSERT_OK(softmax.Run());
  }
}

TEST(Normalization, CrossEntropyChecksEveryLabelFirst) {
  const Tensor logits = Tensor::Of(ACL_FLOAT, {3, 4}, {5}), loss = Tensor::Of(ACL_FLOAT, {1}, {9});
  const auto cross_entropy = [&](const Values& labels) {
    return CALL(aclnnCrossEntropyLoss, logits, Tensor::Of(ACL_INT64, {3}, labels), nullptr, "mean",
                -100, 0.0, 0.0, false, loss, logits, Floats({0}), Floats({0}));
  };
  EXPECT_EQ(cross_entropy({0, -100, 4}), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"CrossEntropyLoss", "target", "0 to 3", "given 4"}));
  EXPECT_EQ(logits.Read(), Values(12, 5));
  EXPECT_EQ(loss.Read(), Values{9});

  ASSERT_OK(cross_entropy({0, -100, 3}));
  EXPECT_TRUE(AreNear(logits.Read(), {-std::log(4)}, 2e-7));
  EXPECT_TRUE(AreNear(loss.Read(), {std::log(4)}, 2e-7));
}

TEST(Normalization, AnEmptyBatchHasZeroGradients) {
  const Tensor x = Floats({0, 3}), dgamma = Tensor::Of(ACL_FLOAT, {3}, {9});
  RUN(aclnnRmsNormGrad, x, x, Floats({0}), Floats({3}), x, dgamma);
  EXPECT_EQ(dgamma.Read(), Values(3, 0));
}

}  // namespace
}  // namespace opsnn::test
