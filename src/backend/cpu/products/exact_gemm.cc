#include "backend/cpu/products/exact_gemm.h"

#include <cstring>

#include "backend/cpu/coding/loops.h"
#include "backend/cpu/coding/scales.h"
#include "backend/cpu/convert.h"

namespace opsnn::cpu {
namespace {

// Up to here, decoding the right operand again for every few rows costs less than packing it.
constexpr int64_t kFewExactRows = 8;
// The left block, the panels and the sums together stay in an L2 cache of 512 KB.
constexpr ExactGemm::Block kPackedExactBlock = {160, 192, 512, true};
constexpr ExactGemm::Block kFewRowsExactBlock = {kFewExactRows, 2048, 4096, false};

// The processor does not foresee short lines that lie apart. A prefetch may point anywhere.
void ExpectLaterLine(const QuantizedMatrix& codes, int64_t index, int64_t count) {
  constexpr int64_t kLinesAhead = 4;
  const int halvings = codes.dtype == kInt4 ? 1 : 0;
  const uintptr_t line = reinterpret_cast<uintptr_t>(codes.ByteOf(index)) +
                         (kLinesAhead * codes.row_stride >> halvings);
  for (int64_t at = 0; at < count >> halvings; at += kCacheLine) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(line + at));  // NOLINT(performance-no-int-to-ptr)
  }
}

// One block of an ExactProductProblem, from its sums to its results.
class ExactBlock {
 public:
  static int64_t ScratchBytes(const ExactGemm& gemm) {
    const ExactGemm::Block& block = gemm.block();
    return gemm.scratch_bytes() + (kColumnArrays + block.rows) * block.columns * SizeOf(kFloat32);
  }

  ExactBlock(const ExactProductProblem& problem, const GemmPart& part, const ExactGemm& gemm,
             Isa isa, std::byte* scratch)
      : p_(problem),
        part_(part),
        gemm_(gemm),
        loops_(LoopsFor(isa)),
        steps_(CodingLoopsFor(isa)),
        scratch_(scratch),
        pitch_(gemm.block().columns),
        scales_(reinterpret_cast<float*>(scratch + gemm.scratch_bytes())),
        shifts_(scales_ + pitch_),
        biases_(shifts_ + pitch_),
        row_(biases_ + pitch_),
        totals_(row_ + pitch_) {}

  void Run() const {
    if (p_.has_groups()) return RunGroups();
    const ExactSums sums = gemm_.Sum(p_.left, p_.right, part_, 0, p_.size.depth, scratch_);
    const ColumnNumbers whole_bias = ReadColumns(p_.right.scale);
    for (int64_t i = 0; i < part_.rows; ++i) {
      int32_t* const row = sums.data + i * sums.pitch;
      if (p_.out.dtype != kInt32) {
        steps_.scale_sums(row, {whole_bias, {scales_}, RowScale(i), {shifts_}}, row_,
                          part_.columns);
        Finish(i);
        continue;
      }
      for (int64_t j = 0; j < part_.columns && whole_bias.step != 0; ++j) {
        uint32_t bias = 0;
        std::memcpy(&bias, biases_ + j, sizeof bias);
        row[j] = static_cast<int32_t>(static_cast<uint32_t>(row[j]) + bias);
      }
      Store(i, row, kInt32);
    }
  }

 private:
  static constexpr int64_t kColumnArrays = 4;

  Matrix Columns(const Matrix& numbers, int64_t row = 0) const {
    return numbers.From(row, part_.first_column);
  }

  // Fills scales_ and shifts_, and returns the int32 bias.
  ColumnNumbers ReadColumns(const Matrix& scale) const {
    ReadScales(loops_, Columns(scale), Columns(p_.shift), part_.columns, scales_, shifts_);
    const Matrix bias = Columns(p_.bias);
    if (bias.data == nullptr) return kZeroColumns;
    const bool is_whole = bias.dtype == kInt32;
    Convert(loops_, {bias.data, bias.dtype, bias.column_stride},
            {reinterpret_cast<std::byte*>(biases_), is_whole ? kInt32 : kFloat32}, part_.columns);
    if (is_whole) return {biases_};
    steps_.add(shifts_, {biases_}, shifts_, part_.columns);
    return kZeroColumns;
  }

  float RowScale(int64_t i) const {
    const Matrix at = p_.left.scale.From(part_.first_row + i, 0);
    return at.data != nullptr ? static_cast<float>(LoadElement(at.dtype, at.data)) : 1;
  }

