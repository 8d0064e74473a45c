#include "backend/cpu/products/attention_masks.h"

#include <cmath>

#include "backend/cpu/movement/generate_loops.h"
#include "core/unaligned.h"

namespace opsnn::cpu {
namespace {

bool DiffersByHead(const std::optional<Heads>& x) { return x && x->head_stride != 0; }
bool DiffersByQuery(const std::optional<Heads>& x) { return x && x->first.row_stride != 0; }
bool IsByDistance(const AttentionInputs& in) { return in.bias_rule.kind != BiasRule::kByWeight; }

}  // namespace

template <class T>
StripRules<T>::StripRules(const AttentionInputs& in, const AttentionTiling& tiling, Isa isa,
                          Room& room)
    : in_(in),
      loops_(AttentionLoopsOf<T>(isa)),
      biased_(in.bias || in.mask),
      differs_by_head_(DiffersByHead(in.bias) || DiffersByHead(in.mask)),
      differs_by_query_(DiffersByQuery(in.bias) || DiffersByQuery(in.mask) || IsByDistance(in)),
      biases_(loops_, biased_ ? tiling.strip_rows() : 0, tiling.block_keys, room),
      rules_(room.Take<ScoreRule<T>>(tiling.strip_rows())),
      diagonals_(room.Take<T>(IsByDistance(in) ? tiling.strip_queries + tiling.block_keys : 0)) {}

template <class T>
ScoreTile<T> StripRules<T>::Tile(const QueryBlock& strip, IndexRange keys,
                                 const ScratchRows<T>& scores) {
  const KeyWindow window = in_.WindowOf(strip.entry);
  IndexRange columns = window.KeysOf(strip.queries, strip.sequence).Within(keys).Moved(-keys.first);
  if (columns.empty()) return {};
  columns.first &= -loops_.panel_columns;
  Biases biases{};
  if (biased_) {
    biases = FindBiases(strip, keys.first, columns);
    columns = Trimmed(strip, biases, columns);
    if (columns.empty()) return {};
    columns.first &= -loops_.panel_columns;
  }

  const int64_t queries = strip.queries.size(), heads = strip.heads.size();
  for (int64_t q = 0; q < queries; ++q) {
    const IndexRange query = IndexRange{q, q + 1}.Moved(strip.queries.first);
    const IndexRange seen = window.KeysOf(query, strip.sequence).Moved(-keys.first).Within(columns);
    for (int64_t h = 0; h < heads; ++h) {
      rules_[q * heads + h] = {biases.data + q * biases.query_step + h * biases.head_step, seen};
    }
  }
  return {scores.data, scores.pitch, strip.rows(), columns, rules_};
}

template <class T>
IndexRange StripRules<T>::Trimmed(const QueryBlock& strip, const Biases& biases,
                                  IndexRange columns) const {
  IndexRange seen{columns.end, columns.first};
  for (int64_t h = 0; h < (differs_by_head_ ? strip.heads.size() : 1); ++h) {
    const IndexRange own = loops_.trim(biases.data + h * biases.head_step, biases.query_step,
                                       differs_by_query_ ? strip.queries.size() : 1, columns);
    if (!own.empty()) seen = {std::min(seen.first, own.first), std::max(seen.end, own.end)};
  }
  return seen;
}

template <class T>
auto StripRules<T>::FindBiases(const QueryBlock& strip, int64_t first_key, IndexRange columns)
    -> Biases {
  if (!in_.mask && !IsByDistance(in_) && in_.bias_scale == 1 &&
      (columns.end & (loops_.lanes - 1)) == 0) {
    const Matrix bias =
        in_.bias->At(strip.entry, strip.heads.first).From(strip.queries.first, first_key);
    if (bias.dtype == kComputeDType<T> && bias.column_stride == 1 &&
        reinterpret_cast<uintptr_t>(bias.data) % sizeof(T) == 0) {
      return {reinterpret_cast<const T*>(bias.data), bias.row_stride, in_.bias->head_stride};
    }
  }
  const int64_t heads = differs_by_head_ ? strip.heads.size() : 1;
  const int64_t queries = differs_by_query_ ? strip.queries.size() : 1;
  for (int64_t h = 0; h < heads; ++h) {
    const int64_t head = strip.heads.first + h;
    const IndexRange keys = columns.Moved(first_key);
    if (in_.bias) {
      loops_.load(BiasAt(strip, head, keys), queries, columns.size(),
                  static_cast<T>(in_.bias_scale),
                  {biases_.At(h, columns.first), heads * biases_.pitch, loops_.panel_columns});
    }
    if (!in_.mask) continue;
    const Matrix mask = in_.mask->At(strip.entry, head).From(strip.queries.first, keys.first);
    for (int64_t q = 0; q < queries; ++q) {
      loops_.apply_mask(mask.data + q * mask.row_stride, mask.column_stride, in_.mask_hides,
                        !in_.bias, columns.size(), biases_.At(q * heads + h, columns.first));
    }
  }
  return {biases_.data, differs_by_query_ ? heads * biases_.pitch : 0,
          differs_by_head_ ? biases_.pitch : 0};
}

// One head's biases of the strip's queries for these keys.
template <class T>
Matrix StripRules<T>::BiasAt(const QueryBlock& strip, int64_t head, IndexRange keys) const {
  const BiasRule& rule = in_.bias_rule;
  const Matrix bias = in_.bias->At(strip.entry, head);
  if (rule.kind == BiasRule::kByWeight) return bias.From(strip.queries.first, keys.first);

  // The last query's row, carried on to the right. Each earlier row starts one place further on.
  const int64_t later_queries = strip.queries.size() - 1, count = keys.size() + later_queries;
  const auto fill = [&](const auto& of_distance) {
    for (int64_t k = 0; k < count; ++k) {
      diagonals_[k] = of_distance(rule.Distance(strip.queries.end - 1, keys.first + k));
    }
  };
  if (rule.kind == BiasRule::kFromLastRow) {
    const Matrix last = bias.From(rule.rows - 1, in_.keys - 1);
    fill([&](int64_t distance) { return LoadNumber<T>(last.From(0, -distance)); });
  } else if (const T slope = LoadNumber<T>(bias); rule.kind == BiasRule::kSlope) {
    fill([&](int64_t distance) { return slope * static_cast<T>(distance); });
  } else {
    fill([&](int64_t distance) { return slope * std::sqrt(static_cast<T>(distance)); });
  }
  return {reinterpret_cast<std::byte*>(diagonals_ + later_queries), kComputeDType<T>, -1, 1};
}

template <class T>
StripDropout<T>::StripDropout(const AttentionInputs& in, const AttentionTiling& tiling, Isa isa,
                              Room& room)
    : in_(in),
      dropout_(in.dropout),
      isa_(isa),
      threshold_(static_cast<uint32_t>(std::lround(dropout_.chance * 65536))),
      pitch_(RoundUp(tiling.block_keys, kKeysPerGroup)),
      draws_(room.Take<uint16_t>(*this ? tiling.strip_rows() * pitch_ : 0)) {
  static_assert(kKeysPerGroup == 2 * kWordsPerGroup);
}

template <class T>
void StripDropout<T>::Draw(const QueryBlock& strip, int64_t first_key, IndexRange columns) {
  RandomStream stream = dropout_.stream;
  if (dropout_.seed != nullptr) stream.seed = LoadUnaligned<uint64_t>(dropout_.seed->data());
  const int64_t first = columns.first & -kKeysPerGroup, end = RoundUp(columns.end, kKeysPerGroup);
  const int64_t row_draws = RoundUp(in_.keys, kKeysPerGroup);
  const int64_t queries = strip.sequence.queries.size(), keys = strip.sequence.keys.size();
  uint16_t* draws = draws_;
  for (int64_t query = strip.queries.first; query < strip.queries.end; ++query) {
    for (int64_t head = strip.heads.first; head < strip.heads.end; ++head, draws += pitch_) {
      if (dropout_.kept != nullptr) {
        const int64_t row = WeightsBefore(strip.entry) + (head * queries + query) * keys;
        CopyBits(row + first_key + columns.first, columns.size(), draws);
      } else {
        const int64_t row = (strip.entry * in_.heads() + head) * in_.queries + query;
        GenerateLoopsFor(isa_).words(stream, (row * row_draws + first_key + first) / 2,
                                     (end - first) / 2,
                                     reinterpret_cast<std::byte*>(draws + first));
      }
    }
  }
}

template <class T>
void StripDropout<T>::Apply(const ScratchRows<T>& weights, int64_t rows, IndexRange columns) const {
  for (int64_t i = 0; i < rows; ++i) {
    const uint16_t* const draws = draws_ + i * pitch_;
    T* const row = weights.At(i, columns.first);
    if (dropout_.kept != nullptr) {
      weights.loops.drop_by_bits(draws, columns.size(), row);
    } else {
      weights.loops.drop(draws + columns.first, threshold_, columns.size(), row);
    }
  }
}

template <class T>
void StripDropout<T>::CopyBits(int64_t first_bit, int64_t count, uint16_t* to) const {
  const std::byte* const bytes = dropout_.kept->data();
  const int64_t stride = StepOf(*dropout_.kept, 0), size = dropout_.kept->size;
  for (int64_t at = first_bit / 8; count > 0; count -= 32, at += 4, to += 2) {
    uint64_t bits = 0;
    if (stride == 1 && at + 8 <= size) {
      bits = LoadUnaligned<uint64_t>(bytes + at);
    } else {
      for (int k = 0; k < 5 && at + k < size; ++k) {
        bits |= std::to_integer<uint64_t>(bytes[(at + k) * stride]) << 8 * k;
      }
    }
    StoreUnaligned(to, static_cast<uint32_t>(bits >> first_bit % 8));
  }
}

// Threads mostly go through the entries in order, so the count goes on from the last one.
template <class T>
int64_t StripDropout<T>::WeightsBefore(int64_t entry) {
  if (entry < counted_entries_) counted_entries_ = counted_weights_ = 0;
  for (; counted_entries_ < entry; ++counted_entries_) {
    const Sequence sequence = in_.SequenceOf(counted_entries_);
    counted_weights_ += in_.heads() * sequence.queries.size() * sequence.keys.size();
  }
  return counted_weights_;
}

template class StripRules<float>;
template class StripRules<double>;
template class StripDropout<float>;
template class StripDropout<double>;

}  // namespace opsnn::cpu
