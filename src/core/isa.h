// The instruction sets that the CPU kernels are built for.
#pragma once

#include <string_view>

namespace opsnn {

// Best first.
enum class Isa { kAvx512, kAvx2, kNeon, kBaseline };
inline constexpr std::string_view kIsaNames[] = {"avx512", "avx2", "neon", "baseline"};

constexpr std::string_view NameOf(Isa isa) { return kIsaNames[static_cast<int>(isa)]; }

// Whether the processor has it, and the library has kernels for it.
bool IsUsable(Isa isa);

}  // namespace opsnn
