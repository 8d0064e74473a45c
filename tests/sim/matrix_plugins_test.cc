// Plug-ins with shapes: the example GEMM and sum, and all that a matrix kernel can do or get wrong.
#include <cmath>
#include <functional>

#include "opsnn/author.hpp"
#include "opsnn/graph.h"
#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

using author::Core, author::GlobalTensor, author::Input, author::LocalBuffer, author::Output,
    author::Queue, author::Span, author::TilingInput;

// Small integers, of which every sum is exact in float32.
Call Shaped(const std::string& name, const std::map<std::string, Dims>& shapes,
            aclDataType dtype = ACL_FLOAT, bool with_data = true) {
  Call call = CallOf(name, {1}, dtype);
  for (const auto& [tensor, dims] : shapes) {
    call.tensor(tensor) = with_data ? Tensor::Of(dtype, dims, {1, -2, 3, 0, -1, 2, -4})
                                    : Tensor{nullptr, dtype, {dims}};
  }
  return call;
}

Call Gemm(const std::string& name, int64_t m, int64_t n, int64_t k, aclDataType dtype = ACL_FLOAT,
          bool with_data = true) {
  return Shaped(name, {{"a", {m, k}}, {"b", {k, n}}, {"bias", {n}}, {"c", {m, n}}}, dtype,
                with_data);
}

Values ProductOf(Call& call, size_t m, size_t n, size_t k) {
  const Values a = call.tensor("a").Read(), b = call.tensor("b").Read();
  Values c(m * n);
  for (size_t i = 0; i < m * n * k; ++i)
    c[i / k] += a[i / k / n * k + i % k] * b[i % k * n + i / k % n];
  return c;
}

void ExpectGemm(const char* name, int64_t m, int64_t n, int64_t k, aclDataType dtype,
                const std::map<std::string, int64_t>& plan = {}) {
  Call call = Gemm(name, m, n, k, dtype);
  call.Set("slope", {0.25});
  Values expected = ProductOf(call, m, n, k);
  const Values bias = call.tensor("bias").Read();
  for (size_t i = 0; i < expected.size(); ++i) {
    const double sum = expected[i] + bias[i % n];
    expected[i] = Round(std::max(sum, sum / 4), dtype);
  }
  Executor executor(call);
  for (const auto& [field, value] : plan) EXPECT_OK(executor.Override(field.c_str(), value));
  EXPECT_OK(executor.Run());
  EXPECT_EQ(call.tensor("c").Read(), expected) << m << " x " << n << " x " << k;
}

// The call draws this error and no other. Running it reports the same, and writes nothing.
void ExpectError(const Call& call, const Json& expected, const Names& words = {}) {
  const Json report = Explain(call);
  ASSERT_EQ(Kinds(report, "error"), Names{expected["kind"]}) << report["findings"];
  EXPECT_TRUE(Has(report["findings"][0], expected));
  const Snapshot before(call);
  EXPECT_TRUE(IsInvalid(Executor(call).Run(), {report["findings"][0]["message"]}));
  EXPECT_TRUE(ErrorMentions(words));
  EXPECT_TRUE(before.IsCurrent());
}

Json At(const char* kind, int core, int tile, const Json& buffer, int begin, int end) {
  return {{"kind", kind},     {"core", core},   {"tile", tile},
          {"buffer", buffer}, {"begin", begin}, {"end", end}};
}

class Examples : public testing::Test {
 protected:
  Examples() {
    for (const char* path : {TUTORIAL_GEMM, BROKEN_GEMM, TUTORIAL_SUM})
      EXPECT_OK(opsnnLoadPlugin(path));
  }
  const OnDevice sim_{"sim"};
};

TEST_F(Examples, TheGemmIsRightOnEveryDeviceAndUnderAnyPlan) {
  for (const char* name : {"cpu", "sim", "sim:cores=2,operand_bytes=4096,accumulator_bytes=1024"}) {
    const OnDevice device(name);
    for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
      ExpectGemm("TutorialGemm", 35, 19, 37, dtype);
    }
    ExpectGemm("TutorialGemm", 3, 5, 0, ACL_FLOAT);
    ExpectGemm("TutorialGemm", 0, 5, 3, ACL_FLOAT);
  }
  ExpectGemm("TutorialGemm", 35, 19, 37, ACL_FLOAT, {{"tileM", 7}, {"tileK", 5}, {"cores", 4}});
  const Executor executor(Gemm("TutorialGemm", 64, 64, 64));
  EXPECT_TRUE(IsInvalid(executor.Override("tileN", 0), {"tileN", "from 1"}));
  EXPECT_OK(executor.Override("cores", 3));
  EXPECT_EQ(executor.Explain()["launch"]["blockDim"], 3);
}