  void RunGroups() const {
    std::fill_n(totals_, part_.rows * pitch_, 0.0F);
    for (int64_t g = 0, first = 0; first < p_.size.depth; ++g, first += p_.right.group) {
      const int64_t end = std::min(first + p_.right.group, p_.size.depth);
      const ExactSums sums = gemm_.Sum(p_.left, p_.right, part_, first, end, scratch_);
      float* const zeros = shifts_;
      ReadScales(loops_, Columns(p_.right.scale, g), Columns(p_.zero_points, g), part_.columns,
                 scales_, zeros);
      for (int64_t i = 0; i < part_.rows; ++i) {
        int row_sum = 0;
        for (int64_t p = first; p < end && p_.zero_points.data != nullptr; ++p)
          row_sum += p_.left.IntegerAt(part_.first_row + i, p);
        const int32_t* const row = sums.data + i * sums.pitch;
        float* const totals = totals_ + i * pitch_;
        for (int64_t j = 0; j < part_.columns; ++j)
          totals[j] +=
              (static_cast<float>(row[j]) - static_cast<float>(row_sum) * zeros[j]) * scales_[j];
      }
    }
    ReadColumns({});
    for (int64_t i = 0; i < part_.rows; ++i) {
      steps_.multiply(totals_ + i * pitch_, RepeatedNumber(RowScale(i)), row_, part_.columns);
      steps_.add(row_, {shifts_}, row_, part_.columns);
      Finish(i);
    }
  }

  void Finish(int64_t i) const {
    if (p_.activation != RowActivation::Kind::kNone)
      steps_.activate({p_.activation}, row_, part_.columns);
    if (p_.out.dtype != kInt8) return Store(i, row_, kFloat32);
    auto* const codes = reinterpret_cast<int8_t*>(totals_);  // Whose first row is done with.
    steps_.round_to_codes(row_, {kUnitColumns, false, kZeroColumns, INT8_MIN, INT8_MAX}, codes,
                          part_.columns);
    Store(i, codes, kInt8);
  }

  void Store(int64_t i, const void* results, DType dtype) const {
    const Matrix out = Columns(p_.out, part_.first_row + i);
    Convert(loops_, {static_cast<const std::byte*>(results), dtype},
            {out.data, out.dtype, out.column_stride}, part_.columns);
  }

  const ExactProductProblem& p_;
  GemmPart part_;
  const ExactGemm& gemm_;
  const Loops& loops_;
  const CodingLoops& steps_;
  std::byte* scratch_;
  int64_t pitch_;
  float *scales_, *shifts_, *biases_, *row_, *totals_;
};

}  // namespace

ExactGemm::ExactGemm(const Settings& settings, const GemmSize& size) : isa_(settings.isa) {
  const bool packs = size.rows > kFewExactRows || !settings.enabled(Switch::kGemmFewRows);
  const Block most = packs ? kPackedExactBlock : kFewRowsExactBlock;
  block_ = {std::clamp<int64_t>(size.rows, 1, most.rows),
            RoundUp(std::clamp<int64_t>(size.columns, 1, most.columns), kCacheLine),
            RoundUp(std::clamp<int64_t>(size.depth, 1, most.depth), kExactDepthStep), packs};
  left_pitch_ = 2 * block_.depth + kCacheLine;  // So that rows fall into different sets.
  left_bytes_ = block_.rows * left_pitch_;
  const int64_t right_lines =
      packs ? block_.columns * block_.depth
            : std::max(kExactDotColumns * block_.depth, kExactRowDepths * block_.columns);
  lines_bytes_ = std::max(block_.rows * block_.depth, right_lines);
  panel_bytes_ = packs ? 2 * right_lines : 0;
  sums_bytes_ = block_.rows * block_.columns * SizeOf(kInt32);
}

