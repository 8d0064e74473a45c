// Any operator by name, on arguments that opsnn.ops has reduced to addresses and numbers.
#include "arguments.h"

namespace opsnn::python {
namespace {

void Run(const char* name, const std::vector<Argument>& given) {
  const Arguments arguments(given);
  const nb::gil_scoped_release unlocked;
  RunOperator(name, arguments.all());
}

// The dtype and shape of each tensor of each of the `wanted` parameters.
auto InferOutputs(const char* name, const std::vector<Argument>& given,
                  const std::vector<size_t>& wanted) {
  const Arguments arguments(given);
  Check(opsnnInferOutputs(name, arguments.all().data(), arguments.all().size()));
  std::vector<std::vector<std::pair<int, Dims>>> outputs;
  for (const size_t p : wanted) {
    auto& members = outputs.emplace_back();
    for (const aclTensor* tensor : arguments.tensors_of(p)) members.push_back(TypeAndShape(tensor));
  }
  return outputs;
}

}  // namespace

void BindCall(nb::module_& module) {
  module.def("run", Run);
  module.def("infer_outputs", InferOutputs);
}

}  // namespace opsnn::python
