// The passes over a graph. Each takes about the same time for each node, however many there are.
#pragma once

#include <map>

#include "backend/device.h"
#include "graph/graph.h"

namespace opsnn {

// The traffic that passes have spared by joining nodes, for the report on a program.
class Savings {
 public:
  void Note(const Call& joined, std::span<const Call* const> parts);
  int64_t BytesSavedBy(const Call& call) const;

 private:
  // Passes move nodes, so one is known by its operator and the memory that it writes.
  std::map<std::pair<const Operator*, const std::byte*>, int64_t> bytes_;
};

struct Target {
  const Settings& settings;
  Device& device;
  std::shared_ptr<Savings> savings =
      settings.report.empty() ? nullptr : std::make_shared<Savings>();

  // Whether a pass should put `joined` in the place of `parts`, as it then must. The CPU has to
  // gain by it, and sim has to run it itself.
  bool Adopts(const Call& joined, std::span<const Call* const> parts) const;
};

using Pass = void(Graph& graph, const Target& target);

// Replaces each composite by its parts.
Pass ExpandComposites;

// Drops the nodes whose results nobody reads, and those that repeat an earlier one.
Pass DropDead, DropRepeated;

// A part of DropDead: leaves out the rows of a result that nobody reads.
Pass DropDeadRows;

// Replaces a spelt-out RMS norm or attention by the operator that has a kernel for it.
Pass MatchPatterns;

// Gives a temporary the order of axes of the tensor that it is computed from, and runs
// convolutional networks channels-last.
Pass ChooseLayouts;

// Computes now what depends on constants alone, and packs constant weights for their products.
Pass FoldConstants, PackWeights;

// Joins convolutions that have constant filters with each other, and with the nodes around them.
Pass FuseConvolutions;

// Joins runs of pointwise nodes into programs, and those to a product's store or a reduction's
// load.
Pass FusePointwise;

// Makes one node of products that share their left operand.
Pass MergeProducts;

struct PassReport {
  std::string_view name;
  size_t nodes_left;
};

// Runs those that are not disabled, in order.
std::vector<PassReport> RunPasses(Graph& graph, const Target& target);

// How the nodes use one buffer, counted in tensors.
struct Uses {
  int reads = 0;
  int writes = 0;
  int last_reader = -1;
  int last_writer = -1;
  bool always_whole = true;  // No node sees it through another view.
};

std::vector<Uses> CountUses(const Graph& graph);

// Whether the view is of a temporary that is written once, and so stands for one value.
inline bool IsSingleValue(const Graph& graph, std::span<const Uses> uses, const TensorView& view) {
  return graph.BufferOf(view).is_temporary() && uses[graph.IndexOf(view)].writes == 1;
}

// Whether all that the call writes are such values.
bool WritesSingleValues(const Graph& graph, std::span<const Uses> uses, const Call& call);

// Fails, naming the node, if the device has no kernel for it.
struct PlannedNode {
  std::shared_ptr<Task> task;
  std::string_view kernel;
};
PlannedNode PlanNode(const Node& node, const Target& target);

}  // namespace opsnn
