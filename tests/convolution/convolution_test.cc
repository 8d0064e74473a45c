// Convolution and pooling on small integers, whose sums are exact in any order.
#include "opsnn/convolution.h"

#include <cmath>
#include <random>

#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr std::pair<const char*, const char*> kMethods[] = {
    {"conv_direct", "conv_implicit_gemm,conv_im2col"},
    {"conv_implicit_gemm", "conv_direct,conv_im2col,conv_winograd"},
    {"conv_im2col", "conv_direct,conv_implicit_gemm"}};

Values SmallIntegers(int64_t count, unsigned seed, int most = 2) {
  std::minstd_rand random(seed);
  Values values(count);
  for (double& value : values) value = static_cast<int>(random() % (2 * most + 1)) - most;
  return values;
}

Tensor Make(aclDataType dtype, const Dims& shape, bool channels_last, const Values& values = {99}) {
  const Dims strides = channels_last && shape.size() > 2 ? StridesAlong(shape, 1) : Dims{};
  Tensor tensor = Tensor::Allocate(dtype, {shape, strides});
  if (!values.empty()) tensor.Write(values);
  return tensor;
}

Tensor WithoutData(const Dims& shape, aclDataType dtype = ACL_FLOAT) {
  return {nullptr, dtype, {shape}};
}

// Two spatial axes, the first of which may be trivial.
struct Geometry {
  int64_t batch = 1, groups = 1, ins = 2, outs = 3;  // Channels of each group.
  Dims size = {1, 7}, kernel = {1, 1}, stride = {1, 1}, padding = {0, 0}, dilation = {1, 1};

  int64_t Positions(int k) const {
    return (size[k] + 2 * padding[k] - dilation[k] * (kernel[k] - 1) - 1) / stride[k] + 1;
  }
  Dims x() const { return {batch, groups * ins, size[0], size[1]}; }
  Dims w() const { return {groups * outs, ins, kernel[0], kernel[1]}; }
  Dims y() const { return {batch, groups * outs, Positions(0), Positions(1)}; }

  // Calls visit(position, tap, pixel) for each tap inside the image.
  template <class Visit>
  void ForEachTap(const Visit& visit) const {
    const int64_t rows = Positions(0), columns = Positions(1);
    for (int64_t p = 0; p < rows * columns; ++p) {
      for (int64_t t = 0; t < kernel[0] * kernel[1]; ++t) {
        const int64_t h = p / columns * stride[0] - padding[0] + t / kernel[1] * dilation[0];
        const int64_t v = p % columns * stride[1] - padding[1] + t % kernel[1] * dilation[1];
        if (h >= 0 && h < size[0] && v >= 0 && v < size[1]) visit(p, t, h * size[1] + v);
      }
    }
  }

  Launch Forward(const Tensor& in, const Tensor& weights, const Tensor& out) const {
    return LAUNCH(aclnnConvolution, in, weights, nullptr, stride, padding, dilation, false, padding,
                  groups, out, 0);
  }
};

// Operands, and all results by the definition.
struct Reference {
  explicit Reference(const Geometry& g)
      : x(SmallIntegers(ElementCount(g.x()), 1)),
        w(SmallIntegers(ElementCount(g.w()), 2)),
        bias(SmallIntegers(g.groups * g.outs, 3)),
        dy(SmallIntegers(ElementCount(g.y()), 4)),
        y(dy.size()),
        dx(x.size()),
        dw(w.size()),
        dbias(bias.size()) {
    const int64_t positions = g.Positions(0) * g.Positions(1), channels = g.groups * g.outs;
    const int64_t pixels = g.size[0] * g.size[1], taps = g.kernel[0] * g.kernel[1];
    for (size_t i = 0; i < y.size(); ++i) {
      y[i] = bias[i / positions % channels];
      dbias[i / positions % channels] += dy[i];
    }
    g.ForEachTap([&](int64_t position, int64_t tap, int64_t pixel) {
      for (int64_t plane = 0; plane < g.batch * channels; ++plane) {
        for (int64_t c = 0; c < g.ins; ++c) {
          const int64_t at_x = (plane / g.outs * g.ins + c) * pixels + pixel;
          const int64_t at_w = (plane % channels * g.ins + c) * taps + tap;
          const int64_t at_y = plane * positions + position;
          y[at_y] += x[at_x] * w[at_w];
          dx[at_x] += dy[at_y] * w[at_w];
          dw[at_w] += dy[at_y] * x[at_x];
        }
      }
    });
  }

