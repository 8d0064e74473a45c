// The row engine's programs, for a device that brings its own tiles.
#pragma once

#include <memory>

#include "backend/cpu/rows/program.h"
#include "engine/batch_statistics.h"
#include "engine/normalization.h"

namespace opsnn::rows {

std::shared_ptr<Program> ProgramFor(const SoftmaxProblem& p);
std::shared_ptr<Program> ProgramFor(const SoftmaxBackwardProblem& p);
std::shared_ptr<Program> ProgramFor(const SoftCrossEntropyProblem& p);
std::shared_ptr<Program> ProgramFor(const CrossEntropyProblem& p);
std::shared_ptr<Program> ProgramFor(const CrossEntropyBackwardProblem& p);
std::shared_ptr<Program> ProgramFor(const LayerNormProblem& p);
std::shared_ptr<Program> ProgramFor(const RmsNormProblem& p);
std::shared_ptr<Program> ProgramFor(const BatchNormProblem& p);
std::shared_ptr<Program> ProgramFor(const BatchStatisticsProblem& p);
std::shared_ptr<Program> ProgramFor(const GroupNormProblem& p);
std::shared_ptr<Program> ProgramFor(const LayerNormBackwardProblem& p);
std::shared_ptr<Program> ProgramFor(const BatchNormBackwardProblem& p);
std::shared_ptr<Program> ProgramFor(const GroupNormBackwardProblem& p);

}  // namespace opsnn::rows
