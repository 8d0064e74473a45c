// Where a queue's kernels report a bad number, without anyone having to wait for them.
#pragma once

#include <list>

#include "backend/cuda/number_batch.h"

namespace opsnn::cuda {

class FaultSlot {
 public:
  FaultSlot();
  ~FaultSlot();
  FaultSlot(const FaultSlot&) = delete;
  FaultSlot& operator=(const FaultSlot&) = delete;

  Word address() const { return WordOf(report_); }

  // Throws what has arrived, once, in the words that the cpu device would use.
  void ThrowAnyFault();

 private:
  FaultReport* report_;
  std::list<FaultReport*> node_;  // Holds it too, so that giving it back needs no memory.
};

}  // namespace opsnn::cuda
