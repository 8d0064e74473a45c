#include "backend/sim/attention/score_rules.h"

#include <cmath>

#include "backend/cpu/movement/generate_loops.h"
#include "math/element.h"

namespace opsnn::sim::flash {
namespace {

constexpr int64_t kDrawsPerGroup = 2 * cpu::kWordsPerGroup;
constexpr double kFlopsPerRandomWord = 15;  // Ten rounds of six operations give four words.

}  // namespace

ScoreRules::ScoreRules(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan)
    : core_(queues.core), profile_(queues.profile), x_(x), in_(x.in), plan_(plan) {
  const auto make = [&](int tensor, int64_t rows, int64_t columns) {
    const int64_t room =
        rows * std::max(columns, 2 * BlockElements(tensor)) + LeastElements(tensor);
    return queues.Make(x.tensors[tensor].name, x.DTypeOf(tensor), room, plan.buffers);
  };
  if (x.bias != kNoTensor) {
    const BiasRule::Kind kind = in_.bias_rule.kind;
    bias_.queue = kind == BiasRule::kByWeight ? make(x.bias, plan.rows(), plan.keys)
                  : kind == BiasRule::kFromLastRow
                      ? make(x.bias, plan.heads, plan.queries + plan.keys + BlockElements(x.bias))
                      : make(x.bias, 1, in_.heads());
  }
  if (x.mask != kNoTensor) mask_.queue = make(x.mask, plan.rows(), plan.keys);
  if (in_.bias || in_.mask) biases_.queue = queues.Make("biases", x.sums, PaddedRow(plan.keys), 1);
  if (x.seed != kNoTensor) random_.queue = queues.Make("seed", kInt64, 1, 1);
  if (x.kept == kNoTensor) return;
  bytes_per_head_ =
      RoundUp(plan.queries * in_.keys / 8 + 2, profile_.block_bytes) + profile_.block_bytes;
  random_.queue = queues.Make("kept bits", x.DTypeOf(x.kept), plan.heads * Tamed(bytes_per_head_),
                              plan.buffers);
}

double ScoreRules::RuleFlops(const AttentionOperands& x) {
  const double by_distance = x.in.bias_rule.kind != BiasRule::kByWeight ? 3 : 0;
  return (x.in.bias ? 2 + by_distance : 0) + (x.in.mask ? 2 : 0) + (x.in.window.limits() ? 1 : 0);
}

double ScoreRules::DropFlops(const AttentionOperands& x) {
  return x.in.dropout.chance <= 0 ? 0 : x.kept != kNoTensor ? 2 : 2 + kFlopsPerRandomWord / 2;
}

// Few rows bring the columns of later tiles along, so that their copy is worth starting.
int64_t ScoreRules::LeastElements(int tensor) const {
  return std::min(kSmallCopyBytes, profile_.ub_bytes / 32) / SizeOf(x_.DTypeOf(tensor));
}

int64_t ScoreRules::BlockElements(int tensor) const {
  return std::min(profile_.block_bytes, 2 * kMatrixBlock) / SizeOf(x_.DTypeOf(tensor));
}

IndexRange ScoreRules::ColumnsByDistance(const AttentionInputs& in, const AttentionTile& tile) {
  const int64_t least = tile.queries.first + in.bias_rule.shift - (tile.keys.end - 1);
  const int64_t most = least + tile.queries.size() + tile.keys.size() - 2;
  return {in.keys - 1 - std::max(most, -least), in.keys - std::max({least, -most, int64_t{0}})};
}

void ScoreRules::Supply(const AttentionTile& tile, VectorStep& step) {
  tile_ = tile;
  const int64_t keys = tile.sequence.keys.size();
  if (in_.bias && in_.bias_rule.kind == BiasRule::kByWeight) {
    SupplyColumns(bias_, x_.bias, tile.heads, tile.queries, tile.keys, keys);
  } else if (in_.bias && in_.bias_rule.kind == BiasRule::kFromLastRow) {
    IndexRange columns = ColumnsByDistance(in_, tile);
    columns.first -= columns.first % BlockElements(x_.bias);
    SupplyColumns(bias_, x_.bias, tile.heads, {0, 1}, columns, in_.keys);
  } else if (in_.bias) {
    SupplyColumns(bias_, x_.bias, {0, 1}, {0, 1}, {0, in_.heads()}, in_.heads());
  }
  if (in_.mask) SupplyColumns(mask_, x_.mask, tile.heads, tile.queries, tile.keys, keys);
  if (x_.kept != kNoTensor) SupplyBits();
  if (x_.seed != kNoTensor && !random_.buffer) {
    random_.buffer = core_->Load(random_.queue, {x_.seed, 0, random_.count = 1});
  }
  for (Held* held : {&bias_, &mask_, &random_}) {
    if (held->buffer) held->operand = &step.Reads(*held->buffer, held->count);
  }
  if (!in_.bias && !in_.mask) return;
  if (!biases_.buffer) Renew(biases_);
  biases_.operand = &step.Writes(*biases_.buffer, PaddedRow(tile.keys.size()));
}

bool ScoreRules::Holds(const Held& held) const {
  return held.buffer &&
         held.origin == std::array{tile_.entry, tile_.heads.first, tile_.queries.first} &&
         !tile_.is_first;
}

void ScoreRules::Renew(Held& held) {
  if (held.buffer) core_->Release(*held.buffer);
  held.buffer = core_->local().Acquire(held.queue);
  held.origin = {tile_.entry, tile_.heads.first, tile_.queries.first};
}

void ScoreRules::SupplyColumns(Held& held, int tensor, IndexRange heads, IndexRange rows,
                               IndexRange wanted, int64_t limit) {
  if (Holds(held) && held.columns.first <= wanted.first && wanted.end <= held.columns.end) return;
  const int64_t lines = heads.size() * rows.size(), block = BlockElements(tensor);
  const int64_t tiles = CeilDiv(LeastElements(tensor), lines * wanted.size());
  wanted.end = std::min(wanted.first + std::max<int64_t>(tiles, 1) * wanted.size(), limit);
  // A short tail starts a block earlier, or else its rows would be scattered.
  if (wanted.size() < block) wanted.first = std::max<int64_t>(wanted.first - block, 0);
  Renew(held);
  core_->CopyIn(*held.buffer, x_.Box(tensor, tile_.entry, heads, rows, wanted));
  held.buffer = core_->Passed(*held.buffer);
  held.columns = wanted;
  held.count = lines * wanted.size();
}

int64_t ScoreRules::FirstBitOf(int64_t head, int64_t query) const {
  const Sequence& sequence = tile_.sequence;
  return tile_.first_weight + (head * sequence.queries.size() + query) * sequence.keys.size();
}

int64_t ScoreRules::FirstByteOf(int64_t head) const {
  return FirstBitOf(head, tile_.queries.first) / 8 & -profile_.block_bytes;
}

void ScoreRules::SupplyBits() {
  if (Holds(random_)) return;
  Renew(random_);
  for (int64_t h = 0; h < tile_.heads.size(); ++h) {
    const int64_t first = FirstByteOf(tile_.heads.first + h);
    const int64_t count = CeilDiv(FirstBitOf(tile_.heads.first + h, tile_.queries.end), 8) - first;
    core_->CopyIn(random_.buffer->From(h * bytes_per_head_),
                  {x_.kept, {{.first = first, .count = count, .after = bytes_per_head_ - count}}});
  }
  random_.buffer = core_->Passed(*random_.buffer);
  random_.count = tile_.heads.size() * bytes_per_head_;
}

template <class T>
cpu::ScoreRule<T> ScoreRules::RuleOf(const cpu::AttentionLoopsIn<T>& loops, int64_t row) const {
  const int64_t query = tile_.QueryOf(row), first = tile_.keys.first, count = tile_.keys.size();
  const IndexRange seen = in_.WindowOf(tile_.entry)
                              .KeysOf({query, query + 1}, tile_.sequence)
                              .Within(tile_.keys)
                              .Moved(-first);
  if (!in_.bias && !in_.mask) return {nullptr, seen};
  T* const biases = ElementsIn<T>(*biases_.operand);
  const auto place = [](const Held& held, int64_t line, int64_t column) {
    return line * held.columns.size() + column - held.columns.first;
  };
  const BiasRule& rule = in_.bias_rule;
  if (in_.bias && rule.kind == BiasRule::kByWeight) {
    LoadScaledRow(loops, *bias_.operand, place(bias_, row, first), count, in_.bias_scale, biases);
  } else if (in_.bias) {
    std::fill_n(biases, PaddedRow(count), 0);
    for (int64_t k = 0; k < count; ++k) {
      const int64_t distance = rule.Distance(query, first + k);
      const int64_t at = rule.kind == BiasRule::kFromLastRow
                             ? place(bias_, row / tile_.queries.size(), in_.keys - 1 - distance)
                             : tile_.HeadOf(row);
      const auto number =
          static_cast<T>(LoadElement(bias_.operand->dtype, ElementIn(*bias_.operand, at)));
      biases[k] = number * static_cast<T>(FactorOfDistance(rule, distance)) *
                  static_cast<T>(in_.bias_scale);
    }
  }
  if (in_.mask) {
    loops.apply_mask(ElementIn(*mask_.operand, place(mask_, row, first)), 1, in_.mask_hides,
                     !in_.bias, count, biases);
  }
  return {biases, seen};
}

template <class T>
void ScoreRules::Drop(const cpu::AttentionLoopsIn<T>& loops, int64_t row, T* weights) const {
  if (in_.dropout.chance <= 0) return;
  const int64_t head = tile_.HeadOf(row), query = tile_.QueryOf(row);
  const IndexRange keys = tile_.keys;
  if (x_.kept != kNoTensor) {
    const std::byte* const bytes =
        random_.operand->data + (head - tile_.heads.first) * bytes_per_head_;
    int64_t bit = FirstBitOf(head, query) + keys.first - 8 * FirstByteOf(head);
    for (int64_t done = 0; done < keys.size(); done += 16) {
      const int64_t count = std::min<int64_t>(keys.size() - done, 16);
      uint16_t word = 0;
      for (int k = 0; k < count; ++k, ++bit)
        word |= (std::to_integer<int>(bytes[bit / 8]) >> bit % 8 & 1) << k;
      loops.drop_by_bits(&word, count, weights + done);
    }
    return;
  }
  // Numbered as on cpu, so that both drop the same weights.
  RandomStream stream = in_.dropout.stream;
  if (x_.seed != kNoTensor) stream.seed = *ElementsIn<uint64_t>(*random_.operand);
  const int64_t start = ((tile_.entry * in_.heads() + head) * in_.queries + query) *
                        RoundUp(in_.keys, kDrawsPerGroup);
  const auto threshold = static_cast<uint32_t>(std::lround(in_.dropout.chance * 65536));
  for (int64_t group = keys.first & -kDrawsPerGroup; group < keys.end; group += kDrawsPerGroup) {
    alignas(64) uint16_t draws[kDrawsPerGroup];
    cpu::GenerateLoopsFor(core_->machine().settings.isa)
        .words(stream, (start + group) / 2, cpu::kWordsPerGroup,
               reinterpret_cast<std::byte*>(draws));
    const IndexRange own = keys.Within({group, group + kDrawsPerGroup});
    loops.drop(draws + (own.first - group), threshold, own.size(),
               weights + (own.first - keys.first));
  }
}

template cpu::ScoreRule<float> ScoreRules::RuleOf(const cpu::AttentionLoopsIn<float>&,
                                                  int64_t) const;
template cpu::ScoreRule<double> ScoreRules::RuleOf(const cpu::AttentionLoopsIn<double>&,
                                                   int64_t) const;
template void ScoreRules::Drop(const cpu::AttentionLoopsIn<float>&, int64_t, float*) const;
template void ScoreRules::Drop(const cpu::AttentionLoopsIn<double>&, int64_t, double*) const;

void DrawDropoutMask(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan) {
  constexpr int64_t kLineBytes = cpu::kWordsPerMaskLine / 8;
  const int64_t tile =
      std::clamp<int64_t>(queues.profile.ub_bytes / 4 / kLineBytes, 1, 8) * kLineBytes;
  const int64_t queue = queues.Make("dropout's mask", kUint8, tile, plan.buffers);
  if (queues.core == nullptr) return;
  Core& core = *queues.core;
  const cpu::GenerateLoops& loops = cpu::GenerateLoopsFor(core.machine().settings.isa);
  const auto threshold = static_cast<uint32_t>(std::min(x.in.dropout.chance * 0x1p32, 0x1p32 - 1));
  const int64_t bytes = x.ColumnsOf(x.kept);
  for (int64_t first = core.index() * tile; first < bytes; first += plan.cores * tile) {
    const int64_t count = std::min(tile, bytes - first);
    VectorStep step;
    const Core::Operand& bits = step.Writes(core.local().Acquire(queue), count);
    if (step.Run(core, 8 * count, kFlopsPerRandomWord + 2)) {
      for (int64_t done = 0; done < count; done += kLineBytes) {
        alignas(64) std::byte words[4 * cpu::kWordsPerMaskLine];
        loops.words(x.in.dropout.stream, 8 * (first + done), cpu::kWordsPerMaskLine, words);
        loops.mask_line(words, threshold, bits.data + done);
      }
    }
    core.Store({x.kept, first, count}, bits.buffer);
  }
}

}  // namespace opsnn::sim::flash
