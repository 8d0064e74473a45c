// The microkernels of the implicit GEMM.
#include <hwy/highway.h>

#include <cmath>
#include <cstring>

#include "backend/cpu/convolution/patch_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/finish.h"
#include "backend/cpu/isa/gemm_pack.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int64_t kLine = 64, kPanelBytes = kTileColumns * kWordBytes;

// Strips as equal as can be, since a low one has too few sums to hide a multiply-add's latency.
struct Strips {
  HWY_INLINE Strips(int64_t rows, int64_t most)
      : count((rows + most - 1) / most), height(rows / count), taller(rows % count) {}
  HWY_INLINE int64_t RowsOf(int64_t strip) const { return height + (strip < taller ? 1 : 0); }

  int64_t count, height, taller;
};

template <int kLocality>
HWY_INLINE void Fetch(FetchCursor& cursor) {
  __builtin_prefetch(reinterpret_cast<const void*>(cursor.at), 0, kLocality);  // NOLINT(*-to-ptr)
  cursor.at += cursor.step;
  asm("" : "+r"(cursor.at));  // Or its last value is worked out beforehand, for every tile.
}

struct Strip {
  const RowPlace* rows;
  const RowPlace* next;  // As many, whose outputs to prefetch.
  FetchCursor left_ahead;
};

template <class Product, int kRows, int kVectors>
class PanelTile {
 public:
  // The panels from `first` to `end`, which count bytes of an output row.
  static HWY_NOINLINE void Run(const PanelProduct& product, const Strip& strip, int64_t first,
                               int64_t end) {
    const std::byte* left[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) left[i] = product.left + strip.rows[i].left;
    FetchCursor left_ahead = strip.left_ahead, upcoming = *product.upcoming;
    const int64_t left_step = product.left_stride * kWordBytes;
    const int64_t right_step = product.right.depth_stride * kWordBytes;
    const bool fetches = kRows > 3 && (left_ahead.step | upcoming.step) != 0;
    for (int64_t lane = first; lane < end; lane += kPanelBytes) {
      ExpectOutputs(product, strip.next, lane);
      F32 sums[kRows][kVectors];
      ForEachSum([&](int i, int v) HWY_ATTR { sums[i][v] = F32(0); });
      const int64_t panel = static_cast<uint64_t>(lane) / kPanelBytes * product.right.panel_stride;
      for (const GemmSegment& segment : product.segments) {
        const std::byte* right = product.right.data + (panel + segment.right) * kWordBytes;
        int64_t at = segment.left * kWordBytes, steps = product.depth;
        // Unrolled, these loops measured slower.
        for (; fetches && steps > 0; --steps, at += left_step, right += right_step) {
          Fetch<3>(left_ahead);
          Fetch<2>(upcoming);
          AddOuterProduct(left, at, right, sums);
        }
        for (; steps > 0; --steps, at += left_step, right += right_step) {
          AddOuterProduct(left, at, right, sums);
        }
      }
      Store(product, strip.rows, lane, sums);
    }
    product.upcoming->at = upcoming.at;
  }

 private:
  template <class Visit>
  static HWY_INLINE void ForEachSum(const Visit& visit) {
#pragma GCC unroll 32
    for (int t = 0; t < kRows * kVectors; ++t) visit(t / kVectors, t % kVectors);
  }

  static HWY_INLINE void AddOuterProduct(const std::byte* const (&left)[kRows], int64_t& at,
                                         const std::byte* right, F32 (&sums)[kRows][kVectors]) {
    asm("" : "+r"(at));  // One index for all the rows.
    F32 b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b[v] = LoadVec<float>(right + v * kVectorBytes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const F32 a = BroadcastWord(left[i] + at);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[i][v] = Product::Add(a, b[v], sums[i][v]);
    }
  }

