#include "backend/cpu/task.h"

#include <cstring>

#include "backend/cpu/loops.h"

namespace opsnn::cpu {
namespace {

bool IsWritten(const Call& call, const TensorView& input) {
  for (const int p : ParamsIn(call.written)) {
    for (const TensorView& output : call.tensors_of(p)) {
      if (output.size > 0 && SameView(input, output)) return true;
    }
  }
  return false;
}

// A call whose inputs are apart from its outputs. The copies keep their strides, and so the plan.
class SeparatedCall {
 public:
  explicit SeparatedCall(const Call& call) : original_(call) {
    for (const int p : ParamsIn(call.used & ~call.written)) {
      if (call.param(p).sharing != Param::Sharing::kCopiedIfSame) continue;
      for (size_t i = 0; i < call.tensors_of(p).size(); ++i) {
        if (!IsWritten(call, call.tensor(p, i))) continue;
        if (!changed_) changed_ = std::make_unique<Call>(call);
        CopyAside(changed_->tensors_of(p)[i]);
      }
    }
  }

  const Call& get() const { return changed_ ? *changed_ : original_; }

 private:
  void CopyAside(TensorView& view) {
    const size_t bytes = view.end_address() - view.begin_address();
    std::byte* copy =
        copies_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
    std::memcpy(copy, view.base + view.lowest * SizeOf(view.dtype), bytes);
    view.base = copy;
    view.offset -= view.lowest;
    view.highest -= view.lowest;
    view.lowest = 0;
  }

  const Call& original_;
  std::unique_ptr<Call> changed_;
  std::vector<std::unique_ptr<std::byte[]>> copies_;
};

}  // namespace

uint64_t CpuTask::WorkspaceBytes() const {
  return scratch_bytes_ > 0 ? scratch_bytes_ + kCacheLine - 1 : 0;
}

void CpuTask::Run(const Call& call, void* workspace) {
  const FloatMode mode(Subnormals::kKeep);
  size_t room = WorkspaceBytes();
  if (room > 0) std::align(kCacheLine, scratch_bytes_, workspace, room);
  Compute(SeparatedCall(call).get(), static_cast<std::byte*>(workspace));
}

void CpuTask::Explain(const Call& call, Json& explanation) {
  Description description = Describe(call);
  const EvenSplit& split = description.split;
  Json threads = Json::Array();
  for (int part = 0; part < split.parts && split.units > 0; ++part) {
    const int64_t start = split.FirstOf(part), end = split.FirstOf(part + 1);
    threads.Add(Json::Object()
                    .Add("core", part)
                    .Add("start", start)
                    .Add("end", end)
                    .Add("tiles", end - start)
                    .Add("tail", 1));
  }
  explanation.Add("isa", NameOf(settings_.isa))
      .Add("plan",
           description.plan.Add("threads", split.parts).Add("workspaceBytes", WorkspaceBytes()))
      .Add("notes",
           Json::Array(description.notes, [](const std::string& note) { return Json(note); }))
      .Add("cores", threads);
}

}  // namespace opsnn::cpu
