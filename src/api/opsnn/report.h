// Hands JSON to a C caller.
#pragma once

#include "api/guard.h"
#include "core/json.h"

namespace opsnn {

// Valid until the calling thread's next report.
inline const char* KeepReport(const Json& report) {
  thread_local std::string kept;
  kept = report.text();
  return kept.c_str();
}

}  // namespace opsnn
