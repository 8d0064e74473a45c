#include "backend/cpu/task.h"

#include "backend/cpu/mover.h"
#include "backend/cpu/programs/kernels.h"
#include "backend/cpu/programs/runner.h"
#include "core/shape.h"
#include "core/text.h"
#include "engine/fused.h"
#include "engine/sheets.h"
#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

using ProgramSheets = Sheets<kMaxProgramTensors>;

// In the order of the first output's memory.
ProgramSheets SheetsOf(const Call& call) {
  const std::span<const TensorView> tensors = ProgramTensors(call);
  const int model = call.op->program->input_count;
  Axes<kMaxProgramTensors> axes;
  ProgramSheets::Offsets strides{};
  for (int axis = tensors[model].rank - 1; axis >= 0 && tensors[model].size > 0; --axis) {
    for (size_t t = 0; t < tensors.size(); ++t) strides[t] = tensors[t].strides[axis];
    axes.Add(tensors[model].dims[axis], strides);
  }
  axes.SortBy(model);
  axes.Merge();
  return ProgramSheets(axes);
}

ProgramRunner RunnerOf(const Call& call, const ProgramSheets& sheets, Isa isa) {
  const std::span<const TensorView> tensors = ProgramTensors(call);
  ProgramLane lanes[kMaxProgramTensors];
  for (size_t t = 0; t < tensors.size(); ++t) {
    lanes[t] = {tensors[t].dtype, sheets.across().strides[t]};
  }
  return {*call.op->program, {lanes, tensors.size()}, isa};
}

class ProgramTask final : public CpuTask {
 public:
  ProgramTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        size_(ProgramTensors(call).back().size),
        sheets_(SheetsOf(call)),
        runner_(RunnerOf(call, sheets_, settings.isa)),
        split_(SplitEvenly(CeilDiv(size_, kBlockElements),
                           kCpuMinBlocksPerThread * kCpuBlockElements / kBlockElements, team_)) {
    int64_t bytes = 0;
    for (const TensorView& tensor : ProgramTensors(call)) {
      bytes += std::min(size_, tensor.highest - tensor.lowest + 1) * SizeOf(tensor.dtype);
    }
    traffic_.prefetch = settings.enabled(Switch::kPrefetch) && bytes >= kCpuPrefetchBytes;
    traffic_.streaming = StreamsOut(settings, size_ * SizeOf(ProgramTensors(call).back().dtype));
  }

  double Flops(const Call& call) const override {
    int flops = 0;
    for (const PointwiseProgram::Step& step : call.op->program->steps) {
      if (!IsCopy(*step.op)) flops += step.op->count_flops(step.on);
    }
    return static_cast<double>(size_) * flops;
  }

 private:
  // Whole blocks of the runner's on every instruction set.
  static constexpr int64_t kBlockElements = 128;

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    if (size_ == 0) return;
    const std::span<const TensorView> tensors = ProgramTensors(call);
    const auto run = [&](const ProgramSheets::Offsets& offsets, int64_t rows, int64_t columns) {
      ProgramRows starts[kMaxProgramTensors];
      for (size_t t = 0; t < tensors.size(); ++t) {
        starts[t] = {ElementAt(tensors[t], offsets[t]),
                     sheets_.down().strides[t] * SizeOf(tensors[t].dtype)};
      }
      runner_.Run({starts, tensors.size()}, rows, columns, traffic_);
    };
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      sheets_.ForEach(first * kBlockElements, std::min(end * kBlockElements, size_), run);
      if (traffic_.streaming) CopyLoopsFor(settings_.isa).fence();
    });
  }

  Description Describe(const Call& call) const override {
    std::string steps;
    for (const PointwiseProgram::Step& step : call.op->program->steps) {
      steps += Concat(steps.empty() ? "" : ", ", step.op->name);
    }
    return {Json::Object()
                .Add("steps", call.op->program->steps.size())
                .Add("rowElements", sheets_.across().size)
                .Add("blockElements", kBlockElements),
            {Concat("One pass applies these to each element: ", steps, ".")},
            split_};
  }

  int64_t size_;
  ProgramSheets sheets_;
  ProgramRunner runner_;
  EvenSplit split_;
  ProgramTraffic traffic_;
};

}  // namespace

std::shared_ptr<Task> PlanProgram(const Call& call, const Settings& settings, Device& device) {
  return Plan<ProgramTask>(call, settings, device);
}

}  // namespace opsnn::cpu
