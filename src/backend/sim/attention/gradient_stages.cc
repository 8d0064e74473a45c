#include "backend/sim/attention/gradient_stages.h"

#include <bit>
#include <cstring>

#include "backend/cpu/convert.h"
#include "backend/sim/attention/score_rules.h"
#include "math/element.h"

namespace opsnn::sim::flash {
namespace {

// Small enough to leave the unified buffer to the rest of a stage.
int64_t PieceElements(const HardwareProfile& profile) {
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(profile.ub_bytes / 64, 1, 2048));
}

// Calls visit(tensor, box of its sums) for the core's pieces of all the tensors that are summed.
void ForEachSummedPiece(Core& core, const GradientOperands& x, int64_t cores,
                        const std::function<void(const SummedTensor&, GlobalBox)>& visit) {
  for (const SummedTensor& tensor : x.summed) {
    const std::vector<GlobalAxis>& axes = x.tensors[tensor.sums].axes;
    int64_t piece[4], pieces = 1, room = PieceElements(core.machine().profile);
    for (int k = 3; k >= 0; room /= piece[k--]) {
      piece[k] = std::min(axes[k].size(), room);
      pieces *= CeilDiv(axes[k].size(), piece[k]);
    }
    for (int64_t number = core.index(); number < pieces; number += cores) {
      GlobalBox box(tensor.sums);
      int64_t rest = number;
      for (int k = 0; k < 4; ++k) {
        const int64_t count = CeilDiv(axes[k].size(), piece[k]), first = rest % count * piece[k];
        box.Add({first, std::min(piece[k], axes[k].size() - first)});
        rest /= count;
      }
      visit(tensor, box);
    }
  }
}

}  // namespace

GradientOperands::GradientOperands(const AttentionGradientProblem& problem, bool may_add_atomically)
    : AttentionOperands(Of(problem.forward, problem.needs_float64(), GlobalTensor::Role::kInput)),
      adds_atomically(may_add_atomically) {
  using enum GlobalTensor::Role;
  if (!adds_atomically && (problem.dbias || problem.dsinks)) {
    Fail(Fault::kUnsupported,
         "the gradients of a bias and of sinks need atomic_add, which is switched off");
  }
  const auto add_summed = [&](const std::string& name, const Heads& heads, const Shape4& shape) {
    const int result = Add(name, kOutput, heads, shape);
    if (!adds_atomically || tensors[result].size() == 0) return result;
    const bool is_rounded = heads.first.dtype != sums;
    summed.push_back(
        {is_rounded ? AddTensor(tensors, WorkspaceOf("the sums of " + name, sums, shape)) : result,
         result});
    return summed.back().sums;
  };
  dy = Add("dy", kInput, problem.dy, QueryShape(in.value_features));
  row_numbers = AddTensor(tensors, WorkspaceOf("the rows' numbers", sums, QueryShape(kRowNumbers)));
  dvalue = Add("dvalue", kOutput, problem.dvalue, KeyShape(in.value_features));
  dkeys[0] = Add("dkey", kOutput, problem.dkey, KeyShape(in.features));
  tensors[dkeys[0]].shows_shares = true;
  if (in.features > 0) dqueries[0] = add_summed("dquery", problem.dquery, QueryShape(in.features));
  if (problem.dkey_rope)
    dkeys[1] = Add("dkey's rope", kOutput, *problem.dkey_rope, KeyShape(in.rope_features));
  if (problem.dquery_rope)
    dqueries[1] = add_summed("dquery's rope", *problem.dquery_rope, QueryShape(in.rope_features));
  if (problem.dsinks) dsinks = add_summed("dsinks", *problem.dsinks, {1, in.heads(), 1, 1});
  if (!problem.dbias) return;
  const Heads& to = *problem.dbias;
  const int64_t rows = in.bias_rule.kind == BiasRule::kFromLastRow ? in.bias_rule.rows
                       : to.first.row_stride != 0                  ? in.queries
                                                                   : 1;
  dbias = add_summed("dbias", to,
                     {to.batch_stride != 0 ? in.batch : 1, to.head_stride != 0 ? in.heads() : 1,
                      rows, to.first.column_stride != 0 ? in.keys : 1});
}

BiasTerms::BiasTerms(const GradientOperands& x, const AttentionTile& tile) : x_(x), tile_(tile) {
  const std::vector<GlobalAxis>& axes = x.tensors[x.dbias].axes;
  const auto along = [&](int axis, IndexRange range) {
    return axes[axis].size() > 1 ? range : IndexRange{0, 1};
  };
  heads_ = along(1, tile.heads);
  rows_ = along(2, tile.queries);
  columns_ = along(3, tile.keys);
  if (x.in.bias_rule.kind != BiasRule::kFromLastRow) return;
  rows_ = {x.in.bias_rule.rows - 1, x.in.bias_rule.rows};
  columns_ = ScoreRules::ColumnsByDistance(x.in, tile);
}

