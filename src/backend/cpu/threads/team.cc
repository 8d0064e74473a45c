#include "backend/cpu/threads/team.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

namespace opsnn::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Each thread wakes so many others, so that 128 are up after four rounds.
constexpr int kFollowers = 4;

// Longer than the gaps between a graph's regions, or between calls in a loop.
constexpr auto kSpinTime = 1ms;
// On a busy machine, offering the core costs a whole time slice. A call goes on without a helper,
// but not without its leader.
constexpr auto kHelperKeepsCore = 20us;
constexpr auto kLeaderKeepsCore = 250us;

thread_local bool in_part = false;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Returns false once it is time to sleep. After `keep`, any other thread may have the core.
template <class Condition>
bool SpinUntil(const Condition& holds, Clock::duration keep) {
  for (Clock::time_point start;;) {
    for (int i = 0; i < 64; ++i) {
      if (holds()) return true;
      Pause();
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start > kSpinTime) return false;
    if (now - start > keep) sched_yield();
  }
}

}  // namespace

template <class Condition>
void Team::Bed::SleepUntil(const Condition& holds) {
  for (occupied_ = 1; !holds(); occupied_ = 1) {
    syscall(SYS_futex, &occupied_, FUTEX_WAIT_PRIVATE, 1, nullptr);
  }
  occupied_ = 0;
}

void Team::Bed::Wake() {
  if (occupied_ != 0 && occupied_.exchange(0) != 0) {
    syscall(SYS_futex, &occupied_, FUTEX_WAKE_PRIVATE, 1);
  }
}

// Once a region is over, each of its shares has moved past it, so a late claim fails.
bool Team::Claim(Notice notice, int share) {
  std::atomic<uint64_t>& progress = shares_[share].progress;
  const uint64_t claimed = uint64_t{notice.region} * 2;
  uint64_t before = progress;
  return before < claimed && progress.compare_exchange_strong(before, claimed);
}

void Team::RunShare(Notice notice, int share) const {
  in_part = true;
  for (int part = share; part < parts_; part += notice.shares) function_(work_, part);
  in_part = false;
}

bool Team::IsInPart() { return in_part; }

void Team::WakeFollowers(Notice notice, int seat) {
  const int end = std::min<int>((seat + 1) * kFollowers + 1, notice.shares);
  for (int follower = seat * kFollowers + 1; follower < end; ++follower) beds_[follower].Wake();
}

void Team::Announce(int parts, int shares, PartFunction* function, const void* work) {
  function_ = function;
  work_ = work;
  parts_ = parts;
  notice_ = {.region = notice_.load().region + 1U, .shares = static_cast<uint64_t>(shares)};
}

void Team::Lead() {
  Notice notice = notice_;
  const int shares = notice.shares;
  WakeFollowers(notice, 0);
  RunShare(notice, 0);

  const uint64_t done = uint64_t{notice.region} * 2 + 1;
  for (int share = 1; share < shares; ++share) {
    if (!Claim(notice, share)) continue;
    // Only now do helpers look at each other's shares, which costs many cache misses.
    if (!notice.help_wanted && share + 1 < shares) {
      notice.help_wanted = 1;
      notice_ = notice;
    }
    WakeFollowers(notice, share);
    RunShare(notice, share);
    shares_[share].progress.store(done, std::memory_order_relaxed);
  }
  for (int share = 1; share < shares; ++share) {
    const auto is_done = [&] { return shares_[share].progress == done; };
    if (!SpinUntil(is_done, kLeaderKeepsCore)) beds_[0].SleepUntil(is_done);
  }
}

void Team::Help(Notice notice, int seat) {
  const int shares = notice.shares;
  if (seat >= shares) return;
  WakeFollowers(notice, seat);
  for (int i = 0; i < (notice.help_wanted ? shares : 1); ++i) {
    const int share = (seat + i) % shares;
    if (share == 0 || !Claim(notice, share)) continue;
    RunShare(notice, share);
    shares_[share].progress = uint64_t{notice.region} * 2 + 1;
    beds_[0].Wake();
  }
}

void Team::Serve(int seat) {
  for (Notice notice; !notice.dismissed;) {
    const auto has_changed = [&, seen = notice] { return (notice = notice_) != seen; };
    if (!SpinUntil(has_changed, kHelperKeepsCore)) beds_[seat].SleepUntil(has_changed);
    Help(notice, seat);
  }
}

void Team::Dismiss(int seats) {
  notice_ = {.region = notice_.load().region, .dismissed = 1};
  for (int seat = 1; seat < seats; ++seat) beds_[seat].Wake();
}

void Team::Reopen() { notice_ = {.region = notice_.load().region}; }

}  // namespace opsnn::cpu