  Values x, w, bias, dy, y, dx, dw, dbias;
};

// By every method on every instruction set, in both layouts. Some results are asked for in float64.
void ExpectExact(const Geometry& g) {
  SCOPED_TRACE(testing::PrintToString(
      std::vector{g.x(), g.w(), g.stride, g.padding, g.dilation, Dims{g.groups}}));
  const Reference r(g);
  size_t turn = r.x.size();
  for (const auto& [last, dtype] : {std::pair(false, ACL_FLOAT),
                                    {true, ACL_FLOAT},
                                    {false, ACL_BF16},
                                    {true, ACL_BF16},
                                    {true, ACL_FLOAT16}}) {
    const Tensor x = Make(dtype, g.x(), last, r.x), w = Make(dtype, g.w(), last, r.w);
    const Tensor dy = Make(dtype, g.y(), last, r.dy);
    const Tensor bias = Make(dtype, {g.groups * g.outs}, false, r.bias);
    for (size_t m = 0; m < std::size(kMethods); ++m) {
      const ScopedSetting method("OPSNN_DISABLE", kMethods[m].second);
      for (const char* name : AvailableIsas()) {
        const ScopedSetting isa("OPSNN_ISA", name);
        const aclDataType wide = m == 0 && ++turn % 4 == 0 ? ACL_DOUBLE : ACL_FLOAT;
        const Tensor y = Make(wide, g.y(), last), dx = Make(wide, g.x(), last);
        const Tensor dw = Make(wide, g.w(), last), dbias = Make(wide, bias.layout.shape, false);
        RUN(aclnnConvolution, x, w, bias, g.stride, g.padding, g.dilation, false, g.padding,
            g.groups, y, 0);
        RUN(aclnnConvolutionBackward, dy, x, w, nullptr, g.stride, g.padding, g.dilation, false,
            g.padding, g.groups, std::array{true, true, true}, 0, dx, dw, dbias);
        EXPECT_EQ(y.Read(), r.y);
        EXPECT_EQ(dx.Read(), r.dx);
        EXPECT_EQ(dw.Read(), r.dw);
        EXPECT_EQ(dbias.Read(), r.dbias);
      }
    }
  }
}

TEST(Convolution, EdgesOfVectorsAndPanels) {
  for (const int64_t n : {1, 7, 8, 9, 15, 16, 17, 33, 48, 63, 64, 65, 129}) {
    ExpectExact({.outs = n, .kernel = {1, 3}, .padding = {0, 1}});
    ExpectExact({.ins = n, .kernel = {1, 3}, .stride = {1, 2}});
    ExpectExact({.groups = n, .ins = 1, .outs = 1 + n % 2, .kernel = {1, 3}, .padding = {0, 1}});
  }
}

TEST(Convolution, EdgesOfStripsAndTiles) {
  for (const int64_t n : {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 383, 384, 511, 512, 513, 1024, 1025}) {
    ExpectExact({.size = {1, n}, .kernel = {1, 3}, .padding = {0, 1}});
  }
  ExpectExact({.size = {33, 17}, .kernel = {3, 2}, .stride = {1, 2}, .padding = {1, 1}});
  ExpectExact({.batch = 23, .size = {5, 5}, .kernel = {3, 3}, .padding = {1, 1}});
  ExpectExact({.ins = 1, .outs = 1, .size = {70, 67}, .kernel = {3, 3}, .stride = {2, 2}});
}

TEST(Convolution, EdgesOfTapBlocks) {
  for (const int64_t n : {575, 576, 577, 1152, 1153}) {
    ExpectExact({.ins = n, .outs = 2, .size = {1, 3}});
    ExpectExact({.ins = 2, .outs = n, .size = {1, 3}});
    ExpectExact({.ins = 1, .outs = 2, .size = {1, n - 2}, .kernel = {1, n}, .padding = {0, 3}});
  }
  for (const int64_t n : {63, 64, 65, 128, 129}) {
    ExpectExact({.ins = n, .outs = 2, .size = {2, 3}, .kernel = {3, 3}, .padding = {1, 1}});
  }
  ExpectExact({.ins = 65, .outs = 65, .size = {3, 3}, .kernel = {3, 3}, .stride = {2, 2}});
  ExpectExact(
      {.ins = 1, .size = {27, 27}, .kernel = {25, 25}, .stride = {2, 3}, .padding = {1, 2}});
}

