#include "support/operators.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "opsnn/optimizers.h"
#include "support/optimizer_references.h"

namespace opsnn::test {
namespace {

template <size_t N>
std::array<Bounded, N> First(const Element& in) {
  std::array<Bounded, N> values;
  for (size_t i = 0; i < N; ++i) values[i] = in[i].value_or(Bounded{});
  return values;
}

// The outputs follow the N inputs, and are the new values of those at these places.
template <size_t N, auto Step, size_t... Replaced>
Element OutOfPlace(const Element& in) {
  auto values = First<N>(in);
  std::apply(Step, values);
  Element out;
  size_t next = N;
  ((out[next++] = values[Replaced]), ...);
  return out;
}

Element FusedAdamReference(const Element& in) {
  auto [p, g, m, v, v_max, step, scale, found_inf, lr, beta1, beta2, decay, eps, amsgrad,
        maximize] = First<15>(in);
  if (found_inf.value == 1) return {};
  const bool scaled = in[6].has_value();
  if (scaled) g = g / scale;
  reference::Adam(p, maximize.value != 0 ? -g : g, m, v,
                  {lr.value, beta1.value, beta2.value, decay.value, eps.value}, step.value + 1,
                  amsgrad.value != 0 ? &v_max : nullptr, Narrowed);
  Element out{p, std::nullopt, m, v};
  if (scaled) out[1] = g;
  if (amsgrad.value != 0) out[4] = v_max;
  return out;
}

// Converts to the type of whichever parameter it is passed to.
struct AnyArgument {
  const opsnnArgument& argument;

  operator const aclTensor*() const { return argument.value.tensor; }
  operator const aclTensorList*() const { return argument.value.tensorList; }
  operator const aclScalar*() const { return argument.value.scalar; }
  operator double() const { return argument.value.number; }
  operator bool() const { return argument.value.flag; }
};

template <auto GetWorkspaceSize, size_t Count>
aclnnStatus Spread(const opsnnArgument* arguments, uint64_t* size, aclOpExecutor** executor) {
  const auto call = [&]<size_t... I>(std::index_sequence<I...>) {
    return GetWorkspaceSize(AnyArgument{arguments[I]}..., size, executor);
  };
  return call(std::make_index_sequence<Count>());
}

Parameter Input(const char* name, double low, double high) {
  return {name, OPSNN_TENSOR, low, high};
}

Parameter Single(const char* name, double value) {
  return {.name = name, .kind = OPSNN_TENSOR, .low = value, .high = value, .single = true};
}

Parameter Output(const char* name, const char* replaces) {
  return {.name = name, .kind = OPSNN_TENSOR, .access = Access::kWritten, .replaces = replaces};
}

Parameter Constant(const char* name, opsnnArgumentKind kind, double value) {
  return {name, kind, value, value};
}

Parameter Updated(const char* name, double low, double high) {
  return {name, OPSNN_TENSOR_LIST, low, high, Access::kUpdated};
}

Parameter Typed(aclDataType dtype, Parameter parameter) {
  parameter.dtype = dtype;
  return parameter;
}

Parameter GivenIf(Option option, Parameter parameter) {
  parameter.given_if = option;
  return parameter;
}

Parameter WrittenIf(Option option, Parameter parameter) {
  parameter.written_if = option;
  return parameter;
}

Options Chosen(const Operator& op, unsigned mask) {
  Options options;
  for (size_t i = 0; i < op.options.size(); ++i) options.*op.options[i] = (mask >> i & 1) != 0;
  return options;
}

}  // namespace

const std::map<std::string, aclDataType>& DtypesByName() {
  static const std::map<std::string, aclDataType> kDtypes = {
      {"float32", ACL_FLOAT},  {"float16", ACL_FLOAT16},     {"bfloat16", ACL_BF16},
      {"float64", ACL_DOUBLE}, {"int8", ACL_INT8},           {"int16", ACL_INT16},
      {"int32", ACL_INT32},    {"int64", ACL_INT64},         {"uint8", ACL_UINT8},
      {"uint16", ACL_UINT16},  {"uint32", ACL_UINT32},       {"uint64", ACL_UINT64},
      {"bool", ACL_BOOL},      {"complex64", ACL_COMPLEX64}, {"complex128", ACL_COMPLEX128}};
  return kDtypes;
}

bool IsFloat(aclDataType dtype) {
  return dtype == ACL_FLOAT || dtype == ACL_FLOAT16 || dtype == ACL_BF16 || dtype == ACL_DOUBLE;
}

opsnnArgumentKind KindNamed(const std::string& name) {
  static const std::vector<std::string> kKinds = {
      "tensor",    "tensor_list", "scalar", "double", "bool",       "int",
      "int_array", "bool_array",  "dtype",  "string", "scalar_list"};
  return static_cast<opsnnArgumentKind>(std::ranges::find(kKinds, name) - kKinds.begin());
}

const Operator& AdamApplyOneWithDecay() {
  static const Operator op = {
      .name = "AdamApplyOneWithDecay",
      .dtypes = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16},
      .options = {&Options::in_place},
      .parameters = {Input("input0", -1, 1), Input("input1", 0.01, 1), Input("input2", -1, 1),
                     Input("input3", -2, 2), Input("input4", 0.1, 0.5), Input("mul0_x", 0.7, 0.9),
                     Input("mul1_x", 0.1, 0.3), Input("mul2_x", 0.8, 1), Input("mul3_x", 0.05, 0.2),
                     Input("mul4_x", 0.05, 0.2), Input("add2_y", 0.01, 0.1),
                     Output("output0", "input1"), Output("output1", "input2"),
                     Output("output2", "input3")},
      .weight = "input3",
      .gradient = "input0",
      .new_weight = "output2",
      .min_rank = 0,
      .plan = Spread<aclnnAdamApplyOneWithDecayGetWorkspaceSize, 14>,
      .run = aclnnAdamApplyOneWithDecay,
      .reference = OutOfPlace<11, reference::AdamApplyOneWithDecay<Bounded>, 1, 2, 3>};
  return op;
}

