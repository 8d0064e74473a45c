// Reads a few tokens at a time from end to end, where formulas would follow the outputs' order and
// read the input in short, distant pieces. It gives their bits.
#include "engine/split_heads.h"

#include "backend/cpu/sequences/kernels.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "core/unaligned.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

void AddAndScale(const std::byte* __restrict x, const std::byte* __restrict bias, float scale,
                 int64_t count, std::byte* __restrict out) {
#pragma GCC unroll 4
  for (int64_t k = 0; k < count; ++k) {
    const float sum = LoadUnaligned<float>(x + 4 * k) + LoadUnaligned<float>(bias + 4 * k);
    StoreUnaligned(out + 4 * k, sum * scale);
  }
}

class SplitHeadsTask final : public CpuTask {
 public:
  SplitHeadsTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const TensorView& qkv = *Lower<SplitHeadsProblem>(call).qkv;
    blocks_ = CeilDiv(qkv.dims[1], kTokens);
    split_ = SplitEvenly(qkv.dims[0] * blocks_, 16384 / kTokens / qkv.dims[2], team_);
  }

 private:
  static constexpr int64_t kTokens = 4;

  static void Split(const SplitHeadsProblem& p, int64_t sample, int64_t first) {
    const TensorView& qkv = *p.qkv;
    const int64_t tokens = std::min(kTokens, qkv.dims[1] - first), from_step = StepOf(qkv, 1);
    const std::byte* from = ElementAt(qkv, sample * StepOf(qkv, 0) + first * from_step);
    const std::byte* bias = p.bias->data();
    for (const TensorView* const& out : p.thirds) {
      const float scale = &out == p.thirds ? static_cast<float>(p.query_scale) : 1;
      const int64_t width = out->dims[3], head_step = StepOf(*out, 1), to_step = StepOf(*out, 2);
      std::byte* const to = ElementAt(*out, sample * StepOf(*out, 0) + first * to_step);
      for (int64_t head = 0; head < out->dims[1]; ++head, from += 4 * width, bias += 4 * width) {
        for (int64_t t = 0; t < tokens; ++t) {
          AddAndScale(from + 4 * t * from_step, bias, scale, width,
                      to + 4 * (head * head_step + t * to_step));
        }
      }
    }
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<SplitHeadsProblem>(call);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit)
        Split(p, unit / blocks_, unit % blocks_ * kTokens);
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  int64_t blocks_;
  EvenSplit split_;
};

}  // namespace

std::string WhyNotSplitHeads(const Call& call, const Settings& /*settings*/) {
  const auto p = Lower<SplitHeadsProblem>(call);
  for (const TensorView* view : {p.qkv, p.bias, p.thirds[0], p.thirds[1], p.thirds[2]}) {
    if (view->size == 0 || view->dtype != kFloat32 || view->strides[view->rank - 1] != 1) {
      return "it takes float32 tensors whose features are contiguous";
    }
  }
  return "";
}

std::shared_ptr<Task> PlanSplitHeads(const Call& call, const Settings& settings, Device& device) {
  return Plan<SplitHeadsTask>(call, settings, device);
}

}  // namespace opsnn::cpu