TEST(Convolution, PanelsOfSeveralOfTheMicrokernels) {
  // Filters that are kept for several tiles, and filters that are found from a planar block.
  ExpectExact({.ins = 17, .outs = 147, .size = {21, 23}});
  ExpectExact({.batch = 2, .groups = 2, .ins = 16, .outs = 41, .size = {15, 16}, .kernel = {2, 2}});
  // Blocks of one row of the window, and of one place.
  for (const int64_t n : {130, 390}) {
    ExpectExact({.ins = n, .outs = 35, .size = {3, 4}, .kernel = {3, 3}, .padding = {1, 1}});
  }
  ExpectExact({.ins = 3, .outs = 390, .size = {5, 4}, .kernel = {3, 3}, .stride = {2, 2}});
}

TEST(Convolution, DotProductsForFewPixels) {
  for (const int64_t n : {1, 2, 4, 5, 7, 13}) ExpectExact({.ins = 512, .outs = 16, .size = {1, n}});
  ExpectExact({.ins = 1168, .outs = 80, .size = {1, 3}});
  ExpectExact({1, 2, 512, 16, {3, 4}, {2, 2}, {1, 2}, {1, 1}});
}

TEST(Convolution, DotProductsWithFiltersThatRepeatAlongTheWindow) {
  const Geometry g = {.ins = 256, .outs = 16, .size = {1, 5}, .kernel = {1, 3}, .padding = {0, 1}};
  const Tensor x = Make(ACL_FLOAT, g.x(), true, SmallIntegers(ElementCount(g.x()), 1));
  const Tensor one = Make(ACL_FLOAT, {16, 256}, false, SmallIntegers(ElementCount({16, 256}), 2));
  const Tensor repeating = {one.buffer, ACL_FLOAT, {g.w(), {256, 1, 0, 0}}};
  const Tensor dense = Make(ACL_FLOAT, g.w(), false, repeating.Read());
  const Tensor y = Make(ACL_FLOAT, g.y(), true), expected = Make(ACL_FLOAT, g.y(), true);
  EXPECT_OK(g.Forward(x, repeating, y).Run());
  EXPECT_OK(g.Forward(x, dense, expected).Run());
  EXPECT_EQ(y.Read(), expected.Read());
}

TEST(Convolution, SlidingWindows) {
  for (int64_t mix = 0; mix < 3 * 2 * 4; ++mix) {
    const int64_t taps = 3 + mix % 3 * 2, stride = 1 + mix / 3 % 2;
    ExpectExact({.batch = 1 + mix % 2,
                 .groups = mix % 5 == 0 ? 19 : 16,
                 .ins = 1,
                 .outs = 1,
                 .size = {7, 7 + mix * 5 % 33},
                 .kernel = {1 + mix % 7, taps},
                 .stride = {1 + mix % 4 / 3, stride},
                 .padding = {mix % 3, std::array<int64_t, 4>{0, 1, taps / 2, 25}[mix / 6]}});
  }
  // Several tiles, of which some read only padding, and several panels.
  ExpectExact({1, 8, 1, 1, {2, 40}, {3, 3}, {1, 1}, {20, 1}});
  ExpectExact({1, 211, 1, 1, {4, 5}, {7, 7}, {1, 1}, {3, 3}});
}

TEST(Convolution, GroupsOfAFewChannelsShareVectors) {
  for (const int64_t n : {4, 8, 16}) {
    ExpectExact({2, 3, n, n, {3, 19}, {3, 3}, {1, 1}, {1, 1}});
    ExpectExact({1, 2, n, n, {4, 20}, {2, 3}, {2, 2}, {0, 1}});
    ExpectExact({1, 160 / n, n, n, {2, 3}, {3, 3}, {1, 1}, {1, 1}});  // Several panels.
  }
}

TEST(Convolution, EdgesOfSlices) {
  ExpectExact({.ins = 16, .outs = 19, .size = {4, 400}, .kernel = {1, 2}, .padding = {0, 1}});
  for (const int64_t tiles : {3, 4, 9}) ExpectExact({.ins = 1, .outs = 2, .size = {tiles, 600}});
}

