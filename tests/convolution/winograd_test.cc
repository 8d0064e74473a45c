// Winograd's method, against the definition in float64 and against the direct method.
#include <algorithm>
#include <cmath>
#include <random>

#include "opsnn/convolution.h"
#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

struct Layer {
  int64_t batch, ins, outs, height, width;  // The channels are those of a group.
  Dims padding = {1, 1};
  int64_t groups = 1;

  Dims x() const { return {batch, groups * ins, height, width}; }
  Dims w() const { return {groups * outs, ins, 3, 3}; }
  Dims y() const {
    return {batch, groups * outs, height + 2 * padding[0] - 2, width + 2 * padding[1] - 2};
  }
};

// Values of the shapes x, w and y: the operands x, w and dy, or the results dx, dw and y.
struct Triple {
  Values x, w, y;
};
using Member = Values Triple::*;
constexpr std::pair<const char*, Member> kResults[] = {
    {"out", &Triple::y}, {"dx", &Triple::x}, {"dw", &Triple::w}};

template <class Draw>
Triple Drawn(const Layer& layer, const Draw& draw) {
  std::minstd_rand random(1);
  const auto values = [&](const Dims& shape) {
    Values drawn(ElementCount(shape));
    for (double& value : drawn) value = static_cast<float>(draw(random));
    return drawn;
  };
  return {values(layer.x()), values(layer.w()), values(layer.y())};
}

Triple Noise(const Layer& layer) {
  return Drawn(layer, [](auto& random) { return random() * 0x1p-30 - 1; });
}

Triple ByDefinition(const Layer& layer, const Triple& given) {
  const int64_t rows = layer.y()[2], columns = layer.y()[3], outs = layer.groups * layer.outs;
  Triple found = {Values(given.x.size()), Values(given.w.size()), Values(given.y.size())};
  for (int64_t plane = 0; plane < layer.batch * outs; ++plane) {
    for (int64_t tap = 0; tap < layer.ins * 9; ++tap) {
      const int64_t at_w = plane % outs * layer.ins * 9 + tap;
      const int64_t down = tap / 3 % 3 - layer.padding[0], across = tap % 3 - layer.padding[1];
      const int64_t source = (plane / layer.outs * layer.ins + tap / 9) * layer.height + down;
      const int64_t end = std::min(columns, layer.width - across);
      const double weight = given.w[at_w];
      double gradient = 0;
      for (int64_t i = std::max<int64_t>(-down, 0); i < std::min(rows, layer.height - down); ++i) {
        const int64_t at_x = (source + i) * layer.width + across,
                      at_y = (plane * rows + i) * columns;
        for (int64_t j = std::max<int64_t>(-across, 0); j < end; ++j) {
          found.y[at_y + j] += given.x[at_x + j] * weight;
          found.x[at_x + j] += given.y[at_y + j] * weight;
          gradient += given.y[at_y + j] * given.x[at_x + j];
        }
      }
      found.w[at_w] += gradient;
    }
  }
  return found;
}

class Calls {
 public:
  Calls(const Layer& layer, const Triple& given, bool channels_last = true,
        aclDataType dtype = ACL_FLOAT)
      : layer_(layer),
        channels_last_(channels_last),
        x_(Make(layer.x(), dtype, given.x)),
        w_(Make(layer.w(), dtype, given.w)),
        dy_(Make(layer.y(), dtype, given.y)) {}

  Triple Run() {
    const Tensor y = Make(layer_.y()), dx = Make(layer_.x()), dw = Make(layer_.w());
    const Dims one = {1};
    Launch forward = LAUNCH(aclnnConvolution, x_, w_, nullptr, one, layer_.padding, one, false, one,
                            layer_.groups, y, 0);
    Launch backward =
        LAUNCH(aclnnConvolutionBackward, dy_, x_, w_, nullptr, one, layer_.padding, one, false, one,
               layer_.groups, std::array{true, true, false}, 0, dx, dw, nullptr);
    explanation_ = forward.Explanation() + backward.Explanation();
    EXPECT_OK(forward.Run());
    EXPECT_OK(backward.Run());
    return {dx.Read(), dw.Read(), y.Read()};
  }

  Triple RunDirectly() {
    const ScopedSetting without("OPSNN_DISABLE", "conv_winograd");
    Triple results = Run();
    EXPECT_FALSE(Said(" by conv_winograd"));
    return results;
  }

  // In the last run.
  bool Said(const std::string& text) const { return explanation_.find(text) != std::string::npos; }
  bool Tiled(const std::string& result, int side = 4) const {
    return Said(result + " by conv_winograd: a tile of " + std::to_string(side));
  }

