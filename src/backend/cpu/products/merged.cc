#include "backend/cpu/products/merged.h"

#include "backend/cpu/products/kernels.h"
#include "graph/graph.h"

namespace opsnn::cpu {
namespace {

constexpr AnyLowering kMergedLowering{kMergedEngine};
constexpr auto kParams = Params(Input("inputs", "what the products read").List().SafeIfSame(),
                                Output("outputs", "what they write").List());
constexpr int kInputs = 0, kOutputs = 1;

struct MergedOperator : Operator {
  std::vector<MergedMember> members;
};

class MergedTask final : public CpuTask {
 public:
  MergedTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), products_(team_) {
    for (const auto& [product, follows] : static_cast<const MergedOperator*>(call.op)->members) {
      calls_.push_back(product.call);
      const TeamProduct& plan = *plans_.emplace_back(PlanMember(product.call, settings));
      products_.Add(plan, follows);
      const double flops = plan.FlopsOf(product.call);
      flops_ += flops;
      if (follows || flops <= most_flops_) continue;
      most_flops_ = flops;
      largest_split_ = plan.layout().units.split();
    }
    scratch_bytes_ = products_.scratch_bytes();
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const TensorView* next[] = {call.tensors_of(kInputs).data(), call.tensors_of(kOutputs).data()};
    for (Call& member : calls_) {
      ForEachTensor(member, [&](TensorView& view, bool /*reads*/, bool writes) {
        view.base = next[writes ? kOutputs : kInputs]++->base;
      });
    }
    products_.Run(calls_, scratch, settings_);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = largest_split_};
    description.plan.Add("products", calls_.size());
    description.notes.emplace_back("each product has its own split, and this is the largest one's");
    return description;
  }

  std::vector<Call> calls_;  // With the addresses of the latest run.
  std::vector<std::shared_ptr<TeamProduct>> plans_;
  ProductTeam products_;
  double flops_ = 0, most_flops_ = -1;
  EvenSplit largest_split_;
};

}  // namespace

FusedCall Merge(std::vector<MergedMember> members) {
  std::vector<TensorView> lists[2];
  for (const MergedMember& member : members) {
    ForEachTensor(member.product.call, [&](const TensorView& view, bool /*reads*/, bool writes) {
      lists[writes ? kOutputs : kInputs].push_back(view);
    });
  }
  const auto op = std::make_shared<MergedOperator>(MergedOperator{
      {{.name = "Products", .prefix = "opsnn", .dtypes = kReals}, kParams, ParamSorts(kParams)},
      std::move(members)});
  op->infer = [](Call& /*call*/, Outputs /*outputs*/) {};
  op->lowering = &kMergedLowering;
  constexpr ParamMask kBoth = BitOf(kInputs) | BitOf(kOutputs);
  Call call{op.get(), kBoth, kBoth, kBoth, BitOf(kOutputs)};
  for (const int p : {kInputs, kOutputs}) {
    call.arguments[p] = {call.tensors.size(), lists[p].size()};
    call.tensors.insert(call.tensors.end(), lists[p].begin(), lists[p].end());
  }
  return {op, std::move(call)};
}

std::shared_ptr<Task> PlanMergedProducts(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<MergedTask>(call, settings, device);
}

}  // namespace opsnn::cpu
