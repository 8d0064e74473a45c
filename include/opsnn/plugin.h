/* The C interface between the library and a plug-in. Authors use opsnn/author.hpp, which wraps it.
 */
#ifndef OPSNN_PLUGIN_H_
#define OPSNN_PLUGIN_H_

#include "opsnn/opsnn.h"

#ifdef __cplusplus
extern "C" {
#endif

#define OPSNN_PLUGIN_VERSION 2
#define OPSNN_MAX_PLUGIN_PARAMS 12
#define OPSNN_MAX_PLAN_BYTES 1024
#define OPSNN_MAX_RANK 8
#define OPSNN_MAX_KNOBS 16
#define OPSNN_MAX_WORKSPACES 8
#define OPSNN_MAX_STAGES 16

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

typedef struct opsnnShape {
  int64_t rank;
  int64_t dims[OPSNN_MAX_RANK];
} opsnnShape;

/* What a call gives for a parameter: a tensor's shape, or a number. */
typedef struct opsnnGiven {
  const char* name;
  opsnnParamRole role;
  double number;
  opsnnShape shape;
} opsnnGiven;

/* What a name in an operator's `shapes` stands for. That of "..." is the product of its sizes. */
typedef struct opsnnSize {
  const char* name;
  int64_t value;
} opsnnSize;

/* A call without its data. */
typedef struct opsnnCall {
  aclDataType dtype;
  opsnnGiven* params;
  size_t paramCount;
  const opsnnSize* sizes;
  size_t sizeCount;
} opsnnCall;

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
  int64_t elements; /* Of the first tensor. */
  int64_t elementBytes;
  int64_t cores;
  int64_t ubBytes;
  int64_t blockBytes;
  aclDataType dtype;
  const opsnnCall* call;
  /* The rest of the profile. */
  int64_t headroomBytes;
  int64_t operandBytes;
  int64_t accumulatorBytes;
  int64_t matrixBlock; /* The matrix unit multiplies blocks of so many rows and columns. */
  int64_t clockMhz;
  int64_t copyBytesPerCycle;
  int64_t copySetupCycles;
  int64_t vectorBytesPerCycle;
  int64_t matrixBlockCycles;
  int64_t matrixSetupCycles;
} opsnnTilingInput;

typedef enum opsnnKnobKind OPSNN_ENUM_BASE {
  OPSNN_KNOB_TILE = 0,
  OPSNN_KNOB_BUFFERS = 1,
  OPSNN_KNOB_CORES = 2, /* blockDim follows it. */
  OPSNN_KNOB_CHOICE = 3 /* It starts at 0. */
} opsnnKnobKind;

/* A field of the plan that `opsnn tune` may vary, over the multiples of `step` up to `most`. */
typedef struct opsnnKnob {
  const char* field;
  opsnnKnobKind kind;
  int64_t most;
  int64_t step; /* 0 counts as 1. */
} opsnnKnob;

/* A tensor in global memory that only the kernel sees. It holds nothing at first. */
typedef struct opsnnWorkspace {
  const char* name;
  aclDataType dtype;
  opsnnShape shape;
} opsnnWorkspace;

/* It starts as zeros. Its names must outlive the tiling function. */
typedef struct opsnnTiling {
  void* plan; /* Room for OPSNN_MAX_PLAN_BYTES. */
  opsnnPlanLayout layout;
  int64_t blockDim; /* How many cores run the kernel. */
  int64_t tilingKey;
  int64_t stages; /* How often each core runs it, with a barrier between. 0 counts as 1. */
  size_t knobCount;
  opsnnKnob knobs[OPSNN_MAX_KNOBS];
  size_t workspaceCount;
  opsnnWorkspace workspaces[OPSNN_MAX_WORKSPACES];
} opsnnTiling;

/* One simulated core, valid while the kernel runs on it. */
typedef struct opsnnCore opsnnCore;

/* An operator has one body: a formula, a tiling function and a kernel, or `bodies`. Functions that
 * return text return null, or their failure. The library copies the strings and arrays. */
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

  /* Version 1 ends here. An operator with `shapes` or a `shapeRule` is not elementwise, and has a
   * `tensorReference` in place of `reference`. */
  const char* shapes; /* Such as "a[..., k], b[k, n] -> c[..., n]". */
  /* Refuses a call, or sets the shapes of the outputs that `shapes` leaves out, whose rank is -1.
   */
  const char* (*shapeRule)(void* user, opsnnCall* call);
  /* `data` has a dense, row-major tensor for each parameter that is one. */
  const char* (*tensorReference)(void* user, const opsnnCall* call, double* const* data);
  const struct opsnnBodies* bodies;
  const char* backward; /* The name of the operator that gives its gradients, or null. */
} opsnnOperator;

/* The code and `user` must stay for the life of the process. opsnnLoadPlugin calls the plug-in's
 * `const char* opsnnPluginMain(void)`, which calls this and returns like a kernel. */
aclnnStatus opsnnRegisterOperator(const opsnnOperator* op);

/* Evaluates an operator's `tensorReference`. `params` and `data` have an entry for each of its
 * `count` parameters; names and roles are not read. The outputs must have their right shapes. */
aclnnStatus opsnnRunTensorReference(const char* name, const opsnnGiven* params, double* const* data,
                                    size_t count);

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

