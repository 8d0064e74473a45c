// Distances and their gradients, a tile of pairs at a time. The orders 0, 1, 2 and infinity have
// vector loops. Any other takes a power of each difference, in float64.
#include "engine/distances.h"

#include "backend/cpu/linalg/distance_loops.h"
#include "backend/cpu/linalg/kernels.h"
#include "backend/cpu/matrix_copy.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "math/element.h"
#include "tiling/gemm.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kRows = 128, kColumns = kDistanceStep, kDepth = 128;
constexpr int64_t kLeastWork = 1 << 17;

std::optional<DistanceOrder> OrderOf(double p) {
  if (std::isinf(p)) return DistanceOrder::kInfinite;
  if (p == 0 || p == 1 || p == 2) return static_cast<DistanceOrder>(p);
  return std::nullopt;
}

double Power(double base, double exponent) {
  if (exponent == 2 || exponent == 3) return base * base * (exponent == 3 ? base : 1);
  return exponent == 0.5 ? std::sqrt(base) : std::pow(base, exponent);
}

// What the two tasks share. A unit is some rows of x in one matrix of the batch, with a stretch of
// the columns or of the depth.
class TiledTask : public CpuTask {
 public:
  double Flops(const Call& /*call*/) const final { return flops_; }

 protected:
  TiledTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    for (const TensorView& tensor : call.tensors) is_wide_ |= tensor.dtype == kFloat64;
  }

  void Share(const DistanceProblem& problem, const MatrixStack& out, int64_t width, int64_t step) {
    if (out.empty() || std::ranges::count(problem.batch, 0) > 0) return;
    const int64_t matrices = DenseView(kUint8, problem.batch).size, rows = problem.x.rows;
    flops_ = 3.0 * static_cast<double>(matrices * rows) * static_cast<double>(problem.y.rows) *
             static_cast<double>(problem.x.columns + 1);
    const int threads = static_cast<int>(std::clamp<double>(flops_ / kLeastWork, 1, team_));
    across_ = CeilDiv(width, step);
    band_ = std::min(
        kRows, RoundUp(CeilDiv(rows, CeilDiv(threads, matrices * across_)), kDistanceRowStep));
    down_ = CeilDiv(rows, band_);
    split_ = SplitEvenly(matrices * down_ * across_, 1, threads);
    pitch_ = RoundUp(std::min(problem.x.columns + 1, kDepth), 16);
    // Two tiles like x, two of pairs, and y.
    part_bytes_ = (2 * band_ * (pitch_ + kColumns) + pitch_ * kColumns) * (is_wide_ ? 8 : 4);
    scratch_bytes_ = split_.parts * part_bytes_;
  }

  // Calls work(matrix, first row, rows, place across, room). Threads take turns, since a triangle
  // of pairs has more of them at its top.
  template <class Work>
  void ForEachUnit(const DistanceProblem& problem, std::byte* scratch, const Work& work) const {
    if (split_.units == 0) return;
    InParallel(split_, [&](int part, int64_t /*first*/, int64_t /*end*/) {
      std::byte* const room = scratch + part * part_bytes_;
      std::fill_n(room, part_bytes_, std::byte{});  // Subnormals in the padding would be slow.
      for (int64_t unit = part; unit < split_.units; unit += split_.parts) {
        const int64_t top = unit / across_ % down_ * band_;
        work(unit / across_ / down_, top, std::min(band_, problem.x.rows - top), unit % across_,
             room);
      }
    });
  }

  template <class T>
  static Matrix TileOf(T* data, int64_t pitch) {
    return {reinterpret_cast<std::byte*>(data), sizeof(T) == 4 ? kFloat32 : kFloat64, pitch, 1};
  }

  template <class T>
  const DistanceLoopsOf<T>& LoopsOf() const {
    if constexpr (sizeof(T) == 4) {
      return DistanceLoopsFor(settings_.isa).float32;
    } else {
      return DistanceLoopsFor(settings_.isa).float64;
    }
  }

  bool is_wide_ = false;
  int64_t band_ = 0;   // The rows of a unit.
  int64_t pitch_ = 0;  // Of a tile of x.

 private:
  Description Describe(const Call& /*call*/) const final {
    Description description{.split = split_};
    description.plan.Add("tileRows", band_).Add("tileColumns", kColumns).Add("tileDepth", kDepth);
    return description;
  }

  EvenSplit split_;
  int64_t down_ = 0, across_ = 0, part_bytes_ = 0;
  double flops_ = 0;
};

