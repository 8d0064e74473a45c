// From a root info to a mesh, over Gloo's pairs alone.
//
// A pair takes one connection, and the root info is made before the number of ranks is known. So it
// names a door: a port on which rank 0 opens one pair after another. A rank that gets in trades
// addresses with rank 0, and one that does not knocks again. When all are connected to rank 0, it
// passes on the addresses with which they connect to each other.
#include <gloo/transport/tcp/address.h>
#include <netinet/in.h>
#include <sys/random.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "core/error.h"
#include "hccl/gloo/interface.h"
#include "hccl/gloo/mesh.h"

namespace opsnn::hccl {
namespace {

using namespace std::chrono_literals;
using gloo::transport::tcp::Address;
using std::chrono::milliseconds;

constexpr uint64_t kFormat = 0x316c'6e6e'7370'6f00;
constexpr uint64_t kJoiningSlot = 2;  // A communicator's are lower, or far higher.
constexpr auto kGreetingTime = 1s;    // For so long, a silent stranger keeps the door.
constexpr std::string_view kNameTheInterface =
    "set HCCL_SOCKET_IFNAME, on every rank, to the network interface that joins the machines";

struct Invitation {
  uint64_t format;
  uint64_t token;
  HostId host;
  bool is_loopback;
  PairAddress door;
};
static_assert(sizeof(Invitation) <= sizeof(HcclRootInfo));

struct Greeting {
  uint64_t token;
  int rank;
  int size;
  PairAddress address;
};

struct Answer {
  PairAddress address;
  std::array<char, 128> refusal;
};

// One connection through the door. Of a pair's two ends, that with the higher address calls the
// other, so both are told that the guest has the highest there is.
class Doorway {
 public:
  enum Side { kHost, kGuest };

  Doorway(Side side, const sockaddr_storage& address, milliseconds patience)
      : context_(MakeDevice(address)->createContext(side, 2)),
        peer_(1 - side),
        pair_(MakePair(*context_, peer_, patience)),
        address_(static_cast<const Address&>(pair_.address())) {}

  const Address& address() const { return address_; }

  void AwaitGuest() { pair_.connect(Highest().bytes()); }

  void Knock(const PairAddress& door) {
    const_cast<Address&>(static_cast<const Address&>(pair_.address())) = Highest();
    pair_.connect(door.bytes());
  }

  template <class T>
  void Say(T words, milliseconds patience) {
    const auto buffer = context_->createUnboundBuffer(&words, sizeof words);
    buffer->send(peer_, kJoiningSlot);
    buffer->waitSend(nullptr, patience);
  }

  template <class T>
  T Hear(milliseconds patience) {
    T words{};
    const auto buffer = context_->createUnboundBuffer(&words, sizeof words);
    buffer->recv(peer_, kJoiningSlot);
    buffer->waitRecv(nullptr, patience);
    return words;
  }

 private:
  Address Highest() const {
    sockaddr_storage highest;
    std::memset(&highest, 0xff, sizeof highest);
    highest.ss_family = address_.getSockaddr().ss_family;
    return Address(highest);
  }

