#include "backend/sim/slices/plan.h"

#include <cmath>

#include "backend/sim/box_copy.h"
#include "core/error.h"

namespace opsnn::sim::slices {
namespace {

// An operand is thin if the largest has so many times its bytes.
constexpr int64_t kThinRatio = 16;

// What a plan gives up, one after another, until its least tile fits.
enum class Concession { kNone, kLastResorts, kAlignedHalos, kAlignment };

int64_t BytesOfOperand(const Operand& operand) {
  return operand.tensor.size() * SizeOf(operand.tensor.dtype);
}

bool IsCut(const Operand& operand, const Counts& sizes, const Counts& steps) {
  return std::ranges::any_of(operand.dims, [&](const Dim& dim) {
    return dim.along != Dim::kWhole && steps[dim.along] < sizes[dim.along];
  });
}

class SlicePlanner {
 public:
  SlicePlanner(const Slicing& slicing, const HardwareProfile& profile)
      : slicing_(slicing), profile_(profile) {
    for (int a = 0; a < kMostSliceAxes; ++a) sizes_[a] = slicing.axes[a].size;
    for (const Operand& operand : slicing.operands)
      largest_ = std::max(largest_, BytesOfOperand(operand));
  }

  uint64_t ThinOperands() const {
    uint64_t thin = 0;
    for (size_t k = 0; k < std::min<size_t>(slicing_.operands.size(), 64); ++k) {
      const Operand& operand = slicing_.operands[k];
      if (std::ranges::any_of(operand.dims, [](const Dim& dim) { return !!dim.reach; })) return 0;
      if (operand.needs_dense_tiles) continue;
      const int64_t bytes = BytesOfOperand(operand);
      if (bytes > 0 && bytes <= largest_ / kThinRatio && IsCut(operand, sizes_, {1, 1, 1, 1, 1}))
        thin |= uint64_t{1} << k;
    }
    return thin;
  }

  SlicePlan Least(int64_t buffers, Concession concession, uint64_t held) const {
    constexpr Counts kOnes = {1, 1, 1, 1, 1};
    SlicePlan plan{sizes_, kOnes, kOnes, kOnes, kOnes, 1, buffers, held, slicing_.carried};
    for (size_t k = 0; k < slicing_.operands.size(); ++k) {
      const GlobalTensor& tensor = slicing_.operands[k].tensor;
      const Dims& dims = slicing_.operands[k].dims;
      for (size_t d = 0; d < dims.size(); ++d) {
        const int a = dims[d].along;
        if (a == Dim::kWhole || (dims.size() > 1 && tensor.axes[d][0].strides[0] != 1)) continue;
        if (dims[d].reach && concession < Concession::kAlignedHalos) plan.tile[a] = sizes_[a];
        const int64_t step =
            profile_.block_bytes /
            std::gcd(profile_.block_bytes, dims[d].per_slice * SizeOf(tensor.dtype));
        plan.block_step[a] = std::max(plan.block_step[a], step);
        if (!plan.Holds(k)) plan.tile_step[a] = std::max(plan.tile_step[a], step);
      }
    }
    for (int a = 0; a < kMostSliceAxes; ++a) {
      const bool is_whole = slicing_.axes[a].is_last_resort && concession == Concession::kNone;
      const int64_t least = concession < Concession::kAlignment ? plan.tile_step[a] : 1;
      plan.tile[a] = is_whole ? sizes_[a] : std::min(std::max(plan.tile[a], least), sizes_[a]);
    }
    if (held != 0) ChooseBlock(plan);
    plan.Settle();
    return plan;
  }

  double BytesNeeded(const SlicePlan& plan) const {
    auto bytes = static_cast<double>(RoundUp(slicing_.work_bytes, profile_.block_bytes) +
                                     RoundUp(plan.CarryBytes(slicing_), profile_.block_bytes) +
                                     std::ssize(slicing_.cleared) * ZeroBytes(profile_));
    for (size_t k = 0; k < slicing_.operands.size(); ++k) bytes += QueueBytes(plan, k);
    return bytes;
  }

  bool Fits(const SlicePlan& plan) const {
    return BytesNeeded(plan) <= static_cast<double>(profile_.ub_bytes);
  }

