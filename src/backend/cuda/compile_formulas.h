// Instantiates the kernels of a list of formulas.
#pragma once

#include "backend/cuda/kernels.h"
#include "backend/cuda/number_bodies.h"
#include "backend/cuda/stream_bodies.h"

namespace opsnn::cuda {

template <class Op>
KernelEntry PrepareEntry() {
  if constexpr (kNumbersInTensors<Op> != 0) return EntryOf<PrepareBody<Op>>();
  return nullptr;
}

template <class Lane, class... Ops>
KernelEntry StridedEntry() {
  if constexpr ((kComputesIn<Ops, Lane> || ...)) {
    return EntryOf<StridedBody<Lane, OperatorList<Ops...>>>();
  }
  return nullptr;
}

template <class... Ops>
std::vector<CompiledFormula> Compile(OperatorList<Ops...>) {
  const KernelEntry float32 = StridedEntry<float, Ops...>();
  const KernelEntry float64 = StridedEntry<double, Ops...>();
  const KernelEntry int64 = StridedEntry<int64_t, Ops...>();
  uint32_t variant = 0;
  return {{kFormulaKey<Ops>, variant++, kCoefficientCount<Ops>, PrepareEntry<Ops>(),
           EntryOf<DenseBody<Ops>>(), float32, float64, int64}...};
}

}  // namespace opsnn::cuda
