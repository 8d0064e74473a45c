// Shows an executor's plan, and lets a user change it.
#include "api/aclnn/executor.h"
#include "api/opsnn/report.h"
#include "engine/streams.h"

using namespace opsnn;

namespace {

// Under the operator's name, where there is one.
template <class Body>
aclnnStatus OnExecutor(std::string_view who, aclOpExecutor* executor, const Body& body) {
  const Executor* found = FindExecutor(executor);
  return Guard(found != nullptr ? found->call.op->name : who, [&] { body(ExecutorOf(executor)); });
}

// What any kernel must read and write.
int64_t BytesMoved(const Call& call) {
  double bytes = 0;
  const ParamSorts& sorts = call.op->sorts;
  for (const int p : ParamsIn(sorts.streamed & call.used)) {
    for (const TensorView& tensor : call.tensors_of(p)) {
      double elements = 1;
      for (int axis = 0; axis < tensor.rank; ++axis) {
        if (tensor.strides[axis] != 0 || tensor.size == 0) elements *= tensor.dims[axis];
      }
      bytes += elements * SizeOf(tensor.dtype) * (call.param(p).reads && call.writes(p) ? 2 : 1);
    }
  }
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

}  // namespace

aclnnStatus opsnnExplain(aclOpExecutor* executor, const char** json) {
  return OnExecutor(__func__, executor, [&](Executor& planned) {
    Required(json, "json");
    const Call& call = planned.call;
    const double flops = FlopsOf(call, *planned.task);
    Json explanation =
        Json::Object()
            .Add("operator", call.op->name)
            .Add("device", NameOf(planned.device->kind()))
            .Add("kernel", planned.selection.kernel->name)
            .Add("declined",
                 Json::Array(
                     planned.selection.declined,
                     [](const Selection::Declined& each) {
                       return Json::Object().Add("kernel", each.kernel).Add("reason", each.reason);
                     }))
            .Add("elements", ElementCount(call))
            .Add("bytes", BytesMoved(call))
            .Add("flops", static_cast<int64_t>(std::min(flops, 0x1p62)));
    planned.task->Explain(call, explanation);
    *json = KeepReport(explanation);
  });
}

aclnnStatus opsnnOverridePlan(aclOpExecutor* executor, const char* field, int64_t value) {
  return OnExecutor(__func__, executor, [&](Executor& planned) {
    planned.task->Override(Required(field, "field"), value);
    planned.overridden = true;
  });
}
