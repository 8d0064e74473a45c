// The argument of the kernels that read and advance the numbers held in tensors.
#pragma once

#include "backend/cuda/memory_access.h"
#include "engine/operator.h"

namespace opsnn::cuda {

// What those kernels leave in the workspace: a verdict, then each position's coefficients.
struct Prepared {
  static constexpr Word kGo = 0, kStop = 1;

  static constexpr uint64_t Bytes(size_t positions) {
    return (1 + positions * kMaxCoefficients) * sizeof(Word);
  }
  static constexpr Word CoefficientsAt(Word scratch, size_t position) {
    return scratch + Bytes(position);
  }
};

// A bad number, as the GPU reports it to the host. It lies in pinned memory, and keeps the first.
struct FaultReport {
  uint32_t raised;
  int param;
  uint64_t position;
  double number;
  const Operator* op;
};

struct NumberBatch {
  static constexpr int kMostNumbers = 384, kMostParams = 24;

  double attributes[kMostParams];  // By parameter.
  double first_size;               // Of the leading tensor, which Prepare may ask for.
  ParamMask in_tensors;
  const Operator* op;  // Only handed back.
  Word scratch;
  Word report;
  uint64_t first_position;
  uint32_t count;  // Of positions, one to a thread; or of counters.

  // For each position, those of the parameters of `in_tensors`.
  Word addresses[kMostNumbers];
  DType dtypes[kMostNumbers];
  DType lanes[kBlockThreads];
};

}  // namespace opsnn::cuda
