// The loops of chains of convolutions.
#include <hwy/highway.h>

#include <cfloat>
#include <cmath>
#include <cstring>
#include <utility>

#include "backend/cpu/chains/loops.h"
#include "core/error.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_words.h"
#include "backend/cpu/isa/interleaved.h"
#include "ops/elementwise/activations.h"

namespace opsnn::cpu::OPSNN_ISA {

// The forms for Two would hide these, which serve where vec.h has none.
using opsnn::AtLeast, opsnn::AtMost;  // NOLINT(misc-unused-using-decls)

namespace {

using Kind = Activation::Kind;

constexpr int kLine = 64;
constexpr std::byte kZeros[2 * kVectorBytes] = {};
constexpr int kStripRows = kVectorRegisters == 32 ? 8 : 6;

// The sums of some pixels of a panel.
template <int kRows, int kVectors>
struct Sums {
  static constexpr int64_t kRowBytes = kVectors * kVectorBytes;

  template <class Visit>
  HWY_INLINE void ForEach(const Visit& visit) {
#pragma GCC unroll 16
    for (int t = 0; t < kRows * kVectors; ++t)
      visit(at[t % kRows][t / kRows], t % kRows, t / kRows);
  }

  template <class Visit>
  HWY_INLINE void ForEachIn(const std::byte* data, const ChainPlace* places, int64_t second,
                            const Visit& visit) {
    asm("" : "+r"(places));  // Places that were kept from one use to the next would be spilled.
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      std::byte* const pixel = const_cast<std::byte*>(data) + places[i];
      visit(at[i][0], pixel);
      if constexpr (kVectors == 2) visit(at[i][1], pixel + second);
    }
  }

  static HWY_INLINE F32 VectorOf(const std::byte* panel, int row, int v) {
    return LoadVec<float>(panel + row * kRowBytes + v * kVectorBytes);
  }

  HWY_INLINE void Start(const std::byte* panel) {
    ForEach([&](F32& sum, int, int v) HWY_ATTR { sum = VectorOf(panel, kBiasRow, v); });
  }

  HWY_INLINE void Add(const std::byte* data, const ChainPlace* places, int64_t second) {
    ForEachIn(data, places, second,
              [](F32& sum, const std::byte* term) HWY_ATTR { sum = sum + LoadVec<float>(term); });
  }

  HWY_INLINE void Scale(const ChainLayer& layer, const std::byte* panel) {
    if (HWY_LIKELY(!layer.scales)) return;
    ForEach([&](F32& sum, int, int v) HWY_ATTR {
      sum = MulAdd(sum, VectorOf(panel, kScaleRow, v), VectorOf(panel, kShiftRow, v));
    });
  }

  HWY_INLINE void Bound(const Activation& activation) {
    if (HWY_UNLIKELY(activation.kind != Kind::kBounds)) return;
    const F32 lowest(activation.lowest);
    ForEach([&](F32& sum, int, int) HWY_ATTR { sum = AtLeast(sum, lowest); });
    if (HWY_UNLIKELY(activation.highest > FLT_MAX)) return;
    const F32 highest(activation.highest);
    ForEach([&](F32& sum, int, int) HWY_ATTR { sum = AtMost(sum, highest); });
  }

  HWY_INLINE void Store(std::byte* data, const ChainPlace* places, int64_t second) {
    ForEachIn(data, places, second, [](F32 sum, std::byte* to) HWY_ATTR { StoreVec(sum, to); });
  }

