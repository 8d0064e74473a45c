// The taps of a problem, in the forms that the loops read.
#pragma once

#include "backend/cpu/resampling/loops.h"

namespace opsnn::cpu {

class ResamplingTables {
 public:
  // A stretch of each row of results.
  struct Strip {
    Interval pixels;  // From the first to the last that it reads.
    Interval groups;  // None if the channels fill a vector.
  };

  // Rows are cut into strips of `strip_columns` pixels, which have `channels` elements each.
  ResamplingTables(const ResamplingProblem& problem, DType arithmetic, int64_t lanes,
                   int64_t channels, int64_t strip_columns);

  TapView Along(int axis) const { return {runs_[axis].data(), weights_[axis].data()}; }
  const Strip& strip(int64_t index) const { return strips_[index]; }
  int64_t widest_strip() const { return widest_strip_; }
  int64_t most_taps(int axis) const { return most_taps_[axis]; }
  const LaneGroup* groups() const { return groups_.data(); }
  const std::byte* group_tables() const { return group_tables_.data(); }

 private:
  template <class T, class Whole>
  void AddGroups(const TapTable& across, Interval columns, int64_t first_pixel, int64_t lanes,
                 int64_t channels);

  std::array<std::vector<TapRun>, 3> runs_;
  std::array<std::vector<std::byte>, 3> weights_;
  std::array<int64_t, 3> most_taps_ = {};
  std::vector<Strip> strips_;
  int64_t widest_strip_ = 0;
  std::vector<LaneGroup> groups_;
  std::vector<std::byte> group_tables_;
};

}  // namespace opsnn::cpu
