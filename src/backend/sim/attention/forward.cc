// Attention with a running softmax. A core keeps a tile of queries, and the keys and values stream
// past. While the vector unit weighs one tile of scores, the matrix unit multiplies the weights of
// the tile before by their values, and makes the scores of the next.
#include <cstring>

#include "backend/sim/attention/kernels.h"
#include "backend/sim/attention/key_reader.h"
#include "backend/sim/attention/results.h"
#include "backend/sim/attention/score_rules.h"
#include "engine/lowering.h"

namespace opsnn::sim::flash {
namespace {

class FlashAttender {
 public:
  // The scale, the maximum, the difference, the exponential and the sum.
  static double FlopsPerScore(const AttentionOperands& x) {
    return 4 + kExponentialFlops + ScoreRules::RuleFlops(x) + ScoreRules::DropFlops(x);
  }

  FlashAttender(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan,
                const PartialRows& partials)
      : core_(queues.core),
        x_(x),
        plan_(plan),
        partials_(partials),
        pitch_(PaddedRow(x.in.value_features)),
        pages_(queues, x),
        keys_{{queues, x, x.keys[0], plan}, {queues, x, x.keys[1], plan}},
        values_(queues, x, x.values, plan),
        rules_(queues, x, plan) {
    const int64_t rows = plan.rows(), depth = plan.buffers;
    for (int f = 0; f < x.factors(); ++f) {
      const GlobalTensor& query = x.tensors[x.queries[f]];
      query_queues_[f] =
          queues.Make(query.name, query.dtype, rows * x.keys[f].features, depth, kOperands);
    }
    scores_ = queues.Make("scores", x.sums, rows * plan.keys, depth, kAccumulators);
    weights_ = queues.Make("weights", x.sums, rows * PaddedRow(plan.keys), depth, kOperands);
    sums_ = queues.Make("sums", x.sums, rows * pitch_, depth, kAccumulators);
    statistics_ = queues.Make("statistics", x.sums, RowStatisticsRoom(rows), depth);
    if (plan.key_parts == 1) results_.emplace(queues, x, plan);
  }

  void Take(const AttentionTile& tile) {
    if (plan_.buffers == 1) Drain();
    const Scored next{tile, tile.empty() ? Buffer{} : Score(tile)};
    if (scored_) Attend(*scored_);
    scored_ = next;
  }

  void Drain() {
    if (scored_) Attend(*scored_);
    scored_.reset();
    HandOver();
  }

 private:
  struct Scored {
    AttentionTile tile;
    Buffer scores;
  };

  Buffer Score(const AttentionTile& tile) {
    if (tile.is_first) pages_.Load(tile);
    const Buffer scores = core_->local().Acquire(scores_);
    for (int f = 0; f < x_.factors(); ++f) {
      const int64_t depth = x_.keys[f].features;
      if (tile.is_first)
        queries_[f] = core_->Load(query_queues_[f], x_.QueryBox(x_.queries[f], tile));
      const Buffer keys = keys_[f].Load(tile, pages_);
      core_->Multiply({scores, MatrixOperand::Strided(queries_[f], tile.rows(), depth, depth),
                       MatrixOperand::Strided(keys, depth, tile.keys.size(), 1, depth), f > 0});
      core_->Release(keys);
      if (tile.is_last) core_->Release(queries_[f]);
    }
    return core_->Passed(scores);
  }

  void Attend(const Scored& scored) {
    const AttentionTile& tile = scored.tile;
    const int64_t rows = tile.rows(), keys = tile.keys.size(), features = x_.in.value_features;
    if (tile.is_first) Begin(tile);
    const Buffer weights = tile.empty() ? Buffer{} : Weigh(tile, scored.scores);
    // Late, so that the vector unit does not wait for the last unit's last product.
    HandOver();
    if (tile.is_first) running_.sums = core_->local().Acquire(sums_);
    if (tile.empty()) {
      VectorStep step;
      const Core::Operand& sums = step.Writes(running_.sums, rows * pitch_);
      if (step.Run(*core_, rows * pitch_, 1))
        std::memset(sums.data, 0, rows * pitch_ * SizeOf(x_.sums));
    } else {
      const Buffer values = values_.Load(tile, pages_);
      if (!tile.is_first) Fade(rows);
      core_->Multiply({running_.sums, MatrixOperand::Strided(weights, rows, keys, PaddedRow(keys)),
                       MatrixOperand::Strided(values, keys, features, features), !tile.is_first,
                       pitch_});
      core_->Release(weights);
      core_->Release(values);
    }
    if (tile.is_last) finished_ = running_;
  }

