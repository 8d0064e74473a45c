#include "backend/cpu/coding/row_coding.h"

#include <array>
#include <cmath>

#include "backend/cpu/coding/elements.h"
#include "backend/cpu/dtypes/float8.h"
#include "core/shape.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

// Four of fp32, and one that the two arrays of bytes share.
constexpr int64_t kOwnRows = 5;

int64_t PaddedRow(int64_t columns) { return RoundUp(columns, kLoopStep) + kRowPadding; }

auto CoefficientsOf(const CodingProblem& p) {
  const RowDecoding& d = p.decoding;
  const RowCoder &a = p.coders[0], &b = p.coders[1];
  return std::array{&d.offset, &d.scale,   &d.row_scale, &d.bias,   &p.norm.gamma, &p.norm.beta,
                    &a.factor, &a.divisor, &a.zero,      &b.factor, &b.divisor,    &b.zero};
}

RowExtremes RangeOfCodes(DType code) {
  if (kFloat8s.contains(code)) return {-LargestFloat8(code), LargestFloat8(code)};
  return code == kInt4 ? RowExtremes{-8, 7} : RowExtremes{-128, 127};
}

}  // namespace

int64_t RowCoding::ScratchBytes(const CodingProblem& problem, int64_t columns) {
  int64_t rows = kOwnRows;
  for (const RowNumbers* numbers : CoefficientsOf(problem)) rows += *numbers ? 1 : 0;
  return rows * PaddedRow(columns) * SizeOf(kFloat32);
}

RowCoding::RowCoding(const CodingProblem& problem, std::span<const int64_t> group_ends,
                     int64_t columns, Isa isa, std::byte* scratch)
    : p_(problem), group_ends_(group_ends), loops_(LoopsFor(isa)), steps_(CodingLoopsFor(isa)) {
  const int64_t pitch = PaddedRow(columns);
  auto row = [next = reinterpret_cast<float*>(scratch), pitch]() mutable {
    return (next += pitch) - pitch;
  };
  values_ = row();
  spare_ = row();
  divisors_ = row();
  zeros_ = row();
  codes_ = reinterpret_cast<int8_t*>(row());
  packed_ = codes_ + pitch;
  Held* held = held_;
  for (const RowNumbers* numbers : CoefficientsOf(problem)) {
    if (*numbers) *held++ = {numbers, row()};
  }
}

bool RowCoding::MoveTo(int64_t row) {
  row_ = row;
  if (p_.groups.index == nullptr) return true;
  group_ = std::upper_bound(group_ends_.begin(), group_ends_.end(), row) - group_ends_.begin();
  return group_ < std::ssize(group_ends_);
}

ColumnNumbers RowCoding::Numbers(const RowNumbers& numbers, ColumnNumbers otherwise, DType as) {
  if (!numbers) return otherwise;
  const int64_t size = numbers.tensor->size;
  int64_t first = 0, along_row = size;
  if (numbers.per == RowNumbers::Per::kRow) {
    first = row_ % size;
    along_row = 1;
  } else if (numbers.per == RowNumbers::Per::kGroup && !group_ends_.empty()) {
    along_row = size / std::ssize(group_ends_);
    first = group_ * along_row;
  }
  const bool varies = along_row > 1;
  if (varies) first += first_column_;
  Held* held = held_;
  while (held->numbers != &numbers) ++held;
  if (held->first != first) {
    held->first = first;
    ReadElements(loops_, *numbers.tensor, first, varies ? columns_ : 1, as, held->room);
    // By their bits, which may be those of an integer.
    if (!varies) {
      const auto* const word = reinterpret_cast<const std::byte*>(held->room);
      Convert(loops_, {word, as, 0}, {reinterpret_cast<std::byte*>(held->room + 1), as},
              std::ssize(kZeroColumns.lanes) - 1);
    }
  }
  return {held->room, varies ? 1 : 0};
}

