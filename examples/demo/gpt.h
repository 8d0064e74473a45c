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

// kBatch rows of kLength bytes each, and the byte that follows each of those.
struct Batch {
  std::vector<int64_t> inputs;
  std::vector<int64_t> targets;
};

class Block {
 public:
  explicit Block(Parameters& parameters);
  const Tensor& Forward(const Tensor& x);
  // Turns the gradient of the output into that of x, in place.
  void Backward(const Tensor& x, const Tensor& gradient);
  const Tensor& y() const { return y_; }

 private:
  Stream& stream_;
  LayerNorm first_norm_;
  Attention attention_;
  LayerNorm second_norm_;
  FeedForward feed_forward_;
  Tensor halfway_, y_;
};

class Gpt {
 public:
  explicit Gpt(Stream& stream);

  // Returns the mean loss, in nats.
  const Tensor& Forward(const Batch& batch);
  // The gradient of that loss for every parameter.
  void Backward();

  const std::vector<Parameter>& parameters() const { return parameters_.all(); }
  // After Forward, as [batch, position, byte].
  Tensor LogProbabilities() const { return log_odds_.Reshaped({kBatch, kLength, kVocabulary}); }

 private:
  Stream& stream_;
  Parameters parameters_;
  Parameter bytes_, positions_;
  std::vector<Block> blocks_;
  LayerNorm norm_;
  Linear head_;
  Tensor inputs_, targets_, embedded_, log_odds_, dlogits_, loss_, dloss_;
};

}  // namespace opsnn::demo
