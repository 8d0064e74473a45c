// The loop for the rare row whose arithmetic leaves the range of the vector loops. It runs a pass
// one element at a time in a wider type: double, or long double for float64.
#pragma once

#include <utility>

#include "backend/cpu/rows/loops.h"
#include "backend/cpu/rows/series.h"
#include "engine/row_layout.h"
#include "math/long_sum.h"
#include "math/scalar.h"

namespace opsnn {

// The C library emulates a fused one at a hundred times the cost, and there are bits to spare.
inline Scalar<long double> MulAdd(Scalar<long double> a, Scalar<long double> b,
                                  Scalar<long double> c) {
  return a * b + c;
}

}  // namespace opsnn

namespace opsnn::rows {

template <class Pass>
inline constexpr bool kHasWideLoop = (kRolesOf<Pass> & MaskOf(kKeep, kKept, kRowMax)) == 0 &&
                                     !requires(Scalar<double> x) {
  Pass::Prepare(x, x);
};

template <class Pass, class T, class Arguments = std::make_index_sequence<std::size(Pass::kRoles)>>
class WideLoop;

template <class Pass, class T, size_t... k>
class WideLoop<Pass, T, std::index_sequence<k...>> {
 public:
  // Like a Loop, for one row of the tile.
  static void Run(const TileView& tile, const Layout& layout, int64_t row, double scale,
                  double* const* numbers) {
    double* const own[] = {(Pass::kRoles[k] >= kRowValue ? *numbers++ + row : nullptr)...};
    const DType dtypes[] = {layout.DTypeOf(Pass::kRoles[k])...};
    LongSum totals[sizeof...(k)];
    for (int64_t line = 0; line < tile.lines; ++line) {
      for (int64_t i = 0; i < tile.length; ++i) {
        std::byte* const at[] = {AddressOf<k>(tile, row, line, i * SizeOf(dtypes[k]))...};
        Scalar<T> arguments[] = {Fetch<k>(dtypes[k], at[k], own[k], scale)...};
        Pass::Apply(arguments[k]...);
        (Put<k>(static_cast<double>(arguments[k].raw), dtypes[k], at[k], totals[k]), ...);
      }
    }
    ((Pass::kRoles[k] == kRowSum ? void(*own[k] = totals[k].value()) : void()), ...);
  }

 private:
  template <size_t j>
  static constexpr bool IsAmong(RoleMask roles) {
    return (MaskOf(Pass::kRoles[j]) & roles) != 0;
  }

  template <size_t j>
  static std::byte* AddressOf(const TileView& tile, int64_t row, int64_t line, int64_t offset) {
    if constexpr (IsAmong<j>(kFullSize | kColumns)) {
      const TileView::Operand& operand = tile.operands[Pass::kRoles[j]];
      return operand.data + row * operand.row_pitch + line * operand.line_pitch + offset;
    }
    return nullptr;
  }

  template <size_t j>
  static Scalar<T> Fetch(DType dtype, const std::byte* at, const double* number, double scale) {
    T value = 0;
    if constexpr (IsAmong<j>(kInputs | kGradients)) value = LoadNumber(dtype, at);
    if constexpr (Pass::kRoles[j] == kRowValue) value = *number;
    if constexpr (requires { Pass::kScaled; }) {
      if (IsAmong<j>(Pass::kScaled)) value *= scale;
    }
    return Scalar<T>(value);
  }

  template <size_t j>
  static void Put(double value, DType dtype, std::byte* at, LongSum& total) {
    if constexpr (IsAmong<j>(kOutputs | kGradients)) StoreNumber(dtype, at, value);
    if constexpr (Pass::kRoles[j] == kRowSum) total += value;
  }
};

}  // namespace opsnn::rows
