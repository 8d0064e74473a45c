// A call's tensors as the cores see them, and the record of who read and wrote what.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backend/sim/findings.h"
#include "backend/sim/global_tensor.h"

namespace opsnn::sim {

// Elements [first, first + count) of one tensor.
struct GlobalRange {
  int param;
  size_t position;
  int64_t first;
  int64_t count;
};

// Who makes a copy, and through which buffer.
struct Mover {
  int64_t core;
  int64_t tile;
  std::string_view buffer;

  Place At(std::optional<ByteRange> bytes) const {
    return {core, tile, std::string(buffer), bytes};
  }
};

class GlobalMemory {
 public:
  // In the numbering of all positions as one sequence.
  struct Stored {
    int64_t start;
    int64_t end;
    int64_t tile;
  };

  GlobalMemory(const Call& call, const GlobalTensors& tensors, int64_t block_bytes,
               Findings& findings);

  DType DTypeOf(const GlobalRange& range) const;

  // Stops at a range that the kernel may not touch. Otherwise records it, and warns if it is slow.
  void Admit(const GlobalRange& range, bool writes, const Mover& mover);

  // For admitted ranges.
  void Read(const GlobalRange& range, std::byte* to);
  void Write(const GlobalRange& range, const std::byte* from);

  // Every core has finished a stage, and may now read what the others left in the workspace.
  void PassBarrier() { ++stage_; }

  // When every core has finished: each output element must have been written exactly once.
  void CheckCoverage();

  // What each core stored in the first output.
  std::map<int64_t, std::vector<Stored>> StoresByCore() const;

 private:
  struct Access {
    int64_t first;
    int64_t end;
    Mover mover;
    int stage;
  };
  struct History {
    std::vector<Access> reads;
    std::vector<Access> writes;
  };

  size_t IndexOf(const GlobalRange& range) const;
  const GlobalTensor& TensorOf(const GlobalRange& range) const { return tensors_[IndexOf(range)]; }
  void CheckWorkspaceRead(const GlobalRange& range, const Mover& mover);
  void WarnIfSlow(const GlobalRange& range, const std::vector<Access>& earlier, const Mover& mover);
  void CheckWrites(const GlobalTensor& tensor, std::vector<Access> writes);
  void CheckReads(const GlobalTensor& tensor, std::vector<Access> reads);
  std::string Describe(const GlobalRange& range) const;
  ByteRange BytesOf(const GlobalRange& range) const;

  const Call& call_;
  const GlobalTensors& tensors_;
  size_t per_position_;
  int64_t block_bytes_;
  Findings& findings_;
  std::vector<History> histories_;
  int stage_ = 0;
};

}  // namespace opsnn::sim
