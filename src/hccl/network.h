// What the collectives need of Gloo. The folder gloo/ supplies it, as a module of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "hccl/failure.h"

namespace opsnn::hccl {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

// A message on its way. Its memory is in use until this is destroyed, which its mesh must outlive.
class Transfer {
 public:
  virtual ~Transfer() = default;
  // Call once. Throws a Failure if the peer is lost or late.
  virtual void Wait(const Deadline& deadline) = 0;
};

// A connection to every other rank, for any threads. Messages of one peer and slot arrive in order.
// One may be shorter than the memory that receives it, and must not be longer.
class Mesh {
 public:
  virtual ~Mesh() = default;
  virtual std::unique_ptr<Transfer> Send(int peer, uint64_t slot, ConstBytes bytes) = 0;
  virtual std::unique_ptr<Transfer> Receive(int peer, uint64_t slot, Bytes bytes) = 0;
  // Makes this rank's waits fail.
  virtual void Cancel() = 0;
  // Makes the other ranks' fail too. What is under way may be lost.
  virtual void Close() = 0;
};

class Network {
 public:
  virtual void Invite(HcclRootInfo& root_info) = 0;
  virtual std::unique_ptr<Mesh> Join(const HcclRootInfo& root_info, int rank, int size,
                                     const Deadline& deadline) = 0;

 protected:
  ~Network() = default;
};

// Loads the module on first use. Fails with what to install.
Network& TheNetwork();

}  // namespace opsnn::hccl

// The module's one function.
extern "C" opsnn::hccl::Network* opsnnGlooNetwork();