TEST(Convolution, EveryMixOfStrideDilationAndPadding) {
  for (int64_t mix = 0; mix < 4 * 4 * 4; ++mix) {
    ExpectExact({.groups = 1 + mix % 3 / 2,
                 .size = {4, 13},
                 .kernel = {2, 4},
                 .stride = {1 + mix % 3, 1 + mix % 4},
                 .padding = {mix % 5, mix / 16 * 5},
                 .dilation = {1 + mix % 2, 1 + mix / 4 % 4}});
  }
}

TEST(Convolution, WindowsThatReachFar) {
  constexpr int64_t kMost = INT32_MAX;
  ExpectExact({.kernel = {1, 3}, .padding = {0, kMost}, .dilation = {kMost, kMost}});
  ExpectExact({.kernel = {1, 2}, .stride = {kMost, kMost}, .padding = {kMost, kMost}});
  ExpectExact({.ins = 1, .outs = 1, .size = {1, 9003}, .kernel = {1, 2}, .dilation = {1, 9000}});
}

TEST(Convolution, EmptyTensors) {
  ExpectExact({.batch = 0});
  ExpectExact({.ins = 0});
  ExpectExact({.outs = 0});
  ExpectExact({.size = {1, 0}, .kernel = {1, 2}, .padding = {0, 2}});
}

TEST(Convolution, SameBitsOnAnyNumberOfThreads) {
  const Geometry g = {2, 1, 5, 17, {45, 50}, {3, 3}, {1, 1}, {1, 1}};
  Values noise(1009);
  for (size_t i = 0; i < noise.size(); ++i) noise[i] = std::sin(i * i);
  const Tensor x = Make(ACL_FLOAT, g.x(), false, noise), w = Make(ACL_FLOAT, g.w(), false, noise);
  const Tensor dy = Make(ACL_FLOAT, g.y(), false, noise), y = Make(ACL_FLOAT, g.y(), false);
  const Tensor dx = Make(ACL_FLOAT, g.x(), false), dw = Make(ACL_FLOAT, g.w(), false);
  const Tensor dbias = Make(ACL_FLOAT, {g.outs}, false);
  for (const auto& each : kMethods) {
    const ScopedSetting method("OPSNN_DISABLE", each.second);
    std::vector<Bytes> first;
    for (const char* count : {"1", "2", "7", "64"}) {
      const ScopedSetting threads("OPSNN_NUM_THREADS", count);
      EXPECT_OK(g.Forward(x, w, y).Run());
      RUN(aclnnConvolutionBackward, dy, x, w, nullptr, g.stride, g.padding, g.dilation, false,
          g.padding, g.groups, std::array{true, true, true}, 0, dx, dw, dbias);
      const std::vector bits = {y.buffer->Download(), dx.buffer->Download(), dw.buffer->Download(),
                                dbias.buffer->Download()};
      if (first.empty()) first = bits;
      EXPECT_TRUE(bits == first);
    }
  }
}

bool IsServedBy(const Launch& launch, const std::string& kernel) {
  const std::string explanation = launch.Explanation();
  return explanation.find(" by " + kernel) != std::string::npos &&
         explanation.find("\"spaceBlocks\"") != std::string::npos;
}

Launch PlanOnly(const Geometry& g) {
  return g.Forward(WithoutData(g.x()), WithoutData(g.w()), WithoutData(g.y()));
}

TEST(Convolution, TheShapePicksTheMethod) {
  const Geometry dense = {8, 1, 64, 64, {56, 56}, {3, 3}};
  const ScopedSetting direct_methods("OPSNN_DISABLE", "conv_winograd");
  EXPECT_TRUE(IsServedBy(PlanOnly(dense), "conv_implicit_gemm"));
  EXPECT_TRUE(IsServedBy(PlanOnly({8, 64, 1, 1, {56, 56}, {3, 3}}), "conv_direct"));
  const Geometry grouped = {8, 32, 4, 4, {56, 56}, {3, 3}};
  const auto last = [](const Dims& shape) {
    return Tensor{nullptr, ACL_FLOAT, {shape, StridesAlong(shape, 1)}};
  };
  EXPECT_TRUE(IsServedBy(grouped.Forward(last(grouped.x()), last(grouped.w()), last(grouped.y())),
                         "conv_direct"));
  const Geometry stem = {8, 1, 3, 64, {223, 223}, {7, 7}, {2, 2}};
  EXPECT_TRUE(IsServedBy(
      LAUNCH(aclnnConvolution, WithoutData(stem.y()), WithoutData(stem.w()), nullptr, stem.stride,
             stem.padding, stem.dilation, true, Dims{0}, 1, WithoutData(stem.x()), 0),
      "conv_im2col"));
  for (const auto& each : kMethods) {
    const ScopedSetting method("OPSNN_DISABLE", each.second);
    EXPECT_TRUE(IsServedBy(PlanOnly(dense), each.first));
  }
}

