// Handles that are stale, foreign or of another kind get a status, whatever has taken their place.
#include <algorithm>
#include <atomic>
#include <barrier>
#include <thread>

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_cat.h"
#include "aclnnop/aclnn_permute.h"
#include "opsnn/opsnn.h"
#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

testing::AssertionResult IsStale(aclnnStatus status, const std::string& argument) {
  if (status != ACLNN_ERR_PARAM_INVALID) return testing::AssertionFailure() << "status " << status;
  return ErrorMentions({argument + ": expected", "unknown", "destroyed"});
}

aclTensor* NewTensor(float* data = nullptr) {
  const int64_t count = 1;
  return aclCreateTensor(&count, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, data);
}

aclScalar* NewScalar(float value = 1) { return aclCreateScalar(&value, ACL_FLOAT); }

// Its executors add 1 to `sum`.
class Handles : public testing::Test {
 protected:
  ~Handles() override {
    for (const aclTensor* each : {sum_tensor_, one_tensor_}) EXPECT_OK(aclDestroyTensor(each));
    EXPECT_OK(aclDestroyScalar(alpha_));
  }

  aclOpExecutor* PlanAddition() const {
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    EXPECT_OK(aclnnInplaceAddGetWorkspaceSize(sum_tensor_, one_tensor_, alpha_, &bytes, &executor));
    return executor;
  }

  static aclnnStatus Add(aclOpExecutor* executor) {
    return aclnnInplaceAdd(nullptr, 0, executor, nullptr);
  }

  void ExpectEveryUseRefused(aclOpExecutor* stale) {
    const char* json = nullptr;
    float other = 0;
    const aclTensor* member = NewTensor();
    aclTensorList* list = aclCreateTensorList(&member, 1);
    EXPECT_TRUE(IsStale(Add(stale), "InplaceAdd: executor"));
    EXPECT_TRUE(IsStale(opsnnRun(nullptr, 0, stale, nullptr), "executor"));
    EXPECT_TRUE(IsStale(aclDestroyAclOpExecutor(stale), "executor"));
    EXPECT_TRUE(IsStale(aclSetAclOpExecutorRepeatable(stale), "executor"));
    EXPECT_TRUE(IsStale(aclSetTensorAddr(stale, 0, sum_tensor_, &other), "executor"));
    EXPECT_TRUE(IsStale(aclSetDynamicTensorAddr(stale, 0, 0, list, &other), "executor"));
    EXPECT_TRUE(IsStale(opsnnExplain(stale, &json), "executor"));
    EXPECT_TRUE(IsStale(opsnnOverridePlan(stale, "blockDim", 1), "executor"));
    EXPECT_OK(aclDestroyTensorList(list));
  }

  float sum_ = 0, one_ = 1;
  aclTensor *sum_tensor_ = NewTensor(&sum_), *one_tensor_ = NewTensor(&one_);
  aclScalar* alpha_ = NewScalar();
};

TEST_F(Handles, AnExecutorIsSpentByARunAFailedRunOrItsDestruction) {
  aclOpExecutor *ran = PlanAddition(), *failed = PlanAddition(), *destroyed = PlanAddition(),
                *repeated = PlanAddition();
  EXPECT_OK(Add(ran));
  EXPECT_EQ(aclnnAdd(nullptr, 0, failed, nullptr), ACLNN_ERR_PARAM_INVALID);
  EXPECT_OK(aclDestroyAclOpExecutor(destroyed));
  for (int time = 0; time < 2; ++time) {
    EXPECT_OK(aclSetAclOpExecutorRepeatable(repeated));
    EXPECT_OK(Add(repeated));
  }
  EXPECT_OK(aclDestroyAclOpExecutor(repeated));

  // These take the four's memory and slots.
  aclOpExecutor* const later[] = {PlanAddition(), PlanAddition(), PlanAddition(), PlanAddition()};
  for (aclOpExecutor* stale : {ran, failed, destroyed, repeated}) ExpectEveryUseRefused(stale);
  EXPECT_EQ(sum_, 3);
  for (aclOpExecutor* executor : later) EXPECT_OK(Add(executor));
  EXPECT_OK(Add(PlanAddition()));
  EXPECT_EQ(sum_, 8);
}

TEST_F(Handles, AForeignPointerOrAnotherKindIsNotFollowed) {
  for (void* wrong : std::initializer_list<void*>{&sum_, sum_tensor_, alpha_}) {
    ExpectEveryUseRefused(static_cast<aclOpExecutor*>(wrong));
  }
  EXPECT_TRUE(IsStale(aclDestroyTensor(reinterpret_cast<aclTensor*>(alpha_)), "tensor"));
  EXPECT_TRUE(IsStale(aclDestroyTensorList(reinterpret_cast<aclTensorList*>(&sum_)), "list"));
}

TEST_F(Handles, OfThreadsThatRunOneExecutorOneSucceeds) {
  constexpr int kExecutors = 2000;
  std::vector<aclOpExecutor*> executors(kExecutors);
  for (aclOpExecutor*& executor : executors) executor = PlanAddition();
  std::atomic<int> successes = 0;
  std::barrier start(2);
  const auto race = [&](auto use) {
    start.arrive_and_wait();
    for (aclOpExecutor* executor : executors) successes += use(executor) == ACLNN_SUCCESS ? 1 : 0;
  };
  std::thread other(race, aclDestroyAclOpExecutor);
  race(Add);
  other.join();
  EXPECT_EQ(successes, kExecutors);
}

