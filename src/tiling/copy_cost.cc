#include "tiling/copy_cost.h"

#include <algorithm>
#include <cmath>

namespace opsnn {

double CopyCost::Cycles(const HardwareProfile& profile) const {
  return static_cast<double>(profile.copy_setup_cycles) +
         std::ceil(moved_bytes / static_cast<double>(profile.copy_bytes_per_cycle));
}

CopyCost CostOfCopy(std::span<Stride> axes, int element_bytes, const HardwareProfile& profile,
                    double most) {
  std::sort(axes.begin(), axes.end(), [](const Stride& a, const Stride& b) {
    return std::abs(a.stride) < std::abs(b.stride);
  });
  double elements = 1, run = 1;
  for (const auto& [count, stride] : axes) {
    if (count == 0) return {};
    if (stride == 0) continue;
    if (static_cast<double>(std::abs(stride)) == run) run *= static_cast<double>(count);
    elements *= static_cast<double>(count);
  }
  elements = std::min(elements, most);
  if (elements == 0) return {};
  const auto block = static_cast<double>(profile.block_bytes);
  const double run_bytes = std::min(run, elements) * element_bytes;
  const double bytes = elements * element_bytes;
  const double runs = std::floor(bytes / run_bytes), rest = bytes - runs * run_bytes;
  return {bytes, run_bytes,
          (runs * std::ceil(run_bytes / block) + std::ceil(rest / block)) * block};
}

}  // namespace opsnn
