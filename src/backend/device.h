// What a back end gives the runtime: memory, ordered queues, and planned work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/error.h"
#include "core/json.h"
#include "core/settings.h"
#include "engine/operator.h"

namespace opsnn {

// A kernel with its plan. It depends on shapes and strides but on no address.
class Task {
 public:
  virtual ~Task() = default;
  virtual uint64_t WorkspaceBytes() const { return 0; }
  virtual void Run(const Call& call, void* workspace) = 0;

  // The arithmetic of a call that has no formula to count it in.
  virtual double Flops(const Call& /*call*/) const { return 0; }

  // Adds the plan and the split over cores to a JSON object.
  virtual void Explain(const Call& call, Json& explanation) = 0;
  virtual void Override(std::string_view field, int64_t /*value*/) {
    Refuse(field, ": expected a call planned for sim, given a kernel whose plan is fixed");
  }
};

// `rows` rows of `width` bytes.
struct CopyRegion {
  std::byte* to;
  const std::byte* from;
  size_t width;
  size_t rows = 1;
  size_t to_pitch = 0;
  size_t from_pitch = 0;
};

// A point in a queue.
class Marker {
 public:
  virtual ~Marker() = default;
  virtual bool Reached() = 0;
  virtual void Wait() = 0;
  // When it was reached, on its device's clock.
  virtual double Milliseconds() const = 0;
  virtual double MillisecondsSince(const Marker& start) const {
    return Milliseconds() - start.Milliseconds();
  }
};

// Runs work in order, at once or later. Waiting throws the fault of any work that was deferred.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) = 0;
  virtual void Copy(const CopyRegion& region) = 0;
  virtual void Fill(void* to, uint8_t value, size_t count) = 0;
  virtual std::shared_ptr<Marker> Mark() = 0;
  // Holds back later work until the marker, which may be another queue's, is reached.
  virtual void WaitFor(const std::shared_ptr<Marker>& marker) = 0;
  virtual bool Idle() = 0;
  // Waits, and keeps any fault for Synchronize.
  virtual void Finish() = 0;
  virtual void Synchronize() = 0;
};

struct MemoryInfo {
  size_t free;
  size_t total;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual DeviceKind kind() const = 0;
  // The memory lives as long as the pointer's owners do.
  virtual std::shared_ptr<std::byte> Allocate(size_t bytes, bool huge_pages) = 0;
  virtual MemoryInfo Memory() = 0;
  // These two wait for no queue.
  virtual void Copy(const CopyRegion& region) = 0;
  virtual void Fill(void* to, uint8_t value, size_t count) = 0;
  virtual std::shared_ptr<Queue> CreateQueue() = 0;
};

// The type of a kernel's function for phase 1.
using Planner = std::shared_ptr<Task>(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn
