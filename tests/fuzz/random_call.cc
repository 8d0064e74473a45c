#include "fuzz/random_call.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <sstream>

#include "acl/acl.h"
#include "support/number.h"

namespace opsnn::test {
namespace {

const Dims kExtremeIntegers = {
    INT64_MIN, INT64_MIN + 1,    INT32_MIN,        -9,       -1, 0, 9, 1000,
    INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX};
const Values kExtremeNumbers = {NAN, HUGE_VAL, -HUGE_VAL, 1e300, -1e300, 1e-320, 0x1p63, -1, 0};

// The numbers between the first pair of brackets.
Dims ShapeIn(const std::string& text) {
  const size_t open = text.find('[');
  std::istringstream numbers(text.substr(open + 1, text.find(']') - open - 1));
  Dims shape;
  for (int64_t dim = 0; numbers >> dim; numbers.ignore()) shape.push_back(dim);
  return shape;
}

// The first and the last element that a view reaches, counted from its offset.
std::pair<int64_t, int64_t> Reach(const AnyCall::View& view) {
  int64_t lowest = 0, highest = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t reach = view.strides[axis] * std::max<int64_t>(view.shape[axis] - 1, 0);
    (reach < 0 ? lowest : highest) += reach;
  }
  return {lowest, highest};
}

}  // namespace

RandomCall::RandomCall(const Signature& op, Choices& choices, Size size)
    : AnyCall{&op, std::vector<Argument>(op.parameters.size())}, choose_(&choices), size_(size) {
  for (auto rank = choose_->Pick<int>({0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 8}); rank > 0; --rank) {
    shape_.push_back(choose_->OneIn(25) ? 0
                     : choose_->OneIn(6)
                         ? 1 + choose_->Below(140)
                         : choose_->Pick<int64_t>({1, 2, 2, 3, 4, 4, 6, 17, 32, 70}));
    if (!Fits(shape_)) shape_.back() = 1;
  }
  if (size == Size::kTiny) {
    shape_.resize(choose_->Pick<size_t>({0, 1, 1, 1, 2, 2, 3, 4}));
    for (int64_t& dim : shape_) dim = choose_->OneIn(4) ? 3 : 1;
  }
  const int64_t steps = size <= Size::kSmall   ? 0
                        : size == Size::kLarge ? 20
                                               : 4 + choose_->Below(12);
  for (int i = 0; !shape_.empty() && i < steps; ++i) {
    Dims grown = shape_;
    int64_t& dim = grown[choose_->Below(std::ssize(grown))];
    dim = dim * (size == Size::kVast && dim < int64_t{1} << 56 ? 32 : 2) + choose_->Below(2);
    if (Fits(grown)) shape_ = grown;
  }
  dtype_ = choose_->Pick<aclDataType>({ACL_FLOAT, ACL_FLOAT, ACL_FLOAT, ACL_BF16, ACL_BF16,
                                       ACL_FLOAT16, ACL_DOUBLE, ACL_INT32, ACL_INT64, ACL_UINT8});
  list_length_ = 1 + choose_->Below(3);
  for (size_t p = 0; p < arguments.size(); ++p) Draw(p);
}

bool RandomCall::Fits(const Dims& shape) const {
  double count = 1;
  for (const int64_t dim : shape) count *= static_cast<double>(std::max<int64_t>(dim, 1));
  return count <= (size_ <= Size::kSmall ? 6000 : size_ == Size::kLarge ? 300000 : 0x1p59);
}

Dims RandomCall::DrawShape() {
  Dims shape = shape_;
  switch (shape.empty() ? choose_->Below(2) : choose_->Below(9)) {
    case 0:
      return Dims(choose_->Below(3), 1);
    case 2:
      return {choose_->Pick(shape)};
    case 3:
      shape.erase(shape.begin() + choose_->Below(std::ssize(shape)));
      break;
    case 4:
      choose_->Shuffle(shape);
      break;
    case 5:
      shape[choose_->Below(std::ssize(shape))] = choose_->Below(4);
      break;
    default:
      break;
  }
  return shape;
}

