// The in-place, scalar and foreach forms of an operator, which restate its parameters and keep its
// mathematics. A form may give kParams of its own, in the same order, to rename or constrain them:
//
//   struct Muls : ScalarForm<Mul> {
//     static constexpr Definition kDefinition = Named({.name = "Muls", .aten = "mul.Scalar"});
//   };
#pragma once

#include "engine/formula.h"

namespace opsnn::ops {

// The twin of any operator whose last parameter is its output: it writes into its first tensor
// instead, runs the same code, and needs only its place in a list, as Inplace<Add>.
template <class Op>
struct Inplace {
  static constexpr auto kName = [] {
    constexpr std::string_view kPrefix = "Inplace", kBase = Op::kDefinition.name;
    std::array<char, kPrefix.size() + kBase.size()> name{};
    kBase.copy(name.data() + kPrefix.copy(name.data(), kPrefix.size()), kBase.size());
    return name;
  }();

  static constexpr auto kParams = [] {
    auto params = Op::kParams;
    params.back().name = params.front().name;
    params.back().supplied = true;
    return params;
  }();
};

template <class Op>
struct Form : Op {
  // As in a Definition, except that a formula, notes or dtypes that are left out are Op's.
  struct Naming {
    std::string_view name, prefix = "aclnn", aten, header, summary;
    std::string_view formula = Op::kDefinition.formula, notes = Op::kDefinition.notes;
    DTypeSet dtypes = Op::kDefinition.dtypes;
  };

  static constexpr Definition Named(const Naming& own) {
    Definition definition = Op::kDefinition;
    definition.name = own.name;
    definition.prefix = own.prefix;
    definition.aten = own.aten;
    definition.header = own.header;
    definition.summary = own.summary;
    definition.formula = own.formula;
    definition.notes = own.notes;
    definition.dtypes = own.dtypes;
    return definition;
  }
};

// A formula with a number in place of its second tensor, or of its first.
template <class Op, int kPlace = 1>
struct ScalarForm : Form<Op> {
  static_assert(kPlace <= 1 && Op::kParams[0].is_streamed() && Op::kParams[1].is_streamed());

  static constexpr auto kParams = [] {
    auto params = Op::kParams;
    Param& number = params[kPlace];
    number = number.With(&Param::kind, Param::Kind::kScalar).Of(kReals).Operand();
    number.rounded = Op::kDefinition.promotion == Promotion::kToBool;
    return params;
  }();

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, auto&&... rest) {
    if constexpr (kPlace == 0) {
      Op::Apply(c, c.numbers[0], x, rest...);
    } else {
      Op::Apply(c, x, c.numbers[1], rest...);
    }
  }
};

inline constexpr Param kXs = Input("xs", "the operands").List();
inline constexpr Param kYs = Input("ys", "the second operands").List();
inline constexpr Param kAs = Input("as", "the first factors, or the dividends").List();
inline constexpr Param kBs = Input("bs", "the second factors, or the divisors").List();
inline constexpr Param kOuts = Output("out", "the results; may be xs").List();

// A formula over lists of tensors. Those named x, y, a and b become xs, ys, as and bs.
template <class Op>
struct ForeachForm : Form<Op> {
  using Restated = Op;

  static constexpr auto kParams = [] {
    auto params = Op::kParams;
    for (Param& param : params) {
      if (!param.is_streamed()) continue;
      param = param.List();
      for (const Param& list : {kXs, kYs, kAs, kBs, kOuts}) {
        if (!list.name.starts_with(param.name)) continue;
        param.name = list.name;
        param.meaning = list.meaning;
      }
    }
    return params;
  }();
};

// The formula whose compiled code runs Op. A foreach form has none of its own, unless it holds a
// number in a tensor, which a GPU needs a kernel to read.
template <class Op>
struct CodeOwner {
  using Type = Op;
};

template <class Op>
requires requires { typename Op::Restated; }
struct CodeOwner<Op> {
  using Base = typename Op::Restated;
  static constexpr ParamSorts kOurs{Op::kParams}, kTheirs{Base::kParams};
  static_assert(kOurs.streamed == kTheirs.streamed && kOurs.read == kTheirs.read &&
                    kOurs.written == kTheirs.written && kOurs.required == kTheirs.required &&
                    (Op::kDefinition.dtypes | Base::kDefinition.dtypes) == Base::kDefinition.dtypes,
                "a form keeps the order and the use of the parameters, and adds no dtype");
  using Type =
      std::conditional_t<kOurs.tensors == kOurs.streamed, typename CodeOwner<Base>::Type, Op>;
};

template <class... Ops>
auto CodeOwnersAmong(OperatorList<Ops...>)
    -> decltype((OperatorList<>() + ... +
                 std::conditional_t<std::is_same_v<typename CodeOwner<Ops>::Type, Ops>,
                                    OperatorList<Ops>, OperatorList<>>()));

// Those of a list of formulas that a back end compiles.
template <class List>
using Compiled = decltype(CodeOwnersAmong(List()));

}  // namespace opsnn::ops
