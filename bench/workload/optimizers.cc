// How to call each optimizer, on what values, and what it should compute.
#include "opsnn/optimizers.h"

#include <string>

#include "support/optimizer_references.h"
#include "workload/workload.h"

namespace opsnn::bench {
namespace {

// Each is exact in fp16 and bf16, so the operator and the reference see the same numbers.
constexpr double kLr = 0x1p-5, kBeta1 = 0.875, kBeta2 = 0.96875, kDecay = 0x1p-7, kEps = 0x1p-14;

constexpr Stream kWeight{Role::kWeight, -1, 1};
constexpr Stream kGradient{Role::kGradient, -1, 1};
constexpr Stream kMean{Role::kState, -0.25, 0.25};
constexpr Stream kMeanSquare{Role::kState, 0.25, 1};
constexpr Stream Coefficient(double value) { return {Role::kConstant, value, value}; }

Optimizer FusedAdam() {
  const auto launch = [](const Workload& w) {
    const auto list = [&](size_t stream) { return w.stream(stream).whole.get(); };
    w.Launch(aclnnFusedAdamGetWorkspaceSize, aclnnFusedAdam, list(0), list(1), list(2), list(3),
             nullptr, w.steps(), nullptr, nullptr, kLr, kBeta1, kBeta2, kDecay, kEps,
             /*amsgrad=*/false, /*maximize=*/false);
  };
  const auto exact = [](std::span<double> x, int64_t steps_done) {
    reference::Adam(x[0], x[1], x[2], x[3], {kLr, kBeta1, kBeta2, kDecay, kEps}, steps_done + 1);
  };
  return {"FusedAdam", {kWeight, kGradient, kMean, kMeanSquare}, {}, launch, exact};
}

// The three results go to the streams from kFirstOutput on.
template <size_t kFirstOutput>
Optimizer AdamApplyOne(const char* name) {
  const auto launch = [](const Workload& w) {
    for (size_t i = 0; i < w.tensor_count(); ++i) {
      const auto t = [&](size_t stream) { return w.stream(stream).members[i]; };
      w.Launch(aclnnAdamApplyOneWithDecayGetWorkspaceSize, aclnnAdamApplyOneWithDecay, t(0), t(1),
               t(2), t(3), t(4), t(5), t(6), t(7), t(8), t(9), t(10), t(kFirstOutput),
               t(kFirstOutput + 1), t(kFirstOutput + 2));
    }
  };
  const auto exact = [](std::span<double> x, int64_t /*steps_done*/) {
    for (size_t i = 0; i < 3; ++i) x[kFirstOutput + i] = x[1 + i];
    reference::AdamApplyOneWithDecay(x[0], x[kFirstOutput], x[kFirstOutput + 1],
                                     x[kFirstOutput + 2], x[4], x[5], x[6], x[7], x[8], x[9],
                                     x[10]);
  };
  std::vector streams = {kGradient, kMeanSquare, kMean, kWeight};
  for (const double value : {kLr, kBeta1, 1 - kBeta1, kBeta2, 1 - kBeta2, kDecay, kEps}) {
    streams.push_back(Coefficient(value));
  }
  if (kFirstOutput == streams.size()) {
    for (Stream& stream : streams) stream.role = Role::kConstant;
    streams.resize(kFirstOutput + 3, {Role::kResult, 0, 0});
  }
  return {name, streams, {}, launch, exact};
}

Optimizer CenteredRmsProp() {
  const auto launch = [](const Workload& w) {
    for (size_t i = 0; i < w.tensor_count(); ++i) {
      const auto t = [&](size_t stream) { return w.stream(stream).members[i]; };
      w.Launch(aclnnApplyCenteredRMSPropGetWorkspaceSize, aclnnApplyCenteredRMSProp, t(0), t(1),
               t(2), t(3), w.scalar_tensor(0), w.scalar_tensor(1), w.scalar_tensor(2),
               w.scalar_tensor(3), t(4), t(0), t(1), t(2), t(3));
    }
  };
  const auto exact = [](std::span<double> x, int64_t /*steps_done*/) {
    reference::CenteredRMSProp(x[0], x[1], x[2], x[3], kLr, kBeta2, kBeta1, kEps, x[4]);
  };
  const std::vector streams = {kWeight, kMean, kMeanSquare, kMean, kGradient};
  return {"ApplyCenteredRMSProp", streams, {kLr, kBeta2, kBeta1, kEps}, launch, exact};
}

Optimizer Adadelta() {
  const auto launch = [](const Workload& w) {
    for (size_t i = 0; i < w.tensor_count(); ++i) {
      const auto t = [&](size_t stream) { return w.stream(stream).members[i]; };
      w.Launch(aclnnApplyAdadeltaGetWorkspaceSize, aclnnApplyAdadelta, t(0), t(1), t(2),
               w.scalar(0), w.scalar(1), w.scalar(2), t(3), t(0), t(1), t(2));
    }
  };
  const auto exact = [](std::span<double> x, int64_t /*steps_done*/) {
    reference::Adadelta(x[0], x[1], x[2], kLr, kBeta2, kEps, x[3]);
  };
  const std::vector streams = {kWeight, kMeanSquare, kMeanSquare, kGradient};
  return {"ApplyAdadelta", streams, {kLr, kBeta2, kEps}, launch, exact};
}

}  // namespace

Optimizer FindOptimizer(std::string_view name) {
  for (const Optimizer& optimizer :
       {FusedAdam(), AdamApplyOne<1>("AdamApplyOneWithDecay"),
        AdamApplyOne<11>("AdamApplyOneWithDecay_out"), CenteredRmsProp(), Adadelta()}) {
    if (optimizer.name == name) return optimizer;
  }
  throw std::invalid_argument("no workload is called " + std::string(name));
}

}  // namespace opsnn::bench
