// c = leaky_relu(a b + bias) on the matrix unit.
//
// Each core takes tiles of c in turn. A tile's sums stay in the accumulator buffer while slices of
// a and b pass through the operand buffer. The vector unit then adds the bias and applies the
// activation, so the sums never travel to global memory and back.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "opsnn/author.hpp"

namespace tutorial {

using namespace opsnn::author;

inline Definition DefineGemm(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .formula = "c = leaky_relu(a b + bias, slope)",
          .params = {Input("a", "left matrix"), Input("b", "right matrix"),
                     Input("bias", "added to each row"), Number("slope", "of negative sums", 0.01),
                     Output("c", "result")},
          .flops_per_element = 3,
          .shapes = "a[m, k], b[k, n], bias[n] -> c[m, n]"};
}

inline void GemmReference(const Tensors& t) {
  const int64_t m = t.Size("m"), n = t.Size("n"), k = t.Size("k");
  const double *a = t["a"].data(), *b = t["b"].data(), *bias = t["bias"].data();
  double* c = t["c"].data();
  const double slope = t.Number("slope");
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = bias[j];
      for (int64_t p = 0; p < k; ++p) sum += a[i * k + p] * b[p * n + j];
      c[i * n + j] = sum < 0 ? slope * sum : sum;
    }
  }
}

constexpr int64_t CountTiles(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }

struct GemmPlan {
  uint32_t tileM, tileN, tileK;
  uint32_t bufferNum;  // Of each operand.
  uint32_t cores;

  static constexpr auto Fields() {
    return std::array{OPSNN_FIELD(GemmPlan, tileM), OPSNN_FIELD(GemmPlan, tileN),
                      OPSNN_FIELD(GemmPlan, tileK), OPSNN_FIELD(GemmPlan, bufferNum),
                      OPSNN_FIELD(GemmPlan, cores)};
  }

  // What `opsnn tune` may vary.
  static std::vector<Knob> Knobs(const TilingInput& input) {
    const Call call(input);
    return {{"tileM", OPSNN_KNOB_TILE, call.Size("m"), input.matrixBlock},
            {"tileN", OPSNN_KNOB_TILE, call.Size("n"), input.matrixBlock},
            {"tileK", OPSNN_KNOB_TILE, call.Size("k"), input.matrixBlock},
            {"bufferNum", OPSNN_KNOB_BUFFERS, 3},
            {"cores", OPSNN_KNOB_CORES, input.cores}};
  }
};

// Tries every tile of whole blocks that fits. A large tile copies less for each product, and a
// small one shares the work out more evenly.
inline Tiling<GemmPlan> TileGemm(const TilingInput& input) {
  constexpr int64_t kBufferNum = 2;
  constexpr int64_t kDeepest = 256;  // Nothing overlaps the first copy, so it should be short.
  const Call call(input);
  const int64_t m = call.Size("m"), n = call.Size("n"), block = input.matrixBlock;
  const int64_t size = input.elementBytes;

  // How deep the slices of such a tile may be: 0 if it does not fit.
  const auto depth_for = [&](int64_t rows, int64_t columns) -> int64_t {
    if (rows * columns * 4 > input.accumulatorBytes) return 0;
    if ((rows + 1) * columns * size + 2 * input.blockBytes > input.ubBytes) return 0;
    const int64_t room = input.operandBytes / (kBufferNum * (rows + columns) * size);
    return std::min(room / block * block, kDeepest);
  };
  if (depth_for(block, block) == 0) {
    throw std::invalid_argument(
        "a tile of one block does not fit operand_bytes=" + std::to_string(input.operandBytes) +
        ", accumulator_bytes=" + std::to_string(input.accumulatorBytes) +
        " and ub_bytes=" + std::to_string(input.ubBytes));
  }

  GemmPlan best{};
  double least = INFINITY;
  for (int64_t rows = block; rows < m + block && depth_for(rows, block) > 0; rows += block) {
    for (int64_t columns = block; columns < n + block && depth_for(rows, columns) > 0;
         columns += block) {
      // Cycles for each step along k. With two buffers, the slower unit sets the pace. Of two
      // tiles that are as fast, the one that copies less wins.
      const double copying = double((rows + columns) * size) / double(input.copyBytesPerCycle);
      const double multiplying = double(rows * columns * input.matrixBlockCycles * size) /
                                 double(4 * block * block * block);
      const int64_t tiles = CountTiles(m, rows) * CountTiles(n, columns);
      const double pace = std::max(copying, multiplying) + copying / 100;
      const double cycles = double(CountTiles(tiles, input.cores)) * pace;
      if (cycles >= least) continue;
      least = cycles;
      best = {uint32_t(rows), uint32_t(columns), uint32_t(depth_for(rows, columns)), kBufferNum,
              uint32_t(std::min(tiles, input.cores))};
    }
  }
  return {.plan = best, .block_dim = best.cores};
}

