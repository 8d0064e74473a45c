// Adds into a table at the places that indices give. Every sum is taken by one thread, in the
// order of the indices, in fp32, float64 or int64, and is rounded once.
#include "backend/cpu/movement/index_loops.h"
#include "backend/cpu/movement/index_task.h"
#include "backend/cpu/movement/kernels.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

using enum Indexing::Operand;
using Offsets = Indexing::Walk::Offsets;

constexpr int64_t kStretch = 1024;
constexpr int64_t kWidestSum = 8;
constexpr int64_t kWideRow = 256;

DType SumTypeOf(DType dtype) {
  return dtype == kFloat64 ? kFloat64 : IsFloat(dtype) ? kFloat32 : kInt64;
}

bool HasLongRows(const Indexing& at) { return at.LanesAreInner() && at.lanes[0].size >= 16; }

// Integers are added without a sign, so that they wrap.
template <class Visit>
void WithSumType(DType dtype, const Visit& visit) {
  dtype == kFloat32 ? visit(float{}) : dtype == kFloat64 ? visit(double{}) : visit(uint64_t{});
}

// Term k goes to row indices[k] - first_row of `sums`, if it has that row, and to column k.
template <class T, class I>
[[gnu::noinline]] void AddEach(const std::byte* terms, IndexRun<I> given_indices, int64_t count,
                               const Target& sums, int64_t first_row, uint64_t rows) {
  constexpr int64_t kSize = sizeof(T);
  const auto add = [=, data = sums.data](IndexRun<I> indices, int64_t pitch, int64_t stride) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k) {
      const int64_t row = indices[k] - first_row;
      if (static_cast<uint64_t>(row) >= rows) [[unlikely]]
        continue;
      std::byte* const sum = data + (row * pitch + k * stride) * kSize;
      StoreUnaligned(sum, LoadUnaligned<T>(sum) + LoadUnaligned<T>(terms + k * kSize));
    }
  };
  const bool plain = given_indices.stride == 1 && sums.pitch == 1 && sums.stride == 0;
  plain ? add({given_indices.data, 1}, 1, 0) : add(given_indices, sums.pitch, sums.stride);
}

// One thread's means of getting terms in and sums out.
class Adder {
 public:
  Adder(const Settings& settings, const Indexing& at, int64_t bytes_written)
      : cached(settings),
        out(settings, bytes_written),
        type(SumTypeOf(at.dense.dtype)),
        at_(at),
        add_(IndexLoopsFor(settings.isa).add) {}

  // At most kStretch terms, contiguous and of the sums' type. Valid until the next call.
  const std::byte* Terms(int64_t offset, int64_t stride, int64_t count) {
    const std::byte* data = ElementAt(at_.dense, offset);
    if (stride == 1 && at_.dense.dtype == type) return data;
    cached.Copy({data, at_.dense.dtype, stride}, {staged_, type}, 1, count);
    return staged_;
  }

  void AddRow(int64_t offset, int64_t stride, int64_t count, std::byte* sums) {
    if (stride == 1 && at_.dense.dtype == kBfloat16) {
      return add_(kBfloat16, ElementAt(at_.dense, offset), sums, count);
    }
    add_(type, Terms(offset, stride, count), sums, count);
  }

  // From packed sums, which it may change.
  void Store(std::byte* sums, const Target& to, int64_t rows, int64_t columns) {
    // Integers wrap, and booleans saturate, in their own dtype before they take the output's.
    const DType own = at_.dense.dtype;
    if (!IsFloat(own) && own != to.dtype) {
      for (int64_t done = 0; done < rows * columns; done += kStretch) {
        const int64_t count = std::min(kStretch, rows * columns - done);
        cached.Copy({sums + done * SizeOf(type), type}, {staged_, own}, 1, count);
        cached.Copy({staged_, own}, {sums + done * SizeOf(type), type}, 1, count);
      }
    }
    if (columns == 1) return out.Copy({sums, type}, {to.data, to.dtype, to.pitch}, 1, rows);
    out.Copy({sums, type, 1, columns}, to, rows, columns);
  }

  const Mover cached;
  const Mover out;
  const DType type;

 private:
  const Indexing& at_;
  decltype(IndexLoops::add) add_;
  alignas(kCacheLine) std::byte staged_[kStretch * kWidestSum];
};

class SumTask : public IndexTask {
 protected:
  using IndexTask::IndexTask;

  // Whether every element of the table is in some lane.
  static bool Covers(const Indexing& at) {
    return !at.empty() && at.lanes.size() * at.extent == at.table.size;
  }

