#include "backend/sim/attention/results.h"

#include "backend/sim/attention/score_rules.h"
#include "math/element.h"

namespace opsnn::sim::flash {

AttentionResults::AttentionResults(QueueMaker& queues, const AttentionOperands& x,
                                   const AttentionPlan& plan)
    : core_(queues.core), x_(x), tensors_{x.out, x.log_sum, x.highest, x.total} {
  for (int k = 0; k < kOutputs; ++k) {
    if (const int tensor = tensors_[k]; tensor != kNoTensor) {
      queues_[k] = queues.Make(x.tensors[tensor].name, x.DTypeOf(tensor),
                               plan.rows() * x.ColumnsOf(tensor), plan.buffers);
    }
  }
  if (x.sinks != kNoTensor) sink_queue_ = queues.Make("sinks", x.DTypeOf(x.sinks), x.in.heads(), 1);
}

void AttentionResults::Finish(const RunningRows& running) {
  const AttentionTile& tile = running.tile;
  const int64_t rows = tile.rows(), features = x_.in.value_features, pitch = PaddedRow(features);
  VectorStep step;
  const Core::Operand* outputs[kOutputs] = {};
  for (int k = 0; k < kOutputs; ++k) {
    if (tensors_[k] == kNoTensor) continue;
    outputs[k] = &step.Writes(core_->local().Acquire(queues_[k]), rows * x_.ColumnsOf(tensors_[k]));
  }
  const Core::Operand& state = step.Updates(running.statistics, RowStatisticsRoom(rows));
  const Core::Operand& sums = step.Updates(core_->Passed(running.sums), rows * pitch);
  const Core::Operand* sinks = nullptr;
  if (x_.sinks != kNoTensor && !tile.is_padding) {
    if (!sinks_) sinks_ = core_->Load(sink_queue_, AllOf(x_.tensors[x_.sinks], x_.sinks));
    sinks = &step.Reads(*sinks_, x_.in.heads());
  }

  // A row's logarithm and quotient cost as much as a vector of its sums.
  if (step.Run(*core_, rows * (features + kHostLanes), sinks != nullptr ? 4 : 2)) {
    WithAttentionLoops(*core_, x_.sums, [&]<class T>(const cpu::AttentionLoopsIn<T>& loops) {
      const RowStatistics<T> s(state, rows);
      T* const values = ElementsIn<T>(sums);
      for (int64_t i = 0; sinks != nullptr && i < rows; ++i) {
        T score[kHostLanes] = {
            static_cast<T>(LoadElement(sinks->dtype, ElementIn(*sinks, tile.HeadOf(i))))};
        const cpu::ScoreRule<T> rule{nullptr, {0, 1}};
        loops.weigh({score, 0, 1, {0, 1}, &rule},
                    {s.highest + i, s.total + i, values + i * pitch, 0, features});
      }
      loops.conclude({s.highest, s.total}, rows, static_cast<T>(KeptFactor(x_.in.dropout)),
                     s.factors, s.log_sums);
      for (int64_t i = 0; i < rows; ++i) {
        if (s.total[i] == 0) s.log_sums[i] = static_cast<T>(x_.log_sum_of_nothing);
      }
      loops.store(values, pitch, s.factors, 1, rows, features,
                  {outputs[0]->data, outputs[0]->dtype, features, 1});
      const T* const numbers[kOutputs] = {nullptr, s.log_sums, s.highest, s.total};
      for (int k = 1; k < kOutputs; ++k) {
        const int64_t columns = outputs[k] != nullptr ? x_.ColumnsOf(tensors_[k]) : 0;
        for (int64_t i = 0; i < rows * columns; ++i) {
          StoreElement(outputs[k]->dtype, ElementIn(*outputs[k], i), numbers[k][i / columns]);
        }
      }
    });
  }
  core_->Release(running.statistics);
  core_->Release(running.sums);
  core_->Store(x_.QueryBox(x_.out, tile), outputs[0]->buffer);
  for (int k = 1; k < kOutputs; ++k) {
    if (outputs[k] == nullptr) continue;
    const Buffer buffer = core_->Passed(outputs[k]->buffer);
    x_.ForEachStatisticBox(tensors_[k], tile, [&](const GlobalBox& box, int64_t offset) {
      core_->CopyOut(box, buffer.From(offset));
    });
    core_->Release(buffer);
  }
}

PartialRows PartialRows::AddTo(AttentionOperands& x, const AttentionPlan& plan, int64_t tiles) {
  const auto add = [&](const char* name, int64_t elements) {
    return AddTensor(x.tensors,
                     WorkspaceOf(name, x.sums, std::array{tiles, plan.key_parts, elements}));
  };
  return {add("the partial statistics", 2 * PaddedRow(plan.rows())),
          add("the partial sums", plan.rows() * PaddedRow(x.in.value_features))};
}

void PartialRows::Store(Core& core, const AttentionOperands& x, const RunningRows& rows) const {
  const AttentionTile& tile = rows.tile;
  core.Store({statistics, {{tile.number, 1}, {tile.part, 1}, {0, 2 * PaddedRow(tile.rows())}}},
             rows.statistics);
  core.Store(
      {sums, {{tile.number, 1}, {tile.part, 1}, {0, tile.rows() * PaddedRow(x.in.value_features)}}},
      rows.sums);
}

void PartialRows::Merge(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan,
                        std::span<const AttentionTile> tiles) const {
  const int64_t parts = plan.key_parts, pitch = PaddedRow(x.in.value_features);
  const int64_t statistics_in =
      queues.Make("partial statistics", x.sums, parts * 2 * PaddedRow(plan.rows()), plan.buffers);
  const int64_t sums_in =
      queues.Make("partial sums", x.sums, parts * plan.rows() * pitch, plan.buffers);
  const int64_t statistics_out =
      queues.Make("statistics", x.sums, RowStatisticsRoom(plan.rows()), 1);
  const int64_t sums_out = queues.Make("sums", x.sums, plan.rows() * pitch, 1);
  const int64_t share_queue = queues.Make("shares", x.sums, PaddedRow(parts), 1);
  AttentionResults results(queues, x, plan);
  if (queues.core == nullptr) return;

  Core& core = *queues.core;
  ForEachUnitOf(core.index(), plan.cores, tiles, [&](const AttentionTile& tile) {
    const int64_t rows = tile.rows(), padded = PaddedRow(rows);
    VectorStep step;
    const auto load = [&](int64_t queue, int tensor, int64_t each) -> const Core::Operand& {
      return step.Reads(core.Load(queue, {tensor, {{tile.number, 1}, {0, parts}, {0, each}}}),
                        parts * each);
    };
    const Core::Operand& merged = step.Writes(core.local().Acquire(sums_out), rows * pitch);
    const Core::Operand& state =
        step.Writes(core.local().Acquire(statistics_out), RowStatisticsRoom(rows));
    const Core::Operand& room = step.Writes(core.local().Acquire(share_queue), PaddedRow(parts));
    const Core::Operand& states = load(statistics_in, statistics, 2 * padded);
    const Core::Operand& terms = load(sums_in, sums, rows * pitch);
    if (step.Run(core, parts * rows * (pitch + kHostLanes), 2)) {
      WithAttentionLoops(core, x.sums, [&]<class T>(const cpu::AttentionLoopsIn<T>& loops) {
        const RowStatistics<T> s(state, rows);
        T *const shares = ElementsIn<T>(room), *const values = ElementsIn<T>(merged);
        const T* const own = ElementsIn<T>(states);
        std::fill_n(s.highest, padded, -INFINITY);
        std::fill_n(s.total, padded, 0);
        std::fill_n(values, rows * pitch, 0);
        for (int64_t i = 0; i < rows; ++i) {
          for (int64_t p = 0; p < parts; ++p) shares[p] = own[2 * p * padded + i];
          const cpu::ScoreRule<T> rule{nullptr, {0, parts}};
          T unweighted = 0;
          loops.weigh({shares, 0, 1, {0, parts}, &rule}, {s.highest + i, &unweighted});
          for (int64_t p = 0; p < parts; ++p) {
            s.total[i] += shares[p] * own[(2 * p + 1) * padded + i];
            const T* const term = ElementsIn<T>(terms) + (p * rows + i) * pitch;
            for (int64_t j = 0; j < pitch; ++j) values[i * pitch + j] += shares[p] * term[j];
          }
        }
      });
    }
    for (const Core::Operand* used : {&room, &states, &terms}) core.Release(used->buffer);
    results.Finish({tile, state.buffer, merged.buffer});
  });
}

}  // namespace opsnn::sim::flash
