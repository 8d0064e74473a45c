// Random classes and orders.
#pragma once

#include "engine/choices.h"
#include "ops/random/fills.h"

namespace opsnn::ops::random {

struct Multinomial {
  static constexpr auto kParams =
      Params(Input("x", "the weight of each class, [C] or [N, C]").SafeIfSame(),
             Int("numSamples", "how many classes to draw from each row").Default(1),
             Bool("replacement", "whether a class may be drawn again"), kSeed, kOffset,
             Output("out", "the classes, in the order of drawing").Of(kIndexTypes));
  static constexpr Definition kDefinition = {
      .name = "Multinomial",
      .summary = "torch.multinomial.",
      .formula = "out[n, k] = c with probability x[n, c] / sum(x[n]), among the classes left",
      .notes =
          "A weight that is negative or not finite, or a row of zeros, is refused before anything "
          "is written. Without replacement, classes of weight 0 come last, in order. The values "
          "are not PyTorch's."};

  static void Infer(auto& a) {
    a.ExpectRank("x", 1, 2);
    Shape shape = a.tensor("x").shape();
    const int64_t classes = shape[shape.rank() - 1];
    if (classes == 0) Refuse("x: expected at least 1 class, given shape ", shape);
    a.ExpectRange("numSamples", 1, a.on("replacement") ? INT64_MAX : classes);
    shape[shape.rank() - 1] = a.integer("numSamples");
    a.Output("out", shape, kInt64);
    if (classes > INT32_MAX) a.ExpectDType("out", kInt64);
  }

  static MultinomialProblem Lower(const auto& a) {
    return {SourceOf(a.call()), a.tensor("x"), a.tensor("out"), a.on("replacement")};
  }
};

struct MultinomialTensor : HeldSeedForm<Multinomial> {
  static constexpr Definition kDefinition = Held("MultinomialTensor");
};

struct Randperm {
  static constexpr auto kParams =
      Params(Int("n", "how many numbers"), kSeed, kOffset, Output("out", "their order, [n]"));
  static constexpr Definition kDefinition = {
      .name = "Randperm",
      .summary = "torch.randperm, in the dtype of out.",
      .formula = "out = 0, 1, ..., n - 1 in a random order",
      .notes = "The dtype of out must hold every value exactly. The order is not PyTorch's.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRange("n", 0, kMaxExtentBytes / 8);
    a.Output("out", {a.integer("n")}, kInt64);
    const DType dtype = a.tensor("out").dtype;
    if (a.integer("n") - 1 <= LastCountable(dtype)) return;
    Refuse("out: expected a dtype that holds every number below ", a.integer("n"), ", given ",
           dtype);
  }

  static ShuffleProblem Lower(const auto& a) { return {SourceOf(a.call()), a.tensor("out")}; }
};

struct RandpermTensor : HeldSeedForm<Randperm> {
  static constexpr Definition kDefinition = Held("RandpermTensor", "opsnn");
};

}  // namespace opsnn::ops::random
