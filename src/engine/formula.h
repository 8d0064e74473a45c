// What a streaming operator is written against. Templates and plain data only: this header and the
// operators' are compiled once per instruction set. An operator is a struct with
//
//   kParams, kDefinition   its definition;
//   Coefficients<T>        a struct of T: what the formula needs beyond the elements;
//   Prepare(numbers)       works them out in double, once per tensor (both may be left out);
//   Apply(c, V...)         the formula, with a V for each streamed parameter, in order, and a
//                          reference for each that is written.
#pragma once

#include <array>
#include <utility>

#include "engine/operator.h"

namespace opsnn {

// A parameter's name, looked up at compile time.
template <class Op>
struct ParamIndex {
  consteval ParamIndex(const char* name) : value(IndexOf(Op::kParams, name)) {}
  int value;
};

// The argument of Prepare: attributes, scalars and one-element tensors. An absent one is 0.
template <class Op>
struct Numbers {
  double operator[](ParamIndex<Op> param) const { return values[param.value]; }
  const double* values;
};

template <class Op, class T>
struct CoefficientsOf {};

template <class Op, class T>
requires requires { typename Op::template Coefficients<T>; }
struct CoefficientsOf<Op, T> : Op::template Coefficients<T> {};

// The first argument of Apply: the coefficients as vectors, and which parameters are on. That is
// the same for a whole call, so branching on it costs next to nothing.
template <class Op, class V>
struct Context : CoefficientsOf<Op, V> {
  bool On(ParamIndex<Op> param) const { return (on >> param.value & 1U) != 0; }
  ParamMask on;
};

template <class Op>
inline constexpr size_t kCoefficientCount = sizeof(CoefficientsOf<Op, double>) / sizeof(double);

template <class Op, class V, size_t... k>
[[gnu::always_inline]] inline Context<Op, V> MakeContext(
    [[maybe_unused]] const double* coefficients, ParamMask on, std::index_sequence<k...>) {
  if constexpr (sizeof...(k) == 0) {
    return {{}, on};
  } else {
    return {{{V(static_cast<typename V::Lane>(coefficients[k]))...}}, on};
  }
}

template <class Op, class V>
[[gnu::always_inline]] inline Context<Op, V> MakeContext(const double* coefficients, ParamMask on) {
  return MakeContext<Op, V>(coefficients, on, std::make_index_sequence<kCoefficientCount<Op>>());
}

// The streamed parameters of Op, in order.
template <class Op>
inline constexpr auto kStreamsOf = [] {
  constexpr size_t kCount = [] {
    size_t count = 0;
    for (const Param& param : Op::kParams) count += param.is_streamed() ? 1 : 0;
    return count;
  }();
  static_assert(kCount <= kMaxStreams);
  std::array<Param, kCount> streams;
  size_t next = 0;
  for (const Param& param : Op::kParams) {
    if (param.is_streamed()) streams[next++] = param;
  }
  return streams;
}();

template <class... Ops>
struct OperatorList {};

}  // namespace opsnn
