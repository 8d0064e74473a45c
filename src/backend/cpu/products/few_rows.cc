#include "backend/cpu/products/few_rows.h"

#include <cstring>

#include "core/shape.h"

namespace opsnn::cpu {

FewRows::FewRows(const GemmSize& size, DType left, const Matrix& right, const Settings& settings)
    : loops_(&GemmLoopsFor(settings.isa)),
      kernel_(&GemmKernelFor(left, right.dtype, settings)),
      by_columns_(right.row_stride == 1 && (right.column_stride != 1 || size.columns == 1)) {
  const FewRowsLoops& loops = FewRowsLoopsFor(settings.isa);
  add_ = (by_columns_ ? loops.by_columns : loops.by_rows)(right.dtype, kernel_->depth_per_word);
  // Memory is fastest in long runs, so a block is long where the matrix is contiguous.
  block_depth_ = std::clamp<int64_t>(size.depth, 1, by_columns_ ? 8192 : 1024);
  block_columns_ = std::clamp(RoundUp(size.columns, kSumsStep), kSumsStep, int64_t{4096});
  left_bytes_ = kernel_->LeftWords(size.rows, block_depth_) * kWordBytes;
  sums_bytes_ = size.rows * GemmKernel::LeftPitch(block_columns_) * kWordBytes;
}

void FewRows::Run(const GemmPart& part, int64_t depth, const Matrix& left, const Matrix& right,
                  const GemmStore& store, std::byte* scratch, const Epilogue& epilogue) const {
  auto* const sums = reinterpret_cast<float*>(scratch + left_bytes_);
  const int64_t end = part.first_column + part.columns;
  for (int64_t j = part.first_column; j < end; j += block_columns_) {
    const int64_t columns = std::min(block_columns_, end - j);
    const int64_t pitch = GemmKernel::LeftPitch(RoundUp(columns, kSumsStep));
    std::memset(sums, 0, part.rows * pitch * kWordBytes);
    for (int64_t p = 0; p < depth; p += block_depth_) {
      const int64_t deep = std::min(block_depth_, depth - p);
      add_({part.rows, columns, deep,
            kernel_->pack_left(left.From(part.first_row, p), part.rows, deep, scratch),
            right.From(p, j), sums, pitch});
    }
    GemmStore target = store.From(part.first_row, j);
    if (epilogue && target.out.data == nullptr)
      target.out = {scratch + left_bytes_, kFloat32, pitch, 1};
    loops_->store(sums, pitch, part.rows, columns, target);
    if (epilogue) epilogue.Run({part.first_row, part.rows, j, columns}, target.out);
  }
}

}  // namespace opsnn::cpu
