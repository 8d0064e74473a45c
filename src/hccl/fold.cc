#include "hccl/fold.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "core/error.h"
#include "math/half.h"
#include "math/scalar.h"

namespace opsnn {

// For the conversions of math/half.h. GCC vectorises no choice between whole structs.
static Scalar<uint32_t> Select(bool mask, Scalar<uint32_t> yes, Scalar<uint32_t> no) {
  const uint32_t all = 0 - uint32_t{mask};
  return Scalar<uint32_t>((yes.raw & all) | (no.raw & ~all));
}

}  // namespace opsnn

namespace opsnn::hccl {
namespace {

// How elements are stored, and the type in which they are combined.
template <class T>
struct Plain {
  using Stored = T;
  static T Widen(T x) { return x; }
  static T Narrow(T x) { return x; }
};

struct Float16 {
  using Stored = uint16_t;
  static float Widen(uint16_t x) { return WidenFloat16<Scalar<float>>(Scalar<uint32_t>(x)).raw; }
  static uint16_t Narrow(float x) { return NarrowToFloat16(Scalar<float>(x)).raw; }
};

struct Bfloat16 {
  using Stored = uint16_t;
  static float Widen(uint16_t x) { return std::bit_cast<float>(uint32_t{x} << 16); }
  static uint16_t Narrow(float x) { return RoundToBfloat16(Scalar<float>(x)).raw >> 16; }
};

// The type in which T's sums and products wrap, as PyTorch's do, and never overflow.
template <class T>
using Wrapping = std::conditional_t<!std::is_integral_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <class T>
[[gnu::noinline]] void Combine(HcclReduceOp op, T* __restrict a, const T* __restrict b, size_t n) {
  using W = Wrapping<T>;
  const auto each = [&](auto combine) {
    for (size_t i = 0; i < n; ++i) a[i] = static_cast<T>(combine(a[i], b[i]));
  };
  switch (op) {
    case HCCL_REDUCE_SUM:
      return each([](T x, T y) { return static_cast<W>(x) + static_cast<W>(y); });
    case HCCL_REDUCE_PROD:
      return each([](T x, T y) { return static_cast<W>(x) * static_cast<W>(y); });
    case HCCL_REDUCE_MAX:                                                // A NaN wins.
      return each([](T x, T y) { return (y > x) | (y != y) ? y : x; });  // NOLINT
    case HCCL_REDUCE_MIN:
      return each([](T x, T y) { return (y < x) | (y != y) ? y : x; });  // NOLINT
  }
}

template <class Format>
[[gnu::flatten]] void FoldAs(HcclReduceOp op, std::span<const std::byte* const> terms,
                             Bytes result) {
  using Stored = typename Format::Stored;
  using Wide = decltype(Format::Widen(0));
  constexpr size_t kBlock = 1024;  // The running values stay in the first cache.
  constexpr bool kPlain = std::is_same_v<Stored, Wide>;
  Wide total[kBlock];
  Wide term[kBlock];
  for (size_t at = 0; at < result.size(); at += kBlock * sizeof(Stored)) {
    const size_t n = std::min(kBlock, (result.size() - at) / sizeof(Stored));
    for (size_t k = 0; k < terms.size(); ++k) {
      Wide* to = k == 0 ? total : term;
      const std::byte* from = terms[k] + at;
      if constexpr (kPlain) {
        std::memcpy(to, from, n * sizeof(Stored));
      } else {
        for (size_t i = 0; i < n; ++i) {
          Stored x;
          std::memcpy(&x, from + i * sizeof x, sizeof x);
          to[i] = Format::Widen(x);
        }
      }
      if (k > 0) Combine(op, total, term, n);
    }
    std::byte* to = result.data() + at;
    if constexpr (kPlain) {
      std::memcpy(to, total, n * sizeof(Stored));
    } else {
      for (size_t i = 0; i < n; ++i) {
        const Stored x = Format::Narrow(total[i]);
        std::memcpy(to + i * sizeof x, &x, sizeof x);
      }
    }
  }
}

struct DataType {
  HcclDataType dtype;
  size_t size;
  void (*fold)(HcclReduceOp, std::span<const std::byte* const>, Bytes);
};

template <class Format>
constexpr DataType Row(HcclDataType dtype) {
  return {dtype, sizeof(typename Format::Stored), FoldAs<Format>};
}

constexpr DataType kDataTypes[] = {
    Row<Plain<float>>(HCCL_DATA_TYPE_FP32),    Row<Plain<double>>(HCCL_DATA_TYPE_FP64),
    Row<Float16>(HCCL_DATA_TYPE_FP16),         Row<Bfloat16>(HCCL_DATA_TYPE_BFP16),
    Row<Plain<int8_t>>(HCCL_DATA_TYPE_INT8),   Row<Plain<uint8_t>>(HCCL_DATA_TYPE_UINT8),
    Row<Plain<int16_t>>(HCCL_DATA_TYPE_INT16), Row<Plain<uint16_t>>(HCCL_DATA_TYPE_UINT16),
    Row<Plain<int32_t>>(HCCL_DATA_TYPE_INT32), Row<Plain<uint32_t>>(HCCL_DATA_TYPE_UINT32),
    Row<Plain<int64_t>>(HCCL_DATA_TYPE_INT64), Row<Plain<uint64_t>>(HCCL_DATA_TYPE_UINT64),
    {HCCL_DATA_TYPE_FP8E4M3, 1, nullptr},      {HCCL_DATA_TYPE_FP8E5M2, 1, nullptr}};

const DataType& FindDataType(HcclDataType dtype, std::string_view argument) {
  for (const DataType& row : kDataTypes) {
    if (row.dtype == dtype) return row;
  }
  Refuse(argument, ": expected an HcclDataType, given ", static_cast<int>(dtype));
}

}  // namespace

size_t SizeOf(HcclDataType dtype, std::string_view argument) {
  return FindDataType(dtype, argument).size;
}

Reduction::Reduction(HcclDataType dtype, HcclReduceOp op)
    : dtype_(dtype),
      op_(op),
      element_size_(SizeOf(dtype, "dataType")),
      fold_(FindDataType(dtype, "dataType").fold) {
  if (fold_ == nullptr) Fail(Fault::kUnsupported, "not supported: a reduction of 8-bit floats");
  if (op != HCCL_REDUCE_SUM && op != HCCL_REDUCE_PROD && op != HCCL_REDUCE_MAX &&
      op != HCCL_REDUCE_MIN) {
    Refuse("op: expected an HcclReduceOp, given ", static_cast<int>(op));
  }
}

}  // namespace opsnn::hccl
