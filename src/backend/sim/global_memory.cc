#include "backend/sim/global_memory.h"

#include <algorithm>
#include <utility>

#include "core/error.h"

namespace opsnn::sim {
namespace {

using Access = GlobalMemory::Access;
using Coverage = GlobalTensor::Coverage;
using TensorRole = GlobalTensor::Role;

constexpr std::string_view kAccessNames[] = {"CopyIn reads ", "CopyOut writes ",
                                             "CopyOut adds to "};

int64_t Saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, INT64_MIN, INT64_MAX));
}

__int128 EndOf(const Span& span) { return span.first + (__int128{span.count} - 1) * span.step + 1; }

bool HasPicks(const GlobalBox& box) { return std::ranges::any_of(box.spans(), &Span::is_picked); }

// From the number of the box's first element to past its last. Picks may be any of their axis.
ByteRange ElementsOf(const GlobalTensor& tensor, const GlobalBox& box) {
  int64_t first = 0, last = 0;
  const GlobalAxis* axis = tensor.axes.data();
  for (const Span& span : box.spans()) {
    const __int128 size = (axis++)->size();
    first = Saturate(first * size + (span.is_picked ? 0 : span.first));
    last = Saturate(last * size + (span.is_picked ? size : Saturate(EndOf(span))) - 1);
  }
  return {first, Saturate(__int128{last} + 1)};
}

ByteRange InBytes(const GlobalTensor& tensor, ByteRange elements) {
  const __int128 size = SizeOf(tensor.dtype);
  return {Saturate(size * elements.begin), Saturate(size * elements.end)};
}

ByteRange BytesOf(const GlobalTensor& tensor, const GlobalBox& box) {
  return InBytes(tensor, ElementsOf(tensor, box));
}

std::string InWords(const GlobalTensor& tensor, ByteRange elements) {
  return Concat("elements [", elements.begin, ", ", elements.end, ") of ", tensor.name);
}

std::string InWords(const GlobalTensor& tensor, const GlobalBox& box) {
  std::string text;
  for (const Span& span : box.spans()) {
    if (!text.empty()) text += " x ";
    text += span.is_picked ? Concat(span.count, " picks")
                           : Concat("[", span.first, ", ", Saturate(EndOf(span)), ")");
  }
  return Concat("elements ", text, " of ", tensor.name);
}

std::string ShapeInWords(const GlobalTensor& tensor) {
  std::string text;
  for (const GlobalAxis& axis : tensor.axes) text += Concat(text.empty() ? "" : " x ", axis.size());
  return text;
}

// Calls visit(first, end) for each stretch of the tensor's numbering that a box without picks has.
// A workspace is numbered as it lies in memory, where stretches are longest.
template <class Visit>
void ForEachNumberedRun(const GlobalTensor& tensor, const GlobalBox& box, const Visit& visit) {
  struct Axis {
    const Span* span;
    int64_t size, stride;
  } axes[kMostBoxAxes];
  size_t rank = 0;
  for (size_t k = 0; k < tensor.axes.size(); ++k) {
    const GlobalAxis& axis = tensor.axes[k];
    if (axis.size() == 1) continue;
    axes[rank] = {&box.spans()[k], axis.size(), axis[0].strides[0]};
    for (size_t at = rank++; tensor.role == TensorRole::kWorkspace && at > 0; --at) {
      if (axes[at].stride > axes[at - 1].stride) std::swap(axes[at], axes[at - 1]);
    }
  }
  // The axes from `joined` on make one run.
  size_t joined = rank;
  int64_t length = 1, pitch = 1, start = 0;
  for (; joined > 0 && length == pitch; pitch *= axes[--joined].size) {
    const Span& span = *axes[joined - 1].span;
    if (span.step > 1 && span.count > 1) break;
    start = span.first * pitch;
    length *= span.count;
  }
  const auto walk = [&](const auto& self, size_t k, int64_t number) -> void {
    if (k == joined) return visit(number * pitch + start, number * pitch + start + length);
    const Span& span = *axes[k].span;
    for (int64_t i = 0; i < span.count; ++i) self(self, k + 1, number * axes[k].size + span[i]);
  };
  walk(walk, 0, 0);
}

