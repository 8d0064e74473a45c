// The file that OPSNN_REPORT names.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace opsnn {

class ReportFile {
 public:
  // How every report starts. A file that does not is someone else's.
  static constexpr std::string_view kOpening = "<!doctype html><!-- opsnn report -->";

  // The one object for this path, in which "%p" becomes the process id. It writes nothing, but
  // refuses a path that cannot be written or that holds anything but an earlier report.
  static const ReportFile& Open(std::string_view pattern);

  // Those that this process opened, and did not inherit by a fork.
  static std::vector<const ReportFile*> OwnedByThisProcess();

  // Absolute, since the program may change its directory.
  const std::string& path() const { return path_; }

  // A reader finds the old page or the whole new one.
  void Replace(std::string_view page) const;

 private:
  explicit ReportFile(std::string path);

  std::string path_;
  pid_t owner_;
};

}  // namespace opsnn
