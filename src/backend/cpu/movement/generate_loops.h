// The vector loops behind generated values.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/generate.h"

namespace opsnn::cpu {

// A stream's words come in groups: the first words of 16 counters, then their second words, and so
// on. That suits vectors of every width. A counter is (its number, the stream's offset).
inline constexpr int64_t kCountersPerGroup = 16;
inline constexpr int64_t kWordsPerGroup = 4 * kCountersPerGroup;

// Bit b of the 32-bit word w of a mask's 64 bytes comes from the stream's word 16 b + w.
inline constexpr int64_t kWordsPerMaskLine = 32 * kCountersPerGroup;

struct GenerateLoops {
  // start + (first + k) * step, worked out in float64 and stored as that or as fp32.
  void (*ramp)(double start, double step, int64_t first, int count, DType dtype, std::byte* to);

  // These take whole groups. All but the first turn words into fp32, in place.
  void (*words)(RandomStream stream, int64_t first, int64_t count, std::byte* to);
  void (*uniform)(float from, float width, float least, float most, int64_t count, std::byte* data);
  void (*gaussian)(float mean, float deviation, int64_t count, std::byte* data);
  void (*exponential)(float mean, float least, int64_t count, std::byte* data);

  // One line of a mask. A word below the threshold gives 0.
  void (*mask_line)(const std::byte* words, uint32_t threshold, std::byte* to);

  // 1 for each byte that is above the threshold, and 0 for the others. Takes whole groups.
  void (*above)(const std::byte* bytes, uint8_t threshold, int64_t count, std::byte* to);

  // A multiple of 32 elements, of any floating-point dtype but float64.
  void (*dropout)(DType dtype, const std::byte* x, const std::byte* mask, float scale,
                  int64_t count, std::byte* out);
};
OPSNN_PER_ISA(GenerateLoops, kGenerateLoops, GenerateLoopsFor)

}  // namespace opsnn::cpu
