// Tokens into a paged cache, and out of it.
#pragma once

#include "engine/cache_updates.h"
#include "ops/products/attention_modes.h"

namespace opsnn::ops::caches {

inline constexpr Param kPageLayout =
    Choice("cacheMode",
           "the axes of a cache. Norm, or none: [pages, blockSize, N, D]; PA_NZ: [pages, N * D / "
           "c, blockSize, c]",
           "Norm,PA_NZ")
        .Optional()
        .Default(0);

// Holds a cache to the tokens [T, N, D] that go with it, and to the pages of `first`.
inline void ExpectCacheOf(const Call& call, int p, const TensorView& tokens,
                          const TensorView& first, bool chunked) {
  const int64_t pages = DimOf(first, 0), places = DimOf(first, chunked ? 2 : 1);
  int64_t row = 0, slots = 0;
  if (__builtin_mul_overflow(tokens.dims[1], tokens.dims[2], &row) ||
      __builtin_mul_overflow(pages, places, &slots)) {
    Refuse(call.param(p).name, ": expected slots and features that can be counted, given shape ",
           call.tensor(p, 0).shape());
  }
  int64_t chunk = DimOf(call.tensor(p, 0), 3);
  if (chunk == 0 || row % chunk != 0) chunk = 1;
  by_number::ExpectShape(call, p, 0,
                         chunked ? Shape{pages, row / chunk, places, chunk}
                                 : Shape{pages, places, tokens.dims[1], tokens.dims[2]});
  by_number::ExpectDType(call, p, 0, tokens.dtype);
}

// The tokens of one entry.
inline TokenRows RowsIn(const TensorView& tokens, const TensorView& cache, bool chunked) {
  return {Unsqueezed(tokens, 0), chunked ? Transposed(cache, 1, 2) : cache};
}

template <class Op>
void ExpectKeyCache(const Inference<Op>& a) {
  const TensorView &key = a.tensor("key"), &first = a.tensor("keyCache");
  a.ExpectRank("key", 3, 3);
  ExpectCacheOf(a.call(), ParamIndex<Op>("keyCache").value, key, first, a.on("cacheMode"));
}

template <class Op>
void ExpectValueCache(const Inference<Op>& a) {
  const TensorView &key = a.tensor("key"), &value = a.tensor("value");
  a.ExpectShape("value", {key.dims[0], key.dims[1], DimOf(value, 2)});
  ExpectCacheOf(a.call(), ParamIndex<Op>("valueCache").value, value, a.tensor("keyCache"),
                a.on("cacheMode"));
}

inline constexpr Param kNewKeys = Input("key", "[T, N, D]");
inline constexpr Param kKeyCache = InPlace("keyCache", "of the dtype of key");
inline constexpr Param kSlots =
    Input("slots", "[T]: where each token goes; a negative one is left out").Of(kIndexTypes);

struct ScatterPaCache {
  static constexpr auto kParams =
      Params(kNewKeys, kKeyCache, kSlots, attention::NoTensor("compressLens"),
             attention::NoTensor("compressOffsets"), attention::NoTensor("seqLens"), kPageLayout);
  static constexpr Definition kDefinition = {
      .name = "ScatterPaCache",
      .summary = "Writes tokens into a paged cache.",
      .formula = "keyCache'[slots[t] // blockSize, slots[t] % blockSize] = key[t]",
      .notes = "Of tokens with the same slot, the last stays.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    attention::RefuseUnsupported(a.call());
    ExpectKeyCache(a);
    a.ExpectShape("slots", {a.tensor("key").dims[0]});
  }

  static CacheWriteProblem Lower(const auto& a) {
    const TensorView& slots = a.tensor("slots");
    return {.keys = RowsIn(a.tensor("key"), a.tensor("keyCache"), a.on("cacheMode")),
            .slots = Restrided(slots, {1, slots.size}, {0, StepOf(slots, 0)}),
            .argument = "slots"};
  }
};

struct ScatterPaKvCache {
  static constexpr auto kParams =
      Params(kNewKeys, kKeyCache, kSlots, Input("value", "[T, N, Dv]"),
             InPlace("valueCache", "of the dtype of value, with the pages of keyCache"),
             attention::NoTensor("compressLens"), attention::NoTensor("compressOffsets"),
             attention::NoTensor("seqLens"), kPageLayout,
             Choice("scatterMode", "no other is supported", "None").Optional().Default(0),
             IntArray("strides", "ones, since nothing else is supported").Optional(),
             IntArray("offsets", "zeros, likewise").Optional());
  static constexpr Definition kDefinition = {
      .name = "ScatterPaKvCache",
      .summary = "Writes the keys and values of tokens into paged caches.",
      .formula =
          "keyCache'[slots[t] // blockSize, slots[t] % blockSize]   = key[t]\n"
          "valueCache'[slots[t] // blockSize, slots[t] % blockSize] = value[t]",
      .notes = ScatterPaCache::kDefinition.notes,
      .dtypes = kReals};

  static void Infer(auto& a) {
    a.ExpectRange("strides", 1, 1);
    a.ExpectRange("offsets", 0, 0);
    ScatterPaCache::Infer(a);
    ExpectValueCache(a);
  }

  static CacheWriteProblem Lower(const auto& a) {
    CacheWriteProblem problem = ScatterPaCache::Lower(a);
    problem.values = RowsIn(a.tensor("value"), a.tensor("valueCache"), a.on("cacheMode"));
    return problem;
  }
};

struct GatherPaKvCache {
  static constexpr auto kParams =
      Params(Input("keyCache", "of the dtype of key"),
             Input("valueCache", "of the dtype of value, with the pages of keyCache"),
             Input("blockTable", "[B, n]: the pages of each sequence, in order").Of(kIndexTypes),
             Input("lengths", "[B], or [B + 1] running sums").Of(kIndexTypes),
             InPlace("key", "[T, N, D]"), InPlace("value", "[T, N, Dv]"),
             Input("offsets", "[B]: a sequence starts with the page that holds this position")
                 .Optional()
                 .Of(kIndexTypes),
             kPageLayout, Bool("lengthsAreSums", "whether lengths holds running sums"));
  static constexpr Definition kDefinition = {
      .name = "GatherPaKvCache",
      .summary = "Copies sequences out of paged caches, one after another.",
      .formula =
          "page = blockTable[b, offsets[b] // blockSize + j // blockSize]\n"
          "key'[sum(lengths[:b]) + j] = keyCache[page, j % blockSize], and likewise value",
      .notes =
          "Rows after the last sequence stay as they are. A page that the cache lacks is refused, "
          "and so are more than T tokens.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    ExpectKeyCache(a);
    ExpectValueCache(a);
    const TensorView& table = a.tensor("blockTable");
    const int64_t batch = std::min(DimOf(table, 0), kMaxExtentBytes);
    a.ExpectShape("blockTable", {batch, DimOf(table, 1)});
    a.ExpectShape("lengths", {batch + a.integer("lengthsAreSums")});
    a.ExpectShape("offsets", {batch});
  }

  static CacheReadProblem Lower(const auto& a) {
    return {RowsIn(a.tensor("key"), a.tensor("keyCache"), a.on("cacheMode")),
            RowsIn(a.tensor("value"), a.tensor("valueCache"), a.on("cacheMode")),
            a.tensor("blockTable"),
            a.tensor("lengths"),
            a.on("lengthsAreSums"),
            a.optional("offsets")};
  }
};

}  // namespace opsnn::ops::caches
