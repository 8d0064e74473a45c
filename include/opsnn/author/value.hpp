// What composites and vector formulas are written in. A Value has no data: each operation on it
// adds a node to the call's graph, and the library fuses the nodes and runs them.
#ifndef OPSNN_AUTHOR_VALUE_HPP_
#define OPSNN_AUTHOR_VALUE_HPP_

#include <concepts>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <vector>

#include "opsnn/author/kernel.hpp"
#include "opsnn/compose.h"

namespace opsnn::author {

// In place of an operand: the parameter's default, or no tensor for an optional one.
inline constexpr struct DefaultOperand {
} kDefault;

// An array of integers: axes, or a shape.
using Ints = std::vector<int64_t>;

namespace detail {

// That of the call which this thread is composing.
[[gnu::visibility("hidden")]] inline thread_local opsnnComposer* composer = nullptr;

}  // namespace detail

// A tensor, or a number that stands for every element of one.
class Value {
 public:
  Value() = default;
  Value(double number) : number_(number) {}

  static Value WithId(int64_t id) {
    Value value;
    detail::Check(opsnnComposerGetValue(detail::composer, id, &value.tensor_));
    return value;
  }

  int64_t id() const { return tensor_.id; }  // Negative unless it is a tensor.
  const std::optional<double>& number() const { return number_; }
  aclDataType dtype() const { return tensor_.dtype; }
  int64_t rank() const { return tensor_.shape.rank; }
  Ints shape() const { return {tensor_.shape.dims, tensor_.shape.dims + rank()}; }

  // Here and in all that follows, negative axes count from the end.
  int64_t size(int64_t axis) const { return shape()[PlaceOf(axis, rank())]; }

  static size_t PlaceOf(int64_t axis, int64_t rank) {
    if (axis >= -rank && axis < rank) return static_cast<size_t>(axis < 0 ? axis + rank : axis);
    throw std::invalid_argument("axis: expected one of " + std::to_string(rank) + " axes, given " +
                                std::to_string(axis));
  }

 private:
  opsnnValue tensor_ = {-1, ACL_FLOAT, {}};
  std::optional<double> number_;
};

namespace detail {

class Operand {
 public:
  Operand(const Value& x) : kind_(OPSNN_OPERAND_VALUES), integers_{x.id()} {
    if (x.number()) *this = *x.number();
  }
  Operand(const std::vector<Value>& list) : kind_(OPSNN_OPERAND_VALUES) {
    for (const Value& x : list) integers_.push_back(x.id());
  }
  Operand(double number) : kind_(OPSNN_OPERAND_NUMBER), number_(number) {}
  Operand(std::integral auto x) : kind_(OPSNN_OPERAND_INTEGERS), integers_(1, x) {}
  Operand(Ints array) : kind_(OPSNN_OPERAND_INTEGERS), integers_(std::move(array)) {}
  Operand(aclDataType dtype) : kind_(OPSNN_OPERAND_DATA_TYPE), integers_(1, dtype) {}
  Operand(const char* choice) : kind_(OPSNN_OPERAND_STRING), string_(choice) {}
  Operand(DefaultOperand /*tag*/) {}

  opsnnOperand get() const { return {kind_, number_, integers_.data(), integers_.size(), string_}; }

