// Makes values a tile at a time, in row-major order, and sends each tile to its place.
#include <cstring>

#include "backend/cpu/movement/generate_loops.h"
#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/movement/row_major.h"
#include "backend/cpu/movement/values.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"
#include "math/element.h"
#include "math/philox.h"
#include "math/scalar.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kTile = 512;
constexpr int64_t kTilesPerThread = 24;

// The value of a floating-point dtype that is nearest to x on one side of it: at least x for a
// `side` of 1, and below x for -1.
double ValueBeside(DType dtype, double x, int side) {
  uint64_t bits = 0;
  StoreElement(dtype, &bits, x);
  const double nearest = LoadElement(dtype, &bits);
  if ((nearest >= x) == (side > 0)) return nearest;
  if (nearest == 0) StoreElement(dtype, &bits, side * 0.0);
  bits += nearest * side >= 0 ? 1 : -1;
  return LoadElement(dtype, &bits);
}

// Fills a tile with elements [first, first + count), and returns their dtype.
class TileMaker {
 public:
  using Problem = GenerateProblem;

  TileMaker(const GenerateLoops& loops, const Problem& problem)
      : loops_(loops), stream_(problem.source.Read()), wanted_(problem.out.dtype) {
    // Rounding must not take a value out of [from, to), unless the dtype has none there.
    if (const auto* uniform = std::get_if<Problem::Uniform>(&problem.values)) {
      least_ = ValueBeside(wanted_, uniform->from, 1);
      most_ = ValueBeside(wanted_, uniform->to, -1);
      if (least_ > most_) least_ = most_ = uniform->from;
    } else if (const auto* exponential = std::get_if<Problem::Exponential>(&problem.values)) {
      least_ = std::isinf(exponential->rate) ? 0 : ValueBeside(wanted_, DBL_TRUE_MIN, 1);
    }
  }

  DType Make(const Problem::Ramp<int64_t>& ramp, int64_t first, int64_t count) {
    const uint64_t step = ramp.step;
    uint64_t value = ramp.start + first * step;
    for (int64_t k = 0; k < count; ++k, value += step) StoreUnaligned(tile + 8 * k, value);
    return kInt64;
  }

  DType Make(const Problem::Ramp<double>& ramp, int64_t first, int64_t count) {
    // On the way to 16 bits, fp32 must not round.
    const auto is_exact = [&](int64_t k) {
      const double value = ramp.start + static_cast<double>(k) * ramp.step;
      return std::abs(value) <= 0x1p24 && value == static_cast<int32_t>(value);
    };
    const bool in_fp32 = wanted_ == kFloat32 ||
                         (IsHalf(wanted_) && is_exact(0) && is_exact(1) && is_exact(first + count));
    const DType dtype = in_fp32 ? kFloat32 : kFloat64;
    loops_.ramp(ramp.start, ramp.step, first, static_cast<int>(count), dtype, tile);
    return dtype;
  }

  DType Make(const Problem::Uniform& uniform, int64_t first, int64_t count) {
    const double width = uniform.to - uniform.from;
    count = Draw(first, count);
    if (wanted_ != kFloat64) {
      loops_.uniform(uniform.from, width, least_, most_, count, tile);
      return kFloat32;
    }
    for (int64_t k = 0; k < count; ++k) {
      StoreUnaligned(tile + 8 * k, std::clamp(uniform.from + width * Fraction(k), least_, most_));
    }
    return kFloat64;
  }

  DType Make(const Problem::Gaussian& gaussian, int64_t first, int64_t count) {
    count = Draw(first, count);
    if (wanted_ != kFloat64) {
      loops_.gaussian(gaussian.mean, gaussian.deviation, count, tile);
      return kFloat32;
    }
    for (int64_t k = 0; k < count; k += 2) {
      Scalar<double> a(1 - Fraction(k)), b(Fraction(k + 1));
      ToNormalPair(a, b);
      StoreUnaligned(tile + 8 * k, gaussian.mean + gaussian.deviation * a.raw);
      StoreUnaligned(tile + 8 * k + 8, gaussian.mean + gaussian.deviation * b.raw);
    }
    return kFloat64;
  }

