// Outputs that are large enough to be written around the cache. The values are small integers that
// repeat every few rows, so every result is exact.
#include "opsnn/elementwise.h"
#include "opsnn/normalization.h"
#include "opsnn/optimizers.h"
#include "support/host.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

// Past a cache line. 2 and 4 leave an odd number of elements before the next, and 1 splits one.
constexpr size_t kSkews[] = {0, 16, 32, 2, 4, 1};
constexpr int64_t kPeriod = 3;  // In rows.

Dims LargeShape(aclDataType dtype, int64_t length) {
  return {(16 << 20) / (length * static_cast<int64_t>(aclDataTypeSize(dtype))) + 2, length};
}

template <class Value>
Values Rows(int64_t length, const Value& value) {
  Values values(kPeriod * length);
  for (int64_t i = 0; i < kPeriod * length; ++i) values[i] = static_cast<double>(value(i));
  return values;
}

template <class Write>
void ExpectAtEverySkew(aclDataType dtype, const Dims& shape, const Values& values,
                       const Write& write) {
  Host expected(dtype, shape);
  expected.Set(values);
  for (const size_t skew : kSkews) {
    Host out(PastALine{skew}, dtype, shape);
    ForEachIsa([&] {
      out.Set({999});
      write(out);
      EXPECT_TRUE(out.Holds(0, expected, 0, ElementCount(shape)))
          << "dtype " << dtype << ", rows of " << shape[1] << ", skew " << skew;
    });
  }
}

void CheckAdd(aclDataType dtype, int64_t length, bool broadcasts, aclDataType other_dtype) {
  const Dims shape = LargeShape(dtype, length);
  const auto first = [](int64_t i) { return i * 7 % 61; };
  const auto second = [=](int64_t i) { return i % length % 53; };
  Host x(dtype, shape), y(other_dtype, broadcasts ? Dims{length} : shape);
  x.Set(Rows(length, first));
  y.Set(Rows(length, second));
  ExpectAtEverySkew(dtype, shape, Rows(length, [&](int64_t i) { return first(i) + second(i); }),
                    [&](Host& out) { RUN(aclnnAdd, x, y, Scalar(1.F, ACL_FLOAT), out); });
}

TEST(Streamed, DenseOperands) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16, ACL_FLOAT16}) {
    CheckAdd(dtype, 1023, /*broadcasts=*/false, dtype);
  }
}

TEST(Streamed, BroadcastRows) {
  // Of the odd rows, a few start on a line and none is whole lines.
  for (const int64_t length : {1024, 1023})
    CheckAdd(ACL_FLOAT, length, /*broadcasts=*/true, ACL_FLOAT);
}

TEST(Streamed, ConvertedOperands) {
  CheckAdd(ACL_FLOAT, 1023, /*broadcasts=*/false, ACL_BF16);
  CheckAdd(ACL_BF16, 1023, /*broadcasts=*/false, ACL_FLOAT);
}

// With coefficients of 1 and a learning rate of 0, the outputs are v + g^2, m + g and the weight.
TEST(Streamed, SeveralOutputs) {
  constexpr int64_t kLength = 1023;
  const Dims shape = LargeShape(ACL_FLOAT, kLength);
  const auto filled = [&](const auto& value) {
    Host tensor(ACL_FLOAT, shape);
    tensor.Set(Rows(kLength, value));
    return tensor;
  };
  const auto gradient = [](int64_t i) { return i * 7 % 61; };
  const auto state = [](int64_t i) { return i % 53; };
  Host g = filled(gradient), s = filled(state);
  const Host zero = filled([](int64_t) { return 0; }), one = filled([](int64_t) { return 1; });
  Host v = filled([&](int64_t i) { return state(i) + gradient(i) * gradient(i); });
  Host m = filled([&](int64_t i) { return state(i) + gradient(i); });

  constexpr size_t kTogetherAndApart[][3] = {{0, 0, 0}, {4, 4, 4}, {0, 16, 0}, {16, 16, 0}};
  for (const auto& skews : kTogetherAndApart) {
    Host out0(PastALine{skews[0]}, ACL_FLOAT, shape), out1(PastALine{skews[1]}, ACL_FLOAT, shape),
        out2(PastALine{skews[2]}, ACL_FLOAT, shape);
    ForEachIsa([&] {
      for (Host* out : {&out0, &out1, &out2}) out->Set({999});
      RUN(aclnnAdamApplyOneWithDecay, g, s, s, g, zero, one, one, one, one, one, one, out0, out1,
          out2);
      for (const auto& [out, expected] : {std::pair{&out0, &v}, {&out1, &m}, {&out2, &g}}) {
        EXPECT_TRUE(out->Holds(0, *expected, 0, ElementCount(shape)))
            << "skews " << testing::PrintToString(skews);
      }
    });
  }
}

TEST(Streamed, ShortAndLongRowsOfTheRowEngine) {
  for (const int64_t length : {256, 1023}) {
    const Dims shape = LargeShape(ACL_FLOAT, length);
    const Values ys = Rows(length, [](int64_t i) { return 1 + i % 3; });
    const Values dys = Rows(length, [](int64_t i) { return i * 7 % 61; });
    Host y(ACL_FLOAT, shape), dy(ACL_FLOAT, shape);
    y.Set(ys);
    dy.Set(dys);
    double dots[kPeriod] = {};
    for (int64_t i = 0; i < kPeriod * length; ++i) dots[i / length] += ys[i] * dys[i];
    const Values dxs = Rows(length, [&](int64_t i) { return ys[i] * (dys[i] - dots[i / length]); });
    ExpectAtEverySkew(ACL_FLOAT, shape, dxs,
                      [&](Host& dx) { RUN(aclnnSoftmaxBackward, dy, y, 1, dx); });
  }
}

}  // namespace
}  // namespace opsnn::test