template <class T>
void BiasTerms::AddRow(int64_t row, const T* dscores, T* terms) const {
  const BiasRule& rule = x_.in.bias_rule;
  const int64_t query = tile_.QueryOf(row);
  const int64_t head = heads_.size() > 1 ? row / tile_.queries.size() : 0;
  terms += (head * rows_.size() + (rows_.size() > 1 ? query - rows_.first : 0)) * columns_.size();
  double total = 0;
  for (int64_t k = 0; k < tile_.keys.size(); ++k) {
    const int64_t distance = rule.Distance(query, tile_.keys.first + k);
    const double term = dscores[k] * FactorOfDistance(rule, distance) * x_.in.bias_scale;
    if (columns_.size() == 1) {
      total += term;
    } else {
      terms[rule.kind == BiasRule::kByWeight ? k : x_.in.keys - 1 - distance - columns_.first] +=
          static_cast<T>(term);
    }
  }
  terms[0] += static_cast<T>(total);
}

template void BiasTerms::AddRow(int64_t, const float*, float*) const;
template void BiasTerms::AddRow(int64_t, const double*, double*) const;

void StoreConverted(Core& core, const GlobalBox& to, const Buffer& sums, int64_t queue) {
  VectorStep step;
  const Core::Operand& out =
      step.Writes(core.local().Acquire(queue, core.tensor(to.tensor).dtype), to.room());
  const Core::Operand& from = step.Reads(sums, to.room());
  if (step.Run(core, to.room(), 1)) {
    cpu::Convert(cpu::LoopsFor(core.machine().settings.isa), {from.data, from.dtype},
                 {out.data, out.dtype}, to.room());
  }
  core.Release(sums);
  core.Store(to, out.buffer);
}

void StoreZerosFrom(Core& core, const GlobalBox& to, int64_t queue) {
  VectorStep step;
  const Core::Operand& out = step.Writes(core.local().Acquire(queue), to.room());
  if (step.Run(core, to.room(), 1)) std::memset(out.data, 0, to.room() * SizeOf(out.dtype));
  core.Store(to, out.buffer);
}

void FindRowNumbers(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan,
                    std::span<const AttentionTile> tiles) {
  const int64_t features = x.in.value_features, pitch = PaddedRow(features);
  const auto make = [&](int tensor) -> int64_t {
    if (tensor == kNoTensor) return -1;
    return queues.Make(x.tensors[tensor].name, x.DTypeOf(tensor), plan.rows() * x.ColumnsOf(tensor),
                       plan.buffers);
  };
  const int shift = x.log_sum != kNoTensor ? x.log_sum : x.highest;
  const int64_t dy_queue = make(x.dy), out_queue = make(x.out), number_queue = make(x.row_numbers);
  const int64_t shift_queue = make(shift), total_queue = make(x.total);
  const int64_t row_queue = queues.Make("two rows", x.sums, 2 * pitch, 1);
  const int64_t sink_queue =
      x.dsinks != kNoTensor ? queues.Make("sinks", x.DTypeOf(x.sinks), x.in.heads(), 1) : -1;
  if (queues.core == nullptr) return;

  Core& core = *queues.core;
  std::optional<Buffer> all_sinks;
  ForEachUnitOf(core.index(), plan.cores, tiles, [&](const AttentionTile& tile) {
    if (tile.is_padding) return;
    const int64_t rows = tile.rows(), columns = x.ColumnsOf(shift);
    VectorStep step;
    const auto load_statistic = [&](int64_t queue, int tensor) {
      const Buffer buffer = core.local().Acquire(queue);
      x.ForEachStatisticBox(tensor, tile, [&](const GlobalBox& box, int64_t offset) {
        core.CopyIn(buffer.From(offset), box);
      });
      return &step.Reads(core.Passed(buffer), rows * columns);
    };
    const Core::Operand& numbers =
        step.Writes(core.local().Acquire(number_queue), rows * kRowNumbers);
    const Core::Operand& room = step.Writes(core.local().Acquire(row_queue), 2 * pitch);
    const Core::Operand& dy =
        step.Reads(core.Load(dy_queue, x.QueryBox(x.dy, tile)), rows * features);
    const Core::Operand& out =
        step.Reads(core.Load(out_queue, x.QueryBox(x.out, tile)), rows * features);
    const Core::Operand* const shifts = load_statistic(shift_queue, shift);
    const Core::Operand* const totals =
        x.total != kNoTensor ? load_statistic(total_queue, x.total) : nullptr;
    if (sink_queue >= 0 && !all_sinks)
      all_sinks = core.Load(sink_queue, AllOf(x.tensors[x.sinks], x.sinks));
    const Core::Operand* const sinks = all_sinks ? &step.Reads(*all_sinks, x.in.heads()) : nullptr;
    if (step.Run(core, rows * (features + kRowNumbers), 2)) {
      WithAttentionLoops(core, x.sums, [&]<class T>(const cpu::AttentionLoopsIn<T>& loops) {
        const auto number = [](const Core::Operand* from, int64_t at) {
          return static_cast<T>(LoadElement(from->dtype, ElementIn(*from, at)));
        };
        T *const a = ElementsIn<T>(room), *const b = a + pitch, *own = ElementsIn<T>(numbers);
        std::fill_n(own, rows * kRowNumbers, 0);
        for (int64_t i = 0; i < rows; ++i, own += kRowNumbers) {
          const T total = totals != nullptr ? number(totals, i * columns) : 1;
          const T share = total != 0 ? 1 / total : 0;
          LoadScaledRow(loops, dy, i * features, features, 1, a);
          LoadScaledRow(loops, out, i * features, features, 1, b);
          loops.dots(a, b, 0, 1, features, own + kMeanSlope);
          own[kMeanSlope] *= share;
          own[kWeightFactor] = share * static_cast<T>(KeptFactor(x.in.dropout));
          if (total == 0) continue;
          own[kShift] = number(shifts, i * columns);
          // A sink's value is 0, so its score's gradient is -weight * (dy . out).
          if (sinks != nullptr)
            own[kSinkTerm] =
                -std::exp(number(sinks, tile.HeadOf(i)) - own[kShift]) * own[kMeanSlope];
        }
      });
    }
    for (const Core::Operand* used : {&room, &dy, &out, shifts, totals}) {
      if (used != nullptr) core.Release(used->buffer);
    }
    core.Store(x.QueryBox(x.row_numbers, tile), numbers.buffer);
  });
}

