// The gradients of attention. Each tile's weights are made again from the softmax's statistics:
//
//   dvalue += weights.T @ dy      dscores = weights * (dy @ value.T - sum(dy * out))
//   dquery += dscores @ key       dkey   += dscores.T @ query
//
// A core keeps a tile of keys with the sums for dkey and dvalue, and the queries stream past. It
// adds to dquery atomically. Without atomic additions, a second pass keeps the queries instead.
#include <cstring>

#include "backend/sim/attention/gradient_stages.h"
#include "backend/sim/attention/kernels.h"
#include "backend/sim/attention/score_rules.h"
#include "engine/lowering.h"

namespace opsnn::sim::flash {
namespace {

class Differentiator {
 public:
  // The scale, the shift, the exponential, and four products and differences.
  static double FlopsPerScore(const AttentionOperands& x) {
    return 7 + kExponentialFlops + ScoreRules::RuleFlops(x) + 2 * ScoreRules::DropFlops(x);
  }

  Differentiator(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan,
                 AttentionOwner owner)
      : core_(queues.core),
        x_(x),
        plan_(plan),
        owns_keys_(owner == AttentionOwner::kKeys),
        rules_(queues, x, plan) {
    const int64_t rows = plan.rows(), keys = plan.keys, depth = plan.buffers;
    // What streams past is needed by a tile's first and last products, and so stays a turn longer.
    const int64_t streamed = depth > 1 ? depth + 1 : 1;
    const auto make = [&](int tensor, int64_t count, int64_t buffers, Space space) {
      return queues.Make(x.tensors[tensor].name, x.DTypeOf(tensor), count * x.ColumnsOf(tensor),
                         buffers, space);
    };
    const auto add = [&](int of_queries, int of_keys, int dqueries, int dkeys) {
      Pair& pair = pairs_[pair_count_++] = {of_queries, of_keys, x.ColumnsOf(of_keys)};
      pair.query_queue = make(of_queries, rows, owns_keys_ ? streamed : depth, kOperands);
      pair.key_queue = make(of_keys, keys, owns_keys_ ? depth : streamed, kOperands);
      const auto result = [&](int tensor, int64_t count, bool is_added) {
        const int64_t sums = queues.Make(x.tensors[tensor].name + " sums", x.sums,
                                         count * pair.features, depth, kAccumulators);
        return Gradient{tensor, sums,
                        x.DTypeOf(tensor) == x.sums ? -1 : make(tensor, count, depth, kUnified),
                        is_added};
      };
      if (dkeys != kNoTensor && owns_keys_) pair.dkeys = result(dkeys, keys, false);
      if (dqueries != kNoTensor && owns_keys_ == x.adds_atomically)
        pair.dqueries = result(dqueries, rows, owns_keys_);
    };
    add(x.dy, x.values.rows, kNoTensor, x.dvalue);
    for (int f = 0; f < x.factors(); ++f)
      add(x.queries[f], x.keys[f].rows, x.dqueries[f], x.dkeys[f]);
    scores_ = queues.Make("scores", x.sums, rows * keys, depth, kAccumulators);
    slopes_ = queues.Make("slopes", x.sums, rows * keys, depth, kAccumulators);
    weights_ = queues.Make("weights", x.sums, rows * PaddedRow(keys), depth, kOperands);
    dscores_ = queues.Make("dscores", x.sums, rows * PaddedRow(keys), depth, kOperands);
    numbers_ = make(x.row_numbers, rows, depth, kUnified);
    if (x.dbias != kNoTensor) {
      bias_terms_ = queues.Make("dbias", x.sums,
                                plan.heads * (plan.queries * keys + plan.queries + keys), depth);
    }
  }

  // The matrix unit makes this tile's scores while the vector unit works on those of the last.
  void Take(const AttentionTile& tile) {
    if (plan_.buffers == 1 || tile.empty()) Drain();
    if (tile.empty()) return StoreZeros(tile);
    const Scored next = Score(tile);
    Drain();
    scored_ = next;
  }

  void Drain() {
    if (scored_) Accumulate(*scored_);
    scored_.reset();
  }

 private:
  struct Gradient {
    int tensor;
    int64_t sum_queue, out_queue;  // Sums of the tensor's own dtype need no second queue.
    bool is_added;                 // Tile by tile, atomically.
    Buffer sums;
  };

