// Allocation, copies and fills.
#include <algorithm>
#include <bit>

#include "api/acl/bounds.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "api/handles.h"
#include "backend/cuda/device.h"
#include "registry/kernels.h"

using namespace opsnn;

namespace {

struct DeviceMemory {
  static constexpr std::string_view kDescription = "a pointer from aclrtMalloc";
  std::shared_ptr<std::byte> bytes;
  DeviceKind owner;
};

struct HostMemory {
  static constexpr std::string_view kDescription = "a pointer from aclrtMallocHost";
  std::shared_ptr<std::byte> bytes;
  DeviceKind owner;
};

template <class Memory>
void* Register(std::shared_ptr<std::byte> bytes, const Device& owner) {
  const auto memory = std::make_shared<Memory>(Memory{std::move(bytes), owner.kind()});
  return HandleTable<Memory>::Get().Add(memory, memory->bytes.get());
}

template <class Memory>
void Allocate(Device& device, void** pointer, size_t size, bool huge_pages) {
  huge_pages = huge_pages && CurrentSettings().enabled(Switch::kHugePages);
  *pointer = Register<Memory>(device.Allocate(size, huge_pages), device);
}

template <class Memory>
void Free(void* pointer, std::string_view argument) {
  if (pointer == nullptr) return;
  const auto streams = HandleTable<StreamState>::Get().All();  // First, since this may fail.
  const auto memory = HandleTable<Memory>::Get().Remove(pointer, argument);
  MarkBlockFreed(pointer);
  // Deferred work may still use it. A GPU's uses no memory but CUDA's.
  for (const auto& stream : streams) {
    if (stream->device.kind() != DeviceKind::kCuda || memory->owner == DeviceKind::kCuda) {
      stream->queue->Finish();
    }
  }
}

aclError Malloc(std::string_view who, void** pointer, size_t size, aclrtMemMallocPolicy policy) {
  return GuardRuntime(who, [&] {
    CheckEnum(policy, ACL_MEM_MALLOC_NORMAL_ONLY_P2P, "policy");
    const bool normal =
        policy == ACL_MEM_MALLOC_NORMAL_ONLY || policy == ACL_MEM_MALLOC_NORMAL_ONLY_P2P;
    Allocate<DeviceMemory>(CurrentDevice(), Required(pointer, "devPtr"), size, !normal);
  });
}

void CheckFits(std::string_view argument, size_t given, std::string_view limit_name, size_t limit) {
  if (given > limit) {
    Refuse(argument, ": expected at most ", limit_name, " = ", limit, ", given ", given);
  }
}

// Null to do the work before returning.
using MaybeStream = const aclrtStream*;

void Copy(const CopyRegion& region, aclrtMemcpyKind kind, MaybeStream stream) {
  CheckEnum(kind, ACL_MEMCPY_DEFAULT, "kind");
  const auto state = stream ? FindStream(*stream) : nullptr;
  if (region.width == 0 || region.rows == 0) return;
  Required(region.to, "dst");
  Required(region.from, "src");
  const size_t pitch = std::max({region.to_pitch, region.from_pitch, size_t{1}});
  CheckFits("height", region.rows, "what an address can reach", PTRDIFF_MAX / pitch + 1);
  Device& device = state ? state->device : CurrentDevice();
  const size_t rows_before = region.rows - 1;
  CheckBounds("dst", region.to, rows_before * region.to_pitch + region.width, device.kind());
  CheckBounds("src", region.from, rows_before * region.from_pitch + region.width, device.kind());
  state ? state->queue->Copy(region) : device.Copy(region);
}

aclError Copy1d(std::string_view who, void* dst, size_t dstMax, const void* src, size_t count,
                aclrtMemcpyKind kind, MaybeStream stream) {
  return GuardRuntime(who, [&] {
    CheckFits("count", count, "dstMax", dstMax);
    Copy({static_cast<std::byte*>(dst), static_cast<const std::byte*>(src), count}, kind, stream);
  });
}

aclError Copy2d(std::string_view who, void* dst, size_t dstPitch, const void* src, size_t srcPitch,
                size_t width, size_t height, aclrtMemcpyKind kind, MaybeStream stream) {
  return GuardRuntime(who, [&] {
    CheckFits("width", width, "dstPitch", dstPitch);
    CheckFits("width", width, "srcPitch", srcPitch);
    Copy({static_cast<std::byte*>(dst), static_cast<const std::byte*>(src), width, height, dstPitch,
          srcPitch},
         kind, stream);
  });
}

aclError Fill(std::string_view who, void* dst, size_t maxCount, int32_t value, size_t count,
              MaybeStream stream) {
  return GuardRuntime(who, [&] {
    CheckFits("count", count, "maxCount", maxCount);
    const auto state = stream ? FindStream(*stream) : nullptr;
    if (count == 0) return;
    Required(dst, "dst");
    Device& device = state ? state->device : CurrentDevice();
    CheckBounds("dst", dst, count, device.kind());
    const auto byte = static_cast<uint8_t>(value);
    state ? state->queue->Fill(dst, byte, count) : device.Fill(dst, byte, count);
  });
}

}  // namespace

