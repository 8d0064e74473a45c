// The common call of opsnn.ops, from Python's arguments to its results with no Python in between.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "arrays.h"
#include "descriptors.h"

namespace nb = nanobind;

namespace opsnn::python {
namespace {

constexpr size_t kMostParameters = 64;

// One parameter, as opsnn/ops/_function.py describes it.
struct Slot {
  explicit Slot(const nb::dict& facts)
      : kind(static_cast<opsnnArgumentKind>(nb::cast<int>(facts["kind"]))),
        preset(facts["default"]),
        choices(facts["choices"]),
        required(nb::cast<bool>(facts["required"])),
        optional(nb::cast<bool>(facts["optional"])),
        output(nb::cast<bool>(facts["output"])),
        writes(nb::cast<bool>(facts["writes"])),
        takes_any_number(nb::cast<bool>(facts["takes_any_number"])),
        used_if(nb::cast<int>(facts["used_if"])),
        used_if_element(nb::cast<int>(facts["used_if_element"])),
        written_if(nb::cast<int>(facts["written_if"])) {}

  bool is_tensor() const { return kind == OPSNN_TENSOR || kind == OPSNN_TENSOR_LIST; }

  opsnnArgumentKind kind;
  nb::object preset, choices;
  bool required, optional, output, writes, takes_any_number;
  int used_if, used_if_element, written_if;  // -1 for none.
};

struct Signature {
  Signature(std::string operator_name, const nb::dict& parameters, const Arrays& libraries)
      : name(std::move(operator_name)), arrays(libraries) {
    for (const auto [keyword, facts] : parameters) {
      numbers[keyword] = slots.size();
      const Slot slot(nb::cast<nb::dict>(facts));
      (slot.output ? outputs : inputs).push_back(slots.size());
      slots.push_back(slot);
    }
    if (slots.size() > kMostParameters) throw nb::value_error("expected at most 64 parameters");
  }

