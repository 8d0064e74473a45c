// A matrix product for each group of rows, or of depths. The sizes of the groups may be data.
#pragma once

#include "engine/product.h"
#include "engine/token_rows.h"

namespace opsnn {

// The numbers are those of the C API.
enum class GroupActivation { kNone = 0, kRelu = 1, kGeluTanh = 2, kFastGelu = 4, kSilu = 5 };

inline constexpr float kFastGeluSlope = 1.702F;  // In x * sigmoid(slope * x).

// A tensor for each group: the members of a list, or the slices of its only one.
struct PerGroup {
  std::span<const TensorView> tensors;
  bool stacked = false;

  explicit operator bool() const { return !tensors.empty(); }
  const TensorView& HolderOf(int64_t group) const { return tensors[stacked ? 0 : group]; }
  // A vector is a row, and a single row or column repeats. An absent one has no data.
  Matrix operator[](int64_t group) const;
};

struct GroupedProductProblem {
  static constexpr std::string_view kEngine = "grouped_product";

  // What the list cuts: nothing if each group has its own x, or else the rows or columns of one.
  enum class Cut { kNone, kRows, kDepth };
  enum class ListForm { kEnds, kSizes, kPairs };

  // `count` rows or depths from `first` on, which belong to group `number`.
  struct Group {
    static constexpr int64_t kLeftOver = -1;  // Rows of `out` that no group has. They get zeros.
    int64_t number, first, count;
  };

  // One of a group's products, of which there are several if its rows are not evenly spaced.
  struct Product {
    GemmSize size;
    int64_t count;
    Matrix left, right, addend, out;
  };

  Cut cut = Cut::kNone;
  bool joined = false;  // The results lie in one tensor, along its first axis.
  int64_t group_count = 0;
  ListForm list_form = ListForm::kEnds;
  SmallTable list;
  std::span<const int64_t> ends;  // In place of the list.

  std::span<const TensorView> x, out;
  PerGroup weight;  // If the depth is cut and the results are joined, it is one matrix, cut too.
  PerGroup bias;
  bool turns_x = false, turns_weight = false;  // They are given transposed.
  bool accumulates = false;
  GroupActivation activation = GroupActivation::kNone;

  PerGroup weight_scale, weight_offset;  // Of integer weights with x in floating point.
  PerGroup scale;                        // Of the columns, with x in int8.
  std::span<const TensorView> row_scale;

  int64_t list_length() const {
    return list ? list.rows() : ends.empty() ? group_count : std::ssize(ends);
  }
  // Whether they differ in nothing but their values and their sizes along the cut.
  bool groups_are_alike() const {
    return cut != Cut::kNone && joined && weight.tensors.size() == 1;
  }
  // Takes the entries of the list in order, from one with all zeros. Refuses a bad entry.
  Group After(const Group& previous, int64_t entry) const;
  Group LeftOver(const Group& last) const;
  // As large as any list could make it.
  Group Largest(int64_t number) const;
  Product ProductOf(const Group& group, int64_t product = 0) const;

  // What no product exceeds, and the arithmetic of all if the list leaves nothing over.
  struct Bounds {
    GemmSize most;
    double flops, weights;
  };
  Bounds bounds() const;
};

}  // namespace opsnn
