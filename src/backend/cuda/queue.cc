#include "backend/cuda/queue.h"

#include "backend/cuda/fault_slot.h"
#include "backend/cuda/on_gpu.h"
#include "backend/cuda/status.h"
#include "engine/separated_call.h"
#include "graph/graph.h"

namespace opsnn::cuda {
namespace {

class Event final : public Marker {
 public:
  Event(int gpu, std::shared_ptr<FaultSlot> faults) : gpu_(gpu), faults_(std::move(faults)) {
    Check(cudaEventCreate(&event_), "cudaEventCreate");
  }
  ~Event() override {
    const OnGpu on(gpu_, std::nothrow);
    cudaEventDestroy(event_);
  }

  cudaEvent_t get() const { return event_; }

  bool Reached() override {
    const OnGpu on(gpu_);
    return IsDone(cudaEventQuery(event_), "cudaEventQuery");
  }

  void Wait() override {
    const OnGpu on(gpu_);
    Check(cudaEventSynchronize(event_), "cudaEventSynchronize");
    faults_->ThrowAnyFault();
  }

  // CUDA tells only the time between two events.
  double Milliseconds() const override { RefuseTwoClocks(); }

  double MillisecondsSince(const Marker& start) const override {
    const auto* earlier = dynamic_cast<const Event*>(&start);
    if (earlier == nullptr || earlier->gpu_ != gpu_) RefuseTwoClocks();
    const OnGpu on(gpu_);
    float milliseconds = 0;
    Check(cudaEventElapsedTime(&milliseconds, earlier->event_, event_), "cudaEventElapsedTime");
    return milliseconds;
  }

 private:
  [[noreturn]] static void RefuseTwoClocks() {
    Refuse("end: expected an event of the same device as start, given one of another");
  }

  int gpu_;
  std::shared_ptr<FaultSlot> faults_;
  cudaEvent_t event_ = nullptr;
};

// A kernel that touched anything else would poison the whole process's CUDA context.
template <class Name>
void CheckIsOn(int gpu, const void* address, const Name& name) {
  cudaPointerAttributes found{};
  Check(cudaPointerGetAttributes(&found, address), "cudaPointerGetAttributes");
  if (found.type == cudaMemoryTypeManaged) return;
  if (found.type != cudaMemoryTypeDevice) {
    Refuse(name, ": expected memory of cuda:", gpu, ", given a host pointer");
  }
  if (found.device != gpu) {
    Refuse(name, ": expected memory of cuda:", gpu,
           ", which the stream is on, given memory of cuda:", found.device);
  }
}

// The host would copy such an input aside, which a stream cannot do without allocating.
void CheckNeedsNoCopy(const Call& call) {
  if (call.op->compose == nullptr && call.op->lowering != &kComposed) return;
  const std::vector<InputPlace> inputs = InputsToCopy(call);
  if (inputs.empty()) return;
  Fail(Fault::kUnsupported, call.param(inputs[0].param).name,
       ": expected memory apart from the outputs on cuda, given one of them");
}

class StreamQueue;
thread_local StreamQueue* running_queue = nullptr;

class StreamQueue final : public Queue {
 public:
  explicit StreamQueue(int gpu) : gpu_(gpu), owned_(true) {
    Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  StreamQueue(int gpu, cudaStream_t stream) : gpu_(gpu), owned_(false), stream_(stream) {}

  ~StreamQueue() override {
    if (!owned_) return;
    const OnGpu on(gpu_, std::nothrow);
    cudaStreamDestroy(stream_);
  }

  void Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) override {
    if (!owned_) faults_->ThrowAnyFault();
    const OnGpu on(gpu_);
    for (const int p : ParamsIn(call.used)) {
      size_t position = 0;
      for (const TensorView& tensor : call.tensors_of(p)) {
        const ArgumentName name{call.param(p), position++};
        if (tensor.size > 0) CheckIsOn(gpu_, tensor.data(), name);
      }
    }
    if (task->WorkspaceBytes() > 0) CheckIsOn(gpu_, workspace, "workspace");
    CheckNeedsNoCopy(call);
    running_queue = this;
    task->Run(call, workspace);
  }

  void Enqueue(KernelEntry kernel, uint32_t blocks, const void* arguments) const {
    void* each[] = {const_cast<void*>(arguments)};
    Check(cudaLaunchKernel(kernel, dim3(blocks), dim3(kBlockThreads), each, 0, stream_),
          "cudaLaunchKernel");
  }

  Word report() const { return faults_->address(); }

  void Copy(const CopyRegion& region) override {
    const OnGpu on(gpu_);
    if (region.rows == 1) {
      Check(cudaMemcpyAsync(region.to, region.from, region.width, cudaMemcpyDefault, stream_),
            "cudaMemcpyAsync");
    } else {
      Check(cudaMemcpy2DAsync(region.to, region.to_pitch, region.from, region.from_pitch,
                              region.width, region.rows, cudaMemcpyDefault, stream_),
            "cudaMemcpy2DAsync");
    }
  }

  void Fill(void* to, uint8_t value, size_t count) override {
    const OnGpu on(gpu_);
    Check(cudaMemsetAsync(to, value, count, stream_), "cudaMemsetAsync");
  }

  std::shared_ptr<Marker> Mark() override {
    const OnGpu on(gpu_);
    auto event = std::make_shared<Event>(gpu_, faults_);
    Check(cudaEventRecord(event->get(), stream_), "cudaEventRecord");
    return event;
  }

  void WaitFor(const std::shared_ptr<Marker>& marker) override {
    const auto* event = dynamic_cast<const Event*>(marker.get());
    if (event == nullptr) return marker->Wait();
    const OnGpu on(gpu_);
    Check(cudaStreamWaitEvent(stream_, event->get(), 0), "cudaStreamWaitEvent");
  }

  bool Idle() override {
    const OnGpu on(gpu_);
    return IsDone(cudaStreamQuery(stream_), "cudaStreamQuery");
  }

  // CUDA keeps the failure of a kernel, and reports it again.
  void Finish() override {
    const OnGpu on(gpu_, std::nothrow);
    cudaStreamSynchronize(stream_);
  }

  void Synchronize() override {
    const OnGpu on(gpu_);
    Check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    faults_->ThrowAnyFault();
  }

 private:
  int gpu_;
  bool owned_;
  cudaStream_t stream_ = nullptr;
  std::shared_ptr<FaultSlot> faults_ = std::make_shared<FaultSlot>();
};

}  // namespace

std::shared_ptr<Queue> NewQueue(int gpu) {
  const OnGpu on(gpu);
  return std::make_shared<StreamQueue>(gpu);
}

std::shared_ptr<Queue> QueueOn(int gpu, void* stream) {
  const OnGpu on(gpu);
  return std::make_shared<StreamQueue>(gpu, static_cast<cudaStream_t>(stream));
}

void Enqueue(KernelEntry kernel, uint32_t blocks, const void* arguments) {
  running_queue->Enqueue(kernel, blocks, arguments);
}

Word FaultReportAddress() { return running_queue->report(); }

}  // namespace opsnn::cuda
