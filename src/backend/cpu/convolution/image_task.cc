#include "backend/cpu/convolution/image_task.h"

namespace opsnn::cpu {

ImageTask::Staging ImageTask::Stage(const ImageBlock& block, DType dtype, bool channels_last) {
  if (block.IsDense(dtype, channels_last)) return {};
  return {TakeRoom(block.Rows() * block.channels() * SizeOf(dtype)), dtype, channels_last};
}

ImageBlock ImageTask::Fetch(const Staging& staging, const ImageBlock& block,
                            std::byte* scratch) const {
  const ImageBlock staged = staging.Of(block, scratch);
  Copy(staged, block);
  return staged;
}

void ImageTask::Copy(const ImageBlock& to, const ImageBlock& from) const {
  if (to.data == from.data || to.data == nullptr) return;
  constexpr int64_t kPartElements = 1 << 15, kLeastPixels = 256;
  const Interval channels = {0, to.channels()};
  const BlockGrid parts = BlockGrid::InRows({to.sizes[0], to.sizes[1], to.sizes[2], to.sizes[3]},
                                            std::max(kPartElements / channels.count, kLeastPixels));
  const BlockCopier copier(settings_.isa);
  InParallel(SplitUnits(parts.count(), to.Rows() * channels.count, team_),
             [&](int /*part*/, int64_t first, int64_t end) {
               for (int64_t unit = first; unit < end; ++unit) {
                 const Region region = parts[unit];
                 copier.Copy(to.Part(region, {}, channels), from.Part(region, {}, channels));
               }
             });
}

void ImageTask::Clear(const ImageBlock& block) const {
  std::byte zero[sizeof(double)] = {};
  Copy(block, {zero, block.dtype, block.sizes, {}});
}

}  // namespace opsnn::cpu
