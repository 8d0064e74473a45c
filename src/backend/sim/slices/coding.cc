// The slices of quantisation: the values that share a norm or a fitted scale.
#include "backend/sim/slices/engines.h"
#include "core/error.h"
#include "math/element.h"

namespace opsnn::sim::slices {
namespace {

auto CoefficientsIn(const CodingProblem& p) {
  const RowDecoding& d = p.decoding;
  const RowCoder &a = p.coders[0], &b = p.coders[1];
  return std::array{d.offset, d.scale,   d.row_scale, d.bias,   p.norm.gamma, p.norm.beta,
                    a.factor, a.divisor, a.zero,      b.factor, b.divisor,    b.zero};
}

// After how many rows the blocks, and the coefficients by row, start again.
int64_t MatrixRowsOf(const CodingProblem& p) {
  if (p.blocks.rows > 1) return p.blocks.matrix_rows;
  int64_t rows = p.rows;
  for (const RowNumbers& numbers : CoefficientsIn(p)) {
    if (numbers && numbers.per == RowNumbers::Per::kRow && numbers.tensor->size > 1)
      rows = std::min(rows, numbers.tensor->size);
  }
  return rows;
}

// The fewest columns that can be coded without the others.
int64_t ColumnsTogether(const CodingProblem& p) {
  if (p.norm.gamma || p.activation.halves_row()) return p.width;
  int64_t columns = CodesPerElement(p.decoding.code, p.x->dtype);
  for (const RowCoder& coder : p.coders) {
    if (coder.codes == nullptr) continue;
    columns = std::lcm(columns, CodesPerElement(coder.code, coder.codes->dtype));
    if (coder.fit != RowCoder::Fit::kGiven)
      columns = std::lcm(columns, std::min(p.blocks.columns, p.width));
  }
  return std::min(columns, p.width);
}

double OperationsOf(const RowActivation& activation) {
  return activation.kind == RowActivation::Kind::kNone ? 0 : activation.halves_row() ? 8 : 20;
}

// Where each group ends among the rows of a tile, which has `rows` of each of `matrices`.
std::vector<int64_t> GroupEndsIn(const CodingProblem& p, int64_t matrix_rows, Interval matrices,
                                 Interval rows) {
  const TensorView& index = *p.groups.index;
  std::vector<int64_t> ends(index.size);
  int64_t end = 0;
  for (int64_t g = 0; g < index.size; ++g) {
    const int64_t given = LoadInteger(index.dtype, ElementAt(index, g));
    const int64_t least = p.groups.has_counts ? 0 : end;
    if (given < least || given - least > p.rows - end) Refuse("groupIndex: given ", given);
    end += given - least;
    const int64_t matrix = end / matrix_rows - matrices.first;
    const int64_t within = std::clamp<int64_t>(end % matrix_rows - rows.first, 0, rows.count);
    ends[g] = std::clamp<int64_t>(matrix * rows.count + within, 0, matrices.count * rows.count);
  }
  if (end != p.rows && !p.groups.may_leave_rows) Refuse("groupIndex: given an end of ", end);
  return ends;
}

}  // namespace

void Slice(const CodingProblem& p, Slicing& s) {
  for (const TensorView* out : p.unused) s.Clear(out);
  if (p.x->size == 0) {
    s.Clear(p.norm.rstd);
    for (const RowCoder& coder : p.coders) {
      for (const TensorView* out : {coder.divisors, coder.zeros}) s.Clear(out);
    }
    return;
  }
  const int64_t matrix_rows = MatrixRowsOf(p), together = ColumnsTogether(p);
  const int64_t band = std::min(p.blocks.rows, matrix_rows), bands = CeilDiv(matrix_rows, band);
  const Dim matrices{p.rows / matrix_rows, s.AddAxis("Matrices", p.rows / matrix_rows)};
  const Dim rows{matrix_rows, s.AddAxis(band > 1 ? "Bands" : "Rows", bands), band};
  const int by_columns = s.AddAxis("Columns", CeilDiv(p.width, together));
  // Of a tensor with so many elements for a row, each of which may stand for several columns.
  const auto columns = [&](int64_t size) {
    return size > 1 ? Dim{size, by_columns, together / CeilDiv(p.width, size)} : Dim{size};
  };
  const auto like_x = [&](const TensorView* view) {
    return Dims{matrices, rows, columns(view != nullptr ? view->size / p.rows : 0)};
  };

  double operations = 1 + OperationsOf(p.activation) + (p.norm.gamma ? 3 : 0);
  const int64_t groups = p.groups.index != nullptr ? p.groups.index->size : 0;
  s.Read(p.groups.index, {{groups}});
  for (const RowNumbers& numbers : CoefficientsIn(p)) {
    if (!numbers) continue;
    ++operations;
    const int64_t size = numbers.tensor->size;
    if (size <= 1) {
      s.Read(numbers.tensor, {{size}});
    } else if (numbers.per == RowNumbers::Per::kRow) {
      s.Read(numbers.tensor, size == matrix_rows ? Dims{rows} : Dims{matrices, rows});
    } else {
      const int64_t sets = numbers.per == RowNumbers::Per::kGroup && groups > 0 ? groups : 1;
      s.Read(numbers.tensor, {{sets}, columns(size / sets)});
    }
  }
  for (const RowCoder& coder : p.coders) {
    if (coder.codes != nullptr) operations += coder.fit == RowCoder::Fit::kGiven ? 4 : 8;
    s.Write(coder.codes, like_x(coder.codes));
    const int64_t span = std::min(p.blocks.columns, p.width);
    const Dims fitted = {matrices,
                         {bands, rows.along},
                         {CeilDiv(p.coded_width(), span), by_columns, together / span}};
    for (const TensorView* out : {coder.divisors, coder.zeros}) s.Write(out, fitted);
  }
  s.Read(p.x, like_x(p.x), operations * CodesPerElement(p.decoding.code, p.x->dtype));
  s.Read(p.addend, like_x(p.addend), 1);
  for (const TensorView* out : {p.values, p.sums}) s.Write(out, like_x(out), 1);
  s.Write(p.norm.rstd, {matrices, rows});
  s.work_bytes = together * SizeOf(kFloat32);

  const Dim width{p.width, by_columns, together};
  s.compute = [p, matrices, rows, width](const Tile& tile) {
    const Interval own_matrices = matrices.Own(tile.ranges), own_rows = rows.Own(tile.ranges);
    CodingProblem part = p;
    part.rows = own_matrices.count * own_rows.count;
    part.width = width.Own(tile.ranges).count;
    part.blocks.matrix_rows = own_rows.count;
    part.unused[0] = part.unused[1] = nullptr;
    if (p.groups.index == nullptr) return tile.Solve(part);
    std::vector<int64_t> ends = GroupEndsIn(p, rows.size, own_matrices, own_rows);
    const TensorView index = DenseView(kInt64, p.groups.index->shape(), ends.data());
    part.groups = {&index, false, p.groups.may_leave_rows};
    tile.Solve(part);
  };
}

void Slice(const ScalePackingProblem& p, Slicing& s) {
  const Dim scales{p.out->size, s.AddAxis("Scales", p.out->size)};
  for (const TensorView* in : {p.scale, p.offset})
    s.Read(in, {in != nullptr && in->size > 1 ? scales : Dim{1}}, 5);
  s.Write(p.out, {scales}, 2);
  s.compute = [p](const Tile& tile) { tile.Solve(p); };
}

}  // namespace opsnn::sim::slices
