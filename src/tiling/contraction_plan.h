// How a contraction is shared among AI Cores, and cut into tiles on each.
#pragma once

#include <string>

#include "tiling/contraction.h"
#include "tiling/launch.h"

namespace opsnn {

struct ContractionPlan {
  LoopSizes cores;  // Along each loop. Cores that share the depth must merge their sums.
  LoopSizes tile;
  // An operand's tile stays until its buffer is needed again, so enough buffers save copies.
  int64_t left_buffers = 2, right_buffers = 2, sum_buffers = 2;
  int64_t columns_first = 0;    // Whether a core goes along a row of tiles, or else down a column.
  int64_t atomic_merge = 0;     // Or else partial sums meet in the workspace, in a second stage.
  int64_t strip_elements = 1;   // How many sums the vector unit finishes at a time.
  int64_t im2col_elements = 1;  // How many elements it expands at a time.

  // These two saturate.
  int64_t core_count() const;
  int64_t DepthCores(const Contraction& problem) const;

  std::vector<PlanEntry> Entries(const Contraction& problem, const std::string& prefix,
                                 const HardwareProfile& profile) const;
  // Takes as many values from the front as Entries gives.
  static ContractionPlan Read(const Contraction& problem, std::span<const int64_t>& values,
                              const HardwareProfile& profile);
};

// The sizes that follow from a plan, on which the planner and the kernel must agree.
class ContractionLayout {
 public:
  ContractionLayout(const Contraction& problem, const ContractionPlan& plan,
                    const HardwareProfile& profile);

  // Whether what finishing reads is so small that a core copies its whole share once.
  bool StaysWhole(const Contraction::Operand& operand) const;

  // Of the unified buffer, for finishing strips of that size.
  double FinishingBytes(const LoopSizes& strip_size, int64_t buffers) const;

  Granules granules;
  LoopSizes share;  // The largest that a core gets.
  LoopSizes tile;
  LoopSizes strip;        // Of a tile.
  LoopSizes merge_strip;  // Of a share, which the cores of its depth divide among them.
  LoopSizes im2col_tile;

 private:
  const Contraction& problem_;
  const HardwareProfile& profile_;
};

// What a queue of so many elements takes.
double QueueBytes(double elements, int element_bytes, bool in_blocks,
                  const HardwareProfile& profile);

struct ContractionChoices {
  bool double_buffers = true;
  bool atomic_merges = true;
};

// The plan that the time model likes best, of those that a short search meets. The result must have
// elements. Refuses a profile in which no tile fits.
ContractionPlan PlanContraction(const Contraction& problem, const HardwareProfile& profile,
                                ContractionChoices choices);

}  // namespace opsnn
