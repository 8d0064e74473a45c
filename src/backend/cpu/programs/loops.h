// The machine that runs pointwise programs, as portable code sees it.
//
// It takes a block of elements at a time, and has one accumulator: eight vector registers. Each
// instruction is a precompiled function that gets them as arguments, takes any other operand from
// memory, and jumps to the next. A block is made of strips of neighbouring elements, which lie end
// to end along a long row, or below each other in short ones.
#pragma once

#include <array>
#include <span>

#include "backend/cpu/loops.h"
#include "engine/program.h"

namespace opsnn::cpu {

// Where an operand in memory lies: a tensor, or a value that was spilled. Distances are in bytes.
// Each instruction takes the next few from a list, since a table would cost it a dependent load.
struct Place {
  std::byte* data;
  int64_t strip_step;
  int64_t block_step;
  int64_t pass_step;
  bool streaming;
};

// The true type has vector arguments, which portable code cannot name.
using InstructionCode = void (*)();

struct Instruction {
  InstructionCode code;
  DType dtype;  // Of a rounding.
  ParamMask on;
  float coefficients[kMaxCoefficients];
};

// Runs a program on some blocks, moves the places on, and so `passes` times.
struct Sweep {
  const Instruction* instructions;
  std::span<Place> places;
  size_t prefetched;  // So many places of blocks to prefetch follow those of the instructions.
  int64_t passes;
  int64_t blocks;
};

// The dtypes that instructions load and store. Any other is converted through a tile.
inline constexpr DType kProgramDTypes[] = {kFloat32, kFloat16, kBfloat16, kBool};

struct DTypeInstructions {
  // Serves as the program's first instruction, which must be `load`.
  void (*sweep)(const Sweep& sweep);
  InstructionCode load;        // From a place to the accumulator.
  InstructionCode widen;       // From a place to one of fp32, past the accumulator.
  InstructionCode store;       // From the accumulator, which keeps its value, to a place.
  InstructionCode last_store;  // Ends the program.
  InstructionCode round;
  InstructionCode store_and_round;
};

struct ProgramLoops {
  int64_t strip;  // Both count elements.
  int64_t block;
  // Of any other dtype than those above, `round` alone.
  DTypeInstructions (*instructions_for)(DType dtype);
};
OPSNN_PER_ISA(ProgramLoops, kProgramLoops, ProgramLoopsFor)

// A formula has an instruction for each of its first few slots that it reads, or one if it reads
// none. That slot's operand is the accumulator, and the first result goes there. The other
// operands, and then the other results, have places. All are fp32, except that a mask or a cheap
// formula's second operand may be taken as it is, if it has the first place.
inline constexpr int kAccumulatorSlots = 3;
using InstructionsByDType = std::array<InstructionCode, std::size(kProgramDTypes)>;
using FormulaInstructions = std::array<InstructionsByDType, kAccumulatorSlots>;

using InstructionFinder = FormulaInstructions (*)(uint64_t formula_key);
OPSNN_PER_ISA(InstructionFinder, kFormulaInstructions, FormulaInstructionsFor)

}  // namespace opsnn::cpu
