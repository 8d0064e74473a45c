// An operator as the rest of the library sees it, and one call of it.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/definition.h"
#include "core/tensor.h"

struct opsnnOperator;

namespace opsnn {

inline constexpr int kMaxStreams = 16;
inline constexpr int kMaxCoefficients = 14;

// Bit k says whether parameter k is on: true, not zero, or given tensors.
using ParamMask = uint64_t;
static_assert(kMaxParams <= 64);

constexpr ParamMask BitOf(int p) { return ParamMask{1} << p; }

// The parameters of a mask, in order: for (const int p : ParamsIn(mask)).
class ParamsIn {
 public:
  constexpr explicit ParamsIn(ParamMask mask) : left_(mask) {}
  constexpr ParamsIn begin() const { return *this; }
  constexpr ParamsIn end() const { return ParamsIn(0); }
  constexpr int operator*() const { return std::countr_zero(left_); }
  constexpr void operator++() { left_ &= left_ - 1; }
  constexpr bool operator==(const ParamsIn&) const = default;

 private:
  ParamMask left_;
};

// Which parameters are of each sort, worked out once so that a call visits only those it must.
struct ParamSorts {
  constexpr ParamSorts() = default;
  constexpr explicit ParamSorts(std::span<const Param> params) {
    for (size_t p = 0; p < params.size(); ++p) {
      const Param& param = params[p];
      const ParamMask bit = BitOf(static_cast<int>(p));
      (param.is_tensor() ? tensors : attributes) |= bit;
      if (param.is_streamed()) streamed |= bit;
      if (param.reads) read |= bit;
      if (param.writes) written |= bit;
      if (!param.optional) required |= bit;
      if (param.used_if.index >= 0 || param.written_if.index >= 0) conditional |= bit;
      if (param.duty == Param::Duty::kCountSteps) counters |= bit;
      if (param.duty == Param::Duty::kRaiseIfNotFinite) alarms |= bit;
      if (param.epsilon) epsilons |= bit;
    }
  }

  // The streamed parameter that the others must match.
  constexpr int leader() const {
    const ParamMask candidates = (streamed & read) != 0 ? streamed & read : streamed;
    return candidates != 0 ? std::countr_zero(candidates) : 0;
  }

  ParamMask tensors = 0, attributes = 0, streamed = 0, read = 0, written = 0, required = 0,
            conditional = 0, counters = 0, alarms = 0, epsilons = 0;
};

struct Call;
class Graph;
struct PointwiseProgram;

// The engine of every operator that has a formula.
inline constexpr std::string_view kStreamEngine = "stream";

// How an operator's call becomes a problem for some other engine; see engine/lowering.h.
struct AnyLowering {
  std::string_view engine;
};

enum class Outputs { kCheck, kInfer };

struct Operator : Definition {
  std::span<const Param> params;
  ParamSorts sorts{params};

  // Checks how the arguments fit together. Null if they are checked as a formula's.
  void (*infer)(Call& call, Outputs outputs) = nullptr;
  // Of a formula: any further check, after those that its definition implies.
  void (*check)(Call& call) = nullptr;
  const AnyLowering* lowering = nullptr;

  // Of a composite: adds the nodes that compute a call, whose tensors are values of the graph. With
  // kInfer, it also gives the outputs their shapes and dtypes.
  void (*compose)(Graph& graph, Call& call, Outputs outputs) = nullptr;

  // Of an operator that a pass has made by fusing; see engine/fused.h.
  const PointwiseProgram* program = nullptr;

  // Of a formula: turns the numbers of a call, indexed by parameter, into its coefficients.
  void (*prepare)(const double* numbers, double* coefficients) = nullptr;

  // Of a built-in formula: its arithmetic per element, and the key by which a back end finds its
  // compiled code.
  int (*count_flops)(ParamMask on) = nullptr;
  uint64_t formula_key = 0;

