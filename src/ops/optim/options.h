// What any optimizer can be given: master weights, better rounding, narrow state and clipping.
//
// A rule is an operator of step.h or step_rules.h. It may name, as masks of parameters, the state
// that is never negative (kMagnitudes) and that is too delicate for 8 bits (kNeverEightBit). A rule
// of matrix_rules.h has Check and Lower in place of a formula, and names any state that is not
// elementwise (kFactors).
#pragma once

#include "engine/step.h"
#include "ops/catalog.h"
#include "ops/optim/matrix_rules.h"
#include "ops/optim/step_rules.h"

namespace opsnn::ops {
namespace step {

// In the order of StepRule::Option.
inline constexpr std::array kOptions = {
    InPlace(
        "mastersRefOptional",
        "the weights in full, which are updated and then rounded into paramsRef. Where a weight "
        "is not its master rounded, the weight counts. Ignored beside a wider weight")
        .List()
        .Optional()
        .Of({kFloat32}),
    InPlace("compensationsRefOptional",
            "with rounding = kahan, what each 16-bit weight lost when it was last rounded; starts "
            "at 0. Ignored beside a wider weight")
        .List()
        .Optional()
        .Of({kBfloat16}),
    InPlace("blockOffsetsRefOptional",
            "the range of each 256 elements of uint8 state: dense, with a row for each state list "
            "of the operator and a column for each block; starts at 0. Ignored beside other state")
        .List()
        .Optional()
        .Of({kInt16}),
    Choice("rounding", "of 16-bit weights", "nearest,kahan,stochastic").Default(0),
    Bool("stochasticState", "round 16-bit state at random, as uint8 state always is"),
    IntArray("seedsOptional",
             "one for each position, by default its number. Random bits depend on the seed, the "
             "step count and the element's place alone")
        .Optional(),
    Input("gradNormOptional", "norm of all gradients as they are stored, from GradNorm")
        .Optional()
        .As(Param::Form::kOneElement)
        .Of({kFloat32, kFloat64}),
    Double("maxGradNorm", "unless 0, g is multiplied by min(1, maxGradNorm / (norm + 1e-6))")
        .In(kNonNegative)
        .Default(0),
    Bool("skipNonFinite", "if the norm is not finite, nothing changes, counts included"),
    InPlace("squaresRefOptional", "|p|^2 and |u|^2 of each position, in a row each")
        .Optional()
        .Of({kFloat64}),
    Choice("passes", "which to make", "both,moments,weights").Default(0),
};

// The argument of Advance.
template <class Rule>
struct ChangingNumbers {
  double& operator[](ParamIndex<Rule> param) const { return values[param.value]; }
  double* values;
};

}  // namespace step

template <class Rule>
struct WithOptions {
  static constexpr bool kHasFormula = requires { typename Rule::template Coefficients<double>; };
  static constexpr bool kFactored = requires { Rule::kFactors; };
  static constexpr int kStates = [] {
    int states = kStreamsOf<Rule>.size() - StepRule::kFirstState;
    if constexpr (kFactored) states -= std::popcount(Rule::kFactors);
    return states;
  }();
  static constexpr bool kLayerwise = requires { Rule::kLayerwise; };

  static constexpr auto kParams = [] {
    constexpr size_t kOptionCount = kLayerwise ? step::kOptions.size() : size_t{StepRule::kSquares};
    std::array<Param, Rule::kParams.size() + kOptionCount> params;
    std::copy_n(step::kOptions.begin(), kOptionCount,
                std::copy(Rule::kParams.begin(), Rule::kParams.end(), params.begin()));
    const Param gradients =
        Input("grads", "gradients; g is each over gradScale, clipped, and negated if maximize")
            .List();
    params[StepRule::kGradients] = kHasFormula ? gradients.SafeIfSame() : gradients;
    params[IndexOf(Rule::kParams, "gradScaleOptional")].meaning = "loss scale";
    ParamMask delicate = 0;
    if constexpr (requires { Rule::kNeverEightBit; }) delicate = Rule::kNeverEightBit;
    for (int p = StepRule::kFirstState; p < StepRule::kFirstState + kStates; ++p) {
      if ((delicate & BitOf(p)) == 0) params[p].dtypes = kFloats | DTypeSet{kUint8};
    }
    return params;
  }();