CodeLines ExactGemm::LinesOf(const QuantizedMatrix& codes, const GemmPart& part, int64_t rows,
                             int64_t columns, std::byte* room) const {
  const int64_t first = codes.IndexOf(part.first_row, part.first_column);
  const bool is_contiguous = codes.column_stride == 1;
  if (is_contiguous && codes.dtype == kInt8 && rows == part.rows && columns == part.columns)
    return {codes.ByteOf(first), codes.row_stride};
  for (int64_t i = 0; i < rows; ++i) {
    auto* const to = reinterpret_cast<int8_t*>(room + i * columns);
    const int64_t count = i < part.rows ? part.columns : 0;
    const int64_t index = first + i * codes.row_stride;
    if (is_contiguous && count > 0) ExpectLaterLine(codes, index, count);
    int64_t j = 0;
    if (is_contiguous && count > 0 && codes.dtype == kInt8) {
      std::memcpy(to, codes.ByteOf(index), j = count);
    } else if (is_contiguous && count > 0 && index % 2 == 0) {
      CodingLoopsFor(isa_).unpack_nibbles(codes.ByteOf(index), to, count / 2);
      j = count / 2 * 2;
    }
    for (; j < count; ++j)
      to[j] = static_cast<int8_t>(codes.IntegerAt(part.first_row + i, part.first_column + j));
    std::fill(to + count, to + columns, 0);
  }
  return {room, columns};
}

ExactSums ExactGemm::Sum(const QuantizedMatrix& left, const QuantizedMatrix& right,
                         const GemmPart& part, int64_t first, int64_t end,
                         std::byte* scratch) const {
  const ExactLoops& loops = ExactLoopsFor(isa_);
  std::byte* const room = scratch + left_bytes_;
  std::byte* const panels = room + lines_bytes_;
  const int64_t columns = RoundUp(part.columns, kExactColumnStep);
  const ExactSums sums{reinterpret_cast<int32_t*>(panels + panel_bytes_), columns};
  const CodeLines words{scratch, left_pitch_};
  const bool by_rows = right.column_stride == 1;
  const QuantizedMatrix turned = right.Transposed();
  std::fill_n(sums.data, part.rows * columns, 0);
  for (int64_t p = first; p < end; p += block_.depth) {
    const int64_t count = std::min(block_.depth, end - p), depth = RoundUp(count, kExactDepthStep);
    loops.split_left(LinesOf(left, {part.first_row, part.rows, p, count}, part.rows, depth, room),
                     part.rows, depth, scratch, left_pitch_);
    if (block_.packs) {
      if (by_rows) {
        const GemmPart some{p, count, part.first_column, part.columns};
        loops.pack_rows(LinesOf(right, some, depth, columns, room), depth, columns, panels);
      } else {
        const GemmPart some{part.first_column, part.columns, p, count};
        loops.pack_columns(LinesOf(turned, some, columns, depth, room), depth, columns, panels);
      }
      loops.add_panels(words, part.rows, panels, depth, part.columns, sums);
    } else if (by_rows) {
      for (int64_t q = 0; q < count; q += kExactRowDepths) {
        const GemmPart some{p + q, std::min(kExactRowDepths, count - q), part.first_column,
                            part.columns};
        loops.add_rows(words, part.rows, LinesOf(right, some, kExactRowDepths, columns, room), q,
                       columns, sums);
      }
    } else {
      for (int64_t j = 0; j < part.columns; j += kExactDotColumns) {
        const GemmPart some{part.first_column + j, std::min(kExactDotColumns, part.columns - j), p,
                            count};
        loops.add_columns(words, part.rows, LinesOf(turned, some, kExactDotColumns, depth, room),
                          depth, {sums.data + j, sums.pitch});
      }
    }
  }
  return sums;
}

ExactProduct::ExactProduct(const Settings& settings, const ExactProductProblem& most)
    : settings_(settings) {
  for (const int64_t rows : {std::min(most.size.rows, kFewExactRows), most.size.rows}) {
    const ExactGemm gemm(settings, {rows, most.size.columns, most.size.depth});
    scratch_bytes_ = std::max(scratch_bytes_, ExactBlock::ScratchBytes(gemm));
  }
}

void ExactProduct::Run(const ExactProductProblem& problem, const GemmPart& part,
                       std::byte* scratch) const {
  if (part.rows == 0) return;
  const ExactGemm gemm(settings_, {part.rows, part.columns, problem.size.depth});
  const int64_t height = CeilDiv(part.rows, CeilDiv(part.rows, gemm.block().rows));
  const int64_t width = gemm.block().columns;
  for (int64_t j = 0; j < part.columns; j += width) {
    for (int64_t i = 0; i < part.rows; i += height) {
      const GemmPart block{part.first_row + i, std::min(height, part.rows - i),
                           part.first_column + j, std::min(width, part.columns - j)};
      ExactBlock(problem, block, gemm, settings_.isa, scratch).Run();
    }
  }
}

}  // namespace opsnn::cpu
