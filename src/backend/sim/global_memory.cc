#include "backend/sim/global_memory.h"

#include <algorithm>

#include "core/error.h"

namespace opsnn::sim {
namespace {

// Below this, the default profile spends twice as long starting a copy as moving its data.
constexpr int64_t kSmallCopyBytes = 512;

int64_t Saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, INT64_MIN, INT64_MAX));
}

template <class Accesses>
void SortByFirst(Accesses& accesses) {
  std::stable_sort(accesses.begin(), accesses.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
}

}  // namespace

GlobalMemory::GlobalMemory(const Call& call, Layout::Order order, int64_t block_bytes,
                           Findings& findings)
    : call_(call),
      streams_(call),
      order_(order),
      block_bytes_(block_bytes),
      findings_(findings),
      histories_(PositionCount(call) * streams_.size()) {}

const Stream& GlobalMemory::StreamOf(int param) const {
  for (const Stream& stream : streams_) {
    if (stream.param == param) return stream;
  }
  Refuse("tensor: expected one of this call, given number ", param);
}

const Layout& GlobalMemory::LayoutOf(size_t position) {
  if (!layout_ || layout_position_ != position) layout_.emplace(call_, streams_, position, order_);
  layout_position_ = position;
  return *layout_;
}

size_t GlobalMemory::HistoryIndex(const Stream& stream, size_t position) const {
  return position * streams_.size() + (&stream - streams_.begin());
}

DType GlobalMemory::DTypeOf(const GlobalRange& range) const {
  return call_.tensor(StreamOf(range.param).param, range.position).dtype;
}

ByteRange GlobalMemory::BytesOf(const GlobalRange& range) const {
  const __int128 size = SizeOf(DTypeOf(range));
  return {Saturate(size * range.first), Saturate(size * range.first + size * range.count)};
}

std::string GlobalMemory::Describe(const GlobalRange& range) const {
  return Concat("elements [", range.first, ", ", Saturate(__int128{range.first} + range.count),
                ") of ", ArgumentName{call_.param(range.param), range.position});
}

void GlobalMemory::Admit(const GlobalRange& range, bool writes, const Mover& mover) {
  const Stream& stream = StreamOf(range.param);
  const int64_t size = call_.tensor(range.param, range.position).size;
  const auto stop = [&](const auto&... why) {
    findings_.Stop(Problem::kOutOfBounds, mover.At(BytesOf(range)),
                   Concat(writes ? "CopyOut writes " : "CopyIn reads ", Describe(range), why...));
  };
  if (range.first < 0 || range.count < 0 || range.count > size - range.first)
    stop(", which has ", size);
  if (writes ? !stream.writes : !stream.reads) stop(", which is an ", writes ? "input" : "output");
  if (range.count == 0) return;

  History& history = histories_[HistoryIndex(stream, range.position)];
  std::vector<Access>& accesses = writes ? history.writes : history.reads;
  WarnIfSlow(range, accesses, mover);
  accesses.push_back({range.first, range.first + range.count, mover});
}

void GlobalMemory::WarnIfSlow(const GlobalRange& range, const std::vector<Access>& earlier,
                              const Mover& mover) {
  const auto warn = [&](Problem problem, const GlobalRange& copy, const Mover& by,
                        const auto&... why) {
    findings_.Warn(problem, [&] {
      return std::pair(by.At(BytesOf(copy)), Concat("the copy of ", Describe(copy), why...));
    });
  };
  const int size = SizeOf(DTypeOf(range));
  if (range.first * size % block_bytes_ != 0) {
    warn(Problem::kMisalignedCopy, range, mover, " does not start on a block of ", block_bytes_,
         " bytes");
  }
  const int64_t run = LayoutOf(range.position).RunLength(StreamOf(range.param));
  if (run < range.count) {
    warn(Problem::kScatteredCopy, range, mover, " is strided, in runs of ", run * size, " bytes");
  }
  // A core's last copy may be as short as it likes, so each copy judges the one before it.
  if (earlier.empty() || earlier.back().mover.core != mover.core) return;
  const Access& last = earlier.back();
  if ((last.end - last.first) * size < kSmallCopyBytes) {
    warn(Problem::kSmallCopy, {range.param, range.position, last.first, last.end - last.first},
         last.mover, " moves under ", kSmallCopyBytes, " bytes, and is not a tail");
  }
}

void GlobalMemory::Read(const GlobalRange& range, std::byte* to) {
  LayoutOf(range.position).Gather(StreamOf(range.param), range.first, range.count, to);
}

void GlobalMemory::Write(const GlobalRange& range, const std::byte* from) {
  LayoutOf(range.position).Scatter(StreamOf(range.param), range.first, range.count, from);
}

void GlobalMemory::CheckCoverage() {
  for (size_t position = 0; position < PositionCount(call_); ++position) {
    for (const Stream& stream : streams_) {
      const History& history = histories_[HistoryIndex(stream, position)];
      if (stream.writes) CheckWrites(stream.param, position, history.writes);
      CheckReads(stream.param, position, history.reads);
    }
  }
}

void GlobalMemory::CheckWrites(int param, size_t position, std::vector<Access> writes) {
  SortByFirst(writes);
  const int64_t size = call_.tensor(param, position).size;
  const Access* previous = nullptr;
  const auto check_up_to = [&](int64_t next) {
    const int64_t reached = previous != nullptr ? previous->end : 0;
    if (next <= reached) return;
    const GlobalRange gap{param, position, reached, next - reached};
    findings_.Stop(
        Problem::kNeverCovered,
        previous != nullptr ? previous->mover.At(BytesOf(gap)) : Place{.bytes = BytesOf(gap)},
        Concat("no core writes ", Describe(gap),
               previous != nullptr ? ", which follow this tile" : ""));
  };
  for (const Access& write : writes) {
    check_up_to(write.first);
    if (previous != nullptr && write.first < previous->end) {
      const GlobalRange twice{param, position, write.first,
                              std::min(write.end, previous->end) - write.first};
      findings_.Stop(Problem::kCoveredTwice, write.mover.At(BytesOf(twice)),
                     Concat(Describe(twice), " are also written by core ", previous->mover.core,
                            ", tile ", previous->mover.tile));
    }
    previous = &write;
  }
  check_up_to(size);
}

void GlobalMemory::CheckReads(int param, size_t position, std::vector<Access> reads) {
  SortByFirst(reads);
  int64_t reached = 0;
  for (const Access& read : reads) {
    if (read.first < reached) {
      const GlobalRange again{param, position, read.first,
                              std::min(read.end, reached) - read.first};
      findings_.Warn(Problem::kRepeatedCopy, [&] {
        return std::pair(read.mover.At(BytesOf(again)),
                         Concat(Describe(again), " are copied in more than once"));
      });
    }
    reached = std::max(reached, read.end);
  }
}

std::map<int64_t, std::vector<GlobalMemory::Stored>> GlobalMemory::StoresByCore() const {
  const Stream& output = streams_.first_written();
  std::map<int64_t, std::vector<Stored>> stores;
  int64_t base = 0;
  for (size_t position = 0; position < PositionCount(call_); ++position) {
    for (const Access& write : histories_[HistoryIndex(output, position)].writes) {
      stores[write.mover.core].push_back({base + write.first, base + write.end, write.mover.tile});
    }
    base += call_.tensor(output.param, position).size;
  }
  return stores;
}

}  // namespace opsnn::sim
