// The loops of attention_loops.h: here the masks and the softmax.
#include <hwy/highway.h>

#include <cmath>
#include <cstring>
#include <type_traits>

#include "backend/cpu/products/attention_loops.h"
#include "math/element.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/attention_copies.h"
#include "backend/cpu/isa/attention_in_place.h"
#include "math/elementary.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace attention {
namespace {

template <class T>
constexpr T kHidden = -kInfinity;

template <class T>
HWY_INLINE T SumOfLanes(Vec<T> x) {
  return hn::GetLane(hn::SumOfLanes(typename Vec<T>::Tag(), x.raw));
}

// The lanes of the vector at column j that lie before `end`.
template <class T>
HWY_INLINE Mask<T> LanesBefore(int64_t end, int64_t j) {
  return hn::FirstN(typename Vec<T>::Tag(), end <= j              ? 0
                                            : end - j < kLanes<T> ? end - j
                                                                  : kLanes<T>);
}

// exp(x) for an x of at most 88, or NaN. It is a third shorter than the general one, since a weight
// below 2^-126 may as well be 0: the sum that it is part of is at least 1.
template <class T>
HWY_INLINE Vec<T> Weight(Vec<T> x) {
  if constexpr (std::is_same_v<T, float>) {
    x = AtLeast(x, F32(-88));
    const F32 rounder(kRounder + 127), biased = MulAdd(x, F32(kLog2E), rounder);
    const F32 rest = MulAdd(x, F32(kLog2E), rounder - biased);
    // A minimax fit of 2^r for |r| <= 1/2, with a relative error of 1.1e-7.
    return Polynomial(rest, 1, 0.693147F, 0.24022242F, 0.055507336F, 0.009671513F, 0.0013264727F) *
           BitCast<F32>(ShiftLeft<23>(BitCast<U32>(biased)));
  } else {
    return ExpOfBounded(x);
  }
}

template <class T>
void Dots(const T* a, const T* b, int64_t pitch, int64_t rows, int64_t columns, T* out) {
  for (int64_t i = 0; i < rows; ++i, a += pitch, b += pitch) {
    Vec<T> sum(0);
    for (int64_t j = 0; j < columns; j += kLanes<T>) sum = MulAdd(Load(a + j), Load(b + j), sum);
    out[i] = SumOfLanes(sum);
  }
}

template <class T>
void ApplyMask(const std::byte* mask, int64_t stride, bool nonzero_hides, bool fresh, int64_t count,
               T* biases) {
  int64_t j = 0;
  if constexpr (std::is_same_v<T, float>) {
    const hn::Rebind<uint8_t, U32::Tag> bytes;
    for (; stride == 1 && j + kLanes<T> <= count; j += kLanes<T>) {
      const U32 flags =
          hn::PromoteTo(U32::Tag(), hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(mask + j)));
      const Mask<T> zero = hn::RebindMask(F32::Tag(), flags == U32(0));
      const F32 seen = fresh ? F32(0) : Load(biases + j), hidden(kHidden<T>);
      Store(nonzero_hides ? Select(zero, seen, hidden) : Select(zero, hidden, seen), biases + j);
    }
  }
  for (; j < count; ++j) {
    const bool hides = (mask[j * stride] != std::byte{0}) == nonzero_hides;
    biases[j] = hides ? kHidden<T> : fresh ? 0 : biases[j];
  }
  for (; fresh && j % kLanes<T> != 0; ++j) biases[j] = 0;
}

template <class T>
IndexRange Trim(const T* biases, int64_t pitch, int64_t rows, IndexRange columns) {
  const auto is_hidden = [&](int64_t j) HWY_ATTR {
    Mask<T> hidden = LanesBefore<T>(kLanes<T>, 0);
    for (int64_t i = 0; i < rows; ++i) {
      hidden = hn::And(hidden, Load(biases + i * pitch + j) == Vec<T>(kHidden<T>));
    }
    return !Vec<T>::Any(hn::AndNot(hidden, LanesBefore<T>(columns.end, j)));
  };
  while (columns.first < columns.end && is_hidden(columns.first)) columns.first += kLanes<T>;
  while (columns.first < columns.end) {
    const int64_t last = (columns.end - 1) & -int64_t{kLanes<T>};
    if (!is_hidden(last)) break;
    columns.end = last;
  }
  return columns;
}

