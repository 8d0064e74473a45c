#include "graph.h"

namespace opsnn::demo {
namespace {

// With aclGetViewShape or aclGetViewStrides.
template <class Getter>
Shape Query(Getter get, const aclTensor* tensor) {
  int64_t* values = nullptr;
  uint64_t count = 0;
  Check(get(tensor, &values, &count));
  const std::unique_ptr<int64_t[]> owner(values);
  return {values, values + count};
}

}  // namespace

Shape Value::shape() const { return Query(aclGetViewShape, tensor_); }

Value Value::Reshaped(const Shape& shape, int64_t first) const {
  return View(shape, nullptr, first);
}

Value Value::Transposed(int a, int b) const {
  Shape dims = shape(), strides = Query(aclGetViewStrides, tensor_);
  std::swap(dims[a], dims[b]);
  std::swap(strides[a], strides[b]);
  return View(dims, strides.data(), 0);
}

Value Value::Selected(int axis, int64_t index) const {
  Shape dims = shape(), strides = Query(aclGetViewStrides, tensor_);
  const int64_t offset = index * strides[axis];
  dims.erase(dims.begin() + axis);
  strides.erase(strides.begin() + axis);
  return View(dims, strides.data(), offset);
}

Value Value::View(const Shape& shape, const int64_t* strides, int64_t offset) const {
  aclTensor* view = nullptr;
  Check(opsnnGraphAddView(graph_, tensor_, shape.data(), shape.size(), strides, offset, &view));
  return {graph_, view};
}

Argument Scalar(double value) {
  aclScalar* made = aclCreateScalar(&value, ACL_DOUBLE);
  return {{OPSNN_SCALAR, {.scalar = made}}, {made, aclDestroyScalar}};
}

Argument Ints(const Shape& values) {
  aclIntArray* made = aclCreateIntArray(values.data(), values.size());
  return {{OPSNN_INT_ARRAY, {.intArray = made}}, {made, aclDestroyIntArray}};
}

Argument Flags(std::initializer_list<bool> values) {
  aclBoolArray* made = aclCreateBoolArray(values.begin(), values.size());
  return {{OPSNN_BOOL_ARRAY, {.boolArray = made}}, {made, aclDestroyBoolArray}};
}

Graph::Graph() {
  opsnnGraph* made = nullptr;
  Check(opsnnGraphCreate(&made));
  graph_.reset(made, opsnnGraphDestroy);
}

Value Graph::Declare(opsnnGraphRole role, const Shape& shape, aclDataType dtype) {
  return NewValue(role, Describe(shape, dtype, nullptr));
}

Value Graph::Temporary() { return NewValue(OPSNN_GRAPH_TEMPORARY, nullptr); }

Value Graph::Constant(const Shape& shape, const std::vector<float>& values) {
  const Buffer& buffer = constants_.emplace_back(values.size() * sizeof(float));
  buffer.Upload(values.data());
  return NewValue(OPSNN_GRAPH_CONSTANT, Describe(shape, ACL_FLOAT, buffer.data()));
}

Value Graph::NewValue(opsnnGraphRole role, aclTensor* like) {
  const std::unique_ptr<aclTensor, decltype(&aclDestroyTensor)> owner(like, aclDestroyTensor);
  aclTensor* value = nullptr;
  Check(opsnnGraphAddValue(graph_.get(), role, like, &value));
  return {graph_.get(), value};
}

void Graph::Add(const char* name, const std::vector<Argument>& arguments) {
  std::vector<opsnnArgument> given(arguments.size());
  for (size_t i = 0; i < given.size(); ++i) given[i] = arguments[i].given;
  Check(opsnnGraphAddNode(graph_.get(), name, given.data(), given.size()));
  ++node_count_;
}

Value Graph::Result(const char* name, std::vector<Argument> before,
                    std::initializer_list<Argument> after) {
  const Value result = Temporary();
  before.emplace_back(result);
  before.insert(before.end(), after);
  Add(name, before);
  return result;
}

uint64_t Graph::Compile() {
  uint64_t workspace_bytes = 0;
  Check(opsnnGraphCompile(graph_.get(), &workspace_bytes));
  return workspace_bytes;
}

void Graph::Run(const Device& device, const std::vector<void*>& addresses,
                const Buffer& workspace) const {
  Check(opsnnGraphRun(graph_.get(), addresses.data(), addresses.size(), workspace.data(),
                      workspace.bytes(), device.stream()));
  device.Synchronize();
}

}  // namespace opsnn::demo
