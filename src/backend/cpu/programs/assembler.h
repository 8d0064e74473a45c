// Translates a pointwise program into instructions for the machine of loops.h.
#pragma once

#include <vector>

#include "backend/cpu/programs/loops.h"
#include "backend/cpu/programs/runner.h"

namespace opsnn::cpu {

struct Assembly {
  std::vector<Instruction> instructions;
  // The list that they take from, by number: the tensors, a block of zeros, then the spill slots.
  std::vector<int> places;
  void (*sweep)(const Sweep& sweep);
  int spill_slots = 0;
  // By tensor: the dtype in which the instructions see it,
  DType dtypes[kMaxProgramTensors];
  // and a bit for each input that they read after they have stored it.
  uint32_t read_later[kMaxProgramTensors] = {};
};

Assembly Assemble(const PointwiseProgram& program, std::span<const ProgramLane> lanes, Isa isa);

}  // namespace opsnn::cpu
