// Matrix products through the C API. Operands are small integers, so that results are exact, in
// buffers of just their size, so that a sanitizer sees any read past an edge.
#include "opsnn/products.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "aclnnop/level2/aclnn_gemm.h"
#include "support/launch.h"
#include "support/number.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A tensor in host memory.
struct Host {
  Host(aclDataType type, const Dims& shape, const Dims& strides, size_t size,
       aclFormat format = ACL_FORMAT_ND, int64_t offset = 0)
      : dtype(type),
        bytes(size, 0xff),
        tensor(aclCreateTensor(shape.data(), shape.size(), type, strides.data(), offset, format,
                               nullptr, 0, bytes.data()),
               &aclDestroyTensor) {}

  operator aclTensor*() const { return tensor.get(); }

  aclDataType dtype;
  Bytes bytes;
  Owned<aclTensor> tensor;
};

// Entries repeat every 13 rows or 17 columns, or both. That divides no tile or block, and makes
// both the data and the expected results cheap to work out.
constexpr int64_t kRowPeriod = 13, kColumnPeriod = 17;

struct Pattern {
  int64_t row_period, column_period;
  std::function<double(int64_t, int64_t)> value;
};

int64_t Hash(int64_t a, int64_t b) { return ((a * 7919 + b * 104729 + a * b) % 1009) % 7 - 3; }

const Pattern kLeft{kRowPeriod, 101, [](int64_t i, int64_t p) { return Hash(i, p); }};
const Pattern kRight{103, kColumnPeriod, [](int64_t p, int64_t j) { return Hash(p + 5, j + 20); }};
const Pattern kAddend{kRowPeriod, kColumnPeriod, [](int64_t i, int64_t j) { return i - j; }};

Pattern Constant(double value) {
  return {1, 1, [=](int64_t, int64_t) { return value; }};
}

Host Matrix(aclDataType dtype, int64_t rows, int64_t columns, const Pattern& pattern,
            bool by_columns = false, aclFormat format = ACL_FORMAT_ND) {
  const size_t size = aclDataTypeSize(dtype);
  Host matrix(dtype, {rows, columns}, by_columns ? Dims{1, rows} : Dims{columns, 1},
              rows * columns * size, format);
  const int64_t lines = by_columns ? columns : rows, length = by_columns ? rows : columns;
  const int64_t line_period = by_columns ? pattern.column_period : pattern.row_period;
  const int64_t period = by_columns ? pattern.row_period : pattern.column_period;
  for (int64_t line = 0; line < lines && length > 0; ++line) {
    unsigned char* to = &matrix.bytes[line * length * size];
    if (line >= line_period) {
      std::memcpy(to, to - line_period * length * size, length * size);
      continue;
    }
    for (int64_t at = 0; at < std::min(length, period); ++at) {
      Store(to + at * size, by_columns ? pattern.value(at, line) : pattern.value(line, at), dtype);
    }
    for (int64_t at = period; at < length; at += period) {
      std::memcpy(to + at * size, to, std::min(period, length - at) * size);
    }
  }
  return matrix;
}

// Adding 0 turns -0 into the +0 that a sum which cancels has.
Pattern ProductOf(const Pattern& a, const Pattern& b, int64_t rows, int64_t columns, int64_t depth,
                  double alpha = 1, const Pattern& term = Constant(0), double beta = 1) {
  const auto tabulate = [depth](int64_t lines, int64_t period, const auto& value) {
    Values table(lines * depth);
    for (int64_t line = 0; line < lines; ++line) {
      double* to = table.data() + line * depth;
      for (int64_t p = 0; p < depth; ++p) to[p] = p < period ? value(line, p) : to[p - period];
    }
    return table;
  };
  const Values left = tabulate(std::min(rows, kRowPeriod), a.column_period, a.value);
  const Values right = tabulate(std::min(columns, kColumnPeriod), b.row_period,
                                [&](int64_t j, int64_t p) { return b.value(p, j); });
  return {kRowPeriod, kColumnPeriod, [=](int64_t i, int64_t j) {
            const double *x = left.data() + i * depth, *y = right.data() + j * depth;
            double sum = 0;
            for (int64_t p = 0; p < depth; ++p) sum += x[p] * y[p];
            return alpha * sum + beta * term.value(i, j) + 0;
          }};
}

