#include "backend/cpu/sequences/hidden_weights.h"

#include "core/shape.h"
#include "core/unaligned.h"

namespace opsnn::cpu {

// A strip's first cache line holds the GemmRight that describes the rest.
HiddenWeights::HiddenWeights(const Settings& settings, DType computed, int matrices, int64_t depth,
                             int64_t columns)
    : kernel_(computed == kFloat64 ? nullptr : &GemmLoopsFor(settings.isa).fp32),
      matrices_(matrices),
      depth_(depth),
      columns_(columns),
      width_(RoundUp(32, kernel_ != nullptr ? kernel_->tile_columns : 1)),
      strips_(CeilDiv(columns, width_)),
      strip_bytes_(kCacheLine + RoundUp(depth * width_ * SizeOf(computed), kCacheLine)) {}

void HiddenWeights::Pack(const Mover& mover, const Matrix& from, int matrix, int64_t strip,
                         std::byte* memory) const {
  std::byte* const head = memory + OffsetOf(matrix, strip);
  const Matrix source = from.From(0, strip * width_);
  const int64_t columns = std::min(width_, columns_ - strip * width_);
  if (kernel_ != nullptr) {
    return StoreUnaligned(head, kernel_->pack_right(source, depth_, columns, head + kCacheLine));
  }
  CopyRectangle(mover, source, {head + kCacheLine, kFloat64, width_, 1}, {0, depth_, 0, columns});
}

void HiddenWeights::Multiply(const Matrix& left, int matrix, const Matrix& out, bool adds,
                             const Rectangle& part, const std::byte* memory) const {
  if (part.rows == 0) return;
  const Matrix rows = left.From(part.first_row, 0);
  for (int64_t first = part.first_unit; first < part.first_unit + part.units; first += width_) {
    const std::byte* const head = memory + OffsetOf(matrix, first / width_);
    const int64_t columns = std::min(width_, columns_ - first);
    const Matrix sums = out.From(part.first_row, first);
    if (kernel_ != nullptr) {
      kernel_->multiply({part.rows,
                         columns,
                         depth_,
                         {rows.data, rows.row_stride, rows.column_stride},
                         LoadUnaligned<GemmRight>(head),
                         {sums, adds ? sums : Matrix()}});
      continue;
    }
    for (int64_t i = 0; i < part.rows; ++i) {
      auto* const row = reinterpret_cast<double*>(sums.From(i, 0).data);
      if (!adds) std::fill_n(row, columns, 0);
      for (int64_t p = 0; p < depth_; ++p) {
        const auto factor = LoadUnaligned<double>(rows.From(i, p).data);
        const double* const weights =
            reinterpret_cast<const double*>(head + kCacheLine) + p * width_;
        for (int64_t j = 0; j < columns; ++j) row[j] += factor * weights[j];
      }
    }
  }
}

}  // namespace opsnn::cpu
