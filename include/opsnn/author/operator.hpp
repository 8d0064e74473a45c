// Defines and registers a plug-in's operators.
#ifndef OPSNN_AUTHOR_OPERATOR_HPP_
#define OPSNN_AUTHOR_OPERATOR_HPP_

#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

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

// All tensors of a call have one shape and one dtype.
struct Definition {
  const char* name = nullptr;
  const char* summary = "";
  const char* formula = "";
  std::vector<opsnnParam> params = {};
  std::vector<aclDataType> dtypes = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16};
  int flops_per_element = 1;  // For the roofline and the modelled time.
};

using TilingInput = opsnnTilingInput;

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

// Registers `op` with a `Code`, which holds the reference and whatever `op`'s callbacks need.
template <class Code, class... Args>
void Register(const Definition& definition, opsnnOperator op, Code code, void (*)(Args...)) {
  static_assert(((std::is_same_v<Args, double> || std::is_same_v<Args, double&>)&&...),
                "a reference takes double for inputs and numbers, and double& for outputs");
  size_t p = 0;
  if (sizeof...(Args) != definition.params.size() ||
      (((definition.params[p++].role == OPSNN_ROLE_OUTPUT) != std::is_reference_v<Args>) || ...)) {
    throw std::invalid_argument(std::string(definition.name != nullptr ? definition.name : "") +
                                ": reference: expected a double for each input and number and a "
                                "double& for each output, in the order of params");
  }
  auto kept = std::make_unique<Code>(std::move(code));
  op.version = OPSNN_PLUGIN_VERSION;
  op.name = definition.name;
  op.summary = definition.summary;
  op.formulaText = definition.formula;
  op.params = definition.params.data();
  op.paramCount = definition.params.size();
  op.dtypes = definition.dtypes.data();
  op.dtypeCount = definition.dtypes.size();
  op.flopsPerElement = definition.flops_per_element;
  op.user = kept.get();
  op.reference = [](void* user, void* const* columns, int64_t length) {
    ForEachRow<double, Args...>(static_cast<Code*>(user)->reference, columns, length,
                                std::index_sequence_for<Args...>());
  };
  Check(opsnnRegisterOperator(&op));
  [[maybe_unused]] Code* const for_good = kept.release();
}

inline opsnnArgument ToArgument(const aclTensor* x) { return {OPSNN_TENSOR, {.tensor = x}}; }
inline opsnnArgument ToArgument(double x) { return {OPSNN_DOUBLE, {.number = x}}; }

}  // namespace detail

// The formula takes a float for each parameter, in order, and a float& for each output; it must not
// throw. The reference is a function of the same form in double, written independently: it is what
// `opsnn check` believes.
template <class Formula, class... Args>
void AddFormula(const Definition& definition, Formula formula, void (*reference)(Args...)) {
  struct Code {
    Formula formula;
    void (*reference)(Args...);
  };
  opsnnOperator op{};
  op.formula = [](void* user, void* const* columns, int64_t length) {
    detail::ForEachRow<float, Args...>(static_cast<Code*>(user)->formula, columns, length,
                                       std::index_sequence_for<Args...>());
  };
  detail::Register(definition, op, Code{std::move(formula), reference}, reference);
}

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
    return detail::Failure([&] {
      const Tiling<Plan> tiling = static_cast<Code*>(user)->tile(*input);
      std::memcpy(result->plan, &tiling.plan, sizeof(Plan));
      result->layout = detail::LayoutOf<Plan>();
      result->blockDim = tiling.block_dim;
      result->tilingKey = tiling.tiling_key;
    });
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