  void Begin(const AttentionTile& tile) {
    const int64_t room = RowStatisticsRoom(tile.rows());
    running_ = {tile, core_->local().Acquire(statistics_)};
    VectorStep step;
    const Core::Operand& state = step.Writes(running_.statistics, room);
    if (!step.Run(*core_, room, 1)) return;
    WithAttentionLoops(*core_, x_.sums, [&]<class T>(const cpu::AttentionLoopsIn<T>&) {
      const RowStatistics<T> s(state, tile.rows());
      std::fill_n(s.highest, room, 0);
      std::fill(s.highest, s.total, -INFINITY);
    });
  }

  Buffer Weigh(const AttentionTile& tile, const Buffer& products) {
    const int64_t rows = tile.rows(), keys = tile.keys.size(), pitch = PaddedRow(keys);
    VectorStep step;
    const Core::Operand& weights = step.Writes(core_->local().Acquire(weights_), rows * pitch);
    const Core::Operand& scores = step.Reads(products, rows * keys);
    const Core::Operand& state = step.Updates(running_.statistics, RowStatisticsRoom(rows));
    rules_.Supply(tile, step);
    if (step.Run(*core_, rows * (keys + 1), FlopsPerScore(x_))) {
      WithAttentionLoops(*core_, x_.sums, [&]<class T>(const cpu::AttentionLoopsIn<T>& loops) {
        const RowStatistics<T> s(state, rows);
        for (int64_t i = 0; i < rows; ++i) {
          T* const row = ElementsIn<T>(weights) + i * pitch;
          LoadScaledRow(loops, scores, i * keys, keys, x_.in.scale, row);
          const cpu::ScoreRule<T> rule = rules_.RuleOf(loops, i);
          // The matrix unit may still be adding to the sums, so a 1 fades in their place.
          T fade[kHostLanes] = {1};
          loops.weigh({row, 0, 1, {0, keys}, &rule}, {s.highest + i, s.total + i, fade, 0, 1});
          s.factors[i] = fade[0];
          rules_.Drop(loops, i, row);
        }
      });
    }
    core_->Release(products);
    return core_->Passed(weights.buffer);
  }

  void Fade(int64_t rows) {
    VectorStep step;
    const Core::Operand& sums = step.Updates(core_->Passed(running_.sums), rows * pitch_);
    const Core::Operand& state = step.Reads(running_.statistics, RowStatisticsRoom(rows));
    if (step.Run(*core_, rows * x_.in.value_features, 1)) {
      WithAttentionLoops(*core_, x_.sums, [&]<class T>(const cpu::AttentionLoopsIn<T>& loops) {
        loops.store(ElementsIn<T>(sums), pitch_, RowStatistics<T>(state, rows).factors, 1, rows,
                    pitch_, {sums.data, x_.sums, pitch_, 1});
      });
    }
    core_->Passed(running_.sums);
  }

  void HandOver() {
    if (!finished_) return;
    results_ ? results_->Finish(*finished_) : partials_.Store(*core_, x_, *finished_);
    finished_.reset();
  }

  Core* core_;
  const AttentionOperands& x_;
  const AttentionPlan& plan_;
  const PartialRows& partials_;
  const int64_t pitch_;  // Of the sums.
  PageNumbers pages_;
  const KeyReader keys_[2], values_;
  ScoreRules rules_;
  std::optional<AttentionResults> results_;  // Unless the rows go to the workspace.
  int64_t query_queues_[2] = {}, scores_, weights_, sums_, statistics_;

