// The C entry points of opsnn/products.h.
#include "opsnn/products.h"

#include "api/aclnn/descriptors.h"
#include "api/aclnn/entry.h"
#include "api/guard.h"
#include "ops/products/attention.h"
#include "ops/products/matmul.h"
#include "ops/products/triangular_solve.h"
#include "ops/products/weights.h"

using namespace opsnn;

aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor* a, const aclTensor* b,
                                        const aclTensor* out, int8_t cubeMathType,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Matmul>(workspaceSize, executor, a, b, out, cubeMathType);
}

aclnnStatus aclnnMatmul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<ops::Matmul>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMmGetWorkspaceSize(const aclTensor* a, const aclTensor* b, const aclTensor* out,
                                    int8_t cubeMathType, uint64_t* workspaceSize,
                                    aclOpExecutor** executor) {
  return Plan<ops::Mm>(workspaceSize, executor, a, b, out, cubeMathType);
}

aclnnStatus aclnnMm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                    aclrtStream stream) {
  return Run<ops::Mm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnBatchMatMulGetWorkspaceSize(const aclTensor* a, const aclTensor* b,
                                             const aclTensor* out, int8_t cubeMathType,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::BatchMatMul>(workspaceSize, executor, a, b, out, cubeMathType);
}

aclnnStatus aclnnBatchMatMul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ops::BatchMatMul>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMvGetWorkspaceSize(const aclTensor* a, const aclTensor* b, const aclTensor* out,
                                    int8_t cubeMathType, uint64_t* workspaceSize,
                                    aclOpExecutor** executor) {
  return Plan<ops::Mv>(workspaceSize, executor, a, b, out, cubeMathType);
}

aclnnStatus aclnnMv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                    aclrtStream stream) {
  return Run<ops::Mv>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAddmmGetWorkspaceSize(const aclTensor* c, const aclTensor* a, const aclTensor* b,
                                       const aclScalar* beta, const aclScalar* alpha,
                                       const aclTensor* out, int8_t cubeMathType,
                                       uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Addmm>(workspaceSize, executor, c, a, b, beta, alpha, out, cubeMathType);
}

aclnnStatus aclnnAddmm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream) {
  return Run<ops::Addmm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceAddmmGetWorkspaceSize(const aclTensor* c, const aclTensor* a,
                                              const aclTensor* b, const aclScalar* beta,
                                              const aclScalar* alpha, int8_t cubeMathType,
                                              uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::InplaceAddmm>(workspaceSize, executor, c, a, b, beta, alpha, cubeMathType);
}

aclnnStatus aclnnInplaceAddmm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<ops::InplaceAddmm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnBaddbmmGetWorkspaceSize(const aclTensor* c, const aclTensor* a, const aclTensor* b,
                                         const aclScalar* beta, const aclScalar* alpha,
                                         const aclTensor* out, int8_t cubeMathType,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Baddbmm>(workspaceSize, executor, c, a, b, beta, alpha, out, cubeMathType);
}

aclnnStatus aclnnBaddbmm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::Baddbmm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGemmGetWorkspaceSize(const aclTensor* a, const aclTensor* b, const aclTensor* c,
                                      float alpha, float beta, int64_t transA, int64_t transB,
                                      const aclTensor* out, int8_t cubeMathType,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Gemm>(workspaceSize, executor, a, b, c, alpha, beta, transA, transB, out,
                         cubeMathType);
}

aclnnStatus aclnnGemm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<ops::Gemm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTriangularSolveGetWorkspaceSize(const aclTensor* b, const aclTensor* a, bool upper,
                                                 bool transpose, bool unitDiagonal,
                                                 const aclTensor* x, const aclTensor* aCopy,
                                                 uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<ops::TriangularSolve>(workspaceSize, executor, b, a, upper, transpose, unitDiagonal,
                                    x, aCopy);
}

aclnnStatus aclnnTriangularSolve(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<ops::TriangularSolve>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnFusedInferAttentionScoreV2GetWorkspaceSize(
    const aclTensor* q, const aclTensorList* k, const aclTensorList* v, const aclTensor* bias,
    const aclTensor* mask, const aclIntArray* qLens, const aclIntArray* kvLens,
    const aclTensor* deqScale1, const aclTensor* quantScale1, const aclTensor* deqScale2,
    const aclTensor* quantScale2, const aclTensor* quantOffset2, const aclTensor* antiScale,
    const aclTensor* antiOffset, const aclTensor* blockTable, const aclTensor* qPad,
    const aclTensor* kvPad, const aclTensor* kAntiScale, const aclTensor* kAntiOffset,
    const aclTensor* vAntiScale, const aclTensor* vAntiOffset, const aclTensor* kPrefix,
    const aclTensor* vPrefix, const aclIntArray* prefixLen, int64_t heads, double scale,
    int64_t preTokens, int64_t nextTokens, const char* layout, int64_t kvHeads, int64_t sparseMode,
    int64_t innerPrecise, int64_t blockSize, int64_t antiMode, bool wantLse, int64_t kAntiMode,
    int64_t vAntiMode, const aclTensor* out, const aclTensor* lse, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ops::FusedInferAttentionScoreV2>(
      workspaceSize, executor, q, k, v, bias, mask, qLens, kvLens, deqScale1, quantScale1,
      deqScale2, quantScale2, quantOffset2, antiScale, antiOffset, blockTable, qPad, kvPad,
      kAntiScale, kAntiOffset, vAntiScale, vAntiOffset, kPrefix, vPrefix, prefixLen, heads, scale,
      preTokens, nextTokens, layout, kvHeads, sparseMode, innerPrecise, blockSize, antiMode,
      wantLse, kAntiMode, vAntiMode, out, lse);
}

aclnnStatus aclnnFusedInferAttentionScoreV2(void* workspace, uint64_t workspaceSize,
                                            aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::FusedInferAttentionScoreV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor* x, const aclTensor* w, const aclTensor* scale, const aclTensor* offset,
    const aclTensor* outScale, const aclTensor* outOffset, const aclTensor* bias, int64_t groupSize,
    const aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::WeightQuantBatchMatmulV2>(workspaceSize, executor, x, w, scale, offset, outScale,
                                             outOffset, bias, LowerHalf(groupSize), out);
}

aclnnStatus aclnnWeightQuantBatchMatmulV2(void* workspace, uint64_t workspaceSize,
                                          aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::WeightQuantBatchMatmulV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTransMatmulWeightGetWorkspaceSize(const aclTensor* weight, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ops::TransMatmulWeight>(workspaceSize, executor, weight);
}

aclnnStatus aclnnTransMatmulWeight(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::TransMatmulWeight>(workspace, workspaceSize, executor, stream);
}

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
