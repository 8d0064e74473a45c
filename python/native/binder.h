// Turns Python's values into plain data: a layout, which is all that a plan depends on, and the
// tensors' addresses. Calling, inferring and explaining all start here.
#pragma once

#include <array>
#include <forward_list>

#include "arrays.h"
#include "numbers.h"

namespace opsnn::python {

// A dense tensor that is planned for and has no memory.
struct WithoutData {
  aclDataType dtype;
  std::vector<int64_t> shape;
};

// A value of the graph that is being built, by its number there.
struct GraphValue {
  size_t number;
  aclDataType dtype;
};

class Binder {
 public:
  static constexpr int64_t kAbsent = -1;

  // Takes a value for each parameter, which must outlive it. None leaves an optional input out, and
  // an output to be made. False leaves an optional output out.
  Binder(const Definition& definition, std::span<PyObject* const> values);
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;

  const Definition& op() const { return op_; }
  // Two calls of an operator with equal layouts differ in their addresses alone.
  std::span<const int64_t> layout() const { return layout_; }
  // A parameter's part is its count of members, or kAbsent, and then the members. A tensor is a
  // dtype, a rank, and the dims and strides; a scalar is a dtype and its bits; all else is one
  // word.
  const int64_t* layout_of(int p) const { return &layout_[bound_[p].first_word]; }
  size_t count_of(int p) const { return std::max<int64_t>(*layout_of(p), 0); }
  std::span<void* const> addresses() const { return addresses_; }
  size_t first_address_of(int p) const { return bound_[p].first_address; }
  // An earlier list with the very same tensors, or Parameter::kNone.
  int repeats(int p) const { return bound_[p].repeats; }
  // Whether an output is to be made. Its tensors are blanks in the layout.
  bool is_made(int p) const { return (made_ >> p & 1U) != 0; }
  // Whether the call writes an output whose size depends on data.
  bool is_sized_by_data(int p) const {
    return op_.parameters[p].sized_by_data && count_of(p) > 0 && IsUsed(op_.parameters[p]);
  }
  nb::handle value_of(int p) const { return bound_[p].value; }
  // Gives an output another array to be returned.
  void Replace(int p, const nb::object& array) {
    bound_[p].value = holders_.emplace_back(array).ptr();
  }
  // A number is kept in a wide tensor, but promotes the outputs like one of the lead's dtype.
  bool promotes_like_lead(int p) const { return (like_lead_ >> p & 1U) != 0; }
  aclDataType LeadDType() const;

  // Takes the tensors of all the outputs to be made. They are NumPy's unless the first array given
  // is torch's.
  void Allocate(std::span<const WithoutData> tensors);
  // Once the operator has run: gives the written tensors new versions, and returns the outputs.
  nb::object Finish();

 private:
  enum class Library : uint8_t { kNumpy, kTorch, kOther };

  struct Bound {
    PyObject* value;
    PyObject* members;  // The tuple of a tensor list, once it is bound.
    uint64_t on;        // A bit for the parameter, then one for each flag of an array.
    size_t first_word, end_word, first_address;
    int repeats;
  };

  // Whether a condition of the definition holds.
  bool IsOn(int p, int element = Parameter::kNone) const {
    return p == Parameter::kNone || (element < 63 && (bound_[p].on >> (element + 1) & 1U) != 0);
  }
  bool IsUsed(const Parameter& param) const { return IsOn(param.used_if, param.used_if_element); }

  void BindAll(std::span<PyObject* const> values);
  bool LearnLength();
  size_t LengthOf(int p);
  void Bind(int p);
  nb::tuple MembersOf(int p) const;
  bool BindAttribute(int p, nb::handle value);
  void BindTensor(int p, nb::handle value, bool written);
  void Append(const ArrayView& view);
  bool RepeatList(int p, bool written);
  StoredNumber Store(int p, nb::handle value) const;
  // In a handler: puts the operator and the argument before a refusal.
  [[noreturn]] void RethrowNamed(int p, const nb::python_error& error) const;

  const Definition& op_;
  std::array<Bound, Definition::kMostParameters> bound_;
  std::array<std::byte, 2048> room_;  // Most calls need no heap.
  std::pmr::monotonic_buffer_resource arena_{room_.data(), room_.size()};
  std::pmr::vector<int64_t> layout_{&arena_};
  std::pmr::vector<void*> addresses_{std::pmr::polymorphic_allocator<>(&arena_)};
  uint64_t made_ = 0, like_lead_ = 0;
  // Of the output lists that are to be made, where no input list says how long they are.
  std::pmr::vector<std::pair<int, size_t>> lengths_{&arena_};
  int position_ = Parameter::kNone;  // In the list that is being bound.
  std::pmr::vector<aclDataType> lead_dtypes_{&arena_};
  struct {
    int parameter = Definition::kMostParameters;
    nb::handle array;
    Library library = Library::kNumpy;
  } first_;  // The array whose library the outputs belong to.
  std::forward_list<StoredNumber> numbers_;
  Holders holders_{&arena_};
  TorchOperands torch_{arena_};
};

}  // namespace opsnn::python
