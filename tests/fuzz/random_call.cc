#include "fuzz/random_call.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

#include "acl/acl.h"
#include "support/number.h"

namespace opsnn::test {
namespace {

const std::map<std::string, aclDataType> kDtypes = {
    {"float32", ACL_FLOAT},  {"float16", ACL_FLOAT16},    {"bfloat16", ACL_BF16},
    {"float64", ACL_DOUBLE}, {"int8", ACL_INT8},          {"int16", ACL_INT16},
    {"int32", ACL_INT32},    {"int64", ACL_INT64},        {"uint8", ACL_UINT8},
    {"uint16", ACL_UINT16},  {"uint32", ACL_UINT32},      {"uint64", ACL_UINT64},
    {"bool", ACL_BOOL},      {"complex64", ACL_COMPLEX64}};

const std::vector<std::string> kKinds = {"tensor", "tensor_list", "scalar",     "double",
                                         "bool",   "int",         "int_array",  "bool_array",
                                         "dtype",  "string",      "scalar_list"};

const Dims kExtremeIntegers = {
    INT64_MIN, INT64_MIN + 1,    INT32_MIN,        -9,       -1, 0, 9, 1000,
    INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX};
const Values kExtremeNumbers = {NAN, HUGE_VAL, -HUGE_VAL, 1e300, -1e300, 1e-320, 0x1p63, -1, 0};

bool IsFloat(aclDataType dtype) {
  return dtype == ACL_FLOAT || dtype == ACL_FLOAT16 || dtype == ACL_BF16 || dtype == ACL_DOUBLE;
}

// The numbers between the first pair of brackets.
Dims ShapeIn(const std::string& text) {
  const size_t open = text.find('[');
  std::istringstream numbers(text.substr(open + 1, text.find(']') - open - 1));
  Dims shape;
  for (int64_t dim = 0; numbers >> dim; numbers.ignore()) shape.push_back(dim);
  return shape;
}

bool IsSmall(const Dims& shape) {
  double count = 1;
  for (const int64_t dim : shape) count *= static_cast<double>(std::max<int64_t>(dim, 1));
  return count <= 20000;
}

}  // namespace

std::vector<Signature> AllSignatures() {
  const char* text = nullptr;
  opsnnDescribeOperators(&text);
  std::vector<Signature> all;
  for (const nlohmann::json& op : nlohmann::json::parse(text)) {
    Signature& signature = all.emplace_back(Signature{op["name"]});
    for (const nlohmann::json& param : op["params"]) {
      const auto kind = std::find(kKinds.begin(), kKinds.end(), param["kind"].get<std::string>());
      Parameter& parameter = signature.parameters.emplace_back(
          Parameter{param["name"],
                    static_cast<opsnnArgumentKind>(kind - kKinds.begin()),
                    param["output"],
                    param["writes"],
                    param["optional"],
                    {},
                    param["choices"]});
      for (const std::string name : param["dtypes"].empty() ? op["dtypes"] : param["dtypes"]) {
        if (kDtypes.contains(name)) parameter.dtypes.push_back(kDtypes.at(name));
      }
      if (!param["default"].is_null()) parameter.defaults.push_back(param["default"]);
    }
  }
  return all;
}

// The arguments in their C form.
class RandomCall::Packed {
 public:
  explicit Packed(const RandomCall& call) : tensors_(call.arguments_.size()) {
    for (size_t p = 0; p < call.arguments_.size(); ++p) {
      const Parameter& parameter = call.signature_.parameters[p];
      all.push_back({parameter.kind, {}});
      if (!call.arguments_[p].null) Add(parameter, call.arguments_[p], tensors_[p]);
    }
  }
  Packed(const Packed&) = delete;
  Packed& operator=(const Packed&) = delete;
  ~Packed() {
    for (const auto& destroy : destroyers_) destroy();
  }

  const std::vector<aclTensor*>& tensors(size_t p) const { return tensors_[p]; }

  std::vector<opsnnArgument> all;

 private:
  template <class T>
  T* Own(T* created, aclnnStatus (*destroy)(const T*)) {
    destroyers_.emplace_back([=] { destroy(created); });
    return created;
  }

