#include "tiling/core_plans.h"

#include <algorithm>
#include <cstddef>

#include "core/error.h"

#define FIELD(Plan, member, least) \
  PlanField { #member, offsetof(Plan, member), sizeof(Plan::member), least }

namespace opsnn {
namespace {

// The most whole blocks that fit in `bytes` of unified buffer, in elements.
int64_t LargestTile(int64_t bytes, const TilingProblem& problem, const HardwareProfile& profile) {
  const int64_t per_block = problem.ub_per_element * problem.block_elements;
  if (bytes < per_block) {
    Refuse("profile: ub_bytes: expected room for a tile of one block, which takes ", per_block,
           " bytes and any headroom, given ", profile.ub_bytes);
  }
  return bytes / per_block * problem.block_elements;
}

// The length of the last tile.
int64_t Tail(int64_t elements, int64_t tile) { return (elements - 1) % tile + 1; }

CoreShare EqualShare(int64_t core, int64_t per_core, int64_t total, int64_t tile) {
  const int64_t start = core * per_core;
  const int64_t length = std::clamp<int64_t>(total - start, 0, per_core);
  return {start, CeilDiv(length, tile), tile, Tail(length, tile)};
}

int64_t GeneralShare(int64_t total, int64_t cores, const TilingProblem& problem) {
  return RoundUp(CeilDiv(total, cores), problem.whole_blocks ? problem.block_elements : 1);
}

Launch BigSmallLaunch(const TilingProblem& problem, int64_t most_cores, int64_t tile) {
  const int64_t blocks = CeilDiv(problem.elements, problem.block_elements);
  const int64_t cores = std::min(most_cores, blocks);
  const int64_t small = blocks / cores * problem.block_elements;
  const int64_t big = small + problem.block_elements;
  const BigSmallPlan plan{.smallCoreDataNum = small,
                          .bigCoreDataNum = big,
                          .tileDataNum = tile,
                          .tailBlockNum = blocks % cores,
                          .smallCoreTileNum = CeilDiv(small, tile),
                          .bigCoreTileNum = CeilDiv(big, tile),
                          .smallCoreTailDataNum = Tail(small, tile),
                          .bigCoreTailDataNum = Tail(big, tile)};
  return {BigSmallPlan::Layout(), &plan, cores};
}

Launch BlockFactorLaunch(const TilingProblem& problem, int64_t most_cores, int64_t tile) {
  const BlockFactorPlan plan{
      .totalElements = problem.elements,
      .blockFactor = RoundUp(CeilDiv(problem.elements, most_cores), problem.block_elements),
      .ubFactor = tile};
  return {BlockFactorPlan::Layout(), &plan, CeilDiv(problem.elements, plan.blockFactor)};
}

Launch GeneralLaunch(const TilingProblem& problem, int64_t most_cores, int64_t tile) {
  const int64_t per_core = GeneralShare(problem.elements, most_cores, problem);
  const GeneralPlan plan{.totalLength = problem.elements,
                         .coreNum = CeilDiv(problem.elements, per_core),
                         .tileSize = tile,
                         .loopNum = CeilDiv(per_core, tile)};
  return {GeneralPlan::Layout(), &plan, plan.coreNum};
}

// The rule's launch on all cores, which a search may ask for again with other cores and tiles.
Launch ByRule(Launch (*rule)(const TilingProblem&, int64_t most_cores, int64_t tile),
              const TilingProblem& problem, const HardwareProfile& profile, int64_t tile) {
  Launch launch = rule(problem, profile.cores, tile);
  const int64_t block = problem.block_elements;
  launch.rule_inputs = {{"cores", launch.block_dim, {Knob::kCores, profile.cores}},
                        {"tile", tile, {Knob::kTile, RoundUp(problem.elements, block), block}}};
  launch.rule = [=](std::span<const PlanEntry> inputs) {
    return rule(problem, inputs[0].value, inputs[1].value);
  };
  return launch;
}

}  // namespace

PlanLayout BigSmallPlan::Layout() {
  using P = BigSmallPlan;
  return {{FIELD(P, smallCoreDataNum, 0), FIELD(P, bigCoreDataNum, 0), FIELD(P, tileDataNum, 1),
           FIELD(P, tailBlockNum, 0), FIELD(P, smallCoreTileNum, 0), FIELD(P, bigCoreTileNum, 0),
           FIELD(P, smallCoreTailDataNum, 0), FIELD(P, bigCoreTailDataNum, 0)},
          sizeof(P)};
}

Launch BigSmallPlan::Make(const TilingProblem& problem, const HardwareProfile& profile) {
  return ByRule(BigSmallLaunch, problem, profile, LargestTile(profile.ub_bytes, problem, profile));
}

CoreShare BigSmallPlan::ShareOf(int64_t core, const TilingProblem& problem) const {
  const int64_t big_before = std::min(core, tailBlockNum);
  const int64_t start = big_before * bigCoreDataNum + (core - big_before) * smallCoreDataNum;
  CoreShare share = core < tailBlockNum
                        ? CoreShare{start, bigCoreTileNum, tileDataNum, bigCoreTailDataNum}
                        : CoreShare{start, smallCoreTileNum, tileDataNum, smallCoreTailDataNum};
  // The plan counts whole blocks, so the very last one may be short. Any other excess is a fault.
  const int64_t padded = RoundUp(problem.elements, problem.block_elements);
  const int64_t before_last = padded - start - share.last_tile;
  if (before_last % tileDataNum == 0 && before_last / tileDataNum == share.tiles - 1) {
    share.last_tile -= padded - problem.elements;
  }
  return share;
}

PlanLayout BlockFactorPlan::Layout() {
  using P = BlockFactorPlan;
  return {{FIELD(P, totalElements, 0), FIELD(P, blockFactor, 1), FIELD(P, ubFactor, 1)}, sizeof(P)};
}

Launch BlockFactorPlan::Make(const TilingProblem& problem, const HardwareProfile& profile) {
  constexpr int64_t kLongestTile = 2048;
  return ByRule(BlockFactorLaunch, problem, profile,
                std::min(kLongestTile, LargestTile(profile.ub_bytes, problem, profile)));
}

CoreShare BlockFactorPlan::ShareOf(int64_t core, const TilingProblem& /*problem*/) const {
  return EqualShare(core, blockFactor, totalElements, ubFactor);
}

PlanLayout GeneralPlan::Layout() {
  using P = GeneralPlan;
  return {
      {FIELD(P, totalLength, 0), FIELD(P, coreNum, 1), FIELD(P, tileSize, 1), FIELD(P, loopNum, 0)},
      sizeof(P)};
}

Launch GeneralPlan::Make(const TilingProblem& problem, const HardwareProfile& profile) {
  const int64_t headroom = std::min(profile.headroom_bytes, profile.ub_bytes / 8);
  Launch launch = ByRule(GeneralLaunch, problem, profile,
                         LargestTile(profile.ub_bytes - headroom, problem, profile));
  launch.notes.push_back(Concat("Each core takes ",
                                GeneralShare(problem.elements, profile.cores, problem),
                                " elements, and tiles leave ", headroom, " bytes of headroom."));
  return launch;
}

CoreShare GeneralPlan::ShareOf(int64_t core, const TilingProblem& problem) const {
  const int64_t per_core = GeneralShare(totalLength, coreNum, problem);
  const CoreShare share = EqualShare(core, per_core, totalLength, tileSize);
  return share.tiles <= loopNum ? share : CoreShare{share.start, loopNum, tileSize, tileSize};
}

}  // namespace opsnn