TEST_F(Examples, TheGemmComesNearTheRooflineWithoutAWarning) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16}) {
    const Json report = Explain(Gemm("TutorialGemm", 2048, 2048, 2048, dtype, false));
    EXPECT_EQ(report["findings"], Json::array());
    EXPECT_EQ(report["flops"], 2048.0 * 2048 * (2 * 2048 + 3));
    EXPECT_GT(report["model"]["least_cycles"], 0.85 * report["model"]["cycles"].get<double>());
  }
}

// Six tiles of 16 x 16 on two cores. A slice is 32 deep, so an operand's buffer has 2,048 bytes.
TEST_F(Examples, EachBrokenGemmIsFoundWithItsCoreTileAndBytes) {
  const OnDevice small("sim:cores=2,operand_bytes=8192,accumulator_bytes=1024");
  const auto broken = [](const char* name) { return Gemm(name, 40, 32, 64); };
  ExpectError(broken("GemmOutOfBounds"), At("out_of_bounds", 0, 4, "aQueue", 8192, 12160),
              {"[32, 48) x [0, 32) of a", "40 x 64"});
  ExpectError(broken("GemmOverflow"), At("operand_overflow", 0, 0, "bQueue", 8192, 16384));
  ExpectError(broken("GemmMissingWait"), At("missing_wait", 0, 0, "bQueue", 4096, 6144));
  ExpectError(broken("GemmPlanLayout"), At("plan_layout", 0, 0, "plan", 20, 24),
              {"tileK", "tileN"});
  ExpectError(broken("GemmUninitialised"), At("uninitialised", 0, 0, "sumQueue", 0, 1024));

  ExpectGemm("GemmSerial", 40, 32, 64, ACL_FLOAT);
  const Json serial = Explain(Gemm("GemmSerial", 128, 128, 128));
  EXPECT_TRUE(Has(Finding(serial, "idle_cores"), At("idle_cores", 0, 63, nullptr, 0, 65536)));
  EXPECT_TRUE(Has(Finding(serial, "no_overlap"), At("no_overlap", 0, 1, "aQueue", 0, 2048)));
}

TEST_F(Examples, TheSumMergesItsCoresAndRoundsOnce) {
  for (const char* name : {"cpu", "sim", "sim:cores=3,ub_bytes=2000"}) {
    const OnDevice device(name);
    for (const Dims& shape : {Dims{}, Dims{0, 3}, Dims{7, 1001}}) {
      Call call = Shaped("TutorialSum", {{"x", shape}, {"total", {}}}, ACL_BF16);
      double total = 0;
      for (const double x : call.tensor("x").Read()) total += x;
      EXPECT_OK(Executor(call).Run());
      EXPECT_EQ(call.tensor("total").Read(), Values{Round(total, ACL_BF16)});
    }
  }
  const Json report =
      Explain(Shaped("TutorialSum", {{"x", {10000019}}, {"total", {}}}, ACL_FLOAT, false));
  EXPECT_EQ(report["findings"], Json::array());
  EXPECT_EQ(report["stages"][1]["cores"], 48);
}

