#include "backend/cpu/products/turned.h"

#include "backend/cpu/loops.h"
#include "core/shape.h"

namespace opsnn::cpu {

bool TurnedGemm::Suits(const GemmKernel& kernel, const GemmSize& size, const Matrix& right) {
  constexpr int64_t kMostRows = 64, kMostSlabWords = 1 << 19;
  if (right.dtype != kFloat32 || right.row_stride != 1 || right.column_stride == 1) return false;
  // The rows become the lanes of panels, and more idle ones would cost what packing does.
  const int64_t lanes = RoundUp(size.rows, kernel.tile_columns);
  return size.rows > 0 && size.rows <= kMostRows && lanes - size.rows < 8 &&
         std::min(size.columns, size.depth) >= 4 * size.rows &&
         size.depth <= kMostSlabWords / lanes;
}

TurnedGemm::TurnedGemm(const GemmLoops& loops, const GemmSize& most)
    : loops_(&loops),
      most_rows_(RoundUp(most.rows, loops.fp32.tile_columns)),
      depth_(most.depth),
      block_depth_(BlockingFor(loops.fp32, most).depth),
      block_columns_(RoundUp(int64_t{16} * loops.fp32.tile_rows, loops.fp32.tile_columns)),
      turned_bytes_(RoundUp(block_columns_ * most_rows_ * kWordBytes, kCacheLine)),
      sums_bytes_(kernel().LeftWords(most_rows_, block_columns_) * kWordBytes) {}

GemmRuns TurnedGemm::Memory(const Matrix& right, int64_t first_depth, int64_t column,
                            int64_t end) const {
  return RunsOf(right.From(first_depth, column), std::min(block_depth_, depth_ - first_depth),
                std::min(block_columns_, end - column));
}

void TurnedGemm::Run(const GemmPart& part, const Matrix& left, const Matrix& right,
                     const GemmStore& store, std::byte* scratch, Slab& slab,
                     const Epilogue& epilogue, const GemmNeighbours& neighbours) const {
  const Matrix rows = left.From(part.first_row, 0);
  const auto panels_at = [&](int64_t p) {
    return slab.data() + kernel().RightWords(p, part.rows) * kWordBytes;
  };
  bool packs = slab.Claim(rows, part.rows, depth_, Slab::Form::kPanels);

  // Packing fills the last vector with zeros, so whole ones go through every step.
  const int64_t lanes = RoundUp(part.rows, kernel().lanes);
  const Matrix turned{scratch, kFloat32, lanes, 1};
  std::byte* const sums = turned.data + turned_bytes_;
  const Matrix held{sums + sums_bytes_, kFloat32, block_columns_, 1};
  const int64_t end = part.first_column + part.columns;
  bool is_first = neighbours.is_first;
  for (int64_t j = part.first_column; j < end; j += block_columns_, packs = false) {
    const int64_t columns = std::min(block_columns_, end - j);
    GemmStore target = store.From(part.first_row, j);
    const Matrix out = target.out.data != nullptr ? target.out : held;
    for (int64_t p = 0; p < depth_; p += block_depth_) {
      const int64_t depth = std::min(block_depth_, depth_ - p);
      const bool last = p + depth == depth_;
      if (packs) kernel().pack_right(rows.From(0, p).Transposed(), depth, part.rows, panels_at(p));
      const GemmRuns upcoming[] = {
          std::exchange(is_first, false) ? Memory(right, p, j, end) : GemmRuns(),
          !last               ? Memory(right, p + depth, j, end)
          : j + columns < end ? Memory(right, 0, j + columns, end)
                              : neighbours.then};
      kernel().multiply(
          {.rows = columns,
           .columns = lanes,
           .depth = depth,
           .left = {right.From(p, j).data, right.column_stride},
           .right = {panels_at(p), kernel().tile_columns, kernel().RightWords(depth, 1)},
           .store = {turned},
           .upcoming = upcoming});
      const GemmLeft upright = kernel().pack_left(turned.Transposed(), lanes, columns, sums);
      target.out = last ? out : held;
      loops_->store(reinterpret_cast<float*>(sums), upright.row_stride, part.rows, columns, target);
      target = {held, held, target.alpha};
    }
    if (epilogue) epilogue.Run({part.first_row, part.rows, j, columns}, out);
  }
}

}  // namespace opsnn::cpu
