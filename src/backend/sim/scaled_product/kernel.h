// What one core does for a list of products. It keeps a tile of sums while tiles of both operands
// stream past, which the vector unit decodes on their way if they need it.
#pragma once

#include "backend/sim/kernel_parts.h"
#include "backend/sim/scaled_product/problem.h"

namespace opsnn::sim::scaled {

struct TilePlan {
  int64_t cores = 0;
  int64_t rows = 1, columns = 1, depth = 1;
  int64_t strip_rows = 1;  // How many rows of sums are finished at a time.
  int64_t buffers = 1;
};

// What the queues must allow for, over all the products that there may be.
struct Extremes {
  explicit Extremes(const Products& products);

  GemmSize size = {1, 1, 1};
  int64_t groups = 1;
  std::array<std::optional<DType>, kSlots> dtypes;  // The widest of each slot that is in use.
  bool has_nibbles[kSlots] = {};
  GemmSize steps = {1, 1, 1};  // Tiles must be multiples of these.
};

// Without a core, it only makes its queues.
void RunProducts(QueueMaker& queues, const Products& products, const Extremes& most,
                 const TilePlan& plan);

}  // namespace opsnn::sim::scaled
