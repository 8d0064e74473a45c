#include "backend/cpu/experts/group_kernels.h"

#include <optional>
#include <vector>

#include "backend/cpu/experts/varying_gemm.h"
#include "backend/cpu/products/exact_gemm.h"
#include "backend/cpu/products/quantized_gemm.h"

namespace opsnn::cpu {
namespace {

class FloatGroupKernel final : public GroupKernel {
 public:
  FloatGroupKernel(const GroupedProductProblem& p, const GemmSize& most, const Settings& settings)
      : gemm_(most, p.x[0].dtype, p.weight.tensors[0].dtype, settings) {}

  int64_t scratch_bytes() const override { return gemm_.scratch_bytes(); }
  int64_t slab_bytes() const override { return gemm_.slab_bytes(); }

  void Run(const GroupedProductProblem& /*problem*/, const Group& /*group*/, const Product& one,
           const GemmPart& part, std::byte* scratch, Slab& slab) const override {
    const VaryingGemm::Piece whole{one.size, one.left, one.right, {one.out, one.addend}};
    gemm_.Run(one.size, whole.Part(part), scratch, slab);
  }

 private:
  const VaryingGemm gemm_;
};

QuantizedMatrix CodesOfGroup(const GroupedProductProblem& p, int64_t group, int64_t depth) {
  const TensorView& holder = p.weight.HolderOf(group);
  QuantizedMatrix codes = CodesOf(holder, holder.dims[holder.rank - 2] == depth ? 1 : 2);
  if (p.weight.stacked) codes.first += group * CodeStrideFromEnd(holder, 3);
  return codes;
}

QuantizedProductProblem WithExpandedWeights(const GroupedProductProblem& p,
                                            const GroupKernel::Group& group,
                                            const GroupKernel::Product& one) {
  const TensorView& scales = p.weight_scale.HolderOf(group.number);
  const bool has_rows = scales.rank == (p.weight_scale.stacked ? 3 : 2);
  QuantizedMatrix right = CodesOfGroup(p, group.number, one.size.depth);
  right.group =
      std::max<int64_t>(one.size.depth / (has_rows ? scales.dims[scales.rank - 2] : 1), 1);
  right.scale = p.weight_scale[group.number];
  right.offset = p.weight_offset[group.number];
  right.has_offset = static_cast<bool>(p.weight_offset);
  return {one.size, one.left, right, one.addend, one.out};
}

ExactProductProblem InIntegers(const GroupedProductProblem& p, const GroupKernel::Group& group,
                               const GroupKernel::Product& one) {
  QuantizedMatrix left{.base = one.left.data,
                       .dtype = kInt8,
                       .row_stride = one.left.row_stride,
                       .column_stride = one.left.column_stride,
                       .group = std::max<int64_t>(one.size.depth, 1)};
  if (!p.row_scale.empty()) {
    const bool cut = p.cut == GroupedProductProblem::Cut::kRows;
    const Matrix scales = MatrixOf(p.row_scale[cut ? 0 : group.number]).Transposed();
    left.scale = scales.From(cut ? group.first : 0, 0);
  }
  QuantizedMatrix right = CodesOfGroup(p, group.number, one.size.depth);
  right.scale = p.scale[group.number];
  return {.size = one.size, .left = left, .right = right, .bias = one.addend, .out = one.out};
}

// Has a Gemm for each shape of weights, which is planned for the most rows that a group may have.
template <class SomeGemm, auto kProblemOf>
class CodedGroupKernel final : public GroupKernel {
 public:
  CodedGroupKernel(const GroupedProductProblem& p, const Settings& settings)
      : gemms_(p.groups_are_alike() ? std::min<int64_t>(p.group_count, 1) : p.group_count) {
    for (int64_t g = 0; g < std::ssize(gemms_); ++g) {
      const Group group = p.Largest(g);
      Product one = p.ProductOf(group);
      if (one.count == 0) continue;
      if (p.activation != GroupActivation::kNone) one.out = {nullptr, kFloat32, 0, 1};
      const SomeGemm& gemm = gemms_[g].emplace(settings, kProblemOf(p, group, one));
      scratch_bytes_ = std::max(scratch_bytes_, gemm.scratch_bytes());
    }
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  void Run(const GroupedProductProblem& p, const Group& group, const Product& one,
           const GemmPart& part, std::byte* scratch, Slab& /*slab*/) const override {
    const std::optional<SomeGemm>& gemm = gemms_[p.groups_are_alike() ? 0 : group.number];
    if (gemm) gemm->Run(kProblemOf(p, group, one), part, scratch);
  }

 private:
  std::vector<std::optional<SomeGemm>> gemms_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<GroupKernel> GroupKernelFor(const GroupedProductProblem& p, const GemmSize& most,
                                            const Settings& settings) {
  if (p.x[0].dtype == kInt8) {
    return std::make_unique<CodedGroupKernel<ExactProduct, InIntegers>>(p, settings);
  }
  if (p.weight_scale) {
    return std::make_unique<CodedGroupKernel<QuantizedGemm, WithExpandedWeights>>(p, settings);
  }
  return std::make_unique<FloatGroupKernel>(p, most, settings);
}

}  // namespace opsnn::cpu