  F32 at[kRows][kVectors];
};

// A long formula follows in a pass of its own, while the pixels are in the L1 cache. Four vectors
// are read before any is written, so they may overlap or repeat.
template <Kind kKind>
HWY_FLATTEN void ActivateWith(const PanelPixels& out, int64_t pixels) {
  const int64_t second = out.second, step = second != 0 ? 2 : 4;
  for (int64_t i = 0; i < pixels; i += step) {
    const auto pixel = [&](int k) { return out.data + out.places[Least(i + k, pixels - 1)]; };
    std::byte *const a = pixel(0), *const b = pixel(1);
    std::byte* const at[] = {a, b, second != 0 ? a + second : pixel(2),
                             second != 0 ? b + second : pixel(3)};
    Two<Two<F32>> x = {{LoadVec<float>(at[0]), LoadVec<float>(at[1])},
                       {LoadVec<float>(at[2]), LoadVec<float>(at[3])}};
    if constexpr (kKind == Kind::kSilu) {
      x = ops::elementwise::SiluOf(x);
    } else if constexpr (kKind == Kind::kSigmoid) {
      x = Sigmoid(x);
    } else if constexpr (kKind == Kind::kHardsigmoid) {
      x = ops::elementwise::HardGate(x);
    } else {
      x = x * ops::elementwise::HardGate(x);
    }
    StoreVec(x.first.first, at[0]);
    StoreVec(x.first.second, at[1]);
    StoreVec(x.second.first, at[2]);
    StoreVec(x.second.second, at[3]);
  }
}

HWY_INLINE void Activate(const PanelSums& sums) {
  const Kind kind = sums.layer->activation.kind;
  if (kind == Kind::kSilu) ActivateWith<Kind::kSilu>(sums.out, sums.pixels);
  if (kind == Kind::kSigmoid) ActivateWith<Kind::kSigmoid>(sums.out, sums.pixels);
  if (kind == Kind::kHardsigmoid) ActivateWith<Kind::kHardsigmoid>(sums.out, sums.pixels);
  if (kind == Kind::kHardswish) ActivateWith<Kind::kHardswish>(sums.out, sums.pixels);
}

struct Fetches {
  FetchCursor filters;
  const std::byte* inputs;
  int64_t lines;  // Of inputs, for each strip.
};

template <int kRows, int kVectors>
HWY_INLINE void AddTap(Sums<kRows, kVectors>& sums, const std::byte* const (&inputs)[kRows],
                       int64_t tap, const std::byte* row) {
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    const F32 x = BroadcastWord(inputs[i] + tap);
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      sums.at[i][v] = MulAdd(x, LoadVec<float>(row + v * kVectorBytes), sums.at[i][v]);
    }
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyStrips(const DenseSums& given, int64_t first, int64_t end,
                                 Fetches& fetches) {
  using Tile = Sums<kRows, kVectors>;
  const ChainLayer& layer = *given.layer;
  const bool starts = given.depth.first == 0, finishes = given.depth.end() == layer.depth();
  const std::byte* const filters =
      given.panel + (kRowsBeforeTaps + given.depth.first) * Tile::kRowBytes;
  const ChainPlace* const taps = given.taps + given.depth.end();
  const int64_t depth = given.depth.count;
  FetchCursor upcoming = fetches.filters;
  for (int64_t pixel = first; pixel < end; pixel += kRows) {
    const ChainPlace* const places = given.out.places + pixel;
    Tile sums;
    if (HWY_UNLIKELY(given.fetches_out)) {
      const auto fetch = [](F32&, const std::byte* at) HWY_ATTR { Prefetch(at, 0); };
      sums.ForEachIn(given.out.data, places, given.out.second, fetch);
      if (given.residual != nullptr)
        sums.ForEachIn(given.residual, places, given.out.second, fetch);
    }
    if (HWY_UNLIKELY(fetches.lines > 0)) {
      const std::byte* const inputs =
          std::exchange(fetches.inputs, fetches.inputs + fetches.lines * kLine);
      for (int64_t line = 0; line < fetches.lines; ++line)
        __builtin_prefetch(inputs + line * kLine, 0, 2);
    }
    sums.Start(HWY_LIKELY(starts) ? given.panel : kZeros);
    const std::byte* inputs[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const std::byte* input = given.inputs.data + given.inputs.places[pixel + i];
      asm("" : "+r"(input));
      inputs[i] = input;
    }
    const std::byte* row = filters;
    int64_t k = -depth;
    for (; k < -1; k += 2, row += 2 * Tile::kRowBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming.at), 0, 2);  // NOLINT(*-to-ptr)
      upcoming.at += upcoming.step;
      asm("" : "+r"(upcoming.at), "+r"(row), "+r"(k));
      AddTap(sums, inputs, taps[k], row);
      AddTap(sums, inputs, taps[k + 1], row + Tile::kRowBytes);
    }
    if (HWY_UNLIKELY(k != 0)) AddTap(sums, inputs, taps[-1], row);
    if (HWY_UNLIKELY(!starts)) sums.Add(given.out.data, places, given.out.second);
    if (HWY_LIKELY(finishes)) {
      sums.Scale(layer, given.panel);
      if (HWY_UNLIKELY(given.residual != nullptr))
        sums.Add(given.residual, places, given.out.second);
      sums.Bound(layer.activation);
    }
    sums.Store(given.out.data, places, given.out.second);
  }
  fetches.filters = upcoming;
}

