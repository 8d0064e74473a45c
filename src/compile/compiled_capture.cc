#include "compile/compiled_capture.h"

#include <unordered_map>

#include "backend/cpu/threads.h"
#include "engine/program.h"

namespace opsnn {
namespace {

constexpr Operator kCopy{{.name = "copy"}}, kFill{{.name = "fill"}}, kAction{{.name = "action"}};

struct Transfer final : Task {
  explicit Transfer(QueueAction to_queue) : submit(std::move(to_queue)) {}
  void Run(const Call& /*call*/, void* /*workspace*/) override {
    Fail(Fault::kInternal, "a transfer needs a queue");
  }
  void Explain(const Call& /*call*/, Json& /*explanation*/) override {}

  QueueAction submit;
};

bool IsTransfer(const Call& call) {
  return call.op == &kCopy || call.op == &kFill || call.op == &kAction;
}

// All that a node holds but its addresses, as bytes.
class Likeness {
 public:
  explicit Likeness(const Node& node) {
    const Call& call = node.call;
    Add(node.origin.name.data(), call.op->name.data(), call.op->lowering, call.param_count());
    Add(call.on, call.needed, call.used, call.written, call.may_widen);
    // The client sized the workspace for the node's own plan.
    Add(node.task != nullptr, node.task != nullptr ? node.task->WorkspaceBytes() : 0);
    // Each fused node has an operator of its own.
    call.op->program != nullptr ? AddProgram(*call.op->program) : Add(call.op);
    for (const int p : ParamsIn(call.op->sorts.attributes)) AddNumber(call.arguments[p]);
    for (const int p : ParamsIn(call.op->sorts.tensors)) Add(call.arguments[p].tensor_count);
    for (const Call::Argument& scalar : call.scalars) AddNumber(scalar);
    for (const int64_t integer : call.integers) Add(integer);
    for (const TensorView& view : call.tensors) {
      Add(view.dtype, view.was_rank_0, view.rank, view.offset, view.base == nullptr);
      for (int axis = 0; axis < view.rank; ++axis) Add(view.dims[axis], view.strides[axis]);
    }
  }

  std::string bytes;

 private:
  void Add(const auto&... each) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer stands for what it points to.
    (bytes.append(reinterpret_cast<const char*>(&each), sizeof each), ...);
  }

  void AddNumber(const Call::Argument& number) {
    Add(number.number, number.integer, number.scalar_dtype, number.value_count);
  }

  void AddProgram(const PointwiseProgram& program) {
    Add(program.input_count, program.steps.size(), program.outputs.size());
    for (const PointwiseProgram::Step& step : program.steps) {
      Add(step.op, step.on, step.coefficients, step.operands);
      for (const PointwiseProgram::Result& result : step.results) {
        Add(result.value, result.rounded_to);
      }
    }
    for (const int output : program.outputs) Add(output);
  }
};

}  // namespace

Node CopyNode(const CopyRegion& region) {
  const auto copy = [=](Queue& queue) { queue.Copy(region); };
  return {.call = {&kCopy}, .task = std::make_shared<Transfer>(copy)};
}

Node FillNode(void* to, uint8_t value, size_t count) {
  const auto fill = [=](Queue& queue) { queue.Fill(to, value, count); };
  return {.call = {&kFill}, .task = std::make_shared<Transfer>(fill)};
}

Node ActionNode(QueueAction action) {
  return {.call = {&kAction}, .task = std::make_shared<Transfer>(std::move(action))};
}

CompiledCapture::CompiledCapture(Graph captured, const Target& target) {
  RunPasses(captured, target);
  // Other devices keep state with a task while its work is under way.
  const bool may_share = target.device.kind() == DeviceKind::kCpu;
  std::unordered_map<std::string, int> known;
  for (Node& node : std::exchange(captured.nodes, {})) {
    const int next = static_cast<int>(calls_.size());
    const int call = may_share && !IsTransfer(node.call)
                         ? known.try_emplace(Likeness(node).bytes, next).first->second
                         : next;
    steps_.push_back({call, node.origin.node, node.workspace});
    for (const TensorView& view : node.call.tensors) addresses_.push_back(view.base);
    if (call != next) continue;
    calls_.push_back(node.call);
    captured.nodes.push_back(std::move(node));
  }

  distinct_ = std::make_shared<GraphTask>(std::move(captured), target);
  const Arena& arena = distinct_->arena();
  if (arena.bytes > 0) arena_ = target.device.Allocate(arena.bytes, false);
  const std::vector<Node>& nodes = distinct_->graph().nodes;
  for (size_t n = 0; n < nodes.size(); ++n) {
    // The queue may be another capture's, which then keeps this one's fused operators alive.
    const std::shared_ptr<Task> planned(distinct_, distinct_->planned()[n].task.get());
    tasks_.push_back(nodes[n].task != nullptr ? nodes[n].task : planned);
  }
  for (Step& step : steps_) {
    if (nodes[step.call].task == nullptr)
      step.workspace = arena_.get() + arena.workspaces[step.call];
  }
}

void CompiledCapture::SubmitTo(Queue& queue) {
  const uint64_t regions_before = cpu::RegionsOpened();
  const int team = has_many_regions_ ? cpu::ThreadLimit(distinct_->target().settings) : 1;
  cpu::KeepingTeam(team, [&] { SubmitSteps(queue); });
  has_many_regions_ = cpu::RegionsOpened() - regions_before > 2;
}

void CompiledCapture::SubmitSteps(Queue& queue) {
  auto address = addresses_.begin();
  for (const Step& step : steps_) {
    Call& call = calls_[step.call];
    for (TensorView& view : call.tensors) view.base = *address++;
    const std::shared_ptr<Task>& task = tasks_[step.call];
    NamingNode({step.node, distinct_->graph().nodes[step.call].origin.name}, [&] {
      IsTransfer(call) ? static_cast<Transfer&>(*task).submit(queue)
                       : queue.Launch(task, call, step.workspace);
    });
  }
}

}  // namespace opsnn
