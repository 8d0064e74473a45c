// A byte-level language model in plain C++: the last few bytes are embedded, pass through one ReLU
// layer and give a softmax over the next byte. Training uses float; the gradient check uses double.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

namespace opsnn::demo {

constexpr int kAlphabet = 256, kContext = 8, kEmbedding = 16, kHidden = 192;

struct Example {
  std::array<uint8_t, kContext> context;
  uint8_t next;
};

template <class Real>
struct Matrix {
  int rows, columns;
  std::vector<Real> values;

  Matrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(rows * columns) {}
  Real* operator[](int row) { return &values[row * columns]; }
  const Real* operator[](int row) const { return &values[row * columns]; }
};

// A model's tensors. Its gradients and each of Adam's moments have the same shapes.
template <class Real>
struct Parameters {
  Matrix<Real> embedding{kAlphabet, kEmbedding};
  Matrix<Real> hidden_weight{kContext * kEmbedding, kHidden}, hidden_bias{1, kHidden};
  Matrix<Real> output_weight{kHidden, kAlphabet}, output_bias{1, kAlphabet};

  auto all() {
    return std::array{&embedding, &hidden_weight, &hidden_bias, &output_weight, &output_bias};
  }

  static Parameters Random(std::mt19937& random) {
    Parameters model;
    const auto fill = [&](Matrix<Real>& matrix, double deviation) {
      std::normal_distribution<Real> draw(0, deviation);
      for (Real& value : matrix.values) value = draw(random);
    };
    fill(model.embedding, 0.5);
    fill(model.hidden_weight, 1 / std::sqrt(kContext * kEmbedding));
    fill(model.output_weight, 0.01);  // so that training starts from even odds
    return model;
  }
};

// y += factor * x. ReLU makes most factors zero.
template <class Real>
void AddScaled(Real* y, Real factor, const Real* x, int count) {
  if (factor == 0) return;
#pragma omp simd
  for (int i = 0; i < count; ++i) y[i] += factor * x[i];
}

template <class Real>
Matrix<Real> Affine(const Matrix<Real>& x, const Matrix<Real>& weight, const Matrix<Real>& bias) {
  Matrix<Real> y(x.rows, weight.columns);
#pragma omp parallel for if (x.rows > 1)
  for (int n = 0; n < x.rows; ++n) {
    std::copy_n(bias[0], y.columns, y[n]);
    for (int k = 0; k < x.columns; ++k) AddScaled(y[n], x[n][k], weight[k], y.columns);
  }
  return y;
}

// Adds to the gradients of the weight and the bias, and returns that of x. When x came out of a
// ReLU, the result is the gradient before it.
template <class Real>
Matrix<Real> AffineBackward(const Matrix<Real>& x, bool after_relu, const Matrix<Real>& weight,
                            const Matrix<Real>& dy, Matrix<Real>& dweight, Matrix<Real>& dbias) {
  Matrix<Real> dx(x.rows, x.columns);
#pragma omp parallel for
  for (int k = 0; k < x.columns; ++k) {
    for (int n = 0; n < x.rows; ++n) {
      if (after_relu && x[n][k] == 0) continue;
      AddScaled(dweight[k], x[n][k], dy[n], dy.columns);
      dx[n][k] = std::transform_reduce(dy[n], dy[n] + dy.columns, weight[k], Real{0});
    }
  }
  for (int n = 0; n < x.rows; ++n) AddScaled(dbias[0], Real{1}, dy[n], dy.columns);
  return dx;
}

// The model applied to a batch, with what the backward pass needs.
template <class Real>
class ForwardPass {
 public:
  ForwardPass(const Parameters<Real>& model, std::span<const Example> batch)
      : model_(model), batch_(batch), input_(batch.size(), kContext * kEmbedding) {
    for (int n = 0; n < input_.rows; ++n) {
      for (int c = 0; c < kContext; ++c) {
        std::copy_n(model.embedding[batch[n].context[c]], kEmbedding, input_[n] + c * kEmbedding);
      }
    }
    hidden_ = Affine(input_, model.hidden_weight, model.hidden_bias);
    for (Real& value : hidden_.values) value = std::max(value, Real{0});
    odds_ = Affine(hidden_, model.output_weight, model.output_bias);
    for (int n = 0; n < odds_.rows; ++n) Softmax({odds_[n], kAlphabet});
  }

  // The probability of each next byte.
  std::span<const Real> odds(int example) const { return {odds_[example], kAlphabet}; }

  // The mean cross-entropy, in nats.
  double Loss() const {
    double sum = 0;
    for (int n = 0; n < odds_.rows; ++n) sum -= std::log(odds_[n][batch_[n].next]);
    return sum / odds_.rows;
  }

  // Overwrites `grads` with the gradient of Loss().
  void Backward(Parameters<Real>& grads) const {
    for (Matrix<Real>* grad : grads.all()) std::fill(grad->values.begin(), grad->values.end(), 0);
    Matrix<Real> dlogits = odds_;
    for (int n = 0; n < dlogits.rows; ++n) dlogits[n][batch_[n].next] -= 1;
    for (Real& value : dlogits.values) value /= dlogits.rows;
    const Matrix<Real> dhidden = AffineBackward(hidden_, true, model_.output_weight, dlogits,
                                                grads.output_weight, grads.output_bias);
    const Matrix<Real> dinput = AffineBackward(input_, false, model_.hidden_weight, dhidden,
                                               grads.hidden_weight, grads.hidden_bias);
    for (int n = 0; n < dinput.rows; ++n) {
      for (int c = 0; c < kContext; ++c) {
        AddScaled(grads.embedding[batch_[n].context[c]], Real{1}, dinput[n] + c * kEmbedding,
                  kEmbedding);
      }
    }
  }

 private:
  // The floor keeps the loss finite, and slow subnormal numbers out of the backward pass.
  static void Softmax(std::span<Real> row) {
    const Real top = *std::max_element(row.begin(), row.end());
    Real sum = 0;
    for (Real& value : row) sum += value = std::exp(std::max(value - top, Real{-40}));
    for (Real& value : row) value /= sum;
  }

  const Parameters<Real>& model_;
  std::span<const Example> batch_;
  Matrix<Real> input_, hidden_{0, 0}, odds_{0, 0};
};

}  // namespace opsnn::demo
