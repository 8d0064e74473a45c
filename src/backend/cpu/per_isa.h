// Declares a table of functions that a file in isa/ defines once per instruction set, and the
// function that picks among them.
#pragma once

#include "core/isa.h"

#if defined(OPSNN_ONLY_ISA)
#define OPSNN_PICK_ISA(isa, table) OPSNN_ONLY_ISA::table
#elif defined(__x86_64__)
#define OPSNN_PICK_ISA(isa, table) \
  ((isa) == Isa::kAvx512 ? avx512::table : (isa) == Isa::kAvx2 ? avx2::table : baseline::table)
#elif defined(__aarch64__)
#define OPSNN_PICK_ISA(isa, table) ((isa) == Isa::kNeon ? neon::table : baseline::table)
#else
#define OPSNN_PICK_ISA(isa, table) baseline::table
#endif

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define OPSNN_PER_ISA(Table, table, TableFor) \
  namespace avx512 { extern const Table table; } \
  namespace avx2 { extern const Table table; } \
  namespace neon { extern const Table table; } \
  namespace baseline { extern const Table table; } \
  inline const Table& TableFor([[maybe_unused]] Isa isa) { return OPSNN_PICK_ISA(isa, table); }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
