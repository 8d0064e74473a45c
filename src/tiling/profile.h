// The hardware that the AI Core planners plan for, and that sim models.
#pragma once

#include <cstdint>
#include <string_view>

namespace opsnn {

// The matrix unit multiplies blocks of so many rows and columns.
inline constexpr int64_t kMatrixBlock = 16;
inline constexpr int64_t kDeepestQueue = 64;  // In buffers.

struct HardwareProfile {
  int64_t cores = 48;
  int64_t ub_bytes = 196608;       // Each core's unified buffer.
  int64_t block_bytes = 32;        // The unit of a copy.
  int64_t headroom_bytes = 8192;   // What the general rule leaves free.
  int64_t operand_bytes = 262144;  // The matrix unit's two buffers, in each core.
  int64_t accumulator_bytes = 262144;

  // The time model. These are assumptions: none was measured on hardware.
  int64_t clock_mhz = 1500;
  int64_t copy_bytes_per_cycle = 16;
  int64_t copy_setup_cycles = 64;
  int64_t vector_bytes_per_cycle = 256;
  int64_t matrix_block_cycles = 16;  // For the product of two blocks of 4-byte elements.
  int64_t matrix_setup_cycles = 32;

  double Lanes() const { return static_cast<double>(vector_bytes_per_cycle) / 4; }
  double BlockCycles(int element_bytes) const {
    return static_cast<double>(matrix_block_cycles * element_bytes) / 4;
  }

  bool operator==(const HardwareProfile&) const = default;
};

struct ProfileKey {
  std::string_view name;
  int64_t HardwareProfile::*member;
  int64_t least;
  int64_t most;
};

inline constexpr ProfileKey kProfileKeys[] = {
    {"cores", &HardwareProfile::cores, 1, 4096},
    {"ub_bytes", &HardwareProfile::ub_bytes, 1, 1 << 26},
    {"block_bytes", &HardwareProfile::block_bytes, 8, 4096},
    {"headroom_bytes", &HardwareProfile::headroom_bytes, 0, 1 << 26},
    {"operand_bytes", &HardwareProfile::operand_bytes, 1, 1 << 26},
    {"accumulator_bytes", &HardwareProfile::accumulator_bytes, 1, 1 << 26},
    {"clock_mhz", &HardwareProfile::clock_mhz, 1, 100000},
    {"copy_bytes_per_cycle", &HardwareProfile::copy_bytes_per_cycle, 1, 1 << 16},
    {"copy_setup_cycles", &HardwareProfile::copy_setup_cycles, 0, 1 << 20},
    {"vector_bytes_per_cycle", &HardwareProfile::vector_bytes_per_cycle, 1, 1 << 16},
    {"matrix_block_cycles", &HardwareProfile::matrix_block_cycles, 1, 1 << 16},
    {"matrix_setup_cycles", &HardwareProfile::matrix_setup_cycles, 0, 1 << 20},
};

// Reads "cores=8,ub_bytes=65536". Keys that are left out keep their defaults.
HardwareProfile ParseProfile(std::string_view text);

}  // namespace opsnn
