// The dtypes, and the arithmetic of a reduction.
#pragma once

#include "hccl/network.h"

namespace opsnn::hccl {

// Refuses an unknown dtype.
size_t SizeOf(HcclDataType dtype, std::string_view argument);

class Reduction {
 public:
  // Refuses an unknown dtype or operation, and 8-bit floats.
  Reduction(HcclDataType dtype, HcclReduceOp op);

  HcclDataType dtype() const { return dtype_; }
  HcclReduceOp op() const { return op_; }
  size_t element_size() const { return element_size_; }

  // Combines the terms from first to last. Each is as long as the result, and may be the result.
  void Fold(std::span<const std::byte* const> terms, Bytes result) const {
    fold_(op_, terms, result);
  }

 private:
  HcclDataType dtype_;
  HcclReduceOp op_;
  size_t element_size_;
  void (*fold_)(HcclReduceOp, std::span<const std::byte* const>, Bytes);
};

}  // namespace opsnn::hccl
