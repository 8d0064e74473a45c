#include "backend/cpu/coding/scales.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/coding/elements.h"
#include "backend/cpu/coding/kernels.h"
#include "backend/cpu/coding/loops.h"
#include "backend/cpu/task.h"
#include "engine/coding.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kOffsetSign = 1 << (PackedScale::kOffsetBits - 1);
constexpr int64_t kOffsetMask = 2 * kOffsetSign - 1;

uint32_t ShortenedScale(float scale, bool rounds) {
  constexpr uint32_t kDropped = (1U << PackedScale::kDroppedBits) - 1, kQuiet = 0x400000;
  const auto bits = std::bit_cast<uint32_t>(scale);
  const uint32_t rise = rounds ? kDropped / 2 + (bits >> PackedScale::kDroppedBits & 1U) : 0;
  // A NaN could be cut to an infinity.
  return (std::isnan(scale) ? bits | kQuiet : bits + rise) & ~kDropped;
}

int64_t PlacedOffset(float offset) {
  const float kept =
      std::isnan(offset) ? 0 : std::clamp<float>(offset, -kOffsetSign, kOffsetSign - 1);
  // The sum has no fraction, and the whole number in its lowest bits.
  return (std::bit_cast<int32_t>(kept + 0x1.8p23F) & kOffsetMask) << PackedScale::kOffsetBit;
}

class ScalePackingTask final : public CpuTask {
 public:
  ScalePackingTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {}

 private:
  static constexpr int64_t kAtOnce = 256;

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<ScalePackingProblem>(call);
    const Loops& loops = LoopsFor(settings_.isa);
    float scales[kAtOnce], offsets[kAtOnce];
    int64_t packed[kAtOnce];
    for (int64_t first = 0; first < p.out->size; first += kAtOnce) {
      const int64_t count = std::min(kAtOnce, p.out->size - first);
      const auto read = [&](const TensorView& numbers, float* to) {
        if (numbers.size > 1) return ReadElements(loops, numbers, first, count, kFloat32, to);
        ReadElements(loops, numbers, 0, 1, kFloat32, to);
        std::fill_n(to + 1, count - 1, *to);
      };
      read(*p.scale, scales);
      for (int64_t k = 0; k < count; ++k)
        packed[k] = ShortenedScale(scales[k], p.rounds) | int64_t{1} << PackedScale::kMarkBit;
      if (p.offset != nullptr) {
        read(*p.offset, offsets);
        for (int64_t k = 0; k < count; ++k) packed[k] |= PlacedOffset(offsets[k]);
      }
      WriteElements(loops, *p.out, first, count, p.out->dtype, packed);
    }
  }

  Description Describe(const Call& /*call*/) const override { return {.split = {1}}; }
};

}  // namespace

void ReadScales(const Loops& loops, const Matrix& scale, const Matrix& offset, int64_t count,
                float* scales, float* offsets) {
  const auto widen = [&](const Matrix& row, float* to) {
    Convert(loops, {row.data, row.dtype, row.column_stride},
            {reinterpret_cast<std::byte*>(to), kFloat32}, count);
  };
  std::fill_n(offsets, count, 0.0F);
  if (scale.data == nullptr) {
    std::fill_n(scales, count, 1.0F);
  } else if (IsFloat(scale.dtype)) {
    widen(scale, scales);
  } else {
    for (int64_t j = 0; j < count; ++j) {
      int64_t packed = 0;
      std::memcpy(&packed, scale.data + j * scale.column_stride * SizeOf(kInt64), sizeof packed);
      scales[j] = std::bit_cast<float>(static_cast<uint32_t>(packed));
      const int64_t code = packed >> PackedScale::kOffsetBit & kOffsetMask;
      offsets[j] = static_cast<float>(static_cast<int>((code ^ kOffsetSign) - kOffsetSign));
    }
  }
  if (offset.data != nullptr) widen(offset, offsets);
}

void RoundResults(Isa isa, const Matrix& results, const Matrix& scale, const Matrix& offset,
                  const GemmPart& part, const Matrix& out) {
  constexpr int64_t kAtOnce = 256;
  const Loops& loops = LoopsFor(isa);
  float row[kAtOnce] = {}, scales[kAtOnce] = {}, offsets[kAtOnce] = {};
  int8_t codes[kAtOnce];
  const int64_t end = part.first_column + part.columns;
  for (int64_t j = part.first_column; j < end; j += kAtOnce) {
    const int64_t count = std::min(kAtOnce, end - j);
    ReadScales(loops, scale.From(0, j), offset.From(0, j), count, scales, offsets);
    for (int64_t i = part.first_row; i < part.first_row + part.rows; ++i) {
      std::memcpy(row, results.From(i, j).data, count * sizeof(float));
      CodingLoopsFor(isa).round_to_codes(row, {{scales}, false, {offsets}, INT8_MIN, INT8_MAX},
                                         codes, count);
      Convert(loops, {reinterpret_cast<std::byte*>(codes), kInt8},
              {out.From(i, j).data, kInt8, out.column_stride}, count);
    }
  }
}

std::shared_ptr<Task> PlanScalePacking(const Call& call, const Settings& settings, Device& device) {
  return Plan<ScalePackingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
