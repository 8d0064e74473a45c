#include "workload/optimizers.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "opsnn/optimizers.h"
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

double Average(double old, double fresh, double keep) { return keep * old + (1 - keep) * fresh; }

// The three results go to the streams from kFirstOutput on.
template <size_t kFirstOutput>
Optimizer MakeAdamApplyOne(const char* name) {
  Optimizer optimizer{
      .name = name,
      .dtypes = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16},
      .streams = {kGradient, kMeanSquare, kMean, kWeight, Coefficient(kLr), Coefficient(kBeta1),
                  Coefficient(1 - kBeta1), Coefficient(kBeta2), Coefficient(1 - kBeta2),
                  Coefficient(kDecay), Coefficient(kEps)},
      .launch =
          [](const Workload& w) {
            for (size_t i = 0; i < w.tensor_count(); ++i) {
              const auto t = [&](size_t stream) { return w.stream(stream)[i]; };
              w.runtime().Launch(aclnnAdamApplyOneWithDecayGetWorkspaceSize,
                                 aclnnAdamApplyOneWithDecay, t(0), t(1), t(2), t(3), t(4), t(5),
                                 t(6), t(7), t(8), t(9), t(10), t(kFirstOutput),
                                 t(kFirstOutput + 1), t(kFirstOutput + 2));
            }
          },
      .reference =
          [](std::span<double> x, int64_t /*steps_done*/) {
            const double grad = x[0], weight = x[3];
            const double v = Average(x[1], grad * grad, kBeta2), m = Average(x[2], grad, kBeta1);
            x[kFirstOutput] = v;
            x[kFirstOutput + 1] = m;
            x[kFirstOutput + 2] = weight - kLr * (m / (std::sqrt(v) + kEps) + kDecay * weight);
          },
  };
  if (kFirstOutput == optimizer.streams.size()) {
    optimizer.streams.resize(kFirstOutput + 3, {Role::kResult, 0, 0});
    for (size_t s = 0; s < kFirstOutput; ++s) optimizer.streams[s].role = Role::kConstant;
  }
  return optimizer;
}

}  // namespace

limits::Access Stream::access() const {
  if (role == Role::kResult) return limits::Access::kWrite;
  const bool updated = role == Role::kWeight || role == Role::kState;
  return updated ? limits::Access::kUpdate : limits::Access::kRead;
}

const Optimizer& FusedAdam() {
  static const Optimizer kOptimizer{
      .name = "FusedAdam",
      .dtypes = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16},
      .streams = {kWeight, kGradient, kMean, kMeanSquare},
      .launch =
          [](const Workload& w) {
            w.runtime().Launch(aclnnFusedAdamGetWorkspaceSize, aclnnFusedAdam, w.stream(0).get(),
                               w.stream(1).get(), w.stream(2).get(), w.stream(3).get(), nullptr,
                               w.steps().get(), nullptr, nullptr, kLr, kBeta1, kBeta2, kDecay, kEps,
                               /*amsgrad=*/false, /*maximize=*/false);
          },
      .reference =
          [](std::span<double> x, int64_t steps_done) {
            auto [weight, grad, m, v] = std::tie(x[0], x[1], x[2], x[3]);
            const double t = steps_done + 1, h = grad + kDecay * weight;
            m = Average(m, h, kBeta1);
            v = Average(v, h * h, kBeta2);
            weight -= kLr * m / (1 - std::pow(kBeta1, t)) /
                      (std::sqrt(v / (1 - std::pow(kBeta2, t))) + kEps);
          },
  };
  return kOptimizer;
}

const Optimizer& AdamApplyOneWithDecay() {
  static const Optimizer kOptimizer = MakeAdamApplyOne<1>("AdamApplyOneWithDecay");
  return kOptimizer;
}

const Optimizer& AdamApplyOneWithDecayOutOfPlace() {
  static const Optimizer kOptimizer = MakeAdamApplyOne<11>("AdamApplyOneWithDecay_out");
  return kOptimizer;
}

const Optimizer& ApplyCenteredRMSProp() {
  static const Optimizer kOptimizer{
      .name = "ApplyCenteredRMSProp",
      .dtypes = {ACL_FLOAT, ACL_FLOAT16},
      .streams = {kWeight, kMean, kMeanSquare, kMean, kGradient},
      .scalars = {kLr, kBeta2, kBeta1, kEps},
      .launch =
          [](const Workload& w) {
            const TensorList& c = w.scalar_tensors();
            for (size_t i = 0; i < w.tensor_count(); ++i) {
              const auto t = [&](size_t stream) { return w.stream(stream)[i]; };
              w.runtime().Launch(aclnnApplyCenteredRMSPropGetWorkspaceSize,
                                 aclnnApplyCenteredRMSProp, t(0), t(1), t(2), t(3), c[0], c[1],
                                 c[2], c[3], t(4), t(0), t(1), t(2), t(3));
            }
          },
      .reference =
          [](std::span<double> x, int64_t /*steps_done*/) {
            auto [weight, mg, ms, mom, grad] = std::tie(x[0], x[1], x[2], x[3], x[4]);
            mg = Average(mg, grad, kBeta2);
            ms = Average(ms, grad * grad, kBeta2);
            mom = kBeta1 * mom + kLr * grad / std::sqrt(std::max(ms - mg * mg, 0.0) + kEps);
            weight -= mom;
          },
  };
  return kOptimizer;
}

const Optimizer& ApplyAdadelta() {
  static const Optimizer kOptimizer{
      .name = "ApplyAdadelta",
      .dtypes = {ACL_FLOAT, ACL_FLOAT16},
      .streams = {kWeight, kMeanSquare, kMeanSquare, kGradient},
      .scalars = {kLr, kBeta2, kEps},
      .launch =
          [](const Workload& w) {
            for (size_t i = 0; i < w.tensor_count(); ++i) {
              const auto t = [&](size_t stream) { return w.stream(stream)[i]; };
              w.runtime().Launch(aclnnApplyAdadeltaGetWorkspaceSize, aclnnApplyAdadelta, t(0), t(1),
                                 t(2), w.scalar(0), w.scalar(1), w.scalar(2), t(3), t(0), t(1),
                                 t(2));
            }
          },
      .reference =
          [](std::span<double> x, int64_t /*steps_done*/) {
            auto [weight, accum, accum_update, grad] = std::tie(x[0], x[1], x[2], x[3]);
            accum = Average(accum, grad * grad, kBeta2);
            const double update = std::sqrt((accum_update + kEps) / (accum + kEps)) * grad;
            accum_update = Average(accum_update, update * update, kBeta2);
            weight -= kLr * update;
          },
  };
  return kOptimizer;
}

std::vector<const Optimizer*> InPlaceOptimizers() {
  return {&FusedAdam(), &AdamApplyOneWithDecay(), &ApplyCenteredRMSProp(), &ApplyAdadelta()};
}

}  // namespace opsnn::bench
