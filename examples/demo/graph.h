// opsnn/graph.h, with owners and exceptions.
#pragma once

#include <initializer_list>

#include "device.h"
#include "opsnn/graph.h"

namespace opsnn::demo {

// A value of a graph, or a view of one. Views cost nothing in a run.
class Value {
 public:
  Value() = default;
  Value(opsnnGraph* graph, aclTensor* tensor) : graph_(graph), tensor_(tensor) {}

  const aclTensor* tensor() const { return tensor_; }
  Shape shape() const;

  // Of a dense value: its elements from `first` on, in another shape.
  Value Reshaped(const Shape& shape, int64_t first = 0) const;
  Value Transposed(int a, int b) const;
  Value Selected(int axis, int64_t index) const;

 private:
  Value View(const Shape& shape, const int64_t* strides, int64_t offset) const;

  opsnnGraph* graph_ = nullptr;
  aclTensor* tensor_ = nullptr;
};

// An argument of a node, of the kind that its C++ type suggests.
struct Argument {
  Argument(const Value& value) : given{OPSNN_TENSOR, {.tensor = value.tensor()}} {}
  Argument(std::nullptr_t) : given{OPSNN_TENSOR, {.tensor = nullptr}} {}
  Argument(double number) : given{OPSNN_DOUBLE, {.number = number}} {}
  Argument(bool flag) : given{OPSNN_BOOL, {.flag = flag}} {}
  Argument(int integer) : Argument(int64_t{integer}) {}
  Argument(int64_t integer) : given{OPSNN_INT, {.integer = integer}} {}
  Argument(aclDataType dtype) : given{OPSNN_DATA_TYPE, {.dataType = dtype}} {}
  Argument(const char* text) : given{OPSNN_STRING, {.string = text}} {}
  Argument(opsnnArgument argument, std::shared_ptr<void> owner)
      : given(argument), descriptor(std::move(owner)) {}

  opsnnArgument given;
  std::shared_ptr<void> descriptor;
};

Argument Scalar(double value);
Argument Ints(const Shape& values);
Argument Flags(std::initializer_list<bool> values);

class Graph {
 public:
  Graph();

  // Each run takes an address for each of these, in this order. A temporary needs none.
  Value Declare(opsnnGraphRole role, const Shape& shape, aclDataType dtype = ACL_FLOAT);
  // It gets its shape and dtype from the node that writes it.
  Value Temporary();
  Value Constant(const Shape& shape, const std::vector<float>& values);

  // Adds a node, with the arguments of the operator's GetWorkspaceSize function.
  void Add(const char* name, const std::vector<Argument>& arguments);
  // The same, with a new temporary between `before` and `after`. Returns that.
  Value Result(const char* name, std::vector<Argument> before,
               std::initializer_list<Argument> after = {});

  int64_t node_count() const { return node_count_; }

  // Returns the bytes of workspace that a run needs.
  uint64_t Compile();
  // Runs it and waits.
  void Run(const Device& device, const std::vector<void*>& addresses,
           const Buffer& workspace) const;

 private:
  Value NewValue(opsnnGraphRole role, aclTensor* like);

  std::vector<Buffer> constants_;
  std::shared_ptr<opsnnGraph> graph_;
  int64_t node_count_ = 0;
};

}  // namespace opsnn::demo
