// One thread's part of one group's product, for each kind of operands.
#pragma once

#include <memory>

#include "backend/cpu/products/slab.h"
#include "core/settings.h"
#include "engine/grouped_product.h"

namespace opsnn::cpu {

class GroupKernel {
 public:
  using Group = GroupedProductProblem::Group;
  using Product = GroupedProductProblem::Product;

  virtual ~GroupKernel() = default;
  // For each thread. Multiples of a cache line.
  virtual int64_t scratch_bytes() const = 0;
  virtual int64_t slab_bytes() const { return 0; }

  // With an activation, the product's `out` is a tile of fp32. The part starts at an even column.
  virtual void Run(const GroupedProductProblem& problem, const Group& group, const Product& product,
                   const GemmPart& part, std::byte* scratch, Slab& slab) const = 0;
};

std::unique_ptr<GroupKernel> GroupKernelFor(const GroupedProductProblem& problem,
                                            const GemmSize& most, const Settings& settings);

}  // namespace opsnn::cpu
