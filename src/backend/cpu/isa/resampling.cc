// Separable resampling; see resampling/loops.h.
#include <hwy/highway.h>

#include "backend/cpu/resampling/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/lanes.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class T, DType kOwnDType>
class Resampler {
  using V = Vec<T>;
  using Whole = hwy::MakeSigned<T>;
  using Index = Vec<Whole>;
  static constexpr int64_t kSize = sizeof(T), kLanes = V::kLanes, kBytes = sizeof(V);
  static constexpr int kPanel = 4;

  static HWY_INLINE const T* WeightsOf(const TapView& view, const TapRun& run) {
    return reinterpret_cast<const T*>(view.weights) + run.start;
  }

  // Vectors from element `first` on. Those that would pass the end step back to it.
  template <int kVectors>
  static HWY_INLINE void PlaceVectors(int64_t first, int64_t count, int64_t (&at)[kVectors]) {
    const int64_t last = HWY_MAX(count - kLanes, 0);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) at[v] = HWY_MIN(first + v * kLanes, last);
  }

  template <DType kDType, int kVectors, class Lanes>
  static HWY_INLINE void SumTaps(Lanes lanes, const std::byte* from, int64_t step, const T* weights,
                                 int64_t count, const int64_t (&at)[kVectors], V zero,
                                 V (&sums)[kVectors]) {
    constexpr int64_t kElement = SizeOf(kDType);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[v] = zero;
    for (int64_t t = 0; t < count; ++t) {
      const V weight(weights[t]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const V x = lanes.template Load<kDType>(from + t * step + at[v] * kElement);
        sums[v] = MulAdd(x, weight, sums[v]);
      }
    }
  }

  template <DType kDType, int kVectors, class Lanes>
  static HWY_NOINLINE void BlendWith(const ResamplingBlock& given, Lanes lanes) {
    const ResamplingBlock block = given;  // No store can change a local.
    const int64_t length = block.pixels * block.channels;
    const V zero(static_cast<T>(block.zero));
    for (int64_t r = 0; r < block.row_count; ++r) {
      const TapRun layers = block.depth.runs[block.rows[r].layer];
      const TapRun rows = block.down.runs[block.rows[r].row];
      const T *const by_layer = WeightsOf(block.depth, layers), *const by_row =
                                                                    WeightsOf(block.down, rows);
      const std::byte* const from =
          block.rows[r].source + layers.first * block.layer_bytes + rows.first * block.row_bytes;
      std::byte* const blend = block.blends + r * block.blend_bytes;
      for (int64_t first = 0; first < length; first += kVectors * kLanes) {
        int64_t at[kVectors];
        PlaceVectors(first, length, at);
        V totals[kVectors], sums[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) totals[v] = zero;
        for (int64_t k = 0; k < layers.count; ++k) {
          SumTaps<kDType>(lanes, from + k * block.layer_bytes, block.row_bytes, by_row, rows.count,
                          at, zero, sums);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) totals[v] = MulAdd(sums[v], V(by_layer[k]), totals[v]);
        }
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) StoreVec(totals[v], blend + at[v] * kSize);
      }
    }
  }

  template <DType kDType>
  static HWY_INLINE void Blend(const ResamplingBlock& block) {
    const int64_t length = block.pixels * block.channels;
    if (length >= kLanes) return BlendWith<kDType, kPanel>(block, AllLanes());
    if (length > 0) BlendWith<kDType, 1>(block, FirstLanes(static_cast<int>(length)));
  }

  // With a channel in each lane.
  template <int kVectors>
  static HWY_NOINLINE void CombinePixels(const ResamplingBlock& given) {
    const ResamplingBlock block = given;
    const int64_t pixel_bytes = block.channels * kSize;
    const V zero(static_cast<T>(block.zero));
    for (int64_t r = 0; r < block.row_count; ++r) {
      const std::byte* const blend = block.blends + r * block.blend_bytes;
      std::byte* to = block.rows[r].results;
      for (int64_t j = 0; j < block.columns; ++j, to += pixel_bytes) {
        const TapRun run = block.across.runs[j];
        const std::byte* const from =
            blend + (run.count > 0 ? run.first - block.first_pixel : 0) * pixel_bytes;
        for (int64_t first = 0; first < block.channels; first += kVectors * kLanes) {
          int64_t at[kVectors];
          PlaceVectors(first, block.channels, at);
          V sums[kVectors];
          SumTaps<kOwnDType>(AllLanes(), from, pixel_bytes, WeightsOf(block.across, run), run.count,
                             at, zero, sums);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) StoreVec(sums[v], to + at[v] * kSize);
        }
      }
    }
  }

  template <DType kDType, int kVectors>
  static HWY_NOINLINE void SumWindows(const ResamplingBlock& given) {
    const ResamplingBlock block = given;
    constexpr int64_t kVectorBytes = kLanes * SizeOf(kDType), kElement = SizeOf(kDType);
    const int64_t pixel_bytes = block.channels * kElement;
    const V zero(static_cast<T>(block.zero));
    for (int64_t r = 0; r < block.row_count; ++r) {
      const TapRun layers = block.depth.runs[block.rows[r].layer];
      const TapRun rows = block.down.runs[block.rows[r].row];
      const std::byte* lines[kMostDirectRows];
      T by_line[kMostDirectRows];
      int line_count = 0;
      for (int64_t k = 0; k < layers.count; ++k) {
        for (int64_t i = 0; i < rows.count; ++i, ++line_count) {
          lines[line_count] = block.rows[r].source + (layers.first + k) * block.layer_bytes +
                              (rows.first + i) * block.row_bytes;
          by_line[line_count] = WeightsOf(block.depth, layers)[k] * WeightsOf(block.down, rows)[i];
        }
      }
      std::byte* to = block.rows[r].results;
      for (int64_t j = 0; j < block.columns; ++j, to += pixel_bytes) {
        const TapRun run = block.across.runs[j];
        const T* const by_column = WeightsOf(block.across, run);
        for (int64_t done = 0; done < pixel_bytes; done += kVectors * kVectorBytes) {
          const int64_t at = HWY_MIN(done, pixel_bytes - kVectors * kVectorBytes);
          V sums[kVectors];
#pragma GCC unroll 8
          for (int v = 0; v < kVectors; ++v) sums[v] = zero;
          for (int64_t t = 0; t < run.count; ++t) {
            const int64_t offset = (run.first + t - block.first_pixel) * pixel_bytes + at;
            for (int line = 0; line < line_count; ++line) {
              const V weight = V(by_line[line]) * V(by_column[t]);
#pragma GCC unroll 8
              for (int v = 0; v < kVectors; ++v) {
                const V x = AllLanes().Load<kDType>(lines[line] + offset + v * kVectorBytes);
                sums[v] = MulAdd(x, weight, sums[v]);
              }
            }
          }
#pragma GCC unroll 8
          for (int v = 0; v < kVectors; ++v) {
            AllLanes().Store<kDType>(sums[v], to + at + v * kVectorBytes);
          }
        }
      }
    }
  }

  template <DType kDType>
  static HWY_INLINE void SumWindowsOf(const ResamplingBlock& block) {
    if (block.channels % (2 * kPanel * kLanes) == 0) return SumWindows<kDType, 2 * kPanel>(block);
    block.channels >= kPanel* kLanes ? SumWindows<kDType, kPanel>(block)
                                     : SumWindows<kDType, 1>(block);
  }

  static void ResampleDirectly(const ResamplingBlock& block) {
    if (block.source_dtype == kOwnDType) {
      SumWindowsOf<kOwnDType>(block);
    } else if constexpr (kOwnDType == kFloat32) {
      block.source_dtype == kBfloat16 ? SumWindowsOf<kBfloat16>(block)
                                      : SumWindowsOf<kFloat16>(block);
    }
  }

  // pick(address) gives each lane its element. All taps lie alike, a pixel further on each time.
  template <class Pick>
  static HWY_INLINE void SumLanes(const ResamplingBlock& block, const LaneGroup& group,
                                  const std::byte* from, V (&sums)[kBlendsTogether],
                                  const Pick& pick) {
    const std::byte* const table = block.tables + group.table;
    Index left = LoadVec<Whole>(table + kBytes);
    for (int64_t t = 0; t < group.taps; ++t, from += block.channels * kSize) {
      const V weight = LoadVec<T>(table + (2 + t) * kBytes);
      // A weight of 0 would not hide a NaN from a lane that has no more taps.
      const V active = BitCast<V>(Index(hn::VecFromMask(typename Index::Tag(), Index(0) < left)));
      left = left - Index(1);
#pragma GCC unroll 4
      for (int r = 0; r < kBlendsTogether; ++r) {
        sums[r] = MulAdd(pick(from + r * block.blend_bytes) & active, weight, sums[r]);
      }
    }
  }

  // With a result in each lane. Shuffles of one or two vectors do unless the image shrinks much.
  static HWY_NOINLINE void CombineLanes(const ResamplingBlock& given) {
    const ResamplingBlock block = given;
    const typename V::Tag tag;
    const V zero(static_cast<T>(block.zero));
    for (int64_t row = 0; row < block.row_count; row += kBlendsTogether) {
      std::byte*
          to[kBlendsTogether];  // Spare blends come first, and their results are overwritten.
#pragma GCC unroll 4
      for (int r = 0; r < kBlendsTogether; ++r) {
        to[r] = block.rows[row + r < block.row_count ? row + r : row].results;
      }
      for (int64_t g = 0; g < block.group_count; ++g) {
        const LaneGroup group = block.groups[g];
        const std::byte* const from = block.blends + row * block.blend_bytes + group.from * kSize;
        const Index places = LoadVec<Whole>(block.tables + group.table);
        const auto lanes = hn::IndicesFromVec(tag, (places & Index(kLanes - 1)).raw);
        const auto shuffled = [&](const std::byte* at) HWY_ATTR {
          return V(hn::TableLookupLanes(LoadVec<T>(at).raw, lanes));
        };
        V sums[kBlendsTogether] = {zero, zero, zero, zero};
        if (group.spread < kLanes) {
          SumLanes(block, group, from, sums, shuffled);
        } else if (group.spread < 2 * kLanes) {
          const auto in_first = hn::RebindMask(tag, places < Index(kLanes));
          SumLanes(block, group, from, sums, [&](const std::byte* at) HWY_ATTR {
            return Select(in_first, shuffled(at), shuffled(at + kBytes));
          });
        } else {
          SumLanes(block, group, from, sums, [&](const std::byte* at) HWY_ATTR {
            return V(hn::GatherIndex(tag, reinterpret_cast<const T*>(at), places.raw));
          });
        }
#pragma GCC unroll 4
        for (int r = kBlendsTogether - 1; r >= 0; --r) StoreVec(sums[r], to[r] + group.to * kSize);
      }
    }
  }

  static void Resample(const ResamplingBlock& block) {
    if (block.source_dtype == kOwnDType) {
      Blend<kOwnDType>(block);
    } else if constexpr (kOwnDType == kFloat32) {
      block.source_dtype == kBfloat16 ? Blend<kBfloat16>(block) : Blend<kFloat16>(block);
    }
    if (block.groups != nullptr) return CombineLanes(block);
    block.channels > 2 * kLanes ? CombinePixels<kPanel>(block) : CombinePixels<1>(block);
  }

 public:
  static constexpr ResamplingKernel kKernel = {kLanes, &Resample, &ResampleDirectly};
};

}  // namespace

constinit const ResamplingLoops kResamplingLoops = {Resampler<float, kFloat32>::kKernel,
                                                    Resampler<double, kFloat64>::kKernel};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