  DType Make(const Problem::Exponential& exponential, int64_t first, int64_t count) {
    count = Draw(first, count);
    if (wanted_ != kFloat64) {
      loops_.exponential(1 / exponential.rate, least_, count, tile);
      return kFloat32;
    }
    for (int64_t k = 0; k < count; ++k) {
      const double share = std::max(Fraction(k), 0x1p-54);
      StoreUnaligned(tile + 8 * k, std::max(-std::log(share) / exponential.rate, least_));
    }
    return kFloat64;
  }

  // The whole part of a random fraction of the range. The fraction has at least 32 bits to spare.
  DType Make(const Problem::Integers& integers, int64_t first, int64_t count) {
    const uint64_t least = integers.least, range = integers.most - least + 1;
    const int words = range <= uint64_t{1} << 32 ? 2 : 4;
    alignas(kCacheLine) std::byte drawn[kTile * 16];
    loops_.words(stream_, first * words, RoundUp(count * words, kWordsPerGroup), drawn);
    const auto scaled = [&](int64_t k) {
      return static_cast<unsigned __int128>(LoadUnaligned<uint64_t>(drawn + 8 * k)) * range;
    };
    for (int64_t k = 0; k < count; ++k) {
      const auto product = words == 2 ? scaled(k) : scaled(2 * k) + (scaled(2 * k + 1) >> 64);
      StoreUnaligned(tile + 8 * k, least + static_cast<uint64_t>(product >> 64));
    }
    return kInt64;
  }

  DType Make(const Problem::Bits& bits, int64_t first, int64_t count) {
    const auto threshold =
        static_cast<uint32_t>(std::min(bits.chance_of_zero * 0x1p32, 0x1p32 - 1));
    const int64_t live =
        bits.chance_of_zero == 1 ? 0 : std::clamp<int64_t>(bits.count - 8 * first, 0, 8 * count);
    alignas(kCacheLine) std::byte words[4 * kWordsPerMaskLine];
    for (int64_t bit = 0; bit < live; bit += kWordsPerMaskLine) {
      loops_.words(stream_, 8 * first + bit, kWordsPerMaskLine, words);
      loops_.mask_line(words, threshold, tile + bit / 8);
    }
    if (live % 8 != 0) tile[live / 8] &= std::byte((1 << live % 8) - 1);
    std::fill(tile + CeilDiv(live, 8), tile + count, std::byte{0});
    return kUint8;
  }

  alignas(kCacheLine) std::byte tile[kTile * 8];

 private:
  // A word for each element, or two for float64, in whole groups. Returns how many elements.
  int64_t Draw(int64_t first, int64_t count) {
    const int words = wanted_ == kFloat64 ? 2 : 1;
    count = RoundUp(count, kWordsPerGroup);
    loops_.words(stream_, first * words, count * words, tile);
    return count;
  }

  double Fraction(int64_t k) const {
    return static_cast<double>(LoadUnaligned<uint64_t>(tile + 8 * k) >> 11) * 0x1p-53;
  }

  const GenerateLoops& loops_;
  RandomStream stream_;
  DType wanted_;
  double least_ = 0;
  double most_ = 0;
};

class TileTask : public CpuTask {
 protected:
  TileTask(const Call& call, const Settings& settings, int64_t elements, int64_t tiles_per_thread)
      : CpuTask(call, settings),
        split_(SplitEvenly(CeilDiv(elements, kTile), tiles_per_thread, team_)) {}

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("tileElements", kTile).Add("tiles", split_.units);
    return description;
  }

  const EvenSplit split_;
};

class GenerateTask final : public TileTask {
 public:
  GenerateTask(const Call& call, const Settings& settings)
      : GenerateTask(call, settings, Lower<GenerateProblem>(call)) {}

