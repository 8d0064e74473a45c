// Direct convolution and pooling, with a channel in each lane.
#include <hwy/highway.h>

#include <cstring>
#include <limits>

#include "backend/cpu/convolution/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_words.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int kPanelVectors = 4;

// A window is too little work for the processor to run ahead to the next ones by itself.
constexpr int kPixelsAhead = 6;

template <class T>
class Kernels {
  using V = Vec<T>;
  using Index = Vec<hwy::MakeSigned<T>>;
  static constexpr int64_t kSize = sizeof(T), kBytes = sizeof(V);
  static_assert(kPanelVectors * V::kLanes <= kWidestPanel);

  template <int kRows, int kVectors>
  static HWY_INLINE void MultiplyTile(const GemmBlock& block, int64_t row, int64_t lane) {
    V sums[kRows * kVectors];
    for (V& sum : sums) sum = V(T{0});
    const int64_t row_bytes = block.left.row_stride * kSize;
    const int64_t left_step = block.left.depth_stride * kSize;
    const int64_t right_step = block.right.depth_stride * kSize;
    for (const GemmSegment& segment : block.segments) {
      const std::byte* left = block.left.data + row * row_bytes + (lane + segment.left) * kSize;
      const std::byte* right = block.right.data + (lane + segment.right) * kSize;
      for (int64_t p = 0; p < block.depth; ++p) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const V factor = LoadVec<T>(right + p * right_step + v * kBytes);
#pragma GCC unroll 8
          for (int i = 0; i < kRows; ++i) {
            const V x = LoadVec<T>(left + p * left_step + i * row_bytes + v * kBytes);
            sums[i * kVectors + v] = MulAdd(x, factor, sums[i * kVectors + v]);
          }
        }
      }
    }
    const Matrix &out = block.store.out, &addend = block.store.addend;
    // The last segment reads the row of the image that no pixel before has read.
    const int64_t newest = (lane + block.segments.back().left) * kSize;
