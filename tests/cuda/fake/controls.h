// How tests steer and watch the fake CUDA runtime.
#pragma once

#include <cstdint>

#include "cuda_runtime_api.h"

extern "C" {

// From now on any address is GPU 0's, and work runs at once. For tensors made by NumPy or PyTorch.
void fakeTreatHostAsDevice();

// Makes a range of the test's own memory GPU 0's, until it is passed with a size of 0.
void fakeLend(void* memory, size_t bytes);

// The next call of this function fails.
void fakeFailNext(const char* function, cudaError_t error);

// Unless it is 0, only so many blocks at the end of each grid are run.
void fakeRunLastBlocks(uint32_t count);

int64_t fakeLaunchCount();

// A GPU's compute capability, times ten. It is 90 until then.
void fakeSetCapability(int device, int capability);

// Whether anything has made this GPU's context, and the GPU whose context is current, or -1.
bool fakeHasContext(int device);
int fakeCurrentContext();

// While a stream is captured its work is kept and not run, and nothing may wait or allocate.
void fakeBeginCapture(cudaStream_t stream);
void fakeEndCapture();
void fakeReplay(cudaStream_t stream);
}
