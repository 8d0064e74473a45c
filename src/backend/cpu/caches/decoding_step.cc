// Moves the inputs of a batch of sequences on to their next tokens. It is a few integers each.
#include "backend/cpu/caches/elements.h"
#include "backend/cpu/caches/kernels.h"
#include "backend/cpu/task.h"
#include "core/error.h"
#include "engine/cache_updates.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class DecodingStepTask final : public CpuTask {
 public:
  DecodingStepTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {}

 private:
  struct Place {
    int64_t position, slot;
  };

  // Where the token of row `row` goes next. Refuses a place that its sequence has no page for.
  static Place NextPlace(const DecodingStepProblem& p, int64_t sequence, int64_t row) {
    const bool drafted = p.drafts != nullptr;
    int64_t position = IntegerIn(drafted ? p.positions : p.lengths, row);
    const bool overflows =
        drafted && (__builtin_add_overflow(position, IntegerIn(*p.accepted, sequence), &position) ||
                    __builtin_add_overflow(position, 1, &position));
    const int64_t index = position / p.page_rows;
    if (overflows || position < 0 || position == INT64_MAX || index >= p.page_table.dims[1]) {
      Refuse(drafted ? "positions" : "lengths", ": expected a next position within ",
             p.page_table.dims[1], " pages of ", p.page_rows, ", given ", position, " for element ",
             row);
    }
    const int64_t page = IntegerIn(p.page_table, sequence, index), pages = INT64_MAX / p.page_rows;
    if (page < 0 || page >= pages) {
      Refuse("blockTable: expected values of at least 0 and below ", pages, ", given ", page,
             " at position [", sequence, ", ", index, "]");
    }
    return {position, page * p.page_rows + position % p.page_rows};
  }

  // The one before the first that is negative, which marks a rejected draft.
  static int64_t LastSampled(const DecodingStepProblem& p, int64_t sequence) {
    int64_t kept = 1;
    while (kept < p.sampled.dims[1] && IntegerIn(p.sampled, sequence, kept) >= 0) ++kept;
    return IntegerIn(p.sampled, sequence, kept - 1);
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<DecodingStepProblem>(call);
    const int64_t each = p.sampled.dims[1], live = p.sampled.size;
    for (int64_t row = 0; row < live; ++row) NextPlace(p, row / each, row);
    for (int64_t row = 0; row < p.tokens.size; ++row) {
      const auto store = [&](const TensorView& to, int64_t x) {
        StoreUnaligned(AddressIn(to, row), x);
      };
      const int64_t sequence = row / each, draft = row % each - 1;
      const Place place = row < live ? NextPlace(p, sequence, row) : Place{0, -1};
      store(p.positions, place.position);
      store(p.slots, place.slot);
      if (row >= live) {
        store(p.tokens, 0);
        continue;
      }
      store(p.tokens, draft < 0 ? LastSampled(p, sequence) : IntegerIn(*p.drafts, sequence, draft));
      store(p.lengths, place.position + 1);
    }
  }

  Description Describe(const Call& /*call*/) const override { return {.split = {1, 1}}; }
};

}  // namespace

std::shared_ptr<Task> PlanDecodingStep(const Call& call, const Settings& settings, Device& device) {
  return Plan<DecodingStepTask>(call, settings, device);
}

}  // namespace opsnn::cpu