  Buffer queries_[2] = {};
  std::optional<Scored> scored_;
  RunningRows running_;
  std::optional<RunningRows> finished_;
};

class FlashAttentionTask final : public AttentionTask {
 public:
  FlashAttentionTask(const Call& call, const Settings& settings, Device& device, bool has_cache)
      : AttentionTask(settings, device), has_cache_(has_cache) {
    const AttentionOperands x = OperandsOf(call);
    if (x.segments.empty()) return;
    AttentionDemands demands{
        .owner = AttentionOwner::kQueries,
        .query_bytes = x.RowBytes(x.queries[0]) + x.RowBytes(x.queries[1]),
        .key_bytes =
            x.RowBytes(x.keys[0].rows) + x.RowBytes(x.keys[1].rows) + x.RowBytes(x.values.rows),
        .result_bytes = x.RowBytes(x.out),
        .block_cycles =
            CeilDiv(x.in.value_features, kMatrixBlock) * profile_.BlockCycles(SizeOf(x.sums)),
        .copies = x.factors() + 1.0 + (x.in.bias ? 1 : 0) + (x.in.mask ? 1 : 0),
        .products = x.factors() + 1.0,
        .flops = FlashAttender::FlopsPerScore(x),
        .may_split_keys = true,
        .make_queues = [&](QueueMaker& queues, const AttentionPlan& plan) {
          const PartialRows partials;
          const FlashAttender sizes(queues, x, plan, partials);
          queues.NextStage();
          if (plan.key_parts > 1) partials.Merge(queues, x, plan, {});
          queues.NextStage();
          if (x.draws_mask()) DrawDropoutMask(queues, x, plan);
        }};
    for (int f = 0; f < x.factors(); ++f) {
      const int bytes =
          std::max(SizeOf(x.DTypeOf(x.queries[f])), SizeOf(KeyReader::OperandDType(x, x.keys[f])));
      demands.block_cycles +=
          CeilDiv(x.keys[f].features, kMatrixBlock) * profile_.BlockCycles(bytes);
    }
    Search(x.in, x.segments, demands);
    const double depth = 1.0 * x.in.features + x.in.rope_features + x.in.value_features;
    for (const AttentionSegment& segment : x.segments) {
      flops_ +=
          2 * depth * x.in.heads() * segment.sequence.queries.size() * segment.sequence.keys.size();
    }
    launch_.notes.push_back(Concat(
        "Each unit of work keeps a tile of queries, and streams the keys that its window shows. "
        "Scores, weights and sums are ",
        x.sums, "."));
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  struct Bound {
    AttentionOperands x;
    AttentionPlan plan;
    std::vector<AttentionTile> units, merges;
    PartialRows partials;
  };

  AttentionOperands OperandsOf(const Call& call) const {
    if (has_cache_) return OperandsOfCache(Lower<CachedAttentionProblem>(call));
    const auto problem = Lower<AttentionProblem>(call);
    return AttentionOperands::Of(problem, problem.needs_float64(), GlobalTensor::Role::kOutput);
  }

  void RunWithData(const Call& call, void* workspace) override {
    if (has_cache_) Lower<CachedAttentionProblem>(call).CheckPageTable();
    SimulatedTask::RunWithData(call, workspace);
  }

  BoundKernel Bind(const Call& call) const override {
    const auto bound = std::make_shared<Bound>(Bound{OperandsOf(call), PresentPlan()});
    AttentionOperands& x = bound->x;
    const AttentionPlan& plan = bound->plan;
    const AttentionTiler tiler(x.in, x.segments, plan);
    bound->units = tiler.Units(AttentionOwner::kQueries, plan.key_parts);
    BoundKernel kernel{.grain = plan.rows() * x.in.value_features};
    if (x.draws_mask()) kernel.stages.emplace_back("dropout's mask");
    const int attending = static_cast<int>(kernel.stages.size());
    if (attending > 0 || plan.key_parts > 1) kernel.stages.emplace_back("attention");
    if (plan.key_parts > 1) {
      kernel.stages.emplace_back("cross-core merge");
      bound->merges = tiler.Units(AttentionOwner::kQueries);
      bound->partials = PartialRows::AddTo(x, plan, std::ssize(bound->merges));
    }
    kernel.tensors = x.tensors;
    kernel.run = [this, bound, attending](Core& core) {
      ReadUnkeyedPlan(core);
      const Bound& b = *bound;
      if (core.index() >= b.plan.cores) return;
      QueueMaker queues(core);
      if (core.stage() < attending) return DrawDropoutMask(queues, b.x, b.plan);
      if (core.stage() > attending) return b.partials.Merge(queues, b.x, b.plan, b.merges);
      FlashAttender attender(queues, b.x, b.plan, b.partials);
      AttentionTiler(b.x.in, b.x.segments, b.plan)
          .Walk(b.units, core.index(), [&](const AttentionTile& tile) { attender.Take(tile); });
      attender.Drain();
    };
    return kernel;
  }

  const bool has_cache_;
  double flops_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanFlashAttention(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<FlashAttentionTask, false>(call, settings, device);
}

std::shared_ptr<Task> PlanCachedFlashAttention(const Call& call, const Settings& settings,
                                               Device& device) {
  return Plan<FlashAttentionTask, true>(call, settings, device);
}

}  // namespace opsnn::sim::flash
