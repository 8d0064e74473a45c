// One call of a Step operator on a GPU, enqueued on a stream of torch's. Nothing here waits.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <map>
#include <string>

#include "opsnn/cuda.h"
#include "torch_reader.h"

namespace opsnn::python {
namespace {

// Makes a GPU the thread's device for the length of a scope.
class OnGpu {
 public:
  explicit OnGpu(int gpu) {
    Check(opsnnCreateContext(&context_, ("cuda:" + std::to_string(gpu)).c_str()));
  }
  ~OnGpu() {
    aclrtSetCurrentContext(previous_);
    aclrtDestroyContext(context_);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  aclrtContext previous_ = CurrentContext();
  aclrtContext context_ = nullptr;
};

// Kept for good, as torch keeps its streams: letting go of one would wait for it. The GIL guards
// it.
aclrtStream Adopted(int gpu, uintptr_t handle) {
  static auto& streams = *new std::map<std::pair<int, uintptr_t>, aclrtStream>;
  aclrtStream& stream = streams[{gpu, handle}];
  if (stream == nullptr) Check(opsnnAdoptCudaStream(&stream, gpu, std::bit_cast<void*>(handle)));
  return stream;
}

class CudaStep {
 public:
  // `lists` has the weights, gradients, state and, last, the counts; one not in use is empty.
  // `scalars` has the loss scale and the overflow flag, or None. Whatever it raises, nothing has
  // changed.
  CudaStep(const TorchReader& reader, int gpu, uintptr_t stream, const char* name,
           const std::vector<nb::list>& lists, const std::vector<nb::object>& scalars,
           const std::vector<double>& numbers, const std::vector<bool>& flags)
      : gpu_(gpu) {
    Descriptors descriptors;
    std::vector<opsnnArgument> arguments;
    std::vector<aclDataType> dtypes;
    for (const nb::list& list : lists) {
      std::vector<Owned<aclTensor>> members;
      for (const nb::handle tensor : list) {
        const ArrayView view = Read(reader, tensor);
        if (&list == &lists.front()) dtypes.push_back(view.dtype);
        if (&list != &lists.back() && view.dtype != dtypes.at(members.size())) {
          throw nb::value_error("a tensor differs in dtype from its parameter");
        }
        members.push_back(Describe(view));
      }
      const aclTensorList* made = members.empty() ? nullptr : descriptors.Keep(ToList(members));
      arguments.push_back({OPSNN_TENSOR_LIST, {.tensorList = made}});
    }
    for (const nb::object& scalar : scalars) {
      const aclTensor* made =
          scalar.is_none() ? nullptr : descriptors.Keep(Describe(Read(reader, scalar)));
      arguments.push_back({OPSNN_TENSOR, {.tensor = made}});
    }
    for (const double number : numbers) arguments.push_back({OPSNN_DOUBLE, {.number = number}});
    for (const bool flag : flags) arguments.push_back({OPSNN_BOOL, {.flag = flag}});

    const OnGpu on(gpu);
    planned_ = PlanOperator(name, arguments);
    stream_ = Adopted(gpu, stream);
  }

  CudaStep(const CudaStep&) = delete;
  CudaStep& operator=(const CudaStep&) = delete;

  uint64_t workspace_bytes() const { return planned_.workspace_bytes; }

  void Run(uintptr_t workspace) {
    Check(opsnnRun(std::bit_cast<void*>(workspace), workspace_bytes(), planned_.executor.release(),
                   stream_));
  }

 private:
  ArrayView Read(const TorchReader& reader, nb::handle tensor) {
    ArrayView view;
    if (reader.ReadMemory(tensor, view, storages_) != nullptr ||
        reader.CheckSign(tensor) != nullptr || view.device != gpu_) {
      throw nb::value_error("a tensor is not a plain, dense, real one on its group's GPU");
    }
    return view;
  }

  int gpu_;
  aclrtStream stream_ = nullptr;
  Holders storages_;
  Planned planned_{};
};

}  // namespace

void BindCudaStep(nb::module_& module) {
  nb::class_<CudaStep>(module, "CudaStep")
      .def(nb::init<const TorchReader&, int, uintptr_t, const char*, const std::vector<nb::list>&,
                    const std::vector<nb::object>&, const std::vector<double>&,
                    const std::vector<bool>&>())
      .def_prop_ro("workspace_bytes", &CudaStep::workspace_bytes)
      .def("run", &CudaStep::Run);
}

}  // namespace opsnn::python
