// The tutorial's GEMM with one mistake at a time, to show what each looks like on sim.
#include "gemm.hpp"

using namespace tutorial;

namespace {

// out_of_bounds: the last tile of an axis is as long as the others.
struct StepsWithoutTail : GemmSteps {
  static Span Cut(int64_t /*size*/, int64_t tile, int64_t index) { return {index * tile, tile}; }
};

// operand_overflow: slices are as deep as one buffer in each queue allows, but each has two.
Tiling<GemmPlan> TileTooDeep(const TilingInput& input) {
  Tiling<GemmPlan> tiling = TileGemm(input);
  GemmPlan& plan = tiling.plan;
  plan.tileK = uint32_t(input.operandBytes / ((plan.tileM + plan.tileN) * input.elementBytes));
  return tiling;
}

// missing_wait: b is not passed through its queue, so Multiply may start before it has arrived.
struct StepsWithoutWait : GemmSteps {
  void Accumulate(LocalBuffer sums, Span rows, Span columns, Span slice) const {
    const LocalBuffer a = Load(a_queue, "a", {rows, slice}), b = b_queue.Acquire();
    core.CopyIn(b, core.Tensor("b"), {slice, columns});
    Multiply(sums, a, b, {rows.count, columns.count, slice.count, slice.first > 0});
  }
};

// plan_layout: the host has its own copy of the plan, in which two fields have changed places.
struct HostPlan {
  uint32_t tileM, tileK, tileN, bufferNum, cores;

  static constexpr auto Fields() {
    return std::array{OPSNN_FIELD(HostPlan, tileM), OPSNN_FIELD(HostPlan, tileK),
                      OPSNN_FIELD(HostPlan, tileN), OPSNN_FIELD(HostPlan, bufferNum),
                      OPSNN_FIELD(HostPlan, cores)};
  }
};

Tiling<HostPlan> TileIntoHostPlan(const TilingInput& input) {
  const GemmPlan plan = TileGemm(input).plan;
  return {{plan.tileM, plan.tileK, plan.tileN, plan.bufferNum, plan.cores}, plan.cores};
}

// idle_cores and no_overlap: right, but on one core and with one buffer for each operand.
Tiling<GemmPlan> TileSerially(const TilingInput& input) {
  TilingInput one_core = input;
  one_core.cores = 1;
  Tiling<GemmPlan> tiling = TileGemm(one_core);
  tiling.plan.bufferNum = 1;
  return tiling;
}

// uninitialised: the first slice is added to whatever the accumulators hold.
struct StepsWithoutClearing : GemmSteps {
  void Accumulate(LocalBuffer sums, Span rows, Span columns, Span slice) const {
    const LocalBuffer a = Load(a_queue, "a", {rows, slice});
    Multiply(sums, a, Load(b_queue, "b", {slice, columns}),
             {rows.count, columns.count, slice.count, true});
  }
};

// wrong_value: each slice replaces the sums. No rule is broken, so only the reference can tell.
struct StepsWithoutAdding : GemmSteps {
  void Accumulate(LocalBuffer sums, Span rows, Span columns, Span slice) const {
    const LocalBuffer a = Load(a_queue, "a", {rows, slice});
    Multiply(sums, a, Load(b_queue, "b", {slice, columns}),
             {rows.count, columns.count, slice.count});
  }
};

}  // namespace

OPSNN_PLUGIN {
  const auto add = [](const char* name, const char* mistake, auto tile,
                      void (*kernel)(Core&) = RunGemm<GemmSteps>) {
    AddKernel(DefineGemm(name, mistake), tile, kernel, GemmReference);
  };
  add("GemmOutOfBounds", "Forgets the tails.", TileGemm, RunGemm<StepsWithoutTail>);
  add("GemmOverflow", "Forgets the second buffers.", TileTooDeep);
  add("GemmMissingWait", "Multiplies before b has arrived.", TileGemm, RunGemm<StepsWithoutWait>);
  add("GemmPlanLayout", "Writes one plan and reads another.", TileIntoHostPlan);
  add("GemmSerial", "Does one thing at a time.", TileSerially);
  add("GemmUninitialised", "Never clears its sums.", TileGemm, RunGemm<StepsWithoutClearing>);
  add("GemmWrongValue", "Keeps only the last slice.", TileGemm, RunGemm<StepsWithoutAdding>);
}
