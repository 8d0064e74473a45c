// A call whose inputs lie apart from its outputs, for tensors in the host's memory.
#pragma once

#include <memory>

#include "engine/operator.h"

namespace opsnn {

// Whether an input of the call is exactly one of the tensors that it writes.
bool IsWritten(const Call& call, const TensorView& input);

// Copies aside each input that is exactly an output and is not SafeIfSame. The copies keep their
// strides, and so a plan still holds.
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
