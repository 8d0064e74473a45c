// Messages between the ranks of a group. Each has an envelope that says which call it belongs to,
// so that ranks which disagree get an error. After any failure the group is closed for all its
// ranks.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "hccl/network.h"
#include "hccl/worker.h"

namespace opsnn::hccl {

// What the ranks must agree on in a call.
struct Signature {
  std::array<char, 20> function{};
  int32_t dtype = -1;  // These two are of a reduction.
  int32_t op = -1;
  int32_t root = -1;
  uint64_t bytes = 0;   // Of a call that goes in blocks, each with a total of its own.
  uint64_t number = 0;  // Of collectives so far.

  bool operator==(const Signature&) const = default;
};

// A piece of what a call passes between this rank and a peer, which is `total` bytes.
template <class Span>
struct Piece {
  int peer;
  Span bytes;
  uint64_t total;
};
using Outgoing = Piece<ConstBytes>;
using Incoming = Piece<Bytes>;

// Memory that is not cleared.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) : data_(new std::byte[size]), size_(size) {}
  Bytes bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<std::byte[]> data_;
  size_t size_ = 0;
};

class Communicator {
 public:
  Communicator(std::unique_ptr<Mesh> mesh, int rank, int size, TimeLimit limit);

  int rank() const { return rank_; }
  int size() const { return size_; }

  // One collective call, during which no other thread makes one.
  class Collective {
   public:
    Collective(Communicator& communicator, std::string_view function, Signature signature = {});
    int rank() const { return communicator_.rank_; }
    int size() const { return communicator_.size_; }

    // All at once, with at most one piece each way for a peer.
    void Exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives);
    // Kept from call to call.
    Bytes Scratch(size_t size);

   private:
    Communicator& communicator_;
    std::lock_guard<std::mutex> lock_;
    Signature signature_;
  };

  // Copies the bytes. It waits only while too many earlier ones have not been received.
  void Send(int peer, ConstBytes bytes);

  // Receives run in order on another thread, which then calls `done` with null or the failure.
  void Receive(int peer, Bytes bytes, std::function<void(const Failure*)> done);

  // The status of a send that failed after it had returned, until a call reports that.
  HcclResult UnreportedFailure();

  // Waits for the sends, and makes whatever else waits fail.
  void Leave();

 private:
  enum Lane { kCollectives, kMessages, kLanes };

  // A receive is always posted for a peer's next envelope, so that a send need not ask first.
  struct Inbox {
    Buffer envelope;
    std::unique_ptr<Transfer> next;
  };
  struct Parcel;

  void Exchange(Lane lane, const Signature& signature, std::span<const Outgoing> sends,
                std::span<const Incoming> receives);
  void Expect(Lane lane, int peer);
  void Open(Lane lane, const Signature& signature, const Incoming& piece, const Deadline& deadline);
  void Deliver(Parcel& parcel);
  void ReceiveFromSelf(Bytes bytes);

  void CheckSound();
  // Call while handling an exception. Closes the group, and returns the first failure that it had.
  Failure Break(bool reported);

  std::unique_ptr<Mesh> mesh_;
  int rank_;
  int size_;
  TimeLimit limit_;
  std::array<std::vector<Inbox>, kLanes> inboxes_;

  std::mutex collective_mutex_;  // Guards the next three, and the inboxes of collectives.
  uint64_t collectives_ = 0;
  std::vector<Buffer> outboxes_;
  Buffer scratch_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::optional<Failure> failure_;
  bool reported_ = false;
  bool left_ = false;
  size_t undelivered_bytes_ = 0;
  std::deque<Buffer> to_self_;

  Worker sender_;
  Worker receiver_;
};

}  // namespace opsnn::hccl
