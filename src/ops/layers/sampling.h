// The filter that a language model's logits pass before a token is drawn.
#pragma once

#include <cmath>

#include "ops/layers/common.h"
#include "ops/movement/indexed.h"
#include "ops/movement/scatters.h"
#include "ops/reductions/ordering.h"

namespace opsnn::ops::layers {

struct ApplyTopKTopP {
  static constexpr auto kParams =
      Params(Input("logits", "[rows, tokens]"),
             Input("p", "the probability that each row keeps, from 0 to 1").Optional(),
             Input("k", "how many tokens each row keeps; 0 for all").Optional().Of(kIndexTypes),
             Output("out", "the logits, with -inf for each token that is dropped"));
  static constexpr Definition kDefinition = {
      .name = "ApplyTopKTopP",
      .summary = "Top-k and then top-p filtering of logits.",
      .formula =
          "s = the row in ascending order\n"
          "s[i] = -inf where s[i] < s[tokens - k]\n"
          "s[i] = -inf where cumsum(softmax(s))[i] <= 1 - p, but for the last\n"
          "out = s in the order of the logits",
      .notes =
          "All that tie with the k-th largest are kept by k. Of equal logits, p drops the earlier "
          "first. The probabilities are summed in float64.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectRank("logits", 2, 2);
    const TensorView& logits = a.tensor("logits");
    a.ExpectShape("p", {logits.dims[0]});
    a.ExpectShape("k", {logits.dims[0]});
    a.Output("out", logits.shape(), logits.dtype);
  }

  static void Compose(const auto& a, Value logits, Value p, Value k, Value& out) {
    if (logits.size == 0) return;
    if (!a.on("p") && !a.on("k")) {
      out = logits;
      return;
    }
    const int64_t rows = logits.dims[0], tokens = logits.dims[1];
    // In their own dtype, since keys of 16 bits sort faster.
    Value sorted = Temporary(logits, logits.dtype, logits.shape());
    const Value places = Temporary(logits, kInt64, logits.shape());
    Eval<Sort>(logits, true, 1, false, sorted, places);
    if (a.on("k")) {
      const Value kept = Within(Reshaping(k, {rows, 1}), tokens);
      const Value dropped = FilledWhere(IsEqual(kept, 0), 0, static_cast<double>(tokens) - kept);
      const Value least = Eval<movement::Gather>(sorted, 1, Converted(dropped, kInt64));
      if (!a.on("p")) {
        out = FilledWhere(IsLess(logits, least), -HUGE_VAL, logits);
        return;
      }
      sorted = FilledWhere(IsLess(sorted, least), -HUGE_VAL, sorted);
    }
    const auto last = [&](const Value& x) { return Sliced(x, 1, tokens - 1, 1); };
    const Value sums = Eval<Cumsum>(Exp(sorted - last(sorted)), 1, kFloat64);
    const Value spare = (1 - Within(Reshaping(p, {rows, 1}), 1)) * last(sums);
    const Value drops = Eval<elementwise::LeTensor>(sums, spare);
    Fill(last(drops), 0);
    const Value filtered =
        CopyInto(Temporary(out, out.dtype, logits.shape()), FilledWhere(drops, -HUGE_VAL, sorted));
    Eval<movement::Scatter>(filtered, 1, places, filtered, 0, out);
  }
};

}  // namespace opsnn::ops::layers
