// Flushing subnormals for an operator that has an epsilon for each element.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/cpu/stream/piece.h"
#include "core/unaligned.h"
#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

// Short enough for the epsilons to be still in the cache when the loop reads them.
constexpr int64_t kRunElements = 8192;

// Bits is a signed integer as wide as the elements, which are float32 or its upper half. Positive
// floats are ordered like their bits, so either term below is negative for a small or negative one.
template <class Bits>
bool AllAreLarge(const std::byte* epsilons, int64_t count) {
  constexpr auto kLeast =
      static_cast<Bits>((std::bit_cast<int32_t>(static_cast<float>(kLeastEpsilonForFlushing)) >>
                         (32 - 8 * sizeof(Bits))) +
                        1);
  Bits signs = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Bits bits = LoadUnaligned<Bits>(epsilons + i * sizeof(Bits));
    signs |= static_cast<Bits>(bits | (int64_t{bits} - kLeast));
  }
  return signs >= 0;
}

bool IsSubnormal(DType dtype, const std::byte* element) {
  const uint32_t bits = dtype == kFloat32 ? LoadUnaligned<uint32_t>(element)
                                          : uint32_t{LoadUnaligned<uint16_t>(element)} << 16;
  return std::fpclassify(std::bit_cast<float>(bits)) == FP_SUBNORMAL;
}

}  // namespace

bool IsWorthScanningEpsilons(const Call& call, const Settings& settings) {
  constexpr int64_t kMostSamples = 32;
  const ParamSorts& sorts = call.op->sorts;
  if ((sorts.epsilons & sorts.streamed) == 0 || !settings.enabled(Switch::kFlushSubnormals))
    return false;
  for (const int p : ParamsIn(sorts.streamed & sorts.read & call.used)) {
    const TensorView& input = call.tensor(p, 0);
    if (input.dtype == kFloat16) return false;  // Its values and their squares are normal in fp32.
    const int64_t spacing = std::max(kRunElements, input.size / kMostSamples);
    for (int64_t i = 0; i < input.size; i += spacing) {
      if (IsSubnormal(input.dtype, ElementAt(input, i))) return true;
    }
  }
  return false;
}

void RunDenseFlushingWhereSafe(const Piece& piece) {
  const TensorView& epsilons =
      piece.call.tensor(std::countr_zero(piece.call.op->sorts.epsilons), piece.position);
  const auto all_are_large = piece.dtype == kFloat32 ? AllAreLarge<int32_t> : AllAreLarge<int16_t>;
  const auto run = [&](int64_t first, int64_t count, Subnormals subnormals) {
    const FloatMode mode(subnormals);
    Piece part = piece;
    part.first = first;
    part.count = count;
    RunDense(part);
  };
  for (int64_t first = piece.first, end = first + piece.count; first < end; first += kRunElements) {
    const int64_t last = std::min(first + kRunElements, end);
    if (all_are_large(ElementAt(epsilons, first), last - first)) {
      run(first, last - first, Subnormals::kFlush);
      continue;
    }
    // Threads divide the work at blocks, so a decision for each block gives the same bits on any.
    for (int64_t block = first; block < last; block += kCpuBlockElements) {
      const int64_t count = std::min(kCpuBlockElements, last - block);
      const bool safe = all_are_large(ElementAt(epsilons, block), count);
      run(block, count, safe ? Subnormals::kFlush : Subnormals::kKeep);
    }
  }
}

}  // namespace opsnn::cpu
