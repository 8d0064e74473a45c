// LSTM and GRU over whole sequences, and their gradients.
#pragma once

#include "math/element.h"
#include "ops/recurrent/stack.h"

namespace opsnn::ops::recurrent {

inline constexpr Param kSequence =
    Input("x", "the inputs: [T, B, I], [B, T, I] with batchFirst, or [T * B, I] with batchSizes");
inline constexpr Param kWeights =
    Input("params", "for each layer and direction: the input and hidden weights, then their biases")
        .List();
inline constexpr Param kLstmStates =
    Input("hx", "the first h and c, each [layers * directions, B, H]").List();
inline constexpr Param kGruState = Input("hx", "the first h, [layers * directions, B, H]");
inline constexpr Param kHasBiases = Bool("hasBiases", "whether params has biases");
inline constexpr Param kLayers = Int("numLayers", "how many layers are stacked").Default(1);
inline constexpr Param kDropout =
    Double("dropout", "in training, the probability of dropping an input of a later layer")
        .In(kUpToOne)
        .Default(0);
inline constexpr Param kTrain = Bool("train", "whether to save what the gradient needs");
inline constexpr Param kBidirectional = Bool("bidirectional", "whether layers also run backwards");
inline constexpr Param kBatchFirst = Bool("batchFirst", "whether the batch is axis 0 of x and out");
inline constexpr Param kOutputs =
    Output("out", "the last layer's h at each time, directions side by side");
inline constexpr Param kLastH = Output("lastH", "the last h of each layer and direction");
inline constexpr Param kDoutputs = Input("dy", "the gradient of out; 0 if absent").Optional();
inline constexpr Param kDlastH = Input("dlastH", "the gradient of lastH; 0 if absent").Optional();
inline constexpr Param kDsequence = Output("dx", "the gradient of x");
inline constexpr Param kDfirstH = Output("dh", "the gradient of the first h");
inline constexpr Param kDweights = Output("dparams", "the gradients of params").List();

constexpr Param Saving(std::string_view name, std::string_view meaning) {
  return Output(name, meaning).List().UsedIf("train");
}
constexpr Param AsSaved(std::string_view name) {
  return Input(name, "as the forward call saved it").List();
}

inline constexpr std::string_view kNotes =
    "The states stay in at least float32 from step to step and from layer to layer. A saved list "
    "has a [T, B, H] tensor for each layer and direction. A packed x keeps its padding, as "
    "torch_npu packs it: at time t, rows from batchSizes[t] on keep their state, and their outputs "
    "are 0, whatever x holds there. The call has no seed, so the mask of the dropout between "
    "layers follows from the states and the weights: the same call draws the same mask.";

// `a` must have passed CheckStack.
StackSizes SizesOf(const auto& a, int gates) {
  const TensorView &x = a.tensor("x"), *const batch_sizes = a.optional("batchSizes");
  StackSizes s = {.gates = gates,
                  .layers = a.integer("numLayers"),
                  .directions = a.on("bidirectional") ? 2 : 1,
                  .features = x.dims[x.rank - 1],
                  .units = a.tensor("hx").dims[2],
                  .has_biases = a.on("hasBiases"),
                  .batch_first = a.on("batchFirst"),
                  .is_packed = batch_sizes != nullptr && batch_sizes->size > 0};
  s.times = s.is_packed ? batch_sizes->size : x.dims[s.batch_first ? 1 : 0];
  s.rows = s.is_packed ? x.dims[0] / s.times : x.dims[s.batch_first ? 0 : 1];
  return s;
}

// The checks that go through lists, by parameter number.
inline void ExpectList(const Call& call, int p, int64_t length, const Shape& shape) {
  if (!call.needs(p) && !call.uses_tensors_of(p)) return;
  by_number::ExpectLength(call, p, length, length);
  for (int64_t k = 0; k < length; ++k) by_number::ExpectShape(call, p, k, shape);
}

template <class Op>
StackSizes CheckStack(const Inference<Op>& a, int gates) {
  const bool is_packed = a.on("batchSizes") && a.tensor("batchSizes").size > 0;
  const size_t states = gates == 4 ? 2 : 1;
  a.ExpectRank("batchSizes", 1, 1);
  a.ExpectRank("x", is_packed ? 2 : 3, is_packed ? 2 : 3);
  a.ExpectRange("numLayers", 1, 4096);
  a.ExpectLength("hx", states, states);
  a.ExpectRank("hx", 3, 3);
  const StackSizes s = SizesOf(a, gates);
  if (is_packed) a.ExpectShape("x", {s.times * s.rows, s.features});
  movement::SizeProduct("x", s.times, s.rows);
  movement::SizeProduct("hx", gates, s.units);
  for (size_t k = 0; k < states; ++k) a.ExpectShape("hx", s.states(), k);
  const int64_t count = s.cells() * s.params_per_cell();
  a.ExpectLength("params", count, count);
  for (int64_t k = 0; k < count; ++k) a.ExpectShape("params", s.ParamShape(k), k);
  return s;
}

// Absent unless something is dropped.
Value DropChance(const auto& a, const Value& x, double chance) {
  const bool drops = a.on("train") && chance > 0 && a.integer("numLayers") > 1;
  return drops ? Fill(Temporary(x, kFloat64, {}), chance) : Value();
}

// GRUBackward is not told the dropout, so GRU leaves it in a saved element that no gradient needs:
// the first of the last layer's last h. Absent if there is no such element, or a single layer.
inline Value PlaceOfDropChance(const StackSizes& s, const Value& x, std::span<const TensorView> h) {
  if (s.layers == 1 || h.empty() || h[0].size == 0) return {};
  const TensorView& last = h[s.cells() - s.directions];
  return x.With(Restrided(last, {}, {}, (s.times - 1) * StepOf(last, 0)));
}

template <class Op>
void InferOutputs(Inference<Op>& a, const StackSizes& s,
                  std::initializer_list<typename Inference<Op>::Name> saved) {
  const DType dtype = a.tensor("x").dtype;
  a.Output("out", s.output(), dtype);
  a.Output("lastH", s.states(), dtype);
  if (!a.on("train")) return;
  for (const auto list : saved) {
    a.ExpectLength(list, s.cells(), s.cells());
    for (int64_t k = 0; k < s.cells(); ++k) a.Output(list, s.saved(), AtLeastFloat32(dtype), k);
  }
}

template <class Op>
void InferGradients(Inference<Op>& a, const StackSizes& s,
                    std::initializer_list<typename Inference<Op>::Name> saved) {
  const std::span<const TensorView> params = a.tensors("params");
  a.ExpectShape("dy", s.output());
  a.ExpectShape("dlastH", s.states());
  for (const auto list : saved) ExpectList(a.call(), list.value, s.cells(), s.saved());
  a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
  a.Output("dh", s.states(), a.tensor("hx").dtype);
  a.ExpectLength("dparams", params.size(), params.size());
  for (size_t k = 0; k < params.size(); ++k)
    a.Output("dparams", params[k].shape(), params[k].dtype, k);
}

States BothStates(const auto& a, const Value& h) { return {h, h.With(a.tensors("hx")[1])}; }

Stack::Saved LstmLists(const auto& a) {
  return {a.tensors("i"), a.tensors("f"), a.tensors("g"),    a.tensors("o"),
          a.tensors("h"), a.tensors("c"), a.tensors("tanhC")};
}

Stack::Saved GruLists(const auto& a) {
  return {a.tensors("r"), a.tensors("z"), a.tensors("n"), a.tensors("hn"), a.tensors("h")};
}

struct LSTM {
  static constexpr auto kParams =
      Params(kSequence, kWeights, kLstmStates, kBatchSizes, kHasBiases, kLayers, kDropout, kTrain,
             kBidirectional, kBatchFirst, kOutputs, kLastH, Output("lastC", "the last c, likewise"),
             Saving("i", "the input gates"), Saving("g", "the candidates"),
             Saving("f", "the forget gates"), Saving("o", "the output gates"),
             Saving("h", "h after each step"), Saving("c", "c after each step"),
             Saving("tanhC", "its tanh"));
  static constexpr Definition kDefinition = {
      .name = "LSTM",
      .summary = "Long short-term memory over a sequence, as torch.lstm without projections.",
      .formula =
          "i, f, g, o = sigmoid, sigmoid, tanh and sigmoid of the quarters of Wi x + bi + Wh h + "
          "bh\n"
          "c' = f * c + i * g\n"
          "h' = o * tanh(c')",
      .notes = kNotes};