  void CopyStart(const Indexing& at) const {
    if (at.start == nullptr || at.table.size == 0 || at.start->data() == at.table.data()) return;
    const Move move(Box(at.table, *at.start));
    const int size = SizeOf(at.table.dtype);
    InParallel(SplitEvenly(at.table.size, kCopyBytesPerThread / size, team_), [&](int /*part*/,
                                                                                  int64_t first,
                                                                                  int64_t end) {
      Mover(settings_, at.table.size * size).Copy(move, at.start, at.table, nullptr, first, end);
    });
  }
};

// For indices that pick whole rows. Sorting them brings each row's terms together, so its sum
// stays in L1 and the table is written once.
class SortingTask : public SumTask {
 protected:
  using SumTask::SumTask;

  static constexpr std::string_view kNote =
      "The indices are sorted, and threads take rows with equal work.";

  struct Term {
    int64_t row;
    int64_t offset;  // In the dense tensor.
  };
  using Terms = std::span<const Term>;
  static constexpr int64_t kBytesPerPick = 2 * sizeof(Term);

  // A stable radix sort, a byte at a time.
  static Terms SortedTerms(const ScatterSumProblem& problem, std::byte* scratch) {
    const Indexing& at = problem.at;
    Term* terms = reinterpret_cast<Term*>(scratch);
    Term* spare = terms + at.picks.size();
    size_t count = 0;
    const Offsets& along = at.picks[0].strides;
    at.picks.ForEachRun(0, at.picks.size(), [&](const Offsets& offsets, int64_t, int64_t length) {
      for (int64_t k = 0; k < length; ++k) {
        const int64_t row = IndexAt(at.index, offsets[kIndex] + k * along[kIndex]);
        if (row != problem.ignored_index)
          terms[count++] = {row, offsets[kDense] + k * along[kDense]};
      }
    });
    for (int shift = 0; shift < 64 && (at.extent - 1) >> shift > 0; shift += 8) {
      size_t next[257] = {};
      for (size_t k = 0; k < count; ++k) ++next[(terms[k].row >> shift & 255) + 1];
      for (int digit = 1; digit < 256; ++digit) next[digit] += next[digit - 1];
      for (size_t k = 0; k < count; ++k) spare[next[terms[k].row >> shift & 255]++] = terms[k];
      std::swap(terms, spare);
    }
    return {terms, count};
  }

  static size_t TermsBefore(Terms terms, int64_t row) {
    return std::ranges::lower_bound(terms, row, {}, &Term::row) - terms.begin();
  }

  // If not, the table has its start already, and only rows that have terms are visited.
  static bool WritesEveryRow(const Indexing& at) {
    return at.start == nullptr || (at.start->data() != at.table.data() && Covers(at));
  }

  // A unit is a term to add, or a row that has to be written anyway.
  EvenSplit Split(const Indexing& at, int64_t terms) const {
    if (at.table.size == 0) return {};
    return SplitEvenly(terms + (WritesEveryRow(at) ? at.extent : 0),
                       CeilDiv(kCopyBytesPerThread, at.lanes.size() * SizeOf(at.table.dtype)),
                       team_);
  }

  // The first row with at least `units` before it.
  static int64_t RowAt(const Indexing& at, Terms terms, int64_t units) {
    int64_t low = 0;
    for (int64_t high = at.extent; low < high;) {
      const int64_t row = low + (high - low) / 2;
      if (static_cast<int64_t>(TermsBefore(terms, row)) + (WritesEveryRow(at) ? row : 0) < units) {
        low = row + 1;
      } else {
        high = row;
      }
    }
    return low;
  }

  void SumRows(const ScatterSumProblem& problem, std::byte* scratch) const {
    const Indexing& at = problem.at;
    if (!WritesEveryRow(at)) CopyStart(at);
    const Terms terms = SortedTerms(problem, scratch);
    InParallel(Split(at, std::ssize(terms)), [&](int /*part*/, int64_t first, int64_t end) {
      Adder adder(settings_, at, WritesEveryRow(at) ? at.table.size * SizeOf(at.table.dtype) : 0);
      int64_t row = RowAt(at, terms, first);
      const int64_t end_row = RowAt(at, terms, end);
      for (size_t k = TermsBefore(terms, row); k < terms.size() && terms[k].row < end_row;) {
        size_t count = 1;
        while (k + count < terms.size() && terms[k + count].row == terms[k].row) ++count;
        StartRows(at, adder.out, row, terms[k].row);
        SumRow(problem, adder, terms.subspan(k), count);
        row = terms[k].row + 1;
        k += count;
      }
      StartRows(at, adder.out, row, end_row);
    });
  }

