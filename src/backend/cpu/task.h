// What the CPU's kernels for lowered problems have in common.
#pragma once

#include "backend/cpu/threads.h"
#include "backend/device.h"
#include "core/trace.h"
#include "math/float_mode.h"
#include "tiling/even_split.h"

namespace opsnn::cpu {

class CpuTask : public Task {
 public:
  uint64_t WorkspaceBytes() const final;
  void Run(const Call& call, void* workspace) final;
  void Explain(const Call& call, Json& explanation) final;

 protected:
  struct Description {
    Json plan = Json::Object();  // Whole numbers only.
    std::vector<std::string> notes;
    EvenSplit split;
  };

  CpuTask(const Call& call, const Settings& settings)
      : settings_(settings), team_(ThreadLimit(settings)), name_(call.op->name) {}

  // `scratch` holds scratch_bytes_, aligned to a cache line. An input that was exactly an output
  // has been copied aside, unless its parameter is SafeIfSame. May refuse data before it writes.
  virtual void Compute(const Call& call, std::byte* scratch) = 0;
  virtual Description Describe(const Call& call) const = 0;

  // Calls work(part, first unit, end unit) for each part, in one parallel region. It must not
  // throw.
  template <class Work>
  void InParallel(const EvenSplit& split, const Work& work) const {
    ForEachPart(split.parts, team_, [&](int part) {
      const FloatMode mode(Subnormals::kKeep);
      const TraceScope scope(settings_.trace, name_, "kernel");
      work(part, split.FirstOf(part), split.FirstOf(part + 1));
    });
  }

  const Settings& settings_;
  const int team_;  // The most threads to plan for.
  int64_t scratch_bytes_ = 0;

 private:
  std::string_view name_;
};

// The `plan` of a row of the registry.
template <class SomeTask>
std::shared_ptr<Task> Plan(const Call& call, const Settings& settings, Device& /*device*/) {
  return std::make_shared<SomeTask>(call, settings);
}

}  // namespace opsnn::cpu
