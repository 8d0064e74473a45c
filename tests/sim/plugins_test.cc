// The example plug-ins, and what registering and loading refuse.
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <functional>

#include "opsnn/author.hpp"
#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

class Plugins : public testing::Test {
 protected:
  Plugins() {
    for (const char* path : {TUTORIAL_ADD, BROKEN_ADD, TUTORIAL_SWISH}) {
      EXPECT_OK(opsnnLoadPlugin(path));
    }
  }
};

// The float64 sum of these terms is exact, so rounding it gives the one right answer.
void ExpectSum(Call call) {
  Values sums = call.tensor("x").Read();
  const Values y = call.tensor("y").Read();
  for (size_t i = 0; i < y.size(); ++i) sums[i] = Round(sums[i] + y[i], call.variant.dtype);
  Snapshot others(call);
  EXPECT_OK(Executor(call).Run());
  EXPECT_EQ(call.tensor("z").Read(), sums);
  others.Accept(call.tensor("z"));
  EXPECT_TRUE(others.IsCurrent());
}

TEST_F(Plugins, TheTutorialAddIsRightOnEveryDevice) {
  for (const char* name : {"cpu", "sim", "sim:cores=3,ub_bytes=1000"}) {
    const OnDevice device(name);
    for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
      for (const int64_t length : {0, 1, 17, 384, 1543}) {
        ExpectSum(CallOf("TutorialAdd", {length}, dtype));
      }
    }
    Call in_place = CallOf("TutorialAdd", {13, 29});
    in_place.tensor("z") = in_place.tensor("x") =
        Tensor::Allocate(ACL_FLOAT, {{13, 29}, {1, 15}, 2});
    in_place.Set("x", {1, 2, 3, 4, 5});
    ExpectSum(in_place);
  }
}

TEST_F(Plugins, TheTutorialsDrawNoFinding) {
  const OnDevice sim("sim");
  for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16}) {
    for (const int64_t length : {0, 1, 17, 385, 1000, 4097, 65536, 393217, 1000000, 10000019}) {
      for (const char* name : {"TutorialAdd", "TutorialSwish"}) {
        EXPECT_EQ(Explain(ShapeOnly(name, length, dtype))["findings"], Json::array())
            << name << " of " << length;
      }
    }
  }
}

TEST_F(Plugins, EachBrokenAddDrawsItsOwnDiagnosis) {
  const std::pair<const char*, Json> variants[] = {
      {"AddOutOfBounds",
       {{"kind", "out_of_bounds"},
        {"core", 41},
        {"buffer", "xQueue"},
        {"begin", 3936},
        {"end", 4032}}},
      {"AddUbOverflow",
       {{"kind", "ub_overflow"}, {"buffer", "yQueue"}, {"begin", 131072}, {"end", 262144}}},
      {"AddMissingWait",
       {{"kind", "missing_wait"},
        {"core", 0},
        {"tile", 0},
        {"buffer", "yQueue"},
        {"begin", 65536}}},
      {"AddPlanLayout", {{"kind", "plan_layout"}, {"core", 0}}}};
  for (const auto& [name, expected] : variants) {
    const Call call = CallOf(name, {1001});
    const Snapshot before(call);
    const OnDevice sim("sim");
    const Json report = Explain(call);
    EXPECT_EQ(Kinds(report), Names{expected["kind"]}) << report["findings"];
    EXPECT_TRUE(Has(report["findings"][0], expected));
    EXPECT_TRUE(IsInvalid(Executor(call).Run(), {name, report["findings"][0]["message"]}));
    const OnDevice cpu("cpu");
    EXPECT_TRUE(IsInvalid(Executor(call).Submit(), {name, report["findings"][0]["message"]}));
    EXPECT_TRUE(before.IsCurrent());
  }
}

