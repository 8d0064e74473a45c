// Attention's loads and stores, between tensors and scratch memory. Include inside the target
// region only, with <cstring> and math/element.h before it.
#pragma once

#include "backend/cpu/isa/attention_product.h"
#include "backend/cpu/isa/lanes.h"

namespace opsnn::cpu::OPSNN_ISA::attention {

// A matrix as vectors of T along its rows. Those before `whole` are whole and contiguous.
template <class T, DType kDType>
class RowVectors {
 public:
  HWY_INLINE RowVectors(const Matrix& matrix, int64_t columns)
      : whole(matrix.column_stride == 1 ? columns & -int64_t{kLanes<T>} : 0),
        data_(matrix.data),
        row_bytes_(matrix.row_stride * kSize),
        column_bytes_(matrix.column_stride * kSize),
        columns_(columns) {}

  HWY_INLINE Vec<T> Whole(int64_t i, int64_t j) const {
    return Widen(data_ + i * row_bytes_ + j * kSize);
  }
  HWY_INLINE void PutWhole(Vec<T> x, int64_t i, int64_t j) const {
    Narrow(x, data_ + i * row_bytes_ + j * kSize);
  }

  // Any vector. The lanes past the last column are loaded as 0.
  HWY_INLINE Vec<T> Some(int64_t i, int64_t j) const {
    const std::byte* const from = data_ + i * row_bytes_ + j * column_bytes_;
    if constexpr (kIsNative) {
      if (column_bytes_ == kSize) return FirstLanes(Count(j)).Load<kDType>(from);
    }
    std::byte staged[kLanes<T> * kSize] = {};
    CopyEach(from, column_bytes_, staged, kSize, Count(j));
    return Widen(staged);
  }
  HWY_INLINE void PutSome(Vec<T> x, int64_t i, int64_t j) const {
    std::byte staged[kLanes<T> * kSize];
    Narrow(x, staged);
    CopyEach(staged, kSize, data_ + i * row_bytes_ + j * column_bytes_, column_bytes_, Count(j));
  }

  // Rows are too short for the processor's own prefetching to get going. The row need not exist.
  HWY_INLINE void Expect(int64_t i, int64_t j) const {
    const uintptr_t at = reinterpret_cast<uintptr_t>(data_) + i * row_bytes_ + j * kSize;
    __builtin_prefetch(reinterpret_cast<const void*>(at));  // NOLINT(*-int-to-ptr)
  }

  const int64_t whole;

 private:
  static constexpr int kSize = SizeOf(kDType);
  static constexpr bool kIsNative = std::is_same_v<VecOf<kDType>, Vec<T>>;

  HWY_INLINE int Count(int64_t j) const {
    return static_cast<int>(columns_ - j < kLanes<T> ? columns_ - j : kLanes<T>);
  }

  static HWY_NOINLINE void CopyEach(const std::byte* from, int64_t from_step, std::byte* to,
                                    int64_t to_step, int count) {
    for (int k = 0; k < count; ++k) std::memcpy(to + k * to_step, from + k * from_step, kSize);
  }

  static HWY_INLINE Vec<T> Widen(const std::byte* from) {
    if constexpr (kIsNative) {
      return AllLanes().Load<kDType>(from);
    } else {
      T lanes[kLanes<T>];
      for (int k = 0; k < kLanes<T>; ++k) lanes[k] = LoadElement(kDType, from + k * kSize);
      return Load(lanes);
    }
  }

  static HWY_INLINE void Narrow(Vec<T> x, std::byte* to) {
    if constexpr (kIsNative) {
      AllLanes().Store<kDType>(x, to);
    } else {
      T lanes[kLanes<T>];
      Store(x, lanes);
      for (int k = 0; k < kLanes<T>; ++k) StoreElement(kDType, to + k * kSize, lanes[k]);
    }
  }

  std::byte* data_;
  int64_t row_bytes_, column_bytes_, columns_;
};

template <class T>
HWY_INLINE T* PlaceOf(const PanelMatrix<T>& matrix, int64_t i, uint64_t j) {
  return matrix.data + j / kPanelColumns<T> * matrix.panel_stride + i * matrix.pitch +
         j % kPanelColumns<T>;
}

// Each round moves one bit of the lane number into the vector number.
template <class T>
HWY_INLINE void Transpose([[maybe_unused]] Vec<T> (&v)[kLanes<T>]) {
#if HWY_TARGET != HWY_SCALAR
  const typename Vec<T>::Tag tag;
#pragma GCC unroll 4
  for (int width = 1; width < kLanes<T>; width *= 2) {
    Vec<T> next[kLanes<T>];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes<T> / 2; ++i) {
      next[i] = hn::ConcatEven(tag, v[2 * i + 1].raw, v[2 * i].raw);
      next[i + kLanes<T> / 2] = hn::ConcatOdd(tag, v[2 * i + 1].raw, v[2 * i].raw);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i) v[i] = next[i];
  }
#endif
}