  static void StartRows(const Indexing& at, const Mover& mover, int64_t row, int64_t end_row) {
    static constexpr std::byte kZero[kWidestSum] = {};
    if (row == end_row || !WritesEveryRow(at)) return;
    const Offsets& across = at.lanes[0].strides;
    const int64_t rows = end_row - row;
    at.lanes.ForEachRun(0, at.lanes.size(), [&](const Offsets& offsets, int64_t, int64_t count) {
      const Target to{ElementAt(at.table, offsets[kTable] + row * at.step), at.table.dtype,
                      across[kTable], at.step};
      const Source from = at.start == nullptr
                              ? Source{kZero, to.dtype, 0}
                              : Source{ElementAt(*at.start, offsets[kStart] + row * at.start_step),
                                       at.start->dtype, across[kStart], at.start_step};
      const bool joined = to.pitch == count * to.stride && from.pitch == count * from.stride;
      mover.Copy(from, to, joined ? 1 : rows, joined ? rows * count : count);
    });
  }

  static void MoveInto(double* totals, std::byte* sums, int64_t lanes) {
    for (int64_t i = 0; i < lanes; ++i) totals[i] += LoadUnaligned<float>(sums + i * sizeof(float));
    std::memset(sums, 0, lanes * sizeof(float));
  }

  // Of the first `count` terms. The others are only fetched ahead.
  static void SumRow(const ScatterSumProblem& problem, Adder& adder, Terms terms, size_t count) {
    constexpr int64_t kPrefetchedBytes = 512;
    const Indexing& at = problem.at;
    const Offsets& across = at.lanes[0].strides;
    const int64_t row = terms[0].row;
    alignas(kCacheLine) std::byte sums[kStretch * kWidestSum];
    // A frequent token's row would lose its later terms to a total that has grown large.
    constexpr size_t kMostInFloat = 64;
    double totals[kStretch];
    const auto sum_stretch = [&](const Offsets& offsets, int64_t /*done*/, int64_t lanes) {
      if (at.start != nullptr) {
        adder.cached.Copy({ElementAt(*at.start, offsets[kStart] + row * at.start_step),
                           at.start->dtype, across[kStart]},
                          {sums, adder.type}, 1, lanes);
      } else {
        std::memset(sums, 0, lanes * SizeOf(adder.type));
      }
      const bool is_long = adder.type == kFloat32 && count > kMostInFloat;
      if (is_long) std::fill_n(totals, lanes, 0.0);
      for (size_t k = 0; k < count; ++k) {
        if (is_long && k % kMostInFloat == 0) MoveInto(totals, sums, lanes);
        if (k + 2 < terms.size() && across[kDense] == 1) {
          adder.cached.Prefetch(ElementAt(at.dense, offsets[kDense] + terms[k + 2].offset),
                                std::min(lanes * SizeOf(at.dense.dtype), kPrefetchedBytes));
        }
        adder.AddRow(offsets[kDense] + terms[k].offset, across[kDense], lanes, sums);
      }
      if (is_long) {
        MoveInto(totals, sums, lanes);
        adder.cached.Copy({reinterpret_cast<std::byte*>(totals), kFloat64, 1}, {sums, kFloat32}, 1,
                          lanes);
      }
      if (problem.averages) {
        WithSumType(adder.type, [&](auto zero) {
          using T = decltype(zero);
          for (int64_t i = 0; i < lanes; ++i) {
            std::byte* const sum = sums + i * sizeof(T);
            StoreUnaligned(sum, LoadUnaligned<T>(sum) / static_cast<T>(count));
          }
        });
      }
      const Target to{ElementAt(at.table, offsets[kTable] + row * at.step), at.table.dtype,
                      across[kTable]};
      adder.Store(sums, to, 1, lanes);
    };
    for (int64_t first = 0, lanes = at.lanes.size(); first < lanes; first += kStretch) {
      at.lanes.ForEachRun(first, std::min(kStretch, lanes - first), sum_stretch);
    }
  }
};

class RowSumTask final : public SortingTask {
 public:
  RowSumTask(const Call& call, const Settings& settings) : SortingTask(call, settings) {
    scratch_bytes_ = Lower<ScatterSumProblem>(call).at.picks.size() * kBytesPerPick;
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const ScatterSumProblem problem = Lower<ScatterSumProblem>(call);
    CheckIndices(problem.at);
    if (problem.at.table.size > 0) SumRows(problem, scratch);
  }