aclnnStatus Mm(const Host& a, const Host& b, const Host& out) {
  return CALL(aclnnMm, a, b, out, 0);
}

struct Size {
  int64_t rows, columns, depth;
};

// A number in the plan of a product that is never run.
int64_t Planned(const std::string& field, Size size, aclDataType dtype) {
  const Host a(dtype, {size.rows, size.depth}, {size.depth, 1}, 0);
  const Host b(dtype, {size.depth, size.columns}, {size.columns, 1}, 0);
  const Host out(dtype, {size.rows, size.columns}, {size.columns, 1}, 0);
  const std::string text = LAUNCH(aclnnMm, a, b, out, 0).Explanation();
  return std::stoll(text.substr(text.find(':', text.find('"' + field + '"')) + 1));
}

// The bits of `form` say which of a, b and out are stored by columns, and whether c is added.
void ExpectExact(Size size, int form, aclDataType left, aclDataType right, aclDataType result) {
  const auto [rows, columns, depth] = size;
  const float alpha = (form & 8) != 0 ? 2 : 1, beta = (form & 8) != 0 ? 3 : 0;
  const Host a = Matrix(left, rows, depth, kLeft, (form & 1) != 0);
  const Host b = Matrix(right, depth, columns, kRight, (form & 2) != 0);
  const Host c = Matrix(result, rows, columns, kAddend);
  const Host out = Matrix(result, rows, columns, Constant(kNan), (form & 4) != 0);
  RUN(aclnnGemm, a, b, c, alpha, beta, 0, 0, out, 0);
  const Pattern expected = ProductOf(kLeft, kRight, rows, columns, depth, alpha, kAddend, beta);
  ASSERT_TRUE(out.bytes == Matrix(result, rows, columns, expected, (form & 4) != 0).bytes)
      << rows << " x " << columns << " x " << depth << " in form " << form << " with dtypes "
      << left << ", " << right << ", " << result;
}

// Runs through the forms and the mixtures of dtypes, whose counts have no common factor.
void ExpectExactInTurn(Size size, int& turn) {
  static constexpr aclDataType kMixtures[][3] = {
      {ACL_FLOAT, ACL_FLOAT, ACL_FLOAT},      {ACL_BF16, ACL_BF16, ACL_BF16},
      {ACL_FLOAT, ACL_FLOAT16, ACL_FLOAT},    {ACL_BF16, ACL_BF16, ACL_FLOAT},
      {ACL_FLOAT16, ACL_BF16, ACL_FLOAT16},   {ACL_FLOAT, ACL_FLOAT, ACL_BF16},
      {ACL_FLOAT16, ACL_FLOAT16, ACL_FLOAT16}};
  const aclDataType* dtypes = kMixtures[turn % 7];
  ExpectExact(size, turn / 3 % 16, dtypes[0], dtypes[1], dtypes[2]);
  ++turn;
}

TEST(Products, AreExactAtEveryEdgeOfATileInEveryKernel) {
  ForEachIsa([] {
    int turn = 0;
    for (const char* off : {"", "gemm_few_rows", "gemm_few_rows,gemm_small"}) {
      const ScopedSetting setting("OPSNN_DISABLE", off);
      for (int64_t rows = 1; rows <= 14; ++rows) {
        for (const int64_t columns : {1, 3, 8, 15, 16, 17, 32, 33, 48, 63, 64, 65, 131}) {
          ExpectExactInTurn(
              {rows, columns, Dims{0, 1, 2, 15, 16, 17, 31, 32, 33, 64, 65}[turn % 11]}, turn);
        }
      }
    }
  });
}

TEST(Products, AreExactForEveryHeightOfStripsAndEveryEndOfTheUnrolledLoop) {
  const ScopedSetting packed("OPSNN_DISABLE", "gemm_few_rows,gemm_small");
  ForEachIsa([] {
    int turn = 0;
    for (int64_t rows = 9; rows <= 70; ++rows) {
      ExpectExactInTurn({rows, 64 + rows % 3 * 9, 126 + rows % 7}, turn);
    }
  });
}

