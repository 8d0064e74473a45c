// Infers or explains a call, or runs it under a plan of the user's, on a device of their choice.
#include <nanobind/stl/vector.h>

#include "call_plan.h"

namespace opsnn::python {
namespace {

void Override(const CallPlan& plan, const nb::dict& overrides) {
  for (const auto [field, value] : overrides) {
    Check(opsnnOverridePlan(plan.executor(), nb::cast<const char*>(field), ToInteger(value)));
  }
}

// A call whose values are given by parameter name.
struct NamedCall {
  NamedCall(nb::handle record, const nb::dict& by_name)
      : op(record), values(InOrder(op, by_name)), binder(op, ItemsOf(values)) {}

  static nb::tuple InOrder(const Definition& op, const nb::dict& by_name) {
    nb::list values;
    for (const Parameter& param : op.parameters) values.append(by_name[param.name]);
    return nb::tuple(values);
  }

  CallPlan Plan(const nb::dict& overrides) const {
    CallPlan plan(binder);
    Override(plan, overrides);
    return plan;
  }

  Definition op;
  nb::tuple values;
  Binder binder;
};

nb::dict Infer(nb::handle record, const nb::dict& values) {
  const NamedCall call(record, values);
  const std::vector<WithoutData> tensors = Arguments(call.binder).inferred();
  auto next = tensors.begin();
  nb::dict outputs;
  for (const int p : call.op.outputs) {
    if (!call.binder.is_made(p)) continue;
    outputs[call.op.parameters[p].name] = ListOf(call.binder.count_of(p), [&](size_t) {
      const auto& [dtype, shape] = *next++;
      return nb::make_tuple(DTypeOf(dtype).name, shape);
    });
  }
  return outputs;
}

// A call that is planned once, to be explained under many plans. Each override stays.
struct PlannedCall {
  PlannedCall(nb::handle record, const nb::dict& values, const nb::dict& overrides)
      : call(record, values), plan(call.Plan(overrides)) {}

  const char* Explain(const nb::dict& overrides) const {
    Override(plan, overrides);
    const nb::gil_scoped_release unlocked;
    const char* json = nullptr;
    Check(opsnnExplain(plan.executor(), &json));
    return json;
  }

  NamedCall call;
  CallPlan plan;
};

void RunWithPlan(nb::handle record, const nb::dict& values, const nb::dict& plan) {
  NamedCall call(record, values);
  call.Plan(plan).Run(call.binder);
}

nb::object ValueOf(const StoredNumber& stored, nb::handle number) {
  return IsFloat(stored.dtype) ? nb::float_(stored.value) : nb::borrow(number);
}

nb::object NearestAccepted(nb::handle record, size_t p, nb::handle value, nb::handle lead) {
  const Definition op(record);
  const nb::object number = ToNumber(value);
  return ValueOf(Nearest(number, BestDType(op, op.parameters.at(p), number, ToDType(lead))),
                 number);
}

}  // namespace

void BindPlans(nb::module_& module) {
  nb::class_<WithoutData>(module, "WithoutData")
      .def("__init__", [](WithoutData* self, std::vector<int64_t> shape, nb::handle dtype) {
        new (self) WithoutData{ToDType(dtype), std::move(shape)};
      });
  module.def("infer", Infer);
  nb::class_<PlannedCall>(module, "PlannedCall")
      .def(nb::init<nb::handle, const nb::dict&, const nb::dict&>())
      .def("explain", &PlannedCall::Explain);
  module.def("explain", [](nb::handle record, const nb::dict& values, const nb::dict& plan) {
    return PlannedCall(record, values, plan).Explain(nb::dict());
  });
  module.def("run_with_plan", RunWithPlan);
  module.def("nearest_accepted", NearestAccepted);
  module.def("coefficient", [](nb::handle value, nb::handle dtype) {
    const nb::object number = ToNumber(value);
    return ValueOf(Coefficient(number, ToDType(dtype)), number);
  });
  module.def("create_context", [](const nb::bytes& device) {
    aclrtContext context = nullptr;
    Check(opsnnCreateContext(&context, device.c_str()));
    return context;
  });
  module.def("current_context", CurrentContext);
  module.def("set_current_context", [](void* context) { Check(aclrtSetCurrentContext(context)); });
  module.def("destroy_context", [](void* context) { Check(aclrtDestroyContext(context)); });
}

}  // namespace opsnn::python
