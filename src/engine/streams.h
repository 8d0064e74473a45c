// The device-independent half of the streaming engine: which operands a call streams, and what
// phase 2 does before and after the loop.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/operator.h"

namespace opsnn {

struct Stream {
  int param;
  int slot;  // Its place among the formula's arguments.
  bool reads;
  bool writes;
};

// The streams in use. One whose condition is off is left out, and its slot stays empty.
class Streams {
 public:
  explicit Streams(const Call& call);

  const Stream* begin() const { return streams_; }
  const Stream* end() const { return streams_ + count_; }
  int size() const { return count_; }
  const Stream& first_written() const;

 private:
  Stream streams_[kMaxStreams];
  int count_ = 0;
};

// The length of the call's lists; 1 if it has none.
inline size_t PositionCount(const Call& call) { return call.leaders().size(); }

// Over all positions.
int64_t ElementCount(const Call& call);

int FlopsPerElement(const Call& call);

// The dtype in which the formula's loop sees one position: that of its streams, or their
// ComputeDType. Mixed 16-bit streams and a plug-in's get fp32, and all integers int64.
DType LoopDType(const Call& call, const Streams& streams, size_t position);

// What a result in the loop's dtype stands for. That is narrower for most integers.
DType ResultDType(const Call& call, size_t position, DType loop_dtype);

using CoefficientArray = std::array<double, kMaxCoefficients>;

// Reads the numbers held in tensors, refuses bad ones, and works out each position's coefficients.
// Returns false if a flag asks to skip the call. Writes no tensor.
bool PrepareCoefficients(const Call& call, std::span<CoefficientArray> coefficients);

// A flushed second moment takes up to 1e-17 from its root, and leaves the numerator as it was. That
// is lost in rounding only beside an epsilon this large.
inline constexpr double kLeastEpsilonForFlushing = 9e-11;

// Whether treating subnormals as zero leaves the results as good as they were. Reads one element of
// a tensor at most, so it is false if each element has an epsilon of its own.
bool MayFlushSubnormals(const Call& call);

// For when an element that was read was not finite: sets each flag that asks for it to 1.
void RaiseAlarms(const Call& call);

// Adds 1 to each step counter that the operator owns.
void AdvanceCounters(const Call& call);

}  // namespace opsnn
