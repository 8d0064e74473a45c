// Every value of both 16-bit types, and every rounding tie between two of them.
#include <cfloat>
#include <cmath>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr int64_t kCount = 65536;

Values EveryValue(aclDataType dtype) {
  Values values(kCount);
  for (int64_t bits = 0; bits < kCount; ++bits) values[bits] = Decode(bits, dtype);
  return values;
}

bool Identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST(Oracle, AgreesWithKnownEncodings) {
  struct Known {
    double value;
    aclDataType dtype;
    uint64_t bits;
  };
  for (const auto& [value, dtype, bits] : {Known{1, ACL_FLOAT16, 0x3C00},
                                           {-65504, ACL_FLOAT16, 0xFBFF},
                                           {0x1p-24, ACL_FLOAT16, 0x0001},
                                           {0x1p-14, ACL_FLOAT16, 0x0400},
                                           {-0.0, ACL_FLOAT16, 0x8000},
                                           {-2.5, ACL_BF16, 0xC020},
                                           {0x1p-133, ACL_BF16, 0x0001},
                                           {INFINITY, ACL_BF16, 0x7F80},
                                           {0.1f, ACL_FLOAT, 0x3DCCCCCD}}) {
    EXPECT_EQ(Encode(value, dtype), bits) << value;
    EXPECT_EQ(Decode(bits, dtype), value);
  }
  EXPECT_EQ(Round(2049, ACL_FLOAT16), 2048);
  EXPECT_EQ(Round(2051, ACL_FLOAT16), 2052);
  EXPECT_EQ(Round(65520, ACL_FLOAT16), INFINITY);
}

TEST(Oracle, NoticesOneWrongBitAndOneStrayWrite) {
  Call call({&FusedAdam(), ACL_BF16}, {{1}});
  const Tensor& weight = call.tensor("paramsRef");
  for (size_t byte : {weight.buffer->guard(), weight.buffer->guard() + 2}) {
    EXPECT_FALSE(MatchesReference(call, [&] {
      const aclnnStatus status = Plan(call).Run();
      Bytes bytes = weight.buffer->Download();
      bytes[byte] ^= 1;
      weight.buffer->Upload(bytes);
      return status;
    }));
  }
}

TEST(Float16Conversion, WidensAndNarrowsEveryValueExactly) {
  for (int64_t bits = 0; bits < kCount; ++bits) {
    const double value = Decode(bits, ACL_FLOAT16);
    const float wide = aclFloat16ToFloat(bits);
    ASSERT_TRUE(Identical(wide, value)) << bits;
    ASSERT_TRUE(Identical(Decode(aclFloatToFloat16(wide), ACL_FLOAT16), value)) << bits;
  }
}

TEST(Float16Conversion, RoundsEveryTieToEvenAndItsNeighboursToNearest) {
  for (double value : EveryValue(ACL_FLOAT16)) {
    if (!std::isfinite(value)) continue;
    const auto tie =
        static_cast<float>(value + std::copysign(Spacing(value, ACL_FLOAT16) / 2, value));
    for (float probe : {tie, std::nextafter(tie, -INFINITY), std::nextafter(tie, INFINITY)}) {
      ASSERT_EQ(aclFloatToFloat16(probe), Encode(probe, ACL_FLOAT16)) << probe;
    }
  }
}

TEST(Float16Conversion, SaturatesToInfinityAndZeroAndKeepsNan) {
  for (float probe : {FLT_MAX, -FLT_MAX, 65536.0f, 1e5f, FLT_MIN, -FLT_TRUE_MIN, 1e-10f}) {
    EXPECT_EQ(aclFloatToFloat16(probe), Encode(probe, ACL_FLOAT16)) << probe;
  }
  // Its payload lies wholly in the bits that narrowing drops.
  EXPECT_TRUE(std::isnan(Decode(aclFloatToFloat16(__builtin_nansf("1")), ACL_FLOAT16)));
}

// AdamApplyOneWithDecay's output1 is input2 * mul0_x + input0 * mul1_x. Here that adds a fraction
// of the spacing to every value. The sum is exact in fp32, so only the final rounding shows.
void ExpectExactRounding(aclDataType dtype, bool flushed) {
  const auto flush = [&](double x) { return flushed && std::abs(x) < FLT_MIN ? x * 0 : x; };
  const Values values = EveryValue(dtype);
  Values spacings(kCount);
  for (int64_t i = 0; i < kCount; ++i) {
    const double spacing = std::isfinite(values[i]) ? Spacing(values[i], dtype) : 1;
    spacings[i] = std::copysign(spacing, values[i]);
  }
  Call call({&AdamApplyOneWithDecay(), dtype}, {{kCount}});
  call.Set("input2", values);
  call.Set("input0", spacings);
  call.Set("mul0_x", {1});
  for (double fraction : {0.0, 0.5, 0.5 - Spacing(0.25, dtype), 0.5 + Spacing(0.5, dtype)}) {
    call.Set("mul1_x", {fraction});
    ForEachIsa([&] {
      ASSERT_TRUE(Runs(call));
      const Values stored = call.tensor("output1").Read();
      for (int64_t i = 0; i < kCount; ++i) {
        const double addend = flush(spacings[i]) * fraction;
        // A subnormal product is kept by a fused multiply-add and flushed by a separate one.
        if (Identical(stored[i], Round(flush(values[i]) + flush(addend), dtype))) continue;
        ASSERT_TRUE(Identical(stored[i], Round(flush(values[i]) + addend, dtype)))
            << values[i] << " plus " << fraction << " of its spacing gave " << stored[i];
      }
    });
  }
}

TEST(KernelRounding, Float16IsExactWithSubnormalsKept) { ExpectExactRounding(ACL_FLOAT16, false); }

TEST(KernelRounding, Bfloat16IsExactWithSubnormalsFlushed) { ExpectExactRounding(ACL_BF16, true); }

TEST(KernelRounding, Bfloat16IsExactWithFlushingDisabled) {
  const ScopedSetting setting("OPSNN_DISABLE", "flush_subnormals");
  ExpectExactRounding(ACL_BF16, false);
}

TEST(KernelRounding, TheGeneralKernelIsExactToo) {
  const ScopedSetting setting("OPSNN_DISABLE", "stream_dense,flush_subnormals");
  ExpectExactRounding(ACL_FLOAT16, false);
  ExpectExactRounding(ACL_BF16, false);
}

TEST(KernelRounding, ANanWithEveryPayloadBitSetStaysNan) {
  // Rounding such a NaN by integer addition would carry into the sign and leave a zero.
  for (aclDataType dtype : {ACL_FLOAT16, ACL_BF16}) {
    Call call({&FusedAdam(), dtype, {.scaled = true}}, {{37}});
    Buffer& scale = *call.tensor("gradScaleOptional").buffer;
    scale.Upload(Bytes(scale.Download().size(), 0xFF));
    ExpectRightOnEveryIsa(call);
  }
}

TEST(KernelRounding, EveryValueGoesThroughEveryOperator) {
  for (const Variant& variant : FullVariants()) {
    if (variant.dtype == ACL_FLOAT) continue;
    SCOPED_TRACE(variant);
    Call call(variant, {{kCount}});
    // The squares of large bf16 values overflow fp32, which float64 does not model. So that type
    // goes through the weight, which is never squared once there is no decay.
    if (variant.op == &FusedAdam()) call.Set("weightDecay", {0});
    call.Set(variant.dtype == ACL_BF16 ? call.op().weight : call.op().gradient,
             EveryValue(variant.dtype));
    ExpectRightOnEveryIsa(call);
  }
}

}  // namespace
}  // namespace opsnn::test
