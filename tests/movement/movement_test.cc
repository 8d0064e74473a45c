// Edge cases of copies, gathers, scatters and generated values. The oracle table covers ordinary
// calls.
#include "opsnn/movement.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "support/host.h"
#include "support/number.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr aclDataType kOneOfEachSize[] = {ACL_UINT8, ACL_BF16, ACL_FLOAT, ACL_DOUBLE};

TEST(Copy, KeepsEveryBitAtEveryLengthAndAlignment) {
  ForEachIsa([] {
    for (int64_t bytes = 1; bytes < 1200; bytes += bytes < 200 ? 1 : 13) {
      Host from(ACL_UINT8, {bytes}), to(ACL_UINT8, {bytes}, {}, bytes * 7 % 64);
      from.Scramble();
      RUN(aclnnInplaceCopy, to, from);
      ASSERT_TRUE(to.Holds(0, from, 0, bytes)) << bytes;
    }
  });
}

TEST(Copy, BroadcastsIntoUnalignedRows) {
  ForEachIsa([] {
    for (const aclDataType dtype : kOneOfEachSize) {
      for (const int64_t width : {2, 3, 9, 17, 70}) {
        Host from(dtype, {3, 1}), to(dtype, {3, width}, {}, 3);
        from.Scramble();
        RUN(aclnnInplaceCopy, to, from);
        for (int64_t i = 0; i < 3 * width; ++i) ASSERT_TRUE(to.Holds(i, from, i / width)) << i;
      }
    }
  });
}

TEST(Copy, SkipsAndDoublesElementsUpToTheLastByte) {
  ForEachIsa([] {
    for (const aclDataType dtype : {ACL_BF16, ACL_FLOAT}) {
      for (int64_t count = 60; count < 100; ++count) {
        const int64_t stride = 2 + count % 3;
        Host sparse(dtype, {count}, {stride}), dense(dtype, {count}), twice(dtype, {2 * count});
        sparse.Scramble();
        RUN(aclnnInplaceCopy, dense, sparse);
        RUN(aclnnRepeatInterleaveIntWithDim, dense, 2, 0, 2 * count, twice);
        for (int64_t i = 0; i < 2 * count; ++i) {
          ASSERT_TRUE(twice.Holds(i, sparse, i / 2 * stride)) << count;
        }
      }
    }
  });
}

// Compares every `step`th element.
void CheckTranspose(aclDataType dtype, int64_t rows, int64_t columns, int64_t step = 1) {
  Host from(dtype, {rows, columns}, {}, 1), to(dtype, {columns, rows}, {}, rows % 2);
  from.Scramble();
  RUN(aclnnPermute, from, Dims{1, 0}, to);
  for (int64_t i = rows * columns - 1; i >= 0; i -= step) {
    ASSERT_TRUE(to.Holds(i, from, i % rows * columns + i / rows)) << rows << " x " << columns;
  }
}

TEST(Copy, TransposesEveryElementSize) {
  const auto check = [] {
    for (const aclDataType dtype : kOneOfEachSize) {
      for (const int64_t rows : {2, 3, 4, 9, 16, 33, 131}) {
        for (const int64_t columns : {2, 3, 8, 17, 32, 67}) CheckTranspose(dtype, rows, columns);
      }
    }
  };
  ForEachIsa(check);
  const ScopedSetting plain("OPSNN_DISABLE", "blocked_transpose");
  check();
}

TEST(Copy, OutputsThatBypassTheCacheAreWhole) {
  constexpr int64_t kCount = (9 << 20) + 13;
  Host halves(ACL_BF16, {kCount}), wide(ACL_FLOAT, {kCount}, {}, 3),
      back(ACL_BF16, {kCount}, {}, 6);
  Host copy(ACL_BF16, {kCount}, {}, 1);
  Values values(251);
  std::iota(values.begin(), values.end(), -100);
  halves.Set(values);
  ForEachIsa([&] {
    for (Host* written : {&wide, &back, &copy}) written->Scramble();
    RUN(aclnnCast, halves, ACL_FLOAT, wide);
    RUN(aclnnCast, wide, ACL_BF16, back);
    RUN(aclnnInplaceCopy, copy, back);
    EXPECT_TRUE(copy.Holds(0, halves, 0, kCount));
    EXPECT_EQ(wide[kCount - 1], values[(kCount - 1) % 251]);
    CheckTranspose(ACL_FLOAT, 2048, 2080, 257);
    CheckTranspose(ACL_BF16, 2999, 3001, 257);
  });
}

