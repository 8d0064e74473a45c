#include "backend/sim/row_formula.h"

#include <cmath>
#include <type_traits>

namespace opsnn::sim {
namespace {

// Pairwise, so that float64 rows too are summed to their last few digits.
template <class Term, class Total = std::invoke_result_t<Term, double>>
Total SumOver(Elements x, const Term& term) {
  if (x.size() > 8) {
    return SumOver(x.first(x.size() / 2), term) + SumOver(x.subspan(x.size() / 2), term);
  }
  Total sum = 0;
  for (const cpu::Total& element : x) sum += term(element.real);
  return sum;
}

// Holds the sums and the squares of any float64.
using Wide = long double;

Wide SumOf(Elements x) {
  return SumOver(x, [](double element) { return Wide{element}; });
}

// For floats the statistics are the sum, and a small part of it that serves if the sum overflows.
class Sum final : public RowFormula {
 public:
  Sum(bool integers, double divisor) : integers_(integers), divisor_(divisor) {}

  RowFlops flops() const override { return {1, 0}; }

  Statistics Gather(Elements x) const override {
    if (!integers_) {
      const Wide sum = SumOf(x);
      return {{{static_cast<double>(sum)}, {static_cast<double>(sum * kPart)}}};
    }
    Statistics sum = {{{.whole = 0}}};
    for (const cpu::Total& element : x) sum = Merge(sum, {element});
    return sum;
  }

  Statistics Merge(const Statistics& earlier, const Statistics& later) const override {
    if (!integers_) return {{{earlier[0].real + later[0].real}, {earlier[1].real + later[1].real}}};
    const uint64_t sum = static_cast<uint64_t>(earlier[0].whole) + later[0].whole;
    return {{{.whole = static_cast<int64_t>(sum)}}};
  }

  cpu::Total Result(const Statistics& row, int /*k*/) const override {
    if (integers_) return row[0];
    return {std::isfinite(row[0].real) ? row[0].real / divisor_ : row[1].real / divisor_ / kPart};
  }

 private:
  static constexpr double kPart = 0x1p-64;

  bool integers_;
  double divisor_;
};

// The statistics are the largest element, and the sum of exp(x - largest) less the 1 of that
// element, beside which tiny terms would round away.
class Softmax final : public RowFormula {
 public:
  explicit Softmax(bool log) : log_(log) {}

  RowFlops flops() const override { return {kExpFlops + 3, log_ ? 2 : kExpFlops + 2}; }

  Statistics Gather(Elements x) const override {
    double largest = -HUGE_VAL;
    for (const cpu::Total& element : x) largest = std::fmax(largest, element.real);
    const double ties = SumOver(
        x, [=](double element) { return element == largest ? Share(element, largest) : 0; });
    const double rest = SumOver(
        x, [=](double element) { return element == largest ? 0 : Share(element, largest); });
    return {{{largest}, {(ties - 1) + rest}}};
  }

  Statistics Merge(const Statistics& earlier, const Statistics& later) const override {
    const bool rises = later[0].real > earlier[0].real;
    const Statistics &high = rises ? later : earlier, &low = rises ? earlier : later;
    return {{high[0], {high[1].real + (1 + low[1].real) * Share(low[0].real, high[0].real)}}};
  }

  void Apply(const Statistics& row, Elements x) const override {
    const double sum = 1 + row[1].real, log_sum = std::log1p(row[1].real);
    for (cpu::Total& element : x) {
      const double shifted = element.real - row[0].real;
      element.real = log_ ? shifted - log_sum : std::exp(shifted) / sum;
    }
  }

 private:
  static constexpr int kExpFlops = 16;

  // A stretch that is wholly masked adds nothing, where the plain formula would add NaN.
  static double Share(double x, double largest) {
    return x == -HUGE_VAL ? 0 : std::exp(x - largest);
  }

  bool log_;
};

// The statistics are the count, the mean and the standard deviation, which unlike the variance is
// in range whenever the elements are.
class LayerNorm final : public RowFormula {
 public:
  explicit LayerNorm(double epsilon) : epsilon_(epsilon) {}

  RowFlops flops() const override { return {4, 4}; }

  Statistics Gather(Elements x) const override {
    const auto count = static_cast<double>(x.size());
    if (x.empty()) return {{{count}, {0}, {NAN}}};
    const auto mean = static_cast<double>(SumOf(x) / count);
    const auto square = [=](Wide element) { return (element - mean) * (element - mean); };
    return {{{count}, {mean}, {static_cast<double>(std::sqrt(SumOver(x, square) / count))}}};
  }

  Statistics Merge(const Statistics& earlier, const Statistics& later) const override {
    if (earlier[0].real == 0 || later[0].real == 0) return earlier[0].real == 0 ? later : earlier;
    const double count = earlier[0].real + later[0].real;
    const Wide share = Wide{later[0].real} / count;
    const Wide gap = Wide{later[1].real} - earlier[1].real;
    const Wide before = earlier[2].real, after = later[2].real;
    const Wide variance =
        (1 - share) * (before * before + gap * gap * share) + share * after * after;
    return {{{count},
             {static_cast<double>(earlier[1].real + gap * share)},
             {static_cast<double>(std::sqrt(variance))}}};
  }

  void Apply(const Statistics& row, Elements x) const override {
    const Wide mean = row[1].real, rstd = InverseDeviation(row);
    for (cpu::Total& element : x) element.real = static_cast<double>((element.real - mean) * rstd);
  }

  cpu::Total Result(const Statistics& row, int k) const override {
    return k == 0 ? row[1] : cpu::Total{static_cast<double>(InverseDeviation(row))};
  }

 private:
  Wide InverseDeviation(const Statistics& row) const {
    return 1 / std::sqrt(Wide{row[2].real} * row[2].real + epsilon_);
  }

  double epsilon_;
};

}  // namespace

std::unique_ptr<RowFormula> SumFormula(bool integers, double divisor) {
  return std::make_unique<Sum>(integers, divisor);
}

std::unique_ptr<RowFormula> SoftmaxFormula(bool log) { return std::make_unique<Softmax>(log); }

std::unique_ptr<RowFormula> LayerNormFormula(double epsilon) {
  return std::make_unique<LayerNorm>(epsilon);
}

}  // namespace opsnn::sim
