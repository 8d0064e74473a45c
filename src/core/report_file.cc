#include "core/report_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core/error.h"
#include "core/fork.h"

namespace opsnn {
namespace {

constinit Lazy<std::vector<const ReportFile*>> report_files;

[[noreturn]] void RefuseUnwritable(std::string_view path, int error) {
  Refuse("OPSNN_REPORT: expected a file that can be written, given \"", path,
         "\": ", std::strerror(error));
}

// With links followed, so that replacing the file leaves them in place.
std::string AbsolutePathOf(const std::string& path) {
  char resolved[PATH_MAX];
  if (realpath(path.c_str(), resolved) != nullptr) return resolved;
  const size_t name = path.rfind('/') + 1;
  if (errno != ENOENT || realpath((path.substr(0, name) + ".").c_str(), resolved) == nullptr) {
    RefuseUnwritable(path, errno);
  }
  return Concat(resolved, resolved[1] != '\0' ? "/" : "", path.substr(name));
}

bool IsEmptyOrReport(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  std::string found(ReportFile::kOpening.size(), '\0');
  const ssize_t length = read(file, found.data(), found.size());
  close(file);
  return length == 0 || found == ReportFile::kOpening;
}

// Returns a new file beside the path, and its name.
int CreateDraft(const std::string& path, std::string& name) {
  name = Concat(path, ".", gettid(), ".part");
  const int file = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) RefuseUnwritable(path, errno);
  return file;
}

void CheckReplaceable(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return;
  if (S_ISDIR(status.st_mode)) RefuseUnwritable(path, EISDIR);
  if (access(path.c_str(), W_OK) != 0) RefuseUnwritable(path, errno);
  if (!S_ISREG(status.st_mode) || !IsEmptyOrReport(path)) {
    Refuse("OPSNN_REPORT: expected a new file or an earlier report, given \"", path,
           "\": it holds other data");
  }
}

}  // namespace

ReportFile::ReportFile(std::string path) : path_(std::move(path)), owner_(getpid()) {}

const ReportFile& ReportFile::Open(std::string_view pattern) {
  std::vector<const ReportFile*>& opened = report_files.Get();
  const std::lock_guard lock(TableMutex());
  const auto find = [&](std::string_view path) -> const ReportFile* {
    for (const ReportFile* file : opened) {
      if (file->path_ == path) return file;
    }
    return nullptr;
  };
  if (const ReportFile* file = find(pattern)) return *file;

  std::string path(pattern);
  if (const size_t at = path.find("%p"); at != std::string::npos)
    path.replace(at, 2, Concat(getpid()));
  path = AbsolutePathOf(path);
  if (const ReportFile* file = find(path)) return *file;
  CheckReplaceable(path);
  std::string draft;
  close(CreateDraft(path, draft));
  unlink(draft.c_str());
  opened.reserve(opened.size() + 1);
  return *opened.emplace_back(new ReportFile(std::move(path)));
}

std::vector<const ReportFile*> ReportFile::OwnedByThisProcess() {
  const std::vector<const ReportFile*>& opened = report_files.Get();
  const std::lock_guard lock(TableMutex());
  std::vector<const ReportFile*> owned;
  for (const ReportFile* file : opened) {
    if (file->owner_ == getpid()) owned.push_back(file);
  }
  return owned;
}

void ReportFile::Replace(std::string_view page) const {
  CheckReplaceable(path_);  // The program itself may have written there since.
  std::string draft;
  const int file = CreateDraft(path_, draft);
  int error = 0;
  while (!page.empty() && error == 0) {
    const ssize_t written = write(file, page.data(), page.size());
    if (written >= 0) page.remove_prefix(written);
    if (written < 0 && errno != EINTR) error = errno;
  }
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(draft.c_str(), path_.c_str()) != 0) error = errno;
  if (error == 0) return;
  unlink(draft.c_str());
  RefuseUnwritable(path_, error);
}

}  // namespace opsnn
