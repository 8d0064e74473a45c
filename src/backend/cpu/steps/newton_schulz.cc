#include "backend/cpu/steps/newton_schulz.h"

#include <algorithm>

#include "backend/cpu/mover.h"

namespace opsnn::cpu {
namespace {

// Each step multiplies the rounding errors of A by up to a^2, about 12. So A is soon taken from X
// again, before an eigenvalue that was rounded below zero can run away.
constexpr int64_t kMostStepsOnSquares = 3;

constexpr int64_t kLeastProductsPerThread = 1 << 18;
constexpr int64_t kLeastCopiesPerThread = 1 << 14;
constexpr int64_t kStripColumns = 96, kPanelLength = 384;
constexpr Matrix kDense = {nullptr, kFloat32, 0, 1};

Source SourceOf(const Matrix& x) { return {x.data, x.dtype, x.column_stride, x.row_stride}; }
Target TargetOf(const Matrix& x) { return {x.data, x.dtype, x.column_stride, x.row_stride}; }

}  // namespace

Orthogonalizer::Orthogonalizer(int64_t rows, int64_t columns, int threads, const Settings& settings,
                               Allotment& room)
    : settings_(settings),
      kernel_(GemmKernelFor(kFloat32, kFloat32, settings)),
      tall_(rows > columns),
      side_(std::min(rows, columns)),
      length_(std::max(rows, columns)),
      strip_(std::min(side_, RoundUp(kStripColumns, kernel_.tile_columns))),
      panel_(std::min(length_, kPanelLength)),
      gram_(kernel_, {side_, strip_, length_}, kDense, tall_),
      squares_(kernel_, {side_, strip_, side_}, kDense, false),
      panels_(kernel_, {tall_ ? panel_ : side_, tall_ ? side_ : panel_, side_}, kDense, false),
      gemm_bytes_(
          std::max({gram_.scratch_bytes(), squares_.scratch_bytes(), panels_.scratch_bytes()})),
      thread_bytes_(gemm_bytes_ + RoundUp(side_ * panel_ * kWordBytes, kCacheLine)),
      rooms_(room.Take(threads * thread_bytes_)) {
  for (float*& buffer : buffers_) buffer = room.Take<float>(side_ * side_);
}

void Orthogonalizer::Run(const NewtonSchulz& iteration, float* x, const Crew& crew) const {
  const Matrix stored{reinterpret_cast<std::byte*>(x), kFloat32, tall_ ? side_ : length_, 1};
  const Matrix wide = tall_ ? stored.Transposed() : stored;
  const auto multiply = [&](float* left, float* right, float* out) {
    MultiplySymmetric(squares_, Square(left), Square(right), {Square(out)}, crew);
  };
  auto [gram, polynomial, product, spare] = buffers_;
  for (int64_t left = iteration.steps; left > 0;) {
    const int64_t steps = CeilDiv(left, CeilDiv(left, kMostStepsOnSquares));
    left -= steps;
    MultiplySymmetric(gram_, wide, wide.Transposed(), {Square(gram)}, crew);
    for (int64_t step = 0; step < steps; ++step) {
      MultiplySymmetric(squares_, Square(gram), Square(gram),
                        {Square(polynomial), Square(gram), static_cast<float>(iteration.c),
                         static_cast<float>(iteration.b)},
                        crew);
      for (int64_t i = 0; i < side_; ++i) {
        polynomial[i * (side_ + 1)] += static_cast<float>(iteration.a);
      }
      if (step + 1 < steps) {
        multiply(polynomial, gram, spare);
        multiply(spare, polynomial, gram);
      }
      if (step > 0) multiply(polynomial, product, spare);
      std::swap(product, step > 0 ? spare : polynomial);
    }
    MultiplyInPlace(Square(product), stored, crew);
  }
}

// A unit is one row of a strip, from the diagonal down.
void Orthogonalizer::MultiplySymmetric(const Gemm& gemm, const Matrix& left, const Matrix& right,
                                       const GemmStore& store, const Crew& crew) const {
  const auto share = [&](int64_t least, const auto& work) {
    const int64_t strips = CeilDiv(side_, strip_);
    const int64_t units = strips * side_ - strips * (strips - 1) / 2 * strip_;
    crew.Share(units, least, [&](int part, int64_t begin, int64_t end) {
      for (int64_t column = 0, before = 0; before < end;
           before += side_ - column, column += strip_) {
        const int64_t top = column + std::max<int64_t>(begin - before, 0);
        const int64_t bottom = std::min(column + end - before, side_);
        if (top >= bottom) continue;
        work(part, GemmPart{top, bottom - top, column, std::min(strip_, side_ - column)});
      }
    });
  };
  const int64_t depth = &gemm == &gram_ ? length_ : side_;
  share(CeilDiv(kLeastProductsPerThread, strip_ * depth), [&](int part, const GemmPart& cell) {
    gemm.Run(cell, LeftMatrix(kernel_, left), RightMatrix(kernel_, right), store,
             rooms_ + part * thread_bytes_);
  });
  if (strip_ == side_) return;
  share(kLeastCopiesPerThread / strip_, [&](int /*part*/, const GemmPart& cell) {
    const int64_t top = std::max(cell.first_row, cell.first_column + strip_);
    const int64_t rows = cell.first_row + cell.rows - top;
    if (rows <= 0) return;
    Mover(settings_).Copy(SourceOf(store.out.From(top, cell.first_column).Transposed()),
                          TargetOf(store.out.From(cell.first_column, top)), cell.columns, rows);
  });
}

// A panel's product needs nothing else of `x`, so it can take the panel's place.
void Orthogonalizer::MultiplyInPlace(const Matrix& square, const Matrix& x,
                                     const Crew& crew) const {
  const int64_t step = kernel_.tile_columns;
  const int64_t least = CeilDiv(kLeastProductsPerThread, side_ * side_ * step);
  crew.Share(CeilDiv(length_, step), least, [&](int part, int64_t begin, int64_t end) {
    std::byte* const room = rooms_ + part * thread_bytes_;
    const int64_t last = std::min(end * step, length_);
    for (int64_t first = begin * step; first < last; first += panel_) {
      const int64_t length = std::min(panel_, last - first);
      const GemmPart whole{0, tall_ ? length : side_, 0, tall_ ? side_ : length};
      const Matrix panel = tall_ ? x.From(first, 0) : x.From(0, first);
      const Matrix out{room + gemm_bytes_, kFloat32, whole.columns, 1};
      panels_.Run(whole, LeftMatrix(kernel_, tall_ ? panel : square),
                  RightMatrix(kernel_, tall_ ? square : panel), {out}, room);
      Mover(settings_).Copy(SourceOf(out), TargetOf(panel), whole.rows, whole.columns);
    }
  });
}

}  // namespace opsnn::cpu
