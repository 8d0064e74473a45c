#include "engine/step.h"

#include <algorithm>
#include <cmath>

#include "engine/arguments.h"
#include "engine/checks.h"
#include "math/element.h"

namespace opsnn {
namespace {

using enum StepRule::Option;

Rounding RoundingOf(const Call& call, const StepRule& rule) {
  return static_cast<Rounding>(call.arguments[rule[kRounding]].integer);
}

// The lists and tensors of one number that the formula's coefficients come from.
ParamMask NumbersOf(const Call& call, const StepRule& rule) {
  return call.used & ~call.op->sorts.streamed & (BitOf(rule.first_option) - 1);
}

double NumberIn(const Call& call, int p, size_t position = 0) {
  const TensorView& tensor = call.tensor(p, position);
  return LoadElement(tensor.dtype, tensor.data());
}

void CheckOptions(const Call& call, const StepRule& rule) {
  const auto name = [&](StepRule::Option option) { return call.param(rule[option]).name; };
  const Rounding rounding = RoundingOf(call, rule);
  const std::string_view chosen = by_number::Choice(call, rule[kRounding]);
  if (call.is_on(rule[kMasters]) && rounding != Rounding::kNearest) {
    Refuse("rounding: expected nearest with ", name(kMasters), ", given ", chosen);
  }
  if (call.is_on(rule[kCompensations]) != (rounding == Rounding::kKahan)) {
    Refuse(name(kCompensations), ": expected ", rounding == Rounding::kKahan ? "a list" : "none",
           " when rounding is ", chosen, ", given length ",
           call.tensors_of(rule[kCompensations]).size());
  }
  for (const StepRule::Option option : {kMaxGradNorm, kSkipNonFinite}) {
    if (!call.is_on(rule[option]) || call.is_on(rule[kGradNorm])) continue;
    Refuse(name(kGradNorm), ": expected a tensor, since ", name(option), " is on, given null");
  }
  by_number::ExpectCount(call, rule[kGradNorm], 1);
  if (!rule.layerwise) return;
  if (!call.is_on(rule[kSquares]) && call.is_on(rule[kPasses])) {
    Refuse(name(kSquares), ": expected a tensor when passes is ",
           by_number::Choice(call, rule[kPasses]), ", given null");
  }
  by_number::ExpectShape(call, rule[kSquares], 0, Shape{std::ssize(call.leaders()), 2});
}

void CheckLikeWeight(const Call& call, int p, size_t position) {
  const TensorView &tensor = call.tensor(p, position), &weight = call.leaders()[position];
  const ArgumentName name{call.param(p), position}, model{call.param(0), position};
  if (!SameShape(tensor, weight)) {
    Refuse(name, ": expected shape ", weight.shape(), " like ", model, ", given ", tensor.shape());
  }
  if ((tensor.dtype == kFloat64) != (weight.dtype == kFloat64)) {
    Refuse(name, ": expected float64 exactly if ", model, " is, given ", tensor.dtype, " beside ",
           weight.dtype);
  }
}

void CheckBlockOffsets(const Call& call, const StepRule& rule, size_t position) {
  const int p = rule[kBlockOffsets];
  const int64_t blocks = CeilDiv(call.leaders()[position].size, kStateBlock);
  if (!call.is_on(p)) {
    Refuse(call.param(p).name, ": expected a list, since some state is uint8, given none");
  }
  const TensorView& offsets = call.tensor(p, position);
  if (blocks == 0) return;
  if (!offsets.row_major || offsets.rank != 2 || offsets.dims[0] != rule.states ||
      offsets.dims[1] < blocks) {
    Refuse(ArgumentName{call.param(p), position}, ": expected a dense tensor of shape [",
           rule.states, ", at least ", blocks, "], given shape ", offsets.shape(), " with strides ",
           std::span(offsets.strides, offsets.rank));
  }
}

void CheckPosition(const Call& call, const StepRule& rule, size_t position) {
  bool has_blocks = false;
  for (int p = StepRule::kGradients; p < StepRule::kFirstState + rule.states; ++p) {
    if (CodecOf(call, rule, p, position) == Codec::kUnused) continue;
    CheckLikeWeight(call, p, position);
    has_blocks |= call.tensor(p, position).dtype == kUint8;
  }
  if (has_blocks) CheckBlockOffsets(call, rule, position);
  const int companion = CompanionOf(rule, CodecOf(call, rule, StepRule::kWeights, position));
  if (companion >= 0) CheckLikeWeight(call, companion, position);
  for (const int p : ParamsIn(NumbersOf(call, rule))) {
    const TensorView& number = call.tensor(p, position);
    if (number.size == 1) continue;
    Refuse(ArgumentName{call.param(p), position}, ": expected a shape of 1 element, given ",
           number.shape());
  }
}

// The last step of SplitMix64.
uint64_t Mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// Returns false if the step is to be skipped.
bool FindFactor(const Call& call, const StepRule& rule, double& factor) {
  constexpr double kTorchsMargin = 1e-6;
  if (call.is_on(rule.overflow) && NumberIn(call, rule.overflow) == 1) return false;
  const double unscale = call.is_on(rule.scale) ? 1 / NumberIn(call, rule.scale) : 1;
  factor = call.is_on(rule.maximize) ? -unscale : unscale;
  if (!call.is_on(rule[kGradNorm])) return true;
  const double norm = NumberIn(call, rule[kGradNorm]) * std::abs(unscale);
  if (call.is_on(rule[kSkipNonFinite]) && !std::isfinite(norm)) return false;
  if (call.is_on(rule[kMaxGradNorm])) {
    // In this order a NaN norm is passed on.
    factor *= std::min(call.arguments[rule[kMaxGradNorm]].number / (norm + kTorchsMargin), 1.0);
  }
  return true;
}

}  // namespace

void CheckLeadingList(const Call& call) {
  by_number::ExpectLength(call, 0, 1, SIZE_MAX);
  int64_t total = 0;
  for (const TensorView& tensor : call.tensors_of(0)) {
    if ((total += tensor.size) <= kMaxExtentBytes) continue;
    Refuse(call.param(0).name, ": expected at most ", kMaxExtentBytes,
           " elements in the whole list, given more");
  }
}

void CheckStep(const Call& call, const StepRule& rule) {
  CheckLeadingList(call);
  const size_t length = call.leaders().size();
  for (const int p : ParamsIn(call.on | call.needed)) {
    const Param::Kind kind = call.param(p).kind;
    if (kind == Param::Kind::kTensorList || kind == Param::Kind::kIntArray) {
      by_number::ExpectLength(call, p, length, length);
    }
  }
  CheckOptions(call, rule);
  for (size_t position = 0; position < length; ++position) CheckPosition(call, rule, position);
  // With the same random bits at every step, some elements would always move and the rest never.
  const bool random = call.is_on(rule[kRounding]) || call.is_on(rule[kStochasticState]) ||
                      call.is_on(rule[kBlockOffsets]);
  if (random && !call.is_on(rule.counts) && !call.is_on(rule[kSeeds])) {
    Refuse(call.param(rule.counts).name,
           ": expected a list, or new seeds at each step, to vary the rounding, given neither");
  }
}

Codec CodecOf(const Call& call, const StepRule& rule, int p, size_t position) {
  if (p >= StepRule::kFirstState + rule.states || !call.uses_tensors_of(p)) return Codec::kUnused;
  if (p >= StepRule::kFirstState && rule.factored && IsFactored(call.leaders()[position])) {
    return Codec::kUnused;
  }
  const DType dtype = call.tensor(p, position).dtype;
  if (dtype == kFloat32) return Codec::kFloat32;
  if (dtype == kFloat64) return Codec::kFloat64;
  if (dtype == kUint8) {
    return (rule.magnitudes & BitOf(p)) != 0 ? Codec::kUnsigned8 : Codec::kSigned8;
  }
  const bool brain = dtype == kBfloat16;
  bool stochastic = p >= StepRule::kFirstState && call.is_on(rule[kStochasticState]);
  if (p == StepRule::kWeights) {
    const Rounding rounding = RoundingOf(call, rule);
    if (call.is_on(rule[kMasters])) return brain ? Codec::kMasterBfloat16 : Codec::kMasterFloat16;
    if (rounding == Rounding::kKahan) return brain ? Codec::kKahanBfloat16 : Codec::kKahanFloat16;
    stochastic = rounding == Rounding::kStochastic;
  }
  if (stochastic) return brain ? Codec::kStochasticBfloat16 : Codec::kStochasticFloat16;
  return brain ? Codec::kBfloat16 : Codec::kFloat16;
}

int CompanionOf(const StepRule& rule, Codec weight) {
  if (weight == Codec::kMasterFloat16 || weight == Codec::kMasterBfloat16) return rule[kMasters];
  if (weight == Codec::kKahanFloat16 || weight == Codec::kKahanBfloat16) {
    return rule[kCompensations];
  }
  return -1;
}

bool PrepareStep(const Call& call, const StepRule& rule, std::span<PreparedStep> positions,
                 double& factor) {
  if (!FindFactor(call, rule, factor)) return false;
  double numbers[kMaxParams];
  for (int p = 0; p < call.param_count(); ++p) numbers[p] = call.arguments[p].number;
  const std::span<const int64_t> seeds = call.integers_of(rule[kSeeds]);
  for (size_t i = 0; i < positions.size(); ++i) {
    bool changed = i == 0;
    for (const int p : ParamsIn(NumbersOf(call, rule))) {
      const double number = NumberIn(call, p, i);
      CheckNumber(call.param(p), i, number);
      changed |= number != numbers[p];
      numbers[p] = number;
    }
    // Neighbours mostly share a step count, and powers are slow.
    if (!changed) {
      positions[i].coefficients = positions[i - 1].coefficients;
    } else if (rule.prepare != nullptr) {
      rule.prepare(numbers, positions[i].coefficients.data());
    }
    positions[i].count = numbers[rule.counts];
    const uint64_t seed = seeds.empty() ? i : seeds[i];
    positions[i].noise_key = Mix(Mix(seed + 0x9e3779b97f4a7c15) + Truncate(numbers[rule.counts]));
  }
  return true;
}

void FinishStep(const Call& call, const StepRule& rule) {
  const ParamMask changing = NumbersOf(call, rule) & call.written & ~BitOf(rule.counts);
  double numbers[kMaxParams];
  for (int p = 0; p < call.param_count(); ++p) numbers[p] = call.arguments[p].number;
  for (size_t i = 0; rule.advance != nullptr && i < call.leaders().size(); ++i) {
    for (const int p : ParamsIn(NumbersOf(call, rule))) numbers[p] = NumberIn(call, p, i);
    rule.advance(numbers);
    for (const int p : ParamsIn(changing)) {
      StoreElement(call.tensor(p, i).dtype, call.tensor(p, i).data(), numbers[p]);
    }
  }
  AdvanceCounters(call);
}

}  // namespace opsnn
