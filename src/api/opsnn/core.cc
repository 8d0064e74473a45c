// What a plug-in's kernel calls on its simulated core.
#include <algorithm>

#include "api/guard.h"
#include "backend/sim/plugin.h"
#include "backend/sim/plugin_vector.h"
#include "engine/plugin_dtype.h"

using namespace opsnn;
using sim::Inward;

namespace {

// Every failure becomes a finding, after which the core does nothing more.
template <class Body>
aclnnStatus OnCore(std::string_view who, opsnnCore* handle, const Body& body) {
  return Guard(who, [&] {
    sim::Core& core = Required(handle, "core")->core;
    sim::Findings& findings = core.machine().findings;
    if (const sim::Finding* error = findings.error()) Refuse(error->message);
    try {
      body(core);
    } catch (const Error& error) {
      findings.Stop(sim::Problem::kKernelFailed, {.core = core.index()},
                    Concat(who, ": ", error.what()));
    }
  });
}

opsnnBuffer Outward(const sim::Buffer& buffer) {
  return {buffer.queue, buffer.tile, buffer.offset};
}

// Of a tile. No buffer is as large, and the product of two cannot overflow.
int64_t TileSize(int64_t size, std::string_view argument) {
  if (size < 0 || size > INT32_MAX)
    Refuse(argument, ": expected 0 to ", INT32_MAX, ", given ", size);
  return size;
}

sim::GlobalBox BoxOf(int32_t tensor, const opsnnSpan* spans, size_t count) {
  if (count < 1 || count > OPSNN_MAX_RANK)
    Refuse("spanCount: expected 1 to ", OPSNN_MAX_RANK, ", given ", count);
  sim::GlobalBox box(tensor);
  for (const opsnnSpan& span : std::span(Required(spans, "spans"), count)) {
    if (span.room != 0 && TileSize(span.room, "room") < span.count)
      Refuse("room: expected 0, or at least the count of ", span.count, ", given ", span.room);
    const bool is_padded = span.room != 0 && span.count >= 0;
    box.Add({.first = span.first,
             .count = span.count,
             .after = is_padded ? span.room - span.count : 0});
  }
  return box;
}

sim::MatrixOperand DenseMatrix(const opsnnBuffer& buffer, int64_t rows, int64_t columns,
                               bool is_transposed) {
  return sim::MatrixOperand::Strided(Inward(buffer), rows, columns, is_transposed ? 1 : columns,
                                     is_transposed ? rows : 1);
}

size_t OperandCount(size_t count) {
  if (count < 1 || count > OPSNN_MAX_PLUGIN_PARAMS)
    Refuse("operandCount: expected 1 to ", OPSNN_MAX_PLUGIN_PARAMS, ", given ", count);
  return count;
}

aclnnStatus MakeQueue(std::string_view who, opsnnCore* core, opsnnMemory memory, const char* name,
                      aclDataType dtype, int64_t elements, int64_t depth, int64_t* queue) {
  return OnCore(who, core, [&](sim::Core& on) {
    CheckEnum(memory, OPSNN_ACCUMULATOR_BUFFER, "memory");
    constexpr sim::Space kSpaces[] = {sim::kUnified, sim::kOperands, sim::kAccumulators};
    *Required(queue, "queue") = on.local().MakeQueue(
        Required(name, "name"), PluginDType(dtype, "dtype"), elements, depth, kSpaces[memory]);
  });
}

}  // namespace

aclnnStatus opsnnCoreGetInfo(opsnnCore* core, opsnnCoreInfo* info) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    const sim::Machine& machine = on.machine();
    const TensorView& tensor = machine.call.tensors.front();
    *Required(info, "info") = {on.index(), machine.launch.block_dim, machine.launch.tiling_key,
                               tensor.size, static_cast<aclDataType>(tensor.dtype)};
  });
}

aclnnStatus opsnnCoreGetCall(opsnnCore* core, const opsnnCall** call) {
  return OnCore(__func__, core, [&](sim::Core& /*on*/) { *Required(call, "call") = &core->call; });
}

aclnnStatus opsnnCoreGetStage(opsnnCore* core, int64_t* stage) {
  return OnCore(__func__, core, [&](sim::Core& on) { *Required(stage, "stage") = on.stage(); });
}

aclnnStatus opsnnCoreReadPlan(opsnnCore* core, const opsnnPlanLayout* layout, void* plan) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    on.ReadPlan(sim::ToPlanLayout(*Required(layout, "layout")), Required(plan, "plan"));
  });
}

aclnnStatus opsnnCoreFindTensor(opsnnCore* core, const char* name, int32_t* tensor) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    const std::string_view wanted = Required(name, "name");
    int32_t found = 0;
    while (found < core->tensor_count && on.tensor(found).name != wanted) ++found;
    if (found == core->tensor_count)
      Refuse("name: expected one of the operator's tensors, given \"", wanted, "\"");
    *Required(tensor, "tensor") = found;
  });
}

aclnnStatus opsnnCoreGetNumber(opsnnCore* core, const char* name, double* number) {
  return OnCore(__func__, core, [&](sim::Core& /*on*/) {
    const std::string_view wanted = Required(name, "name");
    const std::span params(core->call.params, core->call.paramCount);
    const auto found = std::ranges::find(params, wanted, &opsnnGiven::name);
    if (found == params.end() || found->role != OPSNN_ROLE_NUMBER)
      Refuse("name: expected one of the operator's numbers, given \"", wanted, "\"");
    *Required(number, "number") = found->number;
  });
}

