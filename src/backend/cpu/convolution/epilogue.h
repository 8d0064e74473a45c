// The program that takes a convolution's finished tiles.
#pragma once

#include "backend/cpu/convolution/image_block.h"
#include "backend/cpu/programs/tile_program.h"
#include "engine/operator.h"

namespace opsnn::cpu {

class ImageEpilogue {
 public:
  struct Tile {
    Region pixels;
    Interval groups, channels;
  };

  ImageEpilogue(const Call& call, const ConvolutionPlan& plan, Isa isa);

  // Where to finish the fp32 sums of a tile: in the program's first output if that may hold them,
  // since the multiplication hides the wait for its memory, and otherwise in `room`.
  ImageBlock PlaceOfSums(const Call& call, const Tile& tile, std::byte* room) const;
  void Run(const Call& call, const Tile& tile, const ImageBlock& sums) const;

  const char* note() const { return program_.note(); }

 private:
  const std::vector<TensorView> images_;  // The program's tensors in six axes. Only strides count.
  const size_t first_output_;
  const int lane_axis_;
  const TileProgram program_;
};

}  // namespace opsnn::cpu
