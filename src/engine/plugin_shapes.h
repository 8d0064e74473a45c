// The shapes of a plug-in's operator that is not elementwise: its patterns, such as
// "a[..., k], b[k, n] -> c[..., n]", and its shape rule.
#pragma once

#include <optional>

#include "engine/operator.h"
#include "opsnn/plugin.h"

namespace opsnn {

// A tensor's sizes: each a name, a whole number, or kAnyAxes, which may come once.
using ShapePattern = std::vector<std::string>;
inline constexpr std::string_view kAnyAxes = "...";

// By parameter. A number has none, nor has a tensor that the text leaves out.
using ShapePatterns = std::vector<std::optional<ShapePattern>>;

// What every Operator::plugin points to.
struct PluginCallbacks : opsnnOperator {
  ShapePatterns patterns;  // Empty if the operator is elementwise.
};

inline const ShapePatterns& PatternsOf(const Operator& op) {
  return static_cast<const PluginCallbacks*>(op.plugin)->patterns;
}

// Of such an operator with a kernel of its own.
inline constexpr AnyLowering kOwnKernel = {"plugin"};

ShapePatterns ParsePatterns(std::string_view text, std::span<const Param> params);

// Refuses a rank or a size out of range, as a bad value of `argument`.
std::span<const int64_t> DimsOf(const opsnnShape& shape, std::string_view argument);

// A call as a plug-in sees it. Refuses inputs that do not match their patterns.
class PluginCall {
 public:
  PluginCall(const Call& call, Outputs outputs);
  PluginCall(const PluginCall&) = delete;
  PluginCall& operator=(const PluginCall&) = delete;

  // With kInfer its outputs have the shapes that the patterns and the rule give them, and rank -1
  // if a composite leaves that to its parts. With kCheck they have the call's.
  const opsnnCall& get() const { return call_; }

 private:
  void Match(int p, const ShapePattern& pattern, std::span<const int64_t> shape);
  void SetOutputs(const Operator& op);

  struct Binding {
    const char* name;
    std::span<const int64_t> dims;
    int param;  // The first that has it.
  };

  std::vector<opsnnGiven> params_;
  std::vector<Binding> bindings_;
  std::vector<opsnnSize> sizes_;
  opsnnCall call_{};
};

// The operator's `infer`.
void InferPluginCall(Call& call, Outputs outputs);

}  // namespace opsnn
