#include "binder.h"

namespace opsnn::python {

Binder::Binder(const Definition& op, std::span<PyObject* const> values)
    : op_(op), count_(op.parameters.size()) {
  holders_.reserve(16);
  for (int p = 0; p < std::ssize(values); ++p) {
    values_[p] = values[p];
    members_[p] = nullptr;
    arguments_[p] = {op.parameters[p].kind, {}};
    NoteWhetherGiven(p);
  }
  for (const int p : op.binding_order) {
    try {
      if (op.parameters[p].is_tensor()) {
        BindTensors(p);
      } else {
        on_[p] = BindAttribute(p);
      }
    } catch (const nb::python_error& error) {
      RethrowNamed(p, error);
    }
  }
}

void Binder::RethrowNamed(int p, const nb::python_error& error) const {
  const bool of_type = error.matches(PyExc_TypeError);
  if (!of_type && !error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
  Refuse(of_type ? PyExc_TypeError : PyExc_ValueError,
         position_ == Parameter::kNone ? "{0}: {1}: {3}" : "{}: {}[{}]: {}", op_.name.c_str(),
         op_.parameters[p].name, position_, error.value());
}

// A tensor's presence can be a condition of one that is bound before it.
void Binder::NoteWhetherGiven(int p) {
  const Parameter& param = op_.parameters[p];
  PyObject*& value = values_[p];
  if (value == Py_False && param.output && param.optional) {
    left_out_ |= uint64_t{1} << p;
    value = Py_None;
  }
  const bool is_empty = (PyList_Check(value) || PyTuple_Check(value)) && Py_SIZE(value) == 0;
  on_[p] = value != Py_None && !is_empty;
}

// A copy, since another thread may empty the caller's list while this one computes.
nb::tuple Binder::MembersOf(int p, const char* noun) {
  const nb::handle value = values_[p];
  const opsnnArgumentKind kind = op_.parameters[p].kind;
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) return nb::tuple(value);
  if (kind == OPSNN_INT_ARRAY && PlainNumber(value).is_valid()) return nb::make_tuple(value);
  if (kind != OPSNN_TENSOR_LIST && PyRange_Check(value.ptr())) return nb::tuple(value);
  if (kind != OPSNN_TENSOR_LIST && IsNumpyArray(value)) {
    const bool is_flat = nb::cast<int>(value.attr("ndim")) < 2;
    return is_flat ? nb::tuple(value.attr("ravel")()) : nb::make_tuple(value);
  }
  Refuse(PyExc_TypeError, "expected a list of {}, given {}", noun, TypeName(value));
}

template <class Convert>
auto Binder::ConvertEach(const nb::tuple& members, const Convert& convert) {
  std::vector<decltype(convert(nb::handle()))> converted;
  converted.reserve(members.size());
  for (const nb::handle member : ItemsOf(members)) {
    ++position_;
    converted.push_back(convert(member));
  }
  position_ = Parameter::kNone;
  return converted;
}

// Returns its bits for on_.
uint64_t Binder::BindAttribute(int p) {
  const Parameter& param = op_.parameters[p];
  const nb::handle value = values_[p];
  auto& bound = arguments_[p].value;
  if (param.kind == OPSNN_DOUBLE) return (bound.number = ToDouble(value)) != 0;
  if (param.kind == OPSNN_INT) return (bound.integer = ToInteger(value)) != 0;
  if (param.kind == OPSNN_BOOL) return bound.flag = ToFlag(value);
  if (value.is_none() && param.optional) {
    if (param.kind == OPSNN_DATA_TYPE) bound.dataType = ACL_DT_UNDEFINED;
    return 0;
  }
  const auto to_scalar = [](StoredNumber number) {
    return Own(aclCreateScalar(&number.bits, number.dtype));
  };
  switch (param.kind) {
    case OPSNN_DATA_TYPE:
      bound.dataType = ToDType(value);
      return 1;
    case OPSNN_STRING: {
      const size_t choice = ToChoice(param, value);
      bound.string = PyUnicode_AsUTF8(ItemsOf(param.choices)[choice]);
      return choice > 0;
    }
    case OPSNN_SCALAR: {
      const StoredNumber number = Store(p, value);
      bound.scalar = descriptors_.Keep(to_scalar(number));
      return param.optional || number.value != 0;
    }
    case OPSNN_SCALAR_LIST: {
      auto scalars = ConvertEach(MembersOf(p, "numbers"),
                                 [&](nb::handle member) { return to_scalar(Store(p, member)); });
      bound.scalarList = descriptors_.Keep(ToList(scalars, /*even_empty=*/true));
      return !scalars.empty();
    }
    case OPSNN_INT_ARRAY: {
      const std::vector<int64_t> integers = ConvertEach(MembersOf(p, "integers"), ToInteger);
      bound.intArray = descriptors_.Keep(Own(aclCreateIntArray(integers.data(), integers.size())));
      return !integers.empty();
    }
    default: {
      const std::vector<bool> flags = ConvertEach(MembersOf(p, "flags"), ToFlag);
      const auto unpacked = std::make_unique<bool[]>(flags.size());
      std::copy(flags.begin(), flags.end(), unpacked.get());
      bound.boolArray = descriptors_.Keep(Own(aclCreateBoolArray(unpacked.get(), flags.size())));
      uint64_t bits = !flags.empty();
      for (size_t i = 0; i < flags.size() && i < 63; ++i) bits |= uint64_t{flags[i]} << (i + 1);
      return bits;
    }
  }
}

void Binder::BindTensors(int p) {
  const Parameter& param = op_.parameters[p];
  if (values_[p] == Py_None && (param.optional || param.output)) return;
  const bool written = param.writes && IsUsed(param) && IsOn(param.written_if);
  if (param.kind == OPSNN_TENSOR) {
    arguments_[p].value.tensor = descriptors_.Keep(ToTensor(p, values_[p], written));
    return;
  }
  const nb::tuple members = MembersOf(p, "arrays");
  members_[p] = holders_.emplace_back(members).ptr();
  if (ShareList(p, written)) return;
  auto tensors = ConvertEach(members, [&](nb::handle each) { return ToTensor(p, each, written); });
  arguments_[p].value.tensorList = descriptors_.Keep(ToList(tensors, /*even_empty=*/true));
}

// A list of torch tensors that is both input and output is read once.
bool Binder::ShareList(int p, bool written) {
  const auto members = nb::borrow<nb::tuple>(members_[p]);
  for (int earlier = 0; earlier < p; ++earlier) {
    if (members_[earlier] == nullptr || values_[earlier] != values_[p] ||
        !std::ranges::equal(ItemsOf(nb::borrow<nb::tuple>(members_[earlier])), ItemsOf(members)) ||
        !std::ranges::all_of(ItemsOf(members), IsTorchTensor)) {
      continue;
    }
    for (const nb::handle tensor : ItemsOf(members)) {
      ++position_;
      if (written) torch_.WillWrite(tensor);
    }
    position_ = Parameter::kNone;
    arguments_[p] = arguments_[earlier];
    return true;
  }
  return false;
}

Owned<aclTensor> Binder::ToTensor(int p, nb::handle value, bool written) {
  const auto note_dtype = [&](aclDataType dtype) {
    if (p == op_.lead) lead_dtypes_.push_back(static_cast<char>(dtype));
  };
  ArrayView view;
  Library library = Library::kNumpy;
  if (IsNumpyArray(value)) {
    ReadNumpy(value, written, view);
  } else if (IsTorchTensor(value)) {
    library = Library::kTorch;
    torch_.Read(value, view, holders_);
    if (written) torch_.WillWrite(value);
  } else if (!op_.parameters[p].has_elements && !written && PlainNumber(value).is_valid()) {
    StoredNumber& number = numbers_.emplace_front(Store(p, value));
    numbers_as_tensors_ |= uint64_t{1} << p;
    return DescribeNumber(number.dtype, &number.bits);
  } else if (nb::isinstance<WithoutData>(value)) {
    const auto& [dtype, shape] = nb::cast<const WithoutData&>(value);
    note_dtype(dtype);
    return CreateTensor(nullptr, dtype, shape, nullptr);
  } else {
    library = Library::kOther;
    ReadDLPack(value, written, view, holders_);
  }
  note_dtype(view.dtype);
  if (p < first_.parameter) first_ = {p, value, library};
  return Describe(view);
}

// Float64 if the lead is at fault, which the library will then say.
aclDataType Binder::LeadDType() const {
  const size_t position = std::max(position_, 0);
  if (position >= lead_dtypes_.size()) return ACL_DOUBLE;
  const auto dtype = static_cast<aclDataType>(lead_dtypes_[position]);
  return (op_.dtypes & SetOf(dtype)) != 0 ? dtype : ACL_DOUBLE;
}

StoredNumber Binder::Store(int p, nb::handle value) {
  const Parameter& param = op_.parameters[p];
  const nb::object number = ToNumber(value);
  const aclDataType lead = param.dtypes == 0 ? LeadDType() : ACL_DOUBLE;
  return Coefficient(number, BestDType(op_, param, number, lead));
}

}  // namespace opsnn::python
