#include "backend/cpu/reductions/rescaled.h"

#include <cmath>

#include "math/long_sum.h"
#include "ops/reductions/reducers.h"
#include "tiling/cpu_reduction.h"

namespace opsnn::cpu {
namespace {

// The terms of one output, a tile at a time.
class Terms {
 public:
  Terms(const Reduction& problem, size_t position, int64_t count, Isa isa, const TermSource& source)
      : problem_(problem), position_(position), count_(count), isa_(isa), source_(source) {}

  // The largest magnitude, or the least. It is all that a tensor of zeros needs, so it takes a
  // vector loop where there is one.
  double Extreme(bool largest) const {
    const int reducer =
        largest ? ops::kReducer<ops::LargestMagnitude> : ops::kReducer<ops::NegatedLeastMagnitude>;
    const bool in_fp32 = largest && problem_.DTypeAt(position_) != kFloat64;
    const BlockLoops loops = in_fp32 ? ReductionLoopsFor(isa_).find(reducer, kFloat32, false)
                                     : WideLoops(reducer, kFloat64, false);
    double best = -HUGE_VAL;
    Fold(loops, in_fp32 ? kFloat32 : kFloat64, 1, [&](double part) {
      if (Beats(part, best)) best = part;
      return !std::isnan(best);
    });
    return std::abs(best);
  }

  // Of the terms that the inputs give when divided by `unit`.
  double Sum(double unit) const {
    LongSum sum;
    Fold(WideLoops(problem_.reducer, kFloat64, false), kFloat64, unit, [&](double part) {
      sum += part;
      return !std::isnan(part);
    });
    return sum.value();
  }

 private:
  static constexpr int64_t kTile = 512;

  // Calls take(result) for each tile, until it returns false.
  template <class Take>
  void Fold(const BlockLoops& loops, DType lane, double unit, const Take& take) const {
    alignas(kCacheLine) double tiles[kMaxReducedInputs][kTile];
    alignas(kCacheLine) Total totals[kStripStep];
    int64_t places[kStripStep];
    ReductionBlock block{.outputs = 1,
                         .parameter = problem_.parameter,
                         .fresh = true,
                         .totals = totals,
                         .places = places};
    for (int64_t first = 0; first < count_; first += kTile) {
      block.terms = std::min(kTile, count_ - first);
      for (int k = 0; k < kMaxReducedInputs; ++k) {
        if (problem_.input(k, position_) == nullptr) continue;
        auto* const tile = reinterpret_cast<std::byte*>(tiles[k]);
        source_(k, first, block.terms, {tile, lane});
        for (int64_t i = 0; unit != 1 && i < block.terms; ++i) tiles[k][i] /= unit;
        block.data[k] = tile;
      }
      loops.rows(block);
      if (!take(totals[0].real)) return;
    }
  }

  const Reduction& problem_;
  size_t position_;
  int64_t count_;
  Isa isa_;
  const TermSource& source_;
};

}  // namespace

double ReduceRescaled(const Reduction& problem, size_t position, int64_t count, double total,
                      Isa isa, const TermSource& source) {
  const Terms terms(problem, position, count, isa, source);
  const auto& finish = problem.finish;
  if (finish.root != 1) {
    // A norm. Beside the element with the largest power, every power is at most 1.
    if (std::isnan(total)) return total;
    const double unit = terms.Extreme(finish.root > 0);
    if (unit == 0 || !std::isfinite(unit)) return unit;
    return unit * std::pow(terms.Sum(unit), 1 / finish.root);
  }
  // No tensor has 2^64 terms, so none that float64 holds can overflow after this.
  constexpr int kShift = 64;
  const int degree = TraitsOf(problem.reducer).degree;
  const bool rescales = degree > 0 && !std::isfinite(total);
  const double sum = terms.Sum(rescales ? std::ldexp(1, kShift) : 1);
  const double divisor = finish.mean ? static_cast<double>(count) : 1;
  return std::ldexp(sum * finish.factor / divisor, rescales ? degree * kShift : 0);
}

}  // namespace opsnn::cpu
