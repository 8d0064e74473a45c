// opsnn._native. Its stub is python/opsnn/_native.pyi.
#include <nanobind/nanobind.h>

namespace opsnn::python {

void BindCall(nanobind::module_& module);
void BindCudaStep(nanobind::module_& module);
void BindGraph(nanobind::module_& module);
void BindLimits(nanobind::module_& module);
void BindOptim(nanobind::module_& module);
void BindOptimLists(nanobind::module_& module);
void BindPlans(nanobind::module_& module);
void BindPlugins(nanobind::module_& module);
void BindReports(nanobind::module_& module);
void BindRoute(nanobind::module_& module);
void BindSignals(nanobind::module_& module);

}  // namespace opsnn::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace opsnn::python;
  // Torch keeps optimizer classes and custom operators alive past the interpreter's end.
  nanobind::set_leak_warnings(false);
  BindCall(module);
  BindCudaStep(module);
  BindGraph(module);
  BindLimits(module);
  BindOptim(module);
  BindOptimLists(module);
  BindPlans(module);
  BindPlugins(module);
  BindReports(module);
  BindRoute(module);
  BindSignals(module);
}
