#include "backend/cpu/convolution/epilogue.h"

#include "engine/convolution.h"
#include "engine/fused.h"

namespace opsnn::cpu {
namespace {

std::vector<TensorView> ImagesOf(const Call& call, int64_t groups) {
  std::vector<TensorView> images;
  for (TensorView view : ProgramTensors(call)) {
    view.base = nullptr;
    images.push_back(AsImages(view, groups));
  }
  return images;
}

// Of the axes that a tile extends along, the one that is fastest in the output.
int LaneAxisOf(const TensorView& output, const ConvolutionPlan& plan) {
  const auto distance = [&](int axis) {
    const int64_t extent = axis < 4 ? plan.pixels.steps[axis] : plan.panels.steps[axis - 2];
    return extent > 1 ? std::abs(output.strides[axis]) : INT64_MAX;
  };
  return std::ranges::min({0, 1, 2, 3, ImageBlock::kGroups, ImageBlock::kChannels}, {}, distance);
}

}  // namespace

ImageEpilogue::ImageEpilogue(const Call& call, const ConvolutionPlan& plan, Isa isa)
    : images_(ImagesOf(call, plan.panels.sizes[2])),
      first_output_(images_.size() - call.op->program->outputs.size()),
      lane_axis_(LaneAxisOf(images_[first_output_], plan)),
      program_(*call.op->program, TileProgram::Role::kEpilogue, images_, {}, {&lane_axis_, 1},
               isa) {}

ImageBlock ImageEpilogue::PlaceOfSums(const Call& call, const Tile& tile, std::byte* room) const {
  const std::span<const TensorView> tensors = ProgramTensors(call);
  ImageBlock output = ImageBlock::Of(images_[first_output_]);
  output.data = tensors[first_output_].data();
  const bool holds_sums = output.dtype == kFloat32 && output.strides[lane_axis_] == 1 &&
                          std::ranges::count(tensors, output.data, &TensorView::data) == 1;
  output = output.Part(tile.pixels, tile.groups, tile.channels);
  return holds_sums ? output : output.Packed(room, kFloat32, lane_axis_);
}

void ImageEpilogue::Run(const Call& call, const Tile& tile, const ImageBlock& sums) const {
  const Region& pixels = tile.pixels;
  const Interval box[] = {pixels[0], pixels[1], pixels[2], pixels[3], tile.groups, tile.channels};
  program_.Run(ProgramTensors(call), box, sums.data, sums.strides);
}

}  // namespace opsnn::cpu
