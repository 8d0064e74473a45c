// The elementwise formulas. Each back end compiles them all.
#pragma once

#include "ops/elementwise/activations.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/comparison.h"
#include "ops/elementwise/foreach.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/loss_gradients.h"
#include "ops/elementwise/parts.h"
#include "ops/elementwise/selection.h"
#include "ops/movement/formulas.h"

namespace opsnn::ops::elementwise {

using Listed =
    OperatorList<Add, Adds, Sub, InplaceSubs, Mul, Muls, Div, Divs, Addcmul, Addcdiv, Neg, AbsOf,
                 Sign, InplaceZero, InplaceFillScalar, ExpOf, LogOf, SqrtOf, Rsqrt, Reciprocal,
                 SinOf, CosOf, PowTensorScalar, PowScalarTensor, InplacePowTensorTensor, Maximum,
                 Minimum, Clamp, ClampMin, InplaceClampMax, SWhere, InplaceMaskedFillScalar,
                 EqTensor, EqScalar, NeTensor, NeScalar, LtTensor, LtScalar, LeTensor, LeScalar,
                 GtTensor, GtScalar, GeTensor, GeScalar, Relu, InplaceThreshold, ThresholdBackward,
                 Gelu, GeluBackward, GeluV2, GeluBackwardV2, Silu, SiluBackward, SigmoidOf,
                 SigmoidBackward, TanhOf, TanhBackward, LeakyRelu, LeakyReluBackward, Hardsigmoid,
                 Hardswish, Elu, Softplus, Softshrink, MseLossBackward,
                 BinaryCrossEntropyWithLogitsBackward, ForeachMulScalarV2, ForeachMulScalar,
                 ForeachAddScalarV2, ForeachAddScalar, ForeachDivScalarV2, ForeachDivScalarList,
                 ForeachAddListV2, ForeachAddList, ForeachAddcmulScalarV2, ForeachAddcmulScalar,
                 ForeachAddcdivScalarV2, ForeachAddcdivScalarList, ForeachSqrt, ForeachZeroInplace,
                 ForeachLerpScalar, ForeachNonFiniteCheckAndUnscale, AmpUpdateScale>;

using Formulas =
    decltype(Listed() + OperatorList<SiluGate, SiluGateBackward, GeluGate, RotatePairs>() +
             movement::Formulas());

}  // namespace opsnn::ops::elementwise
