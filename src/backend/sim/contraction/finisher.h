// The vector unit's part of a contraction: turns strips of sums into results, and stores them.
#pragma once

#include <memory>

#include "backend/cpu/programs/runner.h"
#include "backend/sim/contraction/pass.h"
#include "backend/sim/contraction/tiles.h"
#include "backend/sim/core.h"
#include "tiling/contraction_plan.h"

namespace opsnn::sim {

// `count` partial sums for each result, `apart` elements from each other.
struct Sums {
  LoopView view;
  int64_t elements;  // In the buffer.
  int64_t count = 1, apart = 0;
};

class Finisher {
 public:
  // A result that cores add to gets its addend beforehand, from a strip without sums.
  Finisher(Core& core, const ContractionPass& pass, const ContractionLayout& layout,
           const LoopSizes& strip, int64_t buffers, Merge merge);

  // Before the strips of a share of the problem, or of one of its parts.
  void Begin(const Contraction& part, const LoopRanges& share);
  void Finish(const LoopRanges& strip, const Sums* sums);

 private:
  struct Lane {
    size_t operand;  // Among those of the finishing.
    int64_t queue;
    bool stays;
    std::optional<LoopView> view;
    int64_t elements = 0;
  };

  void Load(Lane& lane, const LoopRanges& ranges);
  void Evaluate(const LoopRanges& strip, const Sums* sums, std::span<const Core::Operand> operands);
  void RunProgram(const LoopRanges& strip, std::span<const Core::Operand> operands,
                  LocalElements result);
  std::span<const Contraction::Index> loops() const { return pass_.problem.finishing.back().axes; }

  Core& core_;
  const ContractionPass& pass_;
  const Contraction* part_ = nullptr;
  Merge merge_;
  bool has_addend_;
  std::vector<Lane> lanes_;
  std::unique_ptr<cpu::ProgramRunner> runner_;
};

}  // namespace opsnn::sim
