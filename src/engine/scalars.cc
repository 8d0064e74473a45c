#include "engine/scalars.h"

#include <cmath>
#include <type_traits>

#include "core/error.h"
#include "engine/axes.h"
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

void CheckBound(const ArgumentName& name, const Call::Argument& scalar, DType common) {
  // Beyond the other end, a bound limits nothing.
  const bool limits = (scalar.number > 0) == (name.param.bound == Param::Bound::kLower);
  if (limits && !Fits(common, scalar)) RefuseUnfit(common, name, scalar);
}

void CheckScalar(const ArgumentName& name, const Call::Argument& scalar, DType common) {
  const Param& param = name.param;
  if (param.bound != Param::Bound::kNone) {
    CheckBound(name, scalar, common);
  } else if (param.rounded && !param.promotes) {
    return ExpectToFit(common, name, scalar);
  }
  if (IsFloat(common)) return;
  if (IsAboveInt64(scalar)) RefuseUnfit(kInt64, name, scalar);
  if (param.promotes) return;
  // A factor such as alpha does not promote integer tensors, and cutting it would go unnoticed.
  if (scalar.number != static_cast<double>(scalar.integer)) {
    Refuse(name, ": expected a whole number for tensors of ", common, ", given ", scalar.number);
  }
  ExpectToFit(common, name, scalar);
}

// Without a comparison, which the baseline's vectors lack for 64 bits: only 0 lends its top bit.
template <class Word>
bool RunHasZero(const std::byte* run, int64_t stride, int64_t length) {
  Word borrows = 0;
  const auto take = [&](int64_t i) {
    const Word word = LoadUnaligned<Word>(run + i * int64_t{sizeof(Word)});
    borrows |= static_cast<Word>(word - 1) & static_cast<Word>(~word);
  };
  if (stride == 1) {
    for (int64_t i = 0; i < length; ++i) take(i);
  } else {
    for (int64_t i = 0; i < length; ++i) take(i * stride);
  }
  return static_cast<std::make_signed_t<Word>>(borrows) < 0;
}

bool HasZero(const TensorView& tensor) {
  if (tensor.size == 0) return false;
  Axes<1> axes;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.strides[axis] != 0) axes.Add(tensor.dims[axis], {tensor.strides[axis]});
  }
  axes.SortBy(0);
  axes.Merge();
  const int size = SizeOf(tensor.dtype);
  const auto search = size == 1   ? &RunHasZero<uint8_t>
                      : size == 2 ? &RunHasZero<uint16_t>
                      : size == 4 ? &RunHasZero<uint32_t>
                                  : &RunHasZero<uint64_t>;
  bool found = false;
  axes.ForEachRun(0, axes.size(), [&](const auto& at, int64_t /*done*/, int64_t length) {
    found = found || search(tensor.data() + at[0] * size, axes[0].strides[0], length);
  });
  return found;
}

// The index of the first, in a tensor that has one.
Shape FindZero(TensorView tensor) {
  Shape index = tensor.shape();
  for (int axis = 0; axis < tensor.rank; ++axis) {
    while (tensor.dims[axis] > 1) {
      const int64_t half = tensor.dims[axis] / 2, rest = tensor.dims[axis] - half;
      const bool in_first = HasZero(Sliced(tensor, axis, 0, half));
      tensor = in_first ? Sliced(tensor, axis, 0, half) : Sliced(tensor, axis, half, rest);
      if (in_first) index[axis] -= rest;
    }
    --index[axis];
  }
  return index;
}

void CheckDivisors(const Call& call, int p) {
  constexpr std::string_view kExpected =
      ": expected divisors other than 0 for a quotient in integers, given 0";
  for (size_t i = 0; i < call.leaders().size(); ++i) {
    if (call.leaders()[i].size == 0 || IsFloat(ComputeDType(call, i))) continue;
    const ArgumentName name{call.param(p), i};
    if (!name.param.is_tensor()) {
      if (call.attribute(p, i).number == 0) Refuse(name, kExpected);
    } else if (HasZero(call.tensor(p, i))) {
      Refuse(name, kExpected, " at ", FindZero(call.tensor(p, i)));
    }
  }
}

// A tensor of rank 0 promotes no more than a number does, so it is held to the same rules.
void CheckTensorOfRank0(const Param& param, const TensorView& tensor, DType common) {
  if (!tensor.was_rank_0 || tensor.size == 0 || IsFloat(common)) return;
  const Call::Argument value{.number = LoadElement(tensor.dtype, tensor.data()),
                             .integer = LoadInteger(tensor.dtype, tensor.data()),
                             .scalar_dtype = tensor.dtype};
  if (param.bound == Param::Bound::kNone) return ExpectToFit(common, {param}, value);
  CheckBound({param}, value, common);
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
  for (const int p : ParamsIn(call.op->sorts.attributes & (call.on | call.needed))) {
    const Param& param = call.param(p);
    if (call.may_widen && param.role == Param::Role::kDivisor) CheckDivisors(call, p);
    if (param.kind != Param::Kind::kScalar && param.kind != Param::Kind::kScalarList) continue;
    // Floats are computed in fp32 or better, and take any number that does not become a result.
    const bool may_be_result = param.rounded || param.bound != Param::Bound::kNone;
    if (!call.may_widen && !may_be_result) continue;
    constexpr double kFitsEveryFloat = 65504;
    for (size_t i = 0; i < call.leaders().size(); ++i) {
      const Call::Argument& scalar = call.attribute(p, i);
      if (!call.may_widen && std::abs(scalar.number) <= kFitsEveryFloat) continue;
      CheckScalar({param, i}, scalar, CommonDType(call, i));
    }
  }
}

void CheckIntegerElements(const Call& call) {
  if (!call.may_widen) return;
  for (const int p : ParamsIn(call.used & call.op->sorts.read)) {
    const Param& param = call.param(p);
    if (param.role == Param::Role::kDivisor) {
      CheckDivisors(call, p);
    } else if (param.role == Param::Role::kSelected || param.bound != Param::Bound::kNone) {
      CheckTensorOfRank0(param, call.tensor(p, 0), CommonDType(call, 0));
    }
  }
}

}  // namespace opsnn
