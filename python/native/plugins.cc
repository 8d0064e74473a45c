// Loads plug-ins, and evaluates the references that they bring.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "library.h"

namespace nb = nanobind;

namespace opsnn::python {
namespace {

using Column = nb::ndarray<double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void RunReference(const char* name, const std::vector<Column>& columns) {
  const size_t length = columns.empty() ? 0 : columns[0].size();
  std::vector<double*> data;
  for (const Column& column : columns) {
    if (column.size() != length) throw nb::value_error("expected columns of one length");
    data.push_back(column.data());
  }
  Check(opsnnRunReference(name, data.data(), data.size(), static_cast<int64_t>(length)));
}

}  // namespace

void BindPlugins(nb::module_& module) {
  module.def("load_plugin", [](const nb::bytes& path) { Check(opsnnLoadPlugin(path.c_str())); });
  module.def("run_reference", RunReference, nb::arg(), nb::arg().noconvert());
}

}  // namespace opsnn::python