void RowCoding::Decode() {
  const RowDecoding& d = p_.decoding;
  const TensorView& x = *p_.x;
  const int64_t first = row_ * p_.width + first_column_;
  if (d.code == kInt32) {
    ReadElements(loops_, x, first, columns_, kInt32, spare_);
    const bool is_whole = d.bias && d.bias.tensor->dtype == kInt32;
    const SumScaling scaling{is_whole ? Numbers(d.bias, kZeroColumns, kInt32) : kZeroColumns,
                             Numbers(d.scale, kUnitColumns),
                             *Numbers(d.row_scale, kUnitColumns).data,
                             is_whole ? kZeroColumns : Numbers(d.bias)};
    return steps_.scale_sums(reinterpret_cast<int32_t*>(spare_), scaling, values_, columns_);
  }
  if (d.code == kInt4) {
    const int each = CodesPerElement(kInt4, x.dtype);
    ReadElements(loops_, x, first / each, columns_ / each, x.dtype, packed_);
    steps_.unpack_nibbles(reinterpret_cast<std::byte*>(packed_), codes_, columns_ / 2);
    std::copy_n(codes_, columns_, values_);
  } else if (kFloat8s.contains(x.dtype)) {
    ReadElements(loops_, x, first, columns_, x.dtype, codes_);
    WidenFloat8s(x.dtype, reinterpret_cast<uint8_t*>(codes_), values_, columns_);
  } else {
    ReadElements(loops_, x, first, columns_, kFloat32, values_);
  }
  if (d.offset) steps_.add(values_, Numbers(d.offset), values_, columns_);
  if (d.scale) steps_.multiply(values_, Numbers(d.scale), values_, columns_);
}

void RowCoding::Normalize() {
  const RowNorm& norm = p_.norm;
  const double mean = steps_.sum_of_squares(values_, columns_) / static_cast<double>(columns_);
  const double rstd = 1 / std::sqrt(mean + norm.epsilon);
  if (norm.rstd != nullptr) WriteElements(loops_, *norm.rstd, row_, 1, kFloat64, &rstd);
  const int times = IsBeyondFloat32(rstd) ? 2 : 1;
  const RepeatedNumber factor(static_cast<float>(times == 2 ? std::sqrt(rstd) : rstd));
  for (int k = 0; k < times; ++k) steps_.multiply(values_, factor, values_, columns_);
  steps_.multiply(values_, Numbers(norm.gamma), values_, columns_);
  if (norm.beta) steps_.add(values_, Numbers(norm.beta), values_, columns_);
}

void RowCoding::ComputeValues() {
  Decode();
  if (p_.addend != nullptr) {
    const int64_t first = row_ * p_.width + first_column_;
    ReadElements(loops_, *p_.addend, first, columns_, kFloat32, spare_);
    steps_.add(values_, {spare_}, values_, columns_);
    WriteElements(loops_, *p_.sums, first, columns_, kFloat32, values_);
  }
  if (p_.norm.gamma) Normalize();
  if (p_.activation.halves_row()) columns_ /= 2;
  if (p_.activation.kind != RowActivation::Kind::kNone)
    steps_.activate(p_.activation, values_, columns_);
}

const float* RowCoding::Smoothed(const RowCoder& coder) {
  if (!coder.factor || (coder.fit == RowCoder::Fit::kGiven && !coder.divisor)) return values_;
  steps_.multiply(values_, Numbers(coder.factor), spare_, columns_);
  return spare_;
}

RowCoding::Fitted RowCoding::Fit(const RowCoder& coder, RowExtremes extremes, int64_t block) const {
  const RowExtremes range = RangeOfCodes(coder.code);
  float divisor = std::max(-extremes.least, extremes.most) / range.most, zero = 0;
  if (coder.fit == RowCoder::Fit::kAsymmetric) {
    // Equal values span nothing, but they do together with 0.
    if (extremes.least == extremes.most)
      extremes = {std::min(extremes.least, 0.0F), std::max(extremes.most, 0.0F)};
    divisor = static_cast<float>((static_cast<double>(extremes.most) - extremes.least) /
                                 (range.most - range.least));
    if (divisor != 0) zero = range.most - extremes.most / divisor;
  }
  divisor = std::max(std::abs(divisor), coder.least_divisor);
  const float reported = coder.reports_reciprocal ? 1 / divisor : divisor;
  if (coder.divisors != nullptr)
    WriteElements(loops_, *coder.divisors, block, 1, kFloat32, &reported);
  if (coder.zeros != nullptr) WriteElements(loops_, *coder.zeros, block, 1, kFloat32, &zero);
  return {divisor != 0 ? divisor : 1, zero};
}

