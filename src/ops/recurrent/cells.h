// One step of an LSTM, after its two products.
#pragma once

#include "engine/product.h"
#include "engine/recurrence.h"
#include "ops/compose.h"

namespace opsnn::ops::recurrent {

// Puts the four parts of a tensor's last axis into neighbouring slots.
inline void BindGates(CellProblem& problem, int first_slot, const TensorView* gates) {
  for (int gate = 0; gate < cells::kGates; ++gate) {
    problem.operands[first_slot + gate] = MatrixOf(gates).From(0, gate * problem.units);
  }
}

// Returns the shape of the gates.
Shape CheckCellState(const auto& a) {
  a.ExpectRank("c", 2, 2);
  const TensorView& c = a.tensor("c");
  return {c.dims[0], movement::SizeProduct("c", cells::kGates, c.dims[1])};
}

inline constexpr Param kOldC = Input("c", "the cell state before the step, [B, H]");

struct ThnnFusedLstmCell {
  static constexpr auto kParams =
      Params(Input("inputGates", "x times the input weights, [B, 4 * H]"),
             Input("hiddenGates", "h times the hidden weights, [B, 4 * H]"), kOldC,
             Input("inputBias", "[4 * H]; 0 if absent").Optional(),
             Input("hiddenBias", "[4 * H]; 0 if absent").Optional(), Output("newH", "the output"),
             Output("newC", "the cell state after the step"),
             Output("gates", "i, f, g and o side by side, for the gradient"));
  static constexpr Definition kDefinition = {
      .name = "ThnnFusedLstmCell",
      .summary = "The pointwise part of an LSTM cell, as ATen's _thnn_fused_lstm_cell.",
      .formula =
          "i, f, g, o = sigmoid, sigmoid, tanh and sigmoid of the quarters of the four inputs' "
          "sum\n"
          "newC = f * c + i * g\n"
          "newH = o * tanh(newC)"};

  static void Infer(auto& a) {
    const Shape gates = CheckCellState(a);
    const TensorView& c = a.tensor("c");
    a.ExpectShape("inputGates", gates);
    a.ExpectShape("hiddenGates", gates);
    a.ExpectShape("inputBias", {gates[1]});
    a.ExpectShape("hiddenBias", {gates[1]});
    a.Output("newH", c.shape(), c.dtype);
    a.Output("newC", c.shape(), c.dtype);
    a.Output("gates", gates, c.dtype);
  }

  static CellProblem Lower(const auto& a) {
    using Slot = cells::Forward;
    const TensorView& c = a.tensor("c");
    CellProblem problem{cells::Formula::kLstm, c.dims[0], c.dims[1]};
    BindGates(problem, Slot::kInputTerms, &a.tensor("inputGates"));
    BindGates(problem, Slot::kHiddenTerms, &a.tensor("hiddenGates"));
    BindGates(problem, Slot::kInputBiases, a.optional("inputBias"));
    BindGates(problem, Slot::kHiddenBiases, a.optional("hiddenBias"));
    BindGates(problem, Slot::kActivations, &a.tensor("gates"));
    problem.operands[Slot::kState] = MatrixOf(c);
    problem.operands[Slot::kH] = MatrixOf(a.tensor("newH"));
    problem.operands[Slot::kC] = MatrixOf(a.tensor("newC"));
    return problem;
  }
};

inline constexpr Param kDnewH = Input("dnewH", "the gradient of newH; 0 if absent").Optional();
inline constexpr Param kDnewC = Input("dnewC", "the gradient of newC; 0 if absent").Optional();
inline constexpr Param kNewC = Input("newC", "as ThnnFusedLstmCell wrote it");
inline constexpr Param kSavedGates = Input("gates", "as ThnnFusedLstmCell wrote them");
inline constexpr Param kDgates = Output("dgates", "the gradient of inputGates and of hiddenGates");
inline constexpr Param kDoldC = Output("dc", "the gradient of c");

// The step of ThnnFusedLstmCellBackward that is not a sum.
struct LstmCellGradient {
  static constexpr auto kParams =
      Params(kDnewH, kDnewC, kOldC, kNewC, kSavedGates, kDgates, kDoldC);
  static constexpr Definition kDefinition = {.name = "LstmCellGradient", .prefix = "opsnn"};

  static void Infer(auto& /*a*/) {}
  static CellProblem Lower(const auto& a) {
    using Slot = cells::Backward;
    const TensorView& c = a.tensor("c");
    CellProblem problem{cells::Formula::kLstmGradient, c.dims[0], c.dims[1]};
    BindGates(problem, Slot::kActivations, &a.tensor("gates"));
    BindGates(problem, Slot::kDinputTerms, &a.tensor("dgates"));
    problem.operands[Slot::kState] = MatrixOf(c);
    problem.operands[Slot::kC] = MatrixOf(a.tensor("newC"));
    problem.operands[Slot::kDh] = MatrixOf(a.optional("dnewH"));
    problem.operands[Slot::kDc] = MatrixOf(a.optional("dnewC"));
    problem.operands[Slot::kDcBefore] = MatrixOf(a.tensor("dc"));
    return problem;
  }
};

struct ThnnFusedLstmCellBackward {
  static constexpr auto kParams =
      Params(kDnewH, kDnewC, kOldC, kNewC, kSavedGates, Bool("hasBias", "whether to compute dbias"),
             kDgates, kDoldC, Output("dbias", "the gradient of either bias").UsedIf("hasBias"));
  static constexpr Definition kDefinition = {
      .name = "ThnnFusedLstmCellBackward",
      .summary = "The gradients of ThnnFusedLstmCell.",
      .formula =
          "d = dnewC + dnewH * o * (1 - tanh(newC)^2),  dc = d * f\n"
          "dgates = d * g * i * (1 - i), d * c * f * (1 - f), d * i * (1 - g^2),\n"
          "         dnewH * tanh(newC) * o * (1 - o)\n"
          "dbias  = the sum of dgates over the batch"};

  static void Infer(auto& a) {
    const Shape gates = CheckCellState(a);
    const TensorView& c = a.tensor("c");
    a.ExpectShape("dnewH", c.shape());
    a.ExpectShape("dnewC", c.shape());
    a.ExpectShape("newC", c.shape());
    a.ExpectShape("gates", gates);
    a.Output("dgates", gates, c.dtype);
    a.Output("dc", c.shape(), c.dtype);
    a.Output("dbias", {gates[1]}, c.dtype);
  }

  static void Compose(const auto& a, Value dh, Value dnew_c, Value c, Value new_c, Value gates,
                      Value& dgates, Value& dc, Value& dbias) {
    const DType summed = Promote(AtLeastFloat32(c.dtype), dgates.dtype);
    if (a.on("hasBias") && dgates.dtype != summed) dgates = Temporary(c, summed, gates.shape());
    Eval<LstmCellGradient>(dh, dnew_c, c, new_c, gates, dgates, dc);
    if (a.on("hasBias")) dbias = Eval<ReduceSum>(dgates, Dims{1});
  }
};

}  // namespace opsnn::ops::recurrent