  // Grows the tile along whichever axis saves the most work, and keeps the best on that path.
  SlicePlan Grown(SlicePlan plan) const {
    SlicePlan best = plan;
    std::pair<int, double> best_score{INT32_MAX, 0};
    for (bool grew = true; grew;) {
      const std::pair score(CountFlaws(plan), Estimate(plan).slowest_core);
      if (score < best_score) std::tie(best, best_score) = std::pair(plan, score);
      if (score.first == 0 && plan.tile == plan.block && plan.block_count() <= profile_.cores)
        break;
      const SlicePlan last = plan;
      double least_work = INFINITY;
      grew = false;
      for (int a = kMostSliceAxes - 1; a >= 0; --a) {
        const int64_t limit = last.held != 0 ? last.block[a] : sizes_[a];
        if (last.tile[a] == limit) continue;
        SlicePlan next = last;
        const int64_t size = CeilDiv(limit, CeilDiv(limit, last.tile[a]) * 3 / 4);
        const int64_t step = 2 * size > last.tile_step[a] ? last.tile_step[a] : 1;
        next.tile[a] = std::min(RoundUp(size, step), limit);
        next.Settle();
        if (!Fits(next)) continue;
        if (const double work = Estimate(next).all_cores; work < least_work)
          std::tie(plan, least_work, grew) = std::tuple(next, work, true);
        if (a == plan.carried) break;  // Any other axis would take slices from the cores.
      }
    }
    best.cores = std::min(best.block_count(), profile_.cores);
    return best;
  }

 private:
  struct Cycles {
    double all_cores, slowest_core;
  };

  double QueueBytes(const SlicePlan& plan, size_t k) const {
    const int64_t bytes = plan.ElementsOf(slicing_, k) * SizeOf(slicing_.operands[k].tensor.dtype);
    return static_cast<double>(RoundUp(bytes, profile_.block_bytes)) *
           static_cast<double>(plan.DepthOf(slicing_, k));
  }

  // A block for each core, or several if even then the thinnest operand's copies are not small.
  void ChooseBlock(SlicePlan& plan) const {
    int64_t thinnest = largest_;
    for (size_t k = 0; k < slicing_.operands.size(); ++k) {
      if (plan.Holds(k)) thinnest = std::min(thinnest, BytesOfOperand(slicing_.operands[k]));
    }
    const int64_t rounds = std::max<int64_t>(thinnest / kSmallCopyBytes / profile_.cores, 1);
    int64_t most = std::clamp<int64_t>(largest_ / kSmallCopyBytes, 1, rounds * profile_.cores);
    for (;; most *= 2) {
      for (int a = 0; a < kMostSliceAxes; ++a)
        plan.block[a] = std::min(std::max(plan.tile[a], plan.block_step[a]), sizes_[a]);
      if (plan.block_count() <= most) return;
      for (int a = kMostSliceAxes - 1; a >= 0; --a) {
        const int64_t others = plan.block_count() / CeilDiv(sizes_[a], plan.block[a]);
        const int64_t share = CeilDiv(sizes_[a], std::max<int64_t>(most / others, 1));
        plan.block[a] = std::clamp(RoundUp(share, plan.block_step[a]), plan.block[a], sizes_[a]);
      }
      double bytes = 0;
      for (size_t k = 0; k < slicing_.operands.size(); ++k)
        bytes += plan.Holds(k) ? QueueBytes(plan, k) : 0;
      if (bytes <= static_cast<double>(profile_.ub_bytes) / 4) return;
    }
  }

  CopyCost CostOfTile(const Operand& operand, const Counts& tile) const {
    GlobalBox box(0);
    for (const Dim& dim : operand.dims) {
      const bool has_halo = dim.reach && dim.per_slice != Dim::kUneven && !operand.is_read();
      box.Add({0, has_halo ? tile[dim.along] : slicing_.MostRoom(dim, tile)});
    }
    return CostOf(operand.tensor, box, profile_);
  }

  Cycles Estimate(const SlicePlan& plan) const {
    double in = 0, out = 0, compute = 0;
    for (size_t k = 0; k < slicing_.operands.size(); ++k) {
      const Operand& operand = slicing_.operands[k];
      if (plan.Holds(k)) continue;
      compute += static_cast<double>(plan.ElementsOf(slicing_, k)) * operand.operations;
      if (!IsCut(operand, sizes_, plan.tile)) continue;
      (operand.is_read() ? in : out) += CostOfTile(operand, plan.tile).Cycles(profile_);
    }
    compute /= profile_.Lanes();
    const double sum = in + out + compute;
    const double pace = plan.buffers > 1 ? std::max({in, out, compute}) : sum;
    const auto tiles = static_cast<double>(CountBoxes(plan.block, plan.tile));
    const auto rounds = static_cast<double>(CeilDiv(plan.block_count(), profile_.cores));
    return {static_cast<double>(plan.block_count()) * tiles * sum,
            (rounds * tiles - 1) * pace + sum};
  }

  // The copies that would be misaligned, scattered, or too small to be worth their start.
  int CountFlaws(const SlicePlan& plan) const {
    int flaws = 0;
    Counts shortest;
    for (int a = 0; a < kMostSliceAxes; ++a) {
      const int64_t whole = plan.held != 0 ? plan.block[a] : sizes_[a];
      shortest[a] = (whole - 1) % plan.tile[a] + 1;
      if (plan.tile[a] < whole && plan.tile[a] % plan.tile_step[a] != 0) ++flaws;
    }
    const bool has_runs = plan.block_count() > profile_.cores || plan.tile != plan.block;
    for (size_t k = 0; k < slicing_.operands.size(); ++k) {
      const Operand& operand = slicing_.operands[k];
      if (plan.Holds(k) || !IsCut(operand, sizes_, plan.tile)) continue;
      const int64_t bytes = BytesOfOperand(operand);
      if (CostOfTile(operand, shortest).IsScattered(profile_)) ++flaws;
      if (bytes == 0 || !(has_runs || bytes == largest_)) continue;
      if (CostOfTile(operand, plan.tile).bytes < kSmallCopyBytes) ++flaws;
    }
    return flaws;
  }

