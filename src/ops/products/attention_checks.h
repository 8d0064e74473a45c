// What every attention operator asks of its heads.
#pragma once

#include "engine/arguments.h"
#include "engine/attention.h"

namespace opsnn::ops::attention {

struct HeadSizes {
  int64_t batch, heads, positions, features;
};

// The workspace grows with both.
inline void ExpectWithinLimits(std::string_view argument, const HeadSizes& x) {
  constexpr int64_t kMostFeatures = 1 << 16, kMostPositions = int64_t{1} << 32;
  if (x.features > kMostFeatures) {
    Refuse(argument, ": expected at most ", kMostFeatures, " features in a head, given ",
           x.features);
  }
  if (x.positions > kMostPositions) {
    Refuse(argument, ": expected at most ", kMostPositions, " positions, given ", x.positions);
  }
}

inline void ExpectGroups(std::string_view argument, int64_t heads, int64_t key_heads) {
  if (key_heads > 0 ? heads % key_heads == 0 : heads == 0) return;
  Refuse(argument, ": expected a number of heads that divides the query's ", heads, ", given ",
         key_heads);
}

// The sizes of a problem. The rest is left to fill in.
inline AttentionInputs InputsOf(const HeadSizes& query, const HeadSizes& value) {
  return {.batch = query.batch,
          .key_heads = value.heads,
          .group = value.heads > 0 ? query.heads / value.heads : 0,
          .queries = query.positions,
          .keys = value.positions,
          .features = query.features,
          .value_features = value.features};
}

// Empty tensors may have axes of any length, which must not become work.
bool WritesNothing(const auto& a) {
  for (const int p : ParamsIn(a.call().written & a.call().used)) {
    if (a.call().tensor(p, 0).size > 0) return false;
  }
  return true;
}

DType ResultDType(const auto& a) {
  return Promote(a.tensor("query").dtype, Promote(a.tensor("key").dtype, a.tensor("value").dtype));
}

}  // namespace opsnn::ops::attention
