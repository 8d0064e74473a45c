// What binding needs to know of an operator, copied from its record in opsnn/_definitions.py.
#pragma once

#include <numeric>
#include <string>

#include "array_view.h"

namespace opsnn::python {

// A bit for each aclDataType.
using DTypeSet = uint64_t;
constexpr DTypeSet SetOf(aclDataType dtype) { return DTypeSet{1} << dtype; }

struct Parameter {
  static constexpr int kNone = -1;

  bool is_tensor() const { return kind == OPSNN_TENSOR || kind == OPSNN_TENSOR_LIST; }
  bool is_list() const {
    return kind == OPSNN_TENSOR_LIST || kind == OPSNN_SCALAR_LIST || kind == OPSNN_INT_ARRAY ||
           kind == OPSNN_BOOL_ARRAY;
  }
  bool may_be_absent() const {
    return (optional || output) && kind != OPSNN_DOUBLE && kind != OPSNN_INT && kind != OPSNN_BOOL;
  }

  nb::object name;
  opsnnArgumentKind kind;
  DTypeSet dtypes;  // Empty: the operator's.
  nb::tuple choices;
  bool has_elements;  // Unlike a tensor that holds a number.
  bool optional, output, writes, sized_by_data;
  int used_if, used_if_element, written_if;
};

struct Definition {
  static constexpr size_t kMostParameters = 64;

  explicit Definition(nb::handle record);

  std::string name;
  DTypeSet dtypes;
  bool promotes, mixes_dtypes, takes_complex;
  std::vector<Parameter> parameters;
  std::vector<int> inputs, outputs;
  bool regroups = false;        // Its list of results need not be as long as the lead.
  int lead = Parameter::kNone;  // The first input with elements, whose dtype the numbers follow.
  // Attributes say which tensors are written, so they come first, save those that follow the lead.
  std::vector<int> binding_order;
};

inline DTypeSet DTypesOf(nb::handle record, const char* field = "dtypes") {
  DTypeSet dtypes = 0;
  for (const nb::handle name : record.attr(field)) {
    const aclDataType dtype = DTypeNamed(nb::cast<const char*>(name));
    if (dtype != ACL_DT_UNDEFINED) dtypes |= SetOf(dtype);
  }
  return dtypes;
}

inline Definition::Definition(nb::handle record)
    : name(nb::cast<const char*>(record.attr("name"))),
      dtypes(DTypesOf(record)),
      promotes(!record.attr("promotion").is_none()),
      mixes_dtypes(nb::cast<bool>(record.attr("mixed_dtypes"))),
      takes_complex((DTypesOf(record, "extra_dtypes") & SetOf(ACL_COMPLEX64)) != 0) {
  // In the order of opsnnArgumentKind.
  const nb::tuple kinds =
      nb::make_tuple("tensor", "tensor_list", "scalar", "double", "bool", "int", "int_array",
                     "bool_array", "dtype", "string", "scalar_list");
  regroups = record.attr("engine").equal(nb::str("grouped_product"));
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
        .sized_by_data = nb::cast<bool>(param.attr("sized_by_data")),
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
