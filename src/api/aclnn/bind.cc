#include "api/aclnn/bind.h"

#include "api/aclnn/descriptors.h"
#include "core/error.h"
#include "math/element.h"

namespace opsnn {
namespace {

const TensorView& ViewOf(const aclTensor* tensor, const ArgumentName& name) {
  if (tensor == nullptr) Fail(Fault::kNullPointer, name, ": expected a tensor, given null");
  if (tensor->dims().size() > kMaxRank) {
    Refuse(name, ": expected a rank of at most ", kMaxRank, ", given rank ", tensor->dims().size());
  }
  if (tensor->unfit) {
    Refuse(name, ": expected a size and an extent of at most 2^58 bytes, given shape ",
           tensor->dims(), " with strides ", tensor->strides(), " and offset ", tensor->view.offset,
           ", which overflows that");
  }
  // Clients label plain tensors by their rank.
  const aclFormat format = tensor->format;
  if (format != ACL_FORMAT_ND && format != ACL_FORMAT_NCL && format != ACL_FORMAT_NCHW &&
      format != ACL_FORMAT_NCDHW) {
    Refuse(name, ": expected format ND, NCL, NCHW or NCDHW, given format ",
           static_cast<int>(format));
  }
  return tensor->view;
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
  size_t tensor_count = 0;
  for (int p = 0; p < call.param_count(); ++p) {
    const opsnnArgument& given = arguments[p];
    Call::Argument& bound = call.arguments[p] = {tensor_count, TensorsIn(given).size()};
    tensor_count += bound.tensor_count;
    if (given.kind == OPSNN_DOUBLE) bound.number = given.value.number;
    if (given.kind == OPSNN_BOOL) bound.number = given.value.flag ? 1 : 0;
    if (given.kind == OPSNN_SCALAR && !IsNull(given)) {
      bound.scalar_dtype = given.value.scalar->dtype;
      bound.number = LoadElement(bound.scalar_dtype, given.value.scalar->value);
    }
    if (bound.tensor_count > 0 || bound.number != 0) call.on |= 1U << p;
  }

  call.tensors.reserve(tensor_count);
  for (int p = 0; p < call.param_count(); ++p) {
    const Param& param = call.param(p);
    if (IsNull(arguments[p]) && call.needs(p)) {
      Fail(Fault::kNullPointer, param.name, ": expected a pointer",
           param.optional ? Concat(", since ", param.used_if.name, " is on") : "", ", given null");
    }
    size_t position = 0;
    for (const aclTensor* tensor : TensorsIn(arguments[p])) {
      call.tensors.push_back(ViewOf(tensor, {param, position++}));
    }
  }
}

}  // namespace opsnn
