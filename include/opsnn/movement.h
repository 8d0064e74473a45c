/* Copies, gathers, scatters and generated values; docs/operators.md gives each formula and
 * constraint. The build makes a forwarding header for each "Header:" line. */
#ifndef OPSNN_MOVEMENT_H_
#define OPSNN_MOVEMENT_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Header: aclnn_cast.h */
aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* x, aclDataType dtype, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnCast(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_copy.h */
aclnnStatus aclnnInplaceCopyGetWorkspaceSize(const aclTensor* dst, const aclTensor* src,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceCopy(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_foreach_copy.h */
aclnnStatus aclnnForeachCopyGetWorkspaceSize(const aclTensorList* src, const aclTensorList* dst,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnForeachCopy(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_cat.h */
aclnnStatus aclnnCatGetWorkspaceSize(const aclTensorList* xs, int64_t dim, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnCat(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

/* Header: aclnn_stack.h */
aclnnStatus aclnnStackGetWorkspaceSize(const aclTensorList* xs, int64_t dim, const aclTensor* out,
                                       uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnStack(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);

/* Header: aclnn_permute.h */
aclnnStatus aclnnPermuteGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor);
aclnnStatus aclnnPermute(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_slice.h */
aclnnStatus aclnnSliceGetWorkspaceSize(const aclTensor* x, int64_t dim, int64_t start, int64_t end,
                                       int64_t step, const aclTensor* out, uint64_t* workspaceSize,
                                       aclOpExecutor** executor);
aclnnStatus aclnnSlice(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);

/* Header: aclnn_repeat.h */
aclnnStatus aclnnRepeatGetWorkspaceSize(const aclTensor* x, const aclIntArray* repeats,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor);
aclnnStatus aclnnRepeat(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_repeat_interleave.h */
aclnnStatus aclnnRepeatInterleaveIntWithDimGetWorkspaceSize(const aclTensor* x, int64_t repeats,
                                                            int64_t dim, int64_t outputSize,
                                                            const aclTensor* out,
                                                            uint64_t* workspaceSize,
                                                            aclOpExecutor** executor);
aclnnStatus aclnnRepeatInterleaveIntWithDim(void* workspace, uint64_t workspaceSize,
                                            aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_roll.h */
aclnnStatus aclnnRollGetWorkspaceSize(const aclTensor* x, const aclIntArray* shifts,
                                      const aclIntArray* dims, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnRoll(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_constant_pad_nd.h */
aclnnStatus aclnnConstantPadNdGetWorkspaceSize(const aclTensor* x, const aclIntArray* pad,
                                               const aclScalar* value, const aclTensor* out,
                                               uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnConstantPadNd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream);

/* Header: aclnn_reflection_pad1d.h */
aclnnStatus aclnnReflectionPad1dGetWorkspaceSize(const aclTensor* x, const aclIntArray* pad,
                                                 const aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor);
aclnnStatus aclnnReflectionPad1d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_tril.h */
aclnnStatus aclnnTrilGetWorkspaceSize(const aclTensor* x, int64_t diagonal, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnTril(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);
aclnnStatus aclnnInplaceTrilGetWorkspaceSize(const aclTensor* x, int64_t diagonal,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceTril(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_triu.h */
aclnnStatus aclnnTriuGetWorkspaceSize(const aclTensor* x, int64_t diagonal, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnTriu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);
aclnnStatus aclnnInplaceTriuGetWorkspaceSize(const aclTensor* x, int64_t diagonal,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceTriu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_index_fill_tensor.h */
aclnnStatus aclnnInplaceIndexFillTensorGetWorkspaceSize(const aclTensor* x, int64_t dim,
                                                        const aclIntArray* index,
                                                        const aclScalar* value,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor);
aclnnStatus aclnnInplaceIndexFillTensor(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_index_select.h */
aclnnStatus aclnnIndexSelectGetWorkspaceSize(const aclTensor* x, int64_t dim,
                                             const aclTensor* index, const aclTensor* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnIndexSelect(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_gather_v2.h */
aclnnStatus aclnnGatherV2GetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* index,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnGatherV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_gather.h */
aclnnStatus aclnnGatherGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* index,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor);
aclnnStatus aclnnGather(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_scatter_add.h */
aclnnStatus aclnnScatterAddGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* index,
                                            const aclTensor* src, const aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnScatterAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_index_copy.h */
aclnnStatus aclnnInplaceIndexCopyGetWorkspaceSize(const aclTensor* x, int64_t dim,
                                                  const aclTensor* index, const aclTensor* src,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
aclnnStatus aclnnInplaceIndexCopy(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

/* Header: aclnn_embedding.h */
aclnnStatus aclnnEmbeddingGetWorkspaceSize(const aclTensor* table, const aclTensor* indices,
                                           const aclTensor* out, uint64_t* workspaceSize,
                                           aclOpExecutor** executor);
aclnnStatus aclnnEmbedding(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_embedding_dense_backward.h */
aclnnStatus aclnnEmbeddingDenseBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* indices, int64_t numRows, int64_t paddingIdx,
    bool scaleByFreq, const aclTensor* dtable, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnEmbeddingDenseBackward(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_arange.h */
aclnnStatus aclnnArangeGetWorkspaceSize(const aclScalar* start, const aclScalar* end,
                                        const aclScalar* step, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnArange(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_uniform.h */
aclnnStatus aclnnInplaceUniformGetWorkspaceSize(const aclTensor* x, double from, double to,
                                                int64_t seed, int64_t offset,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceUniform(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

/* Header: aclnn_normal.h */
aclnnStatus aclnnInplaceNormalGetWorkspaceSize(const aclTensor* x, float mean, float std,
                                               int64_t seed, int64_t offset,
                                               uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceNormal(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream);

/* Header: aclnn_dropout_gen_mask.h */
aclnnStatus aclnnDropoutGenMaskGetWorkspaceSize(const aclIntArray* shape, double p, int64_t seed,
                                                int64_t offset, const aclTensor* mask,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnDropoutGenMask(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

/* Header: aclnn_dropout_do_mask.h */
aclnnStatus aclnnDropoutDoMaskGetWorkspaceSize(const aclTensor* x, const aclTensor* mask, double p,
                                               const aclTensor* out, uint64_t* workspaceSize,
                                               aclOpExecutor** executor);
aclnnStatus aclnnDropoutDoMask(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_MOVEMENT_H_ */
