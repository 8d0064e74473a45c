// Points a descriptor, and an executor's copy of it, at other memory.
#include "api/aclnn/descriptors.h"
#include "api/aclnn/executor.h"
#include "api/guard.h"

using namespace opsnn;

namespace {

enum class Among { kAll, kInputs, kOutputs };

// The first tensor of an in-place twin stands for its output too.
bool Counts(const Call& call, int p, Among among) {
  const Param& param = call.param(p);
  if (!param.is_tensor() || p >= std::ssize(call.op->c_params())) return false;
  if (among == Among::kOutputs) return param.writes || (call.op->in_place && p == 0);
  return among == Among::kAll || !param.is_output();
}

void Repoint(Executor& executor, TensorView& tensor, void* data) {
  Call& call = executor.call;
  tensor.base = static_cast<std::byte*>(data);
  executor.bounds.Moved(call, &tensor - call.tensors.data());
  if (call.op->in_place) {
    call.tensors.back().base = call.tensors.front().base;
    executor.bounds.Moved(call, call.tensors.size() - 1);
  }
  executor.addresses_checked = false;
}

// An absent optional tensor keeps its index; an absent list has no members, and so none.
TensorView& FindTensor(Call& call, Among among, size_t index) {
  size_t passed = 0;
  for (int p = 0; p < call.param_count(); ++p) {
    const Param& param = call.param(p);
    if (!Counts(call, p, among)) continue;
    const std::span<TensorView> tensors = call.tensors_of(p);
    const size_t places = param.kind == Param::Kind::kTensor ? 1 : tensors.size();
    if (index - passed < places) {
      if (!tensors.empty()) return tensors[index - passed];
      Refuse("index: expected a tensor that ", call.op->name, " was planned with, given ", index,
             ", the absent ", param.name);
    }
    passed += places;
  }
  Refuse("index: expected less than ", passed, " for ", call.op->name, ", given ", index);
}

TensorView& FindMember(Call& call, Among among, size_t list_index, size_t member) {
  size_t passed = 0;
  for (int p = 0; p < call.param_count(); ++p) {
    const Param& param = call.param(p);
    if (!Counts(call, p, among) || passed++ != list_index) continue;
    if (param.kind != Param::Kind::kTensorList) {
      Refuse("listIndex: expected a list of ", call.op->name, ", given the tensor ", param.name);
    }
    if (member < call.tensors_of(p).size()) return call.tensors_of(p)[member];
    Refuse("memberIndex: expected less than ", call.tensors_of(p).size(), " for ", param.name,
           " of ", call.op->name, ", given ", member);
  }
  Refuse("listIndex: expected less than ", passed, " for ", call.op->name, ", given ", list_index);
}

aclnnStatus Set(std::string_view who, Among among, aclOpExecutor* executor, size_t index,
                aclTensor* tensor, void* data) {
  return Guard(who, [&] {
    TensorDescriptor& described = DescriptorOf(tensor, "tensor");
    if (executor != nullptr) {
      Executor& planned = ExecutorOf(executor);
      TensorView& found = FindTensor(planned.call, among, index);
      Repoint(planned, found, data);
      planned.sized.Rebind(planned.call, found, tensor);
    }
    described.view.base = static_cast<std::byte*>(data);
  });
}

aclnnStatus Set(std::string_view who, Among among, aclOpExecutor* executor, size_t list_index,
                size_t member, aclTensorList* list, void* data) {
  return Guard(who, [&] {
    const auto& members = DescriptorOf(list, "list");
    if (member >= members.size()) {
      Refuse("memberIndex: expected less than ", members.size(), ", given ", member);
    }
    TensorDescriptor& described = DescriptorOf(members[member], "list[memberIndex]");
    if (executor != nullptr) {
      Executor& planned = ExecutorOf(executor);
      Repoint(planned, FindMember(planned.call, among, list_index, member), data);
    }
    described.view.base = static_cast<std::byte*>(data);
  });
}

}  // namespace

aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* data) {
  return Set(__func__, Among::kAll, executor, index, tensor, data);
}

aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                  void* data) {
  return Set(__func__, Among::kInputs, executor, index, tensor, data);
}

aclnnStatus aclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                   void* data) {
  return Set(__func__, Among::kOutputs, executor, index, tensor, data);
}

aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor* executor, size_t listIndex, size_t memberIndex,
                                    aclTensorList* list, void* data) {
  return Set(__func__, Among::kAll, executor, listIndex, memberIndex, list, data);
}

aclnnStatus aclSetDynamicInputTensorAddr(aclOpExecutor* executor, size_t listIndex,
                                         size_t memberIndex, aclTensorList* list, void* data) {
  return Set(__func__, Among::kInputs, executor, listIndex, memberIndex, list, data);
}

aclnnStatus aclSetDynamicOutputTensorAddr(aclOpExecutor* executor, size_t listIndex,
                                          size_t memberIndex, aclTensorList* list, void* data) {
  return Set(__func__, Among::kOutputs, executor, listIndex, memberIndex, list, data);
}

extern "C" {
[[gnu::alias("aclSetTensorAddr")]] decltype(aclSetTensorAddr) AclSetTensorAddr;
[[gnu::alias("aclSetInputTensorAddr")]] decltype(aclSetInputTensorAddr) AclSetInputTensorAddr;
[[gnu::alias("aclSetOutputTensorAddr")]] decltype(aclSetOutputTensorAddr) AclSetOutputTensorAddr;
[[gnu::alias("aclSetDynamicTensorAddr")]] decltype(aclSetDynamicTensorAddr) AclSetDynamicTensorAddr;
[[gnu::alias("aclSetDynamicInputTensorAddr")]] decltype(aclSetDynamicInputTensorAddr)
    AclSetDynamicInputTensorAddr;
[[gnu::alias("aclSetDynamicOutputTensorAddr")]] decltype(aclSetDynamicOutputTensorAddr)
    AclSetDynamicOutputTensorAddr;
}
