// Copies as formulas, which is how a device without a copy engine runs them.
#pragma once

#include "engine/formula.h"

namespace opsnn::ops::movement {

struct CopyFormula {
  static constexpr auto kParams = Params(Overwritten("dst", "the tensor to write"),
                                         Input("src", "the values, broadcast to the shape of dst"));
  static constexpr Definition kDefinition = {
      .name = "InplaceCopy",
      .aten = "copy_",
      .formula = "dst' = src",
      .notes = "Converts as Cast does. On the CPU, a copy within one dtype keeps every bit.",
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
      .trait = Trait::kCopy};

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V& dst, V src) {
    dst = src;
  }
};

struct ForeachCopyFormula {
  static constexpr auto kParams =
      Params(Input("src", "the values").List(), Overwritten("dst", "the tensors to write").List());
  static constexpr Definition kDefinition = {
      .name = "ForeachCopy",
      .aten = "_foreach_copy_",
      .summary = "torch._foreach_copy_, with the source first.",
      .formula = "dst'[i] = src[i]",
      .notes = "Converts as Cast does. Nothing broadcasts.",
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon};

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V src, V& dst) {
    dst = src;
  }
};

using CopyFormulas = OperatorList<CopyFormula, ForeachCopyFormula>;

}  // namespace opsnn::ops::movement