  static void Infer(auto& a) {
    const StackSizes s = CheckStack(a, 4);
    InferOutputs(a, s, {"i", "g", "f", "o", "h", "c", "tanhC"});
    a.Output("lastC", s.states(), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value x, Value /*params*/, Value h, Value batch_sizes,
                      Value& out, Value& last_h, Value& last_c, const auto&... /*saved*/) {
    Stack(SizesOf(a, 4), x, a.tensors("params"), BothStates(a, h), batch_sizes,
          a.on("train") ? LstmLists(a) : Stack::Saved())
        .Dropping(DropChance(a, x, a.number("dropout")))
        .Forward(out, {last_h, last_c});
  }
};

struct LstmBackward {
  static constexpr auto kParams =
      Params(kSequence, kLstmStates, kWeights, kDoutputs, kDlastH,
             Input("dlastC", "the gradient of lastC; 0 if absent").Optional(), AsSaved("i"),
             AsSaved("g"), AsSaved("f"), AsSaved("o"), AsSaved("h"), AsSaved("c"),
             Input("tanhC", "not read").List().Optional(), kBatchSizes, kHasBiases, kLayers,
             kDropout, Bool("train", "as in the forward call"), kBidirectional, kBatchFirst,
             BoolArray("outputMask", "ignored: all the gradients are computed").Optional(),
             kDsequence, kDfirstH, Output("dc", "the gradient of the first c"), kDweights);
  static constexpr Definition kDefinition = {
      .name = "LstmBackward",
      .summary = "The gradients of LSTM.",
      .formula = "the chain rule of ThnnFusedLstmCellBackward, from the last step to the first"};

