// A call's tensors as the cores see them, and the record of who read and wrote what.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backend/sim/box_copy.h"
#include "backend/sim/byte_set.h"

namespace opsnn::sim {

// Who makes a copy, and through which buffer.
struct Mover {
  int64_t core;
  int64_t tile;
  std::string_view buffer;

  Place At(std::optional<ByteRange> bytes) const {
    return {core, tile, std::string(buffer), bytes};
  }
};

// In bytes, over all cores.
struct Traffic {
  double read = 0, written = 0;
};

class GlobalMemory {
 public:
  enum class Access { kRead, kWrite, kAdd };

  // One copy. Elements are numbered through all the tensors that show shares, as one sequence.
  struct Stored {
    int64_t start;
    int64_t end;  // Past its last element. A box need not fill the range.
    int64_t elements;
    int64_t tile;
  };
  using Shares = std::map<int64_t, std::vector<Stored>>;  // By core.

  GlobalMemory(const GlobalTensors& tensors, const HardwareProfile& profile, Findings& findings);

  const GlobalTensors& tensors() const { return tensors_; }

  // Refuses a number that is no tensor's, and a box of the wrong rank.
  const GlobalTensor& TensorOf(const GlobalBox& box) const;

  // Stops at a box that the kernel may not touch.
  void CheckBounds(const GlobalBox& box, Access access, const Mover& mover);

  // For a box in bounds: stops if it uses what is not there yet, records it, and warns if it is
  // slow.
  CopyCost Admit(const GlobalBox& box, Access access, const Mover& mover);

  // Every core has finished a stage, and may now use what the others stored.
  void PassBarrier();

  // When every core has finished.
  void CheckCoverage();

  // Of the last stage that stored any results.
  Shares TakeShares() { return std::move(shares_); }

  // What the copies moved, and what any kernel would have to move.
  Traffic moved() const { return moved_; }
  Traffic Needed() const;

  int64_t runs_recorded() const { return runs_recorded_; }

 private:
  // Elements that are neighbours in a tensor's numbering.
  struct Run {
    int64_t first;
    int64_t end;
    Mover mover;
  };
  struct SmallCopy {
    GlobalBox box;
    Mover mover;
    int stage;
  };
  struct History {
    std::vector<Run> reads, writes;
    size_t writes_settled = 0;  // Those before the last barrier. The set has them, in elements.
    ByteSet settled;
    std::unique_ptr<SmallCopy> last_small[2];  // If the last read, or store, was small.
    Traffic asked;
    int64_t share_base = -1;
  };

  void CheckSettled(const GlobalBox& box, Access access, const Mover& mover);
  void WarnIfSlow(const GlobalBox& box, Access access, const CopyCost& cost, const Mover& mover);
  void NoteShare(const GlobalBox& box, const Mover& mover);
  void CheckWrites(const GlobalTensor& tensor, std::vector<Run>& writes);
  void CheckReads(const GlobalTensor& tensor, std::vector<Run>& reads);

  const GlobalTensors& tensors_;
  const HardwareProfile& profile_;
  Findings& findings_;
  std::vector<History> histories_;
  int stage_ = 0;
  Shares shares_;
  int shares_stage_ = 0;
  Traffic moved_;
  int64_t runs_recorded_ = 0;
};

}  // namespace opsnn::sim
