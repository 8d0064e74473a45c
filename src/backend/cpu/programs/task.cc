#include "backend/cpu/task.h"

#include <numeric>
#include <utility>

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

using ProgramAxes = Axes<kMaxProgramTensors>;
using ProgramSheets = Sheets<kMaxProgramTensors>;

// Whole blocks of the runner's on every instruction set.
constexpr int64_t kBlockElements = 128;

// A copy of a repeated row stays in the cache if it is no longer than this, and pays if it is read
// this many times.
constexpr int64_t kMostCopiedElements = 8192;
constexpr int64_t kLeastUsesOfCopy = 8;

// In the order of the first output's memory.
ProgramAxes AxesOf(const Call& call) {
  const std::span<const TensorView> tensors = ProgramTensors(call);
  const int model = call.op->program->input_count;
  ProgramAxes axes;
  ProgramAxes::Offsets strides{};
  for (int axis = tensors[model].rank - 1; axis >= 0 && tensors[model].size > 0; --axis) {
    for (size_t t = 0; t < tensors.size(); ++t) strides[t] = tensors[t].strides[axis];
    axes.Add(tensors[model].dims[axis], strides);
  }
  axes.SortBy(model);
  axes.Merge();
  return axes;
}

// How the tensors are walked. An input that is one row over and over, like a bias, may be read from
// a copy in fp32 that each thread makes. That converts it only once. If the other tensors are
// dense, the copy also repeats the row, so that short or odd rows join into long ones of whole
// blocks.
struct Walk {
  Walk(const Call& call, int threads)
      : axes(AxesOf(call)), row(axes[0]), tensors(ProgramTensors(call).size()) {
    std::ranges::transform(ProgramTensors(call), dtypes, &TensorView::dtype);
    ChooseCopies(std::min(kMostCopiedElements, axes.size() / threads / kLeastUsesOfCopy));
    for (size_t t = 0; t < tensors; ++t) {
      lanes[t] = {(copied >> t & 1U) != 0 ? kFloat32 : dtypes[t], axes[0].strides[t]};
    }
  }

  void ChooseCopies(int64_t longest) {
    if (axes.rank() == 1 || row.size > longest) return;
    uint32_t repeated = 0, converted = 0;
    bool others_dense = axes.rank() == 2;
    for (size_t t = 0; t < tensors; ++t) {
      bool repeats = row.strides[t] != 0;
      for (int k = 1; k < axes.rank(); ++k) repeats &= axes[k].strides[t] == 0;
      if (repeats) repeated |= 1U << t;
      if (repeats && (dtypes[t] != kFloat32 || row.strides[t] != 1)) converted |= 1U << t;
      others_dense &= repeats || axes[1].strides[t] == row.size * row.strides[t];
    }
    const int64_t joined = std::lcm(row.size, 2 * kBlockElements);
    const bool joins = others_dense && joined > row.size && joined <= longest;
    copied = joins ? repeated : converted;
    if (copied == 0) return;

    ProgramAxes::Offsets across = row.strides;
    for (const int t : ParamsIn(copied)) across[t] = 1;
    const int64_t rows_in_one = joins ? joined / row.size : 1;
    const ProgramAxes given = std::exchange(axes, {});
    axes.Add(row.size * rows_in_one, across);
    for (int k = 1; k < given.rank(); ++k) {
      axes.Add(CeilDiv(given[k].size, rows_in_one), Advanced({}, given[k].strides, rows_in_one));
    }
  }

  ProgramAxes axes;       // The last row may be cut short.
  ProgramAxes::Axis row;  // As the tensors have it.
  size_t tensors;
  uint32_t copied = 0;
  DType dtypes[kMaxProgramTensors];
  ProgramLane lanes[kMaxProgramTensors];
};

class ProgramTask final : public CpuTask {
 public:
  ProgramTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        size_(ProgramTensors(call).back().size),
        split_(SplitEvenly(CeilDiv(size_, kBlockElements),
                           kCpuMinBlocksPerThread * kCpuBlockElements / kBlockElements, team_)),
        walk_(call, split_.parts),
        sheets_(walk_.axes),
        runner_(*call.op->program, {walk_.lanes, walk_.tensors}, settings.isa),
        copy_bytes_(RoundUp(sheets_.across().size * SizeOf(kFloat32), kCacheLine)) {
    scratch_bytes_ = split_.parts * std::popcount(walk_.copied) * copy_bytes_;
    int64_t bytes = 0;
    for (const TensorView& tensor : ProgramTensors(call)) {
      bytes += std::min(size_, tensor.highest - tensor.lowest + 1) * SizeOf(tensor.dtype);
    }
    traffic_.prefetch = settings.enabled(Switch::kPrefetch) && bytes >= kCpuPrefetchBytes;
    traffic_.streaming = StreamsOut(settings, size_ * SizeOf(ProgramTensors(call).back().dtype));
  }

  double Flops(const Call& call) const override {
    return static_cast<double>(size_) * FlopsOf(*call.op->program);
  }

 private:
  using Starts = std::array<std::byte*, kMaxProgramTensors>;

  void Compute(const Call& call, std::byte* scratch) override {
    if (size_ == 0) return;
    // What the other threads need from this one lies together, in few cache lines.
    Starts starts{};
    std::ranges::transform(ProgramTensors(call), starts.begin(), &TensorView::data);
    InParallel(split_, [this, scratch, starts](int part, int64_t first, int64_t end) {
      RunPart(starts, first * kBlockElements, std::min(end * kBlockElements, size_),
              scratch + part * (scratch_bytes_ / split_.parts));
    });
  }

  void RunPart(Starts starts, int64_t first, int64_t end, std::byte* scratch) const {
    for (const int t : ParamsIn(walk_.copied)) {
      const Mover mover(settings_);
      const int64_t columns = walk_.row.size;
      const Target copy{scratch, kFloat32, 1, columns};
      mover.Copy({starts[t], walk_.dtypes[t], walk_.row.strides[t]}, copy, 1, columns);
      mover.Copy({scratch, kFloat32}, copy.At(1, 0), sheets_.across().size / columns - 1, columns);
      starts[t] = scratch;
      scratch += copy_bytes_;
    }
    sheets_.ForEach(first, end, [&](const auto& offsets, int64_t rows, int64_t columns) {
      ProgramRows at[kMaxProgramTensors];
      for (size_t t = 0; t < walk_.tensors; ++t) {
        const int size = SizeOf(walk_.lanes[t].dtype);
        at[t] = {starts[t] + offsets[t] * size, sheets_.down().strides[t] * size};
      }
      runner_.Run({at, walk_.tensors}, rows, columns, traffic_);
    });
    if (traffic_.streaming) CopyLoopsFor(settings_.isa).fence();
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
  EvenSplit split_;
  Walk walk_;
  ProgramSheets sheets_;
  ProgramRunner runner_;
  int64_t copy_bytes_;
  ProgramTraffic traffic_;
};

}  // namespace

std::shared_ptr<Task> PlanProgram(const Call& call, const Settings& settings, Device& device) {
  return Plan<ProgramTask>(call, settings, device);
}

}  // namespace opsnn::cpu
