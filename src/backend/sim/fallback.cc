#include "backend/sim/fallback.h"

#include "backend/sim/ledger/ledger.h"

namespace opsnn::sim {

void FallbackTask::Run(const Call& call, void* workspace) {
  if (Ledger* ledger = Ledger::Of(settings_)) ledger->AddOnCpu(call, label, reason_);
  on_cpu_->Run(call, workspace);
  if (const auto* sized = dynamic_cast<const SizedResults*>(on_cpu_.get())) {
    SizedResults::operator=(*sized);
  }
}

void FallbackTask::Explain(const Call& call, Json& explanation) {
  on_cpu_->Explain(call, explanation);
}

void FallbackTask::Override(std::string_view field, int64_t /*value*/) {
  Refuse(field, ": expected a call that is simulated, given one that runs on the CPU: ", reason_);
}

}  // namespace opsnn::sim
