// Builds a graph from a user's calls, and refuses what would not run right.
#pragma once

#include "graph/graph.h"

namespace opsnn {

// Some elements of one buffer. A complex one counts as its two parts.
class ElementSet {
 public:
  explicit ElementSet(const TensorView& buffer);

  // What lies between the elements of a strided buffer belongs to someone else.
  bool IsOfBuffer(const TensorView& view);

  // These three take elements of the buffer. Add cannot fail, and needs MakeRoom for a part.
  void MakeRoom(const TensorView& view);
  void Add(const TensorView& view);
  bool Holds(const TensorView& view) const;
  bool empty() const { return count_ == 0; }
  bool full() const { return count_ == buffer_.size; }

 private:
  TensorView buffer_;
  int64_t count_ = 0;
  std::vector<uint64_t> members_;  // A bit for each element, unless the set is empty or full.
  std::vector<uint64_t> all_;      // Likewise the buffer's own, once a view of a strided one asks.
};

class GraphBuilder {
 public:
  // These two return the number of a value. One without `like` gets its shape from its writer.
  int AddValue(Buffer::Role role, const TensorView* like);
  int AddView(int of, DType dtype, std::span<const int64_t> dims, const int64_t* strides,
              int64_t offset);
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
