#include "backend/cpu/steps/coded_tensor.h"

#include <algorithm>
#include <cstring>

namespace opsnn::cpu {

CodedTensor::CodedTensor(const Call& call, const StepRule& rule, const StepLoops& loops, int p,
                         size_t position, uint64_t noise_key)
    : loops_(loops), codec_(CodecOf(call, rule, p, position)), noise_key_(noise_key) {
  const int params[] = {p, CompanionOf(rule, codec_)};
  ParamMask streamed = 0;
  for (int k = 0; k < 2 && params[k] >= 0; ++k) {
    const TensorView& tensor = call.tensor(params[k], position);
    const int slot = std::popcount(call.op->sorts.streamed & (BitOf(params[k]) - 1));
    planes_[k] = {{params[k], slot}, tensor.data(), SizeOf(tensor.dtype), tensor.row_major};
    streamed |= BitOf(params[k]);
  }
  if (call.tensor(p, position).dtype == kUint8) {
    const TensorView& offsets = call.tensor(rule[StepRule::kBlockOffsets], position);
    offsets_ = ElementAt(offsets, (p - StepRule::kFirstState) * offsets.dims[1]);
  }
  in_place_ = is_plain() && planes_[0].contiguous;
  if (planes_[0].contiguous && planes_[1].contiguous) return;
  // A layout takes its shape from a written stream.
  const Streams streams(Call{.op = call.op, .used = streamed, .written = streamed});
  layout_.emplace(call, streams, position, WalkOrder::kRowMajor);
}

void CodedTensor::Decode(int64_t first, int64_t count, std::byte* values) const {
  if (is_plain()) return Gather(planes_[0], first, count, values);
  alignas(kCacheLine) Packed packed;
  for (int64_t done = 0; done < count; done += kStateBlock) {
    const int64_t length = std::min<int64_t>(kStateBlock, count - done);
    const StepOperand block = BlockAt(first + done, length, packed);
    for (int k = 0; k < 2; ++k) {
      if ((k == 0 ? block.data : block.side) != packed[k]) continue;
      const int size = planes_[k].size;
      Gather(planes_[k], first + done, length, packed[k]);
      std::memset(packed[k] + length * size, 0, (kStateBlock - length) * size);
    }
    loops_.decode(codec_, block, reinterpret_cast<float*>(values) + done, /*prefetch=*/false);
  }
}

void CodedTensor::Encode(int64_t first, int64_t count, std::byte* values) const {
  if (is_plain()) return Scatter(planes_[0], first, count, values);
  alignas(kCacheLine) Packed packed;
  for (int64_t done = 0; done < count; done += kStateBlock) {
    const int64_t length = std::min<int64_t>(kStateBlock, count - done);
    const StepOperand block = BlockAt(first + done, length, packed);
    float* const from = reinterpret_cast<float*>(values) + done;
    std::fill(from + length, from + kStateBlock, 0.0F);  // It must not decide a block's offset.
    loops_.encode(codec_, from, block, {noise_key_, first + done});
    if (block.data == packed[0]) Scatter(planes_[0], first + done, length, packed[0]);
    if (block.side == packed[1]) Scatter(planes_[1], first + done, length, packed[1]);
  }
}

// A codec takes whole, contiguous blocks. Any other stands in `packed`.
StepOperand CodedTensor::BlockAt(int64_t first, int64_t count, Packed& packed) const {
  const auto of = [&](int k) {
    const Plane& plane = planes_[k];
    const bool as_it_is = plane.data == nullptr || (plane.contiguous && count == kStateBlock);
    return as_it_is ? plane.At(first) : packed[k];
  };
  return {of(0), offsets_ != nullptr ? offsets_ + first / kStateBlock * sizeof(int16_t) : of(1)};
}

void CodedTensor::Gather(const Plane& plane, int64_t first, int64_t count, std::byte* to) const {
  if (layout_) return layout_->Gather(plane.stream, first, count, to);
  std::memcpy(to, plane.At(first), count * plane.size);
}

void CodedTensor::Scatter(const Plane& plane, int64_t first, int64_t count,
                          const std::byte* from) const {
  if (layout_) return layout_->Scatter(plane.stream, first, count, from);
  std::memcpy(plane.At(first), from, count * plane.size);
}

}  // namespace opsnn::cpu
