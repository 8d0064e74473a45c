// The epilogue that most convolutions have, which the loops apply before they store their sums.
#pragma once

#include <optional>

#include "backend/cpu/convolution/image_block.h"
#include "engine/program.h"

namespace opsnn::cpu {

// A program that is a Finish, and gives the same bits as one.
class FinishProgram {
 public:
  // `images` are the program's tensors in six axes, the output last.
  static std::optional<FinishProgram> Match(const PointwiseProgram& program,
                                            std::span<const TensorView> images);

  // For the sums from one channel on, which go to `out`, a place in the output.
  Finish At(std::span<const TensorView> tensors, int64_t channel, const std::byte* out) const;

  bool has_residual() const { return residual_ >= 0; }

 private:
  int scale_ = -1, shift_ = -1, residual_ = -1;  // Among the tensors.
  Finish finish_ = {};
};

}  // namespace opsnn::cpu
