#include "backend/sim/global_memory.h"

#include <algorithm>

#include "core/error.h"
#include "engine/strided_copy.h"

namespace opsnn::sim {
namespace {

using Reads = GlobalTensor::Reads;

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

GlobalMemory::GlobalMemory(const Call& call, const GlobalTensors& tensors, int64_t block_bytes,
                           Findings& findings)
    : call_(call),
      tensors_(tensors),
      per_position_(tensors.size() / (tensors.back().position + 1)),
      block_bytes_(block_bytes),
      findings_(findings),
      histories_(tensors.size()) {}

size_t GlobalMemory::IndexOf(const GlobalRange& range) const {
  for (size_t k = 0; k < per_position_; ++k) {
    if (tensors_[k].param == range.param) return range.position * per_position_ + k;
  }
  Refuse("tensor: expected one of this call, given number ", range.param);
}

DType GlobalMemory::DTypeOf(const GlobalRange& range) const { return TensorOf(range).dtype; }

ByteRange GlobalMemory::BytesOf(const GlobalRange& range) const {
  const __int128 size = SizeOf(DTypeOf(range));
  return {Saturate(size * range.first), Saturate(size * range.first + size * range.count)};
}

std::string GlobalMemory::Describe(const GlobalRange& range) const {
  return Concat(
      "elements [", range.first, ", ", Saturate(__int128{range.first} + range.count), ") of ",
      range.param == kWorkspace ? "the workspace"
                                : Concat(ArgumentName{call_.param(range.param), range.position}));
}

void GlobalMemory::Admit(const GlobalRange& range, bool writes, const Mover& mover) {
  const GlobalTensor& tensor = TensorOf(range);
  const int64_t size = tensor.size;
  const auto stop = [&](const auto&... why) {
    findings_.Stop(Problem::kOutOfBounds, mover.At(BytesOf(range)),
                   Concat(writes ? "CopyOut writes " : "CopyIn reads ", Describe(range), why...));
  };
  if (range.first < 0 || range.count < 0 || range.count > size - range.first)
    stop(", which has ", size);
  if (writes ? !tensor.writes : tensor.reads == Reads::kNothing) {
    stop(", which is an ", writes ? "input" : "output");
  }
  if (range.count == 0) return;
  if (range.param == kWorkspace && !writes) CheckWorkspaceRead(range, mover);

  History& history = histories_[IndexOf(range)];
  std::vector<Access>& accesses = writes ? history.writes : history.reads;
  WarnIfSlow(range, accesses, mover);
  accesses.push_back({range.first, range.first + range.count, mover, stage_});
}

// Cores take turns here but not on a card, so only a barrier puts a write before a read.
void GlobalMemory::CheckWorkspaceRead(const GlobalRange& range, const Mover& mover) {
  int64_t settled = 0;
  for (const Access& write : histories_[IndexOf(range)].writes) {
    const int64_t shared =
        std::min(write.end, range.first + range.count) - std::max(write.first, range.first);
    if (write.stage < stage_ && shared > 0) settled += shared;
  }
  if (settled >= range.count) return;
  findings_.Stop(
      Problem::kUninitialised, mover.At(BytesOf(range)),
      Concat("CopyIn reads ", Describe(range), ", which were not all written before a barrier"));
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
  const auto& fastest = TensorOf(range).walk[0];
  const int64_t run = fastest.strides[0] == 1 ? fastest.size : 1;
  if (run < range.count) {
    warn(Problem::kScatteredCopy, range, mover, " is strided, in runs of ", run * size, " bytes");
  }
  // A core's last copy may be as short as it likes, so each copy judges the one before it.
  if (earlier.empty() || earlier.back().mover.core != mover.core || earlier.back().stage != stage_)
    return;
  const Access& last = earlier.back();
  if ((last.end - last.first) * size < kSmallCopyBytes) {
    warn(Problem::kSmallCopy, {range.param, range.position, last.first, last.end - last.first},
         last.mover, " moves under ", kSmallCopyBytes, " bytes, and is not a tail");
  }
}

void GlobalMemory::Read(const GlobalRange& range, std::byte* to) {
  const GlobalTensor& tensor = TensorOf(range);
  const int size = SizeOf(tensor.dtype);
  tensor.walk.ForEachRun(range.first, range.count, [&](auto offsets, int64_t done, int64_t length) {
    CopyElements(size, to + done * size, 1, tensor.data + offsets[0] * size,
                 tensor.walk[0].strides[0], length);
  });
}

void GlobalMemory::Write(const GlobalRange& range, const std::byte* from) {
  const GlobalTensor& tensor = TensorOf(range);
  const int size = SizeOf(tensor.dtype);
  tensor.walk.ForEachRun(range.first, range.count, [&](auto offsets, int64_t done, int64_t length) {
    CopyElements(size, tensor.data + offsets[0] * size, tensor.walk[0].strides[0],
                 from + done * size, 1, length);
  });
}

void GlobalMemory::CheckCoverage() {
  for (size_t k = 0; k < tensors_.size(); ++k) {
    const GlobalTensor& tensor = tensors_[k];
    if (tensor.writes) CheckWrites(tensor, histories_[k].writes);
    if (tensor.reads != Reads::kAnything) CheckReads(tensor, histories_[k].reads);
  }
}

void GlobalMemory::CheckWrites(const GlobalTensor& tensor, std::vector<Access> writes) {
  SortByFirst(writes);
  const int param = tensor.param;
  const size_t position = tensor.position;
  const Access* previous = nullptr;
  const auto check_up_to = [&](int64_t next) {
    const int64_t reached = previous != nullptr ? previous->end : 0;
    if (next <= reached || param == kWorkspace) return;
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
  check_up_to(tensor.size);
}

void GlobalMemory::CheckReads(const GlobalTensor& tensor, std::vector<Access> reads) {
  SortByFirst(reads);
  int64_t reached = 0;
  const auto check_up_to = [&](int64_t next) {
    if (next <= reached || tensor.reads != Reads::kEverything) return;
    const GlobalRange gap{tensor.param, tensor.position, reached, next - reached};
    findings_.Stop(Problem::kNeverCovered, {.bytes = BytesOf(gap)},
                   Concat("no core reads ", Describe(gap)));
  };
  for (const Access& read : reads) {
    check_up_to(read.first);
    if (read.first < reached) {
      const GlobalRange again{tensor.param, tensor.position, read.first,
                              std::min(read.end, reached) - read.first};
      findings_.Warn(Problem::kRepeatedCopy, [&] {
        return std::pair(read.mover.At(BytesOf(again)),
                         Concat(Describe(again), " are copied in more than once"));
      });
    }
    reached = std::max(reached, read.end);
  }
  check_up_to(tensor.size);
}

std::map<int64_t, std::vector<GlobalMemory::Stored>> GlobalMemory::StoresByCore() const {
  const auto output = std::ranges::find_if(tensors_, &GlobalTensor::writes);
  std::map<int64_t, std::vector<Stored>> stores;
  int64_t base = 0;
  for (size_t k = output - tensors_.begin(); k < tensors_.size(); k += per_position_) {
    for (const Access& write : histories_[k].writes) {
      stores[write.mover.core].push_back({base + write.first, base + write.end, write.mover.tile});
    }
    base += tensors_[k].size;
  }
  return stores;
}

}  // namespace opsnn::sim
