// The slices of a mixture of experts. Gating has a token in each. Routing has a column of all the
// tokens, beside the tables that route them, which stay in the buffer.
#include <bit>

#include "backend/sim/slices/engines.h"
#include "core/error.h"

namespace opsnn::sim::slices {
namespace {

// For each entry of a routing table, which every tile checks and sorts.
constexpr double kTableOperations = 8;

Dims TokensOf(const TensorView* view, const Dim& tokens) {
  return {tokens, {view != nullptr ? view->size / tokens.size : 0}};
}

Dims StripsOf(const TensorView* view, int along) {
  Dims dims = WholeDims(view);
  if (view != nullptr) dims.back().along = along;
  return dims;
}

void ReadTables(Slicing& s, std::initializer_list<SmallTable> tables, double operations) {
  for (const SmallTable& table : tables) s.Read(table.view(), WholeDims(table.view()), operations);
}

void WriteTables(Slicing& s, std::initializer_list<SmallTable> tables) {
  for (const SmallTable& table : tables) s.Write(table.view(), WholeDims(table.view()), 1);
}

}  // namespace

void Slice(const GatingProblem& p, Slicing& s) {
  const int64_t count = RowCountOf(*p.logits);
  const Dim tokens{count, s.AddAxis("Tokens", count)};
  const auto levels = static_cast<double>(std::bit_width(static_cast<uint64_t>(p.choices)));
  s.Read(p.logits, TokensOf(p.logits, tokens), 16 + 3 * levels);
  ReadTables(s, {p.bias, p.fixed_choices}, 0);
  for (const SmallTable& table : {p.keys, p.finished}) s.Read(table.view(), {tokens});
  for (const TensorView* out : {p.weights, p.experts, p.scores, p.numbers})
    s.Write(out, TokensOf(out, tokens), 1);
  s.work_bytes = WidthOf(*p.logits) * 16;
  s.compute = [p, tokens](const Tile& tile) {
    tile.Solve(p);
    const Interval own = tokens.Own(tile.ranges);
    const SmallTable numbers(p.numbers, "");
    for (int64_t i = 0; i < numbers.size(); ++i)
      numbers.Set(i, i % p.choices * tokens.size + own.first + i / p.choices);
  };
}

void Slice(const GatingGradientProblem& p, Slicing& s) {
  const int64_t count = RowCountOf(*p.scores);
  const Dim tokens{count, s.AddAxis("Tokens", count)};
  s.Read(p.scores, TokensOf(p.scores, tokens));
  for (const SmallTable& table : {p.weight_gradient, p.experts})
    s.Read(table.view(), TokensOf(table.view(), tokens), 5);
  s.Write(p.logit_gradient, TokensOf(p.logit_gradient, tokens), 1);
  s.compute = [p](const Tile& tile) { tile.Solve(p); };
}

void Slice(const DispatchProblem& p, Slicing& s) {
  s.compute = [p](const Tile& tile) { tile.Solve(p); };
  if (p.rows == nullptr) {  // Only the tally is wanted, which adds up over runs of choices.
    const Dim choices{p.choices.size(), s.AddAxis("Choices", p.choices.size())};
    s.Read(p.choices.view(), {choices}, kTableOperations);
    return s.Sum(*p.tally.view());
  }
  if (p.coding == DispatchProblem::Coding::kDynamic) {
    Fail(Fault::kUnsupported, "a row's fitted scale needs all its ", WidthOf(*p.rows), " columns");
  }
  const int columns = s.AddAxis("Columns", WidthOf(*p.rows));
  s.Read(p.x, StripsOf(p.x, columns));
  s.Write(p.rows, StripsOf(p.rows, columns), p.coding == DispatchProblem::Coding::kNone ? 1 : 6);
  ReadTables(s, {p.choices, p.numbers}, kTableOperations);
  ReadTables(s, {p.factors, p.scale, p.offset}, 0);
  WriteTables(s, {p.row_of_pair, p.sorted_pairs, p.sorted_experts, p.token_of_row, p.row_factors,
                  p.tally, p.counts});
  s.work_bytes = RowCountOf(*p.rows) * 8;
}

void Slice(const CombinationProblem& p, Slicing& s) {
  const int columns = s.AddAxis("Columns", WidthOf(*p.to));
  const double terms = static_cast<double>(p.links.count) * (p.bias != nullptr ? 2 : 1) /
                       static_cast<double>(std::max<int64_t>(RowCountOf(*p.to), 1));
  s.Write(p.to, StripsOf(p.to, columns), 1 + 2 * terms);
  for (const TensorView* in : {p.from, p.bias}) s.Read(in, StripsOf(in, columns));
  s.Read(p.rows, StripsOf(p.rows, columns), 2);
  for (const TensorView* in : p.addends) s.Read(in, StripsOf(in, columns), 1);
  ReadTables(s, {p.links.rows, p.links.tokens, p.links.map}, kTableOperations);
  ReadTables(s, {p.weights, p.experts, p.row_values}, 1);
  p.rows != nullptr&& p.by_column ? s.Sum(*p.by_column.view()) : WriteTables(s, {p.by_column});
  WriteTables(s, {p.link_weights, p.sorted_rows, p.sorted_tokens});
  s.work_bytes = p.links.count * 8;
  s.compute = [p](const Tile& tile) { tile.Solve(p); };
}

}  // namespace opsnn::sim::slices
