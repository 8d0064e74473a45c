// The slices of engines whose problems hold strided matrices in place of views.
#include <cmath>

#include "backend/sim/slices/engines.h"
#include "core/error.h"

namespace opsnn::sim::slices {
namespace {

using MatrixRole = GlobalTensor::Role;

// Adds stacks of matrices as operands, and finds them again in a tile.
class Stacks {
 public:
  Stacks(const Shape& batch, Slicing& s)
      : batch_(batch), s_(s), along_(s.AddAxis("Matrices", DenseView(kUint8, batch).size)) {}

  // Returns the operand's number. A matrix that the whole batch shares is read once.
  int Add(std::string name, MatrixRole role, const MatrixStack& stack, double operations = 0,
          int row_axis = Dim::kWhole, int column_axis = Dim::kWhole) const {
    GlobalAxis walk;
    for (int k = 0; k < batch_.rank(); ++k)
      walk.Add(batch_[batch_.rank() - 1 - k], {stack.batch_strides[k]});
    walk.Merge();
    const bool is_shared =
        role == MatrixRole::kInput && walk.rank() == 1 && walk[0].strides[0] == 0;
    const Matrix& first = stack.first;
    return s_.Add({std::move(name),
                   role,
                   first.dtype,
                   first.data,
                   {is_shared ? PlainAxis(1, 0) : walk, PlainAxis(stack.rows, first.row_stride),
                    PlainAxis(stack.columns, first.column_stride)}},
                  {is_shared ? Dim{1} : Dim{walk.size(), along_},
                   {stack.rows, row_axis},
                   {stack.columns, column_axis}},
                  operations);
  }

  Shape BatchOf(const Tile& tile) const { return {tile.ranges[along_].count}; }

