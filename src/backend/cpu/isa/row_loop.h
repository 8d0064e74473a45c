// The two loops around every pass of the row engine. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/row_lanes.h"

namespace opsnn::cpu::OPSNN_ISA {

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

template <class Pass, DType kStorage,
          class Arguments = std::make_index_sequence<std::size(Pass::kRoles)>>
class RowLoop;

template <class Pass, DType kStorage, size_t... k>
class RowLoop<Pass, kStorage, std::index_sequence<k...>> {
 public:
  // Vectors lie along a line. A row's values and totals stay in registers.
  [[gnu::flatten]] static void Along(const rows::TileView& tile, double* const* numbers) {
    // Local copies, which the compiler knows that no store can change.
    const Operand operands[] = {OperandOf<k>(tile)...};
    const Operand output = kIsSlow ? tile.operands[rows::kOut] : Operand{};
    double* const arrays[] = {ArrayOf<k>(numbers)...};
    const int64_t row_count = tile.rows, lines = tile.lines, length = tile.length;

    for (int64_t row = 0; row < row_count; ++row) {
      V start[] = {V(Start<k>(arrays[k], row))...};
      Prepare(start);
      V held[kUnroll][kCount];
      double totals[] = {double{Identity<k>()}...};
      Restart(held, start);
      int64_t terms = 0;
      for (int64_t line = 0; line < lines; ++line) {
        std::byte* const data[] = {LineOf(operands[k], row, line)...};
        const std::byte* const out = kIsSlow ? LineOf(output, row, line) : nullptr;
        for (int64_t i = 0; i < length;) {
          const int64_t end = kHasSums ? Lesser(length, i + kMostTerms * kStep) : length;
          terms += (end - i) / kStep + 2;
          for (; i + kStep <= end; i += kStep) {
            (Prefetch<k>(data[k] + operands[k].ahead, i), ...);
            if constexpr (kIsSlow) PrefetchStep(out, i);
#pragma GCC unroll 4
            for (int u = 0; u < kUnroll; ++u) Step(AllLanes(), data, i + u * kLanes, held[u]);
          }
#pragma GCC unroll 1
          for (; i < end; i += kLanes) Step(FirstLanes(Lesser(end - i, kLanes)), data, i, held[0]);
          if (kHasTotals && (terms >= kMostTerms || (i >= length && line + 1 == lines))) {
            (Gather<k>(held, totals[k]), ...);
            Restart(held, start);
            terms = 0;
          }
        }
      }
      ((IsTotal(k) ? void(arrays[k][row] = totals[k]) : void()), ...);
    }
  }

