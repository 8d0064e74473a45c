// Sends and receives. A stream of the device cpu finishes its work at submission, so neither may
// wait for its peer there: two ranks that both sent first, or both received first, would deadlock.
#include <algorithm>
#include <future>
#include <list>
#include <utility>

#include "acl/acl_rt.h"
#include "hccl/collectives.h"
#include "hccl/entry.h"
#include "opsnn/companion.h"

namespace opsnn::hccl {
namespace {

struct Message {
  std::shared_ptr<Communicator> communicator;
  int peer;
  Bytes bytes;
  aclrtStream stream;
};

// The memory that receives have yet to fill.
class Unfilled {
 public:
  using Entry = std::list<Bytes>::iterator;

  static Unfilled& Get() {
    static auto* const unfilled = new Unfilled;
    return *unfilled;
  }

  Entry Add(Bytes bytes) {
    const std::lock_guard lock(mutex_);
    return list_.insert(list_.end(), bytes);
  }
  void Remove(Entry entry) {
    const std::lock_guard lock(mutex_);
    list_.erase(entry);
  }
  bool Overlaps(Bytes bytes) {
    const std::lock_guard lock(mutex_);
    return std::any_of(list_.begin(), list_.end(), [&](Bytes b) { return Overlap(b, bytes); });
  }

 private:
  std::mutex mutex_;
  std::list<Bytes> list_;
};

thread_local int open_groups = 0;
thread_local std::vector<Message> grouped_receives;

Message CheckMessage(HcclComm comm, aclrtStream stream, const char* buffer_name, const void* buffer,
                     uint64_t count, HcclDataType dtype, const char* peer_name, uint32_t peer) {
  const auto communicator = FindCommunicator(comm);
  return {communicator, CheckRank(*communicator, peer, peer_name),
          CheckBuffer(buffer_name, buffer, SizeOf(dtype, "dataType"), count), stream};
}

void AwaitTurn(const Message& message) {
  CheckRuntime(Unfilled::Get().Overlaps(message.bytes)
                   ? aclrtSynchronizeStream(message.stream)
                   : opsnnSynchronizeStreamButHolds(message.stream));
}

void SendMessage(const Message& message) {
  const auto send = [message] { message.communicator->Send(message.peer, message.bytes); };
  if (IsBeingCaptured(message.stream)) return Capture("HcclSend", message.stream, send);
  AwaitTurn(message);
  send();
}

void ReceiveAndWait(const Message& message) {
  const auto failed = std::make_shared<std::promise<std::optional<Failure>>>();
  auto outcome = failed->get_future();
  message.communicator->Receive(message.peer, message.bytes, [failed](const Failure* failure) {
    failed->set_value(failure != nullptr ? std::optional(*failure) : std::nullopt);
  });
  if (const auto failure = outcome.get()) throw Failure(*failure);
}

void ReceiveMessage(const Message& message) {
  if (open_groups > 0) return grouped_receives.push_back(message);
  if (IsBeingCaptured(message.stream)) {
    return Capture("HcclRecv", message.stream, [message] { ReceiveAndWait(message); });
  }
  AwaitTurn(message);
  const auto entry = Unfilled::Get().Add(message.bytes);
  opsnnHold hold = nullptr;
  if (opsnnHoldStream(message.stream, &hold) != ACL_SUCCESS) {
    Unfilled::Get().Remove(entry);
    return ReceiveAndWait(message);
  }
  const auto finish = [entry, hold](const Failure* failure) {
    Unfilled::Get().Remove(entry);
    opsnnReleaseHold(hold, failure ? Concat("HcclRecv: ", failure->what()).c_str() : nullptr);
  };
  try {
    message.communicator->Receive(message.peer, message.bytes, finish);
  } catch (...) {
    finish(nullptr);
    throw;
  }
}

}  // namespace

extern "C" {

HcclResult HcclSend(const void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank,
                    HcclComm comm, aclrtStream stream) {
  return Guard(__func__, [&] {
    SendMessage(
        CheckMessage(comm, stream, "sendBuf", sendBuf, count, dataType, "destRank", destRank));
  });
}

HcclResult HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank,
                    HcclComm comm, aclrtStream stream) {
  return Guard(__func__, [&] {
    ReceiveMessage(
        CheckMessage(comm, stream, "recvBuf", recvBuf, count, dataType, "srcRank", srcRank));
  });
}

HcclResult HcclBatchSendRecv(const HcclSendRecvItem* items, uint32_t count, HcclComm comm,
                             aclrtStream stream) {
  return Guard(__func__, [&] {
    std::vector<Message> sends;
    std::vector<Message> receives;
    for (const auto& item : std::span(count > 0 ? Required(items, "items") : items, count)) {
      if (item.type != HCCL_SEND && item.type != HCCL_RECV) {
        Refuse("type: expected HCCL_SEND or HCCL_RECV, given ", static_cast<int>(item.type));
      }
      (item.type == HCCL_SEND ? sends : receives)
          .push_back(CheckMessage(comm, stream, "buf", item.buf, item.count, item.dataType,
                                  "remoteRank", item.remoteRank));
    }
    for (const Message& message : sends) SendMessage(message);
    for (const Message& message : receives) ReceiveMessage(message);
  });
}

HcclResult HcclGroupStart() {
  ++open_groups;
  return HCCL_SUCCESS;
}

HcclResult HcclGroupEnd() {
  return Guard(__func__, [&] {
    if (open_groups == 0) Refuse("expected a call of HcclGroupStart first");
    if (--open_groups > 0) return;
    for (const Message& message : std::exchange(grouped_receives, {})) ReceiveMessage(message);
  });
}

}  // extern "C"
}  // namespace opsnn::hccl
