#include "ops/complex/rules.h"

#include "engine/checks.h"
#include "engine/complex_scalar.h"
#include "engine/recoding.h"
#include "ops/complex/constructors.h"
#include "ops/elementwise/binary_functions.h"
#include "ops/elementwise/parts.h"

namespace opsnn::ops::complex {
namespace {

using elementwise::AbsOf;
using elementwise::Add;
using elementwise::Div;
using elementwise::Mul;
using elementwise::Sub;

// Indices and masks have dtypes of their own.
bool HoldsValues(const Param& param) { return param.is_tensor() && param.dtypes.empty(); }

// Unlike a factor.
bool IsValueNumber(const Param& param) {
  return param.kind == Param::Kind::kScalar && param.name != "alpha";
}

Call::Argument PartOfScalar(const Call::Argument& scalar, int part) {
  if (!IsComplex(scalar.scalar_dtype)) return part == 0 ? scalar : Operand(0).scalar;
  const double number = part == 0 ? scalar.number : ImaginaryPartOf(scalar);
  return {.number = number, .integer = Truncate(number), .scalar_dtype = kFloat64};
}

// Of rank 0, and so without a say in the precision.
Value Constant(const Value& kin, double number) {
  return Fill(Temporary(kin, kFloat64, {}), number);
}

struct Parts {
  Value re, im;
};

// An operand. A real one gets an imaginary part of 0.
Parts PartsOf(Graph& graph, const Call& call, int p) {
  if (!call.param(p).is_tensor()) {
    const Value kin{{}, &graph, call.param(p).name};
    return {Constant(kin, PartOfScalar(call.arguments[p], 0).number),
            Constant(kin, PartOfScalar(call.arguments[p], 1).number)};
  }
  const Value x = ValueOf(graph, call, p);
  return IsComplex(x.dtype) ? Parts{RealOf(x), ImaginaryOf(x)} : Parts{x, Constant(x, 0)};
}

bool IsComplexAt(const Call& call, int p) {
  return IsComplex(call.param(p).is_tensor() ? call.tensor(p, 0).dtype
                                             : call.arguments[p].scalar_dtype);
}

Value ResultOf(Graph& graph, const Call& call) {
  return ValueOf(graph, call, std::countr_zero(call.written));
}

void Store(const Parts& z, const Value& out) {
  CopyInto(RealOf(out), z.re);
  CopyInto(ImaginaryOf(out), z.im);
}

void AppendChecked(Graph& graph, Call node) {
  CheckArguments(node);
  graph.Append(std::move(node));
}

// Appends the real operator once, on other views of the values, if all of them are complex and no
// number is among them.
template <class View>
bool AppendOnViews(Graph& graph, const Operator& real, Call node, const View& view_of) {
  for (const int p : ParamsIn(real.sorts.attributes)) {
    if (IsValueNumber(node.param(p))) return false;
  }
  for (const int p : ParamsIn(node.used)) {
    for (TensorView& z : node.tensors_of(p)) {
      if (!HoldsValues(node.param(p))) {
        if (IsComplex(z.dtype)) z = ComplexPart(z, 0);  // An index that skips its axis.
        continue;
      }
      const std::optional<TensorView> view = IsComplex(z.dtype) ? view_of(z) : std::nullopt;
      if (!view) return false;
      z = *view;
    }
  }
  node.op = &real;
  AppendChecked(graph, std::move(node));
  return true;
}

// For an operator that is linear in its values: once for the real parts, and once for the others.
void ByParts(Graph& graph, const Operator& real, const Call& call) {
  AppendChecked(graph, RealCall(real, call));
  if (!IsComplex(ResultOf(graph, call).dtype)) return;
  Call node = RealCall(real, call);
  for (const int p : ParamsIn(call.used)) {
    for (size_t i = 0; HoldsValues(call.param(p)) && i < call.tensors_of(p).size(); ++i) {
      const Value x{call.tensors_of(p)[i], &graph, call.param(p).name};
      node.tensors_of(p)[i] = IsComplex(x.dtype)
                                  ? ImaginaryOf(x)
                                  : Expanded(Fill(Temporary(x, x.dtype, {}), 0), x.shape());
    }
  }
  for (const int p : ParamsIn(real.sorts.attributes & (call.on | call.needed))) {
    if (IsValueNumber(call.param(p))) node.arguments[p] = PartOfScalar(call.arguments[p], 1);
  }
  AppendChecked(graph, std::move(node));
}

// For an operator whose results are real whatever their dtype.
void RealOnly(Graph& graph, const Operator& real, const Call& call) {
  AppendChecked(graph, RealCall(real, call));
  Fill(ImaginaryOf(ResultOf(graph, call)), 0);
}

// A scatter is linear unless it multiplies, or has a complex factor.
void ScatterParts(Graph& graph, const Operator& real, const Call& call) {
  constexpr int64_t kMultiplies = 2;
  for (const int p : ParamsIn(real.sorts.attributes)) {
    const std::string_view name = call.param(p).name;
    if (name == "alpha" && IsComplexAt(call, p))
      Refuse("alpha: expected a real number, given a complex one");
    if (name == "reduction" && call.arguments[p].integer == kMultiplies) {
      Refuse("reduction: expected 0 or 1 for complex numbers, given 2");
    }
  }
  ByParts(graph, real, call);
}

// A complex64 is moved as the 8 bytes that it is.
void Move(Graph& graph, const Operator& real, const Call& call) {
  const auto whole = [](TensorView z) {
    const bool fits = std::exchange(z.dtype, kFloat64) == kComplex64;
    return fits ? std::optional(z) : std::nullopt;
  };
  if (!AppendOnViews(graph, real, call, whole)) ByParts(graph, real, call);
}

// Pairs are contiguous where parts are not.
void ByElements(Graph& graph, const Operator& real, const Call& call) {
  const auto pairs = [](const TensorView& z) {
    return z.rank < kMaxRank ? std::optional(ComplexPairs(z)) : std::nullopt;
  };
  if (!AppendOnViews(graph, real, call, pairs)) ByParts(graph, real, call);
}

Parts Times(const Parts& x, const Parts& y) {
  const auto parts = EvalAll<elementwise::RotatePairs>(x.re, x.im, y.re, y.re, y.im, y.im);
  return {parts[0], parts[1]};
}

// The parameters are x, y and alpha, which multiplies the second term.
template <class Op, bool kSwapped = false>
void Sum(Graph& graph, const Operator& real, const Call& call) {
  if (!IsComplexAt(call, 2)) return ByElements(graph, real, call);
  const Parts first = PartsOf(graph, call, kSwapped ? 1 : 0);
  const Parts second = Times(PartsOf(graph, call, kSwapped ? 0 : 1), PartsOf(graph, call, 2));
  Store({Eval<Op>(first.re, second.re), Eval<Op>(first.im, second.im)}, ResultOf(graph, call));
}

// Op of each part of a complex tensor and a real operand.
template <class Op>
void Scale(const Value& z, const Value& factor, const Value& out) {
  if (factor.rank == 0 && out.rank < kMaxRank && SameShape(z, out)) {
    Eval<Op>(z.With(ComplexPairs(z)), factor, out.With(ComplexPairs(out)));
  } else {
    Eval<Op>(RealOf(z), factor, RealOf(out));
    Eval<Op>(ImaginaryOf(z), factor, ImaginaryOf(out));
  }
}

void StoreProduct(const Parts& x, const Parts& y, const Value& out) {
  Eval<elementwise::RotatePairs>(x.re, x.im, y.re, y.re, y.im, y.im, RealOf(out), ImaginaryOf(out));
}

// Mul of two complex tensors, which is what a rotary embedding spends its time in.
struct ComplexMul {
  static constexpr auto kParams = Params(Input("x", ""), Input("y", ""), Output("out", ""));
  static constexpr Definition kDefinition = {
      .name = "ComplexMul", .prefix = "opsnn", .dtypes = kComplexes};