// Memory comes later, from Place: most views are drawn only to be refused.
AnyCall::View RandomCall::DrawView(aclDataType dtype, const Dims& shape) {
  View view{dtype, shape, Dims(shape.size()), 0, 0, std::make_shared<Bytes>(), false};
  Dims order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const bool dense = choose_->OneIn(2);
  if (!dense && choose_->OneIn(2)) choose_->Shuffle(order);
  int64_t extent = 1;
  for (const int64_t axis : order) {
    const int64_t step =
        extent + (dense || extent > 20000 || size_ == Size::kVast ? 0 : choose_->Below(2));
    view.strides[axis] = !dense && choose_->OneIn(6) ? -step : step;
    extent += step * std::max<int64_t>(shape[axis] - 1, 0);
  }
  return view;
}

// Floats are mostly fit for a root or a probability, and integers for an index.
void RandomCall::Place(View& view) {
  const auto [lowest, highest] = Reach(view);
  const size_t size = aclDataTypeSize(view.dtype);
  view.offset = -lowest;
  view.skipped_bytes = choose_->OneIn(12) ? 1 + choose_->Below(7) : 0;
  view.has_data = true;
  const size_t count = ElementCount(view.shape) == 0 ? 0 : highest - lowest + 1;
  view.memory = std::make_shared<Bytes>(view.skipped_bytes + count * size);

  const bool negatives = choose_->OneIn(3);
  const int64_t integers = view.dtype == ACL_BOOL ? 2 : choose_->Pick<int64_t>({1, 2, 2, 2, 3, 6});
  Choices values(choose_->Below(256));
  uint64_t palette[16];
  for (uint64_t& bits : palette) {
    const double sign = negatives && values.OneIn(2) ? -1 : 1;
    bits = Encode(IsFloat(view.dtype) ? sign * static_cast<double>(1 + values.Below(63)) / 64
                                      : static_cast<double>(values.Below(integers)),
                  view.dtype);
  }
  unsigned char* const bytes = view.memory->data() + view.skipped_bytes;
  uint32_t state = values.Below(1 << 16);
  for (size_t i = 0; i < count; ++i) {
    state = state * 1664525U + 1013904223U;
    std::memcpy(bytes + i * size, &palette[state >> 28U], std::min(size, sizeof *palette));
  }
}

void RandomCall::Draw(size_t p) {
  const Signature::Parameter& parameter = signature->parameters[p];
  const auto dtype = [&] {
    const bool allowed = std::count(parameter.dtypes.begin(), parameter.dtypes.end(), dtype_) > 0;
    return allowed && choose_->Below(8) > 0 ? dtype_ : choose_->Pick(parameter.dtypes);
  };
  const auto small = [&] {
    return choose_->OneIn(4) && !shape_.empty()
               ? choose_->Pick(shape_)
               : choose_->Pick<int64_t>({-1, 0, 0, 1, 1, 1, 2, 2, 3});
  };
  const auto number = [&] {
    return !parameter.defaults.empty() && choose_->OneIn(2)
               ? parameter.defaults[0]
               : choose_->Pick<double>({0, 0.25, 1, 2});
  };
  const bool listed = parameter.kind == OPSNN_TENSOR_LIST || parameter.kind == OPSNN_SCALAR_LIST;
  Argument argument{parameter.optional && parameter.kind != OPSNN_DATA_TYPE && choose_->OneIn(3)};
  for (int64_t i = 0; i < (listed ? list_length_ : 1); ++i) {
    switch (parameter.kind) {
      case OPSNN_TENSOR:
      case OPSNN_TENSOR_LIST:
        argument.views.push_back(DrawView(dtype(), parameter.output ? Dims{} : DrawShape()));
        break;
      case OPSNN_SCALAR:
      case OPSNN_SCALAR_LIST:
        argument.integers = {choose_->OneIn(2) ? dtype_ : ACL_DOUBLE};
        argument.numbers.push_back(number());
        // A default may be negative, which uint8 does not hold.
        if (argument.numbers.back() < 0 && dtype_ == ACL_UINT8) argument.integers = {ACL_DOUBLE};
        break;
      case OPSNN_DOUBLE:
        argument.numbers.push_back(number());
        break;
      case OPSNN_BOOL:
        argument.integers = {choose_->Below(2)};
        break;
      case OPSNN_INT:
        argument.integers = {!parameter.defaults.empty() && choose_->OneIn(2)
                                 ? static_cast<int64_t>(parameter.defaults[0])
                                 : small()};
        break;
      case OPSNN_DATA_TYPE:
        argument.integers = {dtype()};
        break;
      case OPSNN_STRING:
        argument.integers = {choose_->Below(std::ssize(parameter.choices))};
        break;
      case OPSNN_BOOL_ARRAY:
        argument.integers = {choose_->Below(2), choose_->Below(2), choose_->Below(2)};
        break;
      case OPSNN_INT_ARRAY:
        argument.integers.resize(choose_->Pick<size_t>({0, 1, 1, 2, 2, 3, shape_.size()}));
        std::generate(argument.integers.begin(), argument.integers.end(), small);
        if (choose_->OneIn(3)) std::fill(argument.integers.begin(), argument.integers.end(), 1);
        if (choose_->OneIn(6)) argument.integers = DrawShape();
    }
  }
  arguments[p] = argument;
}

