// What each pass makes of a small graph.
#include "graph/script.h"

namespace opsnn::test {
namespace {

constexpr int64_t kNoCube = 0;
const auto kRoundings = [](int /*value*/) { return 2e-6; };

int CountNodes(const Script& script) { return script.CountAfter("\"operator\""); }

View Apply(Script& script, const char* name, std::vector<Arg> arguments, const Dims& shape) {
  View result = script.Temporary(shape);
  arguments.emplace_back(result);
  script.Call(name, arguments);
  return result;
}

TEST(Passes, DropDeadAndRepeatedNodesAndFoldConstants) {
  Script s;
  const View x = s.Input({4, 8}), table = s.Add(OPSNN_GRAPH_CONSTANT, {4, 8});
  const auto softmax = [&](const View& of) {
    return Apply(s, "Softmax", {of, int64_t{1}}, {4, 8});
  };
  softmax(softmax(x));
  s.Call("Addcmul", {softmax(x), softmax(x), softmax(softmax(table)), Number{2}, s.Output({4, 8})});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(CountNodes(s), 2);
}

TEST(Passes, FuseInterleavedChainsAndLeaveNoTemporary) {
  Script s;
  const View x = s.Input({9, 70}), left = Apply(s, "Sigmoid", {x}, {9, 70});
  s.Call("Softmax", {x, int64_t{0}, s.Output({9, 70})});
  const View right = Apply(s, "Mul", {x, s.Input({70})}, {9, 70});
  const View flat{Apply(s, "Mul", {left, right}, {9, 70}).value, {630}, {1}};
  s.Call("Relu", {flat, s.Output({630})});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(CountNodes(s), 2);
}

TEST(Passes, CutALongChainIntoSeveralPrograms) {
  Script s;
  View x = s.Input({100});
  for (int i = 0; i < 100; ++i) x = Apply(s, "Add", {x, s.Input({100}), Number{1}}, {100});
  for (int i = 0; i < 100; ++i) x = Apply(s, "Sin", {x}, {100});
  s.Call("Neg", {x, s.Output({100})});
  EXPECT_TRUE(s.Agrees());
  EXPECT_LT(CountNodes(s), 15);
  EXPECT_LT(s.workspace_size, 3 * 400);
}

TEST(Passes, KeepTheLayoutOfAChannelsLastInput) {
  const ScopedSetting unfused("OPSNN_DISABLE", "fuse_pointwise");
  for (const bool viewed : {false, true}) {
    Script s;
    const View x = s.Add(OPSNN_GRAPH_INPUT, {2, 3, 4}, ACL_FLOAT, {12, 1, 3});
    const View y = Apply(s, "Relu", {x}, x.shape), read = viewed ? View{y.value, {24}, {1}} : y;
    s.Call("Neg", {read, s.Output(read.shape)});
    EXPECT_TRUE(s.Agrees());
    const bool follows =
        s.Explain().find(R"("temporary","dtype":"float32","shape":[2,3,4],"strides":[12,1,3])") !=
        std::string::npos;
    EXPECT_EQ(follows, !viewed) << s.Explain();
  }
}

TEST(Passes, MatchAnRmsNormUnlessItsInputChangesOrItsAxisIsAnother) {
  enum Twist { kNone, kInputChanges, kFirstAxis, kCubes, kMeanIsRead };
  for (const Twist twist : {kNone, kInputChanges, kFirstAxis, kCubes, kMeanIsRead}) {
    Script s;
    const View x = s.Add(OPSNN_GRAPH_STATE, {8, 8});
    const Dims rows = twist == kFirstAxis ? Dims{1, 8} : Dims{8, 1};
    const View square =
        Apply(s, "PowTensorScalar", {x, Number{twist == kCubes ? 4.0 : 2.0}}, x.shape);
    const View mean = Apply(
        s, "Mean", {square, Dims{twist == kFirstAxis ? 0 : -1}, true, ACL_DT_UNDEFINED}, rows);
    const View root =
        Apply(s, "Rsqrt", {Apply(s, "Adds", {mean, Number{0.1}, Number{1}}, rows)}, rows);
    if (twist == kInputChanges) s.Call("InplaceMuls", {x, Number{2}});
    if (twist == kMeanIsRead) s.Call("Neg", {mean, s.Output(rows)});
    s.Call("Mul", {s.Input({8}), Apply(s, "Mul", {x, root}, x.shape), s.Output(x.shape)});
    EXPECT_TRUE(s.Agrees(kRoundings));
    EXPECT_EQ(s.CountAfter("RmsNorm"), twist == kNone ? 1 : 0) << twist;
  }
}

TEST(Passes, MatchAttentionWithOrWithoutScaleAndBias) {
  for (int options = 0; options < 8; ++options) {
    Script s;
    const Dims shape = {2, 3, 7, 7};
    const View q = s.Input({2, 7, 3, 4}).Transposed(1, 2), k = s.Input({2, 3, 7, 4});
    View scores = s.Temporary(shape);
    s.Call("Matmul", {q, k.Transposed(2, 3), scores, kNoCube});
    if ((options & 1) != 0)
      scores = Apply(s, options > 1 ? "Divs" : "Muls", {scores, Number{0.5}}, shape);
    if ((options & 2) != 0) scores = Apply(s, "Add", {scores, s.Input({7, 7}), Number{1}}, shape);
    const int64_t axis = options < 4 ? 3 : 2;
    s.Call("Matmul", {Apply(s, "Softmax", {scores, axis}, shape), s.Input({2, 3, 7, 5}),
                      s.Output({2, 3, 7, 5}), kNoCube});
    EXPECT_TRUE(s.Agrees(kRoundings));
    EXPECT_EQ(s.CountAfter("FusedInferAttention"), axis == 3 ? 1 : 0) << options;
  }
}

TEST(Passes, PackAWeightOnceForAllTheProductsThatAreAlike) {
  Script s;
  const View weight = s.Add(OPSNN_GRAPH_CONSTANT, {256, 256});
  for (const View& right : {weight, weight, weight, weight.Transposed()}) {
    s.Call("Matmul", {s.Input({16, 256}), right, s.Output({16, 256}), kNoCube});
  }
  EXPECT_TRUE(s.Agrees());
  const std::string json = s.Explain();
  int packed = 0;
  for (size_t at = 0; (at = json.find("uint8", at + 1)) != std::string::npos;) ++packed;
  EXPECT_EQ(packed, 2);
}

TEST(Passes, CopyAsideTheInputThatACompositeWritesOver) {
  Script s;
  const View dy = s.Add(OPSNN_GRAPH_STATE, {3, 8}), angles = s.Input({3, 8});
  s.Call("RotaryPositionEmbeddingGrad",
         {dy, angles, angles, s.Input({3, 8}), int64_t{0}, s.Output({3, 8}), dy, s.Output({3, 8})});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(s.CountAfter("RotaryPosition"), 0);
}

}  // namespace
}  // namespace opsnn::test
