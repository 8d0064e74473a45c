// A call's tensors as the cores see them, and the record of who read and wrote what.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backend/sim/findings.h"
#include "engine/layout.h"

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

  GlobalMemory(const Call& call, Layout::Order order, int64_t block_bytes, Findings& findings);

  DType DTypeOf(const GlobalRange& range) const;

  // Stops at a range that the kernel may not touch. Otherwise records it, and warns if it is slow.
  void Admit(const GlobalRange& range, bool writes, const Mover& mover);

  // For admitted ranges.
  void Read(const GlobalRange& range, std::byte* to);
  void Write(const GlobalRange& range, const std::byte* from);

  // When every core has finished: each output element must have been written exactly once.
  void CheckCoverage();

  // What each core stored in the first output.
  std::map<int64_t, std::vector<Stored>> StoresByCore() const;

 private:
  struct Access {
    int64_t first;
    int64_t end;
    Mover mover;
  };
  struct History {
    std::vector<Access> reads;
    std::vector<Access> writes;
  };

  const Stream& StreamOf(int param) const;
  const Layout& LayoutOf(size_t position);
  size_t HistoryIndex(const Stream& stream, size_t position) const;
  void WarnIfSlow(const GlobalRange& range, const std::vector<Access>& earlier, const Mover& mover);
  void CheckWrites(int param, size_t position, std::vector<Access> writes);
  void CheckReads(int param, size_t position, std::vector<Access> reads);
  std::string Describe(const GlobalRange& range) const;
  ByteRange BytesOf(const GlobalRange& range) const;

  const Call& call_;
  Streams streams_;
  Layout::Order order_;
  int64_t block_bytes_;
  Findings& findings_;
  std::vector<History> histories_;
  std::optional<Layout> layout_;
  size_t layout_position_ = 0;
};

}  // namespace opsnn::sim
