// The C entry points of ops/elementwise/foreach.h.
#include "ops/elementwise/foreach.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;

aclnnStatus aclnnForeachMulScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachMulScalarV2>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachMulScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachMulScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachMulScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensor* s,
                                                  const aclTensorList* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ForeachMulScalar>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachMulScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ForeachMulScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachAddScalarV2>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachAddScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensor* s,
                                                  const aclTensorList* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ForeachAddScalar>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachAddScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ForeachAddScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachDivScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachDivScalarV2>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachDivScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachDivScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachDivScalarListGetWorkspaceSize(const aclTensorList* xs,
                                                      const aclScalarList* s,
                                                      const aclTensorList* out,
                                                      uint64_t* workspaceSize,
                                                      aclOpExecutor** executor) {
  return Plan<ForeachDivScalarList>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachDivScalarList(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachDivScalarList>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddListV2GetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                  const aclScalar* alpha, const aclTensorList* out,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ForeachAddListV2>(workspaceSize, executor, xs, ys, alpha, out);
}

aclnnStatus aclnnForeachAddListV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ForeachAddListV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddListGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                const aclTensor* alpha, const aclTensorList* out,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ForeachAddList>(workspaceSize, executor, xs, ys, alpha, out);
}

aclnnStatus aclnnForeachAddList(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<ForeachAddList>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcmulScalarV2GetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclScalar* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcmulScalarV2>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcmulScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcmulScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcmulScalarGetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclTensor* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcmulScalar>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcmulScalar(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcmulScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcdivScalarV2GetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclScalar* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcdivScalarV2>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcdivScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcdivScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcdivScalarListGetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclTensor* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcdivScalarList>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcdivScalarList(void* workspace, uint64_t workspaceSize,
                                          aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcdivScalarList>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachSqrtGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ForeachSqrt>(workspaceSize, executor, xs, out);
}

aclnnStatus aclnnForeachSqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ForeachSqrt>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachZeroInplaceGetWorkspaceSize(const aclTensorList* xs,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachZeroInplace>(workspaceSize, executor, xs);
}

aclnnStatus aclnnForeachZeroInplace(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachZeroInplace>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachLerpScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                   const aclScalar* weight,
                                                   const aclTensorList* out,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ForeachLerpScalar>(workspaceSize, executor, xs, ys, weight, out);
}

aclnnStatus aclnnForeachLerpScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ForeachLerpScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachNonFiniteCheckAndUnscaleGetWorkspaceSize(const aclTensorList* grads,
                                                                 const aclTensor* foundInf,
                                                                 const aclTensor* invScale,
                                                                 uint64_t* workspaceSize,
                                                                 aclOpExecutor** executor) {
  return Plan<ForeachNonFiniteCheckAndUnscale>(workspaceSize, executor, grads, foundInf, invScale);
}

aclnnStatus aclnnForeachNonFiniteCheckAndUnscale(void* workspace, uint64_t workspaceSize,
                                                 aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachNonFiniteCheckAndUnscale>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAmpUpdateScaleGetWorkspaceSize(const aclTensor* scale, const aclTensor* tracker,
                                                const aclTensor* foundInf, double growth,
                                                double backoff, int64_t interval,
                                                const aclTensor* newScale,
                                                const aclTensor* newTracker,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<AmpUpdateScale>(workspaceSize, executor, scale, tracker, foundInf, growth, backoff,
                              interval, newScale, newTracker);
}

aclnnStatus aclnnAmpUpdateScale(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<AmpUpdateScale>(workspace, workspaceSize, executor, stream);
}