TEST_F(Plugins, TheSerialAddIsRightButSlow) {
  const OnDevice sim("sim");
  ExpectSum(CallOf("AddSerial", {20001}));
  const Json serial = Explain(ShapeOnly("AddSerial", 1000000));
  const Json tutorial = Explain(ShapeOnly("TutorialAdd", 1000000));
  EXPECT_EQ(Kinds(serial, "warning"), (Names{"idle_cores", "no_overlap"}));
  EXPECT_GT(serial["timelines"]["planned"]["cycles"],
            40 * tutorial["timelines"]["planned"]["cycles"].get<int64_t>());
}

TEST_F(Plugins, AFormulaRunsOnEveryDevice) {
  for (const char* name : {"cpu", "sim", "sim:cores=3,ub_bytes=1000"}) {
    const OnDevice device(name);
    for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
      Call call = CallOf("TutorialSwish", {1543}, dtype);
      call.Set("beta", {-2});
      Snapshot others(call);
      EXPECT_OK(Executor(call).Run());
      const Values x = call.tensor("x").Read(), y = call.tensor("y").Read();
      for (size_t i = 0; i < x.size(); ++i) {
        const double expected = x[i] * (1 - std::tanh(x[i])) / 2;
        ASSERT_TRUE((Bounded{expected, 4 * Spacing(expected, ACL_FLOAT)}.Admits(y[i], dtype))) << i;
      }
      others.Accept(call.tensor("y"));
      EXPECT_TRUE(others.IsCurrent());
    }
  }
}

TEST_F(Plugins, TheirArgumentsAreCheckedLikeAnyOthers) {
  Call call = CallOf("TutorialAdd", {8});
  call.tensor("y") = Tensor::Of(ACL_FLOAT, {9}, {1});
  EXPECT_THROW(Executor{call}, std::runtime_error);
  EXPECT_TRUE(ErrorMentions({"TutorialAdd", "y", "[8]", "[9]"}));

  const OnDevice tiny("sim:ub_bytes=160");
  EXPECT_THROW(Explain(ShapeOnly("TutorialAdd", 8)), std::runtime_error);
  EXPECT_TRUE(ErrorMentions({"TutorialAdd", "fewer than 6 blocks"}));
}

TEST_F(Plugins, TheReferenceIsInFloat64) {
  double x[] = {1, -2}, y[] = {0x1p-40, 5}, z[] = {0, 0};
  double* const columns[] = {x, y, z};
  EXPECT_OK(opsnnRunReference("TutorialAdd", columns, 3, 2));
  EXPECT_EQ(Values(z, z + 2), (Values{1 + 0x1p-40, 3}));
  EXPECT_TRUE(IsInvalid(opsnnRunReference("TutorialAdd", columns, 2, 2), {"count"}));
  EXPECT_TRUE(IsInvalid(opsnnRunReference("TutorialAdd", columns, 3, -1), {"length"}));
  EXPECT_TRUE(IsInvalid(opsnnRunReference("TutorialAd", columns, 3, 2), {"TutorialAdd"}));
  EXPECT_TRUE(IsInvalid(opsnnRunReference("FusedAdam", columns, 3, 2), {"FusedAdam"}));
}

