// A graph of opsnn/graph.h that is built from Python, and run on torch's tensors.
#pragma once

#include <nanobind/stl/vector.h>

#include <optional>

#include "arguments.h"
#include "opsnn/graph.h"
#include "torch_reader.h"

namespace opsnn::python {

// Torch's tensors are in host memory, whichever device OPSNN_DEVICE names.
class OnCpu {
 public:
  OnCpu() {
    static aclrtContext cpu = nullptr;  // Kept for good; the GIL guards it.
    if (cpu == nullptr) Check(opsnnCreateContext(&cpu, "cpu"));
    Check(aclrtSetCurrentContext(cpu));
  }
  ~OnCpu() { aclrtSetCurrentContext(previous_); }
  OnCpu(const OnCpu&) = delete;
  OnCpu& operator=(const OnCpu&) = delete;

 private:
  aclrtContext previous_ = CurrentContext();
};

// The stride of an axis of size 1 says nothing, and torch does not keep it.
inline bool LaidOutAlike(const ArrayView& a, const ArrayView& b) {
  if (a.dtype != b.dtype || !std::ranges::equal(a.shape(), b.shape())) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.dims[axis] > 1 && a.strides[axis] != b.strides[axis]) return a.empty();
  }
  return true;
}

class Graph {
 public:
  using Integers = std::vector<int64_t>;
  using Seconds = nb::ndarray<double, nb::ndim<1>, nb::c_contig>;

  Graph() { Check(opsnnGraphCreate(&graph_)); }
  ~Graph() {
    if (simulator_ != nullptr) aclrtDestroyStream(simulator_);
    opsnnGraphDestroy(graph_);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // Values and views are numbered together, from 0. Only a constant has an address.
  void AddValue(int role, int dtype, const Integers& shape, const Integers& strides,
                uintptr_t address) {
    const ArrayView view = Add(opsnnGraphRole(role), dtype, shape, strides, address);
    if (role >= OPSNN_GRAPH_CONSTANT) return;
    places_.push_back({arguments_.size(), 0});
    arguments_.push_back(view);
  }

  // An input that takes no tensor of its own: it starts at a byte of an earlier argument.
  void AddPart(size_t argument, size_t start, int dtype, const Integers& shape,
               const Integers& strides) {
    if (argument >= arguments_.size()) throw nb::index_error("expected an earlier argument");
    Add(OPSNN_GRAPH_INPUT, dtype, shape, strides, 0);
    places_.push_back({argument, start});
  }

  void AddView(size_t of, int dtype, const Integers& shape, const Integers& strides,
               int64_t offset) {
    aclTensor* view = nullptr;
    Check(opsnnGraphAddViewAs(graph_, values_.at(of), static_cast<aclDataType>(dtype), shape.data(),
                              shape.size(), strides.data(), offset, &view));
    values_.push_back(view);
  }

  void AddNode(const Definition& op, const nb::tuple& values) {
    if (values.size() != op.parameters.size()) throw nb::value_error("expected all parameters");
    const Binder call(op, ItemsOf(values));
    const Arguments arguments(call, values_);
    Check(opsnnGraphAddNode(graph_, op.name.c_str(), arguments.all().data(), values.size()));
  }

  // Each run adds the time of each node to `seconds`. A graph is for the CPU, unless it is
  // `simulated`: then it is for the thread's device, which must be sim.
  void Compile(Seconds seconds, bool simulated) {
    seconds_ = std::move(seconds);
    std::optional<OnCpu> on_cpu;
    if (simulated) {
      Check(aclrtCreateStream(&simulator_));
    } else {
      on_cpu.emplace();
    }
    {
      const nb::gil_scoped_release unlocked;
      Check(opsnnGraphCompile(graph_, &workspace_bytes_));
    }
    TakeTimes();
  }

  // Takes a tensor for each input, output and state. If some are not plain memory of the layout
  // that was planned for, it runs nothing and returns their positions.
  nb::list Run(const TorchReader& reader, const nb::list& tensors, bool keep_workspace) {
    if (tensors.size() != arguments_.size()) throw nb::value_error("expected all tensors");
    nb::list unsuitable;
    Holders storages;
    storages.reserve(arguments_.size());
    std::vector<std::byte*> starts(arguments_.size());
    for (size_t i = 0; i < starts.size(); ++i) {
      const nb::object tensor = tensors[i];
      ArrayView view{};
      if (!reader.IsPlain(tensor) || reader.Export(tensor, view) != nullptr ||
          !LaidOutAlike(view, arguments_[i]) || reader.Hold(tensor, view, storages) != nullptr ||
          (IsComplex(view.dtype) && tensor.attr("is_conj")().is(Py_True))) {
        unsuitable.append(i);
      }
      starts[i] = static_cast<std::byte*>(view.data);
    }
    if (nb::len(unsuitable) > 0) return unsuitable;
    std::vector<void*> addresses(places_.size());
    std::ranges::transform(places_, addresses.begin(), [&](const Place& place) {
      return starts[place.argument] + place.start;
    });
    RunAt(addresses, keep_workspace);
    TakeTimes();
    return unsuitable;
  }

  // Takes the address of each input, output and state, and releases the GIL.
  void RunAt(std::span<void* const> addresses, bool keep_workspace) const {
    const auto run = [&](void* workspace) {
      Check(opsnnGraphRun(graph_, addresses.data(), addresses.size(), workspace, workspace_bytes_,
                          simulator_));
      if (simulator_ != nullptr) Check(aclrtSynchronizeStream(simulator_));
    };
    const OnCpu on_cpu;
    const nb::gil_scoped_release unlocked;
    if (keep_workspace) {
      WithWorkspace(workspace_bytes_, run);
    } else {
      run(std::make_unique_for_overwrite<std::byte[]>(workspace_bytes_).get());
    }
  }

  const char* Explain() const {
    const char* json = nullptr;
    Check(opsnnGraphExplain(graph_, &json));
    return json;
  }

 private:
  struct Place {
    size_t argument, start;
  };

  ArrayView Add(opsnnGraphRole role, int dtype, const Integers& shape, const Integers& strides,
                uintptr_t address) {
    CheckRank(static_cast<int>(shape.size()));
    ArrayView view{std::bit_cast<void*>(address), static_cast<aclDataType>(dtype),
                   static_cast<int>(shape.size())};
    std::ranges::copy(shape, view.dims);
    std::copy_n(strides.begin(), std::min(strides.size(), shape.size()), view.strides);
    aclTensor* value = nullptr;
    Check(opsnnGraphAddValue(graph_, role, Describe(view).get(), &value));
    values_.push_back(value);
    return view;
  }

  void TakeTimes() { Check(opsnnGraphTakeTimes(graph_, seconds_.data(), seconds_.size())); }

  opsnnGraph* graph_ = nullptr;
  aclrtStream simulator_ = nullptr;
  std::vector<aclTensor*> values_;
  std::vector<ArrayView> arguments_;
  std::vector<Place> places_;  // For each address of a run.
  uint64_t workspace_bytes_ = 0;
  Seconds seconds_;
};

}  // namespace opsnn::python
