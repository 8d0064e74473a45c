// An affine map of a regular grid: each point is a term of its column plus a term of its row.
#include "backend/cpu/convolution/image_task.h"
#include "backend/cpu/resampling/kernels.h"
#include "engine/lowering.h"
#include "engine/sampling.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kTileRows = 64, kTileColumns = 256;

// Of a pixel's centre, where the corner pixels' centres or outer edges lie at -1 and 1.
double Coordinate(int64_t pixel, int64_t size, bool align_corners) {
  if (size == 1) return 0;
  return static_cast<double>(2 * pixel + 1 - size) / static_cast<double>(size - align_corners);
}

template <class T, int kAxes>
void FillTile(const AffineGridProblem& problem, const ImageBlock& grid, const Region& tile) {
  const TensorView& theta = problem.theta;
  double map[kAxes][kAxes + 1];
  for (int i = 0; i < kAxes; ++i) {
    for (int j = 0; j <= kAxes; ++j) {
      const int64_t at =
          tile[0].first * StepOf(theta, 0) + i * theta.strides[1] + j * theta.strides[2];
      map[i][j] = LoadElement(theta.dtype, ElementAt(theta, at));
    }
  }
  const auto coordinate = [&](int axis, int64_t k) {
    return Coordinate(tile[axis].first + k, grid.sizes[axis], problem.align_corners);
  };
  const int64_t columns = tile[3].count;
  T of_column[kTileColumns][kAxes];
  for (int64_t k = 0; k < columns; ++k) {
    const double x = coordinate(3, k);
    for (int i = 0; i < kAxes; ++i) of_column[k][i] = static_cast<T>(map[i][0] * x);
  }
  const ImageBlock part = grid.Part(tile, {}, {0, kAxes});
  for (int64_t row = 0; row < tile[2].count; ++row) {
    T of_row[kAxes];
    for (int i = 0; i < kAxes; ++i) {
      const double of_layer = kAxes == 3 ? map[i][2] * coordinate(1, 0) : 0;
      of_row[i] = static_cast<T>(map[i][1] * coordinate(2, row) + of_layer + map[i][kAxes]);
    }
    std::byte* const to = part.At(row * part.strides[2]);
    for (int64_t k = 0; k < columns; ++k) {
      for (int i = 0; i < kAxes; ++i) {
        StoreUnaligned<T>(to + (k * kAxes + i) * sizeof(T), of_column[k][i] + of_row[i]);
      }
    }
  }
}

class AffineGridTask final : public ImageTask {
 public:
  AffineGridTask(const Call& call, const Settings& settings) : ImageTask(call, settings) {
    const AffineGridProblem problem = Lower<AffineGridProblem>(call);
    if (problem.grid.size == 0) return;
    const ImageBlock grid = ImageBlock::OfPoints(problem.grid);
    grid_ = Stage(grid, ArithmeticOf(problem.theta, problem.grid), true);
    tiles_ = {{grid.sizes[0], grid.sizes[1], grid.sizes[2], grid.sizes[3]},
              {1, 1, kTileRows, kTileColumns}};
    split_ = SplitUnits(tiles_.count(), problem.grid.size, team_);
  }

  double Flops(const Call& call) const override { return Lower<AffineGridProblem>(call).grid.size; }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const AffineGridProblem problem = Lower<AffineGridProblem>(call);
    const ImageBlock given = ImageBlock::OfPoints(problem.grid), grid = grid_.Of(given, scratch);
    const bool flat = grid.channels() == 2;
    const auto fill = grid.dtype == kFloat64 ? (flat ? &FillTile<double, 2> : &FillTile<double, 3>)
                                             : (flat ? &FillTile<float, 2> : &FillTile<float, 3>);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t tile = first; tile < end; ++tile) fill(problem, grid, tiles_[tile]);
    });
    Copy(given, grid);
  }

  Description Describe(const Call& /*call*/) const override {
    return {.notes = {"A unit is a tile of one layer of points."}, .split = split_};
  }

  Staging grid_;
  BlockGrid tiles_ = {};
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanAffineGrid(const Call& call, const Settings& settings, Device& device) {
  return Plan<AffineGridTask>(call, settings, device);
}

}  // namespace opsnn::cpu
