// Finds a contraction's default plan: ranks the splits over cores, and from the best few climbs to
// good tiles.
#include <cmath>
#include <tuple>

#include "core/error.h"
#include "tiling/contraction_model.h"

namespace opsnn {
namespace {

class ContractionSearch {
 public:
  ContractionSearch(const Contraction& problem, const HardwareProfile& profile,
                    ContractionChoices choices)
      : problem_(problem), profile_(profile), model_(problem, profile, choices) {
    for (int l = problem.loop_count() - 1; l >= 0; --l) {
      if (problem.loops[l].size > 1) loops_.push_back(l);
    }
    // The longest loop of the result comes last, and takes the cores that are left.
    const auto rank = [&](int l) { return l < problem.result_loops() ? UnitsOf(l) : 0; };
    std::stable_sort(loops_.begin(), loops_.end(), [&](int a, int b) { return rank(a) < rank(b); });
  }

  std::pair<ContractionPlan, double> Run() {
    LoopSizes cores;
    cores.fill(1);
    ListSplits(cores, 0, profile_.cores);
    // Planning a small call must not take longer than simulating it.
    const double terms =
        problem_.Volume(problem_.sizes(), Contraction::kBatch, Contraction::kDepth);
    const auto tried = std::min<int64_t>(std::ssize(splits_),
                                         static_cast<int64_t>(std::clamp(terms / 2e6, 2.0, 16.0)));
    std::partial_sort(splits_.begin(), splits_.begin() + tried, splits_.end());
    std::pair<ContractionPlan, double> best = Climb(splits_[0].second);
    for (int64_t k = 1; k < tried; ++k) {
      const auto found = Climb(splits_[k].second);
      if (found.second < best.second) best = found;
    }
    return best;
  }

 private:
  int64_t UnitsOf(int l) const {
    return CeilDiv(problem_.loops[l].size, model_.granules().for_tiles[l]);
  }

  void ListSplits(LoopSizes& cores, size_t done, int64_t left) {
    if (done == loops_.size()) return void(splits_.emplace_back(model_.RoughCycles(cores), cores));
    const int l = loops_[done];
    const int64_t units = UnitsOf(l), most = std::min(units, left);
    const bool takes_rest = done + 1 == loops_.size() && l < problem_.result_loops();
    for (int64_t count = takes_rest ? most : 1; count <= most; ++count) {
      const int64_t needed = CeilDiv(units, CeilDiv(units, count));
      const bool is_round =
          count <= 8 || left % count == 0 || count == most || left / count > left / (count + 1);
      if (!takes_rest && (!is_round || (count > 1 && needed == cores[l]))) continue;
      // With very many cores, only their divisors are worth the time.
      if (!takes_rest && profile_.cores > 128 && count > 3 && left % count != 0 && count != most)
        continue;
      cores[l] = needed;
      ListSplits(cores, done + 1, left / needed);
    }
    cores[l] = 1;
  }

  // Sizes that cut a share into ever more equal tiles.
  std::vector<int64_t> LadderFor(int l, int64_t share) const {
    const int64_t step = model_.granules().for_tiles[l];
    std::vector<int64_t> sizes = {share};
    for (int64_t pieces = 2; sizes.back() > step; pieces += std::max<int64_t>(pieces / 4, 1)) {
      const int64_t size = RoundUp(CeilDiv(share, pieces), step);
      if (size < sizes.back()) sizes.push_back(size);
    }
    for (int64_t size = step / 2; size >= 1; size /= 2) {
      if (size < sizes.back()) sizes.push_back(size);
    }
    return sizes;
  }

  // Takes the best change of one size, or trade between two, until none gains.
  std::pair<ContractionPlan, double> Climb(const LoopSizes& cores) const {
    const LoopSizes share = model_.ShareOf(cores);
    std::array<std::vector<int64_t>, kMostLoops> ladders;
    for (const int l : loops_) ladders[l] = LadderFor(l, share[l]);

    using Rungs = std::array<int, kMostLoops>;
    Rungs best_rungs = {};
    ContractionPlan best{cores, share};
    double least = model_.Cycles(best);
    const auto consider = [&](const Rungs& rungs) {
      ContractionPlan plan{cores, share};
      for (const int l : loops_) {
        if (rungs[l] < 0 || rungs[l] >= std::ssize(ladders[l])) return;
        plan.tile[l] = ladders[l][rungs[l]];
      }
      const double cycles = model_.Cycles(plan);
      if (cycles < least) std::tie(best, best_rungs, least) = std::tuple(plan, rungs, cycles);
    };
    for (double before = HUGE_VAL; least < before;) {
      before = least;
      const Rungs from = best_rungs;
      for (const int l : loops_) {
        Rungs rungs = from;
        // Until something fits, small steps keep the tile from becoming a sliver.
        const int lowest = before >= ContractionModel::kNoFit &&
                                   from[l] + 1 < std::ssize(ladders[l]) &&
                                   ladders[l][from[l]] > kMatrixBlock
                               ? from[l] + 1
                               : static_cast<int>(ladders[l].size()) - 1;
        for (rungs[l] = 0; rungs[l] <= lowest; ++rungs[l]) consider(rungs);
      }
      if (least < before) continue;
      for (const int up : loops_) {
        for (const int down : loops_) {
          for (const auto& [gain, loss] :
               {std::pair(1, 1), {1, 2}, {2, 1}, {2, 4}, {1, 6}, {-1, 1}}) {
            Rungs rungs = from;
            rungs[up] -= gain;
            rungs[down] += loss;
            if (up != down) consider(rungs);
          }
        }
      }
    }
    return {best, least};
  }

