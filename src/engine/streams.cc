#include "engine/streams.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/broadcast.h"
#include "engine/checks.h"
#include "math/element.h"
#include "opsnn/plugin.h"

namespace opsnn {
namespace {

// Drops a NaN's payload, which the rounding of bfloat16 results relies on.
double Plain(double number) {
  return std::isnan(number) ? std::numeric_limits<double>::quiet_NaN() : number;
}

double FirstElement(const TensorView& tensor) { return LoadElement(tensor.dtype, tensor.data()); }

// As a formula that computes in `common` takes it; see MakeContext.
double NumberAt(const Call& call, int p, size_t position, DType common) {
  const Param& param = call.param(p);
  Call::Argument given = call.attribute(p, position);
  if (param.is_tensor()) {
    const TensorView& tensor = call.tensor(p, position);
    const std::byte* element = tensor.data();
    if (param.form == Param::Form::kOnePerPosition) {
      element += static_cast<int64_t>(position) * tensor.strides[0] * SizeOf(tensor.dtype);
    }
    given.number = LoadElement(tensor.dtype, element);
    CheckNumber(param, position, given.number);
    if (!IsFloat(common)) given.integer = LoadInteger(tensor.dtype, element);
  }
  if (common == kBool && param.rounded && !param.promotes)
    given.integer = given.number != 0 ? 1 : 0;
  if (!IsFloat(common)) return std::bit_cast<double>(given.integer);
  if (!param.rounded) return Plain(given.number);
  if (given.scalar_dtype == kInt64 && common != kFloat64) given.number = OddDouble(given.integer);
  const double rounded = RoundedTo(common, given.number);
  // A finite number that is compared must not become equal to infinity.
  return std::isinf(rounded) ? given.number : rounded;
}

}  // namespace

Streams::Streams(const Call& call) {
  int slot = 0;
  for (const int p : ParamsIn(call.op->sorts.streamed)) {
    if (call.uses_tensors_of(p)) {
      streams_[count_++] = {p, slot, call.param(p).reads, call.writes(p)};
    }
    ++slot;
  }
}

const Stream& Streams::first_written() const {
  return *std::find_if(begin(), end(), [](const Stream& stream) { return stream.writes; });
}

int64_t ElementCount(const Call& call) {
  int64_t count = 0;
  for (const TensorView& tensor : call.leaders()) count += tensor.size;
  return count;
}

int FlopsPerElement(const Call& call) {
  const Operator& op = *call.op;
  return op.plugin != nullptr ? op.plugin->flopsPerElement : op.count_flops(call.on);
}

DType LoopDType(const Call& call, const Streams& streams, size_t position) {
  if (call.op->plugin != nullptr) return kFloat32;
  const DType common = call.op->promotion == Promotion::kNone
                           ? call.tensor(streams.begin()->param, position).dtype
                           : ComputeDType(call, position);
  if (!IsFloat(common)) return kInt64;
  for (const Stream& stream : streams) {
    if (SizeOf(common) == 2 && call.tensor(stream.param, position).dtype != common) return kFloat32;
  }
  return common;
}

DType ResultDType(const Call& call, size_t position, DType loop_dtype) {
  if (IsFloat(loop_dtype) || call.op->promotion == Promotion::kToBool) return loop_dtype;
  const DType common = CommonDType(call, position);
  return IsFloat(common) ? loop_dtype : common;
}

bool PrepareCoefficients(const Call& call, std::span<CoefficientArray> coefficients) {
  const ParamSorts& sorts = call.op->sorts;
  const ParamMask in_tensors = call.used & ~sorts.streamed & ~sorts.alarms;
  for (const int p : ParamsIn(in_tensors)) {
    if (call.param(p).duty == Param::Duty::kSkipIfOne && FirstElement(call.tensor(p, 0)) == 1)
      return false;
  }

  double numbers[kMaxParams + 1];
  for (int p = 0; p < call.param_count(); ++p) numbers[p] = Plain(call.arguments[p].number);
  numbers[kMaxParams] = static_cast<double>(call.leaders().front().size);
  // With promotion, what stands for an attribute depends on the position's dtype.
  const bool promotes = call.op->promotion != Promotion::kNone;
  const ParamMask varying =
      in_tensors | (promotes ? sorts.attributes & (call.on | call.needed) : 0);
  for (size_t i = 0; i < coefficients.size(); ++i) {
    const DType common = promotes && varying != 0 ? ComputeDType(call, i) : kFloat64;
    bool changed = i == 0;
    for (const int p : ParamsIn(varying)) {
      const double number = NumberAt(call, p, i, common);
      changed |= std::bit_cast<int64_t>(number) != std::bit_cast<int64_t>(numbers[p]);
      numbers[p] = number;
    }
    // Neighbours mostly share a step count, and powers are slow.
    if (changed) {
      call.op->prepare(numbers, coefficients[i].data());
    } else {
      coefficients[i] = coefficients[i - 1];
    }
  }
  return true;
}

bool MayFlushSubnormals(const Call& call) {
  if (call.op->promotion != Promotion::kNone) return false;
  for (const int p : ParamsIn(call.op->sorts.epsilons)) {
    if (call.param(p).is_streamed()) {
      const TensorView& each = call.tensor(p, 0);
      if (each.size == 0 || each.lowest != each.highest) return false;
    }
    const double epsilon =
        call.param(p).is_tensor() ? FirstElement(call.tensor(p, 0)) : call.arguments[p].number;
    if (epsilon < kLeastEpsilonForFlushing) return false;
  }
  return call.op->may_flush_subnormals;
}

void RaiseAlarms(const Call& call) {
  for (const int p : ParamsIn(call.op->sorts.alarms)) {
    StoreElement(call.tensor(p, 0).dtype, call.tensor(p, 0).data(), 1);
  }
}

void AdvanceCounters(const Call& call) {
  for (const int p : ParamsIn(call.op->sorts.counters)) {
    for (const TensorView& counter : call.tensors_of(p)) {
      StoreElement(counter.dtype, counter.data(), FirstElement(counter) + 1);
    }
  }
}

}  // namespace opsnn
