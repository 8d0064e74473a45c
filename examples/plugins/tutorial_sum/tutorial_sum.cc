// The sum of a whole tensor. Each core sums its share, and atomic additions merge the results.
#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include "opsnn/author.hpp"

using namespace opsnn::author;

namespace {

// An addition needs something to add to, and only a barrier orders the work of different cores.
enum Stage { kClear, kAdd, kRound };

struct SumPlan {
  int64_t coreLength, tileLength;

  static constexpr auto Fields() {
    return std::array{OPSNN_FIELD(SumPlan, coreLength), OPSNN_FIELD(SumPlan, tileLength)};
  }

  static constexpr int64_t kStages = 3;

  // In float, whatever the call's dtype, so that the result is rounded once.
  static std::vector<Workspace> Workspaces(const TilingInput& /*input*/) {
    return {{"merged", ACL_FLOAT, {1}}};
  }
};

Tiling<SumPlan> TileSum(const TilingInput& input) {
  const int64_t block = input.blockBytes / input.elementBytes;
  const int64_t blocks = std::max<int64_t>((input.elements + block - 1) / block, 1);
  const int64_t core_blocks = (blocks + input.cores - 1) / input.cores;
  const int64_t tile_blocks = (input.ubBytes / input.blockBytes - 1) / 2;
  if (tile_blocks < 1) throw std::invalid_argument("the unified buffer holds fewer than 3 blocks");
  return {.plan = {core_blocks * block, tile_blocks * block},
          .block_dim = (blocks + core_blocks - 1) / core_blocks};
}

void SumShare(Core& core, LocalBuffer sum) {
  const auto plan = core.ReadPlan<SumPlan>();
  const Queue x_queue = core.MakeQueue("xQueue", plan.tileLength, 2);
  const int64_t start = core.index() * plan.coreLength;
  const int64_t end = std::min(start + plan.coreLength, core.call().Size("..."));
  for (int64_t first = start; first < end; first += plan.tileLength) {
    const int64_t count = std::min(plan.tileLength, end - first);
    const LocalBuffer x = x_queue.Acquire();
    core.CopyIn(x, core.Tensor("x"), first, count);
    core.ReduceRows(sum, {1, count}, OPSNN_REDUCE_SUM, x_queue.Pass(x), /*accumulates=*/true);
    x_queue.Release(x);
  }
}

void Sum(Core& core) {
  if (core.stage() != kAdd && core.index() > 0) return;
  const GlobalTensor merged = core.Tensor("merged");
  const Queue sum_queue = core.MakeQueue("sumQueue", 1, 1, ACL_FLOAT);
  const LocalBuffer sum = sum_queue.Acquire();
  if (core.stage() != kRound) core.Compute(sum, 1, [] { return 0.0F; });

  if (core.stage() == kClear) {
    core.CopyOut(merged, 0, sum_queue.Pass(sum), 1);
  } else if (core.stage() == kAdd) {
    SumShare(core, sum);
    core.AtomicAdd(merged, {{0, 1}}, sum_queue.Pass(sum));
  } else {
    const Queue total_queue = core.MakeQueue("totalQueue", 1, 1);
    const LocalBuffer total = total_queue.Acquire();
    core.CopyIn(sum, merged, 0, 1);
    core.Compute(
        total, 1, [](float x) { return x; }, sum_queue.Pass(sum));
    core.CopyOut(core.Tensor("total"), 0, total_queue.Pass(total), 1);
  }
}

void SumReference(const Tensors& t) {
  t["total"][0] = std::accumulate(t["x"].begin(), t["x"].end(), 0.0);
}

}  // namespace

OPSNN_PLUGIN {
  AddKernel({.name = "TutorialSum",
             .summary = "Sums a whole tensor.",
             .formula = "total = sum(x)",
             .params = {Input("x", "terms"), Output("total", "their sum")},
             .shapes = "x[...] -> total[]"},
            TileSum, Sum, SumReference);
}
