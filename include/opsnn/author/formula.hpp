// Operators that are a formula for one element.
#ifndef OPSNN_AUTHOR_FORMULA_HPP_
#define OPSNN_AUTHOR_FORMULA_HPP_

#include "opsnn/author/operator.hpp"

namespace opsnn::author {

// The formula takes a float for each parameter, in order, and a float& for each output; it must not
// throw. The reference is a function of the same form in double, written independently: it is what
// `opsnn check` believes.
template <class Formula, class... Args>
void AddFormula(const Definition& definition, Formula formula, void (*reference)(Args...)) {
  struct Code {
    Formula formula;
    void (*reference)(Args...);
  };
  opsnnOperator op{};
  op.formula = [](void* user, void* const* columns, int64_t length) {
    detail::ForEachRow<float, Args...>(static_cast<Code*>(user)->formula, columns, length,
                                       std::index_sequence_for<Args...>());
  };
  detail::Register(definition, op, Code{std::move(formula), reference}, reference);
}

}  // namespace opsnn::author

#endif  // OPSNN_AUTHOR_FORMULA_HPP_
