#include <algorithm>
#include <cmath>

#include "backend/cpu/memory.h"
#include "backend/cpu/steps/kernels.h"
#include "backend/cpu/steps/matrix_loops.h"
#include "backend/cpu/steps/piece.h"
#include "backend/cpu/stream/piece.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "math/element.h"
#include "tiling/list_chunks.h"

namespace opsnn::cpu {
namespace {

static_assert(ListChunks::kElements % kStateBlock == 0);

constexpr int64_t kLeastElementsPerThread = 16384;

class StepTask final : public CpuTask {
 public:
  StepTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        rule_(Lower<StepProblem>(call).rule),
        loops_(StepLoopsFor(settings.isa)),
        chunks_(call.leaders()),
        split_(chunks_.Split(kLeastElementsPerThread, team_)),
        prepared_(call.leaders().size()),
        ratios_(rule_.layerwise ? prepared_.size() : 0) {
    if (rule_.layerwise) scratch_bytes_ = chunks_.count() * int64_t{sizeof(Squares)};
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    double factor = 1;
    if (!PrepareStep(call, rule_, prepared_, factor)) return;
    if (!rule_.layerwise) {
      RunPass(call, Passes::kBoth, factor, nullptr);
    } else {
      const auto passes = static_cast<Passes>(call.arguments[rule_[StepRule::kPasses]].integer);
      auto* const parts = reinterpret_cast<Squares*>(scratch);
      if (passes != Passes::kWeights) RunPass(call, Passes::kMoments, factor, parts);
      FindRatios(call, passes != Passes::kWeights ? parts : nullptr, passes);
      if (passes == Passes::kMoments) return;
      RunPass(call, Passes::kWeights, factor, nullptr);
    }
    FinishStep(call, rule_);
  }

  // With `parts`, each chunk leaves its squares there.
  void RunPass(const Call& call, Passes pass, double factor, Squares* parts) const {
    const Subnormals subnormals = SubnormalsFor(call, settings_);
    InParallel(split_, [&](int /*part*/, int64_t begin, int64_t end) {
      const FloatMode mode(subnormals);
      chunks_.ForEachTensor(begin, end, [&](size_t position, int64_t first, int64_t last) {
        const StepRoute route(call, rule_, loops_, pass, position);
        StepPiece piece(call, rule_, loops_, route, position,
                        {.noise = {prepared_[position].noise_key},
                         .coefficients = prepared_[position].coefficients.data(),
                         .factor = pass == Passes::kWeights ? ratios_[position] : factor,
                         .on = call.on,
                         .prefetch = Prefetches(route)});
        const int64_t size = call.leaders()[position].size;
        const int64_t at_once = parts != nullptr ? 1 : last - first;
        for (int64_t chunk = first; chunk < last; chunk += at_once) {
          const int64_t start = (chunk - chunks_.FirstOf(position)) * ListChunks::kElements;
          piece.Run(start, std::min(at_once * ListChunks::kElements, size - start),
                    parts != nullptr ? (parts[chunk] = {}).data() : nullptr);
        }
      });
    });
  }

  bool Prefetches(const StepRoute& route) const {
    const auto is_wide = [](Codec codec) {
      return codec == Codec::kFloat32 || codec == Codec::kUnused;
    };
    const bool is_update =
        route.pass == Passes::kBoth && std::ranges::all_of(route.codecs, is_wide);
    return settings_.enabled(Switch::kPrefetch) && !(is_update && HardwarePrefetchesUpdates());
  }

  // From the chunks' parts, or in a call for the weights alone, from the caller's sums.
  void FindRatios(const Call& call, const Squares* parts, Passes passes) {
    const int p = rule_[StepRule::kSquares];
    const TensorView* shared = call.is_on(p) ? &call.tensor(p, 0) : nullptr;
    for (size_t i = 0; i < ratios_.size(); ++i) {
      Squares sums = {};
      const int64_t end = passes != Passes::kWeights ? chunks_.FirstOf(i + 1) : 0;
      for (int64_t chunk = chunks_.FirstOf(i); chunk < end; ++chunk) {
        for (int k = 0; k < 2; ++k) sums[k] += parts[chunk][k];
      }
      for (int k = 0; k < 2 && shared != nullptr; ++k) {
        const int64_t at = static_cast<int64_t>(i) * shared->strides[0] + k * shared->strides[1];
        std::byte* const element = shared->data() + at * SizeOf(kFloat64);
        if (passes == Passes::kWeights) {
          sums[k] = LoadUnaligned<double>(element);
        } else {
          StoreUnaligned(element, sums[k]);
        }
      }
      ratios_[i] = sums[0] > 0 && sums[1] > 0 ? std::sqrt(sums[0] / sums[1]) : 1;
    }
  }

  Description Describe(const Call& call) const override {
    const Passes pass = rule_.layerwise ? Passes::kMoments : Passes::kBoth;
    int64_t fused = 0;
    for (size_t i = 0; i < prepared_.size(); ++i) {
      fused += StepRoute(call, rule_, loops_, pass, i).fused != nullptr ? 1 : 0;
    }
    return {Json::Object()
                .Add("chunks", chunks_.count())
                .Add("chunkElements", ListChunks::kElements)
                .Add("passes", rule_.layerwise ? 2 : 1)
                .Add("fusedPositions", fused),
            {"A fused position has a loop for its very dtypes and options. Others, and strided "
             "ones, are decoded into float32 a block at a time."},
            split_};
  }

  const StepRule& rule_;
  const StepLoops& loops_;
  ListChunks chunks_;
  EvenSplit split_;
  std::vector<PreparedStep> prepared_;
  std::vector<double> ratios_;
};

}  // namespace

std::shared_ptr<Task> PlanStep(const Call& call, const Settings& settings, Device& device) {
  return Plan<StepTask>(call, settings, device);
}

}  // namespace opsnn::cpu
