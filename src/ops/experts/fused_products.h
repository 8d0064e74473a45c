// Products with what comes before and after them in a layer.
#pragma once

#include <vector>

#include "ops/compose.h"
#include "ops/elementwise/activations.h"
#include "ops/experts/grouped.h"
#include "ops/products/matmul.h"

namespace opsnn::ops::experts {

struct FFNV2 {
  static constexpr Param kExpanding = Input("", "for int8 weights: [N], or [E, N]").Optional();
  static constexpr auto kParams = Params(
      Input("x", "the tokens, [..., K]"),
      Input("weight1", "[K, F], or [E, K, F] with experts; 2 F if gated").Of(kTokenTypesAndCodes),
      Input("weight2", "[F, N], or [E, F, N]").Of(kTokenTypesAndCodes),
      IntArray("expertTokens", "how many tokens each expert takes in turn").Optional(),
      Input("bias1", "a row for each weight1").Optional(),
      Input("bias2", "a row for each weight2").Optional(), Unsupported("scale"),
      Unsupported("offset"), Unsupported("deqScale1"), Unsupported("deqScale2"),
      kExpanding.With(&Param::name, "antiquantScale1"),
      kExpanding.With(&Param::name, "antiquantScale2"),
      kExpanding.With(&Param::name, "antiquantOffset1"),
      kExpanding.With(&Param::name, "antiquantOffset2"),
      Choice("activation", "the last three are gated", "relu,gelu,silu,fastgelu,reglu,geglu,swiglu")
          .Default(0),
      Flag("innerPrecise", "no effect: all compute in float32"),
      Bool("tokensAreEnds", "expertTokens holds running totals"), Output("out", "[..., N]"));
  static constexpr Definition kDefinition = {
      .name = "FFNV2",
      .summary = "A feed-forward block, or one for each expert.",
      .formula =
          "an int8 weight stands for (weight + antiquantOffset) * antiquantScale\n"
          "out = activation(x @ weight1 + bias1) @ weight2 + bias2",
      .notes =
          "`gelu` has erf, and `fastgelu` is `x * sigmoid(1.702 x)`. A gated activation multiplies "
          "the activated first half by the second, as `SwiGlu` does (inferred). The hidden layer "
          "is float32. Tokens that no expert takes give zeros. Tokens in int8 are not supported.",
      .dtypes = kTokenTypes};

  static bool IsGated(const auto& a) { return a.integer("activation") >= 4; }

  static std::vector<int64_t> Ends(const auto& a, int64_t tokens) {
    std::vector<int64_t> ends;
    for (const int64_t given : a.integers("expertTokens")) {
      const int64_t first = ends.empty() ? 0 : ends.back(),
                    base = a.on("tokensAreEnds") ? first : 0;
      if (given < base || given - base > tokens - first) {
        Refuse("expertTokens: expected groups that lie within ", tokens, " tokens, given ",
               a.integers("expertTokens"));
      }
      ends.push_back(first + given - base);
    }
    return ends;
  }

  // Takes the names of the layer's tensors, and returns its width.
  template <class Op>
  static int64_t InferLayer(const Inference<Op>& a, int64_t depth,
                            const std::type_identity_t<ParamIndex<Op>> (&names)[4]) {
    const auto [weight, bias, scale, offset] = names;
    const int64_t experts = std::ssize(a.integers("expertTokens"));
    const int64_t width = DimOf(a.tensor(weight), experts > 0 ? 2 : 1);
    a.ExpectShape(weight, experts > 0 ? Shape{experts, depth, width} : Shape{depth, width});
    if (IsFloat(a.tensor(weight).dtype)) {
      ExpectAbsent(a.call(), {kParams[scale.value].name, kParams[offset.value].name},
                   "the weight is not int8");
    } else {
      ExpectGiven(kParams[scale.value].name, a.on(scale), "the weight is int8");
    }
    for (const auto row : {bias, scale, offset}) {
      a.ExpectShape(row, experts > 0 ? Shape{experts, width} : Shape{width});
    }
    return width;
  }

  static int64_t TokensIn(const TensorView& x) {
    int64_t tokens = 1;
    for (const int64_t dim : x.shape().first(x.rank - 1))
      tokens = Countable("x", "tokens", tokens, dim);
    return tokens;
  }

