// Chooses the experts of each token, and gives the gradient of their weights.
#include <bit>
#include <cmath>
#include <functional>

#include "backend/cpu/experts/kernels.h"
#include "backend/cpu/experts/rows.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/routing.h"

namespace opsnn::cpu {
namespace {

// Of two candidates the greater has the higher score, or else the lower number. NaN is highest.
using Candidate = uint64_t;

Candidate CandidateOf(float score, int64_t number) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // Without a negative zero.
  const uint32_t rank = std::isnan(score) ? UINT32_MAX : bits ^ (bits >> 31 != 0 ? ~0U : 1U << 31);
  return uint64_t{rank} << 32 | ~static_cast<uint32_t>(number);
}

int64_t NumberOf(Candidate candidate) { return ~static_cast<uint32_t>(candidate); }

void PutBestFirst(Candidate* candidates, int64_t best, int64_t count) {
  std::partial_sort(candidates, candidates + best, candidates + count, std::greater<>());
}

EvenSplit SplitGates(const TensorView& logits, int threads) {
  constexpr int64_t kLeastLogits = 2048;
  return SplitEvenly(logits.size > 0 ? RowCountOf(logits) : 0,
                     CeilDiv(kLeastLogits, WidthOf(logits) + 8), threads);
}

class GatingTask final : public CpuTask {
 public:
  GatingTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        loops_(ExpertLoopsFor(settings.isa)),
        access_(settings.isa),
        split_(SplitGates(*Lower<GatingProblem>(call).logits, team_)) {
    Room room;
    Arrays(room, Lower<GatingProblem>(call));
    room_bytes_ = room.bytes();
    scratch_bytes_ = split_.units > 0 ? room_bytes_ * split_.parts : 0;
  }

 private:
  struct Arrays {
    Arrays(Room& room, const GatingProblem& p)
        : scores(room.Take<float>(WidthOf(*p.logits))),
          merits(room.Take<float>(WidthOf(*p.logits))),
          bias(room.Take<float>(WidthOf(*p.logits))),
          weights(room.Take<float>(p.choices)),
          experts(room.Take<Candidate>(WidthOf(*p.logits))),
          groups(room.Take<Candidate>(p.groups)) {}

    float *scores, *merits, *bias, *weights;
    Candidate *experts, *groups;
  };

  static float MeritOfGroup(const float* merits, int64_t size, bool by_best_two) {
    float best = -INFINITY, second = -INFINITY;
    for (const float merit : std::span(merits, size)) {
      if (std::isnan(merit)) return merit;
      second = std::max(second, std::min(best, merit));
      best = std::max(best, merit);
    }
    return by_best_two ? best + second : best;
  }

  static void Choose(const GatingProblem& p, const Arrays& arrays) {
    const int64_t size = WidthOf(*p.logits) / p.groups;
    for (int64_t g = 0; g < p.groups; ++g) {
      const bool all_stay = p.chosen_groups == p.groups;
      arrays.groups[g] = CandidateOf(
          all_stay ? 0 : MeritOfGroup(arrays.merits + g * size, size, p.groups_by_best_two), g);
    }
    PutBestFirst(arrays.groups, p.chosen_groups, p.groups);
    for (int64_t g = 0; g < p.chosen_groups; ++g) {
      const int64_t first = NumberOf(arrays.groups[g]) * size;
      for (int64_t i = 0; i < size; ++i) {
        arrays.experts[g * size + i] = CandidateOf(arrays.merits[first + i], first + i);
      }
    }
    PutBestFirst(arrays.experts, p.choices, p.chosen_groups * size);
  }

  void Gate(const GatingProblem& p, int64_t token, const Arrays& arrays) const {
    const int64_t count = WidthOf(*p.logits);
    // Where they can, the logits decide, since two that differ may have one rounded score.
    access_.Load(RowOf(*p.logits, token), arrays.merits, count);
    std::copy_n(arrays.merits, count, arrays.scores);
    (p.rule.sigmoid ? loops_.sigmoid : loops_.softmax)(arrays.scores, count);
    if (p.bias || p.chosen_groups < p.groups) {
      for (int64_t e = 0; e < count; ++e) arrays.merits[e] = arrays.scores[e] + arrays.bias[e];
    }
    if (p.keys) {
      const int64_t first = p.keys.Integer(token) * p.choices;
      for (int64_t k = 0; k < p.choices; ++k) {
        arrays.experts[k] = CandidateOf(0, p.fixed_choices.Integer(first + k));
      }
    } else {
      Choose(p, arrays);
    }
    Report(p, token, arrays);
  }