// A complaint reads "Operator: argument[position]: expected ..., given ...".
void RandomCall::Repair(const std::string& complaint) {
  const std::string rest = complaint.substr(complaint.find(": ") + 2);
  const std::string name = rest.substr(0, rest.find_first_of("[:"));
  size_t p = 0;
  while (p < arguments.size() && signature->parameters[p].name != name) ++p;
  if (p == arguments.size() || choose_->OneIn(8))
    return Draw(choose_->Below(std::ssize(arguments)));

  if (signature->parameters[p].optional && rest.find("expected null") != std::string::npos) {
    arguments[p].null = true;
    return;
  }
  // Volumes have more axes than a tiny call is drawn with.
  if (size_ == Size::kTiny && (rest.find("rank 5,") != std::string::npos ||
                               rest.find("length of 5,") != std::string::npos)) {
    shape_.resize(5, 1);
  }
  const std::string length_is = "expected a length of ";
  if (const size_t at = rest.find(length_is); at != std::string::npos) {
    const size_t length = std::strtoull(&rest[at + length_is.size()], nullptr, 10);
    const Signature::Parameter& parameter = signature->parameters[p];
    if (length > 0 && length <= 8 && parameter.kind == OPSNN_INT_ARRAY && choose_->Below(4) > 0) {
      return arguments[p].integers.resize(length, choose_->Below(2));
    }
    if (length <= 8 && parameter.output) {
      return arguments[p].views.resize(length, DrawView(ACL_FLOAT, {}));
    }
    if (length > 0 && length <= 8 && !arguments[p].views.empty()) {
      return arguments[p].views.resize(length, DrawView(arguments[p].views[0].dtype, DrawShape()));
    }
    if (parameter.kind == OPSNN_BOOL_ARRAY) return arguments[p].integers.resize(length);
  }
  const size_t expected = rest.find("expected shape [");
  std::vector<View>& views = arguments[p].views;
  if (expected == std::string::npos || !Fits(ShapeIn(rest.substr(expected)))) return Draw(p);
  const size_t position = rest[name.size()] == '[' ? ShapeIn(rest)[0] : 0;
  views[position] = DrawView(views[position].dtype, ShapeIn(rest.substr(expected)));
}

bool RandomCall::MakeValid() {
  for (int attempt = 0; attempt < 100; ++attempt) {
    const PackedCall packed(*this);
    if (packed.InferOutputs() != ACLNN_SUCCESS) {
      Repair(aclGetRecentErrMsg());
      continue;
    }
    for (size_t p = 0; p < arguments.size(); ++p) {
      for (size_t i = 0; signature->parameters[p].output && i < packed.tensors(p).size(); ++i) {
        aclDataType dtype = ACL_FLOAT;
        int64_t* dims = nullptr;
        uint64_t rank = 0;
        aclGetDataType(packed.tensors(p)[i], &dtype);
        aclGetViewShape(packed.tensors(p)[i], &dims, &rank);
        const Dims shape(dims, dims + rank);
        delete[] dims;
        if (!Fits(shape)) return false;
        arguments[p].views[i] = DrawView(dtype, shape);
      }
    }
    if (size_ == Size::kVast) return true;
    for (Argument& argument : arguments) {
      for (View& view : argument.views) Place(view);
    }
    return true;
  }
  return false;
}

