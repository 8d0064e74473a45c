// One attention layer, called the way llama.cpp's back end calls it: float scalars, rank-4 views, a
// float16 cache, a weight tagged FRACTAL_NZ, and a graph that is replayed for each token.
#include <cmath>
#include <deque>

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_cast.h"
#include "aclnnop/aclnn_fused_infer_attention_score_v2.h"
#include "aclnnop/aclnn_index_copy.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_mm.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_rotary_position_embedding.h"
#include "aclnnop/aclnn_softmax.h"
#include "aclnnop/aclnn_trans_matmul_weight.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "support/launch.h"
#include "support/number.h"

namespace opsnn::test {
namespace {

// Two query heads share one key head. The first head's features also serve as key and value.
constexpr int64_t kHeads = 2, kFeatures = 32, kWidth = kHeads * kFeatures, kCache = 5;

Values Wave(int64_t count, double phase, aclDataType dtype) {
  Values values;
  for (int64_t i = 0; i < count; ++i) values.push_back(Round(std::sin(phase + 1.7 * i * i), dtype));
  return values;
}

// The same layer in float64.
class Reference {
 public:
  Values Step(const Values& x, const Values& weight, const Values& cos, const Values& sin) {
    double squares = 0;
    for (const double each : x) squares += each * each;
    Values plain(kWidth), q(kWidth), out(kWidth);
    for (int64_t i = 0; i < kWidth * kWidth; ++i) {
      plain[i / kWidth] += weight[i] * x[i % kWidth] / std::sqrt(squares / kWidth + 1e-5);
    }
    for (int64_t i = 0; i < kWidth; ++i) {
      q[i] =
          plain[i] * cos[i % kFeatures] + (i % 2 == 0 ? -1 : 1) * plain[i ^ 1] * sin[i % kFeatures];
    }
    for (int64_t i = 0; i < kFeatures; ++i) cache_.push_back(Round(q[i], ACL_FLOAT16));
    for (int64_t head = 0; head < kWidth; head += kFeatures) {
      double total = 0;
      for (size_t row = 0; row < cache_.size(); row += kFeatures) {
        double score = 0;
        for (int64_t i = 0; i < kFeatures; ++i) score += q[head + i] * cache_[row + i];
        total += std::exp(score / 16);
        for (int64_t i = 0; i < kFeatures; ++i)
          out[head + i] += std::exp(score / 16) * cache_[row + i];
      }
      for (int64_t i = 0; i < kFeatures; ++i) out[head + i] /= total;
    }
    return out;
  }

