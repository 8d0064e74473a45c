// The vector loops around every reducer. Include inside the target region only.
//
// Terms are combined pairwise, eight vectors at a time, in fp32. Each such group then joins a
// float64 total, so a sum's error is that of three or, at a ragged end, seven fp32 additions.
#pragma once

#include "backend/cpu/isa/lanes.h"
#include "math/elementary.h"

namespace opsnn::cpu::OPSNN_ISA {

template <class R, DType kDType, class Inputs = std::make_index_sequence<R::kInputs>>
class ReduceLoop;

template <class R, DType kDType, size_t... kInput>
class ReduceLoop<R, kDType, std::index_sequence<kInput...>> {
 public:
  [[gnu::flatten]] static void Rows(const ReductionBlock& given) {
    const ReductionBlock block = given;  // No store can change a copy.
    for (int64_t row = 0; row < block.outputs; ++row) {
      const double part = FoldRow(block, row, 0, block.terms);
      double& total = block.totals[row].real;
      if constexpr (kAccumulates) {
        total = block.fresh ? part : Join(total, part);
      } else if (block.fresh || Beats(part, total)) {
        total = part;
      }
    }
  }

  [[gnu::flatten]] static void Columns(const ReductionBlock& given) {
    const ReductionBlock block = given;
    const int64_t ragged = block.outputs % kLanes, whole = block.outputs - ragged;
    for (int64_t row = 0; row < block.terms; row += kGroup) {
      const int64_t rows = block.terms - row;
      const auto add = [&](int64_t column, auto... few) {
        const auto term = [&](int64_t k) { return Term(block, row + k, column, few...); };
        const F32 group = rows >= kGroup ? Pairwise(term) : InTurn(term, rows);
        AddToTotals(group, block.totals + column, block.fresh && row == 0);
      };
      for (int64_t column = 0; column < whole; column += kLanes) add(column);
      if (ragged > 0) add(whole, ragged);
    }
  }

  [[gnu::flatten]] static void ShortColumns(const ReductionBlock& given, std::byte* out) {
    const ReductionBlock block = given;
    const int64_t ragged = block.outputs % kLanes, whole = block.outputs - ragged;
    const auto fold = [&](int64_t column, auto... few) {
      return InTurn([&](int64_t row) { return Term(block, row, column, few...); }, block.terms);
    };
    int64_t column = 0;
    if (R::kInputs > 1 && block.terms == 1) {  // A loss that is not reduced.
      for (; column < whole; column += kLanes) StoreVec(Term(block, 0, column), out + 4 * column);
    }
    for (; column < whole; column += kLanes) StoreVec(fold(column), out + 4 * column);
    if (ragged == 0) return;
    const F32 last = fold(whole, ragged);
    std::memcpy(out + 4 * whole, &last, 4 * ragged);
  }

  // Finds the maximum of a stretch, and looks for its place only if it is the best so far.
  [[gnu::flatten]] static void LocateInRows(const ReductionBlock& given) {
    constexpr int64_t kStretch = 1024;
    const ReductionBlock block = given;
    for (int64_t row = 0; row < block.outputs; ++row) {
      double& best = block.totals[row].real;
      int64_t at = -1;
      for (int64_t first = 0; first < block.terms; first += kStretch) {
        const int64_t end = first + kStretch < block.terms ? first + kStretch : block.terms;
        const double largest = FoldRow(block, row, first, end);
        if (!(block.fresh && first == 0) && !Beats(largest, best)) continue;
        best = largest;
        at = first;
      }
      if (at >= 0) block.places[row] = block.first + Find(block, row, at, static_cast<float>(best));
    }
  }

