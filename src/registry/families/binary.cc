#include "ops/catalog.h"
#include "ops/elementwise/foreach_binary.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/membership.h"
#include "ops/elementwise/quotients.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::elementwise;

template <class... Ops>
using Twins = OperatorList<Inplace<Ops>...>;

constexpr auto kOperators = RecordsOf(
    QuotientFormulas() + BinaryFunctionFormulas() + ForeachBinaryFormulas() +
    OperatorList<IsInTensorScalar, IsInScalarTensor>() +
    Twins<FloorDivide, FloorDivides, DivMod, DivMods, FmodTensor, FmodScalar, RemainderTensorTensor,
          RemainderTensorScalar, Atan2Of, XLogYScalarOther, Lerp, Lerps, PowTensorScalar,
          PowTensorTensor, ClampMax, ClampMinTensor, ClampMaxTensor>() +
    Twins<EqTensor, EqScalar, NeTensor, NeScalar, LtTensor, LtScalar, LeTensor, LeScalar, GtTensor,
          GtScalar, GeTensor, GeScalar, LogicalAnd, LogicalOr, LogicalNot, BitwiseAndTensor,
          BitwiseAndScalar, BitwiseOrTensor, BitwiseOrScalar, BitwiseXorTensor,
          BitwiseXorScalar>());

}  // namespace

constinit const Family families::kBinary = {"elementwise", kOperators, {}};

}  // namespace opsnn