#if HWY_TARGET == HWY_AVX2
// Here a shuffle across the halves of a vector is slow, so only the last round has any.
HWY_INLINE void Transpose(F32 (&v)[8]) {
  __m256 quarters[8];
#pragma GCC unroll 2
  for (int i = 0; i < 8; i += 4) {
    const __m256 low01 = _mm256_unpacklo_ps(v[i].raw.raw, v[i + 1].raw.raw);
    const __m256 high01 = _mm256_unpackhi_ps(v[i].raw.raw, v[i + 1].raw.raw);
    const __m256 low23 = _mm256_unpacklo_ps(v[i + 2].raw.raw, v[i + 3].raw.raw);
    const __m256 high23 = _mm256_unpackhi_ps(v[i + 2].raw.raw, v[i + 3].raw.raw);
    quarters[i] = _mm256_shuffle_ps(low01, low23, 0x44);
    quarters[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
    quarters[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
    quarters[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    v[i] = F32::Raw{_mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x20)};
    v[i + 4] = F32::Raw{_mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x31)};
  }
}
#endif

inline constexpr int kRowsAhead = 16;

template <class T, DType kDType>
HWY_NOINLINE void LoadRows(const Matrix& matrix, int64_t rows, int64_t columns, T factor,
                           const PanelMatrix<T> to) {
  const RowVectors<T, kDType> from(matrix, columns);
  for (int64_t i = 0; i < rows; ++i) {
    int64_t j = 0;
    for (T* panel = to.data + i * to.pitch; j + kPanelColumns<T> <= from.whole;
         j += kPanelColumns<T>, panel += to.panel_stride) {
#pragma GCC unroll 4
      for (int k = 0; k < kPanelColumns<T>; k += kLanes<T>) {
        if (k * sizeof(T) % 64 == 0) from.Expect(i + kRowsAhead, j + k);
        Store(Vec<T>(factor) * from.Whole(i, j + k), panel + k);
      }
    }
    for (; j < from.whole; j += kLanes<T>)
      Store(Vec<T>(factor) * from.Whole(i, j), PlaceOf(to, i, j));
    for (; j < columns; j += kLanes<T>) Store(Vec<T>(factor) * from.Some(i, j), PlaceOf(to, i, j));
  }
}

// The rows of `matrix` become the columns of `to`.
template <class T, DType kDType>
HWY_NOINLINE void LoadTransposed(const Matrix& matrix, int64_t rows, int64_t columns, T factor,
                                 const PanelMatrix<T> to) {
  const RowVectors<T, kDType> from(matrix, columns);
  for (int64_t i = 0; i < rows; i += kLanes<T>) {
    int64_t j = 0;
    for (const int64_t whole = i + kLanes<T> <= rows ? from.whole : 0; j < whole; j += kLanes<T>) {
      Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
      for (int k = 0; k < kLanes<T>; ++k) {
        from.Expect(i + k + kRowsAhead, j);
        square[k] = Vec<T>(factor) * from.Whole(i + k, j);
      }
      Transpose(square);
#pragma GCC unroll 16
      for (int k = 0; k < kLanes<T>; ++k) Store(square[k], PlaceOf(to, j + k, i));
    }
    for (; j < columns; j += kLanes<T>) {
      Vec<T> edge[kLanes<T>];
#pragma GCC unroll 1
      for (int k = 0; k < kLanes<T>; ++k) {
        edge[k] = i + k < rows ? Vec<T>(factor) * from.Some(i + k, j) : Vec<T>(0);
      }
      Transpose(edge);
      for (int k = 0; k < kLanes<T> && j + k < columns; ++k) Store(edge[k], PlaceOf(to, j + k, i));
    }
  }
}

template <class T, DType kDType>
HWY_INLINE void LoadAs(const Matrix& from, int64_t rows, int64_t columns, T factor,
                       const PanelMatrix<T>& to) {
  if (from.column_stride == 1 || from.row_stride != 1) {
    return LoadRows<T, kDType>(from, rows, columns, factor, to);
  }
  const Matrix turned{from.data, kDType, from.column_stride, 1};
  LoadTransposed<T, kDType>(turned, columns, rows, factor, to);
}

template <class T>
void LoadMatrix(const Matrix& from, int64_t rows, int64_t columns, T factor, PanelMatrix<T> to) {
  if (from.dtype == kFloat32) return LoadAs<T, kFloat32>(from, rows, columns, factor, to);
  if (from.dtype == kFloat16) return LoadAs<T, kFloat16>(from, rows, columns, factor, to);
  if (from.dtype == kBfloat16) return LoadAs<T, kBfloat16>(from, rows, columns, factor, to);
  if constexpr (std::is_same_v<T, double>) LoadAs<T, kFloat64>(from, rows, columns, factor, to);
}

template <class T, DType kDType>
HWY_NOINLINE void StoreAs(const T* from, int64_t pitch, const T* factors, int64_t factor_stride,
                          int64_t rows, int64_t columns, const Matrix& matrix) {
  const RowVectors<T, kDType> to(matrix, columns);
  for (int64_t i = 0; i < rows; ++i, from += pitch) {
    const Vec<T> factor(factors[i * factor_stride]);
    int64_t j = 0;
    for (; j + kLanes<T> < to.whole; j += 2 * kLanes<T>) {
      to.PutWhole(factor * Load(from + j), i, j);
      to.PutWhole(factor * Load(from + j + kLanes<T>), i, j + kLanes<T>);
    }
    for (; j < to.whole; j += kLanes<T>) to.PutWhole(factor * Load(from + j), i, j);
    for (; j < columns; j += kLanes<T>) to.PutSome(factor * Load(from + j), i, j);
  }
}

template <class T>
void StoreMatrix(const T* from, int64_t pitch, const T* factors, int64_t factor_stride,
                 int64_t rows, int64_t columns, const Matrix& to) {
  auto* store = to.dtype == kFloat32   ? &StoreAs<T, kFloat32>
                : to.dtype == kFloat16 ? &StoreAs<T, kFloat16>
                                       : &StoreAs<T, kBfloat16>;
  if constexpr (std::is_same_v<T, double>) {
    if (to.dtype == kFloat64) store = &StoreAs<T, kFloat64>;
  }
  store(from, pitch, factors, factor_stride, rows, columns, to);
}

}  // namespace opsnn::cpu::OPSNN_ISA::attention
