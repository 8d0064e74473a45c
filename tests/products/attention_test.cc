// Attention's entry points, called as their clients call them, against plain loops in double.
#include <algorithm>
#include <cmath>
#include <functional>

#include "opsnn/products.h"
#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr int64_t kPositions = 21, kHeads = 4, kKeyHeads = 2, kFeatures = 11, kColumns = 8;
constexpr int64_t kEndless = INT32_MAX;
constexpr double kScale = 0.25;
constexpr std::nullptr_t kNo = nullptr;

// Attention over one batch entry, whose tensors are [position, head, feature].
struct Reference {
  // The factor of a weight after dropout, and a score's bias, by head, query and key.
  using ByWeight = std::function<double(int64_t, int64_t, int64_t)>;

  explicit Reference(
      const ByWeight& bias, const ByWeight& kept = [](auto...) { return 1; }) {
    for (int64_t i = 0; i < kPositions; ++i) {
      for (int64_t head = 0; head < kHeads; ++head) Attend(head, i, bias, kept);
    }
  }

  static Values Wave(int64_t heads, double phase) {
    Values values(kPositions * heads * kFeatures);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(std::sin(phase + 0.7 * static_cast<double>(i * i % 101)));
    }
    return values;
  }

  static double Dot(const double* a, const double* b) {
    double sum = 0;
    for (int64_t p = 0; p < kFeatures; ++p) sum += a[p] * b[p];
    return sum;
  }

  void Attend(int64_t head, int64_t i, const ByWeight& bias, const ByWeight& kept) {
    const int64_t row = i * kHeads + head, at = row * kFeatures;
    const auto key = [&](int64_t j) {
      return (j * kKeyHeads + head * kKeyHeads / kHeads) * kFeatures;
    };
    Values scores(kPositions);
    for (int64_t j = 0; j < kPositions; ++j) {
      scores[j] = kScale * Dot(&q[at], &k[key(j)]) + bias(head, i, j);
    }
    highest[row] = *std::ranges::max_element(scores);
    for (const double score : scores) total[row] += std::exp(score - highest[row]);
    lse[row] = highest[row] + std::log(total[row]);
    for (int64_t j = 0; j < kPositions; ++j) {
      const double weight = std::exp(scores[j] - lse[row]) * kept(head, i, j);
      for (int64_t p = 0; p < kFeatures; ++p) {
        out[at + p] += weight * v[key(j) + p];
        dv[key(j) + p] += weight * dy[at + p];
      }
    }
    for (int64_t j = 0; j < kPositions; ++j) {
      const double slope = kScale * std::exp(scores[j] - lse[row]) *
                           (kept(head, i, j) * Dot(&dy[at], &v[key(j)]) - Dot(&dy[at], &out[at]));
      dpse[i * kPositions + j] += slope;
      for (int64_t p = 0; p < kFeatures; ++p) {
        dq[at + p] += slope * k[key(j) + p];
        dk[key(j) + p] += slope * q[at + p];
      }
    }
  }

  Values q = Wave(kHeads, 0), k = Wave(kKeyHeads, 1), v = Wave(kKeyHeads, 2), dy = Wave(kHeads, 3);
  Values out = Values(q.size()), dq = out, dk = Values(k.size()), dv = dk;
  Values highest = Values(kPositions * kHeads), total = highest, lse = highest;
  Values dpse = Values(kPositions * kPositions);
};

double Causal(int64_t /*head*/, int64_t i, int64_t j) { return j > i ? -HUGE_VAL : 0; }

// The same memory under other axes.
Tensor Viewed(Tensor x, const Dims& shape, const Dims& strides = {}) {
  x.layout = {shape, strides};
  return x;
}

void ExpectNear(const Tensor& given, const Values& expected, size_t repeats = 1) {
  const Values values = Viewed(given, {ElementCount(given.layout.shape)}).Read();
  ASSERT_EQ(values.size(), expected.size() * repeats);
  for (size_t i = 0; i < values.size(); ++i)
    ASSERT_NEAR(values[i], expected[i / repeats], 1e-5) << i;
}

// Whatever their axes, these lie in memory as the reference's values do.
struct Tensors {
  using Shaper = std::function<Layout(int64_t heads, int64_t features)>;

