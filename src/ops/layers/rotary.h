// The forms of rotary embedding that serving code calls.
#pragma once

#include "ops/elementwise/rotary.h"
#include "ops/layers/common.h"
#include "ops/movement/indexed.h"
#include "ops/products/matmul.h"

namespace opsnn::ops::layers {

using elementwise::kCosines;
using elementwise::kSines;

struct RotaryPositionEmbeddingV2 {
  static constexpr auto kParams =
      Params(kX.SafeIfSame(), kCosines.SafeIfSame(), kSines.SafeIfSame(), elementwise::kPairing,
             Input("rotate", "a square matrix that takes the place of the mode").Optional(), kOut);
  static constexpr Definition kDefinition = {
      .name = "RotaryPositionEmbeddingV2",
      .summary = "RotaryPositionEmbedding, whose quarter turn may be any matrix.",
      .formula =
          "r(x) = x @ rotate, or else x with each pair (a, b) replaced by (-b, a)\n"
          "out  = x * cos + r(x) * sin",
      .notes = elementwise::RotaryPositionEmbedding::kDefinition.notes,
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    elementwise::RotaryPositionEmbedding::Infer(a);
    const int64_t width = a.tensor("x").shape().back();
    a.ExpectShape("rotate", {width, width});
  }

  static void Compose(const auto& a, Value x, Value cos, Value sin, Value rotate, Value& out) {
    if (a.on("rotate")) {
      Eval<elementwise::Addcmul>(x * cos, Eval<Matmul>(x, rotate), sin, 1, out);
    } else {
      Eval<elementwise::RotaryPositionEmbedding>(x, cos, sin, a.on("mode"), out);
    }
  }
};

// Turns as many leading features of x as the angles have.
inline void TurnLeading(const Value& x, const Value& cos, const Value& sin, bool neighbours,
                        const Value& out) {
  const auto leading = [&](const Value& all) {
    return Sliced(all, all.rank - 1, 0, cos.shape().back());
  };
  Eval<elementwise::RotaryPositionEmbedding>(leading(x), cos, sin, neighbours, leading(out));
}

struct ApplyRotaryPosEmb {
  static constexpr auto kParams =
      Params(InPlace("query", "the queries, and then their turned values"),
             InPlace("key", "the keys, likewise; only their number of heads may differ"),
             Input("cos", "the cosines, of the same rank, with one head"), kSines,
             Int("layout", "the order of the axes")
                 .In({1, 4, "1 (BSND), 2 (SBND), 3 (BNSD) or 4 (TND)"})
                 .Default(1));
  static constexpr Definition kDefinition = {
      .name = "ApplyRotaryPosEmb",
      .summary = "RotaryPositionEmbedding of queries and keys, in place.",
      .formula =
          "r(x) = x with its halves (a, b) replaced by (-b, a)\n"
          "x'   = x * cos + r(x) * sin, for query and key",
      .notes =
          "The angles broadcast over all axes but the last. If that is shorter than a head, only "
          "the head's first features are turned.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    const int rank = a.integer("layout") == 4 ? 3 : 4, heads = a.integer("layout") < 3 ? 2 : 1;
    a.ExpectRank("query", rank, rank);
    const TensorView& cos = a.tensor("cos");
    Shape shape = a.tensor("query").shape();
    shape[heads] = DimOf(a.tensor("key"), heads);
    a.ExpectShape("key", shape);

    shape[heads] = 1;
    shape[rank - 1] = std::min(shape[rank - 1], DimOf(cos, rank - 1)) / 2 * 2;
    if (cos.rank != rank || !BroadcastsTo(cos.shape(), shape) ||
        cos.dims[rank - 1] != shape[rank - 1]) {
      Refuse("cos: expected shape ", shape,
             ", or 1 for other leading axes, or another even part of a head, given ", cos.shape());
    }
    a.ExpectShape("sin", cos.shape());
  }

  static void Compose(const auto& /*a*/, Value& query, Value& key, Value cos, Value sin) {
    for (const Value& x : {query, key}) TurnLeading(x, cos, sin, false, x);
  }
};

struct ApplyRotaryPosEmbV2 {
  using First = ApplyRotaryPosEmb;

