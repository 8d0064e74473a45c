// Shares a batch of products with quantized weights among threads.
#include "backend/cpu/coding/scales.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/products/quantized_gemm.h"
#include "backend/cpu/products/task.h"

namespace opsnn::cpu {
namespace {

class QuantizedTask final : public ProductTask {
  using Problem = QuantizedProductProblem;

 public:
  QuantizedTask(const Call& call, const Settings& settings, const Problem& problem)
      : ProductTask(call, settings), gemm_(settings, InFloats(problem, nullptr)) {
    const int64_t count = problem.batch.size();
    const GemmKernel& kernel = gemm_.kernel();
    Share(gemm_.HasFewRows(problem)
              ? PlanGemmGrid(count, problem.size, std::max<int64_t>(problem.size.rows, 1),
                             QuantizedGemm::kFewRowsColumnStep, 2 * kLeastWork, team_)
              : PlanGemmGrid(count, problem.size, kernel.tile_rows, kernel.tile_columns, kLeastWork,
                             team_),
          gemm_.scratch_bytes());
    results_at_ = scratch_bytes_;
    scratch_bytes_ += count * ResultBytes(problem);
  }

  double Flops(const Call& call) const override {
    const auto problem = Lower<Problem>(call);
    return problem.size.Flops() * static_cast<double>(problem.batch.size());
  }

 private:
  // Results that become codes wait in fp32.
  static int64_t ResultBytes(const Problem& problem) {
    return problem.out.dtype == kInt8 ? problem.size.rows * problem.size.columns * kWordBytes : 0;
  }
  static Problem InFloats(Problem problem, std::byte* room) {
    if (problem.out.dtype == kInt8) problem.out = {room, kFloat32, problem.size.columns, 1};
    return problem;
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto all = Lower<Problem>(call);
    ForEachCell(scratch, [&](int64_t product, const GemmPart& cell, std::byte* room) {
      const Problem one = all.At(product);
      const Problem floats = InFloats(one, scratch + results_at_ + product * ResultBytes(one));
      gemm_.Run(floats, cell, room);
      if (one.out.dtype == kInt8)
        RoundResults(settings_.isa, floats.out, one.out_scale, one.out_offset, cell, one.out);
    });
  }

  Description Describe(const Call& call) const override {
    const auto problem = Lower<Problem>(call);
    const GemmBlocking blocking = gemm_.BlockingOf(problem);
    Description description = DescribeGrid(problem.batch.size(), problem.size);
    description.plan.Add("blockColumns", blocking.columns).Add("blockDepth", blocking.depth);
    if (QuantizedGemm::LayoutOf(problem) == QuantizedGemm::Layout::kOther)
      description.notes.emplace_back("weights are expanded one at a time");
    return description;
  }

  QuantizedGemm gemm_;
  int64_t results_at_;
};

}  // namespace

std::string WhyNotQuantizedFewRows(const Call& call, const Settings& settings) {
  const int64_t most = QuantizedGemm::MostFewRows(settings);
  if (most == 0) return "switched off";
  const auto problem = Lower<QuantizedProductProblem>(call);
  if (problem.size.rows > most) return Concat("over ", most, " rows");
  return QuantizedGemm::LayoutOf(problem) != QuantizedGemm::Layout::kOther
             ? ""
             : "needs contiguous rows, or contiguous columns in groups of 32";
}

std::shared_ptr<Task> PlanQuantizedProduct(const Call& call, const Settings& settings,
                                           Device& /*device*/) {
  return std::make_shared<QuantizedTask>(call, settings, Lower<QuantizedProductProblem>(call));
}

}  // namespace opsnn::cpu
