#include "backend/cpu/holds.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "core/fork.h"

namespace opsnn::cpu {
namespace {

double HostMilliseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(now).count();
}

// Reached once the holds that came before it are released, which are usually none.
class HostMarker final : public Marker {
 public:
  explicit HostMarker(std::vector<std::shared_ptr<Hold>> holds) : holds_(std::move(holds)) {}

  bool Reached() override {
    return std::all_of(holds_.begin(), holds_.end(), [](auto& hold) { return hold->Released(); });
  }
  void Wait() override {
    for (const auto& hold : holds_) hold->Finish();
    for (const auto& hold : holds_) hold->Wait();
  }
  double Milliseconds() const override {
    double time = made_at_;
    for (const auto& hold : holds_) time = std::max(time, hold->Finish());
    return time;
  }

 private:
  std::vector<std::shared_ptr<Hold>> holds_;
  double made_at_ = HostMilliseconds();
};

}  // namespace

Hold::Hold() : released_at_(promise_.get_future()), process_(getpid()) {}

void Hold::Release(std::string failure) {
  failure_ = std::move(failure);
  unreported_ = !failure_.empty();
  promise_.set_value(HostMilliseconds());
}

// A forked child lacks the thread that would release it.
bool Hold::Released() const {
  return released_at_.wait_for(std::chrono::seconds(0)) == std::future_status::ready ||
         process_ != getpid();
}

double Hold::Finish() const { return process_ == getpid() ? released_at_.get() : 0; }

void Hold::Wait() {
  Finish();
  if (unreported_.exchange(false)) Fail(Fault::kInternal, failure_);
}

void Holds::Add(std::shared_ptr<Hold> hold) {
  const std::lock_guard lock(TableMutex());
  std::erase_if(holds_, [](const auto& earlier) { return earlier->Over(); });
  holds_.push_back(std::move(hold));
  any_ = true;
}

std::vector<std::shared_ptr<Hold>> Holds::Current() {
  if (!any_) return {};
  const std::lock_guard lock(TableMutex());
  std::erase_if(holds_, [](const auto& hold) { return hold->Over(); });
  any_ = !holds_.empty();
  return holds_;
}

void Holds::Finish() {
  for (const auto& hold : Current()) hold->Finish();
}

std::shared_ptr<Marker> Holds::Mark() { return std::make_shared<HostMarker>(Current()); }

}  // namespace opsnn::cpu