 private:
  Tensor Make(const Dims& shape, aclDataType dtype = ACL_FLOAT, const Values& values = {99}) const {
    Tensor tensor = Tensor::Allocate(dtype, {shape, StridesAlong(shape, channels_last_ ? 1 : 3)});
    tensor.Write(values);
    return tensor;
  }

  Layer layer_;
  bool channels_last_;
  Tensor x_, w_, dy_;
  std::string explanation_;
};

// The largest error in any of the equal parts, as a share of that part's largest exact value.
double ErrorOf(const Values& given, const Values& exact, int64_t parts) {
  const size_t length = exact.size() / parts;
  double worst = 0;
  for (size_t first = 0; first < exact.size(); first += length) {
    double error = 0, scale = 0;
    for (size_t i = first; i < first + length; ++i) {
      if (std::isnan(given[i])) return INFINITY;
      error = std::max(error, std::abs(given[i] - exact[i]));
      scale = std::max(scale, std::abs(exact[i]));
    }
    if (error > 0) worst = std::max(worst, error / scale);
  }
  return worst;
}

bool AreSame(const Values& a, const Values& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

// The results must be Winograd's own, and not those of the method behind it.
void ExpectWithinBound(const Layer& layer, const Triple& given, bool channels_last = true) {
  SCOPED_TRACE(testing::PrintToString(std::vector{layer.x(), layer.w(), layer.padding}));
  const Triple exact = ByDefinition(layer, given);
  Calls calls(layer, given, channels_last);
  ForEachIsa([&] {
    const Triple direct = calls.RunDirectly(), found = calls.Run();
    for (const auto& [name, values] : kResults) {
      if (!calls.Said(name + std::string(" by conv_winograd"))) {
        EXPECT_EQ(values, &Triple::w) << name;  // A few tiles do not repay its last transform.
        continue;
      }
      const int64_t samples = values == &Triple::w ? 1 : layer.batch;
      EXPECT_LE(ErrorOf(found.*values, exact.*values, samples), 1e-5) << name;
      EXPECT_FALSE(AreSame(found.*values, direct.*values)) << name;
    }
  });
}

// Its constants are exact, and so a slip of one term shows.
void ExpectExact(const Layer& layer, int side = 4) {
  SCOPED_TRACE(testing::PrintToString(std::vector{layer.x(), layer.w(), layer.padding}));
  const Triple given = Drawn(layer, [](auto& random) { return random() / 7 % 3 - 1.0; });
  const Triple exact = ByDefinition(layer, given);
  const aclDataType narrow = layer.width % 2 == 0 ? ACL_FLOAT16 : ACL_BF16;
  const bool narrow_is_last = layer.height % 2 == 0;
  for (const bool last : {true, false}) {
    Calls calls(layer, given, last,
                last == narrow_is_last && layer.ins % 16 != 0 ? narrow : ACL_FLOAT);
    const ScopedSetting in_fp32("OPSNN_DISABLE", "bf16_dot");
    ForEachIsa([&] {
      const Triple found = calls.Run();
      EXPECT_TRUE(calls.Tiled("out", side) && calls.Tiled("dx", side));
      EXPECT_TRUE(side == 2 || calls.Tiled("dw"));
      for (const auto& [name, values] : kResults) {
        EXPECT_TRUE(found.*values == exact.*values) << name;
      }
    });
  }
}

TEST(Winograd, EdgesOfTilesWithEveryPadding) {
  for (int64_t mix = 0; mix < 9; ++mix) {
    ExpectExact({1, 48, 32, 18 + mix % 4, 18 + mix / 2, {mix % 3, mix / 3}});
  }
  ExpectExact({1, 64, 48, 3, 163});
  ExpectExact({1, 48, 64, 163, 3});
}

TEST(Winograd, EdgesOfPanelsAndOfSums) {
  for (const int64_t n : {31, 33, 63, 65, 129}) {
    ExpectExact({1, n, 48, 16, 15 + n % 2});
    ExpectExact({1, 48, n, 15 + n % 2, 16});
  }
  ExpectExact({1, 530, 32, 8, 16});
  ExpectExact({2, 32, 47, 15, 12, {1, 1}, 3});
}

TEST(Winograd, EdgesOfStripsBlocksAndSlices) {
  for (const int64_t tiles : {4, 5, 7}) ExpectExact({1, 96, 64, 8, 4 * tiles});
  for (const int64_t images : {31, 32, 33}) ExpectExact({images, 32, 32, 7, 8});
  ExpectExact({1, 16, 16, 92, 96});
}

TEST(Winograd, SmallTilesWhereLargeOnesWouldOverhang) {
  ExpectExact({8, 128, 96, 6, 6}, 2);
  ExpectExact({12, 111, 127, 6, 6}, 2);
}

TEST(Winograd, IsWithinItsBound) {
  for (const Layer& layer : {Layer{1, 512, 32, 12, 12}, {1, 32, 512, 12, 12}, {8, 128, 96, 6, 6}}) {
    ExpectWithinBound(layer, Noise(layer));
  }
  const Layer many_tiles = {3, 31, 32, 60, 61, {0, 2}};
  ExpectWithinBound(many_tiles, Noise(many_tiles), /*channels_last=*/false);
}

constexpr int64_t kSide = 16;
const Layer kLayer = {3, 32, 32, kSide, kSide};

TEST(Winograd, ALargeMeanAndATinySampleKeepTheBound) {
  Triple raised = Noise(kLayer), uneven = raised;
  for (double& x : raised.x) x = static_cast<float>(x + 1000);
  ExpectWithinBound(kLayer, raised);
  for (size_t i = uneven.x.size() / 3; i < uneven.x.size() / 3 * 2; ++i) {
    uneven.x[i] *= 0x1p-80;
    uneven.y[i] *= 0x1p-80;
  }
  ExpectWithinBound(kLayer, uneven);
}

void ExpectDirectResults(const Triple& given, std::initializer_list<Member> results) {
  Calls calls(kLayer, given);
  ForEachIsa([&] {
    const Triple direct = calls.RunDirectly(), found = calls.Run();
    EXPECT_TRUE(calls.Tiled("out") && calls.Tiled("dx") && calls.Tiled("dw"));
    for (const Member values : results) EXPECT_TRUE(AreSame(found.*values, direct.*values));
  });
}

TEST(Winograd, LeavesWhatIsNotFiniteToTheDirectMethod) {
  const Triple noise = Noise(kLayer);
  for (const double wild : {double{INFINITY}, -double{NAN}, 3e37}) {
    const auto with = [&](Member operand, size_t at) {
      Triple given = noise;
      (given.*operand)[at] = wild;
      return given;
    };
    ExpectDirectResults(with(&Triple::x, noise.x.size() - 1), {&Triple::y, &Triple::w});
    ExpectDirectResults(with(&Triple::w, 0), {&Triple::y, &Triple::x});
    ExpectDirectResults(with(&Triple::y, 5 * kSide + 6), {&Triple::x, &Triple::w});
  }
  Triple given = noise;
  given.x[5 * kSide + 6] = INFINITY;
  const Values y = Calls(kLayer, given).Run().y;
  EXPECT_EQ(std::ranges::count_if(y, [](double each) { return std::isinf(each); }), 9 * 32);
  EXPECT_EQ(std::ranges::count_if(y, [](double each) { return std::isnan(each); }), 0);
}

// Huge pixels that meet only zeros add nothing to any result, but much to the transforms.
TEST(Winograd, LeavesCancellationToTheDirectMethod) {
  Triple given = Noise(kLayer);
  for (size_t tap = 0; tap < given.w.size(); ++tap) given.w[tap] *= tap % 3 == 0 ? 1 : 0;
  for (size_t i = 0; i < given.y.size(); ++i) given.y[i] *= i % kSide < kSide - 2 ? 1 : 0;
  given.x[6 * kSide - 1] = 12345678;
  ExpectDirectResults(given, {&Triple::y, &Triple::w});
}

TEST(Winograd, SameBitsOnAnyNumberOfThreads) {
  for (const Layer& layer : {Layer{3, 40, 72, 23, 30}, {8, 128, 96, 6, 6}, {2, 272, 256, 8, 8}}) {
    Calls calls(layer, Noise(layer));
    std::optional<Triple> first;
    for (const char* count : {"1", "2", "7", "64"}) {
      const ScopedSetting threads("OPSNN_NUM_THREADS", count);
      const Triple found = calls.Run();
      EXPECT_TRUE(calls.Said("out by conv_winograd"));
      if (!first) first = found;
      for (const auto& [name, values] : kResults) {
        EXPECT_TRUE(found.*values == (*first).*values) << name;
      }
    }
  }
}

TEST(Winograd, WorkspaceIsBounded) {
  const ScopedSetting threads("OPSNN_NUM_THREADS", "1");
  for (const int64_t channels : {64, 256, 2048}) {
    const Layer layer = {8, channels, channels, 1000, 1000};
    const auto like = [](const Dims& shape) { return Tensor{nullptr, ACL_FLOAT, {shape}}; };
    const Tensor x = like(layer.x()), w = like(layer.w()), y = like(layer.y());
    const Dims one = {1};
    const Launch launch = LAUNCH(aclnnConvolutionBackward, y, x, w, nullptr, one, one, one, false,
                                 one, 1, std::array{true, true, false}, 0, x, w, nullptr);
    EXPECT_NE(launch.Explanation().find("dw by conv_winograd"), std::string::npos);
    EXPECT_LT(launch.workspace_size, 16U << 20);
  }
}

}  // namespace
}  // namespace opsnn::test
