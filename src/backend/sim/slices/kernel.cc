#include "backend/sim/slices/kernel.h"

#include <cstring>

#include "backend/cpu/device.h"
#include "backend/sim/kernel_parts.h"
#include "backend/sim/slices/plan.h"
#include "backend/sim/task.h"

namespace opsnn::sim::slices {
namespace {

// The CPU's kernels on one thread, which stand for the vector unit.
class VectorUnit {
 public:
  VectorUnit(Planner* plan, Settings settings) : plan_(plan), settings_(std::move(settings)) {
    settings_.disabled |= uint64_t{1} << static_cast<int>(Switch::kThreads);
    settings_.trace = nullptr;
  }

  void Run(const Call& call, std::vector<std::byte>& scratch) const {
    const std::shared_ptr<Task> task = plan_(call, settings_, cpu::TheDevice());
    if (scratch.size() < task->WorkspaceBytes()) scratch.resize(task->WorkspaceBytes());
    task->Run(call, scratch.data());
  }

 private:
  Planner* plan_;
  Settings settings_;
};

// Box number `index` of those of `steps` that cover `whole`.
Ranges BoxIn(const Ranges& whole, const Counts& steps, int64_t index) {
  Ranges box;
  for (int a = kMostSliceAxes - 1; a >= 0; --a) {
    const int64_t count = CeilDiv(whole[a].count, steps[a]), first = index % count * steps[a];
    box[a] = {whole[a].first + first, std::min(steps[a], whole[a].count - first)};
    index /= count;
  }
  return box;
}

// One core's run.
class SlicePass final : public Tile {
 public:
  SlicePass(Core& core, const Slicing& slicing, const SlicePlan& plan, const VectorUnit& unit)
      : core_(core), slicing_(slicing), plan_(plan), unit_(unit) {
    views.resize(slicing.operands.size());
    for (size_t k = 0; k < slicing.operands.size(); ++k) {
      const GlobalTensor& tensor = slicing.operands[k].tensor;
      slots_.push_back({core.local().MakeQueue(
          tensor.name, tensor.dtype, plan.ElementsOf(slicing, k), plan.DepthOf(slicing, k))});
    }
    if (slicing.work_bytes > 0) core.local().MakeQueue("work", kUint8, slicing.work_bytes, 1);
    if (const int64_t bytes = plan.CarryBytes(slicing); bytes > 0)
      carry_ = core.local().Acquire(core.local().MakeQueue("carry", kUint8, bytes, 1));
  }

  void StartSums() {
    for (size_t k = 0; k < slots_.size(); ++k) {
      const GlobalTensor& tensor = slicing_.operands[k].tensor;
      if (slicing_.operands[k].is_sum)
        core_.Store(BoxOf(k), Zeros(slots_[k].queue, tensor, tensor.size()));
    }
  }

  void RunShare() {
    Ranges all;
    for (int a = 0; a < kMostSliceAxes; ++a) all[a] = {0, plan_.sizes[a]};
    const Interval blocks = ShareOf(slots_.empty() ? 0 : plan_.block_count());
    for (int64_t b = blocks.first; b < blocks.end(); ++b) {
      const Ranges block = BoxIn(all, plan_.block, b);
      Counts sizes;
      for (int a = 0; a < kMostSliceAxes; ++a) sizes[a] = block[a].count;
      Open(block, true);
      for (int64_t t = 0; t < CountBoxes(sizes, plan_.tile); ++t) {
        ranges = BoxIn(block, plan_.tile, t);
        Open(ranges, false);
        Compute();
        Close(false);
      }
      Close(true);
    }
    for (size_t k = 0; k < slicing_.cleared.size(); ++k) Clear(static_cast<int>(slots_.size() + k));
  }

 private:
  struct Slot {
    int64_t queue;
    std::optional<Buffer> buffer = {};
    Ranges ranges = {};  // The slices that the buffer is for.
  };

  Interval ShareOf(int64_t count) const {
    const int64_t each = count / plan_.cores, more = count % plan_.cores, index = core_.index();
    return {index * each + std::min(index, more), each + (index < more ? 1 : 0)};
  }

