// The form of a random operator whose seed and offset are tensors, as in a captured graph.
#pragma once

#include "ops/derived.h"
#include "ops/movement/generated.h"

namespace opsnn::ops::random {

using movement::kDrawn;
using movement::kOffset;
using movement::kSeed;
using movement::SourceOf;

template <class Op>
struct HeldSeedForm : Form<Op> {
  using Plain = Op;

  static constexpr auto kParams = [] {
    std::array<Param, Op::kParams.size() + 1> params;
    const int seed = IndexOf(Op::kParams, "seed");
    for (int p = 0; p < std::ssize(Op::kParams); ++p) params[p > seed ? p + 1 : p] = Op::kParams[p];
    const DTypeSet words = {kInt64, kUint64};
    params[seed] = Input("seed", "one element: the key of the random stream").Of(words);
    params[seed + 1] = Input("offset", "one element, which selects the stream").Of(words);
    params[seed + 2] = Int("furtherOffset", "is added to offset").Default(0);
    return params;
  }();

  static constexpr auto kSummary = [] {
    constexpr std::string_view
        kBase = Op::kDefinition.name,
        kRest =
            " with its seed and offset in tensors. They are read in phase 2, "
            "so each run of a graph can draw afresh.";
    std::array<char, kBase.size() + kRest.size()> text{};
    kRest.copy(text.data() + kBase.copy(text.data(), kBase.size()), kRest.size());
    return text;
  }();

  static constexpr Definition Held(std::string_view name, std::string_view prefix = "aclnn") {
    return Form<Op>::Named(
        {.name = name, .prefix = prefix, .summary = {kSummary.data(), kSummary.size()}});
  }

  static void Infer(auto& a) {
    a.ExpectCount("seed", 1);
    a.ExpectCount("offset", 1);
    Op::Infer(a);
  }
};

}  // namespace opsnn::ops::random
