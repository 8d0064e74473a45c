#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/steps/kernels.h"
#include "backend/cpu/steps/matrix_task.h"
#include "engine/lowering.h"
#include "engine/matrix_step.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kLeastElementsPerThread = 16384;

double MachineEpsilon(DType dtype) {
  return dtype == kFloat64   ? 0x1p-52
         : dtype == kFloat32 ? 0x1p-23
         : dtype == kFloat16 ? 0x1p-10
                             : 0x1p-7;
}

// The numbers of one position's step.
struct Rates {
  Rates(const Call& call, const AdafactorProblem& given, const MatrixPosition& x)
      : problem(given),
        t(x.count + 1),
        take(std::pow(t, problem.beta2_decay)),
        shrink(1 - problem.lr * problem.decay),
        eps1(problem.eps1),
        size(static_cast<double>(x.view.size)) {
    const bool has_master = call.is_on(problem.rule[StepRule::kMasters]);
    if (problem.eps1_of_dtype) {
      eps1 = MachineEpsilon(has_master ? MatrixPosition::LanesOf(x.view) : x.view.dtype);
    }
  }

  double OfUpdate(const Squares& sums) const {
    return std::max(problem.eps2, std::sqrt(sums[0] / size)) *
           std::min(problem.lr, 1 / std::sqrt(t)) /
           std::max(1.0, std::sqrt(sums[1] / size) / problem.threshold);
  }

  const AdafactorProblem& problem;
  double t, take, shrink, eps1, size;
};

// Where the variances of one matrix of a batch begin, in elements.
int64_t OffsetOfMatrix(const TensorView& variances, int64_t matrix) {
  const int last = variances.rank - 1;
  if (variances.row_major) return matrix * variances.dims[last - 1] * variances.dims[last];
  int64_t offset = 0;
  for (int k = last - 2; k >= 0; matrix /= variances.dims[k--]) {
    offset += matrix % variances.dims[k] * variances.strides[k];
  }
  return offset;
}

// A step that keeps an update for each element, until their norm is known.
class StoringStep {
 public:
  StoringStep(const TensorView& weight, Allotment& room)
      : size_(SizeOf(MatrixPosition::LanesOf(weight))),
        updates_(room.Take(weight.size * size_)),
        parts_(room.Take<Squares>(MatrixPosition::TilesOf(weight))) {}

 protected:
  void Descend(const MatrixPosition& x, const Rates& rates, const Squares& sums) const {
    const double rate = rates.OfUpdate(sums);
    x.ForEachTile([&](int64_t first, int64_t count) {
      StepTile tile;
      x.loops.descend({x.weights.Load(first, count, tile), updates_ + first * size_, count},
                      rates.shrink, rate);
      x.weights.Store(first, count, tile);
    });
  }

  int size_;
  std::byte* updates_;
  Squares* parts_;
};

// A weight of rank 0 or 1, which has a variance for each element.
class VectorStep : public StoringStep {
 public:
  using StoringStep::StoringStep;

  void Run(const MatrixPosition& x, const Rates& rates) const {
    const Squares sums = x.SumOverTiles(parts_, [&](int64_t first, int64_t count) {
      StepTile tiles[2];
      std::byte* const updates = updates_ + first * size_;
      x.loops.variance(
          {x.gradients.Load(first, count, tiles[0]), x.state->Load(first, count, tiles[1]), updates,
           count, x.factor, 1 - rates.take, rates.take},
          rates.eps1);
      x.state->Store(first, count, tiles[1]);
      return x.loops.squares({x.weights.Load(first, count, tiles[0]), updates, count});
    });
    Descend(x, rates, sums);
  }
};

// A batch of matrices whose rows are too short for vectors, as the filters of a convolution are.
class FilterStep : public StoringStep {
 public:
  FilterStep(const TensorView& weight, Allotment& room)
      : StoringStep(weight, room),
        rows_(weight.dims[weight.rank - 2]),
        columns_(weight.dims[weight.rank - 1]) {}

