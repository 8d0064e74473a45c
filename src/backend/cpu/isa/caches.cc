// The loop of caches/loops.h.
#include <hwy/highway.h>

#include "backend/cpu/caches/loops.h"

HWY_BEFORE_NAMESPACE();

namespace opsnn::cpu::OPSNN_ISA {
namespace caches {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <bool kByRow>
HWY_INLINE void DecodeAs(const CodeRows& original) {
  constexpr int64_t kRowsAhead = 32;
  const CodeRows p = original;  // Stores of vectors could change the original.
  const hn::ScalableTag<float> floats;
  const hn::Rebind<int32_t, decltype(floats)> words;
  const hn::Rebind<int8_t, decltype(floats)> bytes;
  const auto lanes = static_cast<int64_t>(hn::Lanes(floats));
  const int64_t whole = p.codes.column_stride == 1 ? p.columns & -lanes : 0;
  for (int64_t i = 0; i < p.rows; ++i) {
    const auto* const from = reinterpret_cast<const int8_t*>(p.codes.data) + i * p.codes.row_stride;
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(from) + kRowsAhead * p.codes.row_stride;
    for (int64_t j = 0; j < whole; j += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + j));  // NOLINT(*-int-to-ptr)
    }
    float* const to = p.to + i * p.pitch;
    const auto row_scale = hn::Set(floats, p.scales[kByRow ? i : 0]);
    const auto row_offset = hn::Set(floats, p.offsets[kByRow ? i : 0]);
#pragma GCC unroll 4
    for (int64_t j = 0; j < whole; j += lanes) {
      const auto codes = hn::ConvertTo(floats, hn::PromoteTo(words, hn::LoadU(bytes, from + j)));
      const auto scale = kByRow ? row_scale : hn::LoadU(floats, p.scales + j);
      const auto offset = kByRow ? row_offset : hn::LoadU(floats, p.offsets + j);
      hn::StoreU(hn::Mul(hn::Add(codes, offset), scale), floats, to + j);
    }
    for (int64_t j = whole; j < p.columns; ++j) {
      const int64_t at = kByRow ? i : j;
      to[j] = (static_cast<float>(from[j * p.codes.column_stride]) + p.offsets[at]) * p.scales[at];
    }
  }
}

void Decode(const CodeRows& rows) { rows.by_row ? DecodeAs<true>(rows) : DecodeAs<false>(rows); }

}  // namespace
}  // namespace caches

constinit const CacheLoops kCacheLoops = {&caches::Decode};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
