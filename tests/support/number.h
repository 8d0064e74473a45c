// The tests' own arithmetic. It shares no code and no method with the library's.
#pragma once

#include <cstdint>

#include "acl/acl_base.h"

namespace opsnn::test {

// The bits of the nearest value of a type, ties to even, and back. Types other than fp64, fp32,
// fp16 and bf16 are treated as integers.
uint64_t Encode(double value, aclDataType dtype);
double Decode(uint64_t bits, aclDataType dtype);
double Load(const void* from, aclDataType dtype);
void Store(void* to, double value, aclDataType dtype);
double Round(double value, aclDataType dtype);

// The distance from a finite value of a floating-point type to the next one away from zero.
double Spacing(double value, aclDataType dtype);

// A float64 result, with a bound on how far the same computation in fp32 can stray from it.
//
// Every operation carries its operands' errors forward and adds one fp32 ulp. That is twice what
// rounding costs, which leaves a kernel free to turn a division into a reciprocal and a product.
// It also adds the smallest normal fp32 number, since subnormals may be flushed.
struct Bounded {
  double value = 0;
  double error = 0;

  // Whether some value within the bound rounds to `stored`. For a 16-bit type that nearly always
  // leaves a single answer.
  bool Admits(double stored, aclDataType dtype) const;
};

// A coefficient that is prepared in float64 and then held in fp32.
Bounded Narrowed(double value);

Bounded operator-(Bounded a);
Bounded operator+(Bounded a, Bounded b);
Bounded operator-(Bounded a, Bounded b);
Bounded operator*(Bounded a, Bounded b);
Bounded operator/(Bounded a, Bounded b);
Bounded Sqrt(Bounded a);
Bounded Max(Bounded a, Bounded b);  // NaN if either is.

}  // namespace opsnn::test