// One core's tensors and queues, and the steps that each of its tiles passes through.
struct GemmSteps {
  Core& core;
  const GemmPlan plan = core.ReadPlan<GemmPlan>();
  const int64_t tile_m = plan.tileM, tile_n = plan.tileN, tile_k = plan.tileK;
  const Queue a_queue = core.MakeOperandQueue("aQueue", tile_m* tile_k, plan.bufferNum);
  const Queue b_queue = core.MakeOperandQueue("bQueue", tile_k* tile_n, plan.bufferNum);
  const Queue sum_queue = core.MakeAccumulatorQueue("sumQueue", tile_m* tile_n, 1);
  const Queue bias_queue = core.MakeQueue("biasQueue", tile_n, 1);
  const Queue c_queue = core.MakeQueue("cQueue", tile_m* tile_n, 1);

  LocalBuffer Load(const Queue& queue, const char* tensor, std::initializer_list<Span> tile) const {
    const LocalBuffer buffer = queue.Acquire();
    core.CopyIn(buffer, core.Tensor(tensor), tile);
    return queue.Pass(buffer);  // Whatever reads it next waits for the copy.
  }

  void Accumulate(LocalBuffer sums, Span rows, Span columns, Span slice) const {
    const LocalBuffer a = Load(a_queue, "a", {rows, slice});
    const LocalBuffer b = Load(b_queue, "b", {slice, columns});
    Multiply(sums, a, b, {rows.count, columns.count, slice.count, /*accumulates=*/slice.first > 0});
  }

  void Multiply(LocalBuffer sums, LocalBuffer a, LocalBuffer b, const Product& product) const {
    core.Multiply(sums, a, b, product);
    a_queue.Release(a);
    b_queue.Release(b);
  }

  void Finish(LocalBuffer sums, Span rows, Span columns) const {
    const auto activate = [slope = float(core.Number("slope"))](float sum, float bias) {
      return sum + bias < 0 ? slope * (sum + bias) : sum + bias;
    };
    const LocalBuffer bias = Load(bias_queue, "bias", {columns});
    const LocalBuffer c = c_queue.Acquire();
    core.Compute(c, {rows.count, columns.count}, activate, sum_queue.Pass(sums), bias.AsRow());
    sum_queue.Release(sums);
    bias_queue.Release(bias);
    core.CopyOut(core.Tensor("c"), {rows, columns}, c_queue.Pass(c));
    c_queue.Release(c);
  }

  // Tile number `index` of an axis. The last may be short.
  static Span Cut(int64_t size, int64_t tile, int64_t index) {
    return {index * tile, std::min(tile, size - index * tile)};
  }
};

template <class Steps>
void RunGemm(Core& core) {
  const Steps steps{core};
  const int64_t m = core.call().Size("m"), n = core.call().Size("n"), k = core.call().Size("k");
  const int64_t across = CountTiles(n, steps.tile_n), tiles = CountTiles(m, steps.tile_m) * across;
  // If k is 0, one empty slice clears the sums.
  const int64_t slices = std::max<int64_t>(CountTiles(k, steps.tile_k), 1);
  for (int64_t tile = core.index(); tile < tiles; tile += core.block_dim()) {
    const Span rows = Steps::Cut(m, steps.tile_m, tile / across);
    const Span columns = Steps::Cut(n, steps.tile_n, tile % across);
    const LocalBuffer sums = steps.sum_queue.Acquire();
    for (int64_t slice = 0; slice < slices; ++slice) {
      steps.Accumulate(sums, rows, columns, Steps::Cut(k, steps.tile_k, slice));
    }
    steps.Finish(sums, rows, columns);
  }
}

}  // namespace tutorial