// Of the vectors that hold `columns`.
template <class T>
HWY_INLINE void HideUnseen(T* row, IndexRange columns, IndexRange seen) {
  const Vec<T> hidden(kHidden<T>);
  for (int64_t j = columns.first; j < seen.first; j += kLanes<T>) {
    Store(Select(LanesBefore<T>(seen.first, j), hidden, Load(row + j)), row + j);
  }
  int64_t j = seen.end & -int64_t{kLanes<T>};
  if (j < seen.end) {
    Store(Select(LanesBefore<T>(seen.end, j), Load(row + j), hidden), row + j);
    j += kLanes<T>;
  }
  for (; j < columns.end; j += kLanes<T>) Store(hidden, row + j);
}

// Adds the bias, and returns the highest score. A NaN may be passed over: it shows in the weights.
template <bool kBiased, class T>
HWY_INLINE T Highest(T* row, const T* bias, IndexRange columns) {
  const auto score = [&](int64_t j) HWY_ATTR {
    if constexpr (kBiased) {
      const Vec<T> sum = Load(row + j) + Load(bias + j);
      Store(sum, row + j);
      return sum;
    }
    return Load(row + j);
  };
  Vec<T> top(kHidden<T>);
  int64_t j = columns.first;
  for (; j + kLanes<T> < columns.end; j += 2 * kLanes<T>) {
    top = AtLeast(top, AtLeast(score(j), score(j + kLanes<T>)));
  }
  return LargestLane(j < columns.end ? AtLeast(top, score(j)) : top);
}

template <class T>
HWY_NOINLINE void Fade(const RunningSoftmax<T>& softmax, int64_t i, T highest) {
  const Vec<T> factor = Weight(Vec<T>(softmax.highest[i] - highest));
  T* const sums = softmax.sums + i * softmax.pitch;
  for (int64_t j = 0; j < softmax.features; j += kLanes<T>) {
    Store(factor * Load(sums + j), sums + j);
  }
  softmax.total[i] *= hn::GetLane(factor.raw);
}

// All the maxima come first, so that no exponential waits for one.
template <class T>
void Weigh(const ScoreTile<T>& original, const RunningSoftmax<T>& softmax) {
  const ScoreTile<T> tile = original;
  for (int64_t i = 0; i < tile.rows; ++i) {
    T* const row = tile.data + i * tile.pitch;
    const ScoreRule<T> rule = tile.rules[i];
    HideUnseen(row, tile.columns, rule.seen);
    const T top = rule.bias != nullptr ? Highest<true>(row, rule.bias, tile.columns)
                                       : Highest<false>(row, rule.bias, tile.columns);
    if (softmax.highest[i] == kHidden<T>) {
      softmax.highest[i] = top;
    } else if (top > softmax.highest[i]) {
      Fade(softmax, i, top);
      softmax.highest[i] = top;
    }
  }
  for (int64_t i = 0; i < tile.rows; ++i) {
    T* const row = tile.data + i * tile.pitch;
    const Vec<T> shift(softmax.highest[i] == kHidden<T> ? 0 : softmax.highest[i]);
    Vec<T> total(0);
    for (int64_t j = tile.columns.first; j < tile.columns.end; j += kLanes<T>) {
      const Vec<T> weights = Weight(Load(row + j) - shift);
      Store(weights, row + j);
      total = total + weights;
    }
    softmax.total[i] += SumOfLanes(total);
  }
}

template <class T>
void Conclude(const RunningSoftmax<T>& softmax, int64_t rows, T factor, T* factors, T* log_sums) {
  for (int64_t i = 0; i < rows; i += kLanes<T>) {
    const Vec<T> total = Load(softmax.total + i), zero(0);
    Store(Select(total == zero, zero, Vec<T>(factor) / total), factors + i);
    Store(Select(total == zero, zero, Load(softmax.highest + i) + Log(total)), log_sums + i);
  }
}