const Operator& ApplyCenteredRMSProp() {
  static const Operator op = {
      .name = "ApplyCenteredRMSProp",
      .dtypes = {ACL_FLOAT, ACL_FLOAT16},
      .options = {&Options::in_place},
      // Some variances come out negative, so that the clamp is always in play.
      .parameters = {Input("var", -2, 2), Input("mg", -0.7, 0.7), Input("ms", 0.01, 1),
                     Input("mom", -0.5, 0.5), Single("lr", 0.3), Single("rho", 0.8),
                     Single("momentum", 0.6), Single("epsilon", 0.02), Input("grad", -1, 1),
                     Output("var_out", "var"), Output("mg_out", "mg"), Output("ms_out", "ms"),
                     Output("mom_out", "mom")},
      .weight = "var",
      .gradient = "grad",
      .new_weight = "var_out",
      .min_rank = 0,
      .plan = Spread<aclnnApplyCenteredRMSPropGetWorkspaceSize, 13>,
      .run = aclnnApplyCenteredRMSProp,
      .reference = OutOfPlace<9, reference::CenteredRMSProp<Bounded>, 0, 1, 2, 3>};
  return op;
}

const Operator& ApplyAdadelta() {
  static const Operator op = {
      .name = "ApplyAdadelta",
      .dtypes = {ACL_FLOAT, ACL_FLOAT16},
      .options = {&Options::in_place},
      .parameters = {Input("var", -2, 2), Input("accum", 0.01, 1), Input("accumUpdate", 0.01, 1),
                     Constant("lr", OPSNN_SCALAR, 0.3), Constant("rho", OPSNN_SCALAR, 0.8),
                     Constant("epsilon", OPSNN_SCALAR, 0.02), Input("grad", -1, 1),
                     Output("varOut", "var"), Output("accumOut", "accum"),
                     Output("accumUpdateOut", "accumUpdate")},
      .weight = "var",
      .gradient = "grad",
      .new_weight = "varOut",
      .min_rank = 1,
      .plan = Spread<aclnnApplyAdadeltaGetWorkspaceSize, 10>,
      .run = aclnnApplyAdadelta,
      .reference = OutOfPlace<7, reference::Adadelta<Bounded>, 0, 1, 2>};
  return op;
}

