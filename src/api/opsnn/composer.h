// Adds to a graph the nodes that a plug-in's composite asks for. Unlike a built-in composite, it is
// trusted with nothing: operators, operands and views are all checked.
#pragma once

#include <map>

#include "graph/value.h"
#include "opsnn/compose.h"

namespace opsnn {

class Composer {
 public:
  // The call's tensors are values of the graph.
  Composer(Graph& graph, const Call& call);

  // The operands that the plug-in's `compose` gets.
  std::vector<opsnnOperand> Params() const;

  const Value& ValueAt(int64_t id, std::string_view argument) const;
  std::vector<int64_t> AddNode(std::string_view name, std::span<const opsnnOperand> operands);
  int64_t AddView(int64_t of, opsnnViewKind kind, std::span<const int64_t> numbers);
  void SetOutput(size_t p, const opsnnOperand& result);

  // Refuses an output that was not set.
  const Value& ResultFor(int p) const;

  // Has the results written to the call's outputs, to whose shapes they must broadcast.
  void Deliver();

 private:
  // An operand, with what it points to.
  struct Bound {
    std::optional<Operand> operand;
    std::vector<Value> values;
  };

  // The node that wrote a temporary, as it was before its checks.
  struct Writer {
    size_t node;
    size_t tensor;
    Call call;
  };

  int64_t Keep(const Value& value);
  void Bind(const Param& param, const opsnnOperand& given, const Value& like, Bound& bound) const;
  static Call Shaped(const Operator& op, std::span<const Bound> bound, bool widens_results);
  static Call ShapedInFloat32(const Operator& op, std::span<Bound> bound);
  bool Redirect(const Value& result, const TensorView& out);

  Graph& graph_;
  const Call& call_;
  size_t first_node_;
  std::vector<Value> values_;      // By id.
  std::vector<int64_t> ids_;       // By parameter: that of an input, or -1.
  std::map<int, Value> results_;   // By parameter.
  std::map<int, Writer> writers_;  // By buffer.
};

}  // namespace opsnn