  // Each lane is a row. Memory is read line after line, so values and totals are in small arrays.
  [[gnu::flatten]] static void Across(const rows::TileView& tile, double* const* numbers) {
    const Operand operands[] = {OperandOf<k>(tile)...};
    const int64_t lines = tile.lines;
    for (int64_t first = 0; first < tile.rows; first += kWidth) {
      const int64_t width = Lesser(tile.rows - first, kWidth);
      double* const arrays[] = {(IsNumber(k) ? ArrayOf<k>(numbers) + first : nullptr)...};
      HWY_ALIGN T lanes[kCount][kWidth + kLanes];
      ((IsNumber(k) ? Spread(IsTotal(k), Identity<k>(), arrays[k], width, lanes[k]) : void()), ...);
      if constexpr (kPrepares) {
        for (int64_t i = 0; i < width; i += kLanes) {
          V held[] = {Recall<k>(lanes[k] + i)...};
          Prepare(held);
          ((IsNumber(k) ? Remember(held[k], lanes[k] + i) : void()), ...);
        }
      }

      for (int64_t line = 0; line < lines; ++line) {
        std::byte* const data[] = {LineOf(operands[k], first, line)...};
        int64_t i = 0;
        for (; i + kLanes <= width; i += kLanes) StepAcross(AllLanes(), data, i, lanes);
        if (i < width) StepAcross(FirstLanes(width - i), data, i, lanes);
        if ((kHasSums && (line + 1) % kMostTerms == 0) || line + 1 == lines) {
          ((IsTotal(k) ? Drain(RoleOf(k), lanes[k], width, arrays[k]) : void()), ...);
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
  static constexpr bool kPrepares = requires(V x) { Pass::Prepare(x, x); };
  static constexpr bool kIsSlow = requires { Pass::kSlow; };

  // Totals need independent chains to hide the latency of an addition.
  static constexpr int kUnroll = kStorage == kFloat64 || kLanes < 8 ? 1 : kHasTotals ? 4 : 2;
  static constexpr int64_t kStep = int64_t{kUnroll} * kLanes;
  // A lane adds up about this many terms before it hands them to a double.
  static constexpr int64_t kMostTerms = 32;
  static constexpr int64_t kWidth = 512;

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

  template <size_t j>
  static HWY_INLINE Operand OperandOf(const rows::TileView& tile) {
    if constexpr (IsNumber(j))
      return {};
    else
      return tile.operands[RoleOf(j) == rows::kKept ? rows::kKeep : RoleOf(j)];
  }

  template <size_t j>
  static HWY_INLINE double* ArrayOf(double* const* numbers) {
    return IsNumber(j) ? numbers[(0 + ... + (k < j && IsNumber(k)))] : nullptr;
  }

  template <size_t j>
  static HWY_INLINE T Start(const double* array, int64_t row) {
    return RoleOf(j) == rows::kRowValue ? static_cast<T>(array[row]) : Identity<j>();
  }

  static HWY_INLINE void Prepare([[maybe_unused]] V* held) {
    if constexpr (kPrepares) Pass::Prepare(held[0], held[1]);
  }

  static HWY_INLINE void Restart(V (&held)[kUnroll][kCount], const V* start) {
#pragma GCC unroll 4
    for (int u = 0; u < kUnroll; ++u) ((held[u][k] = start[k]), ...);
  }

  static HWY_INLINE std::byte* LineOf(const Operand& operand, int64_t row, int64_t line) {
    return operand.data + row * operand.row_pitch + line * operand.line_pitch;
  }

  // Memory would idle while a tile is worked on in cache. So a pass that writes, or is slow,
  // fetches the next tile's inputs, and a slow one also this tile's output.
  template <size_t j>
  static HWY_INLINE void Prefetch(const std::byte* data, int64_t i) {
    if constexpr (IsAmong<j>(rows::kInputs & rows::kFullSize) && (kIsSlow || !kHasTotals)) {
      PrefetchStep(data, i);
    }
  }

  static HWY_INLINE void PrefetchStep(const std::byte* data, int64_t i) {
    for (int64_t at = 0; at < kStep * SizeOf(kStorage); at += 64) {
      __builtin_prefetch(data + i * SizeOf(kStorage) + at, 0, 2);
    }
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
    if constexpr (IsAmong<j>(rows::kOutputs | rows::kGradients | MaskOf(rows::kKeep))) {
      lanes.template Store<kDTypeOf<j>>(value, data + i * SizeOf(kDTypeOf<j>));
    } else if constexpr (IsTotal(j)) {
      held = lanes.Choose(value, held);
    }
  }

  template <size_t j>
  static HWY_INLINE void Gather(V (&held)[kUnroll][kCount], double& total) {
    const typename V::Tag tag;
    V all = held[0][j];
    if constexpr (RoleOf(j) == rows::kRowSum) {
      if constexpr (kUnroll == 4) all = (all + held[1][j]) + (held[2][j] + held[3][j]);
      total += hn::GetLane(hn::SumOfLanes(tag, all.raw));
    } else if constexpr (RoleOf(j) == rows::kRowMax) {
      if constexpr (kUnroll == 4) {
        all = AtLeast(AtLeast(all, held[1][j]), AtLeast(held[2][j], held[3][j]));
      }
      const double top = hn::GetLane(hn::MaxOfLanes(tag, all.raw));
      total = total < top ? top : total;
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

template <class Pass, DType kStorage, bool kAcross>
constexpr rows::Loop LoopOf() {
  if constexpr (!kAcross) {
    return &RowLoop<Pass, kStorage>::Along;
  } else if constexpr ((rows::kRolesOf<Pass> & rows::kColumns) == 0) {
    return &RowLoop<Pass, kStorage>::Across;
  } else {
    return nullptr;
  }
}

template <DType kStorage, class... Passes>
const rows::Loop* LoopsOf(rows::PassList<Passes...> /*passes*/, bool across) {
  static constexpr rows::Loop kAlong[] = {LoopOf<Passes, kStorage, false>()...};
  static constexpr rows::Loop kAcross[] = {LoopOf<Passes, kStorage, true>()...};
  return across ? kAcross : kAlong;
}

}  // namespace opsnn::cpu::OPSNN_ISA
