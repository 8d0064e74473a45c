#include "ops/experts/grouped_checks.h"

#include "engine/exact_product.h"
#include "ops/experts/params.h"

namespace opsnn::ops::experts {
namespace {

using Cut = GroupedProductProblem::Cut;

// A list parameter.
class Listed {
 public:
  Listed(const Call& call, std::string_view name)
      : call_(call), p_(IndexOf(call.op->params, name)) {}

  ArgumentName NameOf(size_t position) const { return {call_.param(p_), position}; }
  void ExpectLength(size_t length) const { by_number::ExpectLength(call_, p_, length, length); }
  void ExpectShape(size_t position, const Shape& shape) const {
    by_number::ExpectShape(call_, p_, position, shape);
  }
  void ExpectDType(DType dtype) const {
    for (size_t i = 0; i < call_.tensors_of(p_).size(); ++i) {
      by_number::ExpectDType(call_, p_, i, dtype);
    }
  }
  void ExpectFloats() const {
    for (size_t i = 0; i < call_.tensors_of(p_).size(); ++i) {
      const DType dtype = call_.tensor(p_, i).dtype;
      if (!IsFloat(dtype)) Refuse(NameOf(i), ": expected a floating-point dtype, given ", dtype);
    }
  }

 private:
  const Call& call_;
  int p_;
};

const TensorView& LeftOf(const GroupedProductProblem& p, int64_t group) {
  return p.x[p.cut == Cut::kNone ? group : 0];
}

// Words of int4 lie along the columns, unless only the depth fits them.
int64_t ColumnsOf(const GroupedProductProblem& p, int64_t group) {
  const TensorView& weight = p.weight.HolderOf(p.cut == Cut::kDepth && p.joined ? 0 : group);
  const bool across = weight.dims[weight.rank - 2] == WidthOf(LeftOf(p, group));
  return WidthOf(weight) * (across ? CodesIn(weight.dtype) : 1);
}

// How many groups must be looked at one by one.
int64_t DistinctGroups(const GroupedProductProblem& p) {
  const bool alike = p.cut != Cut::kNone && p.weight.tensors.size() == 1;
  return alike ? 1 : p.group_count;
}

void CheckGroupList(const Call& call, const GroupedProductProblem& p) {
  const Listed list(call, "groupList");
  if (p.list_form == GroupedProductProblem::ListForm::kPairs && p.list) {
    if (p.cut != Cut::kRows || !p.joined) {
      Refuse("groupListType: expected 0 or 1, unless the rows of one x go into one out, given 2");
    }
    list.ExpectShape(0, {Countable("groupList", "entries", p.list.rows()), 2});
  } else if (p.list) {
    list.ExpectShape(0, {p.group_count});
  } else if (!p.ends.empty()) {
    list.ExpectLength(p.group_count);
  }
}

void CheckFactors(const Call& call, const GroupedProductProblem& p) {
  const Listed x(call, "x"), weight(call, "weight");
  if (p.cut == Cut::kNone) x.ExpectLength(p.group_count);
  x.ExpectDType(p.x[0].dtype);
  weight.ExpectDType(p.weight.tensors[0].dtype);
  for (size_t i = 0; i < p.x.size(); ++i) {
    const bool is_matrix = p.joined || p.list || !p.ends.empty() || !p.row_scale.empty();
    if (p.x[i].rank < 2 || (is_matrix && p.x[i].rank > 2)) {
      Refuse(x.NameOf(i), ": expected rank 2", is_matrix ? "" : " or more", ", given shape ",
             p.x[i].shape());
    }
    if (is_matrix) Countable(call.param(0).name, "rows", p.x[i].dims[0]);
  }
  for (int64_t g = 0; g < DistinctGroups(p); ++g) {
    const size_t position = p.weight.stacked ? 0 : g;
    const TensorView& given = p.weight.tensors[position];
    const int axis = p.weight.stacked ? 1 : 0;
    int64_t depth = WidthOf(LeftOf(p, g)), width = DimOf(given, axis + 1);
    if (p.cut == Cut::kDepth && !p.joined) depth = DimOf(given, axis);
    if (given.dtype == kInt32 && depth % 8 == 0 && depth / 8 == DimOf(given, axis)) depth /= 8;
    if (p.joined && g > 0) width = WidthOf(p.weight.tensors[0]);
    Shape shape{depth, Countable("weight", "columns", width)};
    if (p.weight.stacked) shape.insert(0, p.group_count);
    weight.ExpectShape(position, shape);
    if (p.joined && ColumnsOf(p, g) != ColumnsOf(p, 0)) {
      Refuse(weight.NameOf(position), ": expected ", ColumnsOf(p, 0), " columns, given ",
             ColumnsOf(p, g));
    }
  }
}

enum class NumberLayout { kRow, kRowOrOne, kRowsAlongDepth };

void CheckPerColumn(const Call& call, const GroupedProductProblem& p, std::string_view name,
                    const PerGroup& numbers, NumberLayout layout) {
  if (!numbers) return;
  const Listed list(call, name);
  list.ExpectLength(numbers.stacked ? 1 : p.group_count);
  list.ExpectDType(numbers.tensors[0].dtype);
  for (int64_t g = 0; g < DistinctGroups(p); ++g) {
    const TensorView& given = numbers.HolderOf(g);
    const int axes = given.rank - (numbers.stacked ? 1 : 0);
    Shape shape{ColumnsOf(p, g)};
    if (layout == NumberLayout::kRowOrOne && axes <= 0) shape = {};
    if (layout == NumberLayout::kRowOrOne && axes > 0 && WidthOf(given) == 1) shape = {1};
    if (axes == 2) {
      const int64_t rows = given.dims[given.rank - 2], depth = WidthOf(LeftOf(p, g));
      const bool divides = layout == NumberLayout::kRowsAlongDepth && rows > 0 && depth % rows == 0;
      shape.insert(0, divides ? rows : 1);
    }
    if (numbers.stacked) shape.insert(0, p.group_count);
    list.ExpectShape(numbers.stacked ? 0 : g, shape);
  }
}

DType CheckIntegerMode(const Call& call, const GroupedProductProblem& p) {
  Listed(call, "weight").ExpectDType(kInt8);
  ExpectAbsent(call, {"antiquantScale", "antiquantOffset"}, "x is int8");
  for (size_t i = 0; i < p.x.size(); ++i) {
    if (WidthOf(p.x[i]) <= kMostExactDepth) continue;
    Refuse(Listed(call, "x").NameOf(i), ": expected a depth of at most ", kMostExactDepth,
           ", whose sums fit int32, given shape ", p.x[i].shape());
  }
  CheckPerColumn(call, p, "scale", p.scale, NumberLayout::kRowOrOne);
  if (!p.row_scale.empty()) {
    ExpectGiven("scale", static_cast<bool>(p.scale), "there is a perTokenScale");
    const Listed rows(call, "perTokenScale");
    rows.ExpectLength(p.x.size());
    for (size_t i = 0; i < p.x.size(); ++i) rows.ExpectShape(i, {p.x[i].dims[0]});
  }
  if (!p.scale) {
    Listed(call, "bias").ExpectDType(kInt32);
    return kInt32;
  }
  const DType scale = p.scale.tensors[0].dtype;
  return IsFloat(scale) ? scale : kInt8;
}

}  // namespace

DType CheckGroups(const Call& call, const GroupedProductProblem& p) {
  Countable("weight", "groups", p.group_count);
  CheckGroupList(call, p);
  CheckFactors(call, p);
  CheckPerColumn(call, p, "bias", p.bias, NumberLayout::kRow);
  const DType left = p.x[0].dtype, right = p.weight.tensors[0].dtype;
  if (p.cut == Cut::kDepth) {
    Listed(call, "x").ExpectFloats();
    Listed(call, "weight").ExpectFloats();
  }
  if (left == kInt8) return CheckIntegerMode(call, p);

  ExpectAbsent(call, {"scale"}, "x is not int8");
  if (!p.row_scale.empty()) ExpectAbsent(call, {"perTokenScale"}, "x is not int8");
  Listed(call, "bias").ExpectFloats();
  if (IsFloat(right)) {
    ExpectAbsent(call, {"antiquantScale", "antiquantOffset"}, "the weights are not integers");
    return left;
  }
  if (!p.weight_scale) {
    Refuse("weight: expected floats, since antiquantScale is null, given dtype ", right);
  }
  CheckPerColumn(call, p, "antiquantScale", p.weight_scale, NumberLayout::kRowsAlongDepth);
  if (p.weight_offset) {
    const Listed offset(call, "antiquantOffset");
    offset.ExpectLength(p.weight_scale.tensors.size());
    for (size_t i = 0; i < p.weight_scale.tensors.size(); ++i) {
      offset.ExpectShape(i, p.weight_scale.tensors[i].shape());
    }
  }
  return left;
}

Shape ShapeOfResult(const GroupedProductProblem& p, size_t position) {
  const auto group = static_cast<int64_t>(position);
  Shape shape = LeftOf(p, group).shape();
  shape[shape.rank() - 1] = ColumnsOf(p, group);
  if (p.joined && p.cut == Cut::kDepth) shape.insert(0, p.group_count);
  if (p.joined) {
    for (const TensorView& more : p.x.subspan(1)) shape[0] += more.dims[0];
  } else if (p.cut == Cut::kRows && p.list) {
    if (p.out[position].rank != 2) {
      Refuse(
          "splitItem: expected 2 or 3, or else outputs with the rows that groupList gives them, ",
          "given out[", position, "] of shape ", p.out[position].shape());
    }
    shape[0] = p.out[position].dims[0];
  } else if (p.cut == Cut::kRows) {
    const int64_t first = position > 0 ? p.ends[position - 1] : 0, end = p.ends[position];
    if (end < first || end > shape[0]) {
      Refuse("groupList: expected ends that rise from 0 to at most ", shape[0], ", given ", p.ends);
    }
    shape[0] = end - first;
  }
  return shape;
}

void CheckResultDTypes(const Call& call, const GroupedProductProblem& p) {
  if (p.out.empty()) return;
  const Listed out(call, "out");
  const bool integers = p.x[0].dtype == kInt8;
  if (integers && !p.scale) out.ExpectDType(kInt32);
  if (integers && p.scale && p.out[0].dtype == kInt8) out.ExpectDType(kInt8);
  if (!integers || (p.scale && p.out[0].dtype != kInt8)) {
    out.ExpectFloats();
  } else if (p.activation != GroupActivation::kNone) {
    Refuse("actType: expected 0, since the results are integers, given ",
           static_cast<int>(p.activation));
  }
}

}  // namespace opsnn::ops::experts