template <bool kBiased, class T>
HWY_INLINE void DifferentiateRow(T* row, const T* bias, IndexRange columns, T shift, T mean_slope,
                                 T* slopes) {
  for (int64_t j = columns.first; j < columns.end; j += kLanes<T>) {
    const Vec<T> x = (kBiased ? Load(row + j) + Load(bias + j) : Load(row + j)) - Vec<T>(shift);
    // The shift is the caller's, and so may be too small.
    const Vec<T> weights = Weight(std::is_same_v<T, float> ? AtMost(x, Vec<T>(89)) : x);
    Store(weights, row + j);
    Store(weights * (Load(slopes + j) - Vec<T>(mean_slope)), slopes + j);
  }
}

template <class T>
void Differentiate(const ScoreTile<T>& original, const T* shifts, const T* mean_slopes, T* slopes) {
  const ScoreTile<T> tile = original;
  for (int64_t i = 0; i < tile.rows; ++i, slopes += tile.pitch) {
    T* const row = tile.data + i * tile.pitch;
    const ScoreRule<T> rule = tile.rules[i];
    HideUnseen(row, tile.columns, rule.seen);
    if (rule.bias != nullptr) {
      DifferentiateRow<true>(row, rule.bias, tile.columns, shifts[i], mean_slopes[i], slopes);
    } else {
      DifferentiateRow<false>(row, rule.bias, tile.columns, shifts[i], mean_slopes[i], slopes);
    }
  }
}

// The compiler vectorises this one. It multiplies, as dropout does, so a NaN stays.
template <class T>
void Drop(const uint16_t* __restrict draws, uint32_t threshold, int64_t count, T* __restrict row) {
  for (int64_t j = 0; j < count; ++j) row[j] *= static_cast<T>(draws[j] >= threshold ? 1 : 0);
}

template <class T>
void DropByBits(const uint16_t* bits, int64_t count, T* row) {
  using Word = hwy::MakeUnsigned<T>;
  Word bit_of_lane[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane) bit_of_lane[lane] = Word{1} << lane;
  const Vec<Word> own_bit = Load(bit_of_lane);
  for (int64_t j = 0; j < count; j += kLanes<T>) {
    const Vec<Word> word(static_cast<Word>(bits[j >> 4] >> (j & 15)));
    const Mask<T> kept = hn::RebindMask(typename Vec<T>::Tag(), hn::TestBit(word.raw, own_bit.raw));
    Store(Load(row + j) * Select(kept, Vec<T>(1), Vec<T>(0)), row + j);
  }
}

template <DType kDType>
void AddRowsAs(const Matrix& matrix, const float* factors, bool fresh, int64_t rows,
               int64_t columns, float* sums, int64_t pitch) {
  const RowVectors<float, kDType> terms(matrix, columns);
  for (int64_t i = 0; i < rows; ++i, sums += pitch) {
    const F32 factor(factors[i]);
    const auto add = [&](F32 term, int64_t j) HWY_ATTR {
      Store(fresh ? factor * term : MulAdd(factor, term, Load(sums + j)), sums + j);
    };
    int64_t j = 0;
    for (; j < terms.whole; j += kLanes<float>) {
      terms.Expect(i + kRowsAhead, j);
      add(terms.Whole(i, j), j);
    }
    for (; j < columns; j += kLanes<float>) add(terms.Some(i, j), j);
  }
}

void AddRows(const Matrix& terms, const float* factors, bool fresh, int64_t rows, int64_t columns,
             float* sums, int64_t pitch) {
  auto* const add = terms.dtype == kFloat32   ? &AddRowsAs<kFloat32>
                    : terms.dtype == kFloat16 ? &AddRowsAs<kFloat16>
                                              : &AddRowsAs<kBfloat16>;
  add(terms, factors, fresh, rows, columns, sums, pitch);
}

template <class T>
constexpr AttentionLoopsIn<T> kLoops = {
    kLanes<T>,         kPanelColumns<T>, &LoadMatrix<T>, &StoreMatrix<T>, &Multiply<T>,
    &Dots<T>,          &ApplyMask<T>,    &Trim<T>,       &Weigh<T>,       &Conclude<T>,
    &Differentiate<T>, &Drop<T>,         &DropByBits<T>};

}  // namespace
}  // namespace attention

constinit const AttentionLoops kAttentionLoops = {
    attention::kLoops<float>, attention::kLoops<double>, &attention::InPlace<attention::KeyDots>,
    &attention::InPlace<attention::ValueSums>, &attention::AddRows};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
