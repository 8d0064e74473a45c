// An operator as the rest of the library sees it, and one call of it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/definition.h"
#include "core/tensor.h"

struct opsnnOperator;

namespace opsnn {

inline constexpr int kMaxStreams = 16;
inline constexpr int kMaxCoefficients = 12;

// Bit k says whether parameter k is on: true, not zero, or given tensors.
using ParamMask = uint32_t;
static_assert(kMaxParams <= 32);

struct Operator : Definition {
  // Turns the numbers of a call, indexed by parameter, into the formula's coefficients.
  void (*prepare)(const double* numbers, double* coefficients);

  // Of a built-in operator: its arithmetic per element, and its place in the catalog, by which a
  // back end finds the compiled formula.
  int (*count_flops)(ParamMask on);
  int index;

  // Of a plug-in's: the code that it brought.
  const opsnnOperator* plugin = nullptr;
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
    DType scalar_dtype;
  };

  const Operator* op;
  ParamMask on = 0;
  Argument arguments[kMaxParams];
  std::vector<TensorView> tensors;

  int param_count() const { return static_cast<int>(op->params.size()); }
  const Param& param(int p) const { return op->params[p]; }

  std::span<const TensorView> tensors_of(int p) const {
    return {tensors.data() + arguments[p].first_tensor, arguments[p].tensor_count};
  }
  std::span<TensorView> tensors_of(int p) {
    return {tensors.data() + arguments[p].first_tensor, arguments[p].tensor_count};
  }

  // A list has a tensor for each position; a lone tensor serves all positions.
  const TensorView& tensor(int p, size_t position) const {
    return tensors_of(p)[param(p).kind == Param::Kind::kTensorList ? position : 0];
  }

  // A copy with only the first tensor of each list.
  Call OnePosition() const {
    Call copy{op, on};
    for (int p = 0; p < param_count(); ++p) {
      copy.arguments[p] = arguments[p];
      copy.arguments[p].first_tensor = copy.tensors.size();
      if (arguments[p].tensor_count == 0) continue;
      copy.arguments[p].tensor_count = 1;
      copy.tensors.push_back(tensor(p, 0));
    }
    return copy;
  }

  bool needs(int p) const {
    return !param(p).optional || (param(p).used_if.index >= 0 && Holds(param(p).used_if, on));
  }
  bool uses_tensors_of(int p) const {
    return arguments[p].tensor_count > 0 && Holds(param(p).used_if, on);
  }
  bool writes(int p) const {
    return param(p).writes && uses_tensors_of(p) && Holds(param(p).written_if, on);
  }
};

// Names an argument in a message: "lr", or "grads[3]".
struct ArgumentName {
  const Param& param;
  size_t position = 0;
};

inline void Append(std::string& text, const ArgumentName& name) {
  text += name.param.name;
  if (name.param.kind == Param::Kind::kTensorList) {
    text += '[' + std::to_string(name.position) + ']';
  }
}

}  // namespace opsnn