  // A tensor of the queries and one of the keys, whose rows meet in dot products. The first pair is
  // dy and the values.
  struct Pair {
    int of_queries, of_keys;
    int64_t features, query_queue, key_queue;
    std::optional<Gradient> dqueries, dkeys;
  };

  struct Scored {
    AttentionTile tile;
    Buffer queries[3], keys[3], scores, slopes;
  };

  Scored Score(const AttentionTile& tile) {
    latest_.tile = tile;
    latest_.scores = core_->local().Acquire(scores_);
    latest_.slopes = core_->local().Acquire(slopes_);
    for (int p = 0; p < pair_count_; ++p) {
      const Pair& pair = pairs_[p];
      if (tile.is_first || owns_keys_)
        latest_.queries[p] = core_->Load(pair.query_queue, x_.QueryBox(pair.of_queries, tile));
      if (tile.is_first || !owns_keys_)
        latest_.keys[p] = core_->Load(pair.key_queue, x_.KeyBox(pair.of_keys, tile));
      const int64_t depth = pair.features;
      core_->Multiply({p == 0 ? latest_.slopes : latest_.scores,
                       MatrixOperand::Strided(latest_.queries[p], tile.rows(), depth, depth),
                       MatrixOperand::Strided(latest_.keys[p], depth, tile.keys.size(), 1, depth),
                       p > 1});
    }
    return latest_;
  }

  void Accumulate(const Scored& scored) {
    const AttentionTile& tile = scored.tile;
    const int64_t rows = tile.rows(), keys = tile.keys.size(), pitch = PaddedRow(keys);
    const auto [weights, dscores] = Differentiate(scored);
    for (int p = 0; p < pair_count_; ++p) {
      Pair& pair = pairs_[p];
      const int64_t features = pair.features;
      if (pair.dkeys) {
        Add(*pair.dkeys, tile,
            MatrixOperand::Strided(p == 0 ? weights : dscores, keys, rows, 1, pitch),
            MatrixOperand::Strided(scored.queries[p], rows, features, features));
      }
      if (pair.dqueries) {
        Add(*pair.dqueries, tile, MatrixOperand::Strided(dscores, rows, keys, pitch),
            MatrixOperand::Strided(scored.keys[p], keys, features, features));
      }
      if (tile.is_last || owns_keys_) core_->Release(scored.queries[p]);
      if (tile.is_last || !owns_keys_) core_->Release(scored.keys[p]);
    }
    core_->Release(weights);
    core_->Release(dscores);
  }

  std::pair<Buffer, Buffer> Differentiate(const Scored& scored) {
    const AttentionTile& tile = scored.tile;
    const int64_t rows = tile.rows(), keys = tile.keys.size(), pitch = PaddedRow(keys);
    VectorStep step;
    const Core::Operand& weights = step.Writes(core_->local().Acquire(weights_), rows * pitch);
    const Core::Operand& dscores = step.Writes(core_->local().Acquire(dscores_), rows * pitch);
    const Core::Operand& scores = step.Reads(core_->Passed(scored.scores), rows * keys);
    const Core::Operand& slopes = step.Reads(core_->Passed(scored.slopes), rows * keys);
    const Core::Operand& numbers =
        step.Reads(core_->Load(numbers_, x_.QueryBox(x_.row_numbers, tile)), rows * kRowNumbers);
    rules_.Supply(tile, step);
    std::optional<BiasTerms> terms;
    const Core::Operand* dbias = nullptr;
    if (x_.dbias != kNoTensor) {
      terms.emplace(x_, tile);
      dbias = &step.Writes(core_->local().Acquire(bias_terms_), terms->box().room());
    }
    if (step.Run(*core_, rows * keys, FlopsPerScore(x_) + (terms ? 2 : 0))) {
      if (terms) std::memset(dbias->data, 0, *dbias->count * SizeOf(x_.sums));
      WithAttentionLoops(*core_, x_.sums, [&]<class T>(const cpu::AttentionLoopsIn<T>& loops) {
        for (int64_t i = 0; i < rows; ++i) {
          const T* const own = ElementsIn<T>(numbers) + i * kRowNumbers;
          T *const weight = ElementsIn<T>(weights) + i * pitch, *const dscore =
                                                                    ElementsIn<T>(dscores) +
                                                                    i * pitch;
          LoadScaledRow(loops, scores, i * keys, keys, x_.in.scale, weight);
          LoadScaledRow(loops, slopes, i * keys, keys, own[kWeightFactor], dscore);
          rules_.Drop(loops, i, dscore);
          const cpu::ScoreRule<T> rule = rules_.RuleOf(loops, i);
          loops.differentiate({weight, 0, 1, {0, keys}, &rule}, own + kShift, own + kMeanSlope,
                              dscore);
          rules_.Drop(loops, i, weight);
          if (terms) terms->AddRow(i, dscore, ElementsIn<T>(*dbias));
          LoadScaledRow(loops, weights, i * pitch, keys, own[kWeightFactor], weight);
          LoadScaledRow(loops, dscores, i * pitch, keys, x_.in.scale, dscore);
        }
      });
    }
    for (const Core::Operand* used : {&scores, &slopes, &numbers}) core_->Release(used->buffer);
    if (terms) core_->Store(terms->box(), dbias->buffer, Merge::kAtomicAdd);
    return {core_->Passed(weights.buffer), core_->Passed(dscores.buffer)};
  }