TEST(Copy, CastsFloatsThatNoIntegerHolds) {
  Host x(ACL_FLOAT, {5}), out(ACL_INT64, {5});
  x.Set({NAN, INFINITY, -1e30, -2.9, 2.9});
  RUN(aclnnCast, x, ACL_INT64, out);
  const int64_t expected[] = {0, INT64_MAX, INT64_MIN, -2, 2};
  EXPECT_EQ(std::memcmp(out.at(0), expected, sizeof expected), 0);
}

TEST(Copy, ExtremeAttributesDoNotOverflow) {
  Host x(ACL_FLOAT, {2, 2}), out(ACL_FLOAT, {2, 2}), row(ACL_FLOAT, {1, 2});
  x.Set({1, 2, 3, 4});
  RUN(aclnnTriu, x, INT64_MIN, out);
  EXPECT_EQ(out.Get(), x.Get());
  RUN(aclnnTril, x, INT64_MIN, out);
  EXPECT_EQ(out.Get(), Values(4, 0));
  RUN(aclnnRoll, x, Dims{INT64_MIN, INT64_MAX}, Dims{0, 1}, out);
  EXPECT_EQ(out.Get(), (Values{2, 1, 4, 3}));
  RUN(aclnnSlice, x, 0, INT64_MIN, INT64_MAX, INT64_MAX, row);
  EXPECT_EQ(row.Get(), (Values{1, 2}));
  EXPECT_EQ(CALL(aclnnConstantPadNd, x, Dims{INT64_MIN, 0}, Scalar(0, ACL_INT32), out),
            ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(CALL(aclnnRepeatInterleaveIntWithDim, x, INT64_MAX, 0, 2, out),
            ACLNN_ERR_PARAM_INVALID);
}

TEST(Copy, EmptyTensorsMayHaveAnyOtherSizesAndStrides) {
  const Dims shape = {INT64_MAX, 0, INT64_MAX}, strides = {INT64_MAX, INT64_MIN, INT64_MAX};
  Host x(ACL_FLOAT, shape, strides), out(ACL_FLOAT, shape, strides), none(ACL_INT64, {0});
  RUN(aclnnInplaceCopy, out, x);
  RUN(aclnnTril, x, 1, out);
  RUN(aclnnRoll, x, Dims{5}, Dims{}, out);
  RUN(aclnnRepeat, x, Dims{1, 7, 1}, out);
  RUN(aclnnIndexSelect, x, 1, none, out);
  RUN(aclnnScatterAdd, x, 0, none, x, out);
  RUN(aclnnInplaceNormal, x, 0.0F, 1.0F, 0, 0);
}

TEST(Copy, PadsWithAnExactInteger) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  Host x(ACL_INT64, {0}), out(ACL_INT64, {1});
  RUN(aclnnConstantPadNd, x, Dims{1, 0}, Scalar(kOdd, ACL_INT64), out);
  EXPECT_EQ(std::memcmp(out.at(0), &kOdd, sizeof kOdd), 0);
}

TEST(Index, TheLastOfManyIsCheckedBeforeAnythingIsWritten) {
  constexpr int64_t kCount = 140000;
  for (const aclDataType dtype : {ACL_INT32, ACL_INT64}) {
    Host x(ACL_FLOAT, {3}), index(dtype, {kCount}), src(ACL_FLOAT, {kCount});
    x.Set({5});
    index.Set({1});
    Store(index.at(kCount - 1), dtype == ACL_INT32 ? INT32_MIN : -0x1p63, dtype);
    EXPECT_EQ(CALL(aclnnScatterAdd, x, 0, index, src, x), ACLNN_ERR_PARAM_INVALID);
    EXPECT_TRUE(ErrorMentions({"index", "below 3", "position [139999]"}));
    EXPECT_EQ(CALL(aclnnInplaceIndexCopy, x, 0, index, src), ACLNN_ERR_PARAM_INVALID);
    EXPECT_EQ(x.Get(), Values(3, 5));
  }
}

