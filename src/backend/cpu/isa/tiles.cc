// The loops of products/tile_loops.h.
#include <hwy/highway.h>

#include "backend/cpu/products/tile_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

using F64 = Vec<double>;

// Highway 1.0 cannot multiply lanes of 64 bits, and the compilers' own vectors can.
using Words32 [[gnu::vector_size(sizeof(F64))]] = uint32_t;
using Words64 [[gnu::vector_size(sizeof(F64))]] = uint64_t;

// clang-format off
HWY_INLINE F64 Splat(double x) { return F64(x); }
HWY_INLINE Words32 Splat(uint32_t x) { return Words32{} + x; }
HWY_INLINE Words64 Splat(uint64_t x) { return Words64{} + x; }
HWY_INLINE F64 AddProduct(F64 sum, F64 a, F64 b) { return MulAdd(a, b, sum); }
template <class Words> HWY_INLINE Words AddProduct(Words sum, Words a, Words b) { return sum + a * b; }
// clang-format on

template <class T>
using Lanes = decltype(Splat(T()));

template <class T>
HWY_INLINE T Read(const void* from) {
  if constexpr (std::is_same_v<T, F64>) {
    return LoadVec<double>(static_cast<const std::byte*>(from));
  } else {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }
}

template <class T>
HWY_INLINE void Write(void* to, T value) {
  if constexpr (std::is_same_v<T, F64>) {
    StoreVec(value, static_cast<std::byte*>(to));
  } else {
    __builtin_memcpy(to, &value, sizeof value);
  }
}

template <class T>
HWY_INLINE std::byte* At(const Matrix& matrix, int64_t row, int64_t column) {
  return matrix.data +
         (row * matrix.row_stride + column * matrix.column_stride) * int64_t{sizeof(T)};
}

// Copies `rows` rows of `width` elements into rows of kWidth, which are padded with zeros.
template <class T, int kWidth>
HWY_NOINLINE void Pack(const std::byte* from, int64_t row_stride, int64_t column_stride,
                       int64_t rows, int64_t width, T* to) {
  const int64_t down = row_stride * int64_t{sizeof(T)}, across = column_stride * int64_t{sizeof(T)};
  if (width < kWidth) {
    __builtin_memset(to, 0, rows * kWidth * sizeof(T));
    for (int64_t j = 0; j < width; ++j, from += across) {
      for (int64_t i = 0; i < rows; ++i) to[i * kWidth + j] = Read<T>(from + i * down);
    }
  } else if (column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i, from += down, to += kWidth) {
      __builtin_prefetch(from + sizeof(T) * 2 * kWidth - 1, 0, 2);
      __builtin_memcpy(to, from, kWidth * sizeof(T));
    }
  } else {
    for (int64_t i = 0; i < rows; ++i, from += down, to += kWidth) {
#pragma GCC unroll 8
      for (int j = 0; j < kWidth; ++j) to[j] = Read<T>(from + j * across);
    }
  }
}

template <class T, int kWidth>
HWY_NOINLINE void Unpack(const T* from, int64_t rows, int64_t width, std::byte* to,
                         int64_t row_stride, int64_t column_stride) {
  for (int64_t j = 0; j < width; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      Write(to + (i * row_stride + j * column_stride) * int64_t{sizeof(T)}, from[i * kWidth + j]);
    }
  }
}

template <class T>
struct Tile {
  using V = Lanes<T>;
  static constexpr int kLanes = sizeof(V) / sizeof(T);
  // Twelve sums and their operands fill sixteen registers. A product of 64-bit lanes needs more.
  static constexpr int kRows = std::is_same_v<T, uint64_t> ? 3 : 6, kColumns = 2 * kLanes;

  static HWY_NOINLINE void Add(const T* left, const T* right, int64_t depth, T alpha,
                               std::byte* sums, int64_t pitch) {
    V first[kRows], second[kRows];
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      first[i] = second[i] = Splat(T{0});
      __builtin_prefetch(sums + (i * pitch + kColumns - 1) * int64_t{sizeof(T)});
    }
    for (int64_t p = 0; p < depth; ++p, left += kRows, right += kColumns) {
      const V b = Read<V>(right), c = Read<V>(right + kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const V a = Splat(left[i]);
        first[i] = AddProduct(first[i], a, b);
        second[i] = AddProduct(second[i], a, c);
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      std::byte* const row = sums + i * pitch * int64_t{sizeof(T)};
      Write(row, AddProduct(Read<V>(row), Splat(alpha), first[i]));
      Write(row + sizeof(V), AddProduct(Read<V>(row + sizeof(V)), Splat(alpha), second[i]));
    }
  }

