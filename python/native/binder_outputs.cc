// The outputs of a call: inferring, allocating, computing and returning them.
#include "binder.h"

namespace opsnn::python {
namespace {

nb::object MakeLike(aclTensor* inferred, const Binder::Make& make) {
  aclDataType dtype = ACL_DT_UNDEFINED;
  Check(aclGetDataType(inferred, &dtype));
  int64_t* dims = nullptr;
  uint64_t rank = 0;
  Check(aclGetViewShape(inferred, &dims, &rank));
  const std::unique_ptr<int64_t[]> owner(dims);
  return make(dtype, {dims, rank}, inferred);
}

}  // namespace

void Binder::MakeOutputs(const Make& make) {
  for (const int p : op_.outputs) {
    const bool is_wanted = (left_out_ >> p & 1U) == 0 && IsUsed(op_.parameters[p]);
    if (is_wanted && values_[p] == Py_None) made_ |= uint64_t{1} << p;
  }
  if (made_ == 0) return;

  // Inference describes every output anew, so it gets blanks for the given ones too.
  ByParameter<opsnnArgument> blanked;
  std::copy_n(arguments_.begin(), count_, blanked.begin());
  const auto blank = [](aclDataType dtype = ACL_FLOAT) { return DescribeNumber(dtype, nullptr); };
  const auto first_list = std::ranges::find(op_.parameters, OPSNN_TENSOR_LIST, &Parameter::kind);
  PyObject* const model =
      first_list != op_.parameters.end() ? members_[first_list - op_.parameters.begin()] : nullptr;
  const size_t length = model != nullptr ? PyTuple_GET_SIZE(model) : 0;
  std::vector<aclTensor*> listed;  // The members of the lists that are to be made.
  for (const int p : op_.outputs) {
    if (!is_made(p) && values_[p] == Py_None) continue;
    if (op_.parameters[p].kind == OPSNN_TENSOR) {
      blanked[p].value.tensor = descriptors_.Keep(blank());
      continue;
    }
    std::vector<Owned<aclTensor>> members(length);
    for (Owned<aclTensor>& member : members) {
      member = blank();
      if (is_made(p)) listed.push_back(member.get());
    }
    blanked[p].value.tensorList = descriptors_.Keep(ToList(members, /*even_empty=*/true));
  }
  // A number is kept in a wide tensor, but promotes the outputs like one of the lead's dtype.
  for (const int p : op_.inputs) {
    const Parameter& param = op_.parameters[p];
    const bool follows_lead = op_.promotes && param.kind == OPSNN_TENSOR && param.dtypes == 0;
    if (follows_lead && (numbers_as_tensors_ >> p & 1U) != 0) {
      blanked[p].value.tensor = descriptors_.Keep(blank(LeadDType()));
    }
  }
  Check(opsnnInferOutputs(op_.name.c_str(), blanked.data(), count_));

  auto next = listed.begin();
  for (const int p : op_.outputs) {
    if (!is_made(p)) continue;
    arguments_[p] = blanked[p];
    nb::object made;
    try {
      if (op_.parameters[p].kind == OPSNN_TENSOR) {
        made = MakeLike(const_cast<aclTensor*>(blanked[p].value.tensor), make);
      } else {
        nb::list members;
        for (size_t i = 0; i < length; ++i) members.append(MakeLike(*next++, make));
        made = members;
      }
    } catch (const nb::python_error& error) {
      RethrowNamed(p, error);
    }
    values_[p] = holders_.emplace_back(std::move(made)).ptr();
  }
}

void Binder::AllocateOutputs() {
  MakeOutputs([this](aclDataType dtype, std::span<const int64_t> shape, aclTensor* tensor) {
    void* data = nullptr;
    nb::object array = first_.library == Library::kTorch
                           ? AllocateTorch(dtype, shape, first_.array, data)
                           : AllocateNumpy(dtype, shape, data);
    Check(aclInitTensor(tensor, shape.data(), shape.size(), dtype, nullptr, 0, ACL_FORMAT_ND,
                        nullptr, 0, data));
    return array;
  });
}

nb::object Binder::Run(Planned planned) {
  {
    const nb::gil_scoped_release unlocked;
    RunPlanned(std::move(planned));
  }
  torch_.MarkWritten();
  const auto result = [&](int p) -> nb::object {
    if (first_.library != Library::kOther || !is_made(p)) return nb::borrow(values_[p]);
    if (op_.parameters[p].kind == OPSNN_TENSOR) return InLibraryOf(first_.array, values_[p]);
    nb::list members;
    for (const nb::handle array : value(p)) members.append(InLibraryOf(first_.array, array));
    return members;
  };
  if (op_.outputs.size() <= 1) return op_.outputs.empty() ? nb::none() : result(op_.outputs[0]);
  nb::list results;
  for (const int p : op_.outputs) results.append(result(p));
  return nb::tuple(results);
}

}  // namespace opsnn::python
