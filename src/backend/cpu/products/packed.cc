#include "backend/cpu/products/packed.h"

#include <cstring>

#include "backend/cpu/loops.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/product.h"

namespace opsnn::cpu {
namespace {

constexpr Param kPacked = Input("packed", "the right operand, in the kernel's order");

constexpr auto kPackParams = Params(DataType("left", "the dtype that the weight will meet"));
constexpr int kLeft = 0, kWeight = 1, kOut = 2;
constexpr AnyLowering kPackLowering{kPackingEngine};
constexpr Operator kPackWeight = [] {
  Operator op{{.name = "PackWeight", .prefix = "opsnn", .dtypes = kReals}, kPackParams};
  op.infer = [](Call& /*call*/, Outputs /*outputs*/) {};
  op.lowering = &kPackLowering;
  return op;
}();

// With more rows, packing is too small a part of the work to be worth a second copy of the weight.
constexpr int64_t kMostRows = 1024;

class PackTask final : public CpuTask {
 public:
  PackTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        kernel_(GemmKernelFor(call.arguments[kLeft].scalar_dtype, call.tensor(kWeight, 0).dtype,
                              settings)),
        depth_(call.tensor(kWeight, 0).dims[0]),
        columns_(call.tensor(kWeight, 0).dims[1]),
        block_depth_(BlockingFor(kernel_, {1, columns_, depth_}).depth),
        panel_bytes_(RoundUp(kernel_.RightWords(block_depth_, 1) * kWordBytes, kCacheLine)),
        split_(SplitEvenly(CeilDiv(columns_, kernel_.tile_columns), 1, team_)) {
    scratch_bytes_ = split_.parts * panel_bytes_;
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const Matrix weight = MatrixOf(call.tensor(kWeight, 0));
    const PackedRight packed(kernel_, call.tensor(kOut, 0).data(), weight.dtype, columns_);
    const int64_t width = kernel_.tile_columns;
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      std::byte* const wide = scratch + part * panel_bytes_;
      std::memset(wide, 0, panel_bytes_);
      for (int64_t j = first * width; j < end * width; j += width) {
        for (int64_t p = 0; p < depth_; p += block_depth_) {
          const int64_t depth = std::min(block_depth_, depth_ - p);
          std::byte* const to = packed.At(p, depth, j);
          const bool narrows = packed.dtype() != kFloat32;
          kernel_.pack_right(weight.From(p, j), depth, std::min(width, columns_ - j),
                             narrows ? wide : to);
          if (!narrows) continue;
          GemmLoopsFor(settings_.isa)
              .store(reinterpret_cast<float*>(wide), 0, 1, depth * width,
                     {{to, packed.dtype(), 0, 1}});
        }
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("blockDepth", block_depth_).Add("tileColumns", kernel_.tile_columns);
    return description;
  }

  const GemmKernel& kernel_;
  const int64_t depth_, columns_, block_depth_, panel_bytes_;
  const EvenSplit split_;
};

}  // namespace

GemmRight PackedRight::Block(int64_t first_depth, int64_t depth, int64_t first_column,
                             int64_t columns, std::byte* room) const {
  std::byte* panels = At(first_depth, depth, first_column);
  if (dtype_ != kFloat32) {
    kernel_.pack_left({panels, dtype_, 0, 1}, 1, kernel_.RightWords(depth, columns), room);
    panels = room;
  }
  return {panels, kernel_.tile_columns, kernel_.RightWords(depth, 1)};
}

GemmRuns PackedRight::Memory(int64_t first_depth, int64_t depth, int64_t first_column,
                             int64_t columns) const {
  if (columns == 0) return {};
  return {At(first_depth, depth, first_column), 1, BytesOf(depth, columns)};
}

int64_t PackedWeightBytes(const Call& call, const TensorView& weight, const Settings& settings) {
  if (call.op->lowering == nullptr || call.op->lowering->engine != ProductProblem::kEngine)
    return 0;
  const int p = SoleReaderOf(call, weight);
  if (p < 0 || call.op->program != nullptr || PackedParamOf(call) >= 0) return 0;
  // The weight is the operand that has lost its data.
  const auto problem = Lower<ProductProblem>(WithoutData(call, p, weight, weight.dtype));
  const GemmSize& size = problem.size;
  if (problem.first.right.data != nullptr || size.depth == 0 || size.rows > kMostRows) return 0;
  for (int axis = 0; axis < problem.batch.rank(); ++axis) {
    if (problem.batch[axis].strides[1] != 0) return 0;
  }
  if (WhyNotFewRows(call, settings).empty() || WhyNotSmallProducts(call, settings).empty() ||
      problem.is_wide()) {
    return 0;
  }
  const GemmKernel& kernel = GemmKernelFor(problem.first.left.dtype, weight.dtype, settings);
  return PackedRight(kernel, nullptr, weight.dtype, size.columns).BytesOf(size.depth, size.columns);
}

PackedCalls WithPackedWeight(const Call& call, const TensorView& weight, const TensorView& packed) {
  const auto problem = Lower<ProductProblem>(call);
  const Matrix& right = problem.first.right;
  const TensorView matrix = Restrided(weight, {problem.size.depth, problem.size.columns},
                                      {right.row_stride, right.column_stride});
  Call pack{&kPackWeight, BitOf(kLeft)};
  pack.arguments[kLeft].scalar_dtype = problem.first.left.dtype;
  return {Extend(pack, {{Input("weight", "[depth, columns]"), {&matrix, 1}},
                        {Output("out", kPacked.meaning), {&packed, 1}}}),
          Extend(WithoutData(call, SoleReaderOf(call, weight), weight, weight.dtype),
                 {{kPacked, {&packed, 1}}})};
}

int PackedParamOf(const Call& call) { return IndexOf(call.op->params, kPacked.name); }

std::shared_ptr<Task> PlanPackWeight(const Call& call, const Settings& settings, Device& device) {
  return Plan<PackTask>(call, settings, device);
}

}  // namespace opsnn::cpu
