#include "graph/script.h"

#include <cmath>

#include "support/number.h"

namespace opsnn::test {
namespace {

// The C arguments of one node. `tensor` gives a view's descriptor, which lives long enough.
class Bound {
 public:
  Bound(const std::vector<Arg>& given, std::function<const aclTensor*(const View&)> tensor)
      : tensor_(std::move(tensor)) {
    for (const Arg& arg : given) std::visit([&](const auto& x) { all.push_back(Bind(x)); }, arg);
  }

  std::vector<opsnnArgument> all;

 private:
  template <class T>
  T* Keep(const Owned<T>& handle) {
    kept_.push_back(handle);
    return handle;
  }
  opsnnArgument Bind(const View& x) {
    return {OPSNN_TENSOR, {.tensor = x.value >= 0 ? tensor_(x) : nullptr}};
  }
  opsnnArgument Bind(const std::vector<View>& views) {
    std::vector<const aclTensor*> members(views.size());
    std::ranges::transform(views, members.begin(), tensor_);
    return {OPSNN_TENSOR_LIST, {.tensorList = Keep(ListOf(members))}};
  }
  opsnnArgument Bind(Number x) { return {OPSNN_SCALAR, {.scalar = Keep(Scalar(x.value))}}; }
  opsnnArgument Bind(const Dims& x) { return {OPSNN_INT_ARRAY, {.intArray = Keep(Pass(x))}}; }
  static opsnnArgument Bind(opsnnArgument x) { return x; }
  static opsnnArgument Bind(double x) { return {OPSNN_DOUBLE, {.number = x}}; }
  static opsnnArgument Bind(int64_t x) { return {OPSNN_INT, {.integer = x}}; }
  static opsnnArgument Bind(bool x) { return {OPSNN_BOOL, {.flag = x}}; }
  static opsnnArgument Bind(aclDataType x) { return {OPSNN_DATA_TYPE, {.dataType = x}}; }

