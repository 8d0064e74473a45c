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

inline constexpr int kMaxParams = 48;  // FusedInferAttentionScoreV5 has that many.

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
  enum class Kind {
    kTensor,
    kTensorList,
    kScalar,
    kDouble,
    kBool,
    kInt,
    kIntArray,
    kBoolArray,
    kDType,
    kString,
    kScalarList
  };

  // How a tensor takes part: element by element, or as one number read in phase 2.
  enum class Form { kElements, kRankZeroOrOne, kOneElement, kFirstElement, kOnePerPosition };

  // Of a number, where its C type is not the usual one for its kind. kLowerHalf is an int64_t that
  // some client passes as an int through a pointer from dlsym, which leaves the upper half
  // undefined.
  enum class Width { kUsual, kFloat, kInt8, kLowerHalf };

  // What the engine does with a number, beyond handing it to the operator.
  enum class Duty { kNone, kSkipIfOne, kCountSteps, kRaiseIfNotFinite };

  // Which side of the result an operand limits.
  enum class Bound { kNone, kLower, kUpper };

  // What an operand is to its formula, where that makes some values special.
  enum class Role { kNone, kBase, kExponent, kDivisor, kSelected };

  // How a tensor may meet the others in memory, for kernels that do not go element by element.
  enum class Sharing {
    kCopiedIfSame,  // An input that is exactly an output is copied aside first.
    kSafeIfSame,    // The kernels read each part of this input before they write over it.
    kAnyOverlap,    // An output that no kernel reads back, which may overlap others like it.
  };

  // Another parameter, on whose being on this one depends. A parameter is on if it is true, is
  // not zero, or has tensors or values.
  struct Condition {
    std::string_view name;
    int index = -1;
    int element = -1;  // Of a bool array: the flag that counts.
  };

  std::string_view name;
  std::string_view meaning;
  Kind kind = Kind::kTensor;
  Width width = Width::kUsual;
  Form form = Form::kElements;
  Duty duty = Duty::kNone;
  Sharing sharing = Sharing::kCopiedIfSame;
  Bound bound = Bound::kNone;
  Role role = Role::kNone;
  bool reads = true;
  bool writes = false;
  bool optional = false;
  bool supplied = false;       // Written and not read, yet the caller's: nothing implies its shape.
  bool promotes = false;       // A scalar that is an operand, whose kind of number counts.
  bool rounded = false;        // A scalar that takes the elements' dtype, to be compared or stored.
  bool epsilon = false;        // It keeps a divisor from zero, and so hides flushed subnormals.
  bool sized_by_data = false;  // An output made for the worst case, whose size phase 2 finds.
  DTypeSet dtypes;             // Empty: the operator's.
  Range range;
  std::optional<double> default_value;  // For bindings; C has none.
  std::string_view replaces;            // The input whose next value this output is.
  std::string_view choices;             // Of a string: what it may be, separated by commas.
  double padding = 0;                   // A harmless value, for lanes past the end.
  Condition used_if;
  Condition written_if;

  constexpr bool is_tensor() const { return kind == Kind::kTensor || kind == Kind::kTensorList; }
  constexpr bool is_output() const { return writes && !reads && !supplied; }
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
  constexpr Param Operand() const { return With(&Param::promotes, true); }
  constexpr Param Rounded() const { return With(&Param::rounded, true); }
  constexpr Param SizedByData() const { return With(&Param::sized_by_data, true); }
  constexpr Param LowerHalf() const { return With(&Param::width, Width::kLowerHalf); }
  constexpr Param Bounds(Bound side) const { return With(&Param::bound, side); }
  constexpr Param Is(Role part) const { return With(&Param::role, part); }
  constexpr Param SafeIfSame() const { return With(&Param::sharing, Sharing::kSafeIfSame); }
  constexpr Param MayOverlap() const { return With(&Param::sharing, Sharing::kAnyOverlap); }
  constexpr Param Of(DTypeSet allowed) const { return With(&Param::dtypes, allowed); }
  constexpr Param In(Range allowed) const { return With(&Param::range, allowed); }
  constexpr Param As(Form number) const { return With(&Param::form, number); }
  constexpr Param Does(Duty task) const { return With(&Param::duty, task); }
  constexpr Param PaddedWith(double value) const { return With(&Param::padding, value); }
  constexpr Param Default(double value) const { return With(&Param::default_value, value); }
  constexpr Param Replaces(std::string_view input) const { return With(&Param::replaces, input); }

  // Required while the other parameter is on; ignored, and so optional, while it is off.
  constexpr Param UsedIf(std::string_view other, int element = -1) const {
    return Optional().With(&Param::used_if, Condition{other, -1, element});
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

// The first tensor of a fill or a copy.
constexpr Param Overwritten(std::string_view name, std::string_view meaning) {
  return Output(name, meaning).With(&Param::supplied, true);
}

// An aclScalar of any real dtype.
constexpr Param Number(std::string_view name, std::string_view meaning) {
  return Param{name, meaning, Param::Kind::kScalar}.Of(kReals);
}

constexpr Param NumberList(std::string_view name, std::string_view meaning) {
  return Param{name, meaning, Param::Kind::kScalarList}.Of(kReals);
}

// An aclScalar of the operator's dtype.
constexpr Param TypedScalar(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kScalar};
}