 private:
  // An element of a mask is eight draws.
  GenerateTask(const Call& call, const Settings& settings, const GenerateProblem& problem)
      : TileTask(call, settings, problem.out.size,
                 kTilesPerThread /
                     (std::holds_alternative<GenerateProblem::Bits>(problem.values) ? 8 : 1)) {}

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const GenerateProblem problem = Lower<GenerateProblem>(call);
    const int64_t size = problem.out.size;
    if (size == 0) return;
    const RowMajor out(problem.out);
    InParallel(split_, [&](int /*part*/, int64_t first_tile, int64_t end_tile) {
      const Mover mover(settings_, size * SizeOf(problem.out.dtype));
      TileMaker maker(GenerateLoopsFor(settings_.isa), problem);
      for (int64_t first = first_tile * kTile; first < end_tile * kTile; first += kTile) {
        const int64_t count = std::min(kTile, size - first);
        const DType dtype = std::visit(
            [&](const auto& values) { return maker.Make(values, first, count); }, problem.values);
        out.Write(mover, first, count, {maker.tile, dtype});
      }
    });
  }
};

constexpr int64_t kFlags = 4096;  // In a tile.

// An element is kept if a random number of 40 bits reaches the threshold. The top byte decides that
// for 255 elements in 256, so only the rest draw their other 32 bits, from a second stream.
void DrawFlags(const GenerateLoops& loops, const KeepMaskProblem& problem, int64_t first,
               int64_t count, std::byte* flags) {
  if (problem.chance_of_false >= 1) return void(std::memset(flags, 0, count));
  const RandomStream stream = problem.source.Read();
  const RandomStream spare = {stream.seed, stream.offset + problem.spare_distance};
  const auto threshold = static_cast<uint64_t>(problem.chance_of_false * 0x1p40);
  constexpr int64_t kBytesPerGroup = 4 * kWordsPerGroup;
  alignas(kCacheLine) std::byte tops[kFlags], rests[kBytesPerGroup];
  const int64_t drawn = RoundUp(count, kBytesPerGroup);
  loops.words(stream, first / 4, drawn / 4, tops);
  const auto top = static_cast<uint8_t>(threshold >> 32);
  loops.above(tops, top, drawn, flags);

  for (int64_t at = 0, ties = 0; at < count; ++at, ++ties) {
    const void* tie = std::memchr(tops + at, top, count - at);
    if (tie == nullptr) break;
    at = static_cast<const std::byte*>(tie) - tops;
    if (ties % kWordsPerGroup == 0) loops.words(spare, first + ties, kWordsPerGroup, rests);
    const auto rest = LoadUnaligned<uint32_t>(rests + 4 * (ties % kWordsPerGroup));
    flags[at] = static_cast<std::byte>(rest >= static_cast<uint32_t>(threshold));
  }
}

