#include "api/aclnn/bind.h"

#include "api/aclnn/descriptors.h"
#include "api/aclnn/formats.h"
#include "core/error.h"
#include "core/parse.h"
#include "engine/complex_scalar.h"
#include "math/element.h"
#include "registry/extensions.h"

namespace opsnn {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void RefuseTensor(const aclTensor* handle,
                                                         const ArgumentName& name) {
  const TensorDescriptor& tensor = DescriptorOf(handle, name);
  if (!IsDType(tensor.dtype())) {
    Refuse(name, ": expected a dtype that opsnn has, which hifloat8, float8_e8m0 and the floats ",
           "of 4 and 6 bits are not, given aclDataType ", static_cast<int>(tensor.dtype()));
  }
  if (tensor.dims().size() > kMaxRank) {
    Refuse(name, ": expected a rank of at most ", kMaxRank, ", given rank ", tensor.dims().size());
  }
  if (tensor.unfit) {
    Refuse(name, ": expected a size and an extent of at most 2^58 bytes, given shape ",
           tensor.dims(), " with strides ", tensor.strides(), " and offset ", tensor.view.offset,
           ", which overflows that");
  }
  Refuse(name, ": expected format ND, NCL, NCHW or NCDHW, given format ",
         static_cast<int>(tensor.format));
}

bool IsNull(const opsnnArgument& argument) {
  switch (argument.kind) {
    case OPSNN_TENSOR:
      return argument.value.tensor == nullptr;
    case OPSNN_TENSOR_LIST:
      return argument.value.tensorList == nullptr;
    case OPSNN_SCALAR:
      return argument.value.scalar == nullptr;
    case OPSNN_INT_ARRAY:
      return argument.value.intArray == nullptr;
    case OPSNN_BOOL_ARRAY:
      return argument.value.boolArray == nullptr;
    case OPSNN_STRING:
      return argument.value.string == nullptr;
    case OPSNN_SCALAR_LIST:
      return argument.value.scalarList == nullptr;
    default:
      return false;
  }
}

Call::Argument Whole(int64_t value) {
  return {.number = static_cast<double>(value), .integer = value};
}

Call::Argument FromScalar(const Descriptor<aclScalar>& scalar) {
  if (IsComplex(scalar.dtype)) return ComplexScalar(scalar.dtype, scalar.value);
  return {.number = LoadElement(scalar.dtype, scalar.value),
          .integer = LoadInteger(scalar.dtype, scalar.value),
          .scalar_dtype = scalar.dtype};
}

template <class Pool, class Values>
Call::Argument Pooled(Pool& pool, const Values& values) {
  const auto first = static_cast<uint32_t>(pool.size());
  pool.insert(pool.end(), values.begin(), values.end());
  return {.first_value = first, .value_count = static_cast<uint32_t>(values.size())};
}

Call::Argument FromScalars(Call& call, const Param& param, const aclScalarList* list) {
  std::vector<Call::Argument> members;
  for (const aclScalar* scalar : DescriptorOf(list, param.name)) {
    members.push_back(FromScalar(DescriptorOf(scalar, ArgumentName{param, members.size()})));
  }
  return Pooled(call.scalars, members);
}

// Returns whether it is on.
bool BindAttribute(Call& call, int p, const opsnnArgument& given) {
  const Param& param = call.param(p);
  Call::Argument& bound = call.arguments[p];
  switch (given.kind) {
    case OPSNN_DOUBLE:
      bound = {.number = given.value.number};
      break;
    case OPSNN_BOOL:
      bound = Whole(given.value.flag ? 1 : 0);
      break;
    case OPSNN_INT:
      bound = Whole(given.value.integer);
      break;
    case OPSNN_STRING:
      if (param.optional && *given.value.string == '\0') return false;
      bound = Whole(Choose(Split(param.choices, ','), given.value.string, param.name));
      break;
    case OPSNN_INT_ARRAY:
      bound = Pooled(call.integers, DescriptorOf(given.value.intArray, param.name));
      break;
    case OPSNN_BOOL_ARRAY:
      bound = Pooled(call.integers, DescriptorOf(given.value.boolArray, param.name));
      break;
    case OPSNN_SCALAR_LIST:
      bound = FromScalars(call, param, given.value.scalarList);
      break;
    case OPSNN_DATA_TYPE:
      if (given.value.dataType == ACL_DT_UNDEFINED && param.optional) return false;
      if (!IsDType(given.value.dataType)) {
        Refuse(param.name, ": expected an aclDataType, given ",
               static_cast<int>(given.value.dataType));
      }
      bound.scalar_dtype = static_cast<DType>(given.value.dataType);
      return true;
    default:
      bound = FromScalar(DescriptorOf(given.value.scalar, param.name));
      if (param.optional) return true;
  }
  return bound.number != 0 || bound.value_count > 0;
}

}  // namespace

void Bind(Call& call, const Operator& op, std::span<const opsnnArgument> arguments) {
  call.op = &op;
  const auto argument = [&](int p) -> const opsnnArgument& {
    return arguments[p < std::ssize(arguments) ? p : 0];
  };
  ParamMask on = 0;
  ParamMask missing = 0;
  size_t tensor_count = 0;
  for (const int p : ParamsIn(op.sorts.tensors)) {
    const opsnnArgument& given = argument(p);
    const size_t count = TensorsIn(given, call.param(p)).size();
    call.arguments[p] = {tensor_count, count};
    tensor_count += count;
    if (count > 0) {
      on |= BitOf(p);
    } else if (IsNull(given)) {
      missing |= BitOf(p);
    }
  }
  for (const int p : ParamsIn(op.sorts.attributes)) {
    call.arguments[p] = {};
    if (IsNull(arguments[p])) {
      missing |= BitOf(p);
    } else if (BindAttribute(call, p, arguments[p])) {
      on |= BitOf(p);
    }
  }
  call.Settle(on);

  for (const int p : ParamsIn(missing & call.needed)) {
    const Param& param = call.param(p);
    Fail(Fault::kNullPointer, param.name, ": expected a pointer",
         param.optional ? Concat(", since ", param.used_if.name, " is on") : "", ", given null");
  }
  call.tensors.reserve(tensor_count);
  for (const int p : ParamsIn(op.sorts.tensors & on)) {
    size_t position = 0;
    for (const aclTensor* handle : TensorsIn(argument(p), call.param(p))) {
      const TensorDescriptor* tensor = FindDescriptor(handle);
      if (tensor == nullptr || tensor->unfit ||
          !(IsPlainFormat(tensor->format) || TakesFormat(op, call.param(p), tensor->format))) {
        RefuseTensor(handle, {call.param(p), position});
      }
      call.tensors.push_back(tensor->view);
      ++position;
    }
  }
  ExtendIfNeeded(call);
}

}  // namespace opsnn
