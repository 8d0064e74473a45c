#include "support/number.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <optional>

namespace opsnn::test {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;

  int MinExponent() const { return 2 - (1 << (exponent_bits - 1)); }
  uint64_t Sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t Unit() const { return uint64_t{1} << fraction_bits; }
  uint64_t Infinity() const { return Sign() - Unit(); }
  int Exponent(double value) const { return std::max(std::ilogb(value), MinExponent()); }
};

std::optional<Format> FormatOf(aclDataType dtype) {
  if (dtype == ACL_FLOAT) return Format{8, 23};
  if (dtype == ACL_FLOAT16) return Format{5, 10};
  if (dtype == ACL_BF16) return Format{8, 7};
  return std::nullopt;
}

Bounded Rounded(double value, double inherited) {
  // A finite result of an infinite operand, such as 1 / inf, is exact.
  if (!std::isfinite(value) || std::isnan(inherited)) return {value, 0};
  return {value, inherited + std::abs(value) * FLT_EPSILON + FLT_MIN};
}

}  // namespace

uint64_t Encode(double value, aclDataType dtype) {
  if (dtype == ACL_DOUBLE) return std::bit_cast<uint64_t>(value);
  const std::optional<Format> format = FormatOf(dtype);
  if (!format) return static_cast<int64_t>(value);
  if (std::isnan(value)) return format->Infinity() + format->Unit() / 2;
  const uint64_t sign = std::signbit(value) ? format->Sign() : 0;
  if (std::isinf(value)) return sign | format->Infinity();

  const int exponent = format->Exponent(value);
  const double steps = std::ldexp(std::abs(value), format->fraction_bits - exponent);
  auto whole = static_cast<uint64_t>(steps);
  const double rest = steps - static_cast<double>(whole);
  if (rest > 0.5 || (rest == 0.5 && whole % 2 == 1)) ++whole;
  const uint64_t bits = (exponent - format->MinExponent()) * format->Unit() + whole;
  return sign | std::min(bits, format->Infinity());
}

double Decode(uint64_t bits, aclDataType dtype) {
  if (dtype == ACL_DOUBLE) return std::bit_cast<double>(bits);
  const std::optional<Format> format = FormatOf(dtype);
  if (!format) return static_cast<double>(static_cast<int64_t>(bits));
  const double sign = (bits & format->Sign()) != 0 ? -1 : 1;
  const uint64_t magnitude = bits & (format->Sign() - 1);
  if (magnitude > format->Infinity()) return NAN;
  if (magnitude == format->Infinity()) return sign * INFINITY;

  const int binade = std::max(static_cast<int>(magnitude >> format->fraction_bits) - 1, 0);
  const auto steps = static_cast<double>(magnitude - binade * format->Unit());
  return sign * std::ldexp(steps, format->MinExponent() + binade - format->fraction_bits);
}

double Load(const void* from, aclDataType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, aclDataTypeSize(dtype));
  return Decode(bits, dtype);
}

void Store(void* to, double value, aclDataType dtype) {
  const uint64_t bits = Encode(value, dtype);
  std::memcpy(to, &bits, aclDataTypeSize(dtype));
}

double Round(double value, aclDataType dtype) { return Decode(Encode(value, dtype), dtype); }

double Spacing(double value, aclDataType dtype) {
  const Format format = FormatOf(dtype).value();
  return std::ldexp(1.0, format.Exponent(value) - format.fraction_bits);
}

bool Bounded::Admits(double stored, aclDataType dtype) const {
  if (std::isnan(value)) return std::isnan(stored);
  return Round(value - error, dtype) <= stored && stored <= Round(value + error, dtype);
}

Bounded Narrowed(double value) { return {value, std::abs(value) * FLT_EPSILON / 2}; }

Bounded operator-(Bounded a) { return {-a.value, a.error}; }
Bounded operator+(Bounded a, Bounded b) { return Rounded(a.value + b.value, a.error + b.error); }
Bounded operator-(Bounded a, Bounded b) { return a + -b; }

Bounded operator*(Bounded a, Bounded b) {
  return Rounded(a.value * b.value,
                 std::abs(a.value) * b.error + (std::abs(b.value) + b.error) * a.error);
}

Bounded operator/(Bounded a, Bounded b) {
  const double quotient = a.value / b.value;
  const double least_divisor = std::max(std::abs(b.value) - b.error, 0.0);
  return Rounded(quotient, (a.error + std::abs(quotient) * b.error) / least_divisor);
}

Bounded Sqrt(Bounded a) {
  const double root = std::sqrt(a.value);
  return Rounded(root, std::max(std::sqrt(a.value + a.error) - root,
                                root - std::sqrt(std::max(a.value - a.error, 0.0))));
}

Bounded Max(Bounded a, Bounded b) {
  if (std::isnan(a.value) || std::isnan(b.value)) return {NAN};
  return {std::max(a.value, b.value), std::max(a.error, b.error)};
}

}  // namespace opsnn::test
