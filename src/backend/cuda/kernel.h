// Turns a body into a kernel. A body is a struct with
//
//   Arguments                        plain data, passed by value;
//   Run(arguments, thread)           what one thread does; or, if threads must work together,
//   Shared, kPhases                  their shared memory, and how many times they meet,
//   Run(arguments, thread, phase, shared).
//
// A block finishes one phase before it starts the next. Bodies use no CUDA built-in for indices or
// barriers, so any C++ compiler can build them, and tests can run whole grids on the host.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/host_device.h"

#ifdef __CUDACC__
#define OPSNN_UNROLL _Pragma("unroll")
#define OPSNN_ROLLED _Pragma("unroll 1")
#define OPSNN_OUT_OF_LINE __noinline__
#else
#define OPSNN_UNROLL
#define OPSNN_ROLLED
#define OPSNN_OUT_OF_LINE [[gnu::noinline]]
#endif

namespace opsnn::cuda {

inline constexpr int kBlockThreads = 256;

// What every version of CUDA lets a kernel take. Whole lists travel as arguments, so a launch needs
// no copy, and a CUDA graph that captures it owns all it needs.
inline constexpr size_t kMaxArgumentBytes = 4096;

struct Thread {
  uint32_t block;
  uint32_t index;
};

// What cudaLaunchKernel takes.
using KernelEntry = const void*;

#ifdef __CUDACC__

// A body may ask that so many blocks fit on a multiprocessor. 0 leaves it to the compiler.
template <class Body>
inline constexpr int kLeastBlocksOf = 0;

template <class Body>
requires requires { Body::kLeastBlocks; }
inline constexpr int kLeastBlocksOf<Body> = Body::kLeastBlocks;

template <class Body>
__global__ void __launch_bounds__(kBlockThreads, kLeastBlocksOf<Body>)
    Kernel(const __grid_constant__ typename Body::Arguments arguments) {
  static_assert(sizeof arguments <= kMaxArgumentBytes);
  const Thread thread{blockIdx.x, threadIdx.x};
  if constexpr (requires { Body::kPhases; }) {
    __shared__ typename Body::Shared shared;
#pragma unroll
    for (int phase = 0; phase < Body::kPhases; ++phase) {
      if (phase > 0) __syncthreads();
      Body::Run(arguments, thread, phase, shared);
    }
  } else {
    Body::Run(arguments, thread);
  }
}

template <class Body>
KernelEntry EntryOf() {
  return reinterpret_cast<KernelEntry>(&Kernel<Body>);
}

#else

// The entry of a kernel that was compiled for the host.
struct HostKernel {
  size_t argument_bytes;
  size_t shared_bytes;
  int phases;
  void (*run)(const void* arguments, Thread thread, int phase, void* shared);
};

template <class Body>
KernelEntry EntryOf() {
  using Arguments = typename Body::Arguments;
  static_assert(sizeof(Arguments) <= kMaxArgumentBytes);
  if constexpr (requires { Body::kPhases; }) {
    using Shared = typename Body::Shared;
    static constexpr HostKernel kKernel{
        sizeof(Arguments), sizeof(Shared), Body::kPhases,
        [](const void* arguments, Thread thread, int phase, void* shared) {
          Body::Run(*static_cast<const Arguments*>(arguments), thread, phase,
                    *static_cast<Shared*>(shared));
        }};
    return &kKernel;
  } else {
    static constexpr HostKernel kKernel{
        sizeof(Arguments), 0, 1, [](const void* arguments, Thread thread, int, void*) {
          Body::Run(*static_cast<const Arguments*>(arguments), thread);
        }};
    return &kKernel;
  }
}

#endif

}  // namespace opsnn::cuda
