// What the oracle table cannot reach from Python: the C entry points, setters and exact integers.
#include "opsnn/elementwise.h"

#include <cmath>
#include <numeric>

#include "acl/acl.h"
#include "support/settings.h"
#include "support/tensor.h"

namespace opsnn::test {
namespace {

class Elementwise : public testing::Test {
 protected:
  ~Elementwise() override {
    for (aclTensor* tensor : tensors_) aclDestroyTensor(tensor);
    for (aclScalar* scalar : scalars_) aclDestroyScalar(scalar);
  }

  aclTensor* T(const Tensor& tensor) {
    return tensors_.emplace_back(tensor.Describe(tensor.data()));
  }
  aclScalar* S(double value) { return scalars_.emplace_back(aclCreateScalar(&value, ACL_DOUBLE)); }
  aclScalar* Whole(int64_t value) {
    return scalars_.emplace_back(aclCreateScalar(&value, ACL_INT64));
  }

  template <class Plan, class... Arguments>
  static aclnnStatus Call(Plan plan, decltype(&aclnnAdd) run, Arguments... arguments) {
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    const aclnnStatus status = plan(arguments..., &bytes, &executor);
    return status != ACLNN_SUCCESS ? status : run(nullptr, bytes, executor, nullptr);
  }

 private:
  std::vector<aclTensor*> tensors_;
  std::vector<aclScalar*> scalars_;
};

Values Counting(int64_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_F(Elementwise, BroadcastsAcrossEveryTileBoundary) {
  ForEachIsa([&] {
    for (const int64_t length : {1, 31, 33, 255, 256, 289, 2081}) {
      const Tensor column = Tensor::Of(ACL_INT8, {3, 1}, {-1, 2, 5});
      const Tensor row = Tensor::Of(ACL_FLOAT, {length}, Counting(length));
      const Tensor out = Tensor::Allocate(ACL_DOUBLE, {{3, length}, {2 * length + 1, 2}});
      ASSERT_EQ(Call(aclnnMulGetWorkspaceSize, aclnnMul, T(column), T(row), T(out)), ACLNN_SUCCESS);
      Values expected;
      for (const double factor : {-1, 2, 5}) {
        for (const double x : Counting(length)) expected.push_back(factor * x);
      }
      EXPECT_EQ(out.Read(), expected) << length;
    }
  });
}

TEST_F(Elementwise, IntegersAreExactBeyondFloat64) {
  int64_t value = (int64_t{1} << 60) + 1;
  Tensor x{std::make_shared<Buffer>(&value, sizeof value), ACL_INT64, {{1}}};
  ASSERT_EQ(Call(aclnnInplaceAddsGetWorkspaceSize, aclnnInplaceAdds, T(x),
                 Whole((int64_t{1} << 59) + 1), Whole(1)),
            ACLNN_SUCCESS);
  EXPECT_EQ(value, (int64_t{3} << 59) + 2);
}

TEST_F(Elementwise, IntegersWrapInTheirOwnDtypeBeforeTheyAreConverted) {
  const Tensor x = Tensor::Of(ACL_INT8, {2}, {100, 3});
  const Tensor out = Tensor::Allocate(ACL_FLOAT, {{2}});
  ASSERT_EQ(Call(aclnnAddGetWorkspaceSize, aclnnAdd, T(x), T(x), Whole(1), T(out)), ACLNN_SUCCESS);
  EXPECT_EQ(out.Read(), (Values{-56, 6}));
}

TEST_F(Elementwise, SubnormalsSurvive) {
  ForEachIsa([&] {
    const Tensor x = Tensor::Of(ACL_FLOAT, {40}, {0x1p-140});
    ASSERT_EQ(Call(aclnnInplaceMulsGetWorkspaceSize, aclnnInplaceMuls, T(x), S(0.5)),
              ACLNN_SUCCESS);
    EXPECT_EQ(x.Read(), Values(40, 0x1p-141));
  });
}

TEST_F(Elementwise, ASetterMovesBothSidesOfAnInPlaceTwin) {
  const Tensor first = Tensor::Of(ACL_FLOAT, {2}, {4, 9}),
               second = Tensor::Of(ACL_FLOAT, {2}, {16, 25});
  aclTensor* x = T(first);
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
  ASSERT_EQ(aclnnInplaceSqrtGetWorkspaceSize(x, &bytes, &executor), ACLNN_SUCCESS);
  EXPECT_EQ(aclSetTensorAddr(executor, 1, x, second.data()), ACLNN_ERR_PARAM_INVALID);
  ASSERT_EQ(aclSetOutputTensorAddr(executor, 0, x, second.data()), ACLNN_SUCCESS);
  ASSERT_EQ(aclnnInplaceSqrt(nullptr, bytes, executor, nullptr), ACLNN_SUCCESS);
  EXPECT_EQ(first.Read(), (Values{4, 9}));
  EXPECT_EQ(second.Read(), (Values{4, 5}));
}

TEST_F(Elementwise, AnOutputMayNotBeAnInputThatIsBroadcast) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2, 3}, Counting(6));
  const Tensor first_row{x.buffer, ACL_FLOAT, {{3}}};
  EXPECT_EQ(Call(aclnnInplaceMulGetWorkspaceSize, aclnnInplaceMul, T(x), T(first_row)),
            ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"InplaceMul", "x", "y", "overlap"}));
  EXPECT_EQ(x.Read(), Counting(6));
}

TEST_F(Elementwise, ABroadcastThatOverflowsIsRefused) {
  const Tensor one = Tensor::Of(ACL_FLOAT, {1}, {1});
  constexpr int64_t kHuge = int64_t{1} << 40;
  const Tensor column{one.buffer, ACL_FLOAT, {{kHuge, 1}, {0, 0}}};
  const Tensor row{one.buffer, ACL_FLOAT, {{kHuge}, {0}}};
  EXPECT_EQ(Call(aclnnMulGetWorkspaceSize, aclnnMul, T(column), T(row), T(one)),
            ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"Mul", "out", "shape"}));
}

TEST_F(Elementwise, AStringMustBeOneOfItsChoices) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1}, {1});
  const auto call = [&](const char* form) {
    return Call(aclnnGeluBackwardV2GetWorkspaceSize, aclnnGeluBackwardV2, T(x), T(x), form, T(x));
  };
  EXPECT_EQ(call("erf"), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"GeluBackwardV2", "approximate", "none or tanh", "erf"}));
  EXPECT_EQ(call(nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(x.Read(), Values{1});
}

TEST_F(Elementwise, UnscalingRaisesTheFlagAndNeverClearsIt) {
  ForEachIsa([&] {
    const Tensor found = Tensor::Of(ACL_FLOAT, {1}, {0}),
                 factor = Tensor::Of(ACL_FLOAT, {}, {0.25});
    const auto unscale = [&](double last) {
      Values values(67, 8);
      values.back() = last;
      const Tensor grad = Tensor::Of(ACL_BF16, {67}, values);
      const aclTensor* member = grad.Describe(grad.data());
      aclTensorList* list = aclCreateTensorList(&member, 1);
      EXPECT_EQ(Call(aclnnForeachNonFiniteCheckAndUnscaleGetWorkspaceSize,
                     aclnnForeachNonFiniteCheckAndUnscale, list, T(found), T(factor)),
                ACLNN_SUCCESS);
      aclDestroyTensorList(list);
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