  static HWY_INLINE void Expect(const std::byte* base, const RowPlace* rows, int64_t lane) {
    base += lane;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < kVectors * kVectorBytes; at += kLine) {
        Prefetch(base, rows[i].out + at);
      }
    }
  }

  static HWY_INLINE void ExpectOutputs(const PanelProduct& product, const RowPlace* rows,
                                       int64_t lane) {
    Expect(product.out, rows, lane);
    if (product.finish == nullptr || product.finish->residual == nullptr) return;
    asm("" : "+r"(rows));
    Expect(product.finish->residual, rows, lane);
  }

  static HWY_INLINE void Store(const PanelProduct& product, const RowPlace* rows, int64_t lane,
                               F32 (&sums)[kRows][kVectors]) {
    // Each pass finds its rows again: addresses that were kept would be spilled.
    const auto for_each_place = [&](auto* base, const auto& visit) HWY_ATTR {
      base += lane;
      asm("" : "+r"(base), "+r"(rows));
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        auto* const row = base + rows[i].out;
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) visit(sums[i][v], row + v * kVectorBytes);
      }
    };
    const auto add = [&](const std::byte* terms) HWY_ATTR {
      for_each_place(terms, [](F32& sum, const std::byte* term)
                                HWY_ATTR { sum = sum + LoadVec<float>(term); });
    };
    std::byte* const out = product.out;
    if (product.accumulates) {
      add(out);
    } else if (const std::byte* bias = product.bias) {
      ForEachSum([&](int i, int v) HWY_ATTR {
        sums[i][v] = sums[i][v] + LoadVec<float>(bias + lane + v * kVectorBytes);
      });
    }
    if (const Finish* finish = product.finish) {
      ScaleAndShift(*finish, lane, sums);
      if (finish->residual != nullptr) add(finish->residual);
      Bound(*finish, sums);
    }
    for_each_place(out, [](F32 sum, std::byte* to) HWY_ATTR { StoreVec(sum, to); });
  }
};

template <class Product, class Numbers = std::make_integer_sequence<int, kTileRows * kTileVectors>>
struct PanelTiles;

template <class Product, int... kNumbers>
struct PanelTiles<Product, std::integer_sequence<int, kNumbers...>> {
  static constexpr decltype(&PanelTile<Product, 1, 1>::Run) kBySize[] = {
      &PanelTile<Product, kNumbers / kTileVectors + 1, kNumbers % kTileVectors + 1>::Run...};
};

// Rows that lie end to end, as in a pointwise layer, are too short for the processor's own
// prefetching. Each strip fetches the next over all its panels.
HWY_INLINE int64_t StepToNextStrip(const PanelProduct& product) {
  if (product.rows.size() < 2 || product.segments.size() > 1 || product.left_stride != 1) return 0;
  const int64_t pitch = product.rows[1].left - product.rows[0].left;
  const int64_t fetches = product.columns / kTileColumns * product.depth;
  if (fetches == 0 || pitch <= 0 || pitch > 2 * product.depth * kWordBytes) return 0;
  return (kTileRows * pitch + fetches - 1) / fetches;
}

template <class Product>
void MultiplyPanels(const PanelProduct& product) {
  const auto rows = static_cast<int64_t>(product.rows.size());
  const Strips strips(rows, kTileRows);
  const int64_t bytes = product.columns * kWordBytes, whole = bytes / kPanelBytes * kPanelBytes;
  const int64_t step = StepToNextStrip(product);
  for (int64_t s = 0, first = 0; s < strips.count; first += strips.RowsOf(s++)) {
    const int64_t height = strips.RowsOf(s);
    const RowPlace* next = product.rows.data() + Least(first + height, rows - height);
    const Strip strip = {product.rows.data() + first,
                         next,
                         {reinterpret_cast<uintptr_t>(product.left) + next->left, step}};
    const auto* tiles = PanelTiles<Product>::kBySize + (height - 1) * kTileVectors;
    if (whole > 0) tiles[kTileVectors - 1](product, strip, 0, whole);
    if (whole < bytes) tiles[(bytes - whole) / kVectorBytes - 1](product, strip, whole, bytes);
  }
}

// A tile of dot products is a few pixels by four filters, whose sums fill 16 bytes.
constexpr int kDotRows = kVectorRegisters == 32 ? 6 : 3;
constexpr int kDotFilters = kWordLanes > 1 ? 4 : 1;
using Quad = hn::CappedTag<float, kDotFilters>;

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE hn::Vec<Quad> SumsOfLanes(const F32 (&v)[kDotFilters]) { return v[0].raw; }
#else
template <class Tag>
HWY_INLINE hn::Vec<Quad> AddQuads(Tag tag, hn::Vec<Tag> quads) {
  if constexpr (hn::MaxLanes(tag) == kDotFilters) {
    return quads;
  } else {
    const hn::Half<Tag> half;
    return AddQuads(half, hn::Add(hn::LowerHalf(half, quads), hn::UpperHalf(half, quads)));
  }
}

