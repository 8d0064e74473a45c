// Variances of fp32 and 16-bit elements in one pass. A stretch of terms is summed in float64, less
// its first term, where nothing can overflow and little can cancel. Stretches are then merged.
#include <cmath>

#include "backend/cpu/reductions/flat.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/reductions/term_spread.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/statistics.h"
#include "tiling/cpu_reduction.h"

namespace opsnn::cpu {
namespace {

class VarianceTask final : public CpuTask {
 public:
  VarianceTask(const Call& call, const Settings& settings)
      : VarianceTask(call, settings, Lower<Variance>(call)) {}

 private:
  static constexpr int64_t kStretch = 2048;
  static constexpr int64_t kFewestColumns = 8;
  static_assert(kWidestStrip <= kStretch);

  struct Strip {
    int64_t first;  // The number of its first output.
    int64_t outputs;
    decltype(ReductionWalk::kept)::Offsets offsets;
  };

  VarianceTask(const Call& call, const Settings& settings, const Variance& problem)
      : CpuTask(call, settings),
        conversions_(LoopsFor(settings.isa)),
        loops_(ReductionLoopsFor(settings.isa)),
        walk_(WalkOver(problem.x, problem.axes, problem.spread, problem.mean)),
        outputs_(problem.spread.size),
        terms_(problem.x.size > 0 ? problem.x.size / outputs_ : 0),
        by_columns_(walk_.by_columns && walk_.kept[0].size >= kFewestColumns) {
    const int64_t run = walk_.kept[0].size;
    const int threads = SplitEvenly(problem.x.size + outputs_, kLeastTermsPerThread, team_).parts;
    plan_ =
        PlanCpuReduction({run > 0 ? outputs_ / run : 0, run, terms_, by_columns_, true}, threads);
    split_ = SplitEvenly(plan_.units, 1, threads);
    if (plan_.segments > 1)
      scratch_bytes_ = outputs_ * plan_.segments * int64_t{sizeof(TermSpread)};
  }

