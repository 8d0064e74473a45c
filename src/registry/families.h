// The built-in operators and kernels. Each table is a file in families/. Those of one name share a
// page and a C header, and are apart only so that an edit compiles less.
#pragma once

#include "registry/kernels.h"

namespace opsnn {

struct Family {
  std::string_view name;
  std::span<const Operator* const> operators;
  std::span<const Kernel> kernels;  // In order of preference. They may serve any family.
};

namespace families {
extern const Family kOptimizers;
extern const Family kElementwise;
extern const Family kUnary;
extern const Family kBinary;
extern const Family kComplex;
extern const Family kMovement;
extern const Family kIndexing;
extern const Family kShapes;
extern const Family kRandom;
extern const Family kReductions;
extern const Family kOrdering;
extern const Family kNormalization;
extern const Family kLosses;
extern const Family kProducts;
extern const Family kLinearAlgebra;
extern const Family kRecurrent;
extern const Family kConvolution;
extern const Family kResampling;
extern const Family kAttention;
extern const Family kCaches;
extern const Family kLayers;
extern const Family kExperts;
extern const Family kQuantization;
extern const Family kPrograms;    // Kernels only: passes make their operators.
extern const Family kComposites;  // Kernels only. They compile graphs, and so are in compile/.
extern const Family kSimulator;   // Kernels only.
extern const Family kCuda;        // Kernels only, and none unless the back end is built.
}  // namespace families

inline constexpr const Family* kFamilies[] = {
    &families::kOptimizers, &families::kElementwise,  &families::kUnary,
    &families::kBinary,     &families::kComplex,      &families::kMovement,
    &families::kIndexing,   &families::kShapes,       &families::kRandom,
    &families::kReductions, &families::kOrdering,     &families::kNormalization,
    &families::kLosses,     &families::kProducts,     &families::kLinearAlgebra,
    &families::kRecurrent,  &families::kConvolution,  &families::kResampling,
    &families::kAttention,  &families::kCaches,       &families::kLayers,
    &families::kExperts,    &families::kQuantization, &families::kPrograms,
    &families::kSimulator,  &families::kComposites,   &families::kCuda};

}  // namespace opsnn
