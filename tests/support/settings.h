// Changing the library's settings for the length of a scope.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "acl/acl_base.h"

namespace opsnn::test {

// Sets an environment variable, or unsets it given null, and has the library read it.
class ScopedSetting {
 public:
  ScopedSetting(const char* variable, const char* value, aclError expected = ACL_SUCCESS);
  ~ScopedSetting();
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;

 private:
  aclError Apply(const char* value) const;

  const char* variable_;
  std::optional<std::string> previous_;
  testing::ScopedTrace trace_;
};

// Makes a device the thread's current one for the length of a scope.
class OnDevice {
 public:
  explicit OnDevice(const std::string& device);
  ~OnDevice();
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  aclrtContext previous_ = nullptr;
  aclrtContext context_ = nullptr;
  testing::ScopedTrace trace_;
};

// The instruction sets of this processor, widest first, found without asking the library.
std::vector<const char*> AvailableIsas();

template <class Body>
void ForEachIsa(const Body& body) {
  for (const char* isa : AvailableIsas()) {
    const ScopedSetting setting("OPSNN_ISA", isa);
    body();
  }
}

// Whether this thread's error text holds every one of the fragments.
testing::AssertionResult ErrorMentions(const std::vector<std::string>& fragments);

// Whether a call fails with the invalid-parameter status and a message that holds the fragments.
testing::AssertionResult IsInvalid(int status, const std::vector<std::string>& fragments);

}  // namespace opsnn::test
