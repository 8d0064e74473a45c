// The way into the caches of multi-head latent attention: a norm, a rotation and the write.
#pragma once

#include "ops/caches/updates.h"
#include "ops/elementwise/parts.h"
#include "ops/normalization/layer_norm.h"
#include "ops/products/attention_modes.h"

namespace opsnn::ops::caches {

// A part of the composites below, which have checked its arguments. See CacheWriteProblem.
struct WriteCaches {
  static constexpr auto kParams =
      Params(InPlace("keyCache", ""), InPlace("valueCache", ""), Input("key", ""),
             Input("value", ""), Input("index", ""), Int("meaning", ""), Output("one", ""));
  static constexpr Definition kDefinition = {
      .name = "WriteCaches", .prefix = "opsnn", .dtypes = kReals};

  static void Infer(auto& a) { a.Output("one", {}, kFloat32); }

  static CacheWriteProblem Lower(const auto& a) {
    return {{a.tensor("key"), a.tensor("keyCache")},
            TokenRows{a.tensor("value"), a.tensor("valueCache")},
            a.tensor("index"),
            static_cast<CacheWriteProblem::Slots>(a.integer("meaning")),
            "index",
            &a.tensor("one")};
  }
};

// What a choice of cacheMode says.
struct LatentMode {
  static constexpr std::string_view kChoices = "Norm,PA,PA_BNSD,PA_NZ,PA_BLK_BNSD,PA_BLK_NZ";

  explicit LatentMode(int64_t choice)
      : paged(choice > 0), chunked(choice == 3 || choice == 5), by_page(choice >= 4) {}

  CacheWriteProblem::Slots slots() const {
    using enum CacheWriteProblem::Slots;
    return by_page ? kOfPages : paged ? kOfTokens : kInOwnPages;
  }

  int64_t Places(const TensorView& cache) const { return DimOf(cache, paged ? 1 : 2); }

  int64_t IndicesOfEntry(const TensorView& kv, const TensorView& cache) const {
    return by_page ? CeilDiv(kv.dims[2], Places(cache)) : kv.dims[2];
  }

  // As [pages, places, *, *]. In chunks, the shape does not say how a page's elements lie.
  TensorView ByPlace(std::string_view name, const TensorView& cache) const {
    if (!paged) return Transposed(cache, 1, 2);
    if (!chunked || cache.size == 0) return cache;
    const int64_t chunk = cache.dtype == kInt8 ? 32 : 16, row = cache.dims[2] * cache.dims[3];
    const auto chunks =
        cache.dims[3] % chunk == 0
            ? Reshaped(cache, Shape{cache.dims[0], row / chunk, cache.dims[1], chunk})
            : std::nullopt;
    if (!chunks) {
      Refuse("cacheMode: expected one without NZ, since ", name, " lacks dense pages or whole ",
             "chunks of ", chunk, " features, given one with it");
    }
    return Transposed(*chunks, 1, 2);
  }