constexpr Param Double(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kDouble};
}

constexpr Param Float(std::string_view name, std::string_view meaning) {
  return Double(name, meaning).With(&Param::width, Param::Width::kFloat);
}

constexpr Param Bool(std::string_view name, std::string_view meaning) {
  return Param{name, meaning, Param::Kind::kBool}.Default(0);
}

// An int64_t.
constexpr Param Int(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kInt};
}

constexpr Param Int8(std::string_view name, std::string_view meaning) {
  return Int(name, meaning).With(&Param::width, Param::Width::kInt8);
}

constexpr Param IntArray(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kIntArray};
}

constexpr Param BoolArray(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kBoolArray};
}

// An aclDataType, one of the operator's unless Of says otherwise. If it is optional,
// ACL_DT_UNDEFINED leaves it out.
constexpr Param DataType(std::string_view name, std::string_view meaning) {
  return {name, meaning, Param::Kind::kDType};
}

// A string such as one of "none,tanh". Its number, and its default, is its place among them.
constexpr Param Choice(std::string_view name, std::string_view meaning, std::string_view choices) {
  return Param{name, meaning, Param::Kind::kString}.With(&Param::choices, choices);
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

// How a formula's operands relate. With any but the first, inputs broadcast and their dtypes are
// promoted as in PyTorch, and results are converted to whatever dtype the outputs have.
enum class Promotion {
  kNone,     // One shape, and one dtype unless `mixed_dtypes`.
  kCommon,   // The result has the promoted dtype.
  kToFloat,  // Likewise, but integers are computed in floating point.
  kToBool,   // The result is 0 or 1.
};

// Beside an operator's kParams.
// What an element of a tile costs in an AI Core's unified buffer, temporaries included, under one
// of the two tiling rules that ask: in slots of the tensors' own dtype, or in four-byte units.
struct BufferBudget {
  enum class Rule { kSlots, kUnits };
  Rule rule;
  DType dtype;
  int64_t cost;
  int64_t tiling_key = 0;
};

// What kernels and passes must know of an operator before they see a call.
enum class Trait { kNone, kCopy, kNorm };

struct Definition {
  std::string_view name;
  std::string_view prefix = "aclnn";  // "opsnn" where CANN's signature is not known to us.
  std::string_view aten;     // The ATen overload that computes the same, such as "add.Tensor".
  std::string_view header;   // If not aclnn_<the name in snake case>.h, or opsnn/<family>.h.
  std::string_view summary;  // If there is more to say than `aten`.
  std::string_view formula;
  std::string_view notes;

  // What tensors may be that have no dtypes of their own.
  DTypeSet dtypes = kFloats;

  // The rest is for operators that are checked as formulas, having no Infer.
  Promotion promotion = Promotion::kNone;
  bool divides_integers = false;  // With kToFloat: integers into an integer output stay in int64.
  bool mixed_dtypes = false;
  int min_rank = 0;
  bool allows_empty = true;
  bool may_flush_subnormals = true;            // Never with promotion.
  std::span<const BufferBudget> budgets = {};  // One for each dtype, or none.

  Trait trait = Trait::kNone;
};

}  // namespace opsnn