  void Add(const Parameter& parameter, const Argument& argument, std::vector<aclTensor*>& tensors) {
    for (const View& view : argument.views) {
      tensors.push_back(aclCreateTensor(view.shape.data(), view.shape.size(), view.dtype,
                                        view.strides.data(), view.offset, ACL_FORMAT_ND, nullptr, 0,
                                        view.memory->data()));
    }
    std::vector<aclScalar*> scalars;
    for (const double number : argument.numbers) {
      if (parameter.kind == OPSNN_DOUBLE) break;
      const auto dtype = static_cast<aclDataType>(argument.integers[0]);
      uint64_t bits = Encode(IsFloat(dtype) || std::abs(number) < 1e18 ? number : 0, dtype);
      scalars.push_back(aclCreateScalar(&bits, dtype));
    }
    const Dims& integers = argument.integers;
    bool flags[16] = {};
    auto& value = all.back().value;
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
        value.intArray =
            Own(aclCreateIntArray(integers.data(), integers.size()), aclDestroyIntArray);
        break;
      case OPSNN_BOOL_ARRAY:
        std::copy(integers.begin(), integers.end(), flags);
        value.boolArray = Own(aclCreateBoolArray(flags, integers.size()), aclDestroyBoolArray);
    }
  }

  std::vector<std::vector<aclTensor*>> tensors_;
  std::vector<std::function<void()>> destroyers_;
};

RandomCall::RandomCall(const Signature& signature, uint64_t seed)
    : signature_(signature), random_(seed), arguments_(signature.parameters.size()) {
  for (int64_t rank = Pick<int64_t>({0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 8}); rank > 0; --rank) {
    shape_.push_back(Below(25) == 0 ? 0 : Pick<int64_t>({1, 2, 2, 3, 4, 4, 6, 17, 32, 70}));
    if (!IsSmall(shape_)) shape_.back() = 1;
  }
  dtype_ = Pick<aclDataType>(
      {ACL_FLOAT, ACL_FLOAT, ACL_BF16, ACL_FLOAT16, ACL_DOUBLE, ACL_INT32, ACL_UINT8});
  list_length_ = 1 + Below(3);
  for (size_t p = 0; p < arguments_.size(); ++p) Draw(p);
}

Dims RandomCall::DrawShape() {
  Dims shape = shape_;
  switch (shape.empty() ? Below(2) : Below(9)) {
    case 0:
      return Dims(Below(3), 1);
    case 2:
      return {Pick(shape)};
    case 3:
      shape.erase(shape.begin() + Below(std::ssize(shape)));
      break;
    case 4:
      std::shuffle(shape.begin(), shape.end(), random_);
      break;
    case 5:
      shape[Below(std::ssize(shape))] = Below(4);
      break;
    default:
      break;
  }
  return shape;
}

RandomCall::View RandomCall::DrawView(aclDataType dtype, const Dims& shape) {
  View view{dtype, shape, Dims(shape.size()), 0};
  Dims order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const bool dense = Below(2) == 0;
  if (!dense) std::shuffle(order.begin(), order.end(), random_);
  int64_t extent = 1;
  for (const int64_t axis : order) {
    const int64_t step = extent + (dense || extent > 20000 ? 0 : Below(2));
    const int64_t reach = step * std::max<int64_t>(shape[axis] - 1, 0);
    const bool reversed = !dense && Below(6) == 0;
    view.strides[axis] = reversed ? -step : step;
    view.offset += reversed ? reach : 0;
    extent += reach;
  }
  // Floats that are fit for a root or a probability, and integers for an index.
  const size_t size = aclDataTypeSize(dtype);
  view.memory = std::make_shared<Bytes>(ElementCount(shape) == 0 ? 0 : extent * size);
  uint64_t palette[4];
  for (uint64_t& bits : palette)
    bits = Encode(IsFloat(dtype) ? (1 + Below(7)) / 8.0 : Below(3) == 2 ? 1 : 0, dtype);
  unsigned char* const bytes = view.memory->data();
  for (size_t at = 0, end = view.memory->size(); at < end; at += size) {
    std::memcpy(bytes + at, &palette[at * 2654435761U >> 20 & 3U], size);
  }
  return view;
}

