#include "ops/caches/inference_rules.h"

#include "ops/products/attention_modes.h"

namespace opsnn::ops::caches {
namespace {

using attention::HeadSizes;

struct LayoutAxes {
  HeadAxes in = HeadAxes(), out = HeadAxes();
};

constexpr auto kLayoutAxes = [] {
  std::array<LayoutAxes, 14> all{};
  std::string_view rest = kInferenceLayouts;
  for (LayoutAxes& each : all) {
    const std::string_view name = rest.substr(0, rest.find(','));
    each = {HeadAxes(name.substr(0, name.find('_'))), HeadAxes(name.substr(name.find('_') + 1))};
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  return all;
}();

constexpr int64_t kMostKeys = int64_t{1} << 32;

// For a view of any rank, so that a refusal can name the shape that it should have.
HeadSizes SizesAlong(const HeadAxes& axes, const TensorView& x, int64_t heads) {
  const int64_t last = DimOf(x, axes.rank - 1);
  const int64_t chunks = axes.chunk >= 0 ? DimOf(x, axes.chunk) : 1;
  return {
      axes.batch >= 0 ? DimOf(x, axes.batch) : 1, heads, DimOf(x, axes.position),
      axes.head >= 0 ? std::min(last, kMostKeys) * std::min(chunks, kMostKeys >> 2) : last / heads};
}

Shape ShapeAlong(const HeadAxes& axes, const HeadSizes& x, int64_t chunk_features = 1) {
  Shape shape;
  while (shape.rank() < axes.rank) shape.push_back(x.features);
  if (axes.batch >= 0) shape[axes.batch] = x.batch;
  shape[axes.position] = x.positions;
  if (axes.chunk >= 0) {
    shape[axes.chunk] = x.features / chunk_features;
    shape[axes.rank - 1] = chunk_features;
  }
  if (axes.head >= 0) {
    shape[axes.head] = x.heads;
  } else if (__builtin_mul_overflow(x.heads, x.features, &shape[axes.rank - 1])) {
    Refuse("heads: expected a count whose features can be counted, given ", x.heads);
  }
  return shape;
}

// Checks a call's inputs while it restates them.
class InferenceReading {
 public:
  InferenceReading(const Call& call, const InferencePlaces& at)
      : call_(call), at_(at), layout_(kLayoutAxes[Integer(at.layout)]) {
    attention::RefuseUnsupported(call);
    ReadQueries();
    ReadCache();
    ReadPrefix();
    ReadRope();
    ReadLengths();
    ReadScales(at.k, at.k_scale, at.k_offset, at.k_mode, problem_.keys);
    ReadScales(at.v, at.v_scale, at.v_offset, at.v_mode, problem_.values);
    ReadScores();
  }

  Shape OutShape() const {
    return ShapeAlong(layout_.out, {query_.batch, query_.heads, in_.queries, in_.value_features});
  }

  Shape LseShape() const {
    return ShapeAlong(LseAxes(), {query_.batch, query_.heads, in_.queries, 1});
  }

  CachedAttentionProblem Lowered() {
    const TensorView &out = *Tensor(at_.out), *lse = Tensor(at_.lse);
    // Empty tensors may have axes of any length, which must not become work.
    if (out.size == 0 && (lse == nullptr || lse->size == 0)) return {};
    problem_.attention.out = layout_.out.Of(out, in_.value_features);
    if (lse != nullptr) problem_.attention.statistics.log_sum = LseAxes().Of(*lse, 1);
    return problem_;
  }

 private:
  bool Has(int p) const { return p >= 0 && call_.is_on(p); }
  int64_t Integer(int p) const { return p >= 0 ? call_.arguments[p].integer : 0; }
  std::string_view Name(int p) const { return call_.param(p).name; }
  const TensorView* Tensor(int p) const {
    return p >= 0 && call_.uses_tensors_of(p) ? &call_.tensor(p, 0) : nullptr;
  }
  std::span<const int64_t> Integers(int p) const {
    return p >= 0 ? call_.integers_of(p) : std::span<const int64_t>();
  }
  HeadAxes LseAxes() const { return HeadAxes(layout_.in.packed ? "TND" : "BNSD"); }

  void ExpectAbsent(int p, std::string_view reason) const {
    if (Has(p)) Refuse(Name(p), ": expected null, since ", reason, ", given one");
  }
  void ExpectBoth(int p, int other) const {
    if (Has(p) == Has(other)) return;
    if (Has(other)) std::swap(p, other);
    Refuse(Name(p), ": expected null, since ", Name(other), " is, given one");
  }

  void ReadQueries() {
    by_number::ExpectRange(call_, at_.heads, 1, INT64_MAX);
    by_number::ExpectRange(call_, at_.kv_heads, 0, INT64_MAX);
    const int64_t heads = Integer(at_.heads);
    in_.key_heads = Has(at_.kv_heads) ? Integer(at_.kv_heads) : heads;
    if (heads % in_.key_heads != 0) {
      Refuse("kvHeads: expected a divisor of heads, ", heads, ", given ", in_.key_heads);
    }
    by_number::ExpectRank(call_, at_.q, layout_.in.rank, layout_.in.rank);
    query_ = SizesAlong(layout_.in, *Tensor(at_.q), heads);
    attention::ExpectWithinLimits("q", query_);
    by_number::ExpectShape(call_, at_.q, 0, ShapeAlong(layout_.in, query_));
    problem_.packs_queries = layout_.in.packed;
    in_.batch =
        layout_.in.packed ? std::max<int64_t>(std::ssize(Integers(at_.q_lens)), 1) : query_.batch;
    in_.group = heads / in_.key_heads;
    in_.queries = query_.positions;
    in_.features = query_.features;
    in_.query = layout_.in.Of(*Tensor(at_.q), in_.features);
    in_.scale = call_.arguments[at_.scale].number;
  }

  HeadAxes AxesOfCache(const TensorView& cache) const {
    if (!Has(at_.table)) return layout_.in;
    if (cache.rank == 5) return HeadAxes("BNCSD");
    if (cache.rank != 4) return HeadAxes("BSH");
    const bool heads_are_third = cache.dims[1] != in_.key_heads && cache.dims[2] == in_.key_heads;
    return HeadAxes(heads_are_third ? "BSND" : "BNSD");
  }

  // Tensors with the rows of the keys. Negative `features` are whatever they have.
  CachedRows RowsOf(int p, int64_t features) const {
    const std::span<const TensorView> tensors = call_.tensors_of(p), keys = call_.tensors_of(at_.k);
    CachedRows rows{tensors, AxesOfCache(tensors.front())};
    const HeadSizes own = SizesAlong(rows.axes, tensors.front(), in_.key_heads);
    attention::ExpectWithinLimits(Name(p), own);
    rows.features = features < 0 ? own.features : features;
    int64_t chunk = DimOf(tensors.front(), rows.axes.rank - 1);
    if (chunk == 0 || rows.features % chunk != 0) chunk = 1;
    for (size_t i = 0; i < tensors.size(); ++i) {
      HeadSizes sizes = SizesAlong(AxesOfCache(keys[i]), keys[i], in_.key_heads);
      attention::ExpectWithinLimits("k", sizes);
      if (!Has(at_.table)) sizes.batch = tensors.size() > 1 ? 1 : query_.batch;
      sizes.features = rows.features;
      by_number::ExpectShape(call_, p, i, ShapeAlong(rows.axes, sizes, chunk));
      by_number::ExpectDType(call_, p, i, tensors.front().dtype);
    }
    return rows;
  }

  void ReadCache() {
    const size_t count = call_.tensors_of(at_.k).size();
    const bool may_list = !Has(at_.table) && layout_.in.batch >= 0 && in_.batch > 1;
    if (count != 1 && !(may_list && count == static_cast<size_t>(in_.batch))) {
      Refuse("k: expected a length of 1", may_list ? Concat(" or ", in_.batch) : "", ", given ",
             count);
    }
    by_number::ExpectLength(call_, at_.v, count, count);
    problem_.keys = RowsOf(at_.k, in_.features);
    problem_.values = RowsOf(at_.v, -1);
    in_.value_features = problem_.values.features;
    for (const TensorView& keys : problem_.keys.tensors) {
      in_.keys = std::max(in_.keys, keys.dims[problem_.keys.axes.position]);
    }
    if (const TensorView* table = Tensor(at_.table)) ReadTable(*table);
  }

  void ReadTable(const TensorView& table) {
    if (table.rank != 2 || table.dims[0] < in_.batch) {
      Refuse("blockTable: expected shape [", in_.batch, ", ", DimOf(table, 1),
             "], or more rows, given ", table.shape());
    }
    if (Has(at_.block_size) && Integer(at_.block_size) != in_.keys) {
      Refuse("blockSize: expected 0 or the positions in a page of k, ", in_.keys, ", given ",
             Integer(at_.block_size));
    }
    if (!Has(at_.kv_lens)) ExpectAbsent(at_.table, "kvLens is");
    problem_.page_table = &table;
    problem_.pages = Tensor(at_.k)->dims[0];
    problem_.page_rows = in_.keys;
    in_.keys = static_cast<int64_t>(std::min<double>(1.0 * in_.keys * table.dims[1], kMostKeys));
  }

  void ReadPrefix() {
    ExpectBoth(at_.k_prefix, at_.v_prefix);
    if (!Has(at_.k_prefix)) return ExpectAbsent(at_.prefix_len, "kPrefix is");
    if (Has(at_.table) || Has(at_.k_rope) || layout_.in.packed) {
      ExpectAbsent(at_.k_prefix, "it is not defined with pages, a rope or packed sequences");
    }
    const int64_t positions = DimOf(*Tensor(at_.k_prefix), layout_.in.position);
    attention::ExpectWithinLimits("kPrefix", {.positions = positions});
    const auto read = [&](int p, CachedRows& rows) {
      const HeadSizes sizes{1, in_.key_heads, positions, rows.features};
      by_number::ExpectShape(call_, p, 0, ShapeAlong(layout_.in, sizes));
      by_number::ExpectDType(call_, p, 0, rows.tensors.front().dtype);
      rows.prefix = Tensor(p);
    };
    read(at_.k_prefix, problem_.keys);
    read(at_.v_prefix, problem_.values);
    by_number::ExpectLength(call_, at_.prefix_len, 0, 1);
    by_number::ExpectRange(call_, at_.prefix_len, 0, positions);
    problem_.prefix_length = Has(at_.prefix_len) ? Integers(at_.prefix_len)[0] : positions;
    prefix_room_ = positions;
  }

  void ReadRope() {
    ExpectBoth(at_.q_rope, at_.k_rope);
    if (!Has(at_.q_rope)) return;
    if (problem_.keys.tensors.size() > 1) ExpectAbsent(at_.k_rope, "k has several tensors");
    HeadSizes sizes = query_;
    sizes.features = SizesAlong(layout_.in, *Tensor(at_.q_rope), query_.heads).features;
    attention::ExpectWithinLimits("qRope", sizes);
    by_number::ExpectShape(call_, at_.q_rope, 0, ShapeAlong(layout_.in, sizes));
    problem_.rope_query = layout_.in.Of(*Tensor(at_.q_rope), sizes.features);
    problem_.rope_keys = RowsOf(at_.k_rope, sizes.features);
  }

  // In a decoding step, clients may leave the prompt's lengths and window in place, which then do
  // not count. The operator without pages is for prompts alone.
  bool IsDecoding() const { return in_.queries == 1 && !layout_.in.packed && at_.table >= 0; }

  EntryLengths LengthsOf(int p, bool are_ends) const {
    const std::span<const int64_t> given = Integers(p);
    const int64_t count = std::ssize(given);
    if (are_ends ? std::max<int64_t>(count, 1) != in_.batch : count > 1 && count < in_.batch) {
      Refuse(Name(p), ": expected a length of ", in_.batch, are_ends ? "" : " or more, or of 1",
             ", given ", count);
    }
    return {given.first(std::min(count, in_.batch)), are_ends};
  }

  void ExpectWithin(int p, IndexRange rows, int64_t most, bool are_ends) const {
    if (rows.end >= rows.first && rows.end <= most) return;
    Refuse(Name(p), ": expected ", are_ends ? "ends that rise" : "lengths", " from 0 to ", most,
           ", given ", Integers(p));
  }

  void ReadLengths() {
    const bool packed = layout_.in.packed, paged = Has(at_.table);
    if (!IsDecoding()) problem_.query_lengths = LengthsOf(at_.q_lens, packed);
    problem_.key_lengths = LengthsOf(at_.kv_lens, packed && !paged);
    const int64_t entries = problem_.entries_differ() ? in_.batch : std::min<int64_t>(in_.batch, 1);
    for (int64_t entry = 0; entry < entries; ++entry) {
      const int64_t room =
          paged ? in_.keys : problem_.keys.TensorOf(entry).dims[layout_.in.position];
      const IndexRange queries = problem_.query_lengths.Of(entry, in_.queries);
      const IndexRange keys = problem_.key_lengths.Of(entry, room);
      ExpectWithin(at_.q_lens, queries, in_.queries, packed);
      ExpectWithin(at_.kv_lens, keys, room, packed && !paged);
      most_queries_ = std::max(most_queries_, queries.size());
      most_keys_ = std::max(most_keys_, keys.size() + problem_.prefix_length);
    }
    in_.keys += prefix_room_;
  }

  // The strides of a view that broadcasts to `sizes`, or is longer along the last `padded` axes.
  // Further leading axes must have size 1.
  static std::optional<Shape> StridesAs(const TensorView& view, const Shape& sizes, int padded) {
    Shape strides = sizes;
    for (int place = 1; place <= std::max(view.rank, sizes.rank()); ++place) {
      const int64_t given = place <= view.rank ? view.dims[view.rank - place] : 1;
      const int64_t wanted = place <= sizes.rank() ? sizes[sizes.rank() - place] : 1;
      if (given != 1 && (place <= padded ? given < wanted : given != wanted)) return std::nullopt;
      if (place <= sizes.rank()) strides[sizes.rank() - place] = StrideFromEnd(view, place);
    }
    return strides;
  }

  // What a mode wants of its factors. It has the names of the axes, and F for the features.
  std::pair<std::string_view, Shape> FactorsOfMode(int64_t mode, const TensorView& given,
                                                   int64_t features) const {
    const int64_t heads = in_.key_heads;
    const int64_t entries = mode >= 4 ? problem_.pages : in_.batch;
    const int64_t positions = mode >= 4 ? problem_.page_rows : most_keys_;
    if (mode == 1 || mode == 4) return {"BS", {entries, positions}};
    if (mode == 3 || mode == 5) return {"BNS", {entries, heads, positions}};
    if (mode == 2) return {"N", {heads}};
    const int64_t last = given.rank > 0 ? given.shape().back() : 1;
    if (last > features && last / heads == features && last % heads == 0) return {"H", {last}};
    if (given.rank >= 3 && given.dims[given.rank - 2] == 1) return {"N1F", {heads, 1, features}};
    return {"NF", {heads, features}};
  }

  // `member` picks the keys' or the values' part of joint factors.
  Heads FactorsOf(int p, std::optional<int> member, int64_t mode, int64_t features) const {
    TensorView given = *Tensor(p);
    const bool has_both = given.rank > 0 && given.dims[0] == 2;
    if (member && has_both) given = Sliced(given, 0, *member, 1);
    auto [letters, sizes] = FactorsOfMode(mode, given, features);
    const std::optional<Shape> strides = StridesAs(given, sizes, letters.back() == 'S' ? 1 : 0);
    if (!strides || (member && !has_both)) {
      if (member) sizes.insert(0, 2);
      Refuse(Name(p), ": expected shape ", std::span<const int64_t>(sizes), " for mode ", mode,
             ", given ", Tensor(p)->shape());
    }
    const auto stride = [&, letters = letters](char letter) -> int64_t {
      const size_t axis = letters.find(letter);
      return axis != std::string_view::npos ? (*strides)[static_cast<int>(axis)] : 0;
    };
    return {{DataOf(given), given.dtype, stride('S'), stride('F') + stride('H')},
            stride('B'),
            stride('N') + features * stride('H')};
  }

  void ReadScales(int p, int scale, int offset, int mode, CachedRows& rows) const {
    std::optional<int> member;
    if (!Has(scale)) {
      if (Has(offset)) ExpectAbsent(offset, Concat(Name(scale), " is"));
      scale = at_.joint_scale;
      offset = at_.joint_offset;
      mode = at_.joint_mode;
      member = p == at_.k ? 0 : 1;
    }
    const bool coded = rows.tensors.front().dtype == kInt8;
    if (!Has(scale)) {
      ExpectAbsent(offset, "antiScale is");
      if (coded) Refuse(Name(p), ": expected floats, since it has no scale, given int8");
      return;
    }
    if (!coded) ExpectAbsent(scale, Concat(Name(p), " is not int8"));
    const int64_t kind = Integer(mode);
    if (kind >= 4 && !Has(at_.table)) {
      Refuse(Name(mode), ": expected 0 to 3, since there are no pages, given ", kind);
    }
    using enum CachedRows::Scaling;
    rows.scaling = kind >= 4 ? kByPlaceInPage : kind % 2 == 1 ? kByPosition : kByFeature;
    if (rows.scaling != kByFeature) ExpectAbsent(at_.k_prefix, "the scales are by position");
    rows.scale = FactorsOf(scale, member, kind, rows.features);
    if (Has(offset)) rows.offset = FactorsOf(offset, member, kind, rows.features);
  }

  // A bias or a mask. Three axes lack the heads, and for one query two axes are batch and keys.
  Heads ScoresOf(int p) const {
    const TensorView& given = *Tensor(p);
    const Shape sizes{in_.batch, query_.heads, most_queries_, most_keys_};
    TensorView view = given;
    if (view.rank == 2 && in_.queries == 1 && !layout_.in.packed) view = Unsqueezed(view, 1);
    if (view.rank == 3) view = Unsqueezed(view, 1);
    if (view.rank > 4 || !StridesAs(view, sizes, 2)) {
      Refuse(Name(p), ": expected shape ", std::span<const int64_t>(sizes),
             ", with 1 for any axis or more in the last two, given ", given.shape());
    }
    return HeadsOf(view);
  }

  void ReadScores() {
    using enum attention::SparseMode;
    if (Has(at_.bias)) in_.bias = ScoresOf(at_.bias);
    if (const TensorView* sinks = Tensor(at_.sinks)) {
      by_number::ExpectShape(call_, at_.sinks, 0, Shape{query_.heads});
      in_.sinks = Heads{{DataOf(*sinks), sinks->dtype}, 0, StepOf(*sinks, 0)};
    }
    const int64_t mode = Integer(at_.sparse_mode);
    const bool has_window = !IsDecoding() || Has(at_.q_rope);
    if (const TensorView* mask = Tensor(at_.mask)) {
      // From mode 2 on clients pass a triangle of a fixed size, which says nothing new.
      const bool is_square = mask->rank >= 2 && mask->shape().back() > 1 &&
                             mask->shape().back() == mask->dims[mask->rank - 2];
      if (mode <= kMaskOnly || (!has_window && !is_square)) in_.mask = ScoresOf(at_.mask);
      in_.mask_hides = true;
    }
    if (!has_window) return;
    const auto reach = [&](int p) {
      return Integer(p) >= INT32_MAX ? KeyWindow::kNoLimit
                                     : std::max(Integer(p), -KeyWindow::kNoLimit);
    };
    if (at_.before >= 0 && (mode == kBand || (mode == kMaskAndWindow && in_.mask))) {
      in_.window = {reach(at_.before), reach(at_.after), mode == kBand};
    } else if (mode == kCausalFromStart || mode == kCausalFromEnd) {
      in_.window = {.after = 0, .from_end = mode == kCausalFromEnd};
    }
  }

  const Call& call_;
  const InferencePlaces& at_;
  const LayoutAxes& layout_;
  CachedAttentionProblem problem_;
  AttentionInputs& in_ = problem_.attention.in;
  HeadSizes query_ = {};
  int64_t most_queries_ = 0, most_keys_ = 0, prefix_room_ = 0;
};

}  // namespace

void InferInference(const Call& call, const InferencePlaces& places, Shape& out, Shape& lse) {
  const InferenceReading reading(call, places);
  out = reading.OutShape();
  lse = reading.LseShape();
}

CachedAttentionProblem LowerInference(const Call& call, const InferencePlaces& places) {
  return InferenceReading(call, places).Lowered();
}

}  // namespace opsnn::ops::caches