TEST_F(Examples, BothAreNodesOfAGraph) {
  Call gemm = Gemm("TutorialGemm", 35, 19, 37);
  gemm.Set("slope", {1});
  Call sum = Shaped("TutorialSum", {{"x", {35, 19}}, {"total", {}}});
  Descriptors first(gemm), second(sum);
  opsnnGraph* graph = nullptr;
  EXPECT_OK(opsnnGraphCreate(&graph));
  const auto make_value = [&](opsnnArgument& argument, opsnnGraphRole role) {
    aclTensor* value = nullptr;
    EXPECT_OK(opsnnGraphAddValue(graph, role, argument.value.tensor, &value));
    argument.value.tensor = value;
  };
  for (const int p : {0, 1, 2}) make_value(first.arguments[p], OPSNN_GRAPH_INPUT);
  make_value(first.arguments[4], OPSNN_GRAPH_TEMPORARY);
  make_value(second.arguments[1], OPSNN_GRAPH_OUTPUT);
  second.arguments[0] = first.arguments[4];
  EXPECT_OK(opsnnGraphAddNode(graph, "TutorialGemm", first.arguments.data(), 5));
  EXPECT_OK(opsnnGraphAddNode(graph, "TutorialSum", second.arguments.data(), 2));
  uint64_t bytes = 0;
  EXPECT_OK(opsnnGraphCompile(graph, &bytes));
  std::vector<std::byte> workspace(bytes);
  void* const addresses[] = {gemm.tensor("a").data(), gemm.tensor("b").data(),
                             gemm.tensor("bias").data(), sum.tensor("total").data()};
  EXPECT_OK(opsnnGraphRun(graph, addresses, 4, workspace.data(), bytes, nullptr));
  EXPECT_OK(aclrtSynchronizeStream(nullptr));
  EXPECT_OK(opsnnGraphDestroy(graph));

  double total = 0;
  for (const double each : ProductOf(gemm, 35, 19, 37)) total += each;
  for (const double each : gemm.tensor("bias").Read()) total += 35 * each;
  EXPECT_EQ(sum.tensor("total").Read(), Values{total});
}

void ExpectRefused(const Call& call, const Names& words) {
  EXPECT_THROW(Executor{call}, std::runtime_error);
  EXPECT_TRUE(ErrorMentions(words));
}

TEST_F(Examples, ABadShapeIsRefusedByArgument) {
  const auto with = [](const char* name, const Dims& shape, aclDataType dtype = ACL_FLOAT) {
    Call call = Gemm("TutorialGemm", 2, 3, 4);
    call.tensor(name) = Tensor::Of(dtype, shape, {1});
    return call;
  };
  ExpectRefused(with("a", {8}), {"TutorialGemm: a: expected shape [m, k], given [8]"});
  ExpectRefused(with("b", {5, 3}), {"b: expected shape [k, n] with k = 4 as in a, given [5, 3]"});
  ExpectRefused(with("c", {3, 2}), {"c: expected shape [2, 3], given [3, 2]"});
  ExpectRefused(with("bias", {3}, ACL_BF16), {"bias: expected dtype float32"});
  const OnDevice tiny("sim:operand_bytes=2048");
  ExpectRefused(with("c", {2, 3}), {"operand_bytes=2048"});
}

struct ProbePlan {
  int32_t unused;
  static constexpr auto Fields() { return std::array{OPSNN_FIELD(ProbePlan, unused)}; }
  static constexpr int64_t kStages = 2;
  static std::vector<author::Workspace> Workspaces(const TilingInput&) { return workspaces; }
  static std::vector<author::Knob> Knobs(const TilingInput&) { return knobs; }

  static inline std::vector<author::Workspace> workspaces;
  static inline std::vector<author::Knob> knobs;
};

// What a test's kernel starts with on each core and in each stage. a is [4, 3] and b [3, 5].
struct MatrixProbe {
  Core& core;
  const GlobalTensor a = core.Tensor("a"), b = core.Tensor("b"), c = core.Tensor("c");
  const Queue operands = core.MakeOperandQueue("operands", 256, 2);
  const Queue sums = core.MakeAccumulatorQueue("sums", 256, 1);
  const Queue vectors = core.MakeQueue("vectors", 256, 4);

  LocalBuffer Load(const Queue& queue, GlobalTensor from, std::initializer_list<Span> tile,
                   double padding = 0) const {
    const LocalBuffer buffer = queue.Acquire();
    core.CopyIn(buffer, from, tile, padding);
    return queue.Pass(buffer);
  }

  // Of these indexes of k.
  LocalBuffer Product(Span slice = {0, 3}) const {
    const LocalBuffer left = Load(operands, a, {{0, 4}, slice}), result = sums.Acquire();
    core.Multiply(result, left, Load(operands, b, {slice, {0, 5}}), {4, 5, slice.count});
    return sums.Pass(result);
  }
};

class MatrixKernels : public testing::Test {
 protected:
  using Kernel = std::function<void(const MatrixProbe&)>;

  static void SetUpTestSuite() {
    author::AddKernel(
        {.name = "MatrixProbe",
         .params = {Input("a", ""), Input("b", ""), Output("c", "")},
         .shapes = "a[..., k], b[k, 5]",
         .shape_rule =
             [](author::ShapeRule& call) {
               if (call.Size("k") > 3) throw std::invalid_argument("a: expected at most 3 columns");
               call.SetShape("c", {call.Size("..."), 5});
             }},
        +[](const TilingInput&) {
          return author::Tiling<ProbePlan>{{}, 2};
        },
        [](Core& core) { kernel_(MatrixProbe{core}); }, +[](const author::Tensors&) {});
  }

