// Products whose right operand is a constant, which is packed once instead of in every call.
#pragma once

#include "backend/cpu/products/gemm.h"
#include "engine/fused.h"

namespace opsnn::cpu {

inline constexpr std::string_view kPackingEngine = "pack_weight";

// The bytes of `weight`, a tensor that the call reads, once it is packed. 0 unless the call is a
// product that would gain, with that as its right operand and no epilogue yet.
int64_t PackedWeightBytes(const Call& call, const TensorView& weight, const Settings& settings);

// Both must be planned with those settings. The product gives the same bits as the original.
struct PackedCalls {
  FusedCall pack;     // Reads the weight, and writes `packed`.
  FusedCall product;  // Reads `packed`, and no longer the weight.
};

// `packed` is a dense uint8 tensor of that size, best aligned to a cache line.
PackedCalls WithPackedWeight(const Call& call, const TensorView& weight, const TensorView& packed);

// The parameter of such a product that holds the packed weight, or -1 in any other.
int PackedParamOf(const Call& call);

// A packed weight is its depth blocks in order, each with the panels of all the columns. One of
// 16 bits stays so, and a block is widened when its turn comes.
class PackedRight final : public RightSource {
 public:
  PackedRight(const GemmKernel& kernel, std::byte* data, DType weight, int64_t columns)
      : kernel_(kernel),
        data_(data),
        dtype_(kernel.depth_per_word == 1 ? weight : kFloat32),
        columns_(columns) {}

  // Of a word.
  DType dtype() const { return dtype_; }
  int64_t BytesOf(int64_t depth, int64_t columns) const {
    return kernel_.RightWords(depth, columns) * SizeOf(dtype_);
  }
  std::byte* At(int64_t first_depth, int64_t depth, int64_t first_column) const {
    return data_ + BytesOf(first_depth, columns_) + BytesOf(depth, first_column);
  }

  GemmRight Block(int64_t first_depth, int64_t depth, int64_t first_column, int64_t columns,
                  std::byte* room) const override;
  GemmRuns Memory(int64_t first_depth, int64_t depth, int64_t first_column,
                  int64_t columns) const override;

 private:
  const GemmKernel& kernel_;
  std::byte* data_;
  DType dtype_;
  int64_t columns_;
};

}  // namespace opsnn::cpu
