#include "opsnn/products_helpers.h"

#include <algorithm>

#include "api/aclnn/descriptors.h"
#include "api/guard.h"
#include "core/shape.h"

using namespace opsnn;

aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* shape, aclDataType dtype,
                                             size_t* size) {
  return Guard("CalculateMatmulWeightSizeV2", [&] {
    const std::span<const int64_t> dims = DescriptorOf(shape, "shape");
    Required(size, "size");
    if (dims.size() < 2 || dims.size() > kMaxRank || *std::ranges::min_element(dims) < 0) {
      Refuse("shape: expected 2 to ", kMaxRank, " sizes, none negative, given ", dims);
    }
    if (!IsDType(dtype) || (dtype != ACL_INT4 && SizeOf(static_cast<DType>(dtype)) == 0)) {
      Refuse("dtype: expected an aclDataType of numbers, given ", static_cast<int>(dtype));
    }
    const TensorView weight = DenseView(static_cast<DType>(dtype), dims);
    *size = weight.dtype == kInt4 ? CeilDiv(weight.size, 2) : weight.size * SizeOf(weight.dtype);
  });
}
