#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/resampling/kernels.h"
#include "ops/catalog.h"
#include "ops/convolution/adaptive_pooling.h"
#include "ops/convolution/layers.h"
#include "ops/convolution/regions.h"
#include "ops/convolution/sampling.h"
#include "ops/convolution/upsampling.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<ops::ConvDepthwise2d, ops::ConvTbc, ops::ConvTbcBackward, ops::Im2colBackward,
                 ops::MaxPool3dWithArgmax, ops::MaxPool3dWithArgmaxBackward, ops::AvgPool3d,
                 ops::AvgPool3dBackward, ops::AdaptiveAvgPool3d, ops::AdaptiveAvgPool3dBackward,
                 ops::AdaptiveMaxPool2d, ops::AdaptiveMaxPool2dBackward, ops::AdaptiveMaxPool3d,
                 ops::AdaptiveMaxPool3dBackward, ops::MaxUnpool2d, ops::MaxUnpool3d,
                 ops::GridSampler2D, ops::GridSampler2DBackward, ops::GridSampler3D,
                 ops::GridSampler3DBackward, ops::AffineGrid, ops::ChannelShuffle,
                 ops::regions::ROIAlign, ops::regions::ROIAlignBackward>() +
    ops::upsampling::Operators());

constexpr Kernel kKernels[] = {
    {"resample_rows", ResamplingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanResampling, nullptr,
     &cpu::WhyNotRows},
    {"resample_fixed_point", ResamplingProblem::kEngine, DeviceKind::kCpu,
     &cpu::PlanFixedPointResampling},
    {"sample_points", SamplingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanSampling},
    {"affine_grid", AffineGridProblem::kEngine, DeviceKind::kCpu, &cpu::PlanAffineGrid},
    {"regions", RegionsProblem::kEngine, DeviceKind::kCpu, &cpu::PlanRegions},
    {"fold_planes", FoldingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanFolding},
};

}  // namespace

constinit const Family families::kResampling = {"convolution", kOperators, kKernels};

}  // namespace opsnn
