// How the tensors of a call are seen as rows, and which way vectors lie in them.
#pragma once

#include "engine/axes.h"
#include "engine/row_roles.h"

namespace opsnn::rows {

constexpr uint32_t AxesFrom(int first) { return ~0U << first; }

// What an operator asks of the row engine.
struct Request {
  const TensorView* tensors[kTensorRoles] = {};  // By role. They broadcast to the shape of kX.
  uint32_t axes = 0;                             // A bit for each axis that lies within a row.
  int64_t group = 1;                             // Neighbours on axis 1 that are settled together.
  bool by_channel = false;                       // Rows need to know their place on axis 1.
  bool keeps = false;                            // A pass has the role kKeep.
};

// For GroupNorm a row is one channel of one sample, since each has a weight of its own. The rows of
// a group are settled together.
inline void AskForGroups(Request& request, int64_t groups) {
  request.axes = AxesFrom(2);
  request.group = request.tensors[kX]->dims[1] / groups;
  request.by_channel = true;
}

// For a weight or a bias that may be absent.
const TensorView* OrOnes(const TensorView* tensor);
const TensorView* OrZeros(const TensorView* tensor);

// Two counters are walked along with the tensors: a row's place in row-major order, and on axis 1.
inline constexpr int kRowNumber = kTensorRoles, kChannel = kTensorRoles + 1;
using RowAxes = Axes<kTensorRoles + 2>;

struct Layout {
  // kX must not be empty.
  explicit Layout(const Request& request);

  // A row is a stack of lines, and vectors lie along a line. If `across`, each line is one element
  // and the lanes of a vector are neighbouring rows.
  const RowAxes::Axis& line() const { return across ? kNoAxis : elements[0]; }
  const RowAxes::Axis& stack() const {
    if (across) return elements[0];
    return elements.rank() > 1 ? elements[1] : kNoAxis;
  }

  // Only tensors of full size are worth a loop for each dtype.
  DType DTypeOf(int role) const {
    return (MaskOf(role) & kFullSize) != 0 || storage == kFloat64 ? storage : kFloat32;
  }

  RowAxes rows, elements;
  bool across;
  DType storage;        // What the loops read and write.
  RoleMask given = 0;   // The tensors that are there.
  RoleMask staged = 0;  // Those that reach the loops through a copy, for their dtype or strides.

 private:
  static constexpr RowAxes::Axis kNoAxis = {1, {}};
};

}  // namespace opsnn::rows