TEST(Products, AreExactAtEveryEdgeOfABlock) {
  const ScopedSetting alone("OPSNN_NUM_THREADS", "1");
  const ScopedSetting packed("OPSNN_DISABLE", "gemm_few_rows,gemm_small");
  ForEachIsa([] {
    for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16}) {
      const Size thin{20, 1 << 20, 1 << 20};
      const int64_t rows = Planned("blockRows", {1 << 20, 1 << 20, 1 << 20}, dtype);
      const int64_t columns = Planned("blockColumns", thin, dtype);
      const int64_t depth = Planned("blockDepth", thin, dtype);
      int form = 0;
      for (const int64_t step : {-1, 0, 1}) {
        for (const Size size :
             {Size{rows + step, 17, 2 * depth + step}, Size{4 * rows + step, 17, depth},
              Size{13, columns + step, depth}, Size{13, 2 * columns + step, depth + step}}) {
          ExpectExact(size, form += 3, dtype, dtype, dtype);
        }
      }
    }
  });
}

TEST(Products, OfSomeDozenRowsWithALinearLayersWeightAreExact) {
  ForEachIsa([] {
    const int64_t depth = Planned("blockDepth", {20, 1 << 20, 1 << 20}, ACL_FLOAT);
    int turn = 0;
    for (const int64_t rows : {9, 15, 16, 25, 31, 32, 41, 57, 63, 64}) {
      const aclDataType dtype = turn % 4 == 2 ? ACL_FLOAT16 : ACL_FLOAT;
      const Size size{rows, 287 + turn % 3, std::max<int64_t>(turn % 3 * depth, 256) + turn % 2};
      ExpectExact(size, 2 | turn % 2 | (turn & 4) << 1, dtype, ACL_FLOAT, dtype);
      ++turn;
    }
  });
}

TEST(Products, AreExactAtEveryEdgeOfASlab) {
  const ScopedSetting alone("OPSNN_NUM_THREADS", "1");
  const int64_t depth = Planned("blockDepth", {20, 1 << 20, 1 << 20}, ACL_FLOAT16);
  const int64_t columns = 2 * Planned("blockColumns", {1 << 20, 1 << 20, 2 * depth}, ACL_FLOAT16);
  const int64_t slab = Planned("slabRows", {1 << 20, columns, 2 * depth}, ACL_FLOAT16);
  ASSERT_GT(slab, 0);
  for (const int64_t rows : {slab, slab + 1}) {
    ExpectExact({rows, columns, 2 * depth - 1}, 1, ACL_FLOAT, ACL_FLOAT, ACL_FLOAT);
    ExpectExact({rows, columns, 2 * depth}, 8, ACL_FLOAT16, ACL_FLOAT16, ACL_FLOAT16);
  }
}

TEST(Products, RoundOnceWhenSumsWaitBetweenBlocks) {
  const ScopedSetting alone("OPSNN_NUM_THREADS", "1");
  const Size huge{1 << 20, 1 << 20, 1 << 20};
  const Size size{Planned("heldRows", huge, ACL_FLOAT16) + 1,
                  Planned("blockColumns", huge, ACL_FLOAT16) + 1,
                  Planned("blockDepth", huge, ACL_FLOAT16) * 2};
  ExpectExact({2 * size.rows, size.columns, size.depth}, 8, ACL_FLOAT16, ACL_FLOAT16, ACL_BF16);
}

TEST(Products, OfFewRowsAreExactAtEveryEdgeOfABlock) {
  ForEachIsa([] {
    int turn = 0;
    for (int64_t rows = 1; rows <= 8; ++rows) {
      for (const Size size : {Size{rows, 13, 257}, Size{rows, 7, 8191 + rows % 3},
                              Size{rows, 133, 1023 + rows % 3}, Size{rows, 4095 + rows % 3, 17}}) {
        for (int repeat = 0; repeat < 3; ++repeat) ExpectExactInTurn(size, turn);
        turn += 2;
      }
    }
  });
}

TEST(Products, InFloat64AreExactAtTheEdgesOfATile) {
  for (int form = 0; form < 16; ++form) {
    ExpectExact({31 + form % 3, 31 + form / 3 % 3, 63 + form % 4}, form, ACL_DOUBLE, ACL_FLOAT,
                ACL_DOUBLE);
  }
}