  void Report(const GatingProblem& p, int64_t token, const Arrays& arrays) const {
    const int64_t count = WidthOf(*p.logits);
    double total = p.rule.epsilon;
    for (int64_t k = 0; k < p.choices; ++k) total += arrays.scores[NumberOf(arrays.experts[k])];
    const double factor = p.rule.renormalizes ? p.rule.factor / total : p.rule.factor;
    const bool finished = p.finished && p.finished.Integer(token) != 0;
    const Matrix experts = RowOf(*p.experts, token);
    const Matrix numbers = p.numbers != nullptr ? RowOf(*p.numbers, token) : Matrix();
    for (int64_t k = 0; k < p.choices; ++k) {
      const int64_t expert = NumberOf(arrays.experts[k]);
      arrays.weights[k] = static_cast<float>(arrays.scores[expert] * factor);
      StoreUnaligned(experts.From(0, k).data, static_cast<int32_t>(finished ? count : expert));
      if (numbers.data == nullptr) continue;
      StoreUnaligned(numbers.From(0, k).data, static_cast<int32_t>(k * split_.units + token));
    }
    if (p.choices > 0) access_.Store(arrays.weights, RowOf(*p.weights, token), p.choices);
    if (p.scores != nullptr) access_.Store(arrays.scores, RowOf(*p.scores, token), count);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const auto p = Lower<GatingProblem>(call);
    const int64_t count = WidthOf(*p.logits);
    for (int64_t token = 0; token < p.keys.size(); ++token) {
      const int64_t first = p.keys.IntegerIn(token, 0, p.fixed_choices.rows() - 1) * p.choices;
      for (int64_t k = 0; k < p.choices; ++k) p.fixed_choices.IntegerIn(first + k, 0, count - 1);
    }
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      Room room(scratch + part * room_bytes_);
      const Arrays arrays(room, p);
      std::fill_n(arrays.bias, count, 0.0F);
      if (p.bias) access_.Load(p.bias.matrix().Transposed(), arrays.bias, count);
      for (int64_t token = first; token < end; ++token) Gate(p, token, arrays);
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  const ExpertLoops& loops_;
  const RowAccess access_;
  const EvenSplit split_;
  int64_t room_bytes_;
};

class GatingGradientTask final : public CpuTask {
 public:
  GatingGradientTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        access_(settings.isa),
        count_(WidthOf(*Lower<GatingGradientProblem>(call).scores)),
        pitch_(RoundUp(count_, kExpertRowStep)),
        split_(SplitGates(*Lower<GatingGradientProblem>(call).scores, team_)) {
    scratch_bytes_ = split_.units > 0 ? 2 * pitch_ * int64_t{sizeof(float)} * split_.parts : 0;
  }

 private:
  void Differentiate(const GatingGradientProblem& p, int64_t token, const float* scores,
                     float* slopes) const {
    const int64_t choices = p.experts.columns();
    const auto expert = [&](int64_t k) { return p.experts.Integer(token * choices + k); };
    double total = p.rule.epsilon, weighted = 0;
    for (int64_t k = 0; k < choices; ++k) {
      const double score = scores[expert(k)];
      total += score;
      weighted += score * p.weight_gradient.Number(token, k);
    }
    // A chosen score has the gradient factor * (dy - mean).
    const double factor = p.rule.renormalizes ? p.rule.factor / total : p.rule.factor;
    const double mean = p.rule.renormalizes ? weighted / total : 0;
    const double through_sum = p.rule.renormalizes ? mean * p.rule.epsilon : weighted;
    const float shared =
        p.rule.sigmoid || choices == 0 ? 0 : static_cast<float>(-factor * through_sum);
    for (int64_t e = 0; e < count_; ++e) slopes[e] = shared * scores[e];
    for (int64_t k = 0; k < choices; ++k) {
      const int64_t e = expert(k);
      const double slope = scores[e] * (p.rule.sigmoid ? 1.0 - scores[e] : 1.0);
      slopes[e] += static_cast<float>(factor * (p.weight_gradient.Number(token, k) - mean) * slope);
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<GatingGradientProblem>(call);
    for (int64_t i = 0; i < p.experts.size(); ++i) p.experts.IntegerIn(i, 0, count_ - 1);
    if (split_.units == 0) return;
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      float* const scores = reinterpret_cast<float*>(scratch) + 2 * pitch_ * part;
      for (int64_t token = first; token < end; ++token) {
        access_.Load(RowOf(*p.scores, token), scores, count_);
        Differentiate(p, token, scores, scores + pitch_);
        access_.Store(scores + pitch_, RowOf(*p.logit_gradient, token), count_);
      }
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  const RowAccess access_;
  const int64_t count_, pitch_;
  const EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanGating(const Call& call, const Settings& settings, Device& device) {
  return Plan<GatingTask>(call, settings, device);
}

std::shared_ptr<Task> PlanGatingGradient(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<GatingGradientTask>(call, settings, device);
}

}  // namespace opsnn::cpu