class KeepMaskTask final : public CpuTask {
 public:
  KeepMaskTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        split_(SplitEvenly(CeilDiv(Lower<KeepMaskProblem>(call).mask.size, kFlags),
                           kTilesPerThread / 3, team_)) {}

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const KeepMaskProblem problem = Lower<KeepMaskProblem>(call);
    const int64_t size = problem.mask.size;
    if (size == 0) return;
    const RowMajor mask(problem.mask);
    InParallel(split_, [&](int /*part*/, int64_t first_tile, int64_t end_tile) {
      const Mover mover(settings_, size * SizeOf(problem.mask.dtype));
      alignas(kCacheLine) std::byte flags[kFlags] = {};
      for (int64_t first = first_tile * kFlags; first < end_tile * kFlags; first += kFlags) {
        const int64_t count = std::min(kFlags, size - first);
        DrawFlags(GenerateLoopsFor(settings_.isa), problem, first, count, flags);
        mask.Write(mover, first, count, {flags, kBool});
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("tileElements", kFlags).Add("tiles", split_.units);
    return description;
  }

  const EvenSplit split_;
};

// In place, in fp32 or float64.
void DropTile(const GenerateLoops& loops, DType dtype, double scale, const std::byte* bits,
              int64_t count, std::byte* tile) {
  if (dtype == kFloat32) {
    return loops.dropout(kFloat32, tile, bits, static_cast<float>(scale), RoundUp(count, kLoopStep),
                         tile);
  }
  for (int64_t k = 0; k < count; ++k) {
    const int kept = std::to_integer<int>(bits[k / 8] >> k % 8) & 1;
    StoreUnaligned(tile + 8 * k, LoadUnaligned<double>(tile + 8 * k) * (kept * scale));
  }
}

class DropoutTask final : public TileTask {
 public:
  DropoutTask(const Call& call, const Settings& settings)
      : TileTask(call, settings, Lower<DropoutProblem>(call).x.size, kTilesPerThread) {}

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const DropoutProblem problem = Lower<DropoutProblem>(call);
    const TensorView &x = problem.x, &out = problem.out;
    if (x.size == 0) return;
    const RowMajor xs(x), masks(problem.mask), outs(out);
    const GenerateLoops& loops = GenerateLoopsFor(settings_.isa);
    const auto scale = static_cast<float>(problem.scale);
    const DType computed = x.dtype == kFloat64 ? kFloat64 : kFloat32;
    const bool dense = x.row_major && problem.mask.row_major && out.row_major &&
                       x.dtype == out.dtype && computed == kFloat32;

    InParallel(split_, [&](int /*part*/, int64_t first_tile, int64_t end_tile) {
      const int64_t end = std::min(end_tile * kTile, x.size);
      int64_t first = first_tile * kTile;
      if (dense) {
        const int64_t count = (end - first) / kLoopStep * kLoopStep;
        loops.dropout(x.dtype, ElementAt(x, first), ElementAt(problem.mask, first / 8), scale,
                      count, ElementAt(out, first));
        first += count;
      }
      if (first == end) return;
      const Mover mover(settings_);
      alignas(kCacheLine) std::byte tile[kTile * 8] = {}, bits[kTile / 8] = {};
      for (; first < end; first += kTile) {
        const int64_t count = std::min(kTile, end - first);
        xs.Read(mover, first, count, {tile, computed});
        masks.Read(mover, first / 8, CeilDiv(count, 8), {bits, kUint8});
        DropTile(loops, computed, problem.scale, bits, count, tile);
        outs.Write(mover, first, count, {tile, computed});
      }
    });
  }
};

}  // namespace

void MakeValues(const GenerateProblem& problem, const Settings& settings, const ValueRange& range) {
  TileMaker maker(GenerateLoopsFor(settings.isa), problem);
  range.Fill(settings, 0, problem.out.size, kTile, [&](int64_t first, int64_t count) {
    const auto make = [&](const auto& values) { return maker.Make(values, first, count); };
    return Source{maker.tile, std::visit(make, problem.values)};
  });
}

void MakeValues(const KeepMaskProblem& problem, const Settings& settings, const ValueRange& range) {
  alignas(kCacheLine) std::byte flags[kFlags];
  range.Fill(settings, 0, problem.mask.size, kFlags, [&](int64_t first, int64_t count) {
    DrawFlags(GenerateLoopsFor(settings.isa), problem, first, count, flags);
    return Source{flags, kBool};
  });
}

void Drop(const Source& x, const std::byte* mask, double scale, const Target& out, int64_t count,
          const Settings& settings) {
  const Mover mover(settings);
  const DType computed = AtLeastFloat32(x.dtype);
  alignas(kCacheLine) std::byte tile[kTile * 8] = {}, bits[kTile / 8] = {};
  for (int64_t first = 0; first < count; first += kTile) {
    const int64_t length = std::min(kTile, count - first);
    mover.Copy(x.At(0, first), {tile, computed}, 1, length);
    std::memcpy(bits, mask + first / 8, CeilDiv(length, 8));
    DropTile(GenerateLoopsFor(settings.isa), computed, scale, bits, length, tile);
    mover.Copy({tile, computed}, out.At(0, first), 1, length);
  }
}

std::shared_ptr<Task> PlanGenerate(const Call& call, const Settings& settings, Device& device) {
  return Plan<GenerateTask>(call, settings, device);
}

std::shared_ptr<Task> PlanKeepMask(const Call& call, const Settings& settings, Device& device) {
  return Plan<KeepMaskTask>(call, settings, device);
}

std::shared_ptr<Task> PlanDropout(const Call& call, const Settings& settings, Device& device) {
  return Plan<DropoutTask>(call, settings, device);
}

}  // namespace opsnn::cpu
