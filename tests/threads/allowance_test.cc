// The default thread count, on made-up /proc and /sys folders.
#include "backend/cpu/threads/allowance.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace opsnn::cpu {
namespace {

class Machine : public testing::Test {
 protected:
  ~Machine() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << "\n";
  }

  void MountVersion2(const std::string& group) const {
    Write("/proc/self/cgroup", "0::" + group);
    Write("/proc/self/mountinfo",
          "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
          "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  }

  void WriteVersion1(const std::string& folder, const std::string& quota) const {
    Write(folder + "/cpu.cfs_quota_us", quota);
    Write(folder + "/cpu.cfs_period_us", "50000");
  }

  // Six cores of two processors each, and four of one.
  void AddProcessors() const {
    Write("/sys/devices/system/cpu/online", "0-11,12,13-15");
    for (int each = 0; each < 16; ++each) {
      Write("/sys/devices/system/cpu/cpu" + std::to_string(each) + "/topology/thread_siblings_list",
            std::to_string(each < 12 ? each / 2 * 2 : each));
    }
  }

  const std::string root_ = testing::TempDir() + "opsnn_machine" + std::to_string(getpid());
  const std::vector<int> all_ = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
};

TEST_F(Machine, TheTightestQuotaAboveTheProcessCountsRoundedUp) {
  MountVersion2("/a/b/c");
  Write("/sys/fs/cgroup/a/b/c/cpu.max", "max 100000");
  Write("/sys/fs/cgroup/a/other/cpu.max", "100000 100000");
  EXPECT_EQ(CgroupQuota(root_), std::nullopt);
  Write("/sys/fs/cgroup/a/b/cpu.max", "800000 100000");
  EXPECT_EQ(CgroupQuota(root_), 8);
  Write("/sys/fs/cgroup/a/cpu.max", "250000 100000");
  EXPECT_EQ(CgroupQuota(root_), 3);
  Write("/sys/fs/cgroup/cpu.max", "1000 100000");
  EXPECT_EQ(CgroupQuota(root_), 1);
}

TEST_F(Machine, AContainerHasItsQuotaAtTheTop) {
  MountVersion2("/");
  Write("/sys/fs/cgroup/cpu.max", "400000 100000");
  EXPECT_EQ(CgroupQuota(root_), 4);
}

TEST_F(Machine, Version1IsReadBelowTheGroupThatIsMounted) {
  Write("/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc/job\n0::/");
  Write("/proc/self/mountinfo",
        "37 36 0:33 /docker/abc /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "38 36 0:34 /docker/ab /cg/neighbour rw - cgroup cgroup rw,cpu,cpuacct\n"
        "39 36 0:34 /docker/abc /cg/cpu,cpuacct rw master:9 - cgroup cgroup rw,cpu,cpuacct");
  WriteVersion1("/cg/cpuset", "50000");
  WriteVersion1("/cg/neighbourc/job", "50000");
  WriteVersion1("/cg/cpu,cpuacct/job", "-1");
  EXPECT_EQ(CgroupQuota(root_), std::nullopt);
  WriteVersion1("/cg/cpu,cpuacct", "300000");
  EXPECT_EQ(CgroupQuota(root_), 6);
  WriteVersion1("/cg/cpu,cpuacct/job", "100000");
  EXPECT_EQ(CgroupQuota(root_), 2);
}

TEST_F(Machine, MissingOrGarbledFilesSetNoQuota) {
  EXPECT_EQ(CgroupQuota(root_), std::nullopt);
  MountVersion2("/a");
  for (const char* text : {"", "100000", "100000 0", "many 100000", "99999999999999999999 1"}) {
    Write("/sys/fs/cgroup/a/cpu.max", text);
    EXPECT_EQ(CgroupQuota(root_), std::nullopt) << text;
  }
}

TEST_F(Machine, AQuotaLimitsTheCountsThatNobodyChose) {
  AddProcessors();
  EXPECT_EQ(Allowance(root_, all_).Limit(16), 16);
  MountVersion2("/");
  Write("/sys/fs/cgroup/cpu.max", "400000 100000");
  const Allowance allowance(root_, all_);
  EXPECT_EQ(allowance.Limit(16), 4);
  EXPECT_EQ(allowance.Limit(10), 4);
  for (const int chosen : {1, 3, 6, 32}) EXPECT_EQ(allowance.Limit(chosen), chosen);
  EXPECT_EQ(Allowance(root_, {0, 1, 2, 3, 4, 5, 12, 13}).Limit(5), 4);
}

TEST_F(Machine, SoDoesTheAffinityMask) {
  AddProcessors();
  const Allowance allowance(root_, {2, 3, 4});
  EXPECT_EQ(allowance.Limit(16), 3);
  EXPECT_EQ(allowance.Limit(10), 3);
  for (const int chosen : {2, 3, 4}) EXPECT_EQ(allowance.Limit(chosen), chosen);
}

}  // namespace
}  // namespace opsnn::cpu
