// An 8-bit float passes through fp32, and int4 through int8.
#include "engine/recoding.h"
#include "backend/cpu/convert.h"
#include "backend/cpu/dtypes/float8.h"
#include "backend/cpu/dtypes/kernels.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/axes.h"
#include "engine/lowering.h"
#include "engine/product.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kStretch = 512;

struct Float8 {
  int fraction_bits, bias;
  int32_t overflow;  // What a larger number becomes: infinity if there is one, or else the largest.

  static constexpr int32_t kNan = 0x7f;

  constexpr std::array<uint32_t, 256> Values() const {
    std::array<uint32_t, 256> bits{};
    const int one = 1 << fraction_bits;
    for (int code = 0; code < 128; ++code) {
      const int exponent = code >> fraction_bits;
      double value = code % one + (exponent > 0 ? one : 0);
      value *= static_cast<double>(int64_t{1} << std::max(exponent, 1)) / one / (1 << bias);
      bits[code] = code > overflow ? 0x7fc00000
                   : code == overflow && code % one == 0
                       ? 0x7f800000
                       : std::bit_cast<uint32_t>(static_cast<float>(value));
      bits[code + 128] = bits[code] | 0x80000000;
    }
    return bits;
  }

  // To nearest even, and without branches, so that the compiler takes several at a time.
  constexpr uint8_t Encode(float x) const {
    const int cut = 23 - fraction_bits;
    const auto bits = std::bit_cast<int32_t>(x);
    const int32_t size = bits & INT32_MAX, finite = std::min(size, 0x7f000000);
    // The last place of this number is that of a subnormal, so adding it rounds.
    const int32_t anchor = (128 - bias + cut) << 23;
    const int32_t subnormal =
        std::bit_cast<int32_t>(std::bit_cast<float>(finite) + std::bit_cast<float>(anchor)) -
        anchor;
    const int32_t normal =
        (finite - ((127 - bias) << 23) + (1 << (cut - 1)) - 1 + (finite >> cut & 1)) >> cut;
    const int32_t is_subnormal = -static_cast<int32_t>(finite < (128 - bias) << 23);
    const int32_t code = std::min((subnormal & is_subnormal) | (normal & ~is_subnormal), overflow);
    return static_cast<uint8_t>(code | (size > 0x7f800000 ? kNan : 0) | (bits >> 24 & 0x80));
  }
};

constexpr Float8 kE5M2{2, 15, 0x7c}, kE4M3{3, 7, 0x7e};
constexpr auto kE5M2Values = kE5M2.Values(), kE4M3Values = kE4M3.Values();

// Some elements of a tensor, of any dtype.
struct Stretch {
  const TensorView& tensor;
  int64_t first, stride, count;  // From the tensor's base.

  Run<std::byte> run() const {
    return {tensor.base + first * SizeOf(tensor.dtype), tensor.dtype, stride};
  }
  // The even element of a byte is in its lower half.
  std::byte& ByteOf(int64_t i) const { return tensor.base[(first + i * stride) >> 1]; }
  int ShiftOf(int64_t i) const { return static_cast<int>((first + i * stride) & 1) * 4; }
};

Run<const std::byte> Decode(const Stretch& from, uint32_t* room) {
  const DType dtype = from.tensor.dtype;
  const Run<std::byte> run = from.run();
  if (!kStoredOnly.contains(dtype)) return {run.data, dtype, run.stride};
  if (dtype == kInt4) {
    for (int64_t i = 0; i < from.count; ++i) {
      room[i] = (std::to_integer<uint32_t>(from.ByteOf(i) >> from.ShiftOf(i)) % 16 ^ 8) - 8;
    }
  } else {
    const auto& values = dtype == kFloat8E5M2 ? kE5M2Values : kE4M3Values;
    for (int64_t i = 0; i < from.count; ++i)
      room[i] = values[std::to_integer<int>(run.data[i * run.stride])];
  }
  return {reinterpret_cast<std::byte*>(room), dtype == kInt4 ? kInt32 : kFloat32};
}

void EncodeInt4(const Loops& loops, Run<const std::byte> from, const Stretch& to) {
  std::byte whole[kStretch];
  Convert(loops, from, {whole, kInt8}, to.count);
  for (int64_t i = 0; i < to.count; ++i) {
    constexpr std::byte kHalf{15};
    to.ByteOf(i) = (to.ByteOf(i) & ~(kHalf << to.ShiftOf(i))) | (whole[i] & kHalf) << to.ShiftOf(i);
  }
}

