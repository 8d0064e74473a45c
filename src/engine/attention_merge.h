// The results of attention over several sets of keys, merged into that over all of them.
#pragma once

#include <vector>

#include "engine/attention.h"

namespace opsnn {

struct AttentionMergeProblem {
  static constexpr std::string_view kEngine = "attention_merge";

  // A part has either log_sum or the other two statistics. Here -inf is the log_sum of no keys.
  struct Part {
    Heads out;
    SoftmaxStatistics statistics;
  };

  int64_t batch = 0, heads = 0, queries = 0, features = 0;
  std::vector<Part> parts;
  Part merged;
  // Where the statistics go by sequence: int64s, which say where each one's queries end.
  const TensorView* query_ends = nullptr;
};

}  // namespace opsnn
