// Copies out of a table at the places that indices give.
#include "backend/cpu/movement/index_task.h"
#include "backend/cpu/movement/kernels.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

using enum Indexing::Operand;
using Offsets = Indexing::Walk::Offsets;

// Strides count elements.
struct ElementRun {
  std::byte* table;
  int64_t step;
  int64_t table_stride;
  std::byte* dense;
  int64_t dense_stride;
};

template <class T, class I>
[[gnu::noinline]] void MoveEach(const ElementRun& given, IndexRun<I> given_indices, int64_t count) {
  constexpr int64_t kSize = sizeof(T);
  const auto move = [count](const ElementRun run, const IndexRun<I> indices) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k) {
      std::byte* const picked = run.table + (indices[k] * run.step + k * run.table_stride) * kSize;
      std::byte* const own = run.dense + k * run.dense_stride * kSize;
      StoreUnaligned(own, LoadUnaligned<T>(picked));
    }
  };
  if (given.step == 1 && given.table_stride == 0 && given.dense_stride == 1 &&
      given_indices.stride == 1) {
    return move({given.table, 1, 0, given.dense, 1}, {given_indices.data, 1});
  }
  move(given, given_indices);
}

// One element at a time, from the table to a run of the dense tensor. `along` has the strides
// of the run.
void MoveElements(const Indexing& at, const Offsets& offsets, const Offsets& along,
                  std::byte* dense, int64_t dense_stride, int64_t count) {
  const ElementRun run{ElementAt(at.table, offsets[kTable]), at.step, along[kTable], dense,
                       dense_stride};
  WithIndices(IndicesAt(at.index, offsets[kIndex], along[kIndex]), [&](auto indices) {
    const int size = SizeOf(at.table.dtype);
    if (size == 4) return MoveEach<uint32_t>(run, indices, count);
    if (size == 2) return MoveEach<uint16_t>(run, indices, count);
    size == 1 ? MoveEach<uint8_t>(run, indices, count) : MoveEach<uint64_t>(run, indices, count);
  });
}

class GatherTask : public IndexTask {
 public:
  GatherTask(const Call& call, const Settings& settings) : IndexTask(call, settings) {}

 protected:
  static constexpr std::string_view kNote = "Threads take even runs of the output's elements.";

  EvenSplit Split(const TensorView& dense) const {
    return SplitEvenly(dense.size, kCopyBytesPerThread / SizeOf(dense.dtype), team_);
  }

  void Gather(const Indexing& at) const {
    Indexing::Walk axes;
    for (const Indexing::Walk* walk : {&at.lanes, &at.picks}) {
      for (int k = 0; k < walk->rank(); ++k) axes.Add((*walk)[k].size, (*walk)[k].strides);
    }
    axes.SortBy(kDense);
    axes.Merge();
    const Sheets<4> sheets(axes);
    InParallel(Split(at.dense), [&](int /*part*/, int64_t first, int64_t end) {
      const Mover mover(settings_, at.dense.size * SizeOf(at.dense.dtype));
      const bool whole_rows = sheets.across().strides[kIndex] == 0;
      sheets.ForEach(first, end, [&](const Offsets& offsets, int64_t rows, int64_t columns) {
        (whole_rows ? GatherRows : GatherElements)(at, sheets, mover, offsets, rows, columns);
      });
    });
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const GatherProblem problem = Lower<GatherProblem>(call);
    CheckIndices(problem.at);
    if (!problem.at.empty()) Gather(problem.at);
  }

  static void GatherRows(const Indexing& at, const Sheets<4>& sheets, const Mover& mover,
                         const Offsets& offsets, int64_t rows, int64_t columns) {
    const Offsets &across = sheets.across().strides, &down = sheets.down().strides;
    const Target out{ElementAt(at.dense, offsets[kDense]), at.dense.dtype, across[kDense],
                     down[kDense]};
    const Source table{ElementAt(at.table, offsets[kTable]), at.table.dtype, across[kTable]};
    const int64_t size = SizeOf(table.dtype), step = at.step * size, pitch = down[kTable] * size;
    constexpr int64_t kBatch = 512;
    int64_t starts[kBatch];
    for (int64_t first = 0; first < rows; first += kBatch) {
      const int64_t count = std::min(kBatch, rows - first);
      WithIndices(IndicesAt(at.index, offsets[kIndex] + first * down[kIndex], down[kIndex]),
                  [&](auto indices) {
                    for (int64_t k = 0; k < count; ++k)
                      starts[k] = indices[k] * step + (first + k) * pitch;
                  });
      mover.Gather(table, starts, out.At(first, 0), count, columns);
    }
  }

  static void GatherElements(const Indexing& at, const Sheets<4>& sheets, const Mover& mover,
                             const Offsets& offsets, int64_t rows, int64_t columns) {
    constexpr int64_t kStretch = 512;
    alignas(kCacheLine) std::byte staged[kStretch * 8];
    const Offsets& across = sheets.across().strides;
    const bool direct = at.table.dtype == at.dense.dtype;
    const int64_t stretch = direct ? columns : kStretch;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t done = 0; done < columns; done += stretch) {
        const Offsets here = Advanced(Advanced(offsets, sheets.down().strides, row), across, done);
        const Target out{ElementAt(at.dense, here[kDense]), at.dense.dtype, across[kDense]};
        const int64_t count = std::min(stretch, columns - done);
        MoveElements(at, here, across, direct ? out.data : staged, direct ? out.stride : 1, count);
        if (!direct) mover.Copy({staged, at.table.dtype}, out, 1, count);
      }
    }
  }

  Description Describe(const Call& call) const override {
    const GatherProblem problem = Lower<GatherProblem>(call);
    return DescribeIndexing(problem.at, Split(problem.at.dense), kNote);
  }
};

class JointGatherTask final : public GatherTask {
 public:
  JointGatherTask(const Call& call, const Settings& settings) : GatherTask(call, settings) {
    const JointGatherProblem problem = Lower<JointGatherProblem>(call);
    scratch_bytes_ =
        BytesToResolve(problem.joint, Merged(problem.joint, problem.dense, nullptr).at);
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const JointGatherProblem problem = Lower<JointGatherProblem>(call);
    const Indexing at = Resolved(problem.joint, problem.dense, true, scratch);
    if (!at.empty()) Gather(at);
  }

  Description Describe(const Call& call) const override {
    const JointGatherProblem problem = Lower<JointGatherProblem>(call);
    const Indexing at = Merged(problem.joint, problem.dense, nullptr).at;
    return DescribeIndexing(at, Split(at.dense), kNote);
  }
};

}  // namespace

std::shared_ptr<Task> PlanGather(const Call& call, const Settings& settings, Device& device) {
  return Plan<GatherTask>(call, settings, device);
}

std::shared_ptr<Task> PlanJointGather(const Call& call, const Settings& settings, Device& device) {
  return Plan<JointGatherTask>(call, settings, device);
}

}  // namespace opsnn::cpu
