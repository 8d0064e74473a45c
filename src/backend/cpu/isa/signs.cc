// Neg and Abs on the bits of float16 and bfloat16.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <concepts>
#include <utility>

#include "backend/cpu/stream/sign_loops.h"
#include "core/error.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/stream_loop.h"
#include "ops/elementwise/arithmetic.h"

namespace opsnn::cpu::OPSNN_ISA {

using Halves = Vec<uint16_t>;

template <>
struct Storage<kUint16> : PlainStorage<uint16_t> {};

// StreamLoop names it for alarms, which these formulas lack.
HWY_INLINE Mask<uint16_t> IsNan(Halves /*x*/) { return Halves(0) == Halves(1); }

namespace {

using namespace ops::elementwise;

struct FlipSign : Neg {
  static HWY_INLINE void Apply(const auto& /*c*/, Halves x, Halves& out) {
    out = x + Halves(0x8000);
  }
};

struct ClearSign : AbsOf {
  static HWY_INLINE void Apply(const auto& /*c*/, Halves x, Halves& out) {
    out = x & Halves(0x7fff);
  }
};

Loop Find(uint64_t formula_key, DType dtype) {
  if (dtype != kFloat16 && dtype != kBfloat16) return nullptr;
  if (formula_key == kFormulaKey<Neg>) return &StreamLoop<FlipSign, kUint16>::Run;
  return formula_key == kFormulaKey<AbsOf> ? &StreamLoop<ClearSign, kUint16>::Run : nullptr;
}

}  // namespace

constinit const LoopFinder kSignLoops = &Find;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
