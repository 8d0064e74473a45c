#include "backend/cpu/threads/openmp.h"

#include <link.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <mutex>
#include <span>
#include <string_view>

#include "backend/cpu/threads/allowance.h"
#include "core/client.h"

namespace opsnn::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = StallRecord::Clock;

bool NeedsOpenMp(const dl_phdr_info& object, const ElfW(Dyn) * entries) {
  ElfW(Addr) names = 0;
  for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
  }
  if (names < object.dlpi_addr) names += object.dlpi_addr;  // Not every loader relocates it.
  for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    const std::string_view name = std::bit_cast<const char*>(names + entry->d_un.d_val);
    for (const std::string_view runtime : {"libgomp", "libomp", "libiomp"}) {
      if (name.starts_with(runtime)) return true;
    }
  }
  return false;
}

// Whether the program, or any library but this one, is linked with an OpenMP runtime.
bool OthersUseOpenMp() {
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* /*data*/) -> int {
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_DYNAMIC) continue;
      const auto* entries = std::bit_cast<const ElfW(Dyn)*>(object->dlpi_addr + segment.p_vaddr);
      return entries != _DYNAMIC && NeedsOpenMp(*object, entries) ? 1 : 0;
    }
    return 0;
  };
  return dl_iterate_phdr(visit, nullptr) != 0;
}

// Starts up to `count` threads that all live at once, and returns how many. `gate` comes locked.
int TryThreads(int count, std::mutex& gate) {
  const auto wait = [](void* mutex) -> void* {
    const std::lock_guard pass(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  pthread_t thread{};
  if (count == 0 || pthread_create(&thread, nullptr, wait, &gate) != 0) {
    gate.unlock();
    return 0;
  }
  const int others = TryThreads(count - 1, gate);
  pthread_join(thread, nullptr);
  return others + 1;
}

}  // namespace

void StallRecord::Add(Clock::duration waited, Clock::time_point now) {
  // Waking a thread takes less than the least, and one long pause is not yet a busy machine.
  constexpr Clock::duration kLeastStall = 500us, kMostCounted = 4ms, kTolerated = 10ms;
  constexpr int kForgivenShare = 16;
  constexpr Clock::duration kLeastAbsence = 250ms, kMostAbsence = 4s;
  if (waited < kLeastStall) return;
  lost_ -= std::min(lost_, (now - std::max(last_stall_, return_at_)) / kForgivenShare);
  if (lost_ == 0s) absence_ = 0s;
  lost_ += std::min(waited, kMostCounted);
  last_stall_ = now;
  if (lost_ <= kTolerated) return;
  lost_ = kTolerated;
  absence_ = std::clamp(absence_ * 8, kLeastAbsence, kMostAbsence);
  return_at_ = now + absence_;
}

bool OpenMpLoan::IsWorthTaking(int threads) {
  // Threads of our own would inherit the one place that the caller is bound to.
  if (omp_get_proc_bind() != omp_proc_bind_false) return true;
  // Under a quota, OpenMP's team is too large, and libgomp would end and restart the rest of it.
  const int lent = omp_get_max_threads();
  if (threads < lent && AllowedThreads(lent) < lent) return false;
  const Clock::time_point now = Clock::now();
  if (!has_lender_ && now >= next_search_) {
    // torch_npu calls from one thread forwards and from another backwards, and the first one's idle
    // team would spin beside the second's. Its own work seldom wakes either.
    has_lender_ = !TorchNpuIsLoaded() && OthersUseOpenMp();
    next_search_ = now + 100ms;
  }
  return has_lender_ && !stalls_.SaysStayAway(now);
}

// OpenMP ends the process if it cannot start a thread, so try first, once for each larger team.
int OpenMpLoan::Startable(int threads) {
  if (threads > most_tried_) {
    // A fifth is left spare: the system takes a moment to count a joined thread as gone.
    const int more = threads - startable_;
    std::mutex gate;
    gate.lock();
    startable_ += std::min(more, TryThreads(more + more / 4 + 1, gate) * 4 / 5);
    most_tried_ = threads;
  }
  return std::min(threads, startable_);
}

template <class Lead, class Help>
void OpenMpLoan::Open(int seats, const Lead& lead, const Help& help) {
  const Clock::time_point opened = Clock::now();
  Clock::duration leading{};
#pragma omp parallel num_threads(seats)
  if (const int seat = omp_get_thread_num(); seat > 0) {
    help(seat);
  } else {
    const Clock::time_point start = Clock::now();
    lead();
    leading = Clock::now() - start;
  }
  const Clock::time_point closed = Clock::now();
  stalls_.Add(closed - opened - leading, closed);
}

void OpenMpLoan::Run(int parts, int threads, PartFunction* function, const void* work) {
  // The whole team, even for fewer parts: libgomp ends the threads that a region leaves out.
  const int seats = is_held() ? std::min(threads, held_seats_) : Startable(threads);
  team_.Announce(parts, std::min(parts, seats), function, work);
  if (is_held()) {
    team_.Lead();
  } else {
    Open(
        seats, [this] { team_.Lead(); }, [this](int seat) { team_.Help(seat); });
  }
}

void OpenMpLoan::Hold(int threads, void (*body)(const void*), const void* work) {
  held_seats_ = Startable(threads);
  team_.Reopen();
  std::exception_ptr failure;  // None may leave a region.
  const auto lead = [&] {
    try {
      body(work);
    } catch (...) {
      failure = std::current_exception();
    }
    team_.Dismiss(held_seats_);
  };
  Open(held_seats_, lead, [this](int seat) { team_.Serve(seat); });
  held_seats_ = 0;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace opsnn::cpu
