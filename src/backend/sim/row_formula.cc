#include "backend/sim/row_formula.h"

#include <cmath>

namespace opsnn::sim {
namespace {

// Pairwise, so that float64 rows too are summed to their last few digits.
template <class Term>
double SumOver(Elements x, const Term& term) {
  if (x.size() > 8) {
    return SumOver(x.first(x.size() / 2), term) + SumOver(x.subspan(x.size() / 2), term);
  }
  double sum = 0;
  for (const cpu::Total& element : x) sum += term(element.real);
  return sum;
}

double SumOf(Elements x) {
  return SumOver(x, [](double element) { return element; });
}

class Sum final : public RowFormula {
 public:
  Sum(bool integers, double divisor) : integers_(integers), divisor_(divisor) {}

  RowFlops flops() const override { return {1, 0}; }

  Statistics Gather(Elements x) const override {
    if (!integers_) return {{{SumOf(x)}}};
    Statistics sum = {{{.whole = 0}}};
    for (const cpu::Total& element : x) sum = Merge(sum, {element});
    return sum;
  }

  Statistics Merge(const Statistics& earlier, const Statistics& later) const override {
    if (!integers_) return {{{earlier[0].real + later[0].real}}};
    const uint64_t sum = static_cast<uint64_t>(earlier[0].whole) + later[0].whole;
    return {{{.whole = static_cast<int64_t>(sum)}}};
  }

  cpu::Total Result(const Statistics& row, int /*k*/) const override {
    return integers_ ? row[0] : cpu::Total{row[0].real / divisor_};
  }

 private:
  bool integers_;
  double divisor_;
};

// The statistics are the largest element, and the sum of exp(x - largest).
class Softmax final : public RowFormula {
 public:
  explicit Softmax(bool log) : log_(log) {}

  RowFlops flops() const override { return {kExpFlops + 3, log_ ? 2 : kExpFlops + 2}; }

  Statistics Gather(Elements x) const override {
    double largest = -HUGE_VAL;
    for (const cpu::Total& element : x) largest = std::fmax(largest, element.real);
    return {{{largest}, {SumOver(x, [=](double element) { return Share(element, largest); })}}};
  }

  Statistics Merge(const Statistics& earlier, const Statistics& later) const override {
    const double largest = std::fmax(earlier[0].real, later[0].real);
    return {{{largest},
             {earlier[1].real * Share(earlier[0].real, largest) +
              later[1].real * Share(later[0].real, largest)}}};
  }

  void Apply(const Statistics& row, Elements x) const override {
    const double sum = row[1].real, log_sum = std::log(sum);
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

// The statistics are the count, the mean and the sum of squared deviations from it.
class LayerNorm final : public RowFormula {
 public:
  explicit LayerNorm(double epsilon) : epsilon_(epsilon) {}

  RowFlops flops() const override { return {4, 4}; }

  Statistics Gather(Elements x) const override {
    const auto count = static_cast<double>(x.size());
    const double mean = x.empty() ? 0 : SumOf(x) / count;
    const auto square = [=](double element) { return (element - mean) * (element - mean); };
    return {{{count}, {mean}, {SumOver(x, square)}}};
  }

  Statistics Merge(const Statistics& earlier, const Statistics& later) const override {
    if (earlier[0].real == 0 || later[0].real == 0) return earlier[0].real == 0 ? later : earlier;
    const double count = earlier[0].real + later[0].real, share = later[0].real / count;
    const double gap = later[1].real - earlier[1].real;
    return {{{count},
             {earlier[1].real + gap * share},
             {earlier[2].real + later[2].real + gap * gap * earlier[0].real * share}}};
  }

  void Apply(const Statistics& row, Elements x) const override {
    const double rstd = Result(row, 1).real;
    for (cpu::Total& element : x) element.real = (element.real - row[1].real) * rstd;
  }

  cpu::Total Result(const Statistics& row, int k) const override {
    return k == 0 ? row[1] : cpu::Total{1 / std::sqrt(row[2].real / row[0].real + epsilon_)};
  }

 private:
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
