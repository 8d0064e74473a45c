#include "math/element.h"

#include <cstring>
#include <limits>

#include "math/half.h"
#include "math/scalar.h"

namespace opsnn {
namespace {

using V = Scalar<float>;

}  // namespace

double LoadElement(DType dtype, const void* element) {
  switch (dtype) {
    case kFloat32:
      return LoadUnaligned<float>(element);
    case kFloat64:
      return LoadUnaligned<double>(element);
    case kFloat16:
      return WidenFloat16<V>(V::Bits(LoadUnaligned<uint16_t>(element))).raw;
    case kBfloat16:
      return BitCast<V>(ShiftLeft<16>(V::Bits(LoadUnaligned<uint16_t>(element)))).raw;
    case kBool:
      return LoadUnaligned<uint8_t>(element) != 0 ? 1 : 0;
    case kInt8:
      return LoadUnaligned<int8_t>(element);
    case kInt16:
      return LoadUnaligned<int16_t>(element);
    case kInt32:
      return LoadUnaligned<int32_t>(element);
    case kInt64:
      return static_cast<double>(LoadUnaligned<int64_t>(element));
    case kUint8:
      return LoadUnaligned<uint8_t>(element);
    case kUint16:
      return LoadUnaligned<uint16_t>(element);
    case kUint32:
      return LoadUnaligned<uint32_t>(element);
    case kUint64:
      return static_cast<double>(LoadUnaligned<uint64_t>(element));
    default:
      return std::numeric_limits<double>::quiet_NaN();
  }
}

int64_t LoadInteger(DType dtype, const void* element) {
  if (dtype == kInt64 || dtype == kUint64) return LoadUnaligned<int64_t>(element);
  return Truncate(LoadElement(dtype, element));
}

void StoreElement(DType dtype, void* element, double value) {
  const V odd(OddFloat(value));
  switch (dtype) {
    case kFloat32:
      return StoreUnaligned(element, static_cast<float>(value));
    case kFloat16:
      return StoreUnaligned(element, static_cast<uint16_t>(NarrowToFloat16(odd).raw));
    case kBfloat16:
      return StoreUnaligned(element, static_cast<uint16_t>(RoundToBfloat16(odd).raw >> 16));
    case kFloat64:
      return StoreUnaligned(element, value);
    default:
      static_assert(std::endian::native == std::endian::little);
      const int64_t whole = dtype == kBool ? int64_t{value != 0} : Truncate(value);
      std::memcpy(element, &whole, SizeOf(dtype));
  }
}

double RoundedTo(DType dtype, double value) {
  std::byte element[sizeof(double)];
  StoreElement(dtype, element, value);
  return LoadElement(dtype, element);
}

}  // namespace opsnn
