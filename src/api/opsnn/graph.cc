// The functions of opsnn/graph.h.
#include "opsnn/graph.h"

#include <unordered_map>

#include "api/acl/bounds.h"
#include "api/acl/runtime.h"
#include "api/aclnn/bind.h"
#include "api/handles.h"
#include "api/opsnn/by_name.h"
#include "api/opsnn/report.h"
#include "compile/graph_task.h"
#include "core/trace.h"
#include "engine/addresses.h"
#include "engine/separated_call.h"
#include "graph/builder.h"
#include "math/float_mode.h"

using namespace opsnn;

namespace {

using Role = Buffer::Role;

// A run is a call of this operator, so that it is checked and captured like any other. Its
// parameters are in the order of the roles.
constexpr auto kRunParams = Params(Input("inputs", "").List(), Output("outputs", "").List(),
                                   InPlace("states", "").List(), Input("constants", "").List());
constexpr Operator kRun = [] {
  Operator op{{.name = "Graph"}, kRunParams, ParamSorts(kRunParams)};
  op.infer = [](Call& /*call*/, Outputs /*outputs*/) {};
  op.lowering = &kComposed;
  return op;
}();

struct Compiled {
  std::shared_ptr<GraphTask> task;
  std::vector<PassReport> passes;
  Call call;                   // Without addresses, but for the constants.
  std::vector<int> arguments;  // For each of a run's addresses: its tensor in `call`.
  // A constant's memory outlives aclrtFree, so that a run can refuse it and not read another's.
  std::vector<std::shared_ptr<std::byte>> blocks;
};

struct DestroyList {
  void operator()(const aclTensorList* list) const { aclDestroyTensorList(list); }
};

struct UserGraph {
  static constexpr std::string_view kDescription = "a graph from opsnnGraphCreate";

  struct Value {
    int number;
    // A descriptor dies with the last list that holds it, so the user's lists may come and go.
    std::unique_ptr<const aclTensorList, DestroyList> owner;
  };

  ForkResetMutex mutex;
  GraphBuilder builder;
  std::unordered_map<const aclTensor*, Value> values;
  std::shared_ptr<const Compiled> compiled;

  template <class Name>
  int NumberOf(const aclTensor* handle, const Name& name) const {
    const auto found = values.find(handle);
    if (found == values.end())
      Refuse(name, ": expected a value of this graph, given an unknown one");
    return found->second.number;
  }

  void Describe(const aclTensor* handle, int number) const {
    TensorView& view = DescriptorOf(handle, "value").view = builder.view(number);
    view.base = nullptr;
  }