  void Add(Gradient& gradient, const AttentionTile& tile, const MatrixOperand& left,
           const MatrixOperand& right) {
    const bool begins = tile.is_first || gradient.is_added;
    if (begins) gradient.sums = core_->local().Acquire(gradient.sum_queue);
    core_->Multiply({gradient.sums, left, right, !begins});
    if (gradient.is_added) {
      core_->Store(x_.QueryBox(gradient.tensor, tile), gradient.sums, Merge::kAtomicAdd);
    } else if (tile.is_last) {
      Store(gradient, tile);
    }
  }

  GlobalBox OwnBox(int tensor, const AttentionTile& tile) const {
    return owns_keys_ ? x_.KeyBox(tensor, tile) : x_.QueryBox(tensor, tile);
  }

  void Store(const Gradient& gradient, const AttentionTile& tile) {
    const GlobalBox box = OwnBox(gradient.tensor, tile);
    if (gradient.out_queue < 0) return core_->Store(box, gradient.sums);
    StoreConverted(*core_, box, core_->Passed(gradient.sums), gradient.out_queue);
  }

  void StoreZeros(const AttentionTile& tile) {
    for (int p = 0; p < pair_count_; ++p) {
      const std::optional<Gradient>& gradient = owns_keys_ ? pairs_[p].dkeys : pairs_[p].dqueries;
      if (!gradient) continue;
      StoreZerosFrom(*core_, OwnBox(gradient->tensor, tile),
                     gradient->out_queue < 0 ? gradient->sum_queue : gradient->out_queue);
    }
  }

