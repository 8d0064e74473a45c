// The slices of recurrent networks: the rows of a batch, each with all of its times.
#include "backend/sim/slices/engines.h"
#include "core/error.h"

namespace opsnn::sim::slices {
namespace {

// Of a cell's formula, for each element of its results.
constexpr double kCellOperations = 12;

// Every tensor of the call, of which `is_shared` tells those that have no axis for the batch. The
// others have it second to last.
template <class IsShared>
void SliceByBatch(int64_t batch, Slicing& s, const IsShared& is_shared) {
  const int rows = s.AddAxis("Rows", batch);
  for (const int param : ParamsIn(s.call.used)) {
    for (const TensorView& view : s.call.tensors_of(param)) {
      Dims dims = WholeDims(&view);
      if (view.rank > 1 && !is_shared(view)) dims[view.rank - 2].along = rows;
      s.call.writes(param) ? s.Write(&view, dims, kCellOperations) : s.Read(&view, dims, 1);
    }
  }
}

// How many of a tile's rows take part at each time.
std::vector<int64_t> BatchSizesIn(const TensorView& sizes, int64_t batch, Interval rows) {
  std::vector<int64_t> own(sizes.size);
  for (int64_t time = 0, most = batch; time < sizes.size; ++time) {
    const int64_t size = LoadInteger(sizes.dtype, ElementAt(sizes, time));
    if (size < 0 || size > most) Refuse("batchSizes: given ", size);
    most = size;
    own[time] = std::clamp<int64_t>(size - rows.first, 0, rows.count);
  }
  return own;
}

// The weight stays in the buffer. The vector unit multiplies, once for each element of `products`.
template <class Layered>
void SliceLayer(const Layered& p, const TensorView& products, Slicing& s) {
  const int64_t batch = products.dims[1];
  SliceByBatch(batch, s, [&](const TensorView& view) { return &view == p.layer.weight; });
  for (Operand& operand : s.operands) {
    if (operand.argument == &products)
      operand.operations += 2 * static_cast<double>(p.layer.weight->dims[1]);
  }
  s.compute = [p, batch](const Tile& tile) {
    const TensorView* const sizes = p.layer.batch_sizes;
    if (sizes == nullptr) return tile.Solve(p);
    std::vector<int64_t> own = BatchSizesIn(*sizes, batch, tile.ranges[0]);
    const TensorView own_sizes = DenseView(kInt64, sizes->shape(), own.data());
    Layered part = p;
    part.layer.batch_sizes = &own_sizes;
    tile.Solve(part);
  };
}

}  // namespace

// The problem holds matrices in place of views, so the call is lowered again for a tile.
void Slice(const CellProblem& p, Slicing& s) {
  SliceByBatch(p.rows, s, [](const TensorView& /*view*/) { return false; });
  s.compute = [&s](const Tile& tile) { tile.Solve(Lower<CellProblem>(s.call)); };
}

void Slice(const RecurrenceProblem& p, Slicing& s) { SliceLayer(p, *p.inputs, s); }

void Slice(const RecurrenceGradientProblem& p, Slicing& s) { SliceLayer(p, *p.dinputs, s); }

}  // namespace opsnn::sim::slices
