// What binding needs to know of an operator, copied from its record in opsnn/_definitions.py.
#pragma once

#include <string>
#include <vector>

#include "array_view.h"

namespace opsnn::python {

// A bit for each aclDataType.
using DTypeSet = uint32_t;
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
  bool optional, output, writes;
  int used_if, used_if_element, written_if;
};

struct Definition {
  static constexpr size_t kMostParameters = 64;

  explicit Definition(nb::handle record);

  std::string name;
  DTypeSet dtypes;
  bool promotes, mixes_dtypes;
  std::vector<Parameter> parameters;
  std::vector<int> inputs, outputs;
  int lead = Parameter::kNone;  // The first input with elements, whose dtype the numbers follow.
  // Attributes say which tensors are written, so they come first, save those that follow the lead.
  std::vector<int> binding_order;
};

}  // namespace opsnn::python