  Tensors(const Reference& from, Shaper its_shaper, const Shaper& statistics)
      : expected(from),
        shaper(std::move(its_shaper)),
        highest(Make({NAN}, kHeads, kColumns, statistics)),
        total(Make({NAN}, kHeads, kColumns, statistics)) {}

  static Tensor Make(const Values& values, int64_t heads, int64_t features, const Shaper& by) {
    const Layout layout = by(heads, features);
    const Tensor flat = Tensor::Of(ACL_FLOAT, {kPositions * heads * features}, values);
    return Viewed(flat, layout.shape, layout.strides);
  }
  Tensor Make(const Values& values, int64_t heads) const {
    return Make(values, heads, kFeatures, shaper);
  }

  void ExpectResults() const {
    ExpectNear(out, expected.out);
    ExpectNear(dq, expected.dq);
    ExpectNear(dk, expected.dk);
    ExpectNear(dv, expected.dv);
  }
  void ExpectStatistics() const {
    ExpectNear(highest, expected.highest, kColumns);
    ExpectNear(total, expected.total, kColumns);
  }

  const Reference& expected;
  Shaper shaper;
  Tensor highest, total;
  Tensor q = Make(expected.q, kHeads), k = Make(expected.k, kKeyHeads);
  Tensor v = Make(expected.v, kKeyHeads), dy = Make(expected.dy, kHeads);
  Tensor out = Make({NAN}, kHeads), dq = Make({NAN}, kHeads);
  Tensor dk = Make({NAN}, kKeyHeads), dv = Make({NAN}, kKeyHeads);
  Tensor empty = Tensor::Allocate(ACL_FLOAT, {{0}});
};

Layout Bnsd(int64_t heads, int64_t features) {
  return {{1, heads, kPositions, features}, {0, features, heads * features, 1}};
}
Layout Sbh(int64_t heads, int64_t features) { return {{kPositions, 1, heads * features}}; }
Layout Tnd(int64_t heads, int64_t features) { return {{kPositions, heads, features}}; }

TEST(Attention, IsCausalWithGroupedHeads) {
  const Reference expected(&Causal);
  ForEachIsa([&] {
    const Tensors t(expected, &Bnsd, &Bnsd);
    const Tensor lse =
        Viewed(Tensors::Make({NAN}, kHeads, 1, &Bnsd), {1, kHeads, kPositions}, {0, 1, kHeads});
    RUN(opsnnAttention, t.q, t.k, t.v, kNo, 0.0, true, Scalar(kScale), kNo, t.out, lse);
    RUN(opsnnAttentionBackward, t.dy, t.q, t.k, t.v, kNo, t.out, lse, 0.0, true, Scalar(kScale),
        kNo, t.dq, t.dk, t.dv);
    t.ExpectResults();
    ExpectNear(lse, expected.lse);
  });
}

TEST(FlashAttentionScore, TakesPseAMaskAndTheBitsOfDropout) {
  const auto hidden = [](int64_t i, int64_t j) { return i != j && (i + 2 * j) % 5 == 0; };
  Values pse, mask, bits;
  for (int64_t at = 0; at < kPositions * kPositions; ++at) {
    pse.push_back(static_cast<double>(at % 7));
    mask.push_back(hidden(at / kPositions, at % kPositions) ? 1 : 0);
  }
  for (int64_t at = 0; at < 256; ++at) bits.push_back(static_cast<double>(at * 89 % 256));
  const Reference expected(
      [&](int64_t /*head*/, int64_t i, int64_t j) {
        return hidden(i, j) || j < i - 9 || j > i + 2 ? -HUGE_VAL
                                                      : kScale * pse[i * kPositions + j];
      },
      [&](int64_t head, int64_t i, int64_t j) {
        const int64_t bit = (head * kPositions + i) * kPositions + j;
        return (static_cast<int>(bits[bit / 8]) >> bit % 8 & 1) / 0.8;
      });
  ForEachIsa([&] {
    const Tensors t(expected, &Sbh, &Bnsd);
    const Dims square = {kPositions, kPositions};
    const Tensor bias = Tensor::Of(ACL_FLOAT16, square, pse),
                 hides = Tensor::Of(ACL_BOOL, square, mask);
    const Tensor kept = Tensor::Of(ACL_UINT8, {256}, bits),
                 dpse = Tensor::Of(ACL_FLOAT, square, {NAN});
    RUN(aclnnFlashAttentionScore, t.q, t.k, t.v, bias, kept, kNo, hides, kNo, kScale, 0.8, 9, 2,
        kHeads, "SBH", 0, 0, t.highest, t.total, t.empty, t.out);
    RUN(aclnnFlashAttentionScoreGrad, t.q, t.k, t.v, t.dy, bias, kept, kNo, hides, t.highest,
        t.total, t.empty, t.out, kNo, kScale, 0.8, 9, 2, kHeads, "SBH", 0, 0, t.dq, t.dk, t.dv,
        dpse);
    t.ExpectResults();
    t.ExpectStatistics();
    ExpectNear(dpse, expected.dpse);
  });
}

