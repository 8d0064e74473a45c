// Builds a graph from a user's calls, and refuses what would not run right.
#pragma once

#include "graph/graph.h"

namespace opsnn {

// Some elements of one buffer.
class ElementSet {
 public:
  explicit ElementSet(const TensorView& buffer) : buffer_(buffer) {}

  // Takes elements of the buffer, as does Holds.
  void Add(const TensorView& view);
  bool Holds(const TensorView& view) const;
  bool empty() const { return count_ == 0; }
  bool full() const { return count_ == buffer_.size; }

 private:
  TensorView buffer_;
  int64_t count_ = 0;
  std::vector<bool> members_;  // Only while the set is neither empty nor full.
};

class GraphBuilder {
 public:
  // These two return the number of a value. One without `like` gets its shape from its writer.
  int AddValue(Buffer::Role role, const TensorView* like);
  int AddView(int of, std::span<const int64_t> dims, const int64_t* strides, int64_t offset);
  void DropLastValue();

  // `values` has one for each of the call's tensors. A refusal changes nothing.
  void AddNode(Call call, std::span<const int> values);

  // Refuses an output that is not written whole.
  const Graph& Finish() const;

  const TensorView& view(int value) const { return values_[value].view; }
  int node_count() const { return static_cast<int>(graph_.nodes.size()); }

 private:
  struct Named {
    TensorView view;
    bool shaped;
    bool is_view;
  };

  void InferShapes(Call& call, std::span<const int> values) const;
  void CheckAccess(const Call& call, int p, size_t position, int value) const;

  Graph graph_;
  std::vector<Named> values_;
  std::vector<ElementSet> written_;  // By buffer.
};

}  // namespace opsnn
