// Puts the calling thread's floating-point unit in a known mode, and restores the caller's mode,
// status flags included, on leaving the scope.
#pragma once

#include <cfenv>
#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace opsnn {

enum class Subnormals { kKeep, kFlush };

// Rounds to nearest even and traps nothing.
class FloatMode {
 public:
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

#if defined(__x86_64__)
  explicit FloatMode(Subnormals subnormals) : saved_(_mm_getcsr()) {
    constexpr unsigned kFlags = 0x3f, kMaskAll = 0x1f80, kFlushInputsAndResults = 0x8040;
    _mm_setcsr((saved_ & kFlags) | kMaskAll |
               (subnormals == Subnormals::kFlush ? kFlushInputsAndResults : 0));
  }
  ~FloatMode() { _mm_setcsr(saved_); }

  // Whether this thread's arithmetic may have overflowed since it last asked, which costs the loops
  // nothing. Call it within a FloatMode, and not in the function that does the arithmetic.
  static bool TakeOverflow() {
    const unsigned status = _mm_getcsr();
    if ((status & _MM_EXCEPT_OVERFLOW) == 0) return false;
    _mm_setcsr(status & ~_MM_EXCEPT_OVERFLOW);
    return true;
  }

 private:
  unsigned saved_;
#else
  explicit FloatMode([[maybe_unused]] Subnormals subnormals) {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
#if defined(__aarch64__)
    constexpr uint64_t kFlushToZero = 1 << 24;
    if (subnormals == Subnormals::kFlush) asm volatile("msr fpcr, %0" : : "r"(kFlushToZero));
#endif
  }
  ~FloatMode() { std::fesetenv(&saved_); }

  static bool TakeOverflow() {
    if (std::fetestexcept(FE_OVERFLOW) == 0) return false;
    std::feclearexcept(FE_OVERFLOW);
    return true;
  }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace opsnn
