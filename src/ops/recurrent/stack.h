// Stacked LSTM and GRU layers as nodes. A direction of a layer is one product for the inputs of all
// time steps, and one node that runs its cell along them.
#pragma once

#include "engine/recurrence.h"
#include "ops/compose.h"
#include "ops/products/matmul.h"
#include "ops/random/fills.h"

namespace opsnn::ops::recurrent {

constexpr Param Maybe(std::string_view name) { return Input(name, "").Optional(); }
constexpr Param MaybeOutput(std::string_view name) { return Output(name, "").Optional(); }

inline constexpr Param kBatchSizes =
    Input("batchSizes", "the rows in use at each time step, if x is packed")
        .Of(kIndexTypes)
        .Optional();

RecurrentLayer LayerOf(const auto& a) {
  return {&a.tensor("weight"),
          &a.tensor("h0"),
          a.optional("c0"),
          a.optional("batchSizes"),
          a.on("reverse"),
          {a.optional("gate0"), a.optional("gate1"), a.optional("gate2"), a.optional("gate3")},
          a.optional("h"),
          a.optional("c")};
}

// These two have no entry points, and trust their shapes. See engine/recurrence.h.
struct Recurrence {
  static constexpr auto kParams =
      Params(Input("weight", ""), Input("h0", ""), Maybe("c0"), kBatchSizes, Bool("reverse", ""),
             MaybeOutput("gate0"), MaybeOutput("gate1"), MaybeOutput("gate2"), MaybeOutput("gate3"),
             MaybeOutput("h"), MaybeOutput("c"), Input("inputs", ""), Maybe("inputBias"),
             Maybe("hiddenBias"), Output("y", ""), Output("lastH", ""), MaybeOutput("lastC"),
             MaybeOutput("tanhC"));
  static constexpr Definition kDefinition = {.name = "Recurrence", .prefix = "opsnn"};

  static void Infer(auto& /*a*/) {}
  static RecurrenceProblem Lower(const auto& a) {
    return {LayerOf(a),     &a.tensor("inputs"), a.optional("inputBias"), a.optional("hiddenBias"),
            &a.tensor("y"), &a.tensor("lastH"),  a.optional("lastC"),     a.optional("tanhC")};
  }
};

struct RecurrenceGradient {
  static constexpr auto kParams =
      Params(Input("weight", ""), Input("h0", ""), Maybe("c0"), kBatchSizes, Bool("reverse", ""),
             Input("gate0", ""), Input("gate1", ""), Input("gate2", ""), Input("gate3", ""),
             Input("h", ""), Maybe("c"), Maybe("dy"), Maybe("dlastH"), Maybe("dlastC"),
             Output("dinputs", ""), MaybeOutput("dhidden"), Output("dh0", ""), MaybeOutput("dc0"));
  static constexpr Definition kDefinition = {.name = "RecurrenceGradient", .prefix = "opsnn"};

  static void Infer(auto& /*a*/) {}
  static RecurrenceGradientProblem Lower(const auto& a) {
    return {LayerOf(a),           a.optional("dy"),      a.optional("dlastH"), a.optional("dlastC"),
            &a.tensor("dinputs"), a.optional("dhidden"), &a.tensor("dh0"),     a.optional("dc0")};
  }
};

struct StackSizes {
  int64_t gates, layers, directions, times, rows, features, units;
  bool has_biases, batch_first, is_packed;

  int64_t cells() const { return layers * directions; }
  int64_t params_per_cell() const { return has_biases ? 4 : 2; }
  Shape states() const { return {cells(), rows, units}; }
  Shape saved() const { return {times, rows, units}; }
  Shape output() const {
    return batch_first ? Shape{rows, times, directions * units}
                       : Shape{times, rows, directions * units};
  }
  // The input weight, the hidden weight, and their biases.
  Shape ParamShape(int64_t k) const {
    const int64_t place = k % params_per_cell();
    const int64_t inputs = k / params_per_cell() < directions ? features : directions * units;
    return place < 2 ? Shape{gates * units, place == 0 ? inputs : units} : Shape{gates * units};
  }
};

// An LSTM's or a GRU's h and c. A GRU has no c.
struct States {
  Value h{}, c{};
};

class Stack {
 public:
  // Lists of what is saved, with a member for each cell, or none: four gates, h, c and tanh(c).
  using Saved = std::array<std::span<const TensorView>, 7>;

