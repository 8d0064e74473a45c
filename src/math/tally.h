// A lane that counts the arithmetic done on it: a formula run on Scalar<Tally> gives its own FLOPs.
#pragma once

namespace opsnn {

struct Tally {
  Tally() = default;
  explicit Tally(double /*value*/) {}

  static Tally Spend(int flops) {
    spent += flops;
    return {};
  }
  static inline thread_local int spent = 0;
};

inline Tally operator+(Tally, Tally) { return Tally::Spend(1); }
inline Tally operator-(Tally, Tally) { return Tally::Spend(1); }
inline Tally operator*(Tally, Tally) { return Tally::Spend(1); }
inline Tally operator/(Tally, Tally) { return Tally::Spend(1); }
inline Tally sqrt(Tally) { return Tally::Spend(1); }
inline Tally fma(Tally, Tally, Tally) { return Tally::Spend(2); }

// As many as the fp32 polynomials take, roughly.
inline Tally exp(Tally) { return Tally::Spend(20); }
inline Tally expm1(Tally) { return Tally::Spend(30); }
inline Tally log(Tally) { return Tally::Spend(25); }
inline Tally tanh(Tally) { return Tally::Spend(35); }
inline Tally erfc(Tally) { return Tally::Spend(25); }
inline Tally sin(Tally) { return Tally::Spend(25); }
inline Tally cos(Tally) { return Tally::Spend(25); }
inline Tally pow(Tally, Tally) { return Tally::Spend(45); }

// By convention signs and comparisons are free.
inline Tally operator-(Tally) { return {}; }
inline Tally abs(Tally) { return {}; }
inline bool isnan(Tally) { return false; }
inline bool operator<(Tally, Tally) { return false; }
inline bool operator==(Tally, Tally) { return false; }

}  // namespace opsnn
