// Ranges of addresses, and the pieces of memory that are mapped into them. A piece is anonymous
// pages, which mremap moves in and out without copying.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <tuple>

#include "acl/acl_virtual_memory.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "api/handles.h"

using namespace opsnn;

namespace {

constexpr size_t kRangeAlignment = size_t{2} << 20;  // That of huge pages.
constexpr int kUnbackedPages = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct PhysicalPiece {
  size_t size;
  void* parked = nullptr;  // Its pages while it is not mapped, if it has any.
  bool mapped = false;
  bool freed = false;
};

// TableMutex guards it.
struct AddressSpace {
  using Pieces = std::map<aclrtDrvMemHandle, PhysicalPiece>;

  Pieces::iterator PieceOf(aclrtDrvMemHandle handle) {
    const auto found = pieces.find(handle);
    if (found != pieces.end() && !found->second.freed) return found;
    Refuse("handle: expected one from aclrtMallocPhysical, given one that is unknown or freed");
  }

  void Release(Pieces::iterator piece) {
    if (piece->second.parked != nullptr) munmap(piece->second.parked, piece->second.size);
    piece_bytes -= piece->second.size;
    pieces.erase(piece);
  }

  bool IsReserved(std::byte* begin, size_t size) const {
    const auto after = ranges.upper_bound(begin);
    if (after == ranges.begin()) return false;
    const auto [start, length] = *std::prev(after);
    return size <= length && static_cast<size_t>(begin - start) <= length - size;
  }

  bool AnyIsMapped(std::byte* begin, size_t size) const {
    const auto after = mappings.lower_bound(begin + size);
    if (after == mappings.begin()) return false;
    const auto [start, piece] = *std::prev(after);
    return start + piece->second.size > begin;
  }

  std::map<std::byte*, size_t> ranges;
  Pieces pieces;
  std::map<std::byte*, Pieces::iterator> mappings;
  size_t piece_bytes = 0;
};

constinit Lazy<AddressSpace> address_space;

template <class Change>
void ChangeAddressSpace(const Change& change) {
  const std::lock_guard lock(TableMutex());
  change(address_space.Get());
}

void RequireHostDevice() {
  if (const DeviceKind kind = CurrentDevice().kind(); kind != DeviceKind::kCpu) {
    Fail(Fault::kUnsupported, "not supported on ", NameOf(kind), "; use aclrtMalloc");
  }
}

[[noreturn]] void FailToSupply(size_t size) {
  Fail(Fault::kNoMemory, "size: expected an amount that the system can supply, given ", size,
       " bytes");
}

size_t SystemPageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// Leaves the address mapped, so that no other thread's mmap can take it.
void* MovePagesAway(void* address, size_t size) {
#ifdef MREMAP_DONTUNMAP
  void* moved = mremap(address, size, size, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr);
  if (moved != MAP_FAILED) return moved;
#endif
  void* copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, kUnbackedPages, -1, 0);
  if (copy == MAP_FAILED) FailToSupply(size);
  return std::memcpy(copy, address, size);  // Linux before 5.7.
}

}  // namespace

aclError aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp*, aclrtMemGranularityOptions,
                                          size_t*) {
  RememberFailure(__func__, "not supported; use aclrtMalloc");
  return ACL_ERROR_RT_FEATURE_NOT_SUPPORT;
}

aclError aclrtReserveMemAddress(void** address, size_t size, size_t alignment, void* /*hint*/,
                                uint64_t /*flags*/) {
  return GuardRuntime(__func__, [&] {
    RequireHostDevice();
    Required(address, "address");
    if (size == 0) Refuse("size: expected at least 1, given 0");
    if (alignment != 0 && !std::has_single_bit(alignment)) {
      Refuse("alignment: expected 0 or a power of two, given ", alignment);
    }
    alignment = std::max(alignment, kRangeAlignment);
    if (size > PTRDIFF_MAX / 2 || alignment > PTRDIFF_MAX / 2) FailToSupply(size);
    const size_t length = (size + SystemPageSize() - 1) / SystemPageSize() * SystemPageSize();
    void* wider = mmap(nullptr, length + alignment, PROT_NONE, kUnbackedPages, -1, 0);
    if (wider == MAP_FAILED) FailToSupply(size);
    const size_t before = -reinterpret_cast<uintptr_t>(wider) % alignment;
    std::byte* begin = static_cast<std::byte*>(wider) + before;
    if (before > 0) munmap(wider, before);
    munmap(begin + length, alignment - before);
    try {
      ChangeAddressSpace([&](AddressSpace& space) { space.ranges.emplace(begin, length); });
    } catch (...) {
      munmap(begin, length);
      throw;
    }
    *address = begin;
  });
}

