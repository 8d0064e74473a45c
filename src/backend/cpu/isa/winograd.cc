// The vector loops of Winograd's method.
#include <hwy/highway.h>

#include <cmath>
#include <cstring>

#include "backend/cpu/convolution/winograd_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/finish.h"
#include "backend/cpu/isa/gemm_words.h"
#include "backend/cpu/isa/winograd_transforms.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int kLanes = F32::kLanes;
constexpr int kVectors = kVectorRegisters == 32 && kLanes == 4 ? 4 : 2;
constexpr int kStripRows = kLanes == 16 ? 8 : 6;
constexpr int64_t kPanel = kVectors * kLanes, kPanelBytes = kPanel * kWordBytes;
constexpr int64_t kLine = 64;

HWY_INLINE F32 Load(const float* from) { return hn::LoadU(F32::Tag(), from); }
HWY_INLINE void Store(F32 x, float* to) { hn::StoreU(x.raw, F32::Tag(), to); }

HWY_INLINE void PrefetchPanel(const void* base, int64_t bytes = 0) {
  for (int64_t at = 0; at < kPanelBytes; at += kLine) {
    Prefetch(static_cast<const std::byte*>(base), bytes + at);
  }
}

HWY_INLINE int64_t BytesTo(const PixelGrid& grid, int64_t row, int64_t column) {
  return (row * grid.row_stride + column * grid.column_stride) * kWordBytes;
}

// Stores the rows of a transformed square, at one point after the other.
struct PointWriter {
  template <int kCount>
  HWY_INLINE void operator()(int /*row*/, const F32 (&values)[kCount]) const {
#pragma GCC unroll 6
    for (const F32& value : values) {
      Store(value, at);
      at += stride;
      asm("" : "+r"(at));  // Or every point's address is worked out beforehand, and spilled.
    }
  }

  mutable float* at;
  int64_t stride;
};

template <class Tile, int kSize, void kTransform(const F32 (&)[kSize], F32 (&)[Tile::kPoints])>
void TransformTiles(const TiledImage& image, int64_t panels, const Points& points) {
  constexpr int64_t kPanelsAtOnce = 16;
  alignas(kLine) static constexpr std::byte kZeros[kPanelsAtOnce * kPanelBytes] = {};
  const Points to = points;
  for (int64_t tile = 0; tile < image.rows * image.columns; ++tile) {
    const int64_t top = image.top + tile / image.columns * Tile::kSide;
    const int64_t left = image.left + tile % image.columns * Tile::kSide;
    for (int64_t first = 0; first < panels; first += kPanelsAtOnce) {
      const std::byte* pixels[kSize][kSize];
      for (int i = 0; i < kSize; ++i) {
        for (int j = 0; j < kSize; ++j) {
          const int64_t row = top + i, column = left + j;
          const bool inside = row >= 0 && row < image.height && column >= 0 && column < image.width;
          pixels[i][j] =
              inside ? image.pixels.data + BytesTo(image.pixels, row, column) + first * kPanelBytes
                     : kZeros;
        }
      }
      const int64_t vectors = Least(panels - first, kPanelsAtOnce) * kVectors;
      for (int64_t v = 0; v < vectors; ++v) {
        float* const place = to.data + (first + v / kVectors) * to.panel_stride + tile * kPanel +
                             v % kVectors * kLanes;
        TransformSquare<kSize, Tile::kPoints, kTransform>(
            [&](int i, int j) HWY_ATTR { return LoadVec<float>(pixels[i][j] + v * kVectorBytes); },
            PointWriter{place, to.point_stride});
      }
    }
  }
}

template <class Tile>
void TransformFilters(const Windows& given, const Points& points) {
  constexpr int64_t kAhead = 4;
  const Windows windows = given;
  const Points to = points;
  for (int64_t v = 0; v < windows.count * kVectors; ++v) {
    const std::byte* const taps = windows.taps.data + v / kVectors * windows.stride * kWordBytes +
                                  v % kVectors * kVectorBytes;
    TransformSquare<3, Tile::kPoints, Tile::Filters>(
        [&](int i, int j) HWY_ATTR {
          const std::byte* const tap = taps + BytesTo(windows.taps, i, j);
          Prefetch(tap, kAhead * windows.stride * kWordBytes);
          return LoadVec<float>(tap);
        },
        PointWriter{to.data + v * kLanes, to.point_stride});
  }
}

// The largest of some magnitudes. Taken as integers, they keep their order, and NaN is the largest.
class Largest {
 public:
  HWY_INLINE Largest() : bits_(0U) {}

  HWY_INLINE void Take(F32 magnitudes) { bits_ = hn::Max(bits_.raw, BitCast<U32>(magnitudes).raw); }
  HWY_INLINE float value() const {
    return __builtin_bit_cast(float, hn::GetLane(hn::MaxOfLanes(U32::Tag(), bits_.raw)));
  }

 private:
  U32 bits_;
};

