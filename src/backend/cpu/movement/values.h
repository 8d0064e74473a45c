// The arithmetic of generated values, for a device that holds a tile of them at a time.
#pragma once

#include "backend/cpu/mover.h"
#include "engine/generate.h"
#include "engine/range_check.h"
#include "engine/spacing.h"

namespace opsnn::cpu {

// Any elements of a result, by their row-major numbers, and where they go.
struct ValueRange {
  int64_t first;
  int64_t count;
  Target to;

  // Takes its part of [begin, end), which make(first, count) gives in whole stretches.
  template <class Make>
  void Fill(const Settings& settings, int64_t begin, int64_t end, int64_t stretch,
            const Make& make) const {
    const Mover mover(settings);
    for (int64_t at = std::max(first, begin), last = std::min(first + count, end); at < last;) {
      const int64_t start = at - (at - begin) % stretch,
                    length = std::min(start + stretch, last) - at;
      const Source made = make(start, std::min(stretch, end - start));
      mover.Copy(made.At(0, at - start), to.At(0, at - first), 1, length);
      at += length;
    }
  }
};

void MakeValues(const GenerateProblem& problem, const Settings& settings, const ValueRange& range);
void MakeValues(const KeepMaskProblem& problem, const Settings& settings, const ValueRange& range);
void MakeValues(const SpacingProblem& problem, const Settings& settings, const ValueRange& range);

// Dropout, from the lowest bit of the mask's first byte on.
void Drop(const Source& x, const std::byte* mask, double scale, const Target& out, int64_t count,
          const Settings& settings);

[[noreturn]] void RefuseElement(const RangeCheckProblem& problem, int64_t element, double value);

}  // namespace opsnn::cpu
