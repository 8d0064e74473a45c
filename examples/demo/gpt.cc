#include "gpt.h"

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_cross_entropy_loss.h"
#include "aclnnop/aclnn_cross_entropy_loss_grad.h"
#include "aclnnop/aclnn_embedding.h"
#include "aclnnop/aclnn_embedding_dense_backward.h"
#include "aclnnop/aclnn_fill_scalar.h"
#include "aclnnop/aclnn_reduce_sum.h"

namespace opsnn::demo {
namespace {

constexpr int64_t kNoIndex = -100;

std::vector<Block> MakeBlocks(Parameters& parameters) {
  std::vector<Block> blocks;
  blocks.reserve(kLayers);
  for (int layer = 0; layer < kLayers; ++layer) blocks.emplace_back(parameters);
  return blocks;
}

}  // namespace

Block::Block(Parameters& parameters)
    : stream_(parameters.stream()),
      first_norm_(parameters, kTokens, kWidth),
      attention_(parameters, kBatch, kLength, kWidth, kHeads),
      second_norm_(parameters, kTokens, kWidth),
      feed_forward_(parameters, kTokens, kWidth),
      halfway_({kTokens, kWidth}),
      y_({kTokens, kWidth}) {}

const Tensor& Block::Forward(const Tensor& x) {
  ACLNN(stream_, Add, x, attention_.Forward(first_norm_.Forward(x)), Number(1), halfway_);
  ACLNN(stream_, Add, halfway_, feed_forward_.Forward(second_norm_.Forward(halfway_)), Number(1),
        y_);
  return y_;
}

void Block::Backward(const Tensor& x, const Tensor& gradient) {
  const Tensor& dfed = feed_forward_.Backward(second_norm_.y(), gradient);
  ACLNN(stream_, InplaceAdd, gradient, second_norm_.Backward(halfway_, dfed), Number(1));
  const Tensor& dattended = attention_.Backward(first_norm_.y(), gradient);
  ACLNN(stream_, InplaceAdd, gradient, first_norm_.Backward(x, dattended), Number(1));
}

Gpt::Gpt(Stream& stream)
    : stream_(stream),
      parameters_(stream),
      bytes_(parameters_.Random({kVocabulary, kWidth})),
      positions_(parameters_.Random({kLength, kWidth})),
      blocks_(MakeBlocks(parameters_)),
      norm_(parameters_, kTokens, kWidth),
      head_(parameters_, kTokens, kWidth, kVocabulary),
      inputs_({kTokens}, ACL_INT64),
      targets_({kTokens}, ACL_INT64),
      embedded_({kTokens, kWidth}),
      log_odds_({kTokens, kVocabulary}),
      dlogits_({kTokens, kVocabulary}),
      loss_({1}),
      dloss_({1}) {
  ACLNN(stream_, InplaceFillScalar, dloss_, Number(1));
}

const Tensor& Gpt::Forward(const Batch& batch) {
  stream_.Synchronize();  // Earlier work may still be reading the last batch.
  inputs_.Upload(batch.inputs.data());
  targets_.Upload(batch.targets.data());

  ACLNN(stream_, Embedding, bytes_.value, inputs_, embedded_);
  ACLNN(stream_, InplaceAdd, embedded_.Reshaped({kBatch, kLength, kWidth}), positions_.value,
        Number(1));
  const Tensor* x = &embedded_;
  for (Block& block : blocks_) x = &block.Forward(*x);
  ACLNN(stream_, CrossEntropyLoss, head_.Forward(norm_.Forward(*x)), targets_, /*weight=*/nullptr,
        "mean", kNoIndex, /*smoothing=*/0.0, /*zScale=*/0.0, /*wantZ=*/false, loss_, log_odds_,
        /*zLoss=*/nullptr, /*lse=*/nullptr);
  return loss_;
}

void Gpt::Backward() {
  ACLNN(stream_, CrossEntropyLossGrad, dloss_, log_odds_, targets_, /*weight=*/nullptr,
        /*dzLoss=*/nullptr, /*lse=*/nullptr, "mean", kNoIndex, /*smoothing=*/0.0, /*zScale=*/0.0,
        dlogits_);
  const Tensor& gradient = norm_.Backward(blocks_.back().y(), head_.Backward(norm_.y(), dlogits_));
  for (int layer = kLayers - 1; layer >= 0; --layer) {
    blocks_[layer].Backward(layer > 0 ? blocks_[layer - 1].y() : embedded_, gradient);
  }
  ACLNN(stream_, ReduceSum, gradient.Reshaped({kBatch, kLength, kWidth}), Ints({0}),
        /*keepDim=*/false, ACL_FLOAT, positions_.gradient);
  ACLNN(stream_, EmbeddingDenseBackward, gradient, inputs_, kVocabulary, /*paddingIdx=*/-1,
        /*scaleByFreq=*/false, bytes_.gradient);
}

}  // namespace opsnn::demo
