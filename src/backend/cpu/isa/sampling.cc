// Grid sampling and its gradients. Many channels go in vectors. Few go three at a time through
// scalar loads, which cost less than gathers do.
#include <hwy/highway.h>

#include "backend/cpu/resampling/sampling_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/sampling_taps.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class T>
class Sampler {
  using V = Vec<T>;
  using Taps = PointTaps<T>;
  static constexpr int64_t kSize = sizeof(T), kLanes = V::kLanes, kBytes = sizeof(V);
  static constexpr int kPoints = Taps::kPoints, kPanel = 4;

  static HWY_INLINE T Read(const std::byte* from) {
    T element;
    __builtin_memcpy(&element, from, kSize);
    return element;
  }
  static HWY_INLINE void Write(T element, std::byte* to) { __builtin_memcpy(to, &element, kSize); }

  static HWY_INLINE T Fused(T a, T b, T c) {
#ifdef OPSNN_NO_FUSED_MULTIPLY_ADD
    return a * b + c;
#else
    return sizeof(T) == sizeof(float) ? __builtin_fmaf(a, b, c)
                                      : static_cast<T>(__builtin_fma(a, b, c));
#endif
  }

  template <int kCount>
  struct Few {
    static constexpr int kChannels = kCount;
  };

  // Calls visit(Few, image, values) for the channels from `channel` on, at point `first`.
  template <class Visit>
  static HWY_INLINE void ForEachFew(const SamplingBlock& block, int64_t channel, int64_t first,
                                    const Visit& visit) {
    while (channel < block.channels) {
      std::byte* const image = block.image + channel * block.in_image.channel;
      std::byte* const values =
          block.values + channel * block.in_values.channel + first * block.in_values.pixel;
      const bool three = channel + 3 <= block.channels;
      three ? visit(Few<3>(), image, values) : visit(Few<1>(), image, values);
      channel += three ? 3 : 1;
    }
  }

