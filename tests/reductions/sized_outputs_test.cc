// Outputs whose size depends on data, as a C client sees them.
#include "acl/acl.h"
#include "opsnn/opsnn.h"
#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

Dims Ask(aclnnStatus (*get)(const aclTensor*, int64_t**, uint64_t*), const aclTensor* tensor) {
  int64_t* values = nullptr;
  uint64_t count = 0;
  EXPECT_OK(get(tensor, &values, &count));
  const std::unique_ptr<int64_t[]> owner(values);
  return {values, values + count};
}

// NonzeroV2 of a 2 x 2 matrix, planned on descriptors that the test owns.
class SizedOutputs : public testing::Test {
 protected:
  void Plan(const Layout& layout) {
    room_ = Tensor::Allocate(ACL_INT64, layout);
    room_.Write({9});
    out_ = room_.Describe(room_.data());
    aclTensor* const x = x_.Describe(x_.data());
    const opsnnArgument arguments[] = {{OPSNN_TENSOR, {.tensor = x}},
                                       {OPSNN_TENSOR, {.tensor = out_}}};
    uint64_t bytes = 0;
    EXPECT_OK(opsnnGetWorkspaceSize("NonzeroV2", arguments, 2, &bytes, &executor_));
    EXPECT_OK(aclSetAclOpExecutorRepeatable(executor_));
    EXPECT_OK(aclDestroyTensor(x));
    workspace_.resize(bytes);
  }

  aclnnStatus Launch(const Values& x, aclrtStream stream = nullptr) {
    x_.Write(x);
    return opsnnRun(workspace_.data(), workspace_.size(), executor_, stream);
  }

  void TearDown() override {
    aclDestroyAclOpExecutor(executor_);
    aclDestroyTensor(out_);
  }

  const Tensor x_ = Tensor::Of(ACL_FLOAT, {2, 2}, {0});
  Tensor room_;
  aclTensor* out_ = nullptr;
  aclOpExecutor* executor_ = nullptr;
  Bytes workspace_;
};

TEST_F(SizedOutputs, AContiguousOneIsPackedAndKeepsItsRoomForTheNextRun) {
  Plan({{2, 4}});
  ASSERT_OK(Launch({0, 0, 5, 0}));
  EXPECT_EQ(Ask(aclGetViewShape, out_), (Dims{2, 1}));
  EXPECT_EQ(room_.Read(), (Values{1, 0, 9, 9, 9, 9, 9, 9}));

  ASSERT_OK(Launch({5, 5, 0, 5}));
  EXPECT_EQ(Ask(aclGetViewShape, out_), (Dims{2, 3}));
  EXPECT_EQ(Ask(aclGetViewStrides, out_), (Dims{3, 1}));
  EXPECT_EQ(room_.Read(), (Values{0, 0, 1, 0, 1, 1, 9, 9}));
}

TEST_F(SizedOutputs, AnyOtherKeepsItsStrides) {
  Plan({{2, 4}, {5, 1}});
  ASSERT_OK(Launch({0, 5, 5, 0}));
  EXPECT_EQ(Ask(aclGetViewShape, out_), (Dims{2, 2}));
  EXPECT_EQ(Ask(aclGetViewStrides, out_), (Dims{5, 1}));
  EXPECT_EQ(room_.Read(), (Values{0, 1, 9, 9, 1, 0, 9, 9}));
}

TEST_F(SizedOutputs, OneThatIsTooSmallIsLeftAsItWas) {
  Plan({{2, 2}});
  EXPECT_EQ(Launch({5, 5, 0, 5}), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"NonzeroV2: out: expected room for shape [2, 3], given [2, 2]"}));
  EXPECT_EQ(Ask(aclGetViewShape, out_), (Dims{2, 2}));
  EXPECT_EQ(room_.Read(), Values(4, 9));
}

TEST_F(SizedOutputs, ADescriptorThatTakesADestroyedOnesPlaceHearsNothingUntilASetterNamesIt) {
  Plan({{2, 4}});
  ASSERT_OK(aclDestroyTensor(out_));
  out_ = room_.Describe(room_.data());
  ASSERT_OK(Launch({0, 0, 5, 0}));
  EXPECT_EQ(Ask(aclGetViewShape, out_), (Dims{2, 4}));

  ASSERT_OK(aclSetOutputTensorAddr(executor_, 0, out_, room_.data()));
  ASSERT_OK(Launch({0}));
  EXPECT_EQ(Ask(aclGetViewShape, out_), (Dims{2, 0}));
}

TEST_F(SizedOutputs, ACaptureRefusesOne) {
  Plan({{2, 4}});
  const auto stream = NewStream();
  const auto graph = Capture(stream, [&] {
    EXPECT_EQ(Launch({5}, stream), ACLNN_ERR_PARAM_INVALID);
    EXPECT_TRUE(ErrorMentions({"not being captured, since the shape of out depends on data"}));
  });
  EXPECT_EQ(room_.Read(), Values(8, 9));
}

}  // namespace
}  // namespace opsnn::test
