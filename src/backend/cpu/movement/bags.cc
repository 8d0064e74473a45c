// Embedding bags. A bag is a row of the result whose terms come sorted, and the gradient is the
// same list of terms turned around.
#include <utility>

#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/movement/sorted_rows.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

int64_t CountOf(const Bags& bags) { return bags.merged.dims[0]; }

// That of the bag after the last is where the last ends.
int64_t OffsetOf(const Bags& bags, int64_t bag) {
  const TensorView& offsets = bags.offsets;
  return bag < offsets.size ? IndexAt(offsets, bag * StepOf(offsets, 0)) : bags.indices.size;
}

// Rows of `from` go to rows of `to`. Only the lanes count, since the terms are listed apart.
ScatterProblem Between(const TensorView& from, const TensorView& to, Merging merging) {
  return {{Indexing::Picks::kSlices, {to, DenseView(kInt64, Shape{0}), from}, 0, ""}, {merging}};
}

// Writes a value to some elements of a vector of int32 or int64, as far as that reaches.
class Notes {
 public:
  explicit Notes(const TensorView& vector)
      : data_(DataOf(vector)),
        size_(vector.size),
        step_(StepOf(vector, 0)),
        is_wide_(vector.dtype == kInt64) {}

  void Put(int64_t k, int64_t value) const {
    if (k >= size_) return;
    is_wide_ ? StoreUnaligned(data_ + k * step_ * 8, value)
             : StoreUnaligned(data_ + k * step_ * 4, static_cast<int32_t>(value));
  }

  void Put(int64_t first, int64_t end, int64_t value) const {
    if (first >= size_) return;
    is_wide_ ? PutAs(first, end, value) : PutAs(first, end, static_cast<int32_t>(value));
  }

 private:
  template <class T>
  void PutAs(int64_t first, int64_t end, T value) const {
    std::byte* const data = data_;
    const int64_t step = step_ * int64_t{sizeof value}, last = std::min(end, size_);
    for (int64_t k = first; k < last; ++k) StoreUnaligned(data + k * step, value);
  }

  std::byte* data_;
  int64_t size_, step_;
  bool is_wide_;
};

class BagsTask : public IndexTask {
 protected:
  BagsTask(const Call& call, const Settings& settings) : IndexTask(call, settings) {}

  // Returns the length of the longest bag, or of the indices after the last if that is more.
  int64_t Check(const Bags& bags) const {
    const int64_t count = bags.offsets.size, total = bags.indices.size;
    int64_t last = 0, longest = 0;
    WithIndices(IndicesAt(bags.offsets, 0, StepOf(bags.offsets, 0)), [&](const auto offsets) {
      for (int64_t k = 0; k < count; ++k) {
        const int64_t offset = offsets[k];
        if (offset < last || offset > (k == 0 ? 0 : total)) {
          Refuse("offsets: expected values that rise from 0 to at most ", total, ", given ",
                 int64_t{offset}, " at position [", int64_t{k}, "]");
        }
        longest = std::max(longest, offset - std::exchange(last, offset));
      }
    });
    CheckIndices("indices", bags.indices, bags.table.dims[0]);
    return std::max(longest, total - last);
  }

  // Calls visit(index, factor) for the terms at some places among the indices.
  template <class Visit>
  static void ForEachTerm(const Bags& bags, int64_t first, int64_t end, const Visit& visit) {
    if (first == end) return;
    const int64_t ignored = bags.ignored_index;
    const TensorView* const weights = bags.weights;
    const std::byte* const factors = weights != nullptr ? weights->data() : nullptr;
    const DType dtype = weights != nullptr ? weights->dtype : kFloat32;
    const int64_t step = weights != nullptr ? StepOf(*weights, 0) * SizeOf(dtype) : 0;
    WithIndices(IndicesAt(bags.indices, 0, StepOf(bags.indices, 0)), [&](const auto indices) {
      for (int64_t k = first; k < end; ++k) {
        if (indices[k] == ignored) continue;
        visit(indices[k], factors == nullptr  ? 1
                          : dtype == kFloat32 ? LoadUnaligned<float>(factors + k * step)
                          : dtype == kBfloat16
                              ? std::bit_cast<float>(
                                    uint32_t{LoadUnaligned<uint16_t>(factors + k * step)} << 16U)
                              : LoadElement(dtype, factors + k * step));
      }
    });
  }
};

class BagTask final : public BagsTask {
 public:
  BagTask(const Call& call, const Settings& settings) : BagsTask(call, settings) {
    scratch_bytes_ = Lower<BagProblem>(call).bags.indices.size * int64_t{sizeof(RowTerm)};
  }

 private:
  // A unit is an index or a bag.
  EvenSplit Split(const Bags& bags) const {
    const int64_t row_bytes = std::min(bags.table.dims[1], kCopyBytesPerThread) * 4 + kCacheLine;
    return SplitEvenly(bags.indices.size + CountOf(bags), CeilDiv(kCopyBytesPerThread, row_bytes),
                       team_);
  }

