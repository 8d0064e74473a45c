// Descriptors, the two-phase contract, address setters, and operators called by name.
#include <type_traits>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

// llama.cpp stores these in a function pointer of exactly this type.
static_assert(std::is_same_v<decltype(aclDestroyTensor), int(const aclTensor*)>);
static_assert(std::is_same_v<decltype(aclDestroyScalar), int(const aclScalar*)>);
static_assert(std::is_same_v<decltype(aclDestroyIntArray), int(const aclIntArray*)>);
static_assert(std::is_same_v<decltype(aclDestroyTensorList), int(const aclTensorList*)>);

Dims GetDims(decltype(aclGetViewShape) getter, const aclTensor* tensor) {
  int64_t* values = nullptr;
  uint64_t count = 0;
  EXPECT_OK(getter(tensor, &values, &count));
  Dims dims(values, values + count);
  delete[] values;
  return dims;
}

template <class Object, class Result>
Result Get(aclnnStatus (*getter)(const Object*, Result*), const Object* object) {
  Result result{};
  EXPECT_OK(getter(object, &result));
  EXPECT_EQ(getter(nullptr, &result), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(getter(object, nullptr), ACLNN_ERR_PARAM_NULLPTR);
  return result;
}

aclTensor* Create(const Dims& shape, aclDataType dtype = ACL_FLOAT,
                  aclFormat format = ACL_FORMAT_ND) {
  return aclCreateTensor(shape.data(), shape.size(), dtype, nullptr, 0, format, nullptr, 0,
                         nullptr);
}

TEST(Descriptor, KeepsCopiesOfWhatItWasGiven) {
  Dims shape = {2, 3}, strides = {1, -2}, storage = {40};
  aclTensor* tensor = aclCreateTensor(shape.data(), 2, ACL_BF16, strides.data(), 7, ACL_FORMAT_NHWC,
                                      storage.data(), 1, nullptr);
  shape[0] = strides[0] = storage[0] = 99;
  EXPECT_EQ(GetDims(aclGetViewShape, tensor), (Dims{2, 3}));
  EXPECT_EQ(GetDims(aclGetViewStrides, tensor), (Dims{1, -2}));
  EXPECT_EQ(GetDims(aclGetStorageShape, tensor), Dims{40});
  EXPECT_EQ(Get(aclGetViewOffset, tensor), 7);
  EXPECT_EQ(Get(aclGetFormat, tensor), ACL_FORMAT_NHWC);
  EXPECT_EQ(Get(aclGetDataType, tensor), ACL_BF16);

  shape = {2, 3, 4};
  EXPECT_OK(aclInitTensor(tensor, shape.data(), 3, ACL_INT8, nullptr, 0, ACL_FORMAT_ND, nullptr, 0,
                          nullptr));
  EXPECT_EQ(GetDims(aclGetViewStrides, tensor), (Dims{12, 4, 1}));
  EXPECT_EQ(GetDims(aclGetStorageShape, tensor), shape);
  EXPECT_EQ(Get(aclGetDataType, tensor), ACL_INT8);
  EXPECT_OK(aclDestroyTensor(tensor));
}

TEST(Descriptor, KeepsAnyRank) {
  for (const Dims& shape : {Dims{}, Dims{0, 3}, Dims(9, 2), Dims(40, 1)}) {
    const aclTensor* tensor = Create(shape);
    EXPECT_EQ(GetDims(aclGetViewShape, tensor), shape);
    EXPECT_OK(aclDestroyTensor(tensor));
  }
}

TEST(Descriptor, BadInputGivesNull) {
  EXPECT_EQ(Create({2, -1}), nullptr);
  EXPECT_TRUE(ErrorMentions({"aclCreateTensor", "-1"}));
  EXPECT_EQ(Create({2}, aclDataType{5}), nullptr);
  EXPECT_EQ(Create({2}, ACL_FLOAT, aclFormat{99}), nullptr);
  EXPECT_EQ(aclCreateTensor(nullptr, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr),
            nullptr);
  float value = 0;
  EXPECT_EQ(aclCreateScalar(nullptr, ACL_FLOAT), nullptr);
  EXPECT_EQ(aclCreateScalar(&value, aclDataType{5}), nullptr);
  EXPECT_EQ(aclCreateScalar(&value, ACL_STRING), nullptr);
  EXPECT_EQ(aclCreateIntArray(nullptr, 1), nullptr);
  EXPECT_EQ(aclCreateFloatArray(nullptr, 1), nullptr);
  EXPECT_EQ(aclCreateBoolArray(nullptr, 1), nullptr);
  EXPECT_EQ(aclCreateTensorList(nullptr, 1), nullptr);
  EXPECT_EQ(aclCreateScalarList(nullptr, 1), nullptr);
  EXPECT_EQ(aclCreateFloatArray(&value, UINT64_MAX), nullptr);
}

TEST(Descriptor, ARefusedInitChangesNothing) {
  aclTensor* tensor = Create({5});
  const auto init = [](aclTensor* target, int64_t extent) {
    return aclInitTensor(target, &extent, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0,
                         nullptr);
  };
  EXPECT_EQ(init(nullptr, 1), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(init(tensor, -1), ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(GetDims(aclGetViewShape, tensor), Dims{5});
  int64_t* values = nullptr;
  uint64_t count = 0;
  for (auto* getter : {aclGetViewShape, aclGetStorageShape, aclGetViewStrides}) {
    EXPECT_EQ(getter(nullptr, &values, &count), ACLNN_ERR_PARAM_NULLPTR);
    EXPECT_EQ(getter(tensor, nullptr, &count), ACLNN_ERR_PARAM_NULLPTR);
    EXPECT_EQ(getter(tensor, &values, nullptr), ACLNN_ERR_PARAM_NULLPTR);
  }
  EXPECT_OK(aclDestroyTensor(tensor));
}

template <class Object, class Member>
void ExpectCollection(Object* (*create)(const Member*, uint64_t),
                      aclnnStatus (*size)(const Object*, uint64_t*),
                      aclnnStatus (*destroy)(const Object*), const Member (&members)[2]) {
  for (uint64_t count : {0, 2}) {
    const Object* object = create(count == 0 ? nullptr : members, count);
    EXPECT_EQ(Get(size, object), count);
    EXPECT_OK(destroy(object));
  }
  EXPECT_OK(destroy(nullptr));
}

// The members are not destroyed here, so the leak checker sees whether their list does it.
TEST(Descriptor, ArraysAndListsKnowTheirSizeAndOwnTheirMembers) {
  double value = 1;
  ExpectCollection(aclCreateIntArray, aclGetIntArraySize, aclDestroyIntArray, {1L, 2L});
  ExpectCollection(aclCreateFloatArray, aclGetFloatArraySize, aclDestroyFloatArray, {1.f, 2.f});
  ExpectCollection(aclCreateBoolArray, aclGetBoolArraySize, aclDestroyBoolArray, {true, false});
  const aclTensor* const tensors[] = {Create({1}), Create({2})};
  ExpectCollection(aclCreateTensorList, aclGetTensorListSize, aclDestroyTensorList, tensors);
  const aclScalar* const scalars[] = {aclCreateScalar(&value, ACL_DOUBLE),
                                      aclCreateScalar(&value, ACL_BOOL)};
  ExpectCollection(aclCreateScalarList, aclGetScalarListSize, aclDestroyScalarList, scalars);
  EXPECT_OK(aclDestroyTensor(nullptr));
  EXPECT_OK(aclDestroyScalar(nullptr));
}

TEST(Descriptor, StorageDimsNeitherAddressNorRefuse) {
  Call call({&ApplyAdadelta()}, {{6}});
  const Descriptors descriptors(call);
  const int64_t extent = 6, too_small = 1;
  EXPECT_OK(aclInitTensor(descriptors.tensors[0][0], &extent, 1, ACL_FLOAT, nullptr, 0,
                          ACL_FORMAT_ND, &too_small, 1, call.tensor("var").data()));
  EXPECT_TRUE(MatchesReference(call, [&] { return Plan(call.op(), descriptors).Run(); }));
}

class Executors : public testing::TestWithParam<Variant> {
 protected:
  // The offset must survive a change of address.
  static Call Fresh() {
    return Call(GetParam(), {{5, 7}, {3}}, [](const Parameter&, const Dims& shape) {
      return Layout{shape, {}, 2};
    });
  }

  Call call_ = Fresh();
  const Operator& op_ = call_.op();
};
INSTANTIATE_TEST_SUITE_P(, Executors, testing::ValuesIn(SeparateVariants()),
                         testing::PrintToStringParamName());

TEST_P(Executors, PlanningTouchesNoDataAndSeveralMayBePending) {
  const Snapshot before(call_);
  const Plan first(call_), second(call_), never_run(call_);
  EXPECT_TRUE(before.IsCurrent());
  EXPECT_EQ(first.workspace_size, 0u);
  EXPECT_OK(aclDestroyAclOpExecutor(never_run.executor));
  EXPECT_TRUE(MatchesReference(call_, [&] { return second.Run(); }));
  EXPECT_TRUE(MatchesReference(call_, [&] { return first.Run(); }));
}

TEST_P(Executors, ARepeatableOneReadsEveryTensorAnewEachRun) {
  const Plan plan(call_);
  EXPECT_OK(aclSetAclOpExecutorRepeatable(plan.executor));
  for (double value : {0.25, 0.5, 0.75}) {
    for (const Parameter& parameter : op_.parameters) {
      if (parameter.single) call_.Set(parameter.name, {op_.TakesLists() ? 8 * value : value});
    }
    EXPECT_TRUE(MatchesReference(call_, [&] { return plan.Run(); }));
  }
  EXPECT_OK(aclDestroyAclOpExecutor(plan.executor));
}

TEST_P(Executors, AWorkspaceMayBeLargerThanAsked) {
  Plan plan(call_);
  plan.workspace_size += 1000;
  EXPECT_TRUE(MatchesReference(call_, [&] { return plan.Run(); }));
}

// No executor is destroyed here, so the leak checker sees whether a failed run frees it.
TEST_P(Executors, AnotherOperatorOrAnUnknownStreamIsRefused) {
  const Snapshot before(call_);
  for (const Operator* other : Operators()) {
    if (other == &op_) continue;
    EXPECT_EQ(other->run(nullptr, 0, Plan(call_).executor, nullptr), ACLNN_ERR_PARAM_INVALID);
    EXPECT_TRUE(ErrorMentions({other->name, "executor", op_.name}));
  }
  int not_a_stream = 0;
  EXPECT_EQ(Plan(call_).Run(&not_a_stream), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({op_.name, "stream"}));
  EXPECT_TRUE(before.IsCurrent());
}

// The setters that count one kind of tensor: all of them, the inputs or the outputs.
struct Setters {
  decltype(&aclSetTensorAddr) flat;
  decltype(&aclSetDynamicTensorAddr) member;
  std::optional<Access> skipped;
};

const std::vector<std::vector<Setters>>& CompleteSetsOfSetters() {
  static const std::vector<std::vector<Setters>> sets = {
      {{aclSetTensorAddr, aclSetDynamicTensorAddr, {}}},
      {{AclSetTensorAddr, AclSetDynamicTensorAddr, {}}},
      {{aclSetInputTensorAddr, aclSetDynamicInputTensorAddr, Access::kWritten},
       {aclSetOutputTensorAddr, aclSetDynamicOutputTensorAddr, Access::kRead}},
      {{AclSetInputTensorAddr, AclSetDynamicInputTensorAddr, Access::kWritten},
       {AclSetOutputTensorAddr, AclSetDynamicOutputTensorAddr, Access::kRead}}};
  return sets;
}

// Points every tensor that the setters count at the data of `target`.
void SetAddresses(const Setters& setters, bool by_member, aclOpExecutor* executor,
                  const Descriptors& descriptors, const Call& target) {
  size_t index = 0, list_index = 0;
  for (size_t k = 0; k < target.arguments.size(); ++k) {
    const Parameter& parameter = *target.arguments[k].parameter;
    if (!parameter.HoldsTensors() || parameter.access == setters.skipped) continue;
    for (size_t i = 0; i < descriptors.tensors[k].size(); ++i, ++index) {
      void* data = target.arguments[k].tensors[i].data();
      if (by_member && parameter.kind == OPSNN_TENSOR_LIST) {
        auto* list = const_cast<aclTensorList*>(descriptors.arguments[k].value.tensorList);
        EXPECT_OK(setters.member(executor, list_index, i, list, data));
      } else {
        EXPECT_OK(setters.flat(executor, index, descriptors.tensors[k][i], data));
      }
    }
    ++list_index;
  }
  aclTensor* any = descriptors.tensors[0][0];
  if (executor != nullptr) {
    EXPECT_EQ(setters.flat(executor, index, any, nullptr), ACLNN_ERR_PARAM_INVALID);
    EXPECT_TRUE(ErrorMentions({"index", std::to_string(index)}));
  }
  EXPECT_EQ(setters.flat(executor, 0, nullptr, nullptr), ACLNN_ERR_PARAM_NULLPTR);
}

TEST_P(Executors, EverySetterMovesBothExecutorAndDescriptor) {
  const Descriptors descriptors(call_, Descriptors::kWithoutData);
  const Plan plan(op_, descriptors);
  EXPECT_OK(aclSetAclOpExecutorRepeatable(plan.executor));
  EXPECT_EQ(plan.Run(), ACLNN_ERR_PARAM_NULLPTR);
  std::vector<Call> targets;  // Kept, so that no address comes round again.
  for (const std::vector<Setters>& set : CompleteSetsOfSetters()) {
    for (bool by_member : {false, true}) {
      const Call& target = targets.emplace_back(Fresh());
      for (const Setters& setters : set) {
        SetAddresses(setters, by_member, plan.executor, descriptors, target);
      }
      EXPECT_TRUE(MatchesReference(target, [&] { return plan.Run(); }));
      EXPECT_TRUE(MatchesReference(target, [&] { return Plan(op_, descriptors).Run(); }));
    }
  }
  EXPECT_OK(aclDestroyAclOpExecutor(plan.executor));
}

TEST_P(Executors, WithoutOneASetterStillMovesTheDescriptor) {
  for (const std::vector<Setters>& set : CompleteSetsOfSetters()) {
    const Descriptors descriptors(call_, Descriptors::kWithoutData);
    for (const Setters& setters : set) SetAddresses(setters, true, nullptr, descriptors, call_);
    EXPECT_TRUE(MatchesReference(call_, [&] { return Plan(op_, descriptors).Run(); }));
  }
}

TEST_P(Executors, NewAddressesAreCheckedBeforeTheyAreUsed) {
  const Descriptors descriptors(call_);
  const Plan plan(op_, descriptors);
  EXPECT_OK(aclSetAclOpExecutorRepeatable(plan.executor));
  EXPECT_OK(plan.Run());
  const auto move_first_to = [&](const Tensor& tensor, int bytes) {
    EXPECT_OK(aclSetTensorAddr(plan.executor, 0, descriptors.tensors[0][0],
                               static_cast<char*>(tensor.data()) + bytes));
  };
  const Tensor& first = call_.arguments[0].tensors[0];
  const Tensor& written = call_.tensor(op_.TakesLists() ? "expAvgsRef" : op_.new_weight);
  const Snapshot before(call_);
  for (const int bytes : {4, 1}) {
    move_first_to(written, bytes);
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_EQ(plan.Run(), ACLNN_ERR_PARAM_INVALID);
      EXPECT_TRUE(ErrorMentions({op_.name, op_.parameters[0].name}));
    }
  }
  EXPECT_TRUE(before.IsCurrent());
  move_first_to(first, 0);
  EXPECT_TRUE(MatchesReference(call_, [&] { return plan.Run(); }));
  EXPECT_OK(aclDestroyAclOpExecutor(plan.executor));
}

TEST(Setter, ATensorPassedTwiceHasTwoIndexes) {
  Call call({&ApplyAdadelta(), ACL_FLOAT, {.in_place = true}}, {{9}});
  const Descriptors descriptors(call);
  aclTensor* var = descriptors.tensors[0][0];
  std::vector<opsnnArgument> arguments = descriptors.arguments;
  arguments[7].value.tensor = var;
  Launch launch(call.op().plan, call.op().run, arguments.data());
  EXPECT_OK(launch.status);
  call.tensor("varOut") = Tensor::Allocate(ACL_FLOAT, {{9}});
  EXPECT_OK(aclSetTensorAddr(launch.executor, 4, var, call.tensor("varOut").data()));
  EXPECT_TRUE(MatchesReference(call, [&] { return launch.Run(); }));
}

TEST(Setter, ABadListOrMemberChangesNothing) {
  const Call call({&FusedAdam()}, {{4}, {4}});
  const Descriptors descriptors(call);
  const Plan plan(call.op(), descriptors);
  auto* list = const_cast<aclTensorList*>(descriptors.arguments[0].value.tensorList);
  EXPECT_EQ(aclSetDynamicTensorAddr(plan.executor, 0, 0, nullptr, nullptr),
            ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(aclSetDynamicTensorAddr(plan.executor, 8, 0, list, nullptr), ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(aclSetDynamicTensorAddr(plan.executor, 0, 2, list, nullptr), ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(aclSetDynamicTensorAddr(nullptr, 0, 2, list, nullptr), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(MatchesReference(call, [&] { return plan.Run(); }));
  EXPECT_TRUE(MatchesReference(call, [&] { return Plan(call.op(), descriptors).Run(); }));
  EXPECT_EQ(aclSetAclOpExecutorRepeatable(nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_OK(aclDestroyAclOpExecutor(nullptr));
}

aclnnStatus RunByName(const char* name, const opsnnArgument* arguments, size_t count) {
  return Launch(opsnnGetWorkspaceSize, opsnnRun, name, arguments, count).Run();
}

TEST_P(Executors, RunsByName) {
  const Descriptors descriptors(call_);
  std::vector<opsnnArgument> arguments = descriptors.arguments;
  const size_t count = arguments.size();
  EXPECT_TRUE(
      MatchesReference(call_, [&] { return RunByName(op_.name, arguments.data(), count); }));

  EXPECT_EQ(RunByName("NoSuchOperator", arguments.data(), count), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"NoSuchOperator"}));
  EXPECT_EQ(RunByName(op_.name, arguments.data(), count - 1), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({op_.name, std::to_string(count), std::to_string(count - 1)}));
  EXPECT_EQ(RunByName(nullptr, arguments.data(), count), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(RunByName(op_.name, nullptr, count), ACLNN_ERR_PARAM_NULLPTR);
  for (opsnnArgumentKind kind : {OPSNN_DOUBLE, opsnnArgumentKind{99}}) {
    arguments[1].kind = kind;
    EXPECT_EQ(RunByName(op_.name, arguments.data(), count), ACLNN_ERR_PARAM_INVALID);
    EXPECT_TRUE(ErrorMentions({op_.name, op_.parameters[1].name}));
  }
  EXPECT_EQ(opsnnRun(nullptr, 0, nullptr, nullptr), ACLNN_ERR_PARAM_NULLPTR);
}

TEST_P(Executors, OutputsCanBeInferredAndThenGivenAddresses) {
  Call blank = call_;
  for (size_t k = 0; k < op_.parameters.size(); ++k) {
    if (op_.parameters[k].access != Access::kWritten) continue;
    blank.arguments[k].tensors = {{nullptr, ACL_INT8, {{1}, {3}, 4}}};
    call_.arguments[k].tensors[0].layout.offset = 0;
  }
  const Descriptors descriptors(blank);
  EXPECT_OK(opsnnInferOutputs(op_.name, descriptors.arguments.data(), op_.parameters.size()));
  SetAddresses(CompleteSetsOfSetters()[0][0], false, nullptr, descriptors, call_);
  EXPECT_TRUE(MatchesReference(call_, [&] { return Plan(op_, descriptors).Run(); }));

  blank.tensor(op_.gradient).layout = {{7, 5}};
  EXPECT_EQ(opsnnInferOutputs(op_.name, Descriptors(blank).arguments.data(), op_.parameters.size()),
            ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({op_.name, "[5, 7]", "[7, 5]"}));
}

}  // namespace
}  // namespace opsnn::test
