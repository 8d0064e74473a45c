// Winograd's transforms along one axis. Include inside the target region only.
//
// Filters and gradients are polynomials, which are evaluated at a few points. Inputs take the
// transpose of the interpolation, and results that of an evaluation. The interpolation's divisors
// are put off to the very end, as one kDivisor for each axis. Every constant here is thus exact,
// and so are results on small integers.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

HWY_INLINE F32 MulAdd(float factor, F32 x, F32 addend) { return MulAdd(F32(factor), x, addend); }

// F(2, 3), at 0, 1, -1 and infinity.
struct SmallTile {
  static constexpr int kSide = 2, kPoints = 4;
  static constexpr float kDivisor = 2;
  // The most that each point's sum counts in an output.
  static constexpr float kOutputWeights[] = {2, 1, 1, 2};

  static HWY_INLINE void Inputs(const F32 (&x)[4], F32 (&v)[4]) {
    v[0] = x[0] - x[2];
    v[1] = x[1] + x[2];
    v[2] = x[2] - x[1];
    v[3] = x[3] - x[1];
  }

  static HWY_INLINE void Filters(const F32 (&w)[3], F32 (&u)[4]) {
    const F32 even = w[0] + w[2];
    u[0] = w[0];
    u[1] = even + w[1];
    u[2] = even - w[1];
    u[3] = w[2];
  }

  static HWY_INLINE void Outputs(const F32 (&m)[4], F32 (&y)[2]) {
    y[0] = MulAdd(2, m[0], m[1] + m[2]);
    y[1] = MulAdd(2, m[3], m[1] - m[2]);
  }
};

// F(4, 3) and F(3, 4), at 0, 1, -1, 1/2, -2 and infinity. These points lose less than the usual 2
// and -2 do. What the inputs have in common goes to the point 1 alone, so a large mean does no
// harm.
struct LargeTile {
  static constexpr int kSide = 4, kPoints = 6;
  static constexpr float kDivisor = 15;
  static constexpr float kOutputWeights[] = {15, 5, 5, 4, 8, 15};
  static constexpr float kFilterWeights[] = {15, 5, 5, 2, 4, 15};

  static HWY_INLINE void Inputs(const F32 (&x)[6], F32 (&v)[6]) {
    const F32 rise[] = {x[2] - x[0], x[3] - x[1], x[4] - x[2], x[5] - x[3]};
    const F32 even = MulAdd(1.5F, x[3], rise[2]), odd = MulAdd(1.5F, x[2], rise[1]);
    v[0] = MulAdd(1.5F, rise[1], rise[2] - rise[0]);
    v[1] = even + odd;
    v[2] = even - odd;
    v[3] = MulAdd(2, rise[1], rise[2]);
    v[4] = MulAdd(-0.5F, rise[1], rise[2]);
    v[5] = MulAdd(1.5F, rise[2], rise[3] - rise[1]);
  }

  static HWY_INLINE void Filters(const F32 (&w)[3], F32 (&u)[6]) {
    const F32 even = w[0] + w[2];
    u[0] = w[0];
    u[1] = even + w[1];
    u[2] = even - w[1];
    u[3] = MulAdd(2, MulAdd(2, w[0], w[1]), w[2]);
    u[4] = MulAdd(-2, MulAdd(-2, w[2], w[1]), w[0]);
    u[5] = w[2];
  }

  static HWY_INLINE void Outputs(const F32 (&m)[6], F32 (&y)[4]) {
    const F32 even = m[1] - m[2], odd = F32(5) * (m[1] + m[2]);
    y[0] = MulAdd(15, m[0], MulAdd(5, even, MulAdd(-4, m[3], m[4])));
    y[1] = MulAdd(-2, m[3] + m[4], odd);
    y[2] = MulAdd(5, even, -MulAdd(-4, m[4], m[3]));
    y[3] = MulAdd(15, m[5], MulAdd(-8, m[4], MulAdd(-0.5F, m[3], odd)));
  }

  static HWY_INLINE void Gradients(const F32 (&dy)[4], F32 (&u)[6]) {
    const F32 even = dy[0] + dy[2], odd = dy[1] + dy[3];
    u[0] = dy[0];
    u[1] = even + odd;
    u[2] = even - odd;
    u[3] = MulAdd(4, MulAdd(2, dy[0], dy[1]), MulAdd(2, dy[2], dy[3]));
    u[4] = MulAdd(4, MulAdd(-2, dy[3], dy[2]), MulAdd(-2, dy[1], dy[0]));
    u[5] = dy[3];
  }

  static HWY_INLINE void FilterGradients(const F32 (&m)[6], F32 (&dw)[3]) {
    const F32 even = F32(5) * (m[1] - m[2]);
    dw[0] = MulAdd(15, m[0], MulAdd(-2, m[3], even + m[4]));
    dw[1] = MulAdd(5, m[1] + m[2], -MulAdd(2, m[4], m[3]));
    dw[2] = MulAdd(15, m[5], MulAdd(4, m[4], MulAdd(-0.5F, m[3], even)));
  }
};

// Transforms the columns of a square and then its rows. It calls load(i, j) once for each element,
// and take(i, row) for each row of the result.
template <int kFrom, int kTo, void kTransform(const F32 (&)[kFrom], F32 (&)[kTo]), class Load,
          class Take>
HWY_INLINE void TransformSquare(const Load& load, const Take& take) {
  F32 halfway[kTo][kFrom];
#pragma GCC unroll 6
  for (int j = 0; j < kFrom; ++j) {
    F32 column[kFrom], transformed[kTo];
#pragma GCC unroll 6
    for (int i = 0; i < kFrom; ++i) column[i] = load(i, j);
    kTransform(column, transformed);
#pragma GCC unroll 6
    for (int i = 0; i < kTo; ++i) halfway[i][j] = transformed[i];
  }
#pragma GCC unroll 6
  for (int i = 0; i < kTo; ++i) {
    F32 row[kTo];
    kTransform(halfway[i], row);
    take(i, row);
  }
}

}  // namespace opsnn::cpu::OPSNN_ISA
