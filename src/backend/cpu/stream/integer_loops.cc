// Finds a formula's loop over integers. Every formula has a portable one in int64, and the common
// ones have vector loops too.
#include "backend/cpu/stream/integer_loops.h"

#include "backend/cpu/stream/piece.h"
#include "engine/broadcast.h"
#include "math/element.h"
#include "math/integer.h"
#include "ops/elementwise/list.h"

namespace opsnn::cpu {
namespace {

template <class Op, size_t... kSlot>
void RunSlots(const LoopArguments& arguments, std::index_sequence<kSlot...>) {
  const bool reads[] = {
      (kStreamsOf<Op>[kSlot].reads && Holds(kStreamsOf<Op>[kSlot].used_if, arguments.on))...};
  constexpr bool kWrites[] = {kStreamsOf<Op>[kSlot].writes...};
  const auto context = MakeContext<Op, Integer>(arguments.coefficients, arguments.on);
  std::byte* const data[] = {arguments.data[kSlot]...};
  const int64_t bytes = arguments.count * SizeOf(kInt64);
  for (int64_t at = 0; at < bytes; at += SizeOf(kInt64)) {
    Integer x[] = {Integer(reads[kSlot] ? LoadUnaligned<int64_t>(data[kSlot] + at) : 0)...};
    Op::Apply(context, x[kSlot]...);
    ((kWrites[kSlot] ? StoreUnaligned(data[kSlot] + at, x[kSlot].raw) : void()), ...);
  }
}

template <class Op>
constexpr Loop LoopIfTaken() {
  constexpr Definition kOp = Op::kDefinition;
  if constexpr (kOp.dtypes.contains(kInt64) &&
                (kOp.promotion != Promotion::kToFloat || kOp.divides_integers)) {
    return [](const LoopArguments& arguments) {
      RunSlots<Op>(arguments, std::make_index_sequence<kStreamsOf<Op>.size()>());
    };
  }
  return nullptr;
}

template <class... Ops>
Loop FindIn(OperatorList<Ops...>, uint64_t formula_key) {
  static constexpr std::pair<uint64_t, Loop> kRows[] = {{kFormulaKey<Ops>, LoopIfTaken<Ops>()}...};
  for (const auto& [key, loop] : kRows) {
    if (key == formula_key) return loop;
  }
  return nullptr;
}

// The narrowest lanes that hold every operand, and the result before it wraps to its dtype.
DType LanesFor(const Call& call, size_t position) {
  DType widest = call.op->promotion == Promotion::kToBool ? kBool : CommonDType(call, position);
  for (const int p : ParamsIn(call.used & call.op->sorts.read)) {
    widest = Promote(widest, call.tensor(p, position).dtype);
  }
  for (const int p : ParamsIn(call.op->sorts.attributes & (call.on | call.needed))) {
    const int64_t number = call.attribute(p, position).integer;
    if (number != 0 && number != 1)
      widest = Promote(widest, std::in_range<int32_t>(number) ? kInt32 : kInt64);
  }
  return widest == kBool ? kBool : Promote(widest, kInt32) == kInt32 ? kInt32 : kInt64;
}

}  // namespace

Loop FindIntegerLoop(uint64_t formula_key) {
  return FindIn(ops::elementwise::Formulas(), formula_key);
}

TypedLoop FindIntegerVectorLoop(const Call& call, size_t position, Isa isa) {
  const LoopFinder find = IntegerLoopsOn(isa).find;
  const DType lanes = LanesFor(call, position);
  const Loop loop = find(call.op->formula_key, lanes);
  if (loop == nullptr && lanes == kBool) return {find(call.op->formula_key, kInt32), kInt32};
  return {loop, lanes};
}

}  // namespace opsnn::cpu