 private:
  Shape batch_;
  Slicing& s_;
  int along_;
};

// A difference, its power and a sum, for each column of a pair of rows.
double OperationsOfDistance(const DistanceProblem& p) {
  const bool has_power = p.p != 0 && p.p != 1 && p.p != 2 && std::isfinite(p.p);
  return static_cast<double>(p.x.columns) * (has_power ? 30 : 3);
}

// The rows stay in the buffer. A slice is the distances from one of them to those after it.
void SliceTriangle(const DistanceProblem& p, Slicing& s) {
  const int64_t count = p.x.rows;
  const auto start_of = [count](int64_t i) { return i * count - i * (i + 1) / 2; };
  const auto pairs_of = [start_of](Interval rows) {
    return Interval{start_of(rows.first), start_of(rows.end()) - start_of(rows.first)};
  };
  Stacks(p.batch, s).Add("x", MatrixRole::kInput, p.x);
  const Dim rows{count - 1, s.AddAxis("Rows", count - 1)};
  const Matrix& out = p.distances.first;
  s.Add({"the distances",
         MatrixRole::kOutput,
         out.dtype,
         out.data,
         {PlainAxis(p.distances.rows, out.row_stride)}},
        {{p.distances.rows, rows.along, Dim::kUneven, pairs_of}}, OperationsOfDistance(p) + 1);
  s.compute = [order = p.p, count, rows, start_of](const Tile& tile) {
    const TensorView &x = tile.views[0], &distances = tile.views[1];
    const Interval own = rows.Own(tile.ranges);
    for (int64_t i = own.first; i < own.end(); ++i) {
      const TensorView row = Sliced(distances, 0, start_of(i) - start_of(own.first), count - 1 - i);
      tile.Solve(DistanceProblem{
          {}, Sliced(x, 1, i, 1), Sliced(x, 1, i + 1, count - 1 - i), Unsqueezed(row, 0), order});
    }
  };
}

// Calls visit(name, heads, columns) for each tensor of a part, always in one order.
template <class Visit>
void ForEachTensorOf(AttentionMergeProblem::Part& part, int64_t features, const Visit& visit) {
  SoftmaxStatistics& statistics = part.statistics;
  visit("result", part.out, features);
  if (statistics.log_sum) visit("log-sum", *statistics.log_sum, statistics.columns);
  if (statistics.highest) visit("maximum", *statistics.highest, statistics.columns);
  if (statistics.total) visit("sum", *statistics.total, statistics.columns);
}

}  // namespace

void Slice(const DecompositionProblem& p, Slicing& s) {
  using Method = DecompositionProblem::Method;
  const Stacks stacks(p.batch, s);
  // For each element of the largest operand and each step of the elimination.
  const double share = p.method == Method::kSvd ? 20 : p.method == Method::kQr ? 3 : 2;
  const auto steps = static_cast<double>(std::min(p.in[0].rows, p.in[0].columns));
  const auto for_each_stack = [](auto& problem, const auto& visit) {
    for (int k = 0; k < DecompositionProblem::kMostOperands; ++k) {
      if (!problem.in[k].empty()) visit(problem.in[k], MatrixRole::kInput, k);
      if (!problem.out[k].empty()) visit(problem.out[k], MatrixRole::kOutput, k);
    }
    if (!problem.info.empty()) visit(problem.info, MatrixRole::kOutput, -1);
  };
  const bool solves = p.method == Method::kSolveLu || p.method == Method::kSolveTriangle;
  for_each_stack(p, [&](const MatrixStack& stack, MatrixRole role, int k) {
    const bool is_input = role == MatrixRole::kInput, is_worked = k == 0 && is_input != solves;
    stacks.Add(k < 0 ? "info" : Concat(is_input ? "input " : "result ", k), role, stack,
               is_worked ? share * steps : 0);
    if (is_worked) s.work_bytes = stack.rows * stack.columns * SizeOf(kFloat64);
  });
  s.compute = [p, stacks, for_each_stack](const Tile& tile) {
    DecompositionProblem part = p;
    part.batch = stacks.BatchOf(tile);
    const TensorView* view = tile.views.data();
    for_each_stack(part,
                   [&](MatrixStack& stack, MatrixRole /*role*/, int /*k*/) { stack = *view++; });
    tile.Solve(part);
  };
}

void Slice(const DistanceProblem& p, Slicing& s) {
  if (p.condensed) return SliceTriangle(p, s);
  const double operations = OperationsOfDistance(p);
  const Stacks stacks(p.batch, s);
  const int rows = s.AddAxis("Rows", p.x.rows), columns = s.AddAxis("Columns", p.y.rows);
  stacks.Add("x1", MatrixRole::kInput, p.x, 0, rows);
  stacks.Add("x2", MatrixRole::kInput, p.y, 0, columns);
  stacks.Add("the distances", MatrixRole::kOutput, p.distances, operations + 1, rows, columns);
  s.compute = [order = p.p, stacks](const Tile& tile) {
    const std::vector<TensorView>& views = tile.views;
    tile.Solve(DistanceProblem{stacks.BatchOf(tile), views[0], views[1], views[2], order});
  };
}

// Given the distances, each column has a gradient of its own. So has each row, unless both sets are
// one.
void Slice(const DistanceGradientProblem& p, Slicing& s) {
  const DistanceProblem& forward = p.forward;
  const Stacks stacks(forward.batch, s);
  const int rows = forward.condensed ? Dim::kWhole : s.AddAxis("Rows", forward.x.rows);
  const int columns = s.AddAxis("Columns", forward.x.columns);
  const double operations = OperationsOfDistance(forward) / static_cast<double>(forward.x.columns) *
                            static_cast<double>(forward.y.rows);
  stacks.Add("x1", MatrixRole::kInput, forward.x, 0, rows, columns);
  stacks.Add("the distances", MatrixRole::kInput, forward.distances, 2, rows);
  stacks.Add("their gradient", MatrixRole::kInput, p.dy, 0, rows);
  stacks.Add("dx1", MatrixRole::kOutput, p.dx, operations + 1, rows, columns);
  const int y = forward.condensed
                    ? 0
                    : stacks.Add("x2", MatrixRole::kInput, forward.y, 0, Dim::kWhole, columns);
  s.compute = [forward, stacks, y](const Tile& tile) {
    const std::vector<TensorView>& views = tile.views;
    tile.Solve(DistanceGradientProblem{
        {stacks.BatchOf(tile), views[0], views[y], views[1], forward.p, forward.condensed},
        views[2],
        views[3]});
  };
}

void Slice(const AttentionMergeProblem& p, Slicing& s) {
  if (p.query_ends != nullptr) {
    Fail(Fault::kUnsupported, "the data say where the statistics of ", p.query_ends->size,
         " packed sequences lie");
  }
  const auto for_each_tensor = [](AttentionMergeProblem& problem, const auto& visit) {
    for (size_t k = 0; k <= problem.parts.size(); ++k) {
      const bool is_merged = k == problem.parts.size();
      ForEachTensorOf(is_merged ? problem.merged : problem.parts[k], problem.features,
                      [&](std::string_view name, Heads& heads, int64_t columns) {
                        visit(is_merged ? -1 : static_cast<int>(k), name, heads, columns);
                      });
    }
  };
  const Dims queries = {{p.batch, s.AddAxis("Entries", p.batch)},
                        {p.heads, s.AddAxis("Heads", p.heads)},
                        {p.queries, s.AddAxis("Queries", p.queries)}};
  AttentionMergeProblem whole = p;
  for_each_tensor(whole, [&](int k, std::string_view name, const Heads& heads, int64_t columns) {
    Dims dims = queries;
    dims.push_back({columns});
    s.Add({k < 0 ? Concat("the merged ", name) : Concat(name, " ", k),
           k < 0 ? MatrixRole::kOutput : MatrixRole::kInput,
           heads.first.dtype,
           heads.first.data,
           {PlainAxis(p.batch, heads.batch_stride), PlainAxis(p.heads, heads.head_stride),
            PlainAxis(p.queries, heads.first.row_stride),
            PlainAxis(columns, heads.first.column_stride)}},
          std::move(dims), name == "result" ? 2 : 16 / static_cast<double>(columns));
  });
  s.compute = [p, for_each_tensor](const Tile& tile) {
    AttentionMergeProblem part = p;
    part.batch = tile.ranges[0].count;
    part.heads = tile.ranges[1].count;
    part.queries = tile.ranges[2].count;
    const TensorView* view = tile.views.data();
    for_each_tensor(part, [&](int /*k*/, std::string_view /*name*/, Heads& heads, int64_t) {
      heads = {
          {view->data(), view->dtype, view->strides[2], 1}, view->strides[0], view->strides[1]};
      ++view;
    });
    tile.Solve(part);
  };
}

}  // namespace opsnn::sim::slices