// A running bf16 total would stop at 256.
TEST(Index, SixteenBitSumsAreRoundedOnce) {
  Host terms(ACL_BF16, {1024, 16}), table(ACL_BF16, {1, 16});
  Host per_row(ACL_INT32, {1024, 16}, {1, 0}), per_element(ACL_INT32, {1024, 16});
  Host tokens(ACL_INT64, {1024});
  terms.Set({1});
  for (Host* index : {&per_row, &per_element, &tokens}) index->Set({0});
  RUN(aclnnEmbeddingDenseBackward, terms, tokens, 1, -1, false, table);
  EXPECT_EQ(table.Get(), Values(16, 1024));
  RUN(aclnnScatterAdd, table, 0, per_row, terms, table);
  RUN(aclnnScatterAdd, table, 0, per_element, terms, table);
  EXPECT_EQ(table.Get(), Values(16, 3072));
}

TEST(Index, ALongTableIsSummedInWindows) {
  constexpr int64_t kRows = 1 << 20;
  Host one(ACL_FLOAT16, {kRows}, {0}), out(ACL_FLOAT16, {kRows});
  Host index(ACL_INT64, {4}), src(ACL_FLOAT16, {4});
  one.Set({1});
  index.Set({kRows - 1, 65535, 65536, kRows - 1});
  src.Set({2, 3, 4, 5});
  Launch launch = LAUNCH(aclnnScatterAdd, one, 0, index, src, out);
  EXPECT_LT(launch.workspace_size, kRows / 2);
  ASSERT_OK(launch.Run());
  EXPECT_EQ((Values{out[0], out[65535], out[65536], out[kRows - 2], out[kRows - 1]}),
            (Values{1, 4, 5, 1, 8}));
}

TEST(Index, IntegerSumsWrapBeforeTheyAreConverted) {
  Host x(ACL_INT8, {1}), index(ACL_INT64, {1}), out(ACL_FLOAT, {1});
  x.Set({100});
  index.Set({0});
  RUN(aclnnScatterAdd, x, 0, index, x, out);
  EXPECT_EQ(out[0], -56);
}

std::array<uint32_t, 4> ReferencePhilox(uint64_t number, uint64_t offset, uint64_t seed) {
  std::array<uint32_t, 4> c = {uint32_t(number), uint32_t(number >> 32), uint32_t(offset),
                               uint32_t(offset >> 32)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53} * c[0], b = uint64_t{0xCD9E8D57} * c[2];
    c = {uint32_t(b >> 32) ^ c[1] ^ uint32_t(seed + round * 0x9E3779B9U), uint32_t(b),
         uint32_t(a >> 32) ^ c[3] ^ uint32_t((seed >> 32) + round * 0xBB67AE85U), uint32_t(a)};
  }
  return c;
}

TEST(Random, TheStreamIsPhiloxOnEveryInstructionSet) {
  // The generator's known answer for a counter and key of 0.
  ASSERT_EQ(ReferencePhilox(0, 0, 0),
            (std::array{0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U}));
  constexpr int64_t kSeed = -0x123456789abcdef, kOffset = 0x7edcba9876543210;
  ForEachIsa([&] {
    Host x(ACL_FLOAT, {1100});
    RUN(aclnnInplaceUniform, x, 0.0, 1.0, kSeed, kOffset);
    for (int64_t i = 0; i < 1100; ++i) {
      const uint32_t word = ReferencePhilox(i / 64 * 16 + i % 16, kOffset, kSeed)[i / 16 % 4];
      ASSERT_EQ(x[i], (word >> 8) * 0x1p-24) << i;
    }
    Host mask(ACL_UINT8, {80});
    RUN(aclnnDropoutGenMask, Dims{3, 201}, 0.25, kSeed, kOffset, mask);
    for (int64_t bit = 0; bit < 640; ++bit) {
      const int64_t i = bit / 512 * 512 + bit % 32 * 16 + bit % 512 / 32;
      const uint32_t word = ReferencePhilox(i / 64 * 16 + i % 16, kOffset, kSeed)[i / 16 % 4];
      ASSERT_EQ(*mask.at(bit / 8) >> bit % 8 & 1, bit < 603 && word >= 1U << 30) << bit;
    }
  });
}

TEST(KeepMask, ResolvesChancesFarBelowThatOfOneByte) {
  constexpr int64_t kCount = 1 << 22;
  Host seed(ACL_INT64, {1}), mask(ACL_BOOL, {kCount});
  seed.Set({7});
  for (const double p : {2e-5, 1e-3, 0.1, 1 - 2e-5}) {
    RUN(opsnnKeepMask, seed, Dims{kCount}, p, mask);
    const auto dropped = static_cast<double>(std::count(mask.at(0), mask.at(0) + kCount, 0));
    EXPECT_NEAR(dropped, kCount * p, 5 * std::sqrt(kCount * p * (1 - p))) << p;
  }
}

