// Turns Python's values into an operator's arguments in their C form. Calling, inferring and
// explaining all start here.
#pragma once

#include <array>
#include <forward_list>
#include <functional>

#include "arrays.h"
#include "descriptors.h"
#include "numbers.h"

namespace opsnn::python {

// Stands for a dense tensor in a call that is planned and not run.
struct WithoutData {
  aclDataType dtype;
  std::vector<int64_t> shape;
};

class Binder {
 public:
  // Takes a value for each parameter, which must outlive it. None leaves an optional input out, and
  // an output to be made. False leaves an optional output out.
  Binder(const Definition& op, std::span<PyObject* const> values);
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;

  std::span<const opsnnArgument> arguments() const { return {arguments_.data(), count_}; }
  nb::handle value(int p) const { return values_[p]; }
  bool is_made(int p) const { return (made_ >> p & 1U) != 0; }

  // Infers the outputs that are to be made. The value of each is then what `make` returns for it,
  // or a list of that. `make` may give the descriptor its data.
  using Make = std::function<nb::object(aclDataType, std::span<const int64_t>, aclTensor*)>;
  void MakeOutputs(const Make& make);
  // The same, with arrays that are NumPy's unless the first array given is torch's.
  void AllocateOutputs();
  // Runs what was planned for the arguments, gives the written tensors new versions, and returns
  // the outputs.
  nb::object Run(Planned planned);

 private:
  enum class Library : uint8_t { kNumpy, kTorch, kOther };

  // Whether a condition of the definition holds.
  bool IsOn(int p, int element = Parameter::kNone) const {
    return p == Parameter::kNone || (element < 63 && (on_[p] >> (element + 1) & 1U) != 0);
  }
  bool IsUsed(const Parameter& param) const { return IsOn(param.used_if, param.used_if_element); }

  // In a handler: puts the operator and the argument before a refusal.
  [[noreturn]] void RethrowNamed(int p, const nb::python_error& error) const;
  void NoteWhetherGiven(int p);
  uint64_t BindAttribute(int p);
  void BindTensors(int p);
  nb::tuple MembersOf(int p, const char* noun);
  template <class Convert>
  auto ConvertEach(const nb::tuple& members, const Convert& convert);
  Owned<aclTensor> ToTensor(int p, nb::handle value, bool written);
  bool ShareList(int p, bool written);
  aclDataType LeadDType() const;  // At the current position.
  StoredNumber Store(int p, nb::handle value);

  template <class T>
  using ByParameter = std::array<T, Definition::kMostParameters>;

  const Definition& op_;
  size_t count_;
  ByParameter<PyObject*> values_;
  ByParameter<PyObject*> members_;  // The tuple of a tensor list, once it is bound.
  ByParameter<opsnnArgument> arguments_;
  ByParameter<uint64_t> on_;  // A bit for the parameter, then one for each flag of an array.
  uint64_t made_ = 0, left_out_ = 0, numbers_as_tensors_ = 0;
  int position_ = Parameter::kNone;  // In the list that is being converted.
  std::string lead_dtypes_;          // Of the lead's tensors. A string, so that a few need no heap.
  struct {
    int parameter = Definition::kMostParameters;
    nb::handle array;
    Library library = Library::kNumpy;
  } first_;  // The array whose library the outputs belong to.
  std::forward_list<StoredNumber> numbers_;
  Holders holders_;
  TorchOperands torch_;
  Descriptors descriptors_;
};

}  // namespace opsnn::python
