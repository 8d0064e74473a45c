#include "engine/streams.h"

#include <algorithm>
#include <cmath>
#include <limits>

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
  const DType first = call.tensor(streams.begin()->param, position).dtype;
  for (const Stream& stream : streams) {
    if (call.tensor(stream.param, position).dtype != first) return kFloat32;
  }
  return first;
}

bool PrepareCoefficients(const Call& call, std::span<CoefficientArray> coefficients) {
  double numbers[kMaxParams];
  for (int p = 0; p < call.param_count(); ++p) numbers[p] = Plain(call.arguments[p].number);
  const ParamsIn in_tensors(call.used & ~call.op->sorts.streamed);
  for (const int p : in_tensors) {
    if (call.param(p).duty == Param::Duty::kSkipIfOne && FirstElement(call.tensor(p, 0)) == 1)
      return false;
  }

  for (size_t i = 0; i < coefficients.size(); ++i) {
    bool changed = i == 0;
    for (const int p : in_tensors) {
      const double number = FirstElement(call.tensor(p, i));
      CheckNumber(call.param(p), i, number);
      changed |= number != numbers[p];
      numbers[p] = Plain(number);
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

// A flushed second moment takes up to 1e-17 from its root, and leaves the numerator as it was. That
// is lost in rounding only beside an epsilon this large.
bool MayFlushSubnormals(const Call& call) {
  constexpr double kLeastEpsilon = 9e-11;
  for (const int p : ParamsIn(call.op->sorts.epsilons)) {
    const double epsilon =
        call.param(p).is_tensor() ? FirstElement(call.tensor(p, 0)) : call.arguments[p].number;
    if (epsilon < kLeastEpsilon) return false;
  }
  return call.op->may_flush_subnormals;
}

void AdvanceCounters(const Call& call) {
  for (const int p : ParamsIn(call.op->sorts.counters)) {
    for (const TensorView& counter : call.tensors_of(p)) {
      StoreElement(counter.dtype, counter.data(), FirstElement(counter) + 1);
    }
  }
}

}  // namespace opsnn