  std::shared_ptr<gloo::transport::Context> context_;
  int peer_;
  gloo::transport::Pair& pair_;
  Address address_;
};

std::string RefusalOf(const Greeting& guest, const std::vector<bool>& joined) {
  const auto size = static_cast<int>(joined.size());
  if (guest.size != size) {
    return Concat("rank 0 has ", size, " ranks, and rank ", guest.rank, " has ", guest.size);
  }
  if (guest.rank < 0 || guest.rank >= size || joined[guest.rank]) {
    return Concat("two processes are rank ", guest.rank);
  }
  return "";
}

// Throws a Failure if the group cannot be made, and Gloo's exceptions if only this guest failed.
void AdmitOne(Doorway& door, uint64_t token, std::vector<bool>& joined, GlooMesh& mesh,
              const Deadline& deadline) {
  door.AwaitGuest();
  const auto guest = door.Hear<Greeting>(kGreetingTime);
  const std::string refusal =
      guest.token == token ? RefusalOf(guest, joined) : "the root info is out of date";
  Answer answer{};
  refusal.copy(answer.refusal.data(), answer.refusal.size() - 1);
  if (refusal.empty()) answer.address = mesh.Listen(guest.rank, deadline);
  door.Say(answer, kGreetingTime);
  if (guest.token != token) return;
  if (!refusal.empty()) throw Failure(HCCL_E_MISMATCH, refusal);
  mesh.Connect(guest.rank, guest.address);
  joined[guest.rank] = true;
}

void AdmitAll(std::unique_ptr<Doorway> door, const Invitation& invitation, int size, GlooMesh& mesh,
              const Deadline& deadline) {
  const sockaddr_storage address = door->address().getSockaddr();
  std::vector<bool> joined(size);
  joined[0] = true;
  while (true) {
    const auto absent = std::find(joined.begin(), joined.end(), false) - joined.begin();
    if (absent == size) return;
    if (deadline.Passed()) {
      throw Failure(
          HCCL_E_TIMED_OUT, "rank ", absent, " did not join within ", deadline.description(),
          invitation.is_loopback ? Concat(". If it is on another machine, ", kNameTheInterface)
                                 : "");
    }
    try {
      if (!door) door = std::make_unique<Doorway>(Doorway::kHost, address, deadline.Left());
      AdmitOne(*door, invitation.token, joined, mesh, deadline);
    } catch (const Failure&) {
      throw;
    } catch (const std::exception&) {
      if (!door) std::this_thread::sleep_for(10ms);
    }
    door.reset();
  }
}

void Enter(const Invitation& invitation, const Interface& interface, int rank, int size,
           GlooMesh& mesh, const Deadline& deadline) {
  for (auto pause = 2ms;; pause = std::min(pause * 2, 100ms)) {
    Answer answer{};
    try {
      Doorway door(Doorway::kGuest, interface.address, std::min<milliseconds>(deadline.Left(), 5s));
      door.Knock(invitation.door);
      const milliseconds patience = std::max(deadline.Left(), 1ms);
      door.Say(Greeting{invitation.token, rank, size, mesh.Listen(0, deadline)}, patience);
      answer = door.Hear<Answer>(patience);
    } catch (const std::exception& error) {
      if (deadline.Passed()) {
        throw Failure(HCCL_E_TIMED_OUT, "could not reach rank 0 at ",
                      Address(invitation.door.bytes()).str(), " within ", deadline.description(),
                      ": ", error.what());
      }
      std::this_thread::sleep_for(pause);
      continue;
    }
    answer.refusal.back() = '\0';
    if (answer.refusal[0] != '\0') throw Failure(HCCL_E_MISMATCH, answer.refusal.data());
    return mesh.Connect(0, answer.address);
  }
}

using AddressList = std::vector<PairAddress>;

void SendList(GlooMesh& mesh, int peer, const AddressList& list, const Deadline& deadline) {
  mesh.Send(peer, kJoiningSlot, std::as_bytes(std::span(list)))->Wait(deadline);
}

AddressList ReceiveList(GlooMesh& mesh, int peer, int size, const Deadline& deadline) {
  AddressList list(size);
  mesh.Receive(peer, kJoiningSlot, std::as_writable_bytes(std::span(list)))->Wait(deadline);
  return list;
}

void IntroduceGuests(GlooMesh& mesh, int size, const Deadline& deadline) {
  // They open their ports only now that all are there, so that none stays open for long.
  for (int guest = 1; guest < size; ++guest) SendList(mesh, guest, {}, deadline);
  std::vector<AddressList> for_guest(size, AddressList(size));
  for (int guest = 1; guest < size; ++guest) {
    const AddressList list = ReceiveList(mesh, guest, size, deadline);
    for (int other = 1; other < size; ++other) for_guest[other][guest] = list[other];
  }
  for (int guest = 1; guest < size; ++guest) SendList(mesh, guest, for_guest[guest], deadline);
}

void MeetGuests(GlooMesh& mesh, int rank, int size, const Deadline& deadline) {
  ReceiveList(mesh, 0, 0, deadline);
  AddressList own(size);
  for (int other = 1; other < size; ++other) {
    if (other != rank) own[other] = mesh.Listen(other, deadline);
  }
  SendList(mesh, 0, own, deadline);
  const AddressList theirs = ReceiveList(mesh, 0, size, deadline);
  for (int other = 1; other < size; ++other) {
    if (other != rank) mesh.Connect(other, theirs[other]);
  }
}

// Otherwise a rank could leave before another has seen that they are connected.
void AwaitEveryone(GlooMesh& mesh, int rank, int size, const Deadline& deadline) {
  if (rank == 0) {
    for (int guest = 1; guest < size; ++guest) ReceiveList(mesh, guest, 0, deadline);
    for (int guest = 1; guest < size; ++guest) SendList(mesh, guest, {}, deadline);
  } else {
    SendList(mesh, 0, {}, deadline);
    ReceiveList(mesh, 0, 0, deadline);
  }
}

void CheckReach(const Invitation& invitation, const Interface& interface) {
  if (invitation.host != ThisHost() && (invitation.is_loopback || interface.is_loopback)) {
    Refuse("rank 0 is on another machine, and ", interface.is_loopback ? "this rank" : "it",
           " listens on loopback only: ", kNameTheInterface);
  }
  if (Address(invitation.door.bytes()).getSockaddr().ss_family != interface.address.ss_family) {
    Refuse("HCCL_SOCKET_IFNAME: of rank 0's interface and this one, only one has an IPv4 address");
  }
}

class GlooNetwork final : public Network {
 public:
  void Invite(HcclRootInfo& root_info) override {
    const Interface interface = ChosenInterface();
    auto door = std::make_unique<Doorway>(Doorway::kHost, interface.address, kGreetingTime);
    Invitation invitation = {kFormat, 0, ThisHost(), interface.is_loopback,
                             PairAddress(door->address())};
    if (getentropy(&invitation.token, sizeof invitation.token) != 0) {
      Fail(Fault::kInternal, "getentropy: ", std::strerror(errno));
    }
    root_info = {};
    std::memcpy(root_info.bytes, &invitation, sizeof invitation);
    const std::lock_guard lock(mutex_);
    doors_[{getpid(), invitation.token}] = std::move(door);
  }

