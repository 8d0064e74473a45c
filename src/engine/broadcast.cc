#include "engine/broadcast.h"

#include <cmath>

#include "core/error.h"
#include "math/element.h"

namespace opsnn {
namespace {

int CategoryOf(DType dtype) { return IsFloat(dtype) ? 2 : dtype == kBool ? 0 : 1; }

// An operand of a lower class widens the result only to reach its own category.
void Join(std::optional<DType>& result, std::optional<DType> lower) {
  if (lower && (!result || CategoryOf(*lower) > CategoryOf(*result))) result = lower;
}

// A tensor with dtypes of its own is a mask or an index. One that is only written counts in a fill.
bool IsOperand(const Call& call, int p) {
  const Param& param = call.param(p);
  if (!param.is_tensor() || !param.dtypes.empty() || !call.uses_tensors_of(p)) return false;
  return param.reads || (param.supplied && p == call.op->sorts.leader());
}

// A power magnifies the rounding of a base near 1, and its sign hangs on a whole exponent's last
// bit.
bool SpoilsPower(Param::Role role, double number) {
  const double rounded = static_cast<float>(number), magnitude = std::abs(number);
  if (rounded == number) return false;
  if (role == Param::Role::kBase) return magnitude > 0.5 && magnitude < 2;
  return role == Param::Role::kExponent && rounded == std::trunc(rounded);
}

bool NeedsFloat64(const Param& param, double number) {
  // One that is rounded to the tensor's dtype may as well round to 0.
  if (IsBeyondFloat32(number)) return !param.rounded || std::abs(number) > 1;
  return param.role != Param::Role::kNone && SpoilsPower(param.role, number);
}

// The one integer attribute that a quotient may have is its rounding mode, which keeps integers
// whole.
bool ComputesIntegersAsFloats(const Call& call) {
  if (call.op->promotion != Promotion::kToFloat) return false;
  for (const int p : ParamsIn(call.op->divides_integers ? call.on : 0)) {
    if (call.param(p).kind == Param::Kind::kInt) return false;
  }
  return true;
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

// Out of line, so that ordinary calls do not pay for its registers.
[[gnu::noinline]] DType WidenedDType(const Call& call, size_t position) {
  const DType common = CommonDType(call, position);
  if (!IsFloat(common)) return common;

  bool any_integer = false, all_whole = true;
  for (const int p : ParamsIn(call.on | call.needed)) {
    const Param& param = call.param(p);
    if (IsOperand(call, p)) {
      const DType dtype = call.tensor(p, position).dtype;
      const bool whole = !IsFloat(dtype);
      if (whole && SizeOf(dtype) >= 4 && param.role == Param::Role::kExponent) return kFloat64;
      any_integer |= whole;
      all_whole &= whole;
    } else if (param.kind == Param::Kind::kScalar || param.kind == Param::Kind::kScalarList) {
      const Call::Argument& scalar = call.attribute(p, position);
      if (NeedsFloat64(param, scalar.number)) return kFloat64;
      all_whole &= scalar.number == static_cast<double>(scalar.integer);
    }
  }
  if (!any_integer) return common;
  const DType out = call.tensor(std::countr_zero(call.written), position).dtype;
  if (call.op->divides_integers && all_whole && kIntegers.contains(out)) return kInt64;
  const bool shows = call.op->promotion == Promotion::kToBool || !IsFloat(out) || out == kFloat64;
  return shows ? kFloat64 : common;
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
      if (!IsOperand(call, p)) continue;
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
  return !IsFloat(common) && ComputesIntegersAsFloats(call) ? kFloat32 : common;
}

bool MayWiden(const Call& call) {
  bool found = false;
  for (const int p : ParamsIn(call.on)) {
    const Param& param = call.param(p);
    if (IsOperand(call, p)) {
      for (const TensorView& tensor : call.tensors_of(p)) found |= !IsFloat(tensor.dtype);
    } else if (param.kind == Param::Kind::kScalar) {
      found |= NeedsFloat64(param, call.arguments[p].number);
    } else if (param.kind == Param::Kind::kScalarList) {
      for (size_t i = 0; i < call.arguments[p].value_count; ++i) {
        found |= NeedsFloat64(param, call.attribute(p, i).number);
      }
    }
  }
  return found;
}

DType ComputeDType(const Call& call, size_t position) {
  return call.may_widen ? WidenedDType(call, position) : CommonDType(call, position);
}

void CheckInPlaceResult(const Call& call) {
  const int p = call.op->sorts.leader();
  const Param& param = call.param(p);
  if (call.op->promotion == Promotion::kToBool) return;
  if (!call.may_widen || !(call.op->in_place || (param.reads && param.writes))) return;
  for (size_t i = 0; i < call.leaders().size(); ++i) {
    const DType result = CommonDType(call, i), dtype = call.leaders()[i].dtype;
    if (CategoryOf(result) <= CategoryOf(dtype)) continue;
    Refuse(ArgumentName{param, i}, ": expected a dtype that can hold the result, which is ", result,
           ", given ", dtype);
  }
}

}  // namespace opsnn
