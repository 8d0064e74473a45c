// Indices, each as often as its count says. A first pass checks and sums the counts of each tile,
// so that in the second every tile knows where its indices start.
#include <utility>

#include "backend/cpu/reductions/flat.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "core/unaligned.h"
#include "engine/compaction.h"
#include "engine/indexing.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class RepetitionTask final : public CpuTask {
 public:
  RepetitionTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto problem = Lower<Repetition>(call);
    const int64_t tiles = CeilDiv(problem.counts.size, kFlatTile);
    const int64_t work = problem.counts.size + problem.out.size;
    split_ = SplitEvenly(tiles, 1, SplitEvenly(work, kLeastElementsPerThread, team_).parts);
    scratch_bytes_ = 8 * (tiles + 1);
  }

 private:
  static constexpr int64_t kLeastElementsPerThread = 16384;
  // So that no sum of a tile's counts overflows.
  static constexpr int kCountBits = 52;

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<Repetition>(call);
    const Loops& loops = LoopsFor(settings_.isa);
    const Flat counts(problem.counts, loops), out(problem.out, loops);
    auto* const before = reinterpret_cast<int64_t*>(scratch);
    const auto for_each_tile = [&](const auto& visit) {
      InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
        alignas(kCacheLine) std::byte room[kFlatTile * 8];
        for (int64_t tile = first; tile < end; ++tile) {
          const int64_t length = std::min(kFlatTile, problem.counts.size - tile * kFlatTile);
          visit(tile, counts.Dense(tile * kFlatTile, length, {room, kInt64}), length);
        }
      });
    };

    for_each_tile([&](int64_t tile, const std::byte* each, int64_t length) {
      uint64_t sum = 0, bits = 0;
      for (int64_t i = 0; i < length; ++i) {
        const auto count = LoadUnaligned<uint64_t>(each + 8 * i);
        sum += count;
        bits |= count;
      }
      before[tile + 1] = bits >> kCountBits == 0 ? static_cast<int64_t>(sum) : -1;
    });
    before[0] = 0;
    for (int64_t tile = 0; tile < split_.units; ++tile) {
      if (before[tile + 1] < 0) RefuseIndex("repeats", problem.counts, 0, int64_t{1} << kCountBits);
      before[tile + 1] = std::min(before[tile] + before[tile + 1], kMaxExtentBytes);
    }
    if (before[split_.units] != problem.out.size) {
      Refuse("outputSize: expected ", before[split_.units], ", the sum of repeats, given ",
             problem.out.size);
    }
    for_each_tile([&](int64_t tile, const std::byte* each, int64_t length) {
      Expand(each, length, tile * kFlatTile, out, before[tile]);
    });
  }

  // Most counts are small, so a few copies are always stored, and the next index overwrites those
  // that were too many.
  static void Expand(const std::byte* counts, int64_t length, int64_t first, const Flat& out,
                     int64_t at) {
    constexpr int64_t kAlways = 8;
    alignas(kCacheLine) int64_t indices[kFlatTile + kAlways];
    int64_t held = 0;
    for (int64_t i = 0; i < length; ++i) {
      auto left = LoadUnaligned<int64_t>(counts + 8 * i);
      do {
        std::fill_n(indices + held, kAlways, first + i);
        held += std::min(left, kAlways);
        if (held < kFlatTile) continue;
        out.Write(at, held, SourceOf(indices, kInt64));
        at += std::exchange(held, 0);
      } while ((left -= kAlways) > 0);
    }
    out.Write(at, held, SourceOf(indices, kInt64));
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("tile", kFlatTile),
            {"The counts are checked and summed before any index is written."},
            split_};
  }

  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanRepetition(const Call& call, const Settings& settings, Device& device) {
  return Plan<RepetitionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
