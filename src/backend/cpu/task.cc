#include "backend/cpu/task.h"

#include "backend/cpu/loops.h"
#include "engine/separated_call.h"

namespace opsnn::cpu {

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