// Whether the two could have been one copy.
bool Continues(const GlobalBox& last, const GlobalBox& next) {
  int moved = 0, continued = 0;
  for (size_t k = 0; k < last.spans().size(); ++k) {
    const Span &a = last.spans()[k], &b = next.spans()[k];
    if (a.first == b.first) continue;
    ++moved;
    if (b.first > a.first && (b.first - a.first) / a.step == a.count) ++continued;
  }
  return moved == 1 && continued == 1;
}

bool IsTail(const GlobalTensor& tensor, const GlobalBox& box) {
  for (size_t k = 0; k < tensor.axes.size(); ++k) {
    const Span& span = box.spans()[k];
    if (span.first > 0 && EndOf(span) == tensor.axes[k].size()) return true;
  }
  return false;
}

// Rows start where the caller put them, so a plan only has a say in where it cuts them.
bool StartsOffBlock(const GlobalTensor& tensor, const GlobalBox& box, int64_t block_bytes) {
  for (size_t k = 0; k < tensor.axes.size(); ++k) {
    const bool is_contiguous = tensor.axes.size() == 1 || tensor.axes[k][0].strides[0] == 1;
    if (is_contiguous && box.spans()[k].first * SizeOf(tensor.dtype) % block_bytes != 0)
      return true;
  }
  return false;
}

template <class Runs>
void SortByFirst(Runs& runs) {
  std::stable_sort(runs.begin(), runs.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
}

}  // namespace

GlobalMemory::GlobalMemory(const GlobalTensors& tensors, const HardwareProfile& profile,
                           Findings& findings)
    : tensors_(tensors), profile_(profile), findings_(findings), histories_(tensors.size()) {
  const bool are_chosen = std::ranges::any_of(tensors, &GlobalTensor::shows_shares);
  int64_t base = 0;
  for (size_t k = 0; k < tensors.size(); ++k) {
    const bool is_result =
        tensors[k].role == TensorRole::kOutput || tensors[k].role == TensorRole::kInOut;
    if (!(are_chosen ? tensors[k].shows_shares : is_result)) continue;
    histories_[k].share_base = base;
    base += tensors[k].size();
    if (!are_chosen) break;
  }
}

const GlobalTensor& GlobalMemory::TensorOf(const GlobalBox& box) const {
  if (box.tensor < 0 || box.tensor >= std::ssize(tensors_)) {
    Refuse("tensor: expected one of this call, given number ", box.tensor);
  }
  const GlobalTensor& tensor = tensors_[box.tensor];
  if (box.spans().size() != tensor.axes.size()) {
    Refuse(tensor.name, ": expected a copy with ", tensor.axes.size(), " axes, given ",
           box.spans().size());
  }
  return tensor;
}

CopyCost GlobalMemory::Admit(const GlobalBox& box, Access access, const Mover& mover) {
  const GlobalTensor& tensor = TensorOf(box);
  if (box.count() == 0) return {};
  if (access != Access::kWrite) CheckSettled(box, access, mover);

  History& history = histories_[box.tensor];
  const CopyCost cost = CostOf(tensor, box, profile_);
  const auto direction = access == Access::kRead ? &Traffic::read : &Traffic::written;
  moved_.*direction += cost.moved_bytes;
  history.asked.*direction += cost.bytes;
  if (access != Access::kRead && history.share_base >= 0) NoteShare(box, mover);
  if (HasPicks(box)) return cost;

  WarnIfSlow(box, access, cost, mover);
  const bool is_judged = access == Access::kRead && tensor.reads != Coverage::kAnything;
  if (!is_judged && access != Access::kWrite) return cost;
  std::vector<Run>& runs = is_judged ? history.reads : history.writes;
  ForEachNumberedRun(tensor, box, [&](int64_t first, int64_t end) {
    runs.push_back({first, end, mover});
    ++runs_recorded_;
  });
  return cost;
}

