// What the CPU's kernels for matrix products share: a grid over each product, dealt to threads.
#pragma once

#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "tiling/gemm.h"

namespace opsnn::cpu {

class ProductTask : public CpuTask {
 protected:
  // Waking a thread takes about as long as this many multiply-adds.
  static constexpr int64_t kLeastWork = 1 << 18;

  ProductTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {}

  void Share(const GemmGrid& grid, int64_t bytes_per_thread) {
    grid_ = grid;
    bytes_per_thread_ = bytes_per_thread;
    scratch_bytes_ = grid.split.units > 0 ? bytes_per_thread * grid.split.parts : 0;
  }

  // Calls work(product, cell, scratch) for each cell of each product.
  template <class Work>
  void ForEachCell(std::byte* scratch, const Work& work) const {
    if (grid_.split.units == 0) return;
    InParallel(grid_.split, [&](int part, int64_t first, int64_t end) {
      const int64_t cells = grid_.cells();
      for (int64_t unit = first; unit < end; ++unit) {
        work(unit / cells, grid_.Cell(unit % cells), scratch + part * bytes_per_thread_);
      }
    });
  }

  Description DescribeGrid(int64_t batch, const GemmSize& size) const {
    Description description{.split = grid_.split};
    description.plan.Add("batch", batch)
        .Add("rows", size.rows)
        .Add("columns", size.columns)
        .Add("depth", size.depth)
        .Add("rowParts", grid_.down.parts)
        .Add("columnParts", grid_.across.parts);
    return description;
  }

 private:
  GemmGrid grid_;
  int64_t bytes_per_thread_ = 0;
};

}  // namespace opsnn::cpu