  static void Infer(auto& a) {
    ExpectAbsent(a.call(), {"scale", "offset", "deqScale1", "deqScale2"});
    a.ExpectRank("x", 1);
    const TensorView& x = a.tensor("x");
    Ends(a, TokensIn(x));
    const int64_t hidden =
        InferLayer(a, WidthOf(x), {"weight1", "bias1", "antiquantScale1", "antiquantOffset1"});
    if (IsGated(a) && hidden % 2 != 0) {
      Refuse("activation: expected one without a gate, since weight1 has ", hidden,
             " columns, given ", a.choice("activation"));
    }
    Shape shape = x.shape();
    shape[x.rank - 1] = InferLayer(a, IsGated(a) ? hidden / 2 : hidden,
                                   {"weight2", "bias2", "antiquantScale2", "antiquantOffset2"});
    a.Output("out", shape, x.dtype);
  }

  struct Layer {
    Value weight, bias, scale, offset;
  };

  // A plain product can take the activation into its store.
  static Value Through(const Layer& layer, const AValue auto& x, const std::vector<int64_t>& ends,
                       const Value& out) {
    if (!ends.empty() || !IsFloat(layer.weight.dtype)) {
      return Eval<GroupedMatmul>(x, layer.weight, layer.bias, Value(), Value(), layer.scale,
                                 layer.offset, ends, 2, out);
    }
    if (layer.bias.graph == nullptr) return Eval<Matmul>(x, layer.weight, out);
    return Eval<Addmm>(layer.bias, x, layer.weight, 1, 1, out);
  }

  static Value Activated(std::string_view name, const AValue auto& x) {
    if (name == "relu" || name == "reglu") return Eval<elementwise::Relu>(x);
    if (name == "gelu" || name == "geglu") return Eval<elementwise::GeluV2>(x);
    if (name != "fastgelu") return Eval<elementwise::Silu>(x);
    return x * Eval<elementwise::SigmoidOf>(x * double{kFastGeluSlope});
  }

  static void Compose(const auto& a, Value x, Value weight1, Value weight2, Value bias1,
                      Value bias2, Value /*scale*/, Value /*offset*/, Value /*deq_scale1*/,
                      Value /*deq_scale2*/, Value scale1, Value scale2, Value offset1,
                      Value offset2, Value& out) {
    if (out.size == 0) return;
    const int64_t tokens = TokensIn(x), width = WidthOf(weight1);
    const std::vector<int64_t> ends = Ends(a, tokens);
    Value hidden = Through({weight1, bias1, scale1, offset1}, Reshaping(x, {tokens, WidthOf(x)}),
                           ends, Temporary(x, kFloat32, Shape{tokens, width}));
    const int64_t half = width / 2;
    hidden = IsGated(a) ? Activated(a.choice("activation"), Sliced(hidden, 1, 0, half)) *
                              Sliced(hidden, 1, half, half)
                        : Activated(a.choice("activation"), hidden);
    const Layer second{weight2, bias2, scale2, offset2};
    const Shape flat{tokens, WidthOf(out)};
    if (const std::optional<TensorView> view = Reshaped(out, flat)) {
      Through(second, hidden, ends, out.With(*view));
    } else {
      out = Reshaping(Through(second, hidden, ends, Temporary(x, out.dtype, flat)), out.shape());
    }
  }
};

struct FusedMatmul {
  static constexpr auto kParams = Params(
      Input("a", "the left operand, [..., M, K]"), Input("b", "the right operand, [..., K, N]"),
      Input("bias", "added to the product, and broadcast to it").Optional(),
      Input("c", "the operand of add or mul, broadcast likewise").Optional(),
      Choice("step", "what follows the product; an empty string is none",
             "none,16cast32,add,mul,relu,gelu_erf,gelu_tanh")
          .Optional()
          .Default(0),
      products::kCube, products::kOut);
  static constexpr Definition kDefinition = {
      .name = "FusedMatmul",
      .summary = "A matrix product with one more step, which runs in its store.",
      .formula = "out = step(a @ b + bias, c)",
      .notes = "The product is not rounded before the step. `16cast32` implies a float32 output.",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    a.ExpectRank("a", 2);
    a.ExpectRank("b", 2);
    const Shape shape = ProductShape(a.tensor("a"), a.tensor("b"));
    const std::string_view step = a.choice("step");
    if (a.on("bias")) ExpectBroadcastsTo("bias", a.tensor("bias"), shape);
    if (step == "add" || step == "mul") {
      ExpectGiven("c", a.on("c"), "the step has two operands");
      ExpectBroadcastsTo("c", a.tensor("c"), shape);
    } else {
      ExpectAbsent(a.call(), {"c"}, "the step has one operand");
    }
    a.Output("out", shape, step == "16cast32" ? kFloat32 : a.tensor("a").dtype);
  }

