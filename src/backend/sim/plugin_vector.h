// The vector unit's work for a plug-in's kernel, which is all in fp32.
#pragma once

#include "backend/sim/core.h"
#include "opsnn/plugin.h"

namespace opsnn::sim {

// Writes the first operand, of which the buffer must hold the whole tile.
void ComputeTile(Core& core, std::span<const opsnnTileOperand> operands, int64_t rows,
                 int64_t columns, opsnnColumnFunction function, void* user);

void ReduceTileRows(Core& core, opsnnReducer reducer, const Buffer& result, const Buffer& tile,
                    int64_t rows, int64_t columns, bool accumulates);

inline Buffer Inward(const opsnnBuffer& buffer) {
  return {buffer.queue, buffer.tile, buffer.offset};
}

}  // namespace opsnn::sim
