// The vector loops of grid sampling. Everything has the dtype of the arithmetic.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/sampling.h"

namespace opsnn::cpu {

// The loops take this many points at a time.
inline constexpr int kPointsTogether = 64;

// In bytes.
struct ChannelSteps {
  int64_t pixel, channel;
};

// Some points of one image, and some of its channels.
struct SamplingBlock {
  SamplingRule rule;
  int axes;
  int32_t sizes[3];  // In the order of a point's coordinates: width first.
  int64_t points, channels;
  const std::byte* grid;  // Dense, as is dgrid.
  std::byte* dgrid;
  std::byte* image;  // x, or the sums of dx.
  std::byte* values;
  ChannelSteps in_image, in_values;
  bool by_vectors;  // The channels are neighbours in both, and those of the image fill a vector.
};

struct SamplingKernels {
  int lanes;
  void (*sample)(const SamplingBlock& block);         // Writes the values.
  void (*spread)(const SamplingBlock& block);         // Adds them to the image, point by point.
  void (*differentiate)(const SamplingBlock& block);  // Writes dgrid. It needs all the channels.
};

struct SamplingLoops {
  SamplingKernels fp32, fp64;
};
OPSNN_PER_ISA(SamplingLoops, kSamplingLoops, SamplingLoopsFor)

}  // namespace opsnn::cpu
