#include "backend/cpu/convolution/packed_filters.h"

#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/convolution/pass.h"
#include "backend/cpu/convolution/winograd.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr Param kPacked = Input("packedFilters", "the filters, in the kernel's order");
constexpr Param kTransformed = Input("transformedFilters", "the filters, at Winograd's points");

// With more pixels, packing is too small a part of the work to be worth a second copy.
constexpr int64_t kMostPixels = 1024;

int FilterParamOf(const Call& call) { return IndexOf(call.op->params, "w"); }

Call WithoutDataAt(const Call& call, int p) {
  return WithoutData(call, p, call.tensor(p, 0), call.tensor(p, 0).dtype);
}

}  // namespace

const TensorView* FiltersOf(const Call& call) {
  const bool fits = TakesEpilogue(call) && call.op->lowering->engine == ConvolutionProblem::kEngine;
  const bool is_plain = PackedFiltersParamOf(call) < 0 && TransformedFiltersParamOf(call) < 0;
  return fits && is_plain ? &call.tensor(FilterParamOf(call), 0) : nullptr;
}

int64_t PackedFilterBytes(const Call& call, const Settings& settings) {
  const ConvolutionPass pass = *Lower<ConvolutionProblem>(call).passes[0];
  if (const int64_t side = WinogradSideFor(pass, true, settings); side > 0) {
    return TransformedFilterBytes(pass, side, settings.isa);
  }
  if (pass.output.size == 0 || VolumeOf(pass.shape().pixels) > kMostPixels) return 0;
  const PassRunner runner(call, pass, MethodFor(pass, settings), settings);
  const int64_t bytes = runner.plan().dots ? 0 : runner.packed_bytes();
  // A few channels in a group are padded to whole vectors, which are slower to read than to make.
  return bytes <= 2 * pass.filters.size * kWordBytes ? bytes : 0;
}

PackedCalls WithPackedFilters(const Call& call, const TensorView& packed,
                              const Settings& settings) {
  const bool transforms =
      WinogradSideFor(*Lower<ConvolutionProblem>(call).passes[0], true, settings) > 0;
  const Param& param = transforms ? kTransformed : kPacked;
  Call pack = call;
  for (const int p : ParamsIn(call.used & ~BitOf(FilterParamOf(call))))
    pack = WithoutDataAt(pack, p);
  return {Extend(pack, {{Output(param.name, param.meaning), {&packed, 1}}}),
          Extend(transforms ? call : WithoutDataAt(call, FilterParamOf(call)),
                 {{param, {&packed, 1}}})};
}

int PackedFiltersParamOf(const Call& call) { return IndexOf(call.op->params, kPacked.name); }

int TransformedFiltersParamOf(const Call& call) {
  return IndexOf(call.op->params, kTransformed.name);
}

bool PacksFilters(const Call& call) {
  const int p = PackedFiltersParamOf(call);
  return p >= 0 && call.param(p).writes;
}

}  // namespace opsnn::cpu
