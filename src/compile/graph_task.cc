#include "compile/graph_task.h"

#include <chrono>

#include "backend/cpu/threads.h"
#include "core/fork.h"
#include "engine/addresses.h"
#include "engine/separated_call.h"
#include "math/float_mode.h"
#include "registry/kernels.h"

namespace opsnn {
namespace {

std::byte* Aligned(void* workspace) {
  const auto address = std::bit_cast<uintptr_t>(workspace);
  return std::bit_cast<std::byte*>((address + kArenaAlignment - 1) &
                                   ~uintptr_t{kArenaAlignment - 1});
}

template <class Undo>
struct OnExit {
  Undo undo;
  ~OnExit() { undo(); }
};
template <class Undo>
OnExit(Undo) -> OnExit<Undo>;

}  // namespace

GraphTask::GraphTask(Graph graph, const Target& target)
    : target_(target),
      graph_(std::move(graph)),
      threads_(cpu::ThreadLimit(target.settings)),
      planned_(PlanNodes()),
      nanoseconds_(planned_.size()) {
  for (size_t n = 0; n < planned_.size(); ++n) {
    const bool has_own = graph_.nodes[n].task != nullptr;
    workspace_bytes_.push_back(has_own ? 0
                                       : static_cast<int64_t>(planned_[n].task->WorkspaceBytes()));
  }
  arena_ = PlanArena(graph_, workspace_bytes_, target.settings.enabled(Switch::kShareArena));
  if (!graph_.captured) idle_ = NewInstance(planned_);
}

std::vector<PlannedNode> GraphTask::PlanNodes() const {
  const OnExit restore{[before = cpu::SetThreadLimit(threads_)] { cpu::SetThreadLimit(before); }};
  std::vector<PlannedNode> planned;
  planned.reserve(graph_.nodes.size());
  for (const Node& node : graph_.nodes) planned.push_back(PlanNode(node, target_));
  return planned;
}

std::unique_ptr<GraphTask::Instance> GraphTask::NewInstance(
    const std::vector<PlannedNode>& planned) const {
  auto instance = std::make_unique<Instance>();
  instance->addresses.resize(graph_.buffers.size());
  instance->calls.reserve(planned.size());
  instance->tasks.reserve(planned.size());
  // A forked child plans for one thread, which may take larger blocks.
  uint64_t spare_bytes = 0;
  for (size_t n = 0; n < planned.size(); ++n) {
    instance->calls.push_back(graph_.nodes[n].call);
    const uint64_t bytes = instance->tasks.emplace_back(planned[n].task)->WorkspaceBytes();
    if (std::cmp_greater(bytes, workspace_bytes_[n])) spare_bytes = std::max(spare_bytes, bytes);
  }
  if (spare_bytes > 0) instance->spare = target_.device.Allocate(spare_bytes, false);
  return instance;
}

std::unique_ptr<GraphTask::Instance> GraphTask::TakeInstance() {
  if (const std::lock_guard lock(TableMutex()); idle_ != nullptr) {
    std::unique_ptr<Instance> taken = std::move(idle_);
    idle_ = std::move(taken->next);
    return taken;
  }
  const FloatMode mode(Subnormals::kKeep);
  return NewInstance(PlanNodes());
}

void GraphTask::Run(const Call& call, void* workspace) {
  const SeparatedCall separated(call);
  std::unique_ptr<Instance> instance = TakeInstance();
  const OnExit put_back{[&] {
    const std::lock_guard lock(TableMutex());
    instance->next = std::move(idle_);
    idle_ = std::move(instance);
  }};
  std::byte* const arena = Aligned(workspace);
  for (size_t b = 0; b < graph_.buffers.size(); ++b) {
    const Buffer& buffer = graph_.buffers[b];
    std::byte*& address = instance->addresses[b] = buffer.address;
    if (buffer.argument >= 0) address = DataOf(separated.get().tensors[buffer.argument]);
    if (buffer.is_temporary() && arena != nullptr) address = arena + arena_.buffers[b];
  }
  const uint64_t regions_before = cpu::RegionsOpened();
  cpu::KeepingTeam(instance->has_many_regions ? threads_ : 1, [&] { RunNodes(*instance, arena); });
  instance->has_many_regions = cpu::RegionsOpened() - regions_before > 2;
}

void GraphTask::RunNodes(Instance& instance, std::byte* arena) {
  using Clock = std::chrono::steady_clock;
  const bool timed = timed_.load(std::memory_order_relaxed);
  Clock::time_point last = timed ? Clock::now() : Clock::time_point();
  for (size_t n = 0; n < graph_.nodes.size(); ++n) {
    const Node& node = graph_.nodes[n];
    Call& placed = instance.calls[n];
    for (size_t i = 0; i < placed.tensors.size(); ++i) {
      const TensorView& view = node.call.tensors[i];
      if (view.base != nullptr) placed.tensors[i].base = instance.addresses[graph_.IndexOf(view)];
    }
    Task& task = *instance.tasks[n];
    const bool outgrown =
        instance.spare != nullptr && std::cmp_greater(task.WorkspaceBytes(), workspace_bytes_[n]);
    NamingNode(node.origin, [&] {
      if (placed.op->plugin != nullptr) CheckAddresses(placed, MissingData::kRefuse);
      task.Run(placed, outgrown ? instance.spare.get() : arena + arena_.workspaces[n]);
    });
    if (!timed) continue;
    const Clock::time_point start = std::exchange(last, Clock::now());
    nanoseconds_[n] += std::chrono::nanoseconds(last - start).count();
  }
}

void GraphTask::TakeTimes(std::span<double> seconds) {
  timed_ = true;
  for (size_t n = 0; n < nanoseconds_.size(); ++n) {
    seconds[graph_.nodes[n].origin.node] += 1e-9 * static_cast<double>(nanoseconds_[n].exchange(0));
  }
}

double GraphTask::Flops(const Call& /*call*/) const {
  double flops = 0;
  for (size_t n = 0; n < planned_.size(); ++n) {
    flops += FlopsOf(graph_.nodes[n].call, *planned_[n].task);
  }
  return flops;
}

void GraphTask::Explain(const Call& /*call*/, Json& explanation) {
  if (planned_.empty()) {
    explanation.Add("isa", NameOf(target_.settings.isa))
        .Add("plan", Json::Object().Add("threads", 1))
        .Add("notes", Json::Array().Add("There is nothing to compute."))
        .Add("cores", Json::Array());
    return;
  }
  explanation.Add("steps",
                  Json::Array(graph_.nodes, [](const Node& node) { return node.call.op->name; }));
  planned_.back().task->Explain(graph_.nodes.back().call, explanation);
}

void GraphTask::Override(std::string_view field, int64_t value) {
  if (planned_.size() == 1) return planned_.front().task->Override(field, value);
  Refuse(field, ": expected a call of one kernel on sim, given a composite, whose plans are fixed");
}

}  // namespace opsnn
