// Defines and registers a plug-in's operators.
#ifndef OPSNN_AUTHOR_OPERATOR_HPP_
#define OPSNN_AUTHOR_OPERATOR_HPP_

#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "opsnn/author/call.hpp"
#include "opsnn/author/kernel.hpp"

// Once per shared library, followed by a block that adds its operators.
#define OPSNN_PLUGIN                                                            \
  static void OpsnnAddOperators();                                              \
  const char* opsnn::author::detail::RegisterOnce() {                           \
    static const char* const failure = Failure(OpsnnAddOperators);              \
    static const std::string kept = failure != nullptr ? failure : "";          \
    return failure != nullptr ? kept.c_str() : nullptr;                         \
  }                                                                             \
  extern "C" [[gnu::visibility("default")]] const char* opsnnPluginMain(void) { \
    return opsnn::author::detail::RegisterOnce();                               \
  }                                                                             \
  static void OpsnnAddOperators()

namespace opsnn::author {

constexpr opsnnParam Input(const char* name, const char* meaning) {
  return {name, meaning, OPSNN_ROLE_INPUT, 0};
}

constexpr opsnnParam Output(const char* name, const char* meaning) {
  return {name, meaning, OPSNN_ROLE_OUTPUT, 0};
}

// A double in C. Python and the command may leave out one that has a default.
constexpr opsnnParam Number(const char* name, const char* meaning,
                            double default_value = std::numeric_limits<double>::quiet_NaN()) {
  return {name, meaning, OPSNN_ROLE_NUMBER, default_value};
}

// All tensors of a call have one dtype. Without `shapes` or a `shape_rule`, they have one shape.
struct Definition {
  const char* name = nullptr;
  const char* summary = "";
  const char* formula = "";
  std::vector<opsnnParam> params = {};
  std::vector<aclDataType> dtypes = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16};
  int flops_per_element = 1;  // For the roofline and the modelled time.
  // Names the tensors' sizes, as in "a[..., k], b[k, n] -> c[..., n]".
  const char* shapes = nullptr;
  // For what that cannot say. It throws to refuse a call, and sets the other outputs' shapes.
  void (*shape_rule)(ShapeRule&) = nullptr;
  const char* backward = nullptr;  // The name of the operator that gives its gradients.
};

using TilingInput = opsnnTilingInput;

// A field of the plan that `opsnn tune` may vary: {"tile", OPSNN_KNOB_TILE, most, step}.
struct Knob {
  const char* field;
  opsnnKnobKind kind;
  int64_t most;
  int64_t step = 1;
};

// A tensor in global memory that only the kernel sees, and finds by its name.
struct Workspace {
  const char* name;
  aclDataType dtype;
  std::vector<int64_t> shape;
};

// Beside Fields(), a Plan may have any of these:
//
//   static constexpr int64_t kStages;  // Runs of the kernel, with a barrier between.
//   static std::vector<Workspace> Workspaces(const TilingInput&);
//   static std::vector<Knob> Knobs(const TilingInput&);
template <class Plan>
struct Tiling {
  Plan plan;
  int64_t block_dim;  // How many cores run the kernel.
  int64_t tiling_key = 0;
};

namespace detail {

[[gnu::visibility("hidden")]] const char* RegisterOnce();

// Keeps exceptions on this side of the C boundary.
template <class Body>
const char* Failure(const Body& body) noexcept {
  thread_local char text[2048];
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return std::strncpy(text, error.what(), sizeof text - 1);
  } catch (...) {
    return "an unknown exception";
  }
}

// Calls function(T...) on each row. `Args` are the reference's: its outputs are references.
template <class T, class... Args, class Function, size_t... k>
void ForEachRow(const Function& function, void* const* columns, int64_t length,
                std::index_sequence<k...>) noexcept {
  T* const data[] = {static_cast<T*>(columns[k])...};
  for (int64_t i = 0; i < length; ++i) {
    T row[] = {(std::is_reference_v<Args> ? T() : data[k][i])...};
    function(row[k]...);
    ((std::is_reference_v<Args> ? void(data[k][i] = row[k]) : void()), ...);
  }
}

template <class Code, class... Args>
void SetReference(const Definition& definition, opsnnOperator& op, void (*)(Args...)) {
  static_assert(((std::is_same_v<Args, double> || std::is_same_v<Args, double&>)&&...),
                "a reference takes double for inputs and numbers, and double& for outputs; or it "
                "takes const Tensors&");
  size_t p = 0;
  if (sizeof...(Args) != definition.params.size() ||
      (((definition.params[p++].role == OPSNN_ROLE_OUTPUT) != std::is_reference_v<Args>) || ...)) {
    throw std::invalid_argument(std::string(definition.name != nullptr ? definition.name : "") +
                                ": reference: expected a double for each input and number and a "
                                "double& for each output, in the order of params");
  }
  op.reference = [](void* user, void* const* columns, int64_t length) {
    ForEachRow<double, Args...>(static_cast<Code*>(user)->reference, columns, length,
                                std::index_sequence_for<Args...>());
  };
}

