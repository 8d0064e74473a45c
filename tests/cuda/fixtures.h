// Calls of any formula by name, with a workspace, on the current device.
#pragma once

#include "sim/fixtures.h"

namespace opsnn::test {

// Runs each test with cuda as the current device.
class OnCuda : public testing::Test {
  const OnDevice device_{"cuda"};
};

// Those that list the kernel cuda_stream, with values that suit each one's definition.
const std::vector<Operator>& CudaFormulas();
const Operator& Formula(std::string_view name);

// A call of one of them that can be submitted again.
struct Repeatable : Launch {
  explicit Repeatable(const Call& call);
};

}  // namespace opsnn::test
