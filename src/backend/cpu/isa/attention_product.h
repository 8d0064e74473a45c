// The microkernel of attention. Its products are short and lie in scratch memory, so it has none of
// the general one's conversions and edges. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA::attention {

template <class T>
inline constexpr int kLanes = Vec<T>::kLanes;

// With six rows, the sums leave a register for each vector of a panel and one for a broadcast.
inline constexpr int kTileRows = 6;
#if HWY_TARGET == HWY_AVX3 || defined(__aarch64__)
inline constexpr int kPanelVectors = 4;
#else
inline constexpr int kPanelVectors = 2;
#endif
template <class T>
inline constexpr int kPanelColumns = kPanelVectors* kLanes<T>;

template <class T>
HWY_INLINE Vec<T> Load(const T* from) {
  return hn::LoadU(typename Vec<T>::Tag(), from);
}

template <class T>
HWY_INLINE void Store(Vec<T> x, T* to) {
  hn::StoreU(x.raw, typename Vec<T>::Tag(), to);
}

template <int kRows, int kVectors, class T>
HWY_INLINE void MultiplyTile(const TileProduct<T>& product, const T* left, const T* right, T* out) {
  Vec<T> sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kVectors; ++t) sums[t / kVectors][t % kVectors] = Vec<T>(0);

#pragma GCC unroll 1
  for (int64_t p = product.depth; p > 0; --p) {
    Vec<T> b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b[v] = Load(right + v * kLanes<T>);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vec<T> a(left[i * product.left_row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[i][v] = MulAdd(a, b[v], sums[i][v]);
    }
    left += product.left_depth_stride;
    right += product.right.pitch;
  }

#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, out += product.out_pitch) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      T* const to = out + v * kLanes<T>;
      Store(product.accumulates ? sums[i][v] + Load(to) : sums[i][v], to);
    }
  }
}

// `tiles` tiles, one below the other, in each of `panels` panels.
template <int kRows, int kVectors, class T>
HWY_NOINLINE void MultiplyTiles(const TileProduct<T>& original, int64_t row, int64_t tiles,
                                int64_t first_panel, int64_t panels) {
  const TileProduct<T> product = original;  // Stores of vectors could change the original.
  for (int64_t panel = first_panel; panel < first_panel + panels; ++panel) {
    const T* const right = product.right.data + panel * product.right.panel_stride;
    const T* left = product.left + row * product.left_row_stride;
    T* out = product.out + row * product.out_pitch + panel * kPanelColumns<T>;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      MultiplyTile<kRows, kVectors>(product, left, right, out);
      left += kRows * product.left_row_stride;
      out += kRows * product.out_pitch;
    }
  }
}

template <int kRows, class T, int kVectors = kPanelVectors>
HWY_INLINE void MultiplyLastPanel(const TileProduct<T>& product, int64_t row, int64_t tiles,
                                  int64_t panel, int64_t vectors) {
  if (vectors == kVectors) return MultiplyTiles<kRows, kVectors>(product, row, tiles, panel, 1);
  if constexpr (kVectors > 1) {
    MultiplyLastPanel<kRows, T, kVectors - 1>(product, row, tiles, panel, vectors);
  }
}

template <int kRows, class T>
HWY_INLINE void MultiplyRows(const TileProduct<T>& product, int64_t row, int64_t tiles) {
  if (tiles == 0) return;
  const int64_t vectors = (product.columns + kLanes<T> - 1) / kLanes<T>;
  const int64_t panels = vectors / kPanelVectors;
  MultiplyTiles<kRows, kPanelVectors>(product, row, tiles, 0, panels);
  MultiplyLastPanel<kRows>(product, row, tiles, panels, vectors % kPanelVectors);
}

template <class T>
void Multiply(const TileProduct<T>& product) {
  // A tile of two rows has too few sums to hide the latency of a multiply-add, so eight rows make
  // two tiles of four.
  const int64_t odd = product.rows % 2, even = product.rows - odd;
  const int64_t fours = even % kTileRows == 4 ? 1 : even % kTileRows == 2 && even > 2 ? 2 : 0;
  const int64_t sixes = (even - 4 * fours) / kTileRows;
  MultiplyRows<kTileRows>(product, 0, sixes);
  MultiplyRows<4>(product, sixes * kTileRows, fours);
  MultiplyRows<2>(product, 0, even == 2 ? 1 : 0);
  MultiplyRows<1>(product, even, odd);
}

}  // namespace opsnn::cpu::OPSNN_ISA::attention
