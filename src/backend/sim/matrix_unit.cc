#include "backend/sim/matrix_unit.h"

#include <cstring>
#include <utility>

#include "backend/cpu/convert.h"
#include "backend/cpu/products/gemm_loops.h"
#include "core/shape.h"

namespace opsnn::sim {
namespace {

// So many terms are summed before they join the total, which keeps long sums accurate.
constexpr int64_t kSubtotalDepth = 256;

// Hands out the parts of one stretch of scratch memory.
class Scratch {
 public:
  Scratch(std::vector<std::byte>& room, std::initializer_list<int64_t> bytes) {
    int64_t total = 0;
    for (const int64_t each : bytes) total += RoundUp(each, 64);
    if (std::ssize(room) < total) room.resize(total);
    next_ = room.data();
  }
  std::byte* Take(int64_t bytes) { return std::exchange(next_, next_ + RoundUp(bytes, 64)); }

 private:
  std::byte* next_;
};

// One matrix of the batch, dense and of another dtype.
Matrix Gathered(const MatrixOperand& operand, LocalElements from, int64_t entry, LocalElements to,
                const cpu::Loops& loops) {
  const int64_t columns = operand.columns.size(), start = operand.batch.OffsetsOf(entry)[0];
  Axes<1> walk = operand.columns;
  walk.Merge();
  for (int64_t row = 0; row < operand.rows.size(); ++row) {
    const int64_t first = start + operand.rows.OffsetsOf(row)[0];
    walk.ForEachRun(0, columns, [&](auto at, int64_t done, int64_t length) {
      cpu::Convert(
          loops, {from.data + (first + at[0]) * SizeOf(from.dtype), from.dtype, walk[0].strides[0]},
          {to.data + (row * columns + done) * SizeOf(to.dtype), to.dtype}, length);
    });
  }
  return {to.data, to.dtype, columns, 1};
}

// In place, if the microkernel can pack it from there.
Matrix ForPacking(const MatrixOperand& operand, LocalElements from, int64_t entry, std::byte* room,
                  const cpu::Loops& loops) {
  Axes<1> rows = operand.rows, columns = operand.columns;
  rows.Merge();
  columns.Merge();
  if (rows.rank() > 1 || columns.rank() > 1 || !(from.dtype == kFloat32 || IsHalf(from.dtype))) {
    return Gathered(operand, from, entry, {room, kFloat32}, loops);
  }
  return Matrix{from.data, from.dtype, rows[0].strides[0], columns[0].strides[0]}.Moved(
      operand.batch.OffsetsOf(entry)[0]);
}

void MultiplyFloats(const MatrixStep& step, LocalElements left, LocalElements right,
                    std::byte* sums, Isa isa, std::vector<std::byte>& room) {
  const cpu::GemmKernel& kernel = cpu::GemmLoopsFor(isa).fp32;
  const cpu::Loops& loops = cpu::LoopsFor(isa);
  const int64_t m = step.rows(), n = step.columns(), k = step.depth();
  const int64_t most = std::min(k, kSubtotalDepth);
  const int64_t left_words = kernel.LeftWords(m, most), right_words = kernel.RightWords(most, n);
  Scratch scratch(room, {4 * m * k, 4 * k * n, 4 * left_words, 4 * right_words});
  std::byte *const left_room = scratch.Take(4 * m * k), *const right_room = scratch.Take(4 * k * n);
  std::byte* const packed_left = scratch.Take(4 * left_words);
  std::byte* const packed_right = scratch.Take(4 * right_words);
  for (int64_t entry = 0; entry < step.count(); ++entry) {
    const Matrix a = ForPacking(step.left, left, entry, left_room, loops);
    const Matrix b = ForPacking(step.right, right, entry, right_room, loops);
    const Matrix out = Matrix{sums, kFloat32, step.row_pitch(), 1}.From(entry * m, 0);
    for (int64_t first = 0; first < k; first += most) {
      const int64_t depth = std::min(most, k - first);
      kernel.multiply({m,
                       n,
                       depth,
                       kernel.pack_left(a.From(0, first), m, depth, packed_left),
                       kernel.pack_right(b.From(first, 0), depth, n, packed_right),
                       {out, out}});
    }
  }
}

// Integers are summed without a sign, so that they wrap.
template <class Number>
void MultiplyWide(const MatrixStep& step, LocalElements left, LocalElements right,
                  LocalElements sums, Isa isa, std::vector<std::byte>& room) {
  constexpr DType kWide = std::is_integral_v<Number> ? kInt64 : kFloat64;
  const cpu::Loops& loops = cpu::LoopsFor(isa);
  const int64_t m = step.rows(), n = step.columns(), k = step.depth();
  Scratch scratch(room, {8 * m * k, 8 * k * n, 8 * n, 8 * n});
  std::byte *const left_room = scratch.Take(8 * m * k), *const right_room = scratch.Take(8 * k * n);
  std::byte* const row_room = scratch.Take(8 * n);
  const auto *const a = reinterpret_cast<Number*>(left_room), *const b = reinterpret_cast<Number*>(
                                                                  right_room);
  auto *const total = reinterpret_cast<Number*>(row_room), *const part = reinterpret_cast<Number*>(
                                                               scratch.Take(8 * n));
  for (int64_t entry = 0; entry < step.count(); ++entry) {
    Gathered(step.left, left, entry, {left_room, kWide}, loops);
    Gathered(step.right, right, entry, {right_room, kWide}, loops);
    for (int64_t i = 0; i < m; ++i) {
      std::byte* const row = sums.data + (entry * m + i) * step.row_pitch() * SizeOf(sums.dtype);
      cpu::Convert(loops, {row, sums.dtype}, {row_room, kWide}, n);
      for (int64_t first = 0; first < k; first += kSubtotalDepth) {
        std::fill_n(part, n, 0);
        for (int64_t p = first; p < std::min(first + kSubtotalDepth, k); ++p) {
          for (int64_t j = 0; j < n; ++j) part[j] += a[i * k + p] * b[p * n + j];
        }
        for (int64_t j = 0; j < n; ++j) total[j] += part[j];
      }
      cpu::Convert(loops, {row_room, kWide}, {row, sums.dtype}, n);
    }
  }
}

}  // namespace

MatrixOperand MatrixOperand::Strided(const Buffer& buffer, int64_t rows, int64_t columns,
                                     int64_t row_stride, int64_t column_stride) {
  MatrixOperand operand{buffer};
  operand.rows.Add(rows, {row_stride});
  operand.columns.Add(columns, {column_stride});
  return operand;
}

void MultiplyOnHost(const MatrixStep& step, LocalElements left, LocalElements right,
                    LocalElements sums, const Settings& settings, std::vector<std::byte>& room) {
  const int64_t elements = step.count() * step.rows() * step.row_pitch();
  if (elements == 0) return;
  if (!step.accumulates) std::memset(sums.data, 0, elements * SizeOf(sums.dtype));
  if (step.depth() == 0 || step.columns() == 0) return;
  if (sums.dtype == kFloat32)
    return MultiplyFloats(step, left, right, sums.data, settings.isa, room);
  const auto multiply = IsFloat(sums.dtype) ? MultiplyWide<double> : MultiplyWide<uint64_t>;
  multiply(step, left, right, sums, settings.isa, room);
}

}  // namespace opsnn::sim
