// The library's own threads.
#pragma once

#include <pthread.h>

#include "backend/cpu/threads/team.h"

namespace opsnn::cpu {

// The helpers of one calling thread. They start when first needed, and inherit its affinity.
class Pool {
 public:
  Pool() = default;
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // If the system will not start `threads`, it makes do with those that it has.
  void Run(int parts, int threads, PartFunction* function, const void* work);

 private:
  struct Helper {
    pthread_t thread{};
    Team* team = nullptr;
    int seat = 0;
  };

  void Grow(int seats);

  Team team_;
  std::array<Helper, kMaxThreads> helpers_;  // By seat.
  int seats_ = 1;
  int most_tried_ = 1;
};

}  // namespace opsnn::cpu