void RandomCall::Draw(size_t p) {
  const Parameter& parameter = signature_.parameters[p];
  const auto dtype = [&] {
    const bool allowed = std::count(parameter.dtypes.begin(), parameter.dtypes.end(), dtype_) > 0;
    return allowed && Below(8) > 0 ? dtype_ : Pick(parameter.dtypes);
  };
  const auto small = [&] {
    return Below(4) == 0 && !shape_.empty() ? Pick(shape_)
                                            : Pick<int64_t>({-1, 0, 0, 1, 1, 1, 2, 2, 3});
  };
  const auto number = [&] {
    return !parameter.defaults.empty() && Below(2) == 0 ? parameter.defaults[0]
                                                        : Pick<double>({0, 0.25, 1, 2});
  };
  const bool listed = parameter.kind == OPSNN_TENSOR_LIST || parameter.kind == OPSNN_SCALAR_LIST;
  Argument argument{parameter.optional && parameter.kind != OPSNN_DATA_TYPE && Below(3) == 0};
  for (int64_t i = 0; i < (listed ? list_length_ : 1); ++i) {
    switch (parameter.kind) {
      case OPSNN_TENSOR:
      case OPSNN_TENSOR_LIST:
        argument.views.push_back(DrawView(dtype(), parameter.output ? Dims{} : DrawShape()));
        break;
      case OPSNN_SCALAR:
      case OPSNN_SCALAR_LIST:
        argument.integers = {Below(2) == 0 ? dtype_ : ACL_DOUBLE};
        [[fallthrough]];
      case OPSNN_DOUBLE:
        argument.numbers.push_back(number());
        break;
      case OPSNN_BOOL:
        argument.integers = {Below(2)};
        break;
      case OPSNN_INT:
        argument.integers = {!parameter.defaults.empty() && Below(2) == 0
                                 ? static_cast<int64_t>(parameter.defaults[0])
                                 : small()};
        break;
      case OPSNN_DATA_TYPE:
        argument.integers = {dtype()};
        break;
      case OPSNN_STRING:
        argument.integers = {Below(std::ssize(parameter.choices))};
        break;
      case OPSNN_BOOL_ARRAY:
        argument.integers = {Below(2), Below(2), Below(2)};
        break;
      case OPSNN_INT_ARRAY:
        argument.integers.resize(Pick<size_t>({0, 1, 1, 2, 2, 3, shape_.size()}));
        std::generate(argument.integers.begin(), argument.integers.end(), small);
        if (Below(3) == 0) std::fill(argument.integers.begin(), argument.integers.end(), 1);
        if (Below(6) == 0) argument.integers = DrawShape();
    }
  }
  arguments_[p] = argument;
}

// A complaint reads "Operator: argument[position]: expected ..., given ...".
void RandomCall::Repair(const std::string& complaint) {
  const std::string rest = complaint.substr(complaint.find(": ") + 2);
  const std::string name = rest.substr(0, rest.find_first_of("[:"));
  size_t p = 0;
  while (p < arguments_.size() && signature_.parameters[p].name != name) ++p;
  if (p == arguments_.size() || Below(8) == 0) return Draw(Below(std::ssize(arguments_)));

  const size_t expected = rest.find("expected shape [");
  std::vector<View>& views = arguments_[p].views;
  if (expected == std::string::npos || !IsSmall(ShapeIn(rest.substr(expected)))) return Draw(p);
  const size_t position = rest[name.size()] == '[' ? ShapeIn(rest)[0] : 0;
  views[position] = DrawView(views[position].dtype, ShapeIn(rest.substr(expected)));
}

bool RandomCall::MakeValid() {
  for (int attempt = 0; attempt < 100; ++attempt) {
    const Packed packed(*this);
    if (opsnnInferOutputs(signature_.name.c_str(), packed.all.data(), packed.all.size()) != 0) {
      Repair(aclGetRecentErrMsg());
      continue;
    }
    for (size_t p = 0; p < arguments_.size(); ++p) {
      for (size_t i = 0; signature_.parameters[p].output && i < packed.tensors(p).size(); ++i) {
        aclDataType dtype = ACL_FLOAT;
        int64_t* dims = nullptr;
        uint64_t rank = 0;
        aclGetDataType(packed.tensors(p)[i], &dtype);
        aclGetViewShape(packed.tensors(p)[i], &dims, &rank);
        const Dims shape(dims, dims + rank);
        delete[] dims;
        if (!IsSmall(shape)) return false;
        arguments_[p].views[i] = DrawView(dtype, shape);
      }
    }
    return true;
  }
  return false;
}

