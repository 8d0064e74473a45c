#include "graph.h"

namespace opsnn::python {

void BindGraph(nb::module_& module) {
  nb::class_<Definition>(module, "Definition").def(nb::init<nb::handle>());
  nb::class_<GraphValue>(module, "GraphValue")
      .def("__init__", [](GraphValue* self, size_t number, int dtype) {
        new (self) GraphValue{number, static_cast<aclDataType>(dtype)};
      });
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("add_value", &Graph::AddValue)
      .def("add_view", &Graph::AddView)
      .def("add_node", &Graph::AddNode)
      .def("compile", &Graph::Compile)
      .def("run", &Graph::Run)
      .def("explain", &Graph::Explain);
}

}  // namespace opsnn::python
