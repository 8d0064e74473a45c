#include "tiling/contraction_plan.h"

#include <cmath>

#include "core/text.h"

namespace opsnn {
namespace {

int64_t ProductOf(std::span<const int64_t> counts) {
  double product = 1;
  for (const int64_t count : counts) product *= static_cast<double>(count);
  return static_cast<int64_t>(std::min(product, 0x1p48));
}

// Calls visit(the two parts of its name, its value, its knob) for each field that has any effect.
template <class Plan, class Visit>
void ForEachField(const Contraction& problem, Plan& plan, const HardwareProfile& profile,
                  const Visit& visit) {
  const Granules granules(problem, profile);
  for (const bool is_tile : {true, false}) {
    for (int l = 0; l < problem.loop_count(); ++l) {
      const auto& [name, role, size] = problem.loops[l];
      if (size <= 1) continue;
      const int64_t step = granules.for_tiles[l];
      is_tile ? visit("tile", name, plan.tile[l], Knob{Knob::kTile, size, step})
              : visit("cores", name, plan.cores[l],
                      Knob{Knob::kCores, std::min(CeilDiv(size, step), profile.cores)});
    }
  }
  visit("left", "Buffers", plan.left_buffers, Knob{Knob::kBuffers, kDeepestQueue});
  visit("right", "Buffers", plan.right_buffers, Knob{Knob::kBuffers, kDeepestQueue});
  visit("sum", "Buffers", plan.sum_buffers, Knob{Knob::kBuffers, 2});
  visit("columns", "First", plan.columns_first, Knob{Knob::kChoice, 1});
  if (problem.may_add_atomically)
    visit("atomic", "Merge", plan.atomic_merge, Knob{Knob::kChoice, 1});
  const Knob elements{Knob::kTile, profile.ub_bytes / 2, kMatrixBlock * kMatrixBlock};
  visit("strip", "Elements", plan.strip_elements, elements);
  if (problem.windows) visit("im2col", "Elements", plan.im2col_elements, elements);
}

}  // namespace

int64_t ContractionPlan::core_count() const { return ProductOf(cores); }

int64_t ContractionPlan::DepthCores(const Contraction& problem) const {
  return ProductOf(std::span(cores).subspan(problem.result_loops()));
}

std::vector<PlanEntry> ContractionPlan::Entries(const Contraction& problem,
                                                const std::string& prefix,
                                                const HardwareProfile& profile) const {
  std::vector<PlanEntry> entries;
  ForEachField(problem, *this, profile,
               [&](std::string_view what, std::string_view of, int64_t value, const Knob& knob) {
                 entries.push_back({Concat(prefix, what, of), value, knob});
               });
  return entries;
}

ContractionPlan ContractionPlan::Read(const Contraction& problem, std::span<const int64_t>& values,
                                      const HardwareProfile& profile) {
  ContractionPlan plan;
  plan.cores.fill(1);
  plan.tile.fill(1);
  ForEachField(problem, plan, profile,
               [&](std::string_view, std::string_view, int64_t& value, const Knob&) {
                 value = values.front();
                 values = values.subspan(1);
               });
  return plan;
}

double QueueBytes(double elements, int element_bytes, bool in_blocks,
                  const HardwareProfile& profile) {
  const auto round_up = [](double count, int64_t unit) {
    return std::ceil(count / static_cast<double>(unit)) * static_cast<double>(unit);
  };
  if (in_blocks) elements = round_up(elements, kMatrixBlock * kMatrixBlock);
  return round_up(elements * element_bytes, profile.block_bytes);
}

ContractionLayout::ContractionLayout(const Contraction& problem, const ContractionPlan& plan,
                                     const HardwareProfile& profile)
    : granules(problem, profile), share(problem.sizes()), problem_(problem), profile_(profile) {
  for (int l = 0; l < kMostLoops; ++l) {
    share[l] = std::max<int64_t>(granules.ShareOf(l, share[l], plan.cores[l], 0).count, 1);
    tile[l] = std::min(plan.tile[l], share[l]);
  }
  const std::vector<int> order = LoopsByStride(problem.finishing.back());
  strip = granules.CutDown(tile, order, plan.strip_elements);

  // Merging two stages copies a strip from each of the cores at once.
  const int64_t parts = plan.DepthCores(problem);
  const double even = problem.Volume(share, Contraction::kBatch, Contraction::kColumns) /
                      static_cast<double>(parts);
  const int64_t most = plan.strip_elements / (plan.atomic_merge != 0 ? 1 : parts);
  const auto wanted = static_cast<int64_t>(std::clamp(std::ceil(even / 2), 512.0, 0x1p48));
  merge_strip = granules.CutDown(share, order, std::clamp<int64_t>(most, 1, wanted));

  im2col_tile = problem.sizes();
  for (int64_t& size : im2col_tile) size = std::max<int64_t>(size, 1);
  if (problem.windows) {
    im2col_tile =
        granules.CutDown(im2col_tile, LoopsByStride(*problem.windows), plan.im2col_elements);
  }
}

bool ContractionLayout::StaysWhole(const Contraction::Operand& operand) const {
  return !operand.is_written && RoomFor(operand, share, profile_) * operand.element_bytes * 32 <=
                                    static_cast<double>(profile_.ub_bytes);
}

double ContractionLayout::FinishingBytes(const LoopSizes& strip_size, int64_t buffers) const {
  double bytes = 0;
  for (const Contraction::Operand& operand : problem_.finishing) {
    const bool stays = StaysWhole(operand);
    const double room = RoomFor(operand, stays ? share : strip_size, profile_);
    bytes += QueueBytes(room, operand.element_bytes, false, profile_) *
             static_cast<double>(stays ? 1 : buffers);
  }
  return bytes;
}

}  // namespace opsnn
