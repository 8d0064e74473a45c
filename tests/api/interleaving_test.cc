// The search for overlaps among many views misses none, and compares few pairs of slices.
#include "core/interleaving.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace opsnn {
namespace {

using Dims = std::vector<int64_t>;
using Pairs = std::set<std::pair<size_t, size_t>>;

TensorView View(const Dims& shape, const Dims& strides, int64_t offset, DType dtype = kFloat32) {
  static std::byte origin;
  TensorView view;
  EXPECT_TRUE(Describe(view, dtype, shape, strides.data(), offset, &origin));
  return view;
}

Pairs PairsOf(const std::vector<TensorView>& views, size_t written) {
  std::vector<const TensorView*> pointers(views.size());
  std::ranges::transform(views, pointers.begin(), [](const TensorView& view) { return &view; });
  Pairs pairs;
  ForEachPairThatMayMeet(pointers, written, [&](size_t a, size_t b) {
    EXPECT_TRUE(a < b && a < written && pairs.emplace(a, b).second);
  });
  return pairs;
}

std::set<int64_t> BytesOf(const TensorView& view) {
  std::set<int64_t> bytes;
  for (int64_t index = 0; index < view.size; ++index) {
    int64_t element = view.offset, rest = index;
    for (int axis = 0; axis < view.rank; rest /= view.dims[axis++]) {
      element += rest % view.dims[axis] * view.strides[axis];
    }
    for (int k = 0; k < SizeOf(view.dtype); ++k) bytes.insert(element * SizeOf(view.dtype) + k);
  }
  return bytes;
}

TEST(Interleaving, FindsEveryPairThatSharesAByte) {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  size_t shared = 0;
  for (int round = 0; round < 1500; ++round) {
    const int64_t pitch = 8 + below(90);
    const Dims steps = {0,     1,      2,         1 + below(9),     pitch,
                        pitch, -pitch, 2 * pitch, pitch + below(2), 5 * pitch};
    std::vector<TensorView> views(2 + below(30));
    std::vector<std::set<int64_t>> bytes;
    for (TensorView& view : views) {
      Dims shape(below(4)), strides(shape.size());
      for (int64_t& dim : shape) dim = 1 + below(4);
      for (int64_t& stride : strides) stride = steps[below(std::ssize(steps))];
      if (round % 2 == 0 && !shape.empty()) strides[0] = pitch;
      view = View(shape, strides, below(3 * pitch),
                  round % 3 == 0 && below(2) == 0 ? kFloat16 : kFloat32);
      bytes.push_back(BytesOf(view));
    }
    const size_t written = 1 + below(std::ssize(views));
    const Pairs pairs = PairsOf(views, written);
    for (size_t a = 0; a < written; ++a) {
      for (size_t b = a + 1; b < views.size(); ++b) {
        if (std::ranges::none_of(bytes[a], [&](int64_t byte) { return bytes[b].contains(byte); }))
          continue;
        ++shared;
        ASSERT_TRUE(pairs.contains({a, b})) << "round " << round << ": " << a << " and " << b;
      }
    }
  }
  EXPECT_GT(shared, 1000U);
}

TEST(Interleaving, ComparesFewPairsOfSlices) {
  constexpr int64_t kN = 2500, kSide = 50;
  const std::pair<const char*, std::function<TensorView(int64_t)>> slicings[] = {
      {"x[:, i]", [](int64_t i) { return View({8}, {kN}, i); }},
      {"x[::-1, i]", [](int64_t i) { return View({8}, {-kN}, 7 * kN + i); }},
      {"x[:, 3i:3i+3].T",
       [](int64_t i) {
         return View({3, 8}, {1, 3 * kN + 5}, 3 * i);
       }},
      {"x[:, :, i]",
       [](int64_t i) {
         return View({3, 4}, {5 * kN, kN}, i);
       }},
      {"x[:, i, ::2]",
       [](int64_t i) {
         return View({3, 4}, {7 * kN, 2}, 7 * i);
       }},
      {"x[:, i::n]",
       [](int64_t i) {
         return View({3, 2}, {2 * kN + 77, kN}, i);
       }},
      {"x[i:i+900, i]", [](int64_t i) { return View({900}, {kN}, i * kN + i); }},
      {"x[::k, i]", [](int64_t i) { return View({9}, {(2 + i % 37) * kN}, i); }},
      {"x[i, :, j]",
       [](int64_t i) { return View({4}, {kSide}, i / kSide * 4 * kSide + i % kSide); }},
      {"x[:, i, :, j]",
       [](int64_t i) {
         return View({3, 4}, {4 * kN, kSide}, i / kSide * 4 * kSide + i % kSide);
       }},
      {"x[i::n, j::n]",
       [](int64_t i) {
         return View({3, 3}, {kSide * 157, kSide}, i / kSide * 157 + i % kSide);
       }},
      {"diagonals", [](int64_t i) { return View({8}, {2 * kN + 1}, i); }},
      {"columns beside rows",
       [](int64_t i) {
         return i % 2 == 0 ? View({kN}, {2 * kN}, i) : View({kN}, {1}, i * 2 * kN + kN);
       }},
  };
  for (const auto& [name, slice] : slicings) {
    // Each is written, read in place, and has a twin in another array that is only read.
    std::vector<TensorView> views(3 * kN);
    for (int64_t i = 0; i < kN; ++i) {
      views[i] = views[kN + i] = views[2 * kN + i] = slice(i * 7 % kN);
      TensorView& twin = views[2 * kN + i];
      twin = View({twin.dims, twin.dims + twin.rank}, {twin.strides, twin.strides + twin.rank},
                  twin.offset + (int64_t{1} << 30));
    }
    const size_t count = PairsOf(views, kN).size();
    EXPECT_GE(count, size_t{kN}) << name;
    EXPECT_LE(count, size_t{2 * kN}) << name;
  }
}

}  // namespace
}  // namespace opsnn