void EncodeFloat8(const Loops& loops, Run<const std::byte> from, const Stretch& to) {
  float floats[kStretch];
  if (SizeOf(from.dtype) < 4 || from.dtype == kFloat32) {
    Convert(loops, from, {reinterpret_cast<std::byte*>(floats), kFloat32}, to.count);
  } else {
    double wide[kStretch];
    Convert(loops, from, {reinterpret_cast<std::byte*>(wide), kFloat64}, to.count);
    std::transform(wide, wide + to.count, floats, OddFloat<double>);
  }
  uint8_t codes[kStretch];
  RoundToFloat8s(to.tensor.dtype, floats, codes, to.count);
  Convert(loops, {reinterpret_cast<std::byte*>(codes), to.tensor.dtype}, to.run(), to.count);
}

void Recode(const Loops& loops, const Stretch& from, const Stretch& to) {
  const DType dtype = to.tensor.dtype;
  if (from.tensor.dtype == dtype && dtype != kInt4) {  // Every bit is kept.
    return Convert(loops, {from.run().data, dtype, from.stride}, to.run(), to.count);
  }
  uint32_t room[kStretch];
  const auto plain = Decode(from, room);
  if (dtype == kInt4) return EncodeInt4(loops, plain, to);
  if (kFloat8s.contains(dtype)) return EncodeFloat8(loops, plain, to);
  Convert(loops, plain, to.run(), to.count);
}

class RecodingTask final : public CpuTask {
 public:
  RecodingTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto [to, from] = Lower<RecodingProblem>(call);
    for (int k = 1; k <= to.rank; ++k) {
      axes_.Add(to.dims[to.rank - k], {StrideFromEnd(to, k), StrideFromEnd(from, k)});
    }
    axes_.SortBy(0);
    axes_.Merge();
    // Two threads must not write halves of one byte.
    const bool may_split = to.dtype != kInt4 || to.row_major;
    split_ = SplitEvenly(CeilDiv(to.size, kStretch), 32, may_split ? team_ : 1);
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto problem = Lower<RecodingProblem>(call);
    const Loops& loops = LoopsFor(settings_.isa);
    const auto start_of = [&](int64_t unit) {
      const int64_t odd = problem.to.dtype == kInt4 && unit > 0 ? problem.to.offset & 1 : 0;
      return std::min(unit * kStretch + odd, problem.to.size);
    };
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      axes_.ForEachRun(
          start_of(first), start_of(end) - start_of(first),
          [&](const auto& at, int64_t /*done*/, int64_t length) {
            const auto& steps = axes_[0].strides;
            for (int64_t i = 0; i < length; i += kStretch) {
              const int64_t count = std::min(kStretch, length - i);
              Recode(loops,
                     {problem.from, problem.from.offset + at[1] + i * steps[1], steps[1], count},
                     {problem.to, problem.to.offset + at[0] + i * steps[0], steps[0], count});
            }
          });
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  Axes<2> axes_;
  EvenSplit split_;
};

}  // namespace

void WidenFloat8s(DType dtype, const uint8_t* from, float* to, int64_t count) {
  const auto& values = dtype == kFloat8E5M2 ? kE5M2Values : kE4M3Values;
  for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(values[from[i]]);
}

void RoundToFloat8s(DType dtype, const float* from, uint8_t* to, int64_t count) {
  const Float8 format = dtype == kFloat8E5M2 ? kE5M2 : kE4M3;
  std::transform(from, from + count, to, [format](float x) { return format.Encode(x); });
}

void RecodeFloat8s(const Loops& loops, Run<const std::byte> from, Run<std::byte> to,
                   int64_t count) {
  const TensorView source = DenseView(from.dtype, Shape{count}, const_cast<std::byte*>(from.data));
  const TensorView target = DenseView(to.dtype, Shape{count}, to.data);
  for (int64_t first = 0; first < count; first += kStretch) {
    const int64_t length = std::min(kStretch, count - first);
    Recode(loops, {source, first, 1, length}, {target, first, 1, length});
  }
}

std::shared_ptr<Task> PlanRecoding(const Call& call, const Settings& settings, Device& device) {
  return Plan<RecodingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
