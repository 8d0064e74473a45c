// Sends each element of a block to the pixel of its own plane that an index names.
#pragma once

#include "backend/cpu/convolution/image_block.h"

namespace opsnn::cpu {

// Pixels are cleared just before the indices reach them, so each line is written while it is in the
// cache. Elements go in the order of their positions, and a negative index is passed over.
class IndexScatter {
 public:
  // `planes` are those of one image, and have even pixels.
  IndexScatter(const BlockCopier& copier, const ImageBlock& planes);

  // In both, `from` has the planes' dtype. This is for fp32 and float64.
  void Add(const ImageBlock& from, const ImageBlock& indices);
  // For any float. Returns whether it wrote over anything but +0.
  bool Put(const ImageBlock& from, const ImageBlock& indices);
  // Clears the pixels that no index has reached.
  void Finish() { ClearUpTo(to_.sizes[3]); }

 private:
  template <class T>
  bool Scatter(const ImageBlock& from, const ImageBlock& indices);
  void ClearUpTo(int64_t end);

  const BlockCopier& copier_;
  ImageBlock to_;  // With all the pixels in one row.
  int64_t cleared_ = 0;
};

}  // namespace opsnn::cpu