class DistanceTask final : public TiledTask {
 public:
  DistanceTask(const Call& call, const Settings& settings) : TiledTask(call, settings) {
    const auto problem = Lower<DistanceProblem>(call);
    is_wide_ |= !OrderOf(problem.p);
    Share(problem, problem.distances, problem.y.rows, kColumns);
  }

 private:
  // Of the first rows of x and y. The differences are divided by the largest, so no power
  // overflows.
  double ScaledDistance(const Matrix& x, const Matrix& y, int64_t depth, double p) const {
    double a[kDepth], b[kDepth], largest = 0, sum = 0;
    for (int64_t first = 0; first < depth; first += kDepth) {
      const int64_t count = std::min(kDepth, depth - first);
      CopyMatrix(settings_, x.From(0, first), TileOf(a, 0), 1, count);
      CopyMatrix(settings_, y.From(0, first), TileOf(b, 0), 1, count);
      double top = largest;
      for (int64_t k = 0; k < count; ++k) {
        a[k] = std::abs(a[k] - b[k]);
        if (std::isnan(a[k])) return a[k];
        top = std::max(top, a[k]);
      }
      if (top > 0 && !std::isinf(top)) {
        sum *= Power(largest / top, p);
        for (int64_t k = 0; k < count; ++k) sum += Power(a[k] / top, p);
      }
      largest = top;
    }
    return std::isinf(largest) ? largest : largest * Power(sum, 1 / p);
  }

  template <class T>
  void RunUnit(const DistanceProblem& problem, int64_t matrix, int64_t top, int64_t rows,
               int64_t left, T* room) const {
    const int64_t columns = std::min(kColumns, problem.y.rows - left), depth = problem.x.columns;
    if (problem.condensed) rows = std::min(rows, left + columns - 1 - top);
    if (rows <= 0) return;
    const Matrix x = problem.x.At(problem.batch, matrix).From(top, 0);
    const Matrix y = problem.y.At(problem.batch, matrix).From(left, 0);
    T *const sums = room, *const xs = sums + band_ * kColumns, *const ys = xs + band_ * pitch_;
    DistanceTile<T> tile{rows, columns, 0, pitch_, xs, ys, sums};
    const std::optional<DistanceOrder> order = OrderOf(problem.p);
    std::fill_n(sums, band_ * kColumns, T{0});
    for (int64_t first = 0; order && first < depth; first += kDepth) {
      tile.depth = std::min(kDepth, depth - first);
      CopyMatrix(settings_, x.From(0, first), TileOf(xs, pitch_), rows, tile.depth);
      CopyMatrix(settings_, y.From(0, first).Transposed(), TileOf(ys, kColumns), tile.depth,
                 columns);
      LoopsOf<T>().add[static_cast<int>(*order)](tile);
    }
    const bool has_doubts =
        !order || (order == DistanceOrder::kTwo && LoopsOf<T>().take_roots(tile));
    const auto first_kept = [&](int64_t i) {
      return problem.condensed ? std::max<int64_t>(top + i + 1 - left, 0) : 0;
    };
    for (int64_t i = 0; has_doubts && i < rows; ++i) {
      for (int64_t j = first_kept(i); j < columns; ++j) {
        T& distance = sums[i * kColumns + j];
        if (distance < kLeastSafeDistance<T> || std::isinf(distance)) {
          distance = static_cast<T>(ScaledDistance(x.From(i, 0), y.From(j, 0), depth, problem.p));
        }
      }
    }
    const Matrix out = problem.distances.At(problem.batch, matrix), found = TileOf(sums, kColumns);
    if (!problem.condensed) return CopyMatrix(settings_, found, out.From(top, left), rows, columns);
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t j = first_kept(i);
      CopyMatrix(settings_, found.From(i, j), problem.PlaceOf(out, top + i, left + j), 1,
                 columns - j);
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<DistanceProblem>(call);
    ForEachUnit(problem, scratch,
                [&](int64_t matrix, int64_t top, int64_t rows, int64_t across, std::byte* room) {
                  const auto run = [&](auto* tiles) {
                    RunUnit(problem, matrix, top, rows, across * kColumns, tiles);
                  };
                  is_wide_ ? run(reinterpret_cast<double*>(room))
                           : run(reinterpret_cast<float*>(room));
                });
  }
};

class GradientTask final : public TiledTask {
 public:
  GradientTask(const Call& call, const Settings& settings) : TiledTask(call, settings) {
    const auto problem = Lower<DistanceGradientProblem>(call);
    is_wide_ |= !OrderOf(problem.forward.p);
    Share(problem.forward, problem.dx, problem.dx.columns, kDepth);
  }