  // Of an in-place twin, whose C function lacks the last parameter: that is its first again.
  bool in_place = false;

  // Of a plug-in's: the code that it brought.
  const opsnnOperator* plugin = nullptr;

  constexpr bool has_formula() const { return prepare != nullptr; }
  constexpr std::span<const Param> c_params() const {
    return params.first(params.size() - (in_place ? 1 : 0));
  }
};

constexpr bool Holds(const Param::Condition& condition, ParamMask on) {
  return condition.index < 0 || (on >> condition.index & 1U) != 0;
}

// Copies of the arguments, so that the caller may destroy its descriptors after phase 1.
struct Call {
  struct Argument {
    size_t first_tensor;
    size_t tensor_count;
    double number;
    int64_t integer;     // The same, exactly, if it is whole.
    DType scalar_dtype;  // Of a list: the promoted one.
    uint32_t first_value;
    uint32_t value_count;
  };

  const Operator* op;
  ParamMask on = 0;
  // With the conditions on `on` settled: what must be given, and whose tensors are used and
  // written.
  ParamMask needed = 0;
  ParamMask used = 0;
  ParamMask written = 0;
  Argument arguments[kMaxParams];
  std::vector<TensorView> tensors;
  std::vector<int64_t> integers;  // Of the int and bool arrays.
  std::vector<Argument> scalars;  // Of the scalar lists.
  // Set by the checks: an operand is one that fp32 may not hold. See ComputeDType.
  bool may_widen = false;

  int param_count() const { return static_cast<int>(op->params.size()); }
  const Param& param(int p) const { return op->params[p]; }

  std::span<const TensorView> tensors_of(int p) const {
    return {tensors.data() + arguments[p].first_tensor, arguments[p].tensor_count};
  }
  std::span<TensorView> tensors_of(int p) {
    return {tensors.data() + arguments[p].first_tensor, arguments[p].tensor_count};
  }

  std::span<const int64_t> integers_of(int p) const {
    return {integers.data() + arguments[p].first_value, arguments[p].value_count};
  }

  // A scalar list has a number for each position; any other attribute serves all positions.
  const Argument& attribute(int p, size_t position) const {
    if (param(p).kind != Param::Kind::kScalarList) return arguments[p];
    return scalars[arguments[p].first_value + position];
  }

  // A list has a tensor for each position; a lone tensor serves all positions.
  const TensorView& tensor(int p, size_t position) const {
    return tensors_of(p)[param(p).kind == Param::Kind::kTensorList ? position : 0];
  }

  // A copy with only the first tensor of each list.
  Call OnePosition() const {
    Call copy{op, on, needed, used, written};
    copy.may_widen = may_widen;
    for (int p = 0; p < param_count(); ++p) {
      copy.arguments[p] = arguments[p];
      copy.arguments[p].first_tensor = copy.tensors.size();
      if (arguments[p].tensor_count == 0) continue;
      copy.arguments[p].tensor_count = 1;
      copy.tensors.push_back(tensor(p, 0));
    }
    return copy;
  }

  std::span<const TensorView> leaders() const { return tensors_of(op->sorts.leader()); }

  // Sets `on`, and works out what follows from it.
  void Settle(ParamMask given);

  bool is_on(int p) const { return (on >> p & 1U) != 0; }
  bool needs(int p) const { return (needed >> p & 1U) != 0; }
  bool uses_tensors_of(int p) const { return (used >> p & 1U) != 0; }
  bool writes(int p) const { return (written >> p & 1U) != 0; }
};

// Names an argument in a message: "lr", or "grads[3]".
struct ArgumentName {
  const Param& param;
  size_t position = 0;
};

inline void Append(std::string& text, const ArgumentName& name) {
  text += name.param.name;
  if (name.param.kind == Param::Kind::kTensorList || name.param.kind == Param::Kind::kScalarList) {
    text += '[' + std::to_string(name.position) + ']';
  }
}

}  // namespace opsnn