const Operator& FusedAdam() {
  static const Operator op = {
      .name = "FusedAdam",
      .dtypes = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16},
      .options = {&Options::amsgrad, &Options::maximize, &Options::scaled},
      .parameters =
          {Updated("paramsRef", -2, 2), WrittenIf(&Options::scaled, Updated("gradsRef", -1, 1)),
           Updated("expAvgsRef", -1, 1), Updated("expAvgSqsRef", 0.01, 1),
           GivenIf(&Options::amsgrad, Updated("maxExpAvgSqsRef", 0.01, 1)),
           Typed(ACL_INT64,
                 {.name = "stateSteps", .kind = OPSNN_TENSOR_LIST, .high = 20, .single = true}),
           GivenIf(&Options::scaled, Typed(ACL_FLOAT, Single("gradScaleOptional", 3))),
           GivenIf(&Options::scaled, Typed(ACL_FLOAT, Single("foundInfOptional", 0))),
           Constant("lr", OPSNN_DOUBLE, 0.3), Constant("beta1", OPSNN_DOUBLE, 0.8),
           Constant("beta2", OPSNN_DOUBLE, 0.95), Constant("weightDecay", OPSNN_DOUBLE, 0.1),
           Constant("eps", OPSNN_DOUBLE, 0.02),
           GivenIf(&Options::amsgrad, Constant("amsgrad", OPSNN_BOOL, 1)),
           GivenIf(&Options::maximize, Constant("maximize", OPSNN_BOOL, 1))},
      .weight = "paramsRef",
      .gradient = "gradsRef",
      .new_weight = "paramsRef",
      .min_rank = 0,
      .plan = Spread<aclnnFusedAdamGetWorkspaceSize, 15>,
      .run = aclnnFusedAdam,
      .reference = FusedAdamReference};
  return op;
}

std::vector<const Operator*> Operators() {
  return {&AdamApplyOneWithDecay(), &ApplyCenteredRMSProp(), &ApplyAdadelta(), &FusedAdam()};
}

bool Variant::Overwrites(const Parameter& parameter) const {
  if (parameter.access != Access::kRead) {
    return parameter.written_if == nullptr || options.*parameter.written_if;
  }
  return options.in_place &&
         std::any_of(op->parameters.begin(), op->parameters.end(), [&](const Parameter& output) {
           return output.replaces != nullptr && std::strcmp(output.replaces, parameter.name) == 0;
         });
}

std::ostream& operator<<(std::ostream& out, const Variant& variant) {
  const auto& [op, dtype, options] = variant;
  const char* half = dtype == ACL_BF16 ? "_bf16" : "_fp16";
  return out << op->name << (dtype == ACL_FLOAT ? "_fp32" : half)
             << (options.in_place ? "_inplace" : "") << (options.amsgrad ? "_amsgrad" : "")
             << (options.maximize ? "_maximize" : "") << (options.scaled ? "_scaled" : "");
}

std::vector<Variant> AllVariants() {
  std::vector<Variant> variants;
  for (const Operator* op : Operators()) {
    for (aclDataType dtype : op->dtypes) {
      for (unsigned mask = 0; mask < 1u << op->options.size(); ++mask) {
        variants.push_back({op, dtype, Chosen(*op, mask)});
      }
    }
  }
  return variants;
}

std::vector<Variant> FullVariants() {
  std::vector<Variant> variants;
  for (const Operator* op : Operators()) {
    for (aclDataType dtype : op->dtypes) variants.push_back({op, dtype, Chosen(*op, ~0u)});
  }
  return variants;
}

std::vector<Variant> SeparateVariants() {
  std::vector<Variant> variants;
  for (const Operator* op : Operators()) {
    variants.push_back({op, ACL_FLOAT, Chosen(*op, ~0u)});
    variants.back().options.in_place = false;
  }
  return variants;
}

}  // namespace opsnn::test