typedef enum opsnnMemory OPSNN_ENUM_BASE {
  OPSNN_UNIFIED_BUFFER = 0,
  OPSNN_OPERAND_BUFFER = 1,
  OPSNN_ACCUMULATOR_BUFFER = 2
} opsnnMemory;

/* `count` indexes of one axis. In the local buffer they take `room` places, if that is not 0: a
 * copy in pads the rest, and a copy out skips it. */
typedef struct opsnnSpan {
  int64_t first;
  int64_t count;
  int64_t room;
} opsnnSpan;

typedef enum opsnnMerge OPSNN_ENUM_BASE { OPSNN_REPLACE = 0, OPSNN_ATOMIC_ADD = 1 } opsnnMerge;

/* Of dense, row-major matrices: sums[rows, columns] = left[rows, depth] * right[depth, columns]. */
typedef struct opsnnProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulates;       /* It adds to the sums. */
  bool isLeftTransposed;  /* Its buffer holds [depth, rows]. */
  bool isRightTransposed; /* Its buffer holds [columns, depth]. */
} opsnnProduct;

/* What a buffer holds of a tile [rows, columns]. A row or a column is repeated. */
typedef enum opsnnExtent OPSNN_ENUM_BASE {
  OPSNN_WHOLE_TILE = 0,
  OPSNN_ONE_ROW = 1,
  OPSNN_ONE_COLUMN = 2
} opsnnExtent;

typedef struct opsnnTileOperand {
  opsnnBuffer buffer;
  opsnnExtent extent;
} opsnnTileOperand;

typedef enum opsnnReducer OPSNN_ENUM_BASE {
  OPSNN_REDUCE_SUM = 0,
  OPSNN_REDUCE_MAX = 1,
  OPSNN_REDUCE_MIN = 2
} opsnnReducer;

/* What a kernel can do. After a failure it should return at once: the finding is recorded, the
 * access was not performed, and every later call fails too. */
aclnnStatus opsnnCoreGetInfo(opsnnCore* core, opsnnCoreInfo* info);
aclnnStatus opsnnCoreGetCall(opsnnCore* core, const opsnnCall** call);
aclnnStatus opsnnCoreGetStage(opsnnCore* core, int64_t* stage);
aclnnStatus opsnnCoreReadPlan(opsnnCore* core, const opsnnPlanLayout* layout, void* plan);
aclnnStatus opsnnCoreFindTensor(opsnnCore* core, const char* name, int32_t* tensor);
aclnnStatus opsnnCoreGetNumber(opsnnCore* core, const char* name, double* number);
aclnnStatus opsnnCoreMakeQueue(opsnnCore* core, const char* name, aclDataType dtype,
                               int64_t elements, int64_t depth, int64_t* queue);
aclnnStatus opsnnCoreMakeQueueIn(opsnnCore* core, opsnnMemory memory, const char* name,
                                 aclDataType dtype, int64_t elements, int64_t depth,
                                 int64_t* queue);
aclnnStatus opsnnCoreAcquire(opsnnCore* core, int64_t queue, opsnnBuffer* buffer);
aclnnStatus opsnnCorePush(opsnnCore* core, int64_t queue, opsnnBuffer buffer);
aclnnStatus opsnnCorePop(opsnnCore* core, int64_t queue, opsnnBuffer* buffer);
aclnnStatus opsnnCoreRelease(opsnnCore* core, int64_t queue, opsnnBuffer buffer);
aclnnStatus opsnnCoreCopyIn(opsnnCore* core, opsnnBuffer to, int32_t tensor, int64_t first,
                            int64_t count);
aclnnStatus opsnnCoreCopyOut(opsnnCore* core, int32_t tensor, int64_t first, opsnnBuffer from,
                             int64_t count);
/* With a span for each axis that `shapes` gives the tensor. The tile is dense in the buffer. */
aclnnStatus opsnnCoreCopyTileIn(opsnnCore* core, opsnnBuffer to, int32_t tensor,
                                const opsnnSpan* spans, size_t spanCount, double padding);
aclnnStatus opsnnCoreCopyTileOut(opsnnCore* core, int32_t tensor, const opsnnSpan* spans,
                                 size_t spanCount, opsnnBuffer from, opsnnMerge merge);
aclnnStatus opsnnCoreMultiply(opsnnCore* core, opsnnBuffer sums, opsnnBuffer left,
                              opsnnBuffer right, const opsnnProduct* product);
/* Writes operands[0] and reads the rest. `function` sees them as float, and is not called in a run
 * without data. */
aclnnStatus opsnnCoreCompute(opsnnCore* core, const opsnnBuffer* operands, size_t operandCount,
                             int64_t count, opsnnColumnFunction function, void* user);
aclnnStatus opsnnCoreComputeTile(opsnnCore* core, const opsnnTileOperand* operands,
                                 size_t operandCount, int64_t rows, int64_t columns,
                                 opsnnColumnFunction function, void* user);
/* A result for each row of `tile`, which takes in the result's old value if it `accumulates`. */
aclnnStatus opsnnCoreReduceRows(opsnnCore* core, opsnnReducer reducer, opsnnBuffer result,
                                opsnnBuffer tile, int64_t rows, int64_t columns, bool accumulates);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_PLUGIN_H_ */
