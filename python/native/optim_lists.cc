// What opsnn.optim does to whole lists besides stepping them: norms, zeroing and sampling.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include <bit>
#include <functional>
#include <numeric>

#include "torch_reader.h"

namespace opsnn::python {
namespace {

int64_t ElementsOf(const ArrayView& view) {
  return std::reduce(view.dims, view.dims + view.rank, int64_t{1}, std::multiplies());
}

// Calls an operator on the tensors that a kernel can take, as its first argument, and returns the
// positions of the others.
std::vector<size_t> RunOnList(const char* name, const TorchReader& reader, const nb::list& tensors,
                              bool floats_only, std::vector<opsnnArgument> arguments) {
  std::vector<Owned<aclTensor>> members;
  std::vector<size_t> declined;
  Holders storages;
  for (size_t position = 0; position < tensors.size(); ++position) {
    ArrayView view;
    const bool readable = reader.ReadGradient(tensors[position], view, storages) == nullptr;
    if (readable && (!floats_only || IsFloat(view.dtype))) {
      members.push_back(Describe(view));
    } else {
      declined.push_back(position);
    }
  }
  if (!members.empty()) {
    const Owned<aclTensorList> list = ToList(members);
    arguments.insert(arguments.begin(), {OPSNN_TENSOR_LIST, {.tensorList = list.get()}});
    const nb::gil_scoped_release release;
    Planned planned = PlanOperator(name, arguments);
    RunPlanned(planned);
  }
  return declined;
}

// The norm of the gradients that a kernel can read, and the positions of the others.
std::pair<double, std::vector<size_t>> GradNorm(const TorchReader& reader,
                                                const nb::list& gradients) {
  double norm = 0;
  const Owned<aclTensor> result = DescribeNumber(ACL_DOUBLE, &norm);
  std::vector<size_t> declined = RunOnList("GradNorm", reader, gradients, /*floats_only=*/true,
                                           {{OPSNN_TENSOR, {.tensor = result.get()}}});
  return {norm, std::move(declined)};
}

// Zeroes the tensors that a kernel can write, and returns the positions of the others.
std::vector<size_t> Clear(const TorchReader& reader, const nb::list& tensors) {
  return RunOnList("ForeachZeroInplace", reader, tensors, /*floats_only=*/false, {});
}

// For dense tensors that have yet to be touched. A step walks several long arrays at once, and with
// small pages spends a twentieth of its time on their tables. The system may ignore the advice.
void AdviseHugePages(const TorchReader& reader, const nb::list& tensors) {
  constexpr uintptr_t kHugePage = 2 << 20;
  Holders storages;
  for (const nb::handle tensor : tensors) {
    ArrayView view;
    if (reader.ReadGradient(tensor, view, storages) != nullptr) continue;
    const auto address = std::bit_cast<uintptr_t>(view.data);
    const uintptr_t begin = (address + kHugePage - 1) / kHugePage * kHugePage;
    const uintptr_t end =
        (address + ElementsOf(view) * aclDataTypeSize(view.dtype)) / kHugePage * kHugePage;
    if (begin < end) madvise(std::bit_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
  }
}

// FNV-1a of some evenly spaced elements, in row-major order whatever the strides.
uint64_t HashOfSample(const ArrayView& view) {
  constexpr int64_t kSamples = 64;
  const int64_t size = ElementsOf(view);
  const size_t width = aclDataTypeSize(view.dtype);
  uint64_t hash = 0xcbf29ce484222325;
  // An odd spacing does not stay in one column.
  for (int64_t element = 0; element < size; element += size / kSamples | 1) {
    int64_t rest = element, offset = 0;
    for (int axis = view.rank - 1; axis >= 0; rest /= view.dims[axis--]) {
      offset += rest % view.dims[axis] * view.strides[axis];
    }
    const uint8_t* bytes = static_cast<const uint8_t*>(view.data) + offset * width;
    for (size_t k = 0; k < width; ++k) hash = (hash ^ bytes[k]) * 0x100000001b3;
  }
  return hash;
}

// A tensor that no kernel can read gets 0.
std::vector<uint64_t> SampleHashes(const TorchReader& reader, const nb::list& tensors) {
  std::vector<uint64_t> hashes;
  Holders storages;
  for (const nb::handle tensor : tensors) {
    ArrayView view;
    hashes.push_back(reader.ReadMemory(tensor, view, storages) == nullptr ? HashOfSample(view) : 0);
  }
  return hashes;
}

}  // namespace

void BindOptimLists(nb::module_& module) {
  module.def("grad_norm", GradNorm);
  module.def("advise_huge_pages", AdviseHugePages);
  module.def("clear", Clear);
  module.def("sample_hashes", SampleHashes);
}

}  // namespace opsnn::python