  static void Compose(const auto& a, Value left, Value right, Value bias, Value c, Value& out) {
    const std::string_view step = a.choice("step");
    Value sums = Eval<Matmul>(left, right);
    if (a.on("bias")) sums = sums + bias;
    if (a.on("c")) sums = step == "add" ? sums + c : sums * c;
    if (step == "relu") sums = Eval<elementwise::Relu>(sums);
    if (step.starts_with("gelu")) sums = Eval<elementwise::GeluV2>(sums, step == "gelu_tanh");
    out = sums;
  }
};

struct TransposeBatchMatMul {
  static constexpr auto kParams = Params(
      Input("x", "the left operands, with 3 axes"), Input("weight", "the right operands, likewise"),
      Unsupported("bias"), Unsupported("scale"),
      IntArray("permX", "the axes of x that are B, M and K; empty for 0, 1, 2").Optional(),
      IntArray("permWeight", "those of weight that are B, K and N; likewise").Optional(),
      IntArray("permOut", "empty, or 1, 0, 2").Optional(), products::kCube,
      Int("parts", "P, into how many parts the B * N columns are cut").Default(1),
      Output("out", "[M, B, N]; with several parts, [P, M, B * N / P]"));
  static constexpr Definition kDefinition = {
      .name = "TransposeBatchMatMul",
      .summary = "A batch of products whose axes may lie in another order, as those of heads do.",
      .formula = "out = transpose(permute(x, permX) @ permute(weight, permWeight), 0, 1)",
      .dtypes = kTokenTypes};

  static TensorView Permuted(const TensorView& view, std::string_view name,
                             std::span<const int64_t> order) {
    if (order.empty()) return view;
    if (!std::ranges::is_permutation(order, Shape{0, 1, 2})) {
      Refuse(name, ": expected null or an order of 0, 1 and 2, given ", order);
    }
    const auto permuted = [&](const int64_t* each) {
      return Shape{each[order[0]], each[order[1]], each[order[2]]};
    };
    return Restrided(view, permuted(view.dims), permuted(view.strides));
  }

  static void Infer(auto& a) {
    ExpectAbsent(a.call(), {"bias", "scale"});
    a.ExpectRank("x", 3, 3);
    a.ExpectRank("weight", 3, 3);
    const std::span<const int64_t> order = a.integers("permWeight"), last = a.integers("permOut");
    const TensorView x = Permuted(a.tensor("x"), "permX", a.integers("permX"));
    const int64_t columns = Permuted(a.tensor("weight"), "permWeight", order).dims[2];
    Shape shape = a.tensor("weight").shape();
    shape[order.empty() ? 0 : static_cast<int>(order[0])] = x.dims[0];
    shape[order.empty() ? 1 : static_cast<int>(order[1])] = x.dims[2];
    a.ExpectShape("weight", shape);
    if (!last.empty() && !std::ranges::equal(last, Shape{1, 0, 2})) {
      Refuse("permOut: expected null or [1, 0, 2], given ", last);
    }
    const int64_t parts = a.integer("parts"),
                  width = Countable("weight", "columns", x.dims[0], columns);
    a.ExpectRange("parts", 1, INT32_MAX);
    if (width % parts != 0) Refuse("parts: expected a divisor of ", width, ", given ", parts);
    a.Output(
        "out",
        parts > 1 ? Shape{parts, x.dims[1], width / parts} : Shape{x.dims[1], x.dims[0], columns},
        x.dtype);
  }

  static void Compose(const auto& a, Value x, Value weight, Value /*bias*/, Value /*scale*/,
                      Value& out) {
    x = x.With(Permuted(x, "permX", a.integers("permX")));
    weight = weight.With(Permuted(weight, "permWeight", a.integers("permWeight")));
    const int64_t parts = a.integer("parts");
    const Value whole =
        parts > 1 ? Temporary(x, out.dtype, Shape{x.dims[1], x.dims[0], weight.dims[2]}) : out;
    Eval<Matmul>(x, weight, Transposed(whole, 0, 1));
    if (parts > 1) out = Transposed(Reshaping(whole, {x.dims[1], parts, out.dims[2]}), 0, 1);
  }
};

struct TransposeBatchMatMulWeightNz : TransposeBatchMatMul {
  static constexpr Definition kDefinition =
      products::ForWeightNz(TransposeBatchMatMul::kDefinition, "TransposeBatchMatMulWeightNz");
};

}  // namespace opsnn::ops::experts
