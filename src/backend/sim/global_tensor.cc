#include "backend/sim/global_tensor.h"

#include "core/error.h"

namespace opsnn::sim {
namespace {

using Reads = GlobalTensor::Reads;

}  // namespace

GlobalTensors StreamsOf(const Call& call, WalkOrder order) {
  const Streams streams(call);
  GlobalTensors tensors;
  for (size_t position = 0; position < PositionCount(call); ++position) {
    const StreamAxes axes = AxesOfStreams(call, streams, position, order);
    for (const Stream& stream : streams) {
      const TensorView& view = call.tensor(stream.param, position);
      Axes<1> walk;
      for (int k = 0; k < axes.rank(); ++k) walk.Add(axes[k].size, {axes[k].strides[stream.slot]});
      walk.Merge();
      tensors.push_back({stream.param, position, DataOf(view), view.dtype, view.size, walk,
                         stream.reads ? Reads::kAtMostOnce : Reads::kNothing, stream.writes});
    }
  }
  return tensors;
}

int ParamOf(const Call& call, const TensorView& view) {
  for (const int p : ParamsIn(call.used)) {
    if (call.tensors_of(p).data() == &view) return p;
  }
  Fail(Fault::kInternal, "a problem's view is not one of its call's");
}

GlobalTensor RowsOf(const Call& call, const TensorView& view, uint32_t fastest, Reads reads) {
  Axes<1> walk;
  for (const uint32_t chosen : {fastest, ~fastest}) {
    for (int axis = view.rank - 1; axis >= 0 && view.size > 0; --axis) {
      if ((chosen >> axis & 1U) != 0) walk.Add(view.dims[axis], {view.strides[axis]});
    }
  }
  walk.Merge();
  const int param = ParamOf(call, view);
  return {param, 0, DataOf(view), view.dtype, view.size, walk, reads, call.writes(param)};
}

GlobalTensor WorkspaceOf(void* workspace, int64_t count) {
  Axes<1> walk;
  walk.Add(count, {1});
  walk.Merge();
  return {kWorkspace,       0,   static_cast<std::byte*>(workspace), kFloat64, count, walk,
          Reads::kAnything, true};
}

}  // namespace opsnn::sim
