// OPSNN_TRACE: measured time on cpu, and modelled time on sim.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>

#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

class Tracing : public testing::Test {
 protected:
  ~Tracing() override { std::remove(path_.c_str()); }

  // The events that have these members. The file is read while the library still has it open.
  std::vector<Json> Events(const Json& members) const {
    std::vector<Json> events;
    for (const Json& event : Json::parse(std::ifstream(path_))) {
      if (Has(event, members)) events.push_back(event);
    }
    return events;
  }

  // Perfetto drops a slice that crosses the end of another on its track.
  void ExpectSlicesToNest() const {
    std::map<Json, std::vector<std::pair<double, double>>> tracks;
    for (const Json& slice : Events({{"ph", "X"}})) {
      const double begin = slice["ts"], duration = slice["dur"];
      EXPECT_GE(duration, 0);
      tracks[slice["tid"]].emplace_back(begin, begin + duration);
    }
    constexpr double kRounding = 1e-6;
    for (const auto& [track, slices] : tracks) {
      for (const auto& [begin, end] : slices) {
        for (const auto& [other_begin, other_end] : slices) {
          ASSERT_FALSE(begin + kRounding < other_begin && other_begin + kRounding < end &&
                       end + kRounding < other_end)
              << "on track " << track;
        }
      }
    }
  }

  const std::string stem_ =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string path_ = stem_ + std::to_string(getpid());
  const ScopedSetting setting_{"OPSNN_TRACE", (stem_ + "%p").c_str()};
};

TEST_F(Tracing, CpuRecordsEachCallAndThread) {
  const ScopedSetting threads("OPSNN_NUM_THREADS", "3");
  const OnDevice cpu("cpu");
  EXPECT_TRUE(Events({{"ph", "X"}}).empty());
  EXPECT_TRUE(Runs(Call({&ApplyAdadelta()}, {{60000}})));
  EXPECT_TRUE(Runs(Call({&FusedAdam()}, {{8}})));
  EXPECT_EQ(Events({{"name", "FusedAdam"}}).size(), 3U);
  EXPECT_EQ(Events({{"cat", "phase 1"}}).size(), 2U);

  const Json call = Events({{"name", "ApplyAdadelta"}, {"cat", "phase 2"}}).at(0);
  const auto parts = [&] { return Events({{"name", "ApplyAdadelta"}, {"cat", "kernel"}}); };
  EXPECT_EQ(parts().size(), 3U);
  for (const Json& part : parts()) {
    EXPECT_GE(part["ts"], call["ts"]);
    EXPECT_GT(part["dur"], 0);
    EXPECT_LE(part["dur"], call["dur"]);
  }
  // The caller runs the part of a helper that is late.
  const Call longer({&ApplyAdadelta()}, {{1000000}});
  const auto is_helped = [&](const Json& part) { return part["tid"] != call["tid"]; };
  for (int calls = 0; std::ranges::none_of(parts(), is_helped); ++calls) {
    ASSERT_LT(calls, 1000);
    ASSERT_TRUE(Runs(longer));
  }
  EXPECT_TRUE(Events({{"cat", "modelled"}}).empty());
  ExpectSlicesToNest();
}

TEST_F(Tracing, SimRecordsTheModelWithAndWithoutDoubleBuffering) {
  const OnDevice sim("sim:cores=2,ub_bytes=16384");
  const Call call({&ApplyAdadelta()}, {{2048}});
  const Json timelines = Explain(call)["timelines"];
  EXPECT_TRUE(Runs(call));

  for (const std::string buffering : {"single", "double"}) {
    const std::string title =
        "sim, " + buffering + " buffered: a model, never calibrated on hardware";
    const Json group = Events({{"name", "process_name"}, {"args", {{"name", title}}}}).at(0)["pid"];
    const auto cycles_of = [&](const char* name) {
      double microseconds = 0;
      for (const Json& slice : Events({{"pid", group}, {"name", name}})) {
        microseconds += slice["dur"].get<double>();
      }
      return microseconds * 1500;
    };
    const Json& timeline = timelines[buffering];
    EXPECT_NEAR(cycles_of("ApplyAdadelta"), timeline["cycles"], 0.01);
    // Four tiles of 1024 bytes on a core: 64 cycles to start each copy, and 64 to move it.
    EXPECT_NEAR(cycles_of("move_in"), 4 * 4 * 128, 0.01);
    EXPECT_NEAR(cycles_of("move_out"), 4 * 3 * 128, 0.01);
    EXPECT_NEAR(cycles_of("compute"), timeline["compute"], 0.01);
    EXPECT_NEAR(cycles_of("wait"), timeline["wait"], 0.01);
  }
  EXPECT_TRUE(Runs(call));
  ExpectSlicesToNest();
}

