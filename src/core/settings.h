// What the OPSNN_ environment variables ask for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/isa.h"

namespace opsnn {

enum class DeviceKind { kCpu, kSim, kCuda };
inline constexpr std::string_view kDeviceNames[] = {"cpu", "sim", "cuda"};

constexpr std::string_view NameOf(DeviceKind kind) { return kDeviceNames[static_cast<int>(kind)]; }

// "cpu", "sim", "cuda", "sim:" and a profile, or "cuda:" and the number of a GPU.
struct DeviceName {
  DeviceKind kind = DeviceKind::kCpu;
  std::string profile;
  bool operator==(const DeviceName&) const = default;
};

// Refuses an unknown name, as a bad value of `argument`.
DeviceName ParseDevice(std::string_view name, std::string_view argument);

// One switch per optimisation, so that each can be measured or ruled out alone.
enum class Switch {
  kPrefetch,
  kHugePages,
  kThreads,
  kFlushSubnormals,
  kStreamDense,
  kDoubleBuffer,
  kAtomicAdd,
  kStreamingStores,
  kBlockedTranspose,
  kBf16Dot,
  kIntegerDot,
  kGemmFewRows,
  kGemmSmall,
  kConvDirect,
  kConvImplicitGemm,
  kConvIm2col,
  kConvWinograd,
  // The passes over a graph.
  kExpandComposites,
  kDropDead,
  kDropRepeated,
  kMatchPatterns,
  kFoldConstants,
  kMergeProducts,
  kPackWeights,
  kChooseLayouts,
  kFusePointwise,
  kFuseStores,
  kFuseLoads,
  kFuseConvolutions,
  kShareArena,
};
inline constexpr std::string_view kSwitchNames[] = {
    "prefetch",         "huge_pages",        "threads",
    "flush_subnormals", "stream_dense",      "double_buffer",
    "atomic_add",       "streaming_stores",  "blocked_transpose",
    "bf16_dot",         "integer_dot",       "gemm_few_rows",
    "gemm_small",       "conv_direct",       "conv_implicit_gemm",
    "conv_im2col",      "conv_winograd",     "expand_composites",
    "drop_dead",        "drop_repeated",     "match_patterns",
    "fold_constants",   "merge_products",    "pack_weights",
    "choose_layouts",   "fuse_pointwise",    "fuse_stores",
    "fuse_loads",       "fuse_convolutions", "share_arena"};

inline constexpr int kMaxThreads = 1024;

class Trace;

struct Settings {
  DeviceName device;
  Isa isa = Isa::kBaseline;
  int threads = 0;  // 0: the default of backend/cpu/threads.h.
  uint64_t disabled = 0;
  bool quantize_activations = false;  // Before a quantized weight: faster, and less exact.
  Trace* trace = nullptr;
  std::string report;   // Where sim writes its page about the whole program, if anywhere.
  std::string plugins;  // Paths, separated by colons.
  std::string problem;  // Why the environment was refused.

  bool enabled(Switch which) const { return (disabled >> static_cast<int>(which) & 1U) == 0; }
  bool operator==(const Settings&) const = default;
};

// Reads the environment on first use, and throws for as long as it holds a bad value. The result
// stays valid for good.
const Settings& CurrentSettings();

// Reads the environment again. Calls that are already planned keep the settings they had.
void ReloadSettings();

}  // namespace opsnn
