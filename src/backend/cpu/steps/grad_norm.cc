#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backend/cpu/convert.h"
#include "backend/cpu/steps/kernels.h"
#include "backend/cpu/steps/loops.h"
#include "backend/cpu/task.h"
#include "core/overlap.h"
#include "core/unaligned.h"
#include "engine/lowering.h"
#include "math/element.h"
#include "tiling/list_chunks.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kLeastElementsPerThread = 65536;

// The order of the elements does not matter, so a view without gaps is one run.
TensorView Flattened(const TensorView& view) {
  const bool dense = view.row_major || (view.highest - view.lowest + 1 == view.size &&
                                        RepeatsElements(view) == Overlap::kNo);
  return dense ? Restrided(view, {view.size}, {1}, view.lowest - view.offset) : view;
}

class GradNormTask final : public CpuTask {
 public:
  GradNormTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        chunks_(Lower<GradNormProblem>(call).gradients),
        split_(chunks_.Split(kLeastElementsPerThread, team_)) {
    scratch_bytes_ = chunks_.count() * int64_t{sizeof(double)};
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const GradNormProblem problem = Lower<GradNormProblem>(call);
    auto* const parts = reinterpret_cast<double*>(scratch);
    double norm = NormOf(problem, 1, parts);
    // Only the squares of float64 can leave its range.
    const auto is_float64 = [](const TensorView& view) { return view.dtype == kFloat64; };
    if ((norm < 0x1p-450 || std::isinf(norm)) &&
        std::ranges::any_of(problem.gradients, is_float64)) {
      norm = NormOf(problem, norm < 1 ? 0x1p600 : 0x1p-600, parts);
    }
    StoreElement(problem.norm.dtype, problem.norm.data(), norm);
  }

  // Every element is multiplied by `scale` before it is squared.
  double NormOf(const GradNormProblem& problem, double scale, double* parts) const {
    InParallel(split_, [&](int /*part*/, int64_t begin, int64_t end) {
      chunks_.ForEachTensor(begin, end, [&](size_t position, int64_t first, int64_t last) {
        const TensorView view = Flattened(problem.gradients[position]);
        const auto start_of = [&](int64_t chunk) {
          return (chunk - chunks_.FirstOf(position)) * ListChunks::kElements;
        };
        if (view.row_major && view.dtype == kFloat32 && scale == 1) {
          const int64_t whole =
              std::min(last - first, (view.size - start_of(first)) / ListChunks::kElements);
          first +=
              SumInStreams(view.data() + start_of(first) * sizeof(float), whole, parts + first);
        }
        for (int64_t chunk = first; chunk < last; ++chunk) {
          const int64_t start = start_of(chunk);
          parts[chunk] =
              SumOfSquares(view, start, std::min(ListChunks::kElements, view.size - start), scale);
        }
      });
    });
    return std::sqrt(std::accumulate(parts, parts + chunks_.count(), 0.0)) / scale;
  }

  // Sums nearly all of these whole chunks of float32, and returns how many.
  int64_t SumInStreams(std::byte* data, int64_t chunks, double* parts) const {
    constexpr int64_t kChunkBytes = ListChunks::kElements * sizeof(float);
    const int64_t each = chunks / kNormStreams;
    for (int64_t i = 0; i < each; ++i) {
      const auto sums =
          StepLoopsFor(settings_.isa)
              .sums_of_squares(data + i * kChunkBytes, each * kChunkBytes, ListChunks::kElements);
      for (int stream = 0; stream < kNormStreams; ++stream) parts[stream * each + i] = sums[stream];
    }
    return each * kNormStreams;
  }

  double SumOfSquares(const TensorView& view, int64_t first, int64_t count, double scale) const {
    const auto sum = StepLoopsFor(settings_.isa).sum_of_squares;
    const DType wide = view.dtype == kFloat64 || scale != 1 ? kFloat64 : kFloat32;
    const int size = SizeOf(wide);
    if (view.row_major && view.dtype == wide && count % kLoopStep == 0 && scale == 1) {
      return sum(wide, view.data() + first * size, count, settings_.enabled(Switch::kPrefetch));
    }

    alignas(kCacheLine) std::byte tile[ListChunks::kElements * sizeof(double)];
    const int last = view.rank - 1;
    for (int64_t done = 0; done < count;) {
      int64_t offset = 0, left = first + done;
      const int64_t length = std::min(count - done, view.dims[last] - left % view.dims[last]);
      for (int axis = last; axis >= 0; left /= view.dims[axis--]) {
        offset += left % view.dims[axis] * view.strides[axis];
      }
      Convert(LoopsFor(settings_.isa),
              {view.data() + offset * SizeOf(view.dtype), view.dtype, view.strides[last]},
              {tile + done * size, wide}, length);
      done += length;
    }
    for (int64_t i = 0; scale != 1 && i < count; ++i) {
      StoreUnaligned(tile + i * size, LoadUnaligned<double>(tile + i * size) * scale);
    }
    const int64_t padded = RoundUp(count, kLoopStep);
    std::memset(tile + count * size, 0, (padded - count) * size);
    return sum(wide, tile, padded, false);
  }

  Description Describe(const Call& /*call*/) const override {
    return {
        Json::Object().Add("chunks", chunks_.count()).Add("chunkElements", ListChunks::kElements),
        {"Each chunk is summed in float64, and the chunks' sums are added in order."},
        split_};
  }

  ListChunks chunks_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanGradNorm(const Call& call, const Settings& settings, Device& device) {
  return Plan<GradNormTask>(call, settings, device);
}

}  // namespace opsnn::cpu
