// The engine of operators that are other operators applied to views of their arguments.
#pragma once

#include <initializer_list>

#include "engine/operator.h"

namespace opsnn {

class Composition {
 public:
  static constexpr std::string_view kEngine = "composition";

  // A tensor, or a number for any other parameter.
  struct Value {
    Value(const TensorView& view) : tensor(&view) {}
    Value(double given) : number(given) {}
    const TensorView* tensor = nullptr;
    double number = 0;
  };

  // Steps run in order. Their addresses go unchecked: the operator answers for those.
  Composition& Then(const Operator& op, std::initializer_list<Value> arguments);

  std::span<const Call> steps() const { return steps_; }

 private:
  std::vector<Call> steps_;
};

}  // namespace opsnn
