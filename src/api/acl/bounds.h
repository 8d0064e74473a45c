// Keeps operators, copies and fills inside the blocks that aclrtMalloc and aclrtMallocHost gave
// out. Memory from anywhere else has no bounds that the library could know.
#pragma once

#include <memory>
#include <string_view>

#include "backend/blocks.h"
#include "core/settings.h"
#include "engine/operator.h"

namespace opsnn {

// Refuses `bytes` at `address` if they leave their block, if it is freed, or if it is a GPU's and
// the device is not.
void CheckBounds(std::string_view argument, const void* address, size_t bytes, DeviceKind device);

// The same for the tensors of a call. It remembers which of them lay in blocks, and so notices
// when one is freed between two checks.
class TensorBounds {
 public:
  // In phase 1, which refuses nothing: an address may be a stand-in until a setter replaces it.
  void Prepare(const Call& call);

  // Call when call.tensors[index] has a new address.
  void Moved(const Call& call, size_t index) {
    if (AnyBlocks()) Locate(call.tensors[index], index);
  }

  // In phase 2. It looks again only if something has changed, or did not pass. Returns the outputs
  // that do not fit but are spoilt anyway, which must be discarded.
  ParamMask Check(const Call& call, DeviceKind device) {
    const bool passed =
        passed_at_ == FreedBlockCount() && (!any_on_gpu_ || device == DeviceKind::kCuda);
    return passed ? 0 : CheckEach(call, device);
  }

 private:
  static constexpr uint64_t kNever = UINT64_MAX;
  static constexpr size_t kWordBits = 64;

  uint64_t& WordOf(size_t index) {
    return index < kWordBits ? first_word_ : more_words_[index / kWordBits - 1];
  }
  static uint64_t BitOf(size_t index) { return uint64_t{1} << index % kWordBits; }

  // Sets the tensor's bit, and asks for a check unless it is plain that it would pass.
  void Locate(const TensorView& tensor, size_t index);
  ParamMask CheckEach(const Call& call, DeviceKind device);

  uint64_t passed_at_ = kNever;  // A value of FreedBlockCount.
  // A bit for each tensor that lay in a block when it got its address.
  uint64_t first_word_ = 0;
  std::unique_ptr<uint64_t[]> more_words_;
  bool any_on_gpu_ = false;
};

}  // namespace opsnn
