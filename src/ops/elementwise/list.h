// The elementwise formulas. Each header ends with the list of its own, whose name ends in Formulas:
// the build finds it by that, and compiles its loops apart from the others'.
#pragma once

#include "ops/elementwise/activation_parts.h"
#include "ops/elementwise/activations.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary_functions.h"
#include "ops/elementwise/comparison.h"
#include "ops/elementwise/foreach.h"
#include "ops/elementwise/foreach_binary.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/loss_gradients.h"
#include "ops/elementwise/losses.h"
#include "ops/elementwise/parts.h"
#include "ops/elementwise/quotients.h"
#include "ops/elementwise/rounding.h"
#include "ops/elementwise/selection.h"
#include "ops/elementwise/transcendental.h"
#include "ops/movement/formulas.h"

namespace opsnn::ops::elementwise {

using ListedGroups =
    OperatorList<ArithmeticFormulas, FunctionFormulas, SelectionFormulas, ComparisonFormulas,
                 LogicFormulas, ActivationFormulas, LossGradientFormulas, ForeachFormulas>;
using UnaryGroups =
    OperatorList<RoundingFormulas, TranscendentalFormulas, FurtherActivationFormulas>;
using BinaryGroups = OperatorList<QuotientFormulas, BinaryFunctionFormulas, ForeachBinaryFormulas>;
// Also those that are operators of another family, or parts of operators.
using Groups = decltype(ListedGroups() + UnaryGroups() + BinaryGroups() +
                        OperatorList<PartFormulas, LossFormulas, movement::CopyFormulas>());

template <class... Lists>
auto Joined(OperatorList<Lists...>) -> decltype((Lists() + ...));

using Listed = decltype(Joined(ListedGroups()));
using Formulas = Compiled<decltype(Joined(Groups()))>;  // Each back end compiles them all.

template <class... Ops>
consteval bool HaveCode(OperatorList<Ops...>) {
  return ((PlaceAmong<typename CodeOwner<Ops>::Type>(Formulas()) >= 0) && ...);
}
static_assert(HaveCode(ForeachFormulas()), "the formula of a foreach form must be in a list too");

}  // namespace opsnn::ops::elementwise