void RandomCall::Spoil(uint64_t seed) {
  random_.seed(random_() + seed);
  const size_t p = Below(std::ssize(arguments_));
  Argument& argument = arguments_[p];
  const opsnnArgumentKind kind = signature_.parameters[p].kind;
  if (Below(12) == 0) {
    argument.null = true;
  } else if (!argument.numbers.empty()) {
    argument.numbers.back() = Pick(kExtremeNumbers);
    if (!argument.integers.empty()) argument.integers = {ACL_DOUBLE};
  } else if (kind == OPSNN_DATA_TYPE) {
    argument.integers = {Below(40) - 2};
  } else if (!argument.integers.empty()) {
    argument.integers[Below(std::ssize(argument.integers))] = Pick(kExtremeIntegers);
  } else if (!argument.views.empty()) {
    View& view = argument.views[Below(std::ssize(argument.views))];
    const std::vector<View>& others = arguments_[Below(std::ssize(arguments_))].views;
    switch (Below(5)) {
      case 0:
        view = DrawView(view.dtype, DrawShape());
        break;
      case 1:
        view = DrawView(std::next(kDtypes.begin(), Below(std::ssize(kDtypes)))->second, view.shape);
        break;
      case 2:
        view.strides.assign(view.shape.size(), 0);
        break;
      case 3:
        view = others.empty() ? view : others[0];
        break;
      default:  // Wild indices, NaN and infinities.
        for (size_t i = 0; i < view.memory->size(); i += 1 + Below(3))
          (*view.memory)[i] = random_();
    }
  }
}

aclnnStatus RandomCall::Run() const {
  const Packed packed(*this);
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
  const aclnnStatus status = opsnnGetWorkspaceSize(signature_.name.c_str(), packed.all.data(),
                                                   packed.all.size(), &bytes, &executor);
  if (status != ACLNN_SUCCESS) return status;
  // Never more than blocks and rows need. A workspace that is too small is refused.
  Bytes workspace(std::min<uint64_t>(bytes, 64 << 20), 0xff);
  return opsnnRun(workspace.data(), workspace.size(), executor, nullptr);
}

std::vector<Bytes> RandomCall::Contents(bool inputs_only) const {
  std::vector<const Bytes*> written;
  for (size_t p = 0; inputs_only && p < arguments_.size(); ++p) {
    for (const View& view : arguments_[p].views) {
      if (signature_.parameters[p].writes) written.push_back(view.memory.get());
    }
  }
  std::vector<Bytes> contents;
  for (const Argument& argument : arguments_) {
    for (const View& view : argument.views) {
      if (std::count(written.begin(), written.end(), view.memory.get()) == 0)
        contents.push_back(*view.memory);
    }
  }
  return contents;
}

void RandomCall::Restore(const std::vector<Bytes>& contents) const {
  auto next = contents.begin();
  for (const Argument& argument : arguments_) {
    for (const View& view : argument.views) *view.memory = *next++;
  }
}

std::string RandomCall::Describe() const {
  std::ostringstream text;
  const auto show = [&](const auto& values) { text << nlohmann::json(values).dump(); };
  text << signature_.name;
  for (size_t p = 0; p < arguments_.size(); ++p) {
    const Argument& argument = arguments_[p];
    text << "\n  " << signature_.parameters[p].name << (argument.null ? " is null" : " ");
    if (argument.null) continue;
    for (const View& view : argument.views) {
      text << "dtype " << view.dtype << " ";
      show(view.shape);
      show(view.strides);
    }
    for (const double number : argument.numbers) text << number << " ";
    if (!argument.integers.empty()) show(argument.integers);
  }
  return text.str();
}

}  // namespace opsnn::test