  static constexpr Definition kDefinition = Rule::kDefinition;

  static constexpr StepRule kRule = [] {
    StepRule rule{.formula_key = kFormulaKey<Rule>,
                  .states = kStates,
                  .layerwise = kLayerwise,
                  .factored = kFactored,
                  .counts = IndexOf(Rule::kParams, "stepsRef"),
                  .scale = IndexOf(Rule::kParams, "gradScaleOptional"),
                  .overflow = IndexOf(Rule::kParams, "foundInfOptional"),
                  .maximize = IndexOf(Rule::kParams, "maximize"),
                  .first_option = Rule::kParams.size()};
    if constexpr (kHasFormula) rule.prepare = &PrepareAsArray<Rule>;
    if constexpr (requires { Rule::kMagnitudes; }) rule.magnitudes = Rule::kMagnitudes;
    if constexpr (requires(step::ChangingNumbers<Rule> n) { Rule::Advance(n); }) {
      rule.advance = [](double* numbers) { Rule::Advance(step::ChangingNumbers<Rule>{numbers}); };
    }
    return rule;
  }();

  static void Infer(auto& a) {
    CheckStep(a.call(), kRule);
    if constexpr (!kHasFormula) Rule::Check(a);
  }

  static auto Lower(const auto& a) {
    if constexpr (kHasFormula) {
      return StepProblem{kRule};
    } else {
      return Rule::Lower(a, kRule);
    }
  }
};

// For an operator that also exists without the options.
template <class Op>
struct V2 : WithOptions<Op> {
  static constexpr auto kName = [] {
    constexpr std::string_view kSuffix = "V2";
    std::array<char, Op::kDefinition.name.size() + kSuffix.size()> name{};
    std::ranges::copy(kSuffix, std::ranges::copy(Op::kDefinition.name, name.begin()).out);
    return name;
  }();

  static constexpr Definition kDefinition = [] {
    Definition definition = Op::kDefinition;
    definition.name = {kName.data(), kName.size()};
    definition.summary =
        "The step of the same name, with master weights, rounding, narrow state and clipping.";
    return definition;
  }();
};

struct GradNorm {
  static constexpr auto kParams = Params(Input("grads", "gradients").List(),
                                         Output("normOut", "their norm").Of({kFloat32, kFloat64}));

  static constexpr Definition kDefinition = {
      .name = "GradNorm",
      .prefix = "opsnn",
      .summary = "The 2-norm of a whole list of tensors, for a step to clip by.",
      .formula = "normOut = sqrt(sum over all tensors and elements of g^2)",
      .notes =
          "Squares are taken and summed in float64, and scaled where they would "
          "overflow or vanish. The tensors may differ in shape and dtype."};

  static void Infer(auto& a) {
    CheckLeadingList(a.call());
    a.Output("normOut", {}, kFloat64);
  }

  static GradNormProblem Lower(const auto& a) { return {a.tensors("grads"), a.tensor("normOut")}; }
};

using StepsWithOptions =
    OperatorList<V2<AdamStep>, V2<RMSpropStep>, V2<AdadeltaStep>, V2<SgdStep>, V2<AdagradStep>,
                 V2<AdamaxStep>, WithOptions<NAdamRule>, WithOptions<RAdamRule>,
                 WithOptions<AsgdRule>, WithOptions<RpropRule>, WithOptions<LionRule>,
                 WithOptions<LambRule>, WithOptions<MuonRule>, WithOptions<AdafactorRule>,
                 GradNorm>;

}  // namespace opsnn::ops
