// What the generated entry points in operators/ are made of. They find their operator by name, so
// they build whatever has become of its declaration, and an edit of one rebuilds none of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "opsnn/opsnn.h"

namespace opsnn {

struct Operator;

constexpr opsnnArgument ToArgument(const aclTensor* x) { return {OPSNN_TENSOR, {.tensor = x}}; }
constexpr opsnnArgument ToArgument(const aclTensorList* x) {
  return {OPSNN_TENSOR_LIST, {.tensorList = x}};
}
constexpr opsnnArgument ToArgument(const aclScalar* x) { return {OPSNN_SCALAR, {.scalar = x}}; }
constexpr opsnnArgument ToArgument(double x) { return {OPSNN_DOUBLE, {.number = x}}; }
constexpr opsnnArgument ToArgument(bool x) { return {OPSNN_BOOL, {.flag = x}}; }
constexpr opsnnArgument ToArgument(int64_t x) { return {OPSNN_INT, {.integer = x}}; }
constexpr opsnnArgument ToArgument(int8_t x) { return ToArgument(int64_t{x}); }
constexpr opsnnArgument ToArgument(const aclIntArray* x) {
  return {OPSNN_INT_ARRAY, {.intArray = x}};
}
constexpr opsnnArgument ToArgument(const aclBoolArray* x) {
  return {OPSNN_BOOL_ARRAY, {.boolArray = x}};
}
constexpr opsnnArgument ToArgument(aclDataType x) { return {OPSNN_DATA_TYPE, {.dataType = x}}; }
constexpr opsnnArgument ToArgument(const char* x) { return {OPSNN_STRING, {.string = x}}; }
constexpr opsnnArgument ToArgument(const aclScalarList* x) {
  return {OPSNN_SCALAR_LIST, {.scalarList = x}};
}

// For a parameter that some client passes as an int through a pointer from dlsym, which leaves the
// upper half undefined. Every value that the operator takes must fit.
constexpr int64_t LowerHalf(int64_t x) { return static_cast<int32_t>(x); }

class Entry {
 public:
  constexpr explicit Entry(const char* name) : name_(name) {}

  template <class... Given>
  aclnnStatus Plan(uint64_t* workspace_size, aclOpExecutor** executor, Given... arguments) {
    const opsnnArgument packed[] = {ToArgument(arguments)...};
    return Plan(packed, workspace_size, executor);
  }

  aclnnStatus Run(void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                  aclrtStream stream) const noexcept;

 private:
  aclnnStatus Plan(std::span<const opsnnArgument> arguments, uint64_t* workspace_size,
                   aclOpExecutor** executor) noexcept;

  const char* name_;
  std::atomic<const Operator*> op_ = nullptr;  // Set once a call has matched its parameters.
};

}  // namespace opsnn
