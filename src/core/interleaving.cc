// Views that share a byte also share its address modulo any period. Taken modulo a matrix's row
// pitch, each column folds into a short interval of its own. So the views are split into groups
// whose intervals lie apart, as they are or folded, and each group is split again.
#include "core/interleaving.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace opsnn {
namespace {

// In bytes, longest first. Folding by one after another takes a slice such as x[:, j::k] first into
// one row, and then into one period of k.
using Periods = std::vector<int64_t>;

struct Interval {
  uint64_t begin;
  uint64_t end;
  size_t view;
};
using Group = std::span<Interval>;

int64_t StepBytes(const TensorView& view, int axis) {
  return std::abs(StepOf(view, axis)) * SizeOf(view.dtype);
}

// Those that leave gaps between elements, longest first.
Periods GapStepsOf(const TensorView& view) {
  Periods steps;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (StepBytes(view, axis) > SizeOf(view.dtype)) steps.push_back(StepBytes(view, axis));
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

// Holds the distance from `origin` of each byte of the view, folded.
Interval Fold(const TensorView& view, uintptr_t origin, const Periods& periods) {
  uint64_t begin = view.begin_address() - origin;
  uint64_t length = view.end_address() - view.begin_address();
  int64_t steps[kMaxRank];
  for (int axis = 0; axis < view.rank; ++axis) steps[axis] = StepBytes(view, axis);
  for (const int64_t period : periods) {
    begin %= period;
    length = SizeOf(view.dtype);
    for (int axis = 0; axis < view.rank; ++axis) {
      length += (view.dims[axis] - 1) * (steps[axis] %= period);
    }
    // One that wraps round may be anywhere.
    if (begin + length > static_cast<uint64_t>(period))
      return {0, static_cast<uint64_t>(periods.back())};
  }
  return {begin, begin + length};
}

class Search {
 public:
  Search(std::span<const TensorView* const> views, size_t written,
         const std::function<void(size_t, size_t)>& visit)
      : views_(views), written_(written), visit_(visit) {}

  void Split(Group group, int depth) const {
    if (group.size() < 2) return;
    if (std::ranges::none_of(group, [&](const Interval& each) { return each.view < written_; }))
      return;
    Project(group, {});
    if (group.size() <= kFewViews) return Sweep(group);
    const bool may_split = depth < kMostSplits;
    if (may_split && SplitAtGaps(group, depth)) return;

    Periods best;
    size_t fewest = CountMeetings(group);
    for (const Periods& periods : PeriodsToTry(group)) {
      Project(group, periods);
      if (may_split && SplitAtGaps(group, depth)) return;
      if (const size_t meetings = CountMeetings(group); meetings < fewest) {
        fewest = meetings;
        best = periods;
      }
    }
    Project(group, best);
    Sweep(group);
  }

 private:
  static constexpr size_t kFewViews = 4;
  // Twice the most axes, and so a bound on the time when each split parts only a few views.
  static constexpr int kMostSplits = 2 * kMaxRank;

  const TensorView& ViewOf(const Interval& interval) const { return *views_[interval.view]; }

  // Sets the intervals, and sorts them.
  void Project(Group group, const Periods& periods) const {
    uintptr_t origin = UINTPTR_MAX;
    for (const Interval& each : group) origin = std::min(origin, ViewOf(each).begin_address());
    for (Interval& each : group) {
      const Interval folded = Fold(ViewOf(each), origin, periods);
      each = {folded.begin, folded.end, each.view};
    }
    std::ranges::sort(group, {}, &Interval::begin);
  }

  // What all the views' longest steps have in common, and then the steps of a few of them.
  std::vector<Periods> PeriodsToTry(Group group) const {
    std::vector<Periods> all;
    const auto add = [&](const Periods& periods) {
      if (std::ranges::find(all, periods) == all.end()) all.push_back(periods);
    };
    int64_t common = 0;
    for (const Interval& each : group) {
      const TensorView& view = ViewOf(each);
      int64_t longest = 0;
      for (int axis = 0; axis < view.rank; ++axis)
        longest = std::max(longest, StepBytes(view, axis));
      if (longest > SizeOf(view.dtype)) common = std::gcd(common, longest);
    }
    if (common > 0) add({common});
    constexpr size_t kSamples = 5;
    for (size_t sample = 0; sample < kSamples; ++sample) {
      Periods periods;
      for (const int64_t step : GapStepsOf(ViewOf(group[sample * group.size() / kSamples]))) {
        // Folding by a multiple of the next period adds nothing but the chance to wrap round.
        if (!periods.empty() && periods.back() % step == 0) periods.pop_back();
        periods.push_back(step);
        add(periods);
      }
    }
    return all;
  }

  // Returns false, having done nothing, if the intervals leave no gap.
  bool SplitAtGaps(Group group, int depth) const {
    size_t first = 0;
    uint64_t end = group[0].end;
    for (size_t i = 1; i < group.size(); ++i) {
      if (group[i].begin >= end) {
        Split(group.subspan(first, i - first), depth + 1);
        first = i;
      }
      end = std::max(end, group[i].end);
    }
    if (first > 0) Split(group.subspan(first), depth + 1);
    return first > 0;
  }

  static size_t CountMeetings(Group group) {
    size_t count = 0;
    for (auto each = group.begin(); each != group.end(); ++each) {
      count += std::ranges::lower_bound(each, group.end(), each->end, {}, &Interval::begin) - each;
    }
    return count;
  }

  // Visits the pairs whose intervals meet, without looking at those of two inputs.
  void Sweep(Group group) const {
    std::vector<const Interval*> written;
    for (const Interval& each : group) {
      if (each.view < written_) written.push_back(&each);
    }
    auto later_written = written.begin();
    for (auto each = group.begin(); each != group.end(); ++each) {
      const auto meets = [&](const Interval& later) {
        if (later.begin >= each->end) return false;
        visit_(std::min(each->view, later.view), std::max(each->view, later.view));
        return true;
      };
      if (each->view < written_) {
        ++later_written;
        for (auto later = each + 1; later != group.end() && meets(*later);) ++later;
      } else {
        for (auto later = later_written; later != written.end() && meets(**later);) ++later;
      }
    }
  }

  std::span<const TensorView* const> views_;
  size_t written_;
  const std::function<void(size_t, size_t)>& visit_;
};

}  // namespace

void ForEachPairThatMayMeet(std::span<const TensorView* const> views, size_t written,
                            const std::function<void(size_t, size_t)>& visit) {
  std::vector<Interval> all(views.size());
  for (size_t i = 0; i < all.size(); ++i) all[i].view = i;
  Search(views, written, visit).Split(all, 0);
}

}  // namespace opsnn