 private:
  // Of the gradient or of the distances. A point is paired with itself by a 0.
  void LoadPairs(const DistanceProblem& problem, const Matrix& all, const GemmPart& part,
                 const Matrix& to) const {
    const auto [top, rows, left, columns] = part;
    if (!problem.condensed) return CopyMatrix(settings_, all.From(top, left), to, rows, columns);
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t own = top + i - left, j = std::max<int64_t>(own + 1, 0);
      if (j < columns)
        CopyMatrix(settings_, problem.PlaceOf(all, top + i, left + j), to.From(i, j), 1,
                   columns - j);
      if (own >= 0 && own < columns) StoreElement(to.dtype, to.From(i, own).data, 0);
    }
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t i = std::max<int64_t>(left + j + 1 - top, 0);
      if (i >= rows) break;
      CopyMatrix(settings_, problem.PlaceOf(all, left + j, top + i), to.From(i, j).Transposed(), 1,
                 rows - i);
    }
  }

  // For an infinite order, `stored` is the dtype that the largest difference was rounded to.
  template <class T>
  static void AddPowers(const DistanceTile<T>& tile, const T* distances, double p, DType stored,
                        T* dx) {
    for (int64_t i = 0; i < tile.rows; ++i) {
      for (int64_t j = 0; j < tile.columns; ++j) {
        const double weight = tile.pairs[i * kColumns + j], distance = distances[i * kColumns + j];
        for (int64_t k = 0; k < tile.depth && distance != 0; ++k) {
          const double difference =
              tile.x[i * tile.depth_pitch + k] - tile.y[j * tile.depth_pitch + k];
          const double size = std::abs(difference);
          if (std::isinf(p) ? size < 0.99 * distance || RoundedTo(stored, size) != distance
                            : size == 0) {
            continue;
          }
          const double share = std::isinf(p) ? 1 : Power(size / distance, p - 1);
          dx[i * tile.depth_pitch + k] += static_cast<T>(weight * std::copysign(share, difference));
        }
      }
    }
  }

  template <class T>
  void RunUnit(const DistanceGradientProblem& problem, int64_t matrix, int64_t top, int64_t rows,
               int64_t first, T* room) const {
    const DistanceProblem& forward = problem.forward;
    const auto of = [&](const MatrixStack& stack) { return stack.At(forward.batch, matrix); };
    T *const dx = room, *const xs = dx + band_ * pitch_, *const ys = xs + band_ * pitch_;
    T *const weights = ys + kColumns * pitch_, *const distances = weights + band_ * kColumns;
    DistanceTile<T> tile{rows, 0,      std::min(kDepth, forward.x.columns - first), pitch_, xs,
                         ys,   weights};
    std::fill_n(dx, band_ * pitch_, T{0});
    CopyMatrix(settings_, of(forward.x).From(top, first), TileOf(xs, pitch_), rows, tile.depth);
    for (int64_t left = 0; forward.p > 0 && left < forward.y.rows; left += kColumns) {
      tile.columns = std::min(kColumns, forward.y.rows - left);
      const GemmPart part{top, rows, left, tile.columns};
      CopyMatrix(settings_, of(forward.y).From(left, first), TileOf(ys, pitch_), tile.columns,
                 tile.depth);
      LoadPairs(forward, of(problem.dy), part, TileOf(weights, kColumns));
      if (forward.p == 1) {
        LoopsOf<T>().add_signs(tile, dx);
        continue;
      }
      LoadPairs(forward, of(forward.distances), part, TileOf(distances, kColumns));
      if (forward.p != 2) {
        AddPowers(tile, distances, forward.p, forward.distances.first.dtype, dx);
        continue;
      }
      LoopsOf<T>().add_differences(tile, distances, dx);
    }
    CopyMatrix(settings_, TileOf(dx, pitch_), of(problem.dx).From(top, first), rows, tile.depth);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<DistanceGradientProblem>(call);
    ForEachUnit(problem.forward, scratch,
                [&](int64_t matrix, int64_t top, int64_t rows, int64_t across, std::byte* room) {
                  const auto run = [&](auto* tiles) {
                    RunUnit(problem, matrix, top, rows, across * kDepth, tiles);
                  };
                  is_wide_ ? run(reinterpret_cast<double*>(room))
                           : run(reinterpret_cast<float*>(room));
                });
  }
};

}  // namespace

std::shared_ptr<Task> PlanDistances(const Call& call, const Settings& settings, Device& device) {
  return Plan<DistanceTask>(call, settings, device);
}

std::shared_ptr<Task> PlanDistanceGradient(const Call& call, const Settings& settings,
                                           Device& device) {
  return Plan<GradientTask>(call, settings, device);
}

}  // namespace opsnn::cpu
