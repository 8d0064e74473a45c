// A queue that lets a GPU run calls on the host's memory, so that the checks of opsnn._check can be
// turned on it. Each call's memory goes there and back, with its alignment and its overlaps.
#include <algorithm>
#include <cstring>

#include "backend/cuda/device.h"
#include "engine/addresses.h"

namespace opsnn::test {

// The linker's --wrap gives these names to cuda::NewQueue, and to what its callers get instead.
std::shared_ptr<Queue> NewRealQueue(int gpu) asm("__real__ZN5opsnn4cuda8NewQueueEi");
std::shared_ptr<Queue> NewStagingQueue(int gpu) asm("__wrap__ZN5opsnn4cuda8NewQueueEi");

namespace {

constexpr size_t kMargin = 256;
constexpr std::byte kPoison{0xff};

// Host memory, and where it lies in the GPU's block.
struct Stretch {
  AddressRange range;
  size_t offset;

  std::byte* host() const { return std::bit_cast<std::byte*>(range.begin); }
  size_t bytes() const { return range.end - range.begin; }
};

std::vector<Stretch> StretchesOf(const Call& call) {
  std::vector<AddressRange> ranges;
  for (const int p : ParamsIn(call.used)) {
    for (const TensorView& tensor : call.tensors_of(p)) {
      if (tensor.size > 0) ranges.push_back(AddressRangeOf(tensor));
    }
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  std::vector<Stretch> stretches;
  for (const AddressRange& range : ranges) {
    if (!stretches.empty() && range.begin < stretches.back().range.end) {
      stretches.back().range.end = std::max(stretches.back().range.end, range.end);
      continue;
    }
    const size_t used = stretches.empty() ? 0 : stretches.back().offset + stretches.back().bytes();
    stretches.push_back({range, (used / kMargin + 2) * kMargin + range.begin % kMargin});
  }
  return stretches;
}

class StagingQueue final : public Queue {
 public:
  explicit StagingQueue(int gpu) : gpu_(gpu), real_(NewRealQueue(gpu)) {}

  void Launch(const std::shared_ptr<Task>& task, const Call& call, void* /*workspace*/) override {
    const std::vector<Stretch> stretches = StretchesOf(call);
    const size_t workspace =
        kMargin + (stretches.empty() ? 0 : stretches.back().offset + stretches.back().bytes());
    std::vector image(workspace + task->WorkspaceBytes() + kMargin, kPoison);
    for (const Stretch& each : stretches)
      std::memcpy(&image[each.offset], each.host(), each.bytes());
    if (image.size() > capacity_) {
      capacity_ = 2 * image.size();
      block_ = cuda::GpuAt(gpu_).Allocate(capacity_, false);
    }

    Move(block_.get(), image.data(), image.size());
    real_->Launch(task, Staged(call, stretches), block_.get() + workspace);
    Move(image.data(), block_.get(), image.size());
    real_->Synchronize();

    for (const Stretch& each : stretches) {
      std::byte* const staged = &image[each.offset];
      // An input may be read-only.
      if (std::memcmp(each.host(), staged, each.bytes()) != 0)
        std::memcpy(each.host(), staged, each.bytes());
      std::fill_n(staged, each.bytes(), kPoison);
    }
    std::fill_n(&image[workspace], task->WorkspaceBytes(), kPoison);
    if (std::ranges::count(image, kPoison) != std::ssize(image))
      Fail(Fault::kInternal, "a kernel wrote beside its tensors");
  }

  void Copy(const CopyRegion& region) override { real_->Copy(region); }
  void Fill(void* to, uint8_t value, size_t count) override { real_->Fill(to, value, count); }
  std::shared_ptr<Marker> Mark() override { return real_->Mark(); }
  void WaitFor(const std::shared_ptr<Marker>& marker) override { real_->WaitFor(marker); }
  bool Idle() override { return real_->Idle(); }
  void Finish() override { real_->Finish(); }
  void Synchronize() override { real_->Synchronize(); }

 private:
  Call Staged(Call call, const std::vector<Stretch>& stretches) const {
    for (const int p : ParamsIn(call.used)) {
      for (TensorView& tensor : call.tensors_of(p)) {
        if (tensor.size == 0) continue;
        const Stretch& holder = *std::ranges::find_if(stretches, [&](const Stretch& each) {
          return AddressRangeOf(tensor).begin < each.range.end;
        });
        tensor.base = block_.get() + holder.offset + (tensor.base - holder.host());
      }
    }
    return call;
  }

  void Move(std::byte* to, const std::byte* from, size_t bytes) {
    real_->Copy({to, from, bytes});
    real_->Finish();
  }

  int gpu_;
  std::shared_ptr<Queue> real_;
  std::shared_ptr<std::byte> block_;
  size_t capacity_ = 0;
};

}  // namespace

std::shared_ptr<Queue> NewStagingQueue(int gpu) { return std::make_shared<StagingQueue>(gpu); }

}  // namespace opsnn::test
