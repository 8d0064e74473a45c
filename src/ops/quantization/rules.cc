#include "ops/quantization/rules.h"

namespace opsnn::ops::quantization {
namespace {

int64_t ProductOfDims(const TensorView& x, int first, int end) {
  int64_t product = 1;
  for (int axis = std::max(first, 0); axis < end; ++axis) product *= x.dims[axis];
  return product;
}

bool HasOneOrRowPerGroup(const TensorView& numbers, const TensorView* groups, int64_t width) {
  if (groups == nullptr || numbers.rank < 1 || numbers.rank > 2) return false;
  return numbers.dims[0] == groups->size && (DimOf(numbers, 1) == 1 || numbers.dims[1] == width);
}

bool LiesAlong(const TensorView& numbers, int64_t count, int place) {
  if (numbers.size == 1) return true;
  return numbers.size == count && numbers.dims[std::max(numbers.rank - place, 0)] == count;
}

}  // namespace

DType CodeTypeNumbered(int64_t number) {
  if (number < 0 || number > kFloat8E4M3 || !kCodeTypes.contains(static_cast<DType>(number))) {
    Refuse("dstType: expected 2 (int8), 3 (4-bit codes in int32), 35 or 36 (8-bit floats), given ",
           number);
  }
  return static_cast<DType>(number);
}

CodeRounding RoundingNamed(std::string_view mode, DType element) {
  if (mode == "rint" || mode == "round") return CodeRounding::kNearestEven;
  if (kFloat8s.contains(element))
    Refuse("roundMode: expected rint or round for ", element, ", given ", mode);
  return mode == "floor"  ? CodeRounding::kDown
         : mode == "ceil" ? CodeRounding::kUp
                          : CodeRounding::kTowardZero;
}

Shape NarrowedShape(std::string_view name, const TensorView& x, int64_t divisor) {
  Shape shape = x.shape();
  if (divisor == 1) return shape;
  if (x.rank == 0) shape.push_back(1);
  int64_t& last = shape[shape.rank() - 1];
  if (last % divisor != 0) {
    last = RoundUp(last, divisor);
    Refuse(name, ": expected shape ", shape, ", or another multiple of ", divisor,
           " along the last axis, given ", x.shape());
  }
  last /= divisor;
  return shape;
}

Shape LeadingShape(const TensorView& x, int axes) {
  return x.shape().first(std::max(x.rank - axes, 0));
}

void ExpectAbsent(std::string_view name, const TensorView* given, std::string_view reason) {
  if (given != nullptr) Refuse(name, ": expected null, since ", reason, ", given a tensor");
}

void ExpectAlong(std::string_view name, const TensorView* numbers, int64_t count, int place) {
  if (numbers == nullptr || LiesAlong(*numbers, count, place)) return;
  Refuse(name, ": expected shape [", count, "], or one element, given ", numbers->shape());
}

void ExpectPerGroup(std::string_view name, const TensorView* numbers, const TensorView* groups,
                    int64_t width) {
  if (groups == nullptr) return ExpectAlong(name, numbers, width);
  if (numbers == nullptr || HasOneOrRowPerGroup(*numbers, groups, width) ||
      LiesAlong(*numbers, width, 1)) {
    return;
  }
  Refuse(name, ": expected shape ", Shape{groups->size, width},
         ", or one number for each group, given ", numbers->shape());
}

void ExpectRows(std::string_view name, const TensorView& x, const TensorView* groups, int axes) {
  if (ProductOfDims(x, x.rank - axes, x.rank) > INT32_MAX) {
    Refuse(name, ": expected rows of at most ", INT32_MAX, " elements, given shape ", x.shape());
  }
  if (groups != nullptr && groups->rank > 1) {
    Refuse("groupIndex: expected shape [", groups->dims[0], "], a vector, given ", groups->shape());
  }
}

void ExpectZero(std::string_view name, double given) {
  if (given != 0) Refuse(name, ": expected 0, since no other value is supported, given ", given);
}

CodingProblem RowsOf(const TensorView& x, int axes) {
  return {&x, ProductOfDims(x, 0, x.rank - axes), ProductOfDims(x, x.rank - axes, x.rank)};
}

RowNumbers PerGroup(const TensorView* numbers, const TensorView* groups, int64_t width) {
  const bool is_grouped = numbers != nullptr && HasOneOrRowPerGroup(*numbers, groups, width);
  return {numbers, is_grouped ? RowNumbers::Per::kGroup : RowNumbers::Per::kColumn};
}

}  // namespace opsnn::ops::quantization