  template <int kVectors>
  static HWY_INLINE void SampleVectors(const Taps& taps, int p, const std::byte* image,
                                       int64_t pixel_bytes, std::byte* to) {
    V sums[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[v] = V(T{0});
    for (int t = 0, count = taps.taps; t < count; ++t) {
      HWY_ALIGN static constexpr std::byte kZeros[kPanel * kBytes] = {};
      const int64_t pixel = taps.pixels[t][p];
      const std::byte* const from = pixel < 0 ? kZeros : image + pixel * pixel_bytes;
      const V weight(taps.weights[t][p]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = MulAdd(LoadVec<T>(from + v * kBytes), weight, sums[v]);
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) StoreVec(sums[v], to + v * kBytes);
  }

  static void Sample(const SamplingBlock& given) {
    const SamplingBlock block = given;  // No store can change a local.
    const ChannelSteps in_image = block.in_image, in_values = block.in_values;
    const int64_t bytes = block.channels * kSize;
    Taps taps;
    for (int64_t first = 0; first < block.points; first += kPoints) {
      const int count = static_cast<int>(HWY_MIN(block.points - first, kPoints));
      taps.Find(block, first, count);
      taps.Weigh();
      const int tap_count = taps.taps;
      for (int p = 0; block.by_vectors && p < count; ++p) {
        std::byte* const to = block.values + (first + p) * in_values.pixel;
        int64_t at = 0;
        for (; at + kPanel * kBytes <= bytes; at += kPanel * kBytes) {
          SampleVectors<kPanel>(taps, p, block.image + at, in_image.pixel, to + at);
        }
        for (; at < bytes; at += kBytes) {
          const int64_t within = HWY_MIN(at, bytes - kBytes);
          SampleVectors<1>(taps, p, block.image + within, in_image.pixel, to + within);
        }
      }
      if (block.by_vectors) continue;
      ForEachFew(
          block, 0, first, [&](auto few, const std::byte* image, std::byte* values) HWY_ATTR {
            constexpr int kChannels = decltype(few)::kChannels;
            for (int p = 0; p < count; ++p) {
              T sums[kChannels] = {};
#pragma GCC unroll 4
              for (int t = 0; t < tap_count; ++t) {
                const int64_t pixel = taps.pixels[t][p];
                const T weight = taps.weights[t][p];
                if (HWY_UNLIKELY(pixel < 0)) {
                  for (T& sum : sums) sum += weight * 0;
                  continue;
                }
                for (int c = 0; c < kChannels; ++c) {
                  sums[c] = Fused(Read(image + pixel * in_image.pixel + c * in_image.channel),
                                  weight, sums[c]);
                }
              }
              for (int c = 0; c < kChannels; ++c) {
                Write(sums[c], values + p * in_values.pixel + c * in_values.channel);
              }
            }
          });
    }
  }

  static void Spread(const SamplingBlock& given) {
    const SamplingBlock block = given;
    const ChannelSteps in_image = block.in_image, in_values = block.in_values;
    const int64_t whole = block.by_vectors ? block.channels / kLanes * kLanes : 0;
    Taps taps;
    for (int64_t first = 0; first < block.points; first += kPoints) {
      const int count = static_cast<int>(HWY_MIN(block.points - first, kPoints));
      taps.Find(block, first, count);
      taps.Weigh();
      const int tap_count = taps.taps;
      for (int p = 0; whole > 0 && p < count; ++p) {
        const std::byte* const values = block.values + (first + p) * in_values.pixel;
        for (int t = 0; t < tap_count; ++t) {
          if (taps.pixels[t][p] < 0) continue;
          std::byte* const sums = block.image + taps.pixels[t][p] * in_image.pixel;
          const V weight(taps.weights[t][p]);
          for (int64_t at = 0; at < whole * kSize; at += kBytes) {
            StoreVec(MulAdd(LoadVec<T>(values + at), weight, LoadVec<T>(sums + at)), sums + at);
          }
        }
      }
      // Tap by tap, since neighbouring points would wait for each other's sums.
      ForEachFew(
          block, whole, first, [&](auto few, std::byte* image, const std::byte* values) HWY_ATTR {
            for (int t = 0; t < tap_count; ++t) {
              for (int p = 0; p < count; ++p) {
                const int64_t pixel = taps.pixels[t][p];
                const T weight = taps.weights[t][p];
                if (pixel < 0) continue;
                for (int c = 0; c < decltype(few)::kChannels; ++c) {
                  std::byte* const sum = image + pixel * in_image.pixel + c * in_image.channel;
                  const T value = Read(values + p * in_values.pixel + c * in_values.channel);
                  Write(Fused(value, weight, Read(sum)), sum);
                }
              }
            }
          });
    }
  }

  // Of at least a vector's elements.
  static HWY_INLINE T Dot(const std::byte* a, const std::byte* b, int64_t count) {
    const typename V::Tag tag;
    V sum(T{0});
    int64_t c = 0;
    for (; c + kLanes <= count; c += kLanes) {
      sum = MulAdd(LoadVec<T>(a + c * kSize), LoadVec<T>(b + c * kSize), sum);
    }
    if (c < count) {
      const int64_t last = (count - kLanes) * kSize;
      sum = Select(hn::FirstN(tag, c + kLanes - count), sum,
                   MulAdd(LoadVec<T>(a + last), LoadVec<T>(b + last), sum));
    }
    return hn::GetLane(hn::SumOfLanes(tag, sum.raw));
  }

  // Each tap's pixel is multiplied by the point's values once, for all the coordinates.
  static void Differentiate(const SamplingBlock& given) {
    const SamplingBlock block = given;
    const ChannelSteps in_image = block.in_image, in_values = block.in_values;
    Taps taps;
    HWY_ALIGN T dots[Taps::kMostTaps][kPoints];
    HWY_ALIGN T sums[kPoints];
    for (int64_t first = 0; first < block.points; first += kPoints) {
      const int count = static_cast<int>(HWY_MIN(block.points - first, kPoints));
      taps.Find(block, first, count);
      __builtin_memset(dots, 0, taps.taps * sizeof dots[0]);
      const int tap_count = taps.taps;
      for (int p = 0; block.by_vectors && p < count; ++p) {
        for (int t = 0; t < tap_count; ++t) {
          if (taps.pixels[t][p] < 0) continue;
          dots[t][p] = Dot(block.image + taps.pixels[t][p] * in_image.pixel,
                           block.values + (first + p) * in_values.pixel, block.channels);
        }
      }
      const auto add_few = [&](auto few, const std::byte* image, const std::byte* values) HWY_ATTR {
        constexpr int kChannels = decltype(few)::kChannels;
        for (int p = 0; p < count; ++p) {
          T factors[kChannels];
          for (int c = 0; c < kChannels; ++c) {
            factors[c] = Read(values + p * in_values.pixel + c * in_values.channel);
          }
#pragma GCC unroll 4
          for (int t = 0; t < tap_count; ++t) {
            const int64_t pixel = taps.pixels[t][p];
            if (pixel < 0) continue;
            T dot = dots[t][p];
            for (int c = 0; c < kChannels; ++c) {
              dot = Fused(Read(image + pixel * in_image.pixel + c * in_image.channel), factors[c],
                          dot);
            }
            dots[t][p] = dot;
          }
        }
      };
      if (!block.by_vectors) ForEachFew(block, 0, first, add_few);
      for (int axis = 0; axis < block.axes; ++axis) {
        taps.Weigh(axis);
        for (int p = 0; p < count; p += kLanes) {
          V sum(T{0});
          for (int t = 0; t < taps.taps; ++t) {
            sum = MulAdd(Taps::Load(&dots[t][p]), Taps::Load(&taps.weights[t][p]), sum);
          }
          Taps::Store(sum, &sums[p]);
        }
        for (int p = 0; p < count; ++p) {
          Write(sums[p], block.dgrid + ((first + p) * block.axes + axis) * kSize);
        }
      }
    }
  }

 public:
  static constexpr SamplingKernels kKernels = {V::kLanes, &Sample, &Spread, &Differentiate};
};

}  // namespace

constinit const SamplingLoops kSamplingLoops = {Sampler<float>::kKernels,
                                                Sampler<double>::kKernels};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
