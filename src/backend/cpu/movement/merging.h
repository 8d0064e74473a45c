// The arithmetic of scatters. Every element of a table is worked out by one thread, in the order of
// the indices, in fp32, float64 or int64, and is rounded once.
#pragma once

#include "backend/cpu/movement/index_task.h"

namespace opsnn::cpu {

// The most terms that are staged at a time, and the bytes that they may take.
inline constexpr int64_t kTermStretch = 1024;
inline constexpr int64_t kTermStretchBytes = kTermStretch * 8;

// What terms are merged in. Those that only replace keep the table's dtype, and every bit.
DType WorkingType(const ScatterProblem& problem);

// Some rows of a table, from its row `first`.
struct TablePart {
  bool is_whole() const { return rows == INT64_MAX; }

  Target sheet;
  int64_t first = 0;
  int64_t rows = INT64_MAX;
};

// Term k goes to row indices[k], if the part has that, and to column k. The terms are contiguous,
// and of the part's dtype. A mean only adds them.
void MergeEach(Merging merging, const std::byte* terms, const Indices& indices, int64_t count,
               const TablePart& part);

// The value that no term would notice.
void FillWithIdentity(Merging merging, DType type, std::byte* to, int64_t count);

// One thread's means of getting terms in and results out.
class MergeStager {
 public:
  MergeStager(const Settings& settings, const ScatterProblem& problem, int64_t bytes_written = 0)
      : cached(settings),
        out(settings, bytes_written),
        type(WorkingType(problem)),
        problem_(problem) {}

  // At most kTermStretch terms, contiguous and of the working type. Integers have the problem's own
  // factor instead. Valid until the next call.
  const std::byte* Terms(int64_t offset, int64_t stride, int64_t count, double factor);

  // Integers wrap, and booleans saturate, in their own dtype before anything else sees them.
  void Wrap(std::byte* results, int64_t count);

  // Divides each sum by `extra` more than the number of its terms, unless that is 0. Each has a
  // number of its own, or all share the first. Integers round down.
  void Average(std::byte* sums, int64_t count, const double* terms, bool is_shared, double extra);

  void Load(const Source& from, const Target& results, int64_t rows, int64_t columns) const;
  // From packed results, which it may change.
  void Store(std::byte* results, const Target& to, int64_t rows, int64_t columns);

  const Mover cached;
  const Mover out;
  const DType type;

 private:
  const ScatterProblem& problem_;
  alignas(kCacheLine) std::byte staged_[kTermStretchBytes];
};

}  // namespace opsnn::cpu
