// Matrix products. They differ in the ranks that they take, and in whether they add a term.
#pragma once

#include "engine/arguments.h"
#include "engine/product.h"

namespace opsnn::ops {
namespace products {

inline constexpr Param kLeft = Input("a", "the left operand");
inline constexpr Param kRight = Input("b", "the right operand");
inline constexpr Param kAddend =
    Input("c", "added to the product, and broadcast to it; not read if beta is 0").SafeIfSame();
inline constexpr Param kOut = Output("out", "the result");
inline constexpr Param kBeta = Number("beta", "the factor of c").Default(1);
inline constexpr Param kAlpha = Number("alpha", "the factor of the product").Default(1);
inline constexpr Param kCube =
    Int8("cubeMathType", "how far float32 may be narrowed; it never is here")
        .In({0, 4, "a number from 0 to 4"})
        .Default(0);

inline constexpr std::string_view kNotes =
    "The tensors may differ in dtype. Sums are float32, or float64 if any tensor is or a factor is "
    "out of their range, and are "
    "rounded to the output's dtype once. Where two bfloat16 operands meet in the processor's dot "
    "product, subnormal operands, sums and results may count as zero; `OPSNN_DISABLE=bf16_dot` "
    "keeps them. "
    "`ACL_FORMAT_FRACTAL_NZ` is read as ordinary strides. If one tensor holds integers, all do. "
    "Their "
    "sums wrap in the output's dtype, so int8 may go into int32, and a factor's fraction is cut "
    "off.";

constexpr Definition Product(Definition definition) {
  definition.notes = kNotes;
  definition.dtypes = kNumbers;
  return definition;
}

constexpr Definition ForWeightNz(Definition definition, std::string_view name) {
  definition.name = name;
  definition.header = {};
  return definition;
}

// Floats or integers.
inline void ExpectOneKind(const Call& call) {
  const DType first = call.tensor(0, 0).dtype;
  for (const int p : ParamsIn(call.used)) {
    const DType dtype = call.tensor(p, 0).dtype;
    if (IsFloat(dtype) == IsFloat(first)) continue;
    Refuse(call.param(p).name, ": expected dtype ", first, " like ", call.param(0).name,
           ", or another of its kind, given ", dtype);
  }
}

// A rank of 0 stands for any from 1.
template <int kLeftRank, int kRightRank>
struct Plain {
  static constexpr auto kParams = Params(kLeft, kRight, kOut, kCube);

  static void Infer(auto& a) {
    a.ExpectRank("a", std::max(kLeftRank, 1), kLeftRank > 0 ? kLeftRank : kMaxRank);
    a.ExpectRank("b", std::max(kRightRank, 1), kRightRank > 0 ? kRightRank : kMaxRank);
    const TensorView &left = a.tensor("a"), &right = a.tensor("b");
    a.Output("out", ProductShape(left, right), Promote(left.dtype, right.dtype));
    ExpectOneKind(a.call());
  }

  static ProductProblem Lower(const auto& a) {
    return LowerProduct(a.tensor("a"), a.tensor("b"), a.tensor("out"));
  }
};

void InferAdded(auto& a, const Shape& shape) {
  ExpectBroadcastsTo("c", a.tensor("c"), shape);
  a.Output("out", shape,
           Promote(Promote(a.tensor("a").dtype, a.tensor("b").dtype), a.tensor("c").dtype));
  ExpectOneKind(a.call());
}

ProductProblem LowerAdded(const auto& a, const TensorView& out) {
  ProductProblem problem = LowerProduct(a.tensor("a"), a.tensor("b"), out, &a.tensor("c"),
                                        a.number("alpha"), a.number("beta"));
  problem.whole_alpha = a.integer("alpha");
  problem.whole_beta = a.integer("beta");
  return problem;
}

template <int kLeftRank, int kRightRank = kLeftRank>
struct Added {
  static constexpr auto kParams = Params(kAddend, kLeft, kRight, kBeta, kAlpha, kOut, kCube);

  static void Infer(auto& a) {
    a.ExpectRank("a", kLeftRank, kLeftRank);
    a.ExpectRank("b", kRightRank, kRightRank);
    InferAdded(a, ProductShape(a.tensor("a"), a.tensor("b")));
  }

  static ProductProblem Lower(const auto& a) { return LowerAdded(a, a.tensor("out")); }
};

// Not an Inplace twin, since the output is not the last parameter.
template <int kRank>
struct AddedInPlace {
  static constexpr auto kParams =
      Params(InPlace("c", "the matrix that the product is added to; not read if beta is 0"), kLeft,
             kRight, kBeta, kAlpha, kCube);

  static void Infer(auto& a) {
    a.ExpectRank("a", kRank, kRank);
    a.ExpectRank("b", kRank, kRank);
    a.ExpectShape("c", ProductShape(a.tensor("a"), a.tensor("b")));
    ExpectOneKind(a.call());
  }