// Lane k is the sum of the lanes of v[k]. Shuffles stay within 16 bytes for as long as they can.
HWY_INLINE hn::Vec<Quad> SumsOfLanes(const F32 (&v)[kDotFilters]) {
  const auto fold = [](F32 a, F32 b) HWY_ATTR {
    const F32::Tag tag;
    return F32(hn::InterleaveLower(tag, a.raw, b.raw)) +
           F32(hn::InterleaveUpper(tag, a.raw, b.raw));
  };
  return AddQuads(F32::Tag(), fold(fold(v[0], v[2]), fold(v[1], v[3])).raw);
}
#endif

template <int kRows>
HWY_INLINE void DotTile(const DotProduct& product, const RowPlace* rows, int64_t column,
                        FetchCursor ahead) {
  F32 sums[kRows][kDotFilters];
  const std::byte *left[kRows], *filters[kDotFilters];
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kDotFilters; ++t) sums[t / kDotFilters][t % kDotFilters] = F32(0);
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) left[i] = product.left + rows[i].left;
#pragma GCC unroll 4
  for (int k = 0; k < kDotFilters; ++k) {
    filters[k] = product.filters + (column + k) * product.filter_pitch;
  }
  for (int64_t at = 0, end = product.depth * kWordBytes; at < end; at += kVectorBytes) {
    Fetch<2>(ahead);
    F32 x[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) x[i] = LoadVec<float>(left[i] + at);
#pragma GCC unroll 4
    for (int k = 0; k < kDotFilters; ++k) {
      const F32 w = LoadVec<float>(filters[k] + at);
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) sums[i][k] = MulAdd(x[i], w, sums[i][k]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    auto* const out = reinterpret_cast<float*>(product.out + rows[i].out) + column;
    const float* terms = reinterpret_cast<const float*>(product.bias);
    terms = product.accumulates ? out : terms != nullptr ? terms + column : nullptr;
    const hn::Vec<Quad> totals = SumsOfLanes(sums[i]);
    hn::StoreU(terms != nullptr ? hn::Add(totals, hn::LoadU(Quad(), terms)) : totals, Quad(), out);
  }
}

template <int kRows = kDotRows>
HWY_INLINE void DotStrip(int64_t height, const DotProduct& product, const RowPlace* rows,
                         int64_t column, FetchCursor ahead) {
  if constexpr (kRows > 1) {
    if (height < kRows) return DotStrip<kRows - 1>(height, product, rows, column, ahead);
  }
  DotTile<kRows>(product, rows, column, ahead);
}

// Four filters stay in the L1 cache while the pixels pass, and the strips take turns at fetching
// the pieces of the next four.
void Dot(const DotProduct& product) {
  const Strips strips(static_cast<int64_t>(product.rows.size()), kDotRows);
  const int64_t pieces = Least((strips.count + kDotFilters - 1) / kDotFilters, kVectorBytes);
  const int64_t used = strips.count >= pieces * kDotFilters || pieces == 1 ? pieces : pieces - 1;
  const int64_t step = (kVectorBytes + used - 1) / used, piece = product.depth / kWordLanes * step;
  for (int64_t column = 0; column < product.columns; column += kDotFilters) {
    const int64_t after = column + kDotFilters;
    const auto next = reinterpret_cast<uintptr_t>(
        after < product.columns ? product.filters + after * product.filter_pitch
                                : product.upcoming);
    const RowPlace* rows = product.rows.data();
    for (int64_t s = 0; s < strips.count; rows += strips.RowsOf(s++)) {
      const int64_t part = Least(s / kDotFilters, used - 1);
      const FetchCursor ahead = {next + s % kDotFilters * product.filter_pitch + part * piece,
                                 step};
      DotStrip(strips.RowsOf(s), product, rows, column, ahead);
    }
  }
}

}  // namespace

constinit const PatchLoops kPatchLoops = {.multiply = &MultiplyPanels<Fp32Product>,
#if HWY_TARGET == HWY_AVX3
                                          .multiply_pairs = &MultiplyPanels<Bf16Product>,
#endif
                                          .dot = &Dot};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