  [[gnu::flatten]] static void LocateInColumns(const ReductionBlock& given) {
    const ReductionBlock block = given;
    F32 best[kWidestStrip / kLanes];
    F32 rows[kWidestStrip / kLanes];  // The bits of a U32.
    const int64_t ragged = block.outputs % kLanes, whole = block.outputs / kLanes;
    for (int64_t first = 0; first < block.terms; first += kGroup) {
      const int64_t end = first + kGroup < block.terms ? first + kGroup : block.terms;
      const auto update = [&](int64_t v, auto... few) {
        F32 largest = first == 0 ? F32(-kInfinity) : best[v], at = first == 0 ? F32(0) : rows[v];
#pragma GCC unroll 1
        for (int64_t row = first; row < end; ++row) {
          const F32 x = Term(block, row, v * kLanes, few...);
          const auto beats = hn::AndNot(IsNan(largest), hn::Or(largest < x, IsNan(x)));
          largest = Select(beats, x, largest);
          at = Select(beats, BitCast<F32>(U32(static_cast<uint32_t>(row))), at);
        }
        best[v] = largest;
        rows[v] = at;
      };
      for (int64_t v = 0; v < whole; ++v) update(v);
      if (ragged > 0) update(whole, ragged);
    }
    for (int64_t column = 0; column < block.outputs; ++column) {
      float largest;
      uint32_t row;
      std::memcpy(&largest, reinterpret_cast<const std::byte*>(best) + 4 * column, 4);
      std::memcpy(&row, reinterpret_cast<const std::byte*>(rows) + 4 * column, 4);
      if (!block.fresh && !Beats<double>(largest, block.totals[column].real)) continue;
      block.totals[column].real = largest;
      block.places[column] = block.first + row;
    }
  }

 private:
  static constexpr bool kSums = R::kCombine == Combine::kSum;
  static constexpr bool kAccumulates = R::kCombine != Combine::kMax;
  static constexpr float kNothing = kSums ? 0 : kAccumulates ? 1 : -kInfinity;
  static constexpr int64_t kLanes = F32::kLanes, kGroup = kGroupedTerms, kSize = SizeOf(kDType);
  static constexpr int64_t kPair = 2 * kLanes, kLongRow = 65536, kPrefetchBytes = 4096;

  template <class V>
  static HWY_INLINE V Join(V a, V b) {
    if constexpr (kAccumulates) {
      return kSums ? a + b : a * b;
    } else if constexpr (HWY_TARGET == HWY_AVX2) {
      // A true mask is a NaN, and a blend would compete with the maximum for its ports.
      return AtLeast(a, b) | V(hn::VecFromMask(typename V::Tag(), IsNan(b)));
    } else {
      return Select(IsNan(b), b, AtLeast(a, b));
    }
  }

  template <class Terms>
  static HWY_INLINE F32 Pairwise(const Terms& term) {
    return Join(Join(Join(term(0), term(1)), Join(term(2), term(3))),
                Join(Join(term(4), term(5)), Join(term(6), term(7))));
  }

  template <class Terms>
  static HWY_INLINE F32 InTurn(const Terms& term, int64_t count) {
    F32 group = term(0);
#pragma GCC unroll 1
    for (int64_t k = 1; k < count; ++k) group = Join(group, term(k));
    return group;
  }

  template <class... Each>
  [[gnu::noinline, gnu::flatten]] static F32 MapOutOfLine(Each... each) {
    return R::Map(each...);
  }

  template <size_t k, class... Few>
  static HWY_INLINE F32 Load(const ReductionBlock& block, int64_t line, int64_t at, Few... few) {
    if (k >= R::kInputs - R::kOptionalInputs && block.data[k] == nullptr) return F32(1);
    const std::byte* from = block.data[k] + line * block.pitch[k] + at * kSize;
    if constexpr (sizeof...(few) == 0) {
      return LoadInOrder<kDType>(from);
    } else {
      return FirstLanes(static_cast<int>(few)...).template Load<kDType>(from);
    }
  }

  // A vector of terms, or only the first `few` of one.
  template <class... Few>
  static HWY_INLINE F32 Term(const ReductionBlock& block, int64_t line, int64_t at, Few... few) {
    const F32 parameter(static_cast<float>(block.parameter));
    if constexpr (R::kCostly) {
      return MapOutOfLine(parameter, Load<kInput>(block, line, at, few...)...);
    } else {
      return R::Map(parameter, Load<kInput>(block, line, at, few...)...);
    }
  }

