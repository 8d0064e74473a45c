// The kernels of the simulated AI Core.
#include "backend/cpu/reductions/kernels.h"
#include "backend/sim/attention/kernels.h"
#include "backend/sim/contraction/kernels.h"
#include "backend/sim/movement/kernels.h"
#include "backend/sim/plugin.h"
#include "backend/sim/rows/kernels.h"
#include "backend/sim/scaled_product/kernels.h"
#include "backend/sim/stream.h"
#include "engine/batch_statistics.h"
#include "engine/cache_updates.h"
#include "engine/cached_attention.h"
#include "engine/compaction.h"
#include "engine/convolution.h"
#include "engine/copy.h"
#include "engine/exact_product.h"
#include "engine/fused.h"
#include "engine/generate.h"
#include "engine/grouped_product.h"
#include "engine/integer_product.h"
#include "engine/joint_indexing.h"
#include "engine/margin_loss.h"
#include "engine/normalization.h"
#include "engine/plugin_shapes.h"
#include "engine/product.h"
#include "engine/range_check.h"
#include "engine/recoding.h"
#include "engine/reduction.h"
#include "engine/spacing.h"
#include "engine/statistics.h"
#include "engine/step.h"
#include "registry/families.h"
#include "registry/sliced.h"

namespace opsnn {
namespace {

using enum DeviceKind;

template <class Problem, sim::RowRestater* kRestate>
constexpr Kernel RowStatistics() {
  return {"row_statistics", Problem::kEngine, kSim, &sim::PlanRows<kRestate>};
}

template <ConvolutionMethod kMethod>
constexpr Kernel SimulatedConvolution(std::string_view name) {
  return {name,
          ConvolutionProblem::kEngine,
          kSim,
          [](const Call& call, const Settings& settings, Device& device) {
            return sim::PlanConvolutionBy(kMethod, call, settings, device);
          },
          nullptr,
          [](const Call& call, const Settings& settings) {
            return sim::WhyNotConvolutionBy(kMethod, call, settings);
          }};
}

constexpr Kernel kKernels[] = {
    {"big_small_cores", kStreamEngine, kSim, &sim::PlanBigSmallCores, &sim::WhyNoSlotBudget},
    {"block_factor", kStreamEngine, kSim, &sim::PlanBlockFactor, &sim::WhyNoUnitBudget},
    {"general_rule", kStreamEngine, kSim, &sim::PlanGeneralRule, &sim::WhyNoFormula},
    {"plugin_kernel", kStreamEngine, kSim, &sim::PlanPluginKernel, &sim::WhyNoOwnKernel},
    {"plugin_kernel", kOwnKernel.engine, kSim, &sim::PlanPluginKernel},

    // Rows and reductions.
    RowStatistics<Reduction, sim::RestateReduction>(),
    RowStatistics<WholeRange, sim::RestateRange>(),
    RowStatistics<SoftmaxProblem, sim::RestateSoftmax>(),
    RowStatistics<SoftmaxBackwardProblem, sim::RestateSoftmaxBackward>(),
    RowStatistics<LayerNormProblem, sim::RestateLayerNorm>(),
    RowStatistics<RmsNormProblem, sim::RestateRmsNorm>(),
    RowStatistics<LayerNormBackwardProblem, sim::RestateLayerNormBackward>(),
    RowStatistics<BatchNormProblem, sim::RestateBatchNorm>(),
    RowStatistics<BatchNormBackwardProblem, sim::RestateBatchNormBackward>(),
    RowStatistics<BatchStatisticsProblem, sim::RestateBatchStatistics>(),
    RowStatistics<GroupNormProblem, sim::RestateGroupNorm>(),
    RowStatistics<GroupNormBackwardProblem, sim::RestateGroupNormBackward>(),
    RowStatistics<CrossEntropyProblem, sim::RestateCrossEntropy>(),
    RowStatistics<CrossEntropyBackwardProblem, sim::RestateCrossEntropyBackward>(),
    RowStatistics<SoftCrossEntropyProblem, sim::RestateSoftCrossEntropy>(),
    RowStatistics<NllLossProblem, sim::RestateNllLoss>(),
    RowStatistics<NllLossBackwardProblem, sim::RestateNllLossBackward>(),
    RowStatistics<MarginLossProblem, sim::RestateMarginLoss>(),
    {"row_statistics", Variance::kEngine, kSim, &sim::PlanRows<sim::RestateVariance>, nullptr,
     &cpu::WhyNotOnePass},

    // Movement.
    {"program_tiles", kProgramEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::ProgramKernel>},
    {"copy_tiles", CopyProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::CopyKernel>},
    {"gather_rows", GatherProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::GatherKernel>},
    {"gather_rows", JointGatherProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::GatherKernel>},
    {"scatter_tiles", ScatterProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::ScatterKernel>},
    {"scatter_tiles", JointScatterProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::ScatterKernel>},
    {"copy_tiles", RecodingProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::RecodingKernel>},
    {"copy_tiles", ListUpdateProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::ListUpdateKernel>},
    {"gather_rows", CacheReadProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::CacheReadKernel>},
    {"scatter_tiles", CacheWriteProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::CacheWriteKernel>},
    {"repetition_tiles", Repetition::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::RepetitionKernel>},
    {"masked_scatter_tiles", MaskedScatterProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::MaskedScatterKernel>},
    {"range_check_tiles", RangeCheckProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::RangeCheckKernel>},
    {"generate_tiles", GenerateProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::GenerateKernel>},
    {"generate_tiles", KeepMaskProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::KeepMaskKernel>},
    {"generate_tiles", SpacingProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::SpacingKernel>},
    {"dropout_tiles", DropoutProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::DropoutKernel>},
    {"step_tiles", StepProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::StepKernel>},
    {"grad_norm_tiles", GradNormProblem::kEngine, kSim,
     &sim::movement::PlanTiles<&sim::movement::GradNormKernel>},

    // Slices.
    SliceTiles<PoolingProblem>(),
    SliceTiles<UnpoolingProblem>(),
    SliceTiles<UnfoldingProblem>(),
    SliceTiles<FoldingProblem>(),
    SliceTiles<ResamplingProblem>(),
    SliceTiles<SamplingProblem>(),
    SliceTiles<RegionsProblem>(),
    SliceTiles<AffineGridProblem>(),
    SliceTiles<Scan>(),
    SliceTiles<Ranking>(),
    SliceTiles<OrderStatistic>(),
    SliceTiles<RunningExtreme>(),
    SliceTiles<Bisection>(),
    SliceTiles<CodingProblem>(),
    SliceTiles<ScalePackingProblem>(),
    SliceTiles<DecompositionProblem>(),
    SliceTiles<DistanceProblem>(),
    SliceTiles<DistanceGradientProblem>(),
    SliceTiles<AttentionMergeProblem>(),
    SliceTiles<CellProblem>(),
    SliceTiles<RecurrenceProblem>(),
    SliceTiles<RecurrenceGradientProblem>(),
    SliceTiles<GatingProblem>(),
    SliceTiles<GatingGradientProblem>(),
    SliceTiles<DispatchProblem>(),
    SliceTiles<CombinationProblem>(),

    // Products.
    {"gemm_tiles", ProductProblem::kEngine, kSim, &sim::PlanProduct},
    SimulatedConvolution<ConvolutionMethod::kDirect>("conv_direct"),
    SimulatedConvolution<ConvolutionMethod::kImplicitGemm>("conv_implicit_gemm"),
    SimulatedConvolution<ConvolutionMethod::kIm2col>("conv_im2col"),

    // Attention.
    {"flash_tiles", AttentionProblem::kEngine, kSim, &sim::flash::PlanFlashAttention},
    {"flash_tiles", CachedAttentionProblem::kEngine, kSim, &sim::flash::PlanCachedFlashAttention},
    {"flash_gradient_tiles", AttentionGradientProblem::kEngine, kSim,
     &sim::flash::PlanFlashAttentionGradient},
    {"grouped_tiles", GroupedProductProblem::kEngine, kSim, &sim::scaled::PlanGrouped},
    {"expanded_weights", QuantizedProductProblem::kEngine, kSim, &sim::scaled::PlanQuantized},
    {"exact_tiles", ExactProductProblem::kEngine, kSim, &sim::scaled::PlanExact},
    {"integer_groups", IntegerProductProblem::kEngine, kSim, &sim::scaled::PlanInteger},
    {"expanded_rows", QuantizedLookupProblem::kEngine, kSim, &sim::scaled::PlanLookup},
};

}  // namespace

constinit const Family families::kSimulator = {"sim", {}, kKernels};

}  // namespace opsnn
