#include "api/aclnn/bind.h"

#include "api/aclnn/descriptors.h"
#include "core/error.h"
#include "math/element.h"

namespace opsnn {
namespace {

// Clients label plain tensors by their rank.
bool IsPlain(aclFormat format) {
  return format == ACL_FORMAT_ND || format == ACL_FORMAT_NCL || format == ACL_FORMAT_NCHW ||
         format == ACL_FORMAT_NCDHW;
}

[[noreturn, gnu::cold, gnu::noinline]] void RefuseTensor(const aclTensor* tensor,
                                                         const ArgumentName& name) {
  if (tensor == nullptr) Fail(Fault::kNullPointer, name, ": expected a tensor, given null");
  if (tensor->dims().size() > kMaxRank) {
    Refuse(name, ": expected a rank of at most ", kMaxRank, ", given rank ", tensor->dims().size());
  }
  if (tensor->unfit) {
    Refuse(name, ": expected a size and an extent of at most 2^58 bytes, given shape ",
           tensor->dims(), " with strides ", tensor->strides(), " and offset ", tensor->view.offset,
           ", which overflows that");
  }
  Refuse(name, ": expected format ND, NCL, NCHW or NCDHW, given format ",
         static_cast<int>(tensor->format));
}

void SettleConditions(Call& call, ParamMask on) {
  const ParamSorts& sorts = call.op->sorts;
  call.on = on;
  call.needed = sorts.required;
  call.used = sorts.tensors & on;
  call.written = sorts.written;
  for (const int p : ParamsIn(sorts.conditional)) {
    const Param& param = call.param(p);
    if (!Holds(param.written_if, on)) call.written &= ~(1U << p);
    if (!Holds(param.used_if, on)) {
      call.used &= ~(1U << p);
    } else if (param.used_if.index >= 0) {
      call.needed |= 1U << p;
    }
  }
  call.written &= call.used;
}

bool IsNull(const opsnnArgument& argument) {
  return (argument.kind == OPSNN_TENSOR && argument.value.tensor == nullptr) ||
         (argument.kind == OPSNN_TENSOR_LIST && argument.value.tensorList == nullptr) ||
         (argument.kind == OPSNN_SCALAR && argument.value.scalar == nullptr);
}

}  // namespace

std::span<const aclTensor* const> TensorsIn(const opsnnArgument& argument) {
  if (IsNull(argument)) return {};
  if (argument.kind == OPSNN_TENSOR) return {&argument.value.tensor, 1};
  if (argument.kind == OPSNN_TENSOR_LIST) return *argument.value.tensorList;
  return {};
}

void Bind(Call& call, const Operator& op, std::span<const opsnnArgument> arguments) {
  call.op = &op;
  ParamMask on = 0;
  ParamMask missing = 0;
  size_t tensor_count = 0;
  for (const int p : ParamsIn(op.sorts.tensors)) {
    const size_t count = TensorsIn(arguments[p]).size();
    call.arguments[p] = {tensor_count, count};
    tensor_count += count;
    if (count > 0) on |= 1U << p;
    if (IsNull(arguments[p])) missing |= 1U << p;
  }
  for (const int p : ParamsIn(op.sorts.attributes)) {
    const opsnnArgument& given = arguments[p];
    Call::Argument& bound = call.arguments[p] = {};
    if (given.kind == OPSNN_DOUBLE) {
      bound.number = given.value.number;
    } else if (given.kind == OPSNN_BOOL) {
      bound.number = given.value.flag ? 1 : 0;
    } else if (IsNull(given)) {
      missing |= 1U << p;
    } else {
      bound.scalar_dtype = given.value.scalar->dtype;
      bound.number = LoadElement(bound.scalar_dtype, given.value.scalar->value);
    }
    if (bound.number != 0) on |= 1U << p;
  }
  SettleConditions(call, on);

  for (const int p : ParamsIn(missing & call.needed)) {
    const Param& param = call.param(p);
    Fail(Fault::kNullPointer, param.name, ": expected a pointer",
         param.optional ? Concat(", since ", param.used_if.name, " is on") : "", ", given null");
  }
  call.tensors.reserve(tensor_count);
  for (const int p : ParamsIn(op.sorts.tensors & on)) {
    size_t position = 0;
    for (const aclTensor* tensor : TensorsIn(arguments[p])) {
      if (tensor == nullptr || tensor->unfit || !IsPlain(tensor->format))
        RefuseTensor(tensor, {call.param(p), position});
      call.tensors.push_back(tensor->view);
      ++position;
    }
  }
}

}  // namespace opsnn
