// What a plug-in's kernel calls on its simulated core.
#include <algorithm>
#include <cstring>

#include "api/guard.h"
#include "api/opsnn/plugin_dtype.h"
#include "backend/cpu/loops.h"
#include "backend/sim/plugin.h"

using namespace opsnn;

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

sim::Buffer Inward(const opsnnBuffer& buffer) { return {buffer.queue, buffer.tile, buffer.offset}; }
opsnnBuffer Outward(const sim::Buffer& buffer) {
  return {buffer.queue, buffer.tile, buffer.offset};
}

int FindParam(const Call& call, const char* name, bool tensor) {
  const std::string_view wanted = Required(name, "name");
  for (int p = 0; p < call.param_count(); ++p) {
    if (call.param(p).name == wanted && call.param(p).is_tensor() == tensor) return p;
  }
  Refuse("name: expected one of the operator's ", tensor ? "tensors" : "numbers", ", given \"",
         wanted, "\"");
}

// Hands the operands to `function` as fp32, a stretch at a time, and rounds the first one back.
void ComputeInFloat(const cpu::Loops& loops, std::span<const sim::Core::Operand> operands,
                    int64_t count, opsnnColumnFunction function, void* user) {
  constexpr int64_t kStretch = 8 * cpu::kLoopStep;
  alignas(64) std::byte wide[OPSNN_MAX_PLUGIN_PARAMS][kStretch * sizeof(float)] = {};
  alignas(64) std::byte halves[kStretch * 2] = {};
  void* columns[OPSNN_MAX_PLUGIN_PARAMS];
  for (int64_t done = 0; done < count; done += kStretch) {
    const int64_t length = std::min(kStretch, count - done);
    for (size_t k = 0; k < operands.size(); ++k) {
      columns[k] = wide[k];
      if (operands[k].writes) continue;
      const int size = SizeOf(operands[k].dtype);
      std::memcpy(size == 2 ? halves : wide[k], operands[k].data + done * size, length * size);
      if (size == 2) loops.widen(operands[k].dtype, halves, wide[k], kStretch);
    }
    function(user, columns, length);
    const int size = SizeOf(operands[0].dtype);
    if (size == 2) loops.narrow(operands[0].dtype, wide[0], halves, kStretch);
    std::memcpy(operands[0].data + done * size, size == 2 ? halves : wide[0], length * size);
  }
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

aclnnStatus opsnnCoreReadPlan(opsnnCore* core, const opsnnPlanLayout* layout, void* plan) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    on.ReadPlan(sim::ToPlanLayout(*Required(layout, "layout")), Required(plan, "plan"));
  });
}

aclnnStatus opsnnCoreFindTensor(opsnnCore* core, const char* name, int32_t* tensor) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    const Call& call = on.machine().call;
    const ParamMask earlier = BitOf(FindParam(call, name, true)) - 1;
    *Required(tensor, "tensor") = std::popcount(call.op->sorts.tensors & earlier);
  });
}

aclnnStatus opsnnCoreGetNumber(opsnnCore* core, const char* name, double* number) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    const Call& call = on.machine().call;
    *Required(number, "number") = call.arguments[FindParam(call, name, false)].number;
  });
}

aclnnStatus opsnnCoreMakeQueue(opsnnCore* core, const char* name, aclDataType dtype,
                               int64_t elements, int64_t depth, int64_t* queue) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    *Required(queue, "queue") =
        on.local().MakeQueue(Required(name, "name"), PluginDType(dtype, "dtype"), elements, depth);
  });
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

aclnnStatus opsnnCoreCompute(opsnnCore* core, const opsnnBuffer* operands, size_t operandCount,
                             int64_t count, opsnnColumnFunction function, void* user) {
  return OnCore(__func__, core, [&](sim::Core& on) {
    if (operandCount < 1 || operandCount > OPSNN_MAX_PLUGIN_PARAMS) {
      Refuse("operandCount: expected 1 to ", OPSNN_MAX_PLUGIN_PARAMS, ", given ", operandCount);
    }
    Required(operands, "operands");
    Required(function, "function");
    sim::Core::Operand storage[OPSNN_MAX_PLUGIN_PARAMS];
    const std::span used(storage, operandCount);
    for (size_t k = 0; k < operandCount; ++k) used[k] = {Inward(operands[k]), k == 0};
    if (on.Compute(used, count, FlopsPerElement(on.machine().call))) {
      ComputeInFloat(cpu::LoopsFor(core->settings.isa), used, count, function, user);
    }
  });
}
