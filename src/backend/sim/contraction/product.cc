// A batch of matrix products as a contraction.
#include "engine/product.h"

#include "backend/sim/contraction/kernels.h"
#include "backend/sim/contraction/task.h"
#include "engine/fused.h"
#include "engine/lowering.h"

namespace opsnn::sim {
namespace {

std::vector<ContractionPass> ProductPasses(const Call& call, GlobalTensors& tensors) {
  using enum Contraction::Role;
  using enum GlobalTensor::Role;
  enum { kBatchLoop, kM, kN, kK };
  ProductProblem product = Lower<ProductProblem>(call);
  if (product.count() == 0 || product.size.rows == 0 || product.size.columns == 0) return {};

  // What suits the kernels of `cpu` would only confuse here.
  ProductOperands& x = product.first;
  const int left_slot = product.transposed ? 1 : 0;
  if (product.transposed) {
    std::swap(product.size.rows, product.size.columns);
    std::swap(product.row_axes, product.column_axes);
    x = {x.right.Transposed(), x.left.Transposed(), x.addend.Transposed(), x.out.Transposed()};
  }
  const int64_t m = product.size.rows, n = product.size.columns, k = product.size.depth;
  const auto matrices = [&](std::string name, GlobalTensor::Role role, const Matrix& matrix,
                            int slot, int64_t rows, int64_t columns) {
    GlobalAxis batch;
    for (int axis = 0; axis < product.batch.rank(); ++axis) {
      batch.Add(product.batch[axis].size, {product.batch[axis].strides[slot]});
    }
    batch.Merge();
    return GlobalTensor{
        std::move(name),
        role,
        matrix.dtype,
        matrix.data,
        {batch, PlainAxis(rows, matrix.row_stride), PlainAxis(columns, matrix.column_stride)}};
  };

  ContractionPass pass{.problem = {.loops = {{"Batch", kBatch, product.count()},
                                             {"M", kRows, m},
                                             {"N", kColumns, n},
                                             {"K", kDepth, k}}},
                       .sums = !IsFloat(x.out.dtype) ? kInt64
                               : product.is_wide()   ? kFloat64
                                                     : kFloat32,
                       .finish = {product.alpha, product.beta, product.whole_alpha,
                                  product.whole_beta, product.has_addend, call.op->program}};
  pass.SetLeft(tensors, matrices("left", kInput, x.left, left_slot, m, k), {kBatchLoop, kM, kK});
  pass.SetRight(tensors, matrices("right", kInput, x.right, 1 - left_slot, k, n),
                {kBatchLoop, kK, kN});
  if (product.has_addend) pass.AddFinishing(tensors, matrices("addend", kInput, x.addend, 2, m, n));
  if (call.op->program == nullptr) {
    pass.AddFinishing(tensors, matrices("out", kOutput, x.out, 3, m, n));
  } else {
    for (const TensorView& view : ProgramTensors(call)) {
      pass.AddFinishing(
          tensors,
          ArgumentOf(call, view,
                     {JoinedAxis(view, ~(product.row_axes | product.column_axes)),
                      JoinedAxis(view, product.row_axes), JoinedAxis(view, product.column_axes)}));
    }
  }
  pass.Complete(tensors);
  return {std::move(pass)};
}

}  // namespace

std::shared_ptr<Task> PlanProduct(const Call& call, const Settings& settings, Device& device) {
  return Plan<ContractionTask, &ProductPasses>(call, settings, device);
}

}  // namespace opsnn::sim
