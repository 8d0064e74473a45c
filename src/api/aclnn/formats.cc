#include "api/aclnn/formats.h"

#include <algorithm>

#include "api/aclnn/descriptors.h"
#include "api/guard.h"
#include "engine/lowering.h"
#include "engine/quantized_product.h"
#include "opsnn/layers_helpers.h"

namespace opsnn {
namespace {

// torch_npu numbers the variants of FRACTAL_NZ, which differ in the width of a block, from 50
// to 54.
constexpr int kFirstNzVariant = 50;
constexpr int kNzVariantOfNibbles = 51;
constexpr int kLastNzVariant = 54;

bool IsNz(int format) {
  return format == ACL_FORMAT_FRACTAL_NZ || (format >= kFirstNzVariant && format <= kLastNzVariant);
}

}  // namespace

void CheckFormat(int format) {
  constexpr int kOthers[] = {ACL_FORMAT_UNDEFINED, ACL_FORMAT_NHWC,        ACL_FORMAT_NC1HWC0,
                             ACL_FORMAT_FRACTAL_Z, ACL_FORMAT_NC1HWC0_C04, ACL_FORMAT_HWCN,
                             ACL_FORMAT_NDHWC,     ACL_FORMAT_NDC1HWC0,    ACL_FRACTAL_Z_3D,
                             ACL_FORMAT_NC};
  if (IsPlainFormat(format) || IsNz(format) || std::ranges::count(kOthers, format) > 0) return;
  Refuse("format: expected an aclFormat, given ", format);
}

bool TakesFormat(const Operator& op, const Param& param, int format) {
  if (op.name == "NpuFormatCast") return true;
  if (!IsNz(format) || op.infer == nullptr) return false;
  const std::string_view engine = op.lowering != nullptr ? op.lowering->engine : "";
  if (engine == ProductProblem::kEngine || engine == QuantizedProductProblem::kEngine ||
      engine == "exact_product" || engine == "coding") {
    return true;
  }
  // The other operators take it for weights and for caches of keys and values.
  constexpr std::string_view kOtherNames[] = {"w", "x2", "k", "v", "kRope"};
  return param.name.starts_with("weight") || param.name.ends_with("Cache") ||
         std::ranges::count(kOtherNames, param.name) > 0;
}

}  // namespace opsnn

using namespace opsnn;

aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor* x, int format,
                                                     int /*blockDataType*/, int64_t** shape,
                                                     uint64_t* rank, int* actualFormat) {
  return Guard("NpuFormatCastCalculateSizeAndFormat", [&] {
    const TensorDescriptor& tensor = DescriptorOf(x, "x");
    CheckFormat(format);
    Required(shape, "shape");
    Required(rank, "rank");
    Required(actualFormat, "actualFormat");
    // torch_npu has a dense view copied to the start of a new storage, and then reads the copy at
    // the view's own offset.
    if (!tensor.unfit && tensor.view.row_major && tensor.view.size > 0 && tensor.view.offset != 0) {
      Refuse("x: expected a tensor that starts where its storage does, given an offset of ",
             tensor.view.offset, ". Cast the whole tensor and then slice it, or cast a clone");
    }
    const std::span<const int64_t> dims = tensor.dims();
    *shape = new int64_t[dims.size()];
    std::ranges::copy(dims, *shape);
    *rank = dims.size();
    *actualFormat = IsNz(format) && tensor.view.dtype == kInt4 ? kNzVariantOfNibbles : format;
  });
}
