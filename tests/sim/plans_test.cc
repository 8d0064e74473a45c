// Profiles, the three planners with their worked numbers, and plans of the user's own.
#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

constexpr int64_t kMillion = 1000000;

TEST(Planners, BigAndSmallCores) {
  struct Row {
    int64_t elements;
    aclDataType dtype;
    int cores, big_cores, big, small, tile, tiles, big_tail, small_tail;
  };
  const OnDevice sim("sim");
  for (const Row& row : {Row{256, ACL_FLOAT, 32, 0, 0, 8, 3504, 1, 0, 8},
                         Row{512, ACL_FLOAT, 48, 16, 16, 8, 3504, 1, 16, 8},
                         Row{kMillion, ACL_FLOAT, 48, 8, 20840, 20832, 3504, 6, 3320, 3312},
                         Row{kMillion, ACL_FLOAT16, 48, 4, 20848, 20832, 5456, 4, 4480, 4464},
                         Row{kMillion, ACL_BF16, 48, 4, 20848, 20832, 4464, 5, 2992, 2976}}) {
    const Json report = Explain(ShapeOnly("AdamApplyOneWithDecay", row.elements, row.dtype));
    EXPECT_EQ(report["kernel"], "big_small_cores");
    EXPECT_TRUE(
        Has(report["launch"], {{"blockDim", row.cores}, {"tilingKey", 0}, {"bufferNum", 1}}));
    EXPECT_TRUE(Has(report["plan"], {{"tailBlockNum", row.big_cores},
                                     {"tileDataNum", row.tile},
                                     {"smallCoreDataNum", row.small},
                                     {"smallCoreTileNum", row.tiles},
                                     {"smallCoreTailDataNum", row.small_tail}}));
    EXPECT_TRUE(Has(report["cores"].back(),
                    {{"end", row.elements}, {"tiles", row.tiles}, {"tail", row.small_tail}}));
    EXPECT_EQ(Kinds(report, "error"), Names{});
    if (row.big_cores == 0) continue;
    EXPECT_TRUE(Has(report["plan"], {{"bigCoreDataNum", row.big},
                                     {"bigCoreTileNum", row.tiles},
                                     {"bigCoreTailDataNum", row.big_tail}}));
  }
}

TEST(Planners, BlockFactor) {
  struct Row {
    int64_t elements;
    aclDataType dtype;
    int key, block_factor, cores, last_core, tiles, tail;
  };
  const OnDevice sim("sim");
  for (const Row& row :
       {Row{16, ACL_FLOAT, 1, 8, 2, 8, 1, 8}, Row{1000, ACL_FLOAT, 1, 24, 42, 16, 1, 24},
        Row{kMillion, ACL_FLOAT, 1, 20840, 48, 20520, 11, 360},
        Row{kMillion, ACL_FLOAT16, 2, 20848, 48, 20144, 11, 368}}) {
    const Json report = Explain(ShapeOnly("ApplyCenteredRMSProp", row.elements, row.dtype));
    EXPECT_EQ(report["kernel"], "block_factor");
    EXPECT_TRUE(Has(report["launch"], {{"blockDim", row.cores}, {"tilingKey", row.key}}));
    EXPECT_TRUE(Has(
        report["plan"],
        {{"totalElements", row.elements}, {"blockFactor", row.block_factor}, {"ubFactor", 2048}}));
    EXPECT_TRUE(Has(report["cores"][0], {{"tiles", row.tiles}, {"tail", row.tail}}));
    EXPECT_TRUE(Has(report["cores"].back(),
                    {{"start", row.elements - row.last_core}, {"end", row.elements}}));
    EXPECT_EQ(Kinds(report, "error"), Names{});
  }
}

TEST(Planners, TheGeneralRule) {
  const ScopedSetting single("OPSNN_DISABLE", "double_buffer");
  const OnDevice sim("sim:headroom_bytes=0");
  ASSERT_TRUE(Succeeded(opsnnLoadPlugin(TUTORIAL_SWISH)));
  Call adam = ShapeOnly("FusedAdam", kMillion);
  adam.Set("amsgrad", {1});
  // A plug-in's share is a whole number of blocks.
  for (const auto& [call, tile, share] :
       {std::tuple(ShapeOnly("ApplyAdadelta", kMillion), 7016, 20834),
        {adam, 4912, 20834},
        {ShapeOnly("TutorialSwish", kMillion), 24576, 20840}}) {
    const Json report = Explain(call);
    EXPECT_EQ(report["kernel"], "general_rule");
    EXPECT_TRUE(
        Has(report["plan"], {{"totalLength", kMillion}, {"coreNum", 48}, {"tileSize", tile}}));
    EXPECT_TRUE(Has(report["cores"][0], {{"start", 0}, {"end", share}}));
    EXPECT_TRUE(Has(report["cores"][47], {{"start", 47 * share}, {"end", kMillion}}));
  }
}

