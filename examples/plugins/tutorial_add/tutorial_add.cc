// Registers the operator, and gives it C entry points of its own.
#include "tutorial_add.h"

#include "add.hpp"

using namespace tutorial;

OPSNN_PLUGIN {
  AddKernel(DefineAdd("TutorialAdd", "Adds two tensors."), TileAdd, RunTiles<AddStages>,
            AddReference);
}

aclnnStatus tutorialAddGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclTensor* z,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return GetWorkspaceSize("TutorialAdd", workspaceSize, executor, x, y, z);
}

aclnnStatus tutorialAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return opsnnRun(workspace, workspaceSize, executor, stream);
}
