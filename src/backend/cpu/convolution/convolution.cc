// Picks a method for each pass of a convolution, and shares the passes' units among threads.
#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/convolution/packed_filters.h"
#include "backend/cpu/convolution/pass.h"
#include "backend/cpu/convolution/winograd.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

using enum ConvolutionMethod;

// Less arithmetic than this takes no longer than waking a thread for it.
constexpr double kFlopsPerThread = 1 << 19;

bool IsEnabled(ConvolutionMethod method, const Settings& settings) {
  return settings.enabled(Switch(static_cast<int>(Switch::kConvDirect) + static_cast<int>(method)));
}

struct Pick {
  ConvolutionMethod method;
  std::string_view reason;
};

// Whichever fills the most lanes. The direct method is also the last resort, switched off or not.
Pick PickMethod(const ConvolutionPass& pass, const Settings& settings) {
  if (pass.arithmetic() == kFloat64) return {kDirect, "no other method computes in float64"};
  const ConvolutionShape shape = pass.shape();
  const int64_t window = std::max({shape.taps[1], shape.taps[2], shape.taps[3]});
  Pick best = {kImplicitGemm, "the output channels fill vectors, and the input needs no unfolding"};
  if (shape.channels <= 2 && shape.groups > 2 * shape.channels) {
    best = {kDirect, "the groups fill vectors, and their channels do not"};
  } else if (CanMergeGroups(shape, WindowKernelsFor(settings.isa, kFloat32).lanes)) {
    best = {kDirect, "the channels of neighbouring groups fill vectors together"};
  } else if (shape.transposed() && shape.channels <= 8 && shape.taps[0] >= 8 && window > 1) {
    best = {kIm2col, "the output channels fill vectors only together with the taps"};
  }
  if (IsEnabled(best.method, settings)) return best;
  for (const ConvolutionMethod method : {kImplicitGemm, kIm2col, kDirect}) {
    if (IsEnabled(method, settings)) return {method, "OPSNN_DISABLE rules out the first choice"};
  }
  return {kDirect, "OPSNN_DISABLE rules out every method, and this is the plainest"};
}

// Of a pass that has something to write.
bool HasWork(const std::optional<ConvolutionPass>& pass) {
  return pass && (pass->finds_filters ? pass->filters : pass->output).size > 0;
}