template <class Handle, class Create>
void ExpectDestroyedOnce(const Create& create, aclnnStatus (*destroy)(const Handle*),
                         const std::string& argument,
                         aclnnStatus (*get_size)(const Handle*, uint64_t*) = nullptr) {
  const Handle* stale = create();
  EXPECT_OK(destroy(stale));
  const Handle* successor = create();
  uint64_t size = 0;
  EXPECT_TRUE(IsStale(destroy(stale), argument));
  EXPECT_TRUE(get_size == nullptr || IsStale(get_size(stale, &size), argument));
  EXPECT_OK(destroy(successor));
}

TEST_F(Handles, EachDescriptorIsDestroyedOnce) {
  ExpectDestroyedOnce([] { return NewTensor(); }, aclDestroyTensor, "tensor");
  ExpectDestroyedOnce([] { return NewScalar(); }, aclDestroyScalar, "scalar");
  ExpectDestroyedOnce([] { return aclCreateIntArray(nullptr, 0); }, aclDestroyIntArray, "array",
                      aclGetIntArraySize);
  ExpectDestroyedOnce([] { return aclCreateFloatArray(nullptr, 0); }, aclDestroyFloatArray, "array",
                      aclGetFloatArraySize);
  ExpectDestroyedOnce([] { return aclCreateBoolArray(nullptr, 0); }, aclDestroyBoolArray, "array",
                      aclGetBoolArraySize);
  ExpectDestroyedOnce([] { return aclCreateTensorList(nullptr, 0); }, aclDestroyTensorList, "list",
                      aclGetTensorListSize);
  ExpectDestroyedOnce([] { return aclCreateScalarList(nullptr, 0); }, aclDestroyScalarList, "list",
                      aclGetScalarListSize);
}

TEST_F(Handles, AMemberDiesWithItsLastList) {
  const aclTensor* const members[] = {NewTensor(), NewTensor()};
  const aclTensorList *both = aclCreateTensorList(members, 2),
                      *first = aclCreateTensorList(members, 1);
  aclDataType dtype = ACL_DT_UNDEFINED;
  EXPECT_OK(aclDestroyTensor(members[1]));
  EXPECT_TRUE(IsStale(aclDestroyTensor(members[1]), "tensor"));
  EXPECT_OK(aclDestroyTensorList(both));
  EXPECT_OK(aclGetDataType(members[0], &dtype));
  EXPECT_TRUE(IsStale(aclGetDataType(members[1], &dtype), "tensor"));
  EXPECT_EQ(aclCreateTensorList(members, 2), nullptr);
  EXPECT_TRUE(ErrorMentions({"members[1]", "destroyed"}));
  EXPECT_OK(aclDestroyTensorList(first));
  EXPECT_TRUE(IsStale(aclDestroyTensor(members[0]), "tensor"));

  const aclScalar* scalar = NewScalar();
  EXPECT_OK(aclDestroyScalarList(aclCreateScalarList(&scalar, 1)));
  EXPECT_TRUE(IsStale(aclDestroyScalar(scalar), "scalar"));
}

TEST_F(Handles, OperatorsGettersAndSettersRefuseDestroyedDescriptors) {
  aclTensor* tensor = NewTensor(&one_);
  aclTensorList* list = aclCreateTensorList(&tensor, 1);
  const int64_t zero = 0;
  const aclIntArray* axes = aclCreateIntArray(&zero, 1);
  const aclScalar* scalar = NewScalar();
  EXPECT_OK(aclDestroyTensorList(list));
  EXPECT_OK(aclDestroyIntArray(axes));
  EXPECT_OK(aclDestroyScalar(scalar));

  EXPECT_TRUE(IsStale(CALL(aclnnAdd, one_tensor_, tensor, alpha_, sum_tensor_), "Add: y"));
  EXPECT_TRUE(IsStale(CALL(aclnnAdd, one_tensor_, one_tensor_, scalar, sum_tensor_), "alpha"));
  EXPECT_TRUE(IsStale(CALL(aclnnCat, list, 0, sum_tensor_), "xs"));
  EXPECT_TRUE(IsStale(CALL(aclnnPermute, one_tensor_, axes, sum_tensor_), "dims"));
  EXPECT_EQ(sum_, 0);

  int64_t* values = nullptr;
  uint64_t count = 0;
  EXPECT_TRUE(IsStale(aclGetViewShape(tensor, &values, &count), "tensor"));
  EXPECT_TRUE(IsStale(
      aclInitTensor(tensor, nullptr, 0, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr),
      "tensor"));
  EXPECT_TRUE(IsStale(aclSetTensorAddr(nullptr, 0, tensor, &one_), "tensor"));
  EXPECT_TRUE(IsStale(aclSetDynamicTensorAddr(nullptr, 0, 0, list, &one_), "list"));
}

// The low half of a handle names its slot.
TEST_F(Handles, SlotsComeBackFromThreadsThatOnlyDestroyOrThatEnd) {
  uint32_t highest = 0, after_a_few = 0;
  for (int round = 0; round < 100; ++round) {
    std::vector<const aclScalar*> scalars(700);
    std::thread([&] { std::ranges::generate(scalars, [] { return NewScalar(); }); }).join();
    std::thread([&] {
      for (const aclScalar* scalar : scalars) {
        highest = std::max<uint32_t>(highest, reinterpret_cast<uintptr_t>(scalar));
        EXPECT_OK(aclDestroyScalar(scalar));
      }
    }).join();
    if (round == 5) after_a_few = highest;
  }
  EXPECT_EQ(highest, after_a_few);
}

}  // namespace
}  // namespace opsnn::test
