// A contraction with the tensors of a call. The products and the convolutions are stated as these.
#pragma once

#include "backend/sim/global_tensor.h"
#include "engine/program.h"
#include "tiling/contraction.h"

namespace opsnn::sim {

// result = alpha * sums + beta * addend. A program takes that as its first input.
struct SumFinish {
  double alpha = 1, beta = 1;
  int64_t whole_alpha = 1, whole_beta = 1;  // For integer sums.
  bool has_addend = false;
  const PointwiseProgram* program = nullptr;
};

struct ContractionPass {
  std::string name;  // If a call has several.
  Contraction problem;
  // Unless this is empty, they run in place of the problem, which is as large as any of them along
  // each loop. Only sizes and offsets differ.
  std::vector<Contraction> parts;

  DType sums;
  SumFinish finish;
  // Numbers of tensors, as in the problem. The task adds the workspaces.
  int left, right;
  std::vector<int> finishing;
  int windows = -1, partials = -1;

  // Each appends a tensor to the list, and makes it an operand. The first two take its axes' loops.
  void SetLeft(GlobalTensors& tensors, GlobalTensor tensor, std::initializer_list<int> loops);
  void SetRight(GlobalTensors& tensors, GlobalTensor tensor, std::initializer_list<int> loops);
  void AddFinishing(GlobalTensors& tensors, GlobalTensor tensor);

  // Once all are added: fills in what the planner must know of the finish.
  void Complete(const GlobalTensors& tensors);
};

// The passes that have results to write. They are the same, but for addresses, each time.
using ContractionPasses = std::vector<ContractionPass>(const Call& call, GlobalTensors& tensors);

}  // namespace opsnn::sim
