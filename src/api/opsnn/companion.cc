#include "opsnn/companion.h"

#include "api/acl/bounds.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "api/handles.h"
#include "backend/cpu/holds.h"
#include "compile/capture.h"

using namespace opsnn;

void opsnnSetRecentErrMsg(const char* who, const char* message) {
  RememberFailure(who != nullptr ? who : "", message != nullptr ? message : "");
}

aclError opsnnCheckHostMemory(const char* argument, const void* address, size_t bytes) {
  return GuardRuntime(__func__, [&] {
    CheckBounds(Required(argument, "argument"), address, bytes, DeviceKind::kCpu);
  });
}

aclError opsnnHoldStream(aclrtStream stream, opsnnHold* hold) {
  return GuardRuntime(__func__, [&] {
    Required(hold, "hold");
    const auto state = FindLiveStream(stream);
    cpu::Holds* holds = cpu::HoldsOf(*state->queue);
    if (holds == nullptr) Fail(Fault::kUnsupported, "stream: only those of cpu can be held");
    const auto made = std::make_shared<cpu::Hold>();
    void* handle = HandleTable<cpu::Hold>::Get().Add(made);
    holds->Add(made);
    *hold = handle;
  });
}

aclError opsnnReleaseHold(opsnnHold hold, const char* failure) {
  return GuardRuntime(__func__, [&] {
    std::string text = failure != nullptr ? failure : "";
    HandleTable<cpu::Hold>::Get().Remove(hold, "hold")->Release(std::move(text));
  });
}

aclError opsnnSynchronizeStreamButHolds(aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    const auto state = FindLiveStream(stream);
    if (cpu::HoldsOf(*state->queue) == nullptr) state->queue->Synchronize();
  });
}

aclError opsnnSubmitHostWork(aclrtStream stream, const char* (*work)(void* argument),
                             void (*release)(void* argument), void* argument) {
  return GuardRuntime(__func__, [&] {
    const std::shared_ptr<void> owned(argument, Required(release, "release"));
    Required(work, "work");
    Recording::Submit(*FindStream(stream)->queue, [work, owned](Queue& queue) {
      queue.Synchronize();
      if (const char* failure = work(owned.get())) Fail(Fault::kInternal, failure);
    });
  });
}
