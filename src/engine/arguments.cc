#include "engine/arguments.h"

#include "core/parse.h"

namespace opsnn::by_number {
namespace {

const TensorView* InUse(const Call& call, int p, size_t position) {
  if (!call.uses_tensors_of(p) || position >= call.tensors_of(p).size()) return nullptr;
  return &call.tensor(p, position);
}

std::string Between(int64_t least, int64_t most) {
  if (most == INT64_MAX) return Concat("at least ", least);
  return least == most ? Concat(least) : Concat(least, " to ", most);
}

}  // namespace

std::string_view Choice(const Call& call, int p) {
  return Split(call.param(p).choices, ',')[call.arguments[p].integer];
}

int Axis(const Param& param, int64_t given, int rank) {
  const int axes = std::max(rank, 1);
  if (given < -axes || given >= axes) {
    Refuse(param.name, ": expected an axis from ", -axes, " to ", axes - 1, ", given ", given);
  }
  return static_cast<int>(given < 0 ? given + axes : given);
}

uint32_t Axes(const Call& call, int p, int rank) {
  uint32_t bits = 0;
  for (const int64_t given : call.integers_of(p)) {
    const int axis = Axis(call.param(p), given, rank);
    if ((bits >> axis & 1U) != 0) {
      Refuse(call.param(p).name, ": expected each axis once, given ", call.integers_of(p),
             ", which repeats axis ", axis);
    }
    bits |= 1U << axis;
  }
  return bits;
}

void ExpectShape(const Call& call, int p, size_t position, std::span<const int64_t> shape) {
  const TensorView* tensor = InUse(call, p, position);
  if (tensor == nullptr || std::ranges::equal(tensor->shape(), shape)) return;
  if (call.param(p).sized_by_data) return;  // Its rule is OutputWithRoom.
  const bool one_element = shape.empty() || (shape.size() == 1 && shape[0] == 1);
  if (one_element && tensor->rank <= 1 && tensor->size == 1) return;
  Refuse(ArgumentName{call.param(p), position}, ": expected shape ", shape, ", given ",
         tensor->shape());
}

void ExpectCount(const Call& call, int p, int64_t count) {
  const TensorView* tensor = InUse(call, p, 0);
  if (tensor == nullptr || tensor->size == count) return;
  Refuse(call.param(p).name, ": expected a shape of ", count, count == 1 ? " element" : " elements",
         ", given ", tensor->shape());
}

void ExpectRank(const Call& call, int p, int least, int most) {
  const TensorView* tensor = InUse(call, p, 0);
  if (tensor == nullptr || (tensor->rank >= least && tensor->rank <= most)) return;
  Refuse(ArgumentName{call.param(p)}, ": expected rank ", Between(least, most), ", given shape ",
         tensor->shape());
}

void ExpectDType(const Call& call, int p, size_t position, DType dtype) {
  const TensorView* tensor = InUse(call, p, position);
  if (tensor == nullptr || tensor->dtype == dtype) return;
  Refuse(ArgumentName{call.param(p), position}, ": expected dtype ", dtype, ", given ",
         tensor->dtype);
}

void ExpectLength(const Call& call, int p, size_t least, size_t most) {
  const Call::Argument& argument = call.arguments[p];
  const size_t length = call.param(p).is_tensor() ? argument.tensor_count : argument.value_count;
  if (length >= least && length <= most) return;
  Refuse(call.param(p).name, ": expected a length of ",
         Between(static_cast<int64_t>(least), std::min<uint64_t>(most, INT64_MAX)), ", given ",
         length);
}

void ExpectRange(const Call& call, int p, int64_t least, int64_t most) {
  const auto outside = [=](int64_t value) { return value < least || value > most; };
  const Param& param = call.param(p);
  if (param.kind == Param::Kind::kIntArray) {
    if (std::ranges::none_of(call.integers_of(p), outside)) return;
    Refuse(param.name, ": expected values of ", Between(least, most), ", given ",
           call.integers_of(p));
  }
  if (!outside(call.arguments[p].integer)) return;
  Refuse(param.name, ": expected ", Between(least, most), ", given ", call.arguments[p].integer);
}

void Infer(Call& call, int p, size_t position, std::span<const int64_t> shape, DType dtype) {
  if (InUse(call, p, position) == nullptr) return;
  call.tensors_of(p)[position] = DenseView(dtype, shape);
}

}  // namespace opsnn::by_number
