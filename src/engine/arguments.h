// A call's arguments by name, as operators that are not plain formulas see them. Such an operator
// is a struct with kParams, kDefinition and
//
//   Infer(auto& a)        refuses arguments that do not fit together, and names each output's
//   shape; Lower(const auto& a)  restates a checked call as a problem for an engine
//   (engine/lowering.h).
//
// Before Infer runs, every dtype, number range and choice has been checked against kParams.
#pragma once

#include "core/error.h"
#include "core/shape.h"
#include "engine/formula.h"

namespace opsnn {

// By parameter number. These hold the code, so that each operator adds only the lookups.
namespace by_number {
std::string_view Choice(const Call& call, int p);
int Axis(const Param& param, int64_t given, int rank);
uint32_t Axes(const Call& call, int p, int rank);
void ExpectShape(const Call& call, int p, size_t position, std::span<const int64_t> shape);
void ExpectCount(const Call& call, int p, int64_t count);
void ExpectRank(const Call& call, int p, int least, int most);
void ExpectDType(const Call& call, int p, size_t position, DType dtype);
void ExpectLength(const Call& call, int p, size_t least, size_t most);
void ExpectRange(const Call& call, int p, int64_t least, int64_t most);
void Infer(Call& call, int p, size_t position, std::span<const int64_t> shape, DType dtype);
}  // namespace by_number

template <class Op>
class Arguments {
 public:
  using Name = ParamIndex<Op>;

  explicit Arguments(const Call& call) : call_(call) {}
  const Call& call() const { return call_; }

  const TensorView& tensor(Name name) const { return call_.tensor(name.value, 0); }
  std::span<const TensorView> tensors(Name name) const { return call_.tensors_of(name.value); }
  // Null if it is absent, or its condition is off.
  const TensorView* optional(Name name) const {
    return call_.uses_tensors_of(name.value) ? &tensor(name) : nullptr;
  }

  // True, not zero, or not empty. An optional scalar or dtype is on if it is given.
  bool on(Name name) const { return call_.is_on(name.value); }
  double number(Name name) const { return call_.arguments[name.value].number; }
  int64_t integer(Name name) const { return call_.arguments[name.value].integer; }
  // A number as it was given, for a composite to pass on.
  const Call::Argument& scalar(Name name) const { return call_.arguments[name.value]; }
  // That of a scalar, or the value of a DataType.
  DType dtype(Name name) const { return call_.arguments[name.value].scalar_dtype; }
  std::span<const int64_t> integers(Name name) const { return call_.integers_of(name.value); }
  std::string_view choice(Name name) const { return by_number::Choice(call_, name.value); }

  // Negative axes count from the end, and rank 0 has the axes of rank 1. Refuses any other.
  int axis(Name name, int rank) const {
    return by_number::Axis(call_.param(name.value), integer(name), rank);
  }
  // A bit for each axis in an array. Also refuses one that is repeated.
  uint32_t axes(Name name, int rank) const { return by_number::Axes(call_, name.value, rank); }

 private:
  const Call& call_;
};

// The argument of Infer. Each check passes over a tensor that is not in use.
template <class Op>
class Inference : public Arguments<Op> {
 public:
  using Name = ParamIndex<Op>;

  Inference(Call& call, Outputs outputs) : Arguments<Op>(call), call_(call), outputs_(outputs) {}

  // An output must have this shape; [] and [1] pass for each other. `dtype` is what it gets when it
  // is inferred: a caller's own may have any that its parameter allows.
  void Output(Name name, const Shape& shape, DType dtype, size_t position = 0) {
    if (outputs_ == Outputs::kInfer) by_number::Infer(call_, name.value, position, shape, dtype);
    ExpectShape(name, shape, position);
  }

  // Likewise, where clients disagree on the shape: any with as many elements will do.
  void OutputOfAnyShape(Name name, const Shape& shape, DType dtype) {
    if (outputs_ == Outputs::kInfer) by_number::Infer(call_, name.value, 0, shape, dtype);
    ExpectCount(name, DenseView(dtype, shape).size);
  }

  void ExpectShape(Name name, const Shape& shape, size_t position = 0) const {
    by_number::ExpectShape(call_, name.value, position, shape);
  }
  void ExpectCount(Name name, int64_t count) const {
    by_number::ExpectCount(call_, name.value, count);
  }
  void ExpectRank(Name name, int least, int most = kMaxRank) const {
    by_number::ExpectRank(call_, name.value, least, most);
  }
  void ExpectDType(Name name, DType dtype, size_t position = 0) const {
    by_number::ExpectDType(call_, name.value, position, dtype);
  }
  // Of an array or a list.
  void ExpectLength(Name name, size_t least, size_t most) const {
    by_number::ExpectLength(call_, name.value, least, most);
  }
  // Of an integer, or each in an array.
  void ExpectRange(Name name, int64_t least, int64_t most = INT64_MAX) const {
    by_number::ExpectRange(call_, name.value, least, most);
  }

 private:
  Call& call_;
  Outputs outputs_;
};

}  // namespace opsnn
