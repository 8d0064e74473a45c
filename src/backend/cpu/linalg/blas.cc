#include "backend/cpu/linalg/blas.h"

#include <utility>

#include "backend/cpu/threads.h"
#include "core/shape.h"
#include "math/float_mode.h"
#include "tiling/even_split.h"

namespace opsnn::cpu {
namespace {

struct Workers {
  const TileLoops* loops;
  int team;
  std::byte* rooms;
  int64_t room_bytes;
};

thread_local Workers workers;

// Calls work(one thread's workers, first, count) on shares of [0, count) that start at multiples of
// `step`. `cost` is that of one index, in multiply-adds of a matrix product.
template <class Work>
void Share(const Workers& all, int64_t count, int64_t step, int64_t cost, const Work& work) {
  constexpr int64_t kLeastCost = 1 << 17;
  if (all.team == 1) return work(all, 0, count);
  const EvenSplit split =
      SplitEvenly(CeilDiv(count, step), CeilDiv(kLeastCost, cost * step + 1), all.team);
  ForEachPart(split.parts, all.team, [&](int part) {
    const FloatMode mode(Subnormals::kKeep);
    const int64_t first = split.FirstOf(part) * step;
    work(Workers{all.loops, 1, all.rooms + part * all.room_bytes, all.room_bytes}, first,
         std::min(split.FirstOf(part + 1) * step, count) - first);
  });
}

// As WideTileProduct, but of any size, and either stride of the sums may be the one that is 1.
void Multiply(const Workers& all, const WideTileProduct& x) {
  if (x.sums.column_stride != 1) {
    return Multiply(all, {x.columns, x.rows, x.depth, x.right.Transposed(), x.left.Transposed(),
                          x.sums.Transposed(), x.alpha});
  }
  const bool by_rows = x.rows >= x.columns || x.rows >= 2 * kWideTileRows;
  Share(all, by_rows ? x.rows : x.columns, by_rows ? 6 : 16,
        x.depth * (by_rows ? x.columns : x.rows),
        [&](const Workers& one, int64_t first, int64_t count) {
          const int64_t top = by_rows ? first : 0, bottom = by_rows ? first + count : x.rows;
          const int64_t left = by_rows ? 0 : first, columns = by_rows ? x.columns : count;
          for (int64_t p = 0; p < x.depth; p += kTileDepth) {
            for (int64_t i = top; i < bottom; i += kWideTileRows) {
              one.loops->float64(
                  {std::min(kWideTileRows, bottom - i), columns, std::min(kTileDepth, x.depth - p),
                   x.left.From(i, p), x.right.From(p, left), x.sums.From(i, left), x.alpha},
                  one.rooms);
            }
          }
        });
}

// Solves for half of the rows, takes their share from the others, and solves for those.
void Solve(const Workers& one, const Triangle& a, const Matrix& x, int64_t columns) {
  if (a.side <= kTriangleSide) {
    // Read backwards, an upper triangle is a lower one.
    const int64_t last = a.upper ? a.side - 1 : 0, sign = a.upper ? -1 : 1;
    Matrix lower = a.matrix.From(last, last), rows = x.From(last, 0);
    lower.row_stride *= sign;
    lower.column_stride *= sign;
    rows.row_stride *= sign;
    return one.loops->substitute(lower, a.unit_diagonal, rows, a.side, columns);
  }
  const int64_t half = RoundUp(a.side / 2, 24), count = a.upper ? a.side - half : half;
  const int64_t known = a.upper ? half : 0, rest = a.upper ? 0 : half;
  Solve(one, a.Part(known, count), x.From(known, 0), columns);
  Multiply(one, {a.side - count, columns, count, a.matrix.From(rest, known), x.From(known, 0),
                 x.From(rest, 0), -1});
  Solve(one, a.Part(rest, a.side - count), x.From(rest, 0), columns);
}

double& At(const Matrix& x, int64_t row, int64_t column) {
  return reinterpret_cast<double*>(x.data)[row * x.row_stride + column * x.column_stride];
}

// A matrix of BLAS, whose columns are contiguous unless `order` says that it is transposed.
Matrix Operand(const double* data, int64_t pitch, char order = 'N') {
  const Matrix x{reinterpret_cast<std::byte*>(const_cast<double*>(data)), kFloat64, 1, pitch};
  return order == 'N' ? x : x.Transposed();
}

Triangle TriangleOf(const double* data, int pitch, int side, char half, char order, char diagonal) {
  const Triangle a{Operand(data, pitch), side, half == 'U', diagonal == 'U'};
  return order == 'N' ? a : a.Transposed();
}

double At(const Triangle& a, int64_t row, int64_t column) {
  if (row == column && a.unit_diagonal) return 1;
  return row == column || (row < column) == a.upper ? At(a.matrix, row, column) : 0;
}

// x = alpha * triangle * x. Eigen's triangles are small, so their zeros are multiplied too.
void MultiplyInPlace(double alpha, const Triangle& a, const Matrix& x, int64_t columns) {
  constexpr int64_t kSide = 48;
  if (a.side > kSide) {
    // The rows that take a share of the others come first.
    const int64_t half = a.side / 2, count = a.upper ? half : a.side - half;
    const int64_t first = a.upper ? 0 : half, others = a.upper ? half : 0;
    MultiplyInPlace(alpha, a.Part(first, count), x.From(first, 0), columns);
    Multiply(workers, {count, columns, a.side - count, a.matrix.From(first, others),
                       x.From(others, 0), x.From(first, 0), alpha});
    return MultiplyInPlace(alpha, a.Part(others, a.side - count), x.From(others, 0), columns);
  }
  double square[kSide * kSide], old[kSide * kSide];
  for (int64_t j = 0; j < a.side; ++j) {
    for (int64_t i = 0; i < a.side; ++i) square[j * kSide + i] = At(a, i, j);
  }
  for (int64_t left = 0; left < columns; left += kSide) {
    const int64_t width = std::min(kSide, columns - left);
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t i = 0; i < a.side; ++i)
        old[j * kSide + i] = std::exchange(At(x, i, left + j), 0);
    }
    Multiply(workers, {a.side, width, a.side, Operand(square, kSide), Operand(old, kSide),
                       x.From(0, left), alpha});
  }
}

