// How many processors the process may use.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace opsnn::cpu {

// The tightest CPU quota of the process's control groups and those above them, in processors,
// rounded up. `root` is put before every path.
std::optional<int> CgroupQuota(const std::string& root);

class Allowance {
 public:
  // `mask` lists the processors in the affinity mask.
  Allowance(const std::string& root, const std::vector<int>& mask);

  // OpenMP ignores quotas, and PyTorch sets OpenMP's count to the number of cores. Neither tells
  // whether the user chose a count, so one that equals what the machine has is taken for a default.
  int Limit(int count) const;

 private:
  int processors_;
  std::vector<int> defaults_;
};

// What this process's allowance, as it was when first asked, leaves of OpenMP's thread count.
int AllowedThreads(int count);

}  // namespace opsnn::cpu
