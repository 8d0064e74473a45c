// The promises of opsnn/graph.h: refusals, faults, inferred shapes, threads and other devices.
#include <thread>

#include "graph/script.h"

namespace opsnn::test {
namespace {

testing::AssertionResult Refuses(aclnnStatus status, const std::string& text) {
  if (status == ACLNN_SUCCESS) return testing::AssertionFailure() << "it succeeded";
  return ErrorMentions({text});
}

TEST(Building, RefusesABadNodeByNumber) {
  const auto refuses = [](const std::string& text, const auto& second_node) {
    Script s;
    const View x = s.Input({4, 4}), t = s.Temporary({4, 4}), u = s.Temporary({4, 4});
    s.Call("Relu", {x.Sliced(1, 0, 3), t.Sliced(1, 0, 3)});
    second_node(s, x, t, u);
    s.Call("Neg", {x, u});
    EXPECT_TRUE(Refuses(s.Compile(), text));
  };
#define NODE(...)                                                               \
  [](Script& s, [[maybe_unused]] const View& x, [[maybe_unused]] const View& t, \
     [[maybe_unused]] const View& u) { s.Call(__VA_ARGS__); }
  refuses("node 1, Neg: x: expected a value that earlier nodes have written", NODE("Neg", {u, t}));
  refuses("node 1, Neg: x: expected a value that earlier nodes have written", NODE("Neg", {t, u}));
  refuses("cannot form a cycle", NODE("InplaceRelu", {u}));
  refuses("node 1, Neg: out: expected a value that may be written", NODE("Neg", {x, x}));
  refuses("node 1, Neg: out: expected shape [4, 4]", NODE("Neg", {x, u.Sliced(0, 0, 3)}));
  refuses("node 1, Neg: out: expected memory apart from x",
          NODE("Neg", {t.Sliced(1, 0, 2), t.Sliced(1, 1, 2)}));
  refuses("node 1, GeGluV3: out: expected memory apart from geluOut",
          NODE("GeGluV3", {x, int64_t{1}, int64_t{1}, true, u.Sliced(1, 0, 2), u.Sliced(1, 1, 2)}));
  refuses("node 1, CosineSimilarity: y: expected a shape that broadcasts",
          NODE("CosineSimilarity", {x, x.Sliced(0, 0, 3), int64_t{1}, 1e-8, u}));
  refuses("node 1, Relux: name: expected the name of an operator", NODE("Relux", {x, u}));
  refuses("node 1, Neg: count: expected 2", NODE("Neg", {x}));
  refuses("view: expected elements of the value", NODE("Neg", {x.Sliced(0, 1, 4), u}));
  refuses("write each output whole, given none for all of value 3",
          NODE("Neg", {x.Sliced(0, 0, 3), s.Output({4, 4}).Sliced(0, 1, 3)}));
  refuses(
      "view: expected elements of the value",
      NODE("Neg", {View{s.Add(OPSNN_GRAPH_INPUT, {16}, ACL_FLOAT, {2}).value, {4, 4}, {4, 1}}, u}));
}

TEST(Building, KnowsWhichElementsAreWritten) {
  std::mt19937 random;
  for (int trial = 0; trial < 300; ++trial) {
    Script s;
    const View t = s.Temporary({3, 150});
    std::vector<bool> written(450);
    bool known = true;
    for (int node = 0; node < 4; ++node) {
      const int64_t count = 1 + random() % (node < 3 ? 75 : 9), step = 1 + random() % 2;
      View part{t.value, {node < 3 ? 3 : 2, count}, {150, step}};
      part.offset = random() % (150 - (count - 1) * step);
      if (random() % 2 == 0) part = {t.value, part.shape, {-150, -step}, 449 - part.offset};
      for (const int64_t at : Layout{part.shape, part.strides, part.offset}.Positions()) {
        if (node < 3) written[at] = true;
        known &= written[at];
      }
      s.Call("Neg",
             {node < 3 ? s.Input(part.shape) : part, node < 3 ? part : s.Output(part.shape)});
    }
    EXPECT_TRUE(known ? s.Agrees() : Refuses(s.Compile(), "node 3, Neg: x: expected a value that"));
  }
}

TEST(Building, InfersShapesAndGoesOnAfterARefusal) {
  float data[6] = {1, -2, 3, -4, 5, -6}, sums[2] = {};
  const int64_t shape[] = {2, 3};
  const auto like = Pass(Tensor::At(data, ACL_FLOAT, {{2, 3}}));
  const auto dims = Pass(Dims{1});
  opsnnGraph* graph = nullptr;
  aclTensor *x = nullptr, *t = nullptr, *out = nullptr;
  ASSERT_OK(opsnnGraphCreate(&graph));
  ASSERT_OK(opsnnGraphAddValue(graph, OPSNN_GRAPH_INPUT, like, &x));
  ASSERT_OK(opsnnGraphAddValue(graph, OPSNN_GRAPH_TEMPORARY, nullptr, &t));
  ASSERT_OK(opsnnGraphAddValue(graph, OPSNN_GRAPH_OUTPUT, nullptr, &out));
  EXPECT_TRUE(Refuses(opsnnGraphAddValue(graph, OPSNN_GRAPH_INPUT, nullptr, &x), "like: expected"));
  EXPECT_TRUE(Refuses(opsnnGraphAddView(graph, t, shape, 2, nullptr, 0, &x), "has none yet"));

  opsnnArgument relu[] = {{OPSNN_TENSOR, {.tensor = like}}, {OPSNN_TENSOR, {.tensor = t}}};
  EXPECT_TRUE(Refuses(opsnnGraphAddNode(graph, "Relu", relu, 2),
                      "node 0, Relu: x: expected a value of this graph"));
  relu[0].value.tensor = x;
  const opsnnArgument no = {OPSNN_BOOL, {}},
                      twice[] = {relu[0], {OPSNN_INT, {}}, no, relu[1], relu[1]};
  EXPECT_TRUE(Refuses(opsnnGraphAddNode(graph, "MaxDim", twice, 5), "no other output gives a"));
  ASSERT_OK(opsnnGraphAddNode(graph, "Relu", relu, 2));
  const opsnnArgument sum[] = {relu[1],
                               {OPSNN_INT_ARRAY, {.intArray = dims}},
                               {OPSNN_BOOL, {}},
                               {OPSNN_DATA_TYPE, {.dataType = ACL_DT_UNDEFINED}},
                               {OPSNN_TENSOR, {.tensor = out}}};
  ASSERT_OK(opsnnGraphAddNode(graph, "ReduceSum", sum, 5));
  int64_t* found = nullptr;
  uint64_t rank = 0, bytes = 0;
  ASSERT_OK(aclGetViewShape(out, &found, &rank));
  EXPECT_EQ(Dims(found, found + rank), Dims{2});
  delete[] found;

  void* addresses[] = {data, sums};
  EXPECT_TRUE(
      Refuses(opsnnGraphRun(graph, addresses, 2, nullptr, 0, nullptr), "still being built"));
  ASSERT_OK(opsnnGraphCompile(graph, &bytes));
  EXPECT_TRUE(Refuses(opsnnGraphAddNode(graph, "Relu", relu, 2), "given one that is compiled"));
  Bytes workspace(bytes);
  EXPECT_OK(opsnnGraphRun(graph, addresses, 2, workspace.data(), bytes, nullptr));
  EXPECT_EQ(Values(sums, sums + 2), (Values{4, 5}));
  EXPECT_OK(opsnnGraphDestroy(graph));
  EXPECT_TRUE(Refuses(opsnnGraphRun(graph, addresses, 2, nullptr, 0, nullptr), "graph: expected"));
  EXPECT_NE(aclDestroyTensor(x), ACLNN_SUCCESS);
}

// Looks up rows of a constant table, and normalises them.
Script Lookup() {
  Script s;
  const View indices = s.Add(OPSNN_GRAPH_INPUT, {4}, ACL_INT32), out = s.Output({4, 8});
  const View table = s.Add(OPSNN_GRAPH_CONSTANT, {4, 8}), t = s.Temporary({4, 8}),
             rows = s.Temporary({4, 8});
  s.initial[indices.value].assign(16, 0);
  s.Call("Add", {table, s.Input({4, 8}), Number{1}, t});
  s.Call("IndexSelect", {t, int64_t{0}, indices, rows});
  s.Call("Softmax", {rows, int64_t{1}, out});
  return s;
}

TEST(Running, NamesTheNodeOfAFaultAndLeavesItsInputsAlone) {
  Script s = Lookup();
  ASSERT_OK(s.Compile());
  Memory memory = s.initial;
  memory[0][4] = 9;
  const Memory before = memory, constants = s.initial;
  EXPECT_TRUE(Refuses(s.RunGraph(memory), "opsnnGraphRun: node 1, IndexSelect: "));
  EXPECT_TRUE(memory == before && s.initial == constants);
  memory[0][4] = 3;
  EXPECT_OK(s.RunGraph(memory));
}

TEST(Running, RefusesBadAddressesAndWorkspaces) {
  Script s = Lookup();
  ASSERT_OK(s.Compile());
  Memory m = s.initial;
  Bytes room(s.workspace_size + 256);
  const Tensor small = Tensor::Allocate(ACL_FLOAT, {{1}});
  const auto run = [&](std::vector<void*> addresses, uint64_t bytes = UINT64_MAX) {
    return opsnnGraphRun(s.graph.get(), addresses.data(), addresses.size(), room.data(), bytes,
                         nullptr);
  };
  void *indices = m[0].data(), *out = m[1].data(), *x = m[5].data();
  EXPECT_TRUE(Refuses(run({indices, out}), "count: expected 3"));
  EXPECT_TRUE(Refuses(run({indices, nullptr, x}), "outputs[0]: expected a data address"));
  EXPECT_TRUE(Refuses(run({&m[1][4], out, x}), "outputs[0]: expected memory apart from inputs[0]"));
  EXPECT_TRUE(Refuses(run({indices, s.initial[2].data(), x}), "constants[0]: expected memory"));
  EXPECT_TRUE(Refuses(run({indices, out, room.data()}), "workspace: expected memory apart"));
  EXPECT_TRUE(Refuses(run({indices, out, x}, s.workspace_size - 1), "workspaceSize: expected"));
  EXPECT_TRUE(Refuses(run({indices, static_cast<char*>(small.data()) + small.buffer->guard(), x}),
                      "inside the aclrtMalloc block"));
  EXPECT_TRUE(m == s.initial);

  // As with an operator, an output may be exactly an input.
  ASSERT_OK(run({indices, out, x}));
  ASSERT_OK(run({indices, x, x}));
  EXPECT_EQ(m[5], m[1]);
}

TEST(Running, ServesSeveralThreadsAtOnce) {
  Script s = Lookup();
  s.Call("VarCorrection", {s.Input({300, 200}), Dims{0}, int64_t{1}, false, s.Output({200})});
  ASSERT_OK(s.Compile());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int id = 0; id < 4; ++id) {
    threads.emplace_back([&, id] {
      opsnnSetNumThreads(1 + id);
      Memory expected = s.initial;
      expected[0][0] = id;
      expected[6][3] = 0x40 + id;
      const Memory start = expected;
      EXPECT_OK(s.RunEach(expected));
      for (int run = 0; run < 50; ++run) {
        Memory given = start;
        EXPECT_OK(s.RunGraph(given));
        EXPECT_TRUE(given[1] == expected[1] && given[7] == expected[7]);
      }
    });
  }
}

TEST(Running, OutlivesItsGraphAndItsCapturesInACapture) {
  Script s;
  const View weight = s.Temporary({256, 256}), t = s.Temporary({16, 256});
  s.Call("Neg", {s.Add(OPSNN_GRAPH_CONSTANT, weight.shape), weight});
  s.Call("Matmul", {s.Input(t.shape), weight, t, int64_t{0}});
  s.Call("Tanh", {t, s.Output(t.shape)});
  ASSERT_OK(s.Compile());
  Memory expected = s.initial, by_graph = s.initial, by_calls = s.initial;
  ASSERT_OK(s.RunEach(expected));
  Bytes workspace(s.workspace_size);
  void* const addresses[] = {by_graph[3].data(), by_graph[4].data()};
  const auto stream = NewStream();
  auto inner = Capture(stream, [&] {
    EXPECT_OK(
        opsnnGraphRun(s.graph.get(), addresses, 2, workspace.data(), workspace.size(), stream));
    EXPECT_OK(s.RunEach(by_calls, 0, stream));
  });
  s.graph.reset();
  const auto outer = Capture(stream, [&] { EXPECT_OK(aclmdlRIExecuteAsync(inner, stream)); });
  inner.reset();
  EXPECT_TRUE(by_graph == s.initial && by_calls == s.initial);
  EXPECT_OK(aclmdlRIExecuteAsync(outer, stream));
  EXPECT_TRUE(by_graph[4] == expected[4] && by_calls == expected);
}

TEST(Running, UsesTheSimulator) {
  const ScopedSetting device("OPSNN_DEVICE", "sim");
  Script s;
  const View t = s.Temporary({5, 40}), folded = s.Temporary({5, 40});
  s.Call("SwiGlu", {s.Input({5, 80}), int64_t{1}, t});
  s.Call("Relu", {s.Add(OPSNN_GRAPH_CONSTANT, {5, 40}), folded});
  s.Call("Mul", {t, folded, s.Output({5, 40})});
  EXPECT_TRUE(s.Agrees());
  s.Call("LogSumExp", {t, Dims{1}, false, s.Output({5})});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(s.CountAfter("\"reason\""), 0);  // Nothing runs on the CPU.
}

}  // namespace
}  // namespace opsnn::test
