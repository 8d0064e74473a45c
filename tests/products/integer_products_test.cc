// Products whose rows are quantized on the fly, in both layouts of the weights. The buffers have
// just their size, so that a sanitizer sees any read past an edge.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <random>

#include "opsnn/products.h"
#include "support/launch.h"
#include "support/number.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

using Floats = std::vector<float>;

constexpr int64_t kGroup = 32, kPanel = 16;

struct Size {
  int64_t rows, columns, depth;
};

// Starts with weights that use every code, and rows of integers that quantizing leaves as they are.
struct Layer : Size {
  Layer(Size size, int code_bits) : Size(size), bits(code_bits), groups((depth + 31) / kGroup) {
    std::minstd_rand random(rows + columns + depth);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    for (int64_t k = 0; k < columns * depth; ++k) codes.push_back(below(1 << bits) + Lowest());
    for (int64_t k = 0; k < columns * groups; ++k) scales.push_back(below(2) == 0 ? 1 : -2);
    for (int64_t k = 0; k < rows * depth; ++k) x.push_back(static_cast<float>(below(15) - 7));
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t p = 0; p < depth; p += kGroup) {
        float* const group = &x[i * depth + p];
        const int count = static_cast<int>(std::min(kGroup, depth - p));
        group[below(count)] = below(2) == 0 ? 127 : -127;
        for (int k = 0, doubled = below(2); k < count * doubled; ++k) group[k] *= 2;
      }
    }
  }

  int Lowest() const { return -(1 << (bits - 1)); }
  double Weight(int64_t j, int64_t p) const {
    return codes[j * depth + p] * double{scales[j * groups + p / kGroup]};
  }

  Values Product() const {
    Values out(rows * columns), column(depth);
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t p = 0; p < depth; ++p) column[p] = Weight(j, p);
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t p = 0; p < depth; ++p) out[i * columns + j] += x[i * depth + p] * column[p];
      }
    }
    return out;
  }

  // What docs/precision.md allows.
  double Bound(int64_t i, int64_t j) const {
    double bound = 0;
    for (int64_t p = 0; p < depth; p += kGroup) {
      double largest = 0, weights = 0, terms = 0;
      for (int64_t k = p; k < std::min(p + kGroup, depth); ++k) {
        largest = std::max<double>(largest, std::abs(x[i * depth + k]));
        weights += std::abs(Weight(j, k));
        terms += std::abs(Weight(j, k) * x[i * depth + k]);
      }
      bound += (largest / 254 + FLT_TRUE_MIN) * weights + 8 * FLT_EPSILON * terms + FLT_TRUE_MIN;
    }
    return bound;
  }

  int bits;
  int64_t groups;
  std::vector<int> codes;
  Floats scales, x;
};

enum class Storage { kInterleaved, kColumns };

// A layer in memory, as one of the two operators takes it.
class Stored {
 public:
  Stored(const Layer& layer, Storage storage, aclDataType scale_dtype)
      : layer_(layer), x_(layer.x), storage_(storage), scale_dtype_(scale_dtype) {
    const bool interleaved = storage == Storage::kInterleaved;
    const int64_t columns = interleaved ? panels() * kPanel : layer.columns;
    const int64_t words = layer.groups * layer.bits, size = aclDataTypeSize(scale_dtype);
    const auto place = [&](int64_t j, int64_t k, int64_t count) {
      return interleaved ? (j / kPanel * count + k) * kPanel + j % kPanel : j * count + k;
    };
    // The padding is not zero, and must reach no result.
    codes_.assign(columns * words * 4, 0xff);
    scales_.assign(columns * layer.groups * size, 0xff);
    for (int64_t j = 0; j < layer.columns; ++j) {
      for (int64_t p = 0; p < layer.depth; ++p) {
        const int64_t bit = p * layer.bits;
        codes_[place(j, bit / 32, words) * 4 + bit / 8 % 4] ^=
            (~layer.codes[j * layer.depth + p] & ((1 << layer.bits) - 1)) << bit % 8;
      }
      for (int64_t g = 0; g < layer.groups; ++g) {
        Store(&scales_[place(j, g, layer.groups) * size], layer.scales[j * layer.groups + g],
              scale_dtype);
      }
    }
  }