  // The first with at least so many units before it.
  static int64_t BagAt(const Bags& bags, int64_t units) {
    int64_t low = 0;
    for (int64_t high = CountOf(bags); low < high;) {
      const int64_t bag = low + (high - low) / 2;
      if (OffsetOf(bags, bag) + bag < units) {
        low = bag + 1;
      } else {
        high = bag;
      }
    }
    return low;
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const BagProblem problem = Lower<BagProblem>(call);
    const Bags& bags = problem.bags;
    const int64_t longest = Check(bags);
    const ScatterProblem rows = Between(bags.table, bags.merged, bags.merging);
    const bool is_plain = longest <= kMostTermsAtOnce && NeedsNoList(bags, rows.at);
    InParallel(Split(bags), [&](int /*part*/, int64_t first, int64_t end) {
      is_plain ? SumBags(problem, BagAt(bags, first), BagAt(bags, end))
               : MergeBags(problem, rows, BagAt(bags, first), BagAt(bags, end), scratch);
    });
    // What belongs to no bag.
    const int64_t count = CountOf(bags);
    Notes(problem.bag_of_index)
        .Put(count > 0 ? OffsetOf(bags, count) : 0, INT64_MAX, std::max<int64_t>(count - 1, 0));
    Notes(problem.sizes).Put(count, INT64_MAX, 0);
    if (bags.merging != Merging::kLargest) Notes(problem.winners).Put(count, INT64_MAX, 0);
  }

  // Whether the loop over rows can read the indices and their weights as they are.
  static bool NeedsNoList(const Bags& bags, const Indexing& rows) {
    const TensorView* const weights = bags.weights;
    return bags.merging != Merging::kLargest && bags.ignored_index < 0 && bags.indices.size > 0 &&
           bags.indices.row_major && bags.merged.size > 0 && MergesInRegisters(rows) &&
           (weights == nullptr || (weights->row_major && weights->dtype == bags.table.dtype &&
                                   weights->dtype != kFloat16));
  }

  void SumBags(const BagProblem& problem, int64_t first, int64_t end) const {
    const Bags& bags = problem.bags;
    const RowMerge sum = loops_.bag_sum(bags.table.dtype, bags.indices.dtype);
    const Notes bag_of_index(problem.bag_of_index), sizes(problem.sizes), winners(problem.winners);
    const bool prefetches = settings_.enabled(Switch::kPrefetch);
    const bool averages = bags.merging == Merging::kMean;
    const int64_t size = SizeOf(bags.table.dtype), index_size = SizeOf(bags.indices.dtype);
    const int64_t total = bags.indices.size, out_pitch = StepOf(bags.merged, 0) * size;
    const int64_t given = bags.offsets.size;
    const std::byte* const indices = bags.indices.data();
    const std::byte* const factors = bags.weights != nullptr ? bags.weights->data() : nullptr;
    std::byte* const out = bags.merged.data();
    RowTerms job{
        .dense = bags.table.data(), .width = bags.table.dims[1], .pitch = StepOf(bags.table, 0)};
    WithIndices(IndicesAt(bags.offsets, 0, StepOf(bags.offsets, 0)), [&](const auto offsets) {
      for (int64_t bag = first; bag < end; ++bag) {
        const int64_t start = offsets[bag], stop = bag + 1 < given ? offsets[bag + 1] : total;
        const int64_t count = job.count = stop - start;
        job.known = prefetches ? total - start : count;
        job.result = out + bag * out_pitch;
        job.indices = indices + start * index_size;
        if (factors != nullptr) job.factors = factors + start * size;
        if (averages) job.divisor = static_cast<double>(std::max<int64_t>(count, 1));
        sum(job);
        sizes.Put(bag, count);
        winners.Put(bag, count);
        bag_of_index.Put(start, stop, bag);
      }
    });
  }

  void MergeBags(const BagProblem& problem, const ScatterProblem& rows, int64_t first, int64_t end,
                 std::byte* scratch) const {
    if (first == end) return;
    const Bags& bags = problem.bags;
    const bool adds = bags.merging != Merging::kLargest;
    const int64_t pitch = adds ? StepOf(bags.table, 0) : 1;
    const Notes bag_of_index(problem.bag_of_index), sizes(problem.sizes), winners(problem.winners);
    RowTerm* const terms = reinterpret_cast<RowTerm*>(scratch) + OffsetOf(bags, first);
    RowTerm* next = terms;
    for (int64_t bag = first, start = OffsetOf(bags, first); bag < end; ++bag) {
      const int64_t stop = OffsetOf(bags, bag + 1);
      const RowTerm* const own = next;
      ForEachTerm(bags, start, stop, [&](int64_t index, double factor) {
        *next++ = {bag, index * pitch, factor};
      });
      sizes.Put(bag, next - own);
      if (adds) winners.Put(bag, next - own);
      bag_of_index.Put(std::exchange(start, stop), stop, bag);
    }
    if (bags.merged.size == 0) return;
    if (adds) return MergeRows(settings_, rows, {terms, next}, first, end);
    MergeStager stager(settings_, rows);
    SortedTerms rest(terms, next);
    for (int64_t bag = first; bag < end; ++bag) {
      size_t count = 0;
      while (count < rest.size() && rest[count].row == bag) ++count;
      TakeLargest(problem, stager, bag, rest, count);
      rest = rest.subspan(count);
    }
  }

