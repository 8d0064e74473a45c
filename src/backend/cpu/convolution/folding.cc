// Col2im: the gradient of unfolding.
#include "backend/cpu/convolution/image_task.h"
#include "backend/cpu/convolution/kernels.h"
#include "core/unaligned.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// Adds one tap's rectangle in each of some dense planes.
template <class T>
void AddTap(const PoolAxes& axes, const Stretch down, const Stretch across, const std::byte* from,
            std::byte* to, int64_t planes) {
  const auto& [rows, columns] = axes;
  constexpr int64_t kSize = sizeof(T);
  const int64_t height = rows.pixels, width = columns.pixels, pitch = columns.positions;
  const int64_t per_plane = rows.window.size * columns.window.size * rows.positions * pitch;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t i = 0; i < down.positions; ++i) {
      const int64_t row = plane * height + down.source + i * down.source_per_position;
      std::byte* __restrict const sums = to + (row * width + across.source) * kSize;
      const std::byte* __restrict const terms =
          from + (plane * per_plane + (down.position + i) * pitch + across.position) * kSize;
      const auto add = [&](int64_t step) {
        for (int64_t j = 0; j < across.positions; ++j) {
          std::byte* const sum = sums + j * step * kSize;
          StoreUnaligned(sum, LoadUnaligned<T>(sum) + LoadUnaligned<T>(terms + j * kSize));
        }
      };
      across.source_per_position == 1 ? add(1) : add(across.source_per_position);
    }
  }
}

class FoldingTask final : public ImageTask {
 public:
  FoldingTask(const Call& call, const Settings& settings) : ImageTask(call, settings) {
    const FoldingProblem problem = Lower<FoldingProblem>(call);
    if (problem.out.size == 0) return;
    const DType dtype = ArithmeticOf(problem.x, problem.out);
    x_ = Stage(ImageBlock::ShapeOfPlanes(problem.x, 1), dtype, false);
    out_ = Stage(ImageBlock::ShapeOfPlanes(problem.out), dtype, false);
    const int64_t pixels = problem.axes[0].pixels * problem.axes[1].pixels;
    panels_ = ChannelBlocks(problem.out, std::max<int64_t>(kUnitElements / pixels, 1));
    split_ = SplitUnits(panels_.count(), problem.x.size + problem.out.size, team_);
  }

  double Flops(const Call& call) const override { return Lower<FoldingProblem>(call).x.size; }

 private:
  static constexpr int64_t kUnitElements = 4096;

  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const FoldingProblem problem = Lower<FoldingProblem>(call);
    const ImageBlock x = Fetch(x_, ImageBlock::OfPlanes(problem.x, 1), scratch);
    const ImageBlock out = ImageBlock::OfPlanes(problem.out), sums = out_.Of(out, scratch);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) FoldUnit(problem.axes, x, sums, panels_[unit]);
    });
    Copy(out, sums);
  }

  void FoldUnit(const PoolAxes& axes, const ImageBlock& x, const ImageBlock& sums,
                const Region& panel) const {
    const ImageBlock planes = sums.Planes(panel[0], panel[3]);
    BlockCopier(settings_.isa).Clear(planes);
    const auto add = x.dtype == kFloat64 ? &AddTap<double> : &AddTap<float>;
    const auto along = [](const PoolAxis& axis, int64_t tap, const auto& visit) {
      axis.window.ForEachStretch({0, axis.positions}, {tap, 1}, axis.pixels, visit);
    };
    const int64_t width = axes[1].window.size, taps = axes[0].window.size * width;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const std::byte* const from = x.Planes(panel[0], {panel[3].first * taps + tap}).data;
      along(axes[0], tap / width, [&](const Stretch& down) {
        along(axes[1], tap % width, [&](const Stretch& across) {
          add(axes, down, across, from, planes.data, panel[3].count);
        });
      });
    }
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("tileChannels", panels_.steps[3]);
    description.notes.emplace_back("A unit is a few whole planes, summed a tap at a time.");
    return description;
  }

  Staging x_, out_;
  BlockGrid panels_ = {{}, {1, 1, 1, 1}};
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanFolding(const Call& call, const Settings& settings, Device& device) {
  return Plan<FoldingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