TEST(Products, HaveTheSameBitsOnAnyNumberOfThreads) {
  const Pattern rough{97, 89, [](int64_t i, int64_t j) { return std::sin(i * 89 + j); }};
  for (const Size size :
       {Size{150, 200, 1100}, Size{3, 700, 1500}, Size{100, 130, 100}, Size{64, 300, 700}}) {
    for (int form = 0; form < 4; ++form) {
      const aclDataType dtype = form < 2 ? ACL_FLOAT : ACL_BF16;
      const Host a = Matrix(dtype, size.rows, size.depth, rough);
      const Host b = Matrix(dtype, size.depth, size.columns, rough, form % 2 != 0);
      Bytes first;
      for (const char* threads : {"1", "2", "3", "6"}) {
        const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
        const Host out = Matrix(ACL_FLOAT, size.rows, size.columns, Constant(kNan));
        ASSERT_OK(Mm(a, b, out));
        if (first.empty()) first = out.bytes;
        EXPECT_TRUE(out.bytes == first);
      }
    }
  }
}

TEST(Products, WithBetaZeroDoNotReadTheAddend) {
  const auto zero = Scalar(0.F, ACL_FLOAT), one = Scalar(1.F, ACL_FLOAT);
  for (const int64_t n : {2, 64, 600}) {
    const Host ones = Matrix(ACL_FLOAT, n, n, Constant(1));
    const Host c = Matrix(ACL_FLOAT, n, n, Constant(kNan)),
               out = Matrix(ACL_FLOAT, n, n, Constant(kNan));
    RUN(aclnnAddmm, c, ones, ones, zero, one, out, 0);
    RUN(aclnnInplaceAddmm, c, ones, ones, zero, one, 0);
    EXPECT_TRUE(out.bytes == Matrix(ACL_FLOAT, n, n, Constant(n)).bytes);
    EXPECT_TRUE(c.bytes == out.bytes);
  }
}

TEST(Products, KeepBfloat16SubnormalsWithoutTheDotProduct) {
  const ScopedSetting setting("OPSNN_DISABLE", "bf16_dot");
  const Host out = Matrix(ACL_BF16, 20, 20, Constant(kNan));
  ASSERT_OK(
      Mm(Matrix(ACL_BF16, 20, 2, Constant(0x1p-130)), Matrix(ACL_BF16, 2, 20, Constant(1)), out));
  EXPECT_TRUE(out.bytes == Matrix(ACL_BF16, 20, 20, Constant(0x1p-129)).bytes);
}

TEST(Products, NeedAWorkspaceThatTheBlocksBound) {
  const ScopedSetting alone("OPSNN_NUM_THREADS", "1");
  EXPECT_LT(Planned("workspaceBytes", {1 << 20, 1 << 20, 1 << 20}, ACL_BF16), 8 << 20);
  EXPECT_LT(Planned("workspaceBytes", {8, 1 << 20, 1 << 20}, ACL_FLOAT), 1 << 20);
}

TEST(Products, RefuseTooSmallAWorkspaceAndWriteNothing) {
  const Host a = Matrix(ACL_FLOAT, 20, 20, kLeft), out = Matrix(ACL_FLOAT, 20, 20, Constant(7));
  Launch launch = LAUNCH(aclnnMm, a, a, out, 0);
  ASSERT_OK(launch.status);
  const uint64_t size = launch.workspace_size--;
  EXPECT_NE(launch.Run(), OK);
  EXPECT_TRUE(ErrorMentions({"workspaceSize", std::to_string(size), std::to_string(size - 1)}));
  EXPECT_TRUE(out.bytes == Matrix(ACL_FLOAT, 20, 20, Constant(7)).bytes);
}

TEST(Products, TakeEmptyOperandsWithHugeSides) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  const Host wide(ACL_FLOAT, {0, kHuge}, {kHuge, kHuge}, 0), none(ACL_FLOAT, {0, 0}, {1, 1}, 0);
  EXPECT_OK(Mm(none, wide, wide));
  EXPECT_OK(Mm(wide, Host(ACL_FLOAT, {kHuge, 0}, {kHuge, kHuge}, 0), none));
}

