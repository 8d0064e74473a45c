// QuantizedLinear under the passes. The calls made one by one are the oracle.
#include "graph/script.h"

namespace opsnn::test {
namespace {

constexpr int64_t kDepth = 150, kGroups = 5;

struct QuantizedLayers : Script {
  View Linear(const View& x, int64_t features, int64_t bits, bool has_bias = false) {
    const int64_t panels = (features + 15) / 16;
    View out = Temporary(ShapeFor(x, features));
    Call("QuantizedLinear", {x, Add(OPSNN_GRAPH_INPUT, {panels, kGroups, bits, 16, 4}, ACL_INT8),
                             Input({panels, kGroups, 16}), has_bias ? Input({features}) : View{},
                             features, bits == 4 ? Input({kDepth}) : View{}, out});
    return out;
  }

  View Silu(const View& x) {
    View out = Temporary(x.shape);
    Call("Silu", {x, out});
    return out;
  }

  static Dims ShapeFor(const View& x, int64_t features) {
    Dims shape = x.shape;
    shape.back() = features;
    return shape;
  }

  int CountNodes() const { return CountAfter("\"operator\""); }
};

template <class Test>
void ForEachInput(const Test& test) {
  for (const Dims& shape : {Dims{kDepth}, Dims{2, 3, kDepth}, Dims{135, kDepth}}) {
    for (const char* threads : {"1", "5"}) {
      const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
      SCOPED_TRACE(testing::Message() << "rank " << shape.size() << " on " << threads);
      QuantizedLayers s;
      test(s, s.Input(shape));
    }
  }
}

TEST(QuantizedLayers, RunAGatedUnitAsOneNode) {
  ForEachInput([](QuantizedLayers& s, const View& x) {
    const View gate = s.Silu(s.Linear(x, 221, 8, /*has_bias=*/true));
    s.Call("Mul", {gate, s.Linear(x, 221, 4), s.Output(gate.shape)});
    EXPECT_TRUE(s.Agrees());
    EXPECT_EQ(s.CountNodes(), 1);
  });
}

TEST(QuantizedLayers, MergeWithSiblingsOfOtherWidths) {
  ForEachInput([](QuantizedLayers& s, const View& x) {
    for (const int64_t features : {221, 30, 33}) {
      const View y = s.Linear(x, features, 4);
      s.Call("Softmax", {y, int64_t{-1}, s.Output(y.shape)});
    }
    EXPECT_TRUE(s.Agrees());
    EXPECT_EQ(s.CountNodes(), 4);
  });
}

// A float product's units may start anywhere in a panel.
TEST(QuantizedLayers, DoNotFollowAFloatProduct) {
  const ScopedSetting setting("OPSNN_NUM_THREADS", "5");
  QuantizedLayers s;
  const View x = s.Input({135, kDepth}), gate = s.Temporary({135, 221});
  s.Call("Mm", {x, s.Input({kDepth, 221}), gate, int64_t{0}});
  const View activated = s.Silu(gate);
  s.Call("Mul", {activated, s.Linear(x, 221, 8), s.Output(gate.shape)});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(s.CountNodes(), 2);
}

TEST(QuantizedLayers, AddAResidualToRowsThatAreNotEvenlySpaced) {
  QuantizedLayers s;
  const View x = s.Add(OPSNN_GRAPH_INPUT, {3, 5, kDepth}, ACL_FLOAT, {kDepth, 3 * kDepth, 1});
  const View y = s.Linear(x, 40, 8);
  s.Call("Add", {y, s.Input(y.shape), Number{1}, s.Output(y.shape)});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(s.CountNodes(), 1);
}

}  // namespace
}  // namespace opsnn::test
