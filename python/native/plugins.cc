// Loads plug-ins, and evaluates the references that they bring.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <vector>

#include "library.h"
#include "opsnn/plugin.h"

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

using Tensor = nb::ndarray<double, nb::c_contig, nb::device::cpu>;

// A number is a tensor of rank 0.
void RunTensorReference(const char* name, const std::vector<Tensor>& tensors) {
  std::vector<opsnnGiven> params;
  std::vector<double*> data;
  for (const Tensor& tensor : tensors) {
    if (tensor.ndim() > OPSNN_MAX_RANK) throw nb::value_error("expected tensors of rank 0 to 8");
    opsnnGiven& given = params.emplace_back();
    given.number = tensor.ndim() == 0 ? *tensor.data() : 0;
    given.shape.rank = static_cast<int64_t>(tensor.ndim());
    std::copy_n(tensor.shape_ptr(), tensor.ndim(), given.shape.dims);
    data.push_back(tensor.data());
  }
  Check(opsnnRunTensorReference(name, params.data(), data.data(), data.size()));
}

}  // namespace

void BindPlugins(nb::module_& module) {
  module.def("load_plugin", [](const nb::bytes& path) { Check(opsnnLoadPlugin(path.c_str())); });
  module.def("run_reference", RunReference, nb::arg(), nb::arg().noconvert());
  module.def("run_tensor_reference", RunTensorReference, nb::arg(), nb::arg().noconvert());
}

}  // namespace opsnn::python
