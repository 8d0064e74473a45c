#include "fuzz/arguments.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "acl/acl.h"
#include "support/number.h"

namespace opsnn::test {
namespace {

std::vector<Signature> ReadSignatures() {
  const char* text = nullptr;
  opsnnDescribeOperators(&text);
  std::vector<Signature> all;
  for (const nlohmann::json& op : nlohmann::json::parse(text)) {
    Signature& signature = all.emplace_back(Signature{op["name"]});
    for (const nlohmann::json& param : op["params"]) {
      Signature::Parameter& parameter =
          signature.parameters.emplace_back(Signature::Parameter{param["name"],
                                                                 KindNamed(param["kind"]),
                                                                 param["output"],
                                                                 param["writes"],
                                                                 param["optional"],
                                                                 {},
                                                                 param["choices"]});
      for (const std::string name : param["dtypes"].empty() ? op["dtypes"] : param["dtypes"]) {
        if (DtypesByName().contains(name)) parameter.dtypes.push_back(DtypesByName().at(name));
      }
      parameter.sized_by_data = param["sized_by_data"];
      if (!param["default"].is_null()) parameter.defaults.push_back(param["default"]);
    }
  }
  return all;
}

std::string NameOf(int64_t dtype) {
  for (const auto& [name, known] : DtypesByName()) {
    if (known == dtype) return name;
  }
  return std::to_string(dtype);
}

}  // namespace

const std::vector<Signature>& AllSignatures() {
  static const std::vector<Signature> all = ReadSignatures();
  return all;
}

const Signature& SignatureOf(const std::string& name) {
  return *std::ranges::find(AllSignatures(), name, &Signature::name);
}

std::vector<Bytes*> AnyCall::Buffers() const {
  std::vector<Bytes*> buffers;
  for (const Argument& argument : arguments) {
    for (const View& view : argument.views) {
      if (std::count(buffers.begin(), buffers.end(), view.memory.get()) == 0)
        buffers.push_back(view.memory.get());
    }
  }
  return buffers;
}

std::vector<Bytes> AnyCall::Contents() const {
  std::vector<Bytes> contents;
  for (const Bytes* buffer : Buffers()) contents.push_back(*buffer);
  return contents;
}

void AnyCall::Restore(const std::vector<Bytes>& contents) const {
  auto next = contents.begin();
  for (Bytes* buffer : Buffers()) *buffer = *next++;
}

bool AnyCall::WroteOnlyItsResults(const std::vector<Bytes>& before) const {
  const std::vector<Bytes*> buffers = Buffers();
  std::vector<Bytes> expected = before;
  for (size_t p = 0; p < arguments.size(); ++p) {
    if (arguments[p].null || !signature->parameters[p].writes) continue;
    for (const View& view : arguments[p].views) {
      const auto buffer = std::find(buffers.begin(), buffers.end(), view.memory.get());
      unsigned char* const to = expected[buffer - buffers.begin()].data();
      const unsigned char* const from = view.memory->data();
      const size_t size = aclDataTypeSize(view.dtype);
      for (const int64_t position : Layout{view.shape, view.strides, view.offset}.Positions()) {
        const size_t at = view.skipped_bytes + position * size;
        std::memcpy(to + at, from + at, size);
      }
    }
  }
  return Contents() == expected;
}

std::string AnyCall::Describe() const {
  using nlohmann::json;
  const std::vector<Bytes*> buffers = Buffers();
  json call = {
      {"operator", signature->name}, {"wild", has_wild_values}, {"buffers", json::array()}};
  for (const Bytes* buffer : buffers) call["buffers"].push_back(buffer->size());
  for (size_t p = 0; p < arguments.size(); ++p) {
    const Argument& argument = arguments[p];
    json& described = call["arguments"][signature->parameters[p].name];
    if (argument.null) continue;
    described = json::object();
    for (const View& view : argument.views) {
      const auto buffer = std::find(buffers.begin(), buffers.end(), view.memory.get());
      described["views"].push_back(
          {{"dtype", NameOf(view.dtype)},
           {"shape", view.shape},
           {"strides", view.strides},
           {"buffer", view.has_data ? json(buffer - buffers.begin()) : json()},
           {"byte", view.skipped_bytes + view.offset * aclDataTypeSize(view.dtype)}});
    }
    const opsnnArgumentKind kind = signature->parameters[p].kind;
    const bool scalar = kind == OPSNN_SCALAR || kind == OPSNN_SCALAR_LIST;
    for (double number : argument.numbers) {
      if (scalar) number = Round(number, static_cast<aclDataType>(argument.integers[0]));
      char text[32];  // JSON has no NaN.
      std::snprintf(text, sizeof text, "%.17g", number);
      described["numbers"].push_back(text);
    }
    if (scalar || kind == OPSNN_DATA_TYPE) {
      described["dtype"] = NameOf(argument.integers[0]);
    } else if (!argument.integers.empty()) {
      described["integers"] = argument.integers;
    }
  }
  return call.dump();
}

PackedCall::PackedCall(const AnyCall& call)
    : name_(call.signature->name.c_str()), tensors_(call.arguments.size()) {
  for (size_t p = 0; p < call.arguments.size(); ++p) {
    const Signature::Parameter& parameter = call.signature->parameters[p];
    arguments_.push_back({parameter.kind, {}});
    if (!call.arguments[p].null) Add(parameter, call.arguments[p], tensors_[p]);
  }
}

aclnnStatus PackedCall::InferOutputs() const {
  return opsnnInferOutputs(name_, arguments_.data(), arguments_.size());
}

aclnnStatus PackedCall::Plan(uint64_t* workspace_bytes, aclOpExecutor** executor) const {
  return opsnnGetWorkspaceSize(name_, arguments_.data(), arguments_.size(), workspace_bytes,
                               executor);
}

aclnnStatus PackedCall::Run(aclrtStream stream) const {
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
  if (const aclnnStatus status = Plan(&bytes, &executor)) return status;
  // Never more than blocks and rows need. A workspace that is too small is refused.
  Bytes workspace(std::min<uint64_t>(bytes, 64 << 20), 0xff);
  if (const aclnnStatus status = opsnnRun(workspace.data(), workspace.size(), executor, stream))
    return status;
  return aclrtSynchronizeStream(stream) == ACL_SUCCESS ? ACLNN_SUCCESS : ACLNN_ERR_PARAM_INVALID;
}

AnyCall PackedCall::Fitted(AnyCall call) const {
  for (size_t p = 0; p < call.arguments.size(); ++p) {
    if (!call.signature->parameters[p].sized_by_data || tensors_[p].empty()) continue;
    const auto read = [&](auto get) {
      int64_t* values = nullptr;
      uint64_t count = 0;
      Require(get(tensors_[p][0], &values, &count));
      const std::unique_ptr<int64_t[]> owner(values);
      return Dims(values, values + count);
    };
    call.arguments[p].views[0].shape = read(aclGetViewShape);
    call.arguments[p].views[0].strides = read(aclGetViewStrides);
  }
  return call;
}

template <class T>
T* PackedCall::Own(T* created, aclnnStatus (*destroy)(const T*)) {
  owned_.emplace_back(created, destroy);
  return created;
}

void PackedCall::Add(const Signature::Parameter& parameter, const AnyCall::Argument& argument,
                     std::vector<aclTensor*>& tensors) {
  for (const AnyCall::View& view : argument.views) {
    tensors.push_back(
        aclCreateTensor(view.shape.data(), view.shape.size(), view.dtype, view.strides.data(),
                        view.offset, ACL_FORMAT_ND, nullptr, 0,
                        view.has_data ? view.memory->data() + view.skipped_bytes : nullptr));
  }
  std::vector<aclScalar*> scalars;
  for (const double number : argument.numbers) {
    if (parameter.kind == OPSNN_DOUBLE) break;
    const auto dtype = static_cast<aclDataType>(argument.integers[0]);
    uint64_t bits = Encode(number, dtype);
    scalars.push_back(aclCreateScalar(&bits, dtype));
  }
  const Dims& integers = argument.integers;
  bool flags[16] = {};
  auto& value = arguments_.back().value;
  switch (parameter.kind) {
    case OPSNN_TENSOR:
      value.tensor = Own(tensors[0], aclDestroyTensor);
      break;
    case OPSNN_TENSOR_LIST:
      value.tensorList =
          Own(aclCreateTensorList(tensors.data(), tensors.size()), aclDestroyTensorList);
      break;
    case OPSNN_SCALAR:
      value.scalar = Own(scalars[0], aclDestroyScalar);
      break;
    case OPSNN_SCALAR_LIST:
      value.scalarList =
          Own(aclCreateScalarList(scalars.data(), scalars.size()), aclDestroyScalarList);
      break;
    case OPSNN_DOUBLE:
      value.number = argument.numbers[0];
      break;
    case OPSNN_BOOL:
      value.flag = integers[0] != 0;
      break;
    case OPSNN_INT:
      value.integer = integers[0];
      break;
    case OPSNN_DATA_TYPE:
      value.dataType = static_cast<aclDataType>(integers[0]);
      break;
    case OPSNN_STRING:
      value.string = integers[0] >= 0 && integers[0] < std::ssize(parameter.choices)
                         ? parameter.choices[integers[0]].c_str()
                         : "?";
      break;
    case OPSNN_INT_ARRAY:
      value.intArray = Own(aclCreateIntArray(integers.data(), integers.size()), aclDestroyIntArray);
      break;
    case OPSNN_BOOL_ARRAY:
      std::copy(integers.begin(), integers.end(), flags);
      value.boolArray = Own(aclCreateBoolArray(flags, integers.size()), aclDestroyBoolArray);
  }
}

}  // namespace opsnn::test
