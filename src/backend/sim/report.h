// A rehearsal's report, as part of an explanation and as trace events.
#pragma once

#include "backend/sim/simulate.h"
#include "core/json.h"
#include "core/trace.h"

namespace opsnn::sim {

void Explain(const Program& program, const Report& report, Json& explanation);

// Adds the slowest core's modelled moves, work and waits, single and double buffered.
void AddToTrace(const Call& call, const HardwareProfile& profile, const Report& report,
                Trace& trace);

}  // namespace opsnn::sim
