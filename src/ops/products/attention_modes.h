// The layouts, sparse modes and unsupported arguments of the attention operators named aclnn.
#pragma once

#include "engine/product.h"
#include "ops/products/attention_checks.h"

namespace opsnn::ops::attention {

inline constexpr std::string_view kMustBeNull = "not supported: must be null";
inline constexpr std::string_view kMustBeZero = "not supported: must be 0";

constexpr Param NoTensor(std::string_view name) {
  return Input(name, kMustBeNull).Optional().Of(kReals);
}
constexpr Param NoArray(std::string_view name) { return IntArray(name, kMustBeNull).Optional(); }
constexpr Param NoMode(std::string_view name) {
  return Int(name, kMustBeZero).In({0, 0, "0, since other modes are not supported"}).Default(0);
}

inline void RefuseUnsupported(const Call& call) {
  for (const int p : ParamsIn(call.on)) {
    if (call.param(p).meaning != kMustBeNull) continue;
    Refuse(call.param(p).name, ": expected null, since it is not supported, given one");
  }
}

inline constexpr Param kInnerPrecise =
    Int("innerPrecise", "ignored: everything is computed in float32 or better")
        .In({0, 3, "a number from 0 to 3"})
        .Default(0);

// In the order of the choices of `layout`.
enum class Layout { kBsh, kBsnd, kBnsd, kSbh, kTnd };

constexpr Param LayoutChoice(std::string_view choices) {
  return Choice("layout", "the axes: Batch, poSition, N heads, D features; H is N times D", choices)
      .Default(0);
}
Layout LayoutOf(const auto& a) { return static_cast<Layout>(a.integer("layout")); }

constexpr bool JoinsHeads(Layout layout) {
  return layout == Layout::kBsh || layout == Layout::kSbh;
}
constexpr int RankOf(Layout layout) { return JoinsHeads(layout) || layout == Layout::kTnd ? 3 : 4; }

// The sequences of TND count as one batch entry.
inline HeadSizes SizesOf(const TensorView& x, Layout layout, int64_t heads) {
  const int64_t* const dims = x.dims;
  switch (layout) {
    case Layout::kBsh:
      return {dims[0], heads, dims[1], dims[2] / heads};
    case Layout::kSbh:
      return {dims[1], heads, dims[0], dims[2] / heads};
    case Layout::kBsnd:
      return {dims[0], heads, dims[1], dims[3]};
    case Layout::kBnsd:
      return {dims[0], heads, dims[2], dims[3]};
    default:
      return {1, heads, dims[0], dims[2]};
  }
}

inline Shape ShapeOf(const HeadSizes& x, Layout layout) {
  if (layout == Layout::kBsnd) return {x.batch, x.positions, x.heads, x.features};
  if (layout == Layout::kBnsd) return {x.batch, x.heads, x.positions, x.features};
  if (layout == Layout::kTnd) return {x.positions, x.heads, x.features};
  int64_t hidden = 0;
  if (__builtin_mul_overflow(x.heads, x.features, &hidden)) {
    Refuse("heads: expected a count whose features can be counted, given ", x.heads);
  }
  if (layout == Layout::kSbh) return {x.positions, x.batch, hidden};
  return {x.batch, x.positions, hidden};
}

using opsnn::HeadsOf;

inline Heads HeadsOf(const TensorView& x, Layout layout, int64_t features) {
  Heads heads = HeadsOf(x);
  if (layout == Layout::kBsnd || layout == Layout::kTnd || layout == Layout::kSbh) {
    std::swap(heads.head_stride, heads.first.row_stride);
  }
  if (!JoinsHeads(layout)) return heads;
  return {heads.first, heads.head_stride, features * heads.first.column_stride};
}

enum SparseMode { kMaskAndWindow, kMaskOnly, kCausalFromStart, kCausalFromEnd, kBand };

inline constexpr Param kHidingMask =
    Input("mask", "not 0 where a query does not see a key; broadcasts to [B, heads, Sq, Skv]")
        .Optional()
        .Of({kBool, kUint8, kInt8});
inline constexpr Param kPreTokens =
    Int("preTokens", "how many keys before its own a query sees").Default(INT32_MAX);
inline constexpr Param kNextTokens =
    Int("nextTokens", "how many keys after its own a query sees").Default(INT32_MAX);
inline constexpr Param kSparseMode =
    Int("sparseMode",
        "0: mask, and with one also the window of preTokens and nextTokens, from the top left; 1: "
        "mask; 2 and 3: causal, from the top left and the bottom right; 4: the window, from the "
        "bottom right")
        .In({0, 4, "a number from 0 to 4, since other modes are not supported"})
        .Default(0);

// In the other modes clients pass a triangle of a fixed size, which says nothing new.
const TensorView* MaskOf(const auto& a) {
  return a.integer("sparseMode") <= kMaskOnly ? a.optional("mask") : nullptr;
}

// Clients mean [B, Sq, Skv] by three axes, which broadcasting would take for heads.
void CheckMask(const auto& a, const Shape& scores) {
  const TensorView* mask = MaskOf(a);
  if (mask == nullptr) return;
  if (mask->rank == 3 && mask->dims[0] != 1) {
    Refuse("mask: expected rank 2 or 4, given shape ", mask->shape());
  }
  ExpectBroadcastsTo("mask", *mask, scores);
}

// A window reaches without limit on a side where it is at least `endless`.
void HideKeys(const auto& a, AttentionInputs& in, int64_t endless = KeyWindow::kNoLimit) {
  const auto reach = [&](int64_t tokens) {
    return tokens >= endless ? KeyWindow::kNoLimit : std::max(tokens, -KeyWindow::kNoLimit);
  };
  const int64_t mode = a.integer("sparseMode");
  in.mask = HeadsOf(MaskOf(a));
  in.mask_hides = true;
  if (mode == kBand || (mode == kMaskAndWindow && in.mask)) {
    in.window = {reach(a.integer("preTokens")), reach(a.integer("nextTokens")), mode == kBand};
  } else if (mode == kCausalFromStart || mode == kCausalFromEnd) {
    in.window = {.after = 0, .from_end = mode == kCausalFromEnd};
  }
}

}  // namespace opsnn::ops::attention
