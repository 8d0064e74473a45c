#include "backend/cpu/convolution/epilogue.h"

#include "engine/convolution.h"
#include "engine/fused.h"

namespace opsnn::cpu {
namespace {

// The most sums that wait for the program. Planes have long rows anyway, and stay in L2. Pixels are
// better whole than near: with a quarter of this, a residual from memory took 1.2 times as long.
constexpr int64_t kPlanarElements = 32 << 10, kChannelsLastElements = 256 << 10;
// A panel of so many lanes need not wait for its neighbours.
constexpr int64_t kWideEnough = 32;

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
  int best = 0;
  for (int axis = 1; axis < ImageBlock::kRank; ++axis) {
    if (distance(axis) < distance(best)) best = axis;
  }
  return best;
}

}  // namespace

ImageEpilogue::ImageEpilogue(const Call& call, const ConvolutionPlan& plan,
                             const Settings& settings)
    : images_(ImagesOf(call, plan.panels.sizes[2])),
      first_output_(images_.size() - call.op->program->outputs.size()),
      lane_axis_(LaneAxisOf(images_[first_output_], plan)),
      program_(*call.op->program, TileProgram::Role::kEpilogue, images_, {}, {&lane_axis_, 1},
               settings),
      finish_(FinishProgram::Match(*call.op->program, images_)) {
  const BlockGrid& panels = plan.panels;
  const int axis = panels.CountAlong(3) > 1 ? 3 : 2;
  const bool alone = plan.band > 1 || panels.steps[axis] >= kWideEnough;
  panels_in_row_ = alone ? 1 : panels.CountAlong(axis);
  const int64_t elements =
      lane_axis_ < ImageBlock::kGroups ? kPlanarElements : kChannelsLastElements;
  most_panels_ = std::clamp<int64_t>(elements / plan.output_elements, 1, panels_in_row_);
  room_panels_ = program_.OutputForSums(ProgramTensors(call)) != nullptr ? 1 : most_panels_;
}

int64_t ImageEpilogue::UnitsFrom(const Call& call, int64_t unit) const {
  const bool in_output = program_.OutputForSums(ProgramTensors(call)) != nullptr;
  return std::min(in_output ? most_panels_ : room_panels_, panels_in_row_ - unit % panels_in_row_);
}

ImageBlock ImageEpilogue::Output(const Call* call) const {
  ImageBlock output = ImageBlock::Of(images_[first_output_]);
  if (call != nullptr) output.data = ProgramTensors(*call)[first_output_].data();
  return output;
}

ImageBlock ImageEpilogue::PlaceOfSums(const Call& call, const OutputTile& tile,
                                      std::byte* room) const {
  const ImageBlock output = Output(&call).Part(tile.pixels, tile.groups, tile.channels);
  const bool in_output = program_.OutputForSums(ProgramTensors(call)) != nullptr;
  return in_output ? output : output.Packed(room, kFloat32, lane_axis_);
}

void ImageEpilogue::Run(const Call& call, const OutputTile& tile, const ImageBlock& sums) const {
  const Region& pixels = tile.pixels;
  const Interval box[] = {pixels[0], pixels[1], pixels[2], pixels[3], tile.groups, tile.channels};
  program_.Run(ProgramTensors(call), box, sums.data, sums.strides);
}

}  // namespace opsnn::cpu
