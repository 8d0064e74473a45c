// One step of a GRU, after its two products.
#pragma once

#include "engine/product.h"
#include "engine/recurrence.h"
#include "ops/compose.h"

namespace opsnn::ops::recurrent {

// The parts of what ATen's cell keeps for its gradient.
enum GruPart { kReset, kUpdate, kCandidate, kOldState, kHiddenTerm, kGruParts };

// Puts the first three parts of a tensor's last axis into neighbouring slots.
inline void BindThirds(CellProblem& problem, int first_slot, const TensorView* parts) {
  for (int gate = 0; gate < 3; ++gate) {
    problem.operands[first_slot + gate] = MatrixOf(parts).From(0, gate * problem.units);
  }
}

inline void BindSaved(CellProblem& problem, int first_slot, const TensorView& saved) {
  BindThirds(problem, first_slot, &saved);
  problem.operands[first_slot + 3] = MatrixOf(saved).From(0, kHiddenTerm * problem.units);
}

inline Shape TimesAsWide(std::string_view argument, const TensorView& h, int parts) {
  return {h.dims[0], movement::SizeProduct(argument, parts, h.dims[1])};
}

// All of ThnnFusedGruCell but the copy of h.
struct GruCell {
  static constexpr auto kParams =
      Params(Input("inputGates", "x times the input weights, [B, 3 * H]"),
             Input("hiddenGates", "h times the hidden weights, [B, 3 * H]"),
             Input("h", "the state before the step, [B, H]"),
             Input("inputBias", "[3 * H]; 0 if absent").Optional(),
             Input("hiddenBias", "[3 * H]; 0 if absent").Optional(), Output("newH", "the output"),
             Output("saved", "r, z, n, h and hn side by side, for the gradient"));
  static constexpr Definition kDefinition = {.name = "GruCell", .prefix = "opsnn"};

  static void Infer(auto& /*a*/) {}
  static CellProblem Lower(const auto& a) {
    using Slot = cells::Forward;
    const TensorView& h = a.tensor("h");
    CellProblem problem{cells::Formula::kGru, h.dims[0], h.dims[1]};
    BindThirds(problem, Slot::kInputTerms, &a.tensor("inputGates"));
    BindThirds(problem, Slot::kHiddenTerms, &a.tensor("hiddenGates"));
    BindThirds(problem, Slot::kInputBiases, a.optional("inputBias"));
    BindThirds(problem, Slot::kHiddenBiases, a.optional("hiddenBias"));
    BindSaved(problem, Slot::kActivations, a.tensor("saved"));
    problem.operands[Slot::kState] = MatrixOf(h);
    problem.operands[Slot::kH] = MatrixOf(a.tensor("newH"));
    return problem;
  }
};

struct ThnnFusedGruCell {
  static constexpr auto kParams = GruCell::kParams;
  static constexpr Definition kDefinition = {
      .name = "ThnnFusedGruCell",
      .summary = "The pointwise part of a GRU cell, as ATen's _thnn_fused_gru_cell.",
      .formula =
          "xr, xz, xn = the thirds of inputGates + inputBias\n"
          "hr, hz, hn = the thirds of hiddenGates + hiddenBias\n"
          "r = sigmoid(xr + hr),  z = sigmoid(xz + hz),  n = tanh(xn + r * hn)\n"
          "newH = n + z * (h - n)"};

  static void Infer(auto& a) {
    a.ExpectRank("h", 2, 2);
    const TensorView& h = a.tensor("h");
    const Shape gates = TimesAsWide("h", h, 3);
    a.ExpectShape("inputGates", gates);
    a.ExpectShape("hiddenGates", gates);
    a.ExpectShape("inputBias", {gates[1]});
    a.ExpectShape("hiddenBias", {gates[1]});
    a.Output("newH", h.shape(), h.dtype);
    a.Output("saved", TimesAsWide("h", h, kGruParts), h.dtype);
  }

