// Nodes are taken in order. A pointwise one joins the group that it last depends on, or else the
// one just before it, and otherwise starts a group of its own.
#include <numeric>

#include "compile/draft.h"
#include "engine/fused.h"

namespace opsnn {
namespace {

class Fuser {
 public:
  Fuser(Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        uses_(CountUses(graph)),
        // A capture must keep its bits. A sum through a prologue is cut at other places, and on sim
        // so is one with an epilogue.
        stores_(target.settings.enabled(Switch::kFuseStores) &&
                !(graph.captured && target.device.kind() == DeviceKind::kSim)),
        loads_(target.settings.enabled(Switch::kFuseLoads) && !graph.captured),
        last_write_(graph.buffers.size(), -1),
        last_access_(graph.buffers.size(), -1) {
    for (int n = 0; n < std::ssize(graph.nodes); ++n) {
      is_step_.push_back(CanBeStep(CallOf(n)) && ResultOf(n).size > 0);
    }
  }

  void Run() {
    for (const int n : Schedule()) Place(n);
    std::vector<Node> fused;
    fused.reserve(groups_.size());
    for (const Group& group : groups_) Emit(group, fused);
    graph_.nodes = std::move(fused);
  }

 private:
  struct Group {
    int head = -1;  // A node that is no step. Any steps are its epilogue.
    std::vector<int> steps;
    std::optional<ProgramDraft> draft;  // While more steps may join.
  };

  const Call& CallOf(int n) const { return graph_.nodes[n].call; }
  const TensorView& ResultOf(int n) const {
    return CallOf(n).tensor(std::countr_zero(CallOf(n).written), 0);
  }

  // The only node that reads a step's result, if that node could absorb the step.
  int SoleConsumer(int n) const {
    if (!is_step_[n] || !std::has_single_bit(CallOf(n).written)) return -1;
    const TensorView& result = ResultOf(n);
    if (!IsSingleValue(graph_, uses_, result)) return -1;
    const Uses& uses = uses_[graph_.IndexOf(result)];
    if (uses.reads != 1) return -1;
    const int reader = uses.last_reader;
    const bool absorbs = is_step_[reader] ? ResultOf(reader).size == result.size
                                          : loads_ && TakesPrologue(CallOf(reader));
    return absorbs ? reader : -1;
  }

  // The only node that reads a product or a convolution, if it is a step and only smaller steps
  // come between. Those make its other operands, such as a batch norm's scale and shift.
  int FirstOfEpilogue(int n) const {
    if (!stores_ || graph_.captured || is_step_[n] || !TakesEpilogue(CallOf(n))) return -1;
    const TensorView& result = ResultOf(n);
    if (!IsSingleValue(graph_, uses_, result)) return -1;
    const Uses& uses = uses_[graph_.IndexOf(result)];
    if (uses.reads != 1 || !is_step_[uses.last_reader]) return -1;
    for (int between = n + 1; between < uses.last_reader; ++between) {
      if (!is_step_[between] || ResultOf(between).size >= result.size) return -1;
    }
    return uses.last_reader;
  }

  // Delays each such node until just before its reader, unless its inputs change on the way.
  std::vector<int> Schedule() const {
    const int count = static_cast<int>(graph_.nodes.size());
    std::vector<int> order(count), next_write(graph_.buffers.size(), count);
    std::iota(order.begin(), order.end(), 0);
    std::vector<int> due = order;
    for (int n = count - 1; n >= 0; --n) {
      int deadline = count;
      ForEachTensor(CallOf(n), [&](const TensorView& view, bool reads, bool /*writes*/) {
        if (reads) deadline = std::min(deadline, next_write[graph_.IndexOf(view)]);
      });
      ForEachTensor(CallOf(n), [&](const TensorView& view, bool /*reads*/, bool writes) {
        if (writes) next_write[graph_.IndexOf(view)] = n;
      });
      const int consumer = SoleConsumer(n);
      if (consumer >= 0 && due[consumer] <= deadline) due[n] = due[consumer];
      if (const int first = FirstOfEpilogue(n); first >= 0 && first <= deadline) due[n] = first;
    }
    std::ranges::stable_sort(order, {}, [&](int n) { return due[n]; });
    return order;
  }

  void Place(int n) {
    int group = is_step_[n] ? Join(n) : -1;
    if (group < 0) {
      if (loads_ && !is_step_[n] && TakesPrologue(CallOf(n))) FusePrologue(n);
      group = static_cast<int>(groups_.size());
      Start(n, groups_.emplace_back());
    }
    ForEachTensor(CallOf(n), [&](const TensorView& view, bool /*reads*/, bool writes) {
      const int buffer = graph_.IndexOf(view);
      last_access_[buffer] = std::max(last_access_[buffer], group);
      if (writes) last_write_[buffer] = group;
    });
  }

  // Returns the group that took the step, or -1.
  int Join(int n) {
    int earliest = -1;
    ForEachTensor(CallOf(n), [&](const TensorView& view, bool /*reads*/, bool writes) {
      earliest = std::max(earliest, (writes ? last_access_ : last_write_)[graph_.IndexOf(view)]);
    });
    const int previous = static_cast<int>(groups_.size()) - 1;
    if (graph_.captured) earliest = previous;
    for (const int g : {earliest, previous}) {
      if (g < 0 || !groups_[g].draft) continue;
      // A product gains nothing from steps that do not need it.
      if (g != earliest && groups_[g].head >= 0) continue;
      if (groups_[g].draft->Add(CallOf(n))) {
        groups_[g].steps.push_back(n);
        return g;
      }
      if (earliest == previous) break;
    }
    return -1;
  }

  void Start(int n, Group& group) const {
    if (is_step_[n] && group.draft.emplace(graph_, uses_, ResultOf(n).shape()).Add(CallOf(n))) {
      group.steps = {n};
      return;
    }
    group = {n};
    if (stores_ && !is_step_[n] && TakesEpilogue(CallOf(n)) && !WritesWhatItReads(CallOf(n))) {
      group.draft.emplace(graph_, uses_, ResultOf(n).shape(), &CallOf(n));
    }
  }

  static bool WritesWhatItReads(const Call& call) {
    const TensorView& result = call.tensor(std::countr_zero(call.written), 0);
    bool same = false;
    ForEachTensor(call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      same |= reads && SameView(view, result);
    });
    return same;
  }

