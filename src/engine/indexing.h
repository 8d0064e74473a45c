// The problems of the gather and scatter engine. Each pairs the elements of a dense tensor with
// elements of a table, whose place along one axis an index tensor gives.
#pragma once

#include <string_view>

#include "engine/sheets.h"

namespace opsnn {

struct Indexing {
  // kStart is a tensor shaped like the table, from which sums start.
  enum Operand { kTable, kIndex, kDense, kStart };
  using Walk = Axes<4>;

  // An index picks a whole slice of the table, as in index_select, or one element, as in gather.
  enum class Picks { kSlices, kElements };

  struct Tensors {
    const TensorView& table;
    const TensorView& index;
    const TensorView& dense;
    const TensorView* start = nullptr;
  };

  Indexing(Picks kind, const Tensors& tensors, int axis, std::string_view index_argument);

  bool empty() const { return table.size == 0 || index.size == 0; }

  // Whether neighbouring lanes are closer in the table than neighbouring indices.
  bool LanesAreInner() const {
    return lanes[0].size > 1 &&
           (extent == 1 || std::abs(lanes[0].strides[kTable]) < std::abs(step));
  }

  const TensorView& table;
  const TensorView& index;
  const TensorView& dense;
  const TensorView* start;
  std::string_view index_name;

  // The indexed axis, in the table and in `start`.
  int64_t extent;
  int64_t step;
  int64_t start_step;

  // The axes of the dense tensor, merged. Two elements can meet in the table only if they differ
  // in nothing but `picks`, which are in row-major order. `lanes` are in the table's order.
  Walk picks;
  Walk lanes;
};

// Names the first index, in row-major order, that is outside [least, end). There must be one.
[[noreturn]] void RefuseIndex(std::string_view name, const TensorView& index, int64_t least,
                              int64_t end);

// dense = table[index]
struct GatherProblem {
  static constexpr std::string_view kEngine = "gather";
  Indexing at;
};

// table[index] = dense. The last of equal indices wins.
struct ScatterProblem {
  static constexpr std::string_view kEngine = "scatter";
  Indexing at;
};

// table = start, or 0 without one; then table[index] += dense, in the order of the picks.
struct ScatterSumProblem {
  static constexpr std::string_view kEngine = "scatter_sum";
  Indexing at;
  // These two are for problems without a start.
  int64_t ignored_index = -1;
  bool averages = false;
};

}  // namespace opsnn
