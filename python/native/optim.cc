// The per-tensor work of opsnn.optim: finding each parameter's operands, checking and describing
// them, and planning one operator call for them all.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "library.h"
#include "optim_tensors.h"

namespace nb = nanobind;

namespace opsnn::python {
namespace {

// The lists of a Step operator: weights, gradients, state and, last, step counts. One that is not
// in use is empty.
constexpr size_t kWeights = 0;
constexpr size_t kGradients = 1;

// The lists for the parameters that have a gradient; `keys` names the state for each further list,
// or is None for one not in use. Returns None if some state has yet to be made.
nb::object Gather(const TorchReader& reader, const nb::iterable& params, const nb::dict& state,
                  const nb::tuple& keys) {
  std::vector<nb::list> lists(2 + keys.size());
  const auto find = [](nb::handle dict, nb::handle key) -> PyObject* {
    if (!dict.is_valid() || !PyDict_Check(dict.ptr())) return nullptr;
    PyObject* found = PyDict_GetItemWithError(dict.ptr(), key.ptr());
    if (found == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
    return found != Py_None ? found : nullptr;
  };
  for (const nb::handle param : params) {
    const nb::object gradient = reader.GradientOf(param);
    if (gradient.is_none()) continue;
    lists[kWeights].append(param);
    lists[kGradients].append(gradient);
    nb::object entries;
    for (size_t k = 0; k < keys.size(); ++k) {
      if (keys[k].is_none()) continue;
      if (!entries.is_valid()) entries = nb::borrow(find(state, param));
      const nb::handle tensor = find(entries, keys[k]);
      if (!tensor.is_valid()) return nb::none();
      lists[2 + k].append(tensor);
    }
  }
  return nb::cast(lists);
}

// The operator would find a bad count only while it runs, when other groups have already changed.
const char* CheckCount(const TorchView& view) {
  const bool single = std::count(view.dims, view.dims + view.rank, 1) == view.rank;
  double count = -1;
  if (single && view.dtype == ACL_FLOAT) count = *static_cast<const float*>(view.data);
  if (single && view.dtype == ACL_DOUBLE) count = *static_cast<const double*>(view.data);
  if (single && view.dtype == ACL_INT64) count = *static_cast<const int64_t*>(view.data);
  return count >= 0 && std::isfinite(count) ? nullptr : "is not a count";
}

const char* CheckLike(const TorchView& view, const TorchView& weight, bool mixed_dtypes) {
  if (!std::equal(view.dims, view.dims + view.rank, weight.dims, weight.dims + weight.rank)) {
    return "differs in shape from the parameter";
  }
  if (view.dtype != weight.dtype && !mixed_dtypes) return "differs in dtype from the parameter";
  return nullptr;
}

// Applies a thread count, unless it is 0, to what is planned in a scope.
class ThreadLimit {
 public:
  explicit ThreadLimit(int32_t count) {
    Check(opsnnGetNumThreads(&previous_));
    if (count > 0) Check(opsnnSetNumThreads(count));
  }
  ~ThreadLimit() {
    int32_t by_default = 0;
    opsnnSetNumThreads(0);
    opsnnGetNumThreads(&by_default);
    if (previous_ != by_default) opsnnSetNumThreads(previous_);
  }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int32_t previous_ = 0;
};

// One call of a Step operator. Describing and planning change no tensor, so that a step can find
// every fault in every group before it runs anything.
class StepCall {
 public:
  // Leaves out the list positions that a kernel cannot take.
  StepCall(const TorchReader& reader, std::vector<nb::list> lists, bool mixed_dtypes)
      : tensors_(std::move(lists)), members_(tensors_.size()) {
    const size_t length = tensors_.at(kWeights).size();
    for (size_t k = 0; k < tensors_.size(); ++k) {
      if (tensors_[k].empty()) continue;
      if (tensors_[k].size() != length) throw nb::value_error("the lists differ in length");
      used_.push_back(k);
      members_[k].reserve(length);
    }
    std::vector<TorchView> views(tensors_.size());
    for (size_t position = 0; position < length; ++position) {
      if (!ReadPosition(reader, position, mixed_dtypes, views)) continue;
      for (const size_t k : used_) {
        const TorchView& view = views[k];
        members_[k].push_back(Own(aclCreateTensor(view.dims, view.rank, view.dtype, view.strides, 0,
                                                  ACL_FORMAT_ND, nullptr, 0, view.data)));
      }
    }
  }

  StepCall(const StepCall&) = delete;
  StepCall& operator=(const StepCall&) = delete;

  const nb::dict& declined() const { return declined_; }

  void Plan(const char* name, const std::vector<double>& numbers, const std::vector<bool>& flags,
            std::optional<float> grad_scale, int32_t threads) {
    if (members_[kWeights].empty()) return;
    std::vector<opsnnArgument> arguments;
    std::vector<Owned<aclTensorList>> lists;
    for (std::vector<Owned<aclTensor>>& members : members_) {
      lists.push_back(members.empty() ? nullptr : ToList(members));
      arguments.push_back({OPSNN_TENSOR_LIST, {.tensorList = lists.back().get()}});
    }
    Owned<aclTensor> scale;
    if (grad_scale) {
      grad_scale_ = *grad_scale;
      scale = Own(aclCreateTensor(nullptr, 0, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0,
                                  &grad_scale_));
    }
    arguments.push_back({OPSNN_TENSOR, {.tensor = scale.get()}});
    arguments.push_back({OPSNN_TENSOR, {.tensor = nullptr}});  // No overflow flag.
    for (const double number : numbers) arguments.push_back({OPSNN_DOUBLE, {.number = number}});
    for (const bool flag : flags) arguments.push_back({OPSNN_BOOL, {.flag = flag}});

    const ThreadLimit limit(threads);
    planned_ = PlanOperator(name, arguments);
  }

  void Run() {
    Planned planned = std::move(planned_);
    if (planned.executor == nullptr) return;
    const nb::gil_scoped_release release;
    RunPlanned(std::move(planned));
  }

 private:
  bool ReadPosition(const TorchReader& reader, size_t position, bool mixed_dtypes,
                    std::vector<TorchView>& views) {
    for (const size_t k : used_) {
      const nb::handle tensor = PyList_GET_ITEM(tensors_[k].ptr(), position);
      const char* obstacle =
          k == kGradients ? reader.ReadGradient(tensor, views[k]) : reader.Read(tensor, views[k]);
      if (obstacle == nullptr && k != kWeights) {
        obstacle = k + 1 == views.size() ? CheckCount(views[k])
                                         : CheckLike(views[k], views[kWeights], mixed_dtypes);
      }
      if (obstacle != nullptr) {
        declined_[nb::int_(position)] = nb::make_tuple(k, obstacle);
        return false;
      }
    }
    return true;
  }

  static Owned<aclTensorList> ToList(std::vector<Owned<aclTensor>>& members) {
    std::vector<const aclTensor*> pointers;
    pointers.reserve(members.size());
    for (const Owned<aclTensor>& member : members) pointers.push_back(member.get());
    Owned<aclTensorList> list = Own(aclCreateTensorList(pointers.data(), pointers.size()));
    for (Owned<aclTensor>& member : members) static_cast<void>(member.release());
    members.clear();
    return list;
  }

  std::vector<nb::list> tensors_;  // Keeps the memory alive.
  std::vector<size_t> used_;
  std::vector<std::vector<Owned<aclTensor>>> members_;
  nb::dict declined_;
  float grad_scale_ = 1;
  Planned planned_{};
};

}  // namespace

void BindOptim(nb::module_& module) {
  // Torch keeps optimizer classes, and through them the reader, alive past the interpreter's end.
  nb::set_leak_warnings(false);
  nb::class_<TorchReader>(module, "TorchReader")
      .def(nb::init<const nb::module_&, nb::handle>(), nb::arg(), nb::arg().none())
      .def("gather", Gather);
  nb::class_<StepCall>(module, "StepCall")
      .def(nb::init<const TorchReader&, std::vector<nb::list>, bool>())
      .def_prop_ro("declined", &StepCall::declined)
      .def("plan", &StepCall::Plan, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("run", &StepCall::Run);
}

}  // namespace opsnn::python
