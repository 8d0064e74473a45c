#include "engine/product.h"

#include "core/error.h"

namespace opsnn {
namespace {

std::span<const int64_t> BatchOf(const TensorView& view) {
  return view.shape().first(std::max(view.rank - 2, 0));
}

// Folds a batch axis into the rows, if it continues them in every operand that has rows.
bool JoinsRows(ProductProblem& problem, const Axes<4>::Axis& axis) {
  ProductOperands& x = problem.first;
  const int64_t rows = problem.size.rows;
  if (axis.strides[1] != 0) return false;
  if (rows == 1) {
    x.left.row_stride = axis.strides[0];
    x.addend.row_stride = axis.strides[2];
    x.out.row_stride = axis.strides[3];
  } else if (axis.strides[0] != rows * x.left.row_stride ||
             axis.strides[2] != rows * x.addend.row_stride ||
             axis.strides[3] != rows * x.out.row_stride) {
    return false;
  }
  problem.size.rows *= axis.size;
  return true;
}

// Kernels like the short side of a thin product to be its rows, and otherwise contiguous rows out.
bool IsBetterTransposed(const GemmSize& size, const Matrix& out) {
  constexpr int64_t kThin = 8;
  if (std::min(size.rows, size.columns) <= kThin) {
    return size.rows > kThin || (size.columns == 1 && size.rows > 1);
  }
  return out.column_stride != 1 && out.row_stride == 1;
}

}  // namespace

int64_t StrideFromEnd(const TensorView& view, int place) {
  const int axis = view.rank - place;
  return axis >= 0 && view.dims[axis] != 1 && view.size > 0 ? view.strides[axis] : 0;
}

Matrix MatrixOf(const TensorView& view) {
  return {DataOf(view), view.dtype, StrideFromEnd(view, 2), StrideFromEnd(view, 1)};
}

Shape ProductShape(const TensorView& a, const TensorView& b) {
  const int64_t depth = a.dims[a.rank - 1], given = b.dims[std::max(b.rank - 2, 0)];
  if (given != depth) {
    Refuse("b: expected an inner size of ", depth, " like a of shape ", a.shape(), ", given ",
           given, " in shape ", b.shape());
  }
  std::optional<Shape> shape = Broadcast(BatchOf(a), BatchOf(b));
  if (!shape) {
    Refuse("b: expected a batch shape that broadcasts with a's ", BatchOf(a), ", given ",
           BatchOf(b));
  }
  if (a.rank > 1) shape->push_back(a.dims[a.rank - 2]);
  if (b.rank > 1) shape->push_back(b.dims[b.rank - 1]);
  return *shape;
}

ProductProblem LowerProduct(const TensorView& a, const TensorView& b, const TensorView& out,
                            const TensorView* addend, double alpha, double beta) {
  if (beta == 0) addend = nullptr;
  // A vector is a matrix with an axis that the output lacks.
  const int has_rows = a.rank > 1 ? 1 : 0, has_columns = b.rank > 1 ? 1 : 0;
  const auto like_out = [&](const TensorView& view) {
    return Matrix{DataOf(view), view.dtype, has_rows * StrideFromEnd(view, 1 + has_columns),
                  has_columns * StrideFromEnd(view, 1)};
  };

  ProductProblem problem;
  GemmSize& size = problem.size;
  ProductOperands& x = problem.first;
  // As in BLAS, a factor of 0 also cancels infinities and NaN.
  size = {has_rows != 0 ? a.dims[a.rank - 2] : 1, has_columns != 0 ? b.dims[b.rank - 1] : 1,
          alpha != 0 ? a.dims[a.rank - 1] : 0};
  x = {MatrixOf(a), has_columns != 0 ? MatrixOf(b) : MatrixOf(b).Transposed(),
       addend != nullptr ? like_out(*addend) : Matrix(), like_out(out)};
  problem.alpha = size.depth > 0 ? alpha : 0;
  problem.beta = beta;
  problem.has_addend = addend != nullptr;
  problem.transposed = false;
  problem.column_axes = has_columns << out.rank >> 1;
  problem.row_axes = has_rows << out.rank >> (1 + has_columns);
  // The other sizes of an empty view have no bounds.
  if (out.size == 0) {
    size = {0, 0, 0};
    return problem;
  }

  for (int place = 3; place <= std::max(a.rank, b.rank); ++place) {
    const int out_place = place - 2 + has_rows + has_columns;
    const Axes<4>::Axis axis{
        out.dims[out.rank - out_place],
        {StrideFromEnd(a, place), StrideFromEnd(b, place),
         addend != nullptr ? StrideFromEnd(*addend, out_place) : 0, StrideFromEnd(out, out_place)}};
    if (axis.size == 1 || JoinsRows(problem, axis)) {
      problem.row_axes |= 1U << (out.rank - out_place);
    } else {
      problem.batch.Add(axis.size, axis.strides);
    }
  }

  if (IsBetterTransposed(size, x.out)) {
    problem.transposed = true;
    std::swap(size.rows, size.columns);
    std::swap(problem.row_axes, problem.column_axes);
    x = {x.right.Transposed(), x.left.Transposed(), x.addend.Transposed(), x.out.Transposed()};
    Axes<4> swapped;
    for (int k = 0; k < problem.batch.rank(); ++k) {
      Axes<4>::Axis axis = problem.batch[k];
      std::swap(axis.strides[0], axis.strides[1]);
      swapped.Add(axis.size, axis.strides);
    }
    problem.batch = swapped;
  }
  // The stride along an axis of size 1 means nothing, so it may as well say contiguous.
  if (size.depth == 1) x.left.column_stride = 1;
  if (size.columns == 1) x.right.column_stride = x.out.column_stride = 1;
  return problem;
}

}  // namespace opsnn
