// Changes which Python function handles a signal, and nothing else.
#include <nanobind/nanobind.h>

#include <csignal>

namespace nb = nanobind;

namespace opsnn::python {

void BindSignals(nb::module_& module) {
  // signal.signal also installs the interpreter's own C handler, which would displace one that
  // faulthandler or a native library has put in front of it.
  const nb::handle set = nb::object(nb::module_::import_("_signal").attr("signal")).release();
  module.def("set_python_handler", [set](int number, nb::handle handler) {
    struct sigaction before {};
    sigaction(number, nullptr, &before);
    set(number, handler);
    sigaction(number, &before, nullptr);
  });
}

}  // namespace opsnn::python