TEST(PreparedWeights, StayAsTheyAreAndAreReadThroughTheirStrides) {
  const Host weight = Matrix(ACL_FLOAT16, 40, 24, kRight, true, ACL_FORMAT_FRACTAL_NZ);
  RUN(aclnnTransMatmulWeight, weight);
  const Host out = Matrix(ACL_FLOAT, 3, 24, Constant(kNan));
  ASSERT_OK(Mm(Matrix(ACL_FLOAT, 3, 40, kLeft), weight, out));
  EXPECT_TRUE(out.bytes == Matrix(ACL_FLOAT, 3, 24, ProductOf(kLeft, kRight, 3, 24, 40)).bytes);

  EXPECT_NE(CALL(aclnnTriangularSolve, weight, weight, true, false, false, out, out), OK);
  EXPECT_TRUE(ErrorMentions({"expected format"}));
}

TEST(PreparedWeights, HaveTheirPlainSize) {
  const auto size_of = [](const Dims& dims, aclDataType dtype) {
    size_t size = 0;
    return aclnnCalculateMatmulWeightSizeV2(Pass(dims), dtype, &size) == OK ? int64_t(size) : -1;
  };
  EXPECT_EQ(size_of({3, 5}, ACL_FLOAT16), 30);
  EXPECT_EQ(size_of({3, 5}, ACL_INT4), 8);
  EXPECT_EQ(size_of({15}, ACL_FLOAT), -1);
  EXPECT_EQ(size_of({3, -5}, ACL_FLOAT), -1);
  EXPECT_EQ(size_of({int64_t{1} << 40, int64_t{1} << 40}, ACL_FLOAT), -1);
  EXPECT_EQ(size_of({3, 5}, ACL_DT_UNDEFINED), -1);
  EXPECT_NE(aclnnCalculateMatmulWeightSizeV2(nullptr, ACL_FLOAT, nullptr), OK);
}

aclnnStatus MultiplyQuantized(const aclTensor* x, const aclTensor* w, const aclTensor* scale,
                              int64_t group, const aclTensor* out) {
  return CALL(aclnnWeightQuantBatchMatmulV2, x, w, scale, nullptr, nullptr, nullptr, nullptr, group,
              out);
}

// The weights start `offset` elements into their buffer.
void ExpectExactQuantized(Size size, aclDataType dtype, int64_t group, bool by_columns,
                          int64_t offset) {
  const int64_t rows = size.rows, columns = size.columns, depth = size.depth;
  const int64_t levels = dtype == ACL_INT4 ? 16 : 256, per_byte = dtype == ACL_INT4 ? 2 : 1;
  const auto integer = [=](int64_t p, int64_t j) {
    return (p * 37 + p / 9 + j % kColumnPeriod * 11) % levels - levels / 2;
  };
  const Pattern scales{depth, kColumnPeriod, [](int64_t g, int64_t j) { return 1 + (g + j) % 3; }};
  Host w(dtype, {depth, columns}, by_columns ? Dims{1, depth} : Dims{columns, 1},
         (offset + depth * columns + per_byte - 1) / per_byte, ACL_FORMAT_ND, offset);
  for (int64_t p = 0; p < depth; ++p) {
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t at = offset + (by_columns ? j * depth + p : p * columns + j);
      w.bytes[at / per_byte] ^= (~integer(p, j) & (levels - 1)) << at % per_byte * 4;
    }
  }
  const int64_t span = group > 0 ? group : depth;
  const Host scale = Matrix(ACL_FLOAT16, (depth + span - 1) / span, columns, scales, by_columns);
  const Host out = Matrix(ACL_FLOAT, rows, columns, Constant(kNan));
  ASSERT_OK(MultiplyQuantized(Matrix(ACL_FLOAT16, rows, depth, kLeft), w, scale, group, out));
  const Pattern weights{depth, kColumnPeriod, [&](int64_t p, int64_t j) {
                          return integer(p, j) * scales.value(p / span, j);
                        }};
  ASSERT_TRUE(
      out.bytes ==
      Matrix(ACL_FLOAT, rows, columns, ProductOf(kLeft, weights, rows, columns, depth)).bytes)
      << rows << " x " << columns << " x " << depth << " of dtype " << dtype << " in groups of "
      << group;
}

