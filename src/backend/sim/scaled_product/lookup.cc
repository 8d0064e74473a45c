// Looks columns up in interleaved weights, and expands them.

#include "backend/sim/kernel_parts.h"
#include "backend/sim/scaled_product/kernels.h"
#include "backend/sim/task.h"
#include "engine/indexing.h"
#include "engine/integer_product.h"
#include "math/element.h"

namespace opsnn::sim::scaled {
namespace {

class LookupTask final : public SimulatedTask {
 public:
  LookupTask(const Call& call, const Settings& settings, Device& device)
      : SimulatedTask(settings, device) {
    const auto p = Lower<QuantizedLookupProblem>(call);
    if (p.out->size == 0) return;
    const int64_t groups = p.table.scales->dims[1];
    const int64_t tile = std::clamp<int64_t>(profile_.ub_bytes / 16 / kGroupDepth, 1, groups);
    QueueMaker counter(profile_);
    MakeQueues(counter, TensorsOf(p), tile);
    if (!counter.fits()) counter.Decline();
    const int64_t cores = std::min({profile_.cores, p.indices->size, CeilDiv(p.out->size, 32)});
    const PlanEntry entries[] = {{"cores", cores, {Knob::kCores, profile_.cores}},
                                 {"tileGroups", tile, {Knob::kTile, groups}}};
    launch_ = Launch(entries, cores);
  }

 private:
  // The numbers of the tensors, and of their queues.
  enum { kIndices, kCodes, kScales, kRows };

  static GlobalTensors TensorsOf(const QuantizedLookupProblem& p) {
    using enum GlobalTensor::Role;
    const TensorView &codes = *p.table.codes, &scales = *p.table.scales, &out = *p.out;
    const uint32_t picks = (1U << p.indices->rank) - 1;
    return {
        {"indices", kInput, p.indices->dtype, DataOf(*p.indices), {JoinedAxis(*p.indices, picks)}},
        {"weight",
         kInput,
         kInt8,
         DataOf(codes),
         {JoinedAxis(codes, 0b01001), JoinedAxis(codes, 0b10110)}},
        {"scale",
         kInput,
         scales.dtype,
         DataOf(scales),
         {JoinedAxis(scales, 0b101), JoinedAxis(scales, 0b010)}},
        {"out",
         kOutput,
         out.dtype,
         DataOf(out),
         {JoinedAxis(out, picks), JoinedAxis(out, ~picks)}}};
  }

  void MakeQueues(QueueMaker& queues, const GlobalTensors& tensors, int64_t groups) const {
    const int64_t elements[] = {IndicesAtOnce(), groups * kGroupDepth, groups,
                                groups * kGroupDepth};
    for (int k = kIndices; k <= kRows; ++k)
      queues.Make(tensors[k].name, tensors[k].dtype, elements[k], BufferCount());
  }

  int64_t IndicesAtOnce() const { return std::clamp<int64_t>(profile_.ub_bytes / 128, 1, 128); }
  int64_t CoresOfPlan() const override { return launch_.Values()[0]; }

  void RunWithData(const Call& call, void* workspace) override {
    const auto p = Lower<QuantizedLookupProblem>(call);
    const GlobalAxis picks = JoinedAxis(*p.indices, ~0U);
    for (int64_t k = 0; k < p.indices->size; ++k) {
      const int64_t column =
          LoadInteger(p.indices->dtype, ElementAt(*p.indices, picks.OffsetsOf(k)[0]));
      if (column < 0 || column >= p.columns) RefuseIndex("indices", *p.indices, 0, p.columns);
    }
    SimulatedTask::RunWithData(call, workspace);
  }

  // `column` is null in a run without data.
  static void Expand(Core& core, int bits, const int64_t* column, int64_t row, int64_t first,
                     int64_t count) {
    const int64_t groups = CeilDiv(count, kGroupDepth), bytes = groups * kGroupDepth * bits / 8;
    const Span pick = Span::Picked(column, 1);
    VectorStep step;
    const Core::Operand& out = step.Writes(core.local().Acquire(kRows), count);
    const Core::Operand& codes =
        step.Reads(core.Load(kCodes, {kCodes, {pick, {first * bits / 8, bytes}}}), bytes);
    const Core::Operand& scales =
        step.Reads(core.Load(kScales, {kScales, {pick, {first / kGroupDepth, groups}}}), groups);
    const bool has_data = step.Run(core, count, bits == 4 ? 5 : 3);
    for (int64_t k = 0; has_data && k < count; ++k) {
      const int8_t byte = ElementsIn<int8_t>(codes)[k * bits / 8];
      const int code = bits == 8 ? byte : ((byte >> k % 2 * 4 & 0xf) ^ 8) - 8;
      StoreElement(out.dtype, ElementIn(out, k),
                   code * LoadElement(scales.dtype, ElementIn(scales, k / kGroupDepth)));
    }
    core.Release(codes.buffer);
    core.Release(scales.buffer);
    core.Store({kRows, {{row, 1}, {first, count}}}, out.buffer);
  }

  BoundKernel Bind(const Call& call) const override {
    if (launch_.block_dim == 0) return {};
    const auto p = Lower<QuantizedLookupProblem>(call);
    const GlobalTensors tensors = TensorsOf(p);
    const int64_t picks = p.indices->size, depth = p.out->size / picks;
    const auto run = [=, this, bits = p.table.bits()](Core& core) {
      const std::vector<int64_t> plan = ReadUnkeyedPlan(core);
      const int64_t groups = std::min(plan[1], CeilDiv(depth, kGroupDepth)),
                    tile = groups * kGroupDepth;
      QueueMaker queues(core);
      MakeQueues(queues, tensors, groups);
      const int64_t each = CeilDiv(picks, plan[0]),
                    end = std::min((core.index() + 1) * each, picks);
      const int64_t block =
          std::min(std::max<int64_t>(profile_.block_bytes / 4, 1), IndicesAtOnce());
      for (int64_t row = core.index() * each; row < end;) {
        const int64_t start = row - row % block, count = std::min(IndicesAtOnce(), end - start);
        VectorStep step;
        const Core::Operand& indices =
            step.Reads(core.Load(kIndices, {kIndices, start, count}), count);
        std::vector<int64_t> columns(step.Run(core, count, 1) ? count : 0);
        for (int64_t k = 0; k < std::ssize(columns); ++k)
          columns[k] = LoadInteger(indices.dtype, ElementIn(indices, k));
        core.Release(indices.buffer);
        for (; row < start + count; ++row) {
          for (int64_t first = 0; first < depth; first += tile) {
            Expand(core, bits, columns.empty() ? nullptr : &columns[row - start], row, first,
                   std::min(tile, depth - first));
          }
        }
      }
    };
    return {.tensors = tensors, .run = run, .grain = depth};
  }
};

}  // namespace

std::shared_ptr<Task> PlanLookup(const Call& call, const Settings& settings, Device& device) {
  return Plan<LookupTask>(call, settings, device);
}

}  // namespace opsnn::sim::scaled
