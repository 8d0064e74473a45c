// cudaGetDevice answers 0 on a thread that has chosen no GPU, and since CUDA 12 cudaSetDevice
// creates a context, which takes hundreds of megabytes. So the way back is the driver's current
// context. That is also all that the caller can see, since our copy of the runtime is linked
// statically.
#include "backend/cuda/on_gpu.h"

#include "backend/cuda/status.h"
#include "core/fork.h"

namespace opsnn::cuda {
namespace {

template <class Function>
void Load(Function*& function, const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  Check(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, nullptr), name);
#else
  Check(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, nullptr), name);
#endif
  if (address == nullptr) Fail(Fault::kNoSuchDevice, "cuda needs a driver that has ", name);
  function = reinterpret_cast<Function*>(address);
}

// Looked up, since linking the driver would keep the library from loading where there is none.
// Each returns 0 for success.
struct Driver {
  Driver() {
    Load(current_context, "cuCtxGetCurrent");
    Load(set_context, "cuCtxSetCurrent");
  }

  int (*current_context)(void** context);
  int (*set_context)(void* context);
};

constinit Lazy<Driver> driver;

}  // namespace

void LoadDriverFunctions() { driver.Get(); }

OnGpu::OnGpu(int id, std::nothrow_t) noexcept {
  driver.Get().current_context(&previous_context_);
  // To the caller, no context and GPU 0's mean the same.
  int current = 0;
  if ((previous_context_ != nullptr || id == 0) && cudaGetDevice(&current) == cudaSuccess &&
      current == id) {
    return;
  }
  failure_ = cudaSetDevice(id);
  changed_ = failure_ == cudaSuccess;
}

OnGpu::OnGpu(int id) : OnGpu(id, std::nothrow) {
  Check(static_cast<cudaError_t>(failure_), "cudaSetDevice");
}

OnGpu::~OnGpu() {
  if (changed_) driver.Get().set_context(previous_context_);
}

}  // namespace opsnn::cuda
