// Work that another library does for a queue of the host, such as receiving a message. The queue
// otherwise finishes everything at submission; these are all that it may have to wait for.
#pragma once

#include <atomic>
#include <future>
#include <string>
#include <vector>

#include "backend/device.h"

namespace opsnn::cpu {

class Hold {
 public:
  static constexpr std::string_view kDescription = "a hold from opsnnHoldStream";

  Hold();

  // An empty text is no failure.
  void Release(std::string failure);
  bool Released() const;
  // Whether waiting would do nothing.
  bool Over() const { return Released() && !unreported_; }
  // Returns the time of the release, in milliseconds.
  double Finish() const;
  // Also throws the failure, the first time.
  void Wait();

 private:
  std::promise<double> promise_;
  std::shared_future<double> released_at_;
  std::string failure_;
  std::atomic<bool> unreported_ = false;
  int process_;
};

class Holds {
 public:
  void Add(std::shared_ptr<Hold> hold);

  void Wait() {
    if (any_) Mark()->Wait();
  }
  // Waits, and keeps any failure.
  void Finish();
  bool Idle() { return !any_ || Mark()->Reached(); }
  std::shared_ptr<Marker> Mark();

 private:
  std::vector<std::shared_ptr<Hold>> Current();

  std::atomic<bool> any_ = false;
  std::vector<std::shared_ptr<Hold>> holds_;  // Guarded by TableMutex.
};

// Null for another device's queue, and for a recording.
Holds* HoldsOf(Queue& queue);

}  // namespace opsnn::cpu
