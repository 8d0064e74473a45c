#include "backend/sized_results.h"

#include "core/error.h"
#include "core/shape.h"

namespace opsnn {
namespace {

int PlaceAmongSized(const Operator& op, int p) {
  return std::popcount(SizedByData(op) & (BitOf(p) - 1));
}

}  // namespace

ParamMask SizedByData(const Operator& op) {
  ParamMask sized = 0;
  for (const int p : ParamsIn(op.sorts.written)) sized |= op.params[p].sized_by_data ? BitOf(p) : 0;
  return sized;
}

const TensorView& SizedResults::ResultOf(const Operator& op, int p) const {
  return results_.at(PlaceAmongSized(op, p));
}

const TensorView& SizedResults::Fit(const Call& call, const TensorView& out, int axis,
                                    int64_t length) {
  int p = 0;
  while (!call.writes(p) || call.tensors_of(p).data() != &out) ++p;
  Shape shape = out.shape();
  shape[axis] = length;
  if (length > out.dims[axis]) {
    Refuse(call.param(p).name, ": expected room for shape ", shape, ", given ", out.shape());
  }
  const TensorView dense = DenseView(out.dtype, shape);
  const int64_t* strides = out.row_major ? dense.strides : out.strides;
  return results_.at(PlaceAmongSized(*call.op, p)) =
             Restrided(out, shape, std::span(strides, out.rank));
}

}  // namespace opsnn
