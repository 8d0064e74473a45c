#include "engine/streams.h"

#include <algorithm>

#include "engine/checks.h"
#include "math/element.h"
#include "opsnn/plugin.h"

namespace opsnn {
namespace {

double FirstElement(const TensorView& tensor) { return LoadElement(tensor.dtype, tensor.data()); }

}  // namespace

Streams::Streams(const Call& call) {
  int slot = 0;
  for (int p = 0; p < call.param_count(); ++p) {
    if (!call.param(p).is_streamed()) continue;
    if (call.uses_tensors_of(p))
      streams_[count_++] = {p, slot, call.param(p).reads, call.writes(p)};
    ++slot;
  }
}

const Stream& Streams::first_written() const {
  return *std::find_if(begin(), end(), [](const Stream& stream) { return stream.writes; });
}

size_t PositionCount(const Call& call) { return call.tensors_of(LeadingParam(*call.op)).size(); }

int64_t ElementCount(const Call& call) {
  int64_t count = 0;
  for (const TensorView& tensor : call.tensors_of(LeadingParam(*call.op))) count += tensor.size;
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
  double numbers[kMaxParams] = {};
  int in_tensors[kMaxParams];
  size_t in_tensors_count = 0;
  for (int p = 0; p < call.param_count(); ++p) {
    const Param& param = call.param(p);
    numbers[p] = call.arguments[p].number;
    if (param.is_streamed() || !call.uses_tensors_of(p)) continue;
    if (param.duty == Param::Duty::kSkipIfOne && FirstElement(call.tensor(p, 0)) == 1) return false;
    in_tensors[in_tensors_count++] = p;
  }

  for (size_t i = 0; i < coefficients.size(); ++i) {
    bool changed = i == 0;
    for (const int p : std::span(in_tensors, in_tensors_count)) {
      const double number = FirstElement(call.tensor(p, i));
      CheckNumber(call.param(p), i, number);
      changed |= number != numbers[p];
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

void AdvanceCounters(const Call& call) {
  for (int p = 0; p < call.param_count(); ++p) {
    if (call.param(p).duty != Param::Duty::kCountSteps) continue;
    for (const TensorView& counter : call.tensors_of(p)) {
      StoreElement(counter.dtype, counter.data(), FirstElement(counter) + 1);
    }
  }
}

}  // namespace opsnn
