#include "hccl/gloo/mesh.h"

#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace opsnn::hccl {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSentinelSlot = UINT64_MAX;
constexpr auto kBetweenInterruptions = 100ms;
constexpr auto kUntilInterrupted = 100h;

// The meshes of a process share a thread.
std::shared_ptr<gloo::transport::Device> SharedDevice(const sockaddr_storage& address) {
  struct Latest {
    std::mutex mutex;
    std::weak_ptr<gloo::transport::Device> device;
    sockaddr_storage address;
    pid_t process;
  };
  static auto* const latest = new Latest();
  const std::lock_guard lock(latest->mutex);
  if (latest->process == getpid() && std::memcmp(&latest->address, &address, sizeof address) == 0) {
    if (auto device = latest->device.lock()) return device;
  }
  auto device = MakeDevice(address);
  latest->device = device;
  latest->address = address;
  latest->process = getpid();
  return device;
}

}  // namespace

PairAddress::PairAddress(const gloo::transport::Address& address) {
  const std::vector<char> whole = address.bytes();
  size = whole.size();
  std::copy(whole.begin(), whole.end(), data);
}

std::vector<char> PairAddress::bytes() const {
  return {data, data + std::min<size_t>(size, sizeof data)};
}

std::shared_ptr<gloo::transport::Device> MakeDevice(const sockaddr_storage& address) {
  gloo::transport::tcp::attr attributes;
  attributes.ai_family = address.ss_family;
  attributes.ai_socktype = SOCK_STREAM | SOCK_CLOEXEC;
  attributes.ai_protocol = 0;
  attributes.ai_addr = address;
  attributes.ai_addrlen = address.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return std::make_shared<gloo::transport::tcp::Device>(attributes);
}

gloo::transport::Pair& MakePair(gloo::transport::Context& context, int peer,
                                std::chrono::milliseconds patience) {
  context.setTimeout(std::max(patience / 5, 10ms));  // A connection gets five times as long.
  return *context.createPair(peer);
}

class GlooMesh::GlooTransfer final : public Transfer {
 public:
  // A lost peer is left for Wait to report: it may have left because it needs nothing more.
  GlooTransfer(GlooMesh& mesh, int peer, uint64_t slot, ConstBytes bytes, bool sends)
      : mesh_(mesh),
        peer_(peer),
        sends_(sends),
        buffer_(mesh.context_->createUnboundBuffer(const_cast<std::byte*>(bytes.data()),
                                                   bytes.size())) {
    try {
      sends ? buffer_->send(peer, slot) : buffer_->recv(peer, slot);
    } catch (const std::exception&) {
      lost_ = true;
    }
  }

  void Wait(const Deadline& deadline) override {
    // A peer that closes after its last message is not lost, so look once more after it has closed.
    for (bool closed = false; !lost_; closed = mesh_.IsLost(peer_)) {
      if (mesh_.cancelled_) throw Failure(HCCL_E_LOST_RANK, "the communicator has been destroyed");
      if (WaitUntilInterrupted()) return;
      lost_ |= closed;
      if (!lost_ && deadline.Passed()) {
        throw Failure(HCCL_E_TIMED_OUT, "rank ", peer_, " did not answer within ",
                      deadline.description());
      }
    }
    throw Failure(HCCL_E_LOST_RANK, "lost the connection to rank ", peer_,
                  ", which has ended or failed");
  }

  void Interrupt() { sends_ ? buffer_->abortWaitSend() : buffer_->abortWaitRecv(); }

 private:
  bool WaitUntilInterrupted() {
    std::unique_lock lock(mesh_.mutex_);
    mesh_.waiting_.push_back(this);
    lock.unlock();
    bool complete = false;
    try {
      complete = sends_ ? buffer_->waitSend(nullptr, kUntilInterrupted)
                        : buffer_->waitRecv(nullptr, kUntilInterrupted);
    } catch (const std::exception&) {
      lost_ = true;
    }
    lock.lock();
    std::erase(mesh_.waiting_, this);
    return complete;
  }

  GlooMesh& mesh_;
  int peer_;
  bool sends_;
  bool lost_ = false;
  std::unique_ptr<gloo::transport::UnboundBuffer> buffer_;
};

GlooMesh::GlooMesh(const sockaddr_storage& address, int rank, int size)
    : context_(SharedDevice(address)->createContext(rank, size)),
      sentinels_(size),
      interrupter_([this] { InterruptWaits(); }) {}

GlooMesh::~GlooMesh() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  changed_.notify_all();
  interrupter_.join();
}

PairAddress GlooMesh::Listen(int peer, const Deadline& deadline) {
  // The peer is known to be there by now.
  const auto patience = std::clamp<std::chrono::milliseconds>(deadline.Left(), 1s, 60s);
  return PairAddress(MakePair(*context_, peer, patience).address());
}

void GlooMesh::Connect(int peer, const PairAddress& address) {
  try {
    context_->getPair(peer)->connect(address.bytes());
  } catch (const std::exception& error) {
    throw Failure(HCCL_E_LOST_RANK, "could not connect to rank ", peer, ": ", error.what());
  }
  auto sentinel = context_->createUnboundBuffer(nullptr, 0);
  try {
    sentinel->recv(peer, kSentinelSlot);
  } catch (const std::exception&) {
    return;  // It has left already.
  }
  const std::lock_guard lock(mutex_);
  sentinels_[peer] = std::move(sentinel);
}

std::unique_ptr<Transfer> GlooMesh::Send(int peer, uint64_t slot, ConstBytes bytes) {
  return std::make_unique<GlooTransfer>(*this, peer, slot, bytes, true);
}

std::unique_ptr<Transfer> GlooMesh::Receive(int peer, uint64_t slot, Bytes bytes) {
  return std::make_unique<GlooTransfer>(*this, peer, slot, bytes, false);
}

void GlooMesh::Cancel() {
  cancelled_ = true;
  changed_.notify_all();
}

void GlooMesh::Close() {
  Cancel();
  for (int peer = 0; peer < context_->size; ++peer) {
    if (const auto& pair = context_->getPair(peer)) pair->close();
  }
}

void GlooMesh::InterruptWaits() {
  std::unique_lock lock(mutex_);
  while (!ending_) {
    changed_.wait_for(lock, kBetweenInterruptions);
    for (GlooTransfer* transfer : waiting_) transfer->Interrupt();
  }
}

bool GlooMesh::IsLost(int peer) {
  const std::lock_guard lock(mutex_);
  if (sentinels_[peer] == nullptr) return true;
  try {
    sentinels_[peer]->abortWaitRecv();
    sentinels_[peer]->waitRecv(nullptr, kUntilInterrupted);
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

}  // namespace opsnn::hccl
