// Moves tokens into the pages of a cache, and out of them.
#include "backend/cpu/caches/elements.h"
#include "backend/cpu/caches/kernels.h"
#include "backend/cpu/caches/steering.h"
#include "backend/cpu/convert.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/cache_updates.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// The rows of either side of TokenRows, each as runs of elements. They are as long as strides
// allow.
class RowRuns {
 public:
  explicit RowRuns(const TensorView& view)
      : view_(view), length_(view.dims[3]), step_(StepOf(view, 3)), gap_(StepOf(view, 2)) {
    if (length_ == 1) step_ = gap_;
    if (length_ == 1 || gap_ == length_ * step_) length_ *= view.dims[2];
  }

  // Row (i, j) takes row (from_i, from_j) of `from`.
  void Copy(const Loops& loops, int64_t i, int64_t j, const RowRuns& from, int64_t from_i,
            int64_t from_j) const {
    if (view_.size == 0) return;
    Cursor target{*this, AddressIn(view_, i, j)};
    Cursor source{from, AddressIn(from.view_, from_i, from_j)};
    for (int64_t left = view_.dims[2] * view_.dims[3]; left > 0;) {
      const int64_t count = std::min(length_ - target.done, from.length_ - source.done);
      Convert(loops, {source.Take(count), from.view_.dtype, from.step_},
              {target.Take(count), view_.dtype, step_}, count);
      left -= count;
    }
  }

 private:
  struct Cursor {
    const RowRuns& runs;
    std::byte* row;
    int64_t run = 0, done = 0;

    std::byte* Take(int64_t count) {
      std::byte* const first =
          row + (run * runs.gap_ + done * runs.step_) * SizeOf(runs.view_.dtype);
      if ((done += count) == runs.length_) {
        done = 0;
        ++run;
      }
      return first;
    }
  };

  const TensorView& view_;
  int64_t length_, step_, gap_;
};

EvenSplit SplitTokens(const TokenRows& keys, const TokenRows* values, int threads) {
  constexpr int64_t kLeastElements = 1 << 16;
  const int64_t elements = keys.tokens.size + (values != nullptr ? values->tokens.size : 0);
  const int parts = SplitEvenly(elements, kLeastElements, threads).parts;
  return {parts, parts};
}

class CacheWriteTask final : public CpuTask {
 public:
  CacheWriteTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<CacheWriteProblem>(call);
    split_ = SplitTokens(p.keys, p.values ? &*p.values : nullptr, team_);
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<CacheWriteProblem>(call);
    CheckSlots(p);
    if (p.one != nullptr) StoreElement(p.one->dtype, p.one->data(), 1);
    if (p.slots.size == 0) return;
    // Threads share the slots and not the tokens, so that a repeated slot has one writer.
    constexpr int64_t kNeighbouringSlots = 16;
    InParallel(split_, [&](int part, int64_t /*first*/, int64_t /*end*/) {
      const Loops& loops = LoopsFor(settings_.isa);
      const TokenRows& second = p.values ? *p.values : p.keys;
      const RowRuns keys(p.keys.tokens), key_cache(p.keys.cache);
      const RowRuns values(second.tokens), value_cache(second.cache);
      const int64_t places = p.keys.cache.dims[1];
      for (int64_t entry = 0; entry < p.keys.tokens.dims[0]; ++entry) {
        for (int64_t position = 0; position < p.keys.tokens.dims[1]; ++position) {
          const int64_t given = IntegerIn(p.slots, entry, ColumnOfSlot(p, position));
          const int64_t slot = SlotOf(p, entry, position, given);
          if (slot < 0 || slot / kNeighbouringSlots % split_.parts != part) continue;
          const int64_t page = slot / places, place = slot % places;
          key_cache.Copy(loops, page, place, keys, entry, position);
          if (p.values) value_cache.Copy(loops, page, place, values, entry, position);
        }
      }
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  EvenSplit split_;
};

class CacheReadTask final : public CpuTask {
 public:
  CacheReadTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<CacheReadProblem>(call);
    threads_ = SplitTokens(p.keys, &p.values, team_).parts;
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<CacheReadProblem>(call);
    InParallel(SplitEvenly(CheckSequences(p), 1, threads_), [&](int, int64_t first, int64_t end) {
      const Loops& loops = LoopsFor(settings_.isa);
      const RowRuns keys(p.keys.tokens), key_cache(p.keys.cache);
      const RowRuns values(p.values.tokens), value_cache(p.values.cache);
      const int64_t places = p.keys.cache.dims[1];
      for (int64_t entry = 0, start = 0; start < end; start += LengthOf(p, entry++)) {
        const int64_t stop = std::min(start + LengthOf(p, entry), end);
        for (int64_t token = std::max(start, first); token < stop; ++token) {
          const int64_t index = OffsetOf(p, entry) / places + (token - start) / places;
          const int64_t page = IntegerIn(p.page_table, entry, index);
          keys.Copy(loops, 0, token, key_cache, page, (token - start) % places);
          values.Copy(loops, 0, token, value_cache, page, (token - start) % places);
        }
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    return {.split = {threads_, threads_}};
  }

  int threads_;
};

}  // namespace

std::shared_ptr<Task> PlanCacheWrite(const Call& call, const Settings& settings, Device& device) {
  return Plan<CacheWriteTask>(call, settings, device);
}

std::shared_ptr<Task> PlanCacheRead(const Call& call, const Settings& settings, Device& device) {
  return Plan<CacheReadTask>(call, settings, device);
}

}  // namespace opsnn::cpu
