// Binary search without branches. A tile of values takes each step together, so that their loads
// overlap and nothing is mispredicted.
#include <atomic>

#include "backend/cpu/reductions/flat.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "core/unaligned.h"
#include "engine/bisection.h"
#include "engine/indexing.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// It halves as PyTorch does, and so agrees with that even on NaN, or on a sequence out of order.
template <class T, bool kRight>
void Bisect(const std::byte* sequence, int64_t length, const std::byte* x, int64_t count,
            int64_t* starts) {
  int64_t lengths[kFlatTile];
  std::fill_n(starts, count, 0);
  std::fill_n(lengths, count, length);
  const auto step = [&](int64_t i, int64_t middle) {
    const auto bound = LoadUnaligned<T>(sequence + middle * sizeof(T));
    const auto value = LoadUnaligned<T>(x + i * sizeof(T));
    return static_cast<int64_t>(kRight ? !(bound > value) : !(bound >= value));
  };
  // Every range has `shortest` elements or one more.
  for (int64_t shortest = length; shortest > 0; shortest = (shortest - 1) / 2) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t half = lengths[i] >> 1, after = step(i, starts[i] + half);
      starts[i] += (half + 1) & -after;
      lengths[i] = (lengths[i] - after) >> 1;
    }
  }
  for (int64_t i = 0; length > 0 && i < count; ++i) {
    starts[i] += lengths[i] & step(i, std::min(starts[i], length - 1));
  }
}

using Bisector = decltype(Bisect<float, true>);

template <class T>
Bisector* BisectorOf(bool right) {
  return right ? Bisect<T, true> : Bisect<T, false>;
}

class BisectionTask final : public CpuTask {
 public:
  BisectionTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), loops_(LoopsFor(settings.isa)) {
    const auto problem = Lower<Bisection>(call);
    const TensorView& sequences = problem.sequences;
    lane_ = LaneOf(problem.dtype);
    length_ = sequences.dims[sequences.rank - 1];
    split_ = SplitEvenly(problem.out.size, kLeastValuesPerThread, team_);
    const bool is_ready = sequences.row_major && sequences.dtype == lane_;
    probes_ = problem.sorter == nullptr && !is_ready &&
              problem.out.size < sequences.size / kCopiesPerProbingSearch;
    copies_ = problem.sorter != nullptr || !(is_ready || probes_);
    if (copies_)
      scratch_bytes_ = WorkspaceFor(sequences.size, SizeOf(lane_), call.param(0).name, sequences);
  }

 private:
  static constexpr int64_t kLeastValuesPerThread = 2048;
  static constexpr int64_t kTile = 256;
  // So many elements are copied in the time of one search that converts only those that it meets.
  static constexpr int64_t kCopiesPerProbingSearch = 1024;

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<Bisection>(call);
    if (copies_) CopySequences(problem, scratch);
    if (problem.out.size == 0) return;
    const std::byte* const sequences = copies_ ? scratch : DataOf(problem.sequences);
    const auto bisect = lane_ == kInt64     ? BisectorOf<int64_t>(problem.right)
                        : lane_ == kFloat32 ? BisectorOf<float>(problem.right)
                                            : BisectorOf<double>(problem.right);
    Call::Argument number = problem.x == nullptr ? *problem.number : Call::Argument{};
    const TensorView lone = IsFloat(number.scalar_dtype) ? DenseView(kFloat64, {}, &number.number)
                                                         : DenseView(kInt64, {}, &number.integer);
    const TensorView& values = problem.x != nullptr ? *problem.x : lone;
    const Flat x(values, loops_), out(problem.out, loops_);
    const int64_t row = problem.sequences.rank == 1 ? values.size : values.dims[values.rank - 1];
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      alignas(kCacheLine) std::byte room[kTile * 8];
      int64_t places[kTile];
      for (int64_t at = first, count = 0; at < end; at += count) {
        count = std::min({kTile, end - at, row - at % row});
        x.Read(at, count, problem.dtype, {room, lane_});
        const int64_t start = at / row * length_, size = SizeOf(lane_);
        for (int64_t i = 0; probes_ && i < count; ++i) {
          places[i] = Probe(problem, start, room + i * size, bisect);
        }
        if (!probes_) bisect(sequences + start * size, length_, room, count, places);
        out.Write(at, count, SourceOf(places, kInt64));
      }
    });
  }

  int64_t Probe(const Bisection& problem, int64_t start, const std::byte* value,
                Bisector* bisect) const {
    const Flat sequences(problem.sequences, loops_);
    int64_t place = 0;
    for (int64_t length = length_, after = 0; length > 0; length = (length - after) / 2) {
      std::byte bound[8];
      sequences.Read(start + place + length / 2, 1, problem.dtype, {bound, lane_});
      bisect(bound, 1, value, 1, &after);
      place += after * (length / 2 + 1);
    }
    return place;
  }

  // Dense, sorted and in the lanes' dtype.
  void CopySequences(const Bisection& problem, std::byte* to) const {
    const Flat sequences(problem.sequences, loops_);
    const Flat sorter(problem.sorter != nullptr ? *problem.sorter : problem.sequences, loops_);
    std::atomic<bool> valid = true;
    const EvenSplit split = SplitEvenly(problem.sequences.size, 16 * kFlatTile, team_);
    InParallel(split, [&](int /*part*/, int64_t first, int64_t end) {
      const auto from = [&](int64_t at) {
        return cpu::Run<std::byte>{to + at * SizeOf(lane_), lane_};
      };
      if (problem.sorter == nullptr)
        return sequences.Read(first, end - first, problem.dtype, from(first));
      alignas(kCacheLine) std::byte picked[kFlatTile * 8];
      int64_t places[kFlatTile];
      for (int64_t at = first, count = 0; at < end; at += count) {
        count = std::min({kFlatTile, end - at, length_ - at % length_});
        sorter.Read(at, count, kInt64, RunOf(places, kInt64));
        for (int64_t& place : std::span(places, count)) {
          if (place < 0 || place >= length_) valid = false, place = 0;
          place += at - at % length_;
        }
        sequences.Pick(places, count, picked);
        ConvertVia(loops_, {picked, sequences.dtype()}, problem.dtype, from(at), count);
      }
    });
    if (!valid) RefuseIndex("sorter", *problem.sorter, 0, length_);
  }

  Description Describe(const Call& /*call*/) const override {
    return {
        Json::Object().Add("sequenceLength", length_).Add("tile", kTile),
        {copies_ ? "The sequences are copied first." : "The sequences are read where they lie."},
        split_};
  }

  const Loops& loops_;
  DType lane_;
  int64_t length_;
  bool probes_;
  bool copies_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanBisection(const Call& call, const Settings& settings, Device& device) {
  return Plan<BisectionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