  // Gives the value that was added last its descriptor.
  aclTensor* Publish(int number) {
    aclTensor* const handle =
        aclCreateTensor(nullptr, 0, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr);
    try {
      Value value{number, decltype(Value::owner)(aclCreateTensorList(&handle, 1))};
      if (handle == nullptr || value.owner == nullptr) throw std::bad_alloc();
      values.emplace(handle, std::move(value));
    } catch (...) {
      if (FindDescriptor(handle) != nullptr) aclDestroyTensor(handle);
      builder.DropLastValue();
      throw;
    }
    Describe(handle, number);
    return handle;
  }
};
using Graphs = HandleTable<UserGraph>;

enum class Stage { kBuilding, kCompiled };

template <class Body>
auto WithGraph(const opsnnGraph* handle, Stage stage, const Body& body) {
  const auto graph =
      Graphs::Get().Find(const_cast<opsnnGraph*>(Required(handle, "graph")), "graph");
  const std::lock_guard lock(graph->mutex);
  if (stage == Stage::kBuilding && graph->compiled != nullptr) {
    Refuse("graph: expected one that is still being built, given one that is compiled");
  }
  if (stage == Stage::kCompiled && graph->compiled == nullptr) {
    Refuse("graph: expected one that is compiled, given one that is still being built");
  }
  return body(*graph);
}

void AddNode(UserGraph& graph, const Operator& op, const opsnnArgument* arguments, size_t count) {
  CheckKinds(op, arguments, count);
  Call call;
  Bind(call, op, {arguments, count});
  std::vector<const aclTensor*> handles;
  std::vector<int> numbers;
  for (const int p : ParamsIn(op.sorts.tensors)) {
    size_t position = 0;
    // An in-place twin's last parameter is its first.
    for (const aclTensor* handle : TensorsIn(arguments[p < int(count) ? p : 0], call.param(p))) {
      handles.push_back(handle);
      numbers.push_back(graph.NumberOf(handle, ArgumentName{call.param(p), position++}));
    }
  }
  graph.builder.AddNode(std::move(call), numbers);
  for (size_t i = 0; i < handles.size(); ++i) graph.Describe(handles[i], numbers[i]);
}

std::shared_ptr<const Compiled> Compile(Graph graph) {
  const auto compiled = std::make_shared<Compiled>(Compiled{.call = {&kRun}});
  Call& call = compiled->call;
  ParamMask on = 0;
  for (int p = 0; p < call.param_count(); ++p) {
    call.arguments[p].first_tensor = call.tensors.size();
    for (Buffer& buffer : graph.buffers) {
      if (buffer.role != static_cast<Role>(p)) continue;
      buffer.argument = static_cast<int>(call.tensors.size());
      call.tensors.emplace_back(buffer.view).base = buffer.address;
      if (buffer.address != nullptr) compiled->blocks.push_back(ShareBlock(buffer.address));
      ++call.arguments[p].tensor_count;
      on |= BitOf(p);
    }
  }
  call.Settle(on);
  for (const Buffer& buffer : graph.buffers) {
    if (buffer.role < Role::kConstant) compiled->arguments.push_back(buffer.argument);
  }
  const Target target{CurrentSettings(), CurrentDevice()};
  TensorBounds bounds;  // Constants are read now.
  bounds.Prepare(call);
  bounds.Check(call, target.device.kind());
  compiled->passes = RunPasses(graph, target);
  compiled->task = std::make_shared<GraphTask>(std::move(graph), target);
  return compiled;
}

void AddView(opsnnGraph* graph, const aclTensor* of, std::optional<DType> dtype,
             const int64_t* dims, uint64_t rank, const int64_t* strides, int64_t offset,
             aclTensor** view) {
  Required(view, "view");
  if (rank > kMaxRank) Refuse("rank: expected at most ", kMaxRank, ", given ", rank);
  if (rank > 0) Required(dims, "dims");
  *view = WithGraph(graph, Stage::kBuilding, [&](UserGraph& building) {
    GraphBuilder& builder = building.builder;
    const int source = building.NumberOf(Required(of, "of"), "of");
    return building.Publish(builder.AddView(source, dtype.value_or(builder.view(source).dtype),
                                            {dims, rank}, strides, offset));
  });
}

}  // namespace

aclnnStatus opsnnGraphCreate(opsnnGraph** graph) {
  return Guard(__func__, [&] {
    Required(graph, "graph");
    *graph = static_cast<opsnnGraph*>(Graphs::Get().Add(std::make_shared<UserGraph>()));
  });
}

aclnnStatus opsnnGraphDestroy(opsnnGraph* graph) {
  return Guard(__func__, [&] {
    if (graph != nullptr) Graphs::Get().Remove(graph, "graph");
  });
}

aclnnStatus opsnnGraphAddValue(opsnnGraph* graph, opsnnGraphRole role, const aclTensor* like,
                               aclTensor** value) {
  return Guard(__func__, [&] {
    CheckEnum(role, OPSNN_GRAPH_TEMPORARY, "role");
    Required(value, "value");
    Call model;  // Bind refuses the formats and shapes that no operator takes.
    static constexpr auto kParams = Params(Input("like", "").Optional());
    static constexpr Operator kLike{{}, kParams, ParamSorts(kParams)};
    const opsnnArgument argument{OPSNN_TENSOR, {.tensor = like}};
    Bind(model, kLike, {&argument, 1});
    *value = WithGraph(graph, Stage::kBuilding, [&](UserGraph& building) {
      const TensorView* view = like != nullptr ? model.tensors.data() : nullptr;
      return building.Publish(building.builder.AddValue(static_cast<Role>(role), view));
    });
  });
}

aclnnStatus opsnnGraphAddView(opsnnGraph* graph, const aclTensor* of, const int64_t* dims,
                              uint64_t rank, const int64_t* strides, int64_t offset,
                              aclTensor** view) {
  return Guard(__func__, [&] { AddView(graph, of, {}, dims, rank, strides, offset, view); });
}

