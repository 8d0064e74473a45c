#include "backend/sim/movement/partial_sums.h"

#include <cstring>

#include "core/unaligned.h"

namespace opsnn::sim::movement {
namespace {

constexpr int64_t kSumsInSlot = std::tuple_size_v<PartialSums::Sums>;

}  // namespace

PartialSums::PartialSums(TiledKernel& kernel, int64_t slots, const HardwareProfile& profile)
    : tensor_(kernel.Add(WorkspaceOf("the partial sums", kFloat64,
                                     std::array{profile.cores, slots, kSumsInSlot}))),
      batch_(std::clamp<int64_t>(profile.ub_bytes / 1024, 1, 64)) {}

std::vector<QueueNeed> PartialSums::operator()(const TileGrid& /*grid*/) const {
  return {{"partial sums", kFloat64, batch_ * kSumsInSlot}};
}

void PartialSums::Store(Core& core, const TileGrid& grid, std::span<const Sums> slots) const {
  for (int64_t first = 0; first < std::ssize(slots); first += batch_) {
    const int64_t count = std::min(batch_, std::ssize(slots) - first);
    Core::Operand parts{core.local().Acquire(std::ssize(grid.queues())), true};
    if (core.Compute({&parts, 1}, count * kSumsInSlot, 1)) {
      std::memcpy(parts.data, &slots[first], count * sizeof(Sums));
    }
    core.Store({tensor_, {{core.index(), 1}, {first, count}, {0, kSumsInSlot}}}, parts.buffer);
  }
}

PartialSums::Sums PartialSums::Total(Core& core, const TileGrid& grid, int64_t slot,
                                     int64_t cores) const {
  Sums total{};
  for (int64_t first = 0; first < cores; first += batch_) {
    const int64_t count = std::min(batch_, cores - first);
    Core::Operand parts{core.Load(std::ssize(grid.queues()),
                                  {tensor_, {{first, count}, {slot, 1}, {0, kSumsInSlot}}})};
    if (core.Compute({&parts, 1}, count * kSumsInSlot, 1)) {
      for (int64_t k = 0; k < count * kSumsInSlot; ++k) {
        total[k % kSumsInSlot] += LoadUnaligned<double>(parts.data + k * sizeof(double));
      }
    }
    core.Release(parts.buffer);
  }
  return total;
}

}  // namespace opsnn::sim::movement