  const Slicing& slicing_;
  const HardwareProfile& profile_;
  Counts sizes_;
  int64_t largest_ = 0;  // The bytes of the largest operand.
};

}  // namespace

int64_t CountBoxes(const Counts& sizes, const Counts& steps) {
  int64_t count = 1;
  for (int a = 0; a < kMostSliceAxes; ++a) count *= CeilDiv(sizes[a], steps[a]);
  return count;
}

int64_t ZeroBytes(const HardwareProfile& profile) {
  return RoundUp(std::clamp<int64_t>(profile.ub_bytes / 32, 1, 4096), profile.block_bytes);
}

int64_t SlicePlan::block_count() const { return CountBoxes(sizes, block); }

void SlicePlan::Settle() {
  if (held == 0) block = tile;
  if (carried == Dim::kWhole) return;
  block[carried] = sizes[carried];
  if (held != 0) tile[carried] = sizes[carried];
}

int64_t SlicePlan::CarryBytes(const Slicing& slicing) const {
  if (carried == Dim::kWhole || tile[carried] == sizes[carried]) return 0;
  int64_t bytes = slicing.carry_bytes;
  for (int a = 0; a < carried; ++a) bytes *= tile[a];
  return bytes;
}

std::vector<PlanEntry> SlicePlan::Entries(const Slicing& slicing,
                                          const HardwareProfile& profile) const {
  std::vector<PlanEntry> entries = {{"cores", cores, {Knob::kCores, profile.cores}},
                                    {"buffers", buffers, {Knob::kBuffers, 2}}};
  for (int a = 0; a < kMostSliceAxes; ++a) {
    if (sizes[a] == 1 || (a == carried && held != 0)) continue;
    const std::string_view name = slicing.axes[a].name;
    entries.push_back({Concat("tile", name), tile[a], {Knob::kTile, sizes[a], tile_step[a]}});
    if (held == 0) continue;
    entries.push_back({Concat("block", name), block[a], {Knob::kTile, sizes[a], block_step[a]}});
  }
  return entries;
}

SlicePlan SlicePlan::With(std::span<const int64_t> values) const {
  SlicePlan plan = *this;
  const int64_t* value = values.data();
  plan.cores = *value++;
  plan.buffers = *value++;
  for (int a = 0; a < kMostSliceAxes; ++a) {
    if (sizes[a] == 1 || (a == carried && held != 0)) continue;
    const int64_t wanted = *value++;
    plan.block[a] = std::clamp<int64_t>(held != 0 ? *value++ : wanted, 1, sizes[a]);
    plan.tile[a] = std::clamp<int64_t>(wanted, 1, plan.block[a]);
  }
  plan.Settle();
  plan.cores = std::clamp<int64_t>(plan.cores, 1, plan.block_count());
  return plan;
}

int64_t SlicePlan::ElementsOf(const Slicing& slicing, size_t operand) const {
  if (slicing.operands[operand].tensor.size() == 0) return 1;
  int64_t elements = 1;
  for (const Dim& dim : slicing.operands[operand].dims)
    elements *= slicing.MostRoom(dim, Holds(operand) ? block : tile);
  return std::max<int64_t>(elements, 1);
}

int64_t SlicePlan::DepthOf(const Slicing& slicing, size_t operand) const {
  return IsCut(slicing.operands[operand], sizes, Holds(operand) ? block : tile) ? buffers : 1;
}

SlicePlan PlanSlices(const Slicing& slicing, const HardwareProfile& profile, int64_t buffers) {
  const SlicePlanner planner(slicing, profile);
  const uint64_t thin = planner.ThinOperands();
  SlicePlan least;
  for (; buffers > 0; --buffers) {
    for (const Concession concession : {Concession::kNone, Concession::kLastResorts,
                                        Concession::kAlignedHalos, Concession::kAlignment}) {
      for (const uint64_t held : {thin, uint64_t{0}}) {
        least = planner.Least(buffers, concession, held);
        if (planner.Fits(least)) return planner.Grown(least);
      }
    }
  }
  Fail(Fault::kUnsupported, "one slice needs ",
       static_cast<int64_t>(std::min(planner.BytesNeeded(least), 0x1p62)),
       " bytes of the unified buffer, which has ", profile.ub_bytes);
}

}  // namespace opsnn::sim::slices
