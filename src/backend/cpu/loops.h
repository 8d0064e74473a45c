// The boundary between portable code and the code in isa/, which is built per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/isa.h"
#include "engine/operator.h"

namespace opsnn::cpu {

// The loops in isa/ have no tails: they take whole cache lines' worth of elements. A multiple of
// kLoopStep is that in every dtype.
inline constexpr int kCacheLine = 64;
inline constexpr int64_t kLoopStep = 32;

struct LoopArguments {
  std::byte* data[kMaxStreams];  // Contiguous, by slot.
  int64_t count;
  const double* coefficients;
  const Operator* op;
  ParamMask on;
  bool prefetch;
};

using Loop = void (*)(const LoopArguments&);

struct Loops {
  // Null if the operator does not take that dtype.
  Loop (*find)(int operator_index, DType dtype);
  // Between a 16-bit dtype and fp32.
  void (*widen)(DType dtype, const std::byte* from, std::byte* to, int64_t count);
  void (*narrow)(DType dtype, const std::byte* from, std::byte* to, int64_t count);
};

// clang-format off
namespace avx512 { extern const Loops kLoops; }
namespace avx2 { extern const Loops kLoops; }
namespace neon { extern const Loops kLoops; }
namespace baseline { extern const Loops kLoops; }
// clang-format on

inline const Loops& LoopsFor([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx512) return avx512::kLoops;
  if (isa == Isa::kAvx2) return avx2::kLoops;
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return neon::kLoops;
#endif
  return baseline::kLoops;
}

}  // namespace opsnn::cpu
