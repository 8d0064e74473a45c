#include "definition.h"

#include <nanobind/stl/string.h>

#include <numeric>

namespace opsnn::python {
namespace {

DTypeSet DTypesOf(nb::handle record) {
  DTypeSet dtypes = 0;
  for (const nb::handle name : record.attr("dtypes")) {
    const aclDataType dtype = DTypeNamed(nb::cast<const char*>(name));
    if (dtype != ACL_DT_UNDEFINED) dtypes |= SetOf(dtype);
  }
  return dtypes;
}

}  // namespace

Definition::Definition(nb::handle record)
    : name(nb::cast<std::string>(record.attr("name"))),
      dtypes(DTypesOf(record)),
      promotes(!record.attr("promotion").is_none()),
      mixes_dtypes(nb::cast<bool>(record.attr("mixed_dtypes"))) {
  // In the order of opsnnArgumentKind.
  const nb::tuple kinds =
      nb::make_tuple("tensor", "tensor_list", "scalar", "double", "bool", "int", "int_array",
                     "bool_array", "dtype", "string", "scalar_list");
  nb::list names;
  for (const nb::handle param : record.attr("params")) names.append(param.attr("name"));
  if (names.size() > kMostParameters) throw nb::value_error("expected at most 64 parameters");
  const auto index = [](nb::handle sequence, nb::handle item) {
    return item.is_none() ? Parameter::kNone : nb::cast<int>(sequence.attr("index")(item));
  };
  for (const nb::handle param : record.attr("params")) {
    const auto p = static_cast<int>(parameters.size());
    const nb::object element = param.attr("used_if_element");
    const Parameter& added = parameters.emplace_back(Parameter{
        .name = param.attr("name"),
        .kind = static_cast<opsnnArgumentKind>(index(kinds, param.attr("kind"))),
        .dtypes = DTypesOf(param),
        .choices = nb::tuple(param.attr("choices")),
        .has_elements = param.attr("form").equal(nb::str("elements")),
        .optional = nb::cast<bool>(param.attr("optional")),
        .output = nb::cast<bool>(param.attr("output")),
        .writes = nb::cast<bool>(param.attr("writes")),
        .used_if = index(names, param.attr("used_if")),
        .used_if_element = element.is_none() ? Parameter::kNone : nb::cast<int>(element),
        .written_if = index(names, param.attr("written_if")),
    });
    (added.output ? outputs : inputs).push_back(p);
    if (lead == Parameter::kNone && !added.output && added.has_elements) lead = p;
  }
  binding_order.resize(parameters.size());
  std::iota(binding_order.begin(), binding_order.end(), 0);
  std::ranges::stable_sort(binding_order, {}, [&](int p) {
    const Parameter& param = parameters[p];
    if (param.is_tensor()) return p == lead ? 1 : 3;
    const bool is_scalar = param.kind == OPSNN_SCALAR || param.kind == OPSNN_SCALAR_LIST;
    return is_scalar && param.dtypes == 0 ? 2 : 0;
  });
}

}  // namespace opsnn::python
