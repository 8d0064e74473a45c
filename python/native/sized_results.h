// Outputs whose size depends on data, which the library describes anew after every run.
#pragma once

#include <sstream>

#include "binder.h"

namespace opsnn::python {

// Takes the executor's reports on one such output.
class SizedResult {
 public:
  SizedResult(aclOpExecutor* executor, int parameter, size_t index, void* address)
      : parameter_(parameter), descriptor_(CreateTensor(nullptr, ACL_FLOAT, {}, nullptr)) {
    Check(aclSetTensorAddr(executor, index, descriptor_.get(), address));
  }

  int parameter() const { return parameter_; }
  aclTensor* descriptor() const { return descriptor_.get(); }

  void Trim(Binder& call) const {
    const nb::object fitted = nb::module_::import_("opsnn._sized").attr("fitted");
    call.Replace(parameter_, fitted(call.value_of(parameter_), Read(aclGetViewShape),
                                    Read(aclGetViewStrides), call.is_made(parameter_)));
  }

 private:
  nb::object Read(aclnnStatus (*get)(const aclTensor*, int64_t**, uint64_t*)) const {
    int64_t* values = nullptr;
    uint64_t count = 0;
    Check(get(descriptor_.get(), &values, &count));
    const std::unique_ptr<int64_t[]> owner(values);
    return TupleOf({values, count});
  }

  int parameter_;
  Owned<aclTensor> descriptor_;
};

// The shape that a refusal asks for in place of the call's one output, if that is ours to make.
// Empty for any other refusal.
inline std::vector<int64_t> RoomAskedFor(const Binder& call, std::string_view refusal) {
  constexpr std::string_view kPhrase = "expected room for shape [";
  const std::vector<int>& outputs = call.op().outputs;
  const size_t at = refusal.find(kPhrase);
  std::vector<int64_t> shape;
  if (at == refusal.npos || outputs.size() != 1 || !call.is_made(outputs[0])) return shape;
  std::istringstream numbers(std::string(refusal.substr(at + kPhrase.size())));
  for (int64_t dim = 0; numbers >> dim; numbers.ignore()) shape.push_back(dim);
  return shape;
}

}  // namespace opsnn::python