  GlobalBox BoxOf(size_t k) const {
    const Operand& operand = slicing_.operands[k];
    GlobalBox box(static_cast<int>(k));
    for (const Dim& dim : operand.dims) {
      const Interval needed = dim.Needed(slots_[k].ranges);
      const Interval moved = operand.is_read() ? needed : dim.Own(slots_[k].ranges);
      box.Add(
          {moved.first, moved.count, 1, moved.first - needed.first, needed.end() - moved.end()});
    }
    return box;
  }

  // An input stays in the buffer for as long as the tiles need the same part of it.
  void Open(const Ranges& next, bool held) {
    for (size_t k = 0; k < slots_.size(); ++k) {
      const Operand& operand = slicing_.operands[k];
      Slot& slot = slots_[k];
      if (plan_.Holds(k) != held) continue;
      if (slot.buffer) {
        const auto stays = [&](const Dim& dim) {
          return dim.Needed(next) == dim.Needed(slot.ranges);
        };
        if (std::ranges::all_of(operand.dims, stays)) continue;
        core_.Release(*slot.buffer);
      }
      slot.ranges = next;
      slot.buffer =
          operand.is_read() ? core_.Load(slot.queue, BoxOf(k)) : core_.local().Acquire(slot.queue);
    }
  }

  void Close(bool held) {
    for (size_t k = 0; k < slots_.size(); ++k) {
      const Operand& operand = slicing_.operands[k];
      Slot& slot = slots_[k];
      if (plan_.Holds(k) != held || operand.is_read()) continue;
      bool is_last = true;
      for (int a = 0; a < kMostSliceAxes; ++a)
        is_last &= slot.ranges[a].end() == plan_.sizes[a] || operand.Follows(a);
      if (is_last || operand.is_sum) {
        core_.Store(BoxOf(k), slot.buffer.value(),
                    operand.is_sum ? Merge::kAtomicAdd : Merge::kReplace);
      } else {
        core_.Release(slot.buffer.value());
      }
      slot.buffer.reset();
    }
  }

  void Compute() {
    touched_.clear();
    double operations = 0;
    for (size_t k = 0; k < slots_.size(); ++k) {
      const Operand& operand = slicing_.operands[k];
      int64_t dims[kMaxRank], strides[kMaxRank], stride = 1, offset = 0;
      for (size_t d = operand.dims.size(); d-- > 0;) {
        const Interval part = operand.dims[d].Needed(ranges);
        const Interval all = operand.dims[d].Needed(slots_[k].ranges);
        dims[d] = part.count;
        strides[d] = stride;
        offset += (part.first - all.first) * stride;
        stride *= all.count;
      }
      TensorView& view = views[k];
      static_cast<void>(
          Describe(view, operand.tensor.dtype, {dims, operand.dims.size()}, strides, 0, nullptr));
      touched_.push_back({slots_[k].buffer.value().From(offset), !operand.is_read(),
                          view.size > 0 ? view.highest + 1 : 0});
      operations += static_cast<double>(view.size) * operand.operations;
    }
    if (carry_) touched_.push_back({*carry_, true, plan_.CarryBytes(slicing_)});
    core_.Compute(touched_, static_cast<int64_t>(operations), 1);
    if (!core_.machine().with_data) return;
    for (size_t k = 0; k < slots_.size(); ++k) {
      views[k].base = touched_[k].data;
      if (TensorView* argument = slicing_.operands[k].argument) *argument = views[k];
    }
    if (carry_) carry = touched_.back().data;
    slicing_.compute(*this);
  }

  void Run(const AnyLowering& lowering) const override {
    Operator part = *slicing_.call.op;
    part.lowering = &lowering;
    unit_.Run({.op = &part, .tensors = views}, core_.machine().host_scratch);
  }

  Buffer Zeros(int64_t queue, const GlobalTensor& tensor, int64_t count) {
    Core::Operand zeros{core_.local().Acquire(queue), true};
    if (core_.Compute({&zeros, 1}, count, 1))
      std::memset(zeros.data, 0, count * SizeOf(tensor.dtype));
    return zeros.buffer;
  }

  void Clear(int number) {
    const GlobalTensor& tensor = core_.tensor(number);
    const int64_t step = ZeroBytes(core_.machine().profile) / SizeOf(tensor.dtype);
    const Interval share = ShareOf(CeilDiv(tensor.size(), step));
    if (share.count == 0) return;
    const int64_t queue = core_.local().MakeQueue(tensor.name, tensor.dtype, step, 1);
    const Buffer buffer = core_.Passed(Zeros(queue, tensor, step));
    for (int64_t first = share.first * step; first < share.end() * step; first += step)
      core_.CopyOut({number, first, std::min(step, tensor.size() - first)}, buffer);
  }