 private:
  opsnnOperandKind kind_ = OPSNN_OPERAND_DEFAULT;
  double number_ = 0;
  Ints integers_;
  const char* string_ = nullptr;
};

inline std::vector<Value> AddNode(const char* name, std::initializer_list<Operand> operands) {
  std::vector<opsnnOperand> plain;
  for (const Operand& operand : operands) plain.push_back(operand.get());
  int64_t ids[OPSNN_MAX_NODE_RESULTS];
  size_t count = 0;
  Check(opsnnComposerAddNode(composer, name, plain.data(), plain.size(), ids, &count));
  std::vector<Value> results;
  for (size_t i = 0; i < count; ++i) results.push_back(Value::WithId(ids[i]));
  return results;
}

inline Value View(const Value& x, opsnnViewKind kind, const Ints& numbers) {
  int64_t id = 0;
  Check(opsnnComposerAddView(composer, x.id(), kind, numbers.data(), numbers.size(), &id));
  return Value::WithId(id);
}

}  // namespace detail

// Any operator, built in or a plug-in's, with operands as for `opsnn.ops.<name>` in Python: values,
// vectors of them, numbers, Ints, dtypes, strings or kDefault. Returns all its outputs.
template <class... Operands>
std::vector<Value> EvalAll(const char* name, const Operands&... operands) {
  return detail::AddNode(name, {detail::Operand(operands)...});
}

// Likewise, and returns the first.
template <class... Operands>
Value Eval(const char* name, const Operands&... operands) {
  return EvalAll(name, operands...).front();
}

namespace detail {

// The operator for two tensors, or its quicker form for a tensor and a number.
inline Value Either(const char* of_tensors, const char* of_number, const Value& x, const Value& y) {
  return Eval(y.number() ? of_number : of_tensors, x, y);
}

inline Value Commuting(const char* of_tensors, const char* of_number, const Value& x,
                       const Value& y) {
  return x.number() ? Eval(of_number, y, x) : Either(of_tensors, of_number, x, y);
}

// A mask as 0 and 1, for the operators that refuse one or would treat it as logic.
inline Value Counted(const Value& x) { return x.dtype() == ACL_BOOL ? Eval("Muls", x, 1.0) : x; }

}  // namespace detail

// Arithmetic broadcasts. On numbers alone it is done at once, in double.

inline Value operator+(const Value& x, const Value& y) {
  if (x.number() && y.number()) return *x.number() + *y.number();
  return detail::Commuting("Add", "Adds", detail::Counted(x), y);
}

inline Value operator-(const Value& x, const Value& y) {
  if (x.number() && y.number()) return *x.number() - *y.number();
  const Value a = detail::Counted(x), b = detail::Counted(y);
  return a.number() ? Eval("Rsubs", b, a) : detail::Either("Sub", "Subs", a, b);
}

inline Value operator*(const Value& x, const Value& y) {
  if (x.number() && y.number()) return *x.number() * *y.number();
  return detail::Commuting("Mul", "Muls", x, y);
}

inline Value operator/(const Value& x, const Value& y) {
  if (x.number() && y.number()) return *x.number() / *y.number();
  return x.number() == 1.0 ? Eval("Reciprocal", y) : detail::Either("Div", "Divs", x, y);
}

// clang-format off
inline Value operator-(const Value& x) { return x.number() ? Value(-*x.number()) : Eval("Neg", detail::Counted(x)); }
inline Value& operator+=(Value& x, const Value& y) { return x = x + y; }
inline Value& operator-=(Value& x, const Value& y) { return x = x - y; }
inline Value& operator*=(Value& x, const Value& y) { return x = x * y; }
inline Value& operator/=(Value& x, const Value& y) { return x = x / y; }

// Comparisons give masks, which count as 0 and 1 in arithmetic.
inline Value operator<(const Value& x, const Value& y) { return detail::Either("LtTensor", "LtScalar", x, y); }
inline Value operator<=(const Value& x, const Value& y) { return detail::Either("LeTensor", "LeScalar", x, y); }
inline Value operator>(const Value& x, const Value& y) { return detail::Either("GtTensor", "GtScalar", x, y); }
inline Value operator>=(const Value& x, const Value& y) { return detail::Either("GeTensor", "GeScalar", x, y); }
inline Value operator==(const Value& x, const Value& y) { return detail::Either("EqTensor", "EqScalar", x, y); }
inline Value operator!=(const Value& x, const Value& y) { return detail::Either("NeTensor", "NeScalar", x, y); }
inline Value IsNan(const Value& x) { return x != x; }  // NOLINT(misc-redundant-expression)

// Both sides are computed, and the one that is not chosen has no effect on the result.
inline Value Select(const Value& mask, const Value& yes, const Value& no) { return Eval("SWhere", mask, yes, no); }

// By way of floats, since operators on masks alone would not fuse.
inline Value operator!(const Value& mask) { return mask == 0.0; }
inline Value operator&&(const Value& a, const Value& b) { return Select(a, b, 0.0) != 0.0; }
inline Value operator||(const Value& a, const Value& b) { return Select(a, 1.0, b) != 0.0; }

// NaN if either is.
inline Value Max(const Value& x, const Value& y) { return detail::Commuting("Maximum", "ClampMin", x, y); }
inline Value Min(const Value& x, const Value& y) { return detail::Commuting("Minimum", "ClampMax", x, y); }
inline Value Pow(const Value& x, const Value& y) { return detail::Either("PowTensorTensor", "PowTensorScalar", x, y); }

inline Value Abs(const Value& x) { return Eval("Abs", detail::Counted(x)); }
inline Value Floor(const Value& x) { return Eval("Floor", detail::Counted(x)); }
inline Value Ceil(const Value& x) { return Eval("Ceil", detail::Counted(x)); }
inline Value Sqrt(const Value& x) { return Eval("Sqrt", x); }
inline Value Rsqrt(const Value& x) { return Eval("Rsqrt", x); }
inline Value Exp(const Value& x) { return Eval("Exp", x); }
inline Value Expm1(const Value& x) { return Eval("Expm1", x); }
inline Value Log(const Value& x) { return Eval("Log", x); }
inline Value Log1p(const Value& x) { return Eval("Log1p", x); }
inline Value Sigmoid(const Value& x) { return Eval("Sigmoid", x); }
inline Value Tanh(const Value& x) { return Eval("Tanh", x); }
inline Value Erf(const Value& x) { return Eval("Erf", x); }
inline Value Erfc(const Value& x) { return Eval("Erfc", x); }
inline Value Sin(const Value& x) { return Eval("Sin", x); }
inline Value Cos(const Value& x) { return Eval("Cos", x); }

// The rest is for composites. Reductions keep each axis, with size 1, unless told not to.
inline Value SumOver(const Value& x, const Ints& axes, bool keep = true) { return Eval("ReduceSum", detail::Counted(x), axes, keep); }
inline Value MeanOver(const Value& x, const Ints& axes, bool keep = true) { return Eval("Mean", detail::Counted(x), axes, keep); }
inline Value MaxOver(const Value& x, const Ints& axes, bool keep = true) { return Eval("Amax", x, axes, keep); }
inline Value MinOver(const Value& x, const Ints& axes, bool keep = true) { return Eval("Amin", x, axes, keep); }
inline Value Matmul(const Value& a, const Value& b) { return Eval("Matmul", detail::Counted(a), detail::Counted(b)); }

// Views make no node, except that Reshaped copies where strides cannot express the shape.
inline Value Transposed(const Value& x, int64_t a = -2, int64_t b = -1) { return detail::View(x, OPSNN_VIEW_TRANSPOSED, {a, b}); }
inline Value Sliced(const Value& x, int64_t axis, int64_t start, int64_t length, int64_t step = 1) { return detail::View(x, OPSNN_VIEW_SLICED, {axis, start, length, step}); }
inline Value Reshaped(const Value& x, const Ints& shape) { return detail::View(x, OPSNN_VIEW_RESHAPED, shape); }
inline Value Expanded(const Value& x, const Ints& shape) { return detail::View(x, OPSNN_VIEW_EXPANDED, shape); }
// clang-format on

inline Value Unsqueezed(const Value& x, int64_t axis) {
  Ints shape = x.shape();
  shape.insert(shape.begin() + static_cast<int64_t>(Value::PlaceOf(axis, x.rank() + 1)), 1);
  return Reshaped(x, shape);
}

}  // namespace opsnn::author

#endif  // OPSNN_AUTHOR_VALUE_HPP_
