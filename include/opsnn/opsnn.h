/* What opsnn adds to the aclnn API: settings, and any operator by name. */
#ifndef OPSNN_OPSNN_H_
#define OPSNN_OPSNN_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when functions are added under opsnn/. Existing ones never change. */
#define OPSNN_API_VERSION 2
int32_t opsnnGetApiVersion(void);

/* The instruction set in use: "avx512", "avx2", "neon" or "baseline". The text is static. */
aclnnStatus opsnnGetIsa(const char** name);

/* The most threads that a call planned by this thread will use. Setting 0 restores the default:
 * OPSNN_NUM_THREADS, or else OpenMP's own setting. */
aclnnStatus opsnnGetNumThreads(int32_t* count);
aclnnStatus opsnnSetNumThreads(int32_t count);

/* Like aclrtCreateContext, on a named device in place of the one that OPSNN_DEVICE chose. Streams
 * and memory belong to the device of the context in which they were made. The name is "cpu", "sim",
 * "sim:" and a profile such as "cores=8,ub_bytes=65536", "cuda", or "cuda:" and a GPU's number. */
aclError opsnnCreateContext(aclrtContext* context, const char* device);

/* Reports in JSON; docs/c-api.md lists the keys, to which later versions only add. The text is
 * valid until the calling thread asks for another report. */
aclnnStatus opsnnDescribeRuntime(const char** json);
aclnnStatus opsnnDescribeOperators(const char** json);

typedef enum opsnnArgumentKind OPSNN_ENUM_BASE {
  OPSNN_TENSOR = 0,
  OPSNN_TENSOR_LIST = 1,
  OPSNN_SCALAR = 2,
  OPSNN_DOUBLE = 3, /* Also stands for a float. */
  OPSNN_BOOL = 4,
  OPSNN_INT = 5, /* Of any width. */
  OPSNN_INT_ARRAY = 6,
  OPSNN_BOOL_ARRAY = 7,
  OPSNN_DATA_TYPE = 8,
  OPSNN_STRING = 9,
  OPSNN_SCALAR_LIST = 10
} opsnnArgumentKind;

typedef struct opsnnArgument {
  opsnnArgumentKind kind;
  union {
    const aclTensor* tensor;
    const aclTensorList* tensorList;
    const aclScalar* scalar;
    double number;
    bool flag;
    int64_t integer;
    const aclIntArray* intArray;
    const aclBoolArray* boolArray;
    aclDataType dataType;
    const char* string;
    const aclScalarList* scalarList;
  } value;
} opsnnArgument;

/* The two phases of the operator with this name, such as "FusedAdam". The arguments are those of
 * its own GetWorkspaceSize function, in order. */
aclnnStatus opsnnGetWorkspaceSize(const char* name, const opsnnArgument* arguments, size_t count,
                                  uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnRun(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

/* Checks the inputs, then describes each output anew as a dense tensor of the inferred shape and
 * dtype, with no data. Pass any descriptors for the outputs, and give them addresses afterwards
 * with aclSetTensorAddr. */
aclnnStatus opsnnInferOutputs(const char* name, const opsnnArgument* arguments, size_t count);

/* Reports, like the functions above, the kernel and the plan of an executor that has not been
 * freed. On sim it includes a run of the kernel without data, and what that found. */
aclnnStatus opsnnExplain(aclOpExecutor* executor, const char** json);

/* Replaces one value under "plan" or "launch" in that report, to try a plan of one's own on sim.
 * docs/simulator.md names three further fields. No run of the executor may be pending. */
aclnnStatus opsnnOverridePlan(aclOpExecutor* executor, const char* field, int64_t value);

/* Loads a shared library built on opsnn/author.hpp and registers its operators. Loading one twice
 * does nothing. Those listed in OPSNN_PLUGINS are loaded when operators are first listed, or a name
 * is not a built-in one. */
aclnnStatus opsnnLoadPlugin(const char* path);

/* Evaluates the float64 reference that a plug-in's operator brought. There is a column of
 * `length` values for each of its `count` parameters, numbers too; the outputs' are written. */
aclnnStatus opsnnRunReference(const char* name, double* const* columns, size_t count,
                              int64_t length);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_OPSNN_H_ */