  double Flops(const Call& call) const override { return 4.0 * Lower<Variance>(call).x.size; }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<Variance>(call);
    auto* const partials = reinterpret_cast<TermSpread*>(scratch);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      TermSpread own[kWidestStrip];
      for (int64_t unit = first; unit < end; ++unit) {
        const Strip strip = StripAt(unit / plan_.segments);
        const int64_t segment = unit % plan_.segments;
        TermSpread* const summaries =
            plan_.segments > 1 ? partials + segment * outputs_ + strip.first : own;
        if (terms_ == 0) {
          std::fill_n(summaries, strip.outputs, TermSpread{0, NAN});
        } else {
          (this->*(by_columns_ ? &VarianceTask::Across : &VarianceTask::Along))(
              problem.x, strip, segment * plan_.segment, TermsIn(segment), summaries);
        }
        if (plan_.segments == 1) Write(problem, strip, summaries);
      }
    });
    if (plan_.segments == 1) return;
    for (int64_t segment = 1; segment < plan_.segments; ++segment) {
      for (int64_t i = 0; i < outputs_; ++i) {
        partials[i].Add(segment * plan_.segment, partials[segment * outputs_ + i],
                        TermsIn(segment));
      }
    }
    for (int64_t index = 0; index < plan_.units / plan_.segments; ++index) {
      const Strip strip = StripAt(index);
      Write(problem, strip, partials + strip.first);
    }
  }

  int64_t TermsIn(int64_t segment) const {
    return std::min(plan_.segment, terms_ - segment * plan_.segment);
  }

  Strip StripAt(int64_t index) const {
    const int64_t run = walk_.kept[0].size, start = index % plan_.strips * plan_.strip;
    const int64_t first = index / plan_.strips * run + start;
    return {first, std::min(plan_.strip, run - start), walk_.kept.OffsetsOf(first)};
  }

  // A dense run of fp32, where it lies if it is one.
  const std::byte* Load(const TensorView& x, int64_t offset, int64_t stride, int64_t count,
                        float* tile) const {
    if (x.dtype == kFloat32 && stride == 1) return ElementAt(x, offset);
    Convert(conversions_, {ElementAt(x, offset), x.dtype, stride}, RunOf(tile, kFloat32), count);
    return reinterpret_cast<const std::byte*>(tile);
  }

  void Along(const TensorView& x, const Strip& strip, int64_t first, int64_t terms,
             TermSpread* summaries) const {
    alignas(kCacheLine) float tile[kStretch];
    const int64_t step = walk_.reduced[0].strides[0];
    walk_.reduced.ForEachRun(first, terms, [&](const auto& offsets, int64_t done, int64_t length) {
      for (int64_t i = 0; i < strip.outputs; ++i) {
        const int64_t start = strip.offsets[0] + i * walk_.kept[0].strides[0] + offsets[0];
        for (int64_t at = 0; at < length; at += kStretch) {
          const int64_t count = std::min(kStretch, length - at);
          const std::byte* run = Load(x, start + at * step, step, count, tile);
          double shift = ShiftAt(run), sum = 0, squares = 0;
          loops_.deviate_along(run, count, &shift, &sum, &squares);
          summaries[i].Add(done + at, TermSpread::Of(count, shift, sum, squares), count);
        }
      }
    });
  }

  void Across(const TensorView& x, const Strip& strip, int64_t first, int64_t terms,
              TermSpread* summaries) const {
    alignas(kCacheLine) float tile[kWidestStrip];
    // Padded, so that the three do not share the sets of the cache.
    constexpr int64_t kRoom = kWidestStrip + 40;
    alignas(kCacheLine) double shifts[kRoom], sums[kRoom], squares[kRoom];
    const int64_t width = strip.outputs;
    for (int64_t at = 0; at < terms; at += kStretch) {
      const int64_t count = std::min(kStretch, terms - at);
      std::fill_n(sums, width, 0);
      std::fill_n(squares, width, 0);
      walk_.reduced.ForEachRun(
          first + at, count, [&](const auto& offsets, int64_t done, int64_t rows) {
            for (int64_t row = 0; row < rows; ++row) {
              const int64_t start =
                  strip.offsets[0] + offsets[0] + row * walk_.reduced[0].strides[0];
              const std::byte* run = Load(x, start, walk_.kept[0].strides[0], width, tile);
              for (int64_t i = 0; done + row == 0 && i < width; ++i)
                shifts[i] = ShiftAt(run + 4 * i);
              loops_.deviate_across(run, width, shifts, sums, squares);
            }
          });
      for (int64_t i = 0; i < width; ++i) {
        summaries[i].Add(at, TermSpread::Of(count, shifts[i], sums[i], squares[i]), count);
      }
    }
  }

  void Write(const Variance& problem, const Strip& strip, const TermSpread* summaries) const {
    double results[kWidestStrip];
    const auto write = [&](const TensorView& view, int operand) {
      Convert(conversions_, SourceOf(results, kFloat64),
              {ElementAt(view, strip.offsets[operand]), view.dtype, walk_.kept[0].strides[operand]},
              strip.outputs);
    };
    const double count = terms_;
    for (int64_t i = 0; i < strip.outputs; ++i) results[i] = summaries[i].Finished(problem, count);
    write(problem.spread, ReductionWalk::kOut);
    if (problem.mean == nullptr) return;
    for (int64_t i = 0; i < strip.outputs; ++i) results[i] = summaries[i].sum / count;
    write(*problem.mean, ReductionWalk::kIndices);
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object()
                .Add("outputs", outputs_)
                .Add("termsPerOutput", terms_)
                .Add("segments", plan_.segments),
            {Concat("One pass in float64 runs along ",
                    by_columns_ ? "neighbouring outputs." : "each output's terms.")},
            split_};
  }

  const Loops& conversions_;
  const ReductionLoops& loops_;
  ReductionWalk walk_;
  int64_t outputs_;
  int64_t terms_;
  bool by_columns_;
  CpuReductionPlan plan_;
  EvenSplit split_;
};

}  // namespace

std::string WhyNotOnePass(const Call& call, const Settings& /*settings*/) {
  return Lower<Variance>(call).x.dtype == kFloat64 ? "float64 has no wider type to be summed in"
                                                   : "";
}

std::shared_ptr<Task> PlanVariance(const Call& call, const Settings& settings, Device& device) {
  return Plan<VarianceTask>(call, settings, device);
}

}  // namespace opsnn::cpu
