#include "engine/scalars.h"

#include <cmath>

#include "core/error.h"
#include "engine/broadcast.h"
#include "math/element.h"

namespace opsnn {
namespace {

bool IsUnsigned(DType dtype) { return DTypeSet{kUint8, kUint16, kUint32, kUint64}.contains(dtype); }

bool IsAboveInt64(const Call::Argument& scalar) {
  return scalar.scalar_dtype == kUint64 && scalar.integer < 0;
}

[[noreturn]] void RefuseUnfit(DType dtype, const ArgumentName& name, const Call::Argument& scalar) {
  const bool whole = !IsFloat(scalar.scalar_dtype) && !IsAboveInt64(scalar);
  Refuse(name, ": expected a number that fits ", dtype, ", given ",
         whole ? Concat(scalar.integer) : Concat(scalar.number));
}

void CheckScalar(const Param& param, const Call::Argument& scalar, DType common) {
  if (param.bound != Param::Bound::kNone) {
    // Beyond the other end, a bound limits nothing.
    const bool limits = (scalar.number > 0) == (param.bound == Param::Bound::kLower);
    if (limits && !Fits(common, scalar)) RefuseUnfit(common, {param}, scalar);
  } else if (param.rounded && !param.promotes) {
    return ExpectToFit(common, {param}, scalar);
  }
  if (IsFloat(common)) return;
  if (IsAboveInt64(scalar)) RefuseUnfit(kInt64, {param}, scalar);
  if (param.promotes) return;
  // A factor such as alpha does not promote integer tensors, and cutting it would go unnoticed.
  if (scalar.number != static_cast<double>(scalar.integer)) {
    Refuse(param.name, ": expected a whole number for tensors of ", common, ", given ",
           scalar.number);
  }
  ExpectToFit(common, {param}, scalar);
}

}  // namespace

bool Fits(DType dtype, const Call::Argument& scalar) {
  if (dtype == kBool) return true;
  if (IsFloat(dtype)) {
    return !std::isfinite(scalar.number) || std::isfinite(RoundedTo(dtype, scalar.number));
  }
  __int128 value = IsAboveInt64(scalar) ? __int128{static_cast<uint64_t>(scalar.integer)}
                                        : __int128{scalar.integer};
  if (IsFloat(scalar.scalar_dtype)) {
    if (!(std::abs(scalar.number) < 0x1p64)) return false;
    value = static_cast<__int128>(scalar.number);
  }
  const __int128 count = __int128{1} << 8 * SizeOf(dtype);
  const __int128 lowest = IsUnsigned(dtype) ? 0 : -count / 2;
  return value >= lowest && value < lowest + count;
}

void ExpectToFit(DType dtype, const ArgumentName& name, const Call::Argument& scalar) {
  if (Fits(dtype, scalar)) return;
  const bool negative_integer = !IsFloat(scalar.scalar_dtype) && scalar.number < 0;
  if (negative_integer && IsUnsigned(dtype) && -scalar.number < std::ldexp(1, 8 * SizeOf(dtype))) {
    return;
  }
  RefuseUnfit(dtype, name, scalar);
}

void CheckScalars(const Call& call) {
  for (const int p : ParamsIn(call.op->sorts.attributes & call.on)) {
    const Param& param = call.param(p);
    if (param.kind != Param::Kind::kScalar) continue;
    // Floats are computed in fp32 or better, and take any number that does not become a result.
    const bool may_be_result = param.rounded || param.bound != Param::Bound::kNone;
    constexpr double kFitsEveryFloat = 65504;
    if (!call.may_widen &&
        (!may_be_result || std::abs(call.arguments[p].number) <= kFitsEveryFloat))
      continue;
    for (size_t i = 0; i < call.leaders().size(); ++i) {
      CheckScalar(param, call.arguments[p], CommonDType(call, i));
    }
  }
}

}  // namespace opsnn
