// Turns the operators' types into the records that the rest of the library works with.
#pragma once

#include <array>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "math/scalar.h"
#include "math/tally.h"
#include "ops/list.h"

namespace opsnn::ops {

template <class Op>
void PrepareAsArray([[maybe_unused]] const double* numbers, [[maybe_unused]] double* coefficients) {
  if constexpr (kCoefficientCount<Op> != 0) {
    static_assert(kCoefficientCount<Op> <= kMaxCoefficients);
    const auto prepared = Op::Prepare(Numbers<Op>{numbers});
    std::memcpy(coefficients, &prepared, sizeof prepared);
  }
}

template <class Op>
int CountFlops(ParamMask on) {
  using V = Scalar<Tally>;
  const double coefficients[kMaxCoefficients] = {};
  std::array<V, kStreamsOf<Op>.size()> elements{};
  Tally::spent = 0;
  std::apply([&](auto&... x) { Op::Apply(MakeContext<Op, V>(coefficients, on), x...); }, elements);
  return Tally::spent;
}

template <class... Ops>
constexpr auto MakeCatalog(OperatorList<Ops...>) {
  int index = 0;
  return std::array{Operator{Ops::kDefinition, ParamSorts(Ops::kParams), &PrepareAsArray<Ops>,
                             &CountFlops<Ops>, index++}...};
}

inline constexpr auto kCatalog = MakeCatalog(All());

template <class Op, class... Ops>
constexpr int PlaceIn(OperatorList<Ops...>) {
  static_assert((std::is_same_v<Op, Ops> || ...), "add the operator to ops/list.h");
  int index = 0;
  static_cast<void>(((std::is_same_v<Op, Ops> || (++index, false)) || ...));
  return index;
}

template <class Op>
inline constexpr const Operator& kOperator = kCatalog[PlaceIn<Op>(All())];

}  // namespace opsnn::ops
