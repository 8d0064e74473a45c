// Joins or multiplies rows that are contiguous in all three tensors.
#include "engine/pairs.h"

#include "backend/cpu/copy_loops.h"
#include "backend/cpu/dtypes/kernels.h"
#include "backend/cpu/dtypes/pair_loops.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/product.h"

namespace opsnn::cpu {
namespace {

enum Operand { kX, kY, kOut, kOperands };

Axes<kOperands> AxesOf(const PairProblem& p) {
  Axes<kOperands> axes;
  for (int k = 1; k <= p.out.rank; ++k) {
    axes.Add(p.out.dims[p.out.rank - k],
             {StrideFromEnd(p.x, k), StrideFromEnd(p.y, k), StrideFromEnd(p.out, k)});
  }
  axes.SortBy(kOut);
  axes.Merge();
  return axes;
}

class PairTask final : public CpuTask {
 public:
  PairTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        axes_(AxesOf(Lower<PairProblem>(call))),
        split_(SplitEvenly(CeilDiv(axes_.size(), kBlock), 256, team_)) {}

 private:
  static constexpr int64_t kBlock = 64;

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<PairProblem>(call);
    const PairProduct loop = IsComplex(p.x.dtype) ? PairProductFor(settings_.isa)
                                                  : CopyLoopsFor(settings_.isa).interleave;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      axes_.ForEachRun(first * kBlock, std::min(end * kBlock, p.out.size) - first * kBlock,
                       [&](const auto& at, int64_t /*done*/, int64_t length) {
                         loop(ElementAt(p.x, at[kX]), ElementAt(p.y, at[kY]),
                              ElementAt(p.out, at[kOut]), length);
                       });
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  const Axes<kOperands> axes_;
  const EvenSplit split_;
};

}  // namespace

std::string WhyNotPairRows(const Call& call, const Settings& settings) {
  const auto p = Lower<PairProblem>(call);
  if (p.out.size == 0) return "it is empty";
  if (p.out.dtype != kComplex64 || p.x.dtype != p.y.dtype || PartOf(p.x.dtype) != kFloat32 ||
      PairProductFor(settings.isa) == nullptr) {
    return "it has no loop";
  }
  const auto [length, strides] = AxesOf(p)[0];
  return length >= 4 && std::ranges::count(strides, 1) == kOperands ? "" : "no long rows";
}

std::shared_ptr<Task> PlanPairRows(const Call& call, const Settings& settings, Device& device) {
  return Plan<PairTask>(call, settings, device);
}

}  // namespace opsnn::cpu
