// What the operators by type share: their tensors, and a run of one of our operators on them.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "aclnn/acl_meta.h"
#include "api/acl/legacy_records.h"
#include "api/aclnn/executor.h"
#include "core/shape.h"

namespace opsnn {

struct LegacyTensor {
  LegacyShape shape;
  LegacyBuffer buffer;
};

std::vector<LegacyTensor> LegacyTensors(std::string_view argument, int count, int expected,
                                        const aclTensorDesc* const* shapes,
                                        const aclDataBuffer* const* buffers);

// Refuses a description that is invalid, or that its buffer has no room for.
TensorView Described(const LegacyTensor& tensor);

[[noreturn]] void PassOnRecentFailure();

// Destroys descriptors when the call is over.
class KeptDescriptors {
 public:
  template <class Handle>
  const Handle* Keep(const Handle* created, aclnnStatus (*destroy)(const Handle*)) {
    if (created == nullptr) PassOnRecentFailure();
    Descriptor descriptor(
        created, [destroy](const void* handle) { destroy(static_cast<const Handle*>(handle)); });
    descriptors_.push_back(std::move(descriptor));
    return created;
  }

  // For the members of a list, which the list destroys.
  void GiveUp(const void* handle);

 private:
  using Descriptor = std::unique_ptr<const void, std::function<void(const void*)>>;
  std::vector<Descriptor> descriptors_;
};

void RunAndWait(const Operator& op, std::span<const opsnnArgument> arguments, aclrtStream stream);

}  // namespace opsnn
