// The loops of chains of convolutions. Each works on one panel of channels, in fp32. All distances
// are in bytes, and tables of them stand for any strides, windows and padding.
#pragma once

#include "backend/cpu/convolution/patch_loops.h"
#include "tiling/chain.h"

namespace opsnn::cpu {

using ChainPlace = int32_t;

// Pixel i starts at data + places[i].
struct Pixels {
  std::byte* data;
  const ChainPlace* places;
};

// The same with a panel's first vector there, and its second so much further on, or 0 without one.
struct PanelPixels : Pixels {
  int64_t second;
};

// A packed panel starts with these rows, and goes on with a row for each tap.
enum PanelRow { kBiasRow, kScaleRow, kShiftRow, kRowsBeforeTaps };

struct PanelSums {
  const ChainLayer* layer;
  const std::byte* panel;
  const ChainPlace* taps;  // From an input pixel to what each tap reads.
  Pixels inputs;
  PanelPixels out;
  int64_t pixels;
};

// Each tap is one input for all the lanes.
struct DenseSums : PanelSums {
  // Those after the first add to `out`, and the last finishes it.
  Interval depth;
  const std::byte* residual;  // Laid out as `out`. May be null.
  bool fetches_out;
  // To prefetch meanwhile: filters at an even pace, and a few lines of inputs before each strip.
  std::span<const std::byte> next_filters, next_inputs;
};

// Copies pixels, as activation(x * scale + shift). Either vector may be null.
struct Staging {
  Pixels from, to;
  int64_t pixels, channels;  // A vector of channels, or more.
  const std::byte *scale, *shift;
  Activation activation;  // None, or bounds.
};

// Where move 1, 2 and so on takes the sum in a lane of a group. Most moves stay within four lanes,
// as the cheap shuffles do.
constexpr int64_t MovedLane(int64_t lane, int64_t group, int64_t move) {
  if (group == 2) return 1 - lane;
  return move % 4 != 0 ? lane / 4 * 4 + (lane + 1) % 4 : (lane + 4) % group;
}

struct ChainLoops {
  int64_t lanes;
  void (*multiply)(const DenseSums& sums);
  // Each lane reads its own group, which divides a vector. The pixels are whole rows, and an input
  // pixel is two vectors. The taps are repeated for each channel of a group: lane i reads its own
  // input, and its sum moves on to another lane between the repeats.
  void (*slide)(const PanelSums& sums);
  void (*copy)(const PanelPixels& to, const PanelPixels& from, int64_t pixels);
  void (*stage)(const Staging& staging);
};
OPSNN_PER_ISA(ChainLoops, kChainLoops, ChainLoopsFor)

}  // namespace opsnn::cpu
