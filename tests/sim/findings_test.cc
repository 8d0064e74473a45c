// Each kind of finding, drawn by a kernel of a few lines.
#include <functional>

#include "opsnn/author.hpp"
#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

using namespace author;

struct ProbePlan {
  int32_t length;
  static constexpr auto Fields() { return std::array{OPSNN_FIELD(ProbePlan, length)}; }
};

// What a test's kernel starts with on each core: y = x is the goal, and both queues are empty.
struct Probe {
  Core& core;
  const ProbePlan plan = core.ReadPlan<ProbePlan>();
  const GlobalTensor x = core.Tensor("x"), y = core.Tensor("y");
  const Queue in = core.MakeQueue("in", 256, 2), out = core.MakeQueue("out", 256, 2);

  LocalBuffer Load(int64_t first, int64_t count) const {
    const LocalBuffer buffer = in.Acquire();
    core.CopyIn(buffer, x, first, count);
    in.Push(buffer);
    return in.Pop();
  }

  void Compute(LocalBuffer to, LocalBuffer from, int64_t count) const {
    core.Compute(to, count, std::identity(), from);
  }

  void Store(LocalBuffer loaded, int64_t first, int64_t count) const {
    const LocalBuffer result = out.Acquire();
    Compute(result, loaded, count);
    in.Release(loaded);
    out.Push(result);
    core.CopyOut(y, first, out.Pop(), count);
    out.Release(result);
  }

  void Tile(int64_t first, int64_t count) const { Store(Load(first, count), first, count); }
};

using Kernel = std::function<void(const Probe&)>;

class Findings : public testing::Test {
 protected:
  static constexpr int64_t kLength = 1024;

  static void SetUpTestSuite() {
    AddKernel(
        {.name = "Probe", .params = {Input("x", ""), Output("y", "")}},
        +[](const TilingInput& input) {
          return Tiling<ProbePlan>{{static_cast<int32_t>(input.elements)}, input.cores};
        },
        [](Core& core) { kernel_(Probe{core}); }, +[](double x, double& y) { y = x; });
  }

  // Core 0 does its half, and core 1 the first tile of its own, before `second_tile` takes over.
  Json ReportOn(const Kernel& second_tile) {
    kernel_ = [=](const Probe& p) {
      const int64_t start = p.core.index() * kLength / 2;
      p.Tile(start, 256);
      p.core.index() == 0 ? p.Tile(256, 256) : second_tile(p);
    };
    return Explain(call_);
  }

  // The kernel draws this error and no other. Running it reports the same, and writes nothing.
  void ExpectError(const Json& expected, const Kernel& second_tile, const Names& words = {}) {
    const Json report = ReportOn(second_tile);
    ASSERT_EQ(Kinds(report, "error"), Names{expected["kind"]}) << report["findings"];
    const Json finding = Finding(report, expected["kind"]);
    EXPECT_TRUE(Has(finding, expected));
    EXPECT_TRUE(report["timelines"].is_null());

    const Snapshot before(call_);
    EXPECT_TRUE(IsInvalid(Executor(call_).Run(), {"Probe", finding["message"]}));
    EXPECT_TRUE(ErrorMentions(words));
    EXPECT_TRUE(before.IsCurrent());
  }

  // The kernel draws this warning, and is still run and right.
  void ExpectWarning(const Json& expected, const Kernel& second_tile) {
    const Json report = ReportOn(second_tile);
    EXPECT_EQ(Kinds(report, "error"), Names{}) << report["findings"];
    EXPECT_TRUE(Has(Finding(report, expected["kind"]), expected));
    ExpectRight();
  }

  void ExpectRight() {
    EXPECT_OK(Executor(call_).Run());
    EXPECT_EQ(call_.tensor("y").Read(), call_.tensor("x").Read());
  }

  static Json At(const char* kind, const Json& buffer, const Json& begin, const Json& end) {
    return {{"kind", kind},     {"core", 1},      {"tile", 1},
            {"buffer", buffer}, {"begin", begin}, {"end", end}};
  }

  static inline Kernel kernel_;
  const OnDevice sim_{"sim:cores=2,ub_bytes=8192"};
  Call call_ = CallOf("Probe", {kLength});
};

// The buffers of `in` lie at bytes 0 and 1024 of the unified buffer, those of `out` at 2048 and
// 3072.

TEST_F(Findings, ASoundKernelHasNone) {
  const Json report = ReportOn([](const Probe& p) { p.Tile(768, 256); });
  EXPECT_EQ(report["findings"], Json::array());
  EXPECT_EQ(report["ub_used"], 4096);
  EXPECT_TRUE(Has(report["buffers"][1],
                  {{"name", "out"}, {"depth", 2}, {"bytes", 1024}, {"address", 2048}}));
  ExpectRight();
}

