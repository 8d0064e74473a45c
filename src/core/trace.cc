#include "core/trace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <tuple>
#include <vector>

#include "core/error.h"
#include "core/fork.h"

namespace opsnn {
namespace {

Json Metadata(std::string_view what, Trace::Track track, std::string_view name) {
  return Json::Object()
      .Add("ph", "M")
      .Add("name", what)
      .Add("pid", track.group)
      .Add("tid", track.id)
      .Add("args", Json::Object().Add("name", name));
}

Json Opening() {
  return Json::Array().Add(Trace::GroupName(Trace::kMeasuredGroup, "opsnn: measured time"));
}

bool IsEmptyOrTrace(int file) {
  std::string expected = Opening().text();
  expected.pop_back();
  std::string found(expected.size(), '\0');
  const ssize_t length = pread(file, found.data(), found.size(), 0);
  return length == 0 || found == expected;
}

// Returns the file, emptied, or -1 if another process is writing its trace there.
int Claim(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  const auto refuse = [&](std::string_view expected, std::string_view cause) {
    if (file >= 0) close(file);
    Refuse("OPSNN_TRACE: expected ", expected, ", given \"", path, "\": ", cause);
  };
  struct stat status {};
  if (file < 0 || lseek(file, 0, SEEK_SET) < 0 || fstat(file, &status) != 0) {
    refuse("a file that can be written", std::strerror(errno));
  }
  if (S_ISREG(status.st_mode) && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(file);
    return -1;
  }
  if (!IsEmptyOrTrace(file)) refuse("a new file or an earlier trace", "it holds other data");
  if (S_ISREG(status.st_mode) && ftruncate(file, 0) != 0) {
    refuse("a file that can be written", std::strerror(errno));
  }
  return file;
}

}  // namespace

Trace::Trace(std::string path, int file) : path_(std::move(path)), file_(file), owner_(getpid()) {
  Write(Opening());
  if (end_ == 0) owner_ = 0;  // Without its opening, the file would not be known for a trace.
}

Trace& Trace::Open(std::string_view pattern) {
  std::string path(pattern);
  if (const size_t at = path.find("%p"); at != std::string::npos)
    path.replace(at, 2, Concat(getpid()));

  static constinit Lazy<std::vector<Trace*>> all;
  std::vector<Trace*>& opened = all.Get();
  const std::lock_guard lock(TableMutex());
  for (Trace* trace : opened) {
    if (trace->path_ == path) return *trace;
  }
  int file = Claim(path);
  for (std::string beside = path; file < 0; file = Claim(beside)) beside += Concat(".", getpid());
  return *opened.emplace_back(new Trace(std::move(path), file));
}

double Trace::Now() const {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start_)
      .count();
}

double Trace::Reserve(double duration) {
  if (getpid() != owner_) return 0;
  const std::lock_guard lock(mutex_);
  const double begin = std::max(Now(), reserved_until_);
  reserved_until_ = begin + duration;
  return begin;
}

Trace::Track Trace::ThisThread() { return {kMeasuredGroup, gettid()}; }

Json Trace::Slice(std::string_view name, std::string_view category, Track track, double begin,
                  double duration, const Json& details) {
  return Json::Object()
      .Add("ph", "X")
      .Add("name", name)
      .Add("cat", category)
      .Add("pid", track.group)
      .Add("tid", track.id)
      .Add("ts", begin)
      .Add("dur", duration)
      .Add("args", details);
}

Json Trace::GroupName(int group, std::string_view name) {
  return Metadata("process_name", {group, 0}, name);
}

Json Trace::TrackName(Track track, std::string_view name) {
  return Metadata("thread_name", track, name);
}

void Trace::Write(const Json& events) {
  if (getpid() != owner_) return;
  std::string text = events.text();
  text.back() = '\n';
  text += ']';
  const std::lock_guard lock(mutex_);
  // The new array's opening bracket overwrites the old one's closing bracket.
  if (end_ > 0) text.front() = ',';
  const ssize_t written = pwrite(file_, text.data(), text.size(), end_);
  if (written == std::ssize(text)) {
    end_ += written - 1;
  } else if (written > 0) {  // The disk is full. Take the half back, which needs no space.
    if (end_ > 0) std::ignore = pwrite(file_, "]", 1, end_);
    std::ignore = ftruncate(file_, end_ > 0 ? end_ + 1 : 0);
  }
}

void TraceScope::Record() const noexcept {
  try {
    const double duration = trace_->Now() - begin_;
    trace_->Write(
        Json::Array().Add(Trace::Slice(name_, category_, Trace::ThisThread(), begin_, duration)));
  } catch (const std::exception&) {  // Out of memory: lose the event, not the call.
  }
}

}  // namespace opsnn
