/* A residual MLP block, y = x + relu(x up) down, as a graph. It is compiled once, and two threads
 * then run it at the same time, each on tensors of its own. */
#include "opsnn/graph.h"

#include <pthread.h>

#include "example.h"

enum { kRows = 4, kWidth = 8, kHidden = 16, kThreads = 2 };

static float up[kWidth][kHidden], down[kHidden][kWidth];
static opsnnGraph* graph;
static uint64_t workspace_size;

/* Only a constant has `data` now. The others get their addresses in each run. */
static opsnnArgument Matrix(opsnnGraphRole role, int64_t rows, int64_t columns, void* data) {
  const int64_t dims[] = {rows, columns};
  aclTensor* like = aclCreateTensor(dims, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, data);
  aclTensor* value = NULL;
  Check(opsnnGraphAddValue(graph, role, like, &value));
  Check(aclDestroyTensor(like));
  return (opsnnArgument){OPSNN_TENSOR, {.tensor = value}};
}

/* The node that writes it gives it its shape. */
static opsnnArgument Result(opsnnGraphRole role) {
  aclTensor* value = NULL;
  Check(opsnnGraphAddValue(graph, role, NULL, &value));
  return (opsnnArgument){OPSNN_TENSOR, {.tensor = value}};
}

static void Build(void* up_data, void* down_data) {
  Check(opsnnGraphCreate(&graph));
  const opsnnArgument x = Matrix(OPSNN_GRAPH_INPUT, kRows, kWidth, NULL);
  const opsnnArgument y = Result(OPSNN_GRAPH_OUTPUT);
  const opsnnArgument w1 = Matrix(OPSNN_GRAPH_CONSTANT, kWidth, kHidden, up_data);
  const opsnnArgument w2 = Matrix(OPSNN_GRAPH_CONSTANT, kHidden, kWidth, down_data);
  const opsnnArgument hidden = Result(OPSNN_GRAPH_TEMPORARY);
  const opsnnArgument active = Result(OPSNN_GRAPH_TEMPORARY);
  const opsnnArgument branch = Result(OPSNN_GRAPH_TEMPORARY);
  const opsnnArgument keep_dtype = {OPSNN_INT, {.integer = 0}};
  const opsnnArgument one = {OPSNN_SCALAR, {.scalar = aclCreateScalar(&(float){1}, ACL_FLOAT)}};

  Check(opsnnGraphAddNode(graph, "Matmul", (opsnnArgument[]){x, w1, hidden, keep_dtype}, 4));
  Check(opsnnGraphAddNode(graph, "Relu", (opsnnArgument[]){hidden, active}, 2));
  Check(opsnnGraphAddNode(graph, "Matmul", (opsnnArgument[]){active, w2, branch, keep_dtype}, 4));
  Check(opsnnGraphAddNode(graph, "Add", (opsnnArgument[]){x, branch, one, y}, 4));
  Check(aclDestroyScalar(one.value.scalar));
  Check(opsnnGraphCompile(graph, &workspace_size));
}

static double Expected(const float* row, int column) {
  double sum = row[column];
  for (int h = 0; h < kHidden; ++h) {
    double hidden = 0;
    for (int i = 0; i < kWidth; ++i) hidden += (double)row[i] * up[i][h];
    if (hidden > 0) sum += hidden * down[h][column];
  }
  return sum;
}

static void* Run(void* number) {
  float rows[kRows][kWidth];
  for (int i = 0; i < kRows * kWidth; ++i) rows[i / kWidth][i % kWidth] = 1 + i % 5 + *(int*)number;
  aclrtStream stream = NULL;
  void* workspace = NULL;
  Check(aclrtSetDevice(0));
  Check(aclrtCreateStream(&stream));
  if (workspace_size > 0) Check(aclrtMalloc(&workspace, workspace_size, ACL_MEM_MALLOC_HUGE_FIRST));
  const DeviceTensor x = Upload((float*)rows, sizeof rows / sizeof(float));
  const DeviceTensor y = Upload((float*)rows, sizeof rows / sizeof(float));

  Check(opsnnGraphRun(graph, (void*[]){x.data, y.data}, 2, workspace, workspace_size, stream));
  Check(aclrtSynchronizeStream(stream));
  for (int r = 0; r < kRows; ++r) Expect("y", y, r * kWidth + r, Expected(rows[r], r));

  Release(x);
  Release(y);
  Check(aclrtFree(workspace));
  Check(aclrtDestroyStream(stream));
  return NULL;
}

int main(void) {
  aclrtStream stream = OpenDevice();
  for (int i = 0; i < kWidth * kHidden; ++i) {
    up[i / kHidden][i % kHidden] = (i % 7 - 3) * 0.125F;
    down[i / kWidth][i % kWidth] = (i % 3 + 1) * 0.25F;
  }
  const DeviceTensor w1 = Upload((float*)up, sizeof up / sizeof(float));
  const DeviceTensor w2 = Upload((float*)down, sizeof down / sizeof(float));
  Build(w1.data, w2.data);

  pthread_t threads[kThreads];
  int numbers[kThreads] = {0, 1};
  for (int t = 0; t < kThreads; ++t) Check(pthread_create(&threads[t], NULL, Run, &numbers[t]));
  for (int t = 0; t < kThreads; ++t) Check(pthread_join(threads[t], NULL));

  Check(opsnnGraphDestroy(graph));
  Release(w1);
  Release(w2);
  CloseDevice(stream);
  return 0;
}