void AddToSinks(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan,
                std::span<const AttentionTile> tiles) {
  const int64_t in =
      queues.Make("the sinks' terms", x.sums, plan.rows() * kRowNumbers, plan.buffers);
  const int64_t out = queues.Make("dsinks", x.sums, plan.heads, plan.buffers);
  if (queues.core == nullptr) return;
  Core& core = *queues.core;
  ForEachUnitOf(core.index(), plan.cores, tiles, [&](const AttentionTile& tile) {
    if (tile.is_padding) return;
    VectorStep step;
    const Core::Operand& sums = step.Writes(core.local().Acquire(out), tile.heads.size());
    const Core::Operand& numbers =
        step.Reads(core.Load(in, x.QueryBox(x.row_numbers, tile)), tile.rows() * kRowNumbers);
    if (step.Run(core, tile.rows() * kRowNumbers, 1)) {
      for (int64_t h = 0, row = 0; h < tile.heads.size(); ++h) {
        double sum = 0;
        for (int64_t q = 0; q < tile.queries.size(); ++q)
          sum += LoadElement(x.sums, ElementIn(numbers, row++ * kRowNumbers + kSinkTerm));
        StoreElement(x.sums, ElementIn(sums, h), sum);
      }
    }
    core.Release(numbers.buffer);
    core.Store(x.Box(x.dsinks, 0, tile.heads, {0, 1}, {0, 1}), sums.buffer, Merge::kAtomicAdd);
  });
}

void ClearSums(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan) {
  const int64_t queue = queues.Make("zeros", x.sums, PieceElements(queues.profile), plan.buffers);
  if (queues.core == nullptr) return;
  ForEachSummedPiece(*queues.core, x, plan.cores, [&](const SummedTensor&, const GlobalBox& box) {
    StoreZerosFrom(*queues.core, box, queue);
  });
}

void RoundSums(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan) {
  const int64_t in = queues.Make("sums", x.sums, PieceElements(queues.profile), plan.buffers);
  const int64_t out = queues.Make("results", x.sums, PieceElements(queues.profile), plan.buffers);
  if (queues.core == nullptr) return;
  ForEachSummedPiece(*queues.core, x, plan.cores, [&](const SummedTensor& tensor, GlobalBox box) {
    if (!tensor.is_rounded()) return;
    const Buffer sums = queues.core->Load(in, box);
    box.tensor = tensor.result;
    StoreConverted(*queues.core, box, sums, out);
  });
}

}  // namespace opsnn::sim::flash
