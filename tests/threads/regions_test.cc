// Parallel regions. Nothing here is timed: a fault is a wrong count, or a wait that never ends.
#include <gtest/gtest.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "backend/cpu/threads/openmp.h"

namespace opsnn::cpu {
namespace {

using namespace std::chrono_literals;

template <class Condition>
void Await(const Condition& holds) {
  for (int tries = 0; !holds(); ++tries) {
    ASSERT_LT(tries, 600'000) << "waited for over a minute";
    std::this_thread::sleep_for(100us);
  }
}

template <class Work>
void Erased(const void* work, int part) {
  (*static_cast<const Work*>(work))(part);
}

// Unlike a kernel's, these parts wait for each other, so each gets a thread. Returns their ids.
std::vector<pid_t> Gather(
    int threads, const std::function<void(int)>& work = [](int) {}) {
  std::vector<pid_t> ids(threads);
  std::atomic<int> arrived = 0;
  ForEachPart(threads, threads, [&](int part) {
    ids[part] = gettid();
    work(part);
    ++arrived;
    Await([&] { return arrived == threads; });
  });
  return ids;
}

std::string FolderOf(pid_t thread) { return "/proc/self/task/" + std::to_string(thread); }

bool IsAsleep(pid_t thread) {
  std::string id, name, state;
  std::ifstream(FolderOf(thread) + "/stat") >> id >> name >> state;
  return state == "S";
}

// The counts are plain numbers, so that ThreadSanitizer judges the order of the regions.
template <class Run>
void ExpectEachPartOnce(int rounds, const Run& run) {
  for (int round = 0; round < rounds; ++round) {
    std::vector<int> counts(1 + round % 13);
    run(static_cast<int>(counts.size()), 1 + round % 7, [&](int part) { ++counts[part]; });
    ASSERT_EQ(std::ranges::count(counts, 1), std::ssize(counts)) << "round " << round;
  }
}

TEST(Regions, RunEachPartOnceForSeveralCallers) {
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread(
        [] { ExpectEachPartOnce(20'000, [](auto... arguments) { ForEachPart(arguments...); }); });
  }
}

TEST(Regions, KeepEachPartOnItsThreadWhileAllArePresent) {
  const std::vector<pid_t> ids = Gather(40);
  EXPECT_EQ(ids[0], gettid());
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 40);
  EXPECT_EQ(Gather(40), ids);
}

TEST(Regions, FinishWhileAHelperIsHeld) {
  static std::atomic<bool> held;
  pthread_t helper{};
  const std::vector<pid_t> ids = Gather(7, [&](int part) {
    if (part == 1) helper = pthread_self();
  });
  const auto before = std::signal(SIGPROF, [](int) {
    for (held = true; held;) usleep(100);
  });
  pthread_kill(helper, SIGPROF);
  Await([] { return held.load(); });
  ExpectEachPartOnce(100, [](auto... arguments) { ForEachPart(arguments...); });
  held = false;
  EXPECT_EQ(Gather(7), ids);
  std::signal(SIGPROF, before);
}

TEST(Regions, AHelperTakesOverFromOneThatIsAbsent) {
  const auto team = std::make_unique<Team>();
  const std::jthread helper([&] { team->Serve(3); });
  std::atomic<int> done = 0;
  // Whoever gets to part 1 stays there, so the other must do part 2.
  const auto work = [&](int part) {
    ++done;
    if (part == 1) Await([&] { return done == 4; });
  };
  team->Announce(4, 4, Erased<decltype(work)>, &work);
  Await([&] { return done == 1; });
  team->Lead();
  team->Dismiss(4);
}

TEST(Regions, TheCallerSleepsThroughALongPartAndIsWoken) {
  const pid_t caller = gettid();
  std::atomic<int> begun = 0;
  bool finished = false;
  ForEachPart(2, 2, [&](int part) {
    ++begun;
    while (begun < 2) std::this_thread::yield();
    if (part == 0) return;
    Await([&] { return IsAsleep(caller); });
    finished = true;
  });
  EXPECT_TRUE(finished);
}

TEST(Regions, OneInsideAnotherStaysOnItsThread) {
  Gather(3, [](int) {
    std::vector<pid_t> ids(4);
    ForEachPart(4, 4, [&](int part) { ids[part] = gettid(); });
    EXPECT_EQ(ids, std::vector(4, gettid()));
  });
}

TEST(Helpers, SleepWhenIdleAndWakeAgain) {
  const std::vector<pid_t> ids = Gather(9);
  for (int seat = 1; seat < 9; ++seat) Await([&] { return IsAsleep(ids[seat]); });
  EXPECT_EQ(Gather(9), ids);
}

TEST(Helpers, EndWithTheirCaller) {
  std::vector<pid_t> ids;
  std::thread([&] { ids = Gather(3); }).join();
  for (const pid_t id : ids) Await([&] { return !std::filesystem::exists(FolderOf(id)); });
}

TEST(Helpers, TakeNeitherTheProgramsSignalsNorItsRounding) {
  const auto is_blocked = [](int signal) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return sigismember(&mask, signal) == 1;
  };
  std::thread([&] {
    std::fesetround(FE_UPWARD);
    Gather(2, [&](int part) {
      EXPECT_EQ(is_blocked(SIGUSR1), part == 1);
      EXPECT_FALSE(is_blocked(SIGSEGV));
      volatile float tiny = 1e-10f;
      EXPECT_EQ(1 + tiny == 1, part == 1);
    });
  }).join();
}

TEST(Borrowing, RunsEachPartOnceInsideAndOutsideAHold) {
  static const auto loan = std::make_unique<OpenMpLoan>();
  const auto regions = [](const void* /*work*/) {
    ExpectEachPartOnce(loan->is_held() ? 5000 : 20, [](int parts, int threads, const auto& work) {
      loan->Run(parts, threads, Erased<std::decay_t<decltype(work)>>, &work);
    });
  };
  for (int round = 0; round < 2; ++round) {
    regions(nullptr);
    loan->Hold(3, regions, nullptr);
  }
}

TEST(Borrowing, AHoldUsesOpenMpsThreadsAndPassesAFailureOn) {
  static const auto loan = std::make_unique<OpenMpLoan>();
  const auto body = [](const void* /*work*/) {
    std::atomic<int> arrived = 0;
    const auto work = [&](int part) {
      EXPECT_EQ(omp_get_thread_num(), part);
      ++arrived;
      Await([&] { return arrived == 2; });
    };
    loan->Run(2, 2, Erased<decltype(work)>, &work);
    throw std::range_error("refused");
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THROW(loan->Hold(2, body, nullptr), std::range_error);
    EXPECT_FALSE(loan->is_held());
  }
}

TEST(Borrowing, OutlastsRareStallsAndEndsForLongerEachTimeTheyPersist) {
  StallRecord record;
  StallRecord::Clock::time_point now(1h);
  for (int i = 0; i < 1000; ++i) record.Add(100us, now += 200us);
  for (int i = 0; i < 10; ++i) record.Add(50ms, now += 1s);
  EXPECT_FALSE(record.SaysStayAway(now));
  const auto absence_after_stalls = [&] {
    for (int i = 0; i < 5 && !record.SaysStayAway(now); ++i) record.Add(4ms, now += 5ms);
    const auto left = now;
    while (record.SaysStayAway(now)) now += 1ms;
    return now - left;
  };
  const auto first = absence_after_stalls();
  EXPECT_GT(first, 0s);
  EXPECT_GT(absence_after_stalls(), first);
  for (int i = 0; i < 10; ++i) EXPECT_LE(absence_after_stalls(), 5s);
  now += 1s;
  EXPECT_EQ(absence_after_stalls(), first);
}

}  // namespace
}  // namespace opsnn::cpu