TEST(Planners, HeadroomStaysFreeAndDoubleBufferingOverlaps) {
  const OnDevice sim("sim");
  const Json report = Explain(ShapeOnly("ApplyAdadelta", kMillion));
  EXPECT_EQ(report["launch"]["bufferNum"], 2);
  EXPECT_EQ(report["plan"]["tileSize"], (196608 - 8192) / 14 / 32 * 8);
  EXPECT_LE(report["ub_used"], 196608 - 8192);
  const Json& timelines = report["timelines"];
  EXPECT_EQ(timelines["planned"]["cycles"], timelines["double"]["cycles"]);
  EXPECT_LT(timelines["double"]["cycles"], timelines["single"]["cycles"]);
  EXPECT_GT(timelines["double"]["overlap"], 0);
}

TEST(Explain, SaysWhyKernelsDeclinedAndWhatCpuDoes) {
  const Call call = ShapeOnly("ApplyAdadelta", kMillion);
  for (const char* device : {"cpu", "sim"}) {
    const OnDevice on(device);
    const Json report = Explain(call);
    EXPECT_TRUE(Has(report, {{"operator", "ApplyAdadelta"},
                             {"device", device},
                             {"elements", kMillion},
                             {"bytes", 7 * 4 * kMillion}}));
    EXPECT_EQ(report["cores"].back()["end"], kMillion);
    EXPECT_EQ(report.contains("findings"), report["device"] == "sim");
    if (report["device"] == "sim") {
      EXPECT_FALSE(report["declined"].at(0).at("reason").get<std::string>().empty());
    }
  }
}

TEST(Explain, AHugeCallIsPlannedButNotSimulated) {
  const OnDevice sim("sim");
  const Json report = Explain(ShapeOnly("ApplyAdadelta", int64_t{1} << 50));
  EXPECT_EQ(report["plan"]["totalLength"], int64_t{1} << 50);
  EXPECT_TRUE(Has(report, {{"simulated", false}, {"timelines", nullptr}}));
}

TEST(Profiles, TheDefaultsAndEveryKey) {
  const Call call = ShapeOnly("ApplyAdadelta", 1000);
  const OnDevice sim("sim");
  const Json defaults = Explain(call)["profile"];
  EXPECT_TRUE(Has(defaults, {{"cores", 48}, {"ub_bytes", 196608}, {"block_bytes", 32}}));
  for (const auto& [key, value] : defaults.items()) {
    Json expected = defaults;
    expected[key] = 2 * value.get<int64_t>();
    const OnDevice changed("sim:" + key + "=" + expected[key].dump());
    EXPECT_EQ(Explain(call)["profile"], expected);
  }
}

TEST(Profiles, ABadOneIsRefusedByName) {
  for (const std::string entry :
       {"cores=0", "ub_bytes=0", "block_bytes=0", "block_bytes=48", "block_bytes=8192", "cores=-1",
        "cores=1.5", "cores=", "cores", "cores=8x", "cores=99999999999999999999",
        "cores=1000000000000", "ub_bytes=9223372036854775807", "headroom_bytes=-1", "clock_mhz=0",
        "copy_bytes_per_cycle=0", "vector_bytes_per_cycle=0", "colours=4"}) {
    const std::string device = "sim:" + entry, key = entry.substr(0, entry.find('='));
    aclrtContext context = nullptr;
    EXPECT_TRUE(IsInvalid(opsnnCreateContext(&context, device.c_str()), {key})) << entry;
    EXPECT_EQ(context, nullptr);
  }
  const ScopedSetting setting("OPSNN_DEVICE", "sim:cores=0", ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"OPSNN_DEVICE", "cores"}));
}

TEST(Profiles, ABufferTooSmallForOneTileIsRefused) {
  const OnDevice sim("sim:ub_bytes=64");
  for (const Operator* op : Operators()) {
    EXPECT_TRUE(IsInvalid(Plan(Call({op}, {{100}})).Run(), {op->name, "ub_bytes"}));
  }
}

