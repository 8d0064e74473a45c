#include "backend/cpu/device.h"

#include <cstring>

#include "backend/cpu/holds.h"
#include "backend/cpu/memory.h"
#include "core/fork.h"

namespace opsnn::cpu {
namespace {

class ImmediateQueue final : public Queue {
 public:
  Holds& holds() { return holds_; }

  void Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) override {
    holds_.Wait();
    task->Run(call, workspace);
  }
  void Copy(const CopyRegion& region) override {
    holds_.Wait();
    TheDevice().Copy(region);
  }
  void Fill(void* to, uint8_t value, size_t count) override {
    holds_.Wait();
    TheDevice().Fill(to, value, count);
  }
  std::shared_ptr<Marker> Mark() override { return holds_.Mark(); }
  void WaitFor(const std::shared_ptr<Marker>& marker) override { marker->Wait(); }
  bool Idle() override { return holds_.Idle(); }
  void Finish() override { holds_.Finish(); }
  void Synchronize() override { holds_.Wait(); }

 private:
  Holds holds_;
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

Holds* HoldsOf(Queue& queue) {
  auto* immediate = dynamic_cast<ImmediateQueue*>(&queue);
  return immediate != nullptr ? &immediate->holds() : nullptr;
}

}  // namespace opsnn::cpu
