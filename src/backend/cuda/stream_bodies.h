// The two loops around a streaming formula. Dtypes are run-time values, the same for a whole block:
// branching on them costs little beside memory, and saves compiling a kernel for every mixture.
#pragma once

#include <algorithm>

#include "backend/cuda/batch.h"
#include "backend/cuda/number_batch.h"
#include "engine/formula.h"
#include "math/integer.h"

namespace opsnn::cuda {

// What a formula does with its k-th stream, as constants that device code can use.
template <class Op, size_t k>
struct Slot {
  static constexpr bool kReads = kStreamsOf<Op>[k].reads, kWrites = kStreamsOf<Op>[k].writes;
  static constexpr int kUsedIf = kStreamsOf<Op>[k].used_if.index;
  static constexpr int kWrittenIf = kStreamsOf<Op>[k].written_if.index;

  OPSNN_HOST_DEVICE static bool IsOn(int p, ParamMask on) { return p < 0 || (on >> p & 1U) != 0; }
  OPSNN_HOST_DEVICE static bool Reads(ParamMask on) { return kReads && IsOn(kUsedIf, on); }
  OPSNN_HOST_DEVICE static bool Writes(ParamMask on) {
    return kWrites && IsOn(kUsedIf, on) && IsOn(kWrittenIf, on);
  }
};

template <class Op>
inline constexpr size_t kSlotCount = kStreamsOf<Op>.size();

template <class Op>
inline constexpr bool kHasAlarm = ParamSorts(Op::kParams).alarms != 0;

// The coefficients come from the host, or from the kernel before if numbers were held in tensors.
// Null if that kernel said to stop.
OPSNN_HOST_DEVICE inline const Word* CoefficientsFor(const Batch& batch,
                                                     const Batch::Entry& entry) {
  const Word scratch = batch.header.scratch;
  if (scratch == 0) return entry.coefficients;
  if (At<const Word>(scratch) == Prepared::kStop) return nullptr;
  return std::bit_cast<const Word*>(
      Prepared::CoefficientsAt(scratch, entry.record[StreamRecord::kPosition]));
}

template <class Op, class Lane, size_t... k>
OPSNN_HOST_DEVICE Context<Op, Scalar<Lane>> ContextOf(const Word* coefficients, ParamMask on,
                                                      std::index_sequence<k...>) {
  return {{{Scalar<Lane>(LaneOf<Lane>(coefficients[k]))...}}, on};
}

template <class Op, class Lane>
OPSNN_HOST_DEVICE Context<Op, Scalar<Lane>> ContextOf(const Word* coefficients, ParamMask on) {
  return ContextOf<Op, Lane>(coefficients, on, std::make_index_sequence<kCoefficientCount<Op>>());
}

// Threads that race here all write the same bytes.
template <class Op, class Lane>
OPSNN_HOST_DEVICE void SoundAlarm(const Batch& batch, Scalar<Lane> element) {
  if constexpr (kHasAlarm<Op>) {
    if (IsNan(element * Scalar<Lane>(0))) {
      StoreBits(batch.header.alarm, sizeof(float), std::bit_cast<uint32_t>(1.0F));
    }
  }
}

// For contiguous, aligned streams of fp32, fp16 and bf16 in any mixture. A thread takes an octet of
// each stream from each of its block's tiles.
template <class Op, class Slots = std::make_index_sequence<kSlotCount<Op>>>
class DenseBody;

template <class Op, size_t... k>
class DenseBody<Op, std::index_sequence<k...>> {
 public:
  using Arguments = Batch;
  // Left to itself, ptxas gives Adam a few registers too many for a third block, and spills in
  // smaller kernels to fit a fifth.
  static constexpr int kLeastBlocks = sizeof...(k) <= 5 ? 3 : 2;

  OPSNN_HOST_DEVICE static void Run(const Batch& batch, Thread thread) {
    const Batch::Entry entry = batch.Find(thread.block);
    const Word* const coefficients = CoefficientsFor(batch, entry);
    if (coefficients == nullptr) return;
    const auto context = ContextOf<Op, float>(coefficients, batch.header.on);

    const auto size = static_cast<int64_t>(entry.record[StreamRecord::kSize]);
    const Word* const dtypes = entry.record + StreamRecord::kDTypes;
    static_assert(kFloat32 == 0);
    const bool all_float32 = (dtypes[0] | dtypes[1]) == 0;
    const int64_t first_tile = entry.block * batch.header.tiles_per_block;
    OPSNN_ROLLED
    for (int64_t tile = first_tile; tile < first_tile + batch.header.tiles_per_block; ++tile) {
      const Octet::Place place = Octet::PlaceOf(tile, thread.index, size, all_float32);
      if (place.first >= size) return;
      RunOctet(batch, context, entry.record, place);
    }
  }

 private:
  using V = Scalar<float>;

