// Convolutions whose filters are a constant, which is packed once instead of in every call.
#pragma once

#include "backend/cpu/products/packed.h"

namespace opsnn::cpu {

// Null unless the call is a forward convolution in fp32 arithmetic, with no epilogue yet.
const TensorView* FiltersOf(const Call& call);

// The bytes of such a call's filters once they are packed, or 0 if it would not gain.
int64_t PackedFilterBytes(const Call& call, const Settings& settings);

// As WithPackedWeight. Both calls are the convolution with one more parameter, so both get its
// plan.
PackedCalls WithPackedFilters(const Call& call, const TensorView& packed);

// That parameter, or -1 in any other call.
int PackedFiltersParamOf(const Call& call);

// Whether the call is the one that writes it.
bool PacksFilters(const Call& call);

}  // namespace opsnn::cpu