TEST_F(Plugins, LoadingTwiceDoesNothingAndABadFileIsNamed) {
  const Json before = DescribeOperators();
  EXPECT_OK(opsnnLoadPlugin(TUTORIAL_ADD));
  EXPECT_TRUE(IsInvalid(opsnnLoadPlugin("/absent/lib.so"), {"/absent/lib.so"}));
  EXPECT_TRUE(IsInvalid(opsnnLoadPlugin(__FILE__), {__FILE__}));
  EXPECT_TRUE(IsInvalid(opsnnLoadPlugin(OPSNN_LIBRARY), {"OPSNN_PLUGIN"}));
  EXPECT_TRUE(IsInvalid(opsnnLoadPlugin(""), {}));
  EXPECT_EQ(opsnnLoadPlugin(nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(DescribeOperators(), before);
}

TEST_F(Plugins, ASecondLibraryCannotTakeAName) {
  const std::string copy = testing::TempDir() + "libswish" + std::to_string(getpid()) + ".so";
  std::filesystem::copy_file(TUTORIAL_SWISH, copy);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(IsInvalid(opsnnLoadPlugin(copy.c_str()), {copy, "TutorialSwish", "taken"}));
  }
  std::filesystem::remove(copy);
}

TEST_F(Plugins, UnalignedDataIsRefused) {
  alignas(4) char bytes[32] = {};
  Call call = CallOf("TutorialAdd", {});
  for (Argument& each : call.arguments)
    each.tensors[0].buffer = std::make_shared<Buffer>(bytes + 1, 4);
  const Launch launch(opsnnGetWorkspaceSize, opsnnRun, "TutorialAdd",
                      Descriptors(call).arguments.data(), 3);
  EXPECT_TRUE(IsInvalid(launch.status, {"x", "aligned"}));
}

TEST_F(Plugins, ABadEntryInTheEnvironmentIsNamed) {
  const ScopedSetting setting("OPSNN_PLUGINS", TUTORIAL_ADD ":/absent/lib.so");
  const char* text = nullptr;
  EXPECT_TRUE(IsInvalid(opsnnDescribeOperators(&text), {"OPSNN_PLUGINS", "/absent/lib.so"}));
}

TEST(Registering, EachFaultyMemberIsRefusedByName) {
  using author::Input, author::Output;
  const opsnnParam params[] = {Input("x", ""), Output("y", ""), Input("x", "")};
  const opsnnParam unnamed[] = {Input(nullptr, ""), Output("y", "")};
  const aclDataType dtypes[] = {ACL_FLOAT, ACL_INT8};
  const opsnnColumnFunction nothing = [](void*, void* const*, int64_t) {};
  const opsnnOperator sound = {
      OPSNN_PLUGIN_VERSION, "Sound", "", "", params, 2, dtypes, 1, 1, nullptr, nothing, nothing};
  using Op = opsnnOperator&;
  const std::pair<const char*, std::function<void(Op)>> faults[] = {
      {"version", [](Op op) { op.version = 99; }},
      {"name", [](Op op) { op.name = nullptr; }},
      {"name", [](Op op) { op.name = ""; }},
      {"name", [](Op op) { op.name = "two words"; }},
      {"FusedAdam", [](Op op) { op.name = "FusedAdam"; }},
      {"param", [](Op op) { op.params = nullptr; }},
      {"param", [](Op op) { op.paramCount = 1; }},
      {"param", [](Op op) { op.paramCount = 3; }},
      {"param", [](Op op) { op.paramCount = OPSNN_MAX_PLUGIN_PARAMS + 1; }},
      {"name", [&](Op op) { op.params = unnamed; }},
      {"dtype", [](Op op) { op.dtypeCount = 0; }},
      {"dtype", [](Op op) { op.dtypeCount = 2; }},
      {"flops", [](Op op) { op.flopsPerElement = -1; }},
      {"reference", [](Op op) { op.reference = nullptr; }},
      {"formula", [](Op op) { op.formula = nullptr; }},
      {"kernel", [](Op op) { op.kernel = [](void*, opsnnCore*) { return ""; }; }}};
  const Json before = DescribeOperators();
  for (const auto& [word, spoil] : faults) {
    opsnnOperator op = sound;
    spoil(op);
    EXPECT_NE(opsnnRegisterOperator(&op), ACLNN_SUCCESS) << word;
    EXPECT_TRUE(ErrorMentions({word}));
  }
  EXPECT_EQ(opsnnRegisterOperator(nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(DescribeOperators(), before);
  EXPECT_OK(opsnnRegisterOperator(&sound));
  EXPECT_TRUE(Has(DescribeOperators().back(), {{"name", "Sound"}, {"plugin", true}}));
}

TEST(Registering, AReferenceMustMatchTheParameters) {
  const author::Definition definition = {
      .name = "Swapped", .params = {author::Output("y", ""), author::Input("x", "")}};
  EXPECT_THROW(
      author::AddFormula(
          definition, [](float x, float& y) { y = x; }, +[](double x, double& y) { y = x; }),
      std::invalid_argument);
}

}  // namespace
}  // namespace opsnn::test
