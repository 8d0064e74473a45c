#include "backend/cpu/experts/varying_gemm.h"

#include "backend/cpu/loops.h"
#include "backend/cpu/products/few_rows.h"
#include "backend/cpu/products/turned.h"
#include "core/shape.h"

namespace opsnn::cpu {

VaryingGemm::VaryingGemm(const GemmSize& most, DType left, DType right, const Settings& settings)
    : settings_(settings), kernel_(GemmKernelFor(left, right, settings)) {
  constexpr int64_t kMostSlabBytes = 2 << 20, kVast = int64_t{1} << 30;
  const Matrix narrow{nullptr, kBfloat16};  // As an output, it needs the most room.
  // The smallest piece fits at any depth, and so RunPacked can always cut one until it does.
  const int64_t deepest = BlockingFor(kernel_, {1, 1, kVast}).depth;
  scratch_bytes_ = Gemm(kernel_, {1, 1, 2 * deepest}, narrow).scratch_bytes();
  for (const int64_t depth : {most.depth, std::min(most.depth, deepest)}) {
    const Gemm largest(kernel_, {most.rows, most.columns, depth}, narrow);
    scratch_bytes_ = std::max(scratch_bytes_, largest.scratch_bytes());
  }
  const GemmSize few{std::min(most.rows, kFewRows), most.columns, most.depth};
  const FewRows by_columns(few, left, {nullptr, right, 1, 0}, settings);
  scratch_bytes_ = std::max(scratch_bytes_, by_columns.scratch_bytes());

  const int64_t rows = RoundUp(std::min(most.rows, kMostSlabBytes), kernel_.tile_columns);
  const int64_t words = kernel_.LeftWords(rows, std::min(most.depth, kMostSlabBytes));
  slab_bytes_ = std::min(words * kWordBytes, kMostSlabBytes);
}

bool VaryingGemm::HasFewRows(const GemmSize& size, const Matrix& right) const {
  if (size.rows > kFewRows || !settings_.enabled(Switch::kGemmFewRows)) return false;
  // A dot product ends in a sum across lanes, which costs more than packing short columns.
  return right.column_stride == 1 || (right.row_stride == 1 && size.depth >= 32 * (size.rows - 1));
}

bool VaryingGemm::RunTurned(const Piece& piece, std::byte* scratch, Slab& slab) const {
  if (!TurnedGemm::Suits(kernel_, piece.size, piece.right)) return false;
  const TurnedGemm gemm(GemmLoopsFor(settings_.isa), piece.size);
  if (gemm.scratch_bytes() > scratch_bytes_ || gemm.slab_bytes() > slab_bytes_) return false;
  gemm.Run({0, piece.size.rows, 0, piece.size.columns}, piece.left, piece.right, piece.store,
           scratch, slab, {}, {.is_first = true});
  return true;
}

// Packs the left operand once, and not for each block of columns.
bool VaryingGemm::RunBySlabs(const Piece& piece, std::byte* scratch, Slab& slab) const {
  constexpr int64_t kPackedRows = 64;  // The lines that a transposition fills stay in the cache.
  const auto [rows, columns, depth] = piece.size;
  const int64_t pitch = GemmKernel::LeftPitch(depth), most = slab_bytes_ / kWordBytes / pitch;
  if (kernel_.depth_per_word != 1 || LeftMatrix::HasWords(kernel_, piece.left, depth) ||
      most < std::min(rows, kThinRows) || columns <= BlockingFor(kernel_, piece.size).columns) {
    return false;
  }
  const int64_t step = CeilDiv(rows, CeilDiv(rows, most));
  const Matrix packed{slab.data(), kFloat32, pitch, 1};
  for (int64_t top = 0; top < rows; top += step) {
    Piece band = piece.Part({top, std::min(step, rows - top), 0, columns});
    const bool is_new = slab.Claim(band.left, band.size.rows, depth, Slab::Form::kRows);
    for (int64_t i = 0; is_new && i < band.size.rows; i += kPackedRows) {
      kernel_.pack_left(band.left.From(i, 0), std::min(kPackedRows, band.size.rows - i), depth,
                        packed.From(i, 0).data);
    }
    band.left = packed;
    RunPacked(band, scratch);
  }
  return true;
}

void VaryingGemm::RunPacked(const Piece& piece, std::byte* scratch) const {
  const auto [rows, columns, depth] = piece.size;
  const Gemm gemm(kernel_, piece.size, piece.store.out,
                  !LeftMatrix::HasWords(kernel_, piece.left, depth));
  if (gemm.scratch_bytes() <= scratch_bytes_) {
    return gemm.Run({0, rows, 0, columns}, LeftMatrix(kernel_, piece.left),
                    RightMatrix(kernel_, piece.right), piece.store, scratch);
  }
  // Blocks are evened out, so a smaller product may have larger ones.
  const int64_t top = rows > columns ? rows / 2 : 0, left = rows > columns ? 0 : columns / 2;
  RunPacked(piece.Part({0, top > 0 ? top : rows, 0, left > 0 ? left : columns}), scratch);
  RunPacked(piece.Part({top, rows - top, left, columns - left}), scratch);
}

void VaryingGemm::Run(const GemmSize& whole, const Piece& piece, std::byte* scratch,
                      Slab& slab) const {
  if (HasFewRows(whole, piece.right)) {
    const FewRows product(whole, piece.left.dtype, piece.right, settings_);
    product.Run({0, piece.size.rows, 0, piece.size.columns}, whole.depth, piece.left, piece.right,
                piece.store, scratch);
  } else if (!RunTurned(piece, scratch, slab) && !RunBySlabs(piece, scratch, slab)) {
    RunPacked(piece, scratch);
  }
}

}  // namespace opsnn::cpu
