#include "numbers.h"

#include <bit>
#include <cmath>

#include "arrays.h"

namespace opsnn::python {
namespace {

static_assert(std::endian::native == std::endian::little, "StoredNumber::bits holds any dtype");

// Printing a tensor would read its memory, which may be gone.
nb::object Shown(nb::handle value) {
  const bool is_safe = PyUnicode_Check(value.ptr()) || PlainNumber(value).is_valid();
  return is_safe ? nb::repr(value) : TypeName(value);
}

nb::object NumberOrItem(nb::handle value) {
  if (nb::object number = PlainNumber(value)) return number;
  if (IsTorchTensor(value)) return PlainNumber(ItemOfTorch(value));
  const bool is_single = IsNumpyArray(value) && value.attr("size").equal(nb::int_(1));
  return is_single ? PlainNumber(value.attr("item")()) : nb::object();
}

[[noreturn]] void RefuseUnfit(nb::handle number, aclDataType dtype) {
  Refuse(PyExc_ValueError, "expected a number that fits {}, given {}", DTypeOf(dtype).name, number);
}

double AsDouble(nb::handle number, aclDataType dtype) {
  if (PyFloat_Check(number.ptr())) return PyFloat_AS_DOUBLE(number.ptr());
  const double value = PyLong_AsDouble(number.ptr());
  if (PyErr_Occurred() == nullptr) return value;
  PyErr_Clear();
  RefuseUnfit(number, dtype);
}

// Once, from the double: going through float32 would round twice.
double RoundToHalf(double value, aclDataType dtype) {
  if (!std::isfinite(value) || value == 0) return value;
  const int fraction_bits = dtype == ACL_BF16 ? 7 : 10, least = dtype == ACL_BF16 ? -126 : -14;
  const int unit = std::max(std::ilogb(value), least) - fraction_bits;
  return std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
}

StoredNumber NearestFloat(double value, aclDataType dtype) {
  if (dtype == ACL_DOUBLE) return {std::bit_cast<uint64_t>(value), dtype, value};
  const auto single = static_cast<float>(IsHalf(dtype) ? RoundToHalf(value, dtype) : value);
  if (dtype != ACL_FLOAT16) {
    return {std::bit_cast<uint32_t>(single) >> (dtype == ACL_BF16 ? 16 : 0), dtype, single};
  }
  const aclFloat16 half = aclFloatToFloat16(single);
  return {half, dtype, aclFloat16ToFloat(half)};
}

StoredNumber ExactInteger(nb::handle number, aclDataType dtype) {
  nb::object whole = nb::borrow(number);
  if (PyFloat_Check(number.ptr())) {
    if (!number.attr("is_integer")().is(Py_True)) RefuseUnfit(number, dtype);
    whole = Checked(PyNumber_Long(number.ptr()));
  }
  const DType& facts = DTypeOf(dtype);
  const bool is_signed = facts.kind == nb::dlpack::dtype_code::Int;
  const uint64_t bits =
      is_signed ? PyLong_AsLongLong(whole.ptr()) : PyLong_AsUnsignedLongLong(whole.ptr());
  const int width = dtype == ACL_BOOL ? 1 : facts.bits;
  const bool fits = width >= 64 || (bits + (is_signed ? 1ULL << (width - 1) : 0)) >> width == 0;
  if (!fits || IsComplex(dtype) || IsForeignToNumpy(dtype) || PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    RefuseUnfit(number, dtype);
  }
  return {bits, dtype,
          is_signed ? static_cast<double>(static_cast<int64_t>(bits)) : static_cast<double>(bits)};
}

DTypeSet AcceptedBeside(const Definition& op, const Parameter& parameter, aclDataType lead) {
  if (parameter.dtypes != 0) return parameter.dtypes;
  if (!IsFloat(lead)) return SetOf(lead);  // A wider one would promote the result.
  if (op.promotes) return op.dtypes;
  return op.mixes_dtypes && lead != ACL_DOUBLE ? op.dtypes & ~SetOf(ACL_DOUBLE) : SetOf(lead);
}

}  // namespace

nb::object PlainNumber(nb::handle value) {
  PyObject* const given = value.ptr();
  if (PyLong_CheckExact(given) || PyFloat_CheckExact(given) || PyBool_Check(given)) {
    return nb::borrow(value);
  }
  if (IsNumpyScalar(value)) {
    const char kind = *nb::cast<const char*>(value.attr("dtype").attr("kind"));
    if (kind == 'b') return nb::bool_(value);
    if (kind == 'i' || kind == 'u') return Checked(PyNumber_Long(given));
    const bool is_float = kind == 'f' || TypeName(value).equal(nb::str("bfloat16"));
    return is_float ? Checked(PyNumber_Float(given)) : nb::object();
  }
  if (PyNumber_Check(given) == 0) return {};
  const nb::module_ numbers = nb::module_::import_("numbers");
  if (!nb::isinstance(value, numbers.attr("Real"))) return {};
  const bool is_whole = nb::isinstance(value, numbers.attr("Integral"));
  return Checked(is_whole ? PyNumber_Long(given) : PyNumber_Float(given));
}

std::optional<std::complex<double>> ComplexNumber(nb::handle value) {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return std::nullopt;
  const bool is_complex =
      PyComplex_Check(value.ptr()) ||
      (IsNumpyScalar(value) && value.attr("dtype").attr("kind").equal(nb::str("c")));
  if (!is_complex) return std::nullopt;
  return std::complex(ToDouble(value.attr("real")), ToDouble(value.attr("imag")));
}

nb::object ToNumber(nb::handle value) {
  if (nb::object number = NumberOrItem(value)) return number;
  Refuse(PyExc_TypeError, "expected a real number, given {}", TypeName(value));
}

double ToDouble(nb::handle value) { return AsDouble(ToNumber(value), ACL_DOUBLE); }

int64_t ToInteger(nb::handle value) {
  const nb::object number = NumberOrItem(value);
  if (!number.is_valid() || !PyLong_Check(number.ptr())) {
    Refuse(PyExc_TypeError, "expected an integer, given {}", TypeName(value));
  }
  return static_cast<int64_t>(ExactInteger(number, ACL_INT64).bits);
}

bool ToFlag(nb::handle value) {
  if (PyBool_Check(value.ptr())) return value.is(Py_True);
  if (const nb::object number = PlainNumber(value)) {
    if (number.equal(nb::int_(0))) return false;
    if (number.equal(nb::int_(1))) return true;
  }
  Refuse(PyExc_TypeError, "expected True or False, given {}", Shown(value));
}

size_t ToChoice(const Parameter& parameter, nb::handle value) {
  const bool is_text = PyUnicode_Check(value.ptr());
  const auto choices = ItemsOf(parameter.choices);
  for (size_t i = 0; is_text && i < choices.size(); ++i) {
    if (PyUnicode_Compare(choices[i], value.ptr()) == 0) return i;
  }
  Refuse(is_text ? PyExc_ValueError : PyExc_TypeError, "expected {}, given {}",
         nb::str(" or ").attr("join")(parameter.choices), Shown(value));
}

aclDataType BestDType(const Definition& op, const Parameter& parameter, nb::handle number,
                      aclDataType lead) {
  const DTypeSet accepted = AcceptedBeside(op, parameter, lead);
  const aclDataType whole = PyLong_Check(number.ptr()) ? ACL_INT64 : ACL_DOUBLE;
  const aclDataType own = PyBool_Check(number.ptr()) ? ACL_BOOL : whole;
  for (const aclDataType dtype : {own, whole, ACL_DOUBLE, ACL_FLOAT, lead}) {
    if ((accepted & SetOf(dtype)) != 0) return dtype;
  }
  return static_cast<aclDataType>(std::countr_zero(accepted));
}

StoredNumber Nearest(nb::handle number, aclDataType dtype) {
  if (!IsFloat(dtype)) return ExactInteger(number, dtype);
  const double value = AsDouble(number, dtype);
  const StoredNumber stored = NearestFloat(value, dtype);
  if (std::isfinite(value) && !std::isfinite(stored.value)) RefuseUnfit(number, dtype);
  return stored;
}

StoredNumber Coefficient(nb::handle number, aclDataType dtype) {
  // How far 16 bits may move it, as a share of its distance from 0 or 1.
  constexpr double kMostDrift = 0.02;
  const StoredNumber stored = Nearest(number, dtype);
  if (dtype != ACL_FLOAT && !IsHalf(dtype)) return stored;
  const double value = AsDouble(number, dtype), rounded = stored.value;
  if ((rounded == 0 && value != 0) || (rounded == 1 && value < 1)) {
    Refuse(PyExc_ValueError, "expected a number that {} can tell from {}, given {}",
           DTypeOf(dtype).name, static_cast<int>(rounded), number);
  }
  const double distance = value < 1 ? std::min(std::abs(value), 1 - value) : value;
  if (IsHalf(dtype) && std::abs(rounded - value) > kMostDrift * distance) {
    Refuse(PyExc_ValueError, "expected a number that {} holds closely, given {}, which becomes {}",
           DTypeOf(dtype).name, number, rounded);
  }
  return stored;
}

}  // namespace opsnn::python
