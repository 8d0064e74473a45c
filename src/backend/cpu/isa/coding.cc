// The loops of coding/loops.h.
#include <hwy/highway.h>

#include <cmath>
#include <limits>

#include "backend/cpu/coding/loops.h"
#include "core/error.h"
#include "engine/formula.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/formula_overloads.h"
#include "math/functions.h"
#include "ops/elementwise/activations.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int64_t kStep = F32::kLanes;
using Wholes = Vec<int32_t>;
// The overloads of this namespace would hide the portable ones. On x86, arguments find them anyway.
using opsnn::AtLeast, opsnn::AtMost;

HWY_INLINE F32 At(const float* x, int64_t j) { return hn::LoadU(F32::Tag(), x + j); }
HWY_INLINE F32 At(ColumnNumbers x, int64_t j) { return At(x.data, j * x.step); }
HWY_INLINE void Put(F32 value, float* to, int64_t j) { hn::StoreU(value.raw, F32::Tag(), to + j); }

// The lanes past the end hold `filler`.
HWY_INLINE F32 LastAt(const float* x, int64_t j, int64_t count, float filler) {
  return Select(hn::FirstN(F32::Tag(), count - j), At(x, j), F32(filler));
}

void ScaleSums(const int32_t* sums, const SumScaling& scaling, float* to, int64_t count) {
  const SumScaling s = scaling;
  for (int64_t j = 0; j < count; j += kStep) {
    const Wholes sum =
        Wholes(hn::LoadU(Wholes::Tag(), sums + j)) + BitCast<Wholes>(At(s.whole_bias, j));
    const F32 scaled = F32(hn::ConvertTo(F32::Tag(), sum.raw)) * At(s.scale, j);
    Put(MulAdd(scaled, F32(s.row_scale), At(s.bias, j)), to, j);
  }
}

void AddColumns(const float* x, ColumnNumbers y, float* to, int64_t count) {
  for (int64_t j = 0; j < count; j += kStep) Put(At(x, j) + At(y, j), to, j);
}

void MultiplyColumns(const float* x, ColumnNumbers y, float* to, int64_t count) {
  for (int64_t j = 0; j < count; j += kStep) Put(At(x, j) * At(y, j), to, j);
}

// In float64, where no square of an fp32 overflows or vanishes.
double SumOfSquares(const float* x, int64_t count) {
  F64 sums[2] = {F64(0), F64(0)};
  const auto add = [&](F32 some) HWY_ATTR {
    const Widened wide(some);
    for (int k = 0; k < Widened::kParts; ++k)
      sums[k] = MulAdd(wide.parts[k], wide.parts[k], sums[k]);
  };
  int64_t j = 0;
  for (; j + kStep <= count; j += kStep) add(At(x, j));
  add(LastAt(x, j, count, 0));
  return hn::GetLane(hn::SumOfLanes(F64::Tag(), (sums[0] + sums[1]).raw));
}

void Activate(const RowActivation& activation, float* x, int64_t count) {
  using enum RowActivation::Kind;
  using enum RowActivation::Gate;
  const RowActivation a = activation;
  if (a.kind == kGelu || a.kind == kTanhGelu) {
    for (int64_t j = 0; j < count; j += kStep)
      Put(ops::elementwise::GeluOf(At(x, j), a.kind == kTanhGelu), x, j);
    return;
  }
  const float* const gates = a.gate == kSecondHalf ? x + count : x;
  const float* const others = a.gate == kSecondHalf ? x : x + count;
  for (int64_t j = 0; j < count; j += kStep) {
    F32 gate = At(gates, j), other = At(others, j);
    if (a.gate == kEvenColumns) hn::LoadInterleaved2(F32::Tag(), x + 2 * j, gate.raw, other.raw);
    if (a.kind == kClampedSwiGlu) {
      gate = AtMost(gate, F32(a.limit));
      other = AtMost(AtLeast(other, F32(-a.limit)), F32(a.limit)) + F32(a.bias);
    }
    Put(gate / OnePlusExp(gate * F32(-a.alpha)) * other, x, j);
  }
}

RowExtremes Extremes(const float* x, int64_t count) {
  F32 least(x[0]), most(x[0]);
  auto has_nan = IsNan(least);
  const auto take = [&](F32 some) HWY_ATTR {
    least = hn::Min(least.raw, some.raw);
    most = hn::Max(most.raw, some.raw);
    has_nan = hn::Or(has_nan, IsNan(some));
  };
  int64_t j = 0;
  for (; j + kStep <= count; j += kStep) take(At(x, j));
  take(LastAt(x, j, count, x[0]));
  if (F32::Any(has_nan)) return {NAN, NAN};
  return {-LargestLane(-least), LargestLane(most)};
}

void WidenExtremes(const float* x, float* least, float* most, int64_t count) {
  for (int64_t j = 0; j < count; j += kStep) {
    Put(Min(At(least, j), At(x, j)), least, j);
    Put(Max(At(most, j), At(x, j)), most, j);
  }
}

HWY_INLINE F32 OnGrid(const float* x, const CodeGridRow& grid, int64_t j) {
  const F32 steps = grid.divides ? At(x, j) / At(grid.scale, j) : At(x, j) * At(grid.scale, j);
  return AtMost(AtLeast(steps + At(grid.zero, j), F32(grid.least)), F32(grid.most));
}

void RoundToCodes(const float* x, const CodeGridRow& given, int8_t* to, int64_t count) {
  const CodeGridRow grid = given;
  const hn::Rebind<int8_t, Wholes::Tag> codes;
  for (int64_t j = 0; j < count; j += kStep) {
    F32 steps = OnGrid(x, grid, j);
    steps = Select(IsNan(steps), F32(0), steps);
    steps = grid.rounding == CodeRounding::kNearestEven ? Round(steps)
            : grid.rounding == CodeRounding::kDown      ? Floor(steps)
            : grid.rounding == CodeRounding::kUp        ? Ceil(steps)
                                                        : steps;
    hn::StoreU(hn::DemoteTo(codes, hn::ConvertTo(Wholes::Tag(), steps.raw)), codes, to + j);
  }
}

void FitIntoRange(const float* x, const CodeGridRow& given, float* to, int64_t count) {
  const CodeGridRow grid = given;
  for (int64_t j = 0; j < count; j += kStep) Put(OnGrid(x, grid, j), to, j);
}

// The compiler takes these two a vector at a time.

void UnpackNibbles(const std::byte* __restrict from, int8_t* __restrict to, int64_t pairs) {
  for (int64_t k = 0; k < pairs; ++k) {
    const auto pair = static_cast<uint8_t>(from[k]);
    to[2 * k] = static_cast<int8_t>(((pair & 15) ^ 8) - 8);
    to[2 * k + 1] = static_cast<int8_t>((pair >> 4 ^ 8) - 8);
  }
}

void PackNibbles(const int8_t* __restrict from, std::byte* __restrict to, int64_t pairs) {
  for (int64_t k = 0; k < pairs; ++k)
    to[k] = static_cast<std::byte>((from[2 * k] & 15) | (from[2 * k + 1] & 15) << 4);
}

}  // namespace

constinit const CodingLoops kCodingLoops = {
    &ScaleSums,     &AddColumns,   &MultiplyColumns, &SumOfSquares,  &Activate,   &Extremes,
    &WidenExtremes, &RoundToCodes, &FitIntoRange,    &UnpackNibbles, &PackNibbles};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
