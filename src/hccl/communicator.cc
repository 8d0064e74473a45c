#include "hccl/communicator.h"

#include <algorithm>
#include <cstring>

namespace opsnn::hccl {
namespace {

// An envelope is a header and, if it is this short, the piece itself.
struct Header {
  Signature signature;
  uint64_t total;
};
constexpr size_t kMostEnclosed = size_t{64} << 10;
constexpr size_t kEnvelopeBytes = sizeof(Header) + kMostEnclosed;
constexpr size_t kMostUndelivered = size_t{1} << 30;

bool IsEnclosed(ConstBytes piece) { return piece.size() <= kMostEnclosed; }

// Envelopes use their lane's number. A longer piece can meet only a receive of its own length.
uint64_t SlotOf(int lane, ConstBytes piece) { return piece.size() * 2 + lane; }

ConstBytes Seal(Bytes envelope, const Header& header, ConstBytes contents) {
  std::memcpy(envelope.data(), &header, sizeof header);
  std::copy(contents.begin(), contents.end(), envelope.begin() + sizeof header);
  return envelope.first(sizeof header + contents.size());
}

std::string Describe(const Header& header) {
  const Signature& call = header.signature;
  const std::string_view function(call.function.data(),
                                  strnlen(call.function.data(), call.function.size()));
  std::string text = Concat(std::max(header.total, call.bytes), " bytes");
  if (call.number > 0) text += Concat(" in collective ", call.number, ", ", function);
  if (call.op >= 0) text += Concat(" with dataType ", call.dtype, " and op ", call.op);
  if (call.root >= 0) text += Concat(" with root ", call.root);
  return text;
}

void CheckAgreement(int peer, const Header& sent, const Header& expected) {
  if (sent.signature == expected.signature && sent.total == expected.total) return;
  throw Failure(HCCL_E_MISMATCH, "the ranks disagree: rank ", peer, " sent ", Describe(sent),
                ", and this rank expected ", Describe(expected));
}

}  // namespace

struct Communicator::Parcel {
  Buffer buffer;
  std::array<std::unique_ptr<Transfer>, 2> transfers;
};

Communicator::Communicator(std::unique_ptr<Mesh> mesh, int rank, int size, TimeLimit limit)
    : mesh_(std::move(mesh)), rank_(rank), size_(size), limit_(std::move(limit)), outboxes_(size) {
  for (auto& lane : inboxes_) lane.resize(size);
  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank) continue;
    outboxes_[peer] = Buffer(kEnvelopeBytes);
    for (const Lane lane : {kCollectives, kMessages}) {
      inboxes_[lane][peer].envelope = Buffer(kEnvelopeBytes);
      Expect(lane, peer);
    }
  }
}

void Communicator::Expect(Lane lane, int peer) {
  Inbox& inbox = inboxes_[lane][peer];
  inbox.next = mesh_->Receive(peer, lane, inbox.envelope.bytes());
}

void Communicator::Open(Lane lane, const Signature& signature, const Incoming& piece,
                        const Deadline& deadline) {
  const Inbox& inbox = inboxes_[lane][piece.peer];
  inbox.next->Wait(deadline);
  const std::byte* envelope = inbox.envelope.bytes().data();
  Header header;
  std::memcpy(&header, envelope, sizeof header);
  CheckAgreement(piece.peer, header, {signature, piece.total});
  if (IsEnclosed(piece.bytes)) {
    std::copy_n(envelope + sizeof header, piece.bytes.size(), piece.bytes.begin());
  }
}

void Communicator::Exchange(Lane lane, const Signature& signature, std::span<const Outgoing> sends,
                            std::span<const Incoming> receives) {
  const Deadline deadline(limit_);
  std::vector<std::unique_ptr<Transfer>> transfers;
  try {
    for (const auto& [peer, bytes, total] : receives) {
      if (!IsEnclosed(bytes)) transfers.push_back(mesh_->Receive(peer, SlotOf(lane, bytes), bytes));
    }
    for (const auto& [peer, bytes, total] : sends) {
      const ConstBytes envelope = Seal(outboxes_[peer].bytes(), {signature, total},
                                       IsEnclosed(bytes) ? bytes : ConstBytes());
      transfers.push_back(mesh_->Send(peer, lane, envelope));
      if (!IsEnclosed(bytes)) transfers.push_back(mesh_->Send(peer, SlotOf(lane, bytes), bytes));
    }
    for (const Incoming& piece : receives) Open(lane, signature, piece, deadline);
    for (const auto& transfer : transfers) transfer->Wait(deadline);
    // No sooner: a word to a peer that has finished and left would reset its connection.
    for (const Incoming& piece : receives) Expect(lane, piece.peer);
  } catch (...) {
    throw Break(true);
  }
}

