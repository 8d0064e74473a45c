#include "ops/products/flash_call.h"

namespace opsnn::ops::attention::flash {
namespace {

using Name = AnyForm::Name;

// The modes beyond those of SparseMode.
enum { kMaskAndPrefix = kBand + 1, kPrefixOnly, kBandInLast, kBandInFirst };
enum PseType { kAfterScale, kBeforeScale, kSlopes, kSlopesOfRoots };

// A causal bias that depends on distance alone may be given by so many of its last rows.
constexpr int64_t kLastBiasRows = 1024;

std::string_view NameOf(Name name) { return WidestForm::kParams[name.value].name; }

void ExpectShape(const AnyForm& a, Name name, const Shape& shape) {
  if (a.on(name)) by_number::ExpectShape(a.call(), a.place(name), 0, shape);
}

void ExpectRank(const AnyForm& a, Name name, int least, int most) {
  if (a.on(name)) by_number::ExpectRank(a.call(), a.place(name), least, most);
}

void ExpectLength(const AnyForm& a, Name name, size_t least, size_t most) {
  by_number::ExpectLength(a.call(), a.place(name), least, most);
}

void ExpectNull(const AnyForm& a, Name name, std::string_view reason) {
  if (a.on(name)) Refuse(NameOf(name), ": expected null, since ", reason, ", given one");
}

bool IsPacked(const AnyForm& a) { return LayoutOf(a) == Layout::kTnd; }
Layout StatisticsLayout(const AnyForm& a) { return IsPacked(a) ? Layout::kTnd : Layout::kBnsd; }

// The sizes of query and value. With TND, their positions are those of all sequences.
struct Operands {
  explicit Operands(const AnyForm& a)
      : layout(LayoutOf(a)),
        query(SizesOf(a.tensor("query"), layout, a.integer("heads"))),
        value(SizesOf(a.tensor("value"), layout, KeyHeads(a.tensor("key")))) {}

  // Where heads are joined, those of the key are as wide as those of the query.
  int64_t KeyHeads(const TensorView& key) const {
    if (!JoinsHeads(layout)) return key.dims[layout == Layout::kBsnd ? 2 : 1];
    return query.features > 0 ? std::max<int64_t>(key.dims[2] / query.features, 1) : query.heads;
  }

  int64_t RopeFeatures(const AnyForm& a) const {
    return a.on("queryRope") ? SizesOf(a.tensor("queryRope"), layout, query.heads).features : 0;
  }

