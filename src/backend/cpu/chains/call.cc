#include "backend/cpu/chains/call.h"

#include "backend/cpu/chains/filters.h"

namespace opsnn::cpu {
namespace {

enum Position { kInputs, kPrologue, kPacked, kResidual, kOut };

constexpr Operator kBareChain = [] {
  Operator op{{.name = "ConvolutionChain", .prefix = "opsnn", .dtypes = kReals}};
  op.infer = [](Call& /*call*/, Outputs /*outputs*/) {};
  return op;
}();

struct ChainLowering : AnyLowering {
  Chain chain;
  Activation prologue_activation;
  std::shared_ptr<const Operator> op;  // Whose lowering it is.
};

const ChainLowering& LoweringOf(const Call& call) {
  return *static_cast<const ChainLowering*>(call.op->lowering);
}

}  // namespace

FusedCall ChainCall(const Chain& chain, const ChainOperands& operands) {
  const auto lowering = std::make_shared<ChainLowering>(
      ChainLowering{{kChainEngine}, chain, operands.prologue.activation});
  std::span<const TensorView> residual;
  if (operands.residual) residual = {&*operands.residual, 1};
  // The output may lie on the residual, unless it holds partial sums before that is read.
  constexpr Param kAdded = Input("residual", "what the last layer adds").Optional();
  const bool is_one_sum = chain.last().depth() <= kMostTaps;
  FusedCall fused =
      Extend({&kBareChain},
             {{Input("inputs", "the first layer's channels").List(), operands.inputs},
              {Input("prologue", "their scale and shift").List(), operands.prologue.vectors},
              {Input("packed", "the layers' constants"), {&operands.packed, 1}},
              {is_one_sum ? kAdded.SafeIfSame() : kAdded, residual},
              {Output("out", "the last layer's result"), {&operands.out, 1}}},
             lowering.get());
  lowering->op = std::move(fused.op);
  fused.op = {lowering, lowering->op.get()};
  return fused;
}

ChainArguments::ChainArguments(const Call& call)
    : chain(LoweringOf(call).chain),
      prologue_activation(LoweringOf(call).prologue_activation),
      inputs(call.tensors_of(kInputs)),
      prologue(call.tensors_of(kPrologue)),
      packed(call.tensor(kPacked, 0).data()),
      residual(call.is_on(kResidual) ? call.tensor(kResidual, 0).data() : nullptr),
      out(call.tensor(kOut, 0)) {}

std::shared_ptr<Task> PlanChain(const Call& call, const Settings& settings, Device& device) {
  const Chain& chain = LoweringOf(call).chain;
  return (chain.opening || chain.spatial ? PlanChainInBands : PlanChainInTiles)(call, settings,
                                                                                device);
}

}  // namespace opsnn::cpu