// Reads the sums of a square a column at a time, and adds up their weighted magnitudes.
template <int kPoints>
struct PointReader {
  HWY_INLINE F32 operator()(int i, int j) const {
    const F32 sum = Load(at);
    at += i + 1 < kPoints ? kPoints * stride : stride - (kPoints - 1) * kPoints * stride;
    asm("" : "+r"(at));
    column = i == 0 ? F32(weights[0]) * Abs(sum) : MulAdd(weights[i], Abs(sum), column);
    if (i + 1 == kPoints) terms = MulAdd(weights[j], column, terms);
    return sum;
  }

  const float (&weights)[kPoints];
  mutable const float* at;
  int64_t stride;
  mutable F32 column = hn::Zero(F32::Tag()), terms = hn::Zero(F32::Tag());
};

template <class Tile>
Magnitudes RestoreOutputs(const Points& sums, const TiledImage& given, const std::byte* bias,
                          const Finish* finish) {
  constexpr int kSide = Tile::kSide;
  constexpr float kDivisor = Tile::kDivisor * Tile::kDivisor;
  const TiledImage image = given;
  const Finish steps = finish != nullptr ? *finish : Finish{};
  Largest results, terms;
  const float* tile = sums.data;
  for (int64_t top = 0; top < image.rows * kSide; top += kSide) {
    for (int64_t left = 0; left < image.columns * kSide; left += kSide, tile += kPanel) {
      F32 outputs[kSide][kSide][1][kVectors];
#pragma GCC unroll 1
      for (int v = 0; v < kVectors; ++v) {
        const PointReader<Tile::kPoints> reader{Tile::kOutputWeights, tile + v * kLanes,
                                                sums.point_stride};
        TransformSquare<Tile::kPoints, kSide, Tile::Outputs>(
            reader, [&](int i, const F32(&row)[kSide]) HWY_ATTR {
#pragma GCC unroll 4
              for (int j = 0; j < kSide; ++j) outputs[i][j][0][v] = row[j] / F32(kDivisor);
            });
        terms.Take(reader.terms);
      }
      const int64_t rows = Least(kSide, image.height - top);
      const int64_t columns = Least(kSide, image.width - left);
      const int64_t next = left + kSide < image.width ? BytesTo(image.pixels, 0, kSide)
                                                      : BytesTo(image.pixels, kSide, -left);
      for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 1
        for (int64_t j = 0; j < columns; ++j) {
          const int64_t at = BytesTo(image.pixels, top + i, left + j);
          PrefetchPanel(image.pixels.data, at + next);
          F32 pixel[1][kVectors];
          const auto each = [&](const auto& visit) HWY_ATTR {
#pragma GCC unroll 4
            for (int v = 0; v < kVectors; ++v) visit(pixel[0][v], v);
          };
          const auto add = [&](const std::byte* addend) HWY_ATTR {
            each([&](F32& x, int v)
                     HWY_ATTR { x = x + LoadVec<float>(addend + v * kVectorBytes); });
          };
          each([&](F32& x, int v) HWY_ATTR { results.Take(Abs(x = outputs[i][j][0][v])); });
          if (bias != nullptr) add(bias);
          ScaleAndShift(steps, 0, pixel);
          if (steps.residual != nullptr) {
            PrefetchPanel(steps.residual, at + next);
            add(steps.residual + at);
          }
          Bound(steps, pixel);
          each([&](F32 x, int v)
                   HWY_ATTR { StoreVec(x, image.pixels.data + at + v * kVectorBytes); });
        }
      }
    }
  }
  return {results.value(), terms.value() / kDivisor};
}

Magnitudes RestoreFilters(const Points& points, const Windows& given, bool accumulates) {
  using Tile = LargeTile;
  constexpr float kDivisor = Tile::kDivisor * Tile::kDivisor;
  const Points sums = points;
  const Windows windows = given;
  Largest results, terms;
  for (int64_t v = 0; v < windows.count * kVectors; ++v) {
    std::byte* const taps = windows.taps.data + v / kVectors * windows.stride * kWordBytes +
                            v % kVectors * kVectorBytes;
    const PointReader<Tile::kPoints> reader{Tile::kFilterWeights, sums.data + v * kLanes,
                                            sums.point_stride};
    TransformSquare<Tile::kPoints, 3, Tile::FilterGradients>(
        reader, [&](int i, const F32(&row)[3]) HWY_ATTR {
#pragma GCC unroll 3
          for (int j = 0; j < 3; ++j) {
            std::byte* const tap = taps + BytesTo(windows.taps, i, j);
            Prefetch(tap, kPanelBytes);
            F32 sum = row[j] / F32(kDivisor);
            if (accumulates) sum = sum + LoadVec<float>(tap);
            results.Take(Abs(sum));
            StoreVec(sum, tap);
          }
        });
    terms.Take(reader.terms);
  }
  return {results.value(), terms.value() / kDivisor};
}

// The sums of a few rows by one panel, in registers.
template <int kRows>
class Strip {
 public:
  HWY_INLINE Strip() {
    ForEachSum([](F32& sum, int64_t /*at*/) HWY_ATTR { sum = F32(0); });
  }