class ConvolutionTask final : public CpuTask {
 public:
  ConvolutionTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const bool transformed = TransformedFiltersParamOf(call) >= 0;
    const ConvolutionProblem problem = Lower<ConvolutionProblem>(call);
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (!HasWork(problem.passes[i])) continue;
      const ConvolutionPass& pass = *problem.passes[i];
      const Pick pick = PickMethod(pass, settings);
      const PassRunner runner(call, pass, pick.method, settings);
      // Moving an output costs about as much as 32 multiply-adds.
      const double work = pass.shape().Flops() + 64.0 * pass.output.size;
      const int threads = static_cast<int>(std::clamp<double>(work / kFlopsPerThread, 1, team_));
      const EvenSplit split = SplitEvenly(runner.plan().units, 1, threads);
      scratch_bytes_ = std::max(scratch_bytes_, UnitQueue::BytesFor(split) + runner.shared_bytes() +
                                                    split.parts * runner.own_bytes());
      flops_ += pass.shape().Flops();
      Stage& stage = stages_[i].emplace(Stage{runner, split, pass.result, pick.reason});
      if (const int64_t side = WinogradSideFor(pass, transformed, settings); side > 0) {
        stage.winograd = pass.finds_filters
                             ? PlanWinogradFilterPass(pass, settings.isa, threads)
                             : PlanWinogradOutputPass(call, pass, side, stage.runner.epilogue(),
                                                      settings.isa, threads);
        scratch_bytes_ = std::max(scratch_bytes_, stage.winograd->scratch_bytes());
      }
    }
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  struct Stage {
    PassRunner runner;
    EvenSplit split;
    std::string_view result, reason;
    std::unique_ptr<WinogradPass> winograd;  // If there is one, the runner only stands behind it.
  };

  void Compute(const Call& call, std::byte* scratch) override {
    const ConvolutionProblem problem = Lower<ConvolutionProblem>(call);
    const WinogradPass::Team team = [this](const EvenSplit& split, const WinogradPass::Work& work) {
      InParallel(split, work);
    };
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (!stages_[i]) continue;
      const PassRunner& runner = stages_[i]->runner;
      const ConvolutionPass& pass = *problem.passes[i];
      if (stages_[i]->winograd && stages_[i]->winograd->Run(call, pass, scratch, team)) continue;
      const EvenSplit& split = stages_[i]->split;
      std::byte* const shared = scratch + UnitQueue::BytesFor(split);
      const auto own = [&](int part) {
        return shared + runner.shared_bytes() + part * runner.own_bytes();
      };
      if (PacksFilters(call)) {
        return InParallel(SplitEvenly(runner.filter_blocks(), 1, split.parts),
                          [&](int part, int64_t first, int64_t end) {
                            runner.PackOnce(call, pass, first, end, own(part));
                          });
      }
      UnitQueue queue(split, scratch);
      InParallel(split, [&](int part, int64_t /*first*/, int64_t /*end*/) {
        runner.Run(call, pass, queue, part, shared, own(part));
      });
      if (runner.plan().slices == 1) continue;
      InParallel(SplitEvenly(runner.filter_blocks() * PassRunner::kPiecesOfBlock, 1, split.parts),
                 [&](int part, int64_t first, int64_t end) {
                   runner.AddSlices(call, pass, first, end, shared, own(part));
                 });
    }
  }

  Description Describe(const Call& /*call*/) const override {
    Description description;
    for (const std::optional<Stage>& stage : stages_) {
      if (!stage) continue;
      if (stage->winograd) {
        DescribeWinograd(*stage, description);
        continue;
      }
      const ConvolutionPlan& plan = stage->runner.plan();
      const BlockGrid& pixels = plan.pixels;
      const int64_t spaces = pixels.CountAlong(1) * pixels.CountAlong(2) * pixels.CountAlong(3);
      const int64_t lanes = VolumeOf(plan.panels.steps);
      if (description.notes.empty()) {
        description.split = stage->split;
        description.plan.Add("batchBlocks", pixels.CountAlong(0))
            .Add("channelBlocks", plan.panels.count())
            .Add("spaceBlocks", spaces)
            .Add("tapBlocks", plan.taps.count())
            .Add("tileImages", pixels.steps[0])
            .Add("tileChannels", lanes)
            .Add("tilePixels", VolumeOf(pixels.steps))
            .Add("blockTaps", VolumeOf(plan.taps.steps))
            .Add("slices", plan.slices);
      }
      description.notes.push_back(Concat(stage->result, " by ", NameOf(plan.method),
                                         stage->runner.pairs() ? " with bf16_dot: " : ": ",
                                         stage->reason, "."));
      description.notes.push_back(Concat(
          stage->result, " is split ", pixels.CountAlong(0), " x ", plan.panels.count(), " x ",
          spaces, " over batch, channel and space, into tiles of ", lanes, " channels by ",
          std::span<const int64_t>(pixels.steps), " pixels. That makes ", plan.units, " units, ",
          stage->runner.finds_filters() ? "each a block of taps summed over a slice of the tiles."
                                        : "each a tile summed over all taps."));
      if (stage->runner.finishes()) {
        description.notes.emplace_back("An epilogue is applied to the sums in their registers.");
      } else if (const ImageEpilogue* epilogue = stage->runner.epilogue()) {
        description.notes.emplace_back(epilogue->note());
      }
    }
    return description;
  }

  static void DescribeWinograd(const Stage& stage, Description& description) {
    const WinogradPlan& plan = stage.winograd->plan();
    if (description.notes.empty()) {
      description.split = plan.split;
      description.plan.Add("tileSide", plan.side)
          .Add("blockTiles", plan.block_tiles())
          .Add("tileBlocks", plan.tiles.count())
          .Add("inputChannelBlocks", plan.in_blocks())
          .Add("channelBlocks", plan.out_blocks())
          .Add("slices", plan.slices);
    }
    description.notes.push_back(
        Concat(stage.result, " by conv_winograd: a tile of ", plan.side, " x ", plan.side,
               " pixels takes ", plan.points(), " products for ", 9 * plan.side * plan.side,
               ". If values are not finite or ", "cancel too much, ",
               NameOf(stage.runner.plan().method), " does the pass again."));
    description.notes.push_back(Concat(
        stage.result, " is split into ", plan.split.units, " units of ", plan.out_step,
        " output channels, each ",
        stage.runner.finds_filters()
            ? Concat("by ", plan.in_step, " input channels, summed over a slice of the tiles.")
            : Concat("of a block of up to ", plan.block_tiles(), " tiles.")));
  }

  std::array<std::optional<Stage>, 3> stages_;
  double flops_ = 0;
};

}  // namespace

std::string WhyNotMethod(ConvolutionMethod method, const Call& call, const Settings& settings) {
  const ConvolutionProblem problem = Lower<ConvolutionProblem>(call);
  const auto first = std::ranges::find_if(problem.passes, HasWork);
  if (first == problem.passes.end()) return "";
  const Pick pick = PickMethod(**first, settings);
  if (pick.method == method) return "";
  if (!IsEnabled(method, settings)) return Concat("OPSNN_DISABLE names ", NameOf(method));
  return Concat(NameOf(pick.method), " suits this call: ", pick.reason);
}

std::string WhyNotWinograd(const Call& call, const Settings& settings) {
  if (!settings.enabled(Switch::kConvWinograd)) return "OPSNN_DISABLE names conv_winograd";
  const ConvolutionProblem problem = Lower<ConvolutionProblem>(call);
  const auto first = std::ranges::find_if(problem.passes, HasWork);
  if (first != problem.passes.end() &&
      WinogradSideFor(**first, TransformedFiltersParamOf(call) >= 0, settings) > 0)
    return "";
  return "it takes from conv_implicit_gemm only large 3 x 3 layers of stride 1";
}

int64_t WinogradSideFor(const ConvolutionPass& pass, bool has_transformed_filters,
                        const Settings& settings) {
  if (!settings.enabled(Switch::kConvWinograd) || MethodFor(pass, settings) != kImplicitGemm) {
    return 0;
  }
  const GemmKernel& direct = GemmKernelFor(pass.input.dtype, pass.filters.dtype, settings);
  return PickWinogradSide(pass.shape(), has_transformed_filters,
                          pass.finds_filters ? 1 : direct.depth_per_word);
}

ConvolutionMethod MethodFor(const ConvolutionPass& pass, const Settings& settings) {
  return PickMethod(pass, settings).method;
}

std::shared_ptr<Task> PlanConvolutionTask(const Call& call, const Settings& settings,
                                          Device& device) {
  return Plan<ConvolutionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
