// The program that takes a convolution's finished tiles.
#pragma once

#include "backend/cpu/convolution/finish.h"
#include "backend/cpu/programs/tile_program.h"
#include "engine/operator.h"

namespace opsnn::cpu {

struct OutputTile {
  Region pixels;
  Interval groups, channels;
};

class ImageEpilogue {
 public:
  ImageEpilogue(const Call& call, const ConvolutionPlan& plan, const Settings& settings);

  // How many units from this one on it takes together: neighbouring panels of one tile of pixels,
  // since a single panel of a channels-last image is a short piece of each pixel.
  int64_t UnitsFrom(const Call& call, int64_t unit) const;

  // How many panels the `room` below must hold.
  int64_t room_panels() const { return room_panels_; }

  // Where to finish the fp32 sums of a tile: in the program's first output, or else in `room`.
  ImageBlock PlaceOfSums(const Call& call, const OutputTile& tile, std::byte* room) const;
  void Run(const Call& call, const OutputTile& tile, const ImageBlock& sums) const;

  // The same program for the loops to apply themselves, if it is simple enough.
  const std::optional<FinishProgram>& finish() const { return finish_; }
  // The first output. It has data if there is a call.
  ImageBlock Output(const Call* call) const;

  const char* note() const { return program_.note(); }

 private:
  const std::vector<TensorView> images_;  // The program's tensors in six axes. Only strides count.
  const size_t first_output_;
  const int lane_axis_;
  const TileProgram program_;
  const std::optional<FinishProgram> finish_;
  int64_t panels_in_row_, most_panels_, room_panels_;
};

}  // namespace opsnn::cpu
