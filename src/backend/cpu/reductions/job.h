// The reduction of one tensor on the CPU: its plan, and the work of each unit of that plan.
#pragma once

#include "backend/cpu/convert.h"
#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/reductions/prologue.h"
#include "backend/cpu/reductions/totals.h"
#include "core/settings.h"
#include "tiling/cpu_reduction.h"

namespace opsnn::cpu {

class ReductionJob {
 public:
  // In a list, every result waits for WriteMerged, since it may be an input at another position.
  ReductionJob(const Reduction& problem, size_t position, const Settings& settings, int team);

  const ReductionWalk& walk() const { return walk_; }
  const CpuReductionPlan& plan() const { return plan_; }
  int64_t outputs() const { return outputs_; }
  int64_t terms() const { return terms_; }
  DType lane() const { return lane_; }
  bool reads_in_place() const { return in_place_; }
  const Prologue* prologue() const { return prologue_.get(); }
  int64_t partial_bytes() const { return partial_count() * (locates_ ? 16 : 8); }
  // The work, in terms, counting an output as a few.
  int64_t cost() const { return outputs_ * (terms_ + 4); }

  void RunUnit(const Reduction& problem, int64_t unit, std::byte* partials) const;

  // After every unit has run: joins the partial results in order. It may read the inputs again.
  void Merge(const Reduction& problem, std::byte* partials) const;
  // After every job has merged: writes the outputs.
  void WriteMerged(const Reduction& problem, std::byte* partials) const;

 private:
  struct Strip {
    int64_t first;  // The number of its first output.
    int64_t outputs;
    Axes<kMaxReducedInputs + 2>::Offsets offsets;
  };

  int64_t partial_count() const { return deferred_ ? outputs_ * plan_.segments : 0; }
  void ChooseLoop(const Reduction& problem, Isa isa);
  Strip StripAt(int64_t index) const;
  void PointAt(const Reduction& problem, const Strip& strip,
               const Axes<kMaxReducedInputs>::Offsets& offsets, int64_t term,
               ReductionBlock& block) const;
  void RunShortColumns(const Reduction& problem, const Strip& strip) const;
  void FoldNarrowColumns(Combine combine, ReductionBlock block) const;
  Run<std::byte> Destination(const TensorView& view, const Strip& strip, int operand) const;
  double Rescaled(const Reduction& problem, int64_t output, double total) const;
  void FoldThroughTiles(const Reduction& problem, const Strip& strip,
                        const ReductionBlock& block) const;
  // Whether Write multiplies totals as it narrows them. If not, Finalize leaves finished values.
  bool ScalesOnWrite(const Reduction& problem) const;
  void Finalize(const Reduction& problem, const Strip& strip, Total* totals) const;
  void MendShortColumns(const Reduction& problem, const Strip& strip) const;
  void Write(const Reduction& problem, const Strip& strip, Total* totals,
             const int64_t* places) const;

  // The strides of an input along a line of a block, and from one line to the next.
  int64_t Step(int k) const { return walk_.by_columns ? Across(k) : Along(k); }
  int64_t Pitch(int k) const { return walk_.by_columns ? Along(k) : Across(k); }
  int64_t Across(int k) const { return walk_.kept[0].strides[k]; }
  int64_t Along(int k) const { return walk_.reduced[0].strides[k]; }

  size_t position_;
  ReductionWalk walk_;
  int64_t outputs_;
  int64_t terms_;
  CpuReductionPlan plan_;
  std::unique_ptr<const Prologue> prologue_;
  const Loops* conversions_;
  const ReductionLoops* vector_loops_;
  void (*loop_)(const ReductionBlock&);
  void (*short_loop_)(const ReductionBlock&, std::byte*) = nullptr;  // Null unless it serves.
  Isa isa_;
  DType dtype_;    // What the inputs are taken as.
  DType lane_;     // What the loop computes in: float32, float64 or int64.
  bool in_place_;  // The loop reads every input where it lies.
  bool narrow_;    // Dense columns too few to fill vectors.
  bool locates_;
  bool deferred_;
  bool prefetch_;
  Finishing finishing_;
};

}  // namespace opsnn::cpu