  std::unique_ptr<Mesh> Join(const HcclRootInfo& root_info, int rank, int size,
                             const Deadline& deadline) override {
    Invitation invitation;
    std::memcpy(&invitation, root_info.bytes, sizeof invitation);
    if (invitation.format != kFormat) Refuse("rootInfo: expected one from HcclGetRootInfo");
    const Interface interface = ChosenInterface();
    CheckReach(invitation, interface);
    auto mesh = std::make_unique<GlooMesh>(interface.address, rank, size);
    if (rank == 0) {
      AdmitAll(TakeDoor(invitation.token), invitation, size, *mesh, deadline);
      IntroduceGuests(*mesh, size, deadline);
    } else {
      Enter(invitation, interface, rank, size, *mesh, deadline);
      MeetGuests(*mesh, rank, size, deadline);
    }
    AwaitEveryone(*mesh, rank, size, deadline);
    return mesh;
  }

 private:
  std::unique_ptr<Doorway> TakeDoor(uint64_t token) {
    const std::lock_guard lock(mutex_);
    auto found = doors_.extract({getpid(), token});
    if (!found)
      Refuse("rootInfo: expected, on rank 0, one that this process made and has not used");
    return std::move(found.mapped());
  }

  std::mutex mutex_;
  std::map<std::pair<pid_t, uint64_t>, std::unique_ptr<Doorway>> doors_;
};

}  // namespace
}  // namespace opsnn::hccl

opsnn::hccl::Network* opsnnGlooNetwork() {
  static auto* const network = new opsnn::hccl::GlooNetwork;
  return network;
}