  Description Describe(const Call& call) const override {
    const ScatterSumProblem problem = Lower<ScatterSumProblem>(call);
    return DescribeIndexing(problem.at, Split(problem.at, problem.at.picks.size()), kNote);
  }
};

class JointSumTask final : public SortingTask {
 public:
  JointSumTask(const Call& call, const Settings& settings)
      : SortingTask(call, settings), picks_(PlacesOf(Lower<JointScatterProblem>(call).joint)) {
    scratch_bytes_ = picks_ * (kBytesPerPick + SizeOf(kInt64));
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    if (picks_ == 0) return;
    const JointScatterProblem problem = Lower<JointScatterProblem>(call);
    const MergedIndexing merged(problem.joint, problem.dense, scratch + picks_ * kBytesPerPick);
    ResolveIndices(merged);
    AddsInPlace(merged.at()) ? AddInPlace(merged.at()) : SumRows({merged.at()}, scratch);
  }

  // Sorting a few elements costs far more than adding them, but narrow dtypes need it to round
  // once.
  static bool AddsInPlace(const Indexing& at) {
    return !HasLongRows(at) && at.table.dtype == SumTypeOf(at.table.dtype);
  }

  void AddInPlace(const Indexing& at) const {
    const Offsets& along = at.picks[0].strides;
    InParallel(SplitLanes(at, picks_), [&](int /*part*/, int64_t first_lane, int64_t end_lane) {
      Adder adder(settings_, at, 0);
      for (int64_t first = 0; first < picks_; first += kStretch) {
        const auto add_run = [&](const Offsets& pick, int64_t /*done*/, int64_t count) {
          const IndexRun<int64_t> places{ElementAt(at.index, pick[kIndex]), along[kIndex]};
          for (int64_t k = first_lane; k < end_lane; ++k) {
            const Offsets lane = at.lanes.OffsetsOf(k);
            const Target sums{ElementAt(at.table, lane[kTable]), adder.type, 0, at.step};
            const std::byte* terms = adder.Terms(lane[kDense] + pick[kDense], along[kDense], count);
            WithSumType(adder.type, [&](auto zero) {
              AddEach<decltype(zero)>(terms, places, count, sums, 0, at.extent);
            });
          }
        };
        at.picks.ForEachRun(first, std::min(kStretch, picks_ - first), add_run);
      }
    });
  }

  Description Describe(const Call& call) const override {
    const JointScatterProblem problem = Lower<JointScatterProblem>(call);
    if (picks_ == 0) return DescribeIndexing(problem.joint, {}, kNote);
    const MergedIndexing merged(problem.joint, problem.dense, nullptr);
    if (!AddsInPlace(merged.at())) {
      return DescribeIndexing(problem.joint, Split(merged.at(), picks_), kNote);
    }
    return DescribeIndexing(problem.joint, SplitLanes(merged.at(), picks_),
                            "Each thread takes some lanes through all the indices, in order.");
  }

  const int64_t picks_;
};

