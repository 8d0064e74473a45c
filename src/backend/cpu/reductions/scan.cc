// Running sums and products: along a line where its elements are near each other, else many lines
// side by side.
#include "backend/cpu/convert.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/task.h"
#include "engine/lines.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

class ScanTask final : public CpuTask {
 public:
  ScanTask(const Call& call, const Settings& settings)
      : ScanTask(call, settings, Lower<Scan>(call)) {}

 private:
  static constexpr int64_t kTile = 1024;
  static constexpr int64_t kFewestSideBySide = 8;
  static constexpr int64_t kLeastElementsPerThread = 16384;
  using Offsets = Axes<2>::Offsets;

  ScanTask(const Call& call, const Settings& settings, const Scan& scan)
      : CpuTask(call, settings),
        loops_(LoopsFor(settings.isa)),
        vector_loops_(scan.multiplies ? ReductionLoopsFor(settings.isa).products
                                      : ReductionLoopsFor(settings.isa).sums),
        starts_(LineStarts<2>({&scan.x, &scan.out}, scan.axis)),
        length_(DimOf(scan.x, scan.axis)),
        steps_{StrideAlong(scan.x, scan.axis), StrideAlong(scan.out, scan.axis)},
        side_by_side_(starts_[0].size >= kFewestSideBySide &&
                      std::abs(starts_[0].strides[0]) < std::abs(steps_[0])),
        split_(SplitEvenly(starts_.size(),
                           CeilDiv(kLeastElementsPerThread, std::max<int64_t>(length_, 1)),
                           team_)) {}

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto scan = Lower<Scan>(call);
    const bool in_fp32 =
        IsFloat(scan.dtype) && scan.dtype != kFloat64 && scan.out.dtype != kFloat64;
    const auto sum = in_fp32               ? &ScanTask::SumLines<float>
                     : IsFloat(scan.dtype) ? &ScanTask::SumLines<double>
                                           : &ScanTask::SumLines<uint64_t>;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      starts_.ForEachRun(first, end - first, [&](const Offsets& start, int64_t, int64_t lines) {
        (this->*sum)(scan, start, lines);
      });
    });
  }

  // Integers are held as uint64_t, which wraps.
  template <class T>
  static constexpr DType kLane = std::is_integral_v<T> ? kInt64
                                 : sizeof(T) == 8      ? kFloat64
                                                       : kFloat32;

  // Reads elements as T, has sum(x, out) turn them into their results, and writes those. Either
  // side that is already a dense run of T is used where it lies.
  template <class T, class Sum>
  void Transform(const Scan& scan, const Offsets& at, const Offsets& strides, int64_t count,
                 const Sum& sum) const {
    alignas(kCacheLine) std::byte tile[kTile * sizeof(T)];
    const std::byte* x = ElementAt(scan.x, at[0]);
    if (scan.x.dtype != kLane<T> || strides[0] != 1 || MayChange(kLane<T>, scan.dtype)) {
      ConvertVia(loops_, {x, scan.x.dtype, strides[0]}, scan.dtype, {tile, kLane<T>}, count);
      x = tile;
    }
    std::byte* const out = ElementAt(scan.out, at[1]);
    const DType result = std::is_integral_v<T> ? scan.dtype : kLane<T>;
    if (scan.out.dtype == kLane<T> && result == kLane<T> && strides[1] == 1) return sum(x, out);
    sum(x, tile);
    ConvertVia(loops_, {tile, kLane<T>}, result, {out, scan.out.dtype, strides[1]}, count);
  }

  // Evenly spaced ones.
  template <class T>
  void SumLines(const Scan& scan, const Offsets& start, int64_t lines) const {
    const Offsets& pitch = starts_[0].strides;
    const bool dense = pitch == Advanced({}, steps_, length_);
    const int64_t batch = side_by_side_ ? kTile : dense ? std::max<int64_t>(kTile / length_, 1) : 1;
    for (int64_t line = 0; line < lines; line += batch) {
      const Offsets at = Advanced(start, pitch, line);
      const int64_t count = std::min(batch, lines - line);
      side_by_side_ ? SumSideBySide<T>(scan, at, count) : SumInTurn<T>(scan, at, count);
    }
  }

  template <class T>
  using TotalOf = std::conditional_t<std::is_integral_v<T>, T, double>;

  template <class T>
  static void Step(bool multiplies, T& total, const std::byte* x, std::byte* out, int64_t i) {
    const T term = LoadUnaligned<T>(x + 8 * i);
    total = multiplies ? total * term : total + term;
    StoreUnaligned(out + 8 * i, total);
  }

  template <class T>
  void SumSideBySide(const Scan& scan, const Offsets& start, int64_t lines) const {
    alignas(kCacheLine) TotalOf<T> totals[kTile];
    std::fill_n(totals, lines, scan.multiplies ? 1 : 0);
    const auto sum = [&](const std::byte* x, std::byte* out) {
      if constexpr (std::is_same_v<T, float>) {
        vector_loops_.across(totals, x, out, lines);
      } else {
        for (int64_t i = 0; i < lines; ++i) Step(scan.multiplies, totals[i], x, out, i);
      }
    };
    for (int64_t i = 0; i < length_; ++i)
      Transform<T>(scan, Advanced(start, steps_, i), starts_[0].strides, lines, sum);
  }

  // One line, or several that follow each other and fit in a tile.
  template <class T>
  void SumInTurn(const Scan& scan, const Offsets& start, int64_t lines) const {
    TotalOf<T> total = scan.multiplies ? 1 : 0;
    for (int64_t done = 0; done < length_; done += kTile) {
      const int64_t length = std::min(kTile, length_ - done);
      const TotalOf<T> before = total;
      Transform<T>(scan, Advanced(start, steps_, done), steps_, lines * length,
                   [&](const std::byte* x, std::byte* out) {
                     if constexpr (std::is_same_v<T, float>) {
                       total = vector_loops_.along(before, x, out, length, lines);
                     } else {
                       for (int64_t first = 0; first < lines * length; first += length) {
                         T sum = before;
                         for (int64_t i = first; i < first + length; ++i)
                           Step(scan.multiplies, sum, x, out, i);
                         total = sum;
                       }
                     }
                   });
    }
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("lines", starts_.size()).Add("lineLength", length_),
            {side_by_side_ ? "Neighbouring lines are scanned side by side."
                           : "Lines are scanned one at a time."},
            split_};
  }

  const Loops& loops_;
  const ScanLoops& vector_loops_;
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