template <class Numbers = std::make_integer_sequence<int, 2 * kStripRows>>
struct Strips;

template <int... kNumbers>
struct Strips<std::integer_sequence<int, kNumbers...>> {
  static constexpr decltype(&MultiplyStrips<1, 1>) kBySize[] = {
      &MultiplyStrips<kNumbers / 2 + 1, kNumbers % 2 + 1>...};
};

// The strips are as equal as can be, since a low one cannot hide a multiply-add's latency.
void Multiply(const DenseSums& sums) {
  const int64_t strips = (sums.pixels + kStripRows - 1) / kStripRows;
  const int64_t rows = sums.pixels / strips, in_taller = sums.pixels % strips * (rows + 1);
  const auto share = [](size_t bytes, int64_t parts) {
    return (static_cast<int64_t>(bytes) + parts - 1) / parts;
  };
  const int64_t pace = share(sums.next_filters.size(), strips * (sums.depth.count / 2) + 1);
  Fetches fetches = {{reinterpret_cast<uintptr_t>(sums.next_filters.data()), Least(pace, kLine)},
                     sums.next_inputs.data(),
                     share(sums.next_inputs.size(), strips * kLine)};
  const auto* const loops = Strips<>::kBySize + (rows - 1) * 2 + (sums.out.second != 0 ? 1 : 0);
  if (in_taller > 0) loops[2](sums, 0, in_taller, fetches);
  loops[0](sums, in_taller, sums.pixels, fetches);
  if (sums.depth.end() == sums.layer->depth()) Activate(sums);
}

// As MovedLane says.
template <class Tile>
HWY_INLINE void Move([[maybe_unused]] Tile& sums, [[maybe_unused]] int64_t group,
                     [[maybe_unused]] int64_t move) {
#if HWY_TARGET != HWY_SCALAR
  if (group == 2) {
    sums.ForEach([](F32& sum, int, int) HWY_ATTR { sum = hn::Shuffle2301(sum.raw); });
  } else if (kWordLanes == 4 || move % 4 != 0) {
    sums.ForEach([](F32& sum, int, int) HWY_ATTR { sum = hn::Shuffle2103(sum.raw); });
  } else {
    asm volatile("" : "+r"(group));  // No register is free to keep the indices in.
    const hn::RebindToSigned<F32::Tag> tag;
    const auto lane = hn::Iota(tag, 0), within = hn::Set(tag, static_cast<int32_t>(group - 1));
    const auto before = hn::And(within, hn::Sub(lane, hn::Set(tag, 4)));
    const auto from = hn::IndicesFromVec(F32::Tag(), hn::Or(hn::AndNot(within, lane), before));
    sums.ForEach([&](F32& sum, int, int) HWY_ATTR { sum = hn::TableLookupLanes(sum.raw, from); });
  }
#endif
}