  static void Infer(auto& a) {
    const StackSizes s = CheckStack(a, 4);
    a.ExpectShape("dlastC", s.states());
    InferGradients(a, s, {"i", "g", "f", "o", "h", "c"});
    a.Output("dc", s.states(), a.tensors("hx")[1].dtype);
  }

  static void Compose(const auto& a, Value x, Value h, Value /*params*/, Value dy, Value dlast_h,
                      Value dlast_c, Value /*i*/, Value /*g*/, Value /*f*/, Value /*o*/,
                      Value /*h*/, Value /*c*/, Value /*tanh_c*/, Value batch_sizes, Value& dx,
                      Value& dh, Value& dc, Value& /*dparams*/) {
    Stack(SizesOf(a, 4), x, a.tensors("params"), BothStates(a, h), batch_sizes, LstmLists(a))
        .Dropping(DropChance(a, x, a.number("dropout")))
        .Backward(dy, {dlast_h, dlast_c}, dx, {dh, dc}, a.tensors("dparams"));
  }
};

struct GRU {
  static constexpr auto kParams =
      Params(kSequence, kWeights, kGruState, kBatchSizes, kHasBiases, kLayers, kDropout, kTrain,
             kBidirectional, kBatchFirst, kOutputs, kLastH, Saving("r", "the reset gates"),
             Saving("z", "the update gates"), Saving("n", "the candidates"),
             Saving("hn", "their hidden terms"),
             Saving("h",
                    "h after each step; with several layers, the last one's first direction "
                    "has dropout in place of element [T - 1, 0, 0]"));
  static constexpr Definition kDefinition = {
      .name = "GRU",
      .summary = "Gated recurrent units over a sequence, as torch.gru.",
      .formula =
          "xr, xz, xn = the thirds of Wi x + bi,  hr, hz, hn = the thirds of Wh h + bh\n"
          "r = sigmoid(xr + hr),  z = sigmoid(xz + hz),  n = tanh(xn + r * hn)\n"
          "h' = n + z * (h - n)",
      .notes = kNotes};

  static void Infer(auto& a) { InferOutputs(a, CheckStack(a, 3), {"r", "z", "n", "hn", "h"}); }

  static void Compose(const auto& a, Value x, Value /*params*/, Value h, Value batch_sizes,
                      Value& out, Value& last_h, const auto&... /*saved*/) {
    const StackSizes s = SizesOf(a, 3);
    const Stack::Saved saved = a.on("train") ? GruLists(a) : Stack::Saved();
    const Value place = PlaceOfDropChance(s, x, saved[4]);
    const double chance = place.graph != nullptr ? RoundedTo(place.dtype, a.number("dropout")) : 0;
    Stack(s, x, a.tensors("params"), {h}, batch_sizes, saved)
        .Dropping(DropChance(a, x, chance))
        .Forward(out, {last_h});
    if (place.graph != nullptr) Fill(place, chance);
  }
};

struct GRUBackward {
  static constexpr auto kParams =
      Params(kSequence, kWeights, kGruState, kDoutputs, kDlastH, AsSaved("r"), AsSaved("z"),
             AsSaved("n"), AsSaved("hn"), AsSaved("h"), kBatchSizes, kHasBiases, kLayers,
             kBidirectional, kBatchFirst, kDsequence, kDfirstH, kDweights);
  static constexpr Definition kDefinition = {
      .name = "GRUBackward",
      .summary = "The gradients of GRU.",
      .formula = "the chain rule of GRU's formula, from the last step to the first"};

  static void Infer(auto& a) { InferGradients(a, CheckStack(a, 3), {"r", "z", "n", "hn", "h"}); }

  static void Compose(const auto& a, Value x, Value /*params*/, Value h, Value dy, Value dlast_h,
                      Value /*r*/, Value /*z*/, Value /*n*/, Value /*hn*/, Value /*h*/,
                      Value batch_sizes, Value& dx, Value& dh, Value& /*dparams*/) {
    const StackSizes s = SizesOf(a, 3);
    Stack(s, x, a.tensors("params"), {h}, batch_sizes, GruLists(a))
        .Dropping(PlaceOfDropChance(s, x, a.tensors("h")))
        .Backward(dy, {dlast_h}, dx, {dh}, a.tensors("dparams"));
  }
};

}  // namespace opsnn::ops::recurrent
