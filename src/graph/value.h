// What a composite is written in. It is an operator with
//
//   Compose(a, Value...)   a Value for each tensor parameter, in order, and a reference for each
//                          output. `a` has the other arguments; see engine/arguments.h.
//
// Compose assigns its results to the outputs, whose shapes and dtypes then follow. If the operator
// also has Infer, the outputs come with their shapes, and Compose may write into views of them.
// ops/compose.h has the arithmetic on values.
#pragma once

#include <initializer_list>

#include "graph/graph.h"

namespace opsnn {

struct Value : TensorView {
  Graph* graph = nullptr;     // Null for an optional tensor that is absent.
  std::string_view argument;  // The composite's own, which this derives from and errors name.

  Value With(const TensorView& view) const { return {view, graph, argument}; }
};

// These make views, and no node. Their axes count from 0.

inline Value Sliced(const Value& value, int axis, int64_t start, int64_t length, int64_t step = 1) {
  return value.With(Sliced(TensorView(value), axis, start, length, step));
}

inline Value Unsqueezed(const Value& value, int axis) {
  return value.With(Unsqueezed(TensorView(value), axis));
}

inline Value Expanded(const Value& value, std::span<const int64_t> shape) {
  return value.With(Expanded(TensorView(value), shape));
}

// One index of an axis, which is dropped.
Value Selected(const Value& value, int axis, int64_t index);

// A list parameter reaches Compose as its first member. This gives all, from a.tensors("name").
std::vector<Value> Members(const Value& first, std::span<const TensorView> list);

// Dense, and not yet written. Errors about it name the argument of `kin`.
inline Value Temporary(const Value& kin, DType dtype, std::span<const int64_t> shape) {
  return kin.With(kin.graph->AddTemporary(dtype, shape));
}

// Some axes of a value, a bit for each.
struct Dims {
  uint32_t bits;
};

// In place of an operand: the parameter's default, or for an output a new temporary. Value() leaves
// out an optional tensor.
inline constexpr struct Default {
} kDefault;

// One argument of a node.
struct Operand {
  Operand(const Value& given) : values(&given, 1) {}
  Operand(const std::vector<Value>& given) : values(given) {}
  Operand(double given) : scalar{.number = given, .scalar_dtype = kFloat64} {}
  Operand(std::integral auto given)
      : scalar{.number = static_cast<double>(given), .integer = given, .scalar_dtype = kInt64} {}
  Operand(const Call::Argument& given) : scalar(given) {}
  Operand(DType given) : scalar{.scalar_dtype = given} {}
  Operand(Dims given) : dims(given.bits) {}
  Operand(std::span<const int64_t> given) : integers(given) {}
  Operand(const Shape& given) : integers(given) {}
  Operand(const std::vector<int64_t>& given) : integers(given) {}
  Operand(std::string_view given) : choice(given) {}
  Operand(const char* given) : choice(given) {}
  Operand(Default /*tag*/) : is_default(true) {}

  std::span<const Value> values;
  Call::Argument scalar = {};
  uint32_t dims = 0;                  // Of the node's first tensor.
  std::span<const int64_t> integers;  // Of an array of ints or bools.
  std::string_view choice;
  bool is_default = false;
};

// An unchecked call, from an operand or null for each parameter. Null gives a parameter its
// default, and an output a shape that is still to be inferred.
Call BindOperands(const Operator& op, const Operand* const* operands);

// Appends a node, among whose operands is a value. Parameters after the last operand take their
// defaults. Outputs among those become temporaries, in fp32 where 16 bits would be inferred, so
// that a composite rounds once. Returns the first tensor that the node writes.
Value AppendNode(const Operator& op, std::initializer_list<Operand> operands);

// Likewise, and returns every tensor that it writes.
std::vector<Value> AppendNodeOfMany(const Operator& op, std::initializer_list<Operand> operands);

// The two ends of an operator's `compose`: a value for parameter p, and then its result.
Value ValueOf(Graph& graph, const Call& call, int p);
void Deliver(const Operator& copy, const Value& result, Call& call, int p, Outputs outputs);

// The `infer` of a composite that has none of its own.
void InferByComposing(Call& call, Outputs outputs);

}  // namespace opsnn
