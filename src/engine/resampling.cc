#include "engine/resampling.h"

#include <charconv>
#include <cmath>

namespace opsnn {
namespace {

int64_t SizeAlong(const TensorView& view, int axis) { return view.dims[view.rank - 3 + axis]; }

// Keys' cubic, whose slope at a distance of 1 is `a`.
double Cubic(double distance, double a) {
  const double x = std::abs(distance);
  if (x >= 2) return 0;
  return x < 1 ? 1 + x * x * ((a + 2) * x - (a + 3)) : a * (x - 1) * (x - 2) * (x - 2);
}

// Starts the run of the next position, with weights of 0.
double* AddRun(TapTable& table, int64_t first, int64_t count) {
  const int64_t start = std::ssize(table.weights);
  table.runs.push_back({first, count, start});
  for (int64_t t = 0; t < count; ++t) table.weights.push_back(0);
  return table.weights.data() + start;
}

// Where the positions of one axis lie among its pixels, worked out in T.
template <class T>
class Placement {
 public:
  Placement(int64_t pixels, int64_t positions, bool align_corners, double scale)
      : pixels_(pixels), positions_(positions), align_corners_(align_corners) {
    if (align_corners) {
      ratio_ = positions > 1 ? static_cast<T>(pixels - 1) / static_cast<T>(positions - 1) : 0;
    } else if (scale > 0) {
      ratio_ = static_cast<T>(std::min(1 / scale, 0x1p40));
    } else {
      ratio_ = static_cast<T>(pixels) / static_cast<T>(positions);
    }
  }

  // PyTorch has two ways to round. `directly` is that of some gradients, and of small images.
  void Add(TapTable& table, Filter filter, int64_t position, bool directly) const {
    switch (filter) {
      case Filter::kLinear:
        return AddLinear(table, position);
      case Filter::kCubic:
        return AddCubic(table, Place(position, directly));
      case Filter::kAntialiasedLinear:
      case Filter::kAntialiasedCubic:
        return AddAntialiased(table, position, filter == Filter::kAntialiasedCubic);
      default:
        *AddRun(table, Nearest(position, filter == Filter::kNearestExact, directly), 1) = 1;
    }
  }

 private:
  static double Middle(int64_t position) { return static_cast<double>(position) + 0.5; }

  // With the centre of pixel 0 at 0.
  T Place(int64_t position, bool directly = false) const {
    if (align_corners_) return ratio_ * static_cast<T>(position);
    const auto middle = static_cast<T>(Middle(position));
    return directly ? ratio_ * middle - T{0.5} : std::fma(ratio_, middle, T{-0.5});
  }

  // Through fp32, whatever T is.
  int64_t Floor(double place) const {
    return std::min(static_cast<int64_t>(std::floor(std::min(static_cast<float>(place), 0x1p62F))),
                    pixels_ - 1);
  }

  static double Beyond(T place, int64_t pixel) {
    return std::clamp<T>(place - static_cast<T>(pixel), 0, 1);
  }

  int64_t Nearest(int64_t position, bool exact, bool directly) const {
    if (exact) {
      return Floor(directly ? Middle(position) * ratio_
                            : std::max<double>(Place(position), 0) + 0.5);
    }
    if (directly && positions_ == pixels_) return position;
    if (directly && positions_ == 2 * pixels_) return position / 2;
    return Floor(ratio_ * static_cast<T>(position));
  }

  void AddLinear(TapTable& table, int64_t position) const {
    const T place = std::max<T>(Place(position), 0);
    const int64_t pixel = Floor(place);
    const bool is_last = pixel == pixels_ - 1;
    double* const weights = AddRun(table, pixel, is_last ? 1 : 2);
    weights[0] = is_last ? 1 : 1 - Beyond(place, pixel);
    if (!is_last) weights[1] = Beyond(place, pixel);
  }

  // Taps beyond an end fall on the pixel there.
  void AddCubic(TapTable& table, T place) const {
    const int64_t pixel = Floor(place);
    const auto inside = [&](int tap) { return std::clamp<int64_t>(pixel + tap, 0, pixels_ - 1); };
    double* const weights = AddRun(table, inside(-1), inside(2) - inside(-1) + 1);
    for (int tap = -1; tap <= 2; ++tap) {
      weights[inside(tap) - inside(-1)] += Cubic(tap - Beyond(place, pixel), -0.75);
    }
  }

  // The filter widens as the image shrinks. Taps beyond an end are dropped, and the rest sum to 1.
  void AddAntialiased(TapTable& table, int64_t position, bool cubic) const {
    const T width = std::max<T>(ratio_, 1), reach = cubic ? 2 * width : width;
    const auto centre = static_cast<T>(ratio_ * Middle(position));
    const auto edge = [&](T place) {
      return static_cast<int64_t>(std::clamp<double>(place + 0.5, 0, static_cast<double>(pixels_)));
    };
    const int64_t first = edge(centre - reach), count = edge(centre + reach) - first;
    double* const weights = AddRun(table, first, count);
    double total = 0;
    for (int64_t t = 0; t < count; ++t) {
      const double distance = (Middle(first + t) - centre) / width;
      total += weights[t] = cubic ? Cubic(distance, -0.5) : std::max(1 - std::abs(distance), 0.0);
    }
    for (int64_t t = 0; t < count && total != 0; ++t) weights[t] /= total;
  }

