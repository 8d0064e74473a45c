// Small convolutional networks on small integers, whose results are exact, against plain loops.
#include <cmath>
#include <numeric>

#include "graph/script.h"
#include "support/number.h"

namespace opsnn::test {
namespace {

// A value of the graph as [N, C, H, W], and what it must hold in that order.
struct Image {
  View view;
  Values values;

  double& At(int64_t n, int64_t c, int64_t i, int64_t j) {
    return values[((n * view.shape[1] + c) * view.shape[2] + i) * view.shape[3] + j];
  }
};

struct Window {
  int64_t size = 1, stride = 1, padding = 0, dilation = 1;
};

template <class Visit>
void ForEachIndex(const Dims& shape, const Visit& visit) {
  for (int64_t k = 0, count = ElementCount(shape); k < count; ++k) {
    const int64_t row = k / shape[3], plane = row / shape[2];
    visit(plane / shape[1], plane % shape[1], row % shape[2], k % shape[3]);
  }
}

// It is written planar, as most models are.
class Network : public Script {
 public:
  Image Given(opsnnGraphRole role, const Dims& shape, int most, bool channels_last = true,
              double unit = 1) {
    const Dims strides = {shape[1] * shape[2] * shape[3], 1, shape[3] * shape[1], shape[1]};
    Image image = {Add(role, shape, ACL_FLOAT, channels_last ? strides : Dims{}),
                   Values(ElementCount(shape))};
    const Dims& steps = image.view.strides;
    ForEachIndex(shape, [&](int64_t n, int64_t c, int64_t i, int64_t j) {
      const double value = image.At(n, c, i, j) =
          unit * (static_cast<int>(random() % (2 * most + 1)) - most);
      Store(&initial.back()[4 * (n * steps[0] + c * steps[1] + i * steps[2] + j * steps[3])], value,
            ACL_FLOAT);
    });
    return image;
  }
  Image Picture(const Dims& shape, bool channels_last = true) {
    return Given(OPSNN_GRAPH_INPUT, shape, 2, channels_last);
  }

  Image Convolve(Image x, int64_t channels, Window w = {}, int64_t groups = 1) {
    const Dims& from = x.view.shape;
    const int64_t inputs = from[1] / groups;
    Image filters = Given(OPSNN_GRAPH_CONSTANT, {channels, inputs, w.size, w.size}, 1,
                          random() % 2 == 0, unit_of_factors);
    const Image bias = Given(OPSNN_GRAPH_CONSTANT, {1, channels, 1, 1}, 3);
    const bool biased = random() % 2 == 0;
    const auto count = [&](int64_t size) {
      return (size + 2 * w.padding - (w.size - 1) * w.dilation - 1) / w.stride + 1;
    };
    Image y = Made({from[0], channels, count(from[2]), count(from[3])}, [&](int64_t n, int64_t o,
                                                                            int64_t i, int64_t j) {
      double sum = biased ? bias.values[o] : 0;
      for (int64_t t = 0; t < w.size * w.size; ++t) {
        const int64_t row = i * w.stride - w.padding + t / w.size * w.dilation;
        const int64_t column = j * w.stride - w.padding + t % w.size * w.dilation;
        if (row < 0 || row >= from[2] || column < 0 || column >= from[3]) continue;
        const double* pixel = &x.At(n, o / (channels / groups) * inputs, row, column);
        const double* tap = &filters.At(o, 0, t / w.size, t % w.size);
        for (int64_t c = 0; c < inputs; ++c)
          sum += pixel[c * from[2] * from[3]] * tap[c * w.size * w.size];
      }
      return sum;
    });
    Call("Convolution",
         {x.view, filters.view, biased ? View{bias.view.value, {channels}, {1}} : View{},
          Dims{w.stride}, Dims{w.padding}, Dims{w.dilation}, false, Dims{0}, groups, y.view,
          int64_t{0}});
    return y;
  }

  Image Norm(Image x) {
    const Dims vector = {1, x.view.shape[1], 1, 1};
    const Image scale = Given(OPSNN_GRAPH_CONSTANT, vector, 2, true, unit_of_factors);
    const Image shift = Given(OPSNN_GRAPH_CONSTANT, vector, 3, true, unit_of_factors);
    Image y = Made(x.view.shape, [&](int64_t n, int64_t c, int64_t i, int64_t j) {
      return x.At(n, c, i, j) * scale.values[c] + shift.values[c];
    });
    Call("Addcmul", {shift.view, x.view, scale.view, Number{1}, y.view});
    return y;
  }