  bool paged, chunked, by_page;
};

constexpr auto LatentParams(const auto&... values) {
  constexpr DTypeSet kStored = kFloats | DTypeSet{kInt8};
  return Params(
      Input("kv", "[B, N, S, D]"), Input("gamma", "the factors of the norm"),
      Input("cos", "[B, N, S, R], with 1 for any of the first three"),
      Input("sin", "shaped like cos"),
      Input("index", "where the tokens go; a negative one leaves its tokens out").Of(kIndexTypes),
      InPlace("kCache", "takes k").Of(kStored), InPlace("cCache", "takes c").Of(kStored),
      Input("kScale", "for an int8 kCache: what multiplies each feature, or all").Optional(),
      Input("cScale", "likewise for cCache").Optional(), attention::NoTensor("kOffset"),
      attention::NoTensor("cOffset"), values...,
      Double("eps", "added to the mean square").In(kNonNegative).Default(1e-5),
      Choice("cacheMode",
             "Norm: caches are [B, N, positions, features], and index [B, S] has positions. "
             "Otherwise they are [pages, blockSize, N, features], and index [B * S] has slots, or "
             "with BLK a slot for each page that an entry fills. With NZ a page holds [N * "
             "features / c, blockSize, c], where c is 16, or 32 for int8",
             LatentMode::kChoices)
          .Default(0),
      Bool("wantKv", "whether to write k and c"),
      Output("k", "as it is cached, but not scaled").UsedIf("wantKv"),
      Output("c", "likewise").UsedIf("wantKv"));
}

// Without `v`, the features of kv are those of c and then those of k.
template <class Op>
void InferLatent(Inference<Op>& a, const TensorView* v) {
  attention::RefuseUnsupported(a.call());
  a.ExpectRank("kv", 4, 4);
  const TensorView &kv = a.tensor("kv"), &cos = a.tensor("cos"), &first = a.tensor("kCache");
  const int64_t batch = kv.dims[0], heads = kv.dims[1], length = kv.dims[2], width = kv.dims[3];
  if (batch * 1.0 * length > kMaxExtentBytes || width < (v != nullptr ? 1 : 3)) {
    Refuse("kv: expected tokens that can be counted, with features to norm and to turn, given ",
           "shape ", kv.shape());
  }
  const int64_t turned = std::min(DimOf(cos, 3), width - (v != nullptr ? 0 : 1)) / 2 * 2;
  const auto or_one = [&](int axis) { return DimOf(cos, axis) == 1 ? 1 : kv.dims[axis]; };
  a.ExpectShape("cos", {or_one(0), or_one(1), or_one(2), turned});
  a.ExpectShape("sin", cos.shape());
  a.ExpectShape("gamma", {v != nullptr ? width : width - turned});

  const LatentMode mode(a.integer("cacheMode"));
  const int64_t pages = mode.paged ? DimOf(first, 0) : batch;
  const int64_t places = std::max<int64_t>(mode.Places(first), 1);
  if (pages * 1.0 * places > kMaxExtentBytes) {
    Refuse("kCache: expected slots that can be counted, given shape ", first.shape());
  }
  const auto expect = [&](ParamIndex<Op> cache, ParamIndex<Op> scale, ParamIndex<Op> out,
                          int64_t features) {
    const std::string_view name = Op::kParams[cache.value].name;
    a.ExpectShape(cache, mode.paged ? Shape{pages, places, heads, features}
                                    : Shape{pages, heads, places, features});
    mode.ByPlace(name, a.tensor(cache));
    const bool coded = a.tensor(cache).dtype == kInt8;
    if (coded && !a.on(scale)) Refuse(name, ": expected floats, since it has no scale, given int8");
    if (!coded && a.on(scale)) {
      Refuse(Op::kParams[scale.value].name, ": expected null, since ", name,
             " is not int8, given one");
    }
    if (coded) a.ExpectShape(scale, {a.tensor(scale).size == 1 ? 1 : features});
    a.Output(out, {batch, heads, length, features}, kv.dtype);
  };
  expect("kCache", "kScale", "k", v != nullptr ? width : turned);
  expect("cCache", "cScale", "c", v != nullptr ? DimOf(*v, 3) : width - turned);
  const int64_t each = mode.IndicesOfEntry(kv, first);
  a.ExpectShape("index", mode.paged ? Shape{batch * each} : Shape{batch, each});
}

// Pairs of neighbours in x become pairs of halves in `out`.
void TurnIntoHalves(const AValue auto& x, const Value& cos, const Value& sin, const Value& out) {
  const int64_t pairs = cos.dims[3] / 2;
  const auto half = [&](const Value& whole, int which) {
    return Sliced(whole, 3, which * pairs, pairs);
  };
  Eval<elementwise::RotatePairs>(Sliced(x, 3, 0, pairs, 2), Sliced(x, 3, 1, pairs, 2), half(cos, 0),
                                 half(cos, 1), half(sin, 0), half(sin, 1), half(out, 0),
                                 half(out, 1));
}

void ComposeLatent(const auto& a, const Value& kv, const Value& gamma, const Value& cos,
                   const Value& sin, const Value& index, const Value& k_cache, const Value& c_cache,
                   const Value& k_scale, const Value& c_scale, const Value& v, Value& k_out,
                   Value& c_out) {
  const bool has_v = v.graph != nullptr;
  const int64_t turned = cos.dims[3], width = kv.dims[3];
  const Value normed =
      Eval<RmsNorm>(Sliced(kv, 3, 0, gamma.size), Reshaping(gamma, {gamma.size}), a.number("eps"));
  Shape shape = kv.shape();
  shape[3] = has_v ? width : turned;
  const Value k = Temporary(kv, Promote(normed.dtype, Promote(cos.dtype, sin.dtype)), shape);
  TurnIntoHalves(has_v ? normed : Sliced(kv, 3, width - turned, turned), cos, sin, k);
  if (has_v) {
    CopyInto(Sliced(k, 3, turned, width - turned), Sliced(normed, 3, turned, width - turned));
  }
  const Value& c = has_v ? v : normed;

  const LatentMode mode(a.integer("cacheMode"));
  const auto stored = [](const Value& x, const Value& scale) {
    return Transposed(scale.graph != nullptr ? NearestInt8(x * scale) : x, 1, 2);
  };
  const Value one =
      EvalAll<WriteCaches>(k_cache.With(mode.ByPlace("kCache", k_cache)),
                           c_cache.With(mode.ByPlace("cCache", c_cache)), stored(k, k_scale),
                           stored(c, c_scale),
                           Reshaping(index, {kv.dims[0], mode.IndicesOfEntry(kv, k_cache)}),
                           static_cast<int>(mode.slots()))
          .back();
  if (!a.on("wantKv")) return;
  // So that no pass can move these writes before the check of the index.
  k_out = k * one;
  c_out = c * one;
}

inline constexpr std::string_view kLatentNotes =
    "turn(x) is x * cos + r(x) * sin on halves, after x's even features have been moved before its "
    "odd ones. An int8 cache takes clamp(round(x * scale), -128, 127). Of tokens with the same "
    "slot, the last stays.";

struct KvRmsNormRopeCache {
  static constexpr auto kParams = LatentParams();
  static constexpr Definition kDefinition = {
      .name = "KvRmsNormRopeCache",
      .summary = "Norms the latent part of each token, turns the rest, and caches both.",
      .formula = "c = RmsNorm(kv[..., :-R], gamma)\nk = turn(kv[..., -R:])",
      .notes = kLatentNotes};

