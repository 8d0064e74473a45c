// Work on a stream that the host does: functions, and signals in device memory.
#include "api/acl/bounds.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "compile/capture.h"

using namespace opsnn;

namespace {

// Calls use(device, word) once the stream's earlier work is done.
template <class Use>
void SubmitUseOfWord(void* word, aclrtStream stream, const Use& use) {
  const auto state = FindStream(stream);
  CheckBounds("word", Required(word, "word"), sizeof(uint64_t), state->device.kind());
  Recording::Submit(*state->queue,
                    [use, word, device = &state->device, kept = ShareBlock(word)](Queue& queue) {
                      queue.Finish();
                      use(*device, static_cast<std::byte*>(word));
                    });
}

}  // namespace

aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc function, void* argument) {
  return GuardRuntime(__func__, [&] {
    Required(function, "function");
    Recording::Submit(*FindStream(stream)->queue, [function, argument](Queue& queue) {
      queue.Finish();
      function(argument);
    });
  });
}

aclError aclrtValueWrite(void* word, uint64_t value, uint32_t flags, aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    if (flags != 0) Refuse("flags: expected 0, given ", flags);
    SubmitUseOfWord(word, stream, [value](Device& device, std::byte* to) {
      device.Copy({to, reinterpret_cast<const std::byte*>(&value), sizeof value});
    });
  });
}

aclError aclrtValueWait(void* word, uint64_t value, uint32_t flags, aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    if (flags != ACL_STREAM_WAIT_VALUE_EQ) {
      Refuse("flags: expected ACL_STREAM_WAIT_VALUE_EQ, given ", flags);
    }
    SubmitUseOfWord(word, stream, [value](Device& device, const std::byte* from) {
      uint64_t found = 0;
      device.Copy({reinterpret_cast<std::byte*>(&found), from, sizeof found});
      if (found == value) return;
      Refuse("word: expected ", value, ", given ", found,
             ". Streams do not block here: record an external event, or update a graph, before "
             "the wait or the replay and not after it");
    });
  });
}
