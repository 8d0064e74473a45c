#include "backend/cpu/threads/pool.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "math/float_mode.h"

namespace opsnn::cpu {
namespace {

// The default follows `ulimit -s` or the C library, and may be as little as 128 KiB.
constexpr size_t kStackBytes = 4 << 20;

// A thread inherits its mask, so it never runs a handler that was meant for the program's threads.
// Faults and a profiler's ticks belong to the thread that causes them.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
      sigdelset(&blocked, own);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

// On a busy machine, a helper is of use only while its leader has a core too. With a short time
// slice it gets no more time, but gets it sooner after it is woken or has yielded. Linux before
// 6.12 ignores the request.
void AskForShortSlices() {
  struct {  // The kernel's sched_attr, which older C libraries lack.
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_nanoseconds, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.slice_nanoseconds = 100'000;
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Pool::~Pool() {
  team_.Dismiss(seats_);
  for (int seat = 1; seat < seats_; ++seat) pthread_join(helpers_[seat].thread, nullptr);
}

void Pool::Grow(int seats) {
  const auto serve = [](void* erased) -> void* {
    const Helper& helper = *static_cast<Helper*>(erased);
    const FloatMode mode(Subnormals::kKeep);
    pthread_setname_np(pthread_self(), "opsnn");
    AskForShortSlices();
    helper.team->Serve(helper.seat);
    return nullptr;
  };
  const SignalsBlocked blocked;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  for (; seats_ < seats; ++seats_) {
    Helper& helper = helpers_[seats_] = {.team = &team_, .seat = seats_};
    if (pthread_create(&helper.thread, &attributes, serve, &helper) != 0) break;
  }
  pthread_attr_destroy(&attributes);
  most_tried_ = seats;
}

void Pool::Run(int parts, int threads, PartFunction* function, const void* work) {
  const int wanted = std::min(parts, threads);
  if (wanted > most_tried_) Grow(wanted);
  team_.Announce(parts, std::min(wanted, seats_), function, work);
  team_.Lead();
}

}  // namespace opsnn::cpu