  // Of the first `count` terms, whose offsets are their indices. The others are only fetched ahead.
  void TakeLargest(const BagProblem& problem, MergeStager& stager, int64_t bag, SortedTerms terms,
                   size_t count) const {
    constexpr size_t kAhead = 8;
    const TensorView &table = problem.bags.table, &out = problem.bags.merged;
    const TensorView& winners = problem.winners;
    const int64_t pitch = StepOf(table, 0), stride = StepOf(table, 1), size = SizeOf(stager.type);
    alignas(kCacheLine) std::byte best[kTermStretchBytes], turns[kTermStretchBytes];
    int64_t indices[kTermStretch];
    for (int64_t lane = 0; lane < out.dims[1]; lane += kTermStretch) {
      const int64_t lanes = std::min(kTermStretch, out.dims[1] - lane);
      const auto offset_of = [&](size_t k) { return terms[k].offset * pitch + lane * stride; };
      std::memset(turns, 0, lanes * size);
      std::memcpy(best, count > 0 ? stager.Terms(offset_of(0), stride, lanes, 1) : turns,
                  lanes * size);
      for (size_t k = 0; k < count; ++k) {
        if (k + kAhead < terms.size() && stride == 1) {
          stager.cached.Prefetch(ElementAt(table, offset_of(k + kAhead)),
                                 std::min<int64_t>(lanes * SizeOf(table.dtype), 512));
        }
        if (k == 0) continue;
        loops_.take_larger(stager.type, stager.Terms(offset_of(k), stride, lanes, 1), lanes, k,
                           best, turns);
      }
      for (int64_t i = 0; i < lanes; ++i) {
        const uint64_t turn = size == 4 ? LoadUnaligned<uint32_t>(turns + i * size)
                                        : LoadUnaligned<uint64_t>(turns + i * size);
        indices[i] = count > 0 ? terms[turn].offset : 0;
      }
      const auto row_of = [&](const TensorView& to) {
        return Target{ElementAt(to, bag * StepOf(to, 0) + lane * StepOf(to, 1)), to.dtype,
                      StepOf(to, 1)};
      };
      stager.Store(best, row_of(out), 1, lanes);
      stager.out.Copy({reinterpret_cast<std::byte*>(indices), kInt64}, row_of(winners), 1, lanes);
    }
  }

  Description Describe(const Call& call) const override {
    return {.notes = {"Threads take runs of bags with equal work."},
            .split = Split(Lower<BagProblem>(call).bags)};
  }
};

class BagGradientTask final : public BagsTask {
 public:
  BagGradientTask(const Call& call, const Settings& settings) : BagsTask(call, settings) {
    scratch_bytes_ =
        2 * Lower<BagGradientProblem>(call).bags.indices.size * int64_t{sizeof(RowTerm)};
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const Bags bags = Lower<BagGradientProblem>(call).bags;
    Check(bags);
    if (bags.table.size == 0) return;
    RowTerm* const listed = reinterpret_cast<RowTerm*>(scratch);
    RowTerm* next = listed;
    for (int64_t bag = 0; bag < CountOf(bags); ++bag) {
      RowTerm* const own = next;
      const int64_t offset = bag * StepOf(bags.merged, 0);
      ForEachTerm(bags, OffsetOf(bags, bag), OffsetOf(bags, bag + 1),
                  [&](int64_t index, double factor) {
                    *next++ = {index, offset, factor};
                  });
      if (bags.merging != Merging::kMean) continue;
      for (RowTerm& term : std::span(own, next)) term.factor = 1 / static_cast<double>(next - own);
    }
    const ScatterProblem rows = Between(bags.merged, bags.table, Merging::kSum);
    const SortedTerms terms = SortByRow(listed, next - listed, rows.at.extent);
    InParallel(SplitRows(rows.at, next - listed, team_), [&](int, int64_t first, int64_t end) {
      MergeRows(settings_, rows, terms, RowAt(rows.at, terms, first), RowAt(rows.at, terms, end));
    });
  }

  Description Describe(const Call& call) const override {
    const Bags bags = Lower<BagGradientProblem>(call).bags;
    const ScatterProblem rows = Between(bags.merged, bags.table, Merging::kSum);
    return {.notes = {"The indices are sorted, and threads take rows with equal work."},
            .split = SplitRows(rows.at, bags.indices.size, team_)};
  }
};

}  // namespace

std::shared_ptr<Task> PlanBags(const Call& call, const Settings& settings, Device& device) {
  return Plan<BagTask>(call, settings, device);
}

std::shared_ptr<Task> PlanBagGradient(const Call& call, const Settings& settings, Device& device) {
  return Plan<BagGradientTask>(call, settings, device);
}

}  // namespace opsnn::cpu
