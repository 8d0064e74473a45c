// What a mask selects, in two passes: the first turns it into bits and counts them, and the second
// follows the bits.
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/marks.h"
#include "backend/cpu/task.h"
#include "backend/sized_results.h"
#include "core/unaligned.h"
#include "engine/compaction.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// Places come in rising order, so only the first of each row needs divisions.
void WriteCoordinates(const TensorView& mask, std::span<const int64_t> places, std::byte* to,
                      int64_t place_pitch, int64_t axis_pitch) {
  const int last = mask.rank - 1;
  const int64_t width = mask.dims[last];
  for (size_t i = 0, end = 0; i < places.size(); i = end) {
    int64_t row = places[i] / width;
    const int64_t start = row * width;
    for (; end < places.size() && places[end] - start < width; ++end) {
      StoreUnaligned(to + static_cast<int64_t>(end) * place_pitch + last * axis_pitch,
                     places[end] - start);
    }
    for (int axis = last - 1; axis >= 0; row /= mask.dims[axis--]) {
      const int64_t coordinate = row % mask.dims[axis];
      for (auto k = static_cast<int64_t>(i); k < static_cast<int64_t>(end); ++k) {
        StoreUnaligned(to + k * place_pitch + axis * axis_pitch, coordinate);
      }
    }
  }
}

class CompactionTask final : public CpuTask, public SizedResults {
 public:
  CompactionTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        items_(Lower<Compaction>(call).mask.size),
        split_(SplitEvenly(Marks::TilesOf(items_), kLeastTilesPerThread, team_)) {
    scratch_bytes_ = Marks::BytesFor(items_);
  }

 private:
  static constexpr int64_t kLeastTilesPerThread = 16;

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<Compaction>(call);
    const Marks marks(scratch, items_);
    const Flat mask(problem.mask, LoopsFor(settings_.isa));
    // A byte is a flag as it is.
    const DType flag = SizeOf(mask.dtype()) == 1 ? mask.dtype() : kBool;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      alignas(kCacheLine) std::byte flags[kFlatTile];
      for (int64_t tile = first; tile < end; ++tile) {
        marks.Set(tile, mask.Dense(tile * kFlatTile, marks.LengthOf(tile), {flags, flag}));
      }
    });
    const TensorView& out = Fit(call, problem.out, problem.axis, marks.Count());
    if (out.size == 0) return;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      (problem.x != nullptr ? WriteElements : WritePlaces)(problem, marks, out,
                                                           LoopsFor(settings_.isa), first, end);
    });
  }

  static void WriteElements(const Compaction& problem, const Marks& marks, const TensorView& result,
                            const Loops& loops, int64_t first, int64_t end) {
    const Flat x(Expanded(*problem.x, problem.mask.shape()), loops), out(result, loops);
    const bool is_direct = out.is_dense() && out.dtype() == x.dtype();
    alignas(kCacheLine) std::byte room[kFlatTile * 8], picked[kFlatTile * 8];
    int64_t places[kFlatTile];
    for (int64_t tile = first; tile < end; ++tile) {
      const int64_t count = marks.List(tile, 0, places), before = marks.Before(tile);
      if (count == 0) continue;
      const std::byte* from = x.Dense(tile * kFlatTile, places[count - 1] + 1, {room, x.dtype()});
      PickElements({from, x.dtype()}, places, count, is_direct ? out.At(before) : picked);
      if (!is_direct) out.Write(before, count, {picked, x.dtype()});
    }
  }

  static void WritePlaces(const Compaction& problem, const Marks& marks, const TensorView& out,
                          const Loops& /*loops*/, int64_t first, int64_t end) {
    const int64_t step = StepOf(out, problem.axis);
    int64_t places[kFlatTile];
    for (int64_t tile = first; tile < end; ++tile) {
      const int64_t count = marks.List(tile, tile * kFlatTile, places);
      if (count == 0) continue;
      WriteCoordinates(problem.mask, {places, places + count},
                       ElementAt(out, marks.Before(tile) * step), 8 * step,
                       8 * StepOf(out, 1 - problem.axis));
    }
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("tile", kFlatTile),
            {"The mask becomes bits, whose count gives the size of the result."},
            split_};
  }

  int64_t items_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanCompaction(const Call& call, const Settings& settings, Device& device) {
  return Plan<CompactionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