// Runs of kRows pixels from `first` on, in each row.
template <int kRows, int kVectors, int kStride>
HWY_NOINLINE void SlideRuns(const PanelSums& given, int64_t first, int64_t runs) {
  using Tile = Sums<kRows, kVectors>;
  const ChainLayer& layer = *given.layer;
  const int64_t taps = layer.down.size * layer.across.size, group = layer.inputs;
  for (int64_t start = first; start < given.pixels; start += layer.width) {
    for (int64_t pixel = start; pixel < start + runs * kRows; pixel += kRows) {
      const std::byte* const inputs = given.inputs.data + given.inputs.places[pixel];
      const std::byte* row = given.panel + kRowsBeforeTaps * Tile::kRowBytes;
      Tile sums;
      sums.Start(given.panel);
      for (int64_t move = 1;; Move(sums, group, move++)) {
#pragma GCC unroll 1
        for (int64_t t = 0; t < taps; ++t, row += Tile::kRowBytes) {
          const std::byte* at = inputs + given.taps[t];
          asm("" : "+r"(at));
          // In the order of memory: two loads from the same half of a line cannot share a cycle.
#pragma GCC unroll 16
          for (int k = 0; k < kRows * kVectors; ++k) {
            const int i = k / kVectors, v = k % kVectors;
            const F32 x = LoadVec<float>(at + (2 * kStride * i + v) * kVectorBytes);
            sums.at[i][v] = MulAdd(x, Tile::VectorOf(row, 0, v), sums.at[i][v]);
          }
        }
        if (move == group) break;
      }
      sums.Scale(layer, given.panel);
      sums.Bound(layer.activation);
      sums.Store(given.out.data, given.out.places + pixel, given.out.second);
    }
  }
}

template <int kStride, int kTaps, int kRows>
HWY_INLINE void AddRowOfTaps(Sums<kRows, 1>& run, const std::byte* inputs, const std::byte* filters,
                             int64_t row_bytes) {
  asm volatile("" : "+r"(inputs));
  F32 weights[kTaps];
#pragma GCC unroll 8
  for (int t = 0; t < kTaps; ++t) weights[t] = LoadVec<float>(filters + t * row_bytes);
#pragma GCC unroll 32
  for (int column = 0; column < (kRows - 1) * kStride + kTaps; ++column) {
    const F32 x = LoadVec<float>(inputs + 2 * kVectorBytes * column);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const int t = column - i * kStride;
      if (t >= 0 && t < kTaps) run.at[i][0] = MulAdd(x, weights[t], run.at[i][0]);
    }
  }
}

// The usual square windows take a vector at a time, and load each input once for each row of taps.
template <int kRows, int kVectors, int kStride, int kTaps>
HWY_NOINLINE void SlideSquares(const PanelSums& given, int64_t runs) {
  constexpr int64_t kRowBytes = kVectors * kVectorBytes;
  const PanelSums sums = given;  // No store can change a local.
  const bool scales = sums.layer->scales;
  const Activation activation = sums.layer->activation;
  const int64_t width = sums.layer->width, down = sums.taps[kTaps], group = sums.layer->inputs;
  for (int64_t start = 0; start < sums.pixels; start += width) {
    for (int64_t pixel = start; pixel < start + runs * kRows; pixel += kRows) {
#pragma GCC unroll 1
      for (int64_t v = 0; v < kVectors; ++v) {
        const std::byte* const panel = sums.panel + v * kVectorBytes;
        const std::byte* filters = panel + kRowsBeforeTaps * kRowBytes;
        Sums<kRows, 1> run;
        run.Start(panel);
        for (int64_t move = 1;; Move(run, group, move++)) {
          const std::byte* inputs = sums.inputs.data + sums.inputs.places[pixel] + v * kVectorBytes;
          constexpr int kTogether = kTaps == 3 ? 3 : 1;
#pragma GCC unroll 1
          for (int row = 0; row < kTaps; row += kTogether) {
#pragma GCC unroll 3
            for (int k = 0; k < kTogether; ++k, inputs += down, filters += kTaps * kRowBytes) {
              AddRowOfTaps<kStride, kTaps>(run, inputs, filters, kRowBytes);
            }
          }
          if (move == group) break;
        }
        if (HWY_UNLIKELY(scales)) {
          const F32 scale = LoadVec<float>(panel + kScaleRow * kRowBytes),
                    shift = LoadVec<float>(panel + kShiftRow * kRowBytes);
          run.ForEach([&](F32& sum, int, int) HWY_ATTR { sum = MulAdd(sum, scale, shift); });
        }
        run.Bound(activation);
        run.Store(sums.out.data + v * sums.out.second, sums.out.places + pixel, 0);
      }
    }
  }
}