TEST_F(Tracing, AFindingIsRecorded) {
  const OnDevice sim("sim");
  const Call call({&ApplyAdadelta()}, {{100}});
  Executor executor(call);
  EXPECT_OK(executor.Override("totalLength", 101));
  const Json finding = Finding(executor.Explain(), "out_of_bounds");
  EXPECT_NE(executor.Run(), ACLNN_SUCCESS);
  EXPECT_EQ(Events({{"name", "out_of_bounds"}}).at(0)["args"], finding);
}

std::string TextOf(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST_F(Tracing, OnlyAnEmptyFileOrAnEarlierTraceIsReplaced) {
  EXPECT_TRUE(Runs(Call({&FusedAdam()}, {{8}})));
  const std::string contents[] = {"", TextOf(path_), "weights", "[{\"ph\":\"M\"}]"};
  for (size_t i = 0; i < std::size(contents); ++i) {
    const std::string path = path_ + "_" + std::to_string(i);
    std::ofstream(path) << contents[i];
    const ScopedSetting setting("OPSNN_TRACE", path.c_str(),
                                i < 2 ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM);
    if (i < 2) {
      EXPECT_EQ(Json::parse(TextOf(path)).size(), 1U);
    } else {
      EXPECT_TRUE(ErrorMentions({"OPSNN_TRACE", path, "other data"}));
      EXPECT_EQ(TextOf(path), contents[i]);
    }
    std::remove(path.c_str());
  }
}

// Another spelling of the path makes the library open the file again, as another process would.
TEST_F(Tracing, ATraceThatIsBeingWrittenIsLeftToItsWriter) {
  EXPECT_TRUE(Runs(Call({&FusedAdam()}, {{8}})));
  const std::string before = TextOf(path_), beside = path_ + "." + std::to_string(getpid());
  const ScopedSetting again("OPSNN_TRACE", ("/." + path_).c_str());
  EXPECT_TRUE(Runs(Call({&ApplyAdadelta()}, {{8}})));
  EXPECT_EQ(TextOf(path_), before);
  EXPECT_EQ(Json::parse(TextOf(beside)).back()["name"], "ApplyAdadelta");
  std::remove(beside.c_str());
}

TEST_F(Tracing, AFullDiskLosesEventsAndLeavesTheFileWhole) {
  const Call call({&FusedAdam()}, {{8}});
  const std::string before = TextOf(path_);
  rlimit roomy = {};
  getrlimit(RLIMIT_FSIZE, &roomy);
  const rlimit full = {before.size() + 10, roomy.rlim_max};
  setrlimit(RLIMIT_FSIZE, &full);
  const bool ran = Runs(call);
  setrlimit(RLIMIT_FSIZE, &roomy);
  EXPECT_TRUE(ran);
  EXPECT_EQ(TextOf(path_), before);
  EXPECT_TRUE(Runs(call));
  EXPECT_EQ(Events({{"cat", "phase 1"}}).size(), 1U);
}

TEST(TracePath, OneThatCannotBeWrittenIsRefused) {
  for (const std::string& path : {std::string("/absent/trace.json"), testing::TempDir()}) {
    const ScopedSetting setting("OPSNN_TRACE", path.c_str(), ACL_ERROR_INVALID_PARAM);
    EXPECT_TRUE(ErrorMentions({"OPSNN_TRACE", path}));
  }
}

}  // namespace
}  // namespace opsnn::test
