// The checks that depend on where tensors lie. They run again whenever an address changes.
#pragma once

#include "engine/operator.h"

namespace opsnn {

struct AddressRange {
  uintptr_t begin;
  uintptr_t end;
};

// Of a view that is not empty. Two elements of int4 share a byte.
inline AddressRange AddressRangeOf(const TensorView& view) {
  if (view.dtype != kInt4) return {view.begin_address(), view.end_address()};
  const auto base = reinterpret_cast<uintptr_t>(view.base);
  return {base + (view.lowest >> 1), base + (view.highest >> 1) + 1};
}

enum class MissingData { kAllow, kRefuse };

// Refuses misaligned data for a plug-in, and a written tensor that meets any other, unless that is
// an input with exactly the same view at the same list position. Returns whether every tensor had
// its data. With `to_copy`, it adds there the inputs whose overlap PyTorch would let pass, and the
// caller must have them read first.
bool CheckAddresses(const Call& call, MissingData missing, ParamMask* to_copy = nullptr);

// Refuses a workspace that shares a byte with a tensor of these parameters.
void CheckWorkspaceIsApart(const Call& call, ParamMask params, void* workspace, uint64_t bytes);

}  // namespace opsnn
