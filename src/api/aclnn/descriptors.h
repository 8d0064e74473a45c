// What the opaque descriptor types hold.
#pragma once

#include <memory>
#include <vector>

#include "aclnn/acl_meta.h"
#include "core/tensor.h"

namespace opsnn {

// Members die with their list. Counting the lists keeps a client that shares a member between two,
// or also destroys it by itself first, from freeing it twice.
struct ListMember {
  mutable int lists = 0;
};

// What no TensorView can hold: a rank above kMaxRank, or a size that overflows. Such a descriptor
// is still created, so that the operator can refuse it by name, and an optional one is not taken
// for absent.
struct UnfitShape {
  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
};

}  // namespace opsnn

struct aclTensor : opsnn::ListMember {
  opsnn::TensorView view;
  aclFormat format;
  std::unique_ptr<opsnn::UnfitShape> unfit;
  std::vector<int64_t> storage_dims;  // Empty if they are the view's.

  std::span<const int64_t> dims() const { return unfit ? unfit->dims : view.shape(); }
  std::span<const int64_t> strides() const {
    return unfit ? unfit->strides : std::span(view.strides, view.rank);
  }
};

struct aclScalar : opsnn::ListMember {
  opsnn::DType dtype;
  std::byte value[16];
};

struct aclIntArray : std::vector<int64_t> {};
struct aclFloatArray : std::vector<float> {};
struct aclBoolArray : std::vector<bool> {};
struct aclTensorList : std::vector<const aclTensor*> {};
struct aclScalarList : std::vector<const aclScalar*> {};
