#include "tiling/contraction.h"

#include <cmath>

namespace opsnn {
namespace {

int64_t BlockElements(const Contraction::Operand& operand, const HardwareProfile& profile) {
  return profile.block_bytes / operand.element_bytes;
}

bool IsContiguous(const Contraction::Index& index) { return index.stride == 1 && index.size > 1; }

}  // namespace

LoopSizes Contraction::sizes() const {
  LoopSizes all;
  all.fill(1);
  for (int l = 0; l < loop_count(); ++l) all[l] = loops[l].size;
  return all;
}

double Contraction::Volume(const LoopSizes& sizes, Role first, Role last) const {
  double volume = 1;
  for (int l = 0; l < loop_count(); ++l) {
    if (loops[l].role >= first && loops[l].role <= last) volume *= static_cast<double>(sizes[l]);
  }
  return volume;
}

void Contraction::ExpandWindows() {
  windows = left;
  left.axes.clear();
  double stride = 1;
  for (int l = loop_count() - 1; l >= 0; --l) {
    if (loops[l].role == kColumns) continue;
    left.axes.insert(left.axes.begin(), {l, loops[l].size, static_cast<int64_t>(stride)});
    stride = std::min(stride * static_cast<double>(std::max<int64_t>(loops[l].size, 1)), 0x1p58);
  }
}

Reach ReachOf(const Contraction::Operand& operand, const Contraction::Index& index,
              const LoopRanges& ranges, const HardwareProfile& profile) {
  const Interval positions = ranges[index.loop];
  if (!index.is_window) {
    return index.stride == 0 ? Reach{0, 1, 1, 0, 0, 0}
                             : Reach{positions.first, positions.count, 1, 0, 1, 0};
  }
  const Interval taps = index.tap >= 0 ? ranges[index.tap] : Interval();
  const int64_t per_loop = positions.count > 1 ? index.step : 0;
  const int64_t per_tap = taps.count > 1 ? index.dilation : 0;
  const int64_t behind = std::max<int64_t>(-per_tap, 0) * (taps.count - 1);
  const int64_t first =
      index.offset + positions.first * index.step + taps.first * index.dilation - behind;
  const int64_t spread = (positions.count - 1) * per_loop + (taps.count - 1) * std::abs(per_tap);
  if (index.is_copied_whole) return {0, index.size, 1, first + behind, per_loop, per_tap};

  // A copy moves whole blocks anyway, so it may as well start on one and keep what lies between.
  const int64_t block = BlockElements(operand, profile);
  int64_t step = std::max<int64_t>(std::gcd(per_loop, per_tap), 1), early = 0;
  if (IsContiguous(index) && !operand.is_written && step < block) {
    step = 1;
    early = first > 0 && first < index.size ? first % block : 0;
  }
  return {first - early,         early + spread / step + 1, step,
          early + behind / step, per_loop / step,           per_tap / step};
}

LoopRanges RangesFromStart(const LoopSizes& sizes) {
  LoopRanges ranges;
  for (int l = 0; l < kMostLoops; ++l) ranges[l] = {0, sizes[l]};
  return ranges;
}

double RoomFor(const Contraction::Operand& operand, const LoopSizes& tile,
               const HardwareProfile& profile) {
  const LoopRanges ranges = RangesFromStart(tile);
  double room = 1;
  for (Contraction::Index index : operand.axes) {
    index.offset = 0;
    int64_t count = ReachOf(operand, index, ranges, profile).count;
    if (index.is_window && IsContiguous(index) && !operand.is_written && !index.is_copied_whole) {
      count += std::min(BlockElements(operand, profile), index.size) - 1;
    }
    room *= static_cast<double>(std::max<int64_t>(count, 1));
  }
  return room;
}

Granules::Granules(const Contraction& problem, const HardwareProfile& profile) {
  for_copies.fill(1);
  const auto align = [&](const Contraction::Operand& operand) {
    for (const Contraction::Index& index : operand.axes) {
      if (index.is_window || !IsContiguous(index)) continue;
      for_copies[index.loop] = std::max(for_copies[index.loop], BlockElements(operand, profile));
    }
  };
  align(problem.left);
  align(problem.right);
  for (const Contraction::Operand& operand : problem.finishing) align(operand);
  if (problem.windows) align(*problem.windows);
  // Partial sums lie in the workspace with the last loop fastest.
  for (int l = problem.result_loops() - 1; l >= 0; --l) {
    if (problem.loops[l].size == 1) continue;
    for_copies[l] = std::max(for_copies[l], profile.block_bytes / problem.sum_bytes);
    break;
  }

  for_tiles = for_copies;
  for (int l = 0; l < problem.loop_count() && !problem.on_vector_unit; ++l) {
    const Contraction::Loop& loop = problem.loops[l];
    const bool is_alone =
        problem.Volume(problem.sizes(), loop.role, loop.role) == static_cast<double>(loop.size);
    if (loop.role != Contraction::kBatch && is_alone) {
      for_tiles[l] = std::max(for_tiles[l], kMatrixBlock);
    }
  }
}

Interval Granules::ShareOf(int loop, int64_t size, int64_t parts, int64_t k) const {
  const int64_t each = RoundUp(CeilDiv(size, parts), for_tiles[loop]);
  return Interval::Clipped(k * each, (k + 1) * each, size);
}

LoopSizes Granules::CutDown(LoopSizes tile, std::span<const int> loops, int64_t most) const {
  double volume = 1;
  for (const int l : loops) volume *= static_cast<double>(tile[l]);
  for (const bool keeps_blocks : {true, false}) {
    for (const int l : loops) {
      if (volume <= static_cast<double>(most)) return tile;
      const int64_t step = keeps_blocks ? for_copies[l] : 1;
      volume /= static_cast<double>(tile[l]);
      const auto fitting = static_cast<int64_t>(static_cast<double>(most) / volume);
      const int64_t pieces = CeilDiv(tile[l], std::max(fitting / step * step, step));
      tile[l] = std::min(tile[l], RoundUp(CeilDiv(tile[l], pieces), step));
      volume *= static_cast<double>(tile[l]);
    }
  }
  return tile;
}

std::vector<int> LoopsByStride(const Contraction::Operand& operand) {
  std::vector<Contraction::Index> axes = operand.axes;
  std::stable_sort(axes.begin(), axes.end(), [](const auto& a, const auto& b) {
    return std::abs(a.stride) > std::abs(b.stride);
  });
  std::vector<int> loops;
  loops.reserve(kMostLoops);
  for (const Contraction::Index& index : axes) loops.push_back(index.loop);
  for (const Contraction::Index& index : axes) {
    if (index.tap >= 0) loops.push_back(index.tap);
  }
  return loops;
}

}  // namespace opsnn
