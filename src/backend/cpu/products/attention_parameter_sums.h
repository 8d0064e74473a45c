// The gradients of attention's bias and sinks, which many queries share.
#pragma once

#include <cmath>

#include "backend/cpu/products/attention_operands.h"

namespace opsnn::cpu {

// The sums for the bias's gradient, which are dense along the axes that it has.
template <class T>
class BiasSums {
 public:
  BiasSums(const AttentionGradientProblem& problem, Room& room)
      : in_(problem.forward.in), dbias_(problem.dbias) {
    if (!dbias_) return;
    entries_ = dbias_->batch_stride != 0 ? in_.batch : 1;
    heads_ = dbias_->head_stride != 0 ? in_.heads() : 1;
    rows_ = dbias_->first.row_stride != 0 ? in_.queries : 1;
    if (in_.bias_rule.kind == BiasRule::kFromLastRow) rows_ = in_.bias_rule.rows;
    keys_ = dbias_->first.column_stride != 0 ? in_.keys : 1;
    data_ = room.Take<T>(size());
  }

  explicit operator bool() const { return dbias_.has_value(); }
  // Whether all entries, or all heads, add to the same sums.
  bool joins_entries() const { return entries_ == 1; }
  bool joins_heads() const { return heads_ == 1; }
  void Clear() const { std::fill_n(data_, size(), 0); }

  void Add(const QueryBlock& strip, int64_t first_key, IndexRange seen,
           const ScratchRows<T>& dscores) const {
    int64_t row = 0;
    for (int64_t query = strip.queries.first; query < strip.queries.end; ++query) {
      for (int64_t head = strip.heads.first; head < strip.heads.end; ++head) {
        AddRow(dscores.At(row++, seen.first), query, seen.Moved(first_key),
               At(strip.entry % entries_, head % heads_));
      }
    }
  }

  void Store(Isa isa, T factor) const {
    for (int64_t entry = 0; entry < entries_; ++entry) {
      for (int64_t head = 0; head < heads_; ++head) {
        AttentionLoopsOf<T>(isa).store(At(entry, head), keys_, &factor, 0, rows_, keys_,
                                       dbias_->At(entry, head));
      }
    }
  }

 private:
  void AddRow(const T* terms, int64_t query, IndexRange keys, T* sums) const {
    const BiasRule& rule = in_.bias_rule;
    const auto distance = [&](int64_t k) { return rule.Distance(query, keys.first + k); };
    const auto total = [&](const auto& factor) {
      double sum = 0;
      for (int64_t k = 0; k < keys.size(); ++k) sum += terms[k] * factor(k);
      return static_cast<T>(sum);
    };
    if (rule.kind == BiasRule::kFromLastRow) {
      for (int64_t k = 0; k < keys.size(); ++k) sums[rows_ * keys_ - 1 - distance(k)] += terms[k];
    } else if (rule.kind == BiasRule::kSlope) {
      *sums += total([&](int64_t k) { return static_cast<T>(distance(k)); });
    } else if (rule.kind == BiasRule::kSlopeOfRoot) {
      *sums += total([&](int64_t k) { return std::sqrt(static_cast<T>(distance(k))); });
    } else if (keys_ == 1) {
      sums[query % rows_] += total([](int64_t /*k*/) { return T{1}; });
    } else {
      sums += query % rows_ * keys_ + keys.first;
      for (int64_t k = 0; k < keys.size(); ++k) sums[k] += terms[k];
    }
  }

  // With room to read a last vector.
  int64_t size() const { return dbias_ ? entries_ * heads_ * rows_ * keys_ + kCacheLine : 0; }
  T* At(int64_t entry, int64_t head) const {
    return data_ + (entry * heads_ + head) * rows_ * keys_;
  }

  const AttentionInputs& in_;
  const std::optional<Heads>& dbias_;
  int64_t entries_ = 0, heads_ = 0, rows_ = 0, keys_ = 0;
  T* data_ = nullptr;
};

// A sink's value is 0, so its gradient is the sum over the queries of -weight * (dy . out). The
// statistics are the highest scores and the totals. A unit of work is a query head.
template <class T>
class SinkSums {
 public:
  SinkSums(const AttentionGradientProblem& problem, Isa isa, Room& room)
      : problem_(problem),
        in_(problem.forward.in),
        dy_(AttentionLoopsOf<T>(isa), kRows, in_.value_features, room),
        out_(AttentionLoopsOf<T>(isa), kRows, in_.value_features, room) {}

  void operator()(int64_t head) const {
    const T sink = LoadNumber<T>(in_.sinks->At(0, head));
    double sum = 0;
    for (int64_t entry = 0; in_.queries > 0 && entry < in_.batch; ++entry) {
      const Sequence sequence = in_.SequenceOf(entry);
      for (int64_t query = 0; query < sequence.queries.size(); query += kRows) {
        const IndexRange queries{query, std::min(query + kRows, sequence.queries.size())};
        sum += SumOf({entry, head / in_.group, sequence, {head, head + 1}, queries}, sink);
      }
    }
    const Matrix to = problem_.dsinks->At(0, head);
    StoreElement(to.dtype, to.data, -sum);
  }

 private:
  static constexpr int64_t kRows = 32;

  double SumOf(const QueryBlock& block, T sink) const {
    const SoftmaxStatistics& statistics = problem_.forward.statistics;
    T dots[kRows], weights[kRows];
    dy_.Load(problem_.dy, block, 0);
    out_.Load(problem_.forward.out, block, 0);
    dy_.loops.dots(dy_.data, out_.data, dy_.pitch, block.rows(), dy_.columns, dots);
    ForEachStatistic(statistics, *statistics.highest, block, [&](int64_t i, const Matrix& highest) {
      weights[i] = std::exp(sink - LoadNumber<T>(highest));
    });
    double sum = 0;
    ForEachStatistic(statistics, *statistics.total, block, [&](int64_t i, const Matrix& numbers) {
      if (const T total = LoadNumber<T>(numbers); total != 0) sum += weights[i] / total * dots[i];
    });
    return sum;
  }

  const AttentionGradientProblem& problem_;
  const AttentionInputs& in_;
  const ScratchRows<T> dy_, out_;
};

}  // namespace opsnn::cpu