void RowCoding::Encode(const RowCoder& coder, const float* x, ColumnNumbers scale, bool divides,
                       ColumnNumbers zero) {
  const RowExtremes range = RangeOfCodes(coder.code);
  const CodeGridRow grid{scale, divides, zero, range.least, range.most, coder.rounding};
  if (kFloat8s.contains(coder.code)) {
    steps_.fit_into_range(x, grid, spare_, columns_);
    RoundToFloat8s(coder.code, spare_, reinterpret_cast<uint8_t*>(codes_), columns_);
  } else {
    steps_.round_to_codes(x, grid, codes_, columns_);
  }
  if (coder.code == kInt4)
    steps_.pack_nibbles(codes_, reinterpret_cast<std::byte*>(packed_), columns_ / 2);
  const TensorView& out = *coder.codes;
  const int each = CodesPerElement(coder.code, out.dtype);
  WriteElements(loops_, out, (row_ * p_.coded_width() + first_column_) / each, columns_ / each,
                out.dtype, coder.code == kInt4 ? packed_ : codes_);
}

void RowCoding::FitAndEncode(const RowCoder& coder, const float* x) {
  const int64_t span = p_.blocks.columns, blocks = CeilDiv(columns_, span);
  if (blocks == 1) {
    const Fitted fitted = Fit(coder, steps_.extremes(x, columns_), row_);
    return Encode(coder, x, RepeatedNumber(fitted.divisor), true, RepeatedNumber(fitted.zero));
  }
  for (int64_t b = 0; b < blocks; ++b) {
    const int64_t j = b * span, count = std::min(span, columns_ - j);
    const Fitted fitted = Fit(coder, steps_.extremes(x + j, count), row_ * blocks + b);
    std::fill_n(divisors_ + j, count, fitted.divisor);
    std::fill_n(zeros_ + j, count, fitted.zero);
  }
  Encode(coder, x, {divisors_}, true, {zeros_});
}

void RowCoding::WriteZeros() {
  const RowCoder& coder = p_.coders[0];
  for (const TensorView* out : {coder.codes, coder.divisors}) {
    if (out == nullptr) continue;
    const int64_t each = out->size / p_.rows;
    ZeroElements(loops_, *out, row_ * each, each);
  }
}

void RowCoding::CodeRow(int64_t row, int64_t first_column, int64_t columns) {
  first_column_ = first_column;
  columns_ = columns;
  if (!MoveTo(row)) return WriteZeros();
  ComputeValues();
  if (p_.values != nullptr) {
    WriteElements(loops_, *p_.values, row * p_.coded_width() + first_column, columns_, kFloat32,
                  values_);
  }
  for (const RowCoder& coder : p_.coders) {
    if (coder.codes == nullptr) continue;
    const float* const x = Smoothed(coder);
    if (coder.fit != RowCoder::Fit::kGiven) {
      FitAndEncode(coder, x);
    } else {
      const bool divides = static_cast<bool>(coder.divisor);
      Encode(coder, x, Numbers(divides ? coder.divisor : coder.factor, kUnitColumns), divides,
             Numbers(coder.zero));
    }
  }
}

// The first pass finds the extremes of each column, in the arrays that then hold what was fitted.
void RowCoding::CodeBand(int64_t band, int64_t first_row, int64_t rows) {
  const RowCoder& coder = p_.coders[0];
  const auto values_of = [&](int64_t row) {
    columns_ = p_.width;
    MoveTo(row);
    ComputeValues();
    return Smoothed(coder);
  };
  float *const least = divisors_, *const most = zeros_;
  std::fill_n(least, p_.width, INFINITY);
  std::fill_n(most, p_.width, -INFINITY);
  for (int64_t i = 0; i < rows; ++i) {
    const float* const x = values_of(first_row + i);
    steps_.widen_extremes(x, least, most, columns_);
  }
  const int64_t span = p_.blocks.columns, blocks = CeilDiv(columns_, span);
  for (int64_t b = 0; b < blocks; ++b) {
    const int64_t j = b * span, count = std::min(span, columns_ - j);
    const RowExtremes extremes{steps_.extremes(least + j, count).least,
                               steps_.extremes(most + j, count).most};
    const Fitted fitted = Fit(coder, extremes, band * blocks + b);
    std::fill_n(divisors_ + j, count, fitted.divisor);
    std::fill_n(zeros_ + j, count, fitted.zero);
  }
  for (int64_t i = 0; i < rows; ++i)
    Encode(coder, values_of(first_row + i), {divisors_}, true, {zeros_});
}

}  // namespace opsnn::cpu
