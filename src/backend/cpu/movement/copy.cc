// Shares a list of moves among threads.
#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/mover.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"
#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

class CopyTask final : public CpuTask {
 public:
  CopyTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), problem_(Lower<CopyProblem>(call)) {
    std::vector<Move>& moves = problem_.moves;
    if (moves.empty()) return;
    int64_t blocks = 0;
    bool fills = false;
    for (Move& move : moves) {
      const int64_t size = move.sheets.size();
      move.first_block = blocks;
      blocks += CeilDiv(size, kCpuBlockElements);
      bytes_ += size * SizeOf(call.tensors[move.to].dtype);
      fills |= move.from == Move::kNoTensor;
      in_rounds_ |= move.sheets.down().size > 1 || move.sheets.across().strides[Move::kTo] != 1;
      if (bytes_ > kMaxExtentBytes) Refuse("expected at most 2^58 bytes to write, given more");
    }
    in_rounds_ &= moves.size() > 1 && moves.front().to == moves.back().to;
    split_ = in_rounds_ ? SplitIntoRounds(bytes_, std::ssize(moves), team_)
                        : EvenSplit{blocks, SplitEvenly(bytes_, kCopyBytesPerThread, team_).parts};
    if (fills) PrepareValue(call.tensors[moves.front().to].dtype);
  }

 private:
  void PrepareValue(DType dtype) {
    const CopyProblem::Value& value = problem_.value;
    const bool whole = !IsFloat(value.dtype);
    const void* given = whole ? static_cast<const void*>(&value.integer) : &value.number;
    const DType held = !whole ? kFloat64 : value.dtype == kUint64 ? kUint64 : kInt64;
    std::byte between[sizeof value_];
    const Loops& loops = LoopsFor(settings_.isa);
    Convert(loops, {static_cast<const std::byte*>(given), held}, {between, value.as}, 1);
    Convert(loops, {between, value.as}, {value_, dtype}, 1);
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const std::vector<Move>& moves = problem_.moves;
    if (moves.empty()) return;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      const Mover mover(settings_, bytes_);
      const auto copy = [&](const Move& move, int64_t from, int64_t to) {
        const TensorView* source =
            move.from == Move::kNoTensor ? nullptr : &call.tensors[move.from];
        mover.Copy(move, source, call.tensors[move.to], value_, from, to);
      };
      if (in_rounds_) {
        for (int64_t round = first; round < end; ++round) {
          for (const Move& move : moves) copy(move, StartOf(move, round), StartOf(move, round + 1));
        }
        return;
      }
      auto move = std::ranges::upper_bound(moves, first, {}, &Move::first_block) - 1;
      for (; move != moves.end() && move->first_block < end; ++move) {
        copy(*move, std::max<int64_t>(first - move->first_block, 0) * kCpuBlockElements,
             std::min((end - move->first_block) * kCpuBlockElements, move->sheets.size()));
      }
    });
  }

  // At a whole row, unless there are too few.
  int64_t StartOf(const Move& move, int64_t round) const {
    const int64_t size = move.sheets.size(), width = move.sheets.across().size;
    if (round == 0 || round == split_.units) return round == 0 ? 0 : size;
    const int64_t grain = size / width >= 4 * split_.units ? width : 1;
    const auto fraction = static_cast<__int128>(size / grain) * round / split_.units;
    return static_cast<int64_t>(fraction) * grain;
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("moves", problem_.moves.size()).Add("bytes", bytes_);
    description.notes.emplace_back(
        in_rounds_ ? "The moves interleave in memory, so each round takes a share of every one."
                   : "Threads take even runs of blocks of 64 elements, across all the moves.");
    if (StreamsOut(settings_, bytes_)) description.notes.emplace_back("Stores bypass the cache.");
    return description;
  }

  CopyProblem problem_;
  EvenSplit split_;
  int64_t bytes_ = 0;
  bool in_rounds_ = false;
  std::byte value_[8] = {};
};

}  // namespace

std::shared_ptr<Task> PlanCopy(const Call& call, const Settings& settings, Device& device) {
  return Plan<CopyTask>(call, settings, device);
}

}  // namespace opsnn::cpu
