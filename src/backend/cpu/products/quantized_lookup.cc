// Looks columns up in interleaved weights, and expands them.
#include "backend/cpu/convert.h"
#include "backend/cpu/movement/index_task.h"
#include "backend/cpu/products/kernels.h"
#include "engine/integer_product.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

using Problem = QuantizedLookupProblem;

class LookupTask final : public CpuTask {
 public:
  LookupTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    constexpr int64_t kElementsPerThread = 4096;
    const auto problem = Lower<Problem>(call);
    const TensorView &indices = *problem.indices, &out = *problem.out;
    for (int k = indices.rank - 1; k >= 0 && indices.size > 0; --k) {
      picks_.Add(indices.dims[k], {StepOf(indices, k), StepOf(out, k)});
    }
    picks_.Merge();
    depth_ = DimOf(out, indices.rank);  // A row of one element may come with shape [].
    split_ = SplitEvenly(indices.size, CeilDiv(kElementsPerThread, depth_ + 1), team_);
  }

 private:
  // Up to kStretchGroups groups of a column, in double, which holds them exactly.
  static constexpr int64_t kStretchGroups = 16;

  template <int kBits>
  void Expand(const InterleavedWeights& table, int64_t column, int64_t first, int64_t groups,
              double* to) const {
    const TensorView &codes = *table.codes, &scales = *table.scales;
    const int64_t panel = column / kPanelColumns, lane = column % kPanelColumns;
    double factors[kStretchGroups];
    const int64_t at =
        panel * StepOf(scales, 0) + first * StepOf(scales, 1) + lane * StepOf(scales, 2);
    Convert(LoopsFor(settings_.isa), {ElementAt(scales, at), scales.dtype, StepOf(scales, 1)},
            {reinterpret_cast<std::byte*>(factors), kFloat64}, groups);
    const auto* const start = reinterpret_cast<const int8_t*>(
        ElementAt(codes, panel * StepOf(codes, 0) + lane * StepOf(codes, 3)));
    const int64_t group_step = StepOf(codes, 1), word_step = StepOf(codes, 2);
    const int64_t byte_step = StepOf(codes, 4);
    for (int64_t g = 0; g < groups; ++g) {
      for (int64_t word = 0; word < kBits; ++word) {
        for (int64_t k = 0; k < kCodeWordBytes; ++k) {
          const int8_t byte = start[(first + g) * group_step + word * word_step + k * byte_step];
          if constexpr (kBits == 4) *to++ = factors[g] * (((byte & 0xf) ^ 8) - 8);
          *to++ = factors[g] * (byte >> (8 - kBits));
        }
      }
    }
  }

  void Look(const Problem& problem, int64_t column, int64_t out_offset) const {
    constexpr int64_t kStretch = kStretchGroups * kGroupDepth;
    const TensorView& out = *problem.out;
    const int64_t step = StrideFromEnd(out, 1);
    double values[kStretch];
    for (int64_t done = 0; done < depth_; done += kStretch) {
      const int64_t count = std::min(kStretch, depth_ - done);
      const int64_t first = done / kGroupDepth, groups = CeilDiv(count, kGroupDepth);
      problem.table.bits() == 8 ? Expand<8>(problem.table, column, first, groups, values)
                                : Expand<4>(problem.table, column, first, groups, values);
      Convert(LoopsFor(settings_.isa), {reinterpret_cast<const std::byte*>(values), kFloat64},
              {ElementAt(out, out_offset + done * step), out.dtype, step}, count);
    }
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto problem = Lower<Problem>(call);
    for (int64_t pick = 0; pick < split_.units; ++pick) {
      const int64_t column = IndexAt(*problem.indices, picks_.OffsetsOf(pick)[0]);
      if (column < 0 || column >= problem.columns)
        RefuseIndex("indices", *problem.indices, 0, problem.columns);
    }
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t pick = first; pick < end; ++pick) {
        const Axes<2>::Offsets at = picks_.OffsetsOf(pick);
        Look(problem, IndexAt(*problem.indices, at[0]), at[1]);
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("picks", split_.units).Add("depth", depth_);
    return description;
  }

  Axes<2> picks_;  // Of the indices and the output.
  int64_t depth_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanQuantizedLookup(const Call& call, const Settings& settings,
                                          Device& device) {
  return Plan<LookupTask>(call, settings, device);
}

}  // namespace opsnn::cpu
