// Weighted sums between tokens and the rows of their experts. One thread lists the terms of each
// result, so that each is then summed by one thread, in one order.
#include <numeric>

#include "backend/cpu/experts/kernels.h"
#include "backend/cpu/experts/rows.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/routing.h"

namespace opsnn::cpu {
namespace {

// The links of a call, in scratch memory.
class LinkList {
 public:
  struct Link {
    int32_t token, row, column;  // The row is -1 if it was dropped.
    int32_t expert;              // Only with a bias.
    float weight;
    double value;  // For the table by column.
  };

  LinkList(const CombinationProblem& p, Room& room)
      : p_(p),
        count_(p.links.count),
        targets_(p.towards_rows ? p.links.row_count : p.links.token_count),
        links_(room.Take<Link>(count_)),
        order_(room.Take<int32_t>(count_)),
        starts_(room.Take<int32_t>(targets_ + 2)),
        table_(room.Take<float>(p.by_column.size())) {}

  // Refuses bad indices, and writes nothing.
  void Read() {
    if (p_.links.tokens) {
      ReadListed();
    } else {
      ReadPairs();
    }
    for (Link& link : std::span(links_, count_)) {
      link.weight = p_.weights ? p_.weights.Number(link.token, link.column) : 1;
      if (p_.row_values && link.row >= 0) link.value = p_.row_values.Number(link.row, 0);
    }
    SortByTarget();
  }

  std::span<const int32_t> Of(int64_t target) const {
    return {order_ + starts_[target], order_ + starts_[target + 1]};
  }
  Link& operator[](int32_t link) const { return links_[link]; }

  void WriteTables(const RowAccess& access) const {
    for (int64_t i = 0; i < p_.link_weights.size(); ++i)
      p_.link_weights.SetNumber(i, links_[i].weight);
    for (int64_t i = 0; i < count_ && (p_.sorted_rows || p_.sorted_tokens); ++i) {
      p_.sorted_rows.Set(i, links_[order_[i]].row);
      p_.sorted_tokens.Set(i, links_[order_[i]].token);
    }
    if (p_.by_column.size() == 0) return;
    const int64_t columns = p_.by_column.columns();
    std::fill_n(table_, p_.by_column.size(), 0.0F);
    for (const Link& link : std::span(links_, count_)) {
      table_[link.token * columns + link.column] += static_cast<float>(link.value);
    }
    for (int64_t token = 0; token < p_.by_column.rows(); ++token) {
      access.Store(table_ + token * columns, p_.by_column.matrix().From(token, 0), columns);
    }
  }

 private:
  void ReadListed() {
    const TokenLinks& given = p_.links;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t row = given.rows ? given.rows.IntegerIn(i, 0, given.row_count - 1) : i;
      const int64_t column = given.columns > 0 ? row / (given.row_count / given.columns) : 0;
      links_[i] = {static_cast<int32_t>(given.tokens.IntegerIn(i, 0, given.token_count - 1)),
                   static_cast<int32_t>(row), static_cast<int32_t>(column)};
    }
  }

  void ReadPairs() {
    const TokenLinks& given = p_.links;
    const int64_t each = count_ > 0 ? count_ / given.token_count : 0;
    const int64_t last = std::max(given.row_count, count_) - 1;
    int32_t* const columns = order_;  // Which is not yet in use.
    std::iota(columns, columns + each, 0);
    for (int64_t token = 0; token < given.token_count; ++token) {
      if (given.map) ReadChoices(given.map, token, each, columns);
      for (int64_t k = 0, pair = token * each; k < each; ++k, ++pair) {
        const int64_t row =
            given.rows.IntegerIn(given.by_choice ? k * given.token_count + token : pair, -1, last);
        const int64_t expert =
            p_.bias != nullptr ? p_.experts.IntegerIn(pair, 0, RowCountOf(*p_.bias) - 1) : 0;
        links_[pair] = {static_cast<int32_t>(token),
                        static_cast<int32_t>(row < given.row_count ? row : -1), columns[k],
                        static_cast<int32_t>(expert)};
      }
    }
  }

  void SortByTarget() {
    const auto target = [&](int32_t i) {
      return p_.towards_rows ? links_[i].row : links_[i].token;
    };
    std::fill_n(starts_, targets_ + 2, 0);
    for (int32_t i = 0; i < count_; ++i) {
      if (target(i) >= 0) ++starts_[target(i) + 2];
    }
    std::partial_sum(starts_, starts_ + targets_ + 2, starts_);
    for (int32_t i = 0; i < count_; ++i) {
      if (target(i) >= 0) order_[starts_[target(i) + 1]++] = i;
    }
  }

  const CombinationProblem& p_;
  const int64_t count_, targets_;
  Link* links_;
  int32_t *order_, *starts_;
  float* table_;
};

class CombinationTask final : public CpuTask {
 public:
  CombinationTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), loops_(ExpertLoopsFor(settings.isa)), access_(settings.isa) {
    constexpr int64_t kLeastTerms = 1 << 15;
    const auto p = Lower<CombinationProblem>(call);
    Room room;
    const LinkList sized(p, room);
    scratch_bytes_ = room.bytes();
    width_ = WidthOf(*p.to);
    const int64_t targets = p.to->size > 0 ? RowCountOf(*p.to) : 0;
    const int64_t terms = 1 + p.links.count / std::max<int64_t>(targets, 1);
    split_ = SplitEvenly(targets, CeilDiv(kLeastTerms / terms, width_ + 64), team_);
  }

 private:
  void SumStretch(const CombinationProblem& p, const LinkList& links, int64_t target, int64_t first,
                  int64_t count) const {
    alignas(kCacheLine) float sums[kRowStretch], room[kRowStretch], factors[kRowStretch];
    const auto stretch = [&](const TensorView& tensor, int64_t row) {
      return access_.Contiguous(RowOf(tensor, row).From(0, first), room, count);
    };
    std::fill_n(sums, RoundUp(count, kExpertRowStep), 0.0F);
    for (const TensorView* addend : p.addends) {
      if (addend != nullptr) loops_.add_scaled(sums, stretch(*addend, target), 1, count);
    }
    for (const int32_t i : links.Of(target)) {
      LinkList::Link& link = links[i];
      if (p.bias != nullptr)
        loops_.add_scaled(sums, stretch(*p.bias, link.expert), link.weight, count);
      if (link.row < 0) continue;
      loops_.add_scaled(sums, stretch(*p.from, p.towards_rows ? link.token : link.row), link.weight,
                        count);
      if (p.rows == nullptr) continue;
      access_.Load(RowOf(*p.from, link.token).From(0, first), factors, count);
      link.value += loops_.dot(factors, stretch(*p.rows, link.row), count);
    }
    access_.Store(sums, RowOf(*p.to, target).From(0, first), count);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<CombinationProblem>(call);
    Room room(scratch);
    LinkList links(p, room);
    links.Read();
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t target = first; target < end; ++target) {
        for (int64_t j = 0; j < width_; j += kRowStretch) {
          SumStretch(p, links, target, j, std::min(kRowStretch, width_ - j));
        }
      }
    });
    links.WriteTables(access_);
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  const ExpertLoops& loops_;
  const RowAccess access_;
  int64_t width_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanCombination(const Call& call, const Settings& settings, Device& device) {
  return Plan<CombinationTask>(call, settings, device);
}

}  // namespace opsnn::cpu