  static void Infer(auto& /*a*/) {}
  static PairProblem Lower(const auto& a) {
    return {a.tensor("x"), a.tensor("y"), a.tensor("out")};
  }
  static void Compose(const auto& /*a*/, Value x, Value y, Value& out) {
    StoreProduct({RealOf(x), ImaginaryOf(x)}, {RealOf(y), ImaginaryOf(y)}, out);
  }
};

void Multiply(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Value out = ResultOf(graph, call);
  for (const int p : {0, 1}) {
    if (!call.param(p).is_tensor() || !IsComplexAt(call, p)) continue;
    const Value z = ValueOf(graph, call, p);
    if (!IsComplexAt(call, 1 - p)) return Scale<Mul>(z, PartsOf(graph, call, 1 - p).re, out);
    if (!call.param(1 - p).is_tensor()) break;
    Eval<ComplexMul>(z, ValueOf(graph, call, 1 - p), out);
    return;
  }
  StoreProduct(PartsOf(graph, call, 0), PartsOf(graph, call, 1), out);
}

// The parts of z over the larger of them, so that their squares stay in range. Zero gives 1.
struct Scaled {
  explicit Scaled(const Parts& z)
      : scale(Eval<elementwise::Maximum>(Eval<AbsOf>(z.re), Eval<AbsOf>(z.im))) {
    const Value is_zero = IsEqual(scale, 0), divisor = Finite(scale) + is_zero;
    unit = {(Finite(z.re) + is_zero) / divisor, Finite(z.im) / divisor};
    square = unit.re * unit.re + unit.im * unit.im;
  }

