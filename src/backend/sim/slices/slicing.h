// How an engine's work falls into independent slices, and what each takes of each tensor.
#pragma once

#include <functional>
#include <map>

#include "backend/sim/global_tensor.h"
#include "engine/lowering.h"
#include "tiling/window.h"

namespace opsnn::sim::slices {

inline constexpr int kMostSliceAxes = 5;
using Counts = std::array<int64_t, kMostSliceAxes>;
using Ranges = std::array<Interval, kMostSliceAxes>;

// One of the axes that number the slices. Cores walk the last fastest.
struct SliceAxis {
  std::string_view name;
  int64_t size = 1;
  bool is_last_resort = false;  // It is cut only if nothing fits otherwise.
};

// One axis of an operand.
struct Dim {
  static constexpr int kWhole = -1;
  static constexpr int64_t kUneven = -1;  // For `per_slice`: slices own what they reach.

  int64_t size;
  int along = kWhole;  // The axis of slices that it follows.
  int64_t per_slice = 1;
  // What a range of slices needs in the buffer, if that is not just its own: a band with its halo.
  std::function<Interval(Interval)> reach = {};

  Interval Own(const Ranges& ranges) const;
  Interval Needed(const Ranges& ranges) const { return reach ? reach(ranges[along]) : Own(ranges); }
};

using Dims = std::vector<Dim>;

struct Operand {
  GlobalTensor tensor;
  Dims dims;
  double operations;     // Of the vector unit, for each element in the buffer.
  TensorView* argument;  // The view that the problem refers to, if it does to any.
  bool is_sum = false;
  bool needs_dense_tiles = false;  // Otherwise a tile may be a part of what its buffer holds.

  bool is_read() const { return tensor.role == GlobalTensor::Role::kInput; }
  bool Follows(int axis) const;
};

// A box of slices whose operands lie in the unified buffer.
class Tile {
 public:
  Ranges ranges;
  std::vector<TensorView> views;  // By operand, with its Dims as axes.
  std::byte* carry = nullptr;     // Null unless the carried axis is cut.

  // Has the CPU's kernel compute a problem on those views, as the vector unit.
  template <class Problem>
  void Solve(const Problem& problem) const {
    struct Given : Lowering<Problem> {
      const Problem* problem;
    };
    const auto lower = [](const Call& call) -> Problem {
      return *static_cast<const Given*>(call.op->lowering)->problem;
    };
    Run(Given{{{Problem::kEngine}, lower}, &problem});
  }

 protected:
  ~Tile() = default;
  virtual void Run(const AnyLowering& lowering) const = 0;
};

// An engine fills this in from the problem of `call`. While a tile is computed, the views of `call`
// that are operands become the tile's, so a copy of the problem needs only its numbers changed.
class Slicing {
 public:
  explicit Slicing(Call whole) : call(std::move(whole)) {}
  Slicing(const Slicing&) = delete;
  Slicing& operator=(const Slicing&) = delete;

  // These return its number. There is always a slice, though it may be empty.
  int AddAxis(std::string_view name, int64_t size, bool is_last_resort = false);
  // The last axis, for slices too long for the buffer. One core takes their parts in order, and has
  // `bytes` for each slice in which to carry something from one part to the next.
  int AddCarriedAxis(std::string_view name, int64_t size, int64_t bytes);
  int Add(GlobalTensor tensor, Dims dims, double operations = 0);

  // The view, which may be null, is taken in row-major order as if it had these axes. Where tiles
  // differ only along axes that an output does not follow, the last of them stores it.
  void Read(const TensorView* view, Dims dims, double operations = 0);
  void Write(const TensorView* view, Dims dims, double operations = 0);
  // A small output to which every tile adds its own result, atomically. Declines 16-bit sums.
  void Sum(const TensorView& view);
  // An output that gets zeros, and is no operand.
  void Clear(const TensorView* view);

  // The most that a tile of so many slices needs of an axis.
  int64_t MostRoom(const Dim& dim, const Counts& tile) const;

  Call call;
  std::array<SliceAxis, kMostSliceAxes> axes;
  std::vector<Operand> operands;  // The first output shows the cores' shares.
  GlobalTensors cleared;
  int64_t work_bytes = 0;  // Of the temporaries of one slice, such as the keys of a sort.
  int carried = Dim::kWhole;
  int64_t carry_bytes = 0;
  std::function<void(const Tile&)> compute;

 private:
  void AddArgument(const TensorView& view, GlobalTensor::Role role, Dims dims, double operations);

  int axis_count_ = 0;
  mutable std::map<std::pair<const Dim*, int64_t>, int64_t> most_rooms_;
};

// A view's own axes, uncut.
Dims WholeDims(const TensorView* view);

}  // namespace opsnn::sim::slices
