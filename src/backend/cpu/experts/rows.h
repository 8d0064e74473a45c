// Moves rows between tensors and a thread's fp32 scratch memory.
#pragma once

#include "backend/cpu/convert.h"
#include "backend/cpu/experts/loops.h"
#include "backend/cpu/room.h"
#include "core/shape.h"

namespace opsnn::cpu {

// So many elements of a row are held on the stack at a time.
inline constexpr int64_t kRowStretch = 2048;

class RowAccess {
 public:
  explicit RowAccess(Isa isa) : loops_(LoopsFor(isa)) {}

  void Load(const Matrix& row, float* to, int64_t count) const {
    Convert(loops_, {row.data, row.dtype, row.column_stride}, {BytesOf(to), kFloat32}, count);
  }
  void Store(float* from, const Matrix& row, int64_t count) const {
    Convert(loops_, {BytesOf(from), kFloat32}, {row.data, row.dtype, row.column_stride}, count);
  }
  void Clear(const Matrix& row, int64_t count) const {
    constexpr std::byte kZero[8] = {};
    Convert(loops_, {kZero, row.dtype, 0}, {row.data, row.dtype, row.column_stride}, count);
  }

  // The row where it lies, or else its copy in `room`.
  Matrix Contiguous(const Matrix& row, float* room, int64_t count) const {
    if (row.column_stride == 1) return row;
    Load(row, room, count);
    return {BytesOf(room), kFloat32, 0, 1};
  }

 private:
  static std::byte* BytesOf(float* x) { return reinterpret_cast<std::byte*>(x); }

  const Loops& loops_;
};

}  // namespace opsnn::cpu
