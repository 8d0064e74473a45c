// Multiplies one block of a pass's inputs, in the way of the plan's method.
#pragma once

#include <optional>

#include "backend/cpu/convolution/image_block.h"
#include "backend/cpu/convolution/patch_loops.h"

namespace opsnn::cpu {

// What one step multiplies, and where each block lies in its tensor.
struct Blocks {
  Region inputs, pixels, taps;
  ImageBlock input, output, filters;
  int64_t lanes;  // In whole vectors.
  // Of the operand that is read in vectors: from one of the microkernel's panels to the next.
  int64_t panel_stride;
  // Set in the step that starts the outputs off, to a row of biases or to a matrix without data.
  std::optional<Matrix> start;
  // At the first output. Only a step that is both the first and the last may have one.
  std::optional<Finish> finish;
  std::span<const std::byte> upcoming;  // What a later step will read, to prefetch meanwhile.
};

// What stays the same from block to block.
struct BlockProduct {
  const ConvolutionShape& shape;
  const ConvolutionPlan& plan;
  const Stager& stager;
  const GemmKernel& gemm;
  const WindowKernels& kernels;
  const PatchLoops& patches;
  SlideLoop slide;
  // Scratch memory.
  std::byte* columns;
  GemmSegment* segments;
  RowPlace* places;

  // Adds to the outputs, or to the filters if the pass finds those.
  void Multiply(const Blocks& blocks) const;
};

// A right operand of WindowKernels::multiply_lanes that makes it a plain sum.
GemmRight Ones(DType dtype);

}  // namespace opsnn::cpu