  Stack(const StackSizes& sizes, const Value& x, std::span<const TensorView> params,
        const States& first, const Value& batch_sizes, const Saved& saved)
      : s_(sizes),
        x_(x),
        params_(params),
        first_(first),
        batch_sizes_(sizes.is_packed ? batch_sizes : Value()),
        saved_(saved),
        computed_(AtLeastFloat32(Promote(x.dtype, first.h.dtype))) {
    for (const TensorView& param : params) computed_ = Promote(computed_, param.dtype);
    if (!IsAbsent(first.c)) computed_ = Promote(computed_, first.c.dtype);
  }

  // Drops each input of the later layers with this probability, which has rank 0.
  Stack& Dropping(const Value& chance) {
    if (!IsAbsent(chance) && saved_[4][0].size > 0) chance_ = chance;
    return *this;
  }

  void Forward(const Value& out, const States& last) const {
    Value x = FlatInput();
    for (int64_t layer = 0, k = 0; layer < s_.layers; ++layer) {
      const Value y = layer + 1 == s_.layers ? TimeMajor(out) : Sequence(s_.directions);
      for (int64_t direction = 0; direction < s_.directions; ++direction, ++k) {
        const Value inputs = Sequence(s_.gates);
        Eval<Mm>(x, Transposed(Of(params_, k, 0), 0, 1), Flat(inputs));
        Eval<Recurrence>(Of(params_, k, 1), At(first_.h, k), At(first_.c, k), batch_sizes_,
                         direction == 1, Kept(0, k), Kept(1, k), Kept(2, k), Kept(3, k), Kept(4, k),
                         Kept(5, k), inputs, Of(params_, k, 2), Of(params_, k, 3),
                         Half(y, direction), At(last.h, k), At(last.c, k), Kept(6, k));
      }
      if (layer + 1 < s_.layers) x = Flat(Scaled(y, DropoutFactors(layer)));
    }
  }

  void Backward(Value dy, const States& dlast, const Value& dx, const States& dfirst,
                std::span<const TensorView> dparams) const {
    dy = TimeMajor(dy);
    for (int64_t layer = s_.layers - 1; layer >= 0; --layer) {
      const Value factors = layer == 0 ? Value() : DropoutFactors(layer - 1);
      const Value x =
          layer == 0 ? InputWithoutPadding() : Flat(Scaled(SavedOutput(layer - 1), factors));
      Value total{};
      for (int64_t direction = 0; direction < s_.directions; ++direction) {
        const int64_t k = layer * s_.directions + direction;
        const bool is_lstm = first_.c.graph != nullptr;
        const Value dinputs = Sequence(s_.gates), dhidden = is_lstm ? dinputs : Sequence(s_.gates);
        Eval<RecurrenceGradient>(Of(params_, k, 1), At(first_.h, k), At(first_.c, k), batch_sizes_,
                                 direction == 1, Kept(0, k), Kept(1, k), Kept(2, k), Kept(3, k),
                                 Kept(4, k), Kept(5, k), Half(dy, direction), At(dlast.h, k),
                                 At(dlast.c, k), dinputs, is_lstm ? Value() : dhidden,
                                 At(dfirst.h, k), At(dfirst.c, k));
        AddProductGradients(Flat(dinputs), x, Of(dparams, k, 0), Of(dparams, k, 2));
        AddProductGradients(Flat(dhidden), Flat(StatesBefore(k, direction == 1)), Of(dparams, k, 1),
                            Of(dparams, k, 3));
        const Value part = Eval<Mm>(Flat(dinputs), Of(params_, k, 0));
        total = direction == 0 ? part : total + part;
      }
      dy =
          layer == 0 && s_.is_packed ? total : Reshaping(total, {s_.times, s_.rows, total.dims[1]});
      dy = Scaled(dy, factors);
    }
    CopyInto(s_.is_packed ? dx : TimeMajor(dx), dy);
  }