Communicator::Collective::Collective(Communicator& communicator, std::string_view function,
                                     Signature signature)
    : communicator_(communicator), lock_(communicator.collective_mutex_), signature_(signature) {
  communicator.CheckSound();
  function.copy(signature_.function.data(), signature_.function.size());
  signature_.number = ++communicator.collectives_;
}

void Communicator::Collective::Exchange(std::span<const Outgoing> sends,
                                        std::span<const Incoming> receives) {
  communicator_.Exchange(kCollectives, signature_, sends, receives);
}

Bytes Communicator::Collective::Scratch(size_t size) {
  Buffer& scratch = communicator_.scratch_;
  if (scratch.bytes().size() < size) scratch = Buffer(size);
  return scratch.bytes().first(size);
}

void Communicator::Send(int peer, ConstBytes bytes) {
  CheckSound();
  const auto parcel = std::make_shared<Parcel>(Parcel{Buffer(sizeof(Header) + bytes.size())});
  const ConstBytes whole = Seal(parcel->buffer.bytes(), {{}, bytes.size()}, bytes);
  try {
    std::unique_lock lock(mutex_);
    if (peer == rank_) {
      to_self_.push_back(std::move(parcel->buffer));
      changed_.notify_all();
      return;
    }
    changed_.wait(lock, [&] { return undelivered_bytes_ < kMostUndelivered; });
    const bool enclosed = IsEnclosed(bytes);
    parcel->transfers[0] =
        mesh_->Send(peer, kMessages, enclosed ? whole : whole.first(sizeof(Header)));
    if (!enclosed) {
      parcel->transfers[1] = mesh_->Send(peer, SlotOf(kMessages, bytes), whole.last(bytes.size()));
    }
    sender_.Add([this, parcel] { Deliver(*parcel); });
    undelivered_bytes_ += whole.size();
  } catch (...) {
    throw Break(true);
  }
}

void Communicator::Deliver(Parcel& parcel) {
  try {
    const Deadline deadline(limit_);
    for (const auto& transfer : parcel.transfers) {
      if (transfer != nullptr) transfer->Wait(deadline);
    }
  } catch (...) {
    Break(false);
  }
  const std::lock_guard lock(mutex_);
  undelivered_bytes_ -= parcel.buffer.bytes().size();
  changed_.notify_all();
}

void Communicator::Receive(int peer, Bytes bytes, std::function<void(const Failure*)> done) {
  CheckSound();
  receiver_.Add([this, peer, bytes, done = std::move(done)] {
    try {
      CheckSound();
      if (peer == rank_) {
        ReceiveFromSelf(bytes);
      } else {
        const Incoming piece = {peer, bytes, bytes.size()};
        Exchange(kMessages, {}, {}, {&piece, 1});
      }
    } catch (...) {
      const Failure failure = Break(true);
      return done(&failure);
    }
    done(nullptr);
  });
}

void Communicator::ReceiveFromSelf(Bytes bytes) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, limit_.length, [&] { return !to_self_.empty() || left_ || failure_; });
  if (to_self_.empty()) {
    throw Failure(HCCL_E_TIMED_OUT, "this rank sent itself nothing within ", limit_.description);
  }
  const ConstBytes sent = to_self_.front().bytes().subspan(sizeof(Header));
  CheckAgreement(rank_, {{}, sent.size()}, {{}, bytes.size()});
  std::copy(sent.begin(), sent.end(), bytes.begin());
  to_self_.pop_front();
}

void Communicator::CheckSound() {
  const std::lock_guard lock(mutex_);
  if (!failure_) return;
  reported_ = true;
  throw Failure(failure_->status(), "the communicator failed earlier: ", failure_->what());
}

Failure Communicator::Break(bool reported) {
  std::unique_lock lock(mutex_);
  try {
    throw;
  } catch (const Failure& failure) {
    if (!failure_) failure_ = failure;
  } catch (const std::exception& error) {
    if (!failure_) failure_.emplace(HCCL_E_INTERNAL, error.what());
  }
  reported_ |= reported;
  Failure first = *failure_;
  changed_.notify_all();
  lock.unlock();
  mesh_->Close();
  return first;
}

HcclResult Communicator::UnreportedFailure() {
  const std::lock_guard lock(mutex_);
  return failure_ && !reported_ ? failure_->status() : HCCL_SUCCESS;
}

void Communicator::Leave() {
  sender_.Finish();
  {
    const std::lock_guard lock(mutex_);
    left_ = true;
    changed_.notify_all();
  }
  mesh_->Cancel();
  receiver_.Finish();
  if (UnreportedFailure() != HCCL_SUCCESS) CheckSound();
}

}  // namespace opsnn::hccl