TEST(Convolution, WorkspaceDoesNotGrowWithTheTensors) {
  const ScopedSetting threads("OPSNN_NUM_THREADS", "1");
  for (const auto& each : kMethods) {
    const ScopedSetting method("OPSNN_DISABLE", each.second);
    const Launch launch = PlanOnly({512, 1, 2048, 2048, {4000, 4000}, {31, 31}});
    EXPECT_GT(launch.workspace_size, 0U);
    EXPECT_LT(launch.workspace_size, 2U << 20);
  }
}

TEST(Convolution, RefusalsWriteNothing) {
  const Geometry g;
  const Tensor x = Make(ACL_FLOAT, g.x(), false), w = Make(ACL_FLOAT, g.w(), false);
  const Tensor y = Make(ACL_FLOAT, g.y(), false);
  const Bytes before = y.buffer->Download();
  Launch cramped = g.Forward(x, w, y);
  --cramped.workspace_size;
  EXPECT_EQ(cramped.Run(), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"workspace", "expected", "given"}));
  const Tensor endless = {w.buffer, ACL_FLOAT, {{3, 2, 1, int64_t{1} << 50}, {0, 0, 0, 0}}};
  const Geometry dilated = {.dilation = {1, INT32_MAX}};
  EXPECT_EQ(dilated.Forward(x, endless, y).Run(), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"w: expected a span of at most 2^58"}));
  EXPECT_EQ(y.buffer->Download(), before);
}

// Maximum and sum of each window of the geometry's, with their gradients.
void ExpectExactPooling(const Geometry& g) {
  SCOPED_TRACE(testing::PrintToString(std::vector{g.x(), g.kernel, g.stride, g.dilation}));
  const int64_t positions = g.Positions(0) * g.Positions(1), pixels = g.size[0] * g.size[1];
  const Dims pooled = {g.batch, g.ins, g.Positions(0), g.Positions(1)};
  const Values x = SmallIntegers(ElementCount(g.x()), 5, 900);
  const Values dy = SmallIntegers(ElementCount(pooled), 6);
  Values best(dy.size(), -INFINITY), where(dy.size(), -1), half_sums(dy.size());
  Values routed(x.size()), spread(x.size());
  g.ForEachTap([&](int64_t position, int64_t /*tap*/, int64_t pixel) {
    for (int64_t plane = 0; plane < g.batch * g.ins; ++plane) {
      const int64_t from = plane * pixels + pixel, to = plane * positions + position;
      if (x[from] > best[to]) best[to] = x[from], where[to] = pixel;
      half_sums[to] += x[from] / 2;
      spread[from] += dy[to] / 2;
    }
  });
  for (size_t i = 0; i < dy.size(); ++i) {
    if (where[i] >= 0) routed[i / positions * pixels + static_cast<int64_t>(where[i])] += dy[i];
  }

  const auto expect_exact = [&](bool last, aclDataType dtype) {
    const Tensor in = Make(dtype, g.x(), last, x), gradient = Make(dtype, pooled, last, dy);
    const Tensor out = Make(dtype, pooled, last), indices = Make(ACL_INT32, pooled, last);
    const Tensor dx = Make(dtype, g.x(), last);
    RUN(aclnnMaxPool2dWithIndices, in, g.kernel, g.stride, g.padding, g.dilation, false, out,
        indices);
    EXPECT_EQ(out.Read(), best);
    Values found = indices.Read();
    for (double& index : found) index = static_cast<int32_t>(static_cast<int64_t>(index));
    EXPECT_EQ(found, where);
    RUN(aclnnMaxPool2dWithIndicesBackward, gradient, in, indices, g.kernel, g.stride, g.padding,
        g.dilation, false, dx);
    EXPECT_EQ(dx.Read(), routed);
    if (g.dilation != Dims{1, 1}) return;
    RUN(aclnnAvgPool2d, in, g.kernel, g.stride, g.padding, false, true, 2, 0, out);
    EXPECT_EQ(out.Read(), half_sums);
    RUN(aclnnAvgPool2dBackward, gradient, in, g.kernel, g.stride, g.padding, false, true, 2, 0, dx);
    EXPECT_EQ(dx.Read(), spread);
  };
  ForEachIsa([&] {
    expect_exact(false, ACL_FLOAT);
    expect_exact(true, ACL_FLOAT);
    expect_exact(g.ins % 2 == 0, ACL_DOUBLE);
  });
}

