#include "ops/quantization/exact_operands.h"

#include "ops/quantization/rules.h"

namespace opsnn::ops::quantization {
namespace {

constexpr int kGroupSizeBits = 16;
constexpr int64_t kGroupSizeMask = (1 << kGroupSizeBits) - 1;

void ExpectToFit(std::string_view name, const TensorView* numbers, const Shape& shape) {
  if (numbers == nullptr || BroadcastsTo(numbers->shape(), shape)) return;
  Refuse(name, ": expected shape ", shape, ", or one that broadcasts to it, given ",
         numbers->shape());
}

}  // namespace

int64_t ExactOperands::Group() const {
  const int64_t depth = std::max<int64_t>(Depth(), 1), given = group_sizes & kGroupSizeMask;
  if (given > 0) return std::min(given, depth);
  const bool has_rows = x2_scale != nullptr && x2_scale->rank == 2 && x2_scale->dims[0] > 0;
  return has_rows && depth % x2_scale->dims[0] == 0 ? depth / x2_scale->dims[0] : depth;
}

bool ExactOperands::HasZeroPoints() const {
  if (x2_offset == nullptr) return false;
  return Group() < Depth() || (x2_offset->rank == 2 && x2_scale != nullptr && x2_scale->rank == 2 &&
                               IsFloat(x2_scale->dtype));
}

Shape ExactOperands::Check() const {
  if (transposes_x1 && x1.dtype == kInt32)
    Refuse("transposeX1: expected false, since x1 is packed in int32, given true");
  const int64_t depth = Depth();
  if (depth > kMostExactDepth) {
    Refuse("x1: expected a depth of at most ", kMostExactDepth, ", whose sums fit int32, given ",
           depth);
  }
  const Shape out = CodeProductShape(CodeShapeOf(Left()), "x2", x2, transposes_x2);
  const int64_t rows = out[out.rank() - 2], columns = out[out.rank() - 1];
  if (group_sizes < 0 || group_sizes >> 2 * kGroupSizeBits > 1 ||
      (group_sizes >> kGroupSizeBits & kGroupSizeMask) > 1) {
    Refuse(
        "groupSize: expected groups of one row and one column, since blocks are not supported, "
        "given ",
        group_sizes);
  }
  const Shape scales{CeilDiv(std::max<int64_t>(depth, 1), Group()), columns};
  for (const auto& [name, numbers] : {std::pair{"x2Scale", x2_scale}, {"x2Offset", x2_offset}}) {
    if (scales[0] == 1) {
      ExpectToFit(name, numbers, scales);
    } else if (numbers != nullptr && !std::ranges::equal(numbers->shape(), scales)) {
      Refuse(name, ": expected shape ", scales, ", a row for each group, given ", numbers->shape());
    }
  }
  Shape column = out, row = out;
  column[out.rank() - 1] = row[out.rank() - 2] = 1;
  ExpectToFit("x1Scale", x1_scale,
              x1_scale != nullptr && x1_scale->rank == 1 ? Shape{rows} : column);
  ExpectToFit("bias", bias, row);
  if (bias != nullptr && bias->dtype == kInt32 && (scales[0] > 1 || HasZeroPoints()))
    Refuse("bias: expected a floating-point dtype, since x2 has groups, given int32");
  return out;
}

void ExactOperands::CheckResult(DType out) const {
  if (out != kInt32) return;
  ExpectAbsent("x1Scale", x1_scale, "out is int32");
  ExpectAbsent("x2Offset", x2_offset, "out is int32");
  if (bias != nullptr && bias->dtype != kInt32)
    Refuse("bias: expected dtype int32 like out, given ", bias->dtype);
  if (Group() < Depth()) Refuse("out: expected another dtype than int32, since x2 has groups");
}

ExactProductProblem ExactOperands::Lower(const TensorView& out) const {
  const TensorView left = Left(), right = Right();
  ExactProductProblem p{.left = CodesOf(left),
                        .right = CodesOf(right, PackedPlaceOf(right, Depth())),
                        .bias = MatrixOf(bias),
                        .out = MatrixOf(out)};
  p.left.scale = MatrixOf(x1_scale);
  if (x1_scale != nullptr && x1_scale->rank == 1) p.left.scale = p.left.scale.Transposed();
  p.right.scale = MatrixOf(x2_scale);
  p.right.group = Group();
  (HasZeroPoints() ? p.zero_points : p.shift) = MatrixOf(x2_offset);
  if (out.size == 0) return p;
  p.size = {out.dims[out.rank - 2], out.dims[out.rank - 1], Depth()};
  for (int place = 3; place <= out.rank; ++place) {
    const auto step = [&](const TensorView* view) {
      return view != nullptr ? StrideFromEnd(*view, place) : 0;
    };
    const Axes<5>::Offsets at{CodeStrideFromEnd(left, place), CodeStrideFromEnd(right, place),
                              step(x1_scale), step(bias), step(&out)};
    const int64_t size = out.dims[out.rank - place];
    const bool joined = at[1] == 0 && at[3] == 0 &&
                        JoinRows(p.size.rows, size,
                                 {{&p.left.row_stride, at[0]},
                                  {&p.left.scale.row_stride, at[2]},
                                  {&p.out.row_stride, at[4]}});
    if (!joined) p.batch.Add(size, at);
  }
  return p;
}

}  // namespace opsnn::ops::quantization