TEST(FlashAttentionScoreV4, KeepsPackedSequencesApart) {
  const Dims ends = {5, 5, kPositions}, none;
  const Reference expected([](int64_t head, int64_t i, int64_t j) {
    return (i < 5) == (j < 5) ? Causal(head, i, j) : -HUGE_VAL;
  });
  const Tensor triangle = Tensor::Of(ACL_BOOL, {64, 64}, {1});  // Mode 3 does not read it.
  for (const char* softmax_layout : {"", "same_as_input"}) {
    const Tensors t(expected, &Tnd, &Tnd);
    const bool by_sequence = *softmax_layout == '\0';
    RUN(aclnnFlashAttentionScoreV4, t.q, t.k, t.v, kNo, kNo, kNo, triangle, kNo, kNo, kNo, kNo, kNo,
        kNo, none, ends, ends, none, none, kScale, 1.0, kEndless, kEndless, kHeads, "TND", 0, 3, 0,
        1, softmax_layout, 7, 8, t.highest, t.total, t.empty, t.out);
    RUN(aclnnFlashAttentionScoreGradV4, t.q, t.k, t.v, t.dy, kNo, kNo, kNo, triangle, t.highest,
        t.total, t.empty, t.out, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, none, ends, ends, none,
        none, kScale, 1.0, kEndless, kEndless, kHeads, "TND", softmax_layout, 0, 3, 1, 7, 8, 0,
        t.dq, t.dk, t.dv, kNo, kNo, t.empty, kNo);
    t.ExpectResults();
    const auto ordered = [&](const Values& by_position) {
      Values values;
      for (const auto& [first, end] : {std::pair<int64_t, int64_t>{0, 5}, {5, kPositions}}) {
        for (int64_t head = 0; head < kHeads; ++head) {
          for (int64_t i = first; i < end; ++i) values.push_back(by_position[i * kHeads + head]);
        }
      }
      return by_sequence ? values : by_position;
    };
    ExpectNear(t.highest, ordered(expected.highest), kColumns);
    ExpectNear(t.total, ordered(expected.total), kColumns);
  }
}

TEST(FusedInferAttentionScoreV2, GivesTheLastQueriesAllTheKeysInMode3) {
  constexpr int64_t kQueries = 2, kSkipped = (kPositions - kQueries) * kHeads * kFeatures;
  const Reference expected(&Causal);
  const Tensors t(expected, &Bnsd, &Bnsd);
  const Dims shape = {1, kQueries, kHeads, kFeatures},
             cache = {1, kPositions, kKeyHeads, kFeatures};
  const Tensor q = Tensor::Of(ACL_FLOAT, shape, {expected.q.begin() + kSkipped, expected.q.end()});
  const Tensor out = Tensor::Of(ACL_FLOAT, shape, {NAN});
  RUN(aclnnFusedInferAttentionScoreV2, q, std::vector{Viewed(t.k, cache)},
      std::vector{Viewed(t.v, cache)}, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo,
      kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kHeads, kScale, kEndless, 0, "BSND", kKeyHeads,
      3, 0, 0, 0, false, 0, 0, out, t.empty);
  ExpectNear(out, {expected.out.begin() + kSkipped, expected.out.end()});
}

}  // namespace
}  // namespace opsnn::test
