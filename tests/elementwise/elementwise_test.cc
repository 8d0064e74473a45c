// What the oracle table cannot reach from Python: the C entry points, setters and exact integers.
#include "opsnn/elementwise.h"

#include <cmath>
#include <numeric>

#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

Owned<aclScalar> Whole(int64_t value) { return Scalar(value, ACL_INT64); }

Values Counting(int64_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(Elementwise, BroadcastsAcrossEveryTileBoundary) {
  ForEachIsa([&] {
    for (const int64_t length : {1, 31, 33, 255, 256, 289, 2081}) {
      const Tensor column = Tensor::Of(ACL_INT8, {3, 1}, {-1, 2, 5});
      const Tensor row = Tensor::Of(ACL_FLOAT, {length}, Counting(length));
      const Tensor out = Tensor::Allocate(ACL_DOUBLE, {{3, length}, {2 * length + 1, 2}});
      RUN(aclnnMul, column, row, out);
      Values expected;
      for (const double factor : {-1, 2, 5}) {
        for (const double x : Counting(length)) expected.push_back(factor * x);
      }
      EXPECT_EQ(out.Read(), expected) << length;
    }
  });
}

TEST(Elementwise, IntegersAreExactBeyondFloat64) {
  int64_t value = (int64_t{1} << 60) + 1;
  const Tensor x = Tensor::At(&value, ACL_INT64, {{1}});
  RUN(aclnnInplaceAdds, x, Whole((int64_t{1} << 59) + 1), Whole(1));
  EXPECT_EQ(value, (int64_t{3} << 59) + 2);
}

TEST(Elementwise, IntegersWrapInTheirOwnDtypeBeforeTheyAreConverted) {
  const Tensor x = Tensor::Of(ACL_INT8, {2}, {100, 3});
  const Tensor out = Tensor::Allocate(ACL_FLOAT, {{2}});
  RUN(aclnnAdd, x, x, Whole(1), out);
  EXPECT_EQ(out.Read(), (Values{-56, 6}));
}

TEST(Elementwise, SubnormalsSurvive) {
  ForEachIsa([&] {
    const Tensor x = Tensor::Of(ACL_FLOAT, {40}, {0x1p-140});
    RUN(aclnnInplaceMuls, x, Scalar(0.5));
    EXPECT_EQ(x.Read(), Values(40, 0x1p-141));
  });
}

TEST(Elementwise, ASetterMovesBothSidesOfAnInPlaceTwin) {
  const Tensor first = Tensor::Of(ACL_FLOAT, {2}, {4, 9}),
               second = Tensor::Of(ACL_FLOAT, {2}, {16, 25});
  const auto x = Pass(first);
  Launch launch = LAUNCH(aclnnInplaceSqrt, x);
  ASSERT_OK(launch.status);
  EXPECT_EQ(aclSetTensorAddr(launch.executor, 1, x, second.data()), ACLNN_ERR_PARAM_INVALID);
  ASSERT_OK(aclSetOutputTensorAddr(launch.executor, 0, x, second.data()));
  ASSERT_OK(launch.Run());
  EXPECT_EQ(first.Read(), (Values{4, 9}));
  EXPECT_EQ(second.Read(), (Values{4, 5}));
}

TEST(Elementwise, AnOutputMayNotBeAnInputThatIsBroadcast) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2, 3}, Counting(6));
  const Tensor first_row{x.buffer, ACL_FLOAT, {{3}}};
  EXPECT_EQ(CALL(aclnnInplaceMul, x, first_row), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"InplaceMul", "x", "y", "overlap"}));
  EXPECT_EQ(x.Read(), Counting(6));
}

TEST(Elementwise, ABroadcastThatOverflowsIsRefused) {
  const Tensor one = Tensor::Of(ACL_FLOAT, {1}, {1});
  constexpr int64_t kHuge = int64_t{1} << 40;
  const Tensor column{one.buffer, ACL_FLOAT, {{kHuge, 1}, {0, 0}}};
  const Tensor row{one.buffer, ACL_FLOAT, {{kHuge}, {0}}};
  EXPECT_EQ(CALL(aclnnMul, column, row, one), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"Mul", "out", "shape"}));
}

TEST(Elementwise, AStringMustBeOneOfItsChoices) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1}, {1});
  const auto call = [&](const char* form) { return CALL(aclnnGeluBackwardV2, x, x, form, x); };
  EXPECT_EQ(call("erf"), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"GeluBackwardV2", "approximate", "none or tanh", "erf"}));
  EXPECT_EQ(call(nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(x.Read(), Values{1});
}

// Small integers are exact in every dtype. The rows are some heads of a wider projection.
TEST(RotaryPositionEmbedding, TurnsWholeRowsInPlace) {
  constexpr int64_t kPositions = 5, kHeads = 3, kWidth = 64;
  const auto small = [](int64_t count, int64_t period) {
    Values values = Counting(count);
    for (double& value : values) value = std::fmod(value, period) - 3;
    return values;
  };
  const Values x = small(kPositions * kHeads * kWidth, 11);
  const Values cos = small(kPositions * kWidth, 7), sin = small(kPositions * kWidth, 5);
  for (const int64_t mode : {0, 1}) {
    Values expected;
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      const int64_t bit = mode == 1 ? 1 : kWidth / 2;
      const int64_t angle = i / (kHeads * kWidth) * kWidth + i % kWidth;
      expected.push_back(x[i] * cos[angle] + ((i & bit) != 0 ? 1 : -1) * x[i ^ bit] * sin[angle]);
    }
    ForEachIsa([&] {
      for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
        for (const aclDataType angles : {dtype, ACL_FLOAT}) {
          const Tensor rows =
              Tensor::Allocate(dtype, {{kPositions, kHeads, kWidth}, {5 * kWidth, kWidth, 1}, 3});
          rows.Write(x);
          RUN(aclnnRotaryPositionEmbedding, rows, Tensor::Of(angles, {kPositions, 1, kWidth}, cos),
              Tensor::Of(angles, {kPositions, 1, kWidth}, sin), mode, rows);
          EXPECT_EQ(rows.Read(), expected);
        }
      }
    });
  }
}

TEST(Elementwise, UnscalingRaisesTheFlagAndNeverClearsIt) {
  ForEachIsa([&] {
    const Tensor found = Tensor::Of(ACL_FLOAT, {1}, {0}),
                 factor = Tensor::Of(ACL_FLOAT, {}, {0.25});
    const auto unscale = [&](double last) {
      Values values(67, 8);
      values.back() = last;
      const Tensor grad = Tensor::Of(ACL_BF16, {67}, values);
      EXPECT_OK(CALL(aclnnForeachNonFiniteCheckAndUnscale, std::vector{grad}, found, factor));
      EXPECT_EQ(grad.Read().front(), 2);
      return found.Read().front();
    };
    EXPECT_EQ(unscale(3e38), 0);
    EXPECT_EQ(unscale(-HUGE_VAL), 1);
    EXPECT_EQ(unscale(1), 1);
  });
}

}  // namespace
}  // namespace opsnn::test
