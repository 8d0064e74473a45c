// torch_npu passes no call the time-out of init_process_group. It gives it to a watchdog, which
// sees a collective only after the call has returned, and ours return when they are complete. So we
// ask the interpreter, through its stable C interface, and change nothing in it.
#include <dlfcn.h>

#include "hccl/time_limits.h"

namespace opsnn::hccl {
namespace {

constexpr const char* kQuestion = R"(
import sys
c10d = sys.modules["torch.distributed.distributed_c10d"]
groups = {f"group_name_{key}".encode(): group for group, key in c10d._world.pg_names.items()}
group = groups[name] if name in groups else c10d._get_default_group()
backend = group._get_backend(sys.modules["torch"].device("npu"))
seconds = backend.options._timeout.total_seconds()
)";

template <class Result, class... Arguments>
Result CallPython(const char* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, function))(arguments...);
}

}  // namespace

std::optional<double> SecondsOfProcessGroup(const std::string& name) {
  if (dlsym(RTLD_DEFAULT, "Py_IsInitialized") == nullptr || !CallPython<int>("Py_IsInitialized")) {
    return std::nullopt;
  }
  constexpr int kStatements = 257;  // Py_file_input
  const int gil = CallPython<int>("PyGILState_Ensure");
  void* scope = CallPython<void*>("PyDict_New");
  void* text = CallPython<void*>("PyBytes_FromString", name.c_str());
  void* code = CallPython<void*>("Py_CompileString", kQuestion, "<libhccl>", kStatements);
  const bool ready = scope != nullptr && text != nullptr && code != nullptr &&
                     CallPython<int>("PyDict_SetItemString", scope, "name", text) == 0;
  void* done = ready ? CallPython<void*>("PyEval_EvalCode", code, scope, scope) : nullptr;
  double seconds = 0;
  if (done != nullptr) {
    void* answer = CallPython<void*>("PyDict_GetItemString", scope, "seconds");
    seconds = CallPython<double>("PyFloat_AsDouble", answer);
  }
  CallPython<void>("PyErr_Clear");
  for (void* object : {done, code, text, scope}) CallPython<void>("Py_DecRef", object);
  CallPython<void>("PyGILState_Release", gil);
  return seconds > 0 ? std::optional(seconds) : std::nullopt;
}

}  // namespace opsnn::hccl