  static bool Takes(const TensorView& weight) {
    const int64_t rows = weight.dims[weight.rank - 2], columns = weight.dims[weight.rank - 1];
    return columns <= kMostColumns && rows * columns <= StepTile::kElements;
  }

  void Run(const MatrixPosition& x, const Rates& rates) const {
    const int64_t each = rows_ * columns_, least = CeilDiv(kLeastElementsPerThread, each);
    x.crew.Share(x.view.size / each, least, [&](int /*part*/, int64_t begin, int64_t end) {
      x.view.dtype == kFloat64 ? StoreUpdates<double>(x, rates, begin, end)
                               : StoreUpdates<float>(x, rates, begin, end);
    });
    const Squares sums = x.SumOverTiles(parts_, [&](int64_t first, int64_t count) {
      StepTile tile;
      return x.loops.squares({x.weights.Load(first, count, tile), updates_ + first * size_, count});
    });
    Descend(x, rates, sums);
  }

 private:
  static constexpr int64_t kMostColumns = 16;

  template <class T>
  void StoreUpdates(const MatrixPosition& x, const Rates& rates, int64_t begin, int64_t end) const {
    constexpr int64_t kSize = sizeof(T);
    const int64_t rows = rows_, columns = columns_, each = rows * columns;
    const double factor = x.factor, eps1 = rates.eps1, keep = 1 - rates.take;
    const double take = rates.take * factor * factor, per_row = 1.0 / rows;
    const double row_take = take / columns, column_take = take * per_row;
    const TensorView& row_variances = rates.problem.row_variances[x.index];
    const TensorView& column_variances = rates.problem.column_variances[x.index];
    const int64_t row_step = row_variances.strides[x.view.rank - 2] * kSize;
    const int64_t column_step = column_variances.strides[x.view.rank - 1] * kSize;
    const auto blend = [keep](std::byte* element, double taken) {
      const double variance = keep * LoadUnaligned<T>(element) + taken;
      StoreUnaligned(element, static_cast<T>(variance));
      return variance;
    };

    StepTile tile;
    double of_rows[StepTile::kElements];
    for (int64_t matrix = begin; matrix < end;) {
      const int64_t count = std::min(StepTile::kElements / each, end - matrix);
      const std::byte* gradients = x.gradients.Load(matrix * each, count * each, tile);
      for (const int64_t last = matrix + count; matrix < last; ++matrix) {
        const auto gradient = [&](int64_t i, int64_t j) -> double {
          return LoadUnaligned<T>(gradients + (i * columns + j) * kSize);
        };
        std::byte* const r = row_variances.data() + OffsetOfMatrix(row_variances, matrix) * kSize;
        std::byte* const c =
            column_variances.data() + OffsetOfMatrix(column_variances, matrix) * kSize;
        double total = 0;
        for (int64_t i = 0; i < rows; ++i) {
          double sum = 0;
          for (int64_t j = 0; j < columns; ++j) sum += gradient(i, j) * gradient(i, j);
          total += of_rows[i] = blend(r + i * row_step, row_take * sum);
        }
        const double mean = std::max(total * per_row, eps1);
        for (int64_t j = 0; j < columns; ++j) {
          double sum = 0;
          for (int64_t i = 0; i < rows; ++i) sum += gradient(i, j) * gradient(i, j);
          const double share = blend(c + j * column_step, column_take * sum) / mean;
          for (int64_t i = 0; i < rows; ++i) {
            const double root = std::max(std::sqrt(of_rows[i] * share), eps1);
            StoreUnaligned(updates_ + (matrix * each + i * columns + j) * kSize,
                           static_cast<T>(gradient(i, j) * factor / root));
          }
        }
        gradients += each * kSize;
      }
    }
  }

  int64_t rows_, columns_;
};