template <class Code>
void SetReference(const Definition& /*definition*/, opsnnOperator& op, void (*)(const Tensors&)) {
  op.tensorReference = [](void* user, const opsnnCall* call, double* const* data) {
    return Failure([&] { static_cast<Code*>(user)->reference(Tensors(*call, data)); });
  };
}

// Registers `op` with a `Code`, which holds the reference and whatever `op`'s callbacks need.
template <class Code, class... Args>
void Register(const Definition& definition, opsnnOperator op, Code code,
              void (*reference)(Args...)) {
  struct Kept : Code {
    void (*shape_rule)(ShapeRule&);
  };
  SetReference<Code>(definition, op, reference);
  auto kept = std::make_unique<Kept>(Kept{std::move(code), definition.shape_rule});
  op.version = OPSNN_PLUGIN_VERSION;
  op.name = definition.name;
  op.summary = definition.summary;
  op.formulaText = definition.formula;
  op.params = definition.params.data();
  op.paramCount = definition.params.size();
  op.dtypes = definition.dtypes.data();
  op.dtypeCount = definition.dtypes.size();
  op.flopsPerElement = definition.flops_per_element;
  op.shapes = definition.shapes;
  op.backward = definition.backward;
  op.user = static_cast<Code*>(kept.get());
  if (definition.shape_rule != nullptr) {
    op.shapeRule = [](void* user, opsnnCall* call) {
      return Failure([&] {
        ShapeRule rule(*call);
        static_cast<Kept*>(static_cast<Code*>(user))->shape_rule(rule);
      });
    };
  }
  Check(opsnnRegisterOperator(&op));
  [[maybe_unused]] Kept* const for_good = kept.release();
}

// The library refuses counts beyond the room that `result` has.
template <class Plan>
void Export(const Tiling<Plan>& tiling, const TilingInput& input, opsnnTiling& result) {
  std::memcpy(result.plan, &tiling.plan, sizeof(Plan));
  result.layout = LayoutOf<Plan>();
  result.blockDim = tiling.block_dim;
  result.tilingKey = tiling.tiling_key;
  if constexpr (requires { Plan::kStages; }) result.stages = Plan::kStages;
  if constexpr (requires { &Plan::Knobs; }) {
    for (const Knob& knob : tiling.plan.Knobs(input)) {
      const size_t i = result.knobCount++;
      if (i < OPSNN_MAX_KNOBS) result.knobs[i] = {knob.field, knob.kind, knob.most, knob.step};
    }
  }
  if constexpr (requires { &Plan::Workspaces; }) {
    for (const Workspace& each : tiling.plan.Workspaces(input)) {
      const size_t i = result.workspaceCount++;
      if (i < OPSNN_MAX_WORKSPACES)
        result.workspaces[i] = {each.name, each.dtype, ToShape(each.shape)};
    }
  }
}

inline opsnnArgument ToArgument(const aclTensor* x) { return {OPSNN_TENSOR, {.tensor = x}}; }
inline opsnnArgument ToArgument(double x) { return {OPSNN_DOUBLE, {.number = x}}; }

}  // namespace detail

// `tile` runs once on the host, and `kernel` once on each of block_dim cores.
template <class Plan, class... Args>
void AddKernel(const Definition& definition, Tiling<Plan> (*tile)(const TilingInput&),
               void (*kernel)(Core&), void (*reference)(Args...)) {
  struct Code {
    Tiling<Plan> (*tile)(const TilingInput&);
    void (*kernel)(Core&);
    void (*reference)(Args...);
  };
  opsnnOperator op{};
  op.tile = [](void* user, const opsnnTilingInput* input, opsnnTiling* result) {
    return detail::Failure(
        [&] { detail::Export(static_cast<Code*>(user)->tile(*input), *input, *result); });
  };
  op.kernel = [](void* user, opsnnCore* handle) {
    return detail::Failure([&] {
      Core core(handle);
      static_cast<Code*>(user)->kernel(core);
    });
  };
  detail::Register(definition, op, Code{tile, kernel, reference}, reference);
}

// The body of a plug-in's own GetWorkspaceSize entry point; its phase 2 is opsnnRun. A program that
// links the plug-in then needs no call to load it.
template <class... Arguments>
[[gnu::visibility("hidden")]] aclnnStatus GetWorkspaceSize(const char* name,
                                                           uint64_t* workspace_size,
                                                           aclOpExecutor** executor,
                                                           Arguments... arguments) {
  if (detail::RegisterOnce() != nullptr) return ACLNN_ERR_INNER;
  const opsnnArgument packed[] = {detail::ToArgument(arguments)...};
  return opsnnGetWorkspaceSize(name, packed, std::size(packed), workspace_size, executor);
}

}  // namespace opsnn::author

#endif  // OPSNN_AUTHOR_OPERATOR_HPP_
