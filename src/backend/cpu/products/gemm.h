// One thread's matrix product of any size: the loops over cache blocks around the microkernel.
#pragma once

#include "backend/cpu/products/gemm_loops.h"
#include "backend/cpu/programs/tile_program.h"
#include "core/settings.h"
#include "tiling/gemm.h"

namespace opsnn::cpu {

// The bfloat16 dot product if both operands, the processor and the switches allow it.
const GemmKernel& GemmKernelFor(DType left, DType right, const Settings& settings);

// For this processor's caches. `size` is the most that one call of Gemm::Run will be given.
GemmBlocking BlockingFor(const GemmKernel& kernel, const GemmSize& size, bool packs_left = true);

// Nothing, unless one of the strides is 1.
GemmRuns RunsOf(const Matrix& matrix, int64_t rows, int64_t columns);

// These give a block of an operand as words: packed into `room`, which holds the kernel's LeftWords
// or RightWords, or in place where memory has them so already. Depths count elements.
class LeftSource {
 public:
  virtual GemmLeft Block(int64_t first_row, int64_t rows, int64_t first_depth, int64_t depth,
                         std::byte* room) const = 0;
  // What that call will read, so that it can be prefetched.
  virtual GemmRuns Memory(int64_t /*first_row*/, int64_t /*rows*/, int64_t /*first_depth*/,
                          int64_t /*depth*/) const {
    return {};
  }

 protected:
  ~LeftSource() = default;
};

class RightSource {
 public:
  virtual GemmRight Block(int64_t first_depth, int64_t depth, int64_t first_column, int64_t columns,
                          std::byte* room) const = 0;
  virtual GemmRuns Memory(int64_t /*first_depth*/, int64_t /*depth*/, int64_t /*first_column*/,
                          int64_t /*columns*/) const {
    return {};
  }

 protected:
  ~RightSource() = default;
};

// Packs only if its rows are not words already.
class LeftMatrix final : public LeftSource {
 public:
  static bool HasWords(const GemmKernel& kernel, const Matrix& matrix, int64_t depth);

  LeftMatrix(const GemmKernel& kernel, const Matrix& matrix) : kernel_(kernel), matrix_(matrix) {}
  GemmLeft Block(int64_t first_row, int64_t rows, int64_t first_depth, int64_t depth,
                 std::byte* room) const override;
  GemmRuns Memory(int64_t first_row, int64_t rows, int64_t first_depth,
                  int64_t depth) const override;

 private:
  const GemmKernel& kernel_;
  Matrix matrix_;
};

// Packs unless `in_place` lets it use rows of whole fp32 vectors where they lie, which pays for a
// matrix that fits the L1 cache.
class RightMatrix final : public RightSource {
 public:
  RightMatrix(const GemmKernel& kernel, const Matrix& matrix, bool in_place = false)
      : kernel_(kernel), matrix_(matrix), in_place_(in_place) {}
  GemmRight Block(int64_t first_depth, int64_t depth, int64_t first_column, int64_t columns,
                  std::byte* room) const override;
  GemmRuns Memory(int64_t first_depth, int64_t depth, int64_t first_column,
                  int64_t columns) const override;

 private:
  const GemmKernel& kernel_;
  Matrix matrix_;
  bool in_place_;
};

// Takes the finished sums of one product of a batch: from its store's `out`, or from scratch memory
// if that has no data.
struct Epilogue {
  const TileProgram* program = nullptr;  // Null if there is none.
  TileProgram::Tensors tensors;
  int64_t first_row = 0;  // In the program's matrices, where the products lie one below the other.

  explicit operator bool() const { return program != nullptr; }
  void Run(const GemmPart& part, const Matrix& sums) const {
    program->Run(tensors, {first_row + part.first_row, part.rows, part.first_column, part.columns},
                 sums);
  }
  // Multiplies the block at (row, column) into its store while it prefetches the tensors, and runs.
  void MultiplyAndRun(const GemmKernel& kernel, GemmBlock block, int64_t row, int64_t column) const;
};

// What a thread does before and after a part of a product, which only guides the prefetching.
struct GemmNeighbours {
  bool is_first = false;  // The left operand is in none of its caches yet.
  GemmRuns then = {};     // The FirstRead of the next part.
};

// A result's bits depend on the kernel and the depth alone, however rows and columns are shared
// out.
class Gemm {
 public:
  // Only the dtype and the strides of `out` count. Every run must have the same, and the depth of
  // `most`. `packs_left` only guides the size of the blocks.
  Gemm(const GemmKernel& kernel, const GemmSize& most, const Matrix& out, bool packs_left = true,
       bool has_epilogue = false);

  const GemmKernel& kernel() const { return *kernel_; }
  const GemmBlocking& blocking() const { return blocking_; }
  // For each thread. A multiple of a cache line, bounded by the block sizes.
  int64_t scratch_bytes() const { return left_bytes_ + right_bytes_ + sums_bytes_; }

  // Computes one part of the product. The sources and the store are those of the whole.
  void Run(const GemmPart& part, const LeftSource& left, const RightSource& right,
           const GemmStore& store, std::byte* scratch, const Epilogue& epilogue = {},
           const GemmNeighbours& neighbours = {}) const;

  GemmRuns FirstRead(const GemmPart& part, const RightSource& right) const {
    return right.Memory(0, std::min(blocking_.depth, depth_), part.first_column,
                        std::min(blocking_.columns, part.columns));
  }

 private:
  const GemmKernel* kernel_;
  int64_t depth_;
  GemmBlocking blocking_;
  bool holds_sums_;  // Whether the scratch memory has room for the sums between depth blocks.
  int64_t left_bytes_, right_bytes_, sums_bytes_;
};

}  // namespace opsnn::cpu
