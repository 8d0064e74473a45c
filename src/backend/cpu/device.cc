#include "backend/cpu/device.h"

#include <chrono>
#include <cstring>

#include "backend/cpu/memory.h"
#include "core/fork.h"

namespace opsnn::cpu {
namespace {

class PassedMarker final : public Marker {
 public:
  bool Reached() override { return true; }
  void Wait() override {}
  double Milliseconds() const override { return time_.count(); }

 private:
  std::chrono::duration<double, std::milli> time_ =
      std::chrono::steady_clock::now().time_since_epoch();
};

class ImmediateQueue final : public Queue {
 public:
  void Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) override {
    task->Run(call, workspace);
  }
  void Copy(const CopyRegion& region) override { TheDevice().Copy(region); }
  void Fill(void* to, uint8_t value, size_t count) override { TheDevice().Fill(to, value, count); }
  std::shared_ptr<Marker> Mark() override { return std::make_shared<PassedMarker>(); }
  void WaitFor(const std::shared_ptr<Marker>& marker) override { marker->Wait(); }
  bool Idle() override { return true; }
  void Finish() override {}
  void Synchronize() override {}
};

class Host final : public Device {
 public:
  DeviceKind kind() const override { return DeviceKind::kCpu; }
  std::shared_ptr<std::byte> Allocate(size_t bytes, bool huge_pages) override {
    return cpu::Allocate(bytes, huge_pages);
  }
  MemoryInfo Memory() override { return SystemMemory(); }
  void Copy(const CopyRegion& region) override {
    // Like memmove, so that rows that are shifted within one matrix are read before they are lost.
    const auto shift =
        reinterpret_cast<uintptr_t>(region.to) - reinterpret_cast<uintptr_t>(region.from);
    const bool backwards = shift < region.rows * region.from_pitch;
    for (size_t done = 0; done < region.rows; ++done) {
      const size_t row = backwards ? region.rows - 1 - done : done;
      std::memmove(region.to + row * region.to_pitch, region.from + row * region.from_pitch,
                   region.width);
    }
  }
  void Fill(void* to, uint8_t value, size_t count) override { std::memset(to, value, count); }
  std::shared_ptr<Queue> CreateQueue() override { return std::make_shared<ImmediateQueue>(); }
};

}  // namespace

Device& TheDevice() {
  static constinit Lazy<Host> device;
  return device.Get();
}

}  // namespace opsnn::cpu
