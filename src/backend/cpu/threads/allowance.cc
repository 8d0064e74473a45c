#include "backend/cpu/threads/allowance.h"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <set>

#include "core/fork.h"
#include "core/parse.h"
#include "core/settings.h"

namespace opsnn::cpu {
namespace {

// Empty if it cannot be read.
std::string TextOf(const std::string& path) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  std::string text;
  for (int c = 0; file != nullptr && (c = std::getc(file.get())) != EOF;) {
    text += static_cast<char>(c);
  }
  return text;
}

// 0 if the text does not begin with a number, as "max" does not.
int64_t NumberIn(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool ListsCpu(std::string_view controllers) {
  return std::ranges::count(Split(controllers, ','), "cpu") > 0;
}

// Version 2 has both numbers in one file.
std::optional<int> QuotaOf(const std::string& group, bool version2) {
  const std::string text =
      version2 ? TextOf(group + "/cpu.max")
               : TextOf(group + "/cpu.cfs_quota_us") + " " + TextOf(group + "/cpu.cfs_period_us");
  const int64_t quota = NumberIn(text), period = NumberIn(Cut(text, ' ').second);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, kMaxThreads));
}

// Each line is "number:controllers:path", and version 2 names no controllers.
std::optional<std::string_view> GroupIn(std::string_view memberships, bool version2) {
  for (const std::string_view line : Split(memberships, '\n')) {
    const auto [controllers, path] = Cut(Cut(line, ':').second, ':');
    if (version2 ? controllers.empty() : ListsCpu(controllers)) return path;
  }
  return std::nullopt;
}

// From a list such as "0-3,8".
std::vector<int> OnlineProcessors(const std::string& root) {
  const std::string list = TextOf(root + "/sys/devices/system/cpu/online");
  std::vector<int> processors;
  for (const std::string_view range : Split(list, ',')) {
    const int64_t first = NumberIn(range), last = std::max(first, NumberIn(Cut(range, '-').second));
    for (int64_t each = first; each <= last; ++each) processors.push_back(static_cast<int>(each));
  }
  return processors;
}

int CoresOf(const std::string& root, const std::vector<int>& processors) {
  std::set<std::string> cores;
  for (const int each : processors) {
    cores.insert(TextOf(
        Concat(root, "/sys/devices/system/cpu/cpu", each, "/topology/thread_siblings_list")));
  }
  return cores.contains("") ? 0 : static_cast<int>(cores.size());
}

std::vector<int> AffinityMask() {
  const bool bound = omp_get_proc_bind() != omp_proc_bind_false;
  std::vector<int> mask;
  // Where OpenMP binds threads, it has narrowed the main thread's mask to the first place.
  for (int place = 0; bound && place < omp_get_num_places(); ++place) {
    const size_t first = mask.size();
    mask.resize(first + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, mask.data() + first);
  }
  std::array<cpu_set_t, 8> sets{};  // One holds 1,024 processors.
  if (bound || sched_getaffinity(getpid(), sizeof sets, sets.data()) != 0) return mask;
  for (int each = 0; each < static_cast<int>(sizeof sets) * 8; ++each) {
    if (CPU_ISSET_S(each, sizeof sets, sets.data())) mask.push_back(each);
  }
  return mask;
}

}  // namespace

std::optional<int> CgroupQuota(const std::string& root) {
  const std::string memberships = TextOf(root + "/proc/self/cgroup");
  const std::string mounts = TextOf(root + "/proc/self/mountinfo");
  std::optional<int> tightest;
  for (const std::string_view mount : Split(mounts, '\n')) {
    // "36 27 0:32 GROUP FOLDER options ... - TYPE source CONTROLLERS"
    const std::vector<std::string_view> fields = Split(mount, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool version2 = type == "cgroup2";
    if (!version2 && (type != "cgroup" || !ListsCpu(fields.back()))) continue;
    const std::optional<std::string_view> group = GroupIn(memberships, version2);
    // A container may see only the groups below the one that is mounted.
    const std::string_view mounted = fields[3] == "/" ? "" : fields[3];
    if (!group || !Concat(*group, "/").starts_with(Concat(mounted, "/"))) continue;
    for (std::string_view below = group->substr(mounted.size());;
         below = below.substr(0, below.rfind('/'))) {
      const std::optional<int> quota = QuotaOf(Concat(root, fields[4], below), version2);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
      if (!below.starts_with('/')) break;
    }
  }
  return tightest;
}

Allowance::Allowance(const std::string& root, const std::vector<int>& mask)
    : processors_(CgroupQuota(root).value_or(kMaxThreads)) {
  if (!mask.empty()) processors_ = std::min(processors_, static_cast<int>(mask.size()));
  const std::vector<int> online = OnlineProcessors(root);
  if (std::cmp_greater_equal(processors_, std::max(online.size(), mask.size()))) return;
  for (const std::vector<int>& processors : {online, mask}) {
    defaults_.push_back(static_cast<int>(processors.size()));
    defaults_.push_back(CoresOf(root, processors));
  }
}

int Allowance::Limit(int count) const {
  return count > processors_ && std::ranges::count(defaults_, count) > 0 ? processors_ : count;
}

int AllowedThreads(int count) {
  static constinit Lazy<std::optional<Allowance>> lazy;
  const std::optional<Allowance>& allowance = lazy.Get([] {
    auto made = std::make_unique<std::optional<Allowance>>();
    const char* chosen = std::getenv("OMP_NUM_THREADS");
    if (chosen == nullptr || *chosen == 0) made->emplace("", AffinityMask());
    return made;
  });
  return std::min(allowance ? allowance->Limit(count) : count, kMaxThreads);
}

}  // namespace opsnn::cpu
