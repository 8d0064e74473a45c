// The arithmetic of a row kernel, which sees nothing but tiles in the unified buffer.
#pragma once

#include <functional>

#include "backend/cpu/convert.h"
#include "backend/sim/matrix_unit.h"
#include "core/shape.h"
#include "math/element.h"

namespace opsnn::sim {

// The elements [first, first + length) of some neighbouring rows.
struct RowTile {
  int64_t rows, first, length;
  bool across;
  // By operand, from the tile's first row on. Null where the step has no use for one.
  std::vector<LocalElements> operands;
  double* fields;
  int64_t pitch;
  double* spare;  // Room for a second set of fields, if a row has several pieces; or scratch.
  bool has_sums;  // The operands that sum down the columns already hold something.

  int64_t size() const { return rows * length; }
  double* Field(int field) const { return fields + field * pitch; }
  int64_t PlaceOf(int64_t row, int64_t column) const {
    return across ? column * rows + row : row * length + column;
  }

  cpu::Run<const std::byte> From(int k) const { return {operands[k].data, operands[k].dtype}; }
  cpu::Run<std::byte> To(int k) const { return {operands[k].data, operands[k].dtype}; }
  std::byte* At(int k, int64_t i) const { return operands[k].data + i * SizeOf(operands[k].dtype); }
  double Get(int k, int64_t i = 0) const { return LoadElement(operands[k].dtype, At(k, i)); }
  void Set(int k, int64_t i, double value) const {
    StoreElement(operands[k].dtype, At(k, i), value);
  }
  int64_t LabelAt(int k, int64_t row) const {
    return operands[k].dtype == kInt64 ? LoadUnaligned<int64_t>(At(k, row))
                                       : LoadUnaligned<int32_t>(At(k, row));
  }

  // An operand with a number for each element, as a tensor of rows by columns.
  TensorView Matrix(DType dtype, std::byte* data) const {
    return across ? Transposed(DenseView(dtype, Shape{length, rows}, data), 0, 1)
                  : DenseView(dtype, Shape{rows, length}, data);
  }
};

// Rows within a tile, and elements within those.
struct RowWindow {
  int64_t row, rows, first, length;
};

// Its functions are called only in a run with data. The fields are all that they may remember.
class RowMethod {
 public:
  using Visit = std::function<void(const RowTile&)>;
  // Brings a window's pieces in again, one after the other.
  using Reread = std::function<void(const RowWindow&, const Visit&)>;

  virtual ~RowMethod() = default;

  // The fields stand for `before` elements of each row, and take in the tile's.
  virtual void Gather(const RowTile& /*tile*/, int64_t /*before*/) {}
  // Likewise, from another core's fields for `added` elements, which are in `spare`. Neither count
  // is 0.
  virtual void Merge(const RowTile& /*tile*/, int64_t /*before*/, int64_t /*added*/) {}
  // Once the fields stand for all of the tile's range, which may be empty and is not in the buffer.
  virtual void Settle(const RowTile& /*tile*/, const Reread& /*reread*/) {}
  virtual void WritePiece(const RowTile& /*tile*/) {}
  virtual void WriteRows(const RowTile& /*tile*/) {}
};

// Working memory of the host, which stands in for the vector unit's registers.
template <class T>
std::byte* RoomFor(std::vector<T>& numbers, int64_t count) {
  if (std::ssize(numbers) < count) numbers.resize(count);
  return reinterpret_cast<std::byte*>(numbers.data());
}

}  // namespace opsnn::sim