 private:
  Values cache_;
};

Tensor View(const Tensor& of, const Dims& shape, const Dims& strides = {},
            aclFormat format = ACL_FORMAT_ND) {
  return {of.buffer, of.dtype, {shape, strides}, format};
}

// A launch is kept for its workspace, which the replays use.
#define SUBMIT(name, ...) \
  ASSERT_OK(launches_.emplace_back(name##GetWorkspaceSize, name, __VA_ARGS__).Submit())

class LlamaLayer : public testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  void Project(bool quantized) {
    const Dims matrix = {kWidth, kWidth}, transposed = {1, kWidth};
    if (!quantized) {
      SUBMIT(aclnnMm, View(x_, {1, kWidth}),
             View(weight_, matrix, transposed, ACL_FORMAT_FRACTAL_NZ), View(q_, {1, kWidth}), 2);
      return;
    }
    SUBMIT(aclnnCast, x_, ACL_FLOAT16, half_);
    SUBMIT(aclnnWeightQuantBatchMatmulV2, View(half_, {1, kWidth}),
           View(codes_, matrix, transposed), View(scales_, {kWidth / 32, kWidth}, {1, kWidth / 32}),
           nullptr, nullptr, nullptr, nullptr, 32, View(other_half_, {1, kWidth}));
    SUBMIT(aclnnCast, other_half_, ACL_FLOAT, q_);
  }

  void AttendInSteps() {
    SUBMIT(aclnnMatmul, View(q_, {1, 1, kHeads, 1, kFeatures}),
           View(cache_, {1, 1, 1, kFeatures, kCache}, {0, 0, 0, 1, kFeatures}),
           View(scores_, {1, 1, kHeads, 1, kCache}), 1);
    SUBMIT(aclnnInplaceMuls, scores_, Scalar(1.0F / 16, ACL_FLOAT));
    SUBMIT(aclnnInplaceAdd, scores_, View(mask_, {1, 1, 1, kCache}), Scalar(1.0F, ACL_FLOAT));
    SUBMIT(aclnnSoftmax, scores_, 3, scores_);
    SUBMIT(aclnnMatmul, scores_, View(cache_, {1, 1, kCache, kFeatures}),
           View(out_, {1, kHeads, 1, kFeatures}), 1);
  }

  void AttendFused() {
    const Dims heads = {1, 1, kHeads, kFeatures};
    const auto cache = Pass(std::vector{View(cache_, {1, kCache, 1, kFeatures})});
    const std::nullptr_t none = nullptr;
    SUBMIT(aclnnCast, q_, ACL_FLOAT16, half_);
    SUBMIT(aclnnFusedInferAttentionScoreV2, View(half_, heads), cache, cache,
           View(mask_, {1, kHeads, 1, kCache}, {0, 0, kCache, 1}), none, none, none, none, none,
           none, none, none, none, none, none, none, none, none, none, none, none, none, none, none,
           kHeads, 1.0 / 16, 65535, 65535, "BSND", 1, 0, 0, 0, 0, false, 0, 0,
           View(other_half_, heads), none);
    SUBMIT(aclnnCast, other_half_, ACL_FLOAT, out_);
  }

  static Tensor Zeros(aclDataType dtype, const Dims& shape) {
    return Tensor::Of(dtype, shape, {0});
  }

  const Dims row_ = {1, 1, 1, kWidth};
  Tensor x_ = Zeros(ACL_FLOAT, row_), q_ = Zeros(ACL_FLOAT, row_), out_ = Zeros(ACL_FLOAT, row_);
  Tensor half_ = Zeros(ACL_FLOAT16, row_), other_half_ = Zeros(ACL_FLOAT16, row_);
  Tensor weight_ = Zeros(ACL_FLOAT16, {kWidth, kWidth}), codes_ = Zeros(ACL_INT8, {kWidth, kWidth});
  Tensor scales_ = Tensor::Of(ACL_FLOAT16, {kWidth, kWidth / 32}, {0x1p-9, 0x1p-10});
  Tensor cache_ = Zeros(ACL_FLOAT16, {kCache, kFeatures}), mask_ = Zeros(ACL_FLOAT16, {kCache});
  Tensor scores_ = Zeros(ACL_FLOAT, {1, kHeads, 1, kCache});
  std::deque<Launch> launches_;
};

TEST_P(LlamaLayer, MatchesFloat64TokenByToken) {
  const bool quantized = std::get<0>(GetParam()), fused = std::get<1>(GetParam());
  Values codes = Wave(kWidth * kWidth, 0, ACL_DOUBLE), weight;
  for (double& code : codes) {
    code = std::round(127 * code);
    weight.push_back(code * (weight.size() / 32 % 2 == 0 ? 0x1p-9 : 0x1p-10));
  }
  codes_.Write(codes);
  weight_.Write(weight);
  SUBMIT(aclnnTransMatmulWeight, weight_);

  const Tensor ones = Tensor::Of(ACL_FLOAT, {kWidth}, {1}), rstd = Zeros(ACL_FLOAT, {1, 1, 1});
  const Tensor cos = Zeros(ACL_FLOAT, {1, 1, 1, kFeatures}),
               sin = Zeros(ACL_FLOAT, {1, 1, 1, kFeatures});
  const Tensor place = Zeros(ACL_INT64, {1});
  const Dims heads = {1, 1, kHeads, kFeatures}, key = {1, kFeatures};
  const auto graph = Capture(nullptr, [&] {
    SUBMIT(aclnnRmsNorm, x_, ones, 1e-5, x_, rstd);
    Project(quantized);
    SUBMIT(aclnnRotaryPositionEmbedding, View(q_, heads), cos, sin, 1, View(q_, heads));
    SUBMIT(aclnnCast, View(q_, key), ACL_FLOAT16, View(half_, key));
    SUBMIT(aclnnInplaceIndexCopy, cache_, 0, place, View(half_, key));
    fused ? AttendFused() : AttendInSteps();
  });

  Reference reference;
  Values mask(kCache, -HUGE_VAL);
  for (int token = 0; token < kCache; ++token) {
    mask[token] = 0;
    mask_.Write(mask);
    place.Write({1.0 * token});
    x_.Write(Wave(kWidth, token, ACL_FLOAT));
    cos.Write(Wave(kFeatures, token + 0.3, ACL_FLOAT));
    sin.Write(Wave(kFeatures, token + 0.6, ACL_FLOAT));
    const Values expected = reference.Step(x_.Read(), weight, cos.Read(), sin.Read());
    ASSERT_OK(aclmdlRIExecuteAsync(graph, nullptr));
    const Values given = out_.Read();
    // Values reach about 4, and pass through float16 up to five times.
    for (int64_t i = 0; i < kWidth; ++i)
      ASSERT_NEAR(given[i], expected[i], 5 * 0x1p-9) << token << ", " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(QuantizedAndFused, LlamaLayer,
                         testing::Combine(testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace opsnn::test
