#include "registry/extensions.h"

#include <unordered_map>

#include "core/fork.h"
#include "core/parse.h"
#include "engine/arguments.h"
#include "engine/checks.h"
#include "engine/recoding.h"
#include "ops/complex/rules.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using ops::complex::Rule;

struct Extension : Operator {
  const Operator* real;
  const Rule* rule;
  std::vector<Param> own_params;
};

const Extension& ExtensionOf(const Call& call) { return *static_cast<const Extension*>(call.op); }

// The dtype that an argument asks for, if there is one.
std::optional<DType> NamedDType(const Call& call) {
  for (const int p : ParamsIn(call.op->sorts.attributes & call.on)) {
    if (call.param(p).kind == Param::Kind::kDType) return call.arguments[p].scalar_dtype;
  }
  return std::nullopt;
}

// The real operator's own checks and inference serve, on a real stand-in for the call.
void Infer(Call& call, Outputs outputs) {
  const Extension& op = ExtensionOf(call);
  const std::optional<DType> named = NamedDType(call);
  if (op.rule->result == Rule::Result::kAny && named && outputs == Outputs::kCheck) {
    by_number::ExpectDType(call, std::countr_zero(call.written), 0, *named);
  }
  Call real = ops::complex::RealCall(*op.real, call);
  const auto make_plain = [](DType& dtype) {
    dtype = kStoredOnly.contains(dtype) ? kUint8 : dtype;
  };
  for (TensorView& view : real.tensors) make_plain(view.dtype);
  for (const int p : ParamsIn(op.sorts.attributes)) make_plain(real.arguments[p].scalar_dtype);
  CheckArguments(real, outputs);

  const bool is_complex = named ? IsComplex(*named) : op.rule->result == Rule::Result::kComplex;
  for (const int p : ParamsIn(call.written)) {
    for (size_t i = 0; i < call.tensors_of(p).size(); ++i) {
      TensorView& out = call.tensors_of(p)[i];
      const TensorView& found = real.tensors_of(p)[i];
      if (outputs == Outputs::kInfer && call.param(p).is_output()) {
        out = DenseView(named.value_or(is_complex ? ComplexOf(found.dtype) : found.dtype),
                        found.shape());
      }
      const ArgumentName name{call.param(p), i};
      if (op.rule->result != Rule::Result::kAny && IsComplex(out.dtype) != is_complex) {
        Refuse(name, ": expected a ", is_complex ? "complex" : "real", " dtype, given ", out.dtype);
      }
    }
  }
}

void Compose(Graph& graph, Call& call, Outputs /*outputs*/) {
  const Extension& op = ExtensionOf(call);
  op.rule->compose(graph, *op.real, call);
}

std::unique_ptr<Extension> Extend(const Operator& real, const Rule& rule) {
  auto op = std::make_unique<Extension>(Extension{{real, {}, real.sorts}, &real, &rule});
  op->own_params.assign(real.params.begin(), real.params.end());
  for (Param& param : op->own_params) {
    // In a list of indices, an empty tensor of the dtype of x skips an axis.
    const bool may_be_extra = !param.is_tensor() || param.kind == Param::Kind::kTensorList;
    if (may_be_extra && !param.dtypes.empty()) param.dtypes = param.dtypes | rule.dtypes;
    // A copy onto itself changes nothing, and int4 could not be copied aside.
    if (rule.result == Rule::Result::kAny) param = param.SafeIfSame();
  }
  op->params = op->own_params;
  op->dtypes = real.dtypes | kNumbersAndBool | rule.dtypes;
  op->infer = &Infer;
  op->compose = &Compose;
  op->lowering = &kComposed;
  op->in_place = real.in_place;
  return op;
}

using Extensions = std::unordered_map<const Operator*, std::unique_ptr<Extension>>;

const Extension* FindExtension(const Operator& real) {
  static constinit Lazy<Extensions> lazy;
  const Extensions& all = lazy.Get([] {
    std::unordered_map<std::string_view, const Rule*> rules;
    for (const Rule& rule : ops::complex::Rules()) {
      for (const std::string_view name : Split(rule.names, ' ')) rules.emplace(name, &rule);
    }
    auto made = std::make_unique<Extensions>();
    for (const Family* family : kFamilies) {
      for (const Operator* op : family->operators) {
        constexpr std::string_view kInplace = "Inplace";
        const auto rule =
            rules.find(op->name.substr(op->name.starts_with(kInplace) ? kInplace.size() : 0));
        if (rule != rules.end()) made->emplace(op, Extend(*op, *rule->second));
      }
    }
    return made;
  });
  const auto found = all.find(&real);
  return found != all.end() ? found->second.get() : nullptr;
}

bool HasAny(const Call& call, DTypeSet dtypes) {
  bool found = false;
  for (const TensorView& view : call.tensors) found |= dtypes.contains(view.dtype);
  for (const int p : ParamsIn(call.op->sorts.attributes)) {
    found |= dtypes.contains(call.arguments[p].scalar_dtype);
  }
  return found;
}

}  // namespace

DTypeSet ExtraDTypesOf(const Operator& op) {
  const Extension* extension = FindExtension(op);
  return extension != nullptr ? extension->rule->dtypes : DTypeSet();
}

void ExtendIfNeeded(Call& call) {
  if (!HasAny(call, kComplexes | kStoredOnly)) return;
  const Extension* extension = FindExtension(*call.op);
  if (extension != nullptr && HasAny(call, extension->rule->dtypes)) call.op = extension;
}

}  // namespace opsnn
