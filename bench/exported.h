// A native workload is C functions for `opsnn bench` to call. XCreate makes a handle, which
// XDestroy frees, and each function returns null or a message.
#pragma once

#include <exception>
#include <string>

namespace opsnn::bench {

inline thread_local std::string last_error;

template <class Body>
const char* Guarded(Body body) {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    last_error = error.what();
    return last_error.c_str();
  }
}

}  // namespace opsnn::bench
