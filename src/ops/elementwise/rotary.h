// Rotary position embedding: the last axis is a set of pairs, and each is turned by an angle.
#pragma once

#include "engine/rotation.h"
#include "ops/catalog.h"
#include "ops/elementwise/parts.h"
#include "ops/reductions/sum_of_products.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kCosines =
    Input("cos", "the cosines, which broadcast over all axes but the last");
inline constexpr Param kSines = Input("sin", "the sines, shaped like cos");
inline constexpr Param kPairing =
    Int("mode", "which elements are pairs").In({0, 1, "0 (halves) or 1 (neighbours)"}).Default(0);

// Member 0 or 1 of every pair.
Value Member(const auto& a, const Value& tensor, int which) {
  const int last = tensor.rank - 1;
  const int64_t pairs = tensor.dims[last] / 2;
  return a.on("mode") ? Sliced(tensor, last, which, pairs, 2)
                      : Sliced(tensor, last, which * pairs, pairs);
}

void CheckAngles(const auto& a, std::string_view name, const TensorView& turned) {
  if (turned.rank == 0 || turned.shape().back() % 2 != 0) {
    Refuse(name, ": expected a last axis of even size, given shape ", turned.shape());
  }
  const TensorView& cos = a.tensor("cos");
  if (!BroadcastsTo(cos.shape(), turned.shape()) || cos.rank == 0 ||
      cos.shape().back() != turned.shape().back()) {
    Refuse("cos: expected a shape that broadcasts to ", turned.shape(),
           " and has all of its last axis, given ", cos.shape());
  }
  a.ExpectShape("sin", cos.shape());
}

struct RotaryPositionEmbedding {
  static constexpr auto kParams =
      Params(kX.SafeIfSame(), kCosines.SafeIfSame(), kSines.SafeIfSame(), kPairing, kOut);
  static constexpr Definition kDefinition = {
      .name = "RotaryPositionEmbedding",
      .summary = "Turns pairs of features by angles that depend on their position.",
      .formula =
          "r(x) = x with each pair (a, b) replaced by (-b, a)\n"
          "out  = x * cos + r(x) * sin",
      .notes =
          "Clients also name modes 2 and 3. No source of ours defines them, so they are refused."};

  static void Infer(auto& a) {
    CheckAngles(a, "x", a.tensor("x"));
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static RotationProblem Lower(const auto& a) {
    return {a.tensor("x"), a.tensor("cos"), a.tensor("sin"), a.tensor("out"), a.on("mode")};
  }

  static void Compose(const auto& a, Value x, Value cos, Value sin, Value& out) {
    Eval<RotatePairs>(Member(a, x, 0), Member(a, x, 1), Member(a, cos, 0), Member(a, cos, 1),
                      Member(a, sin, 0), Member(a, sin, 1), Member(a, out, 0), Member(a, out, 1));
  }
};

struct RotaryPositionEmbeddingGrad {
  static constexpr auto kParams =
      Params(kDy, kCosines, kSines, Input("x", "the forward operand").Optional(), kPairing, kDx,
             Output("dcos", "the gradient of cos").UsedIf("x"),
             Output("dsin", "the gradient of sin").UsedIf("x"));
  static constexpr Definition kDefinition = {
      .name = "RotaryPositionEmbeddingGrad",
      .summary = "The gradients of RotaryPositionEmbedding.",
      .formula =
          "dx   = dy * cos - r(dy * sin)\n"
          "dcos = dy * x, summed over the axes that cos broadcasts along\n"
          "dsin = dy * r(x), likewise",
      .notes = "Without x, dcos and dsin are left as they are."};

  static void Infer(auto& a) {
    const TensorView& dy = a.tensor("dy");
    CheckAngles(a, "dy", dy);
    a.ExpectShape("x", dy.shape());
    a.Output("dx", dy.shape(), dy.dtype);
    a.Output("dcos", a.tensor("cos").shape(), a.tensor("cos").dtype);
    a.Output("dsin", a.tensor("sin").shape(), a.tensor("sin").dtype);
  }

  static void Compose(const auto& a, Value dy, Value cos, Value sin, Value x, Value& dx,
                      Value& dcos, Value& dsin) {
    if (a.on("x")) {
      while (dcos.rank < dy.rank) {
        dcos = Unsqueezed(dcos, 0);
        dsin = Unsqueezed(dsin, 0);
      }
      Eval<SumOfProducts>(dy, x, 1, dcos);
      Eval<SumOfProducts>(Member(a, dy, 0), Member(a, x, 1), -1, Member(a, dsin, 0));
      Eval<SumOfProducts>(Member(a, dy, 1), Member(a, x, 0), 1, Member(a, dsin, 1));
    }
    // The opposite turn is the same one with the members of each pair exchanged.
    Eval<RotatePairs>(Member(a, dy, 1), Member(a, dy, 0), Member(a, cos, 1), Member(a, cos, 0),
                      Member(a, sin, 0), Member(a, sin, 1), Member(a, dx, 1), Member(a, dx, 0));
  }
};

}  // namespace opsnn::ops::elementwise
