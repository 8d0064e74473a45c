#include "backend/cpu/programs/runner.h"

#include <climits>
#include <cstring>

#include "backend/cpu/mover.h"
#include "backend/cpu/programs/assembler.h"
#include "core/shape.h"

namespace opsnn::cpu {
namespace {

// The tiles of all tensors together stay well inside L1, and small on the stack.
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kMostTileElements = 1024;
constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

// Shorter rows do not repay the tile that brings their streamed stores to a cache line.
constexpr int64_t kLeastColumnsToAlign = 4096;

// Hardware prefetchers stop at page boundaries and lose track of many streams. Where short rows
// have gaps between them, what comes next lies some rows down.
Place Ahead(Place place, int64_t blocks) {
  constexpr int64_t kAhead = 2048;
  const int64_t row = blocks * place.block_step;
  const bool down = row <= 4 * kAhead && place.pass_step > row + kCacheLine;
  place.data += down ? CeilDiv(kAhead, row) * place.pass_step : kAhead;
  return place;
}

alignas(kCacheLine) constexpr std::byte kZeros[kCacheLine] = {};

struct Rectangle {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

}  // namespace

struct ProgramRunner::Code : Assembly {
  Code(const PointwiseProgram& program, std::span<const ProgramLane> given, Isa isa)
      : Assembly(Assemble(program, given, isa)),
        loops(ProgramLoopsFor(isa)),
        mover(Settings{.isa = isa}),
        inputs(program.input_count),
        tensors(static_cast<int>(given.size())),
        tile(std::min<int64_t>(std::bit_floor(kTileBytes / sizeof(float) / given.size()),
                               kMostTileElements)) {
    for (int t = 0; t < tensors; ++t) {
      lanes[t] = given[t];
      if (t < inputs && lanes[t].stride == 0) {
        broadcast |= 1U << t;
      } else if (lanes[t].stride != 1 || lanes[t].dtype != dtypes[t]) {
        tiled |= 1U << t;
      }
    }
  }

  const ProgramLoops& loops;
  Mover mover;
  int inputs;
  int tensors;
  int64_t tile;  // In elements.
  ProgramLane lanes[kMaxProgramTensors];
  uint32_t broadcast = 0;
  uint32_t tiled = 0;  // The tensors that instructions cannot take where they lie.
};

// One call of Run. Whatever does not make whole blocks is packed into tiles and goes through the
// same instructions: there is no scalar tail whose arithmetic could differ.
class ProgramRunner::Execution {
 public:
  // `scratch` has room for the tiles, the spill slots and the list of places.
  Execution(const Code& code, std::span<const ProgramRows> tensors, ProgramTraffic traffic,
            std::byte* scratch)
      : code_(code),
        tensors_(tensors),
        block_(code.loops.block),
        strip_(code.loops.strip),
        tiles_(scratch),
        prefetch_(traffic.prefetch),
        tiled_(code.tiled),
        list_(reinterpret_cast<Place*>(SpillSlot(code.spill_slots))) {
    for (int t = code.inputs; t < code.tensors; ++t) {
      if (code.read_later[t] != 0 && IsAmong(t, code.read_later[t])) tiled_ |= 1U << t;
      // The lines of an input are fetched anyway.
      if (traffic.streaming && !IsAmong(t, (1U << code.inputs) - 1)) streamed_ |= 1U << t;
    }
  }

  static size_t ScratchBytes(const Code& code) {
    return (code.tensors * code.tile + code.spill_slots * code.loops.block) * sizeof(float) +
           (code.places.size() + code.tensors) * sizeof(Place);
  }

  void Run(int64_t rows, int64_t columns) {
    if (tiled_ != 0 || columns < strip_) return RunInTiles({0, 0, rows, columns});
    const int64_t head = columns >= kLeastColumnsToAlign ? ColumnsBeforeLine() : 0;
    const int64_t blocks_end = columns - ((columns - head) & (block_ - 1));
    const int64_t strips_end = columns - ((columns - head) & (strip_ - 1));
    // A last strip that overlaps the one before computes some elements twice, from the same inputs.
    const int64_t end = strips_end < columns && !WritesAnInput() ? columns : strips_end;
    // The parts of a band find in the cache the lines that they share.
    const bool one_part = head == 0 && (blocks_end == 0 ? strips_end : blocks_end) == columns;
    const int64_t band = one_part && code_.broadcast == 0 ? rows : code_.tile / kLineFloats;
    for (int64_t row = 0; row < rows; row += band) {
      const int64_t height = std::min(band, rows - row), whole = height & -StripsInBlock();
      for (const int t : ParamsIn(code_.broadcast)) Spread(t, row, height, kLineFloats);
      SweepAlong({row, head, height, blocks_end - head});
      SweepDown({row, blocks_end, whole, strips_end - blocks_end});
      if (end > strips_end) SweepDown({row, end - strip_, whole, strip_});
      RunInTiles({row + whole, blocks_end, height - whole, end - blocks_end});
      RunInTiles({row, end, height, columns - end});
      RunInTiles({row, 0, height, head});
    }
  }

