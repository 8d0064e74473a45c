#include "backend/sim/stream_pipeline.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/stream/piece.h"
#include "core/text.h"
#include "math/element.h"
#include "math/float_mode.h"

namespace opsnn::sim {

DType WidestDType(const Call& call, const Stream& stream) {
  const std::span<const TensorView> tensors = call.tensors_of(stream.param);
  return std::max_element(
             tensors.begin(), tensors.end(),
             [](const auto& a, const auto& b) { return SizeOf(a.dtype) < SizeOf(b.dtype); })
      ->dtype;
}

// One core's queues, and the three stages of a tile.
class StreamPipeline::Pass {
 public:
  Pass(const StreamPipeline& pipeline, Core& core, int64_t tile, int64_t depth)
      : pipeline_(pipeline),
        core_(core),
        call_(core.machine().call),
        in_buffers_(call_.OnePosition()) {
    const DType* dtype = pipeline.widest_.data();
    for (const Stream& stream : pipeline.streams_) {
      const std::string_view name = call_.param(stream.param).name;
      if (stream.reads) in_[stream.slot] = core.local().MakeQueue(name, *dtype, tile, depth);
      if (stream.writes) {
        out_[stream.slot] =
            core.local().MakeQueue(Concat(name, stream.reads ? "'" : ""), *dtype, tile, depth);
      }
      ++dtype;
    }
  }

  void CopyIn(size_t position, int64_t first, int64_t count) {
    for (const Stream& stream : pipeline_.streams_) {
      if (!stream.reads) continue;
      const Buffer buffer = Acquire(in_, stream, position);
      core_.CopyIn(buffer, {TensorOf(stream, position), first, count},
                   call_.param(stream.param).padding);
      core_.local().Push(buffer.queue, buffer);
    }
  }

  void Compute(size_t position, int64_t count, const CoefficientArray* coefficients) {
    Core::Operand operands[2 * kMaxStreams];
    size_t used = 0;
    int widest = 0;
    for (const Stream& stream : pipeline_.streams_) {
      if (stream.writes) operands[used++] = {Acquire(out_, stream, position), true};
      if (stream.reads) operands[used++] = {core_.local().Pop(in_[stream.slot]), false};
      widest = std::max(widest, SizeOf(call_.tensor(stream.param, position).dtype));
    }
    // The vector unit works on whole blocks, padding and all.
    const int64_t padded = RoundUp(count, core_.machine().profile.block_bytes / widest);
    if (core_.Compute({operands, used}, padded, pipeline_.flops_))
      Evaluate(operands, position, padded, *coefficients);
    for (const Core::Operand& operand : std::span(operands, used)) {
      const Buffer& buffer = operand.buffer;
      operand.writes ? core_.local().Push(buffer.queue, buffer)
                     : core_.local().Release(buffer.queue, buffer);
    }
  }

  void CopyOut(size_t position, int64_t first, int64_t count) {
    for (const Stream& stream : pipeline_.streams_) {
      if (!stream.writes) continue;
      const Buffer buffer = core_.local().Pop(out_[stream.slot]);
      core_.CopyOut({TensorOf(stream, position), first, count}, buffer);
      core_.local().Release(buffer.queue, buffer);
    }
  }

  // Through a buffer of a result. A run without data takes every core to have seen such an element.
  void RaiseAlarms() {
    if (core_.machine().with_data && !not_finite_) return;
    const int first = static_cast<int>(PositionCount(call_)) * pipeline_.streams_.size();
    for (int flag = first; flag < first + std::popcount(call_.op->sorts.alarms); ++flag) {
      const int64_t queue = out_[pipeline_.streams_.first_written().slot];
      Core::Operand one{core_.local().Acquire(queue, core_.tensor(flag).dtype), true};
      if (core_.Compute({&one, 1}, 1, 1)) StoreElement(one.dtype, one.data, 1);
      core_.Store({flag, 0, 1}, one.buffer);
    }
  }

 private:
  int TensorOf(const Stream& stream, size_t position) const {
    const Streams& streams = pipeline_.streams_;
    return static_cast<int>(position * streams.size() + (&stream - streams.begin()));
  }

  Buffer Acquire(const int64_t* queues, const Stream& stream, size_t position) {
    return core_.local().Acquire(queues[stream.slot], call_.tensor(stream.param, position).dtype);
  }

  // The host's loop is the vector unit, so the formula and its bits are the same as on cpu.
  void Evaluate(const Core::Operand* operand, size_t position, int64_t count,
                const CoefficientArray& coefficients) {
    for (const Stream& stream : pipeline_.streams_) {
      if (stream.reads && stream.writes)
        std::memcpy(operand[0].data, operand[1].data, count * SizeOf(operand->dtype));
      static_cast<void>(Describe(in_buffers_.tensors_of(stream.param)[0], operand->dtype,
                                 {&count, 1}, nullptr, 0, operand->data));
      operand += stream.reads && stream.writes ? 2 : 1;
    }
    const Settings& settings = pipeline_.settings_;
    const DType dtype = LoopDType(call_, pipeline_.streams_, position);
    const FloatMode mode(cpu::SubnormalsFor(call_, settings));
    cpu::RunTiled({in_buffers_, pipeline_.streams_, settings.isa,
                   cpu::LoopOf(*call_.op, settings.isa, dtype), dtype, coefficients.data(), false,
                   false, 0, 0, count, ResultDType(call_, position, dtype), &not_finite_});
  }

  const StreamPipeline& pipeline_;
  Core& core_;
  const Call& call_;
  Call in_buffers_;  // The same call, on one tile in the unified buffer.
  int64_t in_[kMaxStreams];
  int64_t out_[kMaxStreams];
  bool not_finite_ = false;
};

StreamPipeline::StreamPipeline(const Call& call, const Settings& settings)
    : settings_(settings), streams_(call), flops_(FlopsPerElement(call)) {
  for (const Stream& stream : streams_) {
    widest_.push_back(WidestDType(call, stream));
    narrowest_ = std::min(narrowest_, SizeOf(widest_.back()));
  }
  int64_t start = 0;
  for (const TensorView& tensor : call.leaders()) {
    starts_.push_back(start);
    start += tensor.size;
  }
}

void StreamPipeline::Run(Core& core, const CoreShare& share, int64_t depth,
                         std::span<const CoefficientArray> coefficients) const {
  Pass pass(*this, core, share.tile, depth);
  int64_t at = share.start;
  for (int64_t tile = 0; tile < share.tiles; ++tile) {
    const int64_t end = at + (tile + 1 < share.tiles ? share.tile : share.last_tile);
    // A tile that crosses into the next tensor is cut there. Past the last one, it is a fault.
    while (at < end) {
      const auto next = std::upper_bound(starts_.begin(), starts_.end(), at);
      const size_t position = next - starts_.begin() - 1;
      const int64_t first = at - starts_[position];
      const int64_t count = (next != starts_.end() ? std::min(end, *next) : end) - at;
      pass.CopyIn(position, first, count);
      pass.Compute(position, count, coefficients.empty() ? nullptr : &coefficients[position]);
      pass.CopyOut(position, first, count);
      at += count;
    }
  }
  pass.RaiseAlarms();
}

}  // namespace opsnn::sim