  Layout layout;
  HeadSizes query, value;
};

HeadSizes WithFeatures(HeadSizes sizes, int64_t features) {
  sizes.features = features;
  return sizes;
}

Operands CheckedOperands(const AnyForm& a) {
  by_number::ExpectRange(a.call(), a.place("heads"), 1, INT64_MAX);
  const Layout layout = LayoutOf(a);
  const int rank = RankOf(layout);
  for (const Name name : {Name("query"), Name("key"), Name("value")})
    ExpectRank(a, name, rank, rank);
  Operands x(a);
  x.value.batch = x.query.batch;
  x.value.positions = SizesOf(a.tensor("key"), layout, x.value.heads).positions;
  ExpectShape(a, "query", ShapeOf(x.query, layout));
  ExpectGroups("key", x.query.heads, x.value.heads);
  ExpectShape(a, "key", ShapeOf(WithFeatures(x.value, x.query.features), layout));
  ExpectShape(a, "value", ShapeOf(x.value, layout));
  ExpectWithinLimits("query", x.query);
  ExpectWithinLimits("value", x.value);

  if (!a.on("keyRope")) ExpectNull(a, "queryRope", "keyRope is");
  if (!a.on("queryRope")) ExpectNull(a, "keyRope", "queryRope is");
  if (a.on("queryRope")) {
    ExpectRank(a, "queryRope", rank, rank);
    const HeadSizes rope = WithFeatures(x.query, x.RopeFeatures(a));
    ExpectWithinLimits("queryRope", rope);
    ExpectShape(a, "queryRope", ShapeOf(rope, layout));
    ExpectShape(a, "keyRope", ShapeOf(WithFeatures(x.value, rope.features), layout));
  }
  ExpectShape(a, "sink", {x.query.heads});
  return x;
}

int64_t LongestOf(std::span<const int64_t> ends) {
  int64_t longest = ends[0];
  for (size_t i = 1; i < ends.size(); ++i) longest = std::max(longest, ends[i] - ends[i - 1]);
  return longest;
}

// The sizes of the problem. Refuses ends that do not fit.
AttentionInputs SequencesOf(const AnyForm& a, const Operands& x) {
  AttentionInputs in = InputsOf(x.query, x.value);
  if (!IsPacked(a)) {
    ExpectNull(a, "queryEnds", "the layout is not TND");
    ExpectNull(a, "keyEnds", "the layout is not TND");
    return in;
  }
  const std::span<const int64_t> query_ends = a.integers("queryEnds"),
                                 key_ends = a.integers("keyEnds");
  const size_t with_queries = EndsInUse("queryEnds", query_ends, x.query.positions).size();
  ExpectLength(a, "keyEnds", query_ends.size(), query_ends.size());
  const size_t with_keys = EndsInUse("keyEnds", key_ends, x.value.positions).size();
  const size_t count = std::max(with_queries, with_keys);
  in.query_ends = query_ends.first(count);
  in.key_ends = key_ends.first(count);
  if (query_ends[with_queries - 1] > in.query_ends.back() ||
      key_ends[with_keys - 1] > in.key_ends.back()) {
    Refuse("keyEnds: expected zeros for the same last sequences as in queryEnds, ", query_ends,
           ", given ", key_ends);
  }
  in.batch = static_cast<int64_t>(count);
  in.queries = LongestOf(in.query_ends);
  in.keys = LongestOf(in.key_ends);
  in.idle_queries = {in.query_ends.back(), x.query.positions};
  in.idle_keys = {in.key_ends.back(), x.value.positions};
  return in;
}

// Without a mask, every query sees every key.
int64_t ModeOf(const AnyForm& a) {
  return a.on("mask") ? a.integer("sparseMode") : int64_t{kMaskOnly};
}

// In the other modes clients pass a pattern of a fixed size, which says nothing new.
const TensorView* MaskToRead(const AnyForm& a) {
  return ModeOf(a) <= kMaskOnly || ModeOf(a) == kMaskAndPrefix ? a.optional("mask") : nullptr;
}

bool HasPrefix(int64_t mode) { return mode == kMaskAndPrefix || mode == kPrefixOnly; }

void CheckSparsity(const AnyForm& a, const AttentionInputs& in) {
  if (a.integer("sparseMode") >= kBandInLast && !IsPacked(a)) {
    Refuse("sparseMode: expected a number from 0 to 6, since the layout is not TND, given ",
           a.integer("sparseMode"));
  }
  if (!HasPrefix(a.integer("sparseMode"))) ExpectNull(a, "prefix", "sparseMode is not 5 or 6");
  if (HasPrefix(ModeOf(a))) {
    ExpectLength(a, "prefix", in.batch, std::max<size_t>(in.batch, a.integers("queryEnds").size()));
    by_number::ExpectRange(a.call(), a.place("prefix"), 0, in.keys);
  }

  if (MaskToRead(a) == nullptr) return;
  const TensorView& mask = a.tensor("mask");
  // Clients mean [B, Sq, Skv] by three axes, which broadcasting would take for heads.
  if (mask.rank == 3 && mask.dims[0] != 1) {
    Refuse("mask: expected rank 2 or 4, given shape ", mask.shape());
  }
  Shape scores{in.batch, in.heads(), in.queries, in.keys};
  for (int back = 1; IsPacked(a) && back <= std::min(mask.rank, 2); ++back) {
    scores[4 - back] = std::max(scores[4 - back], mask.dims[mask.rank - back]);
  }
  ExpectBroadcastsTo("mask", mask, scores);
}

void HideKeysByMode(const AnyForm& a, AttentionInputs& in) {
  // A window that hides nothing must not count as one, which would be tiled for its edges.
  const auto reach = [&](int64_t tokens) {
    return tokens >= std::max(in.queries, in.keys) ? KeyWindow::kNoLimit
                                                   : std::max(tokens, -KeyWindow::kNoLimit);
  };
  const int64_t mode = ModeOf(a);
  const KeyWindow band{reach(a.integer("preTokens")), reach(a.integer("nextTokens")),
                       mode != kMaskAndWindow};
  in.mask = HeadsOf(MaskToRead(a));
  in.mask_hides = true;
  if (mode == kMaskAndWindow || mode == kBand) {
    in.window = band;
  } else if (mode != kMaskOnly) {
    in.window = {.after = 0, .from_end = mode != kCausalFromStart && mode != kBandInFirst};
  }
  if (HasPrefix(mode)) in.prefixes = a.integers("prefix");
  if (mode < kBandInLast) return;
  in.cut_window = band;
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    if (in.SequenceOf(entry).queries.empty()) continue;
    if (mode == kBandInLast || in.cut_entry < 0) in.cut_entry = entry;
  }
}

BiasRule BiasRuleOf(const AnyForm& a, const AttentionInputs& in) {
  const TensorView* pse = a.optional("pse");
  if (pse == nullptr) return {};
  if (a.integer("pseType") >= kSlopes) {
    const auto start = [&](Name name) { return a.on(name) ? a.integers(name)[0] : 0; };
    return {a.integer("pseType") == kSlopes ? BiasRule::kSlope : BiasRule::kSlopeOfRoot,
            start("queryStarts") - start("keyStarts")};
  }
  const bool is_cut = pse->rank == 4 && pse->dims[2] == kLastBiasRows &&
                      (IsPacked(a) ? in.queries != kLastBiasRows : in.queries > kLastBiasRows);
  return is_cut ? BiasRule{.kind = BiasRule::kFromLastRow, .rows = kLastBiasRows} : BiasRule{};
}

void ExpectSquares(const AttentionInputs& in) {
  for (int64_t entry = 0; entry < (in.query_ends.empty() ? 1 : in.batch); ++entry) {
    const Sequence sequence = in.SequenceOf(entry);
    if (sequence.queries.size() == sequence.keys.size()) continue;
    Refuse("pse: expected as many queries as keys for a bias by distance, given ",
           sequence.queries.size(), " and ", sequence.keys.size());
  }
}

void CheckBias(const AnyForm& a, const AttentionInputs& in) {
  for (const Name name : {Name("queryStarts"), Name("keyStarts")}) {
    if (!a.on(name)) continue;
    ExpectLength(a, name, 1, 1);
    by_number::ExpectRange(a.call(), a.place(name), 0, int64_t{1} << 32);
  }
  if (!a.on("pse")) return;
  const TensorView& pse = a.tensor("pse");
  const BiasRule::Kind kind = BiasRuleOf(a, in).kind;
  if (kind == BiasRule::kByWeight) {
    return ExpectBroadcastsTo("pse", pse, {in.batch, in.heads(), in.queries, in.keys});
  }
  ExpectSquares(in);
  if (kind != BiasRule::kFromLastRow) {
    return ExpectShape(a, "pse", pse.rank < 2 ? Shape{in.heads()} : Shape{in.batch, in.heads()});
  }
  ExpectShape(a, "pse", {pse.dims[0] == 1 ? 1 : in.batch, in.heads(), kLastBiasRows, in.keys});
  const int64_t mode = ModeOf(a);
  if (mode != kMaskAndWindow && mode != kCausalFromStart && mode != kCausalFromEnd) {
    Refuse("pse: expected all ", in.queries,
           " rows, since there is no mask of sparse mode 0, 2 or ", "3, given the last ",
           kLastBiasRows);
  }
  for (const Name name : {Name("queryStarts"), Name("keyStarts")}) {
    if (a.on(name) && a.integers(name)[0] != 0) ExpectNull(a, name, "pse is only its last rows");
  }
}

void CheckDropout(const AnyForm& a, const AttentionInputs& in) {
  if (a.number("keepProb") == 1) return;
  const double weights = in.weights();
  if (a.on("dropMask")) {
    ExpectRank(a, "dropMask", 1, 1);
    const int64_t bytes = a.tensor("dropMask").size;
    if (8.0 * bytes >= weights) return;
    Refuse("dropMask: expected a bit for each of ", weights, " weights, given ", bytes, " bytes");
  }
  if (a.place("seed") < 0) {
    Refuse("dropMask: expected a tensor, since keepProb is below 1, given null");
  }
  if (weights > kMaxExtentBytes) {
    Refuse("keepProb: expected 1, since ", weights, " weights are too many to drop from, given ",
           a.number("keepProb"));
  }
}

// Of a tensor whose last axis is that of the heads.
Heads NumbersOfHeads(const TensorView& x) {
  return {{DataOf(x), x.dtype}, StrideFromEnd(x, 2), StrideFromEnd(x, 1)};
}

// Of pse, or of its gradient.
Heads BiasesOf(const TensorView& x, const BiasRule& rule) {
  return rule.kind >= BiasRule::kSlope ? NumbersOfHeads(x) : HeadsOf(x);
}

}  // namespace