  Image Map(const char* name, Image x, const std::function<double(double)>& formula,
            std::vector<Arg> numbers = {}) {
    Image y = Made(x.view.shape, [&](auto... index) { return formula(x.At(index...)); });
    numbers.insert(numbers.begin(), x.view);
    numbers.emplace_back(y.view);
    Call(name, numbers);
    return y;
  }
  Image Relu(const Image& x) {
    return Map("Relu", x, [](double v) { return std::max(v, 0.0); });
  }
  Image Bound(const Image& x) {
    return Map("Hardtanh", x, [](double v) { return std::clamp(v, -20.0, 30.0); },
               {Number{-20}, Number{30}});
  }

  Image Sum(Image x, Image y) {
    Image sum = Made(x.view.shape, [&](auto... index) { return x.At(index...) + y.At(index...); });
    Call("Add", {x.view, y.view, Number{1}, sum.view});
    return sum;
  }

  Image Gate(Image x) {
    Image gate = Picture({x.view.shape[0], x.view.shape[1], 1, 1});
    Image y = Made(x.view.shape, [&](int64_t n, int64_t c, int64_t i, int64_t j) {
      return x.At(n, c, i, j) * gate.At(n, c, 0, 0);
    });
    Call("Mul", {gate.view, x.view, y.view});
    return y;
  }

  Image Join(Image a, Image b) {
    Dims shape = a.view.shape;
    const int64_t first = std::exchange(shape[1], shape[1] + b.view.shape[1]);
    Image y = Made(shape, [&](int64_t n, int64_t c, int64_t i, int64_t j) {
      return c < first ? a.At(n, c, i, j) : b.At(n, c - first, i, j);
    });
    Call("Cat", {std::vector{a.view, b.view}, int64_t{1}, y.view});
    return y;
  }

  // Interleaves the two halves of the channels, by a copy between views of rank 5.
  Image Shuffle(Image x) {
    const Dims &shape = x.view.shape, &steps = x.view.strides;
    const int64_t half = shape[1] / 2;
    const View from = {x.view.value,
                       {shape[0], half, 2, shape[2], shape[3]},
                       {steps[0], steps[1], half * steps[1], steps[2], steps[3]}};
    const View to = Temporary(from.shape);
    Call("InplaceCopy", {to, from});
    Image y = {{to.value, shape, steps}, x.values};
    ForEachIndex(shape, [&](int64_t n, int64_t c, int64_t i, int64_t j) {
      y.At(n, c, i, j) = x.At(n, c % 2 * half + c / 2, i, j);
    });
    return y;
  }

  static Image Slice(Image x, int64_t first, int64_t count) {
    Image y = {x.view.Sliced(1, first, count), Values(x.values.size() / x.view.shape[1] * count)};
    ForEachIndex(y.view.shape, [&](int64_t n, int64_t c, int64_t i, int64_t j) {
      y.At(n, c, i, j) = x.At(n, first + c, i, j);
    });
    return y;
  }

  // Makes it the graph's output. A concatenation keeps formulas from fusing with that.
  void Give(const Image& result) {
    expected_ = result.values;
    const View out = Output(result.view.shape);
    Call("Cat", {std::vector{result.view}, int64_t{0}, out});
    out_ = out.value;
  }

  Values Result() {
    Memory memory = initial;
    EXPECT_EQ(Compile(), ACLNN_SUCCESS);
    EXPECT_EQ(RunGraph(memory), ACLNN_SUCCESS);
    return Read(memory, out_);
  }

  testing::AssertionResult IsRight(double tolerance = 0) {
    const Values given = Result();
    for (size_t k = 0; k < expected_.size(); ++k) {
      if (std::abs(given[k] - expected_[k]) <= tolerance * (1 + std::abs(expected_[k]))) continue;
      return testing::AssertionFailure()
             << "element " << k << " is " << given[k] << ", not " << expected_[k] << "\n"
             << Explain();
    }
    return testing::AssertionSuccess();
  }

  // On each instruction set, with the cuts of several numbers of threads, and without the pass.
  void ExpectChainsAlone() {
    ForEachIsa([&] {
      for (const char* threads : {"1", "2", "7"}) {
        const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
        EXPECT_TRUE(IsRight());
        EXPECT_EQ(Chains() + 1, CountAfter("\"operator\"")) << Explain();
      }
    });
    const ScopedSetting unfused("OPSNN_DISABLE", "fuse_convolutions");
    EXPECT_TRUE(IsRight());
    EXPECT_EQ(Chains(), 0);
  }

  int Chains() const { return CountAfter("conv_chain"); }