  HWY_INLINE void Add(const float* left, int64_t row_stride, const float* right) {
    F32 b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b[v] = Load(right + v * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const F32 a(left[i * row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums_[i * kVectors + v] = MulAdd(a, b[v], sums_[i * kVectors + v]);
    }
  }

  HWY_INLINE void StoreTo(float* out, bool accumulates) {
    if (accumulates) ForEachSum([&](F32& sum, int64_t at) HWY_ATTR { sum = sum + Load(out + at); });
    ForEachSum([&](F32 sum, int64_t at) HWY_ATTR { Store(sum, out + at); });
  }

 private:
  template <class Visit>
  HWY_INLINE void ForEachSum(const Visit& visit) {
#pragma GCC unroll 32
    for (int t = 0; t < kRows * kVectors; ++t) visit(sums_[t], t * kLanes);
  }

  F32 sums_[kRows * kVectors];
};

// Calls visit.operator()<rows>().
template <int kRows = kStripRows, class Visit>
HWY_INLINE void WithRows(int64_t rows, const Visit& visit) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return WithRows<kRows - 1>(rows, visit);
  }
  visit.template operator()<kRows>();
}

// A point's filters stay in the L1 cache while the strips pass. Each strip prefetches the next.
void MultiplyOverChannels(const PointProducts& given) {
  const PointProducts products = given;
  const Points &left = products.left, &right = products.right, &sums = products.sums;
  // Strips as equal as can be, since a low one has too few sums to hide a multiply-add's latency.
  const int64_t strips = (products.rows + kStripRows - 1) / kStripRows;
  const int64_t height = products.rows / strips, taller = products.rows % strips;
  const int64_t steps = strips * products.depth;
  const int64_t fetch_step = Least((products.upcoming_bytes + steps - 1) / steps, kPanelBytes);
  for (int64_t point = 0; point < products.points; ++point) {
    auto fetched = reinterpret_cast<uintptr_t>(products.upcoming) + point * products.upcoming_bytes;
    for (int64_t s = 0, first = 0; s < strips; ++s) {
      const int64_t rows = height + (s < taller ? 1 : 0);
      const int64_t next = s + 1 < strips ? rows * kPanel : left.point_stride - first * kPanel;
      WithRows(rows, [&]<int kRows>() HWY_ATTR {
        Strip<kRows> strip;
        const float* a = left.data + point * left.point_stride + first * kPanel;
        const float* b = right.data + point * right.point_stride;
        for (int64_t done = 0; done < products.depth; done += kPanel, a += left.panel_stride) {
#pragma GCC unroll 8
          for (int i = 0; i < kRows; ++i) PrefetchPanel(a, (next + i * kPanel) * kWordBytes);
#pragma GCC unroll 4
          for (int p = 0; p < kPanel; ++p, b += kPanel, fetched += fetch_step) {
            Prefetch(nullptr, static_cast<int64_t>(fetched));
            asm("" : "+r"(fetched));
            strip.Add(a + p, kPanel, b);
          }
        }
        strip.StoreTo(sums.data + point * sums.point_stride + first * kPanel, products.accumulates);
      });
      first += rows;
    }
  }
}

// The strips of one point take turns at prefetching the two operands of the next.
void MultiplyOverTiles(const PointProducts& given) {
  constexpr int64_t kStrips = (kPanel + kStripRows - 1) / kStripRows, kHeight = kPanel / kStrips;
  const PointProducts products = given;
  const Points &left = products.left, &right = products.right, &sums = products.sums;
  for (int64_t point = 0; point < products.points; ++point) {
    const float* const a = left.data + point * left.point_stride;
    const float* const b = right.data + point * right.point_stride;
    for (int64_t s = 0, first = 0; s < kStrips; ++s) {
      const float* const ahead = s % 2 == 0 ? a : b;
      const int64_t distance = (s % 2 == 0 ? left : right).point_stride * kWordBytes;
      const auto multiply = [&]<int kRows>() HWY_ATTR {
        Strip<kRows> strip;
#pragma GCC unroll 2
        for (int64_t at = 0; at < products.depth * kPanel; at += kPanel) {
          PrefetchPanel(ahead + at, distance);
          strip.Add(a + first + at, 1, b + at);
        }
        strip.StoreTo(sums.data + point * sums.point_stride + first * kPanel, products.accumulates);
        first += kRows;
      };
      s < kPanel % kStrips ? multiply.template operator()<kHeight + 1>()
                           : multiply.template operator()<kHeight>();
    }
  }
}

template <class Tile>
constexpr WinogradTileLoops kTileLoops = {&TransformTiles<Tile, Tile::kPoints, Tile::Inputs>,
                                          &TransformFilters<Tile>, &RestoreOutputs<Tile>};

}  // namespace

constinit const WinogradLoops kWinogradLoops = {
    .panel = kPanel,
    .small = kTileLoops<SmallTile>,
    .large = kTileLoops<LargeTile>,
    .multiply_over_channels = &MultiplyOverChannels,
    .multiply_over_tiles = &MultiplyOverTiles,
    .transform_gradients = &TransformTiles<LargeTile, 4, LargeTile::Gradients>,
    .restore_filters = &RestoreFilters};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
