// Runs a formula over a range of one list position, on the calling thread.
#pragma once

#include <cstring>

#include "backend/cpu/loops.h"
#include "core/settings.h"
#include "engine/streams.h"
#include "math/float_mode.h"

namespace opsnn::cpu {

Loop LoopOf(const Operator& op, Isa isa, DType dtype);

struct TypedLoop {
  Loop loop = nullptr;
  DType dtype = kInt64;
};

// For a position whose LoopDType is int64: the vector loop with the narrowest lanes that give the
// same results. Its `loop` is null if the formula or the instruction set has none.
TypedLoop FindIntegerVectorLoop(const Call& call, size_t position, Isa isa);

// Decayed moments turn subnormal and stay so, and many processors are slow on those.
inline Subnormals SubnormalsFor(const Call& call, const Settings& settings) {
  return settings.enabled(Switch::kFlushSubnormals) && MayFlushSubnormals(call) ? Subnormals::kFlush
                                                                                : Subnormals::kKeep;
}

struct Piece {
  const Call& call;
  const Streams& streams;
  Isa isa;
  Loop loop;
  DType dtype;  // The loop's.
  const double* coefficients;
  bool prefetch;
  bool streams_out;  // Outputs may go around the cache. The caller sets the fence.
  size_t position;
  int64_t first;
  int64_t count;
  DType common;  // What an integer result wraps to, before it is converted for its output.
  bool* not_finite;
  bool has_integer_vectors = false;  // The loop is from FindIntegerVectorLoop.
};

inline std::byte* Address(const Piece& piece, const Stream& stream, int64_t element) {
  return ElementAt(piece.call.tensor(stream.param, piece.position), element);
}

// With null addresses, which a slot that is not in use keeps.
inline LoopArguments ArgumentsFor(const Piece& piece, int64_t count) {
  LoopArguments arguments;
  arguments.count = count;
  arguments.coefficients = piece.coefficients;
  arguments.op = piece.call.op;
  arguments.on = piece.call.on;
  arguments.prefetch = piece.prefetch;
  arguments.streams = piece.streams_out;
  arguments.repeated = 0;
  arguments.rows = 1;
  arguments.not_finite = piece.not_finite;
  std::memset(static_cast<void*>(arguments.data), 0, sizeof arguments.data);
  return arguments;
}

// For streams that are all contiguous in the same order, and of the loop's dtype.
void RunDense(const Piece& piece);

// For a dense call. True if each element has an epsilon of its own, and a sample of the inputs has
// subnormals: reading the epsilons beforehand costs a tenth of a step.
bool IsWorthScanningEpsilons(const Call& call, const Settings& settings);

// RunDense for such a call. It flushes subnormals in the blocks whose epsilons all allow that.
void RunDenseFlushingWhereSafe(const Piece& piece);

// For any strides and mix of dtypes. Gives the same bits as RunDense.
void RunTiled(const Piece& piece);

}  // namespace opsnn::cpu
