// What the row engine's passes are written against. Plain data only: compiled per instruction set.
//
// A pass is a loop over the elements of rows. It is a struct with
//
//   kRoles          what each argument of Apply is;
//   Apply(V...)     the mathematics of one element, with a reference for what it writes;
//   Prepare(V&...)  optionally: changes the row's values, which come first, before the loop;
//   kSlow           optionally: it computes for long enough to hide the fetching of memory;
//   kScaled         optionally: the roles that a rescaled row multiplies by its scale.
#pragma once

#include <cstdint>

namespace opsnn::rows {

enum Role : uint8_t {
  // Tensors of the input's shape.
  kX,
  kY,
  kOut,
  kSecondOut,
  // Tensors of one row's shape. The gradients are summed over all rows.
  kWeight,
  kBias,
  kWeightGradient,
  kBiasGradient,
  // An element that one pass keeps, unrounded, and a later pass reads.
  kKeep,
  kKept,
  // A number for each row: given, or gathered over its elements.
  kRowValue,
  kRowSum,
  kRowMax,
};

inline constexpr int kTensorRoles = kKeep;

using RoleMask = uint32_t;

template <class... Roles>
constexpr RoleMask MaskOf(Roles... roles) {
  return (0U | ... | (1U << roles));
}

inline constexpr RoleMask kInputs = MaskOf(kX, kY, kWeight, kBias);
inline constexpr RoleMask kOutputs = MaskOf(kOut, kSecondOut);
inline constexpr RoleMask kGradients = MaskOf(kWeightGradient, kBiasGradient);
inline constexpr RoleMask kFullSize = MaskOf(kX, kY) | kOutputs;
inline constexpr RoleMask kColumns = MaskOf(kWeight, kBias) | kGradients;

template <class Pass>
inline constexpr RoleMask kRolesOf = [] {
  RoleMask mask = 0;
  for (const Role role : Pass::kRoles) mask |= MaskOf(role);
  return mask;
}();

template <class... Passes>
struct PassList {};

}  // namespace opsnn::rows
