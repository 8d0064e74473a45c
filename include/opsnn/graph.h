/* Graphs: any operators, compiled once and run on new addresses. docs/graphs.md explains them. */
#ifndef OPSNN_GRAPH_H_
#define OPSNN_GRAPH_H_

#include "opsnn/opsnn.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct opsnnGraph opsnnGraph;

typedef enum opsnnGraphRole OPSNN_ENUM_BASE {
  /* These three get their addresses in each run, in the order in which they were added. */
  OPSNN_GRAPH_INPUT = 0,  /* Only read. */
  OPSNN_GRAPH_OUTPUT = 1, /* Written whole, before it is read. */
  OPSNN_GRAPH_STATE = 2,  /* Read and updated in place, like a weight in training. */
  /* Has its data already, which must stay where and as it is until the graph is destroyed. */
  OPSNN_GRAPH_CONSTANT = 3,
  /* Lives in the workspace, or nowhere if its nodes are fused. */
  OPSNN_GRAPH_TEMPORARY = 4
} opsnnGraphRole;

aclnnStatus opsnnGraphCreate(opsnnGraph** graph);

/* Also destroys the graph's values. Null is ignored. */
aclnnStatus opsnnGraphDestroy(opsnnGraph* graph);

/* Adds a value with the shape, strides and dtype of `like`. For an output or a temporary, `like`
 * may be null: the first node that writes the value then gives it a shape and a dtype, and it is
 * dense. The value is a descriptor without data, which aclGetViewShape and its relatives read. */
aclnnStatus opsnnGraphAddValue(opsnnGraph* graph, opsnnGraphRole role, const aclTensor* like,
                               aclTensor** value);

/* Adds another view of a value's memory, which costs nothing in a run. Null strides mean row-major,
 * and `offset` counts elements from the first of `of`. */
aclnnStatus opsnnGraphAddView(opsnnGraph* graph, const aclTensor* of, const int64_t* dims,
                              uint64_t rank, const int64_t* strides, int64_t offset,
                              aclTensor** view);

/* Likewise, but complex numbers are seen as their parts, or pairs of floats as complex numbers.
 * `dataType` is the view's, and the strides and the offset count its elements. */
aclnnStatus opsnnGraphAddViewAs(opsnnGraph* graph, const aclTensor* of, aclDataType dataType,
                                const int64_t* dims, uint64_t rank, const int64_t* strides,
                                int64_t offset, aclTensor** view);

/* Appends a call of the operator `name`, with arguments as for opsnnGetWorkspaceSize. Its tensors
 * must be values or views of this graph. Nodes take effect in the order in which they were added,
 * and are numbered from 0. A node that is refused leaves the graph as it was. */
aclnnStatus opsnnGraphAddNode(opsnnGraph* graph, const char* name, const opsnnArgument* arguments,
                              size_t count);

/* Runs the passes and plans every node, for the current context's device and the calling thread's
 * number of threads. Nothing can be added afterwards. */
aclnnStatus opsnnGraphCompile(opsnnGraph* graph, uint64_t* workspaceSize);

/* Submits the graph to a stream. `addresses` has the address of the first element of each input,
 * output and state. Several threads may run one graph at once, each with its own workspace. */
aclnnStatus opsnnGraphRun(const opsnnGraph* graph, void* const* addresses, size_t count,
                          void* workspace, uint64_t workspaceSize, aclrtStream stream);

/* Adds to `seconds[n]` the time that node n has taken since the last call. The first call starts
 * the clock. `count` is the number of nodes added, and nodes that were fused count as their first.
 */
aclnnStatus opsnnGraphTakeTimes(const opsnnGraph* graph, double* seconds, size_t count);

/* Reports a compiled graph in JSON, before and after the passes, like opsnnExplain. */
aclnnStatus opsnnGraphExplain(const opsnnGraph* graph, const char** json);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_GRAPH_H_ */
