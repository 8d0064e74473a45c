// Clients that build a call from their own argument types pass some integers as int. The upper half
// of the register or stack slot then holds anything.
#include "opsnn/convolution.h"
#include "opsnn/movement.h"
#include "opsnn/normalization.h"
#include "opsnn/products.h"
#include "opsnn/reductions.h"
#include "support/host.h"

namespace opsnn::test {
namespace {

int64_t AsInt(int32_t value) { return int64_t{0x12345678} << 32 | static_cast<uint32_t>(value); }

TEST(PassedAsInt, TheGroupSizeOfQuantizedWeights) {
  Host x(ACL_FLOAT16, {1, 64}), w(ACL_INT8, {64, 1}), scale(ACL_FLOAT16, {2, 1}),
      out(ACL_FLOAT16, {1, 1});
  x.Set({1});
  w.Set({1});
  scale.Set({1, 2});
  RUN(aclnnWeightQuantBatchMatmulV2, x, w, scale, nullptr, nullptr, nullptr, nullptr, AsInt(32),
      out);
  EXPECT_EQ(out.Get(), Values{96});
}

TEST(PassedAsInt, Groups) {
  const Dims shape = {1, 2, 1, 1};
  Host x(ACL_FLOAT, shape), w(ACL_FLOAT, {2, 1, 1, 1}), out(ACL_FLOAT, shape);
  x.Set({2, 3});
  w.Set({5, 7});
  const Dims ones = {1, 1}, zeros = {0, 0};
  RUN(aclnnConvolutionBackward, x, x, w, nullptr, ones, zeros, ones, false, zeros, AsInt(2),
      std::array{true, false, false}, 0, out, nullptr, nullptr);
  EXPECT_EQ(out.Get(), (Values{10, 21}));

  Host mean(ACL_FLOAT, {1, 2}), rstd(ACL_FLOAT, {1, 2});
  RUN(aclnnGroupNorm, x, nullptr, nullptr, 1, 2, 1, AsInt(2), 1.0, out, mean, rstd);
  EXPECT_EQ(mean.Get(), (Values{2, 3}));
}

TEST(PassedAsInt, ANegativeAxis) {
  Host x(ACL_FLOAT, {1, 2}), index(ACL_INT64, {1}), one(ACL_FLOAT, {1, 1}),
      place(ACL_INT64, {1, 1});
  x.Set({2, 3});
  index.Set({1});
  RUN(aclnnIndexSelect, x, AsInt(-1), index, one);
  EXPECT_EQ(one.Get(), Values{3});
  RUN(aclnnTopk, x, 1, AsInt(-1), false, true, one, place);
  EXPECT_EQ(one.Get(), Values{2});
  RUN(aclnnGatherV2, x, AsInt(-1), index, one);
  EXPECT_EQ(one.Get(), Values{3});

  const auto twice = ListOf({x, x});
  Host joined(ACL_FLOAT, {1, 4}), stacked(ACL_FLOAT, {1, 2, 2});
  RUN(aclnnCat, twice, AsInt(-1), joined);
  EXPECT_EQ(joined.Get(), (Values{2, 3, 2, 3}));
  RUN(aclnnStack, twice, AsInt(-1), stacked);
  EXPECT_EQ(stacked.Get(), (Values{2, 2, 3, 3}));
}

TEST(PassedAsInt, APaddingMode) {
  Host x(ACL_FLOAT, {1, 1, 1, 2}), out(ACL_FLOAT, {1, 1, 1, 1});
  x.Set({2, 3});
  const Dims window = {1, 2};
  RUN(aclnnMaxPool, x, window, window, AsInt(0), Dims{0, 0}, Dims{1, 1}, false, out);
  EXPECT_EQ(out.Get(), Values{3});
}

}  // namespace
}  // namespace opsnn::test
