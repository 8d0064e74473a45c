// Steps a range of one list position, on the calling thread.
#pragma once

#include <optional>

#include "backend/cpu/steps/loops.h"
#include "engine/stream_layout.h"

namespace opsnn::cpu {

// The loops that one pass over a list position takes.
struct StepRoute {
  StepRoute(const Call& call, const StepRule& rule, const StepLoops& loops, Passes pass,
            size_t position);

  Passes pass;
  StepCodecs codecs;
  StepLoop fused;  // For these very codecs. May be null.
  StepLoop plain;  // For blocks that have been decoded.
};

// Whole blocks of contiguous operands go through the fused loop. Any other block is gathered and
// decoded into tiles, which gives the same bits.
class StepPiece {
 public:
  // `arguments` lacks the operands and the range. Its noise has the number of the position's first
  // element, which is not 0 if that is a tile of a larger tensor. The position must not be empty.
  StepPiece(const Call& call, const StepRule& rule, const StepLoops& loops, const StepRoute& route,
            size_t position, const StepArguments& arguments);

  // `first` starts a block.
  void Run(int64_t first, int64_t count, double* squares);

 private:
  static constexpr int kCompanion = kStepOperands;

  // An operand, or the weights' companion.
  struct Source {
    Stream stream;
    std::byte* data = nullptr;  // Null if it is not in use.
    int size = 0;
    bool contiguous = true;
    std::byte* offsets = nullptr;
  };

  void RunBlock(int64_t first, int64_t count);
  StepOperand OperandAt(int k, int64_t first, std::byte* const* data) const;
  std::byte* Address(int k, int64_t first) const;
  void Gather(int k, int64_t first, int64_t count);
  void Scatter(int k, int64_t first, int64_t count);

  alignas(kCacheLine) std::byte packed_[kStepOperands + 1][kStateBlock * sizeof(double)];
  alignas(kCacheLine) float tiles_[kStepOperands][kStateBlock];
  const StepLoops& loops_;
  const StepRoute& route_;
  StepArguments arguments_;
  int64_t origin_;
  Source sources_[kStepOperands + 1];
  std::optional<StreamLayout> layout_;
  bool contiguous_ = true;
};

}  // namespace opsnn::cpu