aclnnStatus opsnnCoreMakeQueue(opsnnCore* core, const char* name, aclDataType dtype,
                               int64_t elements, int64_t depth, int64_t* queue) {
  return MakeQueue(__func__, core, OPSNN_UNIFIED_BUFFER, name, dtype, elements, depth, queue);
}

aclnnStatus opsnnCoreMakeQueueIn(opsnnCore* core, opsnnMemory memory, const char* name,
                                 aclDataType dtype, int64_t elements, int64_t depth,
                                 int64_t* queue) {
  return MakeQueue(__func__, core, memory, name, dtype, elements, depth, queue);
}

aclnnStatus opsnnCoreAcquire(opsnnCore* core, int64_t queue, opsnnBuffer* buffer) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    *Required(buffer, "buffer") = Outward(on.local().Acquire(queue));
  });
}

aclnnStatus opsnnCorePush(opsnnCore* core, int64_t queue, opsnnBuffer buffer) {
  return OnCore(__func__, core, [&](sim::Core& on) { on.local().Push(queue, Inward(buffer)); });
}

aclnnStatus opsnnCorePop(opsnnCore* core, int64_t queue, opsnnBuffer* buffer) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    *Required(buffer, "buffer") = Outward(on.local().Pop(queue));
  });
}

aclnnStatus opsnnCoreRelease(opsnnCore* core, int64_t queue, opsnnBuffer buffer) {
  return OnCore(__func__, core, [&](sim::Core& on) { on.local().Release(queue, Inward(buffer)); });
}

aclnnStatus opsnnCoreCopyIn(opsnnCore* core, opsnnBuffer to, int32_t tensor, int64_t first,
                            int64_t count) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    on.CopyIn(Inward(to), {tensor, first, count});
  });
}

aclnnStatus opsnnCoreCopyOut(opsnnCore* core, int32_t tensor, int64_t first, opsnnBuffer from,
                             int64_t count) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    on.CopyOut({tensor, first, count}, Inward(from));
  });
}

aclnnStatus opsnnCoreCopyTileIn(opsnnCore* core, opsnnBuffer to, int32_t tensor,
                                const opsnnSpan* spans, size_t spanCount, double padding) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    on.CopyIn(Inward(to), BoxOf(tensor, spans, spanCount), padding);
  });
}

aclnnStatus opsnnCoreCopyTileOut(opsnnCore* core, int32_t tensor, const opsnnSpan* spans,
                                 size_t spanCount, opsnnBuffer from, opsnnMerge merge) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    CheckEnum(merge, OPSNN_ATOMIC_ADD, "merge");
    on.CopyOut(BoxOf(tensor, spans, spanCount), Inward(from),
               merge == OPSNN_ATOMIC_ADD ? sim::Merge::kAtomicAdd : sim::Merge::kReplace);
  });
}

aclnnStatus opsnnCoreMultiply(opsnnCore* core, opsnnBuffer sums, opsnnBuffer left,
                              opsnnBuffer right, const opsnnProduct* product) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    const int64_t rows = TileSize(Required(product, "product")->rows, "rows");
    const int64_t columns = TileSize(product->columns, "columns");
    const int64_t depth = TileSize(product->depth, "depth");
    on.Multiply({Inward(sums), DenseMatrix(left, rows, depth, product->isLeftTransposed),
                 DenseMatrix(right, depth, columns, product->isRightTransposed),
                 product->accumulates});
  });
}

aclnnStatus opsnnCoreCompute(opsnnCore* core, const opsnnBuffer* operands, size_t operandCount,
                             int64_t count, opsnnColumnFunction function, void* user) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    opsnnTileOperand storage[OPSNN_MAX_PLUGIN_PARAMS];
    const std::span whole(storage, OperandCount(operandCount));
    Required(operands, "operands");
    for (size_t k = 0; k < whole.size(); ++k) whole[k] = {operands[k], OPSNN_WHOLE_TILE};
    sim::ComputeTile(on, whole, 1, count, Required(function, "function"), user);
  });
}

aclnnStatus opsnnCoreComputeTile(opsnnCore* core, const opsnnTileOperand* operands,
                                 size_t operandCount, int64_t rows, int64_t columns,
                                 opsnnColumnFunction function, void* user) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    const std::span all(Required(operands, "operands"), OperandCount(operandCount));
    for (const opsnnTileOperand& each : all) CheckEnum(each.extent, OPSNN_ONE_COLUMN, "extent");
    if (all[0].extent != OPSNN_WHOLE_TILE)
      Refuse("operands: expected a result that is a whole tile");
    sim::ComputeTile(on, all, TileSize(rows, "rows"), TileSize(columns, "columns"),
                     Required(function, "function"), user);
  });
}

aclnnStatus opsnnCoreReduceRows(opsnnCore* core, opsnnReducer reducer, opsnnBuffer result,
                                opsnnBuffer tile, int64_t rows, int64_t columns, bool accumulates) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    CheckEnum(reducer, OPSNN_REDUCE_MIN, "reducer");
    sim::ReduceTileRows(on, reducer, Inward(result), Inward(tile), TileSize(rows, "rows"),
                        TileSize(columns, "columns"), accumulates);
  });
}
