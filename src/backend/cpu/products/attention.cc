// Attention with a running softmax, which holds the scores of one block of keys at a time.
#include "engine/attention.h"

#include <array>
#include <cmath>
#include <cstring>
#include <optional>

#include "backend/cpu/products/attention_loops.h"
#include "backend/cpu/products/double_rows.h"
#include "backend/cpu/products/few_rows.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// The rows that share a key head are numbered by query, and then by head within the group, so that
// neighbours see much the same keys. A unit of work is a run of them.
struct RowBlock {
  int64_t entry, key_head, first, count;

  Matrix Row(const AttentionProblem& problem, const Heads& heads, int64_t i) const {
    const int64_t row = first + i;
    return heads.At(entry, key_head * problem.group + row % problem.group)
        .From(row / problem.group, 0);
  }
};

class AttentionTask : public CpuTask {
 public:
  double Flops(const Call& call) const override {
    const auto problem = Lower<AttentionProblem>(call);
    const GemmSize head{problem.queries, problem.keys, problem.features + problem.value_features};
    return head.Flops() * problem.batch * problem.key_heads * problem.group;
  }

 protected:
  AttentionTask(const Call& call, const Settings& settings, int64_t most_rows)
      : CpuTask(call, settings) {
    const auto problem = Lower<AttentionProblem>(call);
    const int64_t rows = problem.queries * problem.group;
    blocks_ = CeilDiv(rows, most_rows);
    block_rows_ = rows > 0 ? CeilDiv(rows, blocks_) : 0;
    constexpr int64_t kLeastWork = 1 << 18;  // In multiply-adds, of which a load costs about 16.
    const int64_t work = (block_rows_ + 16) * std::min(problem.keys, kLeastWork) *
                         (problem.features + problem.value_features);
    split_ =
        SplitEvenly(problem.batch * problem.key_heads * blocks_, kLeastWork / (work + 1), team_);
  }

  // Returns where these floats will lie in each thread's scratch.
  int64_t Reserve(int64_t floats) {
    const int64_t start = bytes_per_thread_;
    bytes_per_thread_ += RoundUp(floats * kWordBytes, kCacheLine);
    scratch_bytes_ = split_.units > 0 ? split_.parts * bytes_per_thread_ : 0;
    return start;
  }

  virtual void Attend(const AttentionProblem& problem, const RowBlock& block,
                      std::byte* room) const = 0;

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("blockRows", block_rows_).Add("blocksPerKeyHead", blocks_);
    return description;
  }

  int64_t block_rows_;

 private:
  void Compute(const Call& call, std::byte* scratch) final {
    const auto problem = Lower<AttentionProblem>(call);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) {
        // Early and late blocks alternate, since under a causal mask the late ones cost most.
        const int64_t head = unit / blocks_, turn = unit % blocks_;
        const int64_t row = (turn % 2 == 0 ? turn / 2 : blocks_ - 1 - turn / 2) * block_rows_;
        const int64_t rows = std::min(block_rows_, problem.queries * problem.group - row);
        if (rows <= 0) continue;
        Attend(problem, {head / problem.key_heads, head % problem.key_heads, row, rows},
               scratch + part * bytes_per_thread_);
      }
    });
  }

  int64_t blocks_, bytes_per_thread_ = 0;
  EvenSplit split_;
};

class TiledTask final : public AttentionTask {
 public:
  TiledTask(const Call& call, const Settings& settings)
      : AttentionTask(call, settings, kMostRows), loops_(GemmLoopsFor(settings.isa)) {
    const auto problem = Lower<AttentionProblem>(call);
    const int64_t keys = std::min(problem.keys, kBlockKeys);
    query_pitch_ = GemmKernel::LeftPitch(problem.features);
    sums_pitch_ = GemmKernel::LeftPitch(problem.value_features);
    queries_at_ = Reserve(block_rows_ * query_pitch_);
    scores_at_ = Reserve(block_rows_ * kScorePitch);
    sums_at_ = Reserve(block_rows_ * sums_pitch_);
    if (block_rows_ <= kFewRows && settings.enabled(Switch::kGemmFewRows)) {
      few_rows_ = {FewRows({block_rows_, keys, problem.features}, kFloat32,
                           problem.key.first.Transposed(), settings),
                   FewRows({block_rows_, problem.value_features, keys}, kFloat32,
                           problem.value.first, settings)};
      product_at_ = Reserve(
          std::max((*few_rows_)[0].scratch_bytes(), (*few_rows_)[1].scratch_bytes()) / kWordBytes);
    } else {
      product_at_ = Reserve(std::max(loops_.fp32.RightWords(problem.features, keys),
                                     loops_.fp32.RightWords(keys, problem.value_features)));
    }
  }

