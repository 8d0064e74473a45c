#include "core/trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "core/error.h"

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

}  // namespace

Trace::Trace(std::string path, int file) : path_(std::move(path)), file_(file), owner_(getpid()) {
  Write(Json::Array().Add(GroupName(kMeasuredGroup, "opsnn: measured time")));
}

Trace& Trace::Open(std::string_view pattern) {
  std::string path(pattern);
  if (const size_t at = path.find("%p"); at != std::string::npos)
    path.replace(at, 2, Concat(getpid()));

  static std::mutex mutex;
  static auto& opened = *new std::vector<Trace*>;
  const std::lock_guard lock(mutex);
  for (Trace* trace : opened) {
    if (trace->path_ == path) return *trace;
  }
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666);
  if (file < 0 || lseek(file, 0, SEEK_SET) < 0) {
    const int cause = errno;
    if (file >= 0) close(file);
    Refuse("OPSNN_TRACE: expected a file that can be written, given \"", path,
           "\": ", std::strerror(cause));
  }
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
  if (pwrite(file_, text.data(), text.size(), end_) == std::ssize(text))
    end_ += std::ssize(text) - 1;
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
