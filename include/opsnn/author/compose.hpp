// Operators that are written in the values of value.hpp.
#ifndef OPSNN_AUTHOR_COMPOSE_HPP_
#define OPSNN_AUTHOR_COMPOSE_HPP_

#include <functional>
#include <utility>

#include "opsnn/author/operator.hpp"
#include "opsnn/author/value.hpp"

namespace opsnn::author {
namespace detail {

// What a composite's function takes for one parameter.
template <class Taken>
decltype(auto) As(Value& value) {
  if constexpr (std::is_arithmetic_v<Taken>) {
    return static_cast<Taken>(value.number().value());
  } else {
    return (value);
  }
}

template <class Reference>
struct ComposedCode {
  std::function<void(Value*)> compose;  // Takes a value for each parameter.
  std::vector<opsnnParam> params;
  Reference reference;

  static const char* Run(void* user, opsnnComposer* current, const opsnnOperand* given) {
    // A node that is a composite itself is composed while it is added.
    opsnnComposer* const outer = std::exchange(composer, current);
    const char* failure = Failure([&] { static_cast<ComposedCode*>(user)->Compose(given); });
    composer = outer;
    return failure;
  }

  void Compose(const opsnnOperand* given) const {
    std::vector<Value> values(params.size());
    for (size_t p = 0; p < params.size(); ++p) {
      if (params[p].role == OPSNN_ROLE_INPUT) values[p] = Value::WithId(given[p].integers[0]);
      if (params[p].role == OPSNN_ROLE_NUMBER) values[p] = given[p].number;
    }
    compose(values.data());
    for (size_t p = 0; p < params.size(); ++p) {
      if (params[p].role != OPSNN_ROLE_OUTPUT || (values[p].id() < 0 && !values[p].number()))
        continue;
      const Operand result(values[p]);
      const opsnnOperand plain = result.get();
      Check(opsnnComposerSetOutput(composer, p, &plain));
    }
  }
};

template <class... Taken, class Function, class Reference, size_t... k>
void AddComposed(const Definition& definition, Function function, Reference reference,
                 std::index_sequence<k...> /*places*/) {
  using Code = ComposedCode<Reference>;
  static constexpr opsnnBodies kBodies = {&Code::Run};
  opsnnOperator op{};
  op.bodies = &kBodies;
  const auto compose = [function](Value* values) { function(As<Taken>(values[k])...); };
  Register(definition, op, Code{compose, definition.params, reference}, reference);
}

template <class Taken>
constexpr bool Suits(opsnnParamRole role) {
  if (std::is_arithmetic_v<Taken>) return role == OPSNN_ROLE_NUMBER;
  return std::is_same_v<Taken, Value&> == (role == OPSNN_ROLE_OUTPUT);
}

template <class... Taken, class Reference>
void AddComposite(const Definition& definition, std::function<void(Taken...)> compose,
                  Reference reference) {
  size_t p = 0;
  if (sizeof...(Taken) != definition.params.size() ||
      (!Suits<Taken>(definition.params[p++].role) || ...)) {
    throw std::invalid_argument(std::string(definition.name != nullptr ? definition.name : "") +
                                ": compose: expected a Value for each input, a double for each "
                                "number and a Value& for each output, in the order of params");
  }
  AddComposed<Taken...>(definition, std::move(compose), reference,
                        std::index_sequence_for<Taken...>());
}

}  // namespace detail

// The formula takes a Value for each parameter, in order, and a reference for each output:
//   [](auto g, auto u, auto& y) { y = g * Sigmoid(g) * u; }
// It runs while a call is planned. Its operations become the steps of one pass over the elements,
// in fp32, on the library's own vector code. The reference is as for AddFormula.
template <class Formula, class... Args>
void AddVectorFormula(const Definition& definition, Formula formula, void (*reference)(Args...)) {
  static_assert((std::is_same_v<std::remove_reference_t<Args>, double> && ...),
                "a formula's reference takes a double for each parameter");
  detail::AddComposed<std::conditional_t<true, Value, Args>...>(
      definition, std::move(formula), reference, std::index_sequence_for<Args...>());
}

// `compose` takes a Value for each input, a double for each number and a Value& for each output. It
// may branch on shapes and numbers, and throw to refuse a call. Outputs that the definition's
// `shapes` leaves out get theirs from the nodes.
template <class Compose, class... Args>
void AddComposite(const Definition& definition, Compose compose, void (*reference)(Args...)) {
  detail::AddComposite(definition, std::function(std::move(compose)), reference);
}

}  // namespace opsnn::author

#endif  // OPSNN_AUTHOR_COMPOSE_HPP_