std::string_view opsnn::AllocatorOf(uintptr_t block) {
  const bool host =
      HandleTable<HostMemory>::Get().FindOrNull(std::bit_cast<void*>(block)) != nullptr;
  return host ? "aclrtMallocHost" : "aclrtMalloc";
}

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return Malloc(__func__, devPtr, size, policy);
}

aclError aclrtMallocAlign32(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return Malloc(__func__, devPtr, size, policy);
}

aclError aclrtFree(void* devPtr) {
  return GuardRuntime(__func__, [&] { Free<DeviceMemory>(devPtr, "devPtr"); });
}

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return GuardRuntime(__func__, [&] {
    Required(hostPtr, "hostPtr");
    if (auto* gpu = dynamic_cast<cuda::Gpu*>(&CurrentDevice())) {
      *hostPtr = Register<HostMemory>(gpu->AllocatePinned(size), *gpu);
    } else {
      Allocate<HostMemory>(DeviceNamed({DeviceKind::kCpu}), hostPtr, size, true);
    }
  });
}

aclError aclrtFreeHost(void* hostPtr) {
  return GuardRuntime(__func__, [&] { Free<HostMemory>(hostPtr, "hostPtr"); });
}

aclError aclrtGetMemInfo(aclrtMemAttr /*attr*/, size_t* freeBytes, size_t* totalBytes) {
  return GuardRuntime(__func__, [&] {
    const MemoryInfo info = CurrentDevice().Memory();
    Required(freeBytes, "freeBytes");
    *Required(totalBytes, "totalBytes") = info.total;
    *freeBytes = info.free;
  });
}

aclError aclrtMemcpy(void* dst, size_t dstMax, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  return Copy1d(__func__, dst, dstMax, src, count, kind, nullptr);
}

aclError aclrtMemcpyAsync(void* dst, size_t dstMax, const void* src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return Copy1d(__func__, dst, dstMax, src, count, kind, &stream);
}

aclError aclrtMemcpy2d(void* dst, size_t dstPitch, const void* src, size_t srcPitch, size_t width,
                       size_t height, aclrtMemcpyKind kind) {
  return Copy2d(__func__, dst, dstPitch, src, srcPitch, width, height, kind, nullptr);
}

aclError aclrtMemcpy2dAsync(void* dst, size_t dstPitch, const void* src, size_t srcPitch,
                            size_t width, size_t height, aclrtMemcpyKind kind, aclrtStream stream) {
  return Copy2d(__func__, dst, dstPitch, src, srcPitch, width, height, kind, &stream);
}

aclError aclrtMemset(void* dst, size_t maxCount, int32_t value, size_t count) {
  return Fill(__func__, dst, maxCount, value, count, nullptr);
}

aclError aclrtMemsetAsync(void* dst, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream) {
  return Fill(__func__, dst, maxCount, value, count, &stream);
}
