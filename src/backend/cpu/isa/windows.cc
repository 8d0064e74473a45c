// Direct convolution and pooling, with a channel in each lane.
#include <hwy/highway.h>

#include <limits>

#include "backend/cpu/window_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int kPanelVectors = 4;

template <class T>
class Kernels {
  using V = Vec<T>;
  using Index = Vec<hwy::MakeSigned<T>>;
  static constexpr int64_t kSize = sizeof(T), kVectorBytes = V::kLanes * kSize;
  static_assert(kPanelVectors * V::kLanes <= kWidestPanel);

  template <int kRows, int kVectors>
  static HWY_NOINLINE void MultiplyTile(const GemmBlock& block, int64_t row, int64_t lane) {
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
          const V factor = LoadVec<T>(right + p * right_step + v * kVectorBytes);
#pragma GCC unroll 4
          for (int i = 0; i < kRows; ++i) {
            const V x = LoadVec<T>(left + p * left_step + i * row_bytes + v * kVectorBytes);
            sums[i * kVectors + v] = MulAdd(x, factor, sums[i * kVectors + v]);
          }
        }
      }
    }
    const int64_t out_bytes = block.store.out.row_stride * kSize;
    std::byte* const out = block.store.out.data + row * out_bytes + lane * kSize;
#pragma GCC unroll 16
    for (int t = 0; t < kRows * kVectors; ++t) {
      std::byte* const to = out + t / kVectors * out_bytes + t % kVectors * kVectorBytes;
      StoreVec(LoadVec<T>(to) + sums[t], to);
    }
  }

  template <int kVectors>
  static HWY_INLINE void MultiplyRows(const GemmBlock& block, int64_t lane) {
    int64_t row = 0;
    for (; row + 3 <= block.rows; row += 3) MultiplyTile<3, kVectors>(block, row, lane);
    for (; row < block.rows; ++row) MultiplyTile<1, kVectors>(block, row, lane);
  }

  static void MultiplyLanes(const GemmBlock& block) {
    if (block.columns == kPanelVectors * V::kLanes) return MultiplyRows<kPanelVectors>(block, 0);
    for (int64_t lane = 0; lane < block.columns; lane += V::kLanes) MultiplyRows<1>(block, lane);
  }

  static HWY_INLINE std::byte* At(const PixelGrid& grid, int64_t row, int64_t column,
                                  int64_t lane) {
    return grid.data + (row * grid.row_stride + column * grid.column_stride + lane) * kSize;
  }

  // Indices travel as the bits of elements, so that one mask selects both.
  static HWY_INLINE V IndexBits(int64_t index) {
    return BitCast<V>(Index(static_cast<typename Index::Lane>(index)));
  }

  // The two reductions, of one vector of one window.
  struct Sum {
    HWY_INLINE void Start(const PoolBlock& block, int64_t i, int64_t j, int64_t lane) {
      total = block.resumes ? LoadVec<T>(At(block.results, i, j, lane)) : V(T{0});
    }
    HWY_INLINE void Take(V x, V /*index*/) { total = total + x; }
    HWY_INLINE void Finish(const PoolBlock& block, int64_t i, int64_t j, int64_t lane) const {
      StoreVec(total, At(block.results, i, j, lane));
    }
    V total;
  };

  struct Maximum {
    // A window of nothing but -inf points at its first pixel.
    HWY_INLINE void Start(const PoolBlock& block, int64_t i, int64_t j, int64_t lane) {
      const Interval row = block.rows[i], column = block.columns[j];
      const bool empty = row.count == 0 || column.count == 0;
      best = V(-std::numeric_limits<T>::infinity());
      where = IndexBits(empty ? -1 : block.first_index + row.first * block.width + column.first);
      if (!block.resumes) return;
      best = LoadVec<T>(At(block.results, i, j, lane));
      if (block.indices.data == nullptr) return;
      const Index earlier = LoadVec<typename Index::Lane>(At(block.indices, i, j, lane));
      where = BitCast<V>(Select(earlier == Index(-1), BitCast<Index>(where), earlier));
    }
    HWY_INLINE void Take(V x, V index) {
      const auto wins = hn::Or(best < x, IsNan(x));
      best = Select(wins, x, best);
      where = Select(wins, index, where);
    }
    HWY_INLINE void Finish(const PoolBlock& block, int64_t i, int64_t j, int64_t lane) const {
      StoreVec(best, At(block.results, i, j, lane));
      if (block.indices.data != nullptr) StoreVec(where, At(block.indices, i, j, lane));
    }
    V best, where;
  };

  template <class Reduction, int kVectors>
  static HWY_NOINLINE void PoolLanes(const PoolBlock& given, int64_t lane) {
    const PoolBlock block = given;  // No store can change a local.
    for (size_t i = 0; i < block.rows.size(); ++i) {
      for (size_t j = 0; j < block.columns.size(); ++j) {
        const Interval rows = block.rows[i], columns = block.columns[j];
        Reduction reductions[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) reductions[v].Start(block, i, j, lane + v * V::kLanes);
        for (int64_t r = 0; r < rows.count; ++r) {
          const int64_t row = rows.first + r * block.row_dilation;
          for (int64_t c = 0; c < columns.count; ++c) {
            const int64_t column = columns.first + c * block.column_dilation;
            const std::byte* pixel = At(block.source, row, column, lane);
            const V index = IndexBits(block.first_index + row * block.width + column);
#pragma GCC unroll 4
            for (int v = 0; v < kVectors; ++v) {
              reductions[v].Take(LoadVec<T>(pixel + v * kVectorBytes), index);
            }
          }
        }
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) reductions[v].Finish(block, i, j, lane + v * V::kLanes);
      }
    }
  }

  template <class Reduction>
  static void Pool(const PoolBlock& block) {
    if (block.lanes == kPanelVectors * V::kLanes)
      return PoolLanes<Reduction, kPanelVectors>(block, 0);
    for (int64_t lane = 0; lane < block.lanes; lane += V::kLanes)
      PoolLanes<Reduction, 1>(block, lane);
  }

  static void Divide(const PixelGrid& pixels, std::span<const double> rows,
                     std::span<const double> columns, int64_t lanes) {
    for (size_t i = 0; i < rows.size(); ++i) {
      for (size_t j = 0; j < columns.size(); ++j) {
        const V divisor(static_cast<T>(rows[i] * columns[j]));
        for (int64_t lane = 0; lane < lanes; lane += V::kLanes) {
          std::byte* const at = At(pixels, i, j, lane);
          StoreVec(LoadVec<T>(at) / divisor, at);
        }
      }
    }
  }

 public:
  static constexpr WindowKernels kTable = {
      {V::kLanes, kPanelVectors* V::kLanes}, &MultiplyLanes, &Pool<Maximum>, &Pool<Sum>, &Divide};
};

}  // namespace

constinit const WindowLoops kWindowLoops = {Kernels<float>::kTable, Kernels<double>::kTable};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
