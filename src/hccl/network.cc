#include "hccl/network.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <string>

#include "core/error.h"

namespace opsnn::hccl {
namespace {

// Beside this library's own file, to which clients come through links.
std::string ModulePath() {
  Dl_info self{};
  char resolved[PATH_MAX];
  if (dladdr(reinterpret_cast<void*>(&ModulePath), &self) == 0 ||
      realpath(self.dli_fname, resolved) == nullptr) {
    Fail(Fault::kInternal, "cannot find the folder of libhccl.so");
  }
  const std::string_view path = resolved;
  return Concat(path.substr(0, path.rfind('/')), "/libopsnn_hccl_gloo.so");
}

Network* LoadModule() {
#ifdef OPSNN_WITHOUT_GLOO
  Fail(Fault::kUnsupported,
       "not supported: collectives need Gloo, and opsnn was built without it. ",
       "Install it (apt-get install libgloo-dev), and then install opsnn again");
#endif
  // PyTorch exports another version of Gloo under the same names. A module that is opened apart
  // does not see those unless they are global, and then DEEPBIND prefers ours. Sanitizers forbid
  // it.
  const bool sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") != nullptr;
  void* module = dlopen(ModulePath().c_str(), RTLD_NOW | (sanitized ? 0 : RTLD_DEEPBIND));
  void* entry = module != nullptr ? dlsym(module, "opsnnGlooNetwork") : nullptr;
  if (entry == nullptr) {
    Fail(Fault::kUnsupported, "not supported: collectives need Gloo, which did not load (",
         dlerror(), "). Install it: apt-get install libgloo0");
  }
  return reinterpret_cast<decltype(&opsnnGlooNetwork)>(entry)();
}

}  // namespace

Network& TheNetwork() {
  static Network* const network = LoadModule();
  return *network;
}

}  // namespace opsnn::hccl
