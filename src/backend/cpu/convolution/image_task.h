// For kernels that need whole images in one dtype and layout.
#pragma once

#include "backend/cpu/convolution/planes.h"
#include "backend/cpu/task.h"

namespace opsnn::cpu {

class ImageTask : public CpuTask {
 protected:
  // Where a kernel finds an operand: in the tensor itself, or in a dense stand-in.
  struct Staging {
    int64_t at = -1;  // In the workspace.
    DType dtype = kFloat32;
    bool channels_last = false;

    ImageBlock Of(const ImageBlock& block, std::byte* scratch) const {
      return at < 0 ? block : block.Dense(scratch + at, dtype, channels_last);
    }
  };

  using CpuTask::CpuTask;

  // Takes room for a stand-in, unless the block is dense in this dtype and layout. It is not empty.
  Staging Stage(const ImageBlock& block, DType dtype, bool channels_last);
  // Returns the offset of new room in the workspace.
  int64_t TakeRoom(int64_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + RoundUp(bytes, kCacheLine));
  }

  // The operand, in its stand-in if it has one.
  ImageBlock Fetch(const Staging& staging, const ImageBlock& block, std::byte* scratch) const;
  // In a parallel region of its own, unless the two are the same.
  void Copy(const ImageBlock& to, const ImageBlock& from) const;
  void Clear(const ImageBlock& block) const;
};

}  // namespace opsnn::cpu
