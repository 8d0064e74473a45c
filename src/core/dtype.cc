#include "core/dtype.h"

#include <algorithm>

namespace opsnn {
namespace {

struct NamedDType {
  DType dtype;
  std::string_view name;
};

constexpr NamedDType kDTypes[] = {
    {kFloat32, "float32"},
    {kFloat16, "float16"},
    {kBfloat16, "bfloat16"},
    {kFloat64, "float64"},
    {kInt4, "int4"},
    {kInt8, "int8"},
    {kInt16, "int16"},
    {kInt32, "int32"},
    {kInt64, "int64"},
    {kUint8, "uint8"},
    {kUint16, "uint16"},
    {kUint32, "uint32"},
    {kUint64, "uint64"},
    {kBool, "bool"},
    {kComplex64, "complex64"},
    {kComplex128, "complex128"},
    {kString, "string"},
    {kUint1, "uint1"},
    {kComplex32, "complex32"},
    {kFloat8E5M2, "float8_e5m2"},
    {kFloat8E4M3, "float8_e4m3fn"},
};

const NamedDType* Find(int number) {
  return std::find_if(std::begin(kDTypes), std::end(kDTypes),
                      [=](const NamedDType& entry) { return entry.dtype == number; });
}

}  // namespace

bool IsDType(int number) { return Find(number) != std::end(kDTypes); }

std::string_view NameOf(DType dtype) { return IsDType(dtype) ? Find(dtype)->name : "undefined"; }

std::vector<DType> DTypeSet::members() const {
  std::vector<DType> found;
  for (const NamedDType& entry : kDTypes) {
    if (contains(entry.dtype)) found.push_back(entry.dtype);
  }
  return found;
}

}  // namespace opsnn