  static constexpr auto kParams = Params(
      First::kParams[0], First::kParams[1], First::kParams[2], First::kParams[3], First::kParams[4],
      Choice("rotaryMode", "which features are pairs", "half,interleave").Default(0));
  static constexpr Definition kDefinition = {
      .name = "ApplyRotaryPosEmbV2",
      .summary = "ApplyRotaryPosEmb, whose pairs may be neighbours.",
      .formula =
          "r(x) = x with each pair (a, b) replaced by (-b, a)\n"
          "x'   = x * cos + r(x) * sin, for query and key",
      .notes =
          "Clients also name the mode quarter. No source of ours defines it, so it is refused.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) { First::Infer(a); }

  static void Compose(const auto& a, Value& query, Value& key, Value cos, Value sin) {
    for (const Value& x : {query, key}) TurnLeading(x, cos, sin, a.on("rotaryMode"), x);
  }
};

struct InterleaveRope {
  static constexpr auto kParams = Params(kX, kCosines, kSines, kOut);
  static constexpr Definition kDefinition = {
      .name = "InterleaveRope",
      .summary = "Rotary embedding that reads pairs of neighbours and writes halves.",
      .formula =
          "a, b = x[..., 0::2], x[..., 1::2]\n"
          "out  = cat(a, b) * cos + cat(-b, a) * sin",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) { elementwise::RotaryPositionEmbedding::Infer(a); }

  static void Compose(const auto& /*a*/, Value x, Value cos, Value sin, Value& out) {
    const int64_t pairs = x.shape().back() / 2;
    const auto member = [&](int which) { return Sliced(x, x.rank - 1, which, pairs, 2); };
    const auto half = [&](const Value& whole, int which) {
      return Sliced(whole, whole.rank - 1, which * pairs, pairs);
    };
    Eval<elementwise::RotatePairs>(member(0), member(1), half(cos, 0), half(cos, 1), half(sin, 0),
                                   half(sin, 1), half(out, 0), half(out, 1));
  }
};

// Rotary embedding whose angles are rows of a table. With several rows of positions, as for the
// time, height and width of a video, each gives the angles of one section of the pairs.
struct TabledRotation {
  static constexpr Param kPositions = Input("positions", "[T], or [sections, T]").Of(kIndexTypes);
  static constexpr Param kQuery = Input("query", "[T, heads * headSize]");
  static constexpr Param kKey = Input("key", "[T, its own heads * headSize]");
  static constexpr Param kTable =
      Input("cosSinCache", "for each position, the cosines of the pairs and then their sines");
  static constexpr Param kSections =
      IntArray("sections", "how many pairs each row of positions serves; not read for [T]");
  static constexpr Param kHeadSize = Int("headSize", "the features of a head");
  static constexpr Param kNeox =
      Bool("isNeoxStyle", "a pair has a member in each half, and is not two neighbours").Default(1);
  static constexpr Param kQueryOut = Output("queryOut", "the turned queries");
  static constexpr Param kKeyOut = Output("keyOut", "the turned keys");
  static constexpr std::string_view kFormula =
      "cos, sin = the halves of cosSinCache[positions]\n"
      "each pair (a, b) of each head becomes (a * cos - b * sin, b * cos + a * sin)";
  static constexpr int kMostSections = 4;

  static void ExpectHeads(std::string_view name, const TensorView& x, int64_t tokens,
                          int64_t size) {
    const int64_t width = DimOf(x, 1);
    if (x.rank == 2 && x.dims[0] == tokens && width % size == 0) return;
    Refuse(name, ": expected shape ", Shape{tokens, std::max(size, width - width % size)},
           ", or another multiple of headSize, given ", x.shape());
  }

  static void ExpectSections(const auto& a, int64_t pairs) {
    const int64_t count = a.tensor("positions").dims[0];
    if (count < 1 || count > kMostSections) {
      Refuse("positions: expected 1 to ", kMostSections, " rows, given shape ",
             a.tensor("positions").shape());
    }
    a.ExpectLength("sections", count, count);
    a.ExpectRange("sections", 0, pairs);
    int64_t sum = 0;
    for (const int64_t section : a.integers("sections")) sum += section;
    if (sum == pairs) return;
    Refuse("sections: expected a sum of ", pairs, " pairs, given ", a.integers("sections"));
  }

  static void Infer(auto& a) {
    a.ExpectRank("positions", 1, 2);
    a.ExpectRange("headSize", 2, INT32_MAX);
    const TensorView &positions = a.tensor("positions"), &table = a.tensor("cosSinCache");
    const int64_t size = a.integer("headSize");
    ExpectHeads("query", a.tensor("query"), positions.shape().back(), size);
    ExpectHeads("key", a.tensor("key"), positions.shape().back(), size);
    const int64_t pairs = std::clamp<int64_t>(DimOf(table, 1), 2, size) / 2;
    if (table.rank != 2 || table.dims[1] != 2 * pairs) {
      Refuse("cosSinCache: expected shape ", Shape{DimOf(table, 0), 2 * pairs},
             ", or another even width up to headSize, given ", table.shape());
    }
    if (positions.rank == 2) ExpectSections(a, pairs);
    a.Output("queryOut", a.tensor("query").shape(), a.tensor("query").dtype);
    a.Output("keyOut", a.tensor("key").shape(), a.tensor("key").dtype);
  }

