#include "hccl/gloo/interface.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include "core/error.h"

namespace opsnn::hccl {
namespace {

// Lower is better. Nothing if the setting rules the name out.
std::optional<int> PlaceIn(std::string_view setting, std::string_view name) {
  const auto take = [&](char mark) {
    const bool found = setting.starts_with(mark);
    setting.remove_prefix(found ? 1 : 0);
    return found;
  };
  const bool avoids = take('^');
  const bool whole = take('=');
  for (int place = 0; !setting.empty(); place += 2) {
    const std::string_view entry = setting.substr(0, setting.find(','));
    setting.remove_prefix(entry.size());
    take(',');
    if (name == entry || (!whole && !entry.empty() && name.starts_with(entry))) {
      return avoids ? std::nullopt : std::optional(place + (name == entry ? 0 : 1));
    }
  }
  return avoids ? std::optional(0) : std::nullopt;
}

// 0 for an address that other machines could not use.
size_t UsableSize(const ifaddrs& entry) {
  if (entry.ifa_addr == nullptr || (entry.ifa_flags & IFF_UP) == 0) return 0;
  if (entry.ifa_addr->sa_family == AF_INET) return sizeof(sockaddr_in);
  if (entry.ifa_addr->sa_family != AF_INET6) return 0;
  const auto* address = reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr);
  return IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr) ? 0 : sizeof(sockaddr_in6);
}

}  // namespace

Interface ChosenInterface() {
  Interface chosen{.is_loopback = true};
  const char* setting = std::getenv("HCCL_SOCKET_IFNAME");
  if (setting == nullptr || *setting == '\0') {
    const sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    std::memcpy(&chosen.address, &loopback, sizeof loopback);
    return chosen;
  }

  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) Fail(Fault::kInternal, "getifaddrs: ", std::strerror(errno));
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  std::optional<std::array<int, 3>> best;
  std::string names;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const size_t size = UsableSize(*entry);
    if (size == 0) continue;
    const std::string listed = Concat(" ", entry->ifa_name, ",");
    if (names.find(listed) == names.npos) names += listed;
    const auto place = PlaceIn(setting, entry->ifa_name);
    if (!place) continue;
    const bool is_loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
    const std::array<int, 3> order = {*place, is_loopback, size != sizeof(sockaddr_in)};
    if (best && *best <= order) continue;
    best = order;
    chosen = {.is_loopback = is_loopback};
    std::memcpy(&chosen.address, entry->ifa_addr, size);
  }
  if (!best) {
    Refuse("HCCL_SOCKET_IFNAME: expected an interface that is up and has an address, of", names,
           " given \"", setting, "\"");
  }
  return chosen;
}

HostId ThisHost() {
  HostId id{};
  struct stat name_space {};
  stat("/proc/self/ns/net", &name_space);
  std::memcpy(id.data(), &name_space.st_ino, sizeof name_space.st_ino);
  const std::span<char> rest = std::span(id).subspan(sizeof name_space.st_ino);
  const int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  if (file < 0 || read(file, rest.data(), rest.size()) <= 0) gethostname(rest.data(), rest.size());
  if (file >= 0) close(file);
  return id;
}

}  // namespace opsnn::hccl
