#include "backend/cpu/caches/attenders.h"

#include <utility>

#include "math/element.h"

namespace opsnn::cpu {
namespace {

// Into the columns from `column` on. The queries are scaled here, and not their scores.
void LoadScaledQueries(const Heads& from, int64_t features, double scale, const QueryBlock& block,
                       const ScratchRows<float>& to, int64_t column = 0) {
  const int64_t heads = block.heads.size();
  for (int64_t h = 0; h < heads; ++h) {
    to.loops.load(QueriesOf(from, block, block.heads.first + h), block.queries.size(), features,
                  static_cast<float>(scale),
                  {to.At(h, column), heads * to.pitch, to.loops.panel_columns});
  }
}

void ResetSums(const BlockSums<float>& sums, const QueryBlock& block) {
  sums.Begin();
  sums.values.Clear(0, block.rows());
}

void WriteResults(const CacheJob& job, const BlockSums<float>& sums, const QueryBlock& block) {
  const AttentionProblem& problem = job.problem.attention;
  sums.Finish(problem, block, 1);
  if (!problem.statistics.log_sum) return;
  // Finish gives a row without keys 0, which would count in a merge of partial results.
  const int64_t heads = block.heads.size();
  for (int64_t i = 0; i < block.rows(); ++i) {
    if (*sums.From(i).total != 0) continue;
    const Matrix to = QueriesOf(*problem.statistics.log_sum, block, block.heads.first + i % heads);
    StoreElement(to.dtype, to.From(i / heads, 0).data, -HUGE_VAL);
  }
}

void HandOver(const CacheJob& job, const CacheSchedule::Unit& unit, int64_t head,
              const BlockSums<float>& sums) {
  if (unit.parts == 1) return WriteResults(job, sums, job.schedule.Beside(unit.block, head));
  job.partials.Keep(unit.PartialsOf(head, job.schedule.bundle_heads()).first + unit.part,
                    sums.From(0), unit.block.rows());
}

}  // namespace

PackingAttender::PackingAttender(const CacheJob& job, Room& room)
    : job_(job),
      in_(job.problem.attention.in),
      loops_(AttentionLoopsOf<float>(job.isa)),
      depth_(in_.features + job.problem.rope_keys.features),
      // The load of the rope may fill a vector up.
      queries_(loops_, job.schedule.tiling().block_rows(),
               depth_ + (depth_ > in_.features ? loops_.lanes : 0), room),
      scores_(loops_, job.schedule.tiling().strip_rows(), job.schedule.tiling().block_keys, room),
      sums_(job.isa, job.schedule.tiling().block_rows(), in_.value_features, room),
      rules_(in_, job.schedule.tiling(), job.isa, room),
      keys_(job.problem, job.problem.keys, job.isa, room),
      rope_keys_(job.problem, job.problem.rope_keys, job.isa, room),
      values_(job.problem, job.problem.values, job.isa, room),
      // A spare row keeps the panels out of each other's cache sets.
      key_panel_stride_((depth_ | 1) * loops_.panel_columns),
      value_panel_stride_((scores_.columns | 1) * loops_.panel_columns),
      packed_keys_(
          room.Take<float>(CeilDiv(scores_.columns, loops_.panel_columns) * key_panel_stride_)),
      packed_values_(room.Take<float>(CeilDiv(in_.value_features, loops_.panel_columns) *
                                      value_panel_stride_)) {}

void PackingAttender::operator()(int64_t index) {
  const CacheSchedule::Unit unit = job_.schedule.At(index);
  const QueryBlock& block = unit.block;
  const AttentionTiling& tiling = job_.schedule.tiling();
  ResetSums(sums_, block);
  const IndexRange seen = in_.window.KeysOf(block.queries, block.sequence).Within(unit.keys);
  if (!seen.empty()) {
    LoadScaledQueries(in_.query, in_.features, in_.scale, block, queries_);
    if (rope_keys_.features() > 0) {
      LoadScaledQueries(job_.problem.rope_query, rope_keys_.features(), in_.scale, block, queries_,
                        in_.features);
    }
    // Blocks of keys start at the same places for all queries, however threads share those.
    const int64_t step = tiling.block_keys;
    for (int64_t key = seen.first - (seen.first - unit.keys.first) % step; key < seen.end;
         key += step) {
      ForEachStrip(tiling, block, [&](const QueryBlock& strip, int64_t row) {
        Attend(strip, row, {key, std::min(key + step, unit.keys.end)});
      });
    }
  }
  HandOver(job_, unit, 0, sums_);
}

void PackingAttender::Attend(const QueryBlock& strip, int64_t row, IndexRange keys) {
  const ScoreTile<float> tile = rules_.Tile(strip, keys, scores_);
  const IndexRange seen = tile.columns;
  if (seen.empty()) return;
  Pack(strip, keys, seen.end);
  float* const scores = scores_.At(0, seen.first);
  loops_.multiply({strip.rows(), seen.size(), depth_, queries_.At(row), queries_.pitch, 1,
                   KeysFrom(seen.first), scores, scores_.pitch, false});
  loops_.weigh(tile, sums_.From(row));
  loops_.multiply({strip.rows(), in_.value_features, seen.size(), scores, scores_.pitch, 1,
                   ValuesFrom(seen.first), sums_.values.At(row), sums_.values.pitch, true});
}

void PackingAttender::Pack(const QueryBlock& block, IndexRange keys, int64_t wanted) {
  const std::array<int64_t, 4> asked = {block.entry, block.key_head, keys.first, keys.end};
  if (std::exchange(held_, asked) != asked) ready_ = 0;
  for (; ready_ < wanted; ready_ += CacheReader::kMostStaged) {
    const IndexRange next =
        IndexRange{0, CacheReader::kMostStaged}.Moved(keys.first + ready_).Within(keys);
    loops_.load(keys_.Read(block, next).Transposed(), in_.features, next.size(), 1,
                KeysFrom(ready_));
    if (rope_keys_.features() > 0) {
      loops_.load(rope_keys_.Read(block, next).Transposed(), rope_keys_.features(), next.size(), 1,
                  KeysFrom(ready_, in_.features));
    }
    loops_.load(values_.Read(block, next), next.size(), in_.value_features, 1, ValuesFrom(ready_));
  }
}

PanelMatrix<float> PackingAttender::KeysFrom(int64_t key, int64_t feature) const {
  const int64_t width = loops_.panel_columns;
  return {packed_keys_ + key / width * key_panel_stride_ + feature * width, width,
          key_panel_stride_};
}

PanelMatrix<float> PackingAttender::ValuesFrom(int64_t key) const {
  return {packed_values_ + key * loops_.panel_columns, loops_.panel_columns, value_panel_stride_};
}

StreamingAttender::StreamingAttender(const CacheJob& job, Room& room)
    : job_(job),
      in_(job.problem.attention.in),
      loops_(AttentionLoopsFor(job.isa)),
      rules_(in_, job.schedule.tiling(), job.isa, room),
      keys_(job.problem, job.problem.keys, job.isa, room),
      values_(job.problem, job.problem.values, job.isa, room),
      heads_(room.Take<Head>(job.schedule.bundle_heads())) {
  const AttentionTiling& tiling = job.schedule.tiling();
  for (int64_t h = 0; h < job.schedule.bundle_heads(); ++h) {
    // A page may start at any column, and its last vector of scores is filled up.
    const Head head{{loops_.fp32, tiling.block_rows(), in_.features, room},
                    {loops_.fp32, tiling.block_rows(), tiling.block_keys + loops_.fp32.lanes, room},
                    {job.isa, tiling.block_rows(), in_.value_features, room}};
    if (heads_ != nullptr) new (heads_ + h) Head(head);
  }
}

void StreamingAttender::operator()(int64_t index) {
  const CacheSchedule::Unit unit = job_.schedule.At(index);
  for (Head& head : heads()) {
    head.block = job_.schedule.Beside(unit.block, &head - heads_);
    LoadScaledQueries(in_.query, in_.features, in_.scale, head.block, head.queries);
    ResetSums(head.sums, head.block);
  }
  const int64_t step = job_.schedule.tiling().block_keys;
  for (int64_t key = unit.keys.first; key < unit.keys.end; key += step) {
    Attend({key, std::min(key + step, unit.keys.end)});
  }
  for (const Head& head : heads()) HandOver(job_, unit, &head - heads_, head.sums);
}

// Calls multiply(first head, heads, keys, their rows, the rows to prefetch) until all heads have
// had all the keys.
template <class Multiply>
void StreamingAttender::Sweep(const CacheReader& reader, IndexRange keys, const Matrix& after,
                              const Multiply& multiply) const {
  if (!reader.is_plain()) {
    constexpr int64_t kStagedKeys = 32;  // Their floats stay in the nearest cache.
    for (int64_t key = keys.first; key < keys.end; key += kStagedKeys) {
      const IndexRange some{key, std::min(key + kStagedKeys, keys.end)};
      for (const Head& head : heads()) {
        const Matrix rows = reader.Read(head.block, some);
        multiply(head, 1, some, rows, rows);
      }
    }
    return;
  }
  CacheReader::Stretch stretch = reader.Locate(heads_->block, keys.first);
  for (int64_t key = keys.first; key < keys.end;) {
    const IndexRange some{key, std::min(key + stretch.count, keys.end)};
    const Matrix rows = stretch.rows;
    key = some.end;
    if (key < keys.end) stretch = reader.Locate(heads_->block, key);
    multiply(*heads_, std::ssize(heads()), some, rows, key < keys.end ? stretch.rows : after);
  }
}

void StreamingAttender::Attend(IndexRange keys) {
  const QueryBlock& block = heads_->block;
  ScoreTile<float> tile = rules_.Tile(block, keys, heads_->scores);
  if (tile.columns.empty()) return;
  const IndexRange seen = tile.columns.Moved(keys.first);
  const int64_t step = heads().size() > 1 ? heads_[1].scores.data - tile.data : 0;
  Sweep(keys_, seen, values_.Locate(block, seen.first).rows,
        [&](const Head& head, int64_t count, IndexRange some, Matrix rows, Matrix next) {
          loops_.dot_keys({count, tile.rows, some.size(), in_.features, step, head.queries.data,
                           head.queries.pitch, rows, head.scores.At(0, some.first - keys.first),
                           tile.pitch, next});
        });
  for (const Head& head : heads()) {
    tile.data = head.scores.data;
    loops_.fp32.weigh(tile, head.sums.From(0));
  }
  const int64_t likely_next = std::min(keys.end, block.sequence.keys.size() - 1);
  Sweep(values_, seen, keys_.Locate(block, likely_next).rows,
        [&](const Head& head, int64_t count, IndexRange some, Matrix rows, Matrix next) {
          loops_.add_values({count, tile.rows, some.size(), in_.value_features, step,
                             head.scores.At(0, some.first - keys.first), tile.pitch, rows,
                             head.sums.values.data, head.sums.values.pitch, next});
        });
}

PartMerger::PartMerger(const CacheJob& job, Room& room)
    : job_(job),
      sums_(job.isa, job.schedule.few_rows(), job.problem.attention.in.value_features, room) {}

void PartMerger::operator()(int64_t index) const {
  const CacheSchedule& schedule = job_.schedule;
  const int64_t heads = schedule.bundle_heads(), head = index % heads;
  const CacheSchedule::Unit unit = schedule.At(schedule.divided()[index / heads]);
  ResetSums(sums_, unit.block);
  job_.partials.Merge(unit.PartialsOf(head, heads), sums_.From(0), unit.block.rows());
  WriteResults(job_, sums_, schedule.Beside(unit.block, head));
}

}  // namespace opsnn::cpu
