/* The C interface between the library and a plug-in. Authors use opsnn/author.hpp, which wraps it.
 */
#ifndef OPSNN_PLUGIN_H_
#define OPSNN_PLUGIN_H_

#include "opsnn/opsnn.h"

#ifdef __cplusplus
extern "C" {
#endif

#define OPSNN_PLUGIN_VERSION 1
#define OPSNN_MAX_PLUGIN_PARAMS 12
#define OPSNN_MAX_PLAN_BYTES 1024

/* Elementwise work on columns of `length` values: float, or double for a reference. */
typedef void (*opsnnColumnFunction)(void* user, void* const* columns, int64_t length);

typedef enum opsnnParamRole OPSNN_ENUM_BASE {
  OPSNN_ROLE_INPUT = 0,
  OPSNN_ROLE_OUTPUT = 1,
  OPSNN_ROLE_NUMBER = 2
} opsnnParamRole;

typedef struct opsnnParam {
  const char* name;
  const char* meaning;
  opsnnParamRole role;
  double defaultValue; /* Of a number; NaN for none. */
} opsnnParam;

/* An integer of 4 or 8 bytes in a plan. */
typedef struct opsnnPlanField {
  const char* name;
  uint32_t offset;
  uint32_t bytes;
} opsnnPlanField;

typedef struct opsnnPlanLayout {
  const opsnnPlanField* fields;
  uint32_t fieldCount;
  uint32_t bytes;
} opsnnPlanLayout;

/* All that a tiling function may depend on. Later versions only add members at the end. */
typedef struct opsnnTilingInput {
  int64_t elements;
  int64_t elementBytes;
  int64_t cores;
  int64_t ubBytes;
  int64_t blockBytes;
  aclDataType dtype;
} opsnnTilingInput;

typedef struct opsnnTiling {
  void* plan; /* Room for OPSNN_MAX_PLAN_BYTES. */
  opsnnPlanLayout layout;
  int64_t blockDim; /* How many cores run the kernel. */
  int64_t tilingKey;
} opsnnTiling;

/* One simulated core, valid while the kernel runs on it. */
typedef struct opsnnCore opsnnCore;

/* An operator has either a formula, or a tiling function and a kernel. Those two return null, or
 * the text of their failure. The library copies the strings and arrays. */
typedef struct opsnnOperator {
  int32_t version; /* OPSNN_PLUGIN_VERSION */
  const char* name;
  const char* summary;
  const char* formulaText;
  const opsnnParam* params;
  size_t paramCount;
  const aclDataType* dtypes;
  size_t dtypeCount;
  int32_t flopsPerElement;
  void* user;
  opsnnColumnFunction reference;
  opsnnColumnFunction formula;
  const char* (*tile)(void* user, const opsnnTilingInput* input, opsnnTiling* tiling);
  const char* (*kernel)(void* user, opsnnCore* core);
} opsnnOperator;

/* The code and `user` must stay for the life of the process. opsnnLoadPlugin calls the plug-in's
 * `const char* opsnnPluginMain(void)`, which calls this and returns like a kernel. */
aclnnStatus opsnnRegisterOperator(const opsnnOperator* op);

/* Part of a buffer: the one that its queue handed out as number `tile`, from element `offset`. */
typedef struct opsnnBuffer {
  int64_t queue;
  int64_t tile;
  int64_t offset;
} opsnnBuffer;

typedef struct opsnnCoreInfo {
  int64_t index;
  int64_t blockDim;
  int64_t tilingKey;
  int64_t elements;
  aclDataType dtype;
} opsnnCoreInfo;

/* What a kernel can do. After a failure it should return at once: the finding is recorded, the
 * access was not performed, and every later call fails too. */
aclnnStatus opsnnCoreGetInfo(opsnnCore* core, opsnnCoreInfo* info);
aclnnStatus opsnnCoreReadPlan(opsnnCore* core, const opsnnPlanLayout* layout, void* plan);
aclnnStatus opsnnCoreFindTensor(opsnnCore* core, const char* name, int32_t* tensor);
aclnnStatus opsnnCoreGetNumber(opsnnCore* core, const char* name, double* number);
aclnnStatus opsnnCoreMakeQueue(opsnnCore* core, const char* name, aclDataType dtype,
                               int64_t elements, int64_t depth, int64_t* queue);
aclnnStatus opsnnCoreAcquire(opsnnCore* core, int64_t queue, opsnnBuffer* buffer);
aclnnStatus opsnnCorePush(opsnnCore* core, int64_t queue, opsnnBuffer buffer);
aclnnStatus opsnnCorePop(opsnnCore* core, int64_t queue, opsnnBuffer* buffer);
aclnnStatus opsnnCoreRelease(opsnnCore* core, int64_t queue, opsnnBuffer buffer);
aclnnStatus opsnnCoreCopyIn(opsnnCore* core, opsnnBuffer to, int32_t tensor, int64_t first,
                            int64_t count);
aclnnStatus opsnnCoreCopyOut(opsnnCore* core, int32_t tensor, int64_t first, opsnnBuffer from,
                             int64_t count);
/* Writes operands[0] and reads the rest. `function` sees them as float, and is not called in a run
 * without data. */
aclnnStatus opsnnCoreCompute(opsnnCore* core, const opsnnBuffer* operands, size_t operandCount,
                             int64_t count, opsnnColumnFunction function, void* user);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_PLUGIN_H_ */
