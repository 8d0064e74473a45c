// A small GPT-2 over bytes, for batches of one fixed shape.
#pragma once

#include "layers.h"

namespace opsnn::demo {

inline constexpr int64_t kVocabulary = 256;
inline constexpr int64_t kBatch = 16;
inline constexpr int64_t kLength = 64;
inline constexpr int64_t kTokens = kBatch * kLength;
inline constexpr int64_t kWidth = 128;
inline constexpr int64_t kHeads = 4;
inline constexpr int64_t kLayers = 3;

constexpr int64_t WeightCount(int64_t layers = kLayers) {
  const int64_t block = (12 * kWidth + 13) * kWidth, head = (kWidth + 1) * kVocabulary;
  return (kVocabulary + kLength + 2) * kWidth + layers * block + head;
}

// kBatch rows of kLength bytes each, and the byte that follows each of those.
struct Batch {
  std::vector<int64_t> inputs;
  std::vector<int64_t> targets;
};

// Forward, backward, clipping and AdamW. It is not compiled yet.
Graph TrainingStep(int64_t layers = kLayers);

// Compiles its graphs once. Both functions return the mean loss, in nats.
class Gpt {
 public:
  explicit Gpt(const Device& device);

  float Step(const Batch& batch, double lr);
  float Evaluate(const Batch& batch);

  // After Evaluate, the log-probability of each byte that may follow a row.
  std::vector<float> NextLogOdds(int64_t row) const {
    return log_odds_.Download(((row + 1) * kLength - 1) * kVocabulary, kVocabulary);
  }
  const Buffer& weights() const { return weights_; }
  const Buffer& gradients() const { return gradients_; }  // Of the last step, clipped.
  const Buffer& workspace() const { return workspace_; }

 private:
  float Run(const Graph& graph, const Batch& batch, std::initializer_list<void*> further);

  static constexpr size_t kBytes = WeightCount() * sizeof(float);

  const Device& device_;
  Graph training_ = TrainingStep(), evaluation_;
  int steps_ = 0;
  Buffer weights_{kBytes}, gradients_{kBytes}, moments_{kBytes}, squares_{kBytes};
  Buffer inputs_{kTokens * sizeof(int64_t)}, targets_{kTokens * sizeof(int64_t)};
  Buffer loss_{sizeof(float)}, log_odds_{kTokens * kVocabulary * sizeof(float)};
  Buffer schedule_{3 * sizeof(float)}, workspace_;
};

}  // namespace opsnn::demo
