// Matrix products and convolutions as one nest of loops, which the AI Core planner cuts into tiles:
//
//   result[batch, rows, columns] = the sum over depth of left[batch, rows, depth]
//                                                       * right[batch, depth, columns]
//
// Each of the four may be several loops. A convolution's rows are its pixels, its depth is the taps
// and the input channels, and an axis of its input is indexed by a pixel and a tap together.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tiling/profile.h"
#include "tiling/window.h"

namespace opsnn {

inline constexpr int kMostLoops = 10;
using LoopSizes = std::array<int64_t, kMostLoops>;
using LoopRanges = std::array<Interval, kMostLoops>;

struct Contraction {
  enum Role { kBatch, kRows, kColumns, kDepth };

  struct Loop {
    std::string_view name;
    Role role;
    int64_t size;
  };

  // One axis of a tensor, of `size` elements that lie `stride` apart.
  struct Index {
    int loop;
    int64_t size;
    int64_t stride;
    // A window's index is offset + step * loop + dilation * tap, and outside the axis lie zeros.
    bool is_window = false;
    int64_t offset = 0, step = 1;
    int tap = -1;
    int64_t dilation = 0;
    bool is_copied_whole = false;  // It is short, and a part of it would be scattered.
  };

  struct Operand {
    std::vector<Index> axes;
    int element_bytes;
    bool is_written = false;
  };

  std::vector<Loop> loops;  // In the order of their roles.
  Operand left, right;
  // What is read to finish the sums, such as a bias, and then what is written. Each has an axis for
  // each loop but those of the depth, in order.
  std::vector<Operand> finishing;
  // With im2col, a first stage expands these windows into the workspace, which is then `left`.
  std::optional<Operand> windows;

  int sum_bytes = 4;
  int finishing_flops = 1;
  bool on_vector_unit = false;
  bool may_add_atomically = false;  // The sums of several cores may meet in the one result.

  int loop_count() const { return static_cast<int>(loops.size()); }
  int result_loops() const { return static_cast<int>(finishing.back().axes.size()); }
  LoopSizes sizes() const;
  bool has_terms() const { return Volume(sizes(), kDepth, kDepth) > 0; }
  double Volume(const LoopSizes& sizes, Role first, Role last) const;

  // Makes `left` the windows, and puts a dense matrix in its place.
  void ExpandWindows();
};

// The indexes of one axis that some ranges of the loops reach, those outside the axis included.
struct Reach {
  int64_t first, count, step;
  // Among them: where the ranges start, and how far each of the two loops moves.
  int64_t origin, per_loop, per_tap;
};

Reach ReachOf(const Contraction::Operand& operand, const Contraction::Index& index,
              const LoopRanges& ranges, const HardwareProfile& profile);

LoopRanges RangesFromStart(const LoopSizes& sizes);

// The most elements of the operand that a tile of that size needs, wherever it lies.
double RoomFor(const Contraction::Operand& operand, const LoopSizes& tile,
               const HardwareProfile& profile);

// Where each loop is best cut.
struct Granules {
  Granules(const Contraction& problem, const HardwareProfile& profile);

  // What part `k` of `parts` gets of a loop. The first is the largest.
  Interval ShareOf(int loop, int64_t size, int64_t parts, int64_t k) const;

  // A tile of at most `most` elements along those loops, of which the first are cut first.
  LoopSizes CutDown(LoopSizes tile, std::span<const int> loops, int64_t most) const;

  LoopSizes for_copies;  // So that each copy starts on a block of its tensor.
  LoopSizes for_tiles;   // And so that the matrix unit's blocks are full.
};

// The operand's loops from the slowest in memory to the fastest, and then any taps.
std::vector<int> LoopsByStride(const Contraction::Operand& operand);

}  // namespace opsnn
