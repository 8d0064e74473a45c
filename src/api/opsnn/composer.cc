#include "api/opsnn/composer.h"

#include <cmath>

#include "api/guard.h"
#include "engine/arguments.h"
#include "engine/checks.h"
#include "registry/operators.h"

namespace opsnn {
namespace {

std::span<const int64_t> IntegersOf(const opsnnOperand& operand) {
  if (operand.count == 0) return {};
  return {Required(operand.integers, "integers"), operand.count};
}

std::optional<double> NumberIn(const opsnnOperand& operand) {
  if (operand.kind == OPSNN_OPERAND_NUMBER) return operand.number;
  if (operand.kind != OPSNN_OPERAND_INTEGERS || operand.count != 1) return std::nullopt;
  return static_cast<double>(IntegersOf(operand)[0]);
}

void CheckIsFunctional(const Operator& op) {
  const auto is_new_tensor = [](const Param& param) {
    return param.is_output() && param.kind == Param::Kind::kTensor && !param.sized_by_data;
  };
  for (const int p : ParamsIn(op.sorts.written)) {
    if (is_new_tensor(op.params[p])) continue;
    Refuse("expected an operator that writes new tensors of known shapes, given one whose ",
           op.params[p].name, " is updated in place, a list, or sized by data");
  }
  if (op.sorts.written == 0 || std::popcount(op.sorts.written) > OPSNN_MAX_NODE_RESULTS)
    Refuse("expected an operator with 1 to ", OPSNN_MAX_NODE_RESULTS, " outputs");
}

// Whether a node would round one of its operands to the 16 bits of another.
bool RoundsAnOperand(const Call& call) {
  bool rounds = false;
  for (int p = 0; p < call.param_count(); ++p) {
    const Param& param = call.param(p);
    rounds |= !param.is_tensor() && (param.rounded || param.bound != Param::Bound::kNone);
    if (param.kind != Param::Kind::kTensor || !param.reads || !call.uses_tensors_of(p)) continue;
    rounds |= call.tensor(p, 0).rank == 0 && call.tensor(p, 0).dtype == kFloat32;
  }
  return rounds;
}

bool NamesADType(const Call& call) {
  for (const int p : ParamsIn(call.op->sorts.attributes & call.on)) {
    if (call.param(p).kind == Param::Kind::kDType) return true;
  }
  return false;
}

Call Checked(Call call) {
  CheckArguments(call);
  return call;
}

Value Filled(const Value& like, DType dtype, double number) {
  return AppendNode(FindOperator("InplaceFillScalar"),
                    {Temporary(like, dtype, like.shape()), number});
}

Value Copied(const Value& value, DType dtype) {
  return AppendNode(FindOperator("InplaceCopy"), {Temporary(value, dtype, value.shape()), value});
}

Shape ShapeFor(const TensorView& x, std::span<const int64_t> sizes) {
  Shape shape = sizes;
  const auto open = static_cast<int>(std::ranges::find(sizes, -1) - sizes.begin());
  if (open < shape.rank()) shape[open] = 1;
  if (std::ranges::all_of(shape, [](int64_t size) { return size >= 0; })) {
    const int64_t others = DenseView(kUint8, shape).size;
    if (open < shape.rank() && others > 0) shape[open] = x.size / others;
    if (DenseView(kUint8, shape).size == x.size) return shape;
  }
  Refuse("expected a shape of ", x.size, " elements to reshape ", x.shape(), " to, given ", sizes);
}

int AxisOf(const TensorView& x, int64_t axis) {
  if (axis < -x.rank || axis >= x.rank)
    Refuse("expected an axis of shape ", x.shape(), ", given ", axis);
  return static_cast<int>(axis < 0 ? axis + x.rank : axis);
}

Value SliceOf(const Value& x, int axis, int64_t start, int64_t length, int64_t step) {
  const int64_t size = x.dims[axis];
  if (start < 0 || start > size || length < 0 || step < 1 || length > CeilDiv(size - start, step)) {
    Refuse("expected a slice within the ", size, " indexes of axis ", axis, ", given ", length,
           " from ", start, " in steps of ", step);
  }
  return Sliced(x, axis, start, length, length > 1 ? step : 1);
}

}  // namespace

Composer::Composer(Graph& graph, const Call& call)
    : graph_(graph), call_(call), first_node_(graph.nodes.size()) {
  for (int p = 0; p < call.param_count(); ++p) {
    const bool is_input = call.param(p).is_tensor() && !call.writes(p);
    ids_.push_back(is_input ? Keep(ValueOf(graph, call, p)) : -1);
  }
}

std::vector<opsnnOperand> Composer::Params() const {
  std::vector<opsnnOperand> params(ids_.size());
  for (int p = 0; p < call_.param_count(); ++p) {
    if (ids_[p] >= 0) params[p] = {OPSNN_OPERAND_VALUES, 0, &ids_[p], 1};
    if (!call_.param(p).is_tensor()) params[p] = {OPSNN_OPERAND_NUMBER, call_.arguments[p].number};
  }
  return params;
}

int64_t Composer::Keep(const Value& value) {
  values_.push_back(value);
  return std::ssize(values_) - 1;
}

const Value& Composer::ValueAt(int64_t id, std::string_view argument) const {
  if (id < 0 || id >= std::ssize(values_))
    Refuse(argument, ": expected a tensor of this call, given a value that holds none");
  return values_[id];
}

// A number in place of a tensor fills one that is shaped `like` the node's first, and so fuses.
void Composer::Bind(const Param& param, const opsnnOperand& given, const Value& like,
                    Bound& bound) const {
  using Kind = Param::Kind;
  const std::optional<double> number = NumberIn(given);
  const auto expect = [&](bool holds, std::string_view what) {
    if (!holds) Refuse(param.name, ": expected ", what);
  };
  if (given.kind == OPSNN_OPERAND_DEFAULT) {
    return expect(param.optional || param.default_value, "an operand, since it has no default");
  }
  if (param.kind == Kind::kTensor && number) {
    const bool is_mask = param.dtypes.contains(kBool) && !param.dtypes.contains(kFloat32);
    bound.values = {Filled(like, is_mask ? kBool : kFloat32, *number)};
    bound.operand = bound.values;
  } else if (param.is_tensor()) {
    const bool is_list = param.kind == Kind::kTensorList;
    expect(given.kind == OPSNN_OPERAND_VALUES && (is_list ? given.count > 0 : given.count == 1),
           is_list ? "a list of values" : "a value");
    for (const int64_t id : IntegersOf(given)) bound.values.push_back(ValueAt(id, param.name));
    bound.operand = bound.values;
  } else if (param.kind == Kind::kIntArray || param.kind == Kind::kBoolArray) {
    expect(given.kind == OPSNN_OPERAND_INTEGERS, "integers");
    bound.operand = IntegersOf(given);
  } else if (param.kind == Kind::kDType) {
    const bool is_one = given.kind == OPSNN_OPERAND_DATA_TYPE && given.count == 1;
    const int64_t code = is_one ? IntegersOf(given)[0] : -1;
    expect(std::in_range<int>(code) && IsDType(static_cast<int>(code)), "a dtype");
    bound.operand = static_cast<DType>(code);
  } else if (param.kind == Kind::kString) {
    expect(given.kind == OPSNN_OPERAND_STRING && given.string != nullptr && *given.string != 0,
           Concat("a string, one of ", param.choices));
    bound.operand = given.string;
  } else {
    expect(param.kind != Kind::kScalarList, "a list of numbers, which a composite cannot give");
    expect(number.has_value(), "a number");
    const bool is_whole = given.kind == OPSNN_OPERAND_INTEGERS;
    expect(param.kind != Kind::kInt || is_whole ||
               (std::abs(*number) < 0x1p53 && std::trunc(*number) == *number),
           "a whole number");
    bound.operand = is_whole ? Operand(IntegersOf(given)[0]) : Operand(*number);
  }
}

// A call that passes its checks, as it was before them. Its outputs have no buffers yet.
Call Composer::Shaped(const Operator& op, std::span<const Bound> bound, bool widens_results) {
  const Operand* operands[kMaxParams] = {};
  for (size_t p = 0; p < bound.size(); ++p) {
    if (bound[p].operand) operands[p] = &*bound[p].operand;
  }
  Call call = BindOperands(op, operands);
  for (const int p : ParamsIn(call.needed & op.sorts.tensors & ~call.on))
    Refuse(op.params[p].name, ": expected a value, given none");
  Call inferred = call;
  CheckArguments(inferred, Outputs::kInfer);
  bool widened = false;
  for (const int p : ParamsIn(call.written)) {
    const TensorView& out = inferred.tensor(p, 0);
    const bool widens = widens_results && IsHalf(out.dtype) && !NamesADType(call);
    call.tensors_of(p)[0] = DenseView(widens ? kFloat32 : out.dtype, out.shape());
    widened |= widens;
  }
  if (widened) Checked(call);
  return call;
}

// So that a composite rounds once, results of 16 bits become fp32. An operator that cannot mix
// dtypes gets its inputs widened too, and one that lacks fp32 is left as it is.
Call Composer::ShapedInFloat32(const Operator& op, std::span<Bound> bound) {
  std::vector<std::pair<Value*, Value>> halves;
  for (Bound& each : bound) {
    for (Value& value : each.values) {
      if (IsHalf(value.dtype)) halves.emplace_back(&value, value);
    }
  }
  if (halves.empty()) return Shaped(op, bound, true);
  try {
    if (Call call = Shaped(op, bound, true); !RoundsAnOperand(call)) return call;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a fault of another kind comes again.
  }
  if (!op.dtypes.contains(kFloat32)) return Shaped(op, bound, false);
  for (const auto& [place, half] : halves) *place = Copied(half, kFloat32);
  return Shaped(op, bound, true);
}

std::vector<int64_t> Composer::AddNode(std::string_view name,
                                       std::span<const opsnnOperand> operands) {
  const Operator& op = FindOperator(name);
  std::vector<Bound> bound(op.params.size());
  Value first = values_[0].With(DenseView(kFloat32, {}));
  try {
    CheckIsFunctional(op);
    const size_t most = op.params.size() - std::popcount(op.sorts.written);
    if (operands.size() > most)
      Refuse("expected at most ", most, " operands, given ", operands.size());
    const auto has_values = [](const opsnnOperand& each) {
      return each.kind == OPSNN_OPERAND_VALUES && each.count > 0;
    };
    if (const auto found = std::ranges::find_if(operands, has_values); found != operands.end())
      first = ValueAt(IntegersOf(*found)[0], "operands");
    for (size_t p = 0, k = 0; p < op.params.size(); ++p) {
      if (op.params[p].writes) continue;
      Bind(op.params[p], k < operands.size() ? operands[k++] : opsnnOperand{}, first, bound[p]);
    }
    Call call = ShapedInFloat32(op, bound);
    for (const int p : ParamsIn(call.written)) {
      TensorView& out = call.tensors_of(p)[0];
      out = graph_.AddTemporary(out.dtype, out.shape());
    }
    graph_.Append(Checked(call));
    std::vector<int64_t> ids;
    for (const int p : ParamsIn(op.sorts.written)) {
      if (!call.writes(p)) continue;
      ids.push_back(Keep(first.With(call.tensor(p, 0))));
      writers_.emplace(graph_.IndexOf(values_.back()),
                       Writer{graph_.nodes.size() - 1, call.arguments[p].first_tensor, call});
    }
    if (ids.empty()) Refuse("expected a call that writes a tensor, given one that writes none");
    return ids;
  } catch (const Error& error) {
    // The user knows the composite's arguments, and its author the step's.
    const std::string_view text = error.what();
    const auto param = std::ranges::find(op.params, text.substr(0, text.find(':')), &Param::name);
    const size_t p = param - op.params.begin();
    const bool has_value = p < bound.size() && !bound[p].values.empty();
    Fail(error.fault(), has_value ? Concat(bound[p].values[0].argument, ": ") : "", "its step ",
         op.name, ": ", text);
  }
}

int64_t Composer::AddView(int64_t of, opsnnViewKind kind, std::span<const int64_t> numbers) {
  const Value x = ValueAt(of, "view");
  CheckEnum(kind, OPSNN_VIEW_EXPANDED, "kind");
  const size_t count = kind == OPSNN_VIEW_TRANSPOSED ? 2 : 4;
  if (kind <= OPSNN_VIEW_SLICED && numbers.size() != count)
    Refuse("count: expected ", count, ", given ", numbers.size());
  try {
    if (kind == OPSNN_VIEW_TRANSPOSED)
      return Keep(x.With(Transposed(x, AxisOf(x, numbers[0]), AxisOf(x, numbers[1]))));
    if (kind == OPSNN_VIEW_SLICED)
      return Keep(SliceOf(x, AxisOf(x, numbers[0]), numbers[1], numbers[2], numbers[3]));
    if (kind == OPSNN_VIEW_EXPANDED) {
      const bool are_sizes = std::ranges::all_of(numbers, [](int64_t size) { return size >= 0; });
      if (!are_sizes || !BroadcastsTo(x.shape(), numbers))
        Refuse("expected a shape that ", x.shape(), " broadcasts to, given ", numbers);
      return Keep(Expanded(x, DenseView(x.dtype, Shape(numbers)).shape()));
    }
    const Shape shape = ShapeFor(x, numbers);
    if (x.size == 0) return Keep(x.With(Restrided(x, shape, shape)));
    if (const std::optional<TensorView> view = Reshaped(x, shape)) return Keep(x.With(*view));
    const Value copy = Copied(x, x.dtype);
    return Keep(x.With(DenseView(x.dtype, shape, copy.base)));
  } catch (const Error& error) {
    Fail(error.fault(), x.argument, ": ", error.what());
  }
}

void Composer::SetOutput(size_t p, const opsnnOperand& result) {
  const int place = static_cast<int>(p);
  if (p >= ids_.size() || !call_.writes(place))
    Refuse("param: expected the number of an output, given ", p);
  if (result.kind == OPSNN_OPERAND_DEFAULT)
    Refuse(call_.param(place).name, ": expected a value or a number, given the default");
  Bound bound;
  Bind(call_.param(place), result, values_[0].With(DenseView(kFloat32, {})), bound);
  results_[place] = bound.values[0];
}

const Value& Composer::ResultFor(int p) const {
  const auto found = results_.find(p);
  if (found == results_.end())
    Refuse(call_.param(p).name, ": expected the plug-in to assign this output, and it did not");
  return found->second;
}

// Lets the node that makes a result write the output itself, if nothing else needs that result.
bool Composer::Redirect(const Value& result, const TensorView& out) {
  const int buffer = graph_.IndexOf(result);
  const auto writer = writers_.find(buffer);
  if (writer == writers_.end() || !SameShape(result, out) ||
      !SameView(result, graph_.BufferOf(result).view) ||
      (result.dtype != out.dtype && result.dtype != kFloat32)) {
    return false;
  }
  int uses = 0;
  for (const auto& [p, each] : results_) uses += graph_.IndexOf(each) == buffer ? 1 : 0;
  for (const Node& node : std::span(graph_.nodes).subspan(first_node_)) {
    ForEachTensor(node.call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      uses += reads && graph_.IndexOf(view) == buffer ? 1 : 0;
    });
  }
  if (uses > 1) return false;
  Call call = writer->second.call;
  call.tensors[writer->second.tensor] = out;
  try {
    graph_.nodes[writer->second.node].call = Checked(call);
  } catch (const Error&) {
    return false;  // It cannot write that dtype.
  }
  for (auto& [each, other] : writers_) {
    if (other.node == writer->second.node) other.call = call;
  }
  return true;
}

void Composer::Deliver() {
  for (const int p : ParamsIn(call_.written)) {
    const Value out = ValueOf(graph_, call_, p);
    Value result = ResultFor(p);
    if (out.size == 0 || Redirect(result, out)) continue;
    if (result.rank > out.rank) result = Selected(result, 0, 0);  // [1] passes for [].
    AppendNode(FindOperator("InplaceCopy"), {out, result});
  }
}

}  // namespace opsnn