aclnnStatus opsnnGraphAddViewAs(opsnnGraph* graph, const aclTensor* of, aclDataType dataType,
                                const int64_t* dims, uint64_t rank, const int64_t* strides,
                                int64_t offset, aclTensor** view) {
  return Guard(__func__, [&] {
    if (!IsDType(dataType))
      Refuse("dataType: expected an aclDataType, given ", static_cast<int>(dataType));
    AddView(graph, of, static_cast<DType>(dataType), dims, rank, strides, offset, view);
  });
}

aclnnStatus opsnnGraphAddNode(opsnnGraph* graph, const char* name, const opsnnArgument* arguments,
                              size_t count) {
  return Guard(__func__, [&] {
    const FloatMode mode(Subnormals::kKeep);
    Required(name, "name");
    WithGraph(graph, Stage::kBuilding, [&](UserGraph& building) {
      NamingNode({building.builder.node_count(), name},
                 [&] { AddNode(building, FindOperator(name), arguments, count); });
    });
  });
}

aclnnStatus opsnnGraphCompile(opsnnGraph* graph, uint64_t* workspaceSize) {
  return Guard(__func__, [&] {
    const FloatMode mode(Subnormals::kKeep);
    Required(workspaceSize, "workspaceSize");
    WithGraph(graph, Stage::kBuilding, [&](UserGraph& building) {
      building.compiled = Compile(building.builder.Finish());
      *workspaceSize = building.compiled->task->WorkspaceBytes();
    });
  });
}

aclnnStatus opsnnGraphRun(const opsnnGraph* graph, void* const* addresses, size_t count,
                          void* workspace, uint64_t workspaceSize, aclrtStream stream) {
  return Guard(__func__, [&] {
    const auto compiled =
        WithGraph(graph, Stage::kCompiled, [](const UserGraph& each) { return each.compiled; });
    const TraceScope scope(CurrentSettings().trace, kRun.name, "phase 2");
    if (count != compiled->arguments.size()) {
      Refuse("count: expected ", compiled->arguments.size(), ", given ", count);
    }
    const std::shared_ptr<StreamState> target = FindStream(stream);
    if (&target->device != &compiled->task->target().device) {
      Refuse("stream: expected one of the device that the graph was compiled for, given another's");
    }
    Call call = compiled->call;
    for (size_t i = 0; i < count; ++i) {
      call.tensors[compiled->arguments[i]].base =
          static_cast<std::byte*>(Required(addresses, "addresses")[i]);
    }
    const DeviceKind device = target->device.kind();
    TensorBounds bounds;
    bounds.Prepare(call);
    bounds.Check(call, device);
    CheckAddresses(call, MissingData::kRefuse);
    for (const auto [p, position] : InputsToCopy(call)) {
      if (static_cast<Role>(p) != Role::kConstant) continue;
      Refuse(ArgumentName{call.param(p), position},
             ": expected memory that the graph does not write, given an output's or a state's");
    }
    if (const uint64_t needed = compiled->task->WorkspaceBytes(); needed > 0) {
      if (workspaceSize < needed) {
        Refuse("workspaceSize: expected at least ", needed, ", given ", workspaceSize);
      }
      CheckBounds("workspace", Required(workspace, "workspace"), needed, device);
      CheckWorkspaceIsApart(call, call.used, workspace, needed);
    }
    target->queue->Launch(compiled->task, call, workspace);
  });
}

aclnnStatus opsnnGraphTakeTimes(const opsnnGraph* graph, double* seconds, size_t count) {
  return Guard(__func__, [&] {
    WithGraph(graph, Stage::kCompiled, [&](const UserGraph& each) {
      if (std::cmp_not_equal(count, each.builder.node_count())) {
        Refuse("count: expected ", each.builder.node_count(), ", given ", count);
      }
      if (count > 0) each.compiled->task->TakeTimes({Required(seconds, "seconds"), count});
    });
  });
}

aclnnStatus opsnnGraphExplain(const opsnnGraph* graph, const char** json) {
  return Guard(__func__, [&] {
    Required(json, "json");
    *json = WithGraph(graph, Stage::kCompiled, [](const UserGraph& each) {
      return KeepReport(
          DescribeGraph(each.builder.Finish(), each.compiled->passes, *each.compiled->task));
    });
  });
}