aclError aclrtReleaseMemAddress(void* address) {
  return GuardRuntime(__func__, [&] {
    ChangeAddressSpace([&](AddressSpace& space) {
      const auto range = space.ranges.find(static_cast<std::byte*>(address));
      if (range == space.ranges.end()) {
        Refuse("address: expected one from aclrtReserveMemAddress, given another");
      }
      if (space.AnyIsMapped(range->first, range->second)) {
        Refuse("address: expected a range with nothing mapped in it, given one that is in use");
      }
      munmap(address, range->second);
      space.ranges.erase(range);
    });
  });
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size,
                             const aclrtPhysicalMemProp* prop, uint64_t /*flags*/) {
  return GuardRuntime(__func__, [&] {
    RequireHostDevice();
    Required(handle, "handle");
    Required(prop, "prop");
    if (size == 0 || size % SystemPageSize() != 0) {
      Refuse("size: expected a positive multiple of ", SystemPageSize(), ", given ", size);
    }
    // Pages come when they are first touched, so the system itself would never refuse a piece.
    const size_t total = SystemPageSize() * sysconf(_SC_PHYS_PAGES);
    ChangeAddressSpace([&](AddressSpace& space) {
      if (size > total || space.piece_bytes > total - size) FailToSupply(size);
      *handle = space.pieces.emplace(FreshHandle(), PhysicalPiece{size}).first->first;
      space.piece_bytes += size;
    });
  });
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle) {
  return GuardRuntime(__func__, [&] {
    ChangeAddressSpace([&](AddressSpace& space) {
      const auto piece = space.PieceOf(handle);
      piece->second.freed = true;
      if (!piece->second.mapped) space.Release(piece);
    });
  });
}

aclError aclrtMapMem(void* address, size_t size, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t /*flags*/) {
  return GuardRuntime(__func__, [&] {
    const bool huge_pages = CurrentSettings().enabled(Switch::kHugePages);
    ChangeAddressSpace([&](AddressSpace& space) {
      const auto found = space.PieceOf(handle);
      PhysicalPiece& piece = found->second;
      auto* begin = static_cast<std::byte*>(address);
      if (offset != 0) Refuse("offset: expected 0, given ", offset);
      if (size != piece.size) Refuse("size: expected the piece's ", piece.size, ", given ", size);
      if (piece.mapped) Refuse("handle: expected a piece that is not mapped, given one that is");
      if (reinterpret_cast<uintptr_t>(address) % SystemPageSize() != 0 ||
          !space.IsReserved(begin, size) || space.AnyIsMapped(begin, size)) {
        Refuse("address: expected the start of free pages of a reserved range, given another");
      }
      const auto mapping = space.mappings.emplace(begin, found).first;
      const bool done =
          piece.parked != nullptr
              ? mremap(piece.parked, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, address) == address
              : mprotect(address, size, PROT_READ | PROT_WRITE) == 0;
      if (!done) {
        space.mappings.erase(mapping);
        FailToSupply(size);
      }
      if (huge_pages) madvise(address, size, MADV_HUGEPAGE);
      piece.parked = nullptr;
      piece.mapped = true;
    });
  });
}

aclError aclrtUnmapMem(void* address) {
  return GuardRuntime(__func__, [&] {
    for (const auto& stream : HandleTable<StreamState>::Get().All()) stream->queue->Finish();
    ChangeAddressSpace([&](AddressSpace& space) {
      const auto mapping = space.mappings.find(static_cast<std::byte*>(address));
      if (mapping == space.mappings.end()) {
        Refuse("address: expected one that aclrtMapMem was given, given another");
      }
      PhysicalPiece& piece = mapping->second->second;
      if (!piece.freed) piece.parked = MovePagesAway(address, piece.size);
      // Should this fail, the pages merely stay accessible.
      std::ignore = mmap(address, piece.size, PROT_NONE, kUnbackedPages | MAP_FIXED, -1, 0);
      piece.mapped = false;
      if (piece.freed) space.Release(mapping->second);
      space.mappings.erase(mapping);
    });
  });
}