// For an index per element. The sums are kept in the output if it has their type, or in
// a window of the workspace.
class LaneSumTask final : public SumTask {
 public:
  LaneSumTask(const Call& call, const Settings& settings) : SumTask(call, settings) {
    const ScatterSumProblem problem = Lower<ScatterSumProblem>(call);
    const Indexing& at = problem.at;
    const DType type = SumTypeOf(at.dense.dtype);
    const int64_t neighbours = at.LanesAreInner() ? std::min(at.lanes[0].size, kStretch) : 1;
    split_ = SplitLanes(at, at.picks.size() + at.extent);
    // With terms enough to pay for it, a packed window stays in the cache where wide rows do not.
    const bool packs =
        neighbours >= kWideRow && at.picks.size() >= at.extent && at.extent >= kWideRow;
    in_output_ = at.table.dtype == type && at.dense.dtype == type && !packs;
    window_ = in_output_ ? SumWindow{at.extent, neighbours}
                         : PlanSumWindow(at.extent, at.picks.size(), neighbours);
    if (in_output_ || at.empty()) return;
    window_bytes_ = RoundUp(window_.rows * window_.lanes * SizeOf(type), kCacheLine);
    scratch_bytes_ = window_bytes_ * split_.parts;
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const ScatterSumProblem problem = Lower<ScatterSumProblem>(call);
    const Indexing& at = problem.at;
    CheckIndices(at);
    if (!Covers(at)) CopyStart(at);
    if (at.empty()) return;
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      Adder adder(settings_, at, 0);
      at.lanes.ForEachRun(first, end - first, [&](Offsets offsets, int64_t, int64_t count) {
        for (int64_t lane = 0; lane < count; lane += window_.lanes) {
          const int64_t lanes = std::min(window_.lanes, count - lane);
          for (int64_t row = 0; row < at.extent; row += window_.rows) {
            SumOneWindow(at, adder, offsets, row, lanes, scratch + part * window_bytes_);
          }
          offsets = Advanced(offsets, at.lanes[0].strides, lanes);
        }
      });
    });
  }

  void SumOneWindow(const Indexing& at, Adder& adder, const Offsets& offsets, int64_t first_row,
                    int64_t lanes, std::byte* window) const {
    const Offsets &across = at.lanes[0].strides, &along = at.picks[0].strides;
    const int64_t rows = std::min(window_.rows, at.extent - first_row), picks = at.picks.size();
    const Target out =
        Target{ElementAt(at.table, offsets[kTable]), at.table.dtype, across[kTable], at.step}.At(
            first_row, 0);
    const Source start = Source{ElementAt(*at.start, offsets[kStart]), at.start->dtype,
                                across[kStart], at.start_step}
                             .At(first_row, 0);
    const Target sums = in_output_ ? out : Target{window, adder.type, 1, lanes};
    if (start.data != sums.data && lanes == 1) {
      adder.cached.Copy({start.data, start.dtype, start.pitch}, {sums.data, sums.dtype, sums.pitch},
                        1, rows);
    } else if (start.data != sums.data) {
      adder.cached.Copy(start, sums, rows, lanes);
    }

    // A run of terms goes across the lanes for one pick, or along the picks of the only lane.
    const Offsets& run = lanes > 1 ? across : along;
    const Target picked{sums.data, sums.dtype, lanes > 1 ? sums.stride : 0, sums.pitch};
    for (int64_t pick = 0; pick<picks; pick += lanes> 1 ? 1 : kStretch) {
      const int64_t count = lanes > 1 ? lanes : std::min(kStretch, picks - pick);
      if (lanes > 1 && lanes < kWideRow && pick + 4 < picks) {
        for (const auto& [view, operand] : {std::pair{&at.index, kIndex}, {&at.dense, kDense}}) {
          adder.cached.Prefetch(ElementAt(*view, offsets[operand] + (pick + 4) * along[operand]),
                                across[operand] == 1 ? lanes * SizeOf(view->dtype) : 1);
        }
      }
      const std::byte* terms =
          adder.Terms(offsets[kDense] + pick * along[kDense], run[kDense], count);
      WithIndices(at.index, offsets[kIndex] + pick * along[kIndex], run[kIndex], [&](auto indices) {
        WithSumType(adder.type, [&](auto zero) {
          AddEach<decltype(zero)>(terms, indices, count, picked, first_row, rows);
        });
      });
    }
    if (!in_output_) adder.Store(window, out, rows, lanes);
  }

  Description Describe(const Call& call) const override {
    Description description =
        DescribeIndexing(Lower<ScatterSumProblem>(call).at, split_,
                         "Each thread takes some lanes through all the indices, in order.");
    description.plan.Add("windowRows", window_.rows).Add("windowLanes", window_.lanes);
    return description;
  }

  EvenSplit split_;
  SumWindow window_;
  int64_t window_bytes_ = 0;
  bool in_output_;
};

}  // namespace

std::string WhyNoRowSums(const Call& call, const Settings& /*settings*/) {
  const ScatterSumProblem problem = Lower<ScatterSumProblem>(call);
  const Indexing& at = problem.at;
  if (at.start == nullptr) return "";
  for (int k = 0; k < at.lanes.rank(); ++k) {
    if (at.lanes[k].strides[kIndex] != 0) return "an index does not pick a whole row";
  }
  return HasLongRows(at) ? "" : "rows are short or strided";
}

std::shared_ptr<Task> PlanRowSums(const Call& call, const Settings& settings, Device& device) {
  return Plan<RowSumTask>(call, settings, device);
}

std::shared_ptr<Task> PlanLaneSums(const Call& call, const Settings& settings, Device& device) {
  return Plan<LaneSumTask>(call, settings, device);
}

std::string WhyNoJointSums(const Call& call, const Settings& /*settings*/) {
  return Lower<JointScatterProblem>(call).sums ? "" : "the values replace the table's";
}

std::shared_ptr<Task> PlanJointSums(const Call& call, const Settings& settings, Device& device) {
  return Plan<JointSumTask>(call, settings, device);
}

}  // namespace opsnn::cpu
