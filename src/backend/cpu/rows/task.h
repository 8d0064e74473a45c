// Runs a program over the tiles of a call.
#pragma once

#include <optional>

#include "backend/cpu/rows/program.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::rows {

class AnyRowTask : public cpu::CpuTask {
 protected:
  AnyRowTask(const Call& call, const Settings& settings, const Program& program);
  void Execute(Program& program, std::byte* scratch) const;

 private:
  class Execution;

  Description Describe(const Call& call) const final;

  std::optional<Tiling> tiling_;  // None if there are no elements.
  EvenSplit split_;               // Of the units that `Describe` names.
  int64_t field_pitch_ = 0;
  int64_t thread_bytes_ = 0;
  bool sums_in_bands_ = false;
  // Where each part of the scratch memory starts, after the program's shared numbers.
  int64_t summaries_at_ = 0, bands_at_ = 0, threads_at_ = 0;
};

template <class Problem, class SomeProgram>
class RowTask final : public AnyRowTask {
 public:
  RowTask(const Call& call, const Settings& settings)
      : AnyRowTask(call, settings, SomeProgram(Lower<Problem>(call))) {}

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    SomeProgram program(Lower<Problem>(call));
    Execute(program, scratch);
  }
};

template <class Problem, class SomeProgram>
std::shared_ptr<Task> PlanProgram(const Call& call, const Settings& settings) {
  return std::make_shared<RowTask<Problem, SomeProgram>>(call, settings);
}

}  // namespace opsnn::rows