  MatrixKernels() {
    ProbePlan::workspaces = {{"spare", ACL_FLOAT, {4, 5}}};
    ProbePlan::knobs = {};
  }

  // Only core 1 does anything, and only in the first stage.
  const Call& Running(const Kernel& kernel) {
    kernel_ = [=](const MatrixProbe& p) {
      if (p.core.index() == 1 && p.core.stage() == 0) kernel(p);
    };
    return call_;
  }

  Values ResultOf(const Call& call) {
    EXPECT_OK(Executor(call).Run());
    return call_.tensor("c").Read();
  }

  static inline Kernel kernel_;
  const OnDevice sim_{"sim:cores=2,operand_bytes=4096,accumulator_bytes=2048"};
  Call call_ = Shaped("MatrixProbe", {{"a", {2, 2, 3}}, {"b", {3, 5}}, {"c", {4, 5}}});
  const Values a_ = call_.tensor("a").Read(), b_ = call_.tensor("b").Read();
};

TEST_F(MatrixKernels, CoresMergeTheirSlicesThroughAWorkspace) {
  kernel_ = [](const MatrixProbe& p) {
    const GlobalTensor spare = p.core.Tensor("spare");
    if (p.core.stage() == 0 && p.core.index() == 0) p.core.CopyOut(p.c, 0, p.Product({0, 1}), 20);
    if (p.core.stage() == 0 && p.core.index() == 1)
      p.core.CopyOut(spare, {{0, 4}, {0, 5}}, p.Product({1, 2}));
    if (p.core.stage() == 1) {
      const int64_t row = 2 * p.core.index();
      p.core.AtomicAdd(p.c, {{5 * row, 10}}, p.Load(p.vectors, spare, {{row, 2}, {0, 5}}));
    }
  };
  EXPECT_EQ(ResultOf(call_), ProductOf(call_, 4, 5, 3));
}

TEST_F(MatrixKernels, OperandsMayBeTransposedAndPadded) {
  // The tile of a is read as [3, 4], and that of b as [5, 3].
  const Values given = ResultOf(Running([](const MatrixProbe& p) {
    const LocalBuffer a = p.Load(p.operands, p.a, {{0, 4}, {0, 2, 3}}, 7), sums = p.sums.Acquire();
    const LocalBuffer b = p.Load(p.operands, p.b, {{0, 3}, {0, 5}});
    p.core.Multiply(sums, a, b, {4, 5, 3, false, true, true});
    p.core.Multiply(sums, a, b, {4, 5, 3, true, true, false});
    p.core.CopyOut(p.c, 0, p.sums.Pass(sums), 20);
  }));
  Values expected(20);
  for (int i = 0; i < 60; ++i) {
    const int row = i / 15, column = i / 3 % 5, k = i % 3, at = 4 * k + row;
    expected[i / 3] += (at % 3 == 2 ? 7 : a_[at]) * (b_[3 * column + k] + b_[5 * k + column]);
  }
  EXPECT_EQ(given, expected);
}

TEST_F(MatrixKernels, RowsAreReducedAndRepeated) {
  for (const opsnnReducer reducer : {OPSNN_REDUCE_SUM, OPSNN_REDUCE_MAX, OPSNN_REDUCE_MIN}) {
    const Values given = ResultOf(Running([=](const MatrixProbe& p) {
      const LocalBuffer column = p.vectors.Acquire(), c = p.vectors.Acquire();
      p.core.ReduceRows(column, {4, 2}, reducer, p.Load(p.vectors, p.a, {{0, 4}, {0, 2}}));
      p.core.ReduceRows(column, {4, 1}, reducer, p.Load(p.vectors, p.a, {{0, 4}, {2, 1}}), true);
      const auto join = [](float x, float y) { return 100 * x + y; };
      const LocalBuffer row = p.Load(p.operands, p.b, {{0, 1}, {0, 5}});
      p.core.Compute(c, {4, 5}, join, column.AsColumn(), row.AsRow());
      p.core.CopyOut(p.c, 0, p.vectors.Pass(c), 20);
    }));
    for (int i = 0; i < 20; ++i) {
      const std::initializer_list<double> row = {a_[i / 5 * 3], a_[i / 5 * 3 + 1],
                                                 a_[i / 5 * 3 + 2]};
      const double reduced[] = {row.begin()[0] + row.begin()[1] + row.begin()[2], std::max(row),
                                std::min(row)};
      EXPECT_EQ(given[i], 100 * reduced[reducer] + b_[i % 5]) << reducer;
    }
  }
}

