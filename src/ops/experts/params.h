// What the operators of mixtures of experts share.
#pragma once

#include "engine/arguments.h"
#include "engine/token_rows.h"

namespace opsnn::ops::experts {

inline constexpr DTypeSet kTokenTypes = {kFloat32, kFloat16, kBfloat16};
inline constexpr DTypeSet kTokenTypesAndCodes = kTokenTypes | DTypeSet{kInt8};

constexpr Param IndexInput(std::string_view name, std::string_view meaning) {
  return Input(name, meaning).Of(kIndexTypes);
}

constexpr Param IndexOutput(std::string_view name, std::string_view meaning) {
  return Output(name, meaning).Of(kIndexTypes);
}

constexpr Param Flag(std::string_view name, std::string_view meaning) {
  return Int(name, meaning).In({0, 1, "0 or 1"}).Default(0);
}

// A tensor of a mode that is left out.
constexpr Param Unsupported(std::string_view name) {
  return Input(name, "not supported: must be null").Optional().Of(kReals);
}

template <class Op>
consteval bool Has(std::string_view name) {
  for (const Param& param : Op::kParams) {
    if (param.name == name) return true;
  }
  return false;
}

template <class Op>
SmallTable TableOf(const Arguments<Op>& a, std::type_identity_t<ParamIndex<Op>> name) {
  return {a.optional(name), Op::kParams[name.value].name};
}

// Refuses each of these that is given.
inline void ExpectAbsent(const Call& call, std::initializer_list<std::string_view> names,
                         std::string_view reason = "it is not supported") {
  for (const std::string_view name : names) {
    if (!call.is_on(IndexOf(call.op->params, name))) continue;
    Refuse(name, ": expected null, since ", reason, ", given a value");
  }
}

// Refuses a tensor that is absent.
inline void ExpectGiven(std::string_view name, bool given, std::string_view reason) {
  if (!given) Refuse(name, ": expected a tensor, since ", reason, ", given null");
}

// The number of rows of a tensor of tokens, whose rank may be 2 or up to `most_rank`.
template <class Op>
int64_t CheckedRows(const Inference<Op>& a, std::type_identity_t<ParamIndex<Op>> name,
                    int most_rank = 2) {
  a.ExpectRank(name, 2, most_rank);
  const TensorView& x = a.tensor(name);
  return Countable(Op::kParams[name.value].name, "rows", x.dims[0], x.rank == 3 ? x.dims[1] : 1);
}

}  // namespace opsnn::ops::experts
