// Attention over a cache. One call may hold prompts and decoding steps, so each sequence goes to
// the method that suits its number of queries.
#include "backend/cpu/caches/attenders.h"
#include "backend/cpu/caches/kernels.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kMostStreamedRows = 8, kMostDividedRows = 48;

// The most queries of a sequence whose keys are streamed.
int64_t StreamedQueries(const CachedAttentionProblem& problem, const Settings& settings) {
  const AttentionInputs& in = problem.attention.in;
  const int64_t lanes = AttentionLoopsFor(settings.isa).fp32.lanes;
  const bool fits = in.features % lanes == 0 && in.value_features % lanes == 0 && in.features > 0 &&
                    problem.rope_keys.features == 0;
  return fits && settings.enabled(Switch::kGemmFewRows) ? kMostStreamedRows / in.group : 0;
}

// Key heads whose rows lie side by side are taken together, so that memory is read in long runs.
int64_t StreamedHeads(const CachedAttentionProblem& problem) {
  constexpr int64_t kLongRunBytes = 2048;
  const AttentionInputs& in = problem.attention.in;
  const auto is_shared = [](const std::optional<Heads>& x) { return !x || x->head_stride == 0; };
  if (!CacheReader::HeadsAdjoin(problem.keys) || !CacheReader::HeadsAdjoin(problem.values) ||
      !is_shared(in.bias) || !is_shared(in.mask) || in.features == 0) {
    return 1;
  }
  const int64_t bytes = in.features * SizeOf(problem.keys.tensors.front().dtype);
  int64_t heads = std::clamp<int64_t>(kLongRunBytes / bytes, 1, in.key_heads);
  while (in.key_heads % heads != 0) --heads;
  return heads;
}

CacheSchedule StreamingSchedule(const CachedAttentionProblem& problem, int64_t queries) {
  AttentionInputs in = problem.attention.in;
  in.queries = std::min(in.queries, queries);
  // With these, a key head's rows are one block and one strip.
  const AttentionTiling tiling(in, /*strip_rows=*/24, /*most_keys=*/128, /*threads=*/1);
  return {in, tiling, StreamedHeads(problem), queries};
}

CacheSchedule PackingSchedule(const CachedAttentionProblem& problem, int threads) {
  AttentionInputs in = problem.attention.in;
  if (problem.packs_queries) in.batch = 1;
  // Lower strips leave out more of what a window hides. Wide heads would not stay in the cache.
  const int64_t width = in.features + problem.rope_keys.features + in.value_features;
  const AttentionTiling tiling(in, /*strip_rows=*/in.window.limits() ? 12 : 24,
                               /*most_keys=*/width <= 384 ? 512
                               : width <= 768             ? 128
                                                          : 64,
                               threads);
  return {in, tiling, 1, kMostDividedRows / tiling.block_heads};
}

// The workspace follows from the shapes and not from the lengths, so a client may keep one for
// all the steps of a generation.
class CachedAttentionTask final : public AttentionTaskBase {
 public:
  CachedAttentionTask(const Call& call, const Settings& settings)
      : AttentionTaskBase(call, settings) {
    const auto problem = Lower<CachedAttentionProblem>(call);
    const AttentionInputs& in = problem.attention.in;
    if (in.batch == 0) return;
    const int64_t streamed = StreamedQueries(problem, settings);
    packing_ = PackingSchedule(problem, team_);
    if (streamed > 0) streaming_ = StreamingSchedule(problem, streamed);
    AddEntries(problem, streamed);

    Room shared, own;
    Measure<PackingAttender>(problem, *packing_, shared, own);
    if (streaming_) Measure<StreamingAttender>(problem, *streaming_, shared, own);
    const double most_work = problem.all_queries() * (in.group + 16.0) * (in.keys + 16.0) *
                             (in.features + in.value_features + 16.0) * in.key_heads;
    threads_ = ThreadsFor(most_work, team_);
    Reserve(shared, threads_, own);
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  static int ThreadsFor(double work, int most) {
    constexpr double kLeastWork = 1 << 17;
    return static_cast<int>(std::clamp<double>(work / kLeastWork, 1, most));
  }

  void AddEntries(const CachedAttentionProblem& problem, int64_t streamed) {
    const AttentionInputs& in = problem.attention.in;
    const int64_t alike = problem.entries_differ() ? 1 : in.batch;
    for (int64_t entry = 0; entry < in.batch; entry += alike) {
      const IndexRange entries{entry, entry + alike};
      const Sequence sequence = problem.SequenceOf(entry);
      const int64_t queries = sequence.queries.size();
      if (queries > 0) (queries <= streamed ? streaming_ : packing_)->Add(in, entries, sequence);
      // Padding is queries without keys.
      if (!problem.packs_queries || entries.end == in.batch) {
        packing_->Add(in, entries, {{sequence.queries.end, in.queries}, {}});
      }
      flops_ += 2.0 * alike * in.heads() * queries * sequence.keys.size() *
                (in.features + problem.rope_keys.features + in.value_features);
    }
    packing_->Cut();
    if (streaming_) streaming_->Cut();
  }

  CacheJob JobOf(const CachedAttentionProblem& problem, const CacheSchedule& schedule,
                 Room& shared) const {
    const int64_t partials = CacheSchedule::MostPartialUnits(problem) * schedule.bundle_heads();
    const int64_t features = problem.attention.in.value_features;
    return {problem, schedule, {partials, schedule.few_rows(), features, shared}, settings_.isa};
  }

  // The methods run one after the other, in the same memory. A merger needs less than either.
  template <class Attender>
  void Measure(const CachedAttentionProblem& problem, const CacheSchedule& schedule,
               Room& most_shared, Room& most_own) const {
    Room shared, own;
    const CacheJob job = JobOf(problem, schedule, shared);
    const Attender sizes(job, own);
    if (shared.bytes() > most_shared.bytes()) most_shared = shared;
    if (own.bytes() > most_own.bytes()) most_own = own;
  }

  EvenSplit SplitOf(const CacheSchedule& schedule) const {
    return SplitEvenly(schedule.units(), 1, ThreadsFor(schedule.work(), threads_));
  }

  template <class Attender>
  void RunAll(const CachedAttentionProblem& problem, const CacheSchedule& schedule,
              std::byte* scratch) const {
    Room shared(scratch);
    const CacheJob job = JobOf(problem, schedule, shared);
    const EvenSplit split = SplitOf(schedule);
    Share(split, scratch, [&](Room& room) { return Attender(job, room); });
    const int64_t merges = std::ssize(schedule.divided()) * schedule.bundle_heads();
    Share(SplitEvenly(merges, 2, split.parts), scratch,
          [&](Room& room) { return PartMerger(job, room); });
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (!packing_) return;
    const auto problem = Lower<CachedAttentionProblem>(call);
    problem.CheckPageTable();
    RunAll<PackingAttender>(problem, *packing_, scratch);
    if (streaming_) RunAll<StreamingAttender>(problem, *streaming_, scratch);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description;
    if (!packing_) return description;
    const bool streams = streaming_ && streaming_->work() > packing_->work();
    description.split = SplitOf(streams ? *streaming_ : *packing_);
    description.plan.Add("packedUnits", packing_->units())
        .Add("streamedUnits", streaming_ ? streaming_->units() : 0)
        .Add("blockKeys", (streams ? streaming_ : packing_)->tiling().block_keys);
    return description;
  }

  std::optional<CacheSchedule> packing_, streaming_;
  int threads_ = 1;
  double flops_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanCachedAttention(const Call& call, const Settings& settings,
                                          Device& device) {
  return Plan<CachedAttentionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
