// Random calls of every operator among other nodes, as a graph and in a capture, against the same
// calls made one by one. OPSNN_TEST_SAMPLES widens a run.
#include "fuzz/random_call.h"
#include "graph/script.h"

namespace opsnn::test {
namespace {

// Gives each tensor of the call a role. The nodes that feed and read it change no value.
class Surrounded : public Script {
 public:
  Surrounded(const AnyCall& call, Choices& choices) : packed_(call), choose_(choices) {
    std::vector<Arg> arguments;
    std::vector<View> results;
    for (size_t p = 0; p < call.arguments.size(); ++p) {
      const Signature::Parameter& parameter = call.signature->parameters[p];
      if (call.arguments[p].null || parameter.kind > OPSNN_TENSOR_LIST) {
        arguments.emplace_back(packed_.argument(p));
        continue;
      }
      std::vector<View> views;
      for (const AnyCall::View& view : call.arguments[p].views) {
        views.push_back(Feed(view, parameter));
        if (parameter.writes) results.push_back(views.back());
      }
      arguments.push_back(parameter.kind == OPSNN_TENSOR ? Arg(views[0]) : Arg(views));
    }
    Call(call.signature->name.c_str(), arguments);
    for (const View& result : results) Consume(result);
  }

 private:
  void Pass(const View& from, const View& to) {
    if (choose_.OneIn(2)) return Call("InplaceCopy", {to, from});
    Call("Maximum", {from, from, to});
  }

  View Feed(const AnyCall::View& view, const Signature::Parameter& parameter) {
    const bool is_temporary = choose_.OneIn(2);
    if (is_temporary && parameter.output && !parameter.optional) return TemporaryLike(view);
    const opsnnGraphRole read_only = choose_.OneIn(2) ? OPSNN_GRAPH_CONSTANT : OPSNN_GRAPH_INPUT;
    View given = Add(parameter.writes && !is_temporary ? OPSNN_GRAPH_STATE : read_only, view.shape,
                     view.dtype, view.strides);
    const int64_t lowest = (view.offset - given.offset) * aclDataTypeSize(view.dtype);
    std::copy_n(view.memory->begin() + view.skipped_bytes + lowest, initial.back().size(),
                initial.back().begin());
    if (!is_temporary) return given;
    View temporary = TemporaryLike(view);
    Pass(given, temporary);
    return temporary;
  }

  View TemporaryLike(const AnyCall::View& view) {
    const Dims strides = choose_.OneIn(4) ? view.strides : Dims{};
    return Add(OPSNN_GRAPH_TEMPORARY, view.shape, view.dtype, strides);
  }

  void Consume(const View& result) {
    const aclDataType dtype = values[result.value].dtype;
    if (choose_.OneIn(4) && IsFloat(dtype) && ElementCount(result.shape) > 0) {
      return Call("Amax", {result, Dims{}, false, Add(OPSNN_GRAPH_OUTPUT, {}, dtype)});
    }
    Pass(result, Add(OPSNN_GRAPH_OUTPUT, result.shape, dtype));
  }

  const PackedCall packed_;
  Choices& choose_;
};

using EveryOperator = testing::TestWithParam<size_t>;

TEST_P(EveryOperator, AgreesWithItsCallInAGraphAndInACapture) {
  const char* asked = std::getenv("OPSNN_TEST_SAMPLES");
  const int samples = asked != nullptr ? std::atoi(asked) : 6;
  const Signature& op = AllSignatures()[GetParam()];
  int ran = 0;
  for (int seed = 0; ran < samples && seed < 100 * std::max(samples, 6); ++seed) {
    Choices choices(std::hash<std::string>()(op.name) + seed);
    RandomCall call(op, choices, choices.OneIn(4) ? Size::kTiny : Size::kSmall);
    if (!call.MakeValid()) continue;
    if (choices.OneIn(2)) call.Spoil();
    Surrounded script(call, choices);
    Memory expected = script.initial, captured = script.initial;
    if (script.RunEach(expected) != ACLNN_SUCCESS) continue;
    if (std::ranges::any_of(op.parameters, &Signature::Parameter::sized_by_data)) {
      if (script.Compile() != ACLNN_SUCCESS && ErrorMentions({"size depends on data"})) ++ran;
      continue;
    }
    // A state may not repeat elements, even if this call would only have read them.
    if (script.Compile() != ACLNN_SUCCESS && ErrorMentions({"like: expected a written"})) continue;
    ++ran;
    SCOPED_TRACE(call.Describe());
    ASSERT_OK(script.RunCaptured(captured));
    EXPECT_TRUE(script.Matches(captured, expected));
    // Sums may be taken in another order.
    EXPECT_TRUE(script.Agrees([&](int value) {
      const aclDataType dtype = script.values[value].dtype;
      return dtype == ACL_DOUBLE || dtype == ACL_FLOAT ? 1e-5 : IsFloat(dtype) ? 1e-2 : 0;
    }));
  }
  EXPECT_GT(ran, 0) << "no valid call was found";
}

INSTANTIATE_TEST_SUITE_P(Each, EveryOperator, testing::Range<size_t>(0, AllSignatures().size()),
                         [](const auto& each) { return AllSignatures()[each.param].name; });

}  // namespace
}  // namespace opsnn::test
