// Which calls take an epilogue or a prologue, and where that gains.
#include "engine/fusing.h"

#include "engine/convolution.h"
#include "engine/integer_product.h"
#include "engine/lowering.h"
#include "engine/product.h"
#include "engine/reduction.h"

namespace opsnn {
namespace {

constexpr int64_t kFewTerms = 8;

template <class Problem>
bool LowersTo(const Call& call) {
  return call.op->lowering != nullptr && call.op->lowering->engine == Problem::kEngine;
}

bool AllShapedLike(std::span<const TensorView> views, const TensorView& like) {
  return std::ranges::all_of(views, [&](const TensorView& view) { return SameShape(view, like); });
}

// Whether every view is contiguous or constant along the product's rows.
bool FollowRows(const ProductProblem& problem, std::span<const TensorView> views) {
  return std::ranges::all_of(views, [&](const TensorView& view) {
    for (int axis = view.rank - 1; axis >= 0; --axis) {
      if ((problem.column_axes >> axis & 1U) == 0 || view.dims[axis] == 1) continue;
      return view.strides[axis] == 0 || view.strides[axis] == 1;
    }
    return true;
  });
}

bool FollowLastAxis(std::span<const TensorView> views) {
  return std::ranges::all_of(views, [](const TensorView& view) {
    const int64_t step = StepOf(view, view.rank - 1);
    return step == 0 || step == 1;
  });
}

// A tall, narrow and shallow product has strips that do not repay starting a program on each.
bool HasSlightStrips(const GemmSize& size) {
  return size.rows >= 128 && size.columns <= 128 && size.columns * size.depth < 32768;
}

// Whether a program would get only pieces of each pixel of a channels-last image, which is slower
// than a pass of its own. A depthwise convolution with two channels in a group makes every second
// one at a time.
bool SplitsPixels(const ConvolutionShape& shape, const TensorView& image) {
  return image.strides[1] == 1 && image.size >= 32768 && shape.channels == 2 && shape.groups > 1;
}

bool Broadcasts(const TensorView& view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.dims[axis] > 1 && view.strides[axis] == 0) return true;
  }
  return false;
}

}  // namespace

int SoleReaderOf(const Call& call, const TensorView& view) {
  ParamMask readers = 0;
  for (const int p : ParamsIn(call.used)) {
    for (const TensorView& each : call.tensors_of(p)) {
      if (SameView(each, view)) readers |= BitOf(p);
    }
  }
  if (!std::has_single_bit(readers)) return -1;
  const int p = std::countr_zero(readers);
  const Param& param = call.param(p);
  return param.kind == Param::Kind::kTensor && !param.optional && !param.writes ? p : -1;
}

Call WithoutData(Call call, int p, const TensorView& like, DType dtype) {
  TensorView& view = call.tensors_of(p)[0] = like;
  view.base = nullptr;
  view.dtype = dtype;
  call.used &= ~BitOf(p);
  call.written &= ~BitOf(p);
  return call;
}

bool TakesEpilogue(const Call& call) {
  if (call.op->program != nullptr || !std::has_single_bit(call.written)) return false;
  const Param& result = call.param(std::countr_zero(call.written));
  if (result.reads || result.optional) return false;
  if (LowersTo<ProductProblem>(call)) return !Lower<ProductProblem>(call).is_wide();
  if (IsIntegerProduct(call)) return true;
  return LowersTo<ConvolutionProblem>(call) &&
         Lower<ConvolutionProblem>(call).passes[0]->arithmetic() == kFloat32;
}

std::optional<FusedCall> WithEpilogue(const Call& call, PointwiseProgram program,
                                      std::span<const TensorView> operands,
                                      std::span<const TensorView> outputs) {
  if (!TakesEpilogue(call) || operands.size() + outputs.size() >= kMaxProgramTensors) return {};
  const int p = std::countr_zero(call.written);
  const TensorView& result = call.tensor(p, 0);
  if (result.size == 0 || !AllShapedLike(operands, result) || !AllShapedLike(outputs, result)) {
    return {};
  }
  if (LowersTo<ProductProblem>(call)) {
    const auto problem = Lower<ProductProblem>(call);
    if (!FollowRows(problem, operands) || !FollowRows(problem, outputs)) return {};
  } else if (IsIntegerProduct(call)) {
    if (!FollowLastAxis(operands) || !FollowLastAxis(outputs)) return {};
  }
  // The result keeps its strides, which have a say in the kernel and so in the bits.
  return Fuse(WithoutData(call, p, result, kFloat32), std::move(program), operands, outputs);
}

bool TakesPrologue(const Call& call) {
  return call.op->program == nullptr && LowersTo<Reduction>(call) &&
         Lower<Reduction>(call).x.size() == 1;
}

std::optional<FusedCall> WithPrologue(const Call& call, const TensorView& replaced,
                                      PointwiseProgram program,
                                      std::span<const TensorView> inputs) {
  if (!TakesPrologue(call) || inputs.empty() || inputs.size() >= kMaxProgramTensors) return {};
  const int p = SoleReaderOf(call, replaced);
  if (p < 0 || replaced.size == 0 || !AllShapedLike(inputs, call.tensor(p, 0))) return {};
  // A tensor that broadcasts would be computed again and again.
  const Shape shape = Lower<Reduction>(call).ShapeAt(0);
  if (Broadcasts(replaced) || !std::ranges::equal(shape, inputs[0].shape())) return {};
  // The walk follows the strides of this stand-in, so it takes those of what is really read.
  const auto whole = std::ranges::find_if_not(inputs, Broadcasts);
  const TensorView& like = whole != inputs.end() ? *whole : call.tensor(p, 0);
  return Fuse(WithoutData(call, p, like, replaced.dtype), std::move(program), inputs, {});
}

bool RepaysOnCpu(const Call& fused) {
  if (LowersTo<ProductProblem>(fused)) return !HasSlightStrips(Lower<ProductProblem>(fused).size);
  if (LowersTo<ConvolutionProblem>(fused)) {
    return !SplitsPixels(Lower<ConvolutionProblem>(fused).passes[0]->shape(),
                         fused.tensor(fused.param_count() - 1, 0));
  }
  if (!LowersTo<Reduction>(fused)) return true;
  // A few contiguous columns have a faster loop of their own, and outputs nearly as large.
  const ReductionWalk walk(Lower<Reduction>(fused), 0);
  return !walk.by_columns || walk.reduced.size() >= kFewTerms || walk.kept[0].strides[0] != 1;
}

}  // namespace opsnn
