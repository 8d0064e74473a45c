// The mathematics of the reductions: what each element contributes, and how contributions combine.
// Templates and plain data only: this header is compiled once per instruction set.
#pragma once

#include "engine/formula.h"
#include "engine/reduction.h"
#include "math/elementary.h"

namespace opsnn::ops {

// A reducer overrides what differs from this, and has Map(V parameter, V inputs...).
struct Reducer {
  static constexpr Combine kCombine = Combine::kSum;
  static constexpr int kInputs = 1;
  static constexpr int kOptionalInputs = 0;  // The last ones.
  static constexpr bool kTakesIntegers = false;
  static constexpr bool kCostly = false;  // Too long to be worth unrolling.
  // Scaling the inputs by s scales a term by s to this power. 0 if there is no such rule.
  static constexpr int kDegree = 0;
  static constexpr bool kMayUnderflow = false;  // Terms may vanish where the result would not.
  // The dtypes with vector loops of their own. With none, it is computed in float64.
  static constexpr DTypeSet kVectorised = {kFloat32, kBfloat16};
};

struct SumOfElements : Reducer {
  static constexpr int kDegree = 1;
  static constexpr bool kTakesIntegers = true;
  static constexpr DTypeSet kVectorised = {kFloat32, kBfloat16, kFloat16};
  template <class V>
  static V Map(V /*parameter*/, V x) {
    return x;
  }
};

struct SumOfNumbers : Reducer {
  static constexpr int kDegree = 1;
  template <class V>
  static V Map(V /*parameter*/, V x) {
    return Select(IsNan(x), V(0), x);
  }
};

struct AnyNonzeroNumber : Reducer {
  static constexpr Combine kCombine = Combine::kMax;
  static constexpr DTypeSet kVectorised = {};
  template <class V>
  static V Map(V /*parameter*/, V x) {
    return Select(V(0) < Abs(x), V(1), V(0));
  }
};

struct ProductOfElements : SumOfElements {
  static constexpr Combine kCombine = Combine::kProduct;
  static constexpr DTypeSet kVectorised = {kFloat32};
};

// A negative parameter reverses the order, so that the same loops find minima.
struct LargestElement : SumOfElements {
  static constexpr Combine kCombine = Combine::kMax;
  template <class V>
  static V Map(V parameter, V x) {
    if constexpr (std::is_integral_v<typename V::Lane>) {
      return Select(parameter < V(0), V(-1) - x, x);
    } else {
      return x * Select(parameter < V(0), V(-1), V(1));
    }
  }
};

struct SumOfMagnitudes : Reducer {
  static constexpr int kDegree = 1;
  template <class V>
  static V Map(V /*parameter*/, V x) {
    return Abs(x);
  }
};

struct LargestMagnitude : SumOfMagnitudes {
  static constexpr Combine kCombine = Combine::kMax;
};

struct NegatedLeastMagnitude : Reducer {
  static constexpr Combine kCombine = Combine::kMax;
  static constexpr DTypeSet kVectorised = {};
  template <class V>
  static V Map(V /*parameter*/, V x) {
    return -Abs(x);
  }
};

struct SumOfSquares : Reducer {
  static constexpr int kDegree = 2;
  static constexpr bool kMayUnderflow = true;
  static constexpr DTypeSet kVectorised = {kFloat32, kBfloat16, kFloat16};
  template <class V>
  static V Map(V /*parameter*/, V x) {
    return x * x;
  }
};

struct SumOfPowers : Reducer {
  static constexpr bool kMayUnderflow = true;
  static constexpr DTypeSet kVectorised = {};
  template <class V>
  static V Map(V power, V x) {
    return Pow(Abs(x), power);
  }
};

struct CountOfNonzeros : Reducer {
  static constexpr DTypeSet kVectorised = {};
  template <class V>
  static V Map(V /*parameter*/, V x) {
    return Select(x == V(0), V(0), V(1));
  }
};

struct DotProduct : Reducer {
  static constexpr int kDegree = 2;
  static constexpr int kInputs = 2;
  template <class V>
  static V Map(V /*parameter*/, V x, V y) {
    return x * y;
  }
};

struct SquaredError : Reducer {
  static constexpr int kDegree = 2;
  static constexpr bool kMayUnderflow = true;
  static constexpr int kInputs = 2;
  template <class V>
  static V Map(V /*parameter*/, V x, V target) {
    return (x - target) * (x - target);
  }
};

struct LogisticLoss : Reducer {
  static constexpr int kInputs = 4;
  static constexpr int kOptionalInputs = 2;
  static constexpr bool kCostly = true;
  static constexpr DTypeSet kVectorised = {kFloat32};

  // The two softplus terms share their curved part, and nothing cancels in either tail.
  template <class V>
  static V Map(V /*parameter*/, V x, V target, V weight, V positive_weight) {
    const V curve = Log1pOfNonNegative(ExpOfBounded(-Abs(x)));
    const V if_false = AtLeast(x, V(0)) + curve, if_true = AtLeast(-x, V(0)) + curve;
    return Weighted(
        weight, Weighted(positive_weight * target, if_true) + Weighted(V(1) - target, if_false));
  }
};

using Reducers =
    OperatorList<SumOfElements, LargestElement, SumOfMagnitudes, LargestMagnitude,
                 NegatedLeastMagnitude, SumOfSquares, SumOfPowers, CountOfNonzeros, DotProduct,
                 SquaredError, LogisticLoss, SumOfNumbers, AnyNonzeroNumber, ProductOfElements>;

template <class SomeReducer>
inline constexpr int kReducer = PlaceAmong<SomeReducer>(Reducers());

}  // namespace opsnn::ops
