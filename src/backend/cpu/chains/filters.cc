#include "backend/cpu/chains/filters.h"

#include <cmath>

#include "backend/cpu/loops.h"
#include "core/unaligned.h"

namespace opsnn::cpu {
namespace {

int64_t TapsAtATime(const ChainLayer& layer) {
  const int64_t depth = layer.depth();
  return depth <= kMostTaps ? depth : RoundUp(CeilDiv(depth, CeilDiv(depth, kMostTaps)), 16);
}

std::span<const std::byte> RowsOf(const PackedPanel& panel, Interval taps,
                                  const std::byte* packed) {
  return {packed + panel.at + taps.first * panel.row_bytes,
          static_cast<size_t>((kRowsBeforeTaps + taps.count) * panel.row_bytes)};
}

float ValueOf(const std::optional<TensorView>& vector, int64_t channel, float otherwise) {
  return vector ? LoadUnaligned<float>(ElementAt(*vector, channel * vector->strides[0]))
                : otherwise;
}

// Calls visit(place in the window, input, weight) for the filter of a channel.
template <class Visit>
void ForEachWeight(const TensorView& filters, int64_t channel, const Visit& visit) {
  const int64_t across = filters.dims[3], inputs = filters.dims[1],
                step = StepOf(filters, 1) * kWordBytes;
  for (int64_t place = 0; place < filters.dims[2] * across; ++place) {
    const std::byte* const first =
        ElementAt(filters, channel * filters.strides[0] + place / across * StepOf(filters, 2) +
                               place % across * StepOf(filters, 3));
    for (int64_t c = 0; c < inputs; ++c) visit(place, c, LoadUnaligned<float>(first + c * step));
  }
}

}  // namespace

bool CanFoldScale(const LayerConstants& constants) {
  bool can = true;
  for (int64_t channel = 0; can && channel < constants.filters.dims[0]; ++channel) {
    const float scale = ValueOf(constants.scale, channel, 1);
    const auto check = [&](int64_t /*place*/, int64_t /*input*/, float weight) {
      can &= std::isnormal(weight * scale) || (weight * scale == 0 && (weight == 0 || scale == 0));
    };
    check(0, 0, ValueOf(constants.bias, channel, 0));
    ForEachWeight(constants.filters, channel, check);
  }
  return can;
}

PackedChain::PackedChain(const Chain& chain, int64_t lanes) : chain_(chain), lanes_(lanes) {
  if (chain.opening || chain.spatial) {
    for (const Interval channels : BlocksOf(chain, lanes)) {
      blocks_.push_back(
          {channels, AddPanels(chain.opening, channels), AddPanels(chain.spatial, channels)});
    }
  }
  closing_ = AddPanels(chain.closing, {0, chain.last().channels});
}

std::vector<PackedPanel> PackedChain::AddPanels(const std::optional<ChainLayer>& layer,
                                                Interval channels) {
  std::vector<PackedPanel> panels;
  if (!layer) return panels;
  for (const auto [first, count] : PanelsOf(channels.count, lanes_)) {
    const int64_t row_bytes = RoundUp(count, lanes_) * kWordBytes;
    panels.push_back(
        {{channels.first + first, count}, bytes_, row_bytes, (count - lanes_) * kWordBytes});
    bytes_ += RoundUp((kRowsBeforeTaps + layer->depth()) * row_bytes, kCacheLine);
  }
  return panels;
}

void PackedChain::Pack(const ChainConstants& constants, std::byte* packed) const {
  for (const Block& block : blocks_) {
    for (const PackedPanel& panel : block.opening) {
      PackPanel(panel, *chain_.opening, *constants.opening, false, packed);
    }
    for (const PackedPanel& panel : block.spatial) {
      PackPanel(panel, *chain_.spatial, *constants.spatial, Slides(*chain_.spatial, lanes_),
                packed);
    }
  }
  for (const PackedPanel& panel : closing_)
    PackPanel(panel, *chain_.closing, *constants.closing, false, packed);
}

// With `moves`, a channel's sum passes through the lanes of its group, and ends in its own.
void PackedChain::PackPanel(const PackedPanel& panel, const ChainLayer& layer,
                            const LayerConstants& constants, bool moves, std::byte* packed) const {
  const int64_t group = moves ? layer.inputs : 1, places = layer.down.size * layer.across.size;
  const auto put = [&](int64_t row, int64_t lane, float value) {
    StoreUnaligned(packed + panel.at + row * panel.row_bytes + lane * kWordBytes, value);
  };
  std::vector<int64_t> turns(group);  // When the sum is in each lane of the group.
  for (int64_t lane = 0; lane < panel.row_bytes / kWordBytes; ++lane) {
    const int64_t channel =
        lane + (lane < lanes_ ? panel.channels.first : panel.channels.end() - 2 * lanes_);
    const int64_t first = lane - lane % group;
    for (int64_t start = 0; start < group; ++start) {
      int64_t at = start;
      for (int64_t move = 1; move < group; ++move) at = MovedLane(at, group, move);
      if (first + at != lane) continue;
      turns[at = start] = 0;
      for (int64_t move = 1; move < group; ++move) turns[at = MovedLane(at, group, move)] = move;
    }
    const float bias = ValueOf(constants.bias, channel, 0);
    const float scale = ValueOf(constants.scale, channel, 1),
                shift = ValueOf(constants.shift, channel, 0);
    put(kBiasRow, first + (std::ranges::find(turns, 0) - turns.begin()),
        layer.scales ? bias : std::fma(bias, scale, shift));
    put(kScaleRow, lane, scale);
    put(kShiftRow, lane, shift);
    const float factor = layer.scales ? 1 : scale;
    ForEachWeight(constants.filters, channel, [&](int64_t place, int64_t c, float weight) {
      const int64_t tap = moves ? turns[c] * places + place : place * layer.inputs + c;
      put(kRowsBeforeTaps + tap, moves ? first + c : lane, weight * factor);
    });
  }
}

std::vector<ChainPlace> TapsOf(const ChainLayer& layer, int64_t down, int64_t across,
                               int64_t channel) {
  std::vector<ChainPlace> taps;
  for (const ChainPlace place :
       PlacesOf(layer.down.size, layer.across.size, down * layer.down.dilation,
                across * layer.across.dilation)) {
    for (int64_t c = 0; c < layer.inputs; ++c) {
      taps.push_back(static_cast<ChainPlace>(place + c * channel * kWordBytes));
    }
  }
  return taps;
}

std::vector<ChainPlace> PlacesOf(int64_t height, int64_t width, int64_t down, int64_t across) {
  std::vector<ChainPlace> places;
  places.reserve(height * width);
  for (int64_t i = 0; i < height; ++i) {
    for (int64_t j = 0; j < width; ++j) {
      places.push_back(static_cast<ChainPlace>((i * down + j * across) * kWordBytes));
    }
  }
  return places;
}

std::span<const std::byte> FirstRowsOf(const PackedPanel& panel, const ChainLayer& layer,
                                       const std::byte* packed) {
  return RowsOf(panel, {0, TapsAtATime(layer)}, packed);
}

void MultiplyPanels(const ChainLoops& loops, DenseSums sums, std::span<const PackedPanel> panels,
                    const std::byte* packed, int64_t origin, std::span<const std::byte> next) {
  const int64_t depth = sums.layer->depth(), step = TapsAtATime(*sums.layer);
  const int64_t pieces = CeilDiv(depth, step), count = std::ssize(panels);
  std::byte* const out = sums.out.data;
  const std::byte* const residual = sums.residual;
  const std::span<const std::byte> inputs = sums.next_inputs;
  for (int64_t k = 0, call = 0; k < depth; k += step) {
    sums.depth = {k, std::min(step, depth - k)};
    for (int64_t p = 0; p < count; ++p, ++call) {
      const PackedPanel& panel = panels[p];
      const int64_t channel = (panel.channels.first - origin) * kWordBytes;
      sums.panel = packed + panel.at;
      sums.out.data = out + channel;
      sums.out.second = panel.second;
      if (residual != nullptr) sums.residual = residual + channel;
      const Interval further = Interval::Clipped(k + step, k + 2 * step, depth);
      sums.next_filters = p + 1 < count       ? RowsOf(panels[p + 1], sums.depth, packed)
                          : further.count > 0 ? RowsOf(panels[0], further, packed)
                                              : next;
      if (!inputs.empty()) {
        const Interval share = PieceOf(std::ssize(inputs), pieces * count, call);
        sums.next_inputs = inputs.subspan(share.first, share.count);
      }
      loops.multiply(sums);
    }
  }
}

}  // namespace opsnn::cpu
