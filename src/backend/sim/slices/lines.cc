// The slices of engines that treat each line along one axis by itself.
#include <bit>

#include "backend/sim/slices/engines.h"
#include "engine/strided_copy.h"
#include "math/element.h"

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
  Dims Of(const TensorView& view, int along = Dim::kWhole) const {
    return {before_, {LengthOf(view), along}, after_};
  }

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
void SolveAlongLines(Problem part, const Tile& tile) {
  part.axis = LineDims::kAxis;
  tile.Solve(part);
}

// As many dense lines as `like` has, of another dtype and length.
TensorView LinesLike(const TensorView& like, DType dtype, int64_t length, void* data) {
  return DenseView(dtype, Shape{like.dims[0], length, like.dims[2]}, data);
}

TensorView PartOfLines(const TensorView& lines, int64_t first, int64_t count) {
  return Sliced(lines, LineDims::kAxis, first, count);
}

// Between parts of dense lines.
void CopyLines(const TensorView& to, const TensorView& from) {
  for (int64_t line = 0; line < to.dims[0] && to.size > 0; ++line) {
    CopyElements(SizeOf(to.dtype), ElementAt(to, line * StepOf(to, 0)), 1,
                 ElementAt(from, line * StepOf(from, 0)), 1, to.dims[1] * to.dims[2]);
  }
}

// Scans a part of each line, behind the total so far, in the 64 bits that the CPU keeps totals in.
void ScanFurther(const Scan& p, const Tile& tile, Interval part) {
  // A product of one element only converts it.
  const auto convert = [&](const TensorView& from, DType via, const TensorView& to) {
    tile.Solve(Scan{Unsqueezed(from, 3), Unsqueezed(to, 3), 3, via, true});
  };
  const DType wide = IsFloat(p.dtype) ? kFloat64 : kInt64;
  const int64_t carried = part.first > 0 ? 1 : 0;
  std::vector<int64_t> room(p.x.size / part.count * (carried + part.count));
  const TensorView all = LinesLike(p.x, wide, carried + part.count, room.data());
  const TensorView own = PartOfLines(all, carried, part.count);
  const TensorView totals = LinesLike(p.x, wide, 1, tile.carry);
  CopyLines(PartOfLines(all, 0, carried), totals);
  convert(p.x, p.dtype, own);
  tile.Solve(Scan{all, all, LineDims::kAxis, wide, p.multiplies});
  CopyLines(totals, PartOfLines(own, part.count - 1, 1));
  convert(own, IsFloat(p.dtype) ? wide : p.dtype, p.out);
}

// Ranks a part of each line behind the best so far, which thus stay ahead of their equals.
void RankFurther(const Ranking& p, const Tile& tile, Interval part, bool is_last) {
  const int64_t wanted = p.indices.dims[1], lines = p.x.size / part.count;
  const int64_t carried = std::min(wanted, part.first), kept = std::min(wanted, part.end());
  const TensorView places = LinesLike(p.x, kInt64, wanted, tile.carry);
  const TensorView best = LinesLike(p.x, p.x.dtype, wanted, ElementAt(places, places.size));
  std::vector<int64_t> room(lines * (carried + part.count)), order(lines * kept);
  const TensorView all = LinesLike(p.x, p.x.dtype, carried + part.count, room.data());
  CopyLines(PartOfLines(all, 0, carried), best);
  CopyLines(PartOfLines(all, carried, part.count), p.x);
  const TensorView values = PartOfLines(best, 0, kept);
  const TensorView chosen = LinesLike(p.x, kInt64, kept, order.data());
  tile.Solve(Ranking{all, is_last ? p.values : &values, chosen, LineDims::kAxis, p.descending});
  const int64_t inner = p.x.dims[2];
  for (int64_t i = 0; i < chosen.size; ++i) {
    const int64_t place = order[i], at = (i / inner / kept * wanted + place) * inner + i % inner;
    order[i] =
        place < carried ? LoadInteger(kInt64, ElementAt(places, at)) : part.first + place - carried;
    if (is_last)
      StoreElement(p.indices.dtype, ElementAt(p.indices, i), static_cast<double>(order[i]));
  }
  CopyLines(PartOfLines(places, 0, kept), chosen);
}

// A vector unit scans a register in as many steps as its lanes can be halved.
constexpr double kScanSteps = 6;

}  // namespace

void Slice(const Scan& p, Slicing& s) {
  const LineDims lines(p.x, p.axis, p.axis + 1, s);
  const int along = s.AddCarriedAxis("Length", lines.LengthOf(p.x), 8);
  s.Read(&p.x, lines.Of(p.x, along));
  s.Write(&p.out, lines.Of(p.x, along), kScanSteps);
  s.compute = [p, along](const Tile& tile) {
    tile.carry != nullptr ? ScanFurther(p, tile, tile.ranges[along]) : SolveAlongLines(p, tile);
  };
}

void Slice(const RunningExtreme& p, Slicing& s) {
  const LineDims lines(p.x, p.axis, p.axis + 1, s);
  s.Read(&p.x, lines.Of(p.x));
  s.Write(&p.values, lines.Of(p.x), 2 * kScanSteps);
  s.Write(&p.indices, lines.Of(p.x), kScanSteps);
  s.compute = [p](const Tile& tile) { SolveAlongLines(p, tile); };
}

// For each level of a merge, a comparison and the choice of a key and of a place.
void Slice(const Ranking& p, Slicing& s) {
  const LineDims lines(p.x, p.axis, p.axis + 1, s);
  const int64_t length = lines.LengthOf(p.x), wanted = lines.LengthOf(p.indices);
  const int along =
      wanted <= length / 8 ? s.AddCarriedAxis("Length", length, 16 * wanted) : Dim::kWhole;
  s.Read(&p.x, lines.Of(p.x, along), 3 * HalvingsOf(wanted));
  s.Write(p.values, lines.Of(p.indices));
  s.Write(&p.indices, lines.Of(p.indices), along != Dim::kWhole ? 3 * HalvingsOf(wanted) : 0);
  s.work_bytes = wanted * (KeyBytesOf(p.x) + 4);
  s.compute = [p, along, length](const Tile& tile) {
    if (tile.carry == nullptr) return SolveAlongLines(p, tile);
    RankFurther(p, tile, tile.ranges[along], tile.ranges[along].end() == length);
  };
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
