/* The older way to run an operator: by the name of its type, with attributes. opsnn serves only the
 * few types for which torch_npu has no aclnn route on some chip; docs/compatibility.md lists them.
 * Any other gives ACL_ERROR_FEATURE_UNSUPPORTED, with a message that names it. */
#ifndef OPSNN_ACL_ACL_OP_H_
#define OPSNN_ACL_ACL_OP_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct aclTensorDesc aclTensorDesc;
typedef struct aclDataBuffer aclDataBuffer;
typedef struct aclopAttr aclopAttr;

/* A dense, row-major tensor under any format. ACL_DT_UNDEFINED stands for an absent input. */
aclTensorDesc* aclCreateTensorDesc(aclDataType dataType, int rank, const int64_t* dims,
                                   aclFormat format);
void aclDestroyTensorDesc(const aclTensorDesc* description);
aclDataType aclGetTensorDescType(const aclTensorDesc* description);
aclFormat aclGetTensorDescFormat(const aclTensorDesc* description);
size_t aclGetTensorDescNumDims(const aclTensorDesc* description);
aclError aclGetTensorDescDimV2(const aclTensorDesc* description, size_t axis, int64_t* size);

/* The format and the shape of the storage, the kind of memory and a name. None of them changes
 * where the elements lie. */
aclError aclSetTensorFormat(aclTensorDesc* description, aclFormat format);
aclError aclSetTensorShape(aclTensorDesc* description, int rank, const int64_t* dims);
aclError aclSetTensorPlaceMent(aclTensorDesc* description, int placement);
aclError aclSetTensorDescName(aclTensorDesc* description, const char* name);

aclDataBuffer* aclCreateDataBuffer(void* data, size_t bytes);
aclError aclDestroyDataBuffer(const aclDataBuffer* buffer);

aclopAttr* aclopCreateAttr(void);
void aclopDestroyAttr(const aclopAttr* attributes);
aclError aclopSetAttrBool(aclopAttr* attributes, const char* name, uint8_t value);
aclError aclopSetAttrInt(aclopAttr* attributes, const char* name, int64_t value);
aclError aclopSetAttrFloat(aclopAttr* attributes, const char* name, float value);
aclError aclopSetAttrListInt(aclopAttr* attributes, const char* name, int count,
                             const int64_t* values);
aclError aclopSetAttrString(aclopAttr* attributes, const char* name, const char* value);

/* No type that is served has attributes of these kinds, so a call with one is refused. */
aclError aclopSetAttrDataType(aclopAttr* attributes, const char* name, aclDataType value);
aclError aclopSetAttrListBool(aclopAttr* attributes, const char* name, int count,
                              const uint8_t* values);
aclError aclopSetAttrListFloat(aclopAttr* attributes, const char* name, int count,
                               const float* values);
aclError aclopSetAttrListListInt(aclopAttr* attributes, const char* name, int count,
                                 const int* lengths, const int64_t* const* values);

/* Both wait for the stream, and refuse one that is being captured. `attributes` may be null.
 * `engine`, `compiler` and `path` are not read. */
aclError aclopCompileAndExecute(const char* type, int inputCount,
                                const aclTensorDesc* const* inputDescriptions,
                                const aclDataBuffer* const* inputs, int outputCount,
                                const aclTensorDesc* const* outputDescriptions,
                                aclDataBuffer* const* outputs, const aclopAttr* attributes,
                                int engine, int compiler, const char* path, aclrtStream stream);
aclError aclopCompileAndExecuteV2(const char* type, int inputCount,
                                  aclTensorDesc* const* inputDescriptions,
                                  aclDataBuffer* const* inputs, int outputCount,
                                  aclTensorDesc* const* outputDescriptions,
                                  aclDataBuffer* const* outputs, aclopAttr* attributes, int engine,
                                  int compiler, const char* path, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACL_ACL_OP_H_ */
