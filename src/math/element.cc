#include "math/element.h"

#include <cstring>
#include <limits>

#include "math/half.h"
#include "math/scalar.h"

namespace opsnn {
namespace {

using V = Scalar<float>;

template <class T>
T Load(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
void Store(void* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

}  // namespace

double LoadElement(DType dtype, const void* element) {
  switch (dtype) {
    case kFloat32:
      return Load<float>(element);
    case kFloat64:
      return Load<double>(element);
    case kFloat16:
      return WidenFloat16<V>(V::Bits(Load<uint16_t>(element))).raw;
    case kBfloat16:
      return BitCast<V>(ShiftLeft<16>(V::Bits(Load<uint16_t>(element)))).raw;
    case kBool:
      return Load<uint8_t>(element) != 0 ? 1 : 0;
    case kInt8:
      return Load<int8_t>(element);
    case kInt16:
      return Load<int16_t>(element);
    case kInt32:
      return Load<int32_t>(element);
    case kInt64:
      return static_cast<double>(Load<int64_t>(element));
    case kUint8:
      return Load<uint8_t>(element);
    case kUint16:
      return Load<uint16_t>(element);
    case kUint32:
      return Load<uint32_t>(element);
    case kUint64:
      return static_cast<double>(Load<uint64_t>(element));
    default:
      return std::numeric_limits<double>::quiet_NaN();
  }
}

void StoreElement(DType dtype, void* element, double value) {
  const V single(static_cast<float>(value));
  switch (dtype) {
    case kFloat32:
      return Store(element, single.raw);
    case kFloat16:
      return Store(element, static_cast<uint16_t>(NarrowToFloat16(single).raw));
    case kBfloat16:
      return Store(element, static_cast<uint16_t>(RoundToBfloat16(single).raw >> 16));
    case kInt64:
      return Store(element, value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MAX);
    default:
      return Store(element, value);
  }
}

}  // namespace opsnn