  // Moves into a reduction's load the group that computes one of its inputs and nothing else.
  void FusePrologue(int n) {
    Node& node = graph_.nodes[n];
    std::optional<FusedCall> fused;
    ForEachTensor(node.call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      const int buffer = graph_.IndexOf(view), g = last_write_[buffer];
      if (fused || !reads || g < 0 || !graph_.BufferOf(view).is_temporary()) return;
      Group& group = groups_[g];
      if (group.head >= 0 || !group.draft) return;
      std::optional<ProgramDraft::Finished> done = group.draft->FinishFor(view);
      if (!done) return;
      for (const TensorView& input : done->inputs) {
        if (last_write_[graph_.IndexOf(input)] >= g || Writes(node.call, input)) return;
      }
      fused = WithPrologue(node.call, view, std::move(done->program), done->inputs);
      if (fused && !Adopts(*fused, n, group.steps)) fused.reset();
      if (fused) group = {};
    });
    if (fused) node = {std::move(fused->call), node.origin, std::move(fused->op)};
  }

  // `head` is the node that takes the steps in, if any does.
  bool Adopts(const FusedCall& fused, int head, std::span<const int> steps) const {
    std::vector<const Call*> parts;
    parts.reserve(steps.size() + 1);
    if (head >= 0) parts.push_back(&CallOf(head));
    for (const int n : steps) parts.push_back(&CallOf(n));
    return target_.Adopts(fused.call, parts);
  }

  bool Writes(const Call& call, const TensorView& other) const {
    bool found = false;
    ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool writes) {
      found |= writes && graph_.IndexOf(view) == graph_.IndexOf(other);
    });
    return found;
  }

  void Emit(const Group& group, std::vector<Node>& nodes) {
    if (group.head < 0 && group.steps.empty()) return;
    const int first = group.head >= 0 ? group.head : group.steps.front();
    if (group.steps.size() + (group.head >= 0 ? 1 : 0) == 1) {
      return nodes.push_back(std::move(graph_.nodes[first]));
    }
    ProgramDraft::Finished done = group.draft->Finish();
    if (done.outputs.empty()) return;
    std::optional<FusedCall> fused =
        group.head >= 0
            ? WithEpilogue(CallOf(first), std::move(done.program), done.inputs, done.outputs)
            : ProgramCall(std::move(done.program), done.inputs, done.outputs);
    if (fused && Adopts(*fused, group.head, group.steps)) {
      return nodes.push_back(
          {std::move(fused->call), graph_.nodes[first].origin, std::move(fused->op)});
    }
    if (group.head < 0) {
      for (const int n : group.steps) nodes.push_back(std::move(graph_.nodes[n]));
      return;
    }
    // The kernels declined the epilogue, and its steps follow by themselves.
    nodes.push_back(std::move(graph_.nodes[first]));
    Group rest;
    for (const int n : group.steps) {
      if (rest.draft && rest.draft->Add(CallOf(n))) {
        rest.steps.push_back(n);
      } else {
        Emit(std::exchange(rest, {}), nodes);
        Start(n, rest);
      }
    }
    Emit(rest, nodes);
  }

  Graph& graph_;
  const Target& target_;
  const std::vector<Uses> uses_;
  const bool stores_, loads_;
  std::vector<bool> is_step_;
  std::vector<Group> groups_;
  std::vector<int> last_write_, last_access_;  // By buffer: a group.
};

}  // namespace

void FusePointwise(Graph& graph, const Target& target) { Fuser(graph, target).Run(); }

}  // namespace opsnn
