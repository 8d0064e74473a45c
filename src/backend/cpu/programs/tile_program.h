// A pointwise program inside another engine, which hands it a tile of fp32 values at a time: an
// epilogue reads the tile, and a prologue fills it. Its other tensors lie in memory.
#pragma once

#include "backend/cpu/programs/runner.h"
#include "core/settings.h"
#include "engine/axes.h"
#include "engine/matrix.h"
#include "tiling/gemm.h"
#include "tiling/window.h"

namespace opsnn::cpu {

// It keeps no address, so each run takes the tensors again, and uses only where they start.
class TileProgram {
 public:
  using Tensors = std::span<const TensorView>;
  enum class Role { kEpilogue, kPrologue };

  // The tensors are seen as matrices. Several of their axes, the fastest first, may make up the
  // rows, and several the columns.
  TileProgram(const PointwiseProgram& program, Role role, Tensors tensors,
              std::span<const int> row_axes, std::span<const int> column_axes,
              const Settings& settings);

  // On a part of those matrices. The rows of the tile are contiguous.
  void Run(Tensors tensors, const GemmPart& part, const Matrix& tile) const;

  // On a range of each axis. The tile is contiguous along the first of the column axes.
  void Run(Tensors tensors, std::span<const Interval> box, std::byte* tile,
           std::span<const int64_t> tile_strides) const;

  // Tensor k from one element on, as far as its strides stay the same.
  Matrix From(Tensors tensors, size_t k, int64_t row, int64_t column) const;

  // Where an epilogue's first output starts, if the sums may be finished there and read in place:
  // the multiplication then hides the wait for that memory. Null unless it is fp32, contiguous
  // along the columns, and not an operand too.
  std::byte* OutputForSums(Tensors tensors) const;

  // Whether the tensors are too large to lie in the caches.
  bool prefetches() const { return prefetches_; }

  // For `opsnn explain`.
  const char* note() const {
    return role_ == Role::kEpilogue
               ? "An epilogue runs on each finished tile of sums, while that is in the cache."
               : "A prologue computes each tile of terms, which never reaches memory.";
  }

 private:
  // The operands of the axes are the tensors in order, and the tile in the last place.
  using Walk = Axes<kMaxProgramTensors>;
  static constexpr int kTile = kMaxProgramTensors - 1;

  Walk WalkAlong(std::span<const int> axes) const;
  std::vector<ProgramLane> LanesOf(Tensors tensors) const;
  void RunRows(Tensors tensors, std::byte* tile, const Walk::Offsets& at, const Walk::Axis& down,
               int64_t columns) const;
  bool RunJoined(std::span<const ProgramRows> starts, int64_t rows, int64_t columns) const;

  const Role role_;
  const size_t first_output_;  // Among the tensors.
  const std::vector<Walk::Axis> axes_;
  const Walk rows_, columns_;
  const std::vector<ProgramLane> lanes_;
  const ProgramRunner runner_;
  const bool prefetches_;
};

}  // namespace opsnn::cpu