  // The cosines and the sines for both members of each pair: [2, T, 1, 2 * pairs].
  static Value Angles(const Value& positions, const Value& table, std::span<const int64_t> sections,
                      bool alternating, bool neighbours) {
    const int64_t tokens = positions.shape().back(), pairs = table.dims[1] / 2;
    const Value rows = Converted(Within(positions, table.dims[0] - 1), kInt64);
    const Value angles = Temporary(table, kFloat32, Shape{2, tokens, 2 * pairs});
    // Both of these are [2, T, members, pairs].
    const Value to =
        neighbours ? Transposed(Unflattened(angles, 2, 2), 2, 3) : Unflattened(angles, 2, pairs);
    const auto take = [&](const Value& index, int64_t first, int64_t count, int64_t step) {
      if (count <= 0) return;
      const Value found = Eval<movement::IndexSelect>(table, 0, index);
      const Value from = Unsqueezed(Transposed(Unflattened(found, 1, pairs), 0, 1), 2);
      CopyInto(Sliced(to, 3, first, count, step), Sliced(from, 3, first, count, step));
    };
    if (rows.rank == 1) {
      take(rows, 0, pairs, 1);
    } else if (alternating) {
      take(Selected(rows, 0, 0), 0, pairs, 1);
      const int64_t end = std::min(3 * sections[1], pairs);
      for (const int s : {1, 2}) take(Selected(rows, 0, s), s, CeilDiv(end - s, 3), 3);
    } else {
      int64_t first = 0;
      for (int s = 0; s < std::ssize(sections); first += sections[s++]) {
        take(Selected(rows, 0, s), first, sections[s], 1);
      }
    }
    return Unsqueezed(angles, 2);
  }

  static void Turn(const auto& a, bool alternating, const Value& positions, const Value& table,
                   std::initializer_list<std::pair<Value, Value>> inputs_and_outputs) {
    if (positions.size == 0) return;
    const bool neighbours = !a.on("isNeoxStyle");
    const int64_t size = a.integer("headSize"), turned = table.dims[1];
    const Value angles = Angles(positions, table, a.integers("sections"), alternating, neighbours);
    for (const auto& [flat, flat_out] : inputs_and_outputs) {
      const Value x = Unflattened(flat, 1, size), out = Unflattened(flat_out, 1, size);
      TurnLeading(x, Selected(angles, 0, 0), Selected(angles, 0, 1), neighbours, out);
      if (turned == size) continue;
      CopyInto(Sliced(out, 2, turned, size - turned), Sliced(x, 2, turned, size - turned));
    }
  }
};

struct RopeWithSinCosCache : TabledRotation {
  static constexpr auto kParams =
      Params(kPositions, kQuery, kKey, kTable, kSections, kHeadSize, kNeox, kQueryOut, kKeyOut);
  static constexpr Definition kDefinition = {
      .name = "RopeWithSinCosCache",
      .summary = "Rotary embedding of queries and keys, with angles from a table.",
      .formula = kFormula,
      .notes =
          "The features of a head beyond the table's width are copied. With several rows of "
          "positions, the pairs fall into consecutive sections, and each takes its own row.",
      .dtypes = kLayerFloats};

  static void Compose(const auto& a, Value positions, Value query, Value key, Value table,
                      Value& query_out, Value& key_out) {
    Turn(a, false, positions, table, {{query, query_out}, {key, key_out}});
  }
};

struct RopeWithSinCosCacheV2 : TabledRotation {
  static constexpr auto kParams =
      Params(kPositions, kQuery, kKey, kTable, kSections, kHeadSize, kNeox,
             Int("cacheMode", "how the sections lie")
                 .In({0, 1, "0 (consecutive) or 1 (alternating)"})
                 .Default(0),
             kQueryOut, kKeyOut);
  static constexpr Definition kDefinition = {
      .name = "RopeWithSinCosCacheV2",
      .summary = "RopeWithSinCosCache, whose three sections may alternate.",
      .formula = kFormula,
      .notes =
          "If the sections alternate, pair i takes row i % 3 of the positions while i is below 3 * "
          "sections[1], and row 0 from there on.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    TabledRotation::Infer(a);
    const TensorView& positions = a.tensor("positions");
    if (!a.on("cacheMode") || positions.rank == 1 || positions.dims[0] == 3) return;
    Refuse("cacheMode: expected 0, since positions has ", positions.dims[0],
           " rows and not 3, given 1");
  }

  static void Compose(const auto& a, Value positions, Value query, Value key, Value table,
                      Value& query_out, Value& key_out) {
    Turn(a, a.on("cacheMode"), positions, table, {{query, query_out}, {key, key_out}});
  }
};

}  // namespace opsnn::ops::layers
