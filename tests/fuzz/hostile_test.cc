// Every operator on arbitrary and spoilt arguments. The oracle table checks values; this checks
// that nothing else happens, and is at its best under the sanitizers. OPSNN_TEST_SAMPLES widens a
// run, and OPSNN_TEST_VERBOSE prints each call before it is made.
#include <cstdlib>

#include "acl/acl.h"
#include "fuzz/random_call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

// Returns whether the call ran.
bool CheckCall(const Signature& signature, const RandomCall& call) {
  if (std::getenv("OPSNN_TEST_VERBOSE") != nullptr) std::cerr << call.Describe() << '\n';
  const std::vector<Bytes> before = call.Contents(), inputs = call.Contents(true);
  opsnnSetNumThreads(1);
  const aclnnStatus status = call.Run();
  if (status != ACLNN_SUCCESS) {
    EXPECT_TRUE(status == ACLNN_ERR_PARAM_INVALID || status == ACLNN_ERR_PARAM_NULLPTR)
        << aclGetRecentErrMsg() << '\n'
        << call.Describe();
    EXPECT_TRUE(ErrorMentions({signature.name, "expected"})) << call.Describe();
    EXPECT_TRUE(call.Contents() == before) << "a refused call wrote: " << call.Describe();
    return false;
  }
  EXPECT_TRUE(call.Contents(true) == inputs) << "an input was written: " << call.Describe();
  const std::vector<Bytes> results = call.Contents();
  call.Restore(before);
  opsnnSetNumThreads(2);
  EXPECT_EQ(call.Run(), ACLNN_SUCCESS);
  EXPECT_TRUE(call.Contents() == results) << "the bits differ on 2 threads: " << call.Describe();
  return true;
}

class Hostile : public testing::TestWithParam<size_t> {
 public:
  static const std::vector<Signature>& Signatures() {
    static const std::vector<Signature> all = AllSignatures();
    return all;
  }
};

TEST_P(Hostile, RunsCleanlyOrIsRefused) {
  const char* chosen = std::getenv("OPSNN_TEST_SAMPLES");
  const int samples = chosen != nullptr ? std::atoi(chosen) : 6;
  const Signature& signature = Signatures()[GetParam()];
  const std::vector<const char*> isas = AvailableIsas();
  // Some operators are hard to satisfy by chance, so the samples count the calls that ran.
  int ran = 0;
  for (int seed = 0; ran < samples && seed < 40 * samples && !HasFailure(); ++seed) {
    const ScopedSetting isa("OPSNN_ISA", isas[seed % isas.size()]);
    RandomCall call(signature, GetParam() << 32 | seed);
    if (!call.MakeValid()) continue;
    ran += CheckCall(signature, call) ? 1 : 0;
    for (int fault = 0; fault < 4; ++fault) {
      RandomCall spoilt = call;
      for (int i = 0; i <= fault / 2; ++i) spoilt.Spoil(seed * 16 + fault * 2 + i);
      CheckCall(signature, spoilt);
    }
  }
  EXPECT_GT(ran, 0) << "no valid call was found";
}

INSTANTIATE_TEST_SUITE_P(Each, Hostile, testing::Range<size_t>(0, Hostile::Signatures().size()),
                         [](const auto& each) { return Hostile::Signatures()[each.param].name; });

}  // namespace
}  // namespace opsnn::test
