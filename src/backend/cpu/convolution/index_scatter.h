// Sends each element of a block to the pixel of its own plane that an index names.
#pragma once

#include "backend/cpu/convolution/image_block.h"

namespace opsnn::cpu {

// In both, `to` has even pixels and the dtype of `from`. Elements go in the order of their
// positions, and a negative index is passed over.

// For fp32 and float64.
void AddAtIndices(const ImageBlock& to, const ImageBlock& from, const ImageBlock& indices);

// For any float. Returns whether it wrote over anything but +0.
bool PutAtIndices(const ImageBlock& to, const ImageBlock& from, const ImageBlock& indices);

}  // namespace opsnn::cpu
