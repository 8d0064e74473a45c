// A short, seeded run of what fuzz_operators.cc does for hours. It is at its best under the
// sanitizers and under judge.py. OPSNN_TEST_SAMPLES widens a run.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "fuzz/trial.h"

namespace opsnn::test {
namespace {

using Hostile = testing::TestWithParam<size_t>;

void Sample(const Signature& op, Verdict (*trial)(const Signature&, Choices&)) {
  const char* chosen = std::getenv("OPSNN_TEST_SAMPLES");
  const int samples = chosen != nullptr ? std::atoi(chosen) : 6;
  // Some operators are hard to satisfy by chance, so the samples count the calls that ran.
  int ran = 0;
  for (int seed = 0; ran < samples && seed < 60 * std::max(samples, 6); ++seed) {
    Choices choices(std::hash<std::string>()(op.name) + seed);
    const Verdict verdict = trial(op, choices);
    ASSERT_TRUE(verdict.fault.empty()) << verdict.fault;
    ran += verdict.ran ? 1 : 0;
  }
  EXPECT_GT(ran, 0) << "no valid call was found";
}

TEST_P(Hostile, RunsCleanlyOrIsRefused) { Sample(AllSignatures()[GetParam()], TryRandomCalls); }

TEST_P(Hostile, TakesOneElementInEitherRank) { Sample(AllSignatures()[GetParam()], TryEitherRank); }

INSTANTIATE_TEST_SUITE_P(Each, Hostile, testing::Range<size_t>(0, AllSignatures().size()),
                         [](const auto& each) { return AllSignatures()[each.param].name; });

}  // namespace
}  // namespace opsnn::test