  double unit_of_factors = 1;  // Of filters, and of a norm's vectors.

 private:
  template <class Formula>
  Image Made(const Dims& shape, const Formula& formula) {
    Image y = {Temporary(shape), Values(ElementCount(shape))};
    ForEachIndex(shape, [&](auto... index) { y.At(index...) = formula(index...); });
    return y;
  }

  Values expected_;
  int out_ = -1;
};

Image Block(Network& s, const Image& x, int64_t hidden, Window window, int64_t channels,
            int64_t group = 1) {
  const Image wide = s.Bound(s.Norm(s.Convolve(x, hidden)));
  return s.Norm(
      s.Convolve(s.Bound(s.Norm(s.Convolve(wide, hidden, window, hidden / group))), channels));
}

TEST(Chains, AreExactForEveryWidthOfRowAndOfPanel) {
  for (int64_t k = 1; k <= 16; ++k) {
    SCOPED_TRACE(k);
    Network s;
    const int64_t stride = 1 + k / 3 % 2, size = k % 4 == 0 ? 5 : k % 6 == 1 ? 7 : 3;
    const Image x = s.Picture({1 + k % 2, 16 + k, 25 - k, k * stride});
    const Image y = Block(s, x, 15 + 3 * k, {size, stride, size / 2}, 16 + k);
    s.Give(stride == 1 ? s.Relu(s.Sum(x, y)) : y);
    s.ExpectChainsAlone();
  }
}

TEST(Chains, KeepTheRowsThatBandsShare) {
  for (const Window window :
       {Window{3, 1, 1}, {3, 2, 1}, {5, 1, 2}, {3, 1, 2, 2}, {2, 2, 0}, {4, 2, 3}}) {
    SCOPED_TRACE(testing::Message() << window.size << " taps, stride " << window.stride);
    Network s;
    s.Give(Block(s, s.Picture({1, 3, 23, 250}), 40, window, 17));
    s.ExpectChainsAlone();
    const ScopedSetting alone("OPSNN_NUM_THREADS", "1");
    ASSERT_EQ(s.Compile(), ACLNN_SUCCESS);
    EXPECT_EQ(s.Chains(), 1);
    EXPECT_EQ(s.CountAfter("\"bands\":1,"), 0);
  }
}

TEST(Chains, TakeGroupsWithOrWithoutAnOpeningLayer) {
  for (const int64_t group : {1, 2, 4, 8, 16, 24, 37}) {
    for (const Window window : {Window{3, 1, 1}, {3, 2, 1}, {5, 1, 2}}) {
      SCOPED_TRACE(testing::Message() << "groups of " << group << ", " << window.size << " taps");
      Network s;
      const int64_t groups = std::max<int64_t>(38 / group, 3), channels = group * groups;
      const Image x = s.Bound(
          s.Convolve(s.Picture({1, channels, 6, 9 * window.stride}), channels, window, groups));
      s.Give(Block(s, x, channels, window, 16, group));
      s.ExpectChainsAlone();
    }
  }
}

TEST(Chains, ReadAPictureInEitherLayout) {
  for (const Window window : {Window{3, 2, 1}, {7, 2, 3}, {4, 4, 0}, {3, 1, 2, 2}}) {
    for (const bool channels_last : {false, true}) {
      Network s;
      Image x = s.Bound(s.Norm(s.Convolve(s.Picture({2, 3, 23, 30}, channels_last), 27, window)));
      if (window.size == 3) x = s.Convolve(s.Relu(s.Convolve(x, 27, {3, 1, 1}, 27)), 16);
      s.Give(x);
      s.ExpectChainsAlone();
    }
  }
}

TEST(Chains, SumDeepAndStridedPointwiseLayers) {
  for (const int64_t inputs : {1, 33, 1152, 1153, 2400}) {
    Network s;
    const Image x = s.Picture({2, inputs, 5, 9});
    const Image shortcut = s.Norm(s.Convolve(x, 43, {1, 2}));
    s.Give(s.Relu(s.Sum(s.Norm(s.Convolve(x, 43, {1, 2})), shortcut)));
    s.ExpectChainsAlone();
  }
}

TEST(Chains, GateNormAndJoinTheirInputsAsTheyRead) {
  Network s;
  const Image a = s.Picture({3, 19, 11, 10}), b = s.Convolve(s.Gate(a), 21);
  const Image c = s.Convolve(s.Relu(s.Norm(s.Join(a, b))), 16);
  s.Give(s.Convolve(s.Join(s.Convolve(s.Norm(s.Join(c, a)), 18), b), 35));
  s.ExpectChainsAlone();
}

TEST(Chains, ApplyLongActivationsOnceToEachElement) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const auto gate = [](double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; };
  const auto silu = [&](double x) { return x * sigmoid(x); };
  const auto hardswish = [&](double x) { return x * gate(x); };
  for (const int64_t channels : {16, 21, 24, 37}) {
    Network s;
    const Image x = s.Picture({1, channels, 5, 13});
    const auto slid = [&] { return s.Convolve(x, channels, {3, 1, 1}, channels); };
    s.Give(s.Join(
        s.Join(s.Map("Silu", s.Convolve(x, channels), silu), s.Map("Sigmoid", slid(), sigmoid)),
        s.Join(s.Map("Hardsigmoid", s.Convolve(x, channels), gate),
               s.Map("Hardswish", slid(), hardswish))));
    ForEachIsa([&] {
      EXPECT_TRUE(s.IsRight(1e-6));
      EXPECT_EQ(s.CountAfter("\"operator\""), 8);
      EXPECT_EQ(s.Chains(), 4);
    });
  }
}

TEST(Chains, KeepAScaleApartThatWouldOverflowTheFilters) {
  for (const Window window : {Window{}, {3, 1, 1}, {5, 1, 2}}) {
    Network s;
    const double tiny = std::ldexp(1.0, -100), huge = std::ldexp(1.0, 100);
    const Image x = s.Given(OPSNN_GRAPH_INPUT, {1, 21, 5, 9}, 2, true, tiny);
    s.unit_of_factors = huge;
    s.Give(s.Norm(s.Convolve(x, 21, window, window.size == 1 ? 1 : 21)));
    s.ExpectChainsAlone();
  }
}

TEST(Chains, KeepAValueThatAnotherNodeReads) {
  Network s;
  const Image wide = s.Convolve(s.Picture({1, 16, 6, 7}), 32), bounded = s.Bound(wide);
  const Image slid = s.Convolve(bounded, 32, {3, 1, 1}, 32);
  s.Give(s.Join(s.Join(wide, bounded), s.Join(slid, s.Convolve(slid, 16))));
  EXPECT_TRUE(s.IsRight());
}

TEST(Chains, ReadAStateBeforeItChanges) {
  Network s;
  const Image x = s.Given(OPSNN_GRAPH_STATE, {1, 16, 6, 7}, 2), gated = s.Gate(x);
  const Image wide = s.Convolve(x, 32);
  s.Call("InplaceZero", {x.view});
  s.Give(s.Join(s.Convolve(s.Relu(wide), 32, {3, 1, 1}, 32), s.Convolve(gated, 16)));
  EXPECT_TRUE(s.IsRight());
}

TEST(Chains, GiveTheSameBitsOnAnyNumberOfThreads) {
  Network s;
  const Image x = s.Convolve(s.Picture({1, 3, 60, 56}), 16, {3, 2, 1});
  s.Give(Block(s, Block(s, x, 48, {3, 2, 1}, 24), 96, {3, 1, 1}, 40, 4));
  for (Bytes& bytes : s.initial) {
    for (size_t at = 0; at < bytes.size(); at += 4)
      Store(&bytes[at], s.random() % 2001 / 3e3 - 0.33, ACL_FLOAT);
  }
  for (const char* disabled : {"", "fuse_convolutions"}) {
    const ScopedSetting passes("OPSNN_DISABLE", disabled);
    const Values first = s.Result();
    for (const char* threads : {"1", "3", "64"}) {
      const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
      EXPECT_EQ(s.Result(), first);
    }
  }
}

TEST(Layouts, FollowSlicesJoinsAndShufflesOfChannels) {
  Network s;
  const Image x = s.Relu(s.Convolve(s.Picture({2, 3, 9, 8}, false), 36, {3, 1, 1}));
  const Image mixed =
      s.Shuffle(s.Join(Network::Slice(x, 0, 18), s.Convolve(Network::Slice(x, 18, 18), 18)));
  s.Give(s.Convolve(Network::Slice(mixed, 17, 19), 16));
  EXPECT_TRUE(s.IsRight());
  EXPECT_EQ(s.Chains(), 3);  // They read nothing but channels-last.
}

TEST(Layouts, LeaveAnImageThatIsFlattened) {
  Network s;
  Image x = s.Convolve(s.Picture({2, 16, 4, 5}), 16);
  x.view = {x.view.value, {2, 320, 1, 1}, {320, 1, 1, 1}};
  s.Give(x);
  EXPECT_TRUE(s.IsRight());
}

}  // namespace
}  // namespace opsnn::test
