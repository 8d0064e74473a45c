// Explains a call, or runs it under a plan of the user's, on a device of their choice.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <string>

#include "arguments.h"

namespace opsnn::python {
namespace {

using Overrides = std::vector<std::pair<std::string, int64_t>>;

Planned PlanWith(const char* name, const Arguments& arguments, const Overrides& overrides) {
  Planned planned = PlanOperator(name, arguments.all());
  for (const auto& [field, value] : overrides) {
    Check(opsnnOverridePlan(planned.executor.get(), field.c_str(), value));
  }
  return planned;
}

const char* Explain(const char* name, const std::vector<Argument>& given,
                    const Overrides& overrides) {
  const Arguments arguments(given);
  const nb::gil_scoped_release unlocked;
  const char* json = nullptr;
  Check(opsnnExplain(PlanWith(name, arguments, overrides).executor.get(), &json));
  return json;
}

void RunWithPlan(const char* name, const std::vector<Argument>& given, const Overrides& overrides) {
  const Arguments arguments(given);
  const nb::gil_scoped_release unlocked;
  RunPlanned(PlanWith(name, arguments, overrides));
}

}  // namespace

void BindPlans(nb::module_& module) {
  module.def("explain", Explain);
  module.def("run_with_plan", RunWithPlan);
  module.def("create_context", [](const nb::bytes& device) {
    aclrtContext context = nullptr;
    Check(opsnnCreateContext(&context, device.c_str()));
    return context;
  });
  module.def("current_context", [] {
    aclrtContext context = nullptr;
    Check(aclrtGetCurrentContext(&context));
    return context;
  });
  module.def("set_current_context", [](void* context) { Check(aclrtSetCurrentContext(context)); });
  module.def("destroy_context", [](void* context) { Check(aclrtDestroyContext(context)); });
}

}  // namespace opsnn::python
