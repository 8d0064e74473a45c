// The mathematics of the LSTM and GRU cells. `unit` reads and writes the slots of
// engine/cell_operands.h. An output may lie where an input does, so all reads come first.
// Templates only: compiled per instruction set.
#pragma once

#include "engine/cell_operands.h"
#include "math/elementary.h"

namespace opsnn::cells {

template <class Unit>
[[gnu::always_inline]] inline auto InputTerm(const Unit& unit, int gate) {
  return unit[Forward::kInputTerms + gate] + unit[Forward::kInputBiases + gate];
}

template <class Unit>
[[gnu::always_inline]] inline auto HiddenTerm(const Unit& unit, int gate) {
  return unit[Forward::kHiddenTerms + gate] + unit[Forward::kHiddenBiases + gate];
}

struct Lstm : Forward {
  template <class V, class Unit>
  [[gnu::always_inline]] static void Apply(const Unit& unit) {
    const V i = Sigmoid(InputTerm(unit, 0) + HiddenTerm(unit, 0));
    const V f = Sigmoid(InputTerm(unit, 1) + HiddenTerm(unit, 1));
    const V g = Tanh(InputTerm(unit, 2) + HiddenTerm(unit, 2));
    const V o = Sigmoid(InputTerm(unit, 3) + HiddenTerm(unit, 3));
    const V c = MulAdd(f, unit[kState], i * g), tanh_c = Tanh(c);
    unit.Set(kActivations, i, f, g, o);
    unit.Set(kH, o * tanh_c, c, tanh_c);
  }
};

struct Gru : Forward {
  template <class V, class Unit>
  [[gnu::always_inline]] static void Apply(const Unit& unit) {
    const V r = Sigmoid(InputTerm(unit, 0) + HiddenTerm(unit, 0));
    const V z = Sigmoid(InputTerm(unit, 1) + HiddenTerm(unit, 1));
    const V hidden = HiddenTerm(unit, 2), n = Tanh(MulAdd(r, hidden, InputTerm(unit, 2)));
    const V h = MulAdd(z, unit[kState] - n, n);
    unit.Set(kActivations, r, z, n, hidden);
    unit.Set(kH, h);
  }
};

// The slopes of the sigmoid and of tanh, from their values.
template <class V>
[[gnu::always_inline]] inline V SigmoidSlope(V value) {
  return value * (V(1) - value);
}

template <class V>
[[gnu::always_inline]] inline V TanhSlope(V value) {
  return NegMulAdd(value, value, V(1));
}

struct LstmGradient : Backward {
  template <class V, class Unit>
  [[gnu::always_inline]] static void Apply(const Unit& unit) {
    const V i = unit[kActivations], f = unit[kActivations + 1], g = unit[kActivations + 2],
            o = unit[kActivations + 3], before = unit[kState], tanh_c = Tanh(unit[kC]);
    const V dh = unit[kDy] + unit[kDh], dc = MulAdd(dh * o, TanhSlope(tanh_c), unit[kDc]);
    unit.Set(kDinputTerms, dc * g * SigmoidSlope(i), dc * before * SigmoidSlope(f),
             dc * i * TanhSlope(g), dh * tanh_c * SigmoidSlope(o));
    unit.Set(kDhBefore, V(0), dc * f);
  }
};

struct GruGradient : Backward {
  template <class V, class Unit>
  [[gnu::always_inline]] static void Apply(const Unit& unit) {
    const V r = unit[kActivations], z = unit[kActivations + 1], n = unit[kActivations + 2];
    const V dh = unit[kDy] + unit[kDh], dn = dh * (V(1) - z) * TanhSlope(n);
    const V dr = dn * unit[kActivations + 3] * SigmoidSlope(r);
    const V dz = dh * (unit[kState] - n) * SigmoidSlope(z);
    unit.Set(kDinputTerms, dr, dz, dn);
    unit.Set(kDhiddenTerms, dr, dz, dn * r);
    unit.Set(kDhBefore, dh * z);
  }
};

}  // namespace opsnn::cells
