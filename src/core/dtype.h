// Element types. The numbers are those of aclDataType.
#pragma once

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
};

// Bytes per element; 0 for a type without a whole size.
constexpr int SizeOf(DType dtype) {
  switch (dtype) {
    case kInt8:
    case kUint8:
    case kBool:
      return 1;
    case kFloat16:
    case kBfloat16:
    case kInt16:
    case kUint16:
      return 2;
    case kFloat32:
    case kInt32:
    case kUint32:
      return 4;
    case kFloat64:
    case kInt64:
    case kUint64:
    case kComplex64:
      return 8;
    case kComplex128:
      return 16;
    default:
      return 0;
  }
}

bool IsDType(int number);
std::string_view NameOf(DType dtype);
inline void Append(std::string& text, DType dtype) { text += NameOf(dtype); }

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> members) {
    for (DType dtype : members) insert(dtype);
  }
  constexpr void insert(DType dtype) { bits_ |= 1U << dtype; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool contains(DType dtype) const { return (bits_ >> dtype & 1U) != 0; }
  std::vector<DType> members() const;

 private:
  uint32_t bits_ = 0;
};

}  // namespace opsnn