TEST_F(MatrixKernels, EachOtherMistakeIsFound) {
  using P = const MatrixProbe&;
  ExpectError(Running([](P p) { p.core.CopyOut(p.c, 0, p.Product(), 15); }),
              At("never_covered", 1, 0, "sums", 60, 80));
  ExpectError(Running([](P p) {
                const LocalBuffer sums = p.Product();
                p.core.CopyOut(p.c, 0, sums, 20);
                p.core.CopyOut(p.c, 5, sums, 5);
              }),
              At("covered_twice", 1, 0, "sums", 20, 40));
  ExpectError(Running([](P p) {
                p.core.AtomicAdd(p.c, {{0, 20}}, p.Product());
              }),
              At("uninitialised", 1, 0, "sums", 0, 80), {"barrier"});
  ExpectError(Running([](P p) {
                p.Load(p.vectors, p.core.Tensor("spare"), {{1, 1}, {0, 5}});
              }),
              At("uninitialised", 1, 0, "vectors", 20, 40), {"spare"});
  ExpectError(Running([](P p) { p.core.MakeAccumulatorQueue("more", 257, 1); }),
              At("accumulator_overflow", 1, 0, "more", 1024, 3072));
  ExpectError(Running([](P p) {
                p.Load(p.sums, p.a, {{0, 4}, {0, 3}});
              }),
              At("queue_misuse", 1, 0, "sums", 0, 48), {"accumulator buffer"});
  ExpectError(Running([](P p) {
                const LocalBuffer a = p.Load(p.vectors, p.a, {{0, 4}, {0, 3}});
                p.core.Multiply(p.sums.Acquire(), a, a, {2, 2, 2});
              }),
              At("queue_misuse", 1, 0, "vectors", 0, 16), {"unified buffer"});
  ExpectError(
      Running([](P p) {
        const LocalBuffer a = p.Load(p.operands, p.a, {{0, 4}, {0, 3}}), sums = p.sums.Acquire();
        p.core.Multiply(sums, a, a, {2, 2, 2});
        p.core.CopyOut(p.c, 0, sums, 4);
      }),
      At("missing_wait", 1, 0, "sums", 0, 16), {"Multiply"});
  ExpectError(Running([](P p) { p.core.CopyIn(p.vectors.Acquire(), p.a, 0, 3); }),
              {{"kind", "kernel_failed"}}, {"a: expected a copy with 2 axes"});
  ExpectError(
      Running([](P p) {
        const LocalBuffer a = p.Load(p.operands, p.a, {{0, 4}, {0, 3}}), sums = p.sums.Acquire();
        for (;;) p.core.Multiply(sums, a, a, {0, 0, 0});
      }),
      {{"kind", "kernel_failed"}}, {"far more steps"});
}

TEST_F(MatrixKernels, AbsurdNumbersGiveFindings) {
  using P = const MatrixProbe&;
  const std::function<void(P, LocalBuffer, int64_t)> steps[] = {
      [](P p, LocalBuffer, int64_t n) {
        p.Load(p.vectors, p.a, {{n, 1}, {0, 1}});
      },
      [](P p, LocalBuffer, int64_t n) {
        p.Load(p.vectors, p.a, {{1, n, 2}, {0, n}});
      },
      [](P p, LocalBuffer, int64_t n) {
        p.Load(p.vectors, p.a, {{0, 0, n}, {0, 1, n}});
      },
      [](P p, LocalBuffer x, int64_t n) {
        p.core.AtomicAdd(p.c, {{n, n}}, x);
      },
      [](P p, LocalBuffer x, int64_t n) {
        p.core.Multiply(p.sums.Acquire(), x, x, {n, n, 0});
      },
      [](P p, LocalBuffer x, int64_t n) {
        p.core.Multiply(p.sums.Acquire(), x, x, {1, 1, n});
      },
      [](P p, LocalBuffer x, int64_t n) {
        p.core.Multiply(p.sums.Acquire().From(n), x, x, {1, 1, 1});
      },
      [](P p, LocalBuffer x, int64_t n) {
        p.core.Compute(x, {n, n}, std::negate(), x.AsRow());
      },
      [](P p, LocalBuffer x, int64_t n) { p.core.Compute(x, n, std::negate(), x); },
      [](P p, LocalBuffer x, int64_t n) {
        p.core.ReduceRows(x, {n, 0}, OPSNN_REDUCE_MAX, x);
      },
      [](P p, LocalBuffer x, int64_t n) {
        p.core.ReduceRows(x, {1, n}, OPSNN_REDUCE_SUM, x);
      },
      [](P p, LocalBuffer, int64_t n) { p.core.MakeOperandQueue("absurd", n, 1); }};
  for (const int64_t n :
       {INT64_MIN, int64_t{-1}, int64_t{INT32_MAX}, int64_t{1} << 32, INT64_MAX}) {
    for (const auto& step : steps) {
      bool survived = false;
      Executor executor(Running([&](P p) {
        step(p, p.Load(p.operands, p.a, {{0, 4}, {0, 3}}), n);
        survived = true;
      }));
      EXPECT_EQ(Kinds(executor.Explain(), "error").size(), 1U);
      EXPECT_FALSE(survived) << "step " << &step - steps << " with " << n;
    }
  }
}

