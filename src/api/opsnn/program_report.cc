// The functions of opsnn/report.h.
#include "api/guard.h"
#include "backend/sim/ledger/ledger.h"
#include "opsnn/report.h"

using namespace opsnn;

aclnnStatus opsnnWriteReport() { return Guard(__func__, sim::Ledger::WriteAll); }

aclnnStatus opsnnReportCpuCall(const char* name, const char* reason) {
  return Guard(__func__, [&] {
    Required(name, "name");
    Required(reason, "reason");
    if (sim::Ledger* ledger = sim::Ledger::Of(CurrentSettings())) ledger->AddOutside(name, reason);
  });
}
