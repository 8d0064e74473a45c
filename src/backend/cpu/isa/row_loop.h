// The three loops around every pass of the row engine. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/lanes.h"
#include "math/functions.h"

namespace opsnn::cpu::OPSNN_ISA {

// A lane adds up about this many terms before it hands them to a double.
inline constexpr int64_t kMostTerms = 32;

// Gives each row a lane: of its value, or of the identity of its total. Pads to a whole vector.
template <class T>
[[gnu::noinline]] void Spread(bool is_total, T identity, double* numbers, int64_t count, T* lanes) {
  if (is_total) {
    for (int64_t i = 0; i < count; ++i) numbers[i] = lanes[i] = identity;
  } else {
    for (int64_t i = 0; i < count; ++i) lanes[i] = static_cast<T>(numbers[i]);
  }
  hn::StoreU(Vec<T>(identity).raw, typename Vec<T>::Tag(), lanes + count);
}

template <class T>
[[gnu::noinline]] void Drain(rows::Role role, T* lanes, int64_t count, double* totals) {
  if (role == rows::kRowMax) {
    for (int64_t i = 0; i < count; ++i) totals[i] = lanes[i];
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    totals[i] += lanes[i];
    lanes[i] = 0;
  }
}

template <rows::Role kTotal, class V>
HWY_INLINE V Combine(V a, V b) {
  using opsnn::AtLeast;  // For the vectors that have none of their own.
  return kTotal == rows::kRowMax ? AtLeast(a, b) : a + b;
}

// Reduces each row's vector to one lane. Taking two vectors at a time, a row costs one addition and
// two shuffles, where alone it would cost several of each. Pads the vectors, and spoils them.
template <rows::Role kTotal, class T>
[[gnu::noinline]] void Fold(Vec<T>* vectors, int64_t count, T* lanes) {
  const typename Vec<T>::Tag tag;
  constexpr int kLanes = Vec<T>::kLanes;
  for (; count % kLanes != 0; ++count) vectors[count] = Vec<T>(T{0});
#if HWY_TARGET != HWY_SCALAR
  for (int per_row = kLanes; per_row > 1; per_row /= 2) {
    count /= 2;
    for (int64_t i = 0; i < count; ++i) {
      const auto low = vectors[2 * i].raw, high = vectors[2 * i + 1].raw;
      vectors[i] =
          Combine<kTotal, Vec<T>>(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
    }
  }
#endif
  for (int64_t i = 0; i < count; ++i) hn::Store(vectors[i].raw, tag, lanes + i * kLanes);
}

template <class Pass, DType kStorage,
          class Arguments = std::make_index_sequence<std::size(Pass::kRoles)>>
class RowLoop;

template <class Pass, DType kStorage, size_t... k>
class RowLoop<Pass, kStorage, std::index_sequence<k...>> {
 public:
  // Vectors lie along a line. A row's values and totals stay in registers.
  [[gnu::flatten]] static void Long(const rows::TileView& tile, double* const* numbers) {
    // Local copies, which the compiler knows that no store can change.
    const Operand operands[] = {OperandOf<k>(tile)...};
    const Operand fetched = kHasSums ? tile.operands[tile.fetched] : Operand{};
    double* const arrays[] = {ArrayOf<k>(numbers)...};
    const int64_t row_count = tile.rows, lines = tile.lines, length = tile.length;
    const bool may_stream = kWrites && tile.streams, prefetches = tile.prefetches;

    for (int64_t row = 0; row < row_count; ++row) {
      V start[] = {
          V(RoleOf(k) == rows::kRowValue ? static_cast<T>(arrays[k][row]) : Identity<k>())...};
      Prepare(start);
      double totals[] = {double{Identity<k>()}...};
      for (int64_t line = 0; line < lines; ++line) {
        std::byte* const data[] = {LineOf(operands[k], row, line)...};
        const std::byte* const out = LineOf(fetched, row, line);
        // A first stretch of a few elements aligns the stores.
        const int64_t head = kWrites ? ElementsToBoundary(data[kOutput]) : 0;
        const AllLanes all{may_stream && (IsAligned<k>(data[k] + head * kSize) && ...)};
        for (int64_t i = 0, end = 0; i < length; i = end) {
          end = Lesser(length, i < head ? head : kHasSums ? i + kMostTerms * kStep : length);
          V held[kUnroll][kCount];
#pragma GCC unroll 4
          for (int u = 0; u < kUnroll; ++u) ((held[u][k] = start[k]), ...);
          for (; i + kStep <= end; i += kStep) {
            if (prefetches) Prefetch<kStep>(operands, data, out, i);
#pragma GCC unroll 4
            for (int u = 0; u < kUnroll; ++u) Step(all, data, i + u * kLanes, held[u]);
          }
#pragma GCC unroll 1
          for (; i < end; i += kLanes) Step(FirstLanes(Lesser(end - i, kLanes)), data, i, held[0]);
          (Gather<k>(held, totals[k]), ...);
        }
      }
      ((IsTotal(k) ? void(arrays[k][row] = totals[k]) : void()), ...);
    }
  }

  // For lines of at most kMostTerms vectors. All that is done once per row is done for many rows at
  // a time, and neighbouring rows are visited before the next line.
  [[gnu::flatten]] static void Short(const rows::TileView& tile, double* const* numbers) {
    const Operand operands[] = {OperandOf<k>(tile)...};
    const Operand fetched = kHasSums ? tile.operands[tile.fetched] : Operand{};
    const int64_t lines = tile.lines, body = tile.length / kLanes * kLanes;
    const bool has_tail = body < tile.length, prefetches = tile.prefetches;
    const FirstLanes tail(tile.length - body);
    const AllLanes all{kWrites && tile.streams && !has_tail &&
                       (IsAligned<k>(operands[k], true) && ...)};
    for (int64_t first = 0; first < tile.rows; first += kHeight) {
      const int64_t count = Lesser(tile.rows - first, kHeight);
      double* const arrays[] = {(IsNumber(k) ? ArrayOf<k>(numbers) + first : nullptr)...};
      HWY_ALIGN T lanes[kCount][kHeight + kLanes];
      V vectors[kHasTotals ? kCount : 1][kHeight];
      SpreadAndPrepare(arrays, count, lanes);

      for (int64_t line = 0; line < lines; ++line) {
        std::byte* data[] = {LineOf(operands[k], first, line)...};
        const std::byte* out = LineOf(fetched, first, line);
        const bool starts = kHasSums ? line % kMostTerms == 0 : line == 0;
        for (int64_t row = 0; row < count; ++row, out += fetched.row_pitch) {
          V held[] = {V(RoleOf(k) == rows::kRowValue ? lanes[k][row] : Identity<k>())...};
          int64_t i = 0;
          // A quick pass would otherwise spend more on asking for a line than on using it.
          if constexpr (kLanes >= 8 && !kIsSlow) {
#pragma GCC unroll 1
            for (; i + 2 * kLanes <= body; i += 2 * kLanes) {
              if (prefetches) Prefetch<2 * kLanes>(operands, data, out, i);
              Step(all, data, i, held);
              Step(all, data, i + kLanes, held);
            }
          }
#pragma GCC unroll 1
          for (; i < body; i += kLanes) {
            if (prefetches) Prefetch<kLanes>(operands, data, out, i);
            Step(all, data, i, held);
          }
          if (has_tail) Step(tail, data, body, held);
          (Accumulate<k>(starts, held[k], vectors, row), ...);
          ((data[k] += operands[k].row_pitch), ...);
        }
        if (EndsSubtotal(line, lines)) (FoldAndDrain<k>(vectors, count, lanes[k], arrays[k]), ...);
      }
    }
  }

  // Each lane is a row. Memory is read line after line, so values and totals are in small arrays.
  [[gnu::flatten]] static void Across(const rows::TileView& tile, double* const* numbers) {
    const Operand operands[] = {OperandOf<k>(tile)...};
    const int64_t lines = tile.lines;
    const AllLanes all{kWrites && tile.streams && (IsAligned<k>(operands[k], false) && ...)};
    for (int64_t first = 0; first < tile.rows; first += kWidth) {
      const int64_t count = Lesser(tile.rows - first, kWidth);
      double* const arrays[] = {(IsNumber(k) ? ArrayOf<k>(numbers) + first : nullptr)...};
      HWY_ALIGN T lanes[kCount][kWidth + kLanes];
      SpreadAndPrepare(arrays, count, lanes);

      for (int64_t line = 0; line < lines; ++line) {
        std::byte* const data[] = {LineOf(operands[k], first, line)...};
        int64_t i = 0;
        for (; i + kLanes <= count; i += kLanes) {
          (PrefetchInput<k, kIsSlow>(data[k] + operands[k].near + i * kSize), ...);
          StepAcross(all, data, i, lanes);
        }
        if (i < count) StepAcross(FirstLanes(count - i), data, i, lanes);
        if (EndsSubtotal(line, lines)) {
          ((IsTotal(k) ? Drain(RoleOf(k), lanes[k], count, arrays[k]) : void()), ...);
        }
      }
    }
  }

 private:
  using V = VecOf<kStorage>;
  using T = typename V::Lane;
  using Operand = rows::TileView::Operand;

  static constexpr size_t kCount = sizeof...(k);
  static constexpr int kLanes = V::kLanes;
  static constexpr rows::RoleMask kRoles = rows::kRolesOf<Pass>;
  static constexpr bool kHasSums = (kRoles & MaskOf(rows::kRowSum)) != 0;
  static constexpr bool kHasTotals = (kRoles & MaskOf(rows::kRowSum, rows::kRowMax)) != 0;
  static constexpr bool kWrites = (kRoles & rows::kOutputs) != 0;
  static constexpr size_t kOutput = (0 + ... + (Pass::kRoles[k] == rows::kOut ? k : 0));
  static constexpr bool kPrepares = requires(V x) { Pass::Prepare(x, x); };
  static constexpr bool kIsSlow = requires { Pass::kSlow; };

  // Totals need independent chains to hide the latency of an addition.
  static constexpr int kUnroll = kStorage == kFloat64 || kLanes < 8 ? 1 : kHasTotals ? 4 : 2;
  static constexpr int64_t kStep = int64_t{kUnroll} * kLanes;
  static constexpr int64_t kSize = SizeOf(kStorage);
  static constexpr int64_t kAlignment = kStep * kSize < 64 ? kStep * kSize : 64;
  // The rows that Short and Across take at a time.
  static constexpr int64_t kHeight = 64, kWidth = 512;

  static constexpr rows::Role RoleOf(size_t argument) { return Pass::kRoles[argument]; }
  static constexpr bool IsNumber(size_t argument) { return RoleOf(argument) >= rows::kRowValue; }
  static constexpr bool IsTotal(size_t argument) { return RoleOf(argument) > rows::kRowValue; }
  static constexpr int64_t Lesser(int64_t a, int64_t b) { return a < b ? a : b; }

  template <size_t j>
  static constexpr bool IsAmong(rows::RoleMask roles) {
    return (MaskOf(RoleOf(j)) & roles) != 0;
  }

  template <size_t j>
  static constexpr DType kDTypeOf = IsAmong<j>(rows::kFullSize) || kStorage == kFloat64 ? kStorage
                                                                                        : kFloat32;

  // A finite start spares a run of -inf from computing -inf - -inf.
  template <size_t j>
  static constexpr T Identity() {
    return RoleOf(j) == rows::kRowMax ? std::numeric_limits<T>::lowest() : T{0};
  }

  // A number has none, and gets one that is never used.
  template <size_t j>
  static HWY_INLINE Operand OperandOf(const rows::TileView& tile) {
    if constexpr (IsNumber(j)) return tile.operands[rows::kX];
    return tile.operands[RoleOf(j) >= rows::kKept ? rows::kKeep : RoleOf(j)];
  }

  template <size_t j>
  static HWY_INLINE double* ArrayOf(double* const* numbers) {
    return IsNumber(j) ? numbers[(0 + ... + (k < j && IsNumber(k)))] : nullptr;
  }

  static HWY_INLINE void Prepare([[maybe_unused]] V* held) {
    if constexpr (kPrepares) Pass::Prepare(held[0], held[1]);
  }

  template <size_t kRoom>
  static HWY_INLINE void SpreadAndPrepare(double* const* arrays, int64_t count,
                                          T (&lanes)[kCount][kRoom]) {
    ((IsNumber(k) ? Spread(IsTotal(k), Identity<k>(), arrays[k], count, lanes[k]) : void()), ...);
    for (int64_t i = 0; kPrepares && i < count; i += kLanes) {
      V held[] = {Recall<k>(lanes[k] + i)...};
      Prepare(held);
      ((IsNumber(k) ? Remember(held[k], lanes[k] + i) : void()), ...);
    }
  }

  static constexpr bool EndsSubtotal(int64_t line, int64_t lines) {
    return (kHasSums && (line + 1) % kMostTerms == 0) || line + 1 == lines;
  }

  template <size_t j>
  static HWY_INLINE void Accumulate(bool starts, V held, V (*vectors)[kHeight], int64_t row) {
    if constexpr (IsTotal(j)) {
      vectors[j][row] = starts ? held : Combine<RoleOf(j)>(held, vectors[j][row]);
    }
  }

  template <size_t j>
  static HWY_INLINE void FoldAndDrain(V (*vectors)[kHeight], int64_t count, T* lanes,
                                      double* totals) {
    if constexpr (IsTotal(j)) {
      Fold<RoleOf(j)>(vectors[j], count, lanes);
      Drain(RoleOf(j), lanes, count, totals);
    }
  }

  static HWY_INLINE std::byte* LineOf(const Operand& operand, int64_t row, int64_t line) {
    return operand.data + row * operand.row_pitch + line * operand.line_pitch;
  }

  static HWY_INLINE int64_t ElementsToBoundary(const std::byte* at) {
    return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(at) % kAlignment) / kSize;
  }

  // Only outputs count.
  template <size_t j>
  static HWY_INLINE bool IsAligned(const std::byte* at, int64_t pitches = 0) {
    return !IsAmong<j>(rows::kOutputs) ||
           (reinterpret_cast<uintptr_t>(at) | pitches) % kAlignment == 0;
  }

  template <size_t j>
  static HWY_INLINE bool IsAligned(const Operand& operand, bool by_row) {
    return IsAligned<j>(operand.data, operand.line_pitch | (by_row ? operand.row_pitch : 0));
  }

  // Passes take turns on a tile, and memory should stay busy through all of them. So a pass that
  // sums fetches the output, and one that is slow or writes fetches the next tile.
  template <int64_t kElements>
  static HWY_INLINE void Prefetch(const Operand* operands, std::byte* const* data,
                                  const std::byte* out, int64_t i) {
    constexpr bool kForLater = kIsSlow || kWrites;
    for (int64_t at = 0; at < kElements * kSize; at += 64) {
      (PrefetchInput<k, kForLater>(data[k] + DistanceAhead(operands[k]) + i * kSize + at), ...);
      if constexpr (kHasSums) __builtin_prefetch(out + i * kSize + at);
    }
  }

  static HWY_INLINE int64_t DistanceAhead(const Operand& operand) {
    return kIsSlow ? operand.far : kWrites ? operand.while_writing : operand.near;
  }

  template <size_t j, bool kForLater>
  static HWY_INLINE void PrefetchInput(const std::byte* line) {
    if constexpr (IsAmong<j>(rows::kInputs & rows::kFullSize))
      __builtin_prefetch(line, 0, kForLater ? 2 : 3);
  }

  template <class Lanes>
  static HWY_INLINE void Step(Lanes lanes, std::byte* const* data, int64_t i, V* held) {
    V arguments[] = {Fetch<k>(lanes, data[k], i, held[k])...};
    Pass::Apply(arguments[k]...);
    (Put<k>(lanes, arguments[k], data[k], i, held[k]), ...);
  }

  template <size_t j, class Lanes>
  static HWY_INLINE V Fetch(Lanes lanes, const std::byte* data, int64_t i, V held) {
    if constexpr (IsAmong<j>(rows::kInputs | rows::kGradients | MaskOf(rows::kKept))) {
      return lanes.template Load<kDTypeOf<j>>(data + i * SizeOf(kDTypeOf<j>));
    }
    return held;
  }

  template <size_t j, class Lanes>
  static HWY_INLINE void Put(Lanes lanes, V value, std::byte* data, int64_t i, V& held) {
    if constexpr (IsAmong<j>(rows::kOutputs) && std::is_same_v<Lanes, AllLanes>) {
      if (lanes.streams) return lanes.template Stream<kStorage>(value, data + i * kSize);
    }
    if constexpr (IsAmong<j>(rows::kOutputs | rows::kGradients | MaskOf(rows::kKeep))) {
      lanes.template Store<kDTypeOf<j>>(value, data + i * SizeOf(kDTypeOf<j>));
    } else if constexpr (IsTotal(j)) {
      held = lanes.Choose(value, held);
    }
  }

  template <size_t j>
  static HWY_INLINE void Gather(V (&held)[kUnroll][kCount], double& total) {
    if constexpr (IsTotal(j)) {
      constexpr rows::Role kTotal = RoleOf(j);
      V all = held[0][j];
      if constexpr (kUnroll == 4) {
        all = Combine<kTotal>(Combine<kTotal>(all, held[1][j]),
                              Combine<kTotal>(held[2][j], held[3][j]));
      }
      if constexpr (kTotal == rows::kRowSum) {
        total += hn::GetLane(hn::SumOfLanes(typename V::Tag(), all.raw));
      } else {
        const double top = LargestLane(all);
        total = total < top ? top : total;
      }
    }
  }

  template <size_t j>
  static HWY_INLINE V Recall(const T* lanes) {
    return IsNumber(j) ? V(hn::Load(typename V::Tag(), lanes)) : V(T{0});
  }

  static HWY_INLINE void Remember(V value, T* lanes) {
    hn::Store(value.raw, typename V::Tag(), lanes);
  }

  template <class Lanes>
  static HWY_INLINE void StepAcross(Lanes which, std::byte* const* data, int64_t i,
                                    T (&lanes)[kCount][kWidth + kLanes]) {
    V held[] = {Recall<k>(lanes[k] + i)...};
    Step(which, data, i, held);
    ((IsTotal(k) ? Remember(held[k], lanes[k] + i) : void()), ...);
  }
};

// Vectors never lie across rows that have weights.
template <class Pass, DType kStorage>
constexpr rows::Loop AcrossLoop() {
  if constexpr ((rows::kRolesOf<Pass> & rows::kColumns) == 0)
    return &RowLoop<Pass, kStorage>::Across;
  return nullptr;
}

template <DType kStorage, class... Passes>
const rows::Loop* LoopsOf(rows::PassList<Passes...> /*passes*/, bool across, int64_t length) {
  static constexpr rows::Loop kAcross[] = {AcrossLoop<Passes, kStorage>()...};
  static constexpr rows::Loop kLong[] = {&RowLoop<Passes, kStorage>::Long...};
  if (across) return kAcross;
  if constexpr (kStorage != kFloat64) {
    static constexpr rows::Loop kShort[] = {&RowLoop<Passes, kStorage>::Short...};
    if (length <= kMostTerms * F32::kLanes) return kShort;
  }
  return kLong;
}

}  // namespace opsnn::cpu::OPSNN_ISA
