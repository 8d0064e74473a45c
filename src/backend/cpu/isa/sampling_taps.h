// The pixels and weights of a grid's points, with a point in each lane. Include inside the target
// region only.
#pragma once

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA {

template <class T>
class PointTaps {
 public:
  static constexpr int kPoints = kPointsTogether, kMostTaps = 16;

  // Of up to kPoints points, from `first` on. The rest lie in the middle of the image.
  HWY_NOINLINE void Find(const SamplingBlock& block, int64_t first, int count) {
    const Interpolation interpolation = block.rule.interpolation;
    axes_ = block.axes;
    side_ = interpolation == Interpolation::kNearest  ? 1
            : interpolation == Interpolation::kLinear ? 2
                                                      : 4;
    const std::byte* const grid = block.grid + first * axes_ * kSize;
    axes_ == 2 ? Separate<2>(grid, count) : Separate<3>(grid, count);
    for (int axis = 0; axis < axes_; ++axis) FindAlong(block.rule, axis, block.sizes[axis]);

    taps = side_;
    __builtin_memcpy(pixels, places_[0], side_ * sizeof pixels[0]);
    uint32_t stride = 1;
    for (int axis = 1; axis < axes_; ++axis, taps *= side_) {
      stride *= block.sizes[axis - 1];
      for (int k = side_ - 1; k >= 0; --k) {
        for (int t = 0; t < taps; ++t) {
          for (int p = 0; p < kPoints; p += Vec<int32_t>::kLanes) {
            const Vec<int32_t> inner = Load(&pixels[t][p]), outer = Load(&places_[axis][k][p]);
            const auto sum = BitCast<Vec<uint32_t>>(inner) +
                             BitCast<Vec<uint32_t>>(outer) * Vec<uint32_t>(stride);
            Store(BitCast<Vec<int32_t>>(sum) | ShiftRight<31>(inner | outer),
                  &pixels[k * taps + t][p]);
          }
        }
      }
    }
  }

  // Sets the weights, or their derivatives by one of a point's coordinates.
  HWY_NOINLINE void Weigh(int derived_axis = -1) {
    const auto factors = [&](int axis) {
      return axis == derived_axis ? slopes_[axis] : shares_[axis];
    };
    __builtin_memcpy(weights, factors(0), side_ * sizeof weights[0]);
    for (int axis = 1, done = side_; axis < axes_; ++axis, done *= side_) {
      for (int k = side_ - 1; k >= 0; --k) {
        for (int t = 0; t < done; ++t) {
          for (int p = 0; p < kPoints; p += V::kLanes) {
            Store(Load(&weights[t][p]) * Load(&factors(axis)[k][p]), &weights[k * done + t][p]);
          }
        }
      }
    }
  }

  template <class Lane>
  static HWY_INLINE Vec<Lane> Load(const Lane* from) {
    return hn::LoadU(typename Vec<Lane>::Tag(), from);
  }
  template <class Lane>
  static HWY_INLINE void Store(Vec<Lane> lanes, Lane* to) {
    hn::StoreU(lanes.raw, typename Vec<Lane>::Tag(), to);
  }

  int taps;
  HWY_ALIGN int32_t pixels[kMostTaps][kPoints];  // -1 outside the image.
  HWY_ALIGN T weights[kMostTaps][kPoints];

 private:
  using V = Vec<T>;
  static constexpr int64_t kSize = sizeof(T);

  template <int kAxes>
  HWY_INLINE void Separate(const std::byte* grid, int count) {
    if (count < kPoints) __builtin_memset(coordinates_, 0, sizeof coordinates_);
    for (int p = 0; p < count; ++p) {
      for (int axis = 0; axis < kAxes; ++axis) {
        T coordinate;
        __builtin_memcpy(&coordinate, grid + (p * kAxes + axis) * kSize, kSize);
        coordinates_[axis][p] = coordinate;
      }
    }
  }

  // Brings a place into the image as the rule says, and multiplies the slope by its derivative.
  HWY_INLINE V Confine(const SamplingRule& rule, T size, V place, V& slope) const {
    if (rule.outside == Outside::kZeros) return place;
    const V zero(T{0}), last(size - 1);
    if (rule.outside == Outside::kReflection) {
      const V edge(rule.align_corners ? T{0} : T{-0.5});
      const V period(2 * (rule.align_corners ? HWY_MAX(size - 1, T{1}) : size));
      const V distance = Abs(place - edge);
      const V out = NegMulAdd(V(hn::Floor((distance / period).raw)), period, distance);
      const auto returns = period - out < out;
      slope = Select(hn::Xor(returns, place < edge), -slope, slope);
      place = Select(returns, period - out, out) + edge;
    }
    // PyTorch sends NaN to the first pixel of an image, and to the last of a volume.
    if (axes_ == 3) place = Select(IsNan(place), last, place);
    slope = Select(hn::And(zero < place, place < last), slope, zero);
    return Select(zero < place, Select(place < last, place, last), zero);
  }

  HWY_INLINE void SetTap(int axis, int k, int p, int32_t size, V pixel, V share, V slope) {
    const hn::Rebind<int32_t, typename V::Tag> whole;
    const V none(T{-1});
    const auto inside = hn::And(none < pixel, pixel < V(static_cast<T>(size)));
    const auto kept = Select(inside, pixel, none).raw;
    if constexpr (sizeof(T) == sizeof(int32_t)) {
      hn::StoreU(hn::ConvertTo(whole, kept), whole, &places_[axis][k][p]);
    } else {
      hn::StoreU(hn::DemoteTo(whole, kept), whole, &places_[axis][k][p]);
    }
    Store(share, &shares_[axis][k][p]);
    Store(slope, &slopes_[axis][k][p]);
  }

  HWY_NOINLINE void FindAlong(const SamplingRule rule, int axis, int32_t pixels_along) {
    const auto size = static_cast<T>(pixels_along);
    const V zero(T{0}), one(T{1}), half_span((rule.align_corners ? size - 1 : size) / 2);
    const V origin(rule.align_corners ? T{0} : T{-0.5});
    for (int p = 0; p < kPoints; p += V::kLanes) {
      const V shifted = Load(&coordinates_[axis][p]) + one;
      // PyTorch rounds once for an image and twice for a volume.
      V place = axes_ == 2 ? MulAdd(shifted, half_span, origin) : shifted * half_span + origin;
      V slope = half_span;
      if (side_ < 4) place = Confine(rule, size, place, slope);
      // Only in an image does a place that is not finite give NaN.
      if (axes_ == 3) place = Select(IsNan(place * zero), V(T{-9}), place);
      const V floor = hn::Floor(place.raw), beyond = place - floor, before = one - beyond;
      if (side_ == 1) {
        SetTap(axis, 0, p, pixels_along, hn::Round(place.raw), one, zero);
      } else if (side_ == 2) {
        SetTap(axis, 0, p, pixels_along, floor, before, -slope);
        SetTap(axis, 1, p, pixels_along, floor + one, beyond, slope);
      } else {
        // Keys' cubic with a = -3/4. Each tap is confined by itself.
#pragma GCC unroll 1
        for (int k = 0; k < 4; ++k) {
          const V t = k < 2 ? beyond : before, u = k < 2 ? before : beyond;
          const bool is_outer = k == 0 || k == 3;
          const V share = is_outer ? V(T{-0.75}) * t * u * u
                                   : MulAdd(t * t, MulAdd(V(T{1.25}), t, V(T{-2.25})), one);
          const V rate = is_outer ? u * MulAdd(V(T{2.25}), t, V(T{-0.75}))
                                  : t * MulAdd(V(T{3.75}), t, V(T{-4.5}));
          V unused = zero;
          const V pixel = Confine(rule, size, floor + V(static_cast<T>(k - 1)), unused);
          SetTap(axis, k, p, pixels_along, pixel, share, rate * (k < 2 ? slope : -slope));
        }
      }
    }
  }

  int axes_, side_;  // A point has side_ taps along each axis.
  HWY_ALIGN T coordinates_[3][kPoints];
  HWY_ALIGN int32_t places_[3][4][kPoints];
  HWY_ALIGN T shares_[3][4][kPoints];
  HWY_ALIGN T slopes_[3][4][kPoints];
};

}  // namespace opsnn::cpu::OPSNN_ISA
