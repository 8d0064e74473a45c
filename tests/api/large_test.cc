// More than 2^31 elements through every operator, in a little over 4 GiB.
//
// Only the weights have memory of their own. The other inputs are the same view, and the other
// results, which no weight depends on, land in a ring of pages mapped over and over.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr int64_t kCount = (int64_t{1} << 31) + 37;
constexpr size_t kBytes = kCount * sizeof(uint16_t);
constexpr int64_t kMarks[] = {0, (int64_t{1} << 31) - 1, int64_t{1} << 31, kCount - 1};

std::shared_ptr<Buffer> Ring() {
  constexpr size_t kTurn = 32 << 20;
  constexpr size_t kSpan = (kBytes / kTurn + 1) * kTurn;
  const int pages = memfd_create("ring", 0);
  auto* start = static_cast<char*>(
      mmap(nullptr, kSpan, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  bool mapped = start != MAP_FAILED && ftruncate(pages, kTurn) == 0;
  for (size_t at = 0; mapped && at < kSpan; at += kTurn) {
    mapped = mmap(start + at, kTurn, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                  pages, 0) != MAP_FAILED;
  }
  close(pages);
  if (!mapped) throw std::runtime_error("cannot map the ring");
  return {new Buffer(start, kBytes), [](Buffer* buffer) {
            munmap(buffer->data(), kSpan);
            delete buffer;
          }};
}

// Makes the weights stand in for every elementwise input. A gradient of stride 0 stays apart.
void ShareWeights(Call& call, const Tensor& weights, bool strided) {
  for (Argument& argument : call.arguments) {
    const Parameter& parameter = *argument.parameter;
    if (!parameter.IsElementwise() || !argument.given) continue;
    const std::string_view name = parameter.name;
    Tensor& tensor = argument.tensors[0];
    if (strided && name == call.op().gradient) {
      tensor.layout = {weights.layout.shape, {0}};
    } else if (name == call.op().new_weight || !call.variant.Overwrites(parameter)) {
      tensor = weights;
    } else if (weights.layout.shape[0] == kCount) {
      tensor = {Ring(), weights.dtype, weights.layout};
    }
  }
}

void ExpectEveryWeightRight(const Operator& op, bool strided) {
  const ScopedSetting device("OPSNN_DEVICE", "cpu");
  const aclDataType dtype = op.dtypes.back();
  const Values before = {0.5, 0.25};  // Everywhere else, and at the marks.
  Call call({&op, dtype}, {{2}});
  if (&op == &FusedAdam()) call.Set({{"beta1", 0}, {"beta2", 0}});

  // Two elements, checked against the reference, say what all of them must become.
  const Tensor sample = Tensor::Of(dtype, {2}, before);
  ShareWeights(call, sample, strided);
  ASSERT_TRUE(MatchesReference(call));
  const Values after = sample.Read();
  ASSERT_TRUE(after[0] != before[0] && after[1] != before[1] && after[0] != after[1]);

  const Tensor weights = {std::make_shared<Buffer>(kBytes), dtype, {{kCount}}};
  auto* bits = static_cast<uint16_t*>(weights.data());
  std::fill_n(bits, kCount, static_cast<uint16_t>(Encode(before[0], dtype)));
  for (int64_t mark : kMarks) bits[mark] = Encode(before[1], dtype);
  const uint16_t guard = bits[kCount];
  ShareWeights(call, weights, strided);
  ASSERT_TRUE(Runs(call));

  for (int64_t mark : kMarks) EXPECT_EQ(Decode(bits[mark], dtype), after[1]) << mark;
  EXPECT_EQ(std::count(bits, bits + kCount, static_cast<uint16_t>(Encode(after[0], dtype))),
            kCount - std::ssize(kMarks));
  EXPECT_EQ(bits[kCount], guard);
}

TEST(Large, AdamApplyOneWithDecay) { ExpectEveryWeightRight(AdamApplyOneWithDecay(), false); }
TEST(Large, ApplyCenteredRMSProp) { ExpectEveryWeightRight(ApplyCenteredRMSProp(), false); }
TEST(Large, ApplyAdadelta) { ExpectEveryWeightRight(ApplyAdadelta(), false); }
TEST(Large, FusedAdam) { ExpectEveryWeightRight(FusedAdam(), false); }
TEST(Large, FusedAdamWithAStridedGradient) { ExpectEveryWeightRight(FusedAdam(), true); }

// Two elements each, with an offset and a stride that do not fit 32 bits. Few pages are touched.
TEST(Large, OffsetsAndStridesBeyond32Bits) {
  const ScopedSetting device("OPSNN_DEVICE", "cpu");
  constexpr int64_t kFar = (int64_t{1} << 32) + 5;
  constexpr size_t kSize = (kFar + 1) * sizeof(uint16_t);
  void* memory = mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  Call call({&ApplyAdadelta(), ACL_FLOAT16}, {{2}});
  ASSERT_TRUE(MatchesReference(call));
  const Values expected = call.tensor("varOut").Read();
  call.tensor("varOut") = {
      std::make_shared<Buffer>(memory, kSize), ACL_FLOAT16, {{2}, {-kFar}, kFar}};
  ASSERT_TRUE(Runs(call));
  const auto* bits = static_cast<const uint16_t*>(memory);
  EXPECT_EQ((Values{Decode(bits[kFar], ACL_FLOAT16), Decode(bits[0], ACL_FLOAT16)}), expected);
  munmap(memory, kSize);
}

}  // namespace
}  // namespace opsnn::test
