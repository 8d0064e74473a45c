// Rotary embedding a row at a time. As a formula it would have to pull each pair apart first.
#include "engine/rotation.h"
#include "backend/cpu/stream/kernels.h"
#include "backend/cpu/stream/rotation_loops.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/axes.h"
#include "engine/lowering.h"
#include "engine/product.h"
#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

enum Operand { kX, kCos, kSin, kOut, kOperands };

RotationLoop FindLoop(const RotationProblem& p, Isa isa) {
  return RotationLoopsFor(isa)(p.x.dtype, p.cos.dtype, p.neighbours, p.x.shape().back());
}

// All the axes but the last, in the order of the output's memory.
Axes<kOperands> RowsOf(const RotationProblem& p) {
  Axes<kOperands> rows;
  for (int k = 2; k <= p.x.rank; ++k) {
    rows.Add(p.x.dims[p.x.rank - k], {StrideFromEnd(p.x, k), StrideFromEnd(p.cos, k),
                                      StrideFromEnd(p.sin, k), StrideFromEnd(p.out, k)});
  }
  rows.SortBy(kOut);
  rows.Merge();
  return rows;
}

class RotationTask final : public CpuTask {
 public:
  RotationTask(const Call& call, const Settings& settings)
      : RotationTask(call, settings, Lower<RotationProblem>(call)) {}

  double Flops(const Call& /*call*/) const override { return 3.0 * split_.units * columns_; }

 private:
  RotationTask(const Call& call, const Settings& settings, const RotationProblem& p)
      : CpuTask(call, settings),
        loop_(FindLoop(p, settings.isa)),
        columns_(p.x.shape().back()),
        split_(SplitEvenly(p.x.size / columns_,
                           CeilDiv(kCpuMinBlocksPerThread * kCpuBlockElements, columns_), team_)),
        rows_(RowsOf(p)) {}

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<RotationProblem>(call);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      rows_.ForEachRun(first, end - first, [&](const auto& offsets, int64_t, int64_t count) {
        const auto of = [&](const TensorView& view, Operand operand) {
          return Matrix{ElementAt(view, offsets[operand]), view.dtype, rows_[0].strides[operand],
                        1};
        };
        loop_({count, columns_, of(p.x, kX), of(p.cos, kCos), of(p.sin, kSin), of(p.out, kOut)});
      });
    });
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("rows", split_.units).Add("rowElements", columns_),
            {"Threads take even runs of rows."},
            split_};
  }

  const RotationLoop loop_;
  const int64_t columns_;
  const EvenSplit split_;
  const Axes<kOperands> rows_;
};

}  // namespace

std::string WhyNotRotatedRows(const Call& call, const Settings& settings) {
  const auto p = Lower<RotationProblem>(call);
  if (p.x.size == 0) return "there is nothing to turn";
  for (const TensorView* view : {&p.x, &p.cos, &p.sin, &p.out}) {
    if (StrideFromEnd(*view, 1) != 1) return "a last axis is not contiguous";
  }
  if (p.out.dtype != p.x.dtype || p.sin.dtype != p.cos.dtype || !FindLoop(p, settings.isa)) {
    return "it has no loop for these dtypes, or the pairs do not fill whole vectors";
  }
  return {};
}

std::shared_ptr<Task> PlanRotatedRows(const Call& call, const Settings& settings, Device& device) {
  return Plan<RotationTask>(call, settings, device);
}

}  // namespace opsnn::cpu