  std::string name;
  const Arrays& arrays;
  std::vector<Slot> slots;
  std::vector<size_t> inputs, outputs;
  nb::dict numbers;  // By keyword.
};

// Valid until Python code runs, unless the sequence is a tuple.
std::span<PyObject* const> ItemsOf(nb::handle sequence) {
  if (!PyList_Check(sequence.ptr()) && !PyTuple_Check(sequence.ptr())) throw Uncommon();
  return {PySequence_Fast_ITEMS(sequence.ptr()),
          static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

int64_t ToInteger(nb::handle value) {
  int overflow = PyLong_Check(value.ptr()) ? 0 : 1;
  const int64_t integer = overflow != 0 ? 0 : PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) throw Uncommon();
  return integer;
}

double ToDouble(nb::handle value) {
  return PyFloat_Check(value.ptr()) ? PyFloat_AS_DOUBLE(value.ptr())
                                    : static_cast<double>(ToInteger(value));
}

bool ToFlag(nb::handle value) {
  if (PyBool_Check(value.ptr())) return value.is(Py_True);
  const double number = ToDouble(value);
  if (number != 0 && number != 1) throw Uncommon();
  return number == 1;
}

Owned<aclScalar> ToScalar(const Slot& slot, nb::handle value) {
  if (!slot.takes_any_number) throw Uncommon();
  const auto create = [](auto number, aclDataType dtype) {
    return Own(aclCreateScalar(&number, dtype));
  };
  if (PyFloat_Check(value.ptr())) return create(ToDouble(value), ACL_DOUBLE);
  return PyBool_Check(value.ptr()) ? create(ToFlag(value), ACL_BOOL)
                                   : create(ToInteger(value), ACL_INT64);
}

class QuickCall {
 public:
  QuickCall(const Signature& signature, const nb::tuple& positional, const nb::dict& keywords)
      : signature_(signature), slots_(signature.slots), arrays_(signature.arrays) {
    Match(positional, keywords);
    for (size_t p = 0; p < slots_.size(); ++p) {
      arguments_[p] = {slots_[p].kind, {}};
      on_[p] = slots_[p].is_tensor() ? Hold(p) : BindAttribute(p);
    }
    for (size_t p = 0; p < slots_.size(); ++p) {
      if (!slots_[p].is_tensor() || values_[p].is_none()) continue;
      BindTensors(p);
      if (IsWritten(slots_[p])) NoteWritten(p);
    }
    AllocateOutputs();
  }

  Planned Plan() const {
    if (tracking_.has_value()) arrays_.AdoptTorchThreads();
    return PlanOperator(signature_.name.c_str(), {arguments_.data(), slots_.size()});
  }

  nb::object Run(Planned planned) const {
    {
      const nb::gil_scoped_release unlocked;
      RunPlanned(std::move(planned));
    }
    if (!written_.empty()) arrays_.MarkWritten(written_);
    const std::vector<size_t>& outputs = signature_.outputs;
    if (outputs.size() <= 1) return outputs.empty() ? nb::none() : nb::borrow(values_[outputs[0]]);
    nb::list results;
    for (const size_t p : outputs) results.append(values_[p]);
    return nb::tuple(results);
  }

 private:
  void Match(const nb::tuple& positional, const nb::dict& keywords) {
    if (positional.size() > signature_.inputs.size()) throw Uncommon();
    size_t position = 0;
    for (const nb::handle value : positional) values_[signature_.inputs[position++]] = value;
    for (const auto [keyword, value] : keywords) {
      PyObject* number = PyDict_GetItem(signature_.numbers.ptr(), keyword.ptr());
      if (number == nullptr || values_[PyLong_AsSize_t(number)].is_valid()) throw Uncommon();
      values_[PyLong_AsSize_t(number)] = value;
    }
    for (size_t p = 0; p < slots_.size(); ++p) {
      if (values_[p].is_valid()) continue;
      if (slots_[p].required) throw Uncommon();
      values_[p] = slots_[p].preset;
    }
  }

  // This and BindAttribute return whether the parameter is on, or a bit for each flag of an array.
  uint64_t Hold(size_t p) {
    const Slot& slot = slots_[p];
    if (values_[p].is(Py_False) && slot.output && slot.optional) {
      left_out_ |= uint64_t{1} << p;
      values_[p] = Py_None;
    }
    if (values_[p].is_none()) {
      if (!slot.optional && !slot.output) throw Uncommon();
      return 0;
    }
    if (slot.kind == OPSNN_TENSOR) return 1;
    // Another thread may empty the caller's list while this one computes.
    const size_t count = ItemsOf(values_[p]).size();
    held_[p] = nb::tuple(values_[p]);
    if (!list_length_.has_value()) list_length_ = count;
    return count > 0 ? 1 : 0;
  }

  uint64_t BindAttribute(size_t p) {
    const Slot& slot = slots_[p];
    const nb::object value = arrays_.PlainNumber(values_[p]);
    auto& bound = arguments_[p].value;
    const bool absent = value.is_none() && slot.optional;
    switch (slot.kind) {
      case OPSNN_DOUBLE:
        bound.number = ToDouble(value);
        return bound.number != 0;
      case OPSNN_BOOL:
        bound.flag = ToFlag(value);
        return bound.flag;
      case OPSNN_INT:
        bound.integer = ToInteger(value);
        return bound.integer != 0;
      case OPSNN_DATA_TYPE:
        bound.dataType = absent ? ACL_DT_UNDEFINED : arrays_.DataTypeNamed(value);
        return !absent;
      default:
        return absent ? 0 : BindPointer(slot, value, arguments_[p]);
    }
  }

  uint64_t BindPointer(const Slot& slot, nb::handle value, opsnnArgument& argument) {
    if (slot.kind == OPSNN_SCALAR) {
      argument.value.scalar = descriptors_.Keep(ToScalar(slot, value));
      return slot.optional || ToDouble(value) != 0;
    }
    if (slot.kind == OPSNN_STRING) {
      if (!PyUnicode_CheckExact(value.ptr())) throw Uncommon();
      const auto choices = ItemsOf(slot.choices);
      for (size_t i = 0; i < choices.size(); ++i) {
        if (PyUnicode_Compare(choices[i], value.ptr()) != 0) continue;
        argument.value.string = nb::cast<const char*>(value);
        return i > 0;
      }
      throw Uncommon();
    }
    PyObject* const lone = value.ptr();
    const bool is_lone = slot.kind == OPSNN_INT_ARRAY && PyLong_Check(lone);
    const auto items = is_lone ? std::span(&lone, 1) : ItemsOf(value);
    if (slot.kind == OPSNN_INT_ARRAY) {
      argument.value.intArray = descriptors_.Array(EachNumber(items, ToInteger));
    } else if (slot.kind == OPSNN_SCALAR_LIST) {
      argument.value.scalarList = descriptors_.List(
          EachNumber(items, [&](nb::handle item) { return ToScalar(slot, item); }));
    } else {
      const std::vector<bool> flags = EachNumber(items, ToFlag);
      argument.value.boolArray = descriptors_.Array(flags);
      uint64_t bits = 0;
      for (size_t i = 0; i < flags.size() && i < 63; ++i) bits |= uint64_t{flags[i]} << (i + 1);
      return bits | !items.empty();
    }
    return !items.empty();
  }

  template <class Convert>
  static auto Each(std::span<PyObject* const> items, const Convert& convert)
      -> std::vector<decltype(convert(nb::handle()))> {
    std::vector<decltype(convert(nb::handle()))> converted;
    converted.reserve(items.size());
    for (const nb::handle item : items) converted.push_back(convert(item));
    return converted;
  }

  template <class Convert>
  auto EachNumber(std::span<PyObject* const> items, const Convert& convert) const
      -> std::vector<decltype(convert(nb::handle()))> {
    return Each(items, [&](nb::handle item) { return convert(arrays_.PlainNumber(item)); });
  }

  bool IsOn(int p, int element = -1) const {
    return p < 0 || (element < 63 && (on_[p] >> (element + 1) & 1U) != 0);
  }
  bool IsUsed(const Slot& slot) const { return IsOn(slot.used_if, slot.used_if_element); }
  bool IsWritten(const Slot& slot) const {
    return slot.writes && IsUsed(slot) && IsOn(slot.written_if);
  }

  void NoteWritten(size_t p) {
    PyObject* const lone = values_[p].ptr();
    for (const nb::handle array : held_[p] ? ItemsOf(held_[p]) : std::span(&lone, 1)) {
      if (arrays_.IsTorch(array)) written_.append(array);
    }
  }

  void BindTensors(size_t p) {
    const Slot& slot = slots_[p];
    const bool written = IsWritten(slot);
    const auto describe = [&](nb::handle array) {
      const ArrayView view = Read(array, written);
      return CreateTensor(view.data, view.dtype, view.shape(), view.strides);
    };
    if (slot.kind == OPSNN_TENSOR) {
      arguments_[p].value.tensor = descriptors_.Keep(describe(values_[p]));
    } else {
      // A list that is both input and output is read once.
      for (size_t earlier = 0; earlier < p; ++earlier) {
        if (slots_[earlier].kind != OPSNN_TENSOR_LIST || !values_[earlier].is(values_[p])) continue;
        if (!std::ranges::equal(ItemsOf(held_[earlier]), ItemsOf(held_[p]))) continue;
        for (const nb::handle array : ItemsOf(held_[p])) {
          if (written) arrays_.CheckWritable(array);
        }
        arguments_[p].value.tensorList = arguments_[earlier].value.tensorList;
        return;
      }
      std::vector<aclTensor*> members;
      arguments_[p].value.tensorList =
          descriptors_.List(Each(ItemsOf(held_[p]), describe), members);
    }
  }

  ArrayView Read(nb::handle array, bool written) {
    const bool is_torch = arrays_.IsTorch(array);
    if (!in_torch_.has_value()) in_torch_ = is_torch;
    if (!is_torch) return arrays_.ReadNumpy(array, written);
    if (!tracking_.has_value()) {
      tracking_ = arrays_.IsTracking();
      storages_.reserve(slots_.size());
    }
    return arrays_.ReadTorch(array, written, *tracking_, storages_);
  }

  void AllocateOutputs() {
    std::vector<std::pair<size_t, std::vector<aclTensor*>>> missing;
    const auto blank = [] { return CreateTensor(nullptr, ACL_FLOAT, {}, nullptr); };
    for (const size_t p : signature_.outputs) {
      if (!values_[p].is_none() || (left_out_ >> p & 1U) != 0 || !IsUsed(slots_[p])) continue;
      std::vector<aclTensor*>& members = missing.emplace_back(p, 0).second;
      if (slots_[p].kind == OPSNN_TENSOR) {
        arguments_[p].value.tensor = members.emplace_back(descriptors_.Keep(blank()));
        continue;
      }
      std::vector<Owned<aclTensor>> blanks(list_length_.value_or(0));
      for (Owned<aclTensor>& member : blanks) member = blank();
      arguments_[p].value.tensorList = descriptors_.List(std::move(blanks), members);
    }
    if (missing.empty()) return;
    Check(opsnnInferOutputs(signature_.name.c_str(), arguments_.data(), slots_.size()));
    for (const size_t p : signature_.outputs) {
      if (!values_[p].is_none()) BindTensors(p);  // Inference has described these anew too.
    }
    for (const auto& [p, members] : missing) {
      if (slots_[p].kind == OPSNN_TENSOR) {
        held_[p] = Allocate(members[0]);
      } else {
        nb::list arrays;
        for (aclTensor* member : members) arrays.append(Allocate(member));
        held_[p] = arrays;
      }
      values_[p] = held_[p];
    }
  }

  nb::object Allocate(aclTensor* inferred) const {
    const auto [dtype, shape] = TypeAndShape(inferred);
    auto [array, data] = arrays_.Allocate(in_torch_.value_or(false), dtype, shape);
    Check(aclInitTensor(inferred, shape.data(), shape.size(), static_cast<aclDataType>(dtype),
                        nullptr, 0, ACL_FORMAT_ND, nullptr, 0, data));
    return array;
  }

  const Signature& signature_;
  const std::vector<Slot>& slots_;
  const Arrays& arrays_;
  std::array<nb::handle, kMostParameters> values_;
  std::array<nb::object, kMostParameters> held_;  // Copies of lists, and new outputs.
  std::array<opsnnArgument, kMostParameters> arguments_;
  std::array<uint64_t, kMostParameters> on_;
  uint64_t left_out_ = 0;
  std::optional<size_t> list_length_;
  std::optional<bool> in_torch_;  // Whether the first array is a torch tensor.
  std::optional<bool> tracking_;  // By autograd. Known once any array is a torch tensor.
  nb::list written_;              // The torch tensors that the caller gave to be written.
  Storages storages_;
  Descriptors descriptors_;
};

nb::object TryCall(const Signature& signature, const nb::tuple& positional,
                   const nb::dict& keywords) {
  std::optional<QuickCall> call;
  Planned planned;
  try {
    planned = call.emplace(signature, positional, keywords).Plan();
  } catch (const Uncommon&) {
    return nb::not_implemented();
  }
  return call->Run(std::move(planned));
}

}  // namespace

void BindQuickCall(nb::module_& module) {
  // Torch's registry of custom operators outlives the interpreter, and holds signatures.
  nb::set_leak_warnings(false);
  nb::class_<Arrays>(module, "Arrays")
      .def(nb::init<const nb::module_&, const nb::dict&>())
      .def("admit_numpy", &Arrays::AdmitNumpy)
      .def("admit_torch", &Arrays::AdmitTorch);
  nb::class_<Signature>(module, "Signature")
      .def(nb::init<std::string, const nb::dict&, const Arrays&>(), nb::keep_alive<1, 4>())
      .def("try_call", TryCall);
}

}  // namespace opsnn::python
