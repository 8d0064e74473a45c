// The passes that rearrange matrix products. The calls made one by one are the oracle.
#include "graph/script.h"

namespace opsnn::test {
namespace {

constexpr int64_t kNoCube = 0;

int CountNodes(const Script& script) { return script.CountAfter("\"operator\""); }

struct Layers : Script {
  View Apply(const char* name, std::vector<Arg> arguments, const Dims& shape) {
    View result = Temporary(shape);
    arguments.emplace_back(result);
    Call(name, arguments);
    return result;
  }

  View Linear(const View& x, int64_t features, opsnnGraphRole result = OPSNN_GRAPH_TEMPORARY) {
    View out = Add(result, {x.shape[0], features});
    const View weight = Add(weights, {features, x.shape[1]}, dtype).Transposed();
    Call("Addmm", {Input({features}), x, weight, Number{1}, Number{0.1}, out, kNoCube});
    return out;
  }

  opsnnGraphRole weights = OPSNN_GRAPH_INPUT;
  aclDataType dtype = ACL_FLOAT;
};

template <class Test>
void ForEachKindOfLayer(const Test& test) {
  int turn = 0;
  for (const int64_t rows : {1, 31, 210}) {
    for (const char* threads : {"1", "2", "5"}) {
      const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
      Layers s;
      s.weights = turn % 2 == 0 ? OPSNN_GRAPH_INPUT : OPSNN_GRAPH_CONSTANT;
      s.dtype = std::array{ACL_FLOAT, ACL_BF16, ACL_FLOAT16, ACL_FLOAT}[turn % 4];
      SCOPED_TRACE(testing::Message() << rows << " rows in turn " << turn++);
      test(s, s.Add(OPSNN_GRAPH_INPUT, {rows, 150}, s.dtype));
    }
  }
}

TEST(MergeProducts, JoinsSiblingsAcrossOtherNodesAndKeepsTheirBits) {
  ForEachKindOfLayer([](Layers& s, const View& x) {
    for (const int64_t features : {421, 130, 131}) {
      const View y = s.Linear(x, features);
      s.Call("Softmax", {y, int64_t{1}, s.Output(y.shape)});
    }
    EXPECT_TRUE(s.Agrees());
    EXPECT_EQ(CountNodes(s), 4);
  });
}

TEST(MergeProducts, KeepsAGatedUnitsEpilogues) {
  for (const char* off : {"", "merge_products"}) {
    const ScopedSetting setting("OPSNN_DISABLE", off);
    ForEachKindOfLayer([&](Layers& s, const View& x) {
      const Dims shape{x.shape[0], 421};
      const View gate = s.Apply("Silu", {s.Linear(x, 421)}, shape);
      s.Call("Mul", {gate, s.Linear(x, 421), s.Output(shape)});
      EXPECT_TRUE(s.Agrees());
      EXPECT_EQ(CountNodes(s), *off == 0 ? 1 : 2);
    });
  }
}

TEST(MergeProducts, JoinsALayersTwoGradients) {
  const ScopedSetting setting("OPSNN_NUM_THREADS", "3");
  Layers s;
  const View dy = s.Input({200, 200});
  s.Call("Mm", {dy.Transposed(), s.Input({200, 450}), s.Output({200, 450}), kNoCube});
  s.Call("Mm", {dy, s.Input({200, 450}), s.Output({200, 450}), kNoCube});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(CountNodes(s), 1);
}

TEST(MergeProducts, MovesNoProductPastWhatItNeeds) {
  const ScopedSetting setting("OPSNN_NUM_THREADS", "3");
  const Dims square{140, 140};
  for (int hazard = 0; hazard < 5; ++hazard) {
    Layers s;
    const View x = s.Add(OPSNN_GRAPH_STATE, square), out = s.Add(OPSNN_GRAPH_STATE, square);
    const View first = s.Linear(x, 140, OPSNN_GRAPH_OUTPUT);
    if (hazard == 0) s.Call("Softmax", {s.Input(square), int64_t{1}, x});
    if (hazard == 1) s.Call("Softmax", {out, int64_t{1}, s.Output(square)});
    if (hazard <= 2) s.Call("Mm", {x, hazard == 2 ? first : s.Input(square), out, kNoCube});
    if (hazard == 3) {
      s.Call("Mul", {s.Linear(x, 140), first.Sliced(0, 139, 1), out});
    }
    if (hazard == 4) s.Call("Mm", {x, s.Input(square), x, kNoCube});
    EXPECT_TRUE(s.Agrees()) << hazard;
    EXPECT_EQ(s.CountAfter("gemm_merged"), 0) << hazard;
  }
}

TEST(PackWeights, KeepsTheBitsOfAProductThatWouldReadItsWeightInPlace) {
  Layers s;
  s.weights = OPSNN_GRAPH_CONSTANT;
  s.Linear(s.Input({63, 1401}), 300, OPSNN_GRAPH_OUTPUT);
  EXPECT_TRUE(s.Agrees());
}

TEST(PackWeights, KeepsTheBitsAndTheWidthOfEveryDtype) {
  const ScopedSetting setting("OPSNN_NUM_THREADS", "2");
  ForEachIsa([] {
    for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
      Layers s;
      s.weights = OPSNN_GRAPH_CONSTANT;
      s.dtype = dtype;
      s.Linear(s.Input({13, 1401}), 61, OPSNN_GRAPH_OUTPUT);
      EXPECT_TRUE(s.Agrees());
      const std::string bytes = std::to_string(1401 * 64 * aclDataTypeSize(dtype));
      EXPECT_NE(s.Explain().find("[" + bytes + "]"), std::string::npos) << bytes;
    }
  });
}

// A residual block on three sequences of ten tokens, of which `take` reads some.
Layers BlockReadBy(const std::function<void(Layers&, const View&)>& take) {
  Layers s;
  const Dims shape{30, 150};
  const View x = s.Input(shape), normal = s.Temporary(shape), y = s.Temporary(shape);
  s.Call("RmsNorm", {x, s.Input({150}), 1e-5, normal, s.Temporary({30, 1})});
  const View inner = s.Apply("Gelu", {s.Linear(normal, 140)}, {30, 140});
  const View sum = s.Apply("Add", {s.Linear(inner, 150), normal, Number{1}}, shape);
  s.Call("LayerNorm", {sum, Dims{150}, s.Input({150}), View{}, 1e-5, y, View{}, View{}});
  take(s, y);
  return s;
}

TEST(DropDead, ComputesOnlyTheRowsThatAreRead) {
  const auto products_of_few_rows = [](const std::vector<View>& parts) {
    Layers s = BlockReadBy([&](Layers& each, const View& y) {
      for (View part : parts) {
        part.value = y.value;
        each.Call("Softmax", {part, int64_t{-1}, each.Output(part.shape)});
      }
    });
    EXPECT_TRUE(s.Agrees([](int /*value*/) { return 2e-6; }));
    return s.CountAfter("gemm_few_rows");
  };
  const View last_tokens{0, {3, 1, 150}, {1500, 150, 1}, 9 * 150}, first{0, {150}, {1}};
  EXPECT_EQ(products_of_few_rows({last_tokens}), 2);
  EXPECT_EQ(products_of_few_rows({first}), 2);
  EXPECT_EQ(products_of_few_rows({{0, {4, 150}, {150, 1}, 26 * 150}}), 2);
  EXPECT_EQ(products_of_few_rows({last_tokens, first}), 0);
  EXPECT_EQ(products_of_few_rows({{0, {2, 150}, {150, 1}, 75}}), 0);
  EXPECT_EQ(products_of_few_rows({{0, {2, 150}, {1, 30}}}), 0);
  EXPECT_EQ(products_of_few_rows({{0, {3, 2, 150}, {1500, 150, 1}}}), 0);
}

}  // namespace
}  // namespace opsnn::test