  Value scale, square;
  Parts unit;
};

Parts Over(const Parts& x, const Parts& y) {
  const Scaled divisor(y);
  const Parts product =
      Times(x, {divisor.unit.re / divisor.square, -divisor.unit.im / divisor.square});
  return {product.re / divisor.scale, product.im / divisor.scale};
}

// In the precision of the result, which a rank of 0 or a narrower dtype would not lead to.
Parts PartsFor(const Value& out, const Call& call, int p) {
  const Parts z = PartsOf(*out.graph, call, p);
  const auto like_out = [&](const Value& x) {
    return x.dtype == PartOf(out.dtype) ? x : Converted(x, PartOf(out.dtype));
  };
  return {like_out(z.re), like_out(z.im)};
}

void Divide(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Value out = ResultOf(graph, call);
  if (IsComplexAt(call, 0) && !IsComplexAt(call, 1)) {
    return Scale<Div>(ValueOf(graph, call, 0), PartsOf(graph, call, 1).re, out);
  }
  Store(Over(PartsOf(graph, call, 0), PartsFor(out, call, 1)), out);
}

void Invert(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Value out = ResultOf(graph, call);
  Store(Over({Constant(out, 1), Constant(out, 0)}, PartsFor(out, call, 0)), out);
}

// x + value * kJoin(a, b)
template <Parts kJoin(const Parts&, const Parts&)>
void AddJoined(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Value out = ResultOf(graph, call);
  const Parts x = PartsOf(graph, call, 0), a = PartsFor(out, call, 1), b = PartsFor(out, call, 2);
  const Parts term = Times(kJoin(a, b), PartsOf(graph, call, 3));
  Store({x.re + term.re, x.im + term.im}, out);
}

void Magnitude(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Parts z = PartsOf(graph, call, 0);
  const Scaled scaled(z);
  Value length = scaled.scale * Sqrt(scaled.square);
  // An infinite part outweighs NaN in the other.
  for (const Value& size : {Eval<AbsOf>(z.re), Eval<AbsOf>(z.im)}) {
    length = Where(IsEqual(size, kInfinity), size, length);
  }
  CopyInto(ResultOf(graph, call), length);
}

void Angle(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Parts z = PartsOf(graph, call, 0);
  Eval<elementwise::Atan2Of>(z.im, z.re, ResultOf(graph, call));
}

void Direction(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Value out = ResultOf(graph, call);
  const Scaled scaled(PartsFor(out, call, 0));
  const Value factor = IsUnequal(scaled.scale, 0) / Sqrt(scaled.square);
  Store({scaled.unit.re * factor, scaled.unit.im * factor}, out);
}

void Exponential(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Value out = ResultOf(graph, call);
  const Parts z = PartsFor(out, call, 0);
  Eval<Polar>(Exp(z.re), z.im, out);
}

template <class Compare, class Join>
void CompareParts(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Parts x = PartsOf(graph, call, 0), y = PartsOf(graph, call, 1);
  CopyInto(ResultOf(graph, call), Eval<Join>(Eval<Compare>(x.re, y.re), Eval<Compare>(x.im, y.im)));
}

// Of matrices or vectors, from four real ones.
void Product(Graph& graph, const Operator& real, const Call& call) {
  const Value out = ResultOf(graph, call);
  for (const int p : {0, 1}) {
    if (IsComplexAt(call, p)) continue;
    Refuse(call.param(p).name, ": expected a complex dtype like out's, given ",
           call.tensor(p, 0).dtype);
  }
  const Parts x = PartsOf(graph, call, 0), y = PartsOf(graph, call, 1);
  const auto times = [&](const Value& a, const Value& b) { return AppendNode(real, {a, b}); };
  Eval<Sub>(times(x.re, y.re), times(x.im, y.im), 1, RealOf(out));
  Eval<Add>(times(x.re, y.im), times(x.im, y.re), 1, ImaginaryOf(out));
}

// A copy between two real dtypes, one of which is only stored.
struct Recode {
  static constexpr auto kParams =
      Params(Overwritten("dst", "the tensor to write"), Input("src", "the values").SafeIfSame());
  static constexpr Definition kDefinition = {
      .name = "Recode", .prefix = "opsnn", .dtypes = kReals | kStoredOnly};

