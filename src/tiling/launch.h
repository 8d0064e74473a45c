// A plan as it travels from the host to the cores: bytes, ending in a magic number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opsnn {

// How a search may vary a field, with every other left as it is: over the multiples of `step` up to
// `most`, and `most` itself.
struct Knob {
  enum Kind { kFixed, kTile, kBuffers, kCores, kChoice };
  Kind kind = kFixed;
  int64_t most = 0;
  int64_t step = 1;
};

// An integer of 4 or 8 bytes.
struct PlanField {
  std::string name;
  uint32_t offset;
  uint32_t bytes;
  int64_t least = 0;  // Of a value that a user may put there.
  Knob knob = {};
};

// A field of a plan that is a list of 8-byte integers. A choice starts at 0, and any other at 1.
struct PlanEntry {
  std::string name;
  int64_t value;
  Knob knob = {};
};

struct PlanLayout {
  std::vector<PlanField> fields;  // By offset.
  uint32_t bytes = 0;

  // A hash of the whole layout. A fixed number would miss two fields that have changed places.
  uint32_t Magic() const;
};

class Launch {
 public:
  Launch() = default;
  Launch(PlanLayout layout, const void* plan, int64_t cores);
  Launch(std::span<const PlanEntry> entries, int64_t cores);

  const PlanLayout& layout() const { return layout_; }
  int64_t Get(const PlanField& field) const;
  std::vector<int64_t> Values() const;  // Of all fields.
  uint32_t magic() const;

  // Sets a field of the plan, "blockDim", "tilingKey", "bufferNum", "magic" or a rule's input.
  void Override(std::string_view name, int64_t value);

  // Copies the plan out for a kernel that believes in `layout`. If the magic number is not where
  // and what the kernel expects, returns how the two sides differ instead.
  std::string Read(const PlanLayout& layout, void* plan) const;

  int64_t block_dim = 0;  // How many cores run the kernel.
  int64_t tiling_key = 0;
  int64_t buffer_num = 0;  // 0 if the kernel chooses the depth of its queues itself.
  std::vector<std::string> notes;

  // Fields that depend on each other have no knobs. The inputs of the rule that made them do, and
  // setting one makes the fields and block_dim anew.
  std::vector<PlanEntry> rule_inputs;
  std::function<Launch(std::span<const PlanEntry> inputs)> rule;

 private:
  PlanLayout layout_;
  std::vector<std::byte> bytes_ = std::vector<std::byte>(sizeof(uint32_t));
};

}  // namespace opsnn