  static void Infer(auto& a) { InferLatent(a, nullptr); }

  static void Compose(const auto& a, Value kv, Value gamma, Value cos, Value sin, Value index,
                      Value& k_cache, Value& c_cache, Value k_scale, Value c_scale,
                      Value /*k_offset*/, Value /*c_offset*/, Value& k, Value& c) {
    ComposeLatent(a, kv, gamma, cos, sin, index, k_cache, c_cache, k_scale, c_scale, Value(), k, c);
  }
};

struct KvRmsNormRopeCacheV2 {
  static constexpr auto kParams = LatentParams(Input("v", "[B, N, S, Dv]").Optional());
  static constexpr Definition kDefinition = {
      .name = "KvRmsNormRopeCacheV2",
      .summary = "Norms each key, turns its first features, and caches it with its value.",
      .formula =
          "n = RmsNorm(kv, gamma)\nk = cat(turn(n[..., :R]), n[..., R:])\nc = v\n"
          "without v, as KvRmsNormRopeCache",
      .notes = kLatentNotes};

  static void Infer(auto& a) {
    const TensorView &kv = a.tensor("kv"), *v = a.optional("v");
    a.ExpectRank("kv", 4, 4);
    if (v != nullptr) a.ExpectShape("v", {kv.dims[0], kv.dims[1], kv.dims[2], DimOf(*v, 3)});
    InferLatent(a, v);
  }

  static void Compose(const auto& a, Value kv, Value gamma, Value cos, Value sin, Value index,
                      Value& k_cache, Value& c_cache, Value k_scale, Value c_scale,
                      Value /*k_offset*/, Value /*c_offset*/, Value v, Value& k, Value& c) {
    ComposeLatent(a, kv, gamma, cos, sin, index, k_cache, c_cache, k_scale, c_scale, v, k, c);
  }
};

}  // namespace opsnn::ops::caches
