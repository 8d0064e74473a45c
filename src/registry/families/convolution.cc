#include "backend/cpu/convolution/kernels.h"

#include "backend/cpu/chains/call.h"
#include "backend/cpu/resampling/kernels.h"
#include "ops/catalog.h"
#include "ops/convolution/convolution.h"
#include "ops/convolution/pooling.h"
#include "ops/convolution/upsampling.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<ops::Convolution, ops::ConvolutionBackward, ops::MaxPool2dWithIndices,
                 ops::MaxPool2dWithMask, ops::MaxPool2dWithIndicesBackward,
                 ops::MaxPool2dWithMaskBackward, ops::MaxPool, ops::AvgPool2d,
                 ops::AvgPool2dBackward, ops::AdaptiveAvgPool2d, ops::AdaptiveAvgPool2dBackward,
                 ops::upsampling::Nearest2d, ops::Im2col>());

template <ConvolutionMethod kMethod>
constexpr Kernel ConvolutionBy() {
  return {cpu::NameOf(kMethod),
          ConvolutionProblem::kEngine,
          DeviceKind::kCpu,
          &cpu::PlanConvolutionTask,
          nullptr,
          [](const Call& call, const Settings& settings) {
            return cpu::WhyNotMethod(kMethod, call, settings);
          }};
}

constexpr Kernel kKernels[] = {
    {"conv_integers", ConvolutionProblem::kEngine, DeviceKind::kCpu, &cpu::PlanIntegerConvolution,
     nullptr, &cpu::WhyNotIntegerConvolution},
    {"conv_winograd", ConvolutionProblem::kEngine, DeviceKind::kCpu, &cpu::PlanConvolutionTask,
     nullptr, &cpu::WhyNotWinograd},
    ConvolutionBy<ConvolutionMethod::kDirect>(),
    ConvolutionBy<ConvolutionMethod::kIm2col>(),
    ConvolutionBy<ConvolutionMethod::kImplicitGemm>(),
    {"conv_chain", cpu::kChainEngine, DeviceKind::kCpu, &cpu::PlanChain},
    {"pool_integers", PoolingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanIntegerPooling, nullptr,
     &cpu::WhyNotIntegerPooling},
    {"pool_separable", PoolingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanSeparableAverage,
     nullptr, &cpu::WhyNotSeparableAverage},
    {"pool_planes", PoolingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanPlaneMeans, nullptr,
     &cpu::WhyNotPlaneMeans},
    {"pool_channels", PoolingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanPooling},
    {"unpool_planes", UnpoolingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanUnpooling},
    {"unfold_rows", UnfoldingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanUnfolding},
};

}  // namespace

constinit const Family families::kConvolution = {"convolution", kOperators, kKernels};

}  // namespace opsnn
