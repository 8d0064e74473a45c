// The C entry points of opsnn/movement.h.
#include "opsnn/movement.h"

#include "api/aclnn/entry.h"
#include "ops/movement/borders.h"
#include "ops/movement/copies.h"
#include "ops/movement/generated.h"
#include "ops/movement/indexed.h"

using namespace opsnn;
using namespace opsnn::ops::movement;
using ops::Inplace;

aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* x, aclDataType dtype, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Cast>(workspaceSize, executor, x, dtype, out);
}

aclnnStatus aclnnCast(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Cast>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceCopyGetWorkspaceSize(const aclTensor* dst, const aclTensor* src,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<InplaceCopy>(workspaceSize, executor, dst, src);
}

aclnnStatus aclnnInplaceCopy(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<InplaceCopy>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachCopyGetWorkspaceSize(const aclTensorList* src, const aclTensorList* dst,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ForeachCopy>(workspaceSize, executor, src, dst);
}

aclnnStatus aclnnForeachCopy(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ForeachCopy>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnCatGetWorkspaceSize(const aclTensorList* xs, int64_t dim, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Cat>(workspaceSize, executor, xs, LowerHalf(dim), out);
}

aclnnStatus aclnnCat(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Cat>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnStackGetWorkspaceSize(const aclTensorList* xs, int64_t dim, const aclTensor* out,
                                       uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Stack>(workspaceSize, executor, xs, LowerHalf(dim), out);
}

aclnnStatus aclnnStack(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream) {
  return Run<Stack>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnPermuteGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return Plan<Permute>(workspaceSize, executor, x, dims, out);
}

aclnnStatus aclnnPermute(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<Permute>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSliceGetWorkspaceSize(const aclTensor* x, int64_t dim, int64_t start, int64_t end,
                                       int64_t step, const aclTensor* out, uint64_t* workspaceSize,
                                       aclOpExecutor** executor) {
  return Plan<Slice>(workspaceSize, executor, x, dim, start, end, step, out);
}

aclnnStatus aclnnSlice(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream) {
  return Run<Slice>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRepeatGetWorkspaceSize(const aclTensor* x, const aclIntArray* repeats,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor) {
  return Plan<Repeat>(workspaceSize, executor, x, repeats, out);
}

aclnnStatus aclnnRepeat(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<Repeat>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRepeatInterleaveIntWithDimGetWorkspaceSize(const aclTensor* x, int64_t repeats,
                                                            int64_t dim, int64_t outputSize,
                                                            const aclTensor* out,
                                                            uint64_t* workspaceSize,
                                                            aclOpExecutor** executor) {
  return Plan<RepeatInterleaveIntWithDim>(workspaceSize, executor, x, repeats, dim, outputSize,
                                          out);
}

aclnnStatus aclnnRepeatInterleaveIntWithDim(void* workspace, uint64_t workspaceSize,
                                            aclOpExecutor* executor, aclrtStream stream) {
  return Run<RepeatInterleaveIntWithDim>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRollGetWorkspaceSize(const aclTensor* x, const aclIntArray* shifts,
                                      const aclIntArray* dims, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Roll>(workspaceSize, executor, x, shifts, dims, out);
}

aclnnStatus aclnnRoll(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Roll>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnConstantPadNdGetWorkspaceSize(const aclTensor* x, const aclIntArray* pad,
                                               const aclScalar* value, const aclTensor* out,
                                               uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ConstantPadNd>(workspaceSize, executor, x, pad, value, out);
}

aclnnStatus aclnnConstantPadNd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream) {
  return Run<ConstantPadNd>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnReflectionPad1dGetWorkspaceSize(const aclTensor* x, const aclIntArray* pad,
                                                 const aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<ReflectionPad1d>(workspaceSize, executor, x, pad, out);
}

aclnnStatus aclnnReflectionPad1d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<ReflectionPad1d>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTrilGetWorkspaceSize(const aclTensor* x, int64_t diagonal, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Tril>(workspaceSize, executor, x, diagonal, out);
}

aclnnStatus aclnnTril(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Tril>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceTrilGetWorkspaceSize(const aclTensor* x, int64_t diagonal,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Tril>>(workspaceSize, executor, x, diagonal);
}

aclnnStatus aclnnInplaceTril(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<Tril>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTriuGetWorkspaceSize(const aclTensor* x, int64_t diagonal, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Triu>(workspaceSize, executor, x, diagonal, out);
}

aclnnStatus aclnnTriu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Triu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceTriuGetWorkspaceSize(const aclTensor* x, int64_t diagonal,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Triu>>(workspaceSize, executor, x, diagonal);
}

aclnnStatus aclnnInplaceTriu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<Triu>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceIndexFillTensorGetWorkspaceSize(const aclTensor* x, int64_t dim,
                                                        const aclIntArray* index,
                                                        const aclScalar* value,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor) {
  return Plan<InplaceIndexFillTensor>(workspaceSize, executor, x, dim, index, value);
}

aclnnStatus aclnnInplaceIndexFillTensor(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return Run<InplaceIndexFillTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnIndexSelectGetWorkspaceSize(const aclTensor* x, int64_t dim,
                                             const aclTensor* index, const aclTensor* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<IndexSelect>(workspaceSize, executor, x, LowerHalf(dim), index, out);
}

aclnnStatus aclnnIndexSelect(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<IndexSelect>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGatherV2GetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* index,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<GatherV2>(workspaceSize, executor, x, LowerHalf(dim), index, out);
}

aclnnStatus aclnnGatherV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<GatherV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGatherGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* index,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor) {
  return Plan<Gather>(workspaceSize, executor, x, dim, index, out);
}

aclnnStatus aclnnGather(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<Gather>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnScatterAddGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* index,
                                            const aclTensor* src, const aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ScatterAdd>(workspaceSize, executor, x, dim, index, src, out);
}

aclnnStatus aclnnScatterAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<ScatterAdd>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceIndexCopyGetWorkspaceSize(const aclTensor* x, int64_t dim,
                                                  const aclTensor* index, const aclTensor* src,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<InplaceIndexCopy>(workspaceSize, executor, x, dim, index, src);
}

aclnnStatus aclnnInplaceIndexCopy(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<InplaceIndexCopy>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnEmbeddingGetWorkspaceSize(const aclTensor* table, const aclTensor* indices,
                                           const aclTensor* out, uint64_t* workspaceSize,
                                           aclOpExecutor** executor) {
  return Plan<Embedding>(workspaceSize, executor, table, indices, out);
}

aclnnStatus aclnnEmbedding(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<Embedding>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnEmbeddingDenseBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* indices, int64_t numRows, int64_t paddingIdx,
    bool scaleByFreq, const aclTensor* dtable, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<EmbeddingDenseBackward>(workspaceSize, executor, dy, indices, numRows, paddingIdx,
                                      scaleByFreq, dtable);
}

aclnnStatus aclnnEmbeddingDenseBackward(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return Run<EmbeddingDenseBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnArangeGetWorkspaceSize(const aclScalar* start, const aclScalar* end,
                                        const aclScalar* step, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Arange>(workspaceSize, executor, start, end, step, out);
}

aclnnStatus aclnnArange(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<Arange>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceUniformGetWorkspaceSize(const aclTensor* x, double from, double to,
                                                int64_t seed, int64_t offset,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<InplaceUniform>(workspaceSize, executor, x, from, to, seed, offset);
}

aclnnStatus aclnnInplaceUniform(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<InplaceUniform>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceNormalGetWorkspaceSize(const aclTensor* x, float mean, float std,
                                               int64_t seed, int64_t offset,
                                               uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<InplaceNormal>(workspaceSize, executor, x, mean, std, seed, offset);
}

aclnnStatus aclnnInplaceNormal(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream) {
  return Run<InplaceNormal>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnDropoutGenMaskGetWorkspaceSize(const aclIntArray* shape, double p, int64_t seed,
                                                int64_t offset, const aclTensor* mask,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<DropoutGenMask>(workspaceSize, executor, shape, p, seed, offset, mask);
}

aclnnStatus aclnnDropoutGenMask(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<DropoutGenMask>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnDropoutDoMaskGetWorkspaceSize(const aclTensor* x, const aclTensor* mask, double p,
                                               const aclTensor* out, uint64_t* workspaceSize,
                                               aclOpExecutor** executor) {
  return Plan<DropoutDoMask>(workspaceSize, executor, x, mask, p, out);
}

aclnnStatus aclnnDropoutDoMask(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream) {
  return Run<DropoutDoMask>(workspace, workspaceSize, executor, stream);
}
