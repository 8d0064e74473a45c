// The ways from 16-bit tensors, and from programs, into a formula's loop over fp32.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <utility>

#include "backend/cpu/programs/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/programs_instruction.h"
#include "backend/cpu/isa/shared_loop.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int64_t kTileElements = 256;

HWY_INLINE bool Has(uint32_t slots, int slot) { return (slots >> slot & 1U) != 0; }

HWY_INLINE void SetUpOneRow(LoopArguments& arguments, const double* coefficients, ParamMask on) {
  arguments.coefficients = coefficients;
  arguments.on = on;
  arguments.prefetch = arguments.streams = false;
  arguments.repeated = 0;
  arguments.rows = 1;
}

// The lanes keep the order that Storage gives them, which is the same for every operand.
template <DType kDType>
void RunWidenedFrom(const SharedLoop& shared, const LoopArguments& arguments) {
  using Memory = Storage<kDType>;
  constexpr int64_t kStep = Memory::kVectors * F32::kLanes;
  F32 tiles[kMostSharedSlots][kTileElements / F32::kLanes];
  LoopArguments wide;
  SetUpOneRow(wide, arguments.coefficients, arguments.on);
  wide.repeated = arguments.repeated;
  for (int k = 0; k < shared.slots; ++k) wide.data[k] = reinterpret_cast<std::byte*>(tiles[k]);

  for (int64_t row = 0; row < arguments.rows; ++row) {
    const auto row_of = [&](int k) {
      return arguments.data[k] + (row > 0 ? row * arguments.pitches[k] : 0);
    };
    for (int64_t first = 0; first < arguments.count; first += wide.count) {
      first = HWY_MIN(first, arguments.count - kLoopStep);
      const int64_t count = HWY_MIN(kTileElements, (arguments.count - first) & -kLoopStep);
      for (int k = 0; k < shared.slots; ++k) {
        if (!Has(shared.reads, k)) continue;
        const bool repeats = Has(arguments.repeated, k);
        const std::byte* const from = row_of(k) + (repeats ? 0 : 2 * first);
        F32* to = tiles[k];
        for (int64_t i = 0, end = repeats ? kLoopStep : count; i < end; i += kStep) {
          Memory::Load(from + 2 * i, to);
          to += Memory::kVectors;
        }
      }
      wide.count = count;
      shared.loop(wide);
      for (int k = 0; k < shared.slots; ++k) {
        if (!Has(shared.writes, k)) continue;
        std::byte* const to = row_of(k) + 2 * first;
        const F32* from = tiles[k];
        for (int64_t i = 0; i < count; i += kStep) {
          Memory::Store(from, to + 2 * i);
          from += Memory::kVectors;
        }
      }
    }
  }
}

}  // namespace

void RunWidened(const SharedLoop& shared, DType dtype, const LoopArguments& arguments) {
  if (dtype == kFloat16) return RunWidenedFrom<kFloat16>(shared, arguments);
  RunWidenedFrom<kBfloat16>(shared, arguments);
}

void RunOnBlock(const SharedLoop& shared, int held, F32* accumulator,
                const Instruction& instruction, const Place* places, int64_t block) {
  constexpr int kVectors = kBlockElements / F32::kLanes;
  // A block of single lanes is shorter than the cache line that a loop takes.
  constexpr int kPadded = HWY_MAX(kBlockElements, kCacheLine / 4) / F32::kLanes;
  F32 tiles[kMostSharedSlots][kPadded];
  double coefficients[kMaxCoefficients];
  for (int k = 0; k < shared.coefficients; ++k) coefficients[k] = instruction.coefficients[k];
  LoopArguments arguments;
  SetUpOneRow(arguments, coefficients, instruction.on);
  arguments.count = int64_t{kPadded} * F32::kLanes;

  for (int k = 0; k < shared.slots; ++k) {
    arguments.data[k] = reinterpret_cast<std::byte*>(tiles[k]);
    if (!Has(shared.reads, k)) continue;
    for (int i = kVectors; i < kPadded; ++i) tiles[k][i] = F32(0);
    if (k == held) {
      for (int i = 0; i < kVectors; ++i) tiles[k][i] = accumulator[i];
    } else {
      Cursor<kFloat32> from(*places++, block);
      for (int i = 0; i < kVectors; ++i) tiles[k][i] = from.Read();
    }
  }
  shared.loop(arguments);
  const int first_result = __builtin_ctz(shared.writes);
  for (int i = 0; i < kVectors; ++i) accumulator[i] = tiles[first_result][i];
  for (int k = first_result + 1; k < shared.slots; ++k) {
    if (!Has(shared.writes, k)) continue;
    Cursor<kFloat32> to(*places++, block);
    for (int i = 0; i < kVectors; ++i) StoreVec(tiles[k][i], to.Next());
  }
}

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