  static HWY_INLINE void AddTo(Widened& total, F32 group) {
    const Widened wide(group);
    for (int i = 0; i < Widened::kParts; ++i) total.parts[i] = Join(total.parts[i], wide.parts[i]);
  }

  static HWY_INLINE void AddToTotals(F32 group, Total* totals, bool fresh) {
    const Widened wide(group);
    for (int i = 0; i < Widened::kParts; ++i) {
      auto* at = reinterpret_cast<std::byte*>(totals + i * F64::kLanes);
      StoreVec(fresh ? wide.parts[i] : Join(LoadVec<double>(at), wide.parts[i]), at);
    }
  }

  // Every line of a group: asking for only one is slower on Zen 4 than asking for none.
  static HWY_INLINE void Prefetch(const ReductionBlock& block, size_t k, int64_t row, int64_t at) {
    const std::byte* group = block.data[k] + row * block.pitch[k] + at * kSize + kPrefetchBytes;
    for (int64_t line = 0; line < kGroup * kLanes * kSize; line += 64)
      __builtin_prefetch(group + line);
  }

  static HWY_INLINE double FoldRow(const ReductionBlock& block, int64_t row, int64_t i,
                                   int64_t end) {
    Widened sum{F32(kNothing)};
    F32 rest(kNothing);
    // A group is four pairs of vectors. In a long row they lie a quarter of it apart, because one
    // stream of loads cannot keep memory busy.
    const int64_t groups = (end - i) / (kGroup * kLanes), after = i + groups * kGroup * kLanes;
    const bool spread = end - i >= kLongRow;
    const int64_t apart = (spread ? groups : 1) * kPair, step = spread ? kPair : 4 * kPair;
    const bool prefetch = !R::kCostly && block.prefetch && !spread;
    for (int64_t left = groups; left > 0; --left, i += step) {
      if (prefetch) (Prefetch(block, kInput, row, i), ...);
      const F32 group =
          Pairwise([&](int64_t k) { return Term(block, row, i + k / 2 * apart + k % 2 * kLanes); });
      if constexpr (kAccumulates) {
        AddTo(sum, group);
      } else {
        rest = Join(rest, group);
      }
    }
#pragma GCC unroll 1
    for (i = after; i + kLanes <= end; i += kLanes) rest = Join(rest, Term(block, row, i));
    if (i < end) {
      const auto present = hn::FirstN(F32::Tag(), end - i);
      rest = Join(rest, Select(present, Term(block, row, i, end - i), F32(kNothing)));
    }
    if constexpr (kAccumulates) {
      AddTo(sum, rest);
      if constexpr (Widened::kParts == 2) sum.parts[0] = Join(sum.parts[0], sum.parts[1]);
      if constexpr (kSums) return hn::GetLane(hn::SumOfLanes(F64::Tag(), sum.parts[0].raw));
      double lanes[F64::kLanes], product = 1;
      hn::StoreU(sum.parts[0].raw, F64::Tag(), lanes);
      for (const double lane : lanes) product *= lane;
      return product;
    } else {
      if (F32::Any(IsNan(rest))) return __builtin_nan("");
      return LargestLane(rest);
    }
  }

  // The first place from `i` on that holds the row's maximum. The zeros that pad the last vector
  // come after it.
  static HWY_INLINE int64_t Find(const ReductionBlock& block, int64_t row, int64_t i,
                                 float wanted) {
    for (; i < block.terms; i += kLanes) {
      const int64_t left = block.terms - i;
      const F32 x = left < kLanes ? Term(block, row, i, left) : Term(block, row, i);
      const auto lane = hn::FindFirstTrue(F32::Tag(), hn::Or(x == F32(wanted), IsNan(x)));
      if (lane >= 0) return i + lane;
    }
    return 0;
  }
};

}  // namespace opsnn::cpu::OPSNN_ISA
