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

template <Merging kMerging, class T, class I>
[[gnu::noinline]] void MergeEachAs(const std::byte* terms, IndexRun<I> given_indices, int64_t count,
                                   const TablePart& part) {
  constexpr int64_t kSize = sizeof(T), kSpares = 32;
  // Terms for rows outside the part go here, since a branch on a random index is a costly guess.
  T spares[kSpares] = {};
  const auto merge = [&, data = part.sheet.data, first = part.first,
                      rows = static_cast<uint64_t>(part.rows)](IndexRun<I> indices, int64_t pitch,
                                                               int64_t stride, bool is_whole) {
#pragma GCC unroll 2
    for (int64_t k = 0; k < count; ++k) {
      const auto row = static_cast<uint64_t>(indices[k] - first);
      auto address = reinterpret_cast<uintptr_t>(data) + (row * pitch + k * stride) * kSize;
      if (!is_whole) {
        const auto spare = reinterpret_cast<uintptr_t>(spares + (k & (kSpares - 1)));
        address = spare + ((address - spare) & -uintptr_t{row < rows});
      }
      void* const place = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
      T value = LoadUnaligned<T>(terms + k * kSize);
      if constexpr (kMerging != Merging::kLast) {
        value = Merge<kMerging>(LoadUnaligned<T>(place), value);
      }
      StoreUnaligned(place, value);
    }
  };
  const bool plain = given_indices.stride == 1 && part.sheet.pitch == 1 && part.sheet.stride == 0;
  if (part.rows != TablePart().rows) {
    return merge(given_indices, part.sheet.pitch, part.sheet.stride, false);
  }
  plain ? merge({given_indices.data, 1}, 1, 0, true)
        : merge(given_indices, part.sheet.pitch, part.sheet.stride, true);
}

}  // namespace

DType WorkingType(const ScatterProblem& problem) {
  if (problem.rule.merging == Merging::kLast) return problem.at.table.dtype;
  const DType dtype = problem.at.dense.dtype;
  return dtype == kFloat64 ? kFloat64 : IsFloat(dtype) ? kFloat32 : kInt64;
}

void MergeEach(Merging merging, const std::byte* terms, const Indices& indices, int64_t count,
               const TablePart& part) {
  using enum Merging;
  WithIndices(indices, [&](auto run) {
    if (merging == kLast) {
      const int size = SizeOf(part.sheet.dtype);
      if (size == 4) return MergeEachAs<kLast, uint32_t>(terms, run, count, part);
      if (size == 2) return MergeEachAs<kLast, uint16_t>(terms, run, count, part);
      return size == 1 ? MergeEachAs<kLast, uint8_t>(terms, run, count, part)
                       : MergeEachAs<kLast, uint64_t>(terms, run, count, part);
    }
    WithWorkingType(part.sheet.dtype, [&]<class T>(T /*type*/) {
      if (merging == kProduct) return MergeEachAs<kProduct, T>(terms, run, count, part);
      if (merging == kLargest) return MergeEachAs<kLargest, T>(terms, run, count, part);
      merging == kSmallest ? MergeEachAs<kSmallest, T>(terms, run, count, part)
                           : MergeEachAs<kSum, T>(terms, run, count, part);
    });
  });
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

const std::byte* Stager::Terms(int64_t offset, int64_t stride, int64_t count, double factor) {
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

void Stager::Wrap(std::byte* results, int64_t count) {
  const DType own = problem_.at.dense.dtype;
  if (IsFloat(own) || own == type) return;
  for (int64_t done = 0; done < count; done += kTermStretch) {
    const int64_t length = std::min(kTermStretch, count - done);
    cached.Copy({results + done * SizeOf(type), type}, {staged_, own}, 1, length);
    cached.Copy({staged_, own}, {results + done * SizeOf(type), type}, 1, length);
  }
}

void Stager::Average(std::byte* sums, int64_t count, const int64_t* terms, int64_t stride,
                     int64_t extra) {
  Wrap(sums, count);
  WithWorkingType(type, [&]<class T>(T /*type*/) {
    const auto divide = [sums](int64_t k, T by) {
      const T sum = LoadUnaligned<T>(sums + k * sizeof(T));
      T mean = sum / by;
      if constexpr (std::is_integral_v<T>) mean -= sum % by < 0 ? 1 : 0;
      StoreUnaligned(sums + k * sizeof(T), mean);
    };
    const auto divisor = [extra](int64_t own) {
      return static_cast<T>(std::max<int64_t>(own + extra, 1));
    };
    if (stride == 0) {
      const T by = divisor(*terms);
      for (int64_t k = 0; k < count; ++k) divide(k, by);
    } else {
      for (int64_t k = 0; k < count; ++k) divide(k, divisor(terms[k * stride]));
    }
  });
}

void Stager::Store(std::byte* results, const Target& to, int64_t rows, int64_t columns) {
  if (problem_.rule.merging != Merging::kLast && problem_.at.dense.dtype != to.dtype) {
    Wrap(results, rows * columns);
  }
  if (columns == 1) return out.Copy({results, type}, {to.data, to.dtype, to.pitch}, 1, rows);
  out.Copy({results, type, 1, columns}, to, rows, columns);
}

}  // namespace opsnn::cpu
