#include "backend/cpu/products/attention_prelude.h"

#include <cmath>

#include "backend/cpu/convert.h"
#include "backend/cpu/movement/generate_loops.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kDropLineBytes = kWordsPerMaskLine / 8;

bool DrawsDropMask(const WeightDropout& dropout) {
  return dropout.draws_bytes && dropout.chance > 0 && dropout.kept == nullptr;
}

// Of packed sequences, whose matrices are those of one entry.
void FillHeads(const std::optional<Heads>& x, int64_t heads, IndexRange rows, int64_t columns,
               float number, Isa isa) {
  for (int64_t row = rows.first; x && columns > 0 && row < rows.end; ++row) {
    for (int64_t head = 0; head < heads; ++head) {
      const Matrix to = x->At(0, head).From(row, 0);
      Convert(LoopsFor(isa), {reinterpret_cast<const std::byte*>(&number), kFloat32, 0},
              {to.data, to.dtype, to.column_stride}, columns);
    }
  }
}

}  // namespace

bool NeedsPrelude(const AttentionInputs& in) {
  return !in.idle_queries.empty() || DrawsDropMask(in.dropout);
}

void FillIdleRows(const AttentionProblem& problem, Isa isa) {
  const AttentionInputs& in = problem.in;
  const SoftmaxStatistics& statistics = problem.statistics;
  FillHeads(problem.out, in.heads(), in.idle_queries, in.value_features, 0, isa);
  FillHeads(statistics.log_sum, in.heads(), in.idle_queries, statistics.columns, 0, isa);
  FillHeads(statistics.highest, in.heads(), in.idle_queries, statistics.columns, -INFINITY, isa);
  FillHeads(statistics.total, in.heads(), in.idle_queries, statistics.columns, 0, isa);
}

void FillIdleRows(const AttentionGradientProblem& problem, Isa isa) {
  const AttentionInputs& in = problem.forward.in;
  FillHeads(problem.dquery, in.heads(), in.idle_queries, in.features, 0, isa);
  FillHeads(problem.dquery_rope, in.heads(), in.idle_queries, in.rope_features, 0, isa);
  FillHeads(problem.dkey, in.key_heads, in.idle_keys, in.features, 0, isa);
  FillHeads(problem.dkey_rope, in.key_heads, in.idle_keys, in.rope_features, 0, isa);
  FillHeads(problem.dvalue, in.key_heads, in.idle_keys, in.value_features, 0, isa);
}

DrawnDropMask::DrawnDropMask(const AttentionInputs& in, Room& room) {
  if (!DrawsDropMask(in.dropout)) return;
  const int64_t bytes =
      CeilDiv(static_cast<int64_t>(in.weights()), kWordsPerMaskLine) * kDropLineBytes;
  bytes_ = DenseView(kUint8, Shape{bytes}, room.Take<std::byte>(bytes));
}

void DrawnDropMask::Supply(WeightDropout& dropout, Isa isa, int threads) const {
  if (!DrawsDropMask(dropout)) return;
  constexpr int64_t kLeastLines = 64;
  const GenerateLoops& loops = GenerateLoopsFor(isa);
  const auto threshold = static_cast<uint32_t>(std::min(dropout.chance * 0x1p32, 0x1p32 - 1));
  const EvenSplit lines = SplitEvenly(bytes_.size / kDropLineBytes, kLeastLines, threads);
  ForEachPart(lines.parts, threads, [&](int part) {
    alignas(kCacheLine) std::byte words[4 * kWordsPerMaskLine];
    for (int64_t line = lines.FirstOf(part), end = lines.FirstOf(part + 1); line < end; ++line) {
      loops.words(dropout.stream, line * kWordsPerMaskLine, kWordsPerMaskLine, words);
      loops.mask_line(words, threshold, bytes_.base + line * kDropLineBytes);
    }
  });
  dropout.kept = &bytes_;
}

}  // namespace opsnn::cpu
