// Runs a pointwise program over rows of elements, on the calling thread.
#pragma once

#include <memory>
#include <span>

#include "core/isa.h"
#include "engine/program.h"

namespace opsnn::cpu {

// How one of a program's tensors lies along a row. Inputs come first, then outputs.
struct ProgramLane {
  DType dtype;
  int64_t stride;  // In elements. 1 and 0 are fast; any other is converted through a tile.
};

// Where the first row of one of those tensors starts, and how far on the next does.
struct ProgramRows {
  std::byte* data;
  int64_t pitch;  // In bytes, and a whole number of elements.
};

// What pays only for tensors that do not fit in the cache.
struct ProgramTraffic {
  bool prefetch = false;
  bool streaming = false;  // Outputs may go around the cache. The caller sets the fence.
};

class ProgramRunner {
 public:
  ProgramRunner(const PointwiseProgram& program, std::span<const ProgramLane> lanes, Isa isa);
  ~ProgramRunner();

  // Any counts, at any alignment. It touches no other element, allocates nothing, and may be called
  // from several threads at once. An element's bits do not depend on where in a row it lies.
  void Run(std::span<const ProgramRows> tensors, int64_t rows, int64_t columns,
           ProgramTraffic traffic = {}) const;

 private:
  struct Code;
  class Execution;
  std::unique_ptr<const Code> code_;
};

}  // namespace opsnn::cpu
