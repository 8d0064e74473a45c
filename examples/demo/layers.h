// The layers of a transformer, as nodes of a graph.
#pragma once

#include <optional>

#include "graph.h"

namespace opsnn::demo {

// A slice of the one tensor that holds all weights, and of the one that holds their gradients.
struct Parameter {
  Shape shape;
  int64_t first;
  std::optional<double> initial;  // Random if empty.
};

// Each layer takes a row for each token. It adds its forward nodes at once, and notes on a tape how
// to add its backward ones.
class Layers {
 public:
  Layers(Graph& graph, Value weights) : graph_(graph), weights_(weights) {}

  // Of tokens [batch, position], plus a learned row for each position.
  Value Embedding(Value tokens, int64_t vocabulary, int64_t width);
  Value Linear(Value x, int64_t outputs);
  Value LayerNorm(Value x);
  Value Gelu(Value x);
  // Self-attention over rows of queries, keys and values. The mask is added to the scores.
  Value Attention(Value qkv, int64_t heads, Value mask);
  // x + branch()
  Value Residual(Value x, const std::function<Value()>& branch);
  // Writes the mean loss, and the log-probabilities.
  void CrossEntropy(Value logits, Value targets, Value loss, Value log_odds);

  // Adds the nodes that write the loss's gradient for every parameter.
  void Backward(Value gradients);

  const std::vector<Parameter>& parameters() const { return parameters_; }

 private:
  // From the gradient of a layer's output, writes those of its parameters and returns its input's.
  using Tape = std::vector<std::function<Value(Value dy)>>;
  static Value Unwind(const Tape& tape, Value dy);

  Parameter NewParameter(const Shape& shape, std::optional<double> initial = {});
  Value Weight(const Parameter& p) const { return weights_.Reshaped(p.shape, p.first); }
  Value Gradient(const Parameter& p) const { return gradients_.Reshaped(p.shape, p.first); }

  Value Product(Value a, Value b);
  void ProductInto(Value out, Value a, Value b);

  Graph& graph_;
  Value weights_, gradients_;
  std::vector<Parameter> parameters_;
  int64_t weights_used_ = 0;
  Tape tape_;
};

}  // namespace opsnn::demo
