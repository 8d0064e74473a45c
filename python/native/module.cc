// opsnn._native. Its stub is python/opsnn/_native.pyi.
#include <nanobind/nanobind.h>

namespace opsnn::python {

void BindReports(nanobind::module_& module);

}  // namespace opsnn::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace opsnn::python;
  BindReports(module);
}