// sums += alpha * x * transpose(x), in the lower triangle alone.
void AddSquare(const Matrix& x, int64_t side, int64_t depth, double alpha, const Matrix& sums) {
  constexpr int64_t kSide = 48;
  if (side > kSide) {
    const int64_t half = RoundUp(side / 2, 24);
    AddSquare(x, half, depth, alpha, sums);
    Multiply(workers, {side - half, half, depth, x.From(half, 0), x.Transposed(),
                       sums.From(half, 0), alpha});
    return AddSquare(x.From(half, 0), side - half, depth, alpha, sums.From(half, half));
  }
  double square[kSide * kSide];
  std::fill_n(square, side * side, 0.0);
  Multiply(workers, {side, side, depth, x, x.Transposed(), Operand(square, side), alpha});
  for (int64_t j = 0; j < side; ++j) {
    for (int64_t i = j; i < side; ++i) At(sums, i, j) += square[j * side + i];
  }
}

}  // namespace

BlasScope::BlasScope(Isa isa, int team, std::byte* rooms, int64_t room_bytes) {
  workers = {&TileLoopsFor(isa), team, rooms, room_bytes};
}

BlasScope::~BlasScope() { workers = {}; }

int64_t BlasScope::RoomBytes(int64_t longest_side) {
  // Eigen pads a side by one here and there.
  return TileRoomBytes(std::min(longest_side + 1, kWideTileRows),
                       std::min(longest_side + 1, kTileDepth));
}

void AddProduct(const WideTileProduct& product) { Multiply(workers, product); }

void SolveInPlace(const Triangle& triangle, const Matrix& x, int64_t columns) {
  if (triangle.side == 0) return;
  Share(workers, columns, 48, triangle.side * triangle.side / 2,
        [&](const Workers& one, int64_t first, int64_t count) {
          Solve(one, triangle, x.From(0, first), count);
        });
}

