// The loops of Muon and Adafactor.
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backend/cpu/steps/matrix_loops.h"
#include "core/host_device.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/storage.h"
#include "math/functions.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// The place of one vector in each array. Only the last may have fewer elements than lanes.
template <class T, bool kWhole>
struct Stretch {
  using V = Vec<T>;
  int64_t first;
  int count;

  HWY_INLINE V Load(const std::byte* array, T padding = 0) const {
    if constexpr (kWhole) return LoadVec<T>(array + first * sizeof(T));
    T lanes[V::kLanes];
    for (int k = 0; k < V::kLanes; ++k) {
      lanes[k] = padding;
      if (k < count) __builtin_memcpy(lanes + k, array + (first + k) * sizeof(T), sizeof(T));
    }
    return hn::LoadU(typename V::Tag(), lanes);
  }

  HWY_INLINE void Store(V x, std::byte* array) const {
    if constexpr (kWhole) return StoreVec(x, array + first * sizeof(T));
    T lanes[V::kLanes];
    hn::StoreU(x.raw, typename V::Tag(), lanes);
    __builtin_memcpy(array + first * sizeof(T), lanes, count * sizeof(T));
  }

  // Rows are too short, and tiles too, for the processor to find the stream by itself.
  HWY_INLINE void Prefetch(const std::byte* array) const {
    __builtin_prefetch(array + first * sizeof(T) + 2048);
  }
};

template <class T, class Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  constexpr int kLanes = Vec<T>::kLanes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Stretch<T, true>{i, kLanes});
  if (i < count) body(Stretch<T, false>{i, static_cast<int>(count - i)});
}

// Each half of a vector has a sum of its own, so that neither waits for the other.
class SumOfSquares {
 public:
  HWY_INLINE SumOfSquares() : sums_{F64(0), F64(0)} {}

  HWY_INLINE void Add(F64 x, int k = 0) { sums_[k] = MulAdd(x, x, sums_[k]); }
  HWY_INLINE void Add(F32 x) {
    const Widened wide(x);
    for (int k = 0; k < Widened::kParts; ++k) Add(wide.parts[k], k);
  }
  HWY_INLINE double Total() const {
    return hn::GetLane(hn::SumOfLanes(F64::Tag(), (sums_[0] + sums_[1]).raw));
  }

 private:
  F64 sums_[2];
};

template <class T>
HWY_INLINE Vec<T> Splat(double x) {
  return Vec<T>(static_cast<T>(x));
}

template <class T>
[[gnu::flatten]] double Momentum(const Averaging& arguments, bool nesterov) {
  const Averaging x = arguments;
  const Vec<T> factor = Splat<T>(x.factor), keep = Splat<T>(x.keep), take = Splat<T>(x.take);
  SumOfSquares squares;
  ForEachVector<T>(x.count, [&](auto at) {
    const Vec<T> g = at.Load(x.gradients) * factor, m = Blend(keep, at.Load(x.averages), take, g);
    const Vec<T> u = nesterov ? Blend(keep, m, take, g) : m;
    at.Store(m, x.averages);
    at.Store(u, x.updates);
    squares.Add(u);
  });
  return squares.Total();
}

template <class T>
[[gnu::flatten]] void Variance(const Averaging& arguments, double least_root) {
  const Averaging x = arguments;
  const Vec<T> factor = Splat<T>(x.factor), keep = Splat<T>(x.keep), take = Splat<T>(x.take);
  const Vec<T> least = Splat<T>(least_root);
  ForEachVector<T>(x.count, [&](auto at) {
    const Vec<T> g = at.Load(x.gradients) * factor;
    const Vec<T> v = BlendSquare(keep, at.Load(x.averages), take, g);
    at.Store(v, x.averages);
    at.Store(g / AtLeast(Sqrt(v), least), x.updates);
  });
}

template <class T>
[[gnu::flatten]] double AddSquares(const std::byte* values, int64_t count, double* columns) {
  constexpr int kSums = 2, kStep = kSums * F64::kLanes;
  SumOfSquares squares;
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    Stretch<T, true>{i}.Prefetch(values);
    for (int k = 0; k < kSums; ++k) {
      const int64_t at = i + int64_t{k} * F64::kLanes;
      const auto lanes =
          hn::LoadU(hn::Rebind<T, F64::Tag>(), reinterpret_cast<const T*>(values + at * sizeof(T)));
      F64 x;
      if constexpr (sizeof(T) == sizeof(double)) {
        x = lanes;
      } else {
        x = hn::PromoteTo(F64::Tag(), lanes);
      }
      squares.Add(x, k);
      hn::StoreU(MulAdd(x, x, F64(hn::LoadU(F64::Tag(), columns + at))).raw, F64::Tag(),
                 columns + at);
    }
  }
  double total = squares.Total();
  for (; i < count; ++i) {
    T value;
    __builtin_memcpy(&value, values + i * sizeof(T), sizeof(T));
    const double square = double{value} * value;
    columns[i] += square;
    total += square;
  }
  return total;
}

// Calls visit(place, weights, updates) for each vector.
template <class T, class Visit>
HWY_INLINE void ForEachUpdate(const Updates x, const Visit& visit) {
  if (x.columns == nullptr) {
    return ForEachVector<T>(x.count,
                            [&](auto at) { visit(at, at.Load(x.weights), at.Load(x.values)); });
  }
  const Vec<T> factor = Splat<T>(x.factor), row = Splat<T>(x.row), most = Splat<T>(x.most);
  ForEachVector<T>(x.count, [&](auto at) {
    at.Prefetch(x.weights);
    at.Prefetch(x.values);
    const Vec<T> scale = AtMost(row * at.Load(x.columns, 1), most);
    visit(at, at.Load(x.weights), at.Load(x.values) * factor * scale);
  });
}

template <class T>
[[gnu::flatten]] Squares SquaresOf(const Updates& x) {
  SumOfSquares weights, updates;
  ForEachUpdate<T>(x, [&](auto /*at*/, Vec<T> p, Vec<T> u) {
    weights.Add(p);
    updates.Add(u);
  });
  return {weights.Total(), updates.Total()};
}

template <class T>
[[gnu::flatten]] void Descend(const Updates& x, double shrink, double rate) {
  const Vec<T> of_weight = Splat<T>(shrink), of_update = Splat<T>(rate);
  std::byte* const weights = x.weights;
  ForEachUpdate<T>(x, [&](auto at, Vec<T> p, Vec<T> u) {
    at.Store(NegMulAdd(of_update, u, p * of_weight), weights);
  });
}

template <class T>
constexpr MatrixStepLoopsOf kLoopsOf = {&Momentum<T>, &Variance<T>, &AddSquares<T>, &SquaresOf<T>,
                                        &Descend<T>};

}  // namespace

constinit const MatrixStepLoops kMatrixStepLoops = {kLoopsOf<float>, kLoopsOf<double>};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
