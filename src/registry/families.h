// The built-in operators and kernels. Each family's table is a file in families/.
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
extern const Family kMovement;
extern const Family kReductions;
extern const Family kNormalization;
extern const Family kProducts;
extern const Family kConvolution;
extern const Family kPrograms;    // Kernels only: passes make their operators.
extern const Family kComposites;  // Kernels only. They compile graphs, and so are in compile/.
extern const Family kCuda;        // Kernels only, and none unless the back end is built.
}  // namespace families

inline constexpr const Family* kFamilies[] = {&families::kOptimizers,    &families::kElementwise,
                                              &families::kMovement,      &families::kReductions,
                                              &families::kNormalization, &families::kProducts,
                                              &families::kConvolution,   &families::kPrograms,
                                              &families::kComposites,    &families::kCuda};

}  // namespace opsnn
