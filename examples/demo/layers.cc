#include "layers.h"

#include <cmath>

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_addmm.h"
#include "aclnnop/aclnn_fill_scalar.h"
#include "aclnnop/aclnn_gelu_backward_v2.h"
#include "aclnnop/aclnn_gelu_v2.h"
#include "aclnnop/aclnn_layer_norm.h"
#include "aclnnop/aclnn_layer_norm_backward.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_normal.h"
#include "aclnnop/aclnn_reduce_sum.h"
#include "aclnnop/aclnn_softmax.h"
#include "aclnnop/aclnn_softmax_backward.h"
#include "aclnnop/aclnn_triu.h"

namespace opsnn::demo {
namespace {

constexpr int8_t kKeepDtype = 0;  // The products' cubeMathType.

}  // namespace

Parameter Parameters::Random(const Shape& shape) {
  const Parameter& made = all_.emplace_back(Parameter{Tensor(shape), Tensor(shape)});
  ACLNN(stream_, InplaceNormal, made.value, 0.F, 0.02F, /*seed=*/std::ssize(all_), /*offset=*/0);
  return made;
}

Parameter Parameters::Filled(const Shape& shape, double value) {
  const Parameter& made = all_.emplace_back(Parameter{Tensor(shape), Tensor(shape)});
  ACLNN(stream_, InplaceFillScalar, made.value, Number(value));
  return made;
}

Linear::Linear(Parameters& parameters, int64_t tokens, int64_t inputs, int64_t outputs)
    : stream_(parameters.stream()),
      weight_(parameters.Random({inputs, outputs})),
      bias_(parameters.Filled({outputs}, 0)),
      y_({tokens, outputs}),
      dx_({tokens, inputs}) {}

const Tensor& Linear::Forward(const Tensor& x) {
  ACLNN(stream_, Addmm, bias_.value, x, weight_.value, Number(1), Number(1), y_, kKeepDtype);
  return y_;
}

const Tensor& Linear::Backward(const Tensor& x, const Tensor& dy) {
  ACLNN(stream_, ReduceSum, dy, Ints({0}), /*keepDim=*/false, ACL_FLOAT, bias_.gradient);
  ACLNN(stream_, Matmul, x.Transposed(0, 1), dy, weight_.gradient, kKeepDtype);
  ACLNN(stream_, Matmul, dy, weight_.value.Transposed(0, 1), dx_, kKeepDtype);
  return dx_;
}

LayerNorm::LayerNorm(Parameters& parameters, int64_t tokens, int64_t width)
    : stream_(parameters.stream()),
      weight_(parameters.Filled({width}, 1)),
      bias_(parameters.Filled({width}, 0)),
      y_({tokens, width}),
      mean_({tokens, 1}),
      rstd_({tokens, 1}),
      dx_({tokens, width}) {}

const Tensor& LayerNorm::Forward(const Tensor& x) {
  ACLNN(stream_, LayerNorm, x, Ints(weight_.value.shape()), weight_.value, bias_.value,
        /*eps=*/1e-5, y_, mean_, rstd_);
  return y_;
}

const Tensor& LayerNorm::Backward(const Tensor& x, const Tensor& dy) {
  ACLNN(stream_, LayerNormBackward, dy, x, Ints(weight_.value.shape()), mean_, rstd_, weight_.value,
        bias_.value, Flags({true, true, true}), dx_, weight_.gradient, bias_.gradient);
  return dx_;
}

Attention::Attention(Parameters& parameters, int64_t batch, int64_t length, int64_t width,
                     int64_t heads)
    : stream_(parameters.stream()),
      batch_(batch),
      length_(length),
      heads_(heads),
      features_(width / heads),
      in_(parameters, batch * length, width, 3 * width),
      out_(parameters, batch * length, width, width),
      mask_({length, length}),
      weights_({batch, heads, length, length}),
      mixed_({batch * length, width}),
      dweights_(weights_.shape()),
      dqkv_({batch * length, 3 * width}) {
  ACLNN(stream_, InplaceFillScalar, mask_, Number(-HUGE_VAL));
  ACLNN(stream_, InplaceTriu, mask_, /*diagonal=*/1);
}

Tensor Attention::Heads(const Tensor& rows, int64_t parts, int64_t which) const {
  return rows.Reshaped({batch_, length_, parts, heads_, features_})
      .Selected(2, which)
      .Transposed(1, 2);
}

const Tensor& Attention::Forward(const Tensor& x) {
  const Tensor& qkv = in_.Forward(x);
  const Tensor q = Heads(qkv, 3, 0), k = Heads(qkv, 3, 1), v = Heads(qkv, 3, 2);
  ACLNN(stream_, Matmul, q, k.Transposed(2, 3), weights_, kKeepDtype);
  ACLNN(stream_, Add, mask_, weights_, Number(1 / std::sqrt(features_)), weights_);
  ACLNN(stream_, Softmax, weights_, /*dim=*/-1, weights_);
  ACLNN(stream_, Matmul, weights_, v, Heads(mixed_), kKeepDtype);
  return out_.Forward(mixed_);
}

const Tensor& Attention::Backward(const Tensor& x, const Tensor& dy) {
  const Tensor dmixed = Heads(out_.Backward(mixed_, dy));
  const Tensor q = Heads(in_.y(), 3, 0), k = Heads(in_.y(), 3, 1), v = Heads(in_.y(), 3, 2);
  ACLNN(stream_, Matmul, weights_.Transposed(2, 3), dmixed, Heads(dqkv_, 3, 2), kKeepDtype);
  ACLNN(stream_, Matmul, dmixed, v.Transposed(2, 3), dweights_, kKeepDtype);
  ACLNN(stream_, SoftmaxBackward, dweights_, weights_, /*dim=*/-1, dweights_);
  ACLNN(stream_, InplaceMuls, dweights_, Number(1 / std::sqrt(features_)));
  ACLNN(stream_, Matmul, dweights_, k, Heads(dqkv_, 3, 0), kKeepDtype);
  ACLNN(stream_, Matmul, dweights_.Transposed(2, 3), q, Heads(dqkv_, 3, 1), kKeepDtype);
  return in_.Backward(x, dqkv_);
}

FeedForward::FeedForward(Parameters& parameters, int64_t tokens, int64_t width)
    : stream_(parameters.stream()),
      up_(parameters, tokens, width, 4 * width),
      down_(parameters, tokens, 4 * width, width),
      activated_({tokens, 4 * width}) {}

const Tensor& FeedForward::Forward(const Tensor& x) {
  ACLNN(stream_, GeluV2, up_.Forward(x), /*approximate=*/1, activated_);
  return down_.Forward(activated_);
}

const Tensor& FeedForward::Backward(const Tensor& x, const Tensor& dy) {
  const Tensor& dhidden = down_.Backward(activated_, dy);
  ACLNN(stream_, GeluBackwardV2, dhidden, up_.y(), "tanh", dhidden);
  return up_.Backward(x, dhidden);
}

}  // namespace opsnn::demo
