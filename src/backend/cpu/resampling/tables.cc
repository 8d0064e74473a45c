#include "backend/cpu/resampling/tables.h"

#include "core/unaligned.h"

namespace opsnn::cpu {
namespace {

template <class T>
std::vector<std::byte> BytesAs(const std::vector<double>& weights) {
  std::vector<std::byte> bytes(weights.size() * sizeof(T));
  for (size_t i = 0; i < weights.size(); ++i) {
    StoreUnaligned(&bytes[i * sizeof(T)], static_cast<T>(weights[i]));
  }
  return bytes;
}

Interval ReachOf(const TapTable& table, Interval positions) {
  int64_t first = INT64_MAX, end = 0;
  for (int64_t p = positions.first; p < positions.end(); ++p) {
    const TapRun& run = table.runs[p];
    if (run.count == 0) continue;
    first = std::min(first, run.first);
    end = std::max(end, run.first + run.count);
  }
  return first < end ? Interval{first, end - first} : Interval{0, 0};
}

}  // namespace

ResamplingTables::ResamplingTables(const ResamplingProblem& problem, DType arithmetic,
                                   int64_t lanes, int64_t channels, int64_t strip_columns) {
  const bool wide = arithmetic == kFloat64;
  for (int axis = 0; axis < 3; ++axis) {
    TapTable table = problem.TapsAlong(axis);
    const int64_t size = std::ssize(table.runs);
    for (int64_t first = 0; axis == 2 && first < size; first += strip_columns) {
      const Interval columns = {first, std::min(strip_columns, size - first)};
      const Interval pixels = ReachOf(table, columns);
      const int64_t earlier = std::ssize(groups_);
      if (channels < lanes) {
        wide ? AddGroups<double, int64_t>(table, columns, pixels.first, lanes, channels)
             : AddGroups<float, int32_t>(table, columns, pixels.first, lanes, channels);
      }
      strips_.push_back({pixels, {earlier, std::ssize(groups_) - earlier}});
      widest_strip_ = std::max(widest_strip_, pixels.count);
    }
    for (const TapRun& run : table.runs) most_taps_[axis] = std::max(most_taps_[axis], run.count);
    weights_[axis] = wide ? BytesAs<double>(table.weights) : BytesAs<float>(table.weights);
    runs_[axis] = std::move(table.runs);
  }
}

// The last group steps back over the one before, if the strip fills a vector.
template <class T, class Whole>
void ResamplingTables::AddGroups(const TapTable& across, Interval columns, int64_t first_pixel,
                                 int64_t lanes, int64_t channels) {
  const int64_t length = columns.count * channels, vector_bytes = lanes * int64_t{sizeof(T)};
  for (int64_t done = 0; done < length; done += lanes) {
    LaneGroup group = {.to = std::min(done, std::max<int64_t>(length - lanes, 0)),
                       .from = INT64_MAX,
                       .table = std::ssize(group_tables_)};
    const auto for_each_lane = [&](const auto& visit) {
      int64_t column = columns.first + group.to / channels, channel = group.to % channels;
      for (int64_t lane = 0; lane < std::min(lanes, length); ++lane) {
        const TapRun& run = across.runs[column];
        if (run.count > 0) visit(lane, run, (run.first - first_pixel) * channels + channel);
        if (++channel < channels) continue;
        channel = 0;
        ++column;
      }
    };
    for_each_lane([&](int64_t /*lane*/, const TapRun& run, int64_t element) {
      group.from = std::min(group.from, element);
      group.taps = std::max(group.taps, run.count);
    });
    if (group.taps == 0) group.from = 0;
    group_tables_.resize(group.table + (2 + group.taps) * vector_bytes);
    for_each_lane([&](int64_t lane, const TapRun& run, int64_t element) {
      std::byte* const to = &group_tables_[group.table + lane * sizeof(T)];
      group.spread = std::max(group.spread, element - group.from);
      StoreUnaligned(to, static_cast<Whole>(element - group.from));
      StoreUnaligned(to + vector_bytes, static_cast<Whole>(run.count));
      for (int64_t t = 0; t < run.count; ++t) {
        StoreUnaligned(to + (2 + t) * vector_bytes, static_cast<T>(across.weights[run.start + t]));
      }
    });
    groups_.push_back(group);
  }
}

}  // namespace opsnn::cpu
