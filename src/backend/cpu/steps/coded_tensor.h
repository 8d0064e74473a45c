// One operand of a step, read and written a tile at a time in row-major order, whatever its codec.
#pragma once

#include <optional>

#include "backend/cpu/steps/loops.h"
#include "engine/stream_layout.h"

namespace opsnn::cpu {

// Room for values of float32, or of float64 beside a float64 weight.
struct alignas(kCacheLine) StepTile {
  static constexpr int64_t kElements = 4 * kStateBlock;
  std::byte values[kElements * sizeof(double)];
};

// Threads may share one.
class CodedTensor {
 public:
  // Parameter p of a position that is not empty.
  CodedTensor(const Call& call, const StepRule& rule, const StepLoops& loops, int p,
              size_t position, uint64_t noise_key);

  // Where the values are: in place if they need no decoding, and otherwise in the tile. Only in a
  // tensor that is never stored may `first` lie within a block.
  std::byte* Load(int64_t first, int64_t count, StepTile& tile) const {
    if (in_place_) return planes_[0].At(first);
    Decode(first, count, tile.values);
    return tile.values;
  }

  // Keeps what has become of the values that Load gave.
  void Store(int64_t first, int64_t count, StepTile& tile) const {
    if (!in_place_) Encode(first, count, tile.values);
  }

 private:
  // The tensor itself, or a weight's companion.
  struct Plane {
    Stream stream;
    std::byte* data = nullptr;  // Null if there is none.
    int size = 0;
    bool contiguous = true;

    std::byte* At(int64_t element) const { return data + element * size; }
  };
  using Packed = std::byte[2][kStateBlock * sizeof(float)];

  void Decode(int64_t first, int64_t count, std::byte* values) const;
  void Encode(int64_t first, int64_t count, std::byte* values) const;
  StepOperand BlockAt(int64_t first, int64_t count, Packed& packed) const;
  void Gather(const Plane& plane, int64_t first, int64_t count, std::byte* to) const;
  void Scatter(const Plane& plane, int64_t first, int64_t count, const std::byte* from) const;
  bool is_plain() const { return codec_ == Codec::kFloat32 || codec_ == Codec::kFloat64; }

  const StepLoops& loops_;
  Codec codec_;
  uint64_t noise_key_;
  Plane planes_[2];
  std::byte* offsets_ = nullptr;  // Of 8-bit state.
  std::optional<StreamLayout> layout_;
  bool in_place_;
};

}  // namespace opsnn::cpu
