// A call that sim lacks or declines: a task of cpu, which takes its turn in sim's queue.
#pragma once

#include "backend/device.h"
#include "backend/sim/label.h"
#include "backend/sized_results.h"

namespace opsnn::sim {

class FallbackTask final : public Task, public SizedResults, public Labelled {
 public:
  // `lacked`: sim takes no call of this operator.
  FallbackTask(std::shared_ptr<Task> on_cpu, std::string reason, bool lacked,
               const Settings& settings)
      : on_cpu_(std::move(on_cpu)),
        reason_(std::move(reason)),
        lacked_(lacked),
        settings_(settings) {}

  uint64_t WorkspaceBytes() const override { return on_cpu_->WorkspaceBytes(); }
  void Run(const Call& call, void* workspace) override;
  double Flops(const Call& call) const override { return on_cpu_->Flops(call); }
  void Explain(const Call& call, Json& explanation) override;
  void Override(std::string_view field, int64_t value) override;

  const std::string& reason() const { return reason_; }
  bool lacked() const { return lacked_; }

 private:
  std::shared_ptr<Task> on_cpu_;
  std::string reason_;
  bool lacked_;
  const Settings& settings_;
};

}  // namespace opsnn::sim
