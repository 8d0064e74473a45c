// The C entry points of opsnn/products.h.
#include "opsnn/products.h"

#include "api/aclnn/entry.h"
#include "ops/products/matmul.h"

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
