// The layers of a transformer. Each owns its outputs, and takes a row for each token. Backward
// takes the input that Forward had, overwrites the weights' gradients, and returns the input's.
#pragma once

#include "stream.h"

namespace opsnn::demo {

struct Parameter {
  Tensor value;
  Tensor gradient;
};

// Makes a model's parameters, and lists them for the optimizer.
class Parameters {
 public:
  explicit Parameters(Stream& stream) : stream_(stream) {}

  Parameter Random(const Shape& shape);
  Parameter Filled(const Shape& shape, double value);

  Stream& stream() const { return stream_; }
  const std::vector<Parameter>& all() const { return all_; }

 private:
  Stream& stream_;
  std::vector<Parameter> all_;
};

class Linear {
 public:
  Linear(Parameters& parameters, int64_t tokens, int64_t inputs, int64_t outputs);
  const Tensor& Forward(const Tensor& x);
  const Tensor& Backward(const Tensor& x, const Tensor& dy);
  const Tensor& y() const { return y_; }

 private:
  Stream& stream_;
  Parameter weight_, bias_;
  Tensor y_, dx_;
};

class LayerNorm {
 public:
  LayerNorm(Parameters& parameters, int64_t tokens, int64_t width);
  const Tensor& Forward(const Tensor& x);
  const Tensor& Backward(const Tensor& x, const Tensor& dy);
  const Tensor& y() const { return y_; }

 private:
  Stream& stream_;
  Parameter weight_, bias_;
  Tensor y_, mean_, rstd_, dx_;
};

// Causal self-attention.
class Attention {
 public:
  Attention(Parameters& parameters, int64_t batch, int64_t length, int64_t width, int64_t heads);
  const Tensor& Forward(const Tensor& x);
  const Tensor& Backward(const Tensor& x, const Tensor& dy);

 private:
  // Part `which` of a row that has `parts`, as [batch, head, position, feature].
  Tensor Heads(const Tensor& rows, int64_t parts = 1, int64_t which = 0) const;

  Stream& stream_;
  int64_t batch_, length_, heads_, features_;
  Linear in_, out_;
  Tensor mask_, weights_, mixed_, dweights_, dqkv_;
};

class FeedForward {
 public:
  FeedForward(Parameters& parameters, int64_t tokens, int64_t width);
  const Tensor& Forward(const Tensor& x);
  const Tensor& Backward(const Tensor& x, const Tensor& dy);

 private:
  Stream& stream_;
  Linear up_, down_;
  Tensor activated_;
};

}  // namespace opsnn::demo