  Values Multiply(std::string* explanation = nullptr) {
    const int64_t columns = layer_.columns, depth = layer_.depth, groups = layer_.groups;
    Floats sums(layer_.rows * columns, 12345);
    const Tensor x = Tensor::At(x_.data(), ACL_FLOAT, {{layer_.rows, depth}});
    const Tensor out = Tensor::At(sums.data(), ACL_FLOAT, {{layer_.rows, columns}});
    Launch launch =
        storage_ == Storage::kInterleaved
            ? LAUNCH(
                  opsnnQuantizedLinear, x,
                  Tensor::At(codes_.data(), ACL_INT8, {{panels(), groups, layer_.bits, kPanel, 4}}),
                  Tensor::At(scales_.data(), scale_dtype_, {{panels(), groups, kPanel}}), nullptr,
                  columns, nullptr, out)
            : LAUNCH(aclnnWeightQuantBatchMatmulV2, x,
                     Tensor::At(codes_.data(), layer_.bits == 8 ? ACL_INT8 : ACL_INT4,
                                {{depth, columns}, {1, depth}}),
                     Tensor::At(scales_.data(), scale_dtype_, {{groups, columns}, {1, groups}}),
                     nullptr, nullptr, nullptr, nullptr, kGroup, out);
    if (explanation != nullptr) *explanation = launch.Explanation();
    EXPECT_OK(launch.Run());
    return {sums.begin(), sums.end()};
  }

 private:
  int64_t panels() const { return (layer_.columns + kPanel - 1) / kPanel; }

  const Layer& layer_;
  Floats x_;
  Storage storage_;
  aclDataType scale_dtype_;
  Bytes codes_, scales_;
};

class IntegerProducts : public testing::TestWithParam<int> {
 protected:
  // Calls check(stored) for each layout that can hold the layer, and each way to multiply it.
  template <class Check>
  static void ForEachKernel(const Layer& layer, aclDataType scale_dtype, const Check& check) {
    for (const Storage storage : {Storage::kInterleaved, Storage::kColumns}) {
      if (storage == Storage::kColumns && (layer.columns < kPanel || layer.depth % kGroup != 0))
        continue;
      SCOPED_TRACE(testing::Message()
                   << layer.rows << " x " << layer.columns << " x " << layer.depth
                   << (storage == Storage::kColumns ? " by columns" : ""));
      Stored stored(layer, storage, scale_dtype);
      ForEachIsa([&] {
        check(stored);
        const ScopedSetting plain("OPSNN_DISABLE", "integer_dot");
        check(stored);
      });
    }
  }

  static void ExpectExact(const Layer& layer, aclDataType scale_dtype = ACL_FLOAT16) {
    const Values expected = layer.Product();
    ForEachKernel(layer, scale_dtype,
                  [&](Stored& stored) { ASSERT_TRUE(stored.Multiply() == expected); });
  }

  static void ExpectWithinBound(const Layer& layer) {
    const Values expected = layer.Product();
    Values bounds;
    for (size_t k = 0; k < expected.size(); ++k)
      bounds.push_back(layer.Bound(k / layer.columns, k % layer.columns));
    ForEachKernel(layer, ACL_BF16, [&](Stored& stored) {
      const Values given = stored.Multiply();
      for (size_t k = 0; k < given.size(); ++k) ASSERT_NEAR(given[k], expected[k], bounds[k]) << k;
    });
  }

  // With scales that bfloat16 holds, and an outlier in each row.
  static Layer Realistic(Size size) {
    Layer layer(size, GetParam());
    std::minstd_rand random(1);
    std::normal_distribution<float> normal;
    for (float& each : layer.x) each = normal(random);
    for (int64_t i = 0; i < size.rows; ++i) layer.x[i * size.depth + i * 37 % size.depth] *= 1000;
    for (float& each : layer.scales)
      each = static_cast<float>(Round(normal(random) / 999, ACL_BF16));
    return layer;
  }

  const ScopedSetting asked_{"OPSNN_QUANTIZE_ACTIVATIONS", "1"};
};

TEST_P(IntegerProducts, AreExactAtEveryEdge) {
  const aclDataType dtypes[] = {ACL_FLOAT16, ACL_BF16, ACL_FLOAT};
  for (int64_t n = 1; n <= 9; ++n) {
    ExpectExact({{n, 14 + 2 * n + n / 9, n * kGroup}, GetParam()}, dtypes[n % 3]);
    ExpectExact({{10 - n, n, 28 + n}, GetParam()}, dtypes[n % 3]);
  }
  // Several stretches of the depth, and blocks of rows and of columns, with a remainder of each.
  const ScopedSetting one("OPSNN_NUM_THREADS", "1");
  for (const Size size :
       {Size{1, 17, 65 * kGroup}, Size{6, 17, 73 * kGroup}, Size{131, 129, kGroup},
        Size{4, 2051, kGroup}, Size{1, 3, 2049}, Size{3, 5, 0}}) {
    ExpectExact({size, GetParam()});
  }
}