  Core* core_;
  const GradientOperands& x_;
  const AttentionPlan& plan_;
  const bool owns_keys_;
  ScoreRules rules_;
  Pair pairs_[3] = {};
  int pair_count_ = 0;
  int64_t scores_, slopes_, weights_, dscores_, numbers_, bias_terms_ = -1;
  Scored latest_ = {};
  std::optional<Scored> scored_;
};

class FlashGradientTask final : public AttentionTask {
 public:
  FlashGradientTask(const Call& call, const Settings& settings, Device& device)
      : AttentionTask(settings, device) {
    const GradientOperands x = OperandsOf(call);
    if (x.segments.empty() && x.summed.empty()) return;
    const double key_bytes =
        x.RowBytes(x.keys[0].rows) + x.RowBytes(x.keys[1].rows) + x.RowBytes(x.values.rows);
    const double blocks =
        1.0 * CeilDiv(x.in.features, kMatrixBlock) + CeilDiv(x.in.rope_features, kMatrixBlock);
    const double value_blocks = 1.0 * CeilDiv(x.in.value_features, kMatrixBlock);
    Search(
        x.in, x.segments,
        {.owner = AttentionOwner::kKeys,
         .query_bytes = x.RowBytes(x.queries[0]) + x.RowBytes(x.queries[1]) + x.RowBytes(x.dy) +
                        x.RowBytes(x.row_numbers),
         .key_bytes = key_bytes,
         .result_bytes = key_bytes,
         .block_cycles = (blocks + value_blocks) * profile_.BlockCycles(SizeOf(x.DTypeOf(x.dy))) +
                         (2 * blocks + value_blocks) * profile_.BlockCycles(SizeOf(x.sums)),
         .copies = x.factors() + 2.0 + (x.in.bias ? 1 : 0) + (x.in.mask ? 1 : 0),
         .products = 3.0 * x.factors() + 2,
         .flops = Differentiator::FlopsPerScore(x),
         .may_split_keys = false,
         .make_queues = [&](QueueMaker& queues, const AttentionPlan& plan) {
           for (const Stage stage : StagesOf(x)) {
             RunStage(stage, queues, x, plan, {}, {});
             queues.NextStage();
           }
         }});
    flops_ = 2 * x.in.weights() *
             (3.0 * (x.in.features + x.in.rope_features) + 2.0 * x.in.value_features);
    launch_.notes.emplace_back(x.adds_atomically
                                   ? "Each unit of work keeps a tile of keys, streams the queries "
                                     "that see them, and adds to dquery atomically."
                                   : "One pass keeps tiles of keys, for dkey and dvalue. A second "
                                     "keeps tiles of queries, for dquery.");
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  enum Stage { kPrepare, kByKeys, kByQueries, kRound };

  struct Bound {
    GradientOperands x;
    AttentionPlan plan;
    std::vector<AttentionTile> by_keys, by_queries;
  };

  GradientOperands OperandsOf(const Call& call) const {
    return {Lower<AttentionGradientProblem>(call), settings_.enabled(Switch::kAtomicAdd)};
  }

  static std::vector<Stage> StagesOf(const GradientOperands& x) {
    std::vector<Stage> stages = {kPrepare, kByKeys};
    if (!x.adds_atomically) stages.push_back(kByQueries);
    if (std::ranges::any_of(x.summed, &SummedTensor::is_rounded)) stages.push_back(kRound);
    return stages;
  }

  static void RunStage(Stage stage, QueueMaker& queues, const GradientOperands& x,
                       const AttentionPlan& plan, std::span<const AttentionTile> by_keys,
                       std::span<const AttentionTile> by_queries) {
    if (stage == kRound) return RoundSums(queues, x, plan);
    if (stage == kPrepare) {
      FindRowNumbers(queues, x, plan, by_queries);
      if (x.draws_mask()) DrawDropoutMask(queues, x, plan);
      return ClearSums(queues, x, plan);
    }
    Differentiator worker(queues, x, plan,
                          stage == kByKeys ? AttentionOwner::kKeys : AttentionOwner::kQueries);
    if (queues.core != nullptr) {
      AttentionTiler(x.in, x.segments, plan)
          .Walk(stage == kByKeys ? by_keys : by_queries, queues.core->index(),
                [&](const AttentionTile& tile) { worker.Take(tile); });
      worker.Drain();
    }
    if (x.dsinks != kNoTensor) AddToSinks(queues, x, plan, by_queries);
  }

  BoundKernel Bind(const Call& call) const override {
    constexpr std::string_view kNames[] = {"prepare the rows", "gradients by keys",
                                           "gradients by queries", "round the sums"};
    const auto bound = std::make_shared<Bound>(Bound{OperandsOf(call), PresentPlan()});
    const GradientOperands& x = bound->x;
    const AttentionTiler tiler(x.in, x.segments, bound->plan);
    bound->by_keys = tiler.Units(AttentionOwner::kKeys);
    bound->by_queries = tiler.Units(AttentionOwner::kQueries);
    BoundKernel kernel{.tensors = x.tensors, .grain = bound->plan.keys * x.in.features};
    const std::vector<Stage> stages = StagesOf(x);
    for (const Stage stage : stages) kernel.stages.emplace_back(kNames[stage]);
    kernel.run = [this, bound, stages](Core& core) {
      ReadUnkeyedPlan(core);
      if (core.index() >= bound->plan.cores) return;
      QueueMaker queues(core);
      RunStage(stages[core.stage()], queues, bound->x, bound->plan, bound->by_keys,
               bound->by_queries);
    };
    return kernel;
  }

  double flops_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanFlashAttentionGradient(const Call& call, const Settings& settings,
                                                 Device& device) {
  return Plan<FlashGradientTask>(call, settings, device);
}

}  // namespace opsnn::sim::flash
