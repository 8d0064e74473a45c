// A call whose inputs lie apart from its outputs, for tensors in the host's memory.
#pragma once

#include <memory>
#include <vector>

#include "engine/operator.h"

namespace opsnn {

struct InputPlace {
  int param;
  size_t position;
};

// The inputs that are exactly an output, and are not SafeIfSame.
std::vector<InputPlace> InputsToCopy(const Call& call);

// Copies those aside. The copies keep their strides, and so a plan still holds.
class SeparatedCall {
 public:
  explicit SeparatedCall(const Call& call);

  const Call& get() const { return changed_ ? *changed_ : original_; }

 private:
  void CopyAside(TensorView& view);

  const Call& original_;
  std::unique_ptr<Call> changed_;
  std::vector<std::unique_ptr<std::byte[]>> copies_;
};

}  // namespace opsnn