 private:
  static constexpr int64_t kMostRows = 192, kBlockKeys = 256;
  static constexpr int64_t kScorePitch = GemmKernel::LeftPitch(kBlockKeys);
  enum Product { kWithKeys, kWithValues };

  void Multiply(Product which, const GemmSize& size, const Matrix& left, const Matrix& right,
                const GemmStore& store, const GemmRuns& upcoming, std::byte* room) const {
    if (few_rows_) {
      (*few_rows_)[which].Run({0, size.rows, 0, size.columns}, size.depth, left, right, store,
                              room);
      return;
    }
    loops_.fp32.multiply({size.rows,
                          size.columns,
                          size.depth,
                          {left.data, left.row_stride},
                          loops_.fp32.pack_right(right, size.depth, size.columns, room),
                          store,
                          kOneSegment,
                          {&upcoming, 1}});
  }

  // Starts the scores off with the bias, and returns how many of the keys any row sees.
  int64_t LoadBias(const AttentionProblem& problem, const RowBlock& block, int64_t first_key,
                   int64_t keys, const Matrix& scores) const {
    const bool shared = problem.bias.head_stride == 0;
    int64_t visible = 0;
    const auto repeats = [&](int64_t i) {
      return shared && i > 0 && (block.first + i) % problem.group != 0;
    };
    for (int64_t i = 0; i < block.count; ++i) {
      if (repeats(i)) continue;
      std::byte* const row = scores.From(i, 0).data;
      loops_.fp32.pack_left(block.Row(problem, problem.bias, i).From(0, first_key), 1, keys, row);
      if (visible == keys) continue;
      visible = std::max(
          visible, AttentionLoopsFor(settings_.isa).visible(reinterpret_cast<float*>(row), keys));
    }
    for (int64_t i = 1; i < block.count && visible > 0; ++i) {
      if (repeats(i))
        std::memcpy(scores.From(i, 0).data, scores.From(i - 1, 0).data, visible * kWordBytes);
    }
    return visible;
  }

  void Attend(const AttentionProblem& problem, const RowBlock& block,
              std::byte* room) const override {
    const int64_t rows = block.count, features = problem.features, width = problem.value_features;
    const Matrix queries{room + queries_at_, kFloat32, query_pitch_, 1};
    const Matrix scores{room + scores_at_, kFloat32, kScorePitch, 1};
    const Matrix sums{room + sums_at_, kFloat32, sums_pitch_, 1};
    const auto floats = [](const Matrix& m, int64_t i) {
      return reinterpret_cast<float*>(m.From(i, 0).data);
    };
    const Matrix key = problem.key.At(block.entry, block.key_head);
    const Matrix value = problem.value.At(block.entry, block.key_head);
    const bool biased = problem.bias.first.data != nullptr;

    RunningSoftmax softmax[kMostRows];
    std::memset(sums.data, 0, rows * sums_pitch_ * kWordBytes);
    for (int64_t i = 0; i < rows; ++i) {
      softmax[i] = {-INFINITY, 0};
      loops_.fp32.pack_left(block.Row(problem, problem.query, i), 1, features,
                            queries.From(i, 0).data);
    }
    for (int64_t first = 0; first < problem.keys; first += kBlockKeys) {
      int64_t keys = std::min(kBlockKeys, problem.keys - first);
      const int64_t later = std::min(kBlockKeys, problem.keys - first - keys);
      if (biased) keys = LoadBias(problem, block, first, keys, scores);
      if (keys == 0) continue;
      Multiply(kWithKeys, {rows, keys, features}, queries, key.From(first, 0).Transposed(),
               {scores, biased ? scores : Matrix(), static_cast<float>(problem.scale)},
               RunsOf(value.From(first, 0), keys, width), room + product_at_);
      for (int64_t i = 0; i < rows; ++i) {
        AttentionLoopsFor(settings_.isa)
            .weigh(floats(scores, i), keys, softmax[i], floats(sums, i), width);
      }
      Multiply(kWithValues, {rows, width, keys}, scores, value.From(first, 0), {sums, sums},
               later > 0 ? RunsOf(key.From(first + kBlockKeys, 0), later, features) : GemmRuns(),
               room + product_at_);
    }
    for (int64_t i = 0; i < rows; ++i) {
      const float total = softmax[i].total;
      loops_.store(floats(sums, i), sums_pitch_, 1, width,
                   {block.Row(problem, problem.out, i), {}, total != 0 ? 1 / total : 0});
    }
  }

