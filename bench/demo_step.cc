// The native workloads of `opsnn bench graphs`: the demo's training step, and graphs to compile.
#include <algorithm>

#include "exported.h"
#include "gpt.h"

using namespace opsnn::demo;
using opsnn::bench::Guarded;

namespace {

Graph PointwiseRun(int64_t nodes) {
  Graph graph;
  const Value input = graph.Declare(OPSNN_GRAPH_INPUT, {kTokens, kWidth});
  Value x = input;
  while (graph.node_count() < nodes) {
    const Value gated = graph.Result("Mul", {x, graph.Result("Sigmoid", {x})});
    x = graph.Result("Tanh", {graph.Result("Add", {gated, input, Scalar(1)})});
  }
  graph.Add("Neg", {x, graph.Declare(OPSNN_GRAPH_OUTPUT, x.shape())});
  return graph;
}

}  // namespace

struct Demo {
  Device device;
  Gpt model{device};
};

extern "C" {

const char* DemoCreate(Demo** made) {
  return Guarded([&] { *made = new Demo; });
}

const char* DemoDestroy(Demo* demo) {
  return Guarded([&] { delete demo; });
}

// Copies out all weights, or their gradients.
const char* DemoRead(Demo* demo, bool gradients, float* to, int64_t count) {
  return Guarded([&] {
    if (count != WeightCount()) throw std::invalid_argument("the demo has other parameters");
    const Buffer& from = gradients ? demo->model.gradients() : demo->model.weights();
    std::ranges::copy(from.Download(0, count), to);
  });
}

const char* DemoStep(Demo* demo, const int64_t* inputs, const int64_t* targets, double lr,
                     double* loss, double* workspace_bytes) {
  *workspace_bytes = demo->model.workspace().bytes();
  return Guarded([&] {
    *loss = demo->model.Step({{inputs, inputs + kTokens}, {targets, targets + kTokens}}, lr);
  });
}

// Builds and compiles a graph of at least this many nodes.
const char* GraphCreate(bool pointwise, int64_t nodes, Graph** made) {
  return Guarded([&] {
    constexpr int64_t kNodesPerLayer = 36;
    Graph graph = pointwise ? PointwiseRun(nodes) : TrainingStep(nodes / kNodesPerLayer + 1);
    if (graph.node_count() < nodes) throw std::logic_error("the graph has too few nodes");
    graph.Compile();
    *made = new Graph(std::move(graph));
  });
}

const char* GraphDestroy(Graph* graph) {
  return Guarded([&] { delete graph; });
}
}