TEST_F(Findings, OutOfBoundsInGlobalMemory) {
  ExpectError(At("out_of_bounds", "in", 3076, 4100), [](const Probe& p) { p.Load(769, 256); },
              {"core 1", "tile 1", "[3076, 4100)", "[769, 1025) of x"});
  ExpectError(At("out_of_bounds", "in", -4, 28), [](const Probe& p) { p.Load(-1, 8); });
  ExpectError(At("out_of_bounds", "out", 4064, 4128),
              [](const Probe& p) { p.Store(p.Load(768, 16), 1016, 16); });
}

TEST_F(Findings, OutOfBoundsInALocalBuffer) {
  ExpectError(At("out_of_bounds", "in", 1024, 2080), [](const Probe& p) { p.Load(512, 264); });
  ExpectError(At("out_of_bounds", "out", 3104, 4128),
              [](const Probe& p) { p.Compute(p.out.Acquire().From(8), p.Load(768, 256), 256); });
}

TEST_F(Findings, ExtremeNumbersDoNotWrapAround) {
  const Json expected = {{"kind", "out_of_bounds"}, {"core", 1}};
  for (const int64_t n : {int64_t{-8}, int64_t{1} << 62, INT64_MAX, INT64_MIN}) {
    SCOPED_TRACE(n);
    ExpectError(expected, [=](const Probe& p) { p.Load(n, 8); });
    ExpectError(expected, [=](const Probe& p) { p.Load(8, n); });
    ExpectError(expected, [=](const Probe& p) { p.Store(p.Load(0, 8), n, 8); });
    ExpectError(expected, [=](const Probe& p) { p.Store(p.Load(0, 8), 768, n); });
    ExpectError(expected,
                [=](const Probe& p) { p.core.CopyIn(p.in.Acquire().From(n), p.x, 0, 8); });
    for (const auto& [elements, depth] : {std::pair<int64_t, int64_t>(n, 1), {8, n}}) {
      const Json report =
          ReportOn([e = elements, d = depth](const Probe& p) { p.core.MakeQueue("extra", e, d); });
      EXPECT_EQ(Kinds(report, "error").size(), 1U);
    }
  }
}

TEST_F(Findings, ElementsCoveredTwiceOrNever) {
  ExpectError(At("covered_twice", "out", 0, 32), [](const Probe& p) {
    p.Tile(0, 8);
    p.Tile(768, 256);
  });
  ExpectError(At("never_covered", "out", 4092, 4096), [](const Probe& p) { p.Tile(768, 255); },
              {"[1023, 1024) of y"});
}

TEST_F(Findings, ReadingWhatWasNeverWritten) {
  ExpectError(At("uninitialised", "in", 1024, 2048),
              [](const Probe& p) { p.Store(p.Load(768, 128), 768, 256); });
  const auto in_two_copies = [](int64_t second) {
    return [=](const Probe& p) {
      const LocalBuffer buffer = p.in.Acquire();
      p.core.CopyIn(buffer.From(second), p.x, 768 + second, 256 - second);
      p.core.CopyIn(buffer, p.x, 768, 125);
      p.in.Push(buffer);
      p.Store(p.in.Pop(), 768, 256);
    };
  };
  ExpectError(At("uninitialised", "in", 1024, 2048), in_two_copies(136));
  EXPECT_EQ(Kinds(ReportOn(in_two_copies(125)), "error"), Names{});
  ExpectRight();  // The padding of one copy has not replaced the data of the other.
}

TEST_F(Findings, UnifiedBufferOverflow) {
  const Json exact_fit = ReportOn([](const Probe& p) {
    p.core.MakeQueue("extra", 512, 2);
    p.Tile(768, 256);
  });
  EXPECT_EQ(Kinds(exact_fit), Names{});
  ExpectError(
      {{"kind", "ub_overflow"}, {"core", 1}, {"buffer", "extra"}, {"begin", 4096}, {"end", 8256}},
      [](const Probe& p) { p.core.MakeQueue("extra", 513, 2); }, {"8192"});
}

TEST_F(Findings, AMissingWaitBeforeComputingOrStoring) {
  ExpectError(At("missing_wait", "in", 1024, 2048), [](const Probe& p) {
    const LocalBuffer loaded = p.in.Acquire();
    p.core.CopyIn(loaded, p.x, 768, 256);
    p.Store(loaded, 768, 256);
  });
  ExpectError(At("missing_wait", "out", 3072, 4096), [](const Probe& p) {
    const LocalBuffer result = p.out.Acquire();
    p.Compute(result, p.Load(768, 256), 256);
    p.core.CopyOut(p.y, 768, result, 256);
  });
}

TEST_F(Findings, AMissingWaitBeforeOverwriting) {
  ExpectError(At("missing_wait", "in", 1024, 2048), [](const Probe& p) {
    const LocalBuffer loaded = p.Load(768, 256);
    p.Compute(p.out.Acquire(), loaded, 256);
    p.core.CopyIn(loaded, p.x, 0, 256);
  });
}

