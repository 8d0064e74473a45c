#include "opsnn/movement_helpers.h"

#include "api/aclnn/entry.h"
#include "api/aclnn/executor.h"
#include "engine/pause.h"
#include "ops/catalog.h"

namespace opsnn {
namespace {

// It has no tensors and no result, and so is in no table.
struct Sleep {
  static constexpr auto kParams = Params(IntArray("cycles", ""));
  static constexpr Definition kDefinition = {.name = "Sleep"};

  static void Infer(auto& a) {
    a.ExpectLength("cycles", 1, 1);
    a.ExpectRange("cycles", 0);
  }
  static PauseProblem Lower(const auto& a) {
    return {std::chrono::nanoseconds(a.integers("cycles")[0])};
  }
};

}  // namespace
}  // namespace opsnn

using namespace opsnn;

aclnnStatus aclnnSleepGetWorkspaceSize(const aclIntArray* cycles, uint64_t* workspaceSize,
                                       aclOpExecutor** executor) {
  const opsnnArgument arguments[] = {ToArgument(cycles)};
  return PlanCall(ops::kOperator<Sleep>, arguments, workspaceSize, executor);
}

aclnnStatus aclnnSleep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream) {
  return RunCall(ops::kOperator<Sleep>, workspace, workspaceSize, executor, stream);
}
