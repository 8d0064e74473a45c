// Weighs each part's rows by its share of the whole softmax.
#include "engine/attention_merge.h"

#include <cmath>

#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_operands.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// One thread's share of a call. A unit of work is a few queries of one head.
class PartMerger {
 public:
  static constexpr int64_t kRows = 16;

  PartMerger(const AttentionMergeProblem& problem, std::span<const int64_t> ends, Isa isa,
             Room& room)
      : problem_(problem),
        ends_(ends),
        sums_(AttentionLoopsOf<float>(isa), kRows, problem.features, room),
        terms_(AttentionLoopsOf<float>(isa), kRows, problem.features, room),
        shares_(room.Take<float>(std::ssize(problem.parts) * kRows)) {}

  void operator()(int64_t unit) const {
    const int64_t head = unit % problem_.heads, entry = unit / problem_.heads % problem_.batch;
    const int64_t first = unit / problem_.heads / problem_.batch * kRows;
    const int64_t rows = std::min(kRows, problem_.queries - first), features = problem_.features;
    for (int64_t i = 0; i < rows; ++i) MergeStatistics(entry, head, first + i, shares_ + i);
    if (features == 0) return;

    sums_.Clear(0, rows);
    const float* shares = shares_;
    for (const AttentionMergeProblem::Part& part : problem_.parts) {
      terms_.loops.load(part.out.At(entry, head).From(first, 0), rows, features, 1, terms_.From(0));
      for (int64_t i = 0; i < rows; ++i) AddScaled(terms_.At(i), shares[i], features, sums_.At(i));
      shares += kRows;
    }
    const float one = 1;
    sums_.loops.store(sums_.data, sums_.pitch, &one, 0, rows, features,
                      problem_.merged.out.At(entry, head).From(first, 0));
  }

 private:
  static void AddScaled(const float* __restrict terms, float factor, int64_t count,
                        float* __restrict sums) {
    for (int64_t j = 0; j < count; ++j) sums[j] += factor * terms[j];
  }

  // The rows after the last end count as one more sequence.
  IndexRange SequenceWith(int64_t query) const {
    const auto end = std::upper_bound(ends_.begin(), ends_.end(), query);
    return {end != ends_.begin() ? end[-1] : 0, end != ends_.end() ? *end : problem_.queries};
  }

  // Leaves the parts' shares kRows apart.
  void MergeStatistics(int64_t entry, int64_t head, int64_t query, float* shares) const {
    const SoftmaxStatistics& merged = problem_.merged.statistics;
    const IndexRange sequence = SequenceWith(query);
    const auto row = [&](const Heads& x) {
      return merged.RowOf(x, entry, head, sequence, query - sequence.first);
    };
    const int64_t parts = std::ssize(problem_.parts);
    float highest = -INFINITY, total = 0;
    for (int64_t p = 0; p < parts; ++p) {
      const SoftmaxStatistics& own = problem_.parts[p].statistics;
      const float top = shares[p * kRows] =
          LoadNumber<float>(row(own.log_sum ? *own.log_sum : *own.highest));
      if (top > highest || std::isnan(top)) highest = top;
    }
    for (int64_t p = 0; p < parts; ++p) {
      const SoftmaxStatistics& own = problem_.parts[p].statistics;
      float& share = shares[p * kRows];
      share = highest == -INFINITY ? 0 : std::exp(share - highest);
      if (own.total) share *= LoadNumber<float>(row(*own.total));
      total += share;
    }
    for (int64_t p = 0; p < parts; ++p) {
      shares[p * kRows] = total != 0 ? shares[p * kRows] / total : 0;
    }
    if (merged.log_sum) FillRow(highest + std::log(total), merged.columns, row(*merged.log_sum));
    if (merged.highest) FillRow(highest, merged.columns, row(*merged.highest));
    if (merged.total) FillRow(total, merged.columns, row(*merged.total));
  }

  const AttentionMergeProblem& problem_;
  const std::span<const int64_t> ends_;
  const ScratchRows<float> sums_, terms_;
  float* const shares_;
};

class AttentionMergeTask final : public AttentionTaskBase {
 public:
  AttentionMergeTask(const Call& call, const Settings& settings)
      : AttentionTaskBase(call, settings) {
    const auto problem = Lower<AttentionMergeProblem>(call);
    split_ = Split(problem.batch * problem.heads * CeilDiv(problem.queries, PartMerger::kRows),
                   PartMerger::kRows, std::ssize(problem.parts), problem.features);
    Room shared, own;
    if (problem.query_ends != nullptr) shared.Take<int64_t>(problem.query_ends->size);
    const PartMerger sizes(problem, {}, settings.isa, own);
    Reserve(shared, split_.parts, own);
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<AttentionMergeProblem>(call);
    std::span<const int64_t> ends;
    if (const TensorView* given = problem.query_ends) {
      int64_t* const copy = Room(scratch).Take<int64_t>(given->size);
      for (int64_t k = 0; k < given->size; ++k) {
        copy[k] = LoadUnaligned<int64_t>(ElementAt(*given, k * StepOf(*given, 0)));
      }
      ends = EndsInUse("queryEnds", {copy, static_cast<size_t>(given->size)}, problem.queries);
    }
    Share(split_, scratch,
          [&](Room& room) { return PartMerger(problem, ends, settings_.isa, room); });
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("rows", PartMerger::kRows), {}, split_};
  }

  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanAttentionMerge(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<AttentionMergeTask>(call, settings, device);
}

}  // namespace opsnn::cpu
