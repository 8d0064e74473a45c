// Softmax and the norms as jobs over rows.
#include "backend/sim/rows/kernels.h"
#include "backend/sim/rows/program_method.h"
#include "engine/lowering.h"

namespace opsnn::sim {
namespace {

// The gradients of a norm of nothing are zeros.
void ClearGradients(RowWork& work, const TensorView* dweight, const TensorView* dbias) {
  const TensorView* const either = dweight != nullptr ? dweight : dbias;
  if (either == nullptr) return;
  work.AddSums(
      "clearing", either->size, 0,
      {{-1, work.Flat(dweight, RowWork::kWritten)}, {-1, work.Flat(dbias, RowWork::kWritten)}});
}

}  // namespace

void RestateSoftmax(RowWork& work) {
  const auto p = Lower<SoftmaxProblem>(work.call);
  ProgramMethod::Begin(work, p, {kRowExpFlops + 3, p.log ? 2.0 : kRowExpFlops + 2, kRowExpFlops})
      .Run(p);
}

void RestateSoftmaxBackward(RowWork& work) {
  const auto p = Lower<SoftmaxBackwardProblem>(work.call);
  ProgramMethod::Begin(work, p, p.log ? RowFlops{1, kRowExpFlops + 2} : RowFlops{2, 2}).Run(p);
}

void RestateLayerNorm(RowWork& work) {
  auto p = Lower<LayerNormProblem>(work.call);
  ProgramMethod& method =
      ProgramMethod::Begin(work, p, {4, p.weight != nullptr || p.bias != nullptr ? 5.0 : 3, 10});
  for (const TensorView** view : {&p.mean, &p.rstd}) method.Replace(work, *view, RowWork::kWritten);
  method.Run(p);
}

void RestateRmsNorm(RowWork& work) {
  auto p = Lower<RmsNormProblem>(work.call);
  const double flops = p.addend != nullptr ? 3 : 2;
  ProgramMethod& method = ProgramMethod::Begin(work, p, {flops, flops, 4});
  method.Replace(work, p.rstd, RowWork::kWritten);
  method.Run(p);
}

void RestateLayerNormBackward(RowWork& work) {
  auto p = Lower<LayerNormBackwardProblem>(work.call);
  if (p.x->size == 0) return ClearGradients(work, p.dweight, p.dbias);
  ProgramMethod& method = ProgramMethod::Begin(work, p, {5, 10, 5});
  work.job().gathers_columns = true;
  for (const TensorView** view : {&p.mean, &p.rstd}) method.Replace(work, *view, RowWork::kRead);
  method.Run(p);
}

void RestateBatchNorm(RowWork& work) {
  auto p = Lower<BatchNormProblem>(work.call);
  ProgramMethod& method = ProgramMethod::Begin(work, p, {4, 3, 16});
  if (!p.training && p.x->size > 0) p.mean = p.variance = nullptr;
  for (const TensorView** view : {&p.weight, &p.bias}) method.Replace(work, *view, RowWork::kRead);
  for (const TensorView** view : {&p.running_mean, &p.running_variance}) {
    method.Replace(work, *view, p.training ? RowWork::kUpdated : RowWork::kRead);
  }
  for (const TensorView** view : {&p.mean, &p.variance})
    method.Replace(work, *view, RowWork::kWritten);
  method.Run(p);
}

void RestateBatchNormBackward(RowWork& work) {
  auto p = Lower<BatchNormBackwardProblem>(work.call);
  if (p.x->size == 0) return ClearGradients(work, p.dweight, p.dbias);
  ProgramMethod& method = ProgramMethod::Begin(work, p, {4, p.training ? 7.0 : 1, 10});
  for (const TensorView** view : {&p.weight, &p.mean, &p.variance})
    method.Replace(work, *view, RowWork::kRead);
  for (const TensorView** view : {&p.dweight, &p.dbias})
    method.Replace(work, *view, RowWork::kWritten);
  method.Run(p);
}

void RestateBatchStatistics(RowWork& work) {
  auto p = Lower<BatchStatisticsProblem>(work.call);
  ProgramMethod& method = ProgramMethod::Begin(work, p, {4, 0, 5});
  for (const TensorView** view : {&p.mean, &p.rstd}) method.Replace(work, *view, RowWork::kWritten);
  method.Run(p);
}

void RestateGroupNorm(RowWork& work) {
  auto p = Lower<GroupNormProblem>(work.call);
  ProgramMethod& method = ProgramMethod::Begin(work, p, {4, 3, 16});
  for (const TensorView** view : {&p.weight, &p.bias}) {
    *view = p.x->size > 0 ? method.ViewOf(work, work.AddByChannel(*view)) : nullptr;
  }
  for (const TensorView** view : {&p.mean, &p.rstd})
    method.Replace(work, *view, RowWork::kWritten, work.job().group);
  method.Run(p);
}

// Each row leaves its part of the parameters' gradients, and a second job sums over the samples.
void RestateGroupNormBackward(RowWork& work) {
  auto p = Lower<GroupNormBackwardProblem>(work.call);
  if (p.x->size == 0) return ClearGradients(work, p.dweight, p.dbias);
  ProgramMethod& method = ProgramMethod::Begin(work, p, {4, 7, 10});
  p.weight = method.ViewOf(work, work.AddByChannel(p.weight));
  for (const TensorView** view : {&p.mean, &p.rstd})
    method.Replace(work, *view, RowWork::kRead, work.job().group);
  std::vector<RowWork::Sum> sums;
  for (int k = 0; k < 2; ++k) {
    const int out = work.Flat(k == 0 ? p.dweight : p.dbias, RowWork::kWritten);
    if (out < 0) continue;
    sums.push_back(
        {work.Workspace("the terms of " + work.tensors[out].name, work.job().rows), out});
    method.shared[k] = work.Add(RowOperand::kRows, sums.back().terms, RowWork::kWritten);
  }
  method.Run(p);
  work.AddSums("sum over the samples", p.x->dims[1], p.x->dims[0], sums);
}

}  // namespace opsnn::sim
