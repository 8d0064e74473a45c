/* Descriptors of operator arguments, and executors. */
#ifndef OPSNN_ACLNN_ACL_META_H_
#define OPSNN_ACLNN_ACL_META_H_

#include <stdbool.h>

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t aclnnStatus;

#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 1
#define ACLNN_ERR_PARAM_INVALID 2
#define ACLNN_ERR_INNER 3

#ifdef __cplusplus
constexpr aclnnStatus OK = 0;
#endif

typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclFloatArray aclFloatArray;
typedef struct aclBoolArray aclBoolArray;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalarList aclScalarList;
typedef struct aclOpExecutor aclOpExecutor;

/* Creators copy what they are given, except tensor data, and return null on bad input.
 *
 * Element i of a tensor is at data + (offset + sum(i[k] * strides[k])) * elementSize. Null strides
 * mean dense row-major. The storage dims are kept for aclGetStorageShape and have no other use. */
aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewRank, aclDataType dataType,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageRank, void* data);
aclnnStatus aclInitTensor(aclTensor* tensor, const int64_t* viewDims, uint64_t viewRank,
                          aclDataType dataType, const int64_t* strides, int64_t offset,
                          aclFormat format, const int64_t* storageDims, uint64_t storageRank,
                          void* data);
aclScalar* aclCreateScalar(void* value, aclDataType dataType);
aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count);
aclFloatArray* aclCreateFloatArray(const float* values, uint64_t count);
aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t count);

/* A list owns its members: destroying it destroys them. A descriptor belongs to one list, once. */
aclTensorList* aclCreateTensorList(const aclTensor* const* members, uint64_t count);
aclScalarList* aclCreateScalarList(const aclScalar* const* members, uint64_t count);

/* Destroying null succeeds. */
aclnnStatus aclDestroyTensor(const aclTensor* tensor);
aclnnStatus aclDestroyScalar(const aclScalar* scalar);
aclnnStatus aclDestroyIntArray(const aclIntArray* array);
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array);
aclnnStatus aclDestroyBoolArray(const aclBoolArray* array);
aclnnStatus aclDestroyTensorList(const aclTensorList* list);
aclnnStatus aclDestroyScalarList(const aclScalarList* list);

/* The caller frees *values with delete[]. */
aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** values, uint64_t* count);
aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** values, uint64_t* count);
aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** values, uint64_t* count);

aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset);
aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format);
aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType);
aclnnStatus aclGetIntArraySize(const aclIntArray* array, uint64_t* count);
aclnnStatus aclGetFloatArraySize(const aclFloatArray* array, uint64_t* count);
aclnnStatus aclGetBoolArraySize(const aclBoolArray* array, uint64_t* count);
aclnnStatus aclGetTensorListSize(const aclTensorList* list, uint64_t* count);
aclnnStatus aclGetScalarListSize(const aclScalarList* list, uint64_t* count);

/* Phase 2 frees an executor, unless it was made repeatable first. Destroy one that is repeatable
 * or was never run. */
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);

/* Change a tensor's base address in its descriptor and, unless that is null, in the executor.
 * index counts tensors in signature order, a list counting one per member; the Input and Output
 * forms count their own kind only. A tensor updated in place is of both kinds. */
aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* data);
aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                  void* data);
aclnnStatus aclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                   void* data);

/* The same for a member of a list. listIndex counts tensor and list parameters, one each. */
aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor* executor, size_t listIndex, size_t memberIndex,
                                    aclTensorList* list, void* data);
aclnnStatus aclSetDynamicInputTensorAddr(aclOpExecutor* executor, size_t listIndex,
                                         size_t memberIndex, aclTensorList* list, void* data);
aclnnStatus aclSetDynamicOutputTensorAddr(aclOpExecutor* executor, size_t listIndex,
                                          size_t memberIndex, aclTensorList* list, void* data);

/* Other spellings of the six setters. */
aclnnStatus AclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* data);
aclnnStatus AclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                  void* data);
aclnnStatus AclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                   void* data);
aclnnStatus AclSetDynamicTensorAddr(aclOpExecutor* executor, size_t listIndex, size_t memberIndex,
                                    aclTensorList* list, void* data);
aclnnStatus AclSetDynamicInputTensorAddr(aclOpExecutor* executor, size_t listIndex,
                                         size_t memberIndex, aclTensorList* list, void* data);
aclnnStatus AclSetDynamicOutputTensorAddr(aclOpExecutor* executor, size_t listIndex,
                                          size_t memberIndex, aclTensorList* list, void* data);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACLNN_ACL_META_H_ */