  static ProductProblem Lower(const auto& a) { return LowerAdded(a, a.tensor("c")); }
};

}  // namespace products

struct Matmul : products::Plain<0, 0> {
  static constexpr Definition kDefinition = products::Product(
      {.name = "Matmul",
       .aten = "matmul",
       .summary = "The product of vectors, matrices or broadcast batches of them, as torch.matmul.",
       .formula = "out = a @ b"});
};

struct Mm : products::Plain<2, 2> {
  static constexpr Definition kDefinition =
      products::Product({.name = "Mm",
                         .aten = "mm",
                         .summary = "The product of two matrices, as torch.mm.",
                         .formula = "out = a @ b"});
};

struct BatchMatMul : products::Plain<3, 3> {
  static constexpr Definition kDefinition = products::Product(
      {.name = "BatchMatMul",
       .aten = "bmm",
       .header = "aclnn_batch_matmul.h",
       .summary =
           "The products of two batches of matrices, as torch.bmm. A batch of 1 is broadcast.",
       .formula = "out[i] = a[i] @ b[i]"});
};

struct Mv : products::Plain<2, 1> {
  static constexpr Definition kDefinition =
      products::Product({.name = "Mv",
                         .aten = "mv",
                         .summary = "The product of a matrix and a vector, as torch.mv.",
                         .formula = "out = a @ b"});
};

struct Addmm : products::Added<2> {
  static constexpr Definition kDefinition =
      products::Product({.name = "Addmm",
                         .aten = "addmm",
                         .summary = "A matrix product plus a bias or a matrix, as torch.addmm.",
                         .formula = "out = beta * c + alpha * (a @ b)"});
};

struct Baddbmm : products::Added<3> {
  static constexpr Definition kDefinition = products::Product(
      {.name = "Baddbmm",
       .aten = "baddbmm",
       .summary =
           "A batch of matrix products plus a term, as torch.baddbmm. A batch of 1 is broadcast.",
       .formula = "out[i] = beta * c[i] + alpha * (a[i] @ b[i])"});
};

struct InplaceAddmm : products::AddedInPlace<2> {
  static constexpr Definition kDefinition =
      products::Product({.name = "InplaceAddmm",
                         .aten = "addmm_",
                         .summary = "Adds a matrix product to a matrix, as Tensor.addmm_.",
                         .formula = "c = beta * c + alpha * (a @ b)"});
};

struct InplaceBaddbmm : products::AddedInPlace<3> {
  static constexpr Definition kDefinition = products::Product(
      {.name = "InplaceBaddbmm",
       .aten = "baddbmm_",
       .summary = "Adds a batch of matrix products to one of matrices, as Tensor.baddbmm_.",
       .formula = "c[i] = beta * c[i] + alpha * (a[i] @ b[i])"});
};

struct Addmv : products::Added<2, 1> {
  static constexpr auto kParams =
      Params(products::kAddend, products::kLeft, products::kRight, products::kAlpha,
             products::kBeta, products::kOut, products::kCube);
  static constexpr Definition kDefinition =
      products::Product({.name = "Addmv",
                         .aten = "addmv",
                         .summary = "The product of a matrix and a vector plus a vector, as "
                                    "torch.addmv, but with alpha first.",
                         .formula = "out = beta * c + alpha * (a @ b)"});
};

// Clients call these three for a right operand in ACL_FORMAT_FRACTAL_NZ, which here is any other.
struct MatmulWeightNz : Matmul {
  static constexpr Definition kDefinition =
      products::ForWeightNz(Matmul::kDefinition, "MatmulWeightNz");
};

struct BatchMatMulWeightNz : BatchMatMul {
  static constexpr Definition kDefinition =
      products::ForWeightNz(BatchMatMul::kDefinition, "BatchMatMulWeightNz");
};

struct AddmmWeightNz : Addmm {
  static constexpr Definition kDefinition =
      products::ForWeightNz(Addmm::kDefinition, "AddmmWeightNz");
};

struct Gemm {
  static constexpr Range kFlag{0, 1, "0 or 1"};
  static constexpr auto kParams = Params(
      products::kLeft, products::kRight, products::kAddend.UsedIf("beta"),
      Float("alpha", "the factor of the product").Default(1),
      Float("beta", "the factor of c").Default(1),
      Int("transA", "1 to transpose a").In(kFlag).Default(0),
      Int("transB", "1 to transpose b").In(kFlag).Default(0), products::kOut, products::kCube);
  static constexpr Definition kDefinition = {
      .name = "Gemm",
      .summary = "The general matrix product of BLAS, into a separate output.",
      .formula = "out = alpha * (op(a) @ op(b)) + beta * c",
      .notes = "It computes as Addmm does."};

  static TensorView Oriented(const TensorView& matrix, bool transposed) {
    return transposed ? Transposed(matrix, 0, 1) : matrix;
  }

  static void Infer(auto& a) {
    a.ExpectRank("a", 2, 2);
    a.ExpectRank("b", 2, 2);
    const Shape shape = ProductShape(Oriented(a.tensor("a"), a.on("transA")),
                                     Oriented(a.tensor("b"), a.on("transB")));
    DType dtype = Promote(a.tensor("a").dtype, a.tensor("b").dtype);
    if (const TensorView* addend = a.optional("c")) {
      ExpectBroadcastsTo("c", *addend, shape);
      dtype = Promote(dtype, addend->dtype);
    }
    a.Output("out", shape, dtype);
  }

  static ProductProblem Lower(const auto& a) {
    return LowerProduct(Oriented(a.tensor("a"), a.on("transA")),
                        Oriented(a.tensor("b"), a.on("transB")), a.tensor("out"), a.optional("c"),
                        a.number("alpha"), a.number("beta"));
  }
};

}  // namespace opsnn::ops
