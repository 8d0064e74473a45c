// The slices of each engine's problem, whose views must be those of the slicing's call.
#pragma once

#include "backend/sim/slices/slicing.h"
#include "engine/attention_merge.h"
#include "engine/bisection.h"
#include "engine/coding.h"
#include "engine/distances.h"
#include "engine/lines.h"
#include "engine/recurrence.h"
#include "engine/regions.h"
#include "engine/resampling.h"
#include "engine/routing.h"
#include "engine/sampling.h"
#include "engine/statistics.h"

namespace opsnn::sim::slices {

// images.cc: a slice is a pixel of a channel, with its halo, or else a whole plane.
void Slice(const PoolingProblem& p, Slicing& s);
void Slice(const UnpoolingProblem& p, Slicing& s);
void Slice(const UnfoldingProblem& p, Slicing& s);
void Slice(const FoldingProblem& p, Slicing& s);
void Slice(const ResamplingProblem& p, Slicing& s);
void Slice(const SamplingProblem& p, Slicing& s);
void Slice(const RegionsProblem& p, Slicing& s);
void Slice(const AffineGridProblem& p, Slicing& s);

// lines.cc: a line along one axis.
void Slice(const Scan& p, Slicing& s);
void Slice(const Ranking& p, Slicing& s);
void Slice(const OrderStatistic& p, Slicing& s);
void Slice(const RunningExtreme& p, Slicing& s);
void Slice(const Bisection& p, Slicing& s);

// coding.cc: the values that share a norm or a fitted scale.
void Slice(const CodingProblem& p, Slicing& s);
void Slice(const ScalePackingProblem& p, Slicing& s);

// matrices.cc: a matrix of a batch, or a row of one.
void Slice(const DecompositionProblem& p, Slicing& s);
void Slice(const DistanceProblem& p, Slicing& s);
void Slice(const DistanceGradientProblem& p, Slicing& s);
void Slice(const AttentionMergeProblem& p, Slicing& s);

// sequences.cc: a row of a batch.
void Slice(const CellProblem& p, Slicing& s);
void Slice(const RecurrenceProblem& p, Slicing& s);
void Slice(const RecurrenceGradientProblem& p, Slicing& s);

// experts.cc: a token to gate, or a column of all the tokens that are routed.
void Slice(const GatingProblem& p, Slicing& s);
void Slice(const GatingGradientProblem& p, Slicing& s);
void Slice(const DispatchProblem& p, Slicing& s);
void Slice(const CombinationProblem& p, Slicing& s);

}  // namespace opsnn::sim::slices
