// What stands in for the CUDA back end. The definitions are weak, so that linking the back end with
// the same portable objects replaces them.
#include "backend/cuda/device.h"
#include "registry/families.h"

namespace opsnn {
namespace {

[[noreturn]] void FailAsNotBuilt() {
  Fail(Fault::kUnsupported, "this build has no cuda device: configure it with -DOPSNN_CUDA=ON");
}

}  // namespace

[[gnu::weak]] extern constinit const Family families::kCuda = {"cuda"};
[[gnu::weak]] bool cuda::IsBuilt() { return false; }
[[gnu::weak]] int cuda::GpuCount() { FailAsNotBuilt(); }
[[gnu::weak]] cuda::Gpu& cuda::GpuAt(int /*id*/) { FailAsNotBuilt(); }

}  // namespace opsnn
