// The loop around formulas over integers, which is plain enough to leave to the compiler.
#include "backend/cpu/loops.h"
#include "math/element.h"
#include "math/integer.h"
#include "ops/elementwise/list.h"

namespace opsnn::cpu {
namespace {

template <class Op, size_t... kSlot>
void RunSlots(const LoopArguments& arguments, std::index_sequence<kSlot...>) {
  constexpr bool kReads[] = {kStreamsOf<Op>[kSlot].reads...};
  constexpr bool kWrites[] = {kStreamsOf<Op>[kSlot].writes...};
  const auto context = MakeContext<Op, Integer>(arguments.coefficients, arguments.on);
  std::byte* const data[] = {arguments.data[kSlot]...};
  const int64_t bytes = arguments.count * SizeOf(kInt64);
  for (int64_t at = 0; at < bytes; at += SizeOf(kInt64)) {
    Integer x[] = {Integer(kReads[kSlot] ? LoadUnaligned<int64_t>(data[kSlot] + at) : 0)...};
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

}  // namespace

Loop FindIntegerLoop(uint64_t formula_key) {
  return FindIn(ops::elementwise::Formulas(), formula_key);
}

}  // namespace opsnn::cpu
