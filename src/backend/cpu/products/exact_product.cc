// Shares a batch of exact integer products among threads.
#include "backend/cpu/products/exact_gemm.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/products/task.h"

namespace opsnn::cpu {
namespace {

class ExactProductTask final : public ProductTask {
 public:
  ExactProductTask(const Call& call, const Settings& settings, const ExactProductProblem& problem)
      : ProductTask(call, settings), product_(settings, problem) {
    Share(PlanGemmGrid(problem.batch.size(), problem.size, kRowStep, kExactColumnStep,
                       4 * kLeastWork, team_),
          product_.scratch_bytes());
  }

  double Flops(const Call& call) const override {
    const auto problem = Lower<ExactProductProblem>(call);
    return problem.size.Flops() * static_cast<double>(problem.batch.size());
  }

 private:
  static constexpr int64_t kRowStep = 10;

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<ExactProductProblem>(call);
    ForEachCell(scratch, [&](int64_t product, const GemmPart& cell, std::byte* room) {
      product_.Run(problem.At(product), cell, room);
    });
  }

  Description Describe(const Call& call) const override {
    const auto problem = Lower<ExactProductProblem>(call);
    return DescribeGrid(problem.batch.size(), problem.size);
  }

  ExactProduct product_;
};

}  // namespace

std::shared_ptr<Task> PlanExactProduct(const Call& call, const Settings& settings,
                                       Device& /*device*/) {
  return std::make_shared<ExactProductTask>(call, settings, Lower<ExactProductProblem>(call));
}

}  // namespace opsnn::cpu
