// Reads numbers from Python, and puts them in memory for a parameter that is a scalar or a tensor.
#pragma once

#include <complex>
#include <optional>

#include "definition.h"

namespace opsnn::python {

// Python's own bool, int or float for any real number, and no object for anything else.
nb::object PlainNumber(nb::handle value);
// The same, but also of an array of one element, and refusing anything else.
nb::object ToNumber(nb::handle value);
// Empty for anything but Python's or NumPy's complex numbers.
std::optional<std::complex<double>> ComplexNumber(nb::handle value);
double ToDouble(nb::handle value);
int64_t ToInteger(nb::handle value);
bool ToFlag(nb::handle value);
// The index of a string among the parameter's choices.
size_t ToChoice(const Parameter& parameter, nb::handle value);

// Of the dtypes that the parameter accepts beside `lead`, the one that loses least of a plain
// number.
aclDataType BestDType(const Definition& op, const Parameter& parameter, nb::handle number,
                      aclDataType lead);

struct StoredNumber {
  uint64_t bits;
  aclDataType dtype;
  double value;
};

// The nearest value to a plain number. Only a floating-point dtype may round.
StoredNumber Nearest(nb::handle number, aclDataType dtype);
// As Nearest, but an epsilon of 0 or a decay rate of 1 is another algorithm, not a nearby one.
StoredNumber Coefficient(nb::handle number, aclDataType dtype);

}  // namespace opsnn::python
