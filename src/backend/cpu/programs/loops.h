// The machine that runs pointwise programs, as portable code sees it.
//
// It takes a block of elements at a time, and has one accumulator: eight vector registers. Each
// instruction is a precompiled function that gets them as arguments, takes any other operand from
// memory, and jumps to the next. A block is made of strips of neighbouring elements, which lie end
// to end along a long row, or below each other in short ones.
#pragma once

#include "backend/cpu/loops.h"

namespace opsnn::cpu {

// Where a tensor, or a value that was spilled, lies. Distances are in bytes.
struct Place {
  std::byte* data;
  int64_t strip_step;
  int64_t block_step;
  bool streaming;
};

// The true type has vector arguments, which portable code cannot name.
using InstructionCode = void (*)();

struct Instruction {
  InstructionCode code;
  // The numbers of places, by the formula's slots. Any other instruction uses the first of each.
  uint16_t from[kMaxStreams];
  uint16_t to[kMaxStreams];
  DType dtype;  // Of a rounding.
  ParamMask on;
  float coefficients[kMaxCoefficients];
};

// Runs a program on `blocks` blocks, moves each tensor on by its pitch, and so `passes` times.
struct Sweep {
  const Instruction* instructions;
  Place* places;  // The tensors come first.
  const int64_t* pitches;
  int tensors;
  int64_t passes;
  int64_t blocks;
  uint32_t prefetched;  // A bit for each tensor.
};

// The dtypes that instructions load and store. Any other is converted through a tile.
inline constexpr DTypeSet kProgramDTypes = {kFloat32, kFloat16, kBfloat16, kBool};

struct DTypeInstructions {
  // Serves as the program's first instruction, which must be `load`.
  void (*sweep)(const Sweep& sweep);
  InstructionCode load;        // From a place to the accumulator.
  InstructionCode widen;       // From a place to one of fp32, past the accumulator.
  InstructionCode store;       // From the accumulator, which keeps its value, to a place.
  InstructionCode last_store;  // Ends the program.
  InstructionCode round;
};

struct ProgramLoops {
  int64_t strip;  // Both count elements.
  int64_t block;
  // Of any other dtype than those above, `round` alone.
  DTypeInstructions (*instructions_for)(DType dtype);
};
OPSNN_PER_ISA(ProgramLoops, kProgramLoops, ProgramLoopsFor)

// A formula has an instruction for each of its first few slots, which takes that operand from the
// accumulator and the others from places of fp32. Null for a slot that is not read, unless none is.
// The first result goes to the accumulator, and any others to places.
inline constexpr int kAccumulatorSlots = 3;
using FormulaInstructions = std::array<InstructionCode, kAccumulatorSlots>;

using InstructionFinder = FormulaInstructions (*)(uint64_t formula_key);
OPSNN_PER_ISA(InstructionFinder, kFormulaInstructions, FormulaInstructionsFor)

}  // namespace opsnn::cpu
