// Fills the places that a mask names from a source, in order. Threads first count their share of
// the mask, which tells each where in the source it starts.
#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/movement/merging.h"
#include "backend/cpu/movement/row_major.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class MaskedScatterTask final : public IndexTask {
 public:
  MaskedScatterTask(const Call& call, const Settings& settings) : IndexTask(call, settings) {}

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const MaskedScatterProblem problem = Lower<MaskedScatterProblem>(call);
    const TensorView &x = problem.x, &mask = problem.mask, &source = problem.source;
    if (x.size == 0) return;
    const MaskCensus census = CountTrue(mask);
    if (census.total() > source.size) {
      Refuse("source: expected an element for each of the ", census.total(),
             " that the mask names, given shape ", source.shape());
    }
    Axes<2> axes;
    for (int k = x.rank - 1; k >= 0; --k) axes.Add(x.dims[k], {x.strides[k], mask.strides[k]});
    axes.Merge();
    const RowMajor supply(source);
    const int64_t stride = axes[0].strides[0], mask_stride = axes[0].strides[1];

    InParallel(census.split, [&](int part, int64_t first, int64_t end) {
      const Mover mover(settings_);
      alignas(kCacheLine) std::byte staged[kTermStretchBytes];
      int32_t places[kTermStretch];
      int64_t taken = census.before[part];
      const auto take = [&](int64_t count, const Target& to) {
        supply.Read(mover, taken, count, to);
        taken += count;
      };
      axes.ForEachRun(first, end - first, [&](const auto& offsets, int64_t, int64_t length) {
        for (int64_t done = 0; done < length; done += kTermStretch) {
          const int64_t count = std::min(kTermStretch, length - done);
          const std::byte* const flags = ElementAt(mask, offsets[1] + done * mask_stride);
          std::byte* const to = ElementAt(x, offsets[0] + done * stride);
          const int64_t found = CountTrue(flags, mask_stride, count);
          if (found == count) {
            take(count, {to, x.dtype, stride});
          } else if (found > 0) {
            take(found, {staged, x.dtype});
            ListTrue(flags, mask_stride, count, places);
            MergeEach(Merging::kLast, staged, {reinterpret_cast<std::byte*>(places), kInt32, 1},
                      found, {{to, x.dtype, 0, stride}});
          }
        }
      });
    });
  }

  Description Describe(const Call& call) const override {
    return {.notes = {"Threads count their shares of the mask, and then fill them."},
            .split = SplitMask(Lower<MaskedScatterProblem>(call).mask)};
  }
};

}  // namespace

std::shared_ptr<Task> PlanMaskedScatter(const Call& call, const Settings& settings,
                                        Device& device) {
  return Plan<MaskedScatterTask>(call, settings, device);
}

}  // namespace opsnn::cpu
