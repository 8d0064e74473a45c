// Element types. The numbers are those of aclDataType.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace opsnn {

enum DType : uint8_t {
  kFloat32 = 0,
  kFloat16 = 1,
  kInt8 = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 6,
  kUint16 = 7,
  kUint32 = 8,
  kInt64 = 9,
  kUint64 = 10,
  kFloat64 = 11,
  kBool = 12,
  kString = 13,
  kComplex64 = 16,
  kComplex128 = 17,
  kBfloat16 = 27,
  kInt4 = 29,
  kUint1 = 30,
  kComplex32 = 31,
  kFloat8E5M2 = 35,
  kFloat8E4M3 = 36,
};

inline constexpr auto kDTypeSizes = [] {
  std::array<uint8_t, 64> sizes{};
  for (const DType dtype : {kInt8, kUint8, kBool, kFloat8E5M2, kFloat8E4M3}) sizes[dtype] = 1;
  for (const DType dtype : {kFloat16, kBfloat16, kInt16, kUint16}) sizes[dtype] = 2;
  for (const DType dtype : {kFloat32, kInt32, kUint32, kComplex32}) sizes[dtype] = 4;
  for (const DType dtype : {kFloat64, kInt64, kUint64, kComplex64}) sizes[dtype] = 8;
  sizes[kComplex128] = 16;
  return sizes;
}();

// Bytes per element; 0 for a type without a whole size.
constexpr int SizeOf(DType dtype) { return kDTypeSizes[dtype]; }

bool IsDType(int number);
std::string_view NameOf(DType dtype);
inline void Append(std::string& text, DType dtype) { text += NameOf(dtype); }

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> members) {
    for (DType dtype : members) insert(dtype);
  }
  constexpr void insert(DType dtype) { bits_ |= uint64_t{1} << dtype; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool contains(DType dtype) const { return (bits_ >> dtype & 1U) != 0; }
  constexpr bool operator==(const DTypeSet&) const = default;
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  std::vector<DType> members() const;

 private:
  uint64_t bits_ = 0;
};

inline constexpr DTypeSet kFloats = {kFloat32, kFloat16, kBfloat16, kFloat64};
inline constexpr DTypeSet kIntegers = {kInt8, kInt16, kInt32, kInt64, kUint8};
inline constexpr DTypeSet kIndexTypes = {kInt32, kInt64};
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kNumbersAndBool = kNumbers | DTypeSet{kBool};
// With the unsigned types that PyTorch stores and does not compute on.
inline constexpr DTypeSet kReals = kNumbersAndBool | DTypeSet{kUint16, kUint32, kUint64};
inline constexpr DTypeSet kComplexes = {kComplex64, kComplex128};
// Stored and cast, never computed in. They are not among kFloats.
inline constexpr DTypeSet kFloat8s = {kFloat8E5M2, kFloat8E4M3};

constexpr bool IsFloat(DType dtype) { return kFloats.contains(dtype); }

constexpr bool IsHalf(DType dtype) { return dtype == kFloat16 || dtype == kBfloat16; }

constexpr bool IsComplex(DType dtype) { return kComplexes.contains(dtype); }

// Of the real and the imaginary part of a complex dtype. Any other dtype is its own.
constexpr DType PartOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == kComplex64 ? kFloat32 : kFloat64;
}

// The narrowest complex dtype whose parts hold a real one.
constexpr DType ComplexOf(DType part) { return part == kFloat64 ? kComplex128 : kComplex64; }

// The narrowest dtype that holds both, as torch.promote_types has it.
constexpr DType Promote(DType a, DType b) {
  if (a == b || b == kBool) return a;
  if (a == kBool) return b;
  if (IsComplex(a) || IsComplex(b)) return ComplexOf(PartOf(a) == kFloat64 ? kFloat64 : PartOf(b));
  if (IsFloat(a) != IsFloat(b)) return IsFloat(a) ? a : b;
  if (SizeOf(a) != SizeOf(b)) return SizeOf(a) > SizeOf(b) ? a : b;
  if (IsFloat(a)) return kFloat32;
  return SizeOf(a) == 1 ? kInt16 : kInt64;
}

// Of the statistics that one operator hands another, and of the gradients of parameters.
constexpr DType AtLeastFloat32(DType dtype) { return Promote(dtype, kFloat32); }

}  // namespace opsnn
