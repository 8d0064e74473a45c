#include "core/client.h"

#include <link.h>

#include <string_view>

#include "core/fork.h"

namespace opsnn {

bool TorchNpuIsLoaded() {
  const auto is_it = [](dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
    return static_cast<int>(std::string_view(object->dlpi_name).ends_with("/libtorch_npu.so"));
  };
  // A child that was forked during the walk would find the loader's lock held for ever.
  const std::lock_guard lock(TableMutex());
  return dl_iterate_phdr(is_it, nullptr) != 0;
}

}  // namespace opsnn