 private:
  bool IsAmong(int output, uint32_t inputs) const {
    for (const int input : ParamsIn(inputs)) {
      if (tensors_[input].data == tensors_[output].data) return true;
    }
    return false;
  }

  bool WritesAnInput() const {
    for (int t = code_.inputs; t < code_.tensors; ++t) {
      if (IsAmong(t, (1U << code_.inputs) - 1)) return true;
    }
    return false;
  }

  int64_t ColumnsBeforeLine() const {
    if (streamed_ == 0) return 0;
    const int t = std::countr_zero(streamed_);
    return -reinterpret_cast<uintptr_t>(tensors_[t].data) % kCacheLine / SizeOf(code_.dtypes[t]);
  }

  int64_t StripsInBlock() const { return block_ >> std::countr_zero<uint64_t>(strip_); }
  bool IsBroadcast(int t) const { return (code_.broadcast >> t & 1U) != 0; }
  std::byte* TileOf(int t) const { return tiles_ + t * code_.tile * sizeof(float); }

  std::byte* SpillSlot(int slot) const {
    return TileOf(code_.tensors) + slot * block_ * sizeof(float);
  }

  std::byte* Address(int t, const Rectangle& part) const {
    const ProgramLane& lane = code_.lanes[t];
    return tensors_[t].data + part.row * tensors_[t].pitch +
           part.column * lane.stride * SizeOf(lane.dtype);
  }

  Place Along(int t, std::byte* data, int64_t pitch) const {
    const int size = SizeOf(code_.dtypes[t]);
    return {data, strip_ * size, block_ * size, pitch};
  }

  // With the tensors at places_.
  void Sweep(int64_t passes, int64_t blocks, uint32_t prefetched = 0) {
    Place* next = list_;
    for (const int number : code_.places) {
      const int slot = number - code_.tensors - 1;
      *next++ = slot >= 0    ? Place{SpillSlot(slot), strip_ * SizeOf(kFloat32)}
                : slot == -1 ? Place{const_cast<std::byte*>(kZeros)}
                             : places_[number];
    }
    for (const int t : ParamsIn(prefetched)) *next++ = Ahead(places_[t], blocks);
    const size_t more = next - list_ - code_.places.size();
    code_.sweep({code_.instructions.data(), {list_, next}, more, passes, blocks});
  }

  // Whole blocks of each row. The tensors in `tiled` are in their tiles, and a line of its tile
  // stands for each row of a broadcast.
  void SweepAlong(const Rectangle& part, uint32_t tiled = 0) {
    if (part.columns == 0) return;
    uint32_t prefetched = 0;
    for (int t = 0; t < code_.tensors; ++t) {
      Place& place = places_[t];
      if (IsBroadcast(t)) {
        place = {.data = TileOf(t), .pass_step = kCacheLine};
      } else if ((tiled >> t & 1U) != 0) {
        place = Along(t, TileOf(t), part.columns * SizeOf(code_.dtypes[t]));
      } else {
        place = Along(t, Address(t, part), part.rows > 1 ? tensors_[t].pitch : 0);
        const auto misalignment = reinterpret_cast<uintptr_t>(place.data) | place.pass_step;
        place.streaming = (streamed_ >> t & 1U) != 0 && misalignment % kCacheLine == 0;
        const bool repeats = part.rows > 1 && place.pass_step == 0;
        if (prefetch_ && !place.streaming && !repeats) prefetched |= 1U << t;
      }
    }
    Sweep(part.rows, part.columns >> std::countr_zero<uint64_t>(block_), prefetched);
  }

  // Whole strips of each row, with a block across as many rows as it has strips.
  void SweepDown(const Rectangle& part) {
    if (part.rows == 0 || part.columns == 0) return;
    const int64_t groups = part.rows >> std::countr_zero<uint64_t>(StripsInBlock());
    const int64_t strips = part.columns >> std::countr_zero<uint64_t>(strip_);
    for (int t = 0; t < code_.tensors; ++t) {
      Place& place = places_[t];
      place = IsBroadcast(t)
                  ? Place{TileOf(t), kCacheLine}
                  : Place{Address(t, part), tensors_[t].pitch, strip_ * SizeOf(code_.dtypes[t])};
      (strips == 1 ? place.block_step : place.pass_step) = place.strip_step * StripsInBlock();
    }
    // Blocks cost less than passes.
    strips == 1 ? Sweep(1, groups) : Sweep(groups, strips);
  }