  Description Describe(const Call& call) const override {
    Description description = AttentionTask::Describe(call);
    description.plan.Add("blockKeys", kBlockKeys);
    if (few_rows_) description.notes.emplace_back("keys and values are read once, unpacked");
    return description;
  }

  const GemmLoops& loops_;
  std::optional<std::array<FewRows, 2>> few_rows_;  // By Product.
  int64_t query_pitch_, sums_pitch_, queries_at_, scores_at_, sums_at_, product_at_;
};

// One query and one key at a time.
class Float64Task final : public AttentionTask {
 public:
  Float64Task(const Call& call, const Settings& settings) : AttentionTask(call, settings, 1) {
    const auto problem = Lower<AttentionProblem>(call);
    Reserve(4 * (problem.features + problem.value_features));
  }

 private:
  void Attend(const AttentionProblem& problem, const RowBlock& block,
              std::byte* room) const override {
    const int64_t features = problem.features, width = problem.value_features;
    auto* const query = reinterpret_cast<double*>(room);
    double *const key = query + features, *const value = key + features,
                  *const sums = value + width;
    LoadRow(settings_.isa, block.Row(problem, problem.query, 0), query, features);
    std::fill_n(sums, width, 0.0);
    const Matrix bias = block.Row(problem, problem.bias, 0);
    double highest = -INFINITY, total = 0;
    for (int64_t j = 0; j < problem.keys; ++j) {
      double score = 0, dot = 0;
      if (bias.data != nullptr) LoadRow(settings_.isa, bias.From(0, j), &score, 1);
      LoadRow(settings_.isa, problem.key.At(block.entry, block.key_head).From(j, 0), key, features);
      for (int64_t p = 0; p < features; ++p) dot += query[p] * key[p];
      score += problem.scale * dot;
      if (score == -INFINITY) continue;
      const double top = std::max(highest, score);
      const double fade = std::exp(highest - top), weight = std::exp(score - top);
      LoadRow(settings_.isa, problem.value.At(block.entry, block.key_head).From(j, 0), value,
              width);
      for (int64_t p = 0; p < width; ++p) sums[p] = fade * sums[p] + weight * value[p];
      total = fade * total + weight;
      highest = top;
    }
    for (int64_t p = 0; p < width && total != 0; ++p) sums[p] /= total;
    StoreRow(settings_.isa, sums, block.Row(problem, problem.out, 0), width);
  }
};

}  // namespace

std::string WhyNotTiledAttention(const Call& call, const Settings& /*settings*/) {
  return Lower<AttentionProblem>(call).needs_float64() ? "needs float64" : "";
}

std::shared_ptr<Task> PlanTiledAttention(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<TiledTask>(call, settings, device);
}

std::shared_ptr<Task> PlanFloat64Attention(const Call& call, const Settings& settings,
                                           Device& device) {
  return Plan<Float64Task>(call, settings, device);
}

}  // namespace opsnn::cpu
