// The node that the pass fuse_convolutions makes of a chain, and the kernel that runs it.
#pragma once

#include "backend/device.h"
#include "engine/fused.h"
#include "tiling/chain.h"

namespace opsnn::cpu {

inline constexpr std::string_view kChainEngine = "convolution_chain";

// What a closing layer by itself may do to its input as it reads: activation(x * scale + shift).
struct ChainPrologue {
  std::vector<TensorView> vectors;  // None, the scale, or both. Each is [N, C], along memory.
  Activation activation;            // None, or bounds after a shift.
};

// Images are [N, C, H, W] in fp32. They are channels-last, but for the input of an opening window.
struct ChainOperands {
  // One image, or several whose channels a closing layer by itself reads one after another.
  std::vector<TensorView> inputs;
  ChainPrologue prologue;
  TensorView packed;
  std::optional<TensorView> residual;  // With the strides of `out`.
  TensorView out;                      // In a buffer of its own.
};

FusedCall ChainCall(const Chain& chain, const ChainOperands& operands);

// From one thread's scratch memory to the next one's. Chains follow each other in the same
// workspace, and if their shares begin at the same places, no core has to take its own from
// another's cache.
inline int64_t PitchOfShares(int64_t bytes, int team) {
  return RoundUp(bytes, (int64_t{4} << 20) / std::bit_ceil<uint32_t>(std::max(team, 8)));
}

// The parts of such a call.
struct ChainArguments {
  explicit ChainArguments(const Call& call);

  const Chain& chain;
  const Activation& prologue_activation;
  std::span<const TensorView> inputs, prologue;
  const std::byte *packed, *residual;
  const TensorView& out;
};

Planner PlanChain;
Planner PlanChainInBands, PlanChainInTiles;

}  // namespace opsnn::cpu
