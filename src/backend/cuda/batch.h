// The argument of a launch that covers many tensors.
#pragma once

#include "backend/cuda/memory_access.h"
#include "engine/operator.h"

namespace opsnn::cuda {

// Each entry is a run of blocks with a record, whose words mean what the kernel says they do. The
// directory grows from the front of `words`, and records and coefficients from the back.
struct Batch {
  struct Header {
    ParamMask on;
    Word scratch;  // Device memory for what one kernel leaves to the next, or 0.
    Word alarm;    // An fp32 flag to raise, or 0.
    int64_t tiles_per_block;
    uint32_t variant;  // Of a kernel that has several.
    uint32_t entries;
  };
  static constexpr int kWords = (kMaxArgumentBytes - sizeof(Header)) / sizeof(Word);

  struct Entry {
    const Word* record;
    const Word* coefficients;
    uint32_t block;  // Counted from the entry's first.
  };

  static constexpr Word DirectoryWord(uint32_t first_block, int record, int coefficients) {
    return Word{first_block} << 32 | Word(record) << 16 | Word(coefficients);
  }

  OPSNN_HOST_DEVICE Entry Find(uint32_t block) const {
    uint32_t low = 0, high = header.entries;
    while (high - low > 1) {
      const uint32_t middle = (low + high) / 2;
      if (words[middle] >> 32 <= block) {
        low = middle;
      } else {
        high = middle;
      }
    }
    const Word found = words[low];
    return {words + (found >> 16 & 0xffff), words + (found & 0xffff),
            block - static_cast<uint32_t>(found >> 32)};
  }

  Header header;
  Word words[kWords];
};

// The dtypes of up to 16 streams, a byte each.
struct DTypeWords {
  static constexpr int kWords = 2;
  static_assert(kMaxStreams <= 8 * kWords);

  static void Set(Word* words, int slot, DType dtype) {
    words[slot / 8] |= Word{dtype} << slot % 8 * 8;
  }
  OPSNN_HOST_DEVICE static DType Get(const Word* words, int slot) {
    return static_cast<DType>(words[slot / 8] >> slot % 8 * 8 & 0xff);
  }
};

// The record of one list position of a formula. Only the strided kernel's goes past the addresses.
struct StreamRecord {
  static constexpr int kSize = 0;
  static constexpr int kPosition = 1;
  static constexpr int kDTypes = 2;                                // 0 for a stream not in use.
  static constexpr int kAddresses = kDTypes + DTypeWords::kWords;  // One for each slot.

  // These follow the addresses.
  static constexpr int kRank = 0;
  static constexpr int kResultDType = 1;
  static constexpr int kAxes = 2;  // Fastest first: the size, then each slot's stride in bytes.

  static constexpr int kMostWords = kAddresses + kMaxStreams + kAxes + kMaxRank * (1 + kMaxStreams);
};

// The record of one tensor whose norm is taken.
struct NormRecord {
  static constexpr int kSize = 0;
  static constexpr int kFirstPartial = 1;  // Each block leaves a double in `scratch`.
  static constexpr int kDType = 2;
  static constexpr int kAddress = 3;
  static constexpr int kRank = 4;  // 0 if it can be read in octets.
  static constexpr int kAxes = 5;  // Fastest first: the size, then the stride in bytes.

  static constexpr int kMostWords = kAxes + 2 * kMaxRank;
};

// The record of one norm, made from a run of those doubles.
struct TotalRecord {
  static constexpr int kFirstPartial = 0;
  static constexpr int kEndPartial = 1;
  static constexpr int kDType = 2;
  static constexpr int kAddress = 3;
  static constexpr int kWords = 4;
};

enum class NormOrder : uint32_t { kOne, kTwo, kInfinity };

}  // namespace opsnn::cuda