#pragma GCC unroll 16
    for (int t = 0; t < kRows * kVectors; ++t) {
      const int64_t i = row + t / kVectors, along = t % kVectors * kBytes;
      const int64_t to = (i * out.row_stride + lane) * kSize + along;
      if (addend.data != nullptr) {
        sums[t] =
            LoadVec<T>(addend.data + (i * addend.row_stride + lane) * kSize + along) + sums[t];
      }
      StoreVec(sums[t], out.data + to);
      Prefetch(out.data, to + 2 * kPixelsAhead * out.row_stride * kSize);
      Prefetch(block.left.data, (i + 2 * kPixelsAhead) * row_bytes + newest + along);
    }
  }

  template <int kRows, int kVectors>
  static HWY_NOINLINE void MultiplyRows(const GemmBlock& given, int64_t lane) {
    const GemmBlock block = given;  // No store can change a local.
    int64_t row = 0;
    for (; row + kRows <= block.rows; row += kRows) MultiplyTile<kRows, kVectors>(block, row, lane);
    for (; row < block.rows; ++row) MultiplyTile<1, kVectors>(block, row, lane);
  }

  static void MultiplyLanes(const GemmBlock& block) {
    if (block.columns == kPanelVectors * V::kLanes) return MultiplyRows<3, kPanelVectors>(block, 0);
    for (int64_t lane = 0; lane < block.columns; lane += V::kLanes) MultiplyRows<3, 1>(block, lane);
  }

  // Indices travel as the bits of elements, so that one mask selects both.
  static HWY_INLINE V IndexBits(int64_t index) {
    return BitCast<V>(Index(static_cast<typename Index::Lane>(index)));
  }

  static HWY_INLINE int64_t BytesTo(const PixelGrid& grid, int64_t row, int64_t column) {
    return (row * grid.row_stride + column * grid.column_stride) * kSize;
  }

  // Calls take(vector, its elements, row, column) for some vectors of each pixel of a window.
  template <int kVectors, class Take>
  static HWY_INLINE void ForEachTap(const PoolBlock& block, Interval rows, Interval columns,
                                    int64_t lane_bytes, const Take& take) {
    const int64_t ahead = BytesTo(block.source, 0, 2 * kPixelsAhead);
    for (int64_t r = rows.count, row = rows.first; r > 0; --r, row += block.row_dilation) {
      int64_t column = columns.first;
      for (int64_t c = columns.count; c > 0; --c, column += block.column_dilation) {
        const std::byte* pixel =
            block.source.data + BytesTo(block.source, row, column) + lane_bytes;
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          Prefetch(pixel, ahead + v * kBytes);
          take(v, LoadVec<T>(pixel + v * kBytes), row, column);
        }
      }
    }
  }

  template <int kVectors>
  static HWY_INLINE void Write(const V (&values)[kVectors], const PixelGrid& grid, std::byte* to) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      StoreVec(values[v], to + v * kBytes);
      Prefetch(to, BytesTo(grid, 0, kPixelsAhead) + v * kBytes);
    }
  }

  static HWY_INLINE V DivisorOf(const PoolBlock& block, int64_t row, int64_t column) {
    return V(static_cast<T>(block.row_divisors[row] * block.column_divisors[column]));
  }

  // The reductions, of some vectors of the window at (i, j). Each block of the source is summed
  // from zero, which keeps the error of a huge window small.
  template <bool kDividesSource>
  struct Sum {
    template <int kVectors>
    static HWY_INLINE void Reduce(const PoolBlock& block, int64_t i, int64_t j,
                                  int64_t lane_bytes) {
      V sums[kVectors];
      for (V& sum : sums) sum = V(T{0});
      ForEachTap<kVectors>(block, block.rows[i], block.columns[j], lane_bytes,
                           [&](int v, V x, int64_t row, int64_t column) HWY_ATTR {
                             sums[v] =
                                 sums[v] + (kDividesSource ? x / DivisorOf(block, row, column) : x);
                           });
      std::byte* const to = block.results.data + BytesTo(block.results, i, j) + lane_bytes;
      if (block.resumes) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[v] = sums[v] + LoadVec<T>(to + v * kBytes);
      }
      if (!kDividesSource && block.row_divisors != nullptr) {
#pragma GCC unroll 4
        for (V& sum : sums) sum = sum / DivisorOf(block, i, j);
      }
      Write(sums, block.results, to);
    }
  };

  template <bool kLocates>
  struct Maximum {
    template <int kVectors>
    static HWY_INLINE void Reduce(const PoolBlock& block, int64_t i, int64_t j,
                                  int64_t lane_bytes) {
      const Interval rows = block.rows[i], columns = block.columns[j];
      const auto index_of = [&](int64_t row, int64_t column) {
        return block.first_index + row * block.width + column;
      };
      std::byte* const to = block.results.data + BytesTo(block.results, i, j) + lane_bytes;
      std::byte* const indices =
          kLocates ? block.indices.data + BytesTo(block.indices, i, j) + lane_bytes : nullptr;
      // A window of nothing but -inf points at its first pixel.
      const int64_t first =
          rows.count > 0 && columns.count > 0 ? index_of(rows.first, columns.first) : -1;
      V best[kVectors], where[kVectors];
      for (V& each : best) each = V(-std::numeric_limits<T>::infinity());
      for (V& each : where) each = IndexBits(first);
      if (block.resumes) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          best[v] = LoadVec<T>(to + v * kBytes);
          if constexpr (kLocates) {
            const Index earlier = LoadVec<typename Index::Lane>(indices + v * kBytes);
            where[v] = BitCast<V>(Select(earlier == Index(-1), BitCast<Index>(where[v]), earlier));
          }
        }
      }
      ForEachTap<kVectors>(block, rows, columns, lane_bytes,
                           [&](int v, V x, int64_t row, int64_t column) HWY_ATTR {
                             const auto wins = hn::Or(best[v] < x, IsNan(x));
                             best[v] = Select(wins, x, best[v]);
                             where[v] = Select(wins, IndexBits(index_of(row, column)), where[v]);
                           });
      Write(best, block.results, to);
      if constexpr (kLocates) Write(where, block.indices, indices);
    }
  };

  template <class Reduction>
  static HWY_FLATTEN void Pool(const PoolBlock& given) {
    const PoolBlock block = given;
    constexpr int64_t kPanelBytes = kPanelVectors * kBytes;
    const int64_t bytes = block.lanes * kSize, whole = bytes / kPanelBytes * kPanelBytes;
    for (size_t i = 0; i < block.rows.size(); ++i) {
      for (int64_t at = 0; at < whole; at += kPanelBytes) {
        for (size_t j = 0; j < block.columns.size(); ++j) {
          Reduction::template Reduce<kPanelVectors>(block, i, j, at);
        }
      }
      for (int64_t at = whole; at < bytes; at += kBytes) {
        for (size_t j = 0; j < block.columns.size(); ++j) {
          Reduction::template Reduce<1>(block, i, j, at);
        }
      }
    }
  }

  static void PoolMaxima(const PoolBlock& block) {
    block.indices.data != nullptr ? Pool<Maximum<true>>(block) : Pool<Maximum<false>>(block);
  }

 public:
  static constexpr WindowKernels kTable = {{V::kLanes, kPanelVectors* V::kLanes},
                                           &MultiplyLanes,
                                           &PoolMaxima,
                                           &Pool<Sum<false>>,
                                           &Pool<Sum<true>>};
};

}  // namespace

constinit const WindowLoops kWindowLoops = {Kernels<float>::kTable, Kernels<double>::kTable};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