  int64_t pixels_, positions_;
  bool align_corners_;
  T ratio_;
};

// Whether PyTorch copies an axis that keeps its size, even against a scale that says otherwise.
bool CopiesSameSize(const ResamplingProblem& problem) {
  if (problem.filter == Filter::kLinear || problem.from.dtype == kUint8) {
    return !IsNearest(problem.filter);
  }
  if (problem.filter == Filter::kCubic) {
    return problem.transposed && SameShape(problem.from, problem.to);
  }
  return !IsNearest(problem.filter) && !problem.transposed;
}

bool PlacesDirectly(const ResamplingProblem& problem) {
  constexpr int64_t kSmallSides = 128;
  if (!IsNearest(problem.filter)) return problem.filter == Filter::kCubic && problem.transposed;
  return problem.transposed || (problem.pixel_axes == 2 &&
                                SizeAlong(problem.to, 1) + SizeAlong(problem.to, 2) <= kSmallSides);
}

void AddAverages(TapTable& table, const ResamplingProblem& problem, int axis) {
  const PoolAxis& windows = problem.windows[axis];
  const int64_t given = axis == 1 ? problem.divisor : 1;  // Rows are summed first.
  for (int64_t position = 0; position < windows.positions; ++position) {
    const Interval run = windows.PixelsOf(position);
    const int64_t count =
        problem.divisor != 0 ? given : windows.CountOf(position, problem.counts_padding);
    std::fill_n(AddRun(table, run.first, run.count), run.count, 1 / static_cast<double>(count));
  }
}

}  // namespace

TapTable TapTable::Transposed(int64_t pixels) const {
  TapTable turned = {std::vector<TapRun>(pixels), {}};
  const auto for_each_tap = [&](const auto& visit) {
    for (int64_t position = 0; position < std::ssize(runs); ++position) {
      const TapRun& run = runs[position];
      for (int64_t t = 0; t < run.count; ++t) {
        visit(turned.runs[run.first + t], position, weights[run.start + t]);
      }
    }
  };
  for_each_tap([](TapRun& run, int64_t position, double /*weight*/) {
    if (run.count == 0) run.first = position;
    run.count = position - run.first + 1;
  });
  int64_t total = 0;
  for (TapRun& run : turned.runs) {
    run.start = total;
    total += run.count;
  }
  turned.weights.resize(total);
  for_each_tap([&](const TapRun& run, int64_t position, double weight) {
    turned.weights[run.start + position - run.first] = weight;
  });
  return turned;
}

ResamplingProblem ResamplingProblem::OfAverage(const PoolingProblem& problem) {
  return {.filter = Filter::kAverage,
          .pixel_axes = problem.pixel_axes(),
          .from = problem.from,
          .to = problem.to,
          .transposed = problem.kind == PoolingProblem::Kind::kAverageBackward,
          .windows = WithDepth(problem.depth, problem.axes),
          .counts_padding = problem.counts_padding,
          .divisor = problem.divisor};
}

TapTable ResamplingProblem::TapsAlong(int axis) const {
  if (!given_taps.empty()) return given_taps[axis];
  if (axis < 3 - pixel_axes) return {{{0, 1, 0}}, {1.0}};
  const int64_t pixels = SizeAlong(transposed ? to : from, axis);
  const int64_t positions = SizeAlong(transposed ? from : to, axis);
  TapTable table;
  table.runs.reserve(positions);
  table.weights.reserve(2 * positions);
  const bool directly = PlacesDirectly(*this);
  const bool wide = IsNearest(filter) ? from.dtype == kFloat64 && !directly
                                      : from.dtype == kFloat64 || from.dtype == kUint8;
  const auto add = [&](const auto& placement) {
    for (int64_t p = 0; p < positions; ++p) placement.Add(table, filter, p, directly);
  };
  if (filter == Filter::kAverage) {
    AddAverages(table, *this, axis);
  } else if (pixels == positions && CopiesSameSize(*this)) {
    for (int64_t p = 0; p < positions; ++p) *AddRun(table, p, 1) = 1;
  } else if (wide) {
    add(Placement<double>(pixels, positions, align_corners, scales[axis]));
  } else {
    add(Placement<float>(pixels, positions, align_corners, scales[axis]));
  }
  if (transposed) return table.Transposed(pixels);
  return table;
}

double AsWritten(float scale) {
  char digits[32];
  double number = scale;
  std::from_chars(digits, std::to_chars(digits, std::end(digits), scale).ptr, number);
  return number;
}

}  // namespace opsnn
