#include "backend/cuda/fault_slot.h"

#include <deque>
#include <mutex>

#include "backend/cuda/status.h"
#include "engine/checks.h"

namespace opsnn::cuda {
namespace {

// Reports are reused and never freed: a CUDA graph may write to one after its stream is gone.
struct Pool {
  std::mutex mutex;
  std::deque<FaultReport*> spare;
};

Pool& ThePool() {
  static Pool& pool = *new Pool;
  return pool;
}

// A stream may be adopted while it is being captured, which forbids allocating by default.
FaultReport* NewReport() {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  Check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  void* memory = nullptr;
  const cudaError_t status =
      cudaHostAlloc(&memory, sizeof(FaultReport), cudaHostAllocPortable | cudaHostAllocMapped);
  cudaThreadExchangeStreamCaptureMode(&mode);
  Check(status, "cudaHostAlloc");
  return static_cast<FaultReport*>(memory);
}

FaultReport* TakeReport() {
  Pool& pool = ThePool();
  const std::lock_guard lock(pool.mutex);
  if (pool.spare.empty()) return NewReport();
  FaultReport* const report = pool.spare.front();
  pool.spare.pop_front();
  return report;
}

}  // namespace

FaultSlot::FaultSlot() : report_(TakeReport()) { *report_ = {}; }

FaultSlot::~FaultSlot() {
  Pool& pool = ThePool();
  const std::lock_guard lock(pool.mutex);
  pool.spare.push_back(report_);
}

void FaultSlot::ThrowAnyFault() {
  if (__atomic_load_n(&report_->raised, __ATOMIC_ACQUIRE) == 0) return;
  const FaultReport report = *report_;
  if (__atomic_exchange_n(&report_->raised, 0, __ATOMIC_ACQ_REL) == 0) return;
  try {
    CheckNumber(report.op->params[report.param], report.position, report.number);
  } catch (const Error& error) {
    Fail(error.fault(), report.op->name, ": ", error.what());
  }
}

}  // namespace opsnn::cuda
