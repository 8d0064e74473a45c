#include "gpt.h"

#include <algorithm>
#include <cmath>

namespace opsnn::demo {
namespace {

constexpr float kBeta1 = 0.9F, kBeta2 = 0.99F, kEpsilon = 1e-8F, kDecay = 0.1F;

Value CausalMask(Graph& graph) {
  std::vector<float> mask(kLength * kLength);
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    mask[i] = i % kLength > i / kLength ? -INFINITY : 0;
  }
  return graph.Constant({kLength, kLength}, mask);
}

// Declares the inputs, the targets, the loss and the log-probabilities, in that order.
void Forward(Graph& graph, Layers& model, int64_t layers, opsnnGraphRole log_odds_role) {
  const Value inputs = graph.Declare(OPSNN_GRAPH_INPUT, {kBatch, kLength}, ACL_INT64);
  const Value targets = graph.Declare(OPSNN_GRAPH_INPUT, {kTokens}, ACL_INT64);
  const Value loss = graph.Declare(OPSNN_GRAPH_OUTPUT, {1});
  const Value log_odds = graph.Declare(log_odds_role, {kTokens, kVocabulary});
  const Value mask = CausalMask(graph);

  Value x = model.Embedding(inputs, kVocabulary, kWidth);
  for (int64_t layer = 0; layer < layers; ++layer) {
    x = model.Residual(x, [&] {
      const Value qkv = model.Linear(model.LayerNorm(x), 3 * kWidth);
      return model.Linear(model.Attention(qkv, kHeads, mask), kWidth);
    });
    x = model.Residual(x, [&] {
      return model.Linear(model.Gelu(model.Linear(model.LayerNorm(x), 4 * kWidth)), kWidth);
    });
  }
  model.CrossEntropy(model.Linear(model.LayerNorm(x), kVocabulary), targets, loss, log_odds);
}

// Declares the two moments and the schedule. Numbers that change from step to step must be in a
// tensor, since a node's other arguments are fixed.
void ClippedAdamW(Graph& graph, Value weights, Value gradients) {
  const Value moments = graph.Declare(OPSNN_GRAPH_STATE, weights.shape());
  const Value squares = graph.Declare(OPSNN_GRAPH_STATE, weights.shape());
  const Value schedule = graph.Declare(OPSNN_GRAPH_INPUT, {3});
  const auto scheduled = [&](int64_t index) { return schedule.Reshaped({1}, index); };
  const auto fixed = [&](float number) { return graph.Constant({1}, {number}); };

  // Clipping to a norm of 1 is dividing by max(norm, 1).
  const Value norm = graph.Result("LinalgVectorNorm",
                                  {gradients, Scalar(2), Ints({0}), /*keepDim=*/true, ACL_FLOAT});
  graph.Add("InplaceDiv", {gradients, graph.Result("ClampMin", {norm, Scalar(1)})});
  graph.Add("ApplyAdamW",
            {weights, moments, squares, /*beta1Power=*/scheduled(0), /*beta2Power=*/scheduled(1),
             /*lr=*/scheduled(2), fixed(kDecay), fixed(kBeta1), fixed(kBeta2), fixed(kEpsilon),
             gradients, /*vMax=*/nullptr, /*amsgrad=*/false, /*maximize=*/false});
}

Graph Initialization(const std::vector<Parameter>& parameters) {
  Graph graph;
  const Value weights = graph.Declare(OPSNN_GRAPH_STATE, {WeightCount()});
  for (const auto& [shape, first, initial] : parameters) {
    const Value slice = weights.Reshaped(shape, first);
    if (initial) {
      graph.Add("InplaceFillScalar", {slice, Scalar(*initial)});
    } else {
      const int64_t seed = graph.node_count() + 1;
      graph.Add("InplaceNormal", {slice, /*mean=*/0.0, /*std=*/0.02F, seed, /*offset=*/0});
    }
  }
  return graph;
}

}  // namespace

Graph TrainingStep(int64_t layers) {
  Graph graph;
  const Value weights = graph.Declare(OPSNN_GRAPH_STATE, {WeightCount(layers)});
  Layers model(graph, weights);
  Forward(graph, model, layers, OPSNN_GRAPH_TEMPORARY);
  const Value gradients = graph.Declare(OPSNN_GRAPH_OUTPUT, weights.shape());
  model.Backward(gradients);
  ClippedAdamW(graph, weights, gradients);
  return graph;
}

Gpt::Gpt(const Device& device) : device_(device) {
  Layers model(evaluation_, evaluation_.Declare(OPSNN_GRAPH_INPUT, {WeightCount()}));
  Forward(evaluation_, model, kLayers, OPSNN_GRAPH_OUTPUT);
  Graph initialization = Initialization(model.parameters());
  // They run one after another, so one workspace serves them all.
  workspace_ =
      Buffer(std::max({training_.Compile(), evaluation_.Compile(), initialization.Compile()}));
  initialization.Run(device_, {weights_.data()}, workspace_);
  moments_.Clear();
  squares_.Clear();
}

float Gpt::Step(const Batch& batch, double lr) {
  const float schedule[] = {static_cast<float>(std::pow(kBeta1, steps_)),
                            static_cast<float>(std::pow(kBeta2, steps_)), static_cast<float>(lr)};
  schedule_.Upload(schedule);
  ++steps_;
  return Run(training_, batch,
             {gradients_.data(), moments_.data(), squares_.data(), schedule_.data()});
}

float Gpt::Evaluate(const Batch& batch) { return Run(evaluation_, batch, {log_odds_.data()}); }

float Gpt::Run(const Graph& graph, const Batch& batch, std::initializer_list<void*> further) {
  inputs_.Upload(batch.inputs.data());
  targets_.Upload(batch.targets.data());
  std::vector addresses = {weights_.data(), inputs_.data(), targets_.data(), loss_.data()};
  addresses.insert(addresses.end(), further);
  graph.Run(device_, addresses, workspace_);
  return loss_.Download(0, 1)[0];
}

}  // namespace opsnn::demo
