// The prefetching that goes on while the microkernel multiplies. Include inside the target region
// only.
#pragma once

#include "backend/cpu/isa/gemm_pack.h"

namespace opsnn::cpu::OPSNN_ISA {

// NOLINTBEGIN(performance-no-int-to-ptr): a prefetch may point anywhere, which a pointer may not.
HWY_INLINE void PrefetchToLevel2(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Takes the line from any core that has read it. The builtin would need a target attribute on x86.
HWY_INLINE void PrefetchForWriting(uintptr_t address) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
#endif
}
// NOLINTEND(performance-no-int-to-ptr)

// Walks over runs of memory, without a branch.
struct RunWalker {
  HWY_INLINE void Fetch() {
    PrefetchToLevel2(at);
    PrefetchToLevel2(at + second);
    const int64_t at_end = --turns_in_run == 0 ? -1 : 0;
    at += step + (skip & at_end);
    turns_in_run += turns_per_run & at_end;
  }

  uintptr_t at;
  int64_t second = 0, step = 0, skip = 0;  // In bytes.
  int64_t turns_per_run = 0, turns_in_run = 0;
};

// Walks down a tile of the output.
struct RowWalker {
  HWY_INLINE void Fetch() {
    for (int64_t last = bytes - 1; last >= 0; last -= 64) PrefetchForWriting(at + last);
    at += pitch;
    --rows;
  }

  uintptr_t at;
  int64_t pitch, bytes, rows;
};

// Brings a block's `upcoming` memory into the L2 cache: a line in each turn of the microkernel's
// loop, or two if one would not get through it.
class Fetcher {
 public:
  HWY_INLINE Fetcher(std::span<const GemmRuns> upcoming, int64_t turns)
      : next_(upcoming.data()), end_(next_ + upcoming.size()) {
    int64_t lines = 0;
    for (const GemmRuns& runs : upcoming) lines += runs.count * LinesOf(runs);
    pace_ = lines > turns ? 2 : 1;
  }

  // The output is wanted when its tile ends, and most likely lies in no near cache. Each row may
  // lie on another page, and six misses of the TLB at once stall the core: so a tile that has
  // turns enough asks for a row now and then.
  HWY_INLINE void ExpectOutput(const Matrix& out, int64_t rows, int64_t columns, int64_t turns) {
    const int64_t size = out.dtype == kFloat32 ? 4 : 2;
    output_ = {reinterpret_cast<uintptr_t>(out.data), out.row_stride * size, columns * size,
               out.column_stride == 1 ? rows : 0};
    while (output_.rows > 0 && turns < 8 * kTurnsPerRow) output_.Fetch();
  }

  // Calls turn() that many times.
  template <class Turn>
  HWY_INLINE void Beside(int64_t turns, const Turn& turn) {
    while (turns > 0) {
      if (HWY_UNLIKELY(turns_left_ == 0)) StartRuns();
      int64_t count = Least(turns, turns_left_);
      if (output_.rows > 0) {
        output_.Fetch();
        count = Least(count, kTurnsPerRow);
      }
      turns -= count;
      turns_left_ -= count;
      RunWalker walker = runs_;
      do {
        walker.Fetch();
        turn();
      } while (--count > 0);
      runs_.at = walker.at;
      runs_.turns_in_run = walker.turns_in_run;
    }
  }

 private:
  static constexpr int64_t kTurnsPerRow = 4;

  // Exact if every run starts where the first does in its line.
  static HWY_INLINE int64_t LinesOf(const GemmRuns& runs) {
    return (static_cast<int64_t>(reinterpret_cast<uintptr_t>(runs.data) % 64) + runs.bytes + 63) /
           64;
  }

  HWY_INLINE void StartRuns() {
    while (next_ != end_ && (next_->count == 0 || next_->bytes == 0)) ++next_;
    if (next_ == end_) {
      // Asking for a line that is at hand costs less than a second copy of the loop.
      runs_ = {reinterpret_cast<uintptr_t>(this)};
      turns_left_ = INT64_MAX;
      return;
    }
    const GemmRuns& runs = *next_++;
    const int64_t turns = (LinesOf(runs) + pace_ - 1) >> (pace_ - 1), step = 64 * pace_;
    runs_ = {.at = reinterpret_cast<uintptr_t>(runs.data),
             .second = step - 64,
             .step = step,
             .skip = runs.stride - turns * step,
             .turns_per_run = turns,
             .turns_in_run = turns};
    turns_left_ = turns * runs.count;
  }

  const GemmRuns *next_, *end_;
  int64_t pace_, turns_left_ = 0;
  RunWalker runs_{};
  RowWalker output_{};
};

}  // namespace opsnn::cpu::OPSNN_ISA