ResultShapes CheckInputs(const AnyForm& a) {
  RefuseUnsupported(a.call());
  const Operands x = CheckedOperands(a);
  const AttentionInputs in = SequencesOf(a, x);
  CheckSparsity(a, in);
  CheckBias(a, in);
  CheckDropout(a, in);
  return {ShapeOf(WithFeatures(x.query, x.value.features), x.layout),
          ShapeOf(WithFeatures(x.query, kStatisticColumns), StatisticsLayout(a))};
}

AttentionProblem ForwardProblem(const AnyForm& a) {
  if (WritesNothing(a)) return {};
  const Operands x(a);
  AttentionInputs in = SequencesOf(a, x);
  in.query = HeadsOf(a.tensor("query"), x.layout, in.features);
  in.key = HeadsOf(a.tensor("key"), x.layout, in.features);
  in.value = HeadsOf(a.tensor("value"), x.layout, in.value_features);
  in.scale = a.number("scale");
  if (a.on("queryRope")) {
    in.rope_features = x.RopeFeatures(a);
    in.query_rope = HeadsOf(a.tensor("queryRope"), x.layout, in.rope_features);
    in.key_rope = HeadsOf(a.tensor("keyRope"), x.layout, in.rope_features);
  }
  if (a.on("pse")) {
    const int64_t type = a.integer("pseType");
    in.bias_rule = BiasRuleOf(a, in);
    in.bias = BiasesOf(a.tensor("pse"), in.bias_rule);
    in.bias_scale = type == kAfterScale ? 1 : type == kBeforeScale ? in.scale : -1;
  }
  if (a.on("sink")) in.sinks = NumbersOfHeads(a.tensor("sink"));
  HideKeysByMode(a, in);
  in.dropout = {.chance = 1 - a.number("keepProb"),
                .stream = {static_cast<uint64_t>(a.integer("seed")),
                           static_cast<uint64_t>(a.integer("offset"))},
                .kept = a.optional("dropMask"),
                .draws_bytes = true};

  const bool by_sequence = IsPacked(a) && a.integer("softmaxLayout") == 0;
  return {in,
          HeadsOf(a.tensor("out"), x.layout, in.value_features),
          {.highest = HeadsOf(a.tensor("softmaxMax"), StatisticsLayout(a), kStatisticColumns),
           .total = HeadsOf(a.tensor("softmaxSum"), StatisticsLayout(a), kStatisticColumns),
           .columns = kStatisticColumns,
           .heads_by_sequence = by_sequence ? in.heads() : 0}};
}

AttentionGradientProblem BackwardProblem(const AnyForm& a) {
  AttentionGradientProblem problem{ForwardProblem(a)};
  const AttentionInputs& in = problem.forward.in;
  const auto heads = [&](Name name, int64_t features) {
    return HeadsOf(a.tensor(name), LayoutOf(a), features);
  };
  const auto wanted = [&](Name name) { return a.on(name) && a.tensor(name).size > 0; };
  problem.dy = heads("dy", in.value_features);
  problem.dquery = heads("dquery", in.features);
  problem.dkey = heads("dkey", in.features);
  problem.dvalue = heads("dvalue", in.value_features);
  if (wanted("dqueryRope")) problem.dquery_rope = heads("dqueryRope", in.rope_features);
  if (wanted("dkeyRope")) problem.dkey_rope = heads("dkeyRope", in.rope_features);
  if (wanted("dpse")) problem.dbias = BiasesOf(a.tensor("dpse"), in.bias_rule);
  if (wanted("dsink")) problem.dsinks = NumbersOfHeads(a.tensor("dsink"));
  return problem;
}

}  // namespace opsnn::ops::attention::flash