TEST(Pooling, EdgesOfPanelsTilesAndBlocks) {
  for (const int64_t n : {1, 15, 16, 17, 64, 65, 80, 528}) {
    ExpectExactPooling({2, 1, n, 1, {5, 6}, {3, 3}, {2, 2}, {1, 1}});
  }
  for (const int64_t n : {512, 513, 1024, 1025, 2100}) {
    ExpectExactPooling({.size = {2, n}, .kernel = {2, 3}, .padding = {1, 1}});
    ExpectExactPooling({.size = {1, n}, .kernel = {1, n - 1}});
  }
  ExpectExactPooling({.size = {50, 50}, .kernel = {47, 49}});
  ExpectExactPooling({.size = {60, 60}, .kernel = {3, 3}, .dilation = {28, 27}});
  ExpectExactPooling({.size = {9, 9}, .kernel = {2, 2}, .stride = {5, INT32_MAX}});
}

TEST(Pooling, AWindowMayMissTheImage) {
  ExpectExactPooling({.size = {3, 2}, .kernel = {1, 2}, .padding = {0, 1}, .dilation = {1, 3}});
}

TEST(Pooling, NanWinsAndMinusInfinityPointsAtTheFirstPixel) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1, 1, 6}, {1, NAN, 2, -INFINITY, -INFINITY, -INFINITY});
  const Tensor out = Make(ACL_FLOAT, {1, 1, 2}, false), indices = Make(ACL_INT32, {1, 1, 2}, false);
  ForEachIsa([&] {
    RUN(aclnnMaxPool2dWithIndices, x, Dims{1, 3}, Dims{}, Dims{0}, Dims{1}, false, out, indices);
    EXPECT_TRUE(std::isnan(out.Read()[0]));
    EXPECT_EQ(out.Read()[1], -INFINITY);
    EXPECT_EQ(indices.Read(), (Values{1, 3}));
  });
}

TEST(Pooling, ALongAverageKeepsCounting) {
  const Tensor one = Tensor::Of(ACL_FLOAT, {1}, {1}), out = Make(ACL_FLOAT, {1, 1, 1}, false);
  const Tensor x = {one.buffer, ACL_FLOAT, {{1, 5000, 4000}, {0, 0, 0}}};
  RUN(aclnnAdaptiveAvgPool2d, x, Dims{1}, out);
  EXPECT_EQ(out.Read(), Values{1});
  const Tensor halves = Make(ACL_FLOAT, {1, 2, 1}, false);
  const Tensor taller = {one.buffer, ACL_FLOAT, {{1, 8600, 4000}, {0, 0, 0}}};
  RUN(aclnnAdaptiveAvgPool2d, taller, Dims{2, 1}, halves);
  EXPECT_EQ(halves.Read(), (Values{1, 1}));
}

TEST(Pooling, WholePlanes) {
  for (const Dims& shape : {Dims{2, 1025, 2, 2}, Dims{1, 3, 256, 256}, Dims{3, 17, 1, 1}}) {
    const int64_t planes = shape[0] * shape[1], pixels = shape[2] * shape[3];
    const Values x = SmallIntegers(planes * pixels, 7), dy = SmallIntegers(planes, 8);
    Values means(planes), shares(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      means[i / pixels] += x[i] / pixels;
      shares[i] = dy[i / pixels] / pixels;
    }
    for (const bool last : {false, true}) {
      const Tensor in = Make(ACL_FLOAT, shape, last, x), dx = Make(ACL_BF16, shape, last);
      const Tensor pooled = Make(ACL_FLOAT, {shape[0], shape[1], 1, 1}, last);
      RUN(aclnnAdaptiveAvgPool2d, in, Dims{1}, pooled);
      EXPECT_EQ(pooled.Read(), means);
      pooled.Write(dy);
      RUN(aclnnAdaptiveAvgPool2dBackward, pooled, in, dx);
      EXPECT_EQ(dx.Read(), shares);
    }
  }
}

}  // namespace
}  // namespace opsnn::test
