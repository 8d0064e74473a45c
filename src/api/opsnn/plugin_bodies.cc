// A plug-in's composite as an operator, and what its `compose` calls.
#include "api/opsnn/plugin_bodies.h"

#include "api/guard.h"
#include "api/opsnn/composer.h"
#include "engine/arguments.h"
#include "engine/checks.h"
#include "engine/plugin_shapes.h"

using namespace opsnn;

struct opsnnComposer {
  Composer composer;
  std::optional<Error> failure;  // The last. The plug-in's text of it would lack the status.
};

namespace opsnn {
namespace {

// The operators that this thread is composing, from the innermost outwards.
struct OpenComposite {
  explicit OpenComposite(const Operator& given) : op(given), outer(innermost) {
    for (const OpenComposite* each = outer; each != nullptr; each = each->outer) {
      if (each->op.plugin == op.plugin) Refuse("expected a composite that is no step of itself");
    }
    innermost = this;
  }
  OpenComposite(const OpenComposite&) = delete;
  OpenComposite& operator=(const OpenComposite&) = delete;
  ~OpenComposite() { innermost = outer; }

  static inline thread_local const OpenComposite* innermost = nullptr;
  const Operator& op;
  const OpenComposite* outer;
};

void RunCompose(const Call& call, opsnnComposer& handle) {
  const OpenComposite open(*call.op);
  const opsnnOperator& plugin = *call.op->plugin;
  const char* text = plugin.bodies->compose(plugin.user, &handle, handle.composer.Params().data());
  if (text == nullptr) return;
  if (const std::optional<Error>& ours = handle.failure;
      ours && std::string_view(text).ends_with(ours->what())) {
    Fail(ours->fault(), ours->what());
  }
  Refuse(text);
}

void ComposePlugin(Graph& graph, Call& call, Outputs /*outputs*/) {
  opsnnComposer handle{{graph, call}};
  RunCompose(call, handle);
  handle.composer.Deliver();
}

// One shape and one dtype, as for any plug-in's formula.
void CheckAsFormula(Call& call, Outputs outputs) {
  Operator formula = *call.op;
  formula.infer = nullptr;
  Call copy = call;
  copy.op = &formula;
  CheckArguments(copy, outputs);
  call.tensors = copy.tensors;
}

void InferPluginComposite(Call& call, Outputs outputs) {
  const Operator& op = *call.op;
  const bool is_elementwise = PatternsOf(op).empty();
  is_elementwise ? CheckAsFormula(call, outputs) : InferPluginCall(call, outputs);
  const PluginCall stated(call, Outputs::kInfer);

  Graph graph;
  const Call placed = graph.AddArguments(call);
  opsnnComposer handle{{graph, placed}};
  RunCompose(placed, handle);
  const DType dtype = call.leaders().front().dtype;
  for (const int p : ParamsIn(call.written)) {
    const std::span<const int64_t> shape = handle.composer.ResultFor(p).shape();
    if (!is_elementwise && stated.get().params[p].shape.rank < 0) {
      if (outputs == Outputs::kInfer) by_number::Infer(call, p, 0, shape, dtype);
      by_number::ExpectShape(call, p, 0, shape);
      by_number::ExpectDType(call, p, 0, dtype);
      continue;
    }
    const TensorView& out = call.tensor(p, 0);
    const bool is_one_number =
        shape.empty() || (out.rank == 0 && std::ranges::equal(shape, Shape{1}));
    if (is_one_number || std::ranges::equal(shape, out.shape())) continue;
    Refuse(op.params[p].name, ": expected steps that give shape ", out.shape(),
           " as the definition says, given steps that give ", shape);
  }
}

template <class Body>
aclnnStatus WithComposer(std::string_view who, opsnnComposer* handle, const Body& body) {
  return Guard(who, [&] {
    Required(handle, "composer");
    try {
      body(handle->composer);
    } catch (const Error& error) {
      handle->failure = error;
      throw;
    }
  });
}

template <class T>
std::span<const T> ArrayOf(const T* members, size_t count, std::string_view argument) {
  return {count > 0 ? Required(members, argument) : members, count};
}

}  // namespace

bool AdoptBodies(opsnnOperator& kept, Operator& op) {
  if (kept.bodies == nullptr) return false;
  Required(kept.bodies->compose, "bodies: compose");
  if (kept.formula != nullptr) Refuse("formula: expected either that or bodies, given both");
  op.prepare = nullptr;
  op.infer = &InferPluginComposite;
  op.compose = &ComposePlugin;
  op.lowering = &kComposed;
  return true;
}

}  // namespace opsnn

aclnnStatus opsnnComposerGetValue(opsnnComposer* composer, int64_t id, opsnnValue* value) {
  return WithComposer(__func__, composer, [&](const Composer& nodes) {
    const Value& found = nodes.ValueAt(id, "id");
    *Required(value, "value") = {id, static_cast<aclDataType>(found.dtype), {found.rank}};
    std::ranges::copy(found.shape(), value->shape.dims);
  });
}

aclnnStatus opsnnComposerAddNode(opsnnComposer* composer, const char* name,
                                 const opsnnOperand* operands, size_t count, int64_t* results,
                                 size_t* resultCount) {
  return WithComposer(__func__, composer, [&](Composer& nodes) {
    const std::vector<int64_t> ids =
        nodes.AddNode(Required(name, "name"), ArrayOf(operands, count, "operands"));
    std::ranges::copy(ids, Required(results, "results"));
    *Required(resultCount, "resultCount") = ids.size();
  });
}

aclnnStatus opsnnComposerAddView(opsnnComposer* composer, int64_t of, opsnnViewKind kind,
                                 const int64_t* numbers, size_t count, int64_t* view) {
  return WithComposer(__func__, composer, [&](Composer& nodes) {
    *Required(view, "view") = nodes.AddView(of, kind, ArrayOf(numbers, count, "numbers"));
  });
}

aclnnStatus opsnnComposerSetOutput(opsnnComposer* composer, size_t param,
                                   const opsnnOperand* result) {
  return WithComposer(__func__, composer, [&](Composer& nodes) {
    nodes.SetOutput(param, *Required(result, "result"));
  });
}
