// The problems of the gather and scatter engine. Each pairs the elements of a dense tensor with
// elements of a table, whose place along one axis an index tensor gives.
#pragma once

#include <optional>
#include <string_view>

#include "engine/operator.h"
#include "engine/sheets.h"

namespace opsnn {

struct Indexing {
  // kStart is a tensor shaped like the table, whose values the table has before a scatter.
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

  TensorView table;
  TensorView index;
  TensorView dense;
  std::optional<TensorView> start;
  std::string_view index_name;

  // The indexed axis, in the table and in `start`.
  int64_t extent;
  int64_t step;
  int64_t start_step;
  bool has_gaps = false;  // Some places along it are no elements of the table.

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

// What an element of the table makes of the terms that land on it. The numbers are those of the
// operators' `reduction`.
enum class Merging { kLast, kSum, kProduct, kLargest, kSmallest, kMean };

struct ScatterRule {
  Merging merging = Merging::kLast;
  bool with_start = true;  // If not, an element that gets terms forgets the value that it had.
  // For sums: what multiplies each term, if that is a float and if it is an integer.
  double factor = 1;
  int64_t whole_factor = 1;
  // If it is given, every term is this number, and the dense tensor has no address.
  std::optional<Call::Argument> value;
};

// table = start, or 0 without one; then table[index] takes dense, in the order of the picks.
struct ScatterProblem {
  static constexpr std::string_view kEngine = "scatter";
  Indexing at;
  ScatterRule rule;
  int64_t ignored_index = -1;  // For problems without a start.
};

// The elements of x where the mask is not 0 take those of `source`, both in row-major order.
struct MaskedScatterProblem {
  static constexpr std::string_view kEngine = "masked_scatter";
  const TensorView& x;
  TensorView mask;  // Of the shape of x.
  const TensorView& source;
};

// Rows of a table, merged in bags. Bag b has the indices from offsets[b] up to the next offset.
struct Bags {
  const TensorView& indices;
  const TensorView& offsets;
  const TensorView* weights;  // A factor for each index, or null.
  Merging merging;
  int64_t ignored_index;
  const TensorView& table;   // A row for each value of an index.
  const TensorView& merged;  // A row for each bag.
};

// The three tensors of integers are filled as far as they reach.
struct BagProblem {
  static constexpr std::string_view kEngine = "bags";
  Bags bags;
  const TensorView& bag_of_index;
  const TensorView& sizes;
  const TensorView& winners;  // The index of each largest value, or else the sizes again.
};

// Writes the table's gradient from that of the bags, which are sums or means.
struct BagGradientProblem {
  static constexpr std::string_view kEngine = "bag_gradient";
  Bags bags;
};

}  // namespace opsnn
