#include "binder.h"

#include <bit>
#include <cstdlib>

#include "arguments.h"

namespace opsnn::python {

Binder::Binder(const Definition& definition, std::span<PyObject* const> values) : op_(definition) {
  layout_.reserve(128);
  addresses_.reserve(16);
  holders_.reserve(16);
  BindAll(values);
  while (!lengths_.empty() && LearnLength()) {
    layout_.clear();
    addresses_.clear();
    lead_dtypes_.clear();
    BindAll(values);
  }
}

// The library says how many parts it makes by refusing a list of any other length.
bool Binder::LearnLength() {
  constexpr size_t kLongest = 1 << 24;
  try {
    const Arguments trial(*this);
  } catch (const std::invalid_argument& refusal) {
    const std::string_view text = refusal.what();
    for (auto& [p, length] : lengths_) {
      const std::string start = std::string(" ") + nb::cast<const char*>(op_.parameters[p].name) +
                                ": expected a length of ";
      const size_t at = text.find(start);
      if (at == std::string_view::npos) continue;
      const size_t wanted = std::strtoull(&text[at + start.size()], nullptr, 10);
      return wanted <= kLongest && std::exchange(length, wanted) != wanted;
    }
  }
  return false;
}

size_t Binder::LengthOf(int p) {
  if (op_.lead != Parameter::kNone && op_.parameters[op_.lead].is_list() && !op_.regroups)
    return lead_dtypes_.size();
  const auto known = std::ranges::find(lengths_, p, &std::pair<int, size_t>::first);
  return known != lengths_.end() ? known->second : lengths_.emplace_back(p, 1).second;
}

void Binder::BindAll(std::span<PyObject* const> values) {
  for (int p = 0; p < std::ssize(values); ++p) {
    // A tensor's presence can be a condition of one that is bound before it.
    PyObject* const value = values[p];
    const bool is_empty = (PyList_Check(value) || PyTuple_Check(value)) && Py_SIZE(value) == 0;
    const bool is_left_out = value == Py_False && op_.parameters[p].output;
    bound_[p] = {.value = value,
                 .on = value != Py_None && !is_empty && !is_left_out,
                 .repeats = Parameter::kNone};
  }
  for (const int p : op_.binding_order) {
    bound_[p].first_word = layout_.size();
    bound_[p].first_address = addresses_.size();
    try {
      Bind(p);
    } catch (const nb::python_error& error) {
      RethrowNamed(p, error);
    }
    bound_[p].end_word = layout_.size();
    position_ = Parameter::kNone;
  }
  layout_.push_back(static_cast<int64_t>(made_));
  layout_.push_back(static_cast<int64_t>(like_lead_));
}

void Binder::RethrowNamed(int p, const nb::python_error& error) const {
  const bool of_type = error.matches(PyExc_TypeError);
  if (!of_type && !error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
  Refuse(of_type ? PyExc_TypeError : PyExc_ValueError,
         position_ == Parameter::kNone ? "{0}: {1}: {3}" : "{}: {}[{}]: {}", op_.name.c_str(),
         op_.parameters[p].name, position_, error.value());
}

void Binder::Bind(int p) {
  const Parameter& param = op_.parameters[p];
  Bound& bound = bound_[p];
  if (bound.value == Py_None && param.output && IsUsed(param)) {
    made_ |= uint64_t{1} << p;
    const size_t count = param.is_list() ? LengthOf(p) : 1;
    layout_.push_back(static_cast<int64_t>(count));
    for (size_t i = 0; i < count; ++i) Append({.dtype = ACL_FLOAT});
    return;
  }
  if (bound.value == Py_False && param.output && param.optional) bound.value = Py_None;
  if (bound.value == Py_None && param.may_be_absent()) return layout_.push_back(kAbsent);

  const bool written = param.writes && IsUsed(param) && IsOn(param.written_if);
  if (!param.is_list()) {
    layout_.push_back(1);
    if (param.is_tensor()) return BindTensor(p, bound.value, written);
    bound.on = BindAttribute(p, bound.value);
    return;
  }
  const nb::tuple members = MembersOf(p);
  bound.members = holders_.emplace_back(members).ptr();
  bound.on = !ItemsOf(members).empty();
  if (param.is_tensor() && RepeatList(p, written)) return;
  layout_.push_back(static_cast<int64_t>(members.size()));
  for (const nb::handle member : ItemsOf(members)) {
    ++position_;
    if (param.is_tensor()) {
      BindTensor(p, member, written);
    } else if (BindAttribute(p, member) && position_ < 63) {
      bound.on |= uint64_t{2} << position_;
    }
  }
}

// A copy, since another thread may empty the caller's list while this one computes.
nb::tuple Binder::MembersOf(int p) const {
  const nb::handle value = bound_[p].value;
  const opsnnArgumentKind kind = op_.parameters[p].kind;
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) return nb::tuple(value);
  if (kind == OPSNN_INT_ARRAY && PlainNumber(value).is_valid()) return nb::make_tuple(value);
  if (kind != OPSNN_TENSOR_LIST && PyRange_Check(value.ptr())) return nb::tuple(value);
  if (kind != OPSNN_TENSOR_LIST && IsNumpyArray(value)) {
    const bool is_flat = nb::cast<int>(value.attr("ndim")) < 2;
    return is_flat ? nb::tuple(value.attr("ravel")()) : nb::make_tuple(value);
  }
  const char* noun = kind == OPSNN_TENSOR_LIST   ? "arrays"
                     : kind == OPSNN_SCALAR_LIST ? "numbers"
                     : kind == OPSNN_INT_ARRAY   ? "integers"
                                                 : "flags";
  Refuse(PyExc_TypeError, "expected a list of {}, given {}", noun, TypeName(value));
}

// Binds a lone value or a member, and returns whether it is on.
bool Binder::BindAttribute(int p, nb::handle value) {
  const Parameter& param = op_.parameters[p];
  switch (param.kind) {
    case OPSNN_DOUBLE:
      return std::bit_cast<double>(layout_.emplace_back(std::bit_cast<int64_t>(ToDouble(value)))) !=
             0;
    case OPSNN_INT:
    case OPSNN_INT_ARRAY:
      return layout_.emplace_back(ToInteger(value)) != 0;
    case OPSNN_BOOL:
    case OPSNN_BOOL_ARRAY:
      return layout_.emplace_back(ToFlag(value)) != 0;
    case OPSNN_STRING:
      return layout_.emplace_back(ToChoice(param, value)) != 0;
    case OPSNN_DATA_TYPE:
      layout_.push_back(ToDType(value));
      return true;
    default:
      if (const auto z = op_.takes_complex ? ComplexNumber(value) : std::nullopt) {
        layout_.insert(layout_.end(), {ACL_COMPLEX128, std::bit_cast<int64_t>(z->real()),
                                       std::bit_cast<int64_t>(z->imag())});
        return true;
      }
      const StoredNumber number = Store(p, value);
      layout_.push_back(number.dtype);
      layout_.push_back(static_cast<int64_t>(number.bits));
      return param.optional || number.value != 0;
  }
}

void Binder::BindTensor(int p, nb::handle value, bool written) {
  const Parameter& param = op_.parameters[p];
  ArrayView view;
  Library library = Library::kNumpy;
  if (IsNumpyArray(value)) {
    ReadNumpy(value, written, view);
  } else if (IsTorchTensor(value)) {
    library = Library::kTorch;
    torch_.Read(value, view, holders_);
    if (written) torch_.WillWrite(value);
  } else if (!param.has_elements && !written && PlainNumber(value).is_valid()) {
    StoredNumber& number = numbers_.emplace_front(Store(p, value));
    if (op_.promotes && !param.is_list() && param.dtypes == 0) like_lead_ |= uint64_t{1} << p;
    return Append({.data = &number.bits, .dtype = number.dtype});
  } else if (nb::isinstance<GraphValue>(value)) {
    auto& member = nb::cast<GraphValue&>(value);
    view = {.data = &member.number, .dtype = member.dtype};
  } else if (nb::isinstance<WithoutData>(value)) {
    auto& [dtype, shape] = nb::cast<WithoutData&>(value);
    CheckRank(static_cast<int>(shape.size()));
    FromDLPack({.ndim = static_cast<int>(shape.size()), .shape = shape.data()}, view);
    view.dtype = dtype;
  } else {
    library = Library::kOther;
    ReadDLPack(value, written, view, holders_);
  }
  if (p == op_.lead) lead_dtypes_.push_back(view.dtype);
  if (p < first_.parameter) first_ = {p, value, library};
  Append(view);
}

void Binder::Append(const ArrayView& view) {
  layout_.push_back(view.dtype);
  layout_.push_back(view.rank);
  for (int axis = 0; axis < view.rank; ++axis) layout_.push_back(view.dims[axis]);
  for (int axis = 0; axis < view.rank; ++axis) layout_.push_back(view.strides[axis]);
  addresses_.push_back(view.data);
}

// A list of torch tensors that is both input and output is read once.
bool Binder::RepeatList(int p, bool written) {
  const auto members = ItemsOf(bound_[p].members);
  for (int q = 0; q < p; ++q) {
    const Bound& earlier = bound_[q];
    if (earlier.members == nullptr || earlier.value != bound_[p].value || members.empty() ||
        !std::ranges::equal(ItemsOf(earlier.members), members) || !op_.parameters[q].is_tensor() ||
        !std::ranges::all_of(members, IsTorchTensor)) {
      continue;
    }
    for (size_t w = earlier.first_word; w < earlier.end_word; ++w) layout_.push_back(layout_[w]);
    for (const nb::handle tensor : members) {
      addresses_.push_back(addresses_[earlier.first_address + ++position_]);
      if (written) torch_.WillWrite(tensor);
    }
    bound_[p].repeats = q;
    return true;
  }
  return false;
}

// At the current position. Float64 if the lead is at fault, which the library will then say.
aclDataType Binder::LeadDType() const {
  const size_t position = std::max(position_, 0);
  if (position >= lead_dtypes_.size()) return ACL_DOUBLE;
  const aclDataType dtype = lead_dtypes_[position];
  return (op_.dtypes & SetOf(dtype)) != 0 ? dtype : ACL_DOUBLE;
}

StoredNumber Binder::Store(int p, nb::handle value) const {
  const Parameter& param = op_.parameters[p];
  const nb::object number = ToNumber(value);
  const aclDataType lead = param.dtypes == 0 ? LeadDType() : ACL_DOUBLE;
  return Coefficient(number, BestDType(op_, param, number, lead));
}

void Binder::Allocate(std::span<const WithoutData> tensors) {
  auto next = tensors.begin();
  for (const int p : op_.outputs) {
    if (!is_made(p)) continue;
    const auto allocate = [&](size_t i) {
      const auto& [dtype, shape] = *next++;
      void*& data = addresses_[bound_[p].first_address + i];
      return first_.library == Library::kTorch ? AllocateTorch(dtype, shape, first_.array, data)
                                               : AllocateNumpy(dtype, shape, data);
    };
    try {
      const bool is_list = op_.parameters[p].is_list();
      bound_[p].value =
          holders_.emplace_back(is_list ? ListOf(count_of(p), allocate) : allocate(0)).ptr();
    } catch (const nb::python_error& error) {
      RethrowNamed(p, error);
    }
  }
}

nb::object Binder::Finish() {
  torch_.MarkWritten();
  const auto result = [&](size_t output) -> nb::object {
    const int p = op_.outputs[output];
    const nb::handle value = bound_[p].value;
    if (first_.library != Library::kOther || !is_made(p)) return nb::borrow(value);
    if (!op_.parameters[p].is_list()) return InLibraryOf(first_.array, value);
    return ListOf(count_of(p), [&](size_t i) { return InLibraryOf(first_.array, value[i]); });
  };
  if (op_.outputs.size() <= 1) return op_.outputs.empty() ? nb::none() : result(0);
  return TupleOf(op_.outputs.size(), result);
}

}  // namespace opsnn::python