  std::function<const aclTensor*(const View&)> tensor_;
  std::vector<std::shared_ptr<void>> kept_;
};

std::shared_ptr<aclTensor> Describe(const View& view, aclDataType dtype, void* data) {
  return {aclCreateTensor(view.shape.data(), view.shape.size(), dtype, view.strides.data(),
                          view.offset, ACL_FORMAT_ND, nullptr, 0, data),
          aclDestroyTensor};
}

}  // namespace

View View::Transposed(int a, int b) const {
  View view = *this;
  std::swap(view.shape[a], view.shape[b]);
  std::swap(view.strides[a], view.strides[b]);
  return view;
}

View View::Sliced(int axis, int64_t start, int64_t length) const {
  View view = *this;
  view.shape[axis] = length;
  view.offset += start * strides[axis];
  return view;
}

View Script::Add(opsnnGraphRole role, const Dims& shape, aclDataType dtype, const Dims& strides) {
  View whole{static_cast<int>(values.size()), shape,
             strides.empty() ? DenseStrides(shape) : strides};
  int64_t extent = std::min<int64_t>(ElementCount(shape), 1);
  for (size_t k = 0; k < shape.size() && extent > 0; ++k) {
    extent += (shape[k] - 1) * std::abs(whole.strides[k]);
    whole.offset -= (shape[k] - 1) * std::min<int64_t>(whole.strides[k], 0);
  }
  values.push_back({role, dtype, whole});
  const size_t size = aclDataTypeSize(dtype);
  Bytes& bytes = initial.emplace_back(extent * size);
  for (size_t at = 0; at < bytes.size() && role != OPSNN_GRAPH_TEMPORARY; at += size) {
    Store(&bytes[at], static_cast<double>(random() % 4001) / 1000 - 2, dtype);
  }
  return whole;
}

void Script::Call(const char* name, std::vector<Arg> arguments) {
  nodes.push_back({name, std::move(arguments)});
}

aclnnStatus Script::RunEach(Memory& memory, size_t first, aclrtStream stream) const {
  for (size_t n = first; n < nodes.size(); ++n) {
    std::vector<std::shared_ptr<aclTensor>> tensors;
    const Bound bound(nodes[n].arguments, [&](const View& view) {
      void* const data = memory[view.value].data();
      return tensors.emplace_back(Describe(view, values[view.value].dtype, data)).get();
    });
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    aclnnStatus status =
        opsnnGetWorkspaceSize(nodes[n].name, bound.all.data(), bound.all.size(), &bytes, &executor);
    if (status != ACLNN_SUCCESS) return status;
    void* workspace = nullptr;
    aclrtMalloc(&workspace, bytes + 1, ACL_MEM_MALLOC_NORMAL_ONLY);
    status = opsnnRun(workspace, bytes, executor, stream);
    if (status == ACLNN_SUCCESS && stream == nullptr) status = aclrtSynchronizeStream(nullptr);
    aclrtFree(workspace);
    if (status != ACLNN_SUCCESS) return status;
  }
  return ACLNN_SUCCESS;
}

aclnnStatus Script::RunCaptured(Memory& memory) const {
  const auto stream = NewStream();
  aclnnStatus status = ACLNN_SUCCESS;
  const auto captured = Capture(stream, [&] { status = RunEach(memory, 0, stream); });
  if (status == ACLNN_SUCCESS) status = aclmdlRIExecuteAsync(captured, stream);
  return status != ACLNN_SUCCESS ? status : aclrtSynchronizeStream(stream);
}

aclnnStatus Script::Compile() {
  opsnnGraph* made = nullptr;
  aclnnStatus status = opsnnGraphCreate(&made);
  graph.reset(made, opsnnGraphDestroy);
  std::vector<aclTensor*> handles(values.size());
  for (size_t v = 0; v < values.size() && status == ACLNN_SUCCESS; ++v) {
    const auto like = Describe(values[v].whole, values[v].dtype, initial[v].data());
    status = opsnnGraphAddValue(made, values[v].role, like.get(), &handles[v]);
  }
  for (size_t n = 0; n < nodes.size() && status == ACLNN_SUCCESS; ++n) {
    const Bound bound(nodes[n].arguments, [&](const View& view) {
      aclTensor* handle = nullptr;
      if (status != ACLNN_SUCCESS) return handle;
      status = opsnnGraphAddView(made, handles[view.value], view.shape.data(), view.shape.size(),
                                 view.strides.data(), view.offset - values[view.value].whole.offset,
                                 &handle);
      return handle;
    });
    if (status != ACLNN_SUCCESS) break;
    status = opsnnGraphAddNode(made, nodes[n].name, bound.all.data(), bound.all.size());
  }
  return status != ACLNN_SUCCESS ? status : opsnnGraphCompile(made, &workspace_size);
}

aclnnStatus Script::RunGraph(Memory& memory) const {
  std::vector<void*> addresses;
  for (size_t v = 0; v < values.size(); ++v) {
    const size_t first = values[v].whole.offset * aclDataTypeSize(values[v].dtype);
    if (values[v].role < OPSNN_GRAPH_CONSTANT) addresses.push_back(memory[v].data() + first);
  }
  Bytes workspace(workspace_size, 0xff);
  const aclnnStatus status = opsnnGraphRun(graph.get(), addresses.data(), addresses.size(),
                                           workspace.data(), workspace.size(), nullptr);
  return status != ACLNN_SUCCESS ? status : aclrtSynchronizeStream(nullptr);
}

std::string Script::Explain() const {
  const char* json = "";
  opsnnGraphExplain(graph.get(), &json);
  return json;
}

int Script::CountAfter(const std::string& text) const {
  const std::string json = Explain();
  int count = 0;
  for (size_t at = json.find("\"after\""); (at = json.find(text, at + 1)) != std::string::npos;)
    ++count;
  return count;
}

Values Script::Read(const Memory& memory, int value) const {
  const size_t size = aclDataTypeSize(values[value].dtype);
  Values numbers;
  for (size_t at = 0; at < memory[value].size(); at += size) {
    numbers.push_back(Load(&memory[value][at], values[value].dtype));
  }
  return numbers;
}

testing::AssertionResult Script::Agrees(const std::function<double(int)>& tolerance) {
  const Memory before = initial;
  Memory expected = initial, given = initial;
  aclnnStatus status = RunEach(expected);
  if (status == ACLNN_SUCCESS) status = Compile();
  if (status == ACLNN_SUCCESS) status = RunGraph(given);
  if (status != ACLNN_SUCCESS) return Succeeded(status);
  if (initial != before) return testing::AssertionFailure() << "a constant has changed";
  for (size_t v = 0; v < values.size(); ++v) {
    if (values[v].role == OPSNN_GRAPH_TEMPORARY) given[v] = expected[v];
  }
  testing::AssertionResult result = Matches(given, expected, tolerance);
  return result ? result : result << ", in " << Explain();
}

testing::AssertionResult Script::Matches(const Memory& given, const Memory& expected,
                                         const std::function<double(int)>& tolerance) const {
  for (int v = 0; v < std::ssize(values); ++v) {
    if (given[v] == expected[v]) continue;
    const Values want = Read(expected, v), got = Read(given, v);
    double largest = 0;
    for (const double each : want) {
      if (std::isfinite(each)) largest = std::max(largest, std::abs(each));
    }
    const double allowed = tolerance ? tolerance(v) * (1 + largest) : 0;
    for (size_t i = 0; i < want.size(); ++i) {
      if (std::abs(want[i] - got[i]) <= allowed || want[i] == got[i]) continue;
      if (std::isnan(want[i]) && std::isnan(got[i])) continue;
      return testing::AssertionFailure()
             << "value " << v << "[" << i << "] is " << got[i] << ", not " << want[i];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace opsnn::test