// A batch of matrices. The inverse root of an element's variance is a product of one number for its
// row and one for its column, so no update is ever stored: each pass works it out again.
class FactoredStep {
 public:
  FactoredStep(const TensorView& weight, Allotment& room)
      : lanes_(MatrixPosition::LanesOf(weight)),
        rows_(weight.dims[weight.rank - 2]),
        columns_(weight.dims[weight.rank - 1]),
        matrices_(weight.size / (rows_ * columns_)),
        bands_(SplitEvenly(rows_, std::max(kLeastBandRows, kLeastBandElements / columns_),
                           kMostBands)),
        of_rows_(room.Take<double>(matrices_ * rows_)),
        column_sums_(room.Take<double>(matrices_ * bands_.parts * columns_)),
        of_columns_(room.Take(matrices_ * columns_ * SizeOf(lanes_))),
        parts_(room.Take<Squares>(MatrixPosition::TilesOf(weight))) {}

  void Run(const MatrixPosition& x, const Rates& rates) const {
    const int64_t least = CeilDiv(kLeastElementsPerThread, rows_ * columns_);
    x.crew.Share(matrices_ * bands_.parts, least, [&](int /*part*/, int64_t begin, int64_t end) {
      for (int64_t band = begin; band < end; ++band) SumBand(x, band);
    });
    x.crew.Share(matrices_, least, [&](int /*part*/, int64_t begin, int64_t end) {
      for (int64_t matrix = begin; matrix < end; ++matrix) UpdateFactors(x, rates, matrix);
    });

    const double rate = rates.OfUpdate(x.SumOverTiles(parts_, [&](int64_t first, int64_t count) {
      StepTile tile;
      Squares sums = {};
      ForEachUpdate(x, rates, first, count, tile, [&](const Updates& updates) {
        const Squares part = x.loops.squares(updates);
        for (int k = 0; k < 2; ++k) sums[k] += part[k];
      });
      return sums;
    }));
    x.ForEachTile([&](int64_t first, int64_t count) {
      StepTile tile;
      ForEachUpdate(x, rates, first, count, tile,
                    [&](const Updates& updates) { x.loops.descend(updates, rates.shrink, rate); });
      x.weights.Store(first, count, tile);
    });
  }

 private:
  // Each band of a matrix's rows has column sums of its own. Its shape alone decides the bands, so
  // the bits do not depend on the threads.
  static constexpr int64_t kLeastBandRows = 16, kLeastBandElements = 1 << 16;
  static constexpr int kMostBands = 64;

  // Calls visit(row, column, bytes into the range, count) for each part of a row in a range of
  // elements. Rows are numbered through the whole batch.
  template <class Visit>
  void ForEachStretch(int64_t first, int64_t count, const Visit& visit) const {
    int64_t row = first / columns_, column = first % columns_;
    for (int64_t done = 0; done < count; ++row, column = 0) {
      const int64_t length = std::min(columns_ - column, count - done);
      visit(row, column, done * SizeOf(lanes_), length);
      done += length;
    }
  }

  void SumBand(const MatrixPosition& x, int64_t band) const {
    const auto place = static_cast<int>(band % bands_.parts);
    const int64_t above = band / bands_.parts * rows_;
    const int64_t top = above + bands_.FirstOf(place), bottom = above + bands_.FirstOf(place + 1);
    double* const sums = column_sums_ + band * columns_;
    std::fill_n(sums, columns_, 0.0);
    std::fill(of_rows_ + top, of_rows_ + bottom, 0.0);
    StepTile tile;
    for (int64_t first = top * columns_; first < bottom * columns_; first += StepTile::kElements) {
      const int64_t count = std::min(StepTile::kElements, bottom * columns_ - first);
      const std::byte* const gradients = x.gradients.Load(first, count, tile);
      ForEachStretch(first, count, [&](int64_t row, int64_t column, int64_t at, int64_t length) {
        of_rows_[row] += x.loops.add_squares(gradients + at, length, sums + column);
      });
    }
  }

