#include "ops/reductions/ordering.h"
#include "backend/cpu/reductions/kernels.h"
#include "ops/reductions/counting.h"
#include "ops/reductions/medians.h"
#include "ops/reductions/minimum.h"
#include "ops/reductions/quantifiers.h"
#include "ops/reductions/scans.h"
#include "ops/reductions/searching.h"
#include "ops/reductions/selecting.h"
#include "ops/reductions/totals.h"
#include "ops/reductions/variance.h"
#include "registry/families.h"

namespace opsnn {
namespace ops {
namespace {

constexpr auto kOperators =
    RecordsOf(OperatorList<MaxOfAll, MinOfAll, MinDim, ArgMin, Aminmax, AminmaxDim, AminmaxAll,
                           AreEqual, ReduceNansum, Prod, ProdDim, Std, VarMean, StdMeanCorrection,
                           CumsumV2, Cumprod, Cummax, Cummin, Sort, Kthvalue, Median, MedianDim,
                           NanMedian, NanMedianDim, SearchSorted, SearchSorteds, Bucketize,
                           Bincount, Histc, Unique, Unique2, UniqueDim, UniqueConsecutive, Nonzero,
                           NonzeroV2, MaskedSelect, RepeatInterleaveTensor, RepeatInterleave,
                           RepeatInterleaveWithDim, RepeatInterleaveGrad, TopkV2>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"variance_one_pass", Variance::kEngine, kCpu, &cpu::PlanVariance, nullptr,
     &cpu::WhyNotOnePass},
    {"range_one_pass", WholeRange::kEngine, kCpu, &cpu::PlanWholeRange},
    {"radix_select", OrderStatistic::kEngine, kCpu, &cpu::PlanOrderStatistic},
    {"running_extreme", RunningExtreme::kEngine, kCpu, &cpu::PlanRunningExtreme},
    {"histogram_segments", Histogram::kEngine, kCpu, &cpu::PlanHistogram},
    {"compact_marks", Compaction::kEngine, kCpu, &cpu::PlanCompaction},
    {"unique_marks", Deduplication::kEngine, kCpu, &cpu::PlanDeduplication},
    {"repeat_indices", Repetition::kEngine, kCpu, &cpu::PlanRepetition},
    {"bisect_tiles", Bisection::kEngine, kCpu, &cpu::PlanBisection},
};

}  // namespace
}  // namespace ops

constinit const Family families::kOrdering = {"reductions", ops::kOperators, ops::kKernels};

}  // namespace opsnn
