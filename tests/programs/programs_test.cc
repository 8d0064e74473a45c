// Pointwise programs against their unfused calls, bit for bit: each instruction of each formula,
// and each way through memory. A 16-bit value that the test keeps is an output, and so is rounded.
#include <cmath>

#include "engine/program.h"
#include "graph/script.h"
#include "ops/elementwise/list.h"
#include "support/number.h"

namespace opsnn::test {
namespace {

constexpr aclDataType kFloatTypes[] = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16};

testing::AssertionResult AgreesAsOneProgram(Script& script) {
  testing::AssertionResult result = script.Agrees();
  if (!result || script.CountAfter("\"operator\"") == 1) return result;
  return testing::AssertionFailure() << "not fused: " << script.Explain();
}

// An input that starts with the values that conversions get wrong.
View Awkward(Script& script, const Dims& shape, aclDataType dtype, bool with_nan = true) {
  View view = script.Add(OPSNN_GRAPH_INPUT, shape, dtype);
  std::vector<double> values = {NAN,   INFINITY, -INFINITY,  0,         -0.0,
                                1e-40, 6e4,      1 + 0x1p-8, 1 + 0x3p-8};
  if (!with_nan) values.erase(values.begin());
  std::ranges::shuffle(values, script.random);
  const size_t size = aclDataTypeSize(dtype);
  for (size_t i = 0; i < values.size(); ++i) {
    Store(&script.initial.back()[i * size], values[i], dtype);
  }
  return view;
}

// The step before leaves the operand in slot `held` in the accumulator, and the others in memory.
void CheckFormula(std::string_view name, std::span<const Param> params, int held,
                  aclDataType dtype) {
  const Dims shape = {150};
  Script script(held);
  std::vector<Arg> arguments;
  View result;
  for (int slot = 0; const Param& param : params) {
    if (param.kind == Param::Kind::kScalar) {
      arguments.emplace_back(Number{0.25 + 0.5 * static_cast<double>(arguments.size())});
    } else if (param.kind == Param::Kind::kDouble) {
      arguments.emplace_back(0.125 * static_cast<double>(arguments.size()));
    } else if (param.kind == Param::Kind::kBool) {
      arguments.emplace_back(held == 1);
    } else if (param.kind == Param::Kind::kString) {
      return;  // A script has no strings.
    } else if (!param.is_tensor()) {
      arguments.emplace_back(int64_t{dtype == ACL_FLOAT ? 0 : 1});
    } else if (const bool mask = !param.dtypes.empty(); param.reads && slot++ == held) {
      // Fusing need not keep the sign of a NaN, which this one formula would show.
      const View x = Awkward(script, shape, dtype, name != "Signbit");
      const View y = script.Add(OPSNN_GRAPH_OUTPUT, shape, mask ? ACL_BOOL : dtype);
      mask ? script.Call("GtScalar", {x, Number{0}, y}) : script.Call("Neg", {x, y});
      arguments.emplace_back(y);
    } else {
      const opsnnGraphRole role = param.reads ? OPSNN_GRAPH_STATE : OPSNN_GRAPH_OUTPUT;
      const View view = mask || param.writes ? script.Add(role, shape, mask ? ACL_BOOL : dtype)
                                             : Awkward(script, shape, dtype);
      arguments.emplace_back(view);
    }
    if (param.writes) result = std::get<View>(arguments.back());
  }
  script.Call(name.data(), arguments);
  script.Call("Neg", {result, script.Output(shape)});
  EXPECT_TRUE(AgreesAsOneProgram(script)) << name << ", slot " << held << ", dtype " << dtype;
}

template <class... Ops>
void CheckFormulas(OperatorList<Ops...> /*list*/) {
  using Formula = std::pair<Definition, std::span<const Param>>;
  for (const auto& [definition, params] : {Formula(Ops::kDefinition, Ops::kParams)...}) {
    if (!HasSteps(definition, params) || !definition.dtypes.contains(kFloat16)) continue;
    const auto reads = std::ranges::count_if(
        params, [](const Param& param) { return param.is_tensor() && param.reads; });
    for (int held = 0; held < std::max<int64_t>(reads, 1); ++held) {
      for (const aclDataType dtype : kFloatTypes)
        CheckFormula(definition.name, params, held, dtype);
    }
  }
}

TEST(Programs, ApplyEveryFormulaWithEachOperandInTheAccumulator) {
  using namespace ops::elementwise;
  ForEachIsa([] {
    CheckFormulas(Listed() + Roundings() + TranscendentalFormulas() + KinkedActivations() +
                  SmoothActivations());
  });
}

// Dense, padded, transposed or every third; then the same along a row, down a column, or all over.
View AnyLayout(Script& script, opsnnGraphRole role, int64_t rows, int64_t columns,
               aclDataType dtype) {
  const Dims layouts[] = {{columns, 1}, {columns, 1}, {columns + 5, 1}, {1, rows}, {3 * columns, 3},
                          {0, 1},       {0, 1},       {0, 2},           {1, 0},    {0, 0}};
  const Dims& strides = layouts[script.random() % (role == OPSNN_GRAPH_INPUT ? 10 : 5)];
  return script.Add(role, {rows, columns}, dtype, script.random() % 2 == 0 ? Dims() : strides);
}

TEST(Programs, TakeAnyShapesStridesAndDTypes) {
  constexpr aclDataType kOthers[] = {ACL_BOOL, ACL_INT8, ACL_INT64, ACL_DOUBLE};
  const Dims shapes[] = {{1, 1},   {700, 3}, {67, 16},  {6, 32},  {530, 48},
                         {13, 49}, {9, 128}, {40, 250}, {2, 1100}};
  ForEachIsa([&] {
    for (uint32_t seed = 0; seed < 135; ++seed) {
      Script script(seed);
      const Dims& shape = shapes[seed % std::size(shapes)];
      const auto tensor = [&](opsnnGraphRole role, bool any_dtype = false) {
        const uint32_t pick = script.random() % (any_dtype ? 7 : 3);
        return AnyLayout(script, role, shape[0], shape[1],
                         pick < 3 ? kFloatTypes[pick] : kOthers[pick - 3]);
      };
      const View x = tensor(OPSNN_GRAPH_INPUT), state = tensor(OPSNN_GRAPH_STATE);
      const View a = script.Temporary(shape), b = script.Temporary(shape),
                 c = script.Temporary(shape);
      script.Call("Cast", {tensor(OPSNN_GRAPH_INPUT, true), ACL_FLOAT, a});
      script.Call("Mul", {x, a, b});
      script.Call("Addcmul", {state, b, tensor(OPSNN_GRAPH_INPUT), Number{9}, c});
      script.Call("InplaceAdd", {state, c, Number{0.5}});
      script.Call("Addcmul", {a, state, b, Number{-7}, tensor(OPSNN_GRAPH_OUTPUT, true)});
      ASSERT_TRUE(AgreesAsOneProgram(script)) << "seed " << seed;
    }
  });
}

TEST(Programs, KeepSeveralResultsOfOneStep) {
  Script script;
  const View out = script.Temporary({5, 40}), gelu = script.Temporary({5, 40});
  script.Call("GeGluV3", {script.Input({5, 80}), int64_t{-1}, int64_t{1}, false, out, gelu});
  script.Call("Sub", {gelu, out, Number{3}, script.Output({5, 40})});
  EXPECT_TRUE(AgreesAsOneProgram(script));
}

// The arena puts `early` where `dying` is, which the program reads after it has stored `early`.
TEST(Programs, ReadAnInputThatAnEarlierOutputReplaces) {
  Script script;
  const Dims shape = {4, 64};
  const View dying = script.Temporary(shape), early = script.Temporary(shape);
  const View late = script.Output(shape);
  script.Call("Softmax", {script.Input(shape), int64_t{1}, dying});
  script.Call("Neg", {dying, early});
  script.Call("Mul", {early, dying, late});
  script.Call("Softmax", {early, int64_t{1}, script.Output(shape)});
  EXPECT_TRUE(script.Agrees());
  EXPECT_LT(script.workspace_size, 2 * 4 * 64 * sizeof(float));
}

TEST(Programs, StreamLargeOutputs) {
  for (const aclDataType dtype : kFloatTypes) {
    Script script;
    const Dims shape = {dtype == ACL_FLOAT ? 1020 : 2040, 4128};
    const View sum = script.Temporary(shape);
    const View out = script.Add(OPSNN_GRAPH_TEMPORARY, shape, dtype);
    script.values.back().role = OPSNN_GRAPH_OUTPUT;  // Spares drawing its values.
    script.Call("Add", {script.Input({shape[0], 1}), script.Input({shape[1]}), Number{1}, sum});
    script.Call("Neg", {sum, out});
    EXPECT_TRUE(AgreesAsOneProgram(script)) << dtype;
  }
}

}  // namespace
}  // namespace opsnn::test
