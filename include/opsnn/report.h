/* The page about a whole program on sim, which OPSNN_REPORT names; see docs/reports.md. Without
 * that variable, these functions do nothing. */
#ifndef OPSNN_REPORT_H_
#define OPSNN_REPORT_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the page now, with all that has run so far. So do aclFinalize and the program's end. */
aclnnStatus opsnnWriteReport(void);

/* Lists a call that the program made on the CPU by itself, with the reason. */
aclnnStatus opsnnReportCpuCall(const char* name, const char* reason);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_REPORT_H_ */
