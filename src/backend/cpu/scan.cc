// Running sums: along a line where its elements are near each other, else many lines side by side.
#include "backend/cpu/convert_via.h"
#include "backend/cpu/reduce_loops.h"
#include "backend/cpu/reductions.h"
#include "backend/cpu/task.h"
#include "engine/lines.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class ScanTask final : public CpuTask {
 public:
  ScanTask(const Call& call, const Settings& settings)
      : ScanTask(call, settings, Lower<Scan>(call)) {}

 private:
  static constexpr int64_t kTile = 1024;
  static constexpr int64_t kShortLine = 8;
  static constexpr int64_t kLeastElementsPerThread = 16384;
  using Offsets = Axes<2>::Offsets;

  ScanTask(const Call& call, const Settings& settings, const Scan& scan)
      : CpuTask(call, settings),
        loops_(LoopsFor(settings.isa)),
        starts_(LineStarts<2>({&scan.x, &scan.out}, scan.axis)),
        length_(LengthAlong(scan.x, scan.axis)),
        steps_{StrideAlong(scan.x, scan.axis), StrideAlong(scan.out, scan.axis)},
        side_by_side_(
            starts_[0].size >= kShortLine &&
            (length_ < kShortLine || std::abs(starts_[0].strides[0]) < std::abs(steps_[0]))),
        split_(SplitEvenly(starts_.size(),
                           CeilDiv(kLeastElementsPerThread, std::max<int64_t>(length_, 1)),
                           team_)) {}

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto scan = Lower<Scan>(call);
    const bool whole = !IsFloat(scan.dtype);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      starts_.ForEachRun(first, end - first, [&](const Offsets& start, int64_t, int64_t lines) {
        const int64_t batch = side_by_side_ ? kTile : 1;
        for (int64_t line = 0; line < lines; line += batch) {
          const Offsets at = Moved(start, starts_[0].strides, line);
          const int64_t count = std::min(batch, lines - line);
          if (side_by_side_) {
            whole ? SumSideBySide<uint64_t>(scan, at, count)
                  : SumSideBySide<double>(scan, at, count);
          } else if (whole) {
            SumLine<uint64_t>(scan, at);
          } else if (scan.dtype == kFloat64 || scan.out.dtype == kFloat64) {
            SumLine<double>(scan, at);
          } else {
            SumLineOfFloats(scan, at);
          }
        }
      });
    });
  }

  static Offsets Moved(const Offsets& from, const Offsets& strides, int64_t steps) {
    return {from[0] + steps * strides[0], from[1] + steps * strides[1]};
  }

  // Integers are held as uint64_t, which wraps.
  template <class T>
  static constexpr DType kLane = std::is_integral_v<T> ? kInt64
                                 : sizeof(T) == 8      ? kFloat64
                                                       : kFloat32;

  template <class T>
  void Read(const Scan& scan, int64_t offset, int64_t stride, T* tile, int64_t count) const {
    ConvertVia(loops_, {ElementAt(scan.x, offset), scan.x.dtype, stride}, scan.dtype,
               {reinterpret_cast<std::byte*>(tile), kLane<T>}, count);
  }

  template <class T>
  void Write(const Scan& scan, int64_t offset, int64_t stride, const T* tile, int64_t count) const {
    ConvertVia(loops_, {reinterpret_cast<const std::byte*>(tile), kLane<T>},
               std::is_integral_v<T> ? scan.dtype : kLane<T>,
               {ElementAt(scan.out, offset), scan.out.dtype, stride}, count);
  }

  template <class T>
  void SumSideBySide(const Scan& scan, const Offsets& start, int64_t lines) const {
    T totals[kTile], terms[kTile];
    std::fill_n(totals, lines, T{0});
    for (int64_t i = 0; i < length_; ++i) {
      const Offsets at = Moved(start, steps_, i);
      Read(scan, at[0], starts_[0].strides[0], terms, lines);
      for (int64_t line = 0; line < lines; ++line) totals[line] += terms[line];
      Write(scan, at[1], starts_[0].strides[1], totals, lines);
    }
  }

  template <class T>
  void SumLine(const Scan& scan, const Offsets& start) const {
    T tile[kTile], total = 0;
    for (int64_t done = 0; done < length_; done += kTile) {
      const Offsets at = Moved(start, steps_, done);
      const int64_t count = std::min(kTile, length_ - done);
      Read(scan, at[0], steps_[0], tile, count);
      for (int64_t i = 0; i < count; ++i) tile[i] = total += tile[i];
      Write(scan, at[1], steps_[1], tile, count);
    }
  }

  void SumLineOfFloats(const Scan& scan, const Offsets& start) const {
    const auto sum = ReductionLoopsFor(settings_.isa).scan;
    if (scan.x.dtype == kFloat32 && scan.dtype == kFloat32 && scan.out.dtype == kFloat32 &&
        steps_ == Offsets{1, 1}) {
      sum(0, ElementAt(scan.x, start[0]), ElementAt(scan.out, start[1]), length_);
      return;
    }
    alignas(kCacheLine) float tile[kTile];
    double total = 0;
    for (int64_t done = 0; done < length_; done += kTile) {
      const Offsets at = Moved(start, steps_, done);
      const int64_t count = std::min(kTile, length_ - done);
      Read(scan, at[0], steps_[0], tile, count);
      total =
          sum(total, reinterpret_cast<std::byte*>(tile), reinterpret_cast<std::byte*>(tile), count);
      Write(scan, at[1], steps_[1], tile, count);
    }
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("lines", starts_.size()).Add("lineLength", length_),
            {side_by_side_ ? "Neighbouring lines are summed side by side."
                           : "Lines are summed one at a time."},
            split_};
  }

  const Loops& loops_;
  Axes<2> starts_;
  int64_t length_;
  Offsets steps_;
  bool side_by_side_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanScan(const Call& call, const Settings& settings, Device& device) {
  return Plan<ScanTask>(call, settings, device);
}

}  // namespace opsnn::cpu
