// Weighs each part's rows by its share of the whole softmax.
#include "engine/attention_merge.h"

#include <cmath>

#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_operands.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// One thread's share of a call. A unit of work is a square of heads and queries. Its statistics are
// taken head by head, and its results in the order in which they lie.
class PartMerger {
 public:
  static constexpr int64_t kSide = 16;

  static int64_t Units(const AttentionMergeProblem& problem) {
    return problem.batch * CeilDiv(problem.heads, kSide) * CeilDiv(problem.queries, kSide);
  }

  PartMerger(const AttentionMergeProblem& problem, std::span<const int64_t> ends, Isa isa,
             Room& room)
      : problem_(problem),
        runs_along_heads_(problem.heads >= kSide / 2 &&
                          std::abs(problem.merged.out.head_stride) <
                              std::abs(problem.merged.out.first.row_stride)),
        ends_(ends),
        loops_(AttentionLoopsFor(isa)),
        sums_(loops_.fp32, kSide, problem.features, room),
        shares_(room.Take<float>(std::ssize(problem.parts) * kSquare)) {}

  void operator()(int64_t unit) const {
    const int64_t squares = CeilDiv(problem_.heads, kSide), entry = unit / squares % problem_.batch;
    const int64_t head = unit % squares * kSide, query = unit / squares / problem_.batch * kSide;
    const int64_t heads = std::min(kSide, problem_.heads - head);
    const int64_t queries = std::min(kSide, problem_.queries - query);
    for (int64_t h = 0; h < heads; ++h) {
      for (int64_t q = 0; q < queries; ++q) {
        MergeStatistics(entry, head + h, query + q,
                        shares_ + (runs_along_heads_ ? q * kSide + h : h * kSide + q));
      }
    }
    if (problem_.features == 0) return;
    if (runs_along_heads_) {
      for (int64_t q = 0; q < queries; ++q)
        MergeRun(entry, head, query + q, heads, shares_ + q * kSide);
    } else {
      for (int64_t h = 0; h < heads; ++h)
        MergeRun(entry, head + h, query, queries, shares_ + h * kSide);
    }
  }

 private:
  static constexpr int64_t kSquare = kSide * kSide;

  void MergeRun(int64_t entry, int64_t head, int64_t query, int64_t rows,
                const float* shares) const {
    const auto run = [&](const Heads& x) {
      Matrix matrix = x.At(entry, head).From(query, 0);
      if (runs_along_heads_) matrix.row_stride = x.head_stride;
      return matrix;
    };
    for (int64_t p = 0; p < std::ssize(problem_.parts); ++p) {
      loops_.add_rows(run(problem_.parts[p].out), shares + p * kSquare, p == 0, rows, sums_.columns,
                      sums_.data, sums_.pitch);
    }
    const float one = 1;
    loops_.fp32.store(sums_.data, sums_.pitch, &one, 0, rows, sums_.columns,
                      run(problem_.merged.out));
  }

  // The rows after the last end count as one more sequence.
  IndexRange SequenceWith(int64_t query) const {
    const auto end = std::upper_bound(ends_.begin(), ends_.end(), query);
    return {end != ends_.begin() ? end[-1] : 0, end != ends_.end() ? *end : problem_.queries};
  }

  // Leaves the parts' shares kSquare apart.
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
      const float top = shares[p * kSquare] =
          LoadNumber<float>(row(own.log_sum ? *own.log_sum : *own.highest));
      if (top > highest || std::isnan(top)) highest = top;
    }
    for (int64_t p = 0; p < parts; ++p) {
      const SoftmaxStatistics& own = problem_.parts[p].statistics;
      float& share = shares[p * kSquare];
      const float fall = share - highest;
      share = highest == -INFINITY ? 0 : fall == 0 ? 1 : std::exp(fall);
      if (own.total) share *= LoadNumber<float>(row(*own.total));
      total += share;
    }
    for (int64_t p = 0; p < parts; ++p) {
      shares[p * kSquare] = total != 0 ? shares[p * kSquare] / total : 0;
    }
    if (merged.log_sum) FillRow(highest + std::log(total), merged.columns, row(*merged.log_sum));
    if (merged.highest) FillRow(highest, merged.columns, row(*merged.highest));
    if (merged.total) FillRow(total, merged.columns, row(*merged.total));
  }

  const AttentionMergeProblem& problem_;
  const bool runs_along_heads_;
  const std::span<const int64_t> ends_;
  const AttentionLoops& loops_;
  const ScratchRows<float> sums_;
  float* const shares_;
};

class AttentionMergeTask final : public AttentionTaskBase {
 public:
  AttentionMergeTask(const Call& call, const Settings& settings)
      : AttentionTaskBase(call, settings) {
    const auto problem = Lower<AttentionMergeProblem>(call);
    split_ = Split(PartMerger::Units(problem),
                   PartMerger::kSide * std::min(problem.heads, PartMerger::kSide),
                   std::ssize(problem.parts), problem.features);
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
    return {Json::Object().Add("side", PartMerger::kSide), {}, split_};
  }

  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanAttentionMerge(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<AttentionMergeTask>(call, settings, device);
}

}  // namespace opsnn::cpu
