// What the library says about itself.
#include <nanobind/nanobind.h>

#include "library.h"
#include "opsnn/report.h"

namespace opsnn::python {
namespace {

template <aclnnStatus (*kDescribe)(const char**)>
const char* Report() {
  const char* json = nullptr;
  Check(kDescribe(&json));
  return json;
}

}  // namespace

void BindReports(nanobind::module_& module) {
  module.def("describe_operators", Report<opsnnDescribeOperators>);
  module.def("describe_runtime", Report<opsnnDescribeRuntime>);
  module.def("report_cpu_call",
             [](const char* name, const char* reason) { Check(opsnnReportCpuCall(name, reason)); });
  // After a KeyboardInterrupt, Python ends by a signal, and the library's own exit handler never
  // runs.
  Py_AtExit([] { opsnnWriteReport(); });
  module.def("set_num_threads", [](int32_t count) { Check(opsnnSetNumThreads(count)); });
  module.def("version", [] {
    int32_t major = 0;
    int32_t minor = 0;
    int32_t patch = 0;
    Check(aclrtGetVersion(&major, &minor, &patch));
    return nanobind::str("{}.{}.{}").format(major, minor, patch);
  });
}

}  // namespace opsnn::python