TEST(Overrides, ASoundPlanIsFollowedAndGivesTheSameResult) {
  const OnDevice sim("sim");
  const Call call({&ApplyCenteredRMSProp()}, {{1000}});
  Executor executor(call);
  EXPECT_OK(executor.Override("blockFactor", 504));
  EXPECT_OK(executor.Override("ubFactor", 80));
  EXPECT_OK(executor.Override("blockDim", 2));
  const Json cores = executor.Explain()["cores"];
  EXPECT_EQ(cores.size(), 2U);
  EXPECT_TRUE(Has(cores[1], {{"start", 504}, {"end", 1000}, {"tiles", 7}, {"tail", 16}}));
  EXPECT_EQ(cores[1]["stores"][1], Json({584, 664, 1}));
  EXPECT_TRUE(MatchesReference(call, [&] { return executor.Run(); }));
}

TEST(Overrides, AFaultyPlanIsDiagnosedAndWritesNothing) {
  struct Row {
    const char *op, *field;
    int64_t value;
    const char* kind;
  };
  const OnDevice sim("sim");
  for (const Row& row : {Row{"AdamApplyOneWithDecay", "tileDataNum", 8176, "ub_overflow"},
                         Row{"ApplyCenteredRMSProp", "totalElements", 1008, "out_of_bounds"},
                         Row{"ApplyCenteredRMSProp", "blockFactor", 16, "never_covered"},
                         Row{"ApplyCenteredRMSProp", "tilingKey", 2, "plan_layout"},
                         Row{"ApplyAdadelta", "magic", 7, "plan_layout"},
                         Row{"FusedAdam", "totalLength", 1001, "out_of_bounds"},
                         Row{"FusedAdam", "blockDim", 49, "out_of_bounds"},
                         Row{"FusedAdam", "blockDim", 47, "never_covered"}}) {
    SCOPED_TRACE(row.field);
    const Call call = CallOf(row.op, {1000});
    const Snapshot before(call);
    Executor executor(call);
    EXPECT_OK(executor.Override(row.field, row.value));
    const std::string message = Finding(executor.Explain(), row.kind)["message"];
    EXPECT_TRUE(IsInvalid(executor.Run(), {row.op, message}));
    EXPECT_TRUE(before.IsCurrent());
  }
}

// Whatever a field holds, the call ends soon, and either fails or is right.
TEST(Overrides, NoValueOfAnyFieldGivesAWrongResult) {
  const OnDevice sim("sim:cores=3,ub_bytes=4096");
  for (const Operator* op : Operators()) {
    const Call call({op}, {{203}, {9}});
    const Snapshot before(call);
    const Json report = Explain(call);
    EXPECT_OK(Executor(call).Run());
    const Snapshot right(call);
    Json fields = report["plan"];
    fields.update(report["launch"]);
    for (const auto& [field, planned] : fields.items()) {
      const int64_t usual = planned;
      for (const int64_t value : Dims{0, 1, usual - 1, usual + 1, usual + 8, INT32_MAX, UINT32_MAX,
                                      int64_t{1} << 40, INT64_MAX}) {
        before.Restore();
        Executor executor(call);
        if (executor.Override(field.c_str(), value) != ACLNN_SUCCESS) continue;
        EXPECT_TRUE((executor.Run() == ACLNN_SUCCESS ? right : before).IsCurrent())
            << op->name << " with " << field << " = " << value;
      }
    }
  }
}

TEST(Overrides, ABadOneIsRefusedByName) {
  const OnDevice sim("sim");
  const Executor executor(ShapeOnly("ApplyAdadelta", 1000));
  const Json before = executor.Explain();
  EXPECT_TRUE(IsInvalid(executor.Override("tileSise", 8), {"tileSise", "tileSize"}));
  EXPECT_TRUE(IsInvalid(executor.Override("tileSize", -8), {"tileSize", "-8"}));
  EXPECT_TRUE(IsInvalid(executor.Override("tileSize", INT64_MAX), {"tileSize"}));
  EXPECT_TRUE(IsInvalid(executor.Override("blockDim", INT64_MAX), {"blockDim"}));
  EXPECT_EQ(executor.Override(nullptr, 8), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(executor.Explain(), before);

  const OnDevice cpu("cpu");
  EXPECT_TRUE(IsInvalid(Executor(ShapeOnly("ApplyAdadelta", 8)).Override("parts", 1), {"sim"}));
}

}  // namespace
}  // namespace opsnn::test
