#include "ops/elementwise/composed_activations.h"
#include "ops/elementwise/foreach_functions.h"
#include "ops/elementwise/kinked_activations.h"
#include "ops/elementwise/quantization.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::elementwise;

using Composites = OperatorList<AddRelu, Glu, GluBackward, LogSigmoidForward, LogSigmoidBackward,
                                Prelu, PreluBackward, NanToNum, FakeQuantPerTensorAffineCachemask,
                                FakeQuantPerChannelAffineCachemask, Quantize>;

template <class... Ops>
using TwinsOf = OperatorList<Inplace<Ops>...>;

using Twins = TwinsOf<Neg, FloorOf, CeilOf, Frac, RoundDecimals, NanToNum, Exp2Of, Expm1Of, Log1pOf,
                      Log2Of, Log10Of, TanOf, SincOf, AsinOf, AcosOf, AtanOf, SinhOf, CoshOf,
                      TanhOf, AsinhOf, AcoshOf, AtanhOf, ErfOf, ErfcOf, ErfinvOf, AddRelu, Celu,
                      Elu, Hardsigmoid, Hardswish, Hardtanh, LeakyRelu, Mish, SigmoidOf, Threshold>;

constexpr auto kOperators =
    RecordsOf(Roundings() + TranscendentalFormulas() + KinkedActivations() + SmoothActivations() +
              ForeachFunctions() + Composites() + Twins());

}  // namespace

constinit const Family families::kUnary = {"elementwise", kOperators, {}};

}  // namespace opsnn
