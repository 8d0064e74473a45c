// Convolutions whose filters are a constant, which is packed once instead of in every call.
#pragma once

#include "backend/cpu/products/packed.h"

namespace opsnn::cpu {

// Null unless the call is a forward convolution in fp32 arithmetic, with no epilogue yet.
const TensorView* FiltersOf(const Call& call);

// The bytes of such a call's filters once they are packed, or 0 if it would not gain.
int64_t PackedFilterBytes(const Call& call, const Settings& settings);

// As WithPackedWeight. Both calls are the convolution with one more parameter, so both get its
// plan. A convolution by Winograd's method goes on reading the plain filters too.
PackedCalls WithPackedFilters(const Call& call, const TensorView& packed, const Settings& settings);

// That parameter, for a direct method and for Winograd's, or -1 in any other call.
int PackedFiltersParamOf(const Call& call);
int TransformedFiltersParamOf(const Call& call);

// Whether the call is the one that writes the former.
bool PacksFilters(const Call& call);

}  // namespace opsnn::cpu
