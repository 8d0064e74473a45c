// The library as a guest in its process: settings, threads, forks and the floating-point mode.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <barrier>
#include <cfenv>
#include <thread>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

int32_t NumThreads() {
  int32_t count = 0;
  EXPECT_OK(opsnnGetNumThreads(&count));
  return count;
}

std::string Text(aclnnStatus (*getter)(const char**)) {
  const char* text = "";
  EXPECT_OK(getter(&text));
  EXPECT_EQ(getter(nullptr), ACLNN_ERR_PARAM_NULLPTR);
  return text;
}

std::string Quoted(const std::string& text) { return '"' + text + '"'; }

TEST(Settings, TheWidestInstructionSetIsTheDefaultAndEachCanBeChosen) {
  const ScopedSetting unset("OPSNN_ISA", nullptr);
  EXPECT_EQ(Text(opsnnGetIsa), AvailableIsas()[0]);
  for (const char* isa : AvailableIsas()) {
    const ScopedSetting setting("OPSNN_ISA", isa);
    EXPECT_EQ(Text(opsnnGetIsa), isa);
    EXPECT_NE(Text(opsnnDescribeRuntime).find(Quoted(isa)), std::string::npos);
  }
}

void ExpectSettingRefused(const char* variable, const char* value, const char* culprit) {
  const Call call({&ApplyAdadelta()}, {{4}});
  const ScopedSetting setting(variable, value, ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({variable, "expected", "given", culprit}));
  EXPECT_EQ(Plan(call).status, ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(ErrorMentions({"ApplyAdadelta", variable, "expected", "given", culprit}));
}

TEST(Settings, AnUnknownValueIsRefused) {
  ExpectSettingRefused("OPSNN_ISA", "mmx", "mmx");
  ExpectSettingRefused("OPSNN_DEVICE", "abacus", "abacus");
  ExpectSettingRefused("OPSNN_DISABLE", "prefetch,gravity", "gravity");
  for (const char* count : {"0", "-2", "two", "2x", "1.5", "99999999999999999999"}) {
    ExpectSettingRefused("OPSNN_NUM_THREADS", count, count);
  }
  EXPECT_TRUE(MatchesReference(Call({&ApplyAdadelta()}, {{4}})));
}

TEST(Settings, AnInstructionSetTheProcessorLacksIsRefused) {
  const std::vector<const char*> available = AvailableIsas();
  for (const char* isa : {"avx512", "avx2", "neon"}) {
    if (std::count(available.begin(), available.end(), std::string_view(isa)) == 0) {
      ExpectSettingRefused("OPSNN_ISA", isa, isa);
    }
  }
}

TEST(Settings, TheThreadCountCanBeOverriddenAndRestored) {
  const ScopedSetting setting("OPSNN_NUM_THREADS", "5");
  EXPECT_EQ(NumThreads(), 5);
  EXPECT_OK(opsnnSetNumThreads(3));
  EXPECT_EQ(opsnnSetNumThreads(-1), ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(NumThreads(), 3);
  EXPECT_OK(opsnnSetNumThreads(0));
  EXPECT_EQ(NumThreads(), 5);
  EXPECT_EQ(opsnnGetNumThreads(nullptr), ACLNN_ERR_PARAM_NULLPTR);
}

TEST(Settings, AContextCanNameItsDevice) {
  aclrtContext context = nullptr;
  EXPECT_EQ(opsnnCreateContext(&context, "abacus"), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"cpu", "abacus"}));
  EXPECT_EQ(opsnnCreateContext(&context, nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(opsnnCreateContext(nullptr, "cpu"), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(opsnnCreateContext(&context, "cpu"));
  EXPECT_STREQ(aclrtGetSocName(), "opsnn-cpu");
  EXPECT_TRUE(MatchesReference(Call({&ApplyAdadelta()}, {{4}})));
  EXPECT_OK(aclrtDestroyContext(context));
}

TEST(Reports, ListEveryOperatorWithItsParametersInOrder) {
  EXPECT_EQ(opsnnGetApiVersion(), OPSNN_API_VERSION);
  const std::string json = Text(opsnnDescribeOperators);
  for (const Operator* op : Operators()) {
    size_t at = json.find(Quoted(op->name));
    for (const Parameter& parameter : op->parameters) {
      at = json.find(Quoted(parameter.name), at);
      ASSERT_NE(at, std::string::npos) << op->name << " " << parameter.name;
    }
  }
}

TEST(ErrorText, BelongsToItsThreadAndOutlastsSuccesses) {
  aclrtSetDevice(111);
  const char* text = aclGetRecentErrMsg();
  const std::string copy = text;
  std::thread([] {
    EXPECT_STREQ(aclGetRecentErrMsg(), "");
    aclrtSetDevice(222);
    EXPECT_TRUE(ErrorMentions({"222"}));
  }).join();
  EXPECT_TRUE(Runs(Call({&ApplyAdadelta()}, {{4}})));
  EXPECT_TRUE(ErrorMentions({"111"}));
  EXPECT_EQ(text, copy);
}

TEST(Threads, CallsOnSeparateStreamsDoNotDisturbEachOther) {
  const ScopedSetting setting("OPSNN_NUM_THREADS", "2");
  const std::vector<Variant> variants = FullVariants();
  std::barrier together(static_cast<ptrdiff_t>(variants.size()));
  std::vector<std::jthread> threads;
  threads.reserve(variants.size());
  for (const Variant& variant : variants) {
    threads.emplace_back([&together, variant] {
      const Call large(variant, {{100001}});
      together.arrive_and_wait();
      for (int64_t round = 1; round <= 50; ++round) {
        const auto stream = NewStream();
        const Call call = round == 25 ? large : Call(variant, {{round}, {3}});
        EXPECT_TRUE(MatchesReference(call, [&] { return Plan(call).Run(stream); })) << variant;
      }
    });
  }
}

TEST(Threads, AnExecutorMayBeRunAndFreedOnAnotherThread) {
  const Call call({&FusedAdam()}, {{9}});
  std::optional<Plan> plan;
  std::thread([&] { plan.emplace(call); }).join();
  EXPECT_TRUE(MatchesReference(call, [&] { return plan->Run(); }));
}

TEST(Fork, TheChildStepsAgainWithTheRightValues) {
  const ScopedSetting setting("OPSNN_NUM_THREADS", "4");
  const Call call({&FusedAdam()}, {{1000000}});
  const Plan planned_before(call);
  ASSERT_TRUE(Runs(call));
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(120);  // Turns a hang into a failure.
    _exit(MatchesReference(call) && Succeeded(planned_before.Run()) ? 0 : 1);
  }
  int outcome = -1;
  ASSERT_EQ(waitpid(child, &outcome, 0), child);
  EXPECT_EQ(outcome, 0);
  EXPECT_OK(planned_before.Run());
}

// The processor's control register, without any exception flags.
#if defined(__x86_64__)
constexpr unsigned kFlushBits = 0x8040;
unsigned ControlWord() { return __builtin_ia32_stmxcsr() & ~0x3Fu; }
void SetControlWord(unsigned word) { __builtin_ia32_ldmxcsr(word); }
#elif defined(__aarch64__)
constexpr unsigned kFlushBits = 1u << 24;
unsigned ControlWord() {
  uint64_t word = 0;
  asm volatile("mrs %0, fpcr" : "=r"(word));
  return word;
}
void SetControlWord(unsigned word) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{word})); }
#endif

