// A plan for every call of one layout, and the plans that an operator keeps.
#pragma once

#include <optional>

#include "arguments.h"
#include "sized_results.h"

namespace opsnn::python {

class CallPlan {
 public:
  explicit CallPlan(const Binder& call, std::span<const int64_t> room = {})
      : layout_(call.layout().begin(), call.layout().end()),
        addresses_(call.addresses().begin(), call.addresses().end()) {
    const Arguments arguments(call, room);
    outputs_ = arguments.inferred();
    planned_ = PlanOperator(call.op().name.c_str(), arguments.all());
    Check(aclSetAclOpExecutorRepeatable(executor()));
    planned_.repeatable = true;
    is_brief_ = arguments.elements() <= kBriefElements;
    ForEachTensor(call, [&](int p, size_t index, size_t place) {
      if (call.is_sized_by_data(p)) sized_.emplace_back(executor(), p, index, addresses_[place]);
    });
  }

  aclOpExecutor* executor() const { return planned_.executor.get(); }
  bool Suits(const Binder& call) const {
    return std::ranges::equal(layout_, call.layout()) && context_ == CurrentContext() &&
           (is_brief_ || threads_ == ThreadCount());
  }

  nb::object Run(Binder& call) {
    call.Allocate(outputs_);
    if (!std::ranges::equal(addresses_, call.addresses())) SetAddresses(call);
    {
      std::optional<nb::gil_scoped_release> unlocked;
      if (!is_brief_) unlocked.emplace();
      RunPlanned(planned_);
    }
    for (const SizedResult& result : sized_) result.Trim(call);
    return call.Finish();
  }

 private:
  // So few take microseconds on one thread, and getting the GIL back can take milliseconds.
  static constexpr double kBriefElements = 1024;

  void SetAddresses(const Binder& call) {
    // The setter updates a descriptor as well. Kept for good; the GIL guards it.
    static constinit aclTensor* unused = nullptr;
    if (unused == nullptr) unused = DescribeNumber(ACL_FLOAT, nullptr).release();
    ForEachTensor(call, [&](int p, size_t index, size_t place) {
      void* const address = call.addresses()[place];
      if (std::exchange(addresses_[place], address) == address) return;
      const auto sized = std::ranges::find(sized_, p, &SizedResult::parameter);
      aclTensor* const descriptor = sized != sized_.end() ? sized->descriptor() : unused;
      Check(aclSetTensorAddr(executor(), index, descriptor, address));
    });
  }

  // Calls visit(parameter, the setter's index, place among the addresses).
  template <class Visit>
  static void ForEachTensor(const Binder& call, const Visit& visit) {
    size_t index = 0;
    for (int p = 0; p < std::ssize(call.op().parameters); ++p) {
      const Parameter& param = call.op().parameters[p];
      if (!param.is_tensor()) continue;
      for (size_t i = 0; i < call.count_of(p); ++i)
        visit(p, index + i, call.first_address_of(p) + i);
      index += param.is_list() ? call.count_of(p) : 1;  // An absent tensor keeps its index.
    }
  }

  std::vector<int64_t> layout_;
  std::vector<void*> addresses_;             // Those that the executor has.
  aclrtContext context_ = CurrentContext();  // No handle is ever used again.
  int32_t threads_ = ThreadCount();
  std::vector<WithoutData> outputs_;
  std::vector<SizedResult> sized_;
  Planned planned_;
  bool is_brief_;
};

// Through the C API, describing, inferring and planning take longer than a small call's whole run.
class PlanCache {
 public:
  nb::object Run(Binder& call) {
    uint64_t hash = 0;
    for (const int64_t word : call.layout()) hash = std::rotl(hash, 7) + word;
    std::unique_ptr<CallPlan>& place = plans_[hash * 0x9e3779b97f4a7c15 >> (64 - kPlaceBits)];
    // It is taken out, so that no other thread runs it meanwhile.
    std::unique_ptr<CallPlan> plan = std::move(place);
    if (plan == nullptr || !plan->Suits(call)) plan = std::make_unique<CallPlan>(call);
    nb::object results;
    try {
      results = plan->Run(call);
    } catch (const std::invalid_argument& refusal) {
      const std::vector<int64_t> room = RoomAskedFor(call, refusal.what());
      if (room.empty()) throw;
      results = CallPlan(call, room).Run(call);
    }
    place = std::move(plan);
    return results;
  }

 private:
  static constexpr int kPlaceBits = 5;

  std::array<std::unique_ptr<CallPlan>, 1 << kPlaceBits> plans_;
};

}  // namespace opsnn::python