  // Brings `sums` into one matrix's variances along `axis`, and replaces them with the new ones.
  void Blend(const TensorView& variances, int axis, int64_t matrix, double keep, double take,
             double* sums) const {
    const int64_t offset = OffsetOfMatrix(variances, matrix);
    for (int64_t i = 0; i < variances.dims[axis]; ++i) {
      std::byte* const element = ElementAt(variances, offset + i * variances.strides[axis]);
      sums[i] = keep * LoadElement(lanes_, element) + take * sums[i];
      StoreElement(lanes_, element, sums[i]);
    }
  }

  void UpdateFactors(const MatrixPosition& x, const Rates& rates, int64_t matrix) const {
    double* const rows = of_rows_ + matrix * rows_;
    double* const columns = column_sums_ + matrix * bands_.parts * columns_;
    for (int band = 1; band < bands_.parts; ++band) {
      for (int64_t j = 0; j < columns_; ++j) columns[j] += columns[band * columns_ + j];
    }
    const double keep = 1 - rates.take, take = rates.take * x.factor * x.factor;
    const int last = x.view.rank - 1;
    Blend(rates.problem.row_variances[x.index], last - 1, matrix, keep, take / columns_, rows);
    Blend(rates.problem.column_variances[x.index], last, matrix, keep, take / rows_, columns);

    const double mean = std::max(std::accumulate(rows, rows + rows_, 0.0) / rows_, rates.eps1);
    for (int64_t i = 0; i < rows_; ++i) rows[i] = std::sqrt(mean / rows[i]);
    for (int64_t j = 0; j < columns_; ++j) {
      StoreElement(lanes_, OfColumn(matrix, j), 1 / std::sqrt(columns[j]));
    }
  }

  std::byte* OfColumn(int64_t matrix, int64_t column) const {
    return of_columns_ + (matrix * columns_ + column) * SizeOf(lanes_);
  }

  template <class Visit>
  void ForEachUpdate(const MatrixPosition& x, const Rates& rates, int64_t first, int64_t count,
                     StepTile& for_weights, const Visit& visit) const {
    StepTile for_gradients;
    std::byte* const weights = x.weights.Load(first, count, for_weights);
    const std::byte* const gradients = x.gradients.Load(first, count, for_gradients);
    const double most = 1 / rates.eps1;
    ForEachStretch(first, count, [&](int64_t row, int64_t column, int64_t at, int64_t length) {
      visit(Updates{weights + at, gradients + at, length, OfColumn(row / rows_, column), x.factor,
                    of_rows_[row], most});
    });
  }

  DType lanes_;
  int64_t rows_, columns_, matrices_;
  EvenSplit bands_;
  double* of_rows_;  // Sums of squares at first, and then the rows' factors.
  double* column_sums_;
  std::byte* of_columns_;
  Squares* parts_;
};

class AdafactorTask final : public MatrixStepTask {
 public:
  AdafactorTask(const Call& call, const Settings& settings)
      : MatrixStepTask(call, settings, Lower<AdafactorProblem>(call).rule) {
    Deal(call);
  }

 private:
  template <class Use>
  static void WithStep(const TensorView& weight, Allotment& room, const Use& use) {
    if (!IsFactored(weight)) return use(VectorStep(weight, room));
    FilterStep::Takes(weight) ? use(FilterStep(weight, room)) : use(FactoredStep(weight, room));
  }

  double WorkOf(const TensorView& weight) const override { return 3.0 * weight.size; }

  int64_t ScratchOf(const TensorView& weight, int /*threads*/) const override {
    Allotment room(nullptr);
    WithStep(weight, room, [](const auto& /*step*/) {});
    return room.bytes();
  }

  void Step(const Call& call, const MatrixPosition& x, std::byte* scratch) const override {
    const auto problem = Lower<AdafactorProblem>(call);
    Allotment room(scratch);
    WithStep(x.view, room, [&](const auto& step) { step.Run(x, Rates(call, problem, x)); });
  }
};

}  // namespace

std::shared_ptr<Task> PlanAdafactor(const Call& call, const Settings& settings, Device& device) {
  return Plan<AdafactorTask>(call, settings, device);
}

}  // namespace opsnn::cpu
