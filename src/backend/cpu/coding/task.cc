// Checks the groups of a CodingProblem, and shares its rows among threads.
#include "backend/cpu/task.h"

#include "backend/cpu/coding/elements.h"
#include "backend/cpu/coding/kernels.h"
#include "backend/cpu/coding/row_coding.h"
#include "core/error.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class CodingTask final : public CpuTask {
 public:
  CodingTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<CodingProblem>(call);
    const int64_t groups = p.groups.index != nullptr ? p.groups.index->size : 0;
    scratch_bytes_ = group_bytes_ = RoundUp(groups * SizeOf(kInt64), kCacheLine);
    if (p.x->size == 0) return;
    columns_ = NeedsWholeRows(p) ? p.width : std::min(p.width, kPieceColumns);
    has_bands_ = p.blocks.rows > 1;
    const int64_t units =
        has_bands_ ? p.rows / p.blocks.matrix_rows * CeilDiv(p.blocks.matrix_rows, p.blocks.rows)
                   : p.rows * CeilDiv(p.width, columns_);
    split_ = SplitEvenly(units, kLeastElements / (p.x->size / units + kRowCost), team_);
    thread_bytes_ = RowCoding::ScratchBytes(p, columns_);
    scratch_bytes_ += thread_bytes_ * split_.parts;
  }

 private:
  static constexpr int64_t kPieceColumns = 16384;
  // Waking a thread takes about as long as this many elements, and starting a row as this many.
  static constexpr int64_t kLeastElements = 16384, kRowCost = 128;

  static bool NeedsWholeRows(const CodingProblem& p) {
    return p.norm.gamma || p.activation.halves_row() || p.coders[0].fit != RowCoder::Fit::kGiven;
  }

  std::span<const int64_t> GroupEnds(const CodingProblem& p, std::byte* room) const {
    const RowGroups& groups = p.groups;
    if (groups.index == nullptr) return {};
    const std::span ends(reinterpret_cast<int64_t*>(room), groups.index->size);
    ReadElements(LoopsFor(settings_.isa), *groups.index, 0, std::ssize(ends), kInt64, room);
    int64_t start = 0;
    for (int64_t& end : ends) {
      const int64_t least = groups.has_counts ? 0 : start, most = least + p.rows - start;
      if (end < least || end > most) {
        Refuse("groupIndex: expected ", groups.has_counts ? "a count" : "an end", " from ", least,
               " to ", most, ", since x has ", p.rows, " rows, given ", end, " at position ",
               &end - ends.data());
      }
      start = end += start - least;
    }
    if (start != p.rows && !groups.may_leave_rows)
      Refuse("groupIndex: expected groups that end at row ", p.rows, ", given ", start);
    return ends;
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<CodingProblem>(call);
    const std::span<const int64_t> ends = GroupEnds(p, scratch);
    const auto zero = [&](const TensorView* out) {
      if (out != nullptr) ZeroElements(LoopsFor(settings_.isa), *out, 0, out->size);
    };
    if (p.x->size == 0) {
      zero(p.norm.rstd);
      for (const RowCoder& coder : p.coders) {
        zero(coder.divisors);
        zero(coder.zeros);
      }
    } else {
      InParallel(split_, [&](int part, int64_t first, int64_t end) {
        RowCoding coding(p, ends, columns_, settings_.isa,
                         scratch + group_bytes_ + part * thread_bytes_);
        for (int64_t unit = first; unit < end; ++unit) RunUnit(p, unit, coding);
      });
    }
    for (const TensorView* out : p.unused) zero(out);
  }

  void RunUnit(const CodingProblem& p, int64_t unit, RowCoding& coding) const {
    if (has_bands_) {
      const RowBlocks& blocks = p.blocks;
      const int64_t bands = CeilDiv(blocks.matrix_rows, blocks.rows);
      const int64_t row = unit % bands * blocks.rows;
      return coding.CodeBand(unit, unit / bands * blocks.matrix_rows + row,
                             std::min(blocks.rows, blocks.matrix_rows - row));
    }
    const int64_t pieces = CeilDiv(p.width, columns_), column = unit % pieces * columns_;
    coding.CodeRow(unit / pieces, column, std::min(columns_, p.width - column));
  }

  Description Describe(const Call& call) const override {
    Description description{.split = split_};
    description.plan.Add("rows", Lower<CodingProblem>(call).rows).Add("columns", columns_);
    return description;
  }

  EvenSplit split_;
  bool has_bands_ = false;
  int64_t columns_ = 0, group_bytes_ = 0, thread_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanCoding(const Call& call, const Settings& settings, Device& device) {
  return Plan<CodingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
