#include "tiling/contraction_model.h"

#include <cmath>

#include "tiling/copy_cost.h"

namespace opsnn {
namespace {

constexpr auto kBatchRole = Contraction::kBatch, kRowsRole = Contraction::kRows,
               kColumnsRole = Contraction::kColumns, kDepthRole = Contraction::kDepth;

// A plan that would draw a warning must be so much faster to be chosen.
constexpr double kWarningFactor = 1.5;
constexpr double kTypicalStrip = 4096;

// The blocks that the tiles of one role fill, short tiles included, from loop `l` on.
double BlocksOf(const Contraction& problem, Contraction::Role role, const LoopSizes& share,
                const LoopSizes& tile, int l = 0, double elements = 1) {
  for (; l < problem.loop_count(); ++l) {
    if (problem.loops[l].role != role) continue;
    const int64_t full = share[l] / tile[l], tail = share[l] % tile[l];
    const auto with = [&](int64_t size) {
      return BlocksOf(problem, role, share, tile, l + 1, elements * static_cast<double>(size));
    };
    return static_cast<double>(full) * with(tile[l]) + (tail > 0 ? with(tail) : 0);
  }
  return std::ceil(elements / kMatrixBlock);
}

LoopSizes TileCounts(const LoopSizes& share, const LoopSizes& tile) {
  LoopSizes counts;
  for (int l = 0; l < kMostLoops; ++l) counts[l] = CeilDiv(share[l], tile[l]);
  return counts;
}

}  // namespace

ContractionModel::ContractionModel(const Contraction& problem, const HardwareProfile& profile,
                                   ContractionChoices choices)
    : problem_(problem), profile_(profile), choices_(choices), granules_(problem, profile) {
  choices_.atomic_merges &= problem.may_add_atomically;
}

LoopSizes ContractionModel::ShareOf(const LoopSizes& cores) const {
  LoopSizes share = problem_.sizes();
  for (int l = 0; l < problem_.loop_count(); ++l) {
    share[l] = std::max<int64_t>(granules_.ShareOf(l, share[l], cores[l], 0).count, 1);
  }
  return share;
}

ContractionModel::Copy ContractionModel::CopyOf(const Contraction::Operand& operand,
                                                const LoopSizes& tile, bool repeats) const {
  if (!problem_.has_terms() && (&operand == &problem_.left || &operand == &problem_.right))
    return {};
  const LoopRanges ranges = RangesFromStart(tile);
  Stride strides[kMostLoops];
  size_t used = 0;
  bool is_misaligned = false, is_part = false;
  for (const Contraction::Index& index : operand.axes) {
    const Reach reach = ReachOf(operand, index, ranges, profile_);
    const int64_t count = std::min(reach.count, CeilDiv(index.size, reach.step));
    is_part |= count < index.size && index.stride != 0;
    if (count != 1) strides[used++] = {count, index.stride * reach.step};
    is_misaligned |= index.stride == 1 && !index.is_window && count < index.size &&
                     count * operand.element_bytes % profile_.block_bytes != 0;
  }
  const CopyCost cost = CostOfCopy({strides, used}, operand.element_bytes, profile_);
  const bool is_small = repeats && is_part && cost.bytes < kSmallCopyBytes;
  const bool is_scattered = cost.IsScattered(profile_);
  return {cost.Cycles(profile_), is_scattered, is_scattered || is_misaligned || is_small};
}

bool ContractionModel::HasScatteredTails(const LoopSizes& share, const LoopSizes& tile) const {
  LoopSizes least = tile;
  for (int l = 0; l < problem_.loop_count(); ++l) {
    for (const int64_t length : {share[l], problem_.loops[l].size % share[l]}) {
      if (length % tile[l] > 0) least[l] = std::min(least[l], length % tile[l]);
    }
  }
  if (least == tile) return false;
  const auto operands = {&problem_.left, &problem_.right, &problem_.finishing.back()};
  return std::ranges::any_of(operands, [&](const Contraction::Operand* operand) {
    return CopyOf(*operand, least, false).is_scattered;
  });
}

double ContractionModel::ComputeCycles(const LoopSizes& share, const LoopSizes& tile) const {
  if (!problem_.has_terms()) return 0;
  if (problem_.on_vector_unit) {
    return 2 * problem_.Volume(share, kBatchRole, kDepthRole) / profile_.Lanes();
  }
  double blocks = problem_.Volume(share, kBatchRole, kBatchRole);
  for (const Contraction::Role role : {kRowsRole, kColumnsRole, kDepthRole}) {
    blocks *= BlocksOf(problem_, role, share, tile);
  }
  const int widest = std::max(problem_.left.element_bytes, problem_.right.element_bytes);
  const double steps = problem_.Volume(TileCounts(share, tile), kBatchRole, kDepthRole);
  return blocks * profile_.BlockCycles(widest) +
         steps * static_cast<double>(profile_.matrix_setup_cycles);
}

ContractionModel::Finishing ContractionModel::FinishingOf(const LoopSizes& share,
                                                          const LoopSizes& tile,
                                                          int64_t depth_cores) const {
  const double sums = problem_.Volume(tile, kBatchRole, kColumnsRole);
  const double all_sums = problem_.Volume(share, kBatchRole, kColumnsRole);
  const auto setup = static_cast<double>(profile_.copy_setup_cycles);
  Finishing finishing{.vector = problem_.finishing_flops / profile_.Lanes()};
  for (const Contraction::Operand& operand : problem_.finishing) {
    const Copy copy = CopyOf(operand, tile, operand.is_written && sums < all_sums);
    (operand.is_written ? finishing.stores : finishing.loads) +=
        copy.cycles / sums + setup / kTypicalStrip;
    finishing.draws_warning |= copy.draws_warning;
  }
  if (depth_cores == 1) return finishing;

  const double own = all_sums / static_cast<double>(depth_cores);
  const double per_sum =
      static_cast<double>(problem_.sum_bytes) / static_cast<double>(profile_.copy_bytes_per_cycle);
  finishing.stage = setup + own * (finishing.stores + finishing.vector);
  if (choices_.atomic_merges) {
    finishing.stage += finishing.loads > 0 ? setup : 0;
    return {0, finishing.stores, finishing.vector, finishing.stage, finishing.draws_warning};
  }
  finishing.stage +=
      2 * setup + all_sums * per_sum + own * (finishing.loads - finishing.stores / 2);
  return {0, per_sum + setup / sums, 0, finishing.stage, finishing.draws_warning};
}

double ContractionModel::RoughCycles(const LoopSizes& cores) const {
  const LoopSizes share = ShareOf(cores);
  const Copy left = CopyOf(problem_.left, share, false),
             right = CopyOf(problem_.right, share, false);
  const auto depth_cores = static_cast<int64_t>(problem_.Volume(cores, kDepthRole, kDepthRole));
  const Finishing finishing = FinishingOf(share, share, depth_cores);
  const double sums = problem_.Volume(share, kBatchRole, kColumnsRole);
  const double loads = left.cycles + right.cycles + sums * finishing.loads;
  const double stores = sums * finishing.stores;
  // Tiles copy some things twice, and neither the first nor the last copy overlaps anything.
  const double cycles = std::max({ComputeCycles(share, share), loads, stores}) +
                        (loads + stores) / 8 + finishing.stage;
  const bool warns = left.draws_warning || right.draws_warning || finishing.draws_warning ||
                     HasScatteredTails(share, share);
  return warns ? cycles * kWarningFactor : cycles;
}

double ContractionModel::Cycles(ContractionPlan& plan) const {
  const LoopSizes share = ShareOf(plan.cores), &tile = plan.tile, counts = TileCounts(share, tile);
  const auto count = [&](Contraction::Role role) { return problem_.Volume(counts, role, role); };
  const double batches = count(kBatchRole), steps = count(kDepthRole);
  const double tiles = batches * count(kRowsRole) * count(kColumnsRole);
  // How full the average tile is.
  const auto fullness = [&](Contraction::Role role) {
    return problem_.Volume(share, role, role) / count(role) / problem_.Volume(tile, role, role);
  };

  // Each operand, with the cycles of copying it through the depth for an average tile of sums.
  struct Side {
    double bytes, across, first, per_tile;
    bool draws_warning;
  };
  const bool in_blocks = !problem_.on_vector_unit;
  const auto setup = static_cast<double>(profile_.copy_setup_cycles);
  const auto side_of = [&](const Contraction::Operand& operand, Contraction::Role role) {
    const Copy copy = CopyOf(operand, tile, batches * count(role) * steps > 1);
    const double full = fullness(kBatchRole) * fullness(role) * fullness(kDepthRole);
    return Side{
        QueueBytes(RoomFor(operand, tile, profile_), operand.element_bytes, in_blocks, profile_),
        count(role), copy.cycles, steps * (setup + (copy.cycles - setup) * full),
        copy.draws_warning};
  };
  const Side left = side_of(problem_.left, kRowsRole),
             right = side_of(problem_.right, kColumnsRole);

  // The vector unit's operands and sums share the unified buffer with the strips.
  const double sum_bytes = QueueBytes(problem_.Volume(tile, kBatchRole, kColumnsRole),
                                      problem_.sum_bytes, in_blocks, profile_);
  const auto sum_room =
      static_cast<double>(in_blocks ? profile_.accumulator_bytes : profile_.ub_bytes / 3);
  plan.sum_buffers = tiles > 1 && choices_.double_buffers && 2 * sum_bytes <= sum_room ? 2 : 1;
  const double room = in_blocks ? static_cast<double>(profile_.operand_bytes)
                                : static_cast<double>(profile_.ub_bytes) * 0.75 -
                                      sum_bytes * static_cast<double>(plan.sum_buffers);
  if (sum_bytes > sum_room || left.bytes + right.bytes > room) {
    return kNoFit * (std::max(sum_bytes / sum_room, 1.0) +
                     (left.bytes + right.bytes) / static_cast<double>(profile_.operand_bytes));
  }

  const int64_t depth_cores = plan.DepthCores(problem_);
  plan.atomic_merge = depth_cores > 1 && choices_.atomic_merges ? 1 : 0;
  const Finishing finishing = FinishingOf(share, tile, depth_cores);
  const double sums = problem_.Volume(share, kBatchRole, kColumnsRole) / tiles;
  const double compute =
      ComputeCycles(share, tile) / tiles + (in_blocks ? 0 : sums * finishing.vector);
  const double finish = sums * std::max(finishing.stores, finishing.vector);
  const double drain = std::max(finish, sums * finishing.loads) +
                       std::min(sums, kTypicalStrip) * (finishing.vector + finishing.loads);
  const double stall =
      plan.sum_buffers == 1
          ? std::max(drain - 2 * kTypicalStrip * finishing.stores, sums * finishing.vector)
          : 0;
  const double fill = left.first + right.first;

  // The outer operand's tiles serve a whole line of sums, and the inner one's every line. Either
  // is held for that long, or streams through two buffers or one.
  double best = HUGE_VAL;
  for (int option = 0; option < 16; ++option) {
    const bool columns_first = (option & 1) != 0, holds_outer = (option & 2) != 0;
    const bool holds_inner = (option & 4) != 0, is_single = (option & 8) != 0;
    if (!is_single && !choices_.double_buffers) continue;
    const Side &outer = columns_first ? left : right, &inner = columns_first ? right : left;
    const auto buffers = [&](const Side& side, double held) {
      return std::min(std::max(held, is_single ? 1.0 : 2.0), batches * side.across * steps);
    };
    const double outer_buffers = buffers(outer, holds_outer ? steps : 0);
    const double inner_buffers = buffers(inner, holds_inner ? steps * inner.across : 0);
    if (std::max(outer_buffers, inner_buffers) > kDeepestQueue) continue;
    if (outer_buffers * outer.bytes + inner_buffers * inner.bytes > room) continue;

    const auto tile_cycles = [&](bool copies_outer, bool copies_inner) {
      const double loads =
          (copies_outer || outer_buffers < steps ? outer.per_tile : 0) +
          (copies_inner || inner_buffers < steps * inner.across ? inner.per_tile : 0);
      return stall +
             std::max({compute + (is_single ? loads : 0), loads + sums * finishing.loads, finish});
    };
    const double line = inner.across - 1, lines = outer.across - 1;
    const double first_tile =
        is_single ? left.per_tile + right.per_tile + compute
                  : std::max(fill + compute, left.per_tile + right.per_tile + compute / steps);
    const double cycles =
        first_tile - tile_cycles(true, true) + drain + finishing.stage +
        batches * (tile_cycles(true, true) + line * tile_cycles(false, true) +
                   lines * (tile_cycles(true, false) + line * tile_cycles(false, false)));
    if (cycles >= best) continue;
    best = cycles;
    plan.columns_first = columns_first ? 1 : 0;
    plan.left_buffers = static_cast<int64_t>(columns_first ? outer_buffers : inner_buffers);
    plan.right_buffers = static_cast<int64_t>(columns_first ? inner_buffers : outer_buffers);
  }
  // A third buffer, where there is room, lets copies catch up after a tile that needs more of them.
  for (const bool is_left : {true, false}) {
    int64_t& buffers = is_left ? plan.left_buffers : plan.right_buffers;
    const Side& side = is_left ? left : right;
    const double used = static_cast<double>(plan.left_buffers) * left.bytes +
                        static_cast<double>(plan.right_buffers) * right.bytes;
    if (buffers == 2 && batches * side.across * steps > 2 && used + side.bytes <= room) buffers = 3;
  }
  const bool warns = left.draws_warning || right.draws_warning || finishing.draws_warning ||
                     HasScatteredTails(share, tile);
  return warns ? best * kWarningFactor : best;
}

}  // namespace opsnn
