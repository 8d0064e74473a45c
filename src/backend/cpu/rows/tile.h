// One thread's window on the tensors: a block of rows by a piece of each, on which passes run.
#pragma once

#include <type_traits>

#include "backend/cpu/mover.h"
#include "backend/cpu/rows/loops.h"
#include "backend/cpu/rows/series.h"
#include "backend/cpu/rows/wide_loop.h"
#include "core/settings.h"
#include "engine/formula.h"
#include "engine/row_layout.h"
#include "ops/normalization/passes.h"
#include "tiling/cpu_rows.h"

namespace opsnn::rows {

// Neighbouring rows.
struct Block {
  int64_t number;
  int64_t count;
  int64_t length;  // Of a whole row.
  Series rows, channels;
  bool in_double;
  // Null, unless some rows take the wide loop. Those have a scale, and the others 0.
  const double* scales = nullptr;

  bool IsWide(int64_t r) const { return scales != nullptr && scales[r] != 0; }
  // What the row's sums were taken of: its elements times this.
  double ScaleOf(int64_t r) const { return IsWide(r) ? scales[r] : 1; }

  // As the loops will hold it.
  double Rounded(double value) const { return in_double ? value : static_cast<float>(value); }
};

// What the threads of a call share.
struct Tiling {
  Tiling(const Request& request, const Settings& settings, int threads);
  // One tile that holds all of tensors with two axes.
  explicit Tiling(const Request& request);

  // The elements of each row in a full piece.
  int64_t piece_size() const { return plan.lines.size * plan.length.size; }

  Layout layout;
  CpuRowPlan plan;
  bool streams;  // The output is too large to stay in cache.
  // The roles with a buffer in each thread's scratch memory, and where those start.
  RoleMask buffered;
  int64_t buffers[kKeep + 1];
  int64_t buffer_bytes = 0;

 private:
  void PlaceBuffers(const Request& request);
};

class Tile {
 public:
  Tile(const Tiling& tiling, const Request& request, const Settings& settings, std::byte* buffers);
  Tile(const Tile&) = delete;
  Tile& operator=(const Tile&) = delete;
  ~Tile();

  // A block, and then a piece of it.
  void MoveToBlock(int64_t block);
  void MoveToPiece(int64_t piece);
  // Until the next block. See Block::scales.
  void Rescale(const double* scales) { block_.scales = scales; }
  // Likewise, for a tile that was cut from longer rows.
  void StandFor(const Block& block) { block_ = block; }

  const Block& block() const { return block_; }
  int64_t piece_size() const { return view_.lines * view_.length; }
  // Whether a pass may keep elements for a later one.
  bool keeps() const { return request_.keeps && tiling_.plan.pieces == 1; }

  // Takes an array, with a number for each row, for each of the pass's row values and totals.
  template <class Pass, class... Arrays>
  void Run(Arrays... arrays) {
    static_assert(sizeof...(arrays) == std::ranges::count_if(Pass::kRoles, IsNumber));
    double* const numbers[] = {arrays..., nullptr};
    const RoleMask staged = kRolesOf<Pass> & tiling_.layout.staged;
    if ((staged & kInputs & ~current_) != 0) StageIn(staged & kInputs);
    if (block_.scales == nullptr) [[likely]] {
      LoopOf<Pass>()(view_, numbers);
    } else if constexpr (kHasWideLoop<Pass>) {
      for (int64_t first = 0, end = 0; first < block_.count; first = end + 1) {
        for (end = first; end < block_.count && !block_.IsWide(end);) ++end;
        if (end > first) RunRows<Pass>(first, end, arrays...);
        if (end < block_.count) RunWide<Pass>(end, arrays...);
      }
    }
    if ((staged & kOutputs) != 0) StageOut(staged & kOutputs);
  }

  // These two run a pass on some rows only, and stage nothing: its inputs must have been read by an
  // earlier pass over this tile.
  template <class Pass, class... Arrays>
  void RunRows(int64_t first, int64_t end, Arrays... arrays) const {
    double* const numbers[] = {(arrays + first)..., nullptr};
    LoopOf<Pass>()(ViewOfRows(first, end), numbers);
  }

  template <class Pass, class... Arrays>
  [[gnu::noinline]] void RunWide(int64_t row, Arrays... arrays) const {
    double* const numbers[] = {arrays..., nullptr};
    const auto loop =
        block_.in_double ? WideLoop<Pass, long double>::Run : WideLoop<Pass, double>::Run;
    loop(view_, tiling_.layout, row, block_.ScaleOf(row), numbers);
  }

  // Where the passes sum a gradient of the piece, in the layout's dtype for that role.
  std::byte* buffer(int role) const { return buffers_ + tiling_.buffers[role]; }
  // Copies a piece of one row from packed elements to its tensor.
  void Scatter(int role, const std::byte* packed, DType dtype) const;

 private:
  static constexpr bool IsNumber(Role role) { return role >= kRowValue; }

  template <class Pass>
  Loop LoopOf() const {
    return loops_[PlaceAmong<Pass>(Passes())];
  }

  TileView ViewOfRows(int64_t first, int64_t end) const;
  void StageIn(RoleMask roles);
  void StageOut(RoleMask roles) const;
  // Calls copy(sheet of the tensor, its byte offset and pitch when packed as `dtype`, rows,
  // columns) for each rectangle of the tile.
  template <class Copy>
  void ForEachSheet(int role, DType dtype, const Copy& copy) const;

  const Tiling& tiling_;
  const Request& request_;
  cpu::Mover mover_;
  void (*fence_)();
  const Loop* loops_;
  std::byte* buffers_;

  Block block_;
  int64_t piece_ = -1;
  TileView view_;
  std::byte* block_starts_[kTensorRoles];  // In the tensors.
  std::byte* tile_starts_[kTensorRoles];
  RoleMask current_ = 0;  // The inputs whose buffers hold this tile.
};

}  // namespace opsnn::rows
