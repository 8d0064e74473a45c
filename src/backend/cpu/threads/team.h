// Shares one parallel region after another between a leader and whichever helpers turn up.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "backend/cpu/threads.h"

namespace opsnn::cpu {

// A region has one share for each seat, and the leader has seat 0. Every share must be claimed, and
// the leader claims those that their helpers have not. So it never waits for a helper that is
// asleep, has no core or was never started; yet with all present, each share keeps its thread.
class Team {
 public:
  // For the leader: opens a region, and then works and waits until every part is done.
  void Announce(int parts, int shares, PartFunction* function, const void* work);
  void Lead();

  // For a helper: takes part in the latest region, or in all until it is dismissed.
  void Help(int seat) { Help(notice_, seat); }
  void Serve(int seat);

  // For the leader, between regions. Helpers may serve again after `Reopen`, once all have left.
  void Dismiss(int seats);
  void Reopen();

  // Whether the calling thread is running a part for any team.
  static bool IsInPart();

 private:
  // Where one thread sleeps.
  class Bed {
   public:
    template <class Condition>
    void SleepUntil(const Condition& holds);
    void Wake();

   private:
    std::atomic<uint32_t> occupied_ = 0;
  };

  // What helpers watch. It is one word, so that a late helper cannot mix two regions up.
  struct Notice {
    uint64_t region : 50 = 0;
    uint64_t shares : 12 = 0;
    uint64_t help_wanted : 1 = 0;
    uint64_t dismissed : 1 = 0;
    bool operator==(const Notice&) const = default;
  };

  // Twice the number of the last region that it was claimed in, plus one once it is done.
  struct alignas(64) Share {
    std::atomic<uint64_t> progress = 0;
  };

  void Help(Notice notice, int seat);
  bool Claim(Notice notice, int share);
  void RunShare(Notice notice, int share) const;
  void WakeFollowers(Notice notice, int seat);

  alignas(64) std::atomic<Notice> notice_;
  // These hold still while any share is unfinished, so only who has claimed one may read them.
  PartFunction* function_ = nullptr;
  const void* work_ = nullptr;
  int parts_ = 0;

  alignas(64) std::array<Bed, kMaxThreads> beds_;
  std::array<Share, kMaxThreads> shares_;
};

}  // namespace opsnn::cpu
