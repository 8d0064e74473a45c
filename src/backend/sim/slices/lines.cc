// The slices of engines that treat each line along one axis by itself.
#include <bit>

#include "backend/sim/slices/engines.h"

namespace opsnn::sim::slices {
namespace {

// Sees each view as [lines before the axis, the line, lines after it].
class LineDims {
 public:
  static constexpr int kAxis = 1;

  // The line is the axes of x from `first` up to `end`.
  LineDims(const TensorView& x, int first, int end, Slicing& s)
      : before_{SizeOfAxes(x, 0, first)}, after_{SizeOfAxes(x, end, x.rank)} {
    before_.along = s.AddAxis("Lines", before_.size);
    after_.along = s.AddAxis("InnerLines", after_.size);
  }

  int64_t LengthOf(const TensorView& view) const { return view.size / before_.size / after_.size; }
  Dims Of(const TensorView& view) const { return {before_, {LengthOf(view)}, after_}; }

 private:
  static int64_t SizeOfAxes(const TensorView& view, int first, int end) {
    int64_t size = 1;
    for (int axis = first; axis < std::min(end, view.rank); ++axis) size *= view.dims[axis];
    return size;
  }

  Dim before_, after_;
};

double HalvingsOf(int64_t count) { return std::bit_width(static_cast<uint64_t>(count)); }

int64_t KeyBytesOf(const TensorView& x) { return std::max(SizeOf(x.dtype), 4); }

template <class Problem>
void SolveAlongLines(const Problem& p, Slicing& s) {
  s.compute = [p](const Tile& tile) {
    Problem part = p;
    part.axis = LineDims::kAxis;
    tile.Solve(part);
  };
}

// A vector unit scans a register in as many steps as its lanes can be halved.
constexpr double kScanSteps = 6;

}  // namespace

void Slice(const Scan& p, Slicing& s) {
  const LineDims lines(p.x, p.axis, p.axis + 1, s);
  s.Read(&p.x, lines.Of(p.x));
  s.Write(&p.out, lines.Of(p.x), kScanSteps);
  SolveAlongLines(p, s);
}

void Slice(const RunningExtreme& p, Slicing& s) {
  const LineDims lines(p.x, p.axis, p.axis + 1, s);
  s.Read(&p.x, lines.Of(p.x));
  s.Write(&p.values, lines.Of(p.x), 2 * kScanSteps);
  s.Write(&p.indices, lines.Of(p.x), kScanSteps);
  SolveAlongLines(p, s);
}

// For each level of a merge, a comparison and the choice of a key and of a place.
void Slice(const Ranking& p, Slicing& s) {
  const LineDims lines(p.x, p.axis, p.axis + 1, s);
  s.Read(&p.x, lines.Of(p.x), 3 * HalvingsOf(lines.LengthOf(p.indices)));
  s.Write(p.values, lines.Of(p.indices));
  s.Write(&p.indices, lines.Of(p.indices));
  s.work_bytes = lines.LengthOf(p.indices) * (KeyBytesOf(p.x) + 4);
  SolveAlongLines(p, s);
}

void Slice(const OrderStatistic& p, Slicing& s) {
  const LineDims lines(p.x, std::countr_zero(p.axes), static_cast<int>(std::bit_width(p.axes)), s);
  s.Read(&p.x, lines.Of(p.x), 10);
  s.Write(&p.values, lines.Of(p.values));
  s.Write(p.indices, lines.Of(p.values));
  s.work_bytes = lines.LengthOf(p.x) * KeyBytesOf(p.x);
  s.compute = [p](const Tile& tile) {
    OrderStatistic part = p;
    part.axes = 1U << LineDims::kAxis;
    tile.Solve(part);
  };
}

void Slice(const Bisection& p, Slicing& s) {
  const int64_t length = WidthOf(p.sequences);
  const int64_t values = p.sequences.rank > 1 ? WidthOf(p.out) : p.out.size;
  const Dim rows{p.out.size / values, s.AddAxis("Sequences", p.out.size / values)};
  const Dims of_values = {rows, {values, s.AddAxis("Values", values)}};
  s.Read(&p.sequences, {rows, {length}});
  s.Read(p.sorter, {rows, {length}}, 2);
  s.Read(p.x, of_values);
  s.Write(&p.out, of_values, 3 * HalvingsOf(length) + 1);
  s.compute = [p](const Tile& tile) {
    if (p.x != nullptr) return tile.Solve(p);
    // A lone number goes with a vector.
    const auto vector = [](const TensorView& row) { return Restrided(row, {row.size}, {1}); };
    const TensorView sequence = vector(p.sequences);
    const TensorView sorter = vector(p.sorter != nullptr ? *p.sorter : p.sequences);
    tile.Solve(Bisection{sequence, p.sorter != nullptr ? &sorter : nullptr, nullptr, p.number,
                         p.out, p.dtype, p.right});
  };
}

}  // namespace opsnn::sim::slices
