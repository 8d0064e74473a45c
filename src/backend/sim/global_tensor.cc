#include "backend/sim/global_tensor.h"

#include "core/error.h"
#include "core/shape.h"

namespace opsnn::sim {
namespace {

template <class Length>
int64_t SaturatedVolume(std::span<const Span> spans, Length length) {
  constexpr __int128 kMost = __int128{1} << 60;
  __int128 volume = 1;
  for (const Span& span : spans) {
    volume = std::clamp(volume * std::clamp<__int128>(length(span), -kMost, kMost), -kMost, kMost);
  }
  return static_cast<int64_t>(volume);
}

GlobalTensor::Role RoleOf(bool reads, bool writes) {
  using enum GlobalTensor::Role;
  return !writes ? kInput : reads ? kInOut : kOutput;
}

}  // namespace

GlobalAxis PlainAxis(int64_t size, int64_t stride) {
  GlobalAxis axis;
  axis.Add(size, {stride});
  axis.Merge();
  return axis;
}

GlobalAxis JoinedAxis(const TensorView& view, uint32_t mask) {
  GlobalAxis joined;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    if ((mask >> axis & 1U) == 0) continue;
    if (view.dims[axis] == 0) return PlainAxis(0, 0);
  }
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    if ((mask >> axis & 1U) != 0) joined.Add(view.dims[axis], {StepOf(view, axis)});
  }
  joined.Merge();
  return joined;
}

int64_t GlobalTensor::size() const {
  // The other sizes of an empty view have no bounds.
  if (std::ranges::any_of(axes, [](const GlobalAxis& axis) { return axis.size() == 0; })) return 0;
  int64_t elements = 1;
  for (const GlobalAxis& axis : axes) elements *= axis.size();
  return elements;
}

int AddTensor(GlobalTensors& tensors, GlobalTensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

GlobalTensor ArgumentOf(const Call& call, const TensorView& view, std::vector<GlobalAxis> axes) {
  for (int p = 0; p < call.param_count(); ++p) {
    const std::span<const TensorView> views = call.tensors_of(p);
    if (&view < views.data() || &view >= views.data() + views.size()) continue;
    return {Concat(ArgumentName{call.param(p), static_cast<size_t>(&view - views.data())}),
            RoleOf(call.param(p).reads, call.writes(p)), view.dtype, DataOf(view), std::move(axes)};
  }
  Fail(Fault::kInternal, "a problem's view is not one of its call's");
}

GlobalTensor WorkspaceOf(std::string name, DType dtype, std::span<const int64_t> shape) {
  std::vector<GlobalAxis> axes(shape.size());
  int64_t stride = 1;
  for (size_t k = shape.size(); k-- > 0;) {
    axes[k] = PlainAxis(shape[k], stride);
    if (__builtin_mul_overflow(stride, shape[k], &stride) || stride > kMaxExtentBytes / 8) {
      Refuse(name, ": expected a workspace of at most 2^58 bytes, given shape ", shape);
    }
  }
  return {std::move(name), GlobalTensor::Role::kWorkspace, dtype, nullptr, std::move(axes)};
}

GlobalTensors StreamsOf(const Call& call, WalkOrder order) {
  const Streams streams(call);
  const auto shown = std::find_if(streams.begin(), streams.end(),
                                  [](const Stream& stream) { return stream.writes; });
  GlobalTensors tensors;
  for (size_t position = 0; position < PositionCount(call); ++position) {
    const StreamAxes axes = AxesOfStreams(call, streams, position, order);
    for (const Stream& stream : streams) {
      const TensorView& view = call.tensor(stream.param, position);
      GlobalAxis walk;
      for (int k = 0; k < axes.rank(); ++k) walk.Add(axes[k].size, {axes[k].strides[stream.slot]});
      walk.Merge();
      tensors.push_back({.name = Concat(ArgumentName{call.param(stream.param), position}),
                         .role = RoleOf(stream.reads, stream.writes),
                         .dtype = view.dtype,
                         .data = DataOf(view),
                         .axes = {view.size > 0 ? walk : PlainAxis(0, 0)},
                         .reads = GlobalTensor::Coverage::kAtMostOnce,
                         .shows_shares = &stream == shown});
    }
  }
  // Any number of cores may raise a flag, since all store the same.
  for (const int p : ParamsIn(call.op->sorts.alarms)) {
    tensors.push_back(ArgumentOf(call, call.tensor(p, 0), {PlainAxis(1, 1)}));
    tensors.back().writes = GlobalTensor::Coverage::kAnything;
  }
  return tensors;
}

int64_t GlobalBox::room() const {
  return SaturatedVolume(
      spans(), [](const Span& span) { return __int128{span.before} + span.count + span.after; });
}

int64_t GlobalBox::count() const {
  return SaturatedVolume(spans(), [](const Span& span) { return span.count; });
}

}  // namespace opsnn::sim