  static void Multiply(const WideTileProduct& product, std::byte* room) {
    const auto& [rows, columns, depth, left, right, sums, factor] = product;
    const auto alpha = static_cast<T>(factor);
    T* const strips = reinterpret_cast<T*>(room);
    for (int64_t i = 0; i < rows; i += kRows) {
      Pack<T, kRows>(At<T>(left, i, 0), left.column_stride, left.row_stride, depth,
                     HWY_MIN(rows - i, kRows), strips + i * depth);
    }
    alignas(64) T panel[kTileDepth * kColumns], edge[kRows * kColumns] = {};
    for (int64_t j = 0; j < columns; j += kColumns) {
      const int64_t width = HWY_MIN(columns - j, kColumns);
      Pack<T, kColumns>(At<T>(right, 0, j), right.row_stride, right.column_stride, depth, width,
                        panel);
      for (int64_t i = 0; i < rows; i += kRows) {
        const int64_t height = HWY_MIN(rows - i, kRows);
        std::byte* const place = At<T>(sums, i, j);
        if (height == kRows && width == kColumns) {
          Add(strips + i * depth, panel, depth, alpha, place, sums.row_stride);
          continue;
        }
        Pack<T, kColumns>(place, sums.row_stride, 1, height, width, edge);
        Add(strips + i * depth, panel, depth, alpha, reinterpret_cast<std::byte*>(edge), kColumns);
        Unpack<T, kColumns>(edge, height, width, place, sums.row_stride, 1);
      }
    }
  }
};

constexpr int kVectors = 4, kLanes = F64::kLanes;

void Substitute(const Matrix& lower, bool unit_diagonal, const Matrix& x, int64_t side,
                int64_t columns) {
  constexpr int kWidth = kVectors * kLanes;
  alignas(64) double panel[kTriangleSide * kWidth];
  for (int64_t j = 0; j < columns; j += kWidth) {
    const int64_t width = HWY_MIN(columns - j, kWidth);
    Pack<double, kWidth>(At<double>(x, 0, j), x.row_stride, x.column_stride, side, width, panel);
    for (int64_t i = 0; i < side; ++i) {
      F64 rest[kVectors];
      for (int k = 0; k < kVectors; ++k) rest[k] = Read<F64>(panel + i * kWidth + k * kLanes);
      for (int64_t p = 0; p < i; ++p) {
        const F64 factor(Read<double>(At<double>(lower, i, p)));
        for (int k = 0; k < kVectors; ++k) {
          rest[k] = NegMulAdd(factor, Read<F64>(panel + p * kWidth + k * kLanes), rest[k]);
        }
      }
      const F64 pivot(Read<double>(At<double>(lower, i, i)));
      for (int k = 0; k < kVectors; ++k) {
        Write(panel + i * kWidth + k * kLanes, unit_diagonal ? rest[k] : rest[k] / pivot);
      }
    }
    Unpack<double, kWidth>(panel, side, width, At<double>(x, 0, j), x.row_stride, x.column_stride);
  }
}

void AddDots(const VectorProduct& product) {
  const auto [rows, columns, matrix, pitch, alpha, x, x_stride, y, y_stride] = product;
  const int64_t body = columns / kLanes * kLanes;
  for (int64_t i = 0; i < rows; i += kVectors) {
    const double* row[kVectors];
    F64 sums[kVectors];
    for (int k = 0; k < kVectors; ++k) {
      row[k] = matrix + HWY_MIN(i + k, rows - 1) * pitch;
      sums[k] = F64(0.0);
    }
    for (int64_t j = 0; j < body; j += kLanes) {
      for (int k = 0; k < kVectors; ++k) {
        sums[k] = MulAdd(Read<F64>(row[k] + j), Read<F64>(x + j), sums[k]);
      }
    }
    double totals[kVectors];
    for (int k = 0; k < kVectors; ++k) {
      totals[k] = hn::GetLane(hn::SumOfLanes(F64::Tag(), sums[k].raw));
    }
#pragma GCC unroll 1
    for (int64_t j = 0; j < (columns & (kLanes - 1)); ++j) {
      for (int k = 0; k < kVectors; ++k) totals[k] += row[k][body + j] * x[body + j];
    }
    for (int k = 0; k < kVectors && i + k < rows; ++k) y[(i + k) * y_stride] += alpha * totals[k];
  }
}

template <int kCount>
HWY_INLINE void AddSomeRows(const VectorProduct& product, int64_t first) {
  const auto [rows, columns, matrix, pitch, alpha, x, x_stride, y, y_stride] = product;
  const double* const top = matrix + first * pitch;
  const int64_t body = columns / kLanes * kLanes;
  double factors[kCount];
  for (int k = 0; k < kCount; ++k) factors[k] = alpha * x[(first + k) * x_stride];
  for (int64_t j = 0; j < body; j += kLanes) {
    F64 sum = Read<F64>(y + j);
    for (int k = 0; k < kCount; ++k)
      sum = MulAdd(F64(factors[k]), Read<F64>(top + k * pitch + j), sum);
    Write(y + j, sum);
  }
#pragma GCC unroll 1
  for (int64_t j = 0; j < (columns & (kLanes - 1)); ++j) {
    double sum = y[body + j];
    for (int k = 0; k < kCount; ++k) sum += factors[k] * top[k * pitch + body + j];
    y[body + j] = sum;
  }
}

void AddRows(const VectorProduct& product) {
  int64_t i = 0;
  for (; i + kVectors <= product.rows; i += kVectors) AddSomeRows<kVectors>(product, i);
  for (; i < product.rows; ++i) AddSomeRows<1>(product, i);
}

}  // namespace

constinit const TileLoops kTileLoops = {&Tile<double>::Multiply,
                                        &Tile<uint32_t>::Multiply,
                                        &Tile<uint64_t>::Multiply,
                                        &Substitute,
                                        &AddDots,
                                        &AddRows};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