  Core& core_;
  const Slicing& slicing_;
  const SlicePlan& plan_;
  const VectorUnit& unit_;
  std::vector<Slot> slots_;
  std::optional<Buffer> carry_;
  std::vector<Core::Operand> touched_;
};

bool WritesElements(const Call& call) {
  for (const int p : ParamsIn(call.written)) {
    for (const TensorView& view : call.tensors_of(p)) {
      if (view.size > 0) return true;
    }
  }
  return false;
}

class SlicedTask final : public SimulatedTask {
 public:
  SlicedTask(const Call& call, const Settings& settings, Device& device, void (*describe)(Slicing&),
             Planner* on_cpu)
      : SimulatedTask(settings, device), describe_(describe), unit_(on_cpu, settings) {
    if (!WritesElements(call)) return;
    Slicing slicing(call);
    describe(slicing);
    plan_ = PlanSlices(slicing, profile_, BufferCount());
    launch_ = Launch(plan_.Entries(slicing, profile_), plan_.cores);
    std::string held;
    for (size_t k = slicing.operands.size(); k-- > 0;) {
      const Operand& operand = slicing.operands[k];
      flops_ += static_cast<double>(operand.tensor.size()) * operand.operations;
      if (plan_.Holds(k)) held = Concat(operand.tensor.name, held.empty() ? "" : ", ", held);
      has_sums_ |= operand.is_sum;
      if (operand.is_read()) continue;
      grain_ = 1;
      for (const Dim& dim : operand.dims) grain_ *= slicing.MostRoom(dim, plan_.block);
    }
    if (has_sums_ && !settings.enabled(Switch::kAtomicAdd))
      Fail(Fault::kUnsupported, "its tiles add to one result, and atomic_add is disabled");
    if (held.empty()) return;
    launch_.notes.push_back(
        Concat("These are thin, and move once for each block of tiles: ", held, "."));
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  int64_t CoresOfPlan() const override { return plan_.With(launch_.Values()).cores; }

  BoundKernel Bind(const Call& call) const override {
    if (!WritesElements(call)) return {};
    const auto slicing = std::make_shared<Slicing>(call);
    describe_(*slicing);
    BoundKernel kernel{.grain = grain_};
    for (const Operand& operand : slicing->operands) kernel.tensors.push_back(operand.tensor);
    for (const GlobalTensor& tensor : slicing->cleared) kernel.tensors.push_back(tensor);
    if (has_sums_) kernel.stages = {"start the sums", "slices"};
    kernel.run = [this, slicing](Core& core) {
      const SlicePlan plan = plan_.With(ReadUnkeyedPlan(core));
      const bool starts_sums = has_sums_ && core.stage() == 0;
      if (core.index() >= (starts_sums ? 1 : plan.cores)) return;
      SlicePass pass(core, *slicing, plan, unit_);
      starts_sums ? pass.StartSums() : pass.RunShare();
    };
    return kernel;
  }

  // A tile would count the place of bad data from its own start, so the CPU's kernel words the
  // refusal, which it does before it writes. It also checks a call that has no results.
  void RunWithData(const Call& call, void* workspace) override {
    std::vector<std::byte> scratch;
    if (!WritesElements(call)) return unit_.Run(call, scratch);
    try {
      SimulatedTask::RunWithData(call, workspace);
    } catch (const Error& error) {
      if (error.fault() == Fault::kInvalid) unit_.Run(call, scratch);
      throw;
    }
  }

  void (*describe_)(Slicing&);
  VectorUnit unit_;
  SlicePlan plan_ = {};
  int64_t grain_ = 1;  // The results of a block of the planner's own plan.
  double flops_ = 0;
  bool has_sums_ = false;
};

}  // namespace

std::shared_ptr<Task> PlanSliced(const Call& call, const Settings& settings, Device& device,
                                 void (*describe)(Slicing&), Planner* on_cpu) {
  return std::make_shared<SlicedTask>(call, settings, device, describe, on_cpu);
}

}  // namespace opsnn::sim::slices