  static void Infer(auto& /*a*/) {}
  static RecodingProblem Lower(const auto& a) { return {a.tensor("dst"), a.tensor("src")}; }
};

void Convert(const Value& from, const Value& to) {
  if (kStoredOnly.contains(from.dtype) || kStoredOnly.contains(to.dtype)) {
    Eval<Recode>(to, from);
  } else {
    Eval<movement::Cast>(from.rank <= to.rank ? Expanded(from, to.shape()) : from, to.dtype, to);
  }
}

void Cast(Graph& graph, const Operator& /*real*/, const Call& call) {
  const Value from = ValueOf(graph, call, std::countr_zero(call.used & ~call.written));
  const Value to = ResultOf(graph, call);
  if (to.size == 0) return;
  if (IsComplex(from.dtype) && IsComplex(to.dtype)) {
    const Operator& copy = kOperator<movement::InplaceCopy>;
    const Operand operands[] = {to, from}, *const given[] = {&operands[0], &operands[1]};
    (from.dtype == kComplex64 && to.dtype == kComplex64 ? Move : ByElements)(
        graph, copy, BindOperands(copy, given));
  } else if (IsComplex(to.dtype)) {
    Convert(from, RealOf(to));
    Fill(ImaginaryOf(to), 0);
  } else if (IsComplex(from.dtype) && to.dtype == kBool) {
    Convert(IsUnequal(RealOf(from), 0) + IsUnequal(ImaginaryOf(from), 0), to);
  } else {
    Convert(IsComplex(from.dtype) ? RealOf(from) : from, to);
  }
}

using enum Rule::Result;

constexpr Rule kRules[] = {
    {"Cast Copy NpuFormatCast", &Cast, kAny, kComplexes | kStoredOnly},
    {"Cat Stack SplitTensor SplitWithSize Permute Slice SliceV2 Expand Flip Roll Repeat "
     "RepeatInterleaveInt RepeatInterleaveIntWithDim Tril Triu ReflectionPad1d ReflectionPad2d "
     "ReflectionPad3d ReplicationPad1d ReplicationPad2d ReplicationPad3d Embedding Gather GatherV2 "
     "Index IndexSelect IndexCopy Take MaskedScatter AsStrided",
     &Move},
    {"ConstantPadNd FillScalar FillTensor FillDiagonal MaskedFillScalar MaskedFillTensor IndexFill "
     "IndexFillTensor IndexPutImpl ScatterAdd SWhere ReduceSum Mean Cumsum Trace",
     &ByParts},
    {"Scatter ScatterValue IndexAdd", &ScatterParts},
    {"One Eye", &RealOnly},
    {"Neg Zero", &ByElements},
    {"Add Adds", &Sum<Add>},
    {"Sub Subs", &Sum<Sub>},
    {"Rsub Rsubs", &Sum<Sub, /*kSwapped=*/true>},
    {"Mul Muls", &Multiply},
    {"Div Divs", &Divide},
    {"Addcmul", &AddJoined<Times>},
    {"Addcdiv", &AddJoined<Over>},
    {"Reciprocal", &Invert},
    {"Sign", &Direction},
    {"Exp", &Exponential},
    {"Abs", &Magnitude, kReal},
    {"AngleV2", &Angle, kReal},
    {"EqTensor EqScalar", &CompareParts<elementwise::EqTensor, Mul>, kReal},
    {"NeTensor NeScalar", &CompareParts<elementwise::NeTensor, Add>, kReal},
    {"Matmul Mm BatchMatMul Mv Dot", &Product},
};

}  // namespace

std::span<const Rule> Rules() { return kRules; }

Call RealCall(const Operator& real, const Call& call) {
  Call node = call;
  node.op = &real;
  for (TensorView& view : node.tensors) {
    if (IsComplex(view.dtype)) view = ComplexPart(view, 0);
  }
  for (const int p : ParamsIn(real.sorts.attributes)) {
    Call::Argument& argument = node.arguments[p];
    if (call.param(p).kind == Param::Kind::kScalar) argument = PartOfScalar(argument, 0);
    argument.scalar_dtype = PartOf(argument.scalar_dtype);
  }
  return node;
}

}  // namespace opsnn::ops::complex
