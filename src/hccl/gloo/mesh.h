// A mesh of Gloo's TCP pairs.
#pragma once

#include <gloo/transport/tcp/device.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "hccl/network.h"

namespace opsnn::hccl {

// Where one end of a pair listens, in a form that can be sent.
struct PairAddress {
  PairAddress() = default;
  explicit PairAddress(const gloo::transport::Address& address);
  std::vector<char> bytes() const;

  uint32_t size = 0;
  char data[gloo::transport::Address::kMaxByteSize] = {};
};

// Has a thread of its own. Its pairs listen on this address.
std::shared_ptr<gloo::transport::Device> MakeDevice(const sockaddr_storage& address);

// The pair will wait so long to be connected.
gloo::transport::Pair& MakePair(gloo::transport::Context& context, int peer,
                                std::chrono::milliseconds patience);

class GlooMesh final : public Mesh {
 public:
  GlooMesh(const sockaddr_storage& address, int rank, int size);
  ~GlooMesh() override;

  // Both ranks of a pair listen, and then connect with the other's address.
  PairAddress Listen(int peer, const Deadline& deadline);
  void Connect(int peer, const PairAddress& address);

  std::unique_ptr<Transfer> Send(int peer, uint64_t slot, ConstBytes bytes) override;
  std::unique_ptr<Transfer> Receive(int peer, uint64_t slot, Bytes bytes) override;
  void Cancel() override;
  void Close() override;

 private:
  class GlooTransfer;

  // Gloo does not wake a wait whose message was half across when its connection broke, nor can
  // another thread end one for good. So every wait is interrupted now and then, and looks about.
  void InterruptWaits();
  bool IsLost(int peer);

  std::shared_ptr<gloo::transport::Context> context_;
  std::atomic<bool> cancelled_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  // For each peer, a receive that nothing answers. It fails when the connection does.
  std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> sentinels_;
  std::vector<GlooTransfer*> waiting_;
  bool ending_ = false;
  std::thread interrupter_;
};

}  // namespace opsnn::hccl
