// The reduction loops for float64 and int64.
#include "backend/cpu/reductions/loops.h"
#include "math/element.h"
#include "math/scalar.h"
#include "ops/reductions/reducers.h"

namespace opsnn::cpu {
namespace {

template <class R, class T, bool kByColumns, class Inputs = std::make_index_sequence<R::kInputs>>
class WideLoop;

template <class R, class T, bool kByColumns, size_t... kInput>
class WideLoop<R, T, kByColumns, std::index_sequence<kInput...>> {
 public:
  static void Reduce(const ReductionBlock& block) {
    const int64_t band = kByColumns ? kBand : block.terms;
    for (int64_t first = 0; first < block.terms; first += band) {
      for (int64_t output = 0; output < block.outputs; ++output) {
        const T part = Fold(block, output, first, std::min(band, block.terms - first));
        T& total = TotalOf(block, output);
        const bool fresh = block.fresh && first == 0;
        if constexpr (R::kCombine == Combine::kSum && std::is_floating_point_v<T>) {
          // Kahan's summation, for the many parts of a column or of a row in short runs.
          const double before = fresh ? 0 : total;
          const double addend = fresh ? part : part + LoadUnaligned<double>(block.places + output);
          total = before + addend;
          StoreUnaligned(block.places + output,
                         std::isfinite(total) ? addend - (total - before) : 0.0);
        } else {
          total = fresh ? part : Join(total, part);
        }
      }
    }
  }

  static void Locate(const ReductionBlock& block) {
    const int64_t band = kByColumns ? kBand : block.terms;
    for (int64_t first = 0; first < block.terms; first += band) {
      for (int64_t output = 0; output < block.outputs; ++output) {
        for (int64_t i = first; i < std::min(first + band, block.terms); ++i) {
          const T candidate = Term(block, output, i);
          if (!(block.fresh && i == 0) && !Beats(candidate, TotalOf(block, output))) continue;
          TotalOf(block, output) = candidate;
          block.places[output] = block.first + i;
        }
      }
    }
  }

 private:
  // The terms that are added one after the other, and the rows of a block of columns that are read
  // side by side.
  static constexpr int64_t kBand = 16;

  static T& TotalOf(const ReductionBlock& block, int64_t output) {
    if constexpr (std::is_integral_v<T>) {
      return block.totals[output].whole;
    } else {
      return block.totals[output].real;
    }
  }

  static T Join(T a, T b) {
    if constexpr (R::kCombine == Combine::kMax) {
      return Beats(b, a) ? b : a;
    } else {
      const std::conditional_t<std::is_integral_v<T>, uint64_t, T> wrapping = a;
      return static_cast<T>(R::kCombine == Combine::kSum ? wrapping + b : wrapping * b);
    }
  }

  static T Term(const ReductionBlock& block, int64_t output, int64_t i) {
    const int64_t line = kByColumns ? i : output, element = kByColumns ? output : i;
    const auto load = [&](size_t k) {
      if (k >= R::kInputs - R::kOptionalInputs && block.data[k] == nullptr) return Scalar<T>(1);
      return Scalar<T>(LoadUnaligned<T>(block.data[k] + line * block.pitch[k] + element * 8));
    };
    return R::Map(Scalar<T>(block.parameter), load(kInput)...).raw;
  }

  // Pairwise, so that the error grows with the logarithm of the count.
  [[gnu::noinline]] static T Fold(const ReductionBlock& block, int64_t output, int64_t first,
                                  int64_t count) {
    if (count > 2 * kBand) {
      const int64_t half = count / 2;
      return Join(Fold(block, output, first, half),
                  Fold(block, output, first + half, count - half));
    }
    T total = Term(block, output, first);
    for (int64_t i = 1; i < count; ++i) total = Join(total, Term(block, output, first + i));
    return total;
  }
};

template <class R, class T>
constexpr BlockLoops LoopsOf() {
  if constexpr (std::is_integral_v<T> && !R::kTakesIntegers) {
    return {};
  } else {
    return {&WideLoop<R, T, false>::Reduce, &WideLoop<R, T, true>::Reduce};
  }
}

struct Row {
  ReducerTraits traits;
  BlockLoops float64, int64;
};

template <class... Each>
constexpr std::array<Row, sizeof...(Each)> RowsOf(OperatorList<Each...> /*list*/) {
  return {Row{{Each::kCombine, Each::kDegree, Each::kMayUnderflow},
              LoopsOf<Each, double>(),
              LoopsOf<Each, int64_t>()}...};
}

constexpr auto kRows = RowsOf(ops::Reducers());

template <class T>
constexpr BlockLoops kLocators = {&WideLoop<ops::LargestElement, T, false>::Locate,
                                  &WideLoop<ops::LargestElement, T, true>::Locate};

}  // namespace

BlockLoops WideLoops(int reducer, DType dtype, bool locate) {
  if (locate) return dtype == kInt64 ? kLocators<int64_t> : kLocators<double>;
  return dtype == kInt64 ? kRows[reducer].int64 : kRows[reducer].float64;
}

const ReducerTraits& TraitsOf(int reducer) { return kRows[reducer].traits; }

}  // namespace opsnn::cpu
