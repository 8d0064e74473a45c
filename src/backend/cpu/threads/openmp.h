// Borrows the threads of a program that uses OpenMP itself, as PyTorch does. They spin for
// milliseconds after each of its regions, and would take the cores from threads of our own.
#pragma once

#include <chrono>

#include "backend/cpu/threads/team.h"

namespace opsnn::cpu {

// OpenMP waits for every thread at both ends of a region, even for one that has no core. This
// notices when that happens often, and then says to stay away, for longer each time.
class StallRecord {
 public:
  using Clock = std::chrono::steady_clock;

  bool SaysStayAway(Clock::time_point now) const { return now < return_at_; }
  void Add(Clock::duration waited, Clock::time_point now);

 private:
  Clock::duration lost_{}, absence_{};
  Clock::time_point last_stall_, return_at_;
};

// One calling thread's use of its OpenMP team.
class OpenMpLoan {
 public:
  bool IsWorthTaking(int threads);

  // One region of ours in one of OpenMP's.
  void Run(int parts, int threads, PartFunction* function, const void* work);

  // Calls body(work) in one region of OpenMP's. Meanwhile `is_held()`, and `Run` opens no other.
  void Hold(int threads, void (*body)(const void*), const void* work);
  bool is_held() const { return held_seats_ > 0; }

 private:
  int Startable(int threads);
  template <class Lead, class Help>
  void Open(int seats, const Lead& lead, const Help& help);

  Team team_;
  StallRecord stalls_;
  StallRecord::Clock::time_point next_search_;
  bool has_lender_ = false;
  int held_seats_ = 0;
  int startable_ = 1, most_tried_ = 1;
};

}  // namespace opsnn::cpu