void GlobalMemory::CheckBounds(const GlobalBox& box, Access access, const Mover& mover) {
  const GlobalTensor& tensor = tensors_[box.tensor];
  const auto stop = [&](const auto&... why) {
    findings_.Stop(Problem::kOutOfBounds, mover.At(BytesOf(tensor, box)),
                   Concat(kAccessNames[static_cast<int>(access)], InWords(tensor, box), why...));
  };
  const GlobalAxis* axis = tensor.axes.data();
  for (const Span& span : box.spans()) {
    const int64_t size = (axis++)->size();
    bool fits = span.count >= 0 && span.step >= 1 && span.before >= 0 && span.after >= 0;
    if (!span.is_picked) {
      fits = fits && span.first >= 0 && (span.count > 0 ? EndOf(span) : span.first) <= size;
    } else if (fits && span.picks != nullptr) {
      fits = std::all_of(span.picks, span.picks + span.count,
                         [=](int64_t pick) { return pick >= 0 && pick < size; });
    }
    if (!fits) stop(", which has ", ShapeInWords(tensor));
  }
  if (access != Access::kRead && tensor.role == TensorRole::kInput) stop(", which is an input");
  if (access == Access::kRead && tensor.role == TensorRole::kOutput &&
      histories_[box.tensor].writes_settled == 0) {
    stop(", which is an output");
  }
}

// Cores take turns here but not on a card, so only a barrier puts a store before a later use.
void GlobalMemory::CheckSettled(const GlobalBox& box, Access access, const Mover& mover) {
  const GlobalTensor& tensor = tensors_[box.tensor];
  if (tensor.role == TensorRole::kInput || tensor.role == TensorRole::kInOut) return;
  const ByteSet& settled = histories_[box.tensor].settled;
  bool all = true;
  if (HasPicks(box)) {
    all = settled.Contains(ElementsOf(tensor, box));
  } else {
    ForEachNumberedRun(tensor, box, [&](int64_t first, int64_t end) {
      all &= settled.Contains({first, end});
    });
  }
  if (all) return;
  findings_.Stop(Problem::kUninitialised, mover.At(BytesOf(tensor, box)),
                 Concat(kAccessNames[static_cast<int>(access)], InWords(tensor, box),
                        ", which were not all written before a barrier"));
}

void GlobalMemory::WarnIfSlow(const GlobalBox& box, Access access, const CopyCost& cost,
                              const Mover& mover) {
  const GlobalTensor& tensor = tensors_[box.tensor];
  const auto warn = [&](Problem problem, const GlobalBox& copy, const Mover& by,
                        const auto&... why) {
    findings_.Warn(problem, [&] {
      return std::pair(by.At(BytesOf(tensor, copy)),
                       Concat("the copy of ", InWords(tensor, copy), why...));
    });
  };
  if (StartsOffBlock(tensor, box, profile_.block_bytes)) {
    warn(Problem::kMisalignedCopy, box, mover, " does not start on a block of ",
         profile_.block_bytes, " bytes");
  }
  if (cost.IsScattered(profile_) && (tensor.axes.size() == 1 || !IsTail(tensor, box))) {
    warn(Problem::kScatteredCopy, box, mover, " is strided, in runs of ",
         static_cast<int64_t>(cost.run_bytes), " bytes");
  }
  // A tail may be as short as it likes, so each copy judges the one before it.
  std::unique_ptr<SmallCopy>& last =
      histories_[box.tensor].last_small[access == Access::kRead ? 0 : 1];
  if (last != nullptr && last->mover.core == mover.core && last->stage == stage_ &&
      Continues(last->box, box)) {
    warn(Problem::kSmallCopy, last->box, last->mover, " moves under ", kSmallCopyBytes,
         " bytes, and is not a tail");
  }
  const bool is_small =
      box.count() < kSmallCopyBytes / SizeOf(tensor.dtype) && !IsTail(tensor, box);
  last = is_small ? std::make_unique<SmallCopy>(SmallCopy{box, mover, stage_}) : nullptr;
}

