// Recurrent cells, and the lattice of CTC.
#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <type_traits>

#include "backend/cpu/sequences/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/vec.h"
#include "ops/recurrent/formulas.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// One vector of each slot.
template <class T>
struct Unit {
  HWY_INLINE Vec<T> operator[](int slot) const { return LoadVec<T>(rows[slot] + at); }

  template <class... Values>
  HWY_INLINE void Set(int slot, Values... values) const {
    (StoreVec(values, rows[slot++] + at), ...);
  }

  std::byte* const* rows;
  size_t at;
};

template <class Formula, class T>
void RunCells(const CellTile& tile) {
  std::byte* rows[Formula::kSlots];
  for (int slot = 0; slot < Formula::kSlots; ++slot) rows[slot] = tile.data[slot];
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (size_t at = 0; at < tile.units * sizeof(T); at += sizeof(Vec<T>)) {
      Formula::template Apply<Vec<T>>(Unit<T>{rows, at});
    }
    for (int slot = 0; slot < Formula::kSlots; ++slot) rows[slot] += tile.pitches[slot];
  }
}

template <class T>
constexpr T kLowest = std::numeric_limits<T>::lowest();

// The largest of the three terms is 1, which leaves two exponentials.
template <class T>
double Advance(const LatticeStep& step) {
  using V = Vec<T>;
  const LatticeStep s = step;
  const int64_t next = s.way * int64_t{sizeof(T)};
  V largest(-kInfinity);
  for (size_t at = 0; at < s.states * sizeof(T); at += sizeof(V)) {
    const V stay = LoadVec<T>(s.before + at), move = LoadVec<T>(s.before + at + next);
    const V skip = LoadVec<T>(s.before + at + 2 * next) + LoadVec<T>(s.skips + at);
    const V upper = Max(stay, move), top = Max(upper, skip), base = AtLeast(top, V(kLowest<T>));
    const V rest =
        ExpOfBounded(AtMost(stay, move) - base) + ExpOfBounded(AtMost(upper, skip) - base);
    const V arriving = top - V(static_cast<T>(s.shift)) + Log1pOfNonNegative(rest);
    const V after = arriving + LoadVec<T>(s.emitted + at);
    StoreVec(arriving, s.arriving + at);
    StoreVec(after, s.after + at);
    largest = AtLeast(largest, after);
  }
  return LargestLane(largest);
}

template <class T>
double Weigh(std::byte* a, const std::byte* b, int64_t count) {
  using V = Vec<T>;
  V largest(kLowest<T>), total(0);
  for (size_t at = 0; at < count * sizeof(T); at += sizeof(V)) {
    largest = AtLeast(largest, LoadVec<T>(a + at) + LoadVec<T>(b + at));
  }
  largest = V(LargestLane(largest));
  for (size_t at = 0; at < count * sizeof(T); at += sizeof(V)) {
    const V weight = ExpOfBounded(LoadVec<T>(a + at) + LoadVec<T>(b + at) - largest);
    StoreVec(weight, a + at);
    total = total + weight;
  }
  return hn::GetLane(hn::SumOfLanes(typename V::Tag(), total.raw));
}

template <class T>
void Exponentiate(std::byte* x, double factor, int64_t count) {
  for (size_t at = 0; at < count * sizeof(T); at += sizeof(Vec<T>)) {
    StoreVec(Vec<T>(static_cast<T>(factor)) * Exp(LoadVec<T>(x + at)), x + at);
  }
}

template <class T>
constexpr SequenceLoopsOfDType kLoopsOf = {
    {&RunCells<cells::Lstm, T>, &RunCells<cells::Gru, T>, &RunCells<cells::LstmGradient, T>,
     &RunCells<cells::GruGradient, T>},
    &Advance<T>,
    &Weigh<T>,
    &Exponentiate<T>};

}  // namespace

constinit const SequenceLoops kSequenceLoops = {kLoopsOf<float>, kLoopsOf<double>};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