// Runs both phases in another mode, which must be the same afterwards.
aclnnStatus RunInMode(const Call& call, int rounding, unsigned flush_bits) {
  const Descriptors descriptors(call);
  std::fenv_t original;
  std::fegetenv(&original);
  std::fesetround(rounding);
  SetControlWord(ControlWord() | flush_bits);
  const unsigned before = ControlWord();
  const aclnnStatus status = Plan(call.op(), descriptors).Run();
  const unsigned after = ControlWord();
  std::fesetenv(&original);
  EXPECT_EQ(after, before);
  return status;
}

TEST(FloatingPointMode, IsKeptAndDoesNotAffectResults) {
  const ScopedSetting threads("OPSNN_NUM_THREADS", "2");
  for (const Variant& variant : FullVariants()) {
    SCOPED_TRACE(variant);
    for (const auto& [disabled, count] : {std::pair{"", 100001}, {"flush_subnormals", 301}}) {
      const ScopedSetting setting("OPSNN_DISABLE", disabled);
      Call call(variant, {{count}});
      if (variant.op == &FusedAdam()) {
        call.Set("gradsRef", {0.3, 1e-39, -0.7, 1e-6, 0.11});
      }
      const Snapshot start(call);
      ForEachIsa([&] {
        start.Restore();
        EXPECT_OK(RunInMode(call, FE_TONEAREST, 0));
        const Snapshot expected(call);
        for (int rounding : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
          start.Restore();
          EXPECT_OK(RunInMode(call, rounding, rounding == FE_UPWARD ? 0 : kFlushBits));
          EXPECT_TRUE(expected.IsCurrent()) << "rounding mode " << rounding;
        }
      });
    }
  }
}

TEST(FloatingPointMode, DoesNotAffectConversions) {
  std::fenv_t original;
  std::fegetenv(&original);
  std::fesetround(FE_UPWARD);
  SetControlWord(ControlWord() | kFlushBits);
  const aclFloat16 tie = aclFloatToFloat16(2049);
  const aclFloat16 subnormal_tie = aclFloatToFloat16(0x2.8p-24f);
  const float smallest = aclFloat16ToFloat(1);
  std::fesetenv(&original);
  EXPECT_EQ(tie, 0x6800);
  EXPECT_EQ(subnormal_tie, 2);
  EXPECT_EQ(smallest, 0x1p-24f);
}

}  // namespace
}  // namespace opsnn::test
