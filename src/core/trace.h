// The file that OPSNN_TRACE names: Chrome's trace format, which Perfetto opens. It is complete JSON
// after every write, so a program that dies still leaves a trace.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <mutex>
#include <string>
#include <string_view>

#include "core/json.h"

namespace opsnn {

class Trace {
 public:
  // Starts the file, or continues it if this process already has. "%p" becomes the process id.
  // Refuses a file that holds anything but a trace. If another process is writing to the file, a
  // dot and the process id are added to its name.
  static Trace& Open(std::string_view path);

  // Microseconds since the file was started.
  double Now() const;

  // Returns when a stretch of modelled time starts: now, or after the stretch before it.
  double Reserve(double duration);

  // Events lie on tracks, which are listed in groups.
  struct Track {
    int group;
    int64_t id;
  };
  static constexpr int kMeasuredGroup = 1;
  static Track ThisThread();

  static Json Slice(std::string_view name, std::string_view category, Track track, double begin,
                    double duration, const Json& details = Json::Object());
  static Json GroupName(int group, std::string_view name);
  static Json TrackName(Track track, std::string_view name);

  // Takes an array of events. A forked child writes nothing, and a full disk fails no call.
  void Write(const Json& events);

 private:
  Trace(std::string path, int file);

  std::string path_;
  int file_;
  pid_t owner_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  double reserved_until_ = 0;
  off_t end_ = 0;  // Where the closing bracket is.
};

// Records the measured time of a scope on the calling thread, if there is a trace.
class TraceScope {
 public:
  TraceScope(Trace* trace, std::string_view name, std::string_view category)
      : trace_(trace), name_(name), category_(category), begin_(trace ? trace->Now() : 0) {}
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope() {
    if (trace_ != nullptr) Record();
  }

 private:
  void Record() const noexcept;

  Trace* trace_;
  std::string_view name_;
  std::string_view category_;
  double begin_;
};

}  // namespace opsnn