  OPSNN_HOST_DEVICE static void RunOctet(const Batch& batch, const Context<Op, V>& context,
                                         const Word* record, const Octet::Place& place) {
    const ParamMask on = context.on;
    const Word* const data = record + StreamRecord::kAddresses;
    const DType dtypes[] = {DTypeWords::Get(record + StreamRecord::kDTypes, k)...};

    Octet octets[sizeof...(k)];
    if (place.lone) {
      ((Slot<Op, k>::Reads(on) ? octets[k].LoadLone(data[k], dtypes[k], place.first) : void()),
       ...);
    } else {
      ((Slot<Op, k>::Reads(on) ? octets[k].Load(data[k], dtypes[k], place) : void()), ...);
    }
    ((Slot<Op, k>::kReads ? octets[k].Widen(dtypes[k]) : void()), ...);

    OPSNN_UNROLL
    for (int i = 0; i < Octet::kElements; ++i) {
      V x[] = {V(octets[k].Get(i))...};
      SoundAlarm<Op>(batch, x[0]);
      Op::Apply(context, x[k]...);
      (octets[k].Set(i, x[k].raw), ...);
    }

    ((Slot<Op, k>::kWrites ? octets[k].Narrow(dtypes[k]) : void()), ...);
    if (place.lone) {
      ((Slot<Op, k>::Writes(on) ? octets[k].StoreLone(data[k], dtypes[k], place.first) : void()),
       ...);
    } else {
      ((Slot<Op, k>::Writes(on) ? octets[k].Store(data[k], dtypes[k], place) : void()), ...);
    }
  }
};

// Whether a call of the formula can ever compute in this type; see LoopDType.
template <class Op, class Lane>
inline constexpr bool kComputesIn = std::is_same_v<Lane, float> ||
                                    (std::is_same_v<Lane, double>
                                         ? Op::kDefinition.dtypes.contains(kFloat64)
                                         : Op::kDefinition.dtypes.contains(kInt64) &&
                                               (Op::kDefinition.promotion != Promotion::kToFloat ||
                                                Op::kDefinition.divides_integers));

// For everything else: any strides, addresses and dtypes, an element at a time. Finding and
// converting elements is most of the code, so the formulas of a list share one kernel for each type
// they compute in. The batch's variant is the formula's place in the list.
template <class Lane, class List>
class StridedBody;

template <class Lane, class... Ops>
class StridedBody<Lane, OperatorList<Ops...>> {
 public:
  using Arguments = Batch;

  OPSNN_HOST_DEVICE static void Run(const Batch& batch, Thread thread) {
    const Batch::Entry entry = batch.Find(thread.block);
    const Word* const coefficients = CoefficientsFor(batch, entry);
    if (coefficients == nullptr) return;
    Roles roles{};
    uint32_t place = 0;
    ((batch.header.variant == place++ ? void(roles = RolesOf<Ops>(batch.header.on)) : void()), ...);

    const int64_t first_tile = entry.block * batch.header.tiles_per_block;
    OPSNN_ROLLED
    for (int64_t tile = first_tile; tile < first_tile + batch.header.tiles_per_block; ++tile) {
      const Word element = tile * kBlockThreads + thread.index;
      if (element >= entry.record[StreamRecord::kSize]) return;
      RunElement(batch, entry.record, coefficients, roles, element);
    }
  }

 private:
  using V = Scalar<Lane>;
  static constexpr int kSlots = std::max({kSlotCount<Ops>...});

  struct Roles {
    int slots;
    uint32_t read, written;  // A bit for each slot.
  };

  template <class Op, size_t... k>
  OPSNN_HOST_DEVICE static Roles RolesOf(ParamMask on, std::index_sequence<k...>) {
    return {sizeof...(k), ((uint32_t{Slot<Op, k>::Reads(on)} << k) | ...),
            ((uint32_t{Slot<Op, k>::Writes(on)} << k) | ...)};
  }

  template <class Op>
  OPSNN_HOST_DEVICE static Roles RolesOf(ParamMask on) {
    return RolesOf<Op>(on, std::make_index_sequence<kSlotCount<Op>>());
  }

  template <class Op, size_t... k>
  OPSNN_HOST_DEVICE static void Apply(const Batch& batch, const Word* coefficients, V (&x)[kSlots],
                                      std::index_sequence<k...>) {
    if constexpr (kComputesIn<Op, Lane>) {
      SoundAlarm<Op>(batch, x[0]);
      Op::Apply(ContextOf<Op, Lane>(coefficients, batch.header.on), x[k]...);
    }
  }

  OPSNN_HOST_DEVICE static void RunElement(const Batch& batch, const Word* record,
                                           const Word* coefficients, const Roles& roles,
                                           Word element) {
    const Word* const dtypes = record + StreamRecord::kDTypes;
    const Word* const walk = record + StreamRecord::kAddresses + roles.slots;
    Word addresses[kSlots];
    OPSNN_UNROLL
    for (int k = 0; k < kSlots; ++k) {
      addresses[k] = k < roles.slots ? record[StreamRecord::kAddresses + k] : 0;
    }
    const Word* axis = walk + StreamRecord::kAxes;
    OPSNN_ROLLED
    for (Word left = walk[StreamRecord::kRank]; left > 0; --left, axis += 1 + roles.slots) {
      const Word beyond = left > 1 ? element / axis[0] : 0, index = element - beyond * axis[0];
      element = beyond;
      OPSNN_UNROLL
      for (int k = 0; k < kSlots; ++k) {
        if (k < roles.slots) addresses[k] += index * axis[1 + k];  // Wraps, for negative strides.
      }
    }

    V x[kSlots];
    OPSNN_UNROLL
    for (int k = 0; k < kSlots; ++k) {
      const bool reads = (roles.read >> k & 1U) != 0;
      x[k] = V(reads ? LoadAs<Lane>(addresses[k], DTypeWords::Get(dtypes, k)) : 0);
    }
    uint32_t place = 0;
    static_cast<void>((
        (batch.header.variant == place++ &&
         (Apply<Ops>(batch, coefficients, x, std::make_index_sequence<kSlotCount<Ops>>()), true)) ||
        ...));
    OPSNN_UNROLL
    for (int k = 0; k < kSlots; ++k) {
      if ((roles.written >> k & 1U) == 0) continue;
      Lane result = x[k].raw;
      if constexpr (std::is_integral_v<Lane>) {
        result = Wrapped(result, static_cast<DType>(walk[StreamRecord::kResultDType]));
      }
      StoreAs(addresses[k], DTypeWords::Get(dtypes, k), result);
    }
  }
};

}  // namespace opsnn::cuda