  static void Compose(const auto& /*a*/, Value inputs, Value hidden, Value h, Value input_bias,
                      Value hidden_bias, Value& new_h, Value& saved) {
    if (h.size == 0) return;
    Eval<GruCell>(inputs, hidden, h, input_bias, hidden_bias, new_h, saved);
    CopyInto(Sliced(saved, 1, kOldState * h.dims[1], h.dims[1]), h);
  }
};

inline constexpr Param kDgruOutput = Input("dnewH", "the gradient of newH, [B, H]");
inline constexpr Param kGruSaved = Input("saved", "as ThnnFusedGruCell wrote it");
inline constexpr Param kDinputGates = Output("dinputGates", "the gradient of inputGates");
inline constexpr Param kDhiddenGates = Output("dhiddenGates", "the gradient of hiddenGates");
inline constexpr Param kDoldH = Output("dh", "the gradient of h, but for that through hiddenGates");

// The step of ThnnFusedGruCellBackward that is not a sum.
struct GruCellGradient {
  static constexpr auto kParams =
      Params(kDgruOutput, kGruSaved, kDinputGates, kDhiddenGates, kDoldH);
  static constexpr Definition kDefinition = {.name = "GruCellGradient", .prefix = "opsnn"};

  static void Infer(auto& /*a*/) {}
  static CellProblem Lower(const auto& a) {
    using Slot = cells::Backward;
    const TensorView &dnew_h = a.tensor("dnewH"), &saved = a.tensor("saved");
    CellProblem problem{cells::Formula::kGruGradient, dnew_h.dims[0], dnew_h.dims[1]};
    BindSaved(problem, Slot::kActivations, saved);
    BindThirds(problem, Slot::kDinputTerms, &a.tensor("dinputGates"));
    BindThirds(problem, Slot::kDhiddenTerms, &a.tensor("dhiddenGates"));
    problem.operands[Slot::kState] = MatrixOf(saved).From(0, kOldState * problem.units);
    problem.operands[Slot::kDh] = MatrixOf(dnew_h);
    problem.operands[Slot::kDhBefore] = MatrixOf(a.tensor("dh"));
    return problem;
  }
};

struct ThnnFusedGruCellBackward {
  static constexpr auto kParams = Params(
      kDgruOutput, kGruSaved, Bool("hasBias", "whether to compute the last two"), kDinputGates,
      kDhiddenGates, kDoldH, Output("dinputBias", "the gradient of inputBias").UsedIf("hasBias"),
      Output("dhiddenBias", "the gradient of hiddenBias").UsedIf("hasBias"));
  static constexpr Definition kDefinition = {
      .name = "ThnnFusedGruCellBackward",
      .summary = "The gradients of ThnnFusedGruCell.",
      .formula =
          "dn = dnewH * (1 - z) * (1 - n^2),  dh = dnewH * z\n"
          "dr = dn * hn * r * (1 - r),  dz = dnewH * (h - n) * z * (1 - z)\n"
          "dinputGates = dr, dz, dn,  dhiddenGates = dr, dz, dn * r\n"
          "dinputBias, dhiddenBias = their sums over the batch"};

  static void Infer(auto& a) {
    a.ExpectRank("dnewH", 2, 2);
    const TensorView& dnew_h = a.tensor("dnewH");
    const Shape gates = TimesAsWide("dnewH", dnew_h, 3);
    a.ExpectShape("saved", TimesAsWide("dnewH", dnew_h, kGruParts));
    a.Output("dinputGates", gates, dnew_h.dtype);
    a.Output("dhiddenGates", gates, dnew_h.dtype);
    a.Output("dh", dnew_h.shape(), dnew_h.dtype);
    a.Output("dinputBias", {gates[1]}, dnew_h.dtype);
    a.Output("dhiddenBias", {gates[1]}, dnew_h.dtype);
  }

  static void Compose(const auto& a, Value dnew_h, Value saved, Value& dinputs, Value& dhidden,
                      Value& dh, Value& dinput_bias, Value& dhidden_bias) {
    const bool has_bias = a.on("hasBias");
    for (Value* dgates : {&dinputs, &dhidden}) {
      const DType summed = Promote(AtLeastFloat32(dnew_h.dtype), dgates->dtype);
      if (has_bias && dgates->dtype != summed) *dgates = Temporary(saved, summed, dgates->shape());
    }
    Eval<GruCellGradient>(dnew_h, saved, dinputs, dhidden, dh);
    if (!has_bias) return;
    dinput_bias = Eval<ReduceSum>(dinputs, Dims{1});
    dhidden_bias = Eval<ReduceSum>(dhidden, Dims{1});
  }
};

}  // namespace opsnn::ops::recurrent
