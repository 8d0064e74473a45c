#include "backend/cpu/reductions/range.h"

#include "backend/cpu/reductions/flat.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/statistics.h"
#include "tiling/cpu_reduction.h"

namespace opsnn::cpu {
namespace {

constexpr int kMostParts = 64;

EvenSplit SplitElements(const TensorView& x, int team) {
  return SplitEvenly(x.size, kLeastTermsPerThread, std::min(team, kMostParts));
}

class BothExtremesTask final : public CpuTask {
 public:
  BothExtremesTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {}

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto problem = Lower<WholeRange>(call);
    const Extremes found = ExtremesOf(problem.x, settings_.isa, team_);
    const DType lane = IsFloat(problem.x.dtype) ? kFloat64 : kInt64;
    const Loops& loops = LoopsFor(settings_.isa);
    Flat(problem.least, loops).Write(0, 1, SourceOf(&found.least, lane));
    Flat(problem.largest, loops).Write(0, 1, SourceOf(&found.largest, lane));
  }

  Description Describe(const Call& call) const override {
    return {.notes = {"One pass finds both extremes."},
            .split = SplitElements(Lower<WholeRange>(call).x, team_)};
  }
};

}  // namespace

Extremes ExtremesOf(const TensorView& x, Isa isa, int team) {
  constexpr int64_t kTileBytes = 16384;
  const Flat elements(x, LoopsFor(isa), Flat::Order::kMemory);
  const auto extend = ReductionLoopsFor(isa).extend;
  const DType lane = x.dtype == kBfloat16 ? kBfloat16 : LaneOf(x.dtype);
  const DType wide = IsFloat(lane) ? kFloat64 : kInt64;
  Extremes all, parts[kMostParts];
  elements.Read(0, 1, wide, RunOf(&all.least, wide));
  all.largest = all.least;
  const EvenSplit split = SplitElements(x, team);
  const int64_t tile = elements.is_dense() && x.dtype == lane ? x.size : kTileBytes / SizeOf(lane);
  ForEachPart(split.parts, team, [&](int part) {
    const FloatMode mode(Subnormals::kKeep);
    alignas(kCacheLine) std::byte room[kTileBytes];
    Extremes own = all;
    for (int64_t at = split.FirstOf(part), end = split.FirstOf(part + 1); at < end; at += tile) {
      const int64_t count = std::min(tile, end - at);
      extend(lane, elements.Dense(at, count, {room, lane}), count, own);
    }
    parts[part] = own;
  });
  extend(wide, reinterpret_cast<const std::byte*>(parts), 2 * split.parts, all);
  // Which of two zeros comes out would depend on the threads.
  if (IsFloat(lane)) all.least.real += 0.0, all.largest.real += 0.0;
  return all;
}

std::shared_ptr<Task> PlanWholeRange(const Call& call, const Settings& settings, Device& device) {
  return Plan<BothExtremesTask>(call, settings, device);
}

}  // namespace opsnn::cpu
