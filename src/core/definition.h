// The definition layer: an operator's parameters and constraints as plain data. The checks, the
// shape inference, the bindings and the reference page are all driven by it.
#pragma once

#include <array>
#include <cfloat>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "core/dtype.h"

namespace opsnn {

inline constexpr int kMaxParams = 24;

// The values that a number may take, both ends included.
struct Range {
  double lowest = 0;
  double highest = 0;
  std::string_view text;  // Empty if anything goes, NaN too.

  constexpr bool contains(double x) const { return text.empty() || (x >= lowest && x <= highest); }
};

inline constexpr Range kFinite{-DBL_MAX, DBL_MAX, "a finite number"};
inline constexpr Range kNonNegative{0, DBL_MAX, "a finite number, at least 0"};
inline constexpr Range kPositive{DBL_TRUE_MIN, __builtin_huge_val(), "a number above 0"};
inline constexpr Range kBelowOne{0, 1 - DBL_EPSILON / 2, "a number in [0, 1)"};
inline constexpr Range kUpToOne{0, 1, "a number in [0, 1]"};

struct Param {
  // The C type. The numbers are those of opsnnArgumentKind.
  enum class Kind { kTensor, kTensorList, kScalar, kDouble, kBool };

  // How a tensor takes part: element by element, or as one number read in phase 2.
  enum class Form { kElements, kRankZeroOrOne, kOneElement, kFirstElement };

  // What the engine does with a number, beyond handing it to the operator.
  enum class Duty { kNone, kSkipIfOne, kCountSteps };

  // Another parameter, on whose being on this one depends. A parameter is on if it is true, is
  // not zero, or has tensors.
  struct Condition {
    std::string_view name;
    int index = -1;
  };

  std::string_view name;
  std::string_view meaning;
  Kind kind = Kind::kTensor;
  Form form = Form::kElements;
  Duty duty = Duty::kNone;
  bool reads = true;
  bool writes = false;
  bool optional = false;
  bool epsilon = false;  // It keeps a divisor from zero, and so hides flushed subnormals.
  DTypeSet dtypes;       // Empty: the operator's.
  Range range;
  std::optional<double> default_value;  // For bindings; C has none.
  std::string_view replaces;            // The input whose next value this output is.
  double padding = 0;                   // A harmless value, for lanes past the end.
  Condition used_if;
  Condition written_if;

  constexpr bool is_tensor() const { return kind == Kind::kTensor || kind == Kind::kTensorList; }
  constexpr bool is_streamed() const { return is_tensor() && form == Form::kElements; }

  // The modifiers below each return a changed copy.
  template <class Member, class Value>
  constexpr Param With(Member Param::*member, Value value) const {
    Param changed = *this;
    changed.*member = Member(value);
    return changed;
  }

  constexpr Param List() const { return With(&Param::kind, Kind::kTensorList); }
  constexpr Param Optional() const { return With(&Param::optional, true); }
  constexpr Param Epsilon() const { return With(&Param::epsilon, true); }
  constexpr Param Of(DTypeSet allowed) const { return With(&Param::dtypes, allowed); }
  constexpr Param In(Range allowed) const { return With(&Param::range, allowed); }
  constexpr Param As(Form number) const { return With(&Param::form, number); }
  constexpr Param Does(Duty task) const { return With(&Param::duty, task); }
  constexpr Param PaddedWith(double value) const { return With(&Param::padding, value); }
  constexpr Param Default(double value) const { return With(&Param::default_value, value); }
  constexpr Param Replaces(std::string_view input) const { return With(&Param::replaces, input); }

  // Required while the other parameter is on; ignored, and so optional, while it is off.
  constexpr Param UsedIf(std::string_view other) const {
    return Optional().With(&Param::used_if, Condition{other});
  }
  constexpr Param WrittenIf(std::string_view other) const {
    return With(&Param::written_if, Condition{other});
  }
};

constexpr Param Input(std::string_view name, std::string_view meaning) { return {name, meaning}; }

constexpr Param Output(std::string_view name, std::string_view meaning) {
  return {.name = name, .meaning = meaning, .reads = false, .writes = true};
}

constexpr Param InPlace(std::string_view name, std::string_view meaning) {
  return {.name = name, .meaning = meaning, .writes = true};
}

// An aclScalar of the operator's dtype.
constexpr Param TypedScalar(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kScalar};
}

constexpr Param Double(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kDouble};
}

constexpr Param Bool(std::string_view name, std::string_view meaning) {
  return Param{name, meaning, Param::Kind::kBool}.Default(0);
}

// Not constexpr: reaching it at compile time turns a misspelt name into a compiler error.
inline int NoParameterHasThatName() { return -1; }

constexpr int IndexOf(std::span<const Param> params, std::string_view name) {
  for (size_t i = 0; i < params.size(); ++i) {
    if (params[i].name == name) return static_cast<int>(i);
  }
  return NoParameterHasThatName();
}

// The parameters in the order of the C function, with the names in their conditions resolved.
template <class... Each>
constexpr auto Params(const Each&... each) {
  static_assert(sizeof...(each) <= kMaxParams);
  std::array<Param, sizeof...(each)> params{each...};
  for (Param& param : params) {
    for (Param::Condition* condition : {&param.used_if, &param.written_if}) {
      if (!condition->name.empty()) condition->index = IndexOf(params, condition->name);
    }
  }
  return params;
}

struct Definition {
  std::string_view name;
  std::string_view prefix = "aclnn";  // "opsnn" where CANN's signature is not known to us.
  std::string_view header;
  std::string_view summary;
  std::string_view formula;
  std::string_view notes;
  std::span<const Param> params;

  // What the streamed tensors may be. They all have one dtype, unless `mixed_dtypes`.
  DTypeSet dtypes;
  bool mixed_dtypes = false;
  int min_rank = 0;
  bool allows_empty = true;
  bool may_flush_subnormals = true;
};

}  // namespace opsnn