  void RunInTiles(const Rectangle& part) {
    if (part.rows == 0 || part.columns == 0) return;
    int64_t width = std::min(part.columns, code_.tile);
    // A transposed tensor is best visited a line's worth of rows at a time.
    for (const int t : ParamsIn(code_.tiled)) {
      if (part.rows < kLineFloats || tensors_[t].pitch != SizeOf(code_.lanes[t].dtype)) continue;
      width = std::min(width, std::max(code_.tile / kLineFloats, block_));
    }
    const int64_t height = code_.tile / width;
    for (int64_t row = 0; row < part.rows; row += height) {
      for (int64_t column = 0; column < part.columns; column += width) {
        RunTile({part.row + row, part.column + column, std::min(height, part.rows - row),
                 std::min(width, part.columns - column)});
      }
    }
  }

  void RunTile(const Rectangle& part) {
    const bool packs = (part.columns & (block_ - 1)) != 0 || part.columns < kLineFloats;
    const uint32_t tiled = packs ? (1U << code_.tensors) - 1 : tiled_;
    const int64_t count = part.rows * part.columns, padding = -count & (block_ - 1);
    for (int t = 0; t < code_.inputs; ++t) {
      if (IsBroadcast(t)) {
        Spread(t, part.row, part.rows, packs ? part.columns : kLineFloats);
      } else if ((tiled >> t & 1U) != 0) {
        Transfer(t, part);
      }
      const int size = SizeOf(code_.dtypes[t]);
      if (padding > 0) std::memset(TileOf(t) + count * size, 0, padding * size);
    }
    if (packs) {
      for (int t = 0; t < code_.tensors; ++t) places_[t] = Along(t, TileOf(t), 0);
      Sweep(1, (count + padding) >> std::countr_zero<uint64_t>(block_));
    } else {
      SweepAlong(part, tiled);
    }
    for (const int t : ParamsIn(tiled & -(1U << code_.inputs))) Transfer(t, part);
  }

  // Fills `width` floats of a broadcast's tile with the element of each row.
  void Spread(int t, int64_t row, int64_t rows, int64_t width) const {
    const DType dtype = code_.lanes[t].dtype;
    Source column{Address(t, {row}), dtype, 0, tensors_[t].pitch / SizeOf(dtype)};
    std::byte floats[kMostTileElements * sizeof(float)];
    if (dtype != kFloat32) {
      code_.mover.Copy({column.data, dtype, column.pitch}, {floats, kFloat32}, 1, rows);
      column = {floats, kFloat32, 0, 1};
    }
    code_.mover.Copy(column, {TileOf(t), kFloat32, 1, width}, rows, width);
  }

  // From an input to its tile, or to an output from its own.
  void Transfer(int t, const Rectangle& part) const {
    const auto [dtype, stride] = code_.lanes[t];
    const int64_t pitch = tensors_[t].pitch / SizeOf(dtype);
    const bool one_run = pitch == part.columns * stride;
    const int64_t rows = one_run ? 1 : part.rows,
                  columns = part.columns * (one_run ? part.rows : 1);
    if (t < code_.inputs) {
      code_.mover.Copy({Address(t, part), dtype, stride, pitch},
                       {TileOf(t), code_.dtypes[t], 1, columns}, rows, columns);
    } else {
      code_.mover.Copy({TileOf(t), code_.dtypes[t], 1, columns},
                       {Address(t, part), dtype, stride, pitch}, rows, columns);
    }
  }

  const Code& code_;
  std::span<const ProgramRows> tensors_;
  int64_t block_;  // These two are powers of two.
  int64_t strip_;
  std::byte* tiles_;
  bool prefetch_;
  // Also any output that is exactly an input which is still to be read when it is stored.
  uint32_t tiled_;
  uint32_t streamed_ = 0;
  Place* list_;
  Place places_[kMaxProgramTensors];
};

ProgramRunner::ProgramRunner(const PointwiseProgram& program, std::span<const ProgramLane> lanes,
                             Isa isa)
    : code_(std::make_unique<Code>(program, lanes, isa)) {}

ProgramRunner::~ProgramRunner() = default;

void ProgramRunner::Run(std::span<const ProgramRows> tensors, int64_t rows, int64_t columns,
                        ProgramTraffic traffic) const {
  void* const scratch =
      __builtin_alloca_with_align(Execution::ScratchBytes(*code_), kCacheLine * CHAR_BIT);
  Execution(*code_, tensors, traffic, static_cast<std::byte*>(scratch)).Run(rows, columns);
}

}  // namespace opsnn::cpu
