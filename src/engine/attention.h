// Scaled dot-product attention, in which neighbouring query heads may share a key and value head.
#pragma once

#include <string_view>

#include "engine/matrix.h"
#include "math/element.h"

namespace opsnn {

// A matrix for each head of each batch entry, with a row for each position.
struct Heads {
  Matrix first;
  int64_t batch_stride = 0, head_stride = 0;

  Matrix At(int64_t entry, int64_t head) const {
    return first.Moved(entry * batch_stride + head * head_stride);
  }
};

struct AttentionProblem {
  static constexpr std::string_view kEngine = "attention";

  int64_t batch, key_heads;
  int64_t group;  // Query heads for each key head.
  int64_t queries, keys;
  int64_t features, value_features;
  Heads query, key, value, bias, out;  // The bias, queries x keys, has no data if there is none.
  double scale;

  bool needs_float64() const {
    for (const Heads* heads : {&query, &key, &value, &bias, &out}) {
      if (heads->first.dtype == kFloat64) return true;
    }
    return IsBeyondFloat32(scale);
  }
};

}  // namespace opsnn
