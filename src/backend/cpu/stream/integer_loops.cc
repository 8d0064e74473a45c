// The loops around formulas over integers and booleans, plain enough to leave to the compiler.
#include "backend/cpu/stream/piece.h"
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

using Flag = Scalar<uint8_t>;

template <class Op, size_t... kSlot>
void RunOnBytes(const LoopArguments& arguments, std::index_sequence<kSlot...>) {
  constexpr bool kReads[] = {kStreamsOf<Op>[kSlot].reads...};
  constexpr bool kWrites[] = {kStreamsOf<Op>[kSlot].writes...};
  const auto context = MakeContext<Op, Flag>(arguments.coefficients, arguments.on);
  auto* const* data = arguments.data;
  for (int64_t at = 0, count = arguments.count; at < count; at += kCacheLine) {
    // Copies, since an output may be an input.
    uint8_t lines[sizeof...(kSlot)][kCacheLine] = {};
    ((kReads[kSlot] && std::memcpy(lines[kSlot], data[kSlot] + at, kCacheLine)), ...);
    for (int k = 0; k < kCacheLine; ++k) {
      Flag x[] = {Flag(lines[kSlot][k] != 0)...};
      Op::Apply(context, x[kSlot]...);
      ((lines[kSlot][k] = x[kSlot].raw != 0), ...);
    }
    ((kWrites[kSlot] && std::memcpy(data[kSlot] + at, lines[kSlot], kCacheLine)), ...);
  }
}

template <class Op, DType kDType>
constexpr Loop LoopIfTaken() {
  constexpr Definition kOp = Op::kDefinition;
  if constexpr (kDType == kBool) {
    // A number among the parameters might not fit a byte.
    if constexpr (kOp.dtypes.contains(kBool) && kOp.promotion != Promotion::kToFloat &&
                  kStreamsOf<Op>.size() == Op::kParams.size()) {
      return [](const LoopArguments& arguments) {
        RunOnBytes<Op>(arguments, std::make_index_sequence<kStreamsOf<Op>.size()>());
      };
    }
  } else if constexpr (kOp.dtypes.contains(kInt64) &&
                       (kOp.promotion != Promotion::kToFloat || kOp.divides_integers)) {
    return [](const LoopArguments& arguments) {
      RunSlots<Op>(arguments, std::make_index_sequence<kStreamsOf<Op>.size()>());
    };
  }
  return nullptr;
}

template <DType kDType, class... Ops>
Loop FindIn(OperatorList<Ops...>, uint64_t formula_key) {
  static constexpr std::pair<uint64_t, Loop> kRows[] = {
      {kFormulaKey<Ops>, LoopIfTaken<Ops, kDType>()}...};
  for (const auto& [key, loop] : kRows) {
    if (key == formula_key) return loop;
  }
  return nullptr;
}

}  // namespace

Loop FindIntegerLoop(uint64_t formula_key) {
  return FindIn<kInt64>(ops::elementwise::Formulas(), formula_key);
}

Loop FindBooleanLoop(const Call& call, const Streams& streams, size_t position) {
  for (const Stream& stream : streams) {
    if (call.tensor(stream.param, position).dtype != kBool) return nullptr;
  }
  return FindIn<kBool>(ops::elementwise::Formulas(), call.op->formula_key);
}

}  // namespace opsnn::cpu
