// The loops of attention_loops.h.
#include <hwy/highway.h>

#include <cmath>
#include <type_traits>

#include "backend/cpu/products/attention_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/vec.h"
#include "math/elementary.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

using V = Vec<float>;
constexpr int64_t kLanes = V::kLanes;

HWY_INLINE V Load(const float* from) { return hn::LoadU(V::Tag(), from); }
HWY_INLINE void Store(V x, float* to) { hn::StoreU(x.raw, V::Tag(), to); }

// A vector of a row that has `left` more scores, filled up with -inf.
HWY_INLINE V LoadScores(const float* from, int64_t left) {
  return left >= kLanes ? Load(from)
                        : Select(hn::FirstN(V::Tag(), left), Load(from), V(-kInfinity));
}

int64_t Visible(const float* scores, int64_t keys) {
  for (int64_t j = (keys - 1) & -kLanes; j >= 0; j -= kLanes) {
    if (hn::AllTrue(V::Tag(), LoadScores(scores + j, keys - j) == V(-kInfinity))) continue;
    return j + kLanes < keys ? j + kLanes : keys;
  }
  return 0;
}

void Weigh(float* scores, int64_t keys, RunningSoftmax& softmax, float* sums, int64_t features) {
  // NaN is passed over here, and shows in the weights.
  V top(softmax.highest);
  for (int64_t j = 0; j < keys; j += kLanes) {
    const V x = LoadScores(scores + j, keys - j);
    top = Select(top < x, x, top);
  }
  const float highest = LargestLane(top);
  const V shift(highest > -kInfinity ? highest : 0);

  if (highest > softmax.highest) {
    const V factor = ExpOfBounded(V(softmax.highest) - shift);
    for (int64_t j = 0; j < features; j += kLanes) Store(factor * Load(sums + j), sums + j);
    softmax = {highest, softmax.total * hn::GetLane(factor.raw)};
  }
  V total(0);
  for (int64_t j = 0; j < keys; j += kLanes) {
    const V weights = ExpOfBounded(LoadScores(scores + j, keys - j) - shift);
    Store(weights, scores + j);
    total = total + weights;
  }
  softmax.total += hn::GetLane(hn::SumOfLanes(V::Tag(), total.raw));
}

}  // namespace

constinit const AttentionLoops kAttentionLoops = {&Visible, &Weigh};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
