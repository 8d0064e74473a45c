#include "backend/cpu/movement/merging.h"

#include <limits>

namespace opsnn::cpu {
namespace {

template <class Visit>
void WithWorkingType(DType type, const Visit& visit) {
  type == kFloat32 ? visit(float{}) : type == kFloat64 ? visit(double{}) : visit(int64_t{});
}

// Integers are added and multiplied without a sign, so that they wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <Merging kMerging, class T>
T Merge(T so_far, T term) {
  if constexpr (kMerging == Merging::kSum) {
    return static_cast<T>(static_cast<Wrapping<T>>(so_far) + static_cast<Wrapping<T>>(term));
  } else if constexpr (kMerging == Merging::kProduct) {
    return static_cast<T>(static_cast<Wrapping<T>>(so_far) * static_cast<Wrapping<T>>(term));
  } else {
    // The test for NaN is predictable, and the choice becomes one instruction.
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(term)) [[unlikely]] {
        return term;
      }
    }
    return kMerging == Merging::kLargest ? std::max(so_far, term) : std::min(so_far, term);
  }
}

// A processor that does not let loads pass stores to unknown addresses would wait for each index in
// turn. So several are read before anything is stored.
template <Merging kMerging, class T, int kCount, class I>
[[gnu::always_inline]] inline void MergeBatch(const std::byte* terms, const std::byte* places,
                                              std::byte* table) {
  constexpr int64_t kSize = sizeof(T);
  int64_t at[kCount];
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) at[k] = LoadUnaligned<I>(places + k * sizeof(I));
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) {
    T value = LoadUnaligned<T>(terms + k * kSize);
    if constexpr (kMerging != Merging::kLast) {
      value = Merge<kMerging>(LoadUnaligned<T>(table + at[k] * kSize), value);
    }
    StoreUnaligned(table + at[k] * kSize, value);
  }
}

template <Merging kMerging, class T, class I>
void MergeAt(const std::byte* terms, const std::byte* places, int64_t count, std::byte* table) {
  constexpr int kBatch = 8;
  int64_t k = 0;
  for (; k + kBatch <= count; k += kBatch) {
    MergeBatch<kMerging, T, kBatch, I>(terms + k * sizeof(T), places + k * sizeof(I), table);
  }
  for (; k < count; ++k) {
    MergeBatch<kMerging, T, 1, I>(terms + k * sizeof(T), places + k * sizeof(I), table);
  }
}

// Its places are contiguous, and count elements of the table.
using MergeLoop = void (*)(const std::byte* terms, const std::byte* places, int64_t count,
                           std::byte* table);

template <class I>
MergeLoop MergeLoopFor(Merging merging, DType dtype) {
  using enum Merging;
  if (merging == kLast) {
    const int size = SizeOf(dtype);
    if (size == 4) return &MergeAt<kLast, uint32_t, I>;
    if (size == 2) return &MergeAt<kLast, uint16_t, I>;
    return size == 1 ? &MergeAt<kLast, uint8_t, I> : &MergeAt<kLast, uint64_t, I>;
  }
  MergeLoop loop = nullptr;
  WithWorkingType(dtype, [&]<class T>(T /*type*/) {
    loop = merging == kProduct    ? &MergeAt<kProduct, T, I>
           : merging == kLargest  ? &MergeAt<kLargest, T, I>
           : merging == kSmallest ? &MergeAt<kSmallest, T, I>
                                  : &MergeAt<kSum, T, I>;
  });
  return loop;
}

// Terms for rows outside the part go to spare places, since a branch on a random index is a costly
// guess. A table that is taken in parts is large, so its places are fetched too.
template <class I>
void FindPlaces(IndexRun<I> indices, int64_t first, int64_t count, const TablePart& part,
                int64_t spare, int64_t* places) {
  const auto [data, dtype, stride, pitch] = part.sheet;
  const int64_t first_row = part.first, size = SizeOf(dtype);
  const auto rows = static_cast<uint64_t>(part.rows);
  if (part.is_whole()) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k)
      places[k] = indices[first + k] * pitch + (first + k) * stride;
    return;
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < count; ++k) {
    const int64_t row = indices[first + k] - first_row, other = spare + k;
    const int64_t inside = -int64_t{static_cast<uint64_t>(row) < rows};
    places[k] = other + ((row * pitch + (first + k) * stride - other) & inside);
    __builtin_prefetch(data + places[k] * size);
  }
}

// A window's rows lie far apart in the table, and a conversion does not fetch them ahead by itself.
void CopyRows(const Mover& mover, const Source& from, const Target& to, int64_t rows,
              int64_t columns) {
  constexpr int64_t kAhead = 8, kLeastColumns = 16, kMostColumns = 256;
  if (columns == 1)
    return mover.Copy({from.data, from.dtype, from.pitch}, {to.data, to.dtype, to.pitch}, 1, rows);
  if (from.dtype == to.dtype || from.stride != 1 || to.stride != 1 || columns < kLeastColumns ||
      columns > kMostColumns) {
    return mover.Copy(from, to, rows, columns);
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (row + kAhead < rows) {
      mover.Prefetch(from.At(row + kAhead, 0).data, columns * SizeOf(from.dtype));
      mover.Prefetch(to.At(row + kAhead, 0).data, columns * SizeOf(to.dtype));
    }
    mover.Copy(from.At(row, 0), to.At(row, 0), 1, columns);
  }
}

}  // namespace