  const Contraction& problem_;
  const HardwareProfile& profile_;
  ContractionModel model_;
  std::vector<int> loops_;  // Those that can be cut.
  std::vector<std::pair<double, LoopSizes>> splits_;
};

double OperandBytes(const Contraction& problem, const ContractionPlan& plan,
                    const HardwareProfile& profile) {
  const auto bytes = [&](const Contraction::Operand& operand, int64_t buffers) {
    return static_cast<double>(buffers) * QueueBytes(RoomFor(operand, plan.tile, profile),
                                                     operand.element_bytes, !problem.on_vector_unit,
                                                     profile);
  };
  return bytes(problem.left, plan.left_buffers) + bytes(problem.right, plan.right_buffers);
}

// The most that any stage takes of the unified buffer.
double UnifiedBytes(const Contraction& problem, const ContractionPlan& plan,
                    const HardwareProfile& profile, int64_t buffers) {
  const ContractionLayout layout(problem, plan, profile);
  const auto sums = [&](const LoopSizes& sizes, int64_t times) {
    return QueueBytes(problem.Volume(sizes, Contraction::kBatch, Contraction::kColumns) *
                          static_cast<double>(times),
                      problem.sum_bytes, false, profile);
  };
  double bytes = layout.FinishingBytes(layout.strip, buffers);
  if (problem.on_vector_unit) {
    bytes += OperandBytes(problem, plan, profile) +
             static_cast<double>(plan.sum_buffers) * sums(layout.tile, 1);
  }
  if (const int64_t parts = plan.DepthCores(problem); parts > 1) {
    const double partials =
        plan.atomic_merge != 0 ? 0 : static_cast<double>(buffers) * sums(layout.merge_strip, parts);
    bytes = std::max(bytes, layout.FinishingBytes(layout.merge_strip, buffers) + partials);
  }
  return bytes;
}

double Im2colBytes(const Contraction& problem, const ContractionPlan& plan,
                   const HardwareProfile& profile, int64_t buffers) {
  const LoopSizes tile = ContractionLayout(problem, plan, profile).im2col_tile;
  double bytes = 0;
  for (const Contraction::Operand* operand : {&*problem.windows, &problem.left}) {
    bytes += QueueBytes(RoomFor(*operand, tile, profile), operand->element_bytes, false, profile);
  }
  return bytes * static_cast<double>(buffers);
}

[[noreturn]] void RefuseProfile(std::string_view key, int64_t given, double needed) {
  Refuse("profile: ", key, ": expected at least ", static_cast<int64_t>(std::min(needed, 0x1p62)),
         " bytes for this call's smallest tiles, given ", given);
}

}  // namespace

ContractionPlan PlanContraction(const Contraction& problem, const HardwareProfile& profile,
                                ContractionChoices choices) {
  const std::pair<ContractionPlan, double> found =
      ContractionSearch(problem, profile, choices).Run();
  ContractionPlan plan = found.first;
  if (found.second >= ContractionModel::kNoFit) {
    plan.tile.fill(1);
    plan.left_buffers = plan.right_buffers = plan.sum_buffers = 1;
    const double operands = OperandBytes(problem, plan, profile);
    const double sums = QueueBytes(1, problem.sum_bytes, true, profile);
    if (!problem.on_vector_unit && operands > static_cast<double>(profile.operand_bytes)) {
      RefuseProfile("operand_bytes", profile.operand_bytes, operands);
    }
    if (!problem.on_vector_unit && sums > static_cast<double>(profile.accumulator_bytes)) {
      RefuseProfile("accumulator_bytes", profile.accumulator_bytes, sums);
    }
  }

  const int64_t buffers = choices.double_buffers ? 2 : 1;
  const auto shrink = [&](int64_t& elements, int64_t most, auto bytes_of) {
    const auto bytes = [&] { return bytes_of(problem, plan, profile, buffers); };
    for (elements = most; bytes() > static_cast<double>(profile.ub_bytes); elements /= 2) {
      if (elements == 1) RefuseProfile("ub_bytes", profile.ub_bytes, bytes());
    }
  };
  const bool has_two_stages = plan.DepthCores(problem) > 1 && plan.atomic_merge == 0;
  shrink(plan.strip_elements, has_two_stages ? 16384 : 8192, UnifiedBytes);
  if (problem.windows) {
    const double each = RoomFor(problem.left, problem.sizes(), profile) /
                        static_cast<double>(2 * plan.core_count());
    shrink(plan.im2col_elements, static_cast<int64_t>(std::clamp(each, 2048.0, 16384.0)),
           Im2colBytes);
  }
  return plan;
}

}  // namespace opsnn