// Under the names that eigen.h gives them. Eigen passes 1 for what is not read here.
extern "C" {

int eigen_dgemm(const char* a_order, const char* b_order, const int* m, const int* n, const int* k,
                const double* alpha, const double* a, const int* a_pitch, const double* b,
                const int* b_pitch, const double* /*beta*/, double* c, const int* c_pitch) {
  Multiply(workers, {*m, *n, *k, Operand(a, *a_pitch, *a_order), Operand(b, *b_pitch, *b_order),
                     Operand(c, *c_pitch), *alpha});
  return 0;
}

int eigen_dgemv(const char* order, const int* m, const int* n, const double* alpha, const double* a,
                const int* pitch, const double* x, const int* x_stride, const double* /*beta*/,
                double* y, const int* y_stride) {
  constexpr int64_t kCost = 4;  // Memory bounds it.
  const bool turned = *order != 'N';
  if ((turned ? *x_stride : *y_stride) != 1) {
    Multiply(workers, {turned ? *n : *m, 1, turned ? *m : *n, Operand(a, *pitch, *order),
                       Operand(x, *x_stride, 'T'), Operand(y, *y_stride, 'T'), *alpha});
  } else if (turned) {
    Share(workers, *n, 4, kCost * *m, [&](const Workers& one, int64_t first, int64_t count) {
      one.loops->add_dots(
          {count, *m, a + first * *pitch, *pitch, *alpha, x, 1, y + first * *y_stride, *y_stride});
    });
  } else {
    Share(workers, *m, 16, kCost * *n, [&](const Workers& one, int64_t first, int64_t count) {
      one.loops->add_rows({*n, count, a + first, *pitch, *alpha, x, *x_stride, y + first, 1});
    });
  }
  return 0;
}

int eigen_dsyrk(const char* half, const char* order, const int* n, const int* k,
                const double* alpha, const double* a, const int* a_pitch, const double* /*beta*/,
                double* c, const int* c_pitch) {
  AddSquare(Operand(a, *a_pitch, *order), *n, *k, *alpha,
            Operand(c, *c_pitch, *half == 'L' ? 'N' : 'T'));
  return 0;
}

int eigen_dtrsm(const char* side, const char* half, const char* order, const char* diagonal,
                const int* m, const int* n, const double* /*alpha*/, const double* a,
                const int* a_pitch, double* b, const int* b_pitch) {
  const bool left = *side == 'L';
  const Triangle triangle = TriangleOf(a, *a_pitch, left ? *m : *n, *half, *order, *diagonal);
  SolveInPlace(left ? triangle : triangle.Transposed(), Operand(b, *b_pitch, left ? 'N' : 'T'),
               left ? *n : *m);
  return 0;
}

int eigen_dtrmm(const char* side, const char* half, const char* order, const char* diagonal,
                const int* m, const int* n, const double* alpha, const double* a,
                const int* a_pitch, double* b, const int* b_pitch) {
  const bool left = *side == 'L';
  const Triangle triangle = TriangleOf(a, *a_pitch, left ? *m : *n, *half, *order, *diagonal);
  MultiplyInPlace(*alpha, left ? triangle : triangle.Transposed(),
                  Operand(b, *b_pitch, left ? 'N' : 'T'), left ? *n : *m);
  return 0;
}

int eigen_dtrmv(const char* half, const char* order, const char* diagonal, const int* n,
                const double* a, const int* pitch, double* x, const int* stride) {
  const Triangle triangle = TriangleOf(a, *pitch, *n, *half, *order, *diagonal);
  for (int64_t k = 0; k < *n; ++k) {
    const int64_t i = triangle.upper ? k : *n - 1 - k;  // Its terms are not yet overwritten.
    double sum = At(triangle, i, i) * x[i * *stride];
    for (int64_t j = triangle.upper ? i + 1 : 0; j < (triangle.upper ? *n : i); ++j) {
      sum += At(triangle.matrix, i, j) * x[j * *stride];
    }
    x[i * *stride] = sum;
  }
  return 0;
}

int eigen_daxpy(const int* n, const double* alpha, const double* x, const int* x_stride, double* y,
                const int* y_stride) {
  for (int64_t i = 0; i < *n; ++i) y[i * *y_stride] += *alpha * x[i * *x_stride];
  return 0;
}

}  // extern "C"

}  // namespace opsnn::cpu
