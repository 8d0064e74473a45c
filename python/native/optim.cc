// The per-tensor work of opsnn.optim: finding each parameter's operands, checking and describing
// them, and planning one operator call for them all.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <deque>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "kept_lists.h"

namespace opsnn::python {
namespace {

// The lists of a Step operator start with these two. One that is not in use is empty.
constexpr size_t kWeights = 0;
constexpr size_t kGradients = 1;

// What a list holds. The last three are options, and may have None for a parameter that needs none.
enum Role : char {
  kWeight = 'w',
  kGradient = 'g',
  kElements = 'e',
  kUnfactored = 'u',  // Elements that only a weight of rank 0 or 1 has.
  kFactor = 'f',      // What any other weight has in their place.
  kNumber = 'n',
  kCount = 'c',
  kMaster = 'm',
  kCompensation = 'k',
  kOffsets = 'o',
};

bool IsOption(char role) { return role == kMaster || role == kCompensation || role == kOffsets; }

bool MayLack(char role, const ArrayView& weight) {
  return IsOption(role) || role == (weight.rank < 2 ? kFactor : kUnfactored);
}

// The lists for the parameters that have a gradient; `keys` names the state for each further list,
// or is None for one not in use. Returns None if state of one of the first `required` keys has yet
// to be made.
nb::object Gather(const TorchReader& reader, const nb::iterable& params, const nb::dict& state,
                  const nb::tuple& keys, size_t required) {
  std::vector<nb::list> lists(2 + keys.size());
  const auto find = [](nb::handle dict, nb::handle key) -> PyObject* {
    if (!dict.is_valid() || !PyDict_Check(dict.ptr())) return nullptr;
    PyObject* found = PyDict_GetItemWithError(dict.ptr(), key.ptr());
    if (found == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
    return found != Py_None ? found : nullptr;
  };
  // Hashing a tensor runs Python code, and the state is mostly in the parameters' order.
  Py_ssize_t cursor = 0;
  const auto find_state = [&](nb::handle param) {
    PyObject *key = nullptr, *entries = nullptr;
    Py_ssize_t next = cursor;
    if (PyDict_Next(state.ptr(), &next, &key, &entries) == 0 || key != param.ptr())
      return find(state, param);
    cursor = next;
    return entries;
  };
  for (const nb::handle param : params) {
    const nb::object gradient = reader.GradientOf(param);
    if (gradient.is_none()) continue;
    lists[kWeights].append(param);
    lists[kGradients].append(gradient);
    nb::object entries;
    for (size_t k = 0; k < keys.size(); ++k) {
      if (keys[k].is_none()) continue;
      if (!entries.is_valid()) entries = nb::borrow(find_state(param));
      const nb::handle tensor = find(entries, keys[k]);
      if (!tensor.is_valid() && k < required) return nb::none();
      lists[2 + k].append(tensor.is_valid() ? tensor : nb::none());
    }
  }
  return nb::cast(lists);
}

// The dtype of state beside float32, float16 and bfloat16 weights.
using StateDTypes = std::array<int, 3>;

bool IsStateOf(aclDataType weight, aclDataType state, const StateDTypes& dtypes) {
  if (weight == ACL_DOUBLE) return state == weight;
  const int wanted = dtypes[weight == ACL_FLOAT ? 0 : weight == ACL_FLOAT16 ? 1 : 2];
  return state == wanted || (wanted == ACL_UINT8 && state == ACL_FLOAT);  // For small weights.
}

// The operator would find a bad count only while it runs, when other groups have already changed.
const char* CheckCount(const ArrayView& view) {
  const bool single = std::count(view.dims, view.dims + view.rank, 1) == view.rank;
  double count = -1;
  if (single && view.dtype == ACL_FLOAT) count = *static_cast<const float*>(view.data);
  if (single && view.dtype == ACL_DOUBLE) count = *static_cast<const double*>(view.data);
  if (single && view.dtype == ACL_INT64) count = *static_cast<const int64_t*>(view.data);
  return count >= 0 && std::isfinite(count) ? nullptr : "is not a count";
}

// A float32 count stops at 2^24, as it does in torch.
bool Advances(const ArrayView& count) {
  return count.dtype != ACL_FLOAT || *static_cast<const float*>(count.data) < 0x1p24F;
}

const char* CheckLike(const ArrayView& view, const ArrayView& weight, bool dtype_fits) {
  if (!std::equal(view.dims, view.dims + view.rank, weight.dims, weight.dims + weight.rank)) {
    return "differs in shape from the parameter";
  }
  return dtype_fits ? nullptr : "differs in dtype from the parameter";
}

// Calls of a Step operator on one set of tensors. Describing and planning change no tensor, so that
// a step can find every fault in every group before it runs anything.
class StepCall {
 public:
  // Rounding, seeds, the norm of the gradients and its limit. Seeds have state rounded at random.
  using Options = std::tuple<std::string, std::vector<int64_t>, std::optional<double>, double>;
  // The address of LAMB's squares, or 0, and which passes to make.
  using Passes = std::pair<uintptr_t, std::string>;

  // Leaves out the list positions that a kernel cannot take. `roles` has a Role for each list.
  // Without `any_gradient`, only a 16-bit weight may have a gradient of another dtype.
  StepCall(const TorchReader& reader, std::vector<nb::list> lists, std::string roles,
           const StateDTypes& state_dtypes, bool any_gradient, KeptLists& kept)
      : tensors_(std::move(lists)),
        roles_(std::move(roles)),
        state_dtypes_(state_dtypes),
        any_gradient_(any_gradient),
        kept_(kept) {
    if (roles_.size() != tensors_.size()) throw nb::value_error("expected a role for each list");
    kept.lists.resize(tensors_.size());
    const size_t length = tensors_.at(kWeights).size();
    for (size_t k = 0; k < tensors_.size(); ++k) {
      if (tensors_[k].empty()) continue;
      if (tensors_[k].size() != length) throw nb::value_error("the lists differ in length");
      used_.push_back(k);
    }
    std::vector<KeptLists::Member> read(tensors_.size());
    const size_t counts = roles_.find(kCount);
    storages_.reserve(length * used_.size());
    for (size_t position = 0; position < length; ++position) {
      for (const size_t k : used_) kept.lists[k].PrefetchBeyond(position);
      if (!ReadPosition(reader, position, kept, read)) continue;
      has_halves_ |= IsHalf(read[kWeights].view.dtype);
      counts_advance_ &= !tensors_[counts].empty() && Advances(read[counts].view);
      for (const size_t k : used_) kept.lists[k].Put(positions_, read[k]);
      ++positions_;
    }
    lists_.resize(tensors_.size());
    for (const size_t k : used_) lists_[k] = kept.lists[k].Finish(positions_);
  }

  StepCall(const StepCall&) = delete;
  StepCall& operator=(const StepCall&) = delete;

  const nb::dict& declined() const { return declined_; }
  bool has_halves() const { return has_halves_; }
  bool counts_advance() const { return counts_advance_; }

  void Plan(const char* name, const std::vector<double>& numbers,
            const std::vector<int64_t>& integers, const std::vector<bool>& flags,
            std::optional<float> grad_scale, const std::optional<Options>& options,
            const std::optional<Passes>& passes) {
    if (positions_ == 0) return;
    // Any other call points at numbers that end with this one.
    const bool repeats = !grad_scale && !options && !passes && integers.empty();
    KeptPlan::Key key{name, lists_, numbers, flags};
    if (repeats && kept_.plan.Serves(key)) return planned_.push_back(kept_.plan.planned);

    std::vector<opsnnArgument> arguments;
    Descriptors descriptors;
    const auto add_list = [&](size_t k) {
      const aclTensorList* list = k < lists_.size() ? lists_[k].get() : nullptr;
      arguments.push_back({OPSNN_TENSOR_LIST, {.tensorList = list}});
    };
    const auto add_tensor = [&](Owned<aclTensor> tensor) {
      arguments.push_back({OPSNN_TENSOR, {.tensor = descriptors.Keep(std::move(tensor))}});
    };

    for (size_t k = 0; k < lists_.size() && !IsOption(roles_[k]); ++k) add_list(k);
    grad_scale_ = grad_scale.value_or(1);
    add_tensor(grad_scale ? DescribeNumber(ACL_FLOAT, &grad_scale_) : nullptr);
    add_tensor(nullptr);  // No overflow flag.
    for (const double number : numbers) arguments.push_back({OPSNN_DOUBLE, {.number = number}});
    for (const int64_t integer : integers) arguments.push_back({OPSNN_INT, {.integer = integer}});
    for (const bool flag : flags) arguments.push_back({OPSNN_BOOL, {.flag = flag}});

    if (options) {
      const auto& [rounding, seeds, norm, max_norm] = *options;
      const auto* seed_array = descriptors.Keep(Own(aclCreateIntArray(seeds.data(), seeds.size())));
      grad_norm_ = norm.value_or(0);
      for (const Role role : {kMaster, kCompensation, kOffsets}) add_list(roles_.find(role));
      arguments.push_back({OPSNN_STRING, {.string = rounding.c_str()}});
      arguments.push_back({OPSNN_BOOL, {.flag = !seeds.empty()}});
      arguments.push_back({OPSNN_INT_ARRAY, {.intArray = seed_array}});
      add_tensor(norm ? DescribeNumber(ACL_DOUBLE, &grad_norm_) : nullptr);
      arguments.push_back({OPSNN_DOUBLE, {.number = max_norm}});
      arguments.push_back({OPSNN_BOOL, {.flag = false}});  // Skipping is the caller's.
    }
    if (passes) {
      const ArrayView squares{
          std::bit_cast<void*>(passes->first), ACL_DOUBLE, 2, {positions_, 2}, {2, 1}};
      add_tensor(squares.data != nullptr ? Describe(squares) : nullptr);
      arguments.push_back({OPSNN_STRING, {.string = passes->second.c_str()}});
    }
    planned_.push_back(std::make_shared<Planned>(PlanOperator(name, arguments)));
    if (repeats) kept_.plan.Keep(std::move(key), planned_.back());
  }

  // The earliest call that has been planned and not run.
  void Run() {
    if (planned_.empty()) return;
    const std::shared_ptr<Planned> planned = std::move(planned_.front());
    planned_.pop_front();
    const nb::gil_scoped_release release;
    RunPlanned(*planned);
  }

 private:
  bool ReadPosition(const TorchReader& reader, size_t position, const KeptLists& kept,
                    std::vector<KeptLists::Member>& read) {
    for (const size_t k : used_) {
      const nb::handle tensor = PyList_GET_ITEM(tensors_[k].ptr(), position);
      const char role = roles_[k];
      ArrayView& view = read[k].view;
      read[k].object = tensor.ptr();
      if (tensor.is_none() && k != kWeights && MayLack(role, read[kWeights].view)) {
        const aclDataType dtype = role == kCompensation ? ACL_BF16
                                  : role == kOffsets    ? ACL_INT16
                                                        : ACL_FLOAT;
        view = {.dtype = dtype, .rank = 1};
        continue;
      }
      const char* obstacle =
          role == kGradient
              ? reader.ReadGradient(tensor, view, storages_,
                                    kept.lists[kWeights].Has(positions_, read[kWeights]))
              : kept.lists[k].Read(reader, tensor, positions_, role == kWeight, read[k], storages_);
      if (obstacle == nullptr) obstacle = CheckRole(role, view, read[kWeights].view);
      if (obstacle != nullptr) {
        declined_[nb::int_(position)] = nb::make_tuple(k, obstacle);
        return false;
      }
    }
    return true;
  }

  // The operator sees to the rest.
  const char* CheckRole(char role, const ArrayView& view, const ArrayView& weight) const {
    switch (role) {
      case kWeight:
        return IsFloat(view.dtype) ? nullptr : "has a dtype that no kernel takes";
      case kGradient:
        return CheckLike(view, weight,
                         view.dtype == weight.dtype || any_gradient_ || IsHalf(weight.dtype));
      case kElements:
      case kUnfactored:
        return CheckLike(view, weight, IsStateOf(weight.dtype, view.dtype, state_dtypes_));
      case kCount:
        return CheckCount(view);
      default:
        return nullptr;
    }
  }

  std::vector<nb::list> tensors_;
  Holders storages_;
  std::string roles_;
  StateDTypes state_dtypes_;
  bool any_gradient_;
  KeptLists& kept_;
  bool has_halves_ = false;
  bool counts_advance_ = true;
  std::vector<size_t> used_;
  std::vector<KeptLists::List> lists_;
  int64_t positions_ = 0;
  nb::dict declined_;
  float grad_scale_ = 1;
  double grad_norm_ = 0;
  std::deque<std::shared_ptr<Planned>> planned_;
};

}  // namespace

void BindOptim(nb::module_& module) {
  nb::class_<TorchReader>(module, "TorchReader")
      .def(nb::init<const nb::module_&, nb::handle, int>(), nb::arg(), nb::arg().none(),
           nb::arg("device_type") = 1)
      .def("gather", Gather);
  nb::class_<KeptLists>(module, "Descriptors").def(nb::init<>());
  nb::class_<StepCall>(module, "StepCall")
      .def(nb::init<const TorchReader&, std::vector<nb::list>, std::string, const StateDTypes&,
                    bool, KeptLists&>(),
           nb::keep_alive<1, 7>())
      .def_prop_ro("declined", &StepCall::declined)
      .def_prop_ro("has_halves", &StepCall::has_halves)
      .def_prop_ro("counts_advance", &StepCall::counts_advance)
      .def("plan", &StepCall::Plan, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg().none())
      .def("run", &StepCall::Run);
}

}  // namespace opsnn::python