TEST(KeepMask, FollowsPhiloxOnEveryInstructionSet) {
  constexpr int64_t kCount = 9000, kSeed = -5, kTile = 4096;
  constexpr uint64_t kThreshold = 0x4d'8000'0000;
  const auto word = [](uint64_t stream, int64_t i) {
    return ReferencePhilox(i / 64 * 16 + i % 16, stream, kSeed)[i / 16 % 4];
  };
  ForEachIsa([&] {
    Host seed(ACL_INT64, {1}), mask(ACL_BOOL, {kCount});
    seed.Set({kSeed});
    RUN(opsnnKeepMask, seed, Dims{kCount}, kThreshold * 0x1p-40, mask);
    for (int64_t i = 0, next_rest = 0; i < kCount; ++i) {
      if (i % kTile == 0) next_rest = i;
      const uint64_t top = word(0, i / 4) >> i % 4 * 8 & 255;
      const uint64_t rest = top == kThreshold >> 32 ? word(1, next_rest++) : 0;
      ASSERT_EQ(*mask.at(i), (top << 32 | rest) >= kThreshold) << i;
    }
  });
}

TEST(Random, NormalValuesHaveTheirMomentsAndAreIndependent) {
  constexpr int64_t kCount = 1 << 16;
  const double error = 5 / std::sqrt(kCount);
  for (const aclDataType dtype : {ACL_FLOAT, ACL_DOUBLE}) {
    Host first(dtype, {kCount}), next(dtype, {kCount});
    RUN(aclnnInplaceNormal, first, 0.0F, 1.0F, 7, 0);
    RUN(aclnnInplaceNormal, next, 0.0F, 1.0F, 7, 1);
    const Values x = first.Get(), y = next.Get();
    const auto mean = [&](const auto& term) {
      double sum = 0;
      for (int64_t i = 0; i < kCount; ++i) sum += term(i);
      return sum / kCount;
    };
    EXPECT_NEAR(mean([&](int64_t i) { return x[i]; }), 0, error);
    EXPECT_NEAR(mean([&](int64_t i) { return x[i] * x[i]; }), 1, error * std::sqrt(2));
    EXPECT_NEAR(mean([&](int64_t i) { return std::pow(x[i], 4); }), 3, error * std::sqrt(96));
    EXPECT_NEAR(mean([&](int64_t i) { return x[i] * y[i]; }), 0, error);
    for (const int64_t lag : {1, 16, 32, 64, 512}) {
      const auto product = [&](int64_t i) { return x[i] * x[(i + lag) % kCount]; };
      EXPECT_NEAR(mean(product), 0, error) << lag;
      EXPECT_NEAR(mean([&](int64_t i) { return product(i) * product(i); }), 1, 4 * error) << lag;
    }
  }
}

TEST(Random, RoundingKeepsUniformValuesInRange) {
  Host x(ACL_BF16, {4000});
  RUN(aclnnInplaceUniform, x, 256.5, 262.0, 1, 0);
  const Values values = x.Get();
  EXPECT_EQ(*std::min_element(values.begin(), values.end()), 258);
  EXPECT_EQ(*std::max_element(values.begin(), values.end()), 260);
  RUN(aclnnInplaceUniform, x, 3.0, 3.0, 1, 0);
  EXPECT_EQ(x.Get(), Values(4000, 3));
}

TEST(Arange, IsExactForIntegersAndAdmitsTheLengthOfFp32) {
  Host whole(ACL_INT64, {3}), three(ACL_FLOAT, {3});
  RUN(aclnnArange, Scalar(INT64_MIN, ACL_INT64), Scalar(INT64_MAX, ACL_INT64),
      Scalar(INT64_MAX, ACL_INT64), whole);
  const int64_t expected[] = {INT64_MIN, -1, INT64_MAX - 1};
  EXPECT_EQ(std::memcmp(whole.at(0), expected, sizeof expected), 0);
  // In float64, 0.3F / 0.1F is a little over 3.
  RUN(aclnnArange, Scalar(0.0F, ACL_FLOAT), Scalar(0.3F, ACL_FLOAT), Scalar(0.1F, ACL_FLOAT),
      three);
  EXPECT_EQ(three.Get(), (Values{0, 0.1F, 0.2F}));
}

}  // namespace
}  // namespace opsnn::test
