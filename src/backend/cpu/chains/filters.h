// The constants of a chain, packed panel by panel in the order in which they are read.
#pragma once

#include "backend/cpu/chains/loops.h"
#include "core/tensor.h"

namespace opsnn::cpu {

// Of a running sum. Pieces that would keep the filters in the L1 cache measured slower.
inline constexpr int64_t kMostTaps = 1152;

// Views with data, in fp32. The filters are [channels, inputs, down, across], and the others have
// an element for each channel.
struct LayerConstants {
  TensorView filters;
  std::optional<TensorView> bias, scale, shift;
};

// Whether the scale may be multiplied into the filters and the bias: no product overflows, or gives
// a subnormal number, which would lose bits and be slow.
bool CanFoldScale(const LayerConstants& constants);

struct ChainConstants {
  std::optional<LayerConstants> opening, spatial, closing;
};

struct PackedPanel {
  Interval channels;
  int64_t at, row_bytes;
  int64_t second;  // As in PanelPixels.
};

class PackedChain {
 public:
  // The opening and spatial layers have the same panels.
  struct Block {
    Interval channels;
    std::vector<PackedPanel> opening, spatial;
  };

  PackedChain(const Chain& chain, int64_t lanes);

  const std::vector<Block>& blocks() const { return blocks_; }
  const std::vector<PackedPanel>& closing() const { return closing_; }
  int64_t bytes() const { return bytes_; }

  void Pack(const ChainConstants& constants, std::byte* packed) const;

 private:
  std::vector<PackedPanel> AddPanels(const std::optional<ChainLayer>& layer, Interval channels);
  void PackPanel(const PackedPanel& panel, const ChainLayer& layer, const LayerConstants& constants,
                 bool moves, std::byte* packed) const;

  const Chain chain_;
  const int64_t lanes_;
  int64_t bytes_ = 0;
  std::vector<Block> blocks_;
  std::vector<PackedPanel> closing_;
};

// Whether the spatial layer runs in ChainLoops::slide.
inline bool Slides(const ChainLayer& spatial, int64_t lanes) { return spatial.inputs <= lanes; }

// A layer's taps are ordered down, across and by input channel, with these distances in elements.
std::vector<ChainPlace> TapsOf(const ChainLayer& layer, int64_t down, int64_t across,
                               int64_t channel);

// Those of the pixels of a rectangle, row by row.
std::vector<ChainPlace> PlacesOf(int64_t height, int64_t width, int64_t down, int64_t across);

// What MultiplyPanels reads first of a panel.
std::span<const std::byte> FirstRowsOf(const PackedPanel& panel, const ChainLayer& layer,
                                       const std::byte* packed);

// Sums all the taps for some neighbouring panels, whose channels count from `origin` in sums.out
// and sums.residual. It ends by prefetching `next`.
void MultiplyPanels(const ChainLoops& loops, DenseSums sums, std::span<const PackedPanel> panels,
                    const std::byte* packed, int64_t origin, std::span<const std::byte> next);

}  // namespace opsnn::cpu
