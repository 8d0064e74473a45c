#include "backend/cpu/steps/matrix_task.h"

#include <algorithm>

#include "backend/cpu/stream/piece.h"

namespace opsnn::cpu {
namespace {

// A weight with less work than this cannot pay for its parallel regions.
constexpr double kLeastSharedWork = 1 << 18;
constexpr double kLeastWorkPerThread = 1 << 14;

}  // namespace

void MatrixStepTask::Deal(const Call& call) {
  const std::span<const TensorView> weights = call.leaders();
  std::vector<size_t> small;
  double small_work = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].size == 0) continue;
    if (const double work = WorkOf(weights[i]); work >= kLeastSharedWork) {
      large_.push_back(i);
      scratch_bytes_ = std::max(scratch_bytes_, ScratchOf(weights[i], team_));
    } else {
      small.push_back(i);
      small_work += work;
      bytes_per_thread_ = std::max(bytes_per_thread_, ScratchOf(weights[i], 1));
    }
  }
  const auto parts = static_cast<size_t>(std::clamp<double>(
      small_work / kLeastWorkPerThread, 1, std::clamp<double>(small.size(), 1, team_)));
  small_.resize(parts);
  double before = 0;
  for (const size_t i : small) {
    const double work = WorkOf(weights[i]), middle = (before + work / 2) / small_work;
    small_[std::min(static_cast<size_t>(middle * parts), parts - 1)].push_back(i);
    before += work;
  }
  scratch_bytes_ = std::max(scratch_bytes_, bytes_per_thread_ * std::ssize(small_));
}

void MatrixStepTask::Compute(const Call& call, std::byte* scratch) {
  double factor = 1;
  if (!PrepareStep(call, rule_, prepared_, factor)) return;
  const Subnormals subnormals = SubnormalsFor(call, settings_);
  const MatrixStepLoops& loops = MatrixStepLoopsFor(settings_.isa);
  const auto step = [&](size_t i, int threads, std::byte* room) {
    const auto coded = [&](int p) {
      return CodedTensor(call, rule_, StepLoopsFor(settings_.isa), p, i, prepared_[i].noise_key);
    };
    const TensorView& weight = call.leaders()[i];
    const bool has_state = CodecOf(call, rule_, StepRule::kFirstState, i) != Codec::kUnused;
    Step(call,
         {.index = i,
          .view = weight,
          .weights = coded(StepRule::kWeights),
          .gradients = coded(StepRule::kGradients),
          .state = has_state ? std::optional(coded(StepRule::kFirstState)) : std::nullopt,
          .factor = factor,
          .count = prepared_[i].count,
          .loops = weight.dtype == kFloat64 ? loops.float64 : loops.float32,
          .crew = {threads, subnormals}},
         room);
  };

  const auto parts = static_cast<int>(small_.size());
  InParallel({parts, parts}, [&](int part, int64_t /*begin*/, int64_t /*end*/) {
    for (const size_t i : small_[part]) step(i, 1, scratch + part * bytes_per_thread_);
  });
  if (!large_.empty()) {
    KeepingTeam(team_, [&] {
      for (const size_t i : large_) step(i, team_, scratch);
    });
  }
  FinishStep(call, rule_);
}

CpuTask::Description MatrixStepTask::Describe(const Call& /*call*/) const {
  const int parts = large_.empty() ? static_cast<int>(small_.size()) : team_;
  return {Json::Object()
              .Add("sharedPositions", std::ssize(large_))
              .Add("tileElements", StepTile::kElements),
          {"All threads work on a shared position together. Each of the others goes to one."},
          {parts, parts}};
}

}  // namespace opsnn::cpu