TEST(QuantizedProducts, AreExact) {
  ForEachIsa([] {
    for (const aclDataType dtype : {ACL_INT8, ACL_INT4}) {
      for (int64_t rows = 1; rows <= 10; ++rows) {
        ExpectExactQuantized({rows, 13 + rows, 192}, dtype, 32 * (rows % 4), true, 2 * rows);
      }
      ExpectExactQuantized({2, 2051, 32}, dtype, 0, true, 0);
      ExpectExactQuantized({1, 3, 16384 + 128}, dtype, 96, true, 0);
      ExpectExactQuantized({32, 5, 4096 + 128}, dtype, 96, true, 0);
      ExpectExactQuantized({33, 70, 1120}, dtype, 96, true, 0);
      ExpectExactQuantized({2, 5, 64}, dtype, 32, true, 1);
      ExpectExactQuantized({3, 67, 701}, dtype, 7, false, 3);
    }
  });
}

TEST(QuantizedProducts, RefuseAnOutputThatOverlapsInt4Weights) {
  const Host x = Matrix(ACL_FLOAT, 1, 32, kLeft), scale = Matrix(ACL_FLOAT, 1, 2, Constant(1));
  Host w(ACL_INT4, {32, 2}, {1, 32}, 40);
  for (const int start : {31, 32}) {  // The weights take 32 bytes.
    const auto out = Pass(Tensor::At(&w.bytes[start], ACL_FLOAT, {{1, 2}}));
    EXPECT_EQ(MultiplyQuantized(x, w, scale, 0, out) == OK, start == 32);
  }
  EXPECT_TRUE(ErrorMentions({"out: expected memory apart from w"}));
}

// With queries of zero, each gives the mean of the values that its bias lets it see.
TEST(Attention, AveragesTheVisibleValuesAndGivesZerosForNone) {
  constexpr int64_t kHeads = 2, kKeys = 600, kFeatures = 19;
  ForEachIsa([&] {
    for (const int64_t queries : {1, 4, 130}) {
      const auto first_key = [](int64_t query) { return query * 67 % 300; };
      const auto seen = [](int64_t query) { return query % 4 == 3 ? 0 : 256 >> query % 9; };
      const auto heads = [](int64_t positions, int64_t count, const Pattern& pattern) {
        const Bytes bytes = Matrix(ACL_FLOAT, positions, count * kFeatures, pattern).bytes;
        Host x(ACL_FLOAT, {1, positions, count, kFeatures}, {0, count * kFeatures, kFeatures, 1},
               bytes.size());
        std::memcpy(x.bytes.data(), bytes.data(), bytes.size());
        return x;
      };
      const Host bias =
          Matrix(ACL_FLOAT16, queries, kKeys,
                 {queries, kKeys, [&](int64_t i, int64_t j) {
                    return j >= first_key(i) && j < first_key(i) + seen(i) ? 5 : -HUGE_VAL;
                  }});
      const Host k = heads(kKeys, 1, kRight);
      const Host v =
          heads(kKeys, 1, {kKeys, kFeatures, [](int64_t j, int64_t p) { return j + p; }});
      const Host out = heads(queries, kHeads, Constant(kNan));
      constexpr std::nullptr_t kNo = nullptr;
      EXPECT_OK(CALL(aclnnFusedInferAttentionScoreV2, heads(queries, kHeads, Constant(0)),
                     ListOf({k}), ListOf({v}), bias, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo,
                     kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kHeads, 0.5, 65535,
                     65535, "BSND", 1, 0, 2, 0, 0, false, 0, 0, out, kNo));
      const Pattern means{queries, kFeatures, [&](int64_t i, int64_t p) {
                            return seen(i) == 0 ? 0 : first_key(i) + p + (seen(i) - 1) / 2.0;
                          }};
      EXPECT_TRUE(out.bytes == heads(queries, kHeads, means).bytes) << queries;
    }
  });
}

}  // namespace
}  // namespace opsnn::test
