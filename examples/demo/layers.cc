#include "layers.h"

#include <cmath>
#include <utility>

namespace opsnn::demo {
namespace {

constexpr int kKeepDtype = 0;  // The products' cubeMathType.
constexpr int kNoIndex = -100;

}  // namespace

Value Layers::Embedding(Value tokens, int64_t vocabulary, int64_t width) {
  const int64_t batch = tokens.shape()[0], length = tokens.shape()[1];
  const Parameter table = NewParameter({vocabulary, width}), places = NewParameter({length, width});
  tape_.emplace_back([=, this](Value dy) {
    const Value by_place = dy.Reshaped({batch, length, width});
    graph_.Add("ReduceSum", {by_place, Ints({0}), /*keepDim=*/false, ACL_FLOAT, Gradient(places)});
    graph_.Add("EmbeddingDenseBackward", {by_place, tokens, vocabulary, /*paddingIdx=*/-1,
                                          /*scaleByFreq=*/false, Gradient(table)});
    return dy;  // Tokens have no gradient.
  });
  const Value rows = graph_.Result("Embedding", {Weight(table), tokens});
  return graph_.Result("Add", {rows, Weight(places), Scalar(1)}).Reshaped({batch * length, width});
}

Value Layers::Linear(Value x, int64_t outputs) {
  const Parameter weight = NewParameter({x.shape()[1], outputs}), bias = NewParameter({outputs}, 0);
  tape_.emplace_back([=, this](Value dy) {
    graph_.Add("ReduceSum", {dy, Ints({0}), /*keepDim=*/false, ACL_FLOAT, Gradient(bias)});
    ProductInto(Gradient(weight), x.Transposed(0, 1), dy);
    return Product(dy, Weight(weight).Transposed(0, 1));
  });
  return graph_.Result("Addmm", {Weight(bias), x, Weight(weight), Scalar(1), Scalar(1)},
                       {kKeepDtype});
}

Value Layers::LayerNorm(Value x) {
  const Shape row = {x.shape()[1]};
  const Parameter weight = NewParameter(row, 1), bias = NewParameter(row, 0);
  const Value mean = graph_.Temporary(), rstd = graph_.Temporary();
  tape_.emplace_back([=, this](Value dy) {
    return graph_.Result(
        "LayerNormBackward",
        {dy, x, Ints(row), mean, rstd, Weight(weight), Weight(bias), Flags({true, true, true})},
        {Gradient(weight), Gradient(bias)});
  });
  return graph_.Result("LayerNorm", {x, Ints(row), Weight(weight), Weight(bias), /*eps=*/1e-5},
                       {mean, rstd});
}

Value Layers::Gelu(Value x) {
  tape_.emplace_back([=, this](Value dy) {
    return graph_.Result("GeluBackwardV2", {dy, x, "tanh"});
  });
  return graph_.Result("GeluV2", {x, /*approximate=*/1});
}

Value Layers::Attention(Value qkv, int64_t heads, Value mask) {
  const int64_t tokens = qkv.shape()[0], width = qkv.shape()[1] / 3, length = mask.shape()[0];
  // Part `which` of each row, as [batch, head, position, feature].
  const auto by_head = [=](Value rows, int64_t which = 0) {
    return rows.Reshaped({tokens / length, length, rows.shape()[1] / width, heads, width / heads})
        .Selected(2, which)
        .Transposed(1, 2);
  };
  const Value q = by_head(qkv, 0), k = by_head(qkv, 1), v = by_head(qkv, 2);
  const Argument scale = Scalar(1 / std::sqrt(q.shape()[3]));
  const Value scores = graph_.Result("Add", {mask, Product(q, k.Transposed(2, 3)), scale});
  const Value odds = graph_.Result("Softmax", {scores, /*dim=*/-1});
  const Value mixed = graph_.Declare(OPSNN_GRAPH_TEMPORARY, {tokens, width});
  ProductInto(by_head(mixed), odds, v);

  tape_.emplace_back([=, this](Value dy) {
    const Value dmixed = by_head(dy), dqkv = graph_.Declare(OPSNN_GRAPH_TEMPORARY, qkv.shape());
    ProductInto(by_head(dqkv, 2), odds.Transposed(2, 3), dmixed);
    // SoftmaxBackward is linear, so the scale may come first, where it joins the product's store.
    const Value dodds = graph_.Result("Muls", {Product(dmixed, v.Transposed(2, 3)), scale});
    const Value dscores = graph_.Result("SoftmaxBackward", {dodds, odds, /*dim=*/-1});
    ProductInto(by_head(dqkv, 0), dscores, k);
    ProductInto(by_head(dqkv, 1), dscores.Transposed(2, 3), q);
    return dqkv;
  });
  return mixed;
}

Value Layers::Residual(Value x, const std::function<Value()>& branch) {
  Tape outer = std::exchange(tape_, {});
  const Value y = graph_.Result("Add", {x, branch(), Scalar(1)});
  outer.emplace_back([this, inner = tape_](Value dy) {
    return graph_.Result("Add", {dy, Unwind(inner, dy), Scalar(1)});
  });
  tape_ = std::move(outer);
  return y;
}

void Layers::CrossEntropy(Value logits, Value targets, Value loss, Value log_odds) {
  graph_.Add("CrossEntropyLoss", {logits, targets, /*weight=*/nullptr, "mean", kNoIndex,
                                  /*smoothing=*/0.0, /*zScale=*/0.0, /*wantZ=*/false, loss,
                                  log_odds, /*zLoss=*/nullptr, /*lse=*/nullptr});
  tape_.emplace_back([=, this](Value dy) {
    return graph_.Result("CrossEntropyLossGrad",
                         {dy, log_odds, targets, /*weight=*/nullptr, /*dzLoss=*/nullptr,
                          /*lse=*/nullptr, "mean", kNoIndex, /*smoothing=*/0.0, /*zScale=*/0.0});
  });
}

void Layers::Backward(Value gradients) {
  gradients_ = gradients;
  Unwind(tape_, graph_.Constant({1}, {1}));
}

Value Layers::Unwind(const Tape& tape, Value dy) {
  for (size_t layer = tape.size(); layer-- > 0;) dy = tape[layer](dy);
  return dy;
}

Parameter Layers::NewParameter(const Shape& shape, std::optional<double> initial) {
  parameters_.push_back({shape, weights_used_, initial});
  weights_used_ += ElementCount(shape);
  return parameters_.back();
}

Value Layers::Product(Value a, Value b) { return graph_.Result("Matmul", {a, b}, {kKeepDtype}); }

void Layers::ProductInto(Value out, Value a, Value b) {
  graph_.Add("Matmul", {a, b, out, kKeepDtype});
}

}  // namespace opsnn::demo