TEST_P(IntegerProducts, NeverSaturate) {
  for (const int64_t rows : {2, 6}) {
    Layer layer({rows, kPanel, 4 * kGroup}, GetParam());
    std::ranges::fill(layer.scales, 1);
    for (size_t k = 0; k < layer.x.size(); ++k) layer.x[k] = k / layer.depth % 2 == 0 ? 127 : -127;
    for (size_t k = 0; k < layer.codes.size(); ++k)
      layer.codes[k] = k / layer.depth % 2 == 0 ? layer.Lowest() : -layer.Lowest() - 1;
    ExpectExact(layer);
  }
}

TEST_P(IntegerProducts, KeepTheirBoundOnRowsOfAnySize) {
  const float factors[] = {1, 0, 0x1p116F, 0x1p-100F, 0x1p-122F, 0x1p-130F, 0x1p-141F, 0x1p-148F};
  Layer layer = Realistic({std::size(factors), 19, 3 * kGroup});
  for (size_t k = 0; k < layer.x.size(); ++k) layer.x[k] *= factors[k / layer.depth];
  ExpectWithinBound(layer);
  // Large weights bring the subnormal rows' errors into view.
  std::fill_n(&layer.x[2 * layer.depth], layer.depth, 1);
  for (float& scale : layer.scales) scale *= 0x1p40F;
  ExpectWithinBound(layer);
}

TEST_P(IntegerProducts, GiveNanForARowThatIsNotFiniteAndLeaveTheOthers) {
  for (const int64_t rows : {4, 7}) {
    Layer layer({rows, 17, 2 * kGroup}, GetParam());
    std::fill_n(layer.codes.begin(), layer.depth, 0);
    const Values expected = layer.Product();
    layer.x[0] = HUGE_VALF;
    layer.x[layer.depth + 45] = NAN;
    layer.x[3 * layer.depth - 1] = -HUGE_VALF;
    ForEachKernel(layer, ACL_FLOAT16, [&](Stored& stored) {
      const Values given = stored.Multiply();
      for (int64_t k = 0; k < rows * layer.columns; ++k)
        ASSERT_TRUE(k < 3 * layer.columns ? std::isnan(given[k]) : given[k] == expected[k]) << k;
    });
  }
}

TEST_P(IntegerProducts, HaveTheSameBitsOnAnyThreadsAndKernels) {
  for (const Size size : {Size{1, 403, 10 * kGroup}, Size{37, 50, 8 * kGroup}}) {
    const Layer layer = Realistic(size);
    Values first[2];  // A baseline has no fused multiply-add.
    ForEachKernel(layer, ACL_BF16, [&](Stored& stored) {
      for (const char* count : {"1", "2", "7"}) {
        const ScopedSetting threads("OPSNN_NUM_THREADS", count);
        std::string explanation;
        const Values given = stored.Multiply(&explanation);
        Values& expected = first[explanation.find("portable") != std::string::npos ? 1 : 0];
        if (expected.empty()) expected = given;
        ASSERT_TRUE(given == expected) << explanation;
      }
    });
  }
}

TEST_P(IntegerProducts, LeaveTheRowsOfWeightQuantAloneUnlessAsked) {
  Layer layer({1, kPanel, kGroup}, GetParam());
  std::ranges::fill(layer.x, 1);
  layer.x[0] = 1024;  // Beside which the others round to zero.
  Stored stored(layer, Storage::kColumns, ACL_FLOAT16);
  EXPECT_FALSE(stored.Multiply() == layer.Product());
  const ScopedSetting unset("OPSNN_QUANTIZE_ACTIVATIONS", nullptr);
  EXPECT_TRUE(stored.Multiply() == layer.Product());
}

INSTANTIATE_TEST_SUITE_P(Bits, IntegerProducts, testing::Values(8, 4));

TEST(QuantizedEmbedding, WritesARowOfOneElementIntoAnOutputOfRankZero) {
  std::vector<int8_t> codes(8 * kPanel * 4, -3);
  Floats scales(kPanel, 0.5F), row = {0};
  int32_t index = 1;
  Launch launch = LAUNCH(
      opsnnQuantizedEmbedding, Tensor::At(codes.data(), ACL_INT8, {{1, 1, 8, kPanel, 4}}),
      Tensor::At(scales.data(), ACL_FLOAT, {{1, 1, kPanel}}),
      Tensor::At(&index, ACL_INT32, Layout{}), 2, 1, Tensor::At(row.data(), ACL_FLOAT, Layout{}));
  ASSERT_OK(launch.Run());
  EXPECT_EQ(row[0], -1.5F);
}

}  // namespace
}  // namespace opsnn::test