TEST_F(MatrixKernels, TheRuleAndTheTilingAreRefusedByName) {
  const auto shaped = [](const Dims& a, const Dims& b, const Dims& c) {
    return Shaped("MatrixProbe", {{"a", a}, {"b", b}, {"c", c}});
  };
  ExpectRefused(shaped({4, 4}, {4, 5}, {4, 5}), {"MatrixProbe: a: expected at most 3 columns"});
  ExpectRefused(shaped({4, 3}, {3, 6}, {4, 5}), {"b: expected shape [k, 5], given [3, 6]"});
  ExpectRefused(shaped({2, 2, 3}, {3, 5}, {2, 2, 5}), {"c: expected shape [4, 5]"});
  const std::pair<author::Workspace, const char*> workspaces[] = {
      {{"a", ACL_FLOAT, {1}}, "a new name"},
      {{"w", ACL_INT8, {1}}, "ACL_FLOAT"},
      {{"w", ACL_FLOAT, {-1}}, "at least 0"},
      {{"w", ACL_FLOAT, Dims(9, 1)}, "rank 9"},
      {{"w", ACL_FLOAT, {INT64_MAX, 2}}, "2^58"}};
  for (const auto& [workspace, words] : workspaces) {
    ProbePlan::workspaces = {workspace};
    ExpectRefused(call_, {"tiling function", words});
  }
  ProbePlan::workspaces = {};
  ProbePlan::knobs = {{"absent", OPSNN_KNOB_TILE, 8}};
  ExpectRefused(call_, {"knobs", "absent"});
  ProbePlan::knobs.assign(OPSNN_MAX_KNOBS + 1, {"unused", OPSNN_KNOB_TILE, 8});
  ExpectRefused(call_, {"knobCount"});
}

TEST(Shapes, FaultyPatternsAreRefused) {
  for (const char* shapes :
       {"x[n]", "x[n] -> y[m]", "x[n], x[n] -> y[n]", "y[n] -> x[n]", "z[n] -> y[n]", "x]n[ -> y[]",
        "x[n -> y[n]", "x[..., ...] -> y[]", "x[n + 1] -> y[]", "x[3n] -> y[]"}) {
    EXPECT_THROW(
        author::AddKernel(
            {.name = "Faulty", .params = {Input("x", ""), Output("y", "")}, .shapes = shapes},
            +[](const TilingInput&) { return author::Tiling<ProbePlan>{}; }, [](Core&) {},
            +[](const author::Tensors&) {}),
        std::runtime_error)
        << shapes;
    EXPECT_TRUE(ErrorMentions({"Faulty: shapes"}));
  }
}

TEST(Versions, TheFirstHasAShorterStruct) {
  const opsnnParam params[] = {Input("x", ""), Output("y", "")};
  const aclDataType dtype = ACL_FLOAT;
  const opsnnColumnFunction nothing = [](void*, void* const*, int64_t) {};
  opsnnOperator op = {1, "First", "", "", params, 2, &dtype, 1, 1, nullptr, nothing, nothing};
  op.shapes = "whatever follows it in memory";
  EXPECT_OK(opsnnRegisterOperator(&op));
}

}  // namespace
}  // namespace opsnn::test
