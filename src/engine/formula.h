// What a streaming operator is written against. Templates and plain data only: this header and the
// operators' are compiled once per instruction set. An operator is a struct with
//
//   kParams, kDefinition   its definition;
//   Coefficients<T>        a struct of T: what the formula needs beyond the elements;
//   Prepare(numbers)       works them out in double, once per tensor. Without these two, the
//                          formula gets each number as it was given, as c["name"];
//   Apply(c, V...)         the formula, with a V for each streamed parameter, in order, and a
//                          reference for each that is written;
//   Check(a)               if need be, refuses what kParams cannot; see engine/arguments.h.
//
// Prepare, Apply and all that they call are OPSNN_HOST_DEVICE. See ops/derived.h for further forms.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "core/host_device.h"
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
  OPSNN_HOST_DEVICE double operator[](ParamIndex<Op> param) const { return values[param.value]; }
  OPSNN_HOST_DEVICE double element_count() const { return values[kMaxParams]; }
  const double* values;
};

template <class Op, class T>
struct CoefficientsOf {
  OPSNN_HOST_DEVICE T operator[](ParamIndex<Op> param) const { return numbers[param.value]; }
  T numbers[Op::kParams.size()];
};

template <class Op, class T>
requires requires { typename Op::template Coefficients<T>; }
struct CoefficientsOf<Op, T> : Op::template Coefficients<T> {};

// The first argument of Apply: the coefficients as vectors, and which parameters are on. That is
// the same for a whole call, so branching on it costs next to nothing.
template <class Op, class V>
struct Context : CoefficientsOf<Op, V> {
  OPSNN_HOST_DEVICE bool On(ParamIndex<Op> param) const { return (on >> param.value & 1U) != 0; }
  ParamMask on;
};

template <class Op>
inline constexpr size_t kCoefficientCount = sizeof(CoefficientsOf<Op, double>) / sizeof(double);

// For integer lanes the coefficients hold the bits of an int64, which no double could stand for.
template <class Op, class V, size_t... k>
[[gnu::always_inline]] inline Context<Op, V> MakeContext(const double* coefficients, ParamMask on,
                                                         std::index_sequence<k...>) {
  if constexpr (std::is_integral_v<typename V::Lane>) {
    return {{{V(std::bit_cast<int64_t>(coefficients[k]))...}}, on};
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
  for (int p = 0; p < std::ssize(Op::kParams); ++p) {
    Param param = Op::kParams[p];
    // An optional tensor is in use if it is given.
    if (param.optional && param.used_if.index < 0) param.used_if.index = p;
    if (param.is_streamed()) streams[next++] = param;
  }
  return streams;
}();

// FNV-1a of the name.
template <class Op>
inline constexpr uint64_t kFormulaKey = [] {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : Op::kDefinition.name) hash = (hash ^ letter) * 0x100000001b3;
  return hash;
}();

template <class... Ops>
struct OperatorList {
  template <class... Others>
  constexpr OperatorList<Ops..., Others...> operator+(OperatorList<Others...>) const {
    return {};
  }
};

// Where a type stands in a list of types. One that is not there does not compile.
template <class Wanted, template <class...> class List, class... Each>
consteval int PlaceAmong(List<Each...> /*list*/) {
  constexpr bool kMatches[] = {std::is_same_v<Wanted, Each>...};
  int place = 0;
  while (!kMatches[place]) ++place;
  return place;
}

}  // namespace opsnn