// Fourteen sums and a tap's weights fill 16 registers. A last run may overlap the one before.
template <int kVectors, int kStride>
HWY_INLINE void SlideRows(const PanelSums& sums) {
  constexpr int kLong = 7, kShort = 4;
  const int64_t width = sums.layer->width, left = width % kLong;
  const Window &down = sums.layer->down, &across = sums.layer->across;
  const int64_t side = down.size == across.size && across.dilation == 1 ? down.size : 0;
  if (side == 3) {
    SlideSquares<kLong, kVectors, kStride, 3>(sums, width / kLong);
  } else if (side == 5 && kStride == 1) {
    SlideSquares<kLong, kVectors, 1, 5>(sums, width / kLong);
  } else if (side == 7 && kStride == 1) {
    SlideSquares<kLong, kVectors, 1, 7>(sums, width / kLong);
  } else {
    SlideRuns<kLong, kVectors, kStride>(sums, 0, width / kLong);
  }
  if (left == 0) return;
  if (left == 1 || width < kShort) return SlideRuns<1, kVectors, kStride>(sums, width - left, left);
  if (left > kShort) SlideRuns<kShort, kVectors, kStride>(sums, width - left, 1);
  SlideRuns<kShort, kVectors, kStride>(sums, width - kShort, 1);
}

void Slide(const PanelSums& sums) {
  if (sums.layer->across.stride == 1) {
    sums.out.second != 0 ? SlideRows<2, 1>(sums) : SlideRows<1, 1>(sums);
  } else {
    sums.out.second != 0 ? SlideRows<2, 2>(sums) : SlideRows<1, 2>(sums);
  }
  Activate(sums);
}

void Copy(const PanelPixels& given_to, const PanelPixels& given_from, int64_t pixels) {
  const PanelPixels to = given_to, from = given_from;  // No store can change a local.
  for (int64_t i = 0; i < pixels; ++i) {
    const std::byte* const source = from.data + from.places[i];
    std::byte* const target = to.data + to.places[i];
    StoreVec(LoadVec<float>(source), target);
    StoreVec(LoadVec<float>(source + from.second), target + to.second);
  }
}

template <class Change>
HWY_INLINE void StageWith(const Staging& staging, const Change& change) {
  const int64_t last = staging.channels * kWordBytes - kVectorBytes;
  for (int64_t i = 0; i < staging.pixels; ++i) {
    const std::byte* const from = staging.from.data + staging.from.places[i];
    std::byte* const to = staging.to.data + staging.to.places[i];
    for (int64_t at = 0; at < last; at += kVectorBytes) {
      StoreVec(change(LoadVec<float>(from + at), at), to + at);
    }
    StoreVec(change(LoadVec<float>(from + last), last), to + last);
  }
}

void Stage(const Staging& given) {
  const Staging staging = given;
  if (staging.scale == nullptr)
    return StageWith(staging, [](F32 x, int64_t) HWY_ATTR { return x; });
  if (staging.shift == nullptr) {
    return StageWith(staging, [&](F32 x, int64_t at)
                                  HWY_ATTR { return x * LoadVec<float>(staging.scale + at); });
  }
  const bool bounds = staging.activation.kind == Kind::kBounds;
  const F32 lowest(bounds ? staging.activation.lowest : -INFINITY);
  const F32 highest(bounds ? staging.activation.highest : INFINITY);
  StageWith(staging, [&](F32 x, int64_t at) HWY_ATTR {
    x = MulAdd(x, LoadVec<float>(staging.scale + at), LoadVec<float>(staging.shift + at));
    return AtMost(AtLeast(x, lowest), highest);
  });
}

}  // namespace

constinit const ChainLoops kChainLoops = {kWordLanes, &Multiply, &Slide, &Copy, &Stage};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
