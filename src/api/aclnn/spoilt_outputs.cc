#include "api/aclnn/spoilt_outputs.h"

#include "core/overlap.h"

namespace opsnn {
namespace {

class DiscardingTask final : public Task {
 public:
  DiscardingTask(ParamMask outputs, std::shared_ptr<Task> task)
      : outputs_(outputs), task_(std::move(task)) {}

  uint64_t WorkspaceBytes() const override { return task_->WorkspaceBytes(); }
  void Explain(const Call& call, Json& explanation) override { task_->Explain(call, explanation); }

  // The views keep their strides, and so the plan still holds.
  void Run(const Call& call, void* workspace) override {
    Call diverted = call;
    std::vector<std::vector<std::byte>> sinks;
    for (const int p : ParamsIn(outputs_)) {
      TensorView& view = diverted.tensors_of(p)[0];
      view.base = sinks.emplace_back(view.end_address() - view.begin_address()).data();
      view.offset -= view.lowest;
      view.highest -= view.lowest;
      view.lowest = 0;
    }
    task_->Run(diverted, workspace);
  }

 private:
  ParamMask outputs_;
  std::shared_ptr<Task> task_;
};

}  // namespace

bool IsSpoilt(const Call& call, int p) {
  const auto may_overlap = [&](int q) {
    return call.param(q).sharing == Param::Sharing::kAnyOverlap;
  };
  if (!may_overlap(p)) return false;
  for (const int q : ParamsIn(call.written & ~BitOf(p))) {
    if (may_overlap(q) && SharesMemory(call.tensor(p, 0), call.tensor(q, 0)) == Overlap::kYes)
      return true;
  }
  return false;
}

std::shared_ptr<Task> Discarding(ParamMask outputs, std::shared_ptr<Task> task) {
  return std::make_shared<DiscardingTask>(outputs, std::move(task));
}

}  // namespace opsnn