 private:
  static bool IsAbsent(const Value& value) { return value.graph == nullptr; }
  static Value At(const Value& states, int64_t cell) {
    return IsAbsent(states) ? states : Selected(states, 0, cell);
  }
  Value Half(const Value& y, int64_t direction) const {
    return IsAbsent(y) ? y : Sliced(y, 2, direction * s_.units, s_.units);
  }
  Value TimeMajor(const Value& y) const {
    return s_.batch_first && !IsAbsent(y) ? Transposed(y, 0, 1) : y;
  }
  Value Of(std::span<const TensorView> list, int64_t cell, int place) const {
    return place < s_.params_per_cell() ? x_.With(list[cell * s_.params_per_cell() + place])
                                        : Value();
  }
  Value Kept(int which, int64_t cell) const {
    return saved_[which].empty() ? Value() : x_.With(saved_[which][cell]);
  }

  Value Sequence(int64_t parts) const {
    return Temporary(x_, computed_, Shape{s_.times, s_.rows, parts * s_.units});
  }
  Value Flat(const Value& y) const { return Reshaping(y, {s_.times * s_.rows, y.dims[2]}); }
  Value FlatInput() const { return s_.is_packed ? x_ : Flat(TimeMajor(x_)); }

  // The padding has a gradient of 0, but that would not cancel a NaN in a product.
  Value InputWithoutPadding() const {
    if (!s_.is_packed || x_.size == 0) return FlatInput();
    const Value rows = Eval<movement::Arange>(0, s_.rows, 1, Temporary(x_, kInt64, Shape{s_.rows}));
    const Value is_used = IsLess(rows, Reshaping(batch_sizes_, {s_.times, 1}));
    return Where(Reshaping(is_used, {x_.dims[0], 1}), x_, Fill(Temporary(x_, x_.dtype, {}), 0));
  }

  Value SavedOutput(int64_t layer) const {
    if (s_.directions == 1) return Kept(4, layer);
    const Value y = Sequence(2);
    for (const int64_t direction : {0, 1})
      CopyInto(Half(y, direction), Kept(4, 2 * layer + direction));
    return y;
  }

  static Value Scaled(const Value& y, const Value& factors) {
    return IsAbsent(factors) ? y : y * factors;
  }

  // A word that changes with any element. Integers add up alike in any order.
  static Value Digest(const Value& x) {
    const Value whole = Converted(Converted(x, kFloat32) * 0x1p24, kInt64);
    return SumOver(whole, Dims{(1U << x.rank) - 1});
  }

  // For the output of a layer. The calls have no seed and no room for a mask, so both draw it from
  // what they have in common: the layer's saved states, and the weights that read them.
  Value DropoutFactors(int64_t layer) const {
    if (IsAbsent(chance_)) return {};
    const int64_t cell = layer * s_.directions;
    const Value u = Eval<random::InplaceUniformTensor>(
        Temporary(x_, kFloat32, Shape{s_.times, s_.rows, s_.directions * s_.units}), 0.0, 1.0,
        Digest(Kept(4, cell)), Digest(Of(params_, cell + s_.directions, 0)), layer);
    const Value chance = Converted(chance_, computed_);
    const auto constant = [&](int value) { return Fill(Temporary(x_, computed_, {}), value); };
    return Where(IsLess(u, chance), constant(0), constant(1) / (1 - chance));
  }

  // The h that each time step began with.
  Value StatesBefore(int64_t cell, bool reverse) const {
    const Value before = Sequence(1);
    if (before.size == 0) return before;
    const int64_t others = s_.times - 1;
    CopyInto(Selected(before, 0, reverse ? others : 0), At(first_.h, cell));
    CopyInto(Sliced(before, 0, reverse ? 0 : 1, others),
             Sliced(Kept(4, cell), 0, reverse ? 1 : 0, others));
    return before;
  }

  static void AddProductGradients(const Value& dy, const Value& x, const Value& dweight,
                                  const Value& dbias) {
    Eval<Mm>(Transposed(dy, 0, 1), x, dweight);
    if (!IsAbsent(dbias)) Eval<ReduceSum>(dy, Dims{1}, false, kDefault, dbias);
  }

  StackSizes s_;
  Value x_;
  std::span<const TensorView> params_;
  States first_;
  Value batch_sizes_;
  Saved saved_;
  DType computed_;
  Value chance_{};
};

}  // namespace opsnn::ops::recurrent
