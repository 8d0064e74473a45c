// Writes new positions into a list of caches, one for each sequence.
#include "backend/cpu/caches/elements.h"
#include "backend/cpu/caches/kernels.h"
#include "backend/cpu/caches/steering.h"
#include "backend/cpu/task.h"
#include "engine/cache_updates.h"
#include "engine/lowering.h"
#include "engine/strided_copy.h"

namespace opsnn::cpu {
namespace {

class ListUpdateTask final : public CpuTask {
 public:
  ListUpdateTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    constexpr int64_t kLeastElements = 1 << 16;
    const TensorView& updates = Lower<ListUpdateProblem>(call).updates;
    split_ =
        SplitEvenly(updates.dims[0], 1, SplitEvenly(updates.size, kLeastElements, team_).parts);
  }

 private:
  // Of the axes of `updates` from `axis` on. The target lacks the first.
  static void CopyFrom(int axis, const TensorView& updates, const std::byte* from,
                       const TensorView& target, std::byte* to) {
    const int size = SizeOf(updates.dtype);
    const int64_t from_step = StepOf(updates, axis), to_step = StepOf(target, axis - 1);
    if (axis + 1 == updates.rank) {
      return CopyElements(size, to, to_step, from, from_step, updates.dims[axis]);
    }
    for (int64_t k = 0; k < updates.dims[axis]; ++k) {
      CopyFrom(axis + 1, updates, from + k * from_step * size, target, to + k * to_step * size);
    }
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<ListUpdateProblem>(call);
    CheckStarts(p);
    if (p.updates.size == 0) return;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        if (!IsWanted(p, i)) continue;
        const TensorView& target = p.targets[i];
        CopyFrom(1, p.updates, AddressIn(p.updates, i), target,
                 ElementAt(target, IntegerIn(p.starts, i) * StepOf(target, p.axis - 1)));
      }
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanListUpdate(const Call& call, const Settings& settings, Device& device) {
  return Plan<ListUpdateTask>(call, settings, device);
}

}  // namespace opsnn::cpu
