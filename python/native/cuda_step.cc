// One call of a Step operator on a GPU, enqueued on a stream of torch's. Nothing here waits.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <map>
#include <string>

#include "kept_lists.h"
#include "opsnn/cuda.h"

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
           const std::vector<double>& numbers, const std::vector<bool>& flags, KeptLists& kept)
      : gpu_(gpu) {
    Descriptors descriptors;
    std::vector<opsnnArgument> arguments;
    kept.lists.resize(lists.size());
    storages_.reserve(lists.size() * lists.at(kWeights).size());
    for (size_t k = 0; k < lists.size(); ++k) {
      const aclTensorList* const list = ReadList(reader, lists[k], k, kept);
      arguments.push_back({OPSNN_TENSOR_LIST, {.tensorList = list}});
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
  static constexpr size_t kWeights = 0, kGradients = 1;

  const aclTensorList* ReadList(const TorchReader& reader, const nb::list& tensors, size_t k,
                                KeptLists& kept) {
    KeptLists::Kept& list = kept.lists[k];
    const bool holds_counts = k + 1 == kept.lists.size();
    size_t position = 0;
    for (const nb::handle tensor : tensors) {
      KeptLists::Member read{tensor.ptr()};
      if (k == kGradients) {  // Mostly new ones, of which nothing is worth remembering.
        read.view = Read(reader, tensor);
      } else {
        Require(list.Read(reader, tensor, position, k == kWeights, read, storages_), read.view);
      }
      list.Put(position, read);
      if (!holds_counts &&
          read.view.dtype != kept.lists[kWeights].members.at(position).view.dtype) {
        throw nb::value_error("a tensor differs in dtype from its parameter");
      }
      ++position;
    }
    return lists_.emplace_back(list.Finish(position)).get();
  }

  ArrayView Read(const TorchReader& reader, nb::handle tensor) {
    ArrayView view;
    Require(reader.ReadGradient(tensor, view, storages_, /*was_dense=*/true), view);
    return view;
  }

  void Require(const char* obstacle, const ArrayView& view) const {
    if (obstacle == nullptr && view.device == gpu_) return;
    throw nb::value_error("a tensor is not a plain, dense, real one on its group's GPU");
  }

  int gpu_;
  aclrtStream stream_ = nullptr;
  Holders storages_;
  std::vector<KeptLists::List> lists_;
  Planned planned_{};
};

}  // namespace

void BindCudaStep(nb::module_& module) {
  nb::class_<CudaStep>(module, "CudaStep")
      .def(nb::init<const TorchReader&, int, uintptr_t, const char*, const std::vector<nb::list>&,
                    const std::vector<nb::object>&, const std::vector<double>&,
                    const std::vector<bool>&, KeptLists&>())
      .def_prop_ro("workspace_bytes", &CudaStep::workspace_bytes)
      .def("run", &CudaStep::Run);
}

}  // namespace opsnn::python
