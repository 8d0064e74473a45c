// Shows an executor's plan, and lets a user change it.
#include "api/aclnn/executor.h"
#include "api/opsnn/chosen_kernel.h"
#include "api/opsnn/report.h"
#include "compile/describe.h"

using namespace opsnn;

namespace {

// Under the operator's name, where there is one.
template <class Body>
aclnnStatus OnExecutor(std::string_view who, aclOpExecutor* executor, const Body& body) {
  const Executor* found = FindExecutor(executor);
  return Guard(found != nullptr ? found->call.op->name : who, [&] { body(ExecutorOf(executor)); });
}

}  // namespace

aclnnStatus opsnnExplain(aclOpExecutor* executor, const char** json) {
  return OnExecutor(__func__, executor, [&](Executor& planned) {
    Required(json, "json");
    const Call& call = planned.call;
    Json explanation =
        Json::Object()
            .Add("operator", call.op->name)
            .Add("device", NameOf(planned.device->kind()))
            .Add("kernel", planned.selection.kernel->name)
            .Add("declined",
                 Json::Array(planned.selection.declined, [](const Selection::Declined& each) {
                   return Json::Object().Add("kernel", each.kernel).Add("reason", each.reason);
                 }));
    if (planned.device->kind() == DeviceKind::kSim) {
      explanation.Add("on_cpu", DescribeFallbacks(call, *planned.task));
    }
    ExplainTask(call, *planned.task, explanation);
    *json = KeepReport(explanation);
  });
}

aclnnStatus opsnnOverridePlan(aclOpExecutor* executor, const char* field, int64_t value) {
  return OnExecutor(__func__, executor, [&](Executor& planned) {
    const std::string_view name = Required(field, "field");
    // A plug-in has one kernel, and may have a field of that name.
    if (name == "kernel" && planned.call.op->plugin == nullptr) {
      ChooseKernel(planned, value);
    } else {
      planned.task->Override(name, value);
    }
    planned.overridden = true;
  });
}
