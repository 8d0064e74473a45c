#include "graph.h"

#include <string>

namespace opsnn::python {
namespace {

// Of some of a call's tensors: their addresses; and the version of each that is `versioned`, with
// the bytes of each that is `compared`, which must be contiguous.
nb::tuple Fingerprint(const TorchReader& reader, const nb::list& arguments,
                      const std::vector<size_t>& versioned, const std::vector<size_t>& compared) {
  std::vector<void*> addresses;
  addresses.reserve(versioned.size() + compared.size());
  const auto read = [&](nb::handle tensor) {
    ArrayView view{};
    if (const char* obstacle = reader.Export(tensor, view))
      Refuse(PyExc_RuntimeError, "opsnn: a frozen weight {}", obstacle);
    addresses.push_back(view.data);
    return view;
  };
  std::string contents;
  for (const size_t position : versioned) {
    const nb::object tensor = arguments[position];
    read(tensor);
    const int64_t version = reader.VersionOf(tensor);
    contents.append(reinterpret_cast<const char*>(&version), sizeof version);
  }
  Holders storages;
  for (const size_t position : compared) {
    const nb::object tensor = arguments[position];
    const ArrayView view = read(tensor);
    if (const char* obstacle = reader.Hold(tensor, view, storages))
      Refuse(PyExc_RuntimeError, "opsnn: a frozen statistic {}", obstacle);
    const size_t count = std::reduce(view.dims, view.dims + view.rank, 1L, std::multiplies());
    contents.append(static_cast<const char*>(view.data), count * DTypeOf(view.dtype).bits / 8);
  }
  return nb::make_tuple(nb::bytes(addresses.data(), addresses.size() * sizeof(void*)),
                        nb::bytes(contents.data(), contents.size()));
}

}  // namespace

void BindGraph(nb::module_& module) {
  nb::class_<Definition>(module, "Definition").def(nb::init<nb::handle>());
  nb::class_<GraphValue>(module, "GraphValue")
      .def("__init__", [](GraphValue* self, size_t number, int dtype) {
        new (self) GraphValue{number, static_cast<aclDataType>(dtype)};
      });
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("add_value", &Graph::AddValue)
      .def("add_part", &Graph::AddPart)
      .def("add_view", &Graph::AddView)
      .def("add_node", &Graph::AddNode)
      .def("compile", &Graph::Compile)
      .def("run", &Graph::Run)
      .def("explain", &Graph::Explain);
  module.def("fingerprint", &Fingerprint);
}

}  // namespace opsnn::python