void GlobalMemory::NoteShare(const GlobalBox& box, const Mover& mover) {
  if (std::exchange(shares_stage_, stage_) != stage_) shares_.clear();
  const int64_t base = histories_[box.tensor].share_base;
  const ByteRange range = ElementsOf(tensors_[box.tensor], box);
  shares_[mover.core].push_back({base + range.begin, base + range.end, box.count(), mover.tile});
}

void GlobalMemory::PassBarrier() {
  ++stage_;
  for (History& history : histories_) {
    for (; history.writes_settled < history.writes.size(); ++history.writes_settled) {
      const Run& write = history.writes[history.writes_settled];
      history.settled.Add({write.first, write.end});
    }
  }
}

void GlobalMemory::CheckCoverage() {
  for (size_t k = 0; k < tensors_.size(); ++k) {
    const GlobalTensor& tensor = tensors_[k];
    if (tensor.role != TensorRole::kInput && tensor.writes != Coverage::kAnything) {
      CheckWrites(tensor, histories_[k].writes);
    }
    if (tensor.reads != Coverage::kAnything) CheckReads(tensor, histories_[k].reads);
  }
}

void GlobalMemory::CheckWrites(const GlobalTensor& tensor, std::vector<Run>& writes) {
  SortByFirst(writes);
  const bool may_have_gaps =
      tensor.role == TensorRole::kWorkspace || tensor.writes == Coverage::kAtMostOnce;
  const Run* previous = nullptr;
  const auto check_up_to = [&](int64_t next) {
    const ByteRange gap{previous != nullptr ? previous->end : 0, next};
    if (gap.end <= gap.begin || may_have_gaps) return;
    const ByteRange bytes = InBytes(tensor, gap);
    findings_.Stop(Problem::kNeverCovered,
                   previous != nullptr ? previous->mover.At(bytes) : Place{.bytes = bytes},
                   Concat("no core writes ", InWords(tensor, gap),
                          previous != nullptr ? ", which follow this tile" : ""));
  };
  for (const Run& write : writes) {
    check_up_to(write.first);
    if (previous != nullptr && write.first < previous->end) {
      const ByteRange twice{write.first, std::min(write.end, previous->end)};
      findings_.Stop(Problem::kCoveredTwice, write.mover.At(InBytes(tensor, twice)),
                     Concat(InWords(tensor, twice), " are also written by core ",
                            previous->mover.core, ", tile ", previous->mover.tile));
    }
    previous = &write;
  }
  check_up_to(tensor.size());
}

void GlobalMemory::CheckReads(const GlobalTensor& tensor, std::vector<Run>& reads) {
  SortByFirst(reads);
  int64_t reached = 0;
  const auto check_up_to = [&](int64_t next) {
    if (next <= reached || tensor.reads == Coverage::kAtMostOnce) return;
    findings_.Stop(Problem::kNeverCovered, {.bytes = InBytes(tensor, {reached, next})},
                   Concat("no core reads ", InWords(tensor, ByteRange{reached, next})));
  };
  for (const Run& read : reads) {
    check_up_to(read.first);
    if (read.first < reached && tensor.reads != Coverage::kAtLeastOnce) {
      const ByteRange again{read.first, std::min(read.end, reached)};
      findings_.Warn(Problem::kRepeatedCopy, [&] {
        return std::pair(read.mover.At(InBytes(tensor, again)),
                         Concat(InWords(tensor, again), " are copied in more than once"));
      });
    }
    reached = std::max(reached, read.end);
  }
  check_up_to(tensor.size());
}

Traffic GlobalMemory::Needed() const {
  Traffic needed;
  for (size_t k = 0; k < tensors_.size(); ++k) {
    const GlobalTensor& tensor = tensors_[k];
    if (tensor.role == TensorRole::kWorkspace || tensor.size() == 0) continue;
    const double all = CostOf(tensor, AllOf(tensor, 0), profile_).bytes;
    const double wanted = static_cast<double>(tensor.needed) * SizeOf(tensor.dtype);
    const Traffic& asked = histories_[k].asked;
    if (tensor.role != TensorRole::kOutput) needed.read += std::min({asked.read, all, wanted});
    needed.written += std::min(asked.written, all);
  }
  return needed;
}

}  // namespace opsnn::sim