TEST_F(Findings, AMissingWaitAfterRelease) {
  ExpectError(At("missing_wait", "in", 1024, 2048), [](const Probe& p) {
    const LocalBuffer loaded = p.Load(768, 256);
    p.in.Release(loaded);
    p.Compute(p.out.Acquire(), loaded, 256);
  });
}

TEST_F(Findings, MisusedQueues) {
  const Json expected = {{"kind", "queue_misuse"}, {"core", 1}};
  ExpectError(expected, [](const Probe& p) { p.in.Pop(); });
  ExpectError(expected, [](const Probe& p) {
    for (int i = 0; i < 3; ++i) p.in.Acquire();
  });
  ExpectError(expected, [](const Probe& p) { p.out.Push(p.in.Acquire()); });
  ExpectError(expected, [](const Probe& p) { p.in.Release({{99, 0, 0}}); });
  ExpectError(expected, [](const Probe& p) {
    const LocalBuffer loaded = p.Load(768, 256);
    p.in.Release(loaded);
    p.in.Release(loaded);
  });
  ExpectError(expected,
              [](const Probe& p) {
                p.core.CopyIn(p.core.MakeQueue("half", 256, 1, ACL_FLOAT16).Acquire(), p.x, 768,
                              256);
              },
              {"float16"});
}

struct WiderPlan {
  int64_t length;
  static constexpr auto Fields() { return std::array{OPSNN_FIELD(WiderPlan, length)}; }
};

TEST_F(Findings, APlanOfAnotherLayout) {
  ExpectError({{"kind", "plan_layout"}, {"core", 1}},
              [](const Probe& p) { p.core.ReadPlan<WiderPlan>(); }, {"length"});
}

TEST_F(Findings, AKernelThatFailsByItself) {
  const Json expected = {{"kind", "kernel_failed"}, {"core", 1}};
  ExpectError(expected, [](const Probe&) { throw std::runtime_error("<a \"b\">"); }, {"<a \"b\">"});
  ExpectError(expected, [](const Probe& p) { p.core.Tensor("w"); }, {"\"w\""});
  ExpectError(expected, [](const Probe& p) { p.core.Number("x"); }, {"\"x\""});
  ExpectError(expected,
              [](const Probe& p) {
                while (true) p.in.Release(p.in.Acquire());
              },
              {"steps"});
}

TEST_F(Findings, AnInputIsNeverWritten) {
  ExpectError({{"kind", "out_of_bounds"}, {"core", 1}},
              [](const Probe& p) { p.core.CopyOut(p.x, 0, p.Load(768, 256), 256); }, {"an input"});
}

TEST_F(Findings, IgnoringAFailureDoesNotHideIt) {
  ExpectError(At("out_of_bounds", "in", 4096, 4128), [](const Probe& p) {
    EXPECT_THROW(p.Load(kLength, 8), std::runtime_error);
    EXPECT_THROW(p.Tile(768, 256), std::runtime_error);
  });
}

// The run without data cannot foresee this one, so the tiles before it have to be put back.
TEST_F(Findings, AFaultThatDependsOnTheDataWritesNothingEither) {
  ReportOn([](const Probe& p) {
    bool has_data = false;
    const LocalBuffer loaded = p.Load(768, 256);
    const auto notice = [&](float x) {
      has_data = true;
      return x;
    };
    p.core.Compute(loaded, 256, notice, loaded);
    p.Store(loaded, has_data ? 776 : 768, 256);
  });
  const Snapshot before(call_);
  EXPECT_TRUE(IsInvalid(Executor(call_).Run(), {"core 1", "4128"}));
  EXPECT_TRUE(before.IsCurrent());
}

TEST_F(Findings, SmallAndMisalignedCopies) {
  ExpectWarning({{"kind", "small_copy"}, {"core", 1}}, [](const Probe& p) {
    for (int first = 768; first < kLength; first += 8) p.Tile(first, 8);
  });
  ExpectWarning({{"kind", "misaligned_copy"}, {"core", 1}, {"tile", 2}, {"begin", 3588}},
                [](const Probe& p) {
                  p.Tile(768, 129);
                  p.Tile(897, 127);
                });
}

TEST_F(Findings, RepeatedAndScatteredCopies) {
  ExpectWarning({{"kind", "repeated_copy"}, {"core", 1}, {"buffer", "in"}, {"begin", 3072}},
                [](const Probe& p) {
                  p.in.Release(p.Load(768, 256));
                  p.Tile(768, 256);
                });
  call_.tensor("x") = Tensor::Allocate(ACL_FLOAT, {{kLength}, {2}});
  call_.Set("x", {1, 2, 3});
  ExpectWarning({{"kind", "scattered_copy"}, {"buffer", "in"}},
                [](const Probe& p) { p.Tile(768, 256); });
}

}  // namespace
}  // namespace opsnn::test
