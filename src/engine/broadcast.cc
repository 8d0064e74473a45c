#include "engine/broadcast.h"

#include "core/error.h"

namespace opsnn {
namespace {

int CategoryOf(DType dtype) { return IsFloat(dtype) ? 2 : dtype == kBool ? 0 : 1; }

// An operand of a lower class widens the result only to reach its own category.
void Join(std::optional<DType>& result, std::optional<DType> lower) {
  if (lower && (!result || CategoryOf(*lower) > CategoryOf(*result))) result = lower;
}

Shape JointShape(const Call& call, ParamMask streams) {
  Shape joint;
  for (const int p : ParamsIn(streams)) {
    const std::span<const int64_t> shape = call.tensor(p, 0).shape();
    const std::optional<Shape> wider = Broadcast(joint, shape);
    if (!wider) {
      Refuse(call.param(p).name, ": expected a shape that broadcasts with ", joint, ", given ",
             shape);
    }
    joint = *wider;
  }
  return joint;
}

void InferOutputs(Call& call, size_t position, const Shape& shape) {
  const DType dtype =
      call.op->promotion == Promotion::kToBool ? kBool : CommonDType(call, position);
  for (const int p : ParamsIn(call.op->sorts.streamed & call.written)) {
    const Param& param = call.param(p);
    if (!param.is_output()) continue;
    call.tensors_of(p)[position] =
        DenseView(param.dtypes.empty() ? dtype : param.dtypes.members().front(), shape);
  }
}

}  // namespace

void BroadcastStreams(Call& call, Outputs outputs) {
  const ParamSorts& sorts = call.op->sorts;
  if (call.param(sorts.leader()).kind == Param::Kind::kTensorList) {
    for (size_t i = 0; outputs == Outputs::kInfer && i < call.leaders().size(); ++i) {
      InferOutputs(call, i, call.leaders()[i].shape());
    }
    return;
  }
  ParamMask given = sorts.streamed & call.used;
  for (const int p : ParamsIn(given)) {
    if (call.param(p).is_output()) given &= ~BitOf(p);
  }
  Shape joint = JointShape(call, given);
  if (outputs == Outputs::kInfer) InferOutputs(call, 0, joint);

  for (const int p : ParamsIn(sorts.streamed & call.written)) {
    TensorView& written = call.tensors_of(p)[0];
    // Clients give [1] where PyTorch has [].
    const bool one_element = joint.rank() == 0 || (joint.rank() == 1 && joint[0] == 1);
    if (one_element && written.rank <= 1 && written.size == 1 && written.rank != joint.rank()) {
      written.dims[0] = written.strides[0] = 1;
      written.rank = joint.rank();
    }
    if (std::ranges::equal(written.shape(), joint)) continue;
    Refuse(call.param(p).name, ": expected shape ", joint,
           ", which the inputs broadcast to, given ", written.shape());
  }
  for (const int p : ParamsIn(given & ~call.written)) {
    TensorView& input = call.tensors_of(p)[0];
    if (!std::ranges::equal(input.shape(), joint)) input = Expanded(input, joint);
  }
}

DType CommonDType(const Call& call, size_t position) {
  // The usual case, worth a short cut in long lists: no number promotes a float.
  const DType first = call.tensor(call.op->sorts.leader(), position).dtype;
  bool alike = IsFloat(first) && call.param(call.op->sorts.leader()).dtypes.empty();
  for (const int p : ParamsIn(call.used & call.op->sorts.read)) {
    alike &= call.tensor(p, position).dtype == first;
  }
  if (alike) return first;

  std::optional<DType> classes[3];  // Tensors, those of rank 0, and numbers.
  for (const int p : ParamsIn(call.on | call.needed)) {
    const Param& param = call.param(p);
    int rank_class = 2;
    DType dtype = kBool;
    if (param.is_tensor()) {
      // A tensor with dtypes of its own is a mask or an index.
      if (param.is_output() || !param.dtypes.empty() || !call.uses_tensors_of(p)) continue;
      const TensorView& tensor = call.tensor(p, position);
      rank_class = tensor.was_rank_0 || !param.is_streamed() ? 1 : 0;
      dtype = tensor.dtype;
    } else if (param.promotes) {
      dtype = call.attribute(p, position).scalar_dtype;
      if (dtype != kBool) dtype = IsFloat(dtype) ? kFloat32 : kInt64;
    } else {
      continue;
    }
    classes[rank_class] = Promote(classes[rank_class].value_or(dtype), dtype);
  }
  Join(classes[1], classes[2]);
  Join(classes[0], classes[1]);
  const DType common = classes[0].value_or(kFloat64);
  return call.op->promotion == Promotion::kToFloat && !IsFloat(common) ? kFloat32 : common;
}

}  // namespace opsnn
