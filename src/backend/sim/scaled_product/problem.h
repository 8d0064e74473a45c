// Four engines' problems as one: a list of matrix products whose operands may be codes with scales.
#pragma once

#include <array>
#include <optional>

#include "backend/sim/global_tensor.h"
#include "engine/coding.h"
#include "engine/grouped_product.h"

namespace opsnn::sim::scaled {

// All have the axes [batch, rows, columns]. Those from kScale on are rows of numbers for the
// result's columns; the first two of them have a row for each group of depths.
enum Slot {
  kLeft,
  kRight,
  kOut,
  kRowScale,     // A column.
  kDepthFactor,  // A row, which multiplies each of kLeft before that is rounded to codes.
  kScale,
  kOffset,  // Added to the weights' codes, or taken from them if the left operand has codes too.
  kShift,
  kBias,
  kOutScale,
  kOutOffset,
  kSlots
};

inline constexpr const char* kSlotNames[kSlots] = {
    "left",   "right", "out",  "row scale", "input scale", "scale",
    "offset", "shift", "bias", "out scale", "out offset"};

// Where a product's matrix starts.
struct Origin {
  int tensor = -1;
  int64_t batch = 0, row = 0, column = 0;

  explicit operator bool() const { return tensor >= 0; }
};

struct Product {
  GemmSize size;
  int64_t group;  // The depths that share a scale.
  std::array<Origin, kSlots> origins;
  bool is_padding = false;  // Rows of zeros.
};

struct Products {
  enum class Method {
    kFloats,
    kExpandedWeights,  // The vector unit turns the right operand's codes into float32.
    kExact,            // The matrix unit sums products of codes in int32.
    kRoundedLeft,      // Likewise, once the vector unit has rounded each group of the left operand.
  };
  // The axis along which a byte holds two codes.
  enum class Nibbles { kNone, kDown, kAcross };
  struct Use {
    Slot slot;
    Nibbles nibbles;
  };

  Method method = Method::kFloats;
  bool sums_by_group = false;  // Each group's int32 sums are scaled, and then added in float32.
  bool accumulates = false;
  GroupActivation group_activation = GroupActivation::kNone;
  RowActivation::Kind activation = RowActivation::Kind::kNone;

  GlobalTensors tensors;
  std::vector<Use> uses;  // By tensor, but for the list of groups.
  std::vector<Product> list;

  // If a tensor says how large the groups are, `list` has them all of one size.
  int group_list = -1;
  GroupedProductProblem grouped;
  std::array<int, kSlots> first_tensors;  // Of the slots of that problem.

  bool sums_codes() const { return method == Method::kExact || method == Method::kRoundedLeft; }
  bool activates() const {
    return group_activation != GroupActivation::kNone || activation != RowActivation::Kind::kNone;
  }
  // What `list` comes to with this copy of that tensor. Refuses a bad one.
  std::vector<Product> ListBy(const SmallTable& table) const;
};

// Every tensor of the call must have an address, since that tells it from one that is absent.
Products GroupedProducts(const Call& call);
Products QuantizedProducts(const Call& call);
Products ExactProducts(const Call& call);
Products IntegerProducts(const Call& call);

}  // namespace opsnn::sim::scaled
