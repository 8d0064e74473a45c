// opsnn._native. Its stub is python/opsnn/_native.pyi.
#include <nanobind/nanobind.h>

namespace opsnn::python {

void BindCall(nanobind::module_& module);
void BindCudaStep(nanobind::module_& module);
void BindLimits(nanobind::module_& module);
void BindOptim(nanobind::module_& module);
void BindPlans(nanobind::module_& module);
void BindPlugins(nanobind::module_& module);
void BindReports(nanobind::module_& module);
void BindSignals(nanobind::module_& module);

}  // namespace opsnn::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace opsnn::python;
  BindCall(module);
  BindCudaStep(module);
  BindLimits(module);
  BindOptim(module);
  BindPlans(module);
  BindPlugins(module);
  BindReports(module);
  BindSignals(module);
}
