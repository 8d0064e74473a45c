// The collectives, over bytes. Every rank talks to every other directly, so a reduction meets all
// the terms of an element in one place, and rounds once.
#pragma once

#include "hccl/communicator.h"
#include "hccl/fold.h"

namespace opsnn::hccl {

using Collective = Communicator::Collective;

// A part of a buffer for each rank.
using Parts = std::vector<Bytes>;

bool Overlap(ConstBytes a, ConstBytes b);

// Sends parts[r] to rank r, and folds what all ranks send to this one.
void ReduceScatter(Collective& call, const Reduction& reduction, const Parts& parts, Bytes result);
void AllReduce(Collective& call, const Reduction& reduction, Bytes input, Bytes result);

// Sends the input to every rank, and receives parts[r] from rank r.
void AllGather(Collective& call, ConstBytes input, const Parts& parts);
void AllToAll(Collective& call, Parts inputs, const Parts& results);

// Only the root has parts.
void Scatter(Collective& call, int root, const Parts& parts, Bytes result);

}  // namespace opsnn::hccl
