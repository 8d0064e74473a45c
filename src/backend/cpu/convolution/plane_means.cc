// Global average pooling has no windows to slide: it is a reduction, and its gradient a broadcast.
#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/convolution/planes.h"
#include "backend/cpu/reductions/job.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "ops/reductions/reducers.h"

namespace opsnn::cpu {
namespace {

class PlaneMeanTask final : public CpuTask {
 public:
  PlaneMeanTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        job_(ReductionOf(call), 0, settings, team_),
        split_(SplitUnits(job_.plan().units, job_.cost(), team_)) {
    scratch_bytes_ = job_.partial_bytes();
  }

  double Flops(const Call& call) const override { return Lower<PoolingProblem>(call).from.size; }

 private:
  static Reduction ReductionOf(const Call& call) {
    const PoolingProblem problem = Lower<PoolingProblem>(call);
    return {.reducer = ops::kReducer<ops::SumOfElements>,
            .x = {&problem.from, 1},
            .out = {&problem.to, 1},
            .axes = 3U << (problem.from.rank - 2),
            .finish = {.mean = true}};
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const Reduction reduction = ReductionOf(call);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) job_.RunUnit(reduction, unit, scratch);
    });
    job_.Merge(reduction, scratch);
    job_.WriteMerged(reduction, scratch);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("outputs", job_.outputs()).Add("termsPerOutput", job_.terms());
    description.notes.emplace_back("Each window is a whole plane, so this is a reduction.");
    return description;
  }

  const ReductionJob job_;
  const EvenSplit split_;
};

class PlaneSpreadTask final : public CpuTask {
 public:
  PlaneSpreadTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const PoolingProblem problem = Lower<PoolingProblem>(call);
    const TensorView& dx = problem.to;
    RegionSizes sizes = {ImagesOf(dx), ChannelsOf(dx), problem.axes[0].pixels,
                         problem.axes[1].pixels};
    planar_ = IsPlanar(dx);
    if (!planar_) std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
    blocks_ = BlockGrid::InRows(sizes, kBlockElements);
    blocks_.steps[0] = 1;
    int64_t& channels = blocks_.steps[planar_ ? 1 : 3];
    channels = std::min(channels, kBlockChannels);
    split_ = SplitUnits(blocks_.count(), dx.size, team_);
  }

  double Flops(const Call& call) const override { return Lower<PoolingProblem>(call).from.size; }

 private:
  static constexpr int64_t kBlockElements = 1 << 15, kBlockChannels = 1024;

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const PoolingProblem problem = Lower<PoolingProblem>(call);
    const bool wide = ArithmeticOf(problem.from, problem.to) == kFloat64;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) {
        wide ? Spread<double>(problem, blocks_[unit], kFloat64)
             : Spread<float>(problem, blocks_[unit], kFloat32);
      }
    });
  }

  template <class T>
  void Spread(const PoolingProblem& problem, Region block, DType dtype) const {
    if (!planar_) std::rotate(block.begin() + 1, block.begin() + 3, block.end());
    const Interval channels = std::exchange(block[1], {});
    const ImageBlock dy = ImageBlock::OfPlanes(problem.from).Part({block[0]}, {}, channels);
    const ImageBlock dx = ImageBlock::OfPlanes(problem.to).Part(block, {}, channels);
    const BlockCopier copier(settings_.isa);

    T shares[kBlockChannels];
    alignas(kCacheLine) std::byte rounded[kBlockChannels * sizeof(double)];
    const ImageBlock exact = {
        reinterpret_cast<std::byte*>(shares), dtype, dy.sizes, {0, 0, 0, 0, 0, 1}};
    const ImageBlock row = {rounded, dx.dtype, exact.sizes, exact.strides};
    copier.Copy(exact, dy);
    const auto pixels = static_cast<T>(problem.axes[0].pixels * problem.axes[1].pixels);
    for (int64_t c = 0; c < channels.count; ++c) shares[c] /= pixels;
    copier.Copy(row, exact);
    copier.Copy(dx, row);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("tileElements", VolumeOf(blocks_.steps));
    description.notes.emplace_back("Each window is a whole plane, so this is a broadcast.");
    return description;
  }

  bool planar_;
  BlockGrid blocks_;  // With the channels where dx has them: second, or last.
  EvenSplit split_;
};

}  // namespace

std::string WhyNotPlaneMeans(const Call& call, const Settings& /*settings*/) {
  const PoolingProblem problem = Lower<PoolingProblem>(call);
  return problem.IsMeanOfPlanes() && problem.to.size > 0 ? "" : "this is no mean of whole planes";
}

std::shared_ptr<Task> PlanPlaneMeans(const Call& call, const Settings& settings, Device& device) {
  return Lower<PoolingProblem>(call).kind == PoolingProblem::Kind::kAverage
             ? Plan<PlaneMeanTask>(call, settings, device)
             : Plan<PlaneSpreadTask>(call, settings, device);
}

}  // namespace opsnn::cpu
