// Conversions of many short rows, such as some channels of each pixel, in one call.
#include <hwy/highway.h>

#include "backend/cpu/convolution/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

static_assert(F32::kLanes <= kLeastConvertedColumns);

// A row's last vector steps back over the one before.
template <DType kTo, DType kFrom>
void ConvertAs(const Matrix to, const Matrix from, int64_t rows, int64_t columns) {
  constexpr int64_t kToSize = SizeOf(kTo), kFromSize = SizeOf(kFrom);
  const int64_t last = columns - F32::kLanes;
  for (int64_t i = 0; i < rows; ++i) {
    const std::byte* const source = from.data + i * from.row_stride * kFromSize;
    std::byte* const target = to.data + i * to.row_stride * kToSize;
#pragma GCC unroll 2
    for (int64_t j = 0; j < last; j += F32::kLanes) {
      StoreInOrder<kTo>(LoadInOrder<kFrom>(source + j * kFromSize), target + j * kToSize);
    }
    StoreInOrder<kTo>(LoadInOrder<kFrom>(source + last * kFromSize), target + last * kToSize);
  }
}

void ConvertRows(const Matrix& to, const Matrix& from, int64_t rows, int64_t columns) {
  if (from.dtype == kBfloat16) return ConvertAs<kFloat32, kBfloat16>(to, from, rows, columns);
  if (from.dtype == kFloat16) return ConvertAs<kFloat32, kFloat16>(to, from, rows, columns);
  if (to.dtype == kBfloat16) return ConvertAs<kBfloat16, kFloat32>(to, from, rows, columns);
  ConvertAs<kFloat16, kFloat32>(to, from, rows, columns);
}

}  // namespace

constinit const RowConverter kRowConverter = &ConvertRows;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
