// Marks a function that formulas run, so that nvcc compiles it for the GPU too, and reports any
// callee that lacks the mark. constexpr is no substitute: where a constexpr function calls one that
// is for the host alone, nvcc drops the code without a word.
#pragma once

#ifdef __CUDACC__
#define OPSNN_HOST_DEVICE __host__ __device__
#else
#define OPSNN_HOST_DEVICE
#endif