void RandomCall::SpoilView(View& view) {
  const std::vector<View>& others = arguments[choose_->Below(std::ssize(arguments))].views;
  const View other = others.empty() ? view : choose_->Pick(others);
  switch (choose_->Below(9)) {
    case 0:
      view = DrawView(view.dtype, DrawShape());
      return Place(view);
    case 1:
      view.dtype =
          std::next(DtypesByName().begin(), choose_->Below(std::ssize(DtypesByName())))->second;
      return Place(view);
    case 2:  // Strides of 0, and elements that meet.
      for (int64_t& stride : view.strides) {
        if (choose_->OneIn(2)) stride = choose_->Pick<int64_t>({0, 0, 0, 1, -1, 2, 3, -7});
      }
      return Place(view);
    case 3:
    case 4:
      view = other;
      return;
    case 5: {  // Anywhere in the other's memory, which grows to hold it.
      const auto [lowest, highest] = Reach(view);
      view.offset = choose_->Pick<int64_t>({0, 0, 1, 2, 17, ElementCount(other.shape)}) - lowest;
      view.skipped_bytes = other.skipped_bytes;
      view.memory = other.memory;
      const size_t needed =
          view.skipped_bytes + (view.offset + highest + 1) * aclDataTypeSize(view.dtype);
      view.memory->resize(std::max(view.memory->size(), needed));
      has_wild_values |= view.dtype != other.dtype;
      return;
    }
    case 6:
      view.has_data = false;
      return;
    case 7: {
      const int64_t at = choose_->Below(std::ssize(view.shape) + 1);
      const int64_t added = choose_->Pick<int64_t>({1, 1, 2, 7});
      view.shape.insert(view.shape.begin() + at, added, 1);
      view.strides.insert(view.strides.begin() + at, added,
                          choose_->Pick<int64_t>({0, 1, -5, 1 << 30}));
      return;
    }
    default: {  // Wild indices, NaN and infinities.
      Choices noise(choose_->Below(256));
      const int64_t gap = choose_->Pick<int64_t>({3, 40, 3000});
      for (size_t i = 0; i < view.memory->size(); i += 1 + noise.Below(gap))
        (*view.memory)[i] = noise.OneIn(3) ? 0xff : noise.Below(256);
      has_wild_values = true;
    }
  }
}

void RandomCall::Spoil() {
  const size_t p = choose_->Below(std::ssize(arguments));
  Argument& argument = arguments[p];
  const opsnnArgumentKind kind = signature->parameters[p].kind;
  const bool listed =
      kind == OPSNN_TENSOR_LIST || kind == OPSNN_SCALAR_LIST || kind == OPSNN_INT_ARRAY;
  const bool pointer =
      kind != OPSNN_DOUBLE && kind != OPSNN_BOOL && kind != OPSNN_INT && kind != OPSNN_DATA_TYPE;
  const auto shorten = [](auto& values) {
    if (!values.empty()) values.pop_back();
  };
  if (pointer && choose_->OneIn(12)) {
    argument.null = true;
  } else if (listed && choose_->OneIn(8)) {
    shorten(argument.views);
    shorten(argument.numbers);
    if (kind == OPSNN_INT_ARRAY) shorten(argument.integers);
  } else if (!argument.numbers.empty()) {
    argument.numbers.back() = choose_->Pick(kExtremeNumbers);
    if (!argument.integers.empty()) argument.integers = {ACL_DOUBLE};
    has_wild_values = true;
  } else if (kind == OPSNN_DATA_TYPE) {
    argument.integers = {choose_->Below(40) - 2};
  } else if (!argument.views.empty()) {
    SpoilView(argument.views[choose_->Below(std::ssize(argument.views))]);
  } else if (!argument.integers.empty() && kind != OPSNN_SCALAR_LIST) {
    argument.integers[choose_->Below(std::ssize(argument.integers))] =
        choose_->Pick(kExtremeIntegers);
  }
}

std::vector<AnyCall> CallsThatRun(const Signature& op, int count, Size size) {
  std::vector<AnyCall> calls;
  for (int seed = 0; std::ssize(calls) < count && seed < 400; ++seed) {
    Choices choices(std::hash<std::string>()(op.name) + seed);
    RandomCall call(op, choices, size);
    if (!call.MakeValid()) continue;
    const std::vector<Bytes> before = call.Contents();
    if (PackedCall(call).Run() != ACLNN_SUCCESS) continue;
    // One that changes nothing shows little, but TransMatmulWeight has no other kind.
    if (call.Contents() == before && seed < 200) continue;
    call.Restore(before);
    calls.push_back(call);
  }
  return calls;
}

}  // namespace opsnn::test
