// The loop of delta_rule_loops.h.
#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <type_traits>

#include "backend/cpu/sequences/delta_rule_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// A few rows share each load of the key and the query, and their sums hide each other's latency.
void AdvanceDeltaRule(const DeltaStep& original) {
  using V = Vec<float>;
  const DeltaStep s = original;
  const V::Tag tag;
  const auto load = [&](const float* from) HWY_ATTR { return V(hn::LoadU(tag, from)); };
  const auto total = [&](V x) HWY_ATTR { return hn::GetLane(hn::SumOfLanes(tag, x.raw)); };
  const V decay(s.decay);
  for (int64_t first = 0; first < s.rows; first += kDeltaRowStep) {
    float* const rows = s.state + first * s.columns;
    V sums[kDeltaRowStep], corrections[kDeltaRowStep];
    for (V& sum : sums) sum = V(0);
    for (int64_t j = 0; j < s.columns; j += V::kLanes) {
      const V key = load(s.key + j);
      for (int r = 0; r < kDeltaRowStep; ++r) {
        sums[r] = MulAdd(load(rows + r * s.columns + j), key, sums[r]);
      }
    }
    for (int r = 0; r < kDeltaRowStep; ++r) {
      corrections[r] = V(s.rate * (s.values[first + r] - s.decay * total(sums[r])));
      sums[r] = V(0);
    }
    for (int64_t j = 0; j < s.columns; j += V::kLanes) {
      const V key = load(s.key + j), query = load(s.query + j);
      for (int r = 0; r < kDeltaRowStep; ++r) {
        float* const at = rows + r * s.columns + j;
        const V updated = MulAdd(corrections[r], key, decay * load(at));
        hn::StoreU(updated.raw, tag, at);
        sums[r] = MulAdd(updated, query, sums[r]);
      }
    }
    for (int r = 0; r < kDeltaRowStep; ++r) s.out[first + r] = s.scale * total(sums[r]);
  }
}

}  // namespace

constinit const DeltaLoop kDeltaLoop = &AdvanceDeltaRule;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
