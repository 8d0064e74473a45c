#include "engine/plugin_shapes.h"

#include <algorithm>
#include <set>

#include "core/parse.h"
#include "engine/arguments.h"

namespace opsnn {
namespace {

bool IsLiteralSize(std::string_view size) { return size[0] >= '0' && size[0] <= '9'; }
int64_t LiteralSize(std::string_view size) { return ParseWhole(size, 0, INT32_MAX, "shapes"); }

std::string PatternText(const ShapePattern& pattern) {
  std::string text;
  for (const std::string& size : pattern) text += (text.empty() ? "" : ", ") + size;
  return Concat("[", text, "]");
}

ShapePattern ParsePattern(std::string_view text, std::string_view tensor) {
  constexpr std::string_view kWord =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  ShapePattern pattern;
  for (const std::string_view piece : Split(text, ',')) {
    const std::string_view size = Trim(piece);
    if (size != kAnyAxes && (size.empty() || size.find_first_not_of(kWord) != size.npos)) {
      Refuse("shapes: ", tensor, ": expected a name, a whole number or ..., given \"", size, "\"");
    }
    if (IsLiteralSize(size)) LiteralSize(size);
    pattern.emplace_back(size);
  }
  if (std::ranges::count(pattern, kAnyAxes) > 1 || pattern.size() > kMaxRank) {
    Refuse("shapes: ", tensor, ": expected at most ", kMaxRank, " sizes and one ..., given ",
           PatternText(pattern));
  }
  return pattern;
}

}  // namespace

ShapePatterns ParsePatterns(std::string_view text, std::span<const Param> params) {
  ShapePatterns patterns(params.size());
  const size_t arrow = std::min(text.find("->"), text.size());
  std::set<std::string> known;
  for (const bool outputs : {false, true}) {
    std::string_view rest =
        Trim(outputs ? text.substr(std::min(arrow + 2, text.size())) : text.substr(0, arrow));
    while (!rest.empty()) {
      const size_t open = rest.find('['), close = rest.find(']');
      const std::string_view name = Trim(rest.substr(0, open));
      const auto param = std::ranges::find(params, name, &Param::name);
      if (close == rest.npos || open > close || param == params.end() || !param->is_tensor() ||
          param->writes != outputs || patterns[param - params.begin()]) {
        Refuse("shapes: expected a new ", outputs ? "output" : "input",
               " with its sizes in brackets, given \"", rest, "\"");
      }
      ShapePattern pattern = ParsePattern(rest.substr(open + 1, close - open - 1), name);
      for (const std::string& size : pattern) {
        if (known.insert(size).second && outputs && !IsLiteralSize(size))
          Refuse("shapes: ", name, ": expected sizes that an input has, given ", size);
      }
      patterns[param - params.begin()] = std::move(pattern);
      rest = Trim(rest.substr(close + 1));
      if (rest.starts_with(',')) rest = Trim(rest.substr(1));
    }
  }
  return patterns;
}

std::span<const int64_t> DimsOf(const opsnnShape& shape, std::string_view argument) {
  if (shape.rank < 0 || shape.rank > kMaxRank)
    Refuse(argument, ": expected a shape of rank 0 to ", kMaxRank, ", given rank ", shape.rank);
  const std::span<const int64_t> dims(shape.dims, shape.rank);
  if (std::ranges::any_of(dims, [](int64_t size) { return size < 0; }))
    Refuse(argument, ": expected sizes of at least 0, given ", dims);
  return dims;
}

PluginCall::PluginCall(const Call& call, Outputs outputs) : params_(call.param_count()) {
  const Operator& op = *call.op;
  const ShapePatterns& patterns = PatternsOf(op);
  for (int p = 0; p < call.param_count(); ++p) {
    const Param& param = call.param(p);
    opsnnGiven& given = params_[p];
    given.name = param.name.data();  // A plug-in's names end in a zero.
    if (!param.is_tensor()) {
      given.role = OPSNN_ROLE_NUMBER;
      given.number = call.arguments[p].number;
      continue;
    }
    given.role = param.writes ? OPSNN_ROLE_OUTPUT : OPSNN_ROLE_INPUT;
    if (param.writes && outputs == Outputs::kInfer) continue;
    const TensorView& tensor = call.tensor(p, 0);
    given.shape.rank = tensor.rank;
    std::ranges::copy(tensor.shape(), given.shape.dims);
    if (!param.writes && !patterns.empty() && patterns[p]) Match(p, *patterns[p], tensor.shape());
  }
  for (const Binding& binding : bindings_) {
    sizes_.push_back({binding.name, DenseView(kUint8, binding.dims).size});
  }
  call_ = {static_cast<aclDataType>(call.leaders().front().dtype), params_.data(), params_.size(),
           sizes_.data(), sizes_.size()};
  if (outputs == Outputs::kInfer) SetOutputs(op);
}

void PluginCall::Match(int p, const ShapePattern& pattern, std::span<const int64_t> shape) {
  const auto refuse = [&](const auto&... detail) {
    Refuse(params_[p].name, ": expected shape ", PatternText(pattern), detail..., ", given ",
           shape);
  };
  const bool has_any_axes = std::ranges::count(pattern, kAnyAxes) > 0;
  const size_t named = pattern.size() - (has_any_axes ? 1 : 0);
  if (has_any_axes ? shape.size() < named : shape.size() != named) refuse();
  size_t axis = 0;
  for (const std::string& size : pattern) {
    const auto dims = shape.subspan(axis, size == kAnyAxes ? shape.size() - named : 1);
    axis += dims.size();
    if (IsLiteralSize(size)) {
      if (dims[0] != LiteralSize(size)) refuse();
      continue;
    }
    const auto bound = std::ranges::find(bindings_, size, &Binding::name);
    if (bound == bindings_.end()) {
      bindings_.push_back({size.c_str(), dims, p});
    } else if (!std::ranges::equal(bound->dims, dims)) {
      refuse(" with ", size, " = ", size == kAnyAxes ? Concat(bound->dims) : Concat(bound->dims[0]),
             " as in ", params_[bound->param].name);
    }
  }
}

void PluginCall::SetOutputs(const Operator& op) {
  for (const int p : ParamsIn(op.sorts.written)) {
    params_[p].shape.rank = -1;
    if (PatternsOf(op).empty()) continue;
    const std::optional<ShapePattern>& pattern = PatternsOf(op)[p];
    if (!pattern) continue;
    Shape shape;
    for (const std::string& size : *pattern) {
      if (IsLiteralSize(size)) {
        shape.push_back(LiteralSize(size));
        continue;
      }
      for (const int64_t dim : std::ranges::find(bindings_, size, &Binding::name)->dims) {
        shape.push_back(dim);
      }
    }
    params_[p].shape.rank = shape.rank();
    std::ranges::copy(shape, params_[p].shape.dims);
  }
  if (op.plugin->shapeRule == nullptr) return;
  // On a copy, of which only the shapes that were open count.
  std::vector<opsnnGiven> ruled = params_;
  opsnnCall copy = call_;
  copy.params = ruled.data();
  if (const char* failure = op.plugin->shapeRule(op.plugin->user, &copy)) Refuse(failure);
  for (const int p : ParamsIn(op.sorts.written)) {
    if (params_[p].shape.rank >= 0) continue;
    if (ruled[p].shape.rank == -1 && op.plugin->bodies != nullptr) continue;
    if (ruled[p].shape.rank == -1) Refuse("shape rule: it gave ", params_[p].name, " no shape");
    DimsOf(ruled[p].shape, Concat("shape rule: ", params_[p].name));
    params_[p].shape = ruled[p].shape;
  }
}

void InferPluginCall(Call& call, Outputs outputs) {
  const PluginCall described(call, Outputs::kInfer);
  const DType dtype = call.leaders().front().dtype;
  for (const int p : ParamsIn(call.op->sorts.tensors)) {
    if (call.writes(p)) {
      if (described.get().params[p].shape.rank < 0) continue;
      const auto shape = DimsOf(described.get().params[p].shape, call.param(p).name);
      if (outputs == Outputs::kInfer) by_number::Infer(call, p, 0, shape, dtype);
      by_number::ExpectShape(call, p, 0, shape);
    }
    by_number::ExpectDType(call, p, 0, dtype);
  }
}

}  // namespace opsnn
