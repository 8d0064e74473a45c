#include "backend/cuda/fault_slot.h"

#include "backend/cuda/status.h"
#include "core/fork.h"
#include "engine/checks.h"

namespace opsnn::cuda {
namespace {

// Reports are reused and never freed: a CUDA graph may write to one after its stream is gone.
// TableMutex guards the list.
std::list<FaultReport*>& SpareReports() {
  static constinit Lazy<std::list<FaultReport*>> spare;
  return spare.Get();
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

}  // namespace

FaultSlot::FaultSlot() {
  std::list<FaultReport*>& spare = SpareReports();
  {
    const std::lock_guard lock(TableMutex());
    if (!spare.empty()) node_.splice(node_.end(), spare, spare.begin());
  }
  if (node_.empty()) node_.push_back(NewReport());
  report_ = node_.front();
  *report_ = {};
}

FaultSlot::~FaultSlot() {
  std::list<FaultReport*>& spare = SpareReports();
  const std::lock_guard lock(TableMutex());
  spare.splice(spare.end(), node_);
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
