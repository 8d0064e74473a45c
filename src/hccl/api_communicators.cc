// Making and ending communicators, and the functions that we do not implement.
#include <unistd.h>

#include <cstring>
#include <map>

#include "hccl/entry.h"
#include "hccl/time_limits.h"
#include "opsnn/companion.h"

namespace opsnn::hccl {
namespace {

constexpr uint32_t kMostRanks = 4096;

struct Member {
  std::shared_ptr<Communicator> communicator;
  std::string name;
  pid_t process;
};

// A handle is a number that is never used again.
class Members {
 public:
  // Never destroyed: clients call from their own static destructors.
  static Members& Get() {
    static auto* const members = new Members;
    return *members;
  }

  HcclComm Add(Member member) {
    const std::lock_guard lock(mutex_);
    const auto handle = std::bit_cast<HcclComm>(++count_);
    members_.emplace(handle, std::move(member));
    return handle;
  }

  Member Find(HcclComm comm, bool remove = false) {
    const std::lock_guard lock(mutex_);
    const auto found = members_.find(comm);
    if (found == members_.end()) {
      Refuse("comm: expected a communicator, given one that was destroyed or never made");
    }
    // A forked child shares its parent's connections, and has none of the threads that serve them.
    if (found->second.process != getpid()) {
      Refuse("comm: expected a communicator of this process, given one made before a fork");
    }
    Member member = found->second;
    if (remove) members_.erase(found);
    return member;
  }

 private:
  std::mutex mutex_;
  std::map<HcclComm, Member> members_;
  uintptr_t count_ = 0;
};

HcclComm JoinRanks(uint32_t ranks, const HcclRootInfo* root_info, uint32_t rank,
                   const HcclCommConfig* config) {
  if (ranks == 0 || ranks > kMostRanks) {
    Refuse("nRanks: expected 1 to ", kMostRanks, ", given ", ranks);
  }
  if (rank >= ranks) Refuse("rank: expected 0 to ", ranks - 1, ", given ", rank);
  Required(root_info, "rootInfo");
  const bool has_name = config != nullptr && config->size >= offsetof(HcclCommConfig, alsoUnread);
  const bool has_time_out = config != nullptr && config->size >= sizeof *config;
  std::string name;
  if (has_name) {
    name.assign(config->hcclCommName, strnlen(config->hcclCommName, COMM_NAME_MAX_LENGTH - 1));
  }
  const auto size = static_cast<int>(ranks);
  const auto own = static_cast<int>(rank);
  const TimeLimits limits = TimeLimitsOf(name, size, has_time_out ? config->hcclExecTimeOut : -1);
  auto mesh = TheNetwork().Join(*root_info, own, size, Deadline(limits.joining));
  if (name.empty()) {  // The same on every rank.
    const std::string_view bytes(root_info->bytes, sizeof root_info->bytes);
    name = Concat("opsnn_", std::hash<std::string_view>()(bytes));
  }
  return Members::Get().Add(
      {std::make_shared<Communicator>(std::move(mesh), own, size, limits.exchanging), name,
       getpid()});
}

}  // namespace

std::shared_ptr<Communicator> FindCommunicator(HcclComm comm) {
  return Members::Get().Find(comm).communicator;
}

extern "C" {

HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo) {
  return Guard(__func__, [&] { TheNetwork().Invite(*Required(rootInfo, "rootInfo")); });
}

HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                HcclComm* comm) {
  return Guard(__func__, [&] {
    Required(comm, "comm");
    *comm = JoinRanks(nRanks, rootInfo, rank, nullptr);
  });
}

HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm) {
  return Guard(__func__, [&] {
    Required(comm, "comm");
    *comm = JoinRanks(nRanks, rootInfo, rank, Required(config, "config"));
  });
}

HcclResult HcclCommDestroy(HcclComm comm) {
  return Guard(__func__, [&] { Members::Get().Find(comm, true).communicator->Leave(); });
}

HcclResult HcclGetCommName(HcclComm comm, char* name) {
  return Guard(__func__, [&] {
    const Member member = Members::Get().Find(comm);
    std::memcpy(Required(name, "name"), member.name.c_str(), member.name.size() + 1);
  });
}

HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError) {
  return Guard(__func__, [&] {
    *Required(asyncError, "asyncError") = FindCommunicator(comm)->UnreportedFailure();
  });
}

uint32_t HcclGetCommConfigCapability() { return 3; }

HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue /*configValue*/) {
  return Guard(__func__, [&] {
    if (config != HCCL_DETERMINISTIC) {
      Fail(Fault::kUnsupported, "not supported: setting ", static_cast<int>(config));
    }
  });
}

// torch_npu looks these up. No header declares them, and they read no argument.
#define OPSNN_HCCL_UNSUPPORTED(name, why)               \
  HcclResult name() {                                   \
    opsnnSetRecentErrMsg(#name, "not supported: " why); \
    return HCCL_E_UNSUPPORTED;                          \
  }
#define OPSNN_ONE_ROOT "a communicator is made from one root info"
#define OPSNN_NO_WINDOWS "ranks share no memory"

OPSNN_HCCL_UNSUPPORTED(HcclCommInitAll, OPSNN_ONE_ROOT)
OPSNN_HCCL_UNSUPPORTED(HcclCommInitClusterInfoConfig, OPSNN_ONE_ROOT)
OPSNN_HCCL_UNSUPPORTED(HcclCommInitRootInfoScalable, OPSNN_ONE_ROOT)
OPSNN_HCCL_UNSUPPORTED(HcclCreateSubCommConfig, OPSNN_ONE_ROOT)
OPSNN_HCCL_UNSUPPORTED(HcclGetRootInfoScalable, OPSNN_ONE_ROOT)
OPSNN_HCCL_UNSUPPORTED(HcclCommActivateCommMemory, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommDeactivateCommMemory, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommDeregister, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommExchangeMem, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommRegister, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommSetMemoryRange, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommSymWinDeregister, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommSymWinRegister, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommUnsetMemoryRange, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcommMemAlloc, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcommMemFree, OPSNN_NO_WINDOWS)
OPSNN_HCCL_UNSUPPORTED(HcclCommResume, "a communicator that has failed must be made anew")
OPSNN_HCCL_UNSUPPORTED(HcclCommWorkingDevNicSet, "HCCL_SOCKET_IFNAME chooses the interface")

}  // extern "C"
}  // namespace opsnn::hccl
