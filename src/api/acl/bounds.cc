#include "api/acl/bounds.h"

#include <charconv>

#include "api/acl/runtime.h"
#include "api/aclnn/spoilt_outputs.h"
#include "core/error.h"
#include "engine/addresses.h"

namespace opsnn {
namespace {

// The bytes that are used, and the pointer that the client gave for them.
struct Bytes {
  uintptr_t pointer;
  uintptr_t begin;
  uintptr_t end;
};

std::string BlockName(const Block& block) {
  char digits[16];
  const std::string_view address(digits,
                                 std::to_chars(digits, std::end(digits), block.begin, 16).ptr);
  return Concat("block of ", block.size, " bytes at 0x", address);
}

// The pointer says which block is meant. One from outside may still lead into a block.
[[gnu::noinline]] Fit QuickFitOfEnds(uintptr_t begin, uintptr_t end) {
  const Fit fit = FitInBlock(begin, begin, end);
  return fit == Fit::kNoBlock ? FitInBlock(end - 1, begin, end) : fit;
}

[[gnu::always_inline]] inline Fit QuickFit(Bytes used) {
  const Fit fit = FitInBlock(used.pointer, used.begin, used.end);
  return fit == Fit::kNoBlock ? QuickFitOfEnds(used.begin, used.end) : fit;
}

bool FindBlockOf(Bytes used, Block& block) {
  return FindBlock(used.pointer, block) || FindBlock(used.begin, block) ||
         FindBlock(used.end - 1, block);
}

template <class Name>
[[gnu::cold, gnu::noinline]] Fit CheckExactly(const Name& name, Bytes used) {
  Block block{};
  if (!FindBlockOf(used, block)) return Fit::kNoBlock;
  if (block.freed) {
    Refuse(name, ": expected memory that is allocated, given the freed ", BlockName(block));
  }
  const auto first = static_cast<int64_t>(used.begin - block.begin);
  const size_t bytes = used.end - used.begin;
  if (first < 0 || bytes > block.size || static_cast<size_t>(first) > block.size - bytes) {
    Refuse(name, ": expected memory inside the ", AllocatorOf(block.begin), " ", BlockName(block),
           ", given ", bytes, " bytes from byte ", first, " of it");
  }
  return block.on_gpu ? Fit::kOnGpu : Fit::kOnHost;
}

// Returns kNoBlock or kOnHost, or kOnGpu if the device is one.
template <class Name>
Fit CheckBytes(const Name& name, Bytes used, DeviceKind device) {
  Fit fit = QuickFit(used);
  if (fit == Fit::kUnsure) fit = CheckExactly(name, used);
  if (fit == Fit::kOnGpu && device != DeviceKind::kCuda) {
    Refuse(name, ": expected the host's memory on device ", NameOf(device), ", given a GPU's");
  }
  return fit;
}

[[gnu::always_inline]] inline Bytes BytesOf(const TensorView& tensor) {
  const auto [begin, end] = AddressRangeOf(tensor);
  return {reinterpret_cast<uintptr_t>(tensor.base), begin, end};
}

bool HasBytes(const TensorView& tensor) { return tensor.size > 0 && tensor.base != nullptr; }

}  // namespace

void CheckBounds(std::string_view argument, const void* address, size_t bytes, DeviceKind device) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  if (AnyBlocks()) CheckBytes(argument, {begin, begin, begin + bytes}, device);
}

void TensorBounds::Prepare(const Call& call) {
  const size_t count = call.tensors.size();
  if (count > kWordBits) more_words_ = std::make_unique<uint64_t[]>(count / kWordBits);
  passed_at_ = FreedBlockCount();
  if (!AnyBlocks()) return;
  size_t index = 0;
  for (const TensorView& tensor : call.tensors) {
    const Fit fit = HasBytes(tensor) ? QuickFit(BytesOf(tensor)) : Fit::kNoBlock;
    if (fit == Fit::kOnHost) [[likely]] {
      WordOf(index) |= BitOf(index);
    } else if (fit != Fit::kNoBlock) {
      Locate(tensor, index);
    }
    ++index;
  }
}

[[gnu::noinline]] void TensorBounds::Locate(const TensorView& tensor, size_t index) {
  const Fit fit = HasBytes(tensor) ? QuickFit(BytesOf(tensor)) : Fit::kNoBlock;
  WordOf(index) &= ~BitOf(index);
  if (fit == Fit::kNoBlock) return;
  if (fit != Fit::kOnHost) passed_at_ = kNever;
  if (Block block; fit != Fit::kUnsure || FindBlockOf(BytesOf(tensor), block))
    WordOf(index) |= BitOf(index);
}

ParamMask TensorBounds::CheckEach(const Call& call, DeviceKind device) {
  const uint64_t now = FreedBlockCount();
  passed_at_ = kNever;
  any_on_gpu_ = false;
  ParamMask discarded = 0;
  for (const int p : ParamsIn(AnyBlocks() ? call.used : 0)) {
    for (size_t position = 0; position < call.arguments[p].tensor_count; ++position) {
      const size_t index = call.arguments[p].first_tensor + position;
      if (!HasBytes(call.tensors[index])) continue;
      if (device != DeviceKind::kCuda && IsSpoilt(call, p) &&
          QuickFit(BytesOf(call.tensors[index])) == Fit::kUnsure) {
        discarded |= BitOf(p);
        continue;
      }
      const ArgumentName name{call.param(p), position};
      const Fit fit = CheckBytes(name, BytesOf(call.tensors[index]), device);
      if (fit == Fit::kNoBlock && (WordOf(index) & BitOf(index)) != 0) {
        Refuse(name, ": expected memory that is allocated, given a block that has been freed");
      }
      any_on_gpu_ |= fit == Fit::kOnGpu;
    }
  }
  if (discarded == 0) passed_at_ = now;
  return discarded;
}

}  // namespace opsnn
