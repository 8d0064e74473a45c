// Distances between rows, and their gradients.
#pragma once

#include "engine/distances.h"
#include "math/elementary.h"
#include "ops/linalg/decompositions.h"

namespace opsnn::ops::linalg {

inline constexpr Param kOrder =
    Float("p", "the order of the norm").In({0, kInfinity, "a number, at least 0"}).Default(2);
inline constexpr Param kFirstRows = Input("x1", "the first points, [..., m, d]");
inline constexpr Param kSecondRows = Input("x2", "the second points, [..., n, d]");
inline constexpr Param kRows = Input("x", "the points, [n, d]");
inline constexpr Param kDistanceGradient = Input("grad", "the gradient of the distances");

inline constexpr std::string_view kGradientNotes =
    "As in PyTorch, a distance of 0 passes no gradient, and with an infinite p every element that "
    "attains the distance gets all of it.";

// Of the distances between the rows of x1 and x2.
Shape DistanceShape(const auto& a) {
  a.ExpectRank("x1", 2);
  a.ExpectRank("x2", 2);
  const TensorView &x = a.tensor("x1"), &y = a.tensor("x2");
  a.ExpectShape("x2", Batched(y, {Sides(y).rows, Sides(x).columns}));
  std::optional<Shape> shape = Broadcast(BatchShape(x), BatchShape(y));
  if (!shape) {
    Refuse("x2: expected a batch shape that broadcasts with x1's, given shapes ", x.shape(),
           " and ", y.shape());
  }
  shape->push_back(Sides(x).rows);
  shape->push_back(Sides(y).rows);
  return *shape;
}

Shape CondensedShape(const auto& a) {
  a.ExpectRank("x", 2, 2);
  const int64_t rows = a.tensor("x").dims[0];
  if (rows > 1 << 28) Refuse("x: expected at most 2^28 rows, given ", rows);
  return {rows * (rows - 1) / 2};
}

struct Cdist {
  static constexpr auto kParams =
      Params(kFirstRows, kSecondRows, kOrder,
             Int("mode", "whether to use a matrix product; it never is here")
                 .In({0, 2, "a number from 0 to 2"})
                 .Default(0),
             Output("out", "the distances, [..., m, n]"));
  static constexpr Definition kDefinition = {
      .name = "Cdist",
      .aten = "_cdist_forward",
      .summary = "The distances between two sets of points, as torch.cdist.",
      .formula = "out[i, j] = sum(|x1[i] - x2[j]| ^ p) ^ (1 / p)",
      .notes =
          "Batches broadcast. The differences are always taken, so near points lose no digits, as "
          "they do in PyTorch's matrix product. A p of 0 counts the elements that differ."};

  static void Infer(auto& a) {
    a.Output("out", DistanceShape(a), Promote(a.tensor("x1").dtype, a.tensor("x2").dtype));
  }
  static DistanceProblem Lower(const auto& a) {
    const TensorView& out = a.tensor("out");
    return {BatchShape(out), a.tensor("x1"), a.tensor("x2"), out, a.number("p")};
  }
};

struct CdistBackward {
  static constexpr auto kParams =
      Params(kDistanceGradient, kFirstRows, kSecondRows, Input("cdist", "the distances"),
             kOrder.In({-1, kInfinity, "a number, at least 0, or -1 for infinity"}),
             Output("dx1", "the gradient of x1, broadcast to the batch"));
  static constexpr Definition kDefinition = {
      .name = "CdistBackward",
      .aten = "_cdist_backward",
      .summary = "The gradient of Cdist for its first points.",
      .formula =
          "dx1[i] = sum(grad[i, j] * sign(d) * (|d| / cdist[i, j]) ^ (p - 1)) over j, where d = "
          "x1[i] - x2[j]",
      .notes = kGradientNotes};

  static void Infer(auto& a) {
    Shape shape = DistanceShape(a);
    if (a.number("p") < 0 && a.number("p") != -1) {
      Refuse("p: expected ", kParams[4].range.text, ", given ", a.number("p"));
    }
    a.ExpectShape("grad", shape);
    a.ExpectShape("cdist", shape);
    shape[shape.rank() - 1] = Sides(a.tensor("x1")).columns;
    a.Output("dx1", shape, a.tensor("x1").dtype);
  }
  static DistanceGradientProblem Lower(const auto& a) {
    const TensorView& distances = a.tensor("cdist");
    return {{BatchShape(distances), a.tensor("x1"), a.tensor("x2"), distances,
             a.number("p") < 0 ? kInfinity : a.number("p")},
            a.tensor("grad"),
            a.tensor("dx1")};
  }
};

struct Pdist {
  static constexpr auto kParams =
      Params(kRows, kOrder, Output("out", "the distances, [n * (n - 1) / 2]"));
  static constexpr Definition kDefinition = {
      .name = "Pdist",
      .aten = "_pdist_forward",
      .summary = "The distance of every pair of points, as torch.nn.functional.pdist.",
      .formula = "out = sum(|x[i] - x[j]| ^ p) ^ (1 / p) for each i < j, in order"};

  static void Infer(auto& a) { a.Output("out", CondensedShape(a), a.tensor("x").dtype); }
  static DistanceProblem Lower(const auto& a) {
    return {{}, a.tensor("x"), a.tensor("x"), {a.tensor("out"), 1}, a.number("p"), true};
  }
};

struct PdistBackward {
  static constexpr auto kParams =
      Params(kDistanceGradient, kRows, kOrder, Input("pdist", "the distances"),
             Output("dx", "the gradient of x"));
  static constexpr Definition kDefinition = {
      .name = "PdistBackward",
      .prefix = "opsnn",
      .aten = "_pdist_backward",
      .summary = "The gradient of Pdist.",
      .formula =
          "dx[i] = sum(grad[i, j] * sign(d) * (|d| / pdist[i, j]) ^ (p - 1)) over j, where d = "
          "x[i] - x[j]",
      .notes = kGradientNotes};

  static void Infer(auto& a) {
    const Shape shape = CondensedShape(a);
    a.ExpectShape("grad", shape);
    a.ExpectShape("pdist", shape);
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
  }
  static DistanceGradientProblem Lower(const auto& a) {
    return {{{}, a.tensor("x"), a.tensor("x"), {a.tensor("pdist"), 1}, a.number("p"), true},
            {a.tensor("grad"), 1},
            a.tensor("dx")};
  }
};

}  // namespace opsnn::ops::linalg
