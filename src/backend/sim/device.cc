#include "backend/sim/device.h"

#include <cstring>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <thread>
#include <utility>

#include "backend/cpu/device.h"
#include "core/error.h"
#include "core/fork.h"

namespace opsnn::sim {
namespace {

// One lock for all queues, since running one may have to run another.
struct Lock : ActivityLock {
  Lock() : ActivityLock(Activity::kSimulating) {}
};

class DeferredQueue final : public Queue, public std::enable_shared_from_this<DeferredQueue> {
 public:
  void Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) override {
    Defer([task, call, workspace] {
      try {
        task->Run(call, workspace);
      } catch (const Error& error) {
        Fail(error.fault(), call.op->name, ": ", error.what());
      }
    });
  }
  void Copy(const CopyRegion& region) override {
    Defer([region] { cpu::TheDevice().Copy(region); });
  }
  void Fill(void* to, uint8_t value, size_t count) override {
    Defer([=] { cpu::TheDevice().Fill(to, value, count); });
  }

  std::shared_ptr<Marker> Mark() override {
    const Lock lock;
    auto reached = std::make_shared<std::shared_ptr<Marker>>();
    Defer([reached] { *reached = cpu::TheDevice().CreateQueue()->Mark(); });
    return std::make_shared<Ticket>(shared_from_this(), done_ + pending_.size(), reached);
  }

  void WaitFor(const std::shared_ptr<Marker>& marker) override {
    // Asking runs the other queue, and leaves any fault there for its own waiters. A GPU's queue
    // takes its own time.
    Defer([marker] {
      while (!marker->Reached()) std::this_thread::yield();
    });
  }

  // Says no once, then does the work, so that a loop that polls comes to an end.
  bool Idle() override {
    const Lock lock;
    const bool idle = pending_.empty();
    Finish();
    return idle;
  }

  void Finish() override { RunUntil(UINT64_MAX); }

  void Synchronize() override {
    Finish();
    ThrowAnyFault();
  }

 private:
  class Ticket final : public Marker {
   public:
    Ticket(std::shared_ptr<DeferredQueue> queue, uint64_t number,
           std::shared_ptr<std::shared_ptr<Marker>> reached)
        : queue_(std::move(queue)), number_(number), reached_(std::move(reached)) {}

    bool Reached() override {
      const Lock lock;
      const bool reached = queue_->done_ >= number_;
      queue_->RunUntil(number_);
      return reached;
    }
    void Wait() override {
      queue_->RunUntil(number_);
      queue_->ThrowAnyFault();
    }
    // The host's clock: how long the simulator took, not the model's time.
    double Milliseconds() const override { return *reached_ ? (*reached_)->Milliseconds() : 0; }

   private:
    std::shared_ptr<DeferredQueue> queue_;
    uint64_t number_;
    std::shared_ptr<std::shared_ptr<Marker>> reached_;
  };

  void Defer(std::function<void()> work) {
    const Lock lock;
    pending_.push_back(std::move(work));
  }

  void RunUntil(uint64_t number) {
    const Lock lock;
    while (done_ < number && !pending_.empty()) {
      const std::function<void()> work = std::move(pending_.front());
      pending_.pop_front();
      ++done_;
      try {
        work();
      } catch (...) {
        if (!fault_) fault_ = std::current_exception();
      }
    }
  }

  void ThrowAnyFault() {
    const Lock lock;
    if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
  }

  std::deque<std::function<void()>> pending_;
  uint64_t done_ = 0;
  std::exception_ptr fault_;
};

class Simulator final : public Device {
 public:
  explicit Simulator(const HardwareProfile& profile) : profile_(profile) {}
  const HardwareProfile& profile() const { return profile_; }

  DeviceKind kind() const override { return DeviceKind::kSim; }
  std::shared_ptr<std::byte> Allocate(size_t bytes, bool huge_pages) override {
    std::shared_ptr<std::byte> memory = cpu::TheDevice().Allocate(bytes, huge_pages);
    std::memset(memory.get(), static_cast<int>(kPoison), bytes);
    return memory;
  }
  MemoryInfo Memory() override { return cpu::TheDevice().Memory(); }
  void Copy(const CopyRegion& region) override { cpu::TheDevice().Copy(region); }
  void Fill(void* to, uint8_t value, size_t count) override {
    cpu::TheDevice().Fill(to, value, count);
  }
  std::shared_ptr<Queue> CreateQueue() override { return std::make_shared<DeferredQueue>(); }

 private:
  HardwareProfile profile_;
};

}  // namespace

Device& DeviceFor(const HardwareProfile& profile) {
  static constinit Lazy<std::list<Simulator>> all;
  std::list<Simulator>& devices = all.Get();
  const Lock lock;
  for (Simulator& device : devices) {
    if (device.profile() == profile) return device;
  }
  return devices.emplace_back(profile);
}

const HardwareProfile& ProfileOf(const Device& device) {
  static constexpr HardwareProfile kDefault;
  return device.kind() == DeviceKind::kSim ? static_cast<const Simulator&>(device).profile()
                                           : kDefault;
}

}  // namespace opsnn::sim
