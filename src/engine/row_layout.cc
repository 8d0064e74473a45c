#include "engine/row_layout.h"

#include "engine/operator.h"

namespace opsnn::rows {
namespace {

// With fewer neighbouring rows, too many lanes would idle.
constexpr int64_t kLeastRowsAcross = 8;

DType StorageOf(const Request& request, RoleMask given) {
  DType storage = request.tensors[kX]->dtype;
  for (const int role : ParamsIn(given & kFullSize)) {
    storage = Promote(storage, request.tensors[role]->dtype);
  }
  return storage == kFloat16 ? kFloat32 : storage;
}

constinit std::byte zero_and_one[] = {std::byte{0}, std::byte{1}};
constexpr TensorView kZero = {.base = zero_and_one, .offset = 0, .size = 1, .dtype = kUint8};
constexpr TensorView kOne = {.base = zero_and_one, .offset = 1, .size = 1, .dtype = kUint8};

}  // namespace

const TensorView* OrOnes(const TensorView* tensor) { return tensor != nullptr ? tensor : &kOne; }
const TensorView* OrZeros(const TensorView* tensor) { return tensor != nullptr ? tensor : &kZero; }

Layout::Layout(const Request& request) {
  for (int role = 0; role < kTensorRoles; ++role) {
    if (request.tensors[role] != nullptr) given |= MaskOf(role);
  }
  storage = StorageOf(request, given);

  const TensorView& x = *request.tensors[kX];
  int64_t rows_so_far = 1;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    if (x.dims[axis] == 1) continue;
    RowAxes::Offsets strides{};
    for (const int role : ParamsIn(given)) {
      const TensorView& tensor = *request.tensors[role];
      const int own_axis = axis - (x.rank - tensor.rank);
      if (own_axis >= 0) strides[role] = tensor.strides[own_axis];
    }
    if ((request.axes >> axis & 1U) != 0) {
      elements.Add(x.dims[axis], strides);
    } else {
      strides[kRowNumber] = rows_so_far;
      strides[kChannel] = request.by_channel && axis == 1 ? 1 : 0;
      rows_so_far *= x.dims[axis];
      rows.Add(x.dims[axis], strides);
    }
  }
  if (request.group == 1) rows.SortBy(kX);
  rows.Merge();
  elements.SortBy(kX);
  elements.Merge();

  const bool rows_are_nearer =
      elements[0].size == 1 || std::abs(rows[0].strides[kX]) < std::abs(elements[0].strides[kX]);
  across = rows_are_nearer && rows[0].size >= kLeastRowsAcross && (given & kColumns) == 0;

  const RowAxes::Axis& lanes = across ? rows[0] : elements[0];
  for (const int role : ParamsIn(given & (kInputs | kOutputs))) {
    if (lanes.strides[role] != 1 || request.tensors[role]->dtype != DTypeOf(role)) {
      staged |= MaskOf(role);
    }
  }
}

}  // namespace opsnn::rows
