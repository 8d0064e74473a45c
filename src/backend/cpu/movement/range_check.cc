#include "engine/range_check.h"

#include <atomic>

#include "backend/cpu/movement/choice_kernels.h"
#include "backend/cpu/movement/row_major.h"
#include "backend/cpu/movement/values.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

class RangeCheckTask final : public CpuTask {
 public:
  RangeCheckTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        split_(SplitEvenly(Lower<RangeCheckProblem>(call).x.size, 16 * kTile, team_)) {}

 private:
  static constexpr int64_t kTile = 1024;

  // Returns the first element that is out of range, or -1.
  template <class T>
  int64_t Find(const RangeCheckProblem& p, int64_t first, int64_t end) const {
    const RowMajor x(p.x);
    const Mover mover(settings_);
    const auto is_outside = [most = static_cast<T>(p.most)](T value) {
      return static_cast<int>(!(value >= 0)) | static_cast<int>(value > most);
    };
    alignas(kCacheLine) T tile[kTile];
    for (; first < end; first += kTile) {
      const int64_t count = std::min(kTile, end - first);
      x.Read(mover, first, count, {reinterpret_cast<std::byte*>(tile), AtLeastFloat32(p.x.dtype)});
      int any = 0;
      for (int64_t k = 0; k < count; ++k) any |= is_outside(tile[k]);
      if (any != 0) return first + (std::find_if(tile, tile + count, is_outside) - tile);
    }
    return -1;
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<RangeCheckProblem>(call);
    const auto find = [&](int64_t first, int64_t end) {
      return p.x.dtype == kFloat64 ? Find<double>(p, first, end) : Find<float>(p, first, end);
    };
    std::atomic<bool> found = false;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      if (find(first, end) >= 0) found = true;
    });
    if (const int64_t element = found ? find(0, p.x.size) : -1; element >= 0) {
      double value = 0;
      RowMajor(p.x).Read(Mover(settings_), element, 1,
                         {reinterpret_cast<std::byte*>(&value), kFloat64});
      RefuseElement(p, element, value);
    }
    StoreElement(p.one.dtype, p.one.data(), 1);
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  const EvenSplit split_;
};

}  // namespace

void RefuseElement(const RangeCheckProblem& problem, int64_t element, double value) {
  Refuse(problem.argument, ": expected values from 0 to ", problem.most, ", given ", value,
         " at position ", PositionOf(problem.x, element));
}

std::shared_ptr<Task> PlanRangeCheck(const Call& call, const Settings& settings, Device& device) {
  return Plan<RangeCheckTask>(call, settings, device);
}

}  // namespace opsnn::cpu
