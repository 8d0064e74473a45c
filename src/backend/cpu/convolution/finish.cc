#include "backend/cpu/convolution/finish.h"

#include <limits>

#include "engine/operator.h"

namespace opsnn::cpu {
namespace {

constexpr int kGroups = ImageBlock::kGroups, kChannels = ImageBlock::kChannels;

bool IsPerChannel(const TensorView& image) {
  const bool dense = (image.dims[kChannels] == 1 || image.strides[kChannels] == 1) &&
                     (image.dims[kGroups] == 1 || image.strides[kGroups] == image.dims[kChannels]);
  return dense && std::all_of(image.strides, image.strides + 4, std::logical_not());
}

}  // namespace

std::optional<FinishProgram> FinishProgram::Match(const PointwiseProgram& program,
                                                  std::span<const TensorView> images) {
  const auto is_fp32 = [](const TensorView& image) { return image.dtype == kFloat32; };
  if (program.outputs.size() != 1 || !std::ranges::all_of(images, is_fp32)) return std::nullopt;
  // Value 0 is the sums, so the tensor of an input is the one before its number.
  const auto tensor = [&](int value) { return value < program.input_count ? value - 1 : -1; };
  auto step = program.steps.begin();
  int value = 0;
  // Takes the next step if it is that formula of `count` operands, and gives the slot of `value`.
  const PointwiseProgram::Step* taken = nullptr;
  const auto take = [&](std::string_view name, int count) {
    if (step == program.steps.end() || step->op->name != name) return -1;
    const auto slot = std::ranges::find(step->operands, value) - step->operands.begin();
    if (slot >= count || step->results[count].rounded_to != kFloat32) return -1;
    taken = &*step++;
    value = taken->results[count].value;
    return static_cast<int>(slot);
  };

  const auto number = [&](std::string_view name) {
    return static_cast<float>(taken->coefficients[IndexOf(taken->op->params, name)]);
  };

  FinishProgram match;
  if (const int slot = take("Addcmul", 3); slot >= 0) {
    if (slot == 0 || number("value") != 1) return std::nullopt;
    match.shift_ = tensor(taken->operands[0]);
    match.scale_ = tensor(taken->operands[3 - slot]);
    for (const int k : {match.shift_, match.scale_}) {
      if (k < 0 || !IsPerChannel(images[k])) return std::nullopt;
    }
  }
  if (const int slot = take("Add", 2); slot >= 0) {
    const int k = match.residual_ = tensor(taken->operands[1 - slot]);
    if (k < 0 || number("alpha") != 1 ||
        !std::equal(images[k].strides, images[k].strides + ImageBlock::kRank,
                    images.back().strides)) {
      return std::nullopt;
    }
  }
  if (take("Relu", 1) >= 0) {
    match.finish_ = {.bounds = true, .highest = std::numeric_limits<float>::infinity()};
  } else if (take("Hardtanh", 1) >= 0) {
    match.finish_ = {.bounds = true, .lowest = number("minVal"), .highest = number("maxVal")};
  }
  if (step != program.steps.end() || program.outputs[0] != value) return std::nullopt;
  return match;
}

Finish FinishProgram::At(std::span<const TensorView> tensors, int64_t channel,
                         const std::byte* out) const {
  Finish finish = finish_;
  if (scale_ >= 0) {
    finish.scale = ElementAt(tensors[scale_], channel);
    finish.shift = ElementAt(tensors[shift_], channel);
  }
  if (residual_ >= 0) finish.residual = tensors[residual_].data() + (out - tensors.back().data());
  return finish;
}

}  // namespace opsnn::cpu
