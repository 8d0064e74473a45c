#include "engine/pause.h"

#include <thread>

#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class PauseTask final : public CpuTask {
 public:
  PauseTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {}

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    std::this_thread::sleep_for(Lower<PauseProblem>(call).length);
  }

  Description Describe(const Call& /*call*/) const override { return {}; }
};

}  // namespace

std::shared_ptr<Task> PlanPause(const Call& call, const Settings& settings, Device& device) {
  return Plan<PauseTask>(call, settings, device);
}

}  // namespace opsnn::cpu