DType WorkingType(const ScatterProblem& problem) {
  if (problem.rule.merging == Merging::kLast) return problem.at.table.dtype;
  const DType dtype = problem.at.dense.dtype;
  return dtype == kFloat64 ? kFloat64 : IsFloat(dtype) ? kFloat32 : kInt64;
}

void MergeEach(Merging merging, const std::byte* terms, const Indices& indices, int64_t count,
               const TablePart& part) {
  const Target& sheet = part.sheet;
  if (part.is_whole() && indices.stride == 1 && sheet.pitch == 1 && sheet.stride == 0) {
    const auto find = indices.dtype == kInt64 ? &MergeLoopFor<int64_t> : &MergeLoopFor<int32_t>;
    return find(merging, sheet.dtype)(terms, indices.data, count, sheet.data);
  }
  constexpr int64_t kStretch = 128;
  const MergeLoop merge = MergeLoopFor<int64_t>(merging, sheet.dtype);
  const int64_t size = SizeOf(sheet.dtype);
  int64_t places[kStretch], spares[kStretch + 2];
  if (!part.is_whole()) std::fill_n(spares, std::min(count, kStretch) + 2, 0);
  const auto distance =
      reinterpret_cast<intptr_t>(spares + 1) - reinterpret_cast<intptr_t>(sheet.data);
  const int64_t spare = distance >> std::countr_zero(static_cast<uint64_t>(size));
  for (int64_t first = 0; first < count; first += kStretch) {
    const int64_t length = std::min(kStretch, count - first);
    WithIndices(indices, [&](auto run) { FindPlaces(run, first, length, part, spare, places); });
    merge(terms + first * size, reinterpret_cast<std::byte*>(places), length, sheet.data);
  }
}

void FillWithIdentity(Merging merging, DType type, std::byte* to, int64_t count) {
  WithWorkingType(type, [&]<class T>(T identity) {
    using Limits = std::numeric_limits<T>;
    if (merging == Merging::kProduct) identity = 1;
    if (merging == Merging::kLargest) {
      identity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    }
    if (merging == Merging::kSmallest) {
      identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
    }
    for (int64_t k = 0; k < count; ++k) StoreUnaligned(to + k * sizeof(T), identity);
  });
}

const std::byte* MergeStager::Terms(int64_t offset, int64_t stride, int64_t count, double factor) {
  const TensorView& dense = problem_.at.dense;
  const std::byte* terms = ElementAt(dense, offset);
  if (stride != 1 || dense.dtype != type) {
    cached.Copy({terms, dense.dtype, stride}, {staged_, type}, 1, count);
    terms = staged_;
  }
  const int64_t whole_factor = problem_.rule.whole_factor;
  if (IsFloat(type) ? factor == 1 : whole_factor == 1) return terms;
  WithWorkingType(type, [&]<class T>(T /*type*/) {
    const T by = std::is_integral_v<T> ? static_cast<T>(whole_factor) : static_cast<T>(factor);
    for (int64_t k = 0; k < count; ++k) {
      const T term = LoadUnaligned<T>(terms + k * sizeof(T));
      StoreUnaligned(staged_ + k * sizeof(T), Merge<Merging::kProduct>(term, by));
    }
  });
  return staged_;
}

void MergeStager::Wrap(std::byte* results, int64_t count) {
  const DType own = problem_.at.dense.dtype;
  if (IsFloat(own) || own == type) return;
  for (int64_t done = 0; done < count; done += kTermStretch) {
    const int64_t length = std::min(kTermStretch, count - done);
    cached.Copy({results + done * SizeOf(type), type}, {staged_, own}, 1, length);
    cached.Copy({staged_, own}, {results + done * SizeOf(type), type}, 1, length);
  }
}

void MergeStager::Average(std::byte* sums, int64_t count, const double* terms, bool is_shared,
                          double extra) {
  Wrap(sums, count);
  WithWorkingType(type, [&]<class T>(T /*type*/) {
    const auto divide = [=](int64_t k, double own) {
      const T sum = LoadUnaligned<T>(sums + k * sizeof(T));
      const T by = static_cast<T>(own + extra + (own + extra == 0 ? 1 : 0));
      T mean = sum / by;
      if constexpr (std::is_integral_v<T>) mean -= sum % by < 0 ? 1 : 0;
      StoreUnaligned(sums + k * sizeof(T), mean);
    };
    const double shared = *terms;
    if (is_shared) {
      for (int64_t k = 0; k < count; ++k) divide(k, shared);
    } else {
      for (int64_t k = 0; k < count; ++k) divide(k, terms[k]);
    }
  });
}

void MergeStager::Load(const Source& from, const Target& results, int64_t rows,
                       int64_t columns) const {
  CopyRows(cached, from, results, rows, columns);
}

void MergeStager::Store(std::byte* results, const Target& to, int64_t rows, int64_t columns) {
  if (problem_.rule.merging != Merging::kLast && problem_.at.dense.dtype != to.dtype) {
    Wrap(results, rows * columns);
  }
  CopyRows(out, {results, type, 1, columns}, to, rows, columns);
}

}  // namespace opsnn::cpu
